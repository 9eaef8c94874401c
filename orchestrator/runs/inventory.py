"""The runs, feature caches and experiments in an output directory, and what refers to each."""

import math
import re
import shutil
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from data_adapters.errors import InputError
from models.inference.header import read_header
from orchestrator.common.storage import Location
from orchestrator.runs.launches import PENDING_PREFIX, Launch, create_prune_lock
from orchestrator.runs.publishing import (
    CONFIG_FILE,
    LAUNCH_FILE,
    MODEL_FILE,
    MODEL_PREFIX,
    map_in_threads,
)
from orchestrator.runs.stored_files import read_json_object
from orchestrator.runs.unrecorded import find_model_runs, match_table_rows

TRAINING_ID = re.compile(r"[0-9a-f]{20}")
CACHE_DIRECTORY = re.compile(r"features/[^/]+-[0-9a-f]{20}(?=/)")
EXPERIMENT_FILES = {"table.csv", "songs.csv", "trials.csv", "data_check.json", MODEL_FILE}

FileSizes = dict[str, int]  # in bytes, by relative path
Record = dict[str, Any]


@dataclass
class References:
    """What one experiment directory refers to.

    Attributes:
        runs: The names of each run, by training id.
        caches: Feature cache directories, relative to the output directory.
        configs: The text of its configs.
        is_complete: False if a result has no launch record, so that other runs may belong to it.
    """

    runs: dict[str, list[str]] = field(default_factory=dict)
    caches: set[str] = field(default_factory=set)
    configs: str = ""
    is_complete: bool = True


class Inventory:
    """A snapshot of the output directory `out`.

    Raises:
        InputError: If `out` does not exist, or a launch record is unreadable.
    """

    def __init__(self, out: Location) -> None:
        self.out = out
        if not out.exists():
            raise InputError(
                f"{out} does not exist: give --out the directory of an earlier command"
            )
        self._run_files: dict[str, FileSizes] = defaultdict(dict)
        self._cache_sizes: dict[str, int] = defaultdict(int)
        other_files: dict[str, FileSizes] = defaultdict(dict)
        for path, info in sorted(out.list_files().items()):
            top, _, rest = path.partition("/")
            training_id, _, name = rest.partition("/")
            if top == "runs" and name and TRAINING_ID.fullmatch(training_id):
                self._run_files[training_id][name] = info.size
            elif cache := CACHE_DIRECTORY.match(path):
                self._cache_sizes[cache[0]] += info.size
            elif rest:
                other_files[top][rest] = info.size
        self.experiments = {
            name: self._read_references(out / name, files)
            for name, files in other_files.items()
            if files.keys() & EXPERIMENT_FILES or any(map(_is_launch_record, files))
        }

    def _read_references(self, directory: Location, files: FileSizes) -> References:
        references = References()
        launches = [Launch.read_file(directory / name) for name in files if _is_launch_record(name)]
        run_names = [launch.runs for launch in launches]
        references.is_complete = bool(launches)
        if LAUNCH_FILE not in files and files.keys() & {"table.csv", "songs.csv", "trials.csv"}:
            references.is_complete = False
            run_names.append(match_table_rows(directory, self.out, self._run_files))
        if MODEL_PREFIX + LAUNCH_FILE not in files and MODEL_FILE in files:
            references.is_complete = False
            run_ids = find_model_runs(directory, self.out, self._run_files)
            run_names.append({training_id: ["model"] for training_id in run_ids})
        for runs in run_names:
            for training_id, names in runs.items():
                references.runs.setdefault(training_id, []).extend(names)
        references.caches = {cache for launch in launches for cache in launch.caches}
        references.configs = " ".join(launch.config for launch in launches)
        if CONFIG_FILE in files:
            references.configs += (directory / CONFIG_FILE).read().decode(errors="replace")
        return references

    def list_runs(self) -> list[Record]:
        """Return the description of each run directory, as `musfa runs list --json` prints it."""
        return map_in_threads(self._describe_run, self._run_files)

    def _describe_run(self, training_id: str) -> Record:
        files = self._run_files[training_id]
        record = self._read_run_record(training_id)
        rows = {
            name: references.runs.get(training_id, [])
            for name, references in self.experiments.items()
            if training_id in references.runs or training_id in references.configs
        }
        names = [name for names in rows.values() for name in names] or [record.get("name", "")]
        environment = (record.get("environments") or [{}])[-1]
        is_done = any(name.startswith("result-") for name in files)
        return {
            "id": training_id,
            "state": "done" if is_done else "failed" if "failure.txt" in files else "unfinished",
            "size_bytes": sum(files.values()),
            "experiments": list(rows),
            "rows": [name for name in dict.fromkeys(names) if name],
            # Only musfa 0.1.0 wrote no run.json.
            "musfa": environment.get("musfa") if "run.json" in files else "0.1.0",
            "commit": environment.get("commit"),
        }

    def _read_run_record(self, training_id: str) -> Record:
        if "run.json" not in self._run_files[training_id]:
            return {}
        return read_json_object(self.out / f"runs/{training_id}/run.json")

    def describe_run(self, run_id: str) -> Record:
        """Return the details of the run whose id starts with `run_id`.

        Raises:
            InputError: If no run or several runs match.
        """
        prefix = run_id.partition("-")[0]  # MLflow's keys end with the hash of the test songs
        matches = [name for name in self._run_files if prefix and name.startswith(prefix)]
        if len(matches) != 1:
            raise InputError(
                f"{len(matches) or 'no'} runs in {self.out} have an id that starts with "
                f"{run_id!r}: `musfa runs list` shows the ids"
            )
        [training_id] = matches
        directory, files = self.out / f"runs/{training_id}", self._run_files[training_id]
        details = self._describe_run(training_id) | {"directory": directory.uri, "files": files}
        record = self._read_run_record(training_id)
        if not record and MODEL_FILE in files:
            record = read_header((directory / MODEL_FILE).fetch_local_path())["about"]
        details |= {key: record.get(key) for key in ("config", "synthetic_data", "environments")}
        details["songs"] = {role: len(keys) for role, keys in record.get("songs", {}).items()}
        details["results"] = {
            name: _summarize_result(read_json_object(directory / name))
            for name in files
            if name.startswith("result-")
        }
        if details["state"] == "failed":
            details["failure"] = (directory / "failure.txt").read().decode(errors="replace")
        return details

    def list_incomplete_experiments(self) -> list[str]:
        """Return the experiments that do not record all of their runs and caches."""
        return [name for name, references in self.experiments.items() if not references.is_complete]

    def list_unused_runs(self) -> list[Record]:
        """Return the runs that no experiment refers to, or can refer to."""
        is_uncertain = bool(self.list_incomplete_experiments())
        return [
            run
            for run in self.list_runs()
            if not run["experiments"]
            and not self._is_linked(f"runs/{run['id']}")
            # Only a command that keeps a launch record writes `name` to run.json.
            and not (is_uncertain and "name" not in self._read_run_record(run["id"]))
        ]

    def list_unused_caches(self) -> list[Record]:
        """Return the feature caches that no experiment refers to, or can refer to."""
        if self.list_incomplete_experiments():
            return []
        used = {cache for references in self.experiments.values() for cache in references.caches}
        return [
            {"path": path, "size_bytes": size}
            for path, size in self._cache_sizes.items()
            if path not in used and not self._is_linked(path)
        ]

    def _is_linked(self, path: str) -> bool:
        """Return whether `path` is behind a symbolic link, which other directories may share."""
        return Location.parse(f"{self.out}/{path}") != self.out / path


