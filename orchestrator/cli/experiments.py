"""The commands `musfa grid`, `sweep`, `train` and `ui`."""

import json
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from orchestrator.reporting.table import Table

app = typer.Typer()

DEFAULT_OUTPUT_DIRECTORY = "~/musfa-runs"
OverridesArgument = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", show_default=False)
]
ConfigOption = Annotated[
    str | None, typer.Option(metavar="NAME_OR_FILE", help="A named config or a YAML file.")
]
DataOption = Annotated[
    str | None,
    typer.Option(
        metavar="ROOT", help="The data root: a directory or an s3:// URI. [default: $MUSFA_DATA]"
    ),
]
OutOption = Annotated[str, typer.Option(metavar="DIR", help="The output directory or s3:// URI.")]
AddressOption = Annotated[str | None, typer.Option(help="The address of a Ray cluster to join.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]


@app.command("grid")
def run_grid_command(
    overrides: OverridesArgument = None,
    config: ConfigOption = None,
    data: DataOption = None,
    out: OutOption = DEFAULT_OUTPUT_DIRECTORY,
    address: AddressOption = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the runs without training.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Train and test a config's systems, and print their table.

    The default config is `paper` with a data root, and otherwise `demo`, on synthetic songs.
    """
    from orchestrator.workflows.launch import resolve_launch

    experiment, options = resolve_launch(config, overrides or [], data, out, address)
    if dry_run:
        from orchestrator.workflows.dry_run import list_planned_runs

        with list_planned_runs(experiment, options) as runs:
            print(json.dumps({"runs": runs}) if as_json else _format_planned_runs(runs))
    else:
        from orchestrator.workflows.grid import run_grid

        _report_table(*run_grid(experiment, options), as_json)


@app.command("sweep")
def run_sweep_command(
    overrides: OverridesArgument = None,
    config: ConfigOption = None,
    data: DataOption = None,
    out: OutOption = DEFAULT_OUTPUT_DIRECTORY,
    address: AddressOption = None,
    as_json: JsonOption = False,
) -> None:
    """Search config keys on validation songs, then test each fold's best trial.

    The default config is `sweep-paper` with a data root, and otherwise `sweep-demo`, on
    synthetic songs.
    """
    from orchestrator.workflows.launch import resolve_launch
    from orchestrator.workflows.sweep import run_sweep

    default_configs = ("sweep-demo", "sweep-paper")
    experiment, options = resolve_launch(
        config, overrides or [], data, out, address, default_configs
    )
    _report_table(*run_sweep(experiment, options), as_json)


@app.command("train")
def run_train_command(
    overrides: OverridesArgument = None,
    config: ConfigOption = None,
    data: DataOption = None,
    out: OutOption = DEFAULT_OUTPUT_DIRECTORY,
    address: AddressOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train one model on all of a config's songs, and print the path of its file.

    With `init_from`, the validation scores before and after training are printed on stderr.
    """
    from orchestrator.runs.fine_tuning import format_validation_change
    from orchestrator.workflows.grid import train_single_model
    from orchestrator.workflows.launch import resolve_launch

    launch = resolve_launch(config, overrides or [], data, out, address)
    model_file, change = train_single_model(*launch)
    if change:
        print(format_validation_change(change), file=sys.stderr)
    document = {"model": model_file.uri, **({"validation": change} if change else {})}
    print(json.dumps(document) if as_json else model_file)


@app.command("ui")
def run_ui_command(
    out: OutOption = DEFAULT_OUTPUT_DIRECTORY,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = 5000,
    browser: Annotated[bool, typer.Option(help="Open the newest experiment's runs.")] = True,
) -> None:
    """Serve the MLflow UI for an output directory, on loopback."""
    from orchestrator.tracking.ui import serve_ui

    serve_ui(out, port, browser)


def print_table(table: Table, links: list[str], as_json: bool) -> None:
    """Print `table`, and `links` below its notes."""
    from orchestrator.reporting.table_formats import format_table_text

    if as_json:
        print(json.dumps({"rows": table.records, "notes": [*table.notes, *links]}))
    else:
        print(format_table_text(table), *links, sep="\n")


def _report_table(table: Table, links: list[str], as_json: bool) -> None:
    """Print `table` and `links`, and exit with status 1 if any run failed."""
    print_table(table, links, as_json)
    if table.has_failures:
        sys.exit("error: some runs failed. The same command retries only those.")


def _format_planned_runs(runs: list[dict[str, Any]]) -> str:
    from tabulate import tabulate

    from data_adapters.common.progress import format_duration

    unfinished = [run for run in runs if run["state"] != "done"]
    duration = format_duration(sum(run["seconds"] for run in unfinished))
    return (
        f"{tabulate(runs, 'keys')}\n\n{len(runs)} runs, {len(runs) - len(unfinished)} done, "
        f"{len(unfinished)} left: about {duration} for one worker on this machine. Divide that by "
        "the number of concurrent runs."
    )
