"""The commands `musfa table`, `report` and `runs`, which read only the output directory."""

import json
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

from orchestrator.cli.experiments import (
    DEFAULT_OUTPUT_DIRECTORY,
    JsonOption,
    OutOption,
    print_table,
)

app = typer.Typer()
runs_app = typer.Typer(help="List, inspect and prune stored runs.", no_args_is_help=True)
app.add_typer(runs_app, name="runs")

NameArgument = Annotated[
    str, typer.Argument(metavar="NAME", help="A config's name, or NAME@HASH for an earlier result.")
]


@app.command("table")
def run_table_command(
    name: NameArgument, out: OutOption = DEFAULT_OUTPUT_DIRECTORY, as_json: JsonOption = False
) -> None:
    """Print a stored result's table, and restore any missing table.csv, .md or .tex."""
    from orchestrator.reporting.stored import StoredResult
    from orchestrator.reporting.table_formats import render_table_files

    result = StoredResult(name, out)
    table = result.read_table()
    print_table(table, [], as_json)
    if result.is_model:
        return
    for file_name, content in render_table_files(table).items():
        if not (file := result.directory / file_name).exists():
            file.write(content)


@app.command("report")
def run_report_command(
    name: NameArgument,
    out: OutOption = DEFAULT_OUTPUT_DIRECTORY,
    metric: Annotated[
        str | None, typer.Option(help="The metric that orders songs. [default: ACC]")
    ] = None,
    compare: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="SYSTEM OTHER", help="Two systems to compare song by song."),
    ] = None,
    log_to_mlflow: Annotated[
        bool, typer.Option("--mlflow/--no-mlflow", help="Also log the page to MLflow.")
    ] = True,
    as_json: JsonOption = False,
) -> None:
    """Write a stored result as one HTML page, and print its path."""
    from orchestrator.reporting.report import render_report
    from orchestrator.reporting.stored import StoredResult
    from orchestrator.runs.publishing import REPORT_FILE, VERSION_SEPARATOR

    result = StoredResult(name, out)
    page = render_report(result, metric, compare)
    (file := result.directory / REPORT_FILE).write(page)
    print(json.dumps({"report": file.uri}) if as_json else file, flush=True)
    if log_to_mlflow:
        from orchestrator.tracking.mlflow_store import log_report

        with tempfile.TemporaryDirectory() as directory:
            (path := Path(directory, REPORT_FILE)).write_bytes(page)
            experiment_name = result.name.partition(VERSION_SEPARATOR)[0]
            log_report(result.out.uri, experiment_name, f"report of {result.name}", {}, {}, [path])


@runs_app.command("list")
def run_list_command(
    out: OutOption = DEFAULT_OUTPUT_DIRECTORY, as_json: JsonOption = False
) -> None:
    """List each run with its state, size, table rows and experiments."""
    from orchestrator.common.storage import Location
    from orchestrator.runs.inventory import Inventory

    inventory = Inventory(Location.parse(out))
    runs = sorted(inventory.list_runs(), key=lambda run: (run["experiments"], run["rows"]))
    if as_json:
        print(json.dumps({"runs": runs, "experiments": list(inventory.experiments)}))
    else:
        size = _format_size(sum(run["size_bytes"] for run in runs))
        print(f"{_format_runs(runs)}{len(runs)} runs, {size}")


@runs_app.command("show")
def run_show_command(
    run_id: Annotated[str, typer.Argument(metavar="ID", help="A run's id, or the start of it.")],
    out: OutOption = DEFAULT_OUTPUT_DIRECTORY,
    as_json: JsonOption = False,
) -> None:
    """Print a run's config, software versions, files and mean scores."""
    import yaml

    from orchestrator.common.storage import Location
    from orchestrator.runs.inventory import Inventory

    details = Inventory(Location.parse(out)).describe_run(run_id)
    text = yaml.safe_dump(details, sort_keys=False, allow_unicode=True).rstrip()
    print(json.dumps(details) if as_json else text)


@runs_app.command("prune")
def run_prune_command(
    out: OutOption = DEFAULT_OUTPUT_DIRECTORY,
    yes: Annotated[
        bool, typer.Option("--yes", help="Remove them instead of listing them.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """List the runs and feature caches that no stored experiment refers to."""
    from orchestrator.common.storage import Location
    from orchestrator.runs.inventory import prune_output_directory

    unused = prune_output_directory(Location.parse(out), yes)
    if as_json:
        print(json.dumps(unused))
        return
    print(_format_runs(unused["runs"]), end="")
    for cache in unused["caches"]:
        print(f"{cache['path']}  {_format_size(cache['size_bytes'])}")
    counts = f"{len(unused['runs'])} runs and {len(unused['caches'])} feature caches"
    summary = f"{counts}, {_format_size(unused['size_bytes'])}"
    if not (unused["runs"] or unused["caches"]):
        print("Nothing to remove.")
    else:
        print(f"Removed {summary}." if yes else f"Unused: {summary}. Add --yes to remove them.")
    if names := unused["experiments_without_record"]:
        print(
            "Runs of earlier musfa versions and all feature caches are kept, since these "
            f"experiments do not record what they use: {', '.join(names)}."
        )


def _format_size(size_bytes: int) -> str:
    return f"{size_bytes / 1e6:,.1f} MB"


def _format_runs(runs: list[dict[str, Any]]) -> str:
    from tabulate import tabulate

    lines = [
        (
            run["id"],
            run["state"],
            _format_size(run["size_bytes"]),
            f"{run['musfa'] or ''} {(run['commit'] or '')[:7]}",
            "; ".join(run["rows"]),
            ", ".join(run["experiments"]),
        )
        for run in runs
    ]
    header = "id", "state", "size", "musfa", "rows", "experiments"
    return f"{tabulate(lines, header, disable_numparse=True)}\n\n" if runs else ""
