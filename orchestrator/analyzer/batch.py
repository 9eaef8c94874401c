"""Analysis of many songs into one output directory. The caller chooses where tasks run."""

import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import models
from data_adapters.errors import InputError, collect_input_warnings
from data_adapters.files import audio
from data_adapters.labels import writing
from models.inference.analysis import analyze_file, load_model
from orchestrator.analyzer.discovery import Song, list_input_files, read_model_spec
from orchestrator.analyzer.formats import SERIALIZERS
from orchestrator.analyzer.output_directory import (
    OutputDirectory,
    open_output_directory,
    summarize_analysis,
)


class Task(NamedTuple):
    """One input file, the model, the extensions to produce, and whether to split into songs."""

    path: Path
    model_path: Path
    extensions: tuple[str, ...]
    split: bool = True


class TaskResult(NamedTuple):
    """The content of each output file by extension, the summary columns, and any warnings."""

    files: dict[str, bytes]
    summary: dict[str, Any]
    warnings: list[str]


Outcome = TaskResult | InputError
TaskRunner = Callable[[Sequence[Task]], Iterable[tuple[Task, Outcome]]]


@dataclass
class BatchReport:
    """The outcome of a batch, keyed by input path. The field names are the keys of `--json`.

    Attributes:
        analysed: The files written by this call.
        skipped: The files that were already up to date.
        failed: The error message of each song without a result.
        warnings: The warnings about each song that this call analysed.
        renamed: The output path of each song whose default name was taken.
        summary: The path of the summary CSV, if it was written.
    """

    analysed: dict[str, list[Path]] = field(default_factory=dict)
    skipped: dict[str, list[Path]] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)
    warnings: dict[str, list[str]] = field(default_factory=dict)
    renamed: dict[str, Path] = field(default_factory=dict)
    summary: Path | None = None


def run_task(task: Task, device: str = "cpu") -> Outcome:
    """Analyze one song on `device`, and return its result or its error.

    Raises:
        InputError: The model or `device` is unusable. Errors of the song are never raised.
    """
    model = load_model(task.model_path, device)
    try:
        with collect_input_warnings() as messages:
            analysis = analyze_file(task.path, model, task.split)
            files = {name: SERIALIZERS[name](analysis, task.path) for name in task.extensions}
        return TaskResult(files, summarize_analysis(analysis), messages)
    except InputError as error:
        return InputError(str(error))  # a copy, since the traceback references the audio
    except Exception as error:
        return InputError(f"{task.path}: could not be analysed ({error!r:.200}).")


def analyze_batch(
    songs: Sequence[Song],
    output_path: Path,
    model_path: Path,
    extensions: Sequence[str],
    run_tasks: TaskRunner,
    write_summary: bool,
    split: bool = True,
) -> BatchReport:
    """Write the missing or outdated results of each song.

    Args:
        songs: The input files.
        output_path: The output directory.
        model_path: The model file.
        extensions: The formats to write, as keys of `SERIALIZERS`.
        run_tasks: Runs tasks and yields each with its outcome, in any order.
        write_summary: Whether to write the summary CSV.
        split: Whether to split an album or a concert into songs.
    """
    report, analyzer_hash = BatchReport(), f"{_hash_model_and_code(model_path)} {split=}"
    spec = read_model_spec(model_path)
    with open_output_directory(output_path) as directory:
        pending: dict[Task, tuple[Song, str, str]] = {}
        for song, name in directory.assign_names(songs).items():
            # Computed before the analysis, so that a change during it invalidates the result.
            input_files = list_input_files(song.path, spec).values()
            fingerprint = " ".join([analyzer_hash, *map(_describe_file_version, input_files)])
            existing = {
                extension: directory.find_result(name, extension, fingerprint)
                for extension in extensions
            }
            if missing := tuple(extension for extension, path in existing.items() if path is None):
                pending[Task(song.path, model_path, missing, split)] = song, name, fingerprint
            else:
                report.skipped[str(song.path)] = list(filter(None, existing.values()))
        failures = []
        for task, outcome in run_tasks(list(pending)) if pending else ():
            song, name, fingerprint = pending[task]
            if isinstance(outcome, TaskResult):
                try:
                    _store_result(
                        directory, song, name, fingerprint, extensions[0], outcome, report
                    )
                    continue
                except OSError as error:
                    outcome = InputError(f"{song.path}: its result could not be written ({error}).")
            report.failed[str(song.path)] = str(outcome)
            failures.append({"file": song.source, "error": str(outcome)})
        if write_summary:
            report.summary = directory.write_summary(sorted(failures, key=lambda row: row["file"]))
    return report


def _store_result(
    directory: OutputDirectory,
    song: Song,
    name: str,
    fingerprint: str,
    main_extension: str,
    task_result: TaskResult,
    report: BatchReport,
) -> None:
    paths = {
        extension: directory.write_result(name, extension, data, fingerprint)
        for extension, data in task_result.files.items()
    }
    # An earlier call may have written the main result, and failed on a later file.
    main_path = directory.find_result(name, main_extension, fingerprint)
    result = (main_path or next(iter(paths.values()))).relative_to(directory.path).as_posix()
    directory.record_summary_row(
        name, {"file": song.source, "result": result, **task_result.summary}
    )
    report.analysed[str(song.path)] = list(paths.values())
    if task_result.warnings:
        report.warnings[str(song.path)] = task_result.warnings
    for extension, path in paths.items():
        if path != directory.path / song.relative_path.with_suffix(f".{extension}"):
            report.renamed.setdefault(str(song.path), path)


def _hash_model_and_code(model_path: Path) -> str:
    """Hash the model file and the source code, which with the input determine a result."""
    if not model_path.is_file():
        load_model(model_path)  # raises InputError
    source_paths = [
        *sorted(Path(models.__file__).parent.rglob("*.py")),
        *sorted(Path(__file__).parent.glob("*.py")),
        Path(__file__).with_name("page.html"),
        *sorted(Path(audio.__file__).parent.glob("*.py")),
        Path(writing.__file__),
    ]
    digest = hashlib.sha256()
    for path in (model_path, *source_paths):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _describe_file_version(path: Path) -> str:
    status = path.stat() if os.access(path, os.F_OK) else None
    return f"{status.st_size} {status.st_mtime_ns}" if status else "missing"