def prune_output_directory(out: Location, delete: bool) -> Record:
    """Find the unused runs and feature caches in `out`, and remove them if `delete` is true.

    Returns:
        The document that `musfa runs prune --json` prints.
    """
    with create_prune_lock(out) if delete and out.exists() else nullcontext():
        inventory = Inventory(out)
        runs, caches = inventory.list_unused_runs(), inventory.list_unused_caches()
        if delete:
            for path in (*(f"runs/{run['id']}" for run in runs), *(c["path"] for c in caches)):
                _delete_directory(out / path)
    return {
        "runs": runs,
        "caches": caches,
        "size_bytes": sum(item["size_bytes"] for item in runs + caches),
        "removed": delete,
        "experiments_without_record": inventory.list_incomplete_experiments(),
    }


def _summarize_result(result: Record) -> Record:
    summary = {key: result[key] for key in ("best_epoch", "setting", "seconds")}
    for role in ("validation", "test"):
        scores = defaultdict(list)
        for name, value in (item for song in result[role].values() for item in song.items()):
            if not math.isnan(value):
                scores[name].append(value)
        summary[role] = {"songs": len(result[role])} | {k: fmean(v) for k, v in scores.items()}
    return summary


def _delete_directory(directory: Location) -> None:
    # Results go first, so that a run that is partly deleted does not count as finished.
    names = sorted(directory.list_files(), key=lambda name: not name.startswith("result-"))
    for name in names:
        if directory.is_remote or name.startswith("result-"):
            (directory / name).delete()
    if not directory.is_remote:
        shutil.rmtree(Path(directory.uri))


def _is_launch_record(name: str) -> bool:
    is_pending = name.startswith(PENDING_PREFIX) and name.endswith(".json")
    return is_pending or name.removeprefix(MODEL_PREFIX) == LAUNCH_FILE
