"""The grid workflow: train the unfinished runs, then build the table from their results."""

from collections.abc import Sequence
from typing import Any

from data_adapters.errors import InputError
from models.metrics import METRICS
from orchestrator.common.hashing import compute_digest
from orchestrator.common.storage import Location
from orchestrator.common.terminal import print_message
from orchestrator.config.loading import Experiment
from orchestrator.config.merging import flatten_config
from orchestrator.config.schema import GridConfig, System
from orchestrator.config.validation import describe_unknown_name
from orchestrator.reporting.result_files import render_model_files, render_result_files
from orchestrator.reporting.scores import Row, build_trained_row, score_untrained_rows
from orchestrator.reporting.statistics import build_table
from orchestrator.reporting.table import BASELINE, Record, Table
from orchestrator.runs.fine_tuning import read_validation_change
from orchestrator.runs.planning import Planner, RowPlan
from orchestrator.runs.publishing import MODEL_FILE
from orchestrator.tracking import mlflow_store
from orchestrator.tracking.run_writer import Summary
from orchestrator.workflows.session import LaunchOptions, Session, open_session


def run_grid(experiment: Experiment, options: LaunchOptions) -> tuple[Table, list[str]]:
    """Train and test all systems of `experiment`, and write their table.

    Returns:
        The table, and lines of text that locate its files and its MLflow runs.
    """
    systems = experiment.build_systems()
    check_row_names(experiment.config, systems)
    with open_session(experiment, systems, options) as session:
        planner = Planner(session.config, systems, session.dataset, session.out)
        row_plans = planner.plan_rows(systems)
        untrained_rows = score_untrained_rows(session.config, row_plans, session.out)
        parent_key = compute_digest(
            [(run.name, run.id) for row_plan in row_plans for run in row_plan.runs]
        )
        with session.track_experiment(parent_key):
            session.publish_files(planner.render_split_file())
            table = train_and_tabulate(session, row_plans, untrained_rows, planner.notes)
            session.finish_experiment(any(session.outcomes.values()), list(METRICS))
        return table, build_result_links(session, table)


def train_single_model(
    experiment: Experiment, options: LaunchOptions
) -> tuple[Location, dict[str, Any] | None]:
    """Train one model on all songs.

    The model is the config's only system or, if it has several, its top-level keys.

    Returns:
        The location of its file and, with `init_from`, the result of `read_validation_change`.

    Raises:
        InputError: If the training fails.
    """
    systems = experiment.build_systems()
    system = (
        systems[0] if len(systems) == 1 else experiment.build_system(experiment.config.name, {})
    )
    with open_session(experiment, [system], options) as session:
        planner = Planner(session.config, [system], session.dataset, session.out)
        run = planner.plan_single_run(system)
        notes = planner.describe_seen_validation([system], [run])
        with session.track_experiment(compute_digest("train", run.id)):
            session.publish_files(planner.render_split_file())
            session.train_runs([run])
            failure = session.outcomes[run.id]
            if not failure:
                session.publish_files(
                    render_model_files(session.config, session.dataset, system, run, notes)
                )
            session.finish_experiment(bool(failure), [f"validation/{name}" for name in METRICS])
        if failure:
            raise InputError(f"training failed: {failure}")
        for note in notes:
            print_message(note)
        change = read_validation_change(run) if run.starting_model else None
        return session.experiment_directory / MODEL_FILE, change


def check_row_names(config: GridConfig, systems: Sequence[System]) -> None:
    """Raise `InputError` if two rows share a name, or `baseline` or `versus` names no row."""
    names = [BASELINE, *config.outputs, *(system.name for system in systems)]
    if duplicates := {name for name in names if names.count(name) > 1}:
        raise InputError(
            f"two rows are called {min(duplicates)!r}: rename the system or the output"
        )
    for reference in (config.baseline, *(system.versus for system in systems)):
        # A system that `only` excludes is a valid reference.
        if (
            reference
            and reference not in names
            and not (config.only and reference in config.systems)
        ):
            raise InputError(
                f"baseline or versus: {describe_unknown_name('row', reference, names)}"
            )


def train_and_tabulate(
    session: Session,
    row_plans: Sequence[RowPlan],
    untrained_rows: Sequence[Row],
    notes: Sequence[str],
) -> Table:
    """Train the runs of `row_plans`, and publish their table as files and as MLflow runs.

    Args:
        session: A session inside `track_experiment`.
        row_plans: One row_plan for each trained row.
        untrained_rows: The rows of the baseline and of other tools' outputs.
        notes: The table's footnotes.
    """
    session.train_runs([run for row_plan in row_plans for run in row_plan.runs])
    rows = [
        *untrained_rows,
        *(build_trained_row(session.config, row_plan, session.outcomes) for row_plan in row_plans),
    ]
    corpora = [row_plan.corpus for row_plan in row_plans]
    rows.sort(key=lambda row: corpora.index(row.corpus))
    table = build_table(session.config, session.dataset, rows, notes)
    session.publish_files(render_result_files(table, session.dataset, rows))
    # The UI lists the newest first.
    for row, record in zip(reversed(rows), reversed(table.records), strict=True):
        params = {key: record[key] for key in ("test_set", "system", "songs")}
        if row.plan:
            params |= _list_shared_keys(row.plan)
        means = table.get_means(record)
        summary = Summary(_format_row_name(record), "row", params, means, row.failure)
        session.mlflow_sync.enqueue_summary(summary)
    return table


def build_result_links(session: Session, table: Table) -> list[str]:
    """Return lines of text with the paths of the table's files and its MLflow comparison URL."""
    writer, ui_url = session.mlflow_sync.writer, mlflow_store.get_ui_url(session.out)
    row_names = map(_format_row_name, table.records)
    run_ids = [writer.summary_ids[name] for name in row_names if name in writer.summary_ids]
    comparison_path = mlflow_store.build_comparison_path(writer.experiment_id, run_ids)
    is_local_ui = ui_url == mlflow_store.DEFAULT_UI_URL
    hint = f" (after `musfa ui --out {session.out}`)" if is_local_ui else ""
    return [
        f"Tables: {session.experiment_directory}/table.csv, .md and .tex",
        f"Compare the rows{hint}: {ui_url}{comparison_path}",
    ]


def _list_shared_keys(row_plan: RowPlan) -> dict[str, object]:
    """Return the row's dotted config keys, except those that a sweep set differently by fold."""
    first, *others = (
        dict(
            flatten_config(run.config.model_dump(mode="json") | {"seed": row_plan.system.run.seed})
        )
        for run in row_plan.runs
    )
    return {key: value for key, value in first.items() if all(c.get(key) == value for c in others)}


def _format_row_name(record: Record) -> str:
    return f"{record['test_set']} / {record['system']}"
