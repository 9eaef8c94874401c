"""The record of the runs and feature caches that a command uses, which protects them from pruning.

While a command runs, its record is in `OUT/<name>/launches/`. When it ends, the record is
published with its result. The record of an interrupted command stays, so that it can resume.
"""

import json
import uuid
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

from filelock import FileLock

from data_adapters.errors import InputError
from orchestrator.common.storage import Location
from orchestrator.runs.publishing import VERSION_SEPARATOR
from orchestrator.runs.stored_files import read_versioned_json

FORMAT_VERSION = 1
PENDING_PREFIX = "launches/"


class Launch(NamedTuple):
    """What one command uses.

    Attributes:
        runs: The names of each run, by training id.
        caches: The feature cache directories, relative to the output directory.
        config: The config as JSON text, which may name a model file of another run.
    """

    runs: dict[str, list[str]]
    caches: list[str]
    config: str = ""

    @classmethod
    def read_file(cls, file: Location) -> Self:
        """Parse `file`, and raise `InputError` if it is invalid."""
        stored = read_versioned_json(file, FORMAT_VERSION)
        if not stored.keys() >= {*cls._fields}:
            raise InputError(f"{file} is incomplete: restore it, or delete it")
        return cls(*(stored[name] for name in cls._fields))

    def to_bytes(self) -> bytes:
        """Serialize the record, independently of the order in which runs were added."""
        stored = {"format_version": FORMAT_VERSION, **self._asdict()}
        return json.dumps(stored, indent=1, sort_keys=True).encode()


def create_prune_lock(out: Location) -> FileLock:
    """Return the lock that is held while `out` is pruned, and while a record is written."""
    return (out / f"{VERSION_SEPARATOR}prune").create_lock()


class LaunchRecorder:
    """Keeps the record of a running command up to date.

    Args:
        out: The output directory.
        name: The experiment's name.
        config: The config, as JSON values.

    Attributes:
        prune_lock: Excludes pruning. Hold it while a published record is moved or replaced.
    """

    def __init__(self, out: Location, name: str, config: Mapping[str, object]) -> None:
        self._out, self._directory = out, out / name / PENDING_PREFIX.rstrip("/")
        self.prune_lock = create_prune_lock(out)
        self._file = self._directory / f"{uuid.uuid4().hex}.json"
        self._launch = Launch({}, [], json.dumps(config))

    def add_caches(self, directories: Iterable[Location]) -> None:
        """Record feature cache `directories`. Call this before reading or writing them."""
        paths = {directory.uri.removeprefix(f"{self._out}/") for directory in directories}
        self._launch = self._launch._replace(caches=sorted({*self._launch.caches, *paths}))
        self._write_record()

    def add_runs(self, ids_and_names: Iterable[tuple[str, str]]) -> None:
        """Record runs by training id and name. Call this before reading their directories."""
        is_changed = False
        for training_id, name in ids_and_names:
            if name not in (names := self._launch.runs.get(training_id, [])):
                self._launch.runs[training_id], is_changed = sorted([*names, name]), True
        if is_changed:
            self._write_record()

    def serialize_result(self) -> bytes:
        """Return the record to publish. It omits the config, which is published as config.json."""
        return self._launch._replace(config="").to_bytes()

    def delete_pending_records(self) -> None:
        """Delete this command's pending record, and those of the commands that it completed."""
        with self.prune_lock:
            for name in self._directory.list_files():
                if name.endswith(".json"):
                    runs, caches, _ = Launch.read_file(file := self._directory / name)
                    if {*runs, *caches} <= {*self._launch.runs, *self._launch.caches}:
                        file.delete()

    def _write_record(self) -> None:
        with self.prune_lock:
            self._file.write(self._launch.to_bytes())
