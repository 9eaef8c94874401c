"""The sweep workflow: score trials on validation songs, then test each fold's best trial.

One fold trains and validates on the test songs of the others. If test songs are scored, nothing
that a fold measures may therefore affect which points another fold evaluates or selects.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched
from typing import Any

import pandas as pd
import yaml

from data_adapters.common.progress import show_progress
from data_adapters.errors import InputError
from data_adapters.files.csv_output import encode_for_spreadsheet, format_dataframe_csv
from models.metrics import METRICS
from orchestrator.common.hashing import compute_digest
from orchestrator.common.terminal import print_message
from orchestrator.config.loading import Experiment
from orchestrator.config.merging import format_overrides, merge_configs
from orchestrator.config.schema import GridConfig, Range, Sweep, System
from orchestrator.config.validation import describe_unknown_name
from orchestrator.reporting.heat_map import draw_heat_map
from orchestrator.reporting.scores import score_untrained_rows
from orchestrator.reporting.table import Table
from orchestrator.runs.planning import Planner, RowPlan
from orchestrator.runs.run import Run
from orchestrator.scheduling.search import Point, run_search
from orchestrator.workflows.grid import build_result_links, train_and_tabulate
from orchestrator.workflows.session import LaunchOptions, Session, open_session
from orchestrator.workflows.trials import (
    Trial,
    filter_scored_trials,
    select_best_trial,
    select_fold_trial,
)

MAX_TIMED_TRIALS = 64  # concurrent trials that a sweep with only `time_s` requests nodes for


def run_sweep(experiment: Experiment, options: LaunchOptions) -> tuple[Table, list[str]]:
    """Search the config's `sweep.space`, and test the point that each fold selects.

    Returns:
        The table, and lines of text that locate the output files and MLflow runs.

    Raises:
        InputError: If the sweep is invalid, or no trial reaches a score.
    """
    config, sweep = experiment.config, _validate_sweep(experiment)
    [(system_name, system_keys)] = experiment.expand_system_keys().items()

    def build_system(point: Mapping[str, Any]) -> System:
        return experiment.build_system(system_name, merge_configs(system_keys, point))

    # One system for each value, so that an invalid value is rejected before any training.
    probe_systems = [
        build_system({key: value})
        for key, values in sweep.space.items()
        for value in ((values.low, values.high) if isinstance(values, Range) else values)
    ]
    with open_session(experiment, probe_systems, options) as session:
        planner = Planner(session.config, probe_systems, session.dataset, session.out)

        def plan_trial_runs(system: System) -> list[list[Run]]:
            return _group_by_fold(config, planner.plan_rows([system], include_test_songs=False))

        probe_folds = plan_trial_runs(probe_systems[0])
        probe_run_ids = [run.id for runs in probe_folds for run in runs]
        with session.track_experiment(compute_digest(sweep.model_dump(), probe_run_ids)):
            session.publish_files(planner.render_split_file())
            run_count = (_count_trials(sweep) or MAX_TIMED_TRIALS) * len(probe_folds[0])
            pool = session.start_pool((system.run for system in probe_systems), run_count)
            trials = _run_trials(
                session,
                _plan_searches(config, sweep, len(probe_folds)),
                pool.count_concurrent_runs(run_count),
                lambda point: plan_trial_runs(build_system(point)),
            )
            records = pd.DataFrame(trial.to_record(len(probe_folds)) for trial in trials)
            session.publish_files(
                {"trials.csv": encode_for_spreadsheet(format_dataframe_csv(records))}
            )
            best = select_best_trial(trials)
            best_config = _build_best_config(experiment, system_name, system_keys, best.point)
            best_yaml = yaml.safe_dump(best_config, sort_keys=False)
            session.publish_files({"best.yaml": best_yaml.encode()})
            _publish_heat_map(session, trials, best.point)

            selected = [
                select_fold_trial(trials, fold) if config.score_on == "test" else best
                for fold in range(len(probe_folds))
            ]
            row_plans = _plan_selected_rows(planner, [build_system(t.point) for t in selected])
            failures = [f"Trial {t.number} failed: {t.failure}" for t in trials if t.failure]
            notes = [*planner.notes, *_describe_selection(config, len(trials), best, selected)]
            untrained_rows = score_untrained_rows(config, row_plans, session.out)
            table = train_and_tabulate(session, row_plans, untrained_rows, notes + failures)
            table.has_failures |= bool(failures)
            session.finish_experiment(table.has_failures, list(METRICS))
        return table, [
            f"Trials: {session.experiment_directory}/trials.csv and best.yaml",
            *build_result_links(session, table),
        ]


def _plan_searches(config: GridConfig, sweep: Sweep, fold_count: int) -> list[tuple[Sweep, range]]:
    """Return the settings and the folds of each search, so that none learns from test songs."""
    if config.score_on == "validation":
        return [(sweep, range(fold_count))]
    # ASHA would use one fold's scores to withhold a trial from the later folds.
    if sweep.asha and fold_count > 1:
        print_message(
            "sweep.asha has no effect while test songs are scored: every trial runs all its folds. "
            "To stop trials early, set score_on=validation."
        )
    sweep = sweep.model_copy(update={"asha": False})
    if sweep.search != "optuna":  # the points depend on no score, so the folds can share them
        return [(sweep, range(fold_count))]
    sweep = sweep.model_copy(update={"time_s": sweep.time_s and sweep.time_s / fold_count})
    return [(sweep, range(fold, fold + 1)) for fold in range(fold_count)]


def _run_trials(
    session: Session,
    searches: Sequence[tuple[Sweep, range]],
    concurrency: int,
    plan_fold_runs: Callable[[Point], list[list[Run]]],
) -> list[Trial]:
    """Run `searches` in sequence, each with up to `concurrency` trials, and return all trials."""
    trials: list[Trial] = []
    trial_count = sum(_count_trials(sweep) or 0 for sweep, _ in searches)
    time_s = sum(sweep.time_s or 0 for sweep, _ in searches)

    def create_trial(sweep: Sweep, folds: range, point: Point) -> Trial:
        point = {key: point[key] for key in sweep.space}  # in the config's order
        fold_runs = plan_fold_runs(point)
        trials.append(Trial(session, len(trials), point, {fold: fold_runs[fold] for fold in folds}))
        return trials[-1]

    with show_progress("Sweeping", trial_count or time_s) as progress_bar:

        def poll_trials() -> None:
            session.poll_runs()
            ended_count = sum(trial.has_ended for trial in trials)
            completed = ended_count if trial_count else progress_bar.elapsed_s
            progress_bar.update(completed, f"{ended_count} trials ended")

        for sweep, folds in searches:
            create = partial(create_trial, sweep, folds)
            run_search(sweep, len(folds), concurrency, session.config.seed, create, poll_trials)
    return trials


def _group_by_fold(config: GridConfig, row_plans: Sequence[RowPlan]) -> list[list[Run]]:
    """Return the runs of each fold of `row_plans`, one for each seed."""
    runs = (run for row_plan in row_plans for run in row_plan.runs)
    return list(map(list, batched(runs, len(set(config.seeds)) or 1, strict=True)))


def _plan_selected_rows(planner: Planner, systems: Sequence[System]) -> list[RowPlan]:
    """Return one row for each test corpus, in which fold `n` has the runs of `systems[n]`."""
    rows: dict[str, RowPlan] = {}
    for fold, system in enumerate(systems):
        row_plan, runs = [
            (row_plan, runs)
            for row_plan in planner.plan_rows([system])
            for runs in _group_by_fold(planner.config, [row_plan])
        ][fold]
        rows.setdefault(row_plan.corpus, replace(row_plan, runs=[])).runs.extend(runs)
    return list(rows.values())


def _describe_selection(
    config: GridConfig, trial_count: int, best: Trial, selected: Sequence[Trial]
) -> list[str]:
    """Return the notes that define the table's figures. `selected` has each fold's trial."""
    best_note = f"Best of {trial_count} trials on validation songs: {format_overrides(best.point)}."
    if config.score_on == "validation":
        return [best_note, "The scored songs also selected that trial, so the figures are high."]
    names_by_point = defaultdict(list)
    for fold, trial in enumerate(selected):
        run = trial.fold_runs[fold][0]
        name = run.name.removesuffix(f" / seed {run.config.seed}")
        name += "" if fold in trial.fold_scores else " (the first trial, since none ended there)"
        names_by_point[format_overrides(trial.point)].append(name)
    return [
        "Each fold is tested with the trial that was best on its own validation songs, so no test "
        "song affected the search that it scores. Trials were not stopped early.",
        *(f"Tested {point} in: {'; '.join(names)}." for point, names in names_by_point.items()),
        f"{best_note} That is best.yaml. All folds selected it together, so a score for it is "
        "free of the search only on other songs.",
    ]


def _validate_sweep(experiment: Experiment) -> Sweep:
    sweep, source = experiment.config.sweep, experiment.source
    if sweep is None:
        raise InputError(f"{source} has no sweep: add `sweep: {{space: {{chunk_s: [12, 24]}}}}`")
    if len(names := list(experiment.expand_system_keys())) > 1:
        raise InputError(f"{source}: a sweep tunes one system: choose it as 'only=[{names[0]}]'")
    for metric in set(sweep.metrics) - METRICS.keys():
        raise InputError(
            f"{source}: sweep.metrics: {describe_unknown_name('metric', metric, METRICS)}"
        )
    point_count = _count_trials(sweep) or 0
    if sweep.search == "grid" and sweep.trials and sweep.trials < point_count:
        raise InputError(
            f"{source}: the grid has {point_count} points, more than sweep.trials: "
            "set sweep.search=random"
        )
    return sweep


def _count_trials(sweep: Sweep) -> int | None:
    """Return the number of trials, or None if only `sweep.time_s` limits it."""
    choices = [values for values in sweep.space.values() if isinstance(values, list)]
    return math.prod(map(len, choices)) if sweep.search == "grid" else sweep.trials


def _build_best_config(
    experiment: Experiment, system_name: str, system_keys: Mapping[str, Any], best_point: Point
) -> dict[str, Any]:
    """Return the content of best.yaml: a grid config with the system at `best_point`."""
    tree = {
        key: value for key, value in experiment.raw_config.items() if key not in ("sweep", "axes")
    }
    best_keys = merge_configs(
        merge_configs(dict(system_keys), best_point), experiment.training_overrides
    )
    selection_note = (
        f"The sweep {experiment.config.name} chose {format_overrides(best_point)} for "
        f"{system_name or 'this system'} on the validation songs of all its folds. "
        "Scores on its corpora are therefore too high; report the sweep's own table."
    )
    return tree | {
        "name": f"{experiment.config.name}-best",
        "systems": {**(tree.get("systems") or {}), system_name: best_keys},
        "only": [system_name],
        "notes": [*experiment.config.notes, selection_note],
    }


def _publish_heat_map(session: Session, trials: list[Trial], best_point: Point) -> None:
    title = session.config.name + (" (synthetic songs)" if session.dataset.synthetic else "")
    point_scores = [(trial.point, trial.fold_scores) for trial in filter_scored_trials(trials)]
    session.publish_files({"heat_map.png": draw_heat_map(title, point_scores, best_point)})
