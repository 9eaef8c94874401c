"""The `musfa crowd` command group.

The command modules import the `crowd` package inside their functions, so that `--help` is fast.
"""

import typer

from orchestrator.cli.crowd import collection, design, results

app = typer.Typer(
    help="Collect section boundaries from a crowd, and measure its listeners' agreement.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
app.command("plan")(design.run_plan)
app.command("serve")(collection.run_serve)
app.command("simulate")(design.run_simulate)
app.command("ingest")(collection.run_ingest)
app.command("status")(results.run_status)
app.command("analyze")(results.run_analyze)
app.command("export")(results.run_export)
app.command("publish")(collection.run_publish)
app.command("collect")(collection.run_collect)
