"""The entry point of the `musfa` command."""

import sys

import typer

from data_adapters.errors import InputError
from orchestrator.cli import analyze, data, evaluate, experiments, results
from orchestrator.cli.crowd import app as crowd
from orchestrator.common.privacy import disable_telemetry

app = typer.Typer(
    help="Find a song's verses and choruses, and run experiments on that.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(analyze.analyze)
app.command()(evaluate.evaluate)
app.add_typer(experiments.app)
app.add_typer(results.app)
app.add_typer(data.app, name="data")
app.add_typer(crowd.app, name="crowd")


def main(*command: str) -> None:
    """Run the CLI with `command`, if any, prepended to the process's arguments."""
    disable_telemetry()
    try:
        app([*command, *sys.argv[1:]], prog_name="musfa")
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
