"""The `musfa analyze` command."""

import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from data_adapters.errors import InputError, collect_input_warnings

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from orchestrator.analyzer.batch import BatchReport, Task
    from orchestrator.analyzer.executors import Outcomes

Format = StrEnum("Format", ["json", "lab", "jams", "csv"])


def analyze(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="PATH...", help="Recordings, videos, chroma CSVs, or directories."),
    ],
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Output directory. Without it, one song is printed."),
    ] = None,
    model: Annotated[
        Path | None, Option(metavar="FILE|accurate|chroma", help="Another model than the default.")
    ] = None,
    formats: Annotated[
        list[Format] | None,
        Option("--format", case_sensitive=False, help="json by default; may be repeated."),
    ] = None,
    plot: Annotated[bool, Option("--plot", help="Also draw sections and curves as PNG.")] = False,
    html: Annotated[bool, Option("--html", help="Also write a page that plays sections.")] = False,
    split: Annotated[bool, Option(help="Split an album or a concert into songs.")] = True,
    jobs: Annotated[
        int | None,
        Option(min=1, help="Worker processes; by default one per core, up to 4 with CUDA."),
    ] = None,
    device: Annotated[str, Option(help="Where the network runs: cpu, cuda or cuda:N.")] = "cpu",
    address: Annotated[str | None, Option(help="Run on this Ray cluster.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of text.")] = False,
) -> None:
    """Find the sections of songs."""
    from models.inference.analysis import (
        analyze_file,
        check_device_name,
        load_model,
        resolve_model_path,
    )
    from orchestrator.analyzer.batch import analyze_batch
    from orchestrator.analyzer.discovery import find_songs, read_model_spec
    from orchestrator.analyzer.formats import SERIALIZERS

    check_device_name(device)
    if address and device != "cpu":
        raise InputError(f"--address runs on CPUs only. Omit it, or omit --device {device}.")
    model = resolve_model_path(model)
    with collect_input_warnings() as messages:
        songs = find_songs(paths, read_model_spec(model))
    _print_warnings(messages)
    if len(songs) == 1 and not songs[0].path.exists():
        raise InputError(f"{songs[0].path}: no such file or directory. Check the path.")
    format_names = [choice.value for choice in dict.fromkeys(formats or ())]
    if out is None:
        format_names = ["json"] if as_json else format_names
        if len(songs) > 1 or len(format_names) > 1 or plot or html:
            raise InputError("multiple results, --plot and --html need a directory. Add --out DIR.")
        with collect_input_warnings() as messages:
            analysis = analyze_file(songs[0].path, load_model(model, device), split)
        _print_warnings(messages)
        print(
            SERIALIZERS[format_names[0]](analysis, songs[0].path).decode().rstrip()
            if format_names
            else analysis
        )
        return

    extensions = (format_names or ["json"]) + ["png"] * plot + ["html"] * html
    is_batch = len(songs) > 1 or paths[0].is_dir()
    report = analyze_batch(
        songs,
        out,
        model,
        extensions,
        lambda tasks: _run_with_progress(tasks, jobs, address, device),
        write_summary=is_batch,
        split=split,
    )
    _print_report(report, out, as_json)
    if report.failed:
        raise typer.Exit(1)


def _run_with_progress(
    tasks: Sequence[Task], jobs: int | None, address: str | None, device: str
) -> Outcomes:
    from data_adapters.common.progress import show_progress
    from orchestrator.analyzer import executors

    with show_progress("Analysing", len(tasks)) as progress_bar:
        for outcome in executors.run_tasks(tasks, jobs, address, device):
            yield outcome
            progress_bar.advance(1)


def _print_warnings(messages: Iterable[str]) -> None:
    from models.inference.analysis import sanitize_text

    for message in messages:
        print(sanitize_text(f"warning: {message}"), file=sys.stderr)


def _print_report(report: BatchReport, out: Path, as_json: bool) -> None:
    from models.inference.analysis import sanitize_text

    for song, path in report.renamed.items():
        print(
            sanitize_text(f"note: {song} was written to {path}, as its name is taken"),
            file=sys.stderr,
        )
    for _, messages in sorted(report.warnings.items()):
        _print_warnings(messages)
    for _, message in sorted(report.failed.items()):
        print(sanitize_text(f"error: {message}"), file=sys.stderr)
    if as_json:
        print(json.dumps(vars(report), indent=2, default=str))
        return
    files = [path for paths in (report.analysed | report.skipped).values() for path in paths]
    destination = out if report.summary or not files else ", ".join(map(str, files))
    print(
        f"{len(report.analysed)} analysed, {len(report.skipped)} already done, "
        f"{len(report.failed)} failed: {sanitize_text(destination)}"
    )
