"""The trials of a sweep: their runs and scores, and the selection among them.

A fold is one split of one test corpus. Its index counts the folds that the sweep runs.
"""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import pandas as pd

from data_adapters.errors import InputError
from orchestrator.config.merging import format_overrides
from orchestrator.reporting.heat_map import compute_margins
from orchestrator.runs.results import load_result
from orchestrator.runs.run import Run
from orchestrator.scheduling.search import Point
from orchestrator.tracking.run_writer import Summary
from orchestrator.workflows.session import Session


class Trial:
    """One point of a search. It implements `Candidate` by submitting its runs fold by fold.

    Attributes:
        number: The trial's index in the sweep.
        point: The value of each searched config key.
        fold_runs: By the index of each fold of its search, one run per seed.
        fold_scores: By fold index, the validation score of each ended fold; NaN if it failed.
        failure: The message of a failed run, or None.
        has_ended: Whether the trial is complete or stopped.
    """

    def __init__(
        self, session: Session, number: int, point: Point, fold_runs: Mapping[int, list[Run]]
    ) -> None:
        self._session, self.number, self.point, self.fold_runs = session, number, point, fold_runs
        self.fold_scores: dict[int, float] = {}
        self.failure: str | None = None
        self.has_ended = False
        self._enqueue_summary()

    @property
    def mean_score(self) -> float:
        """The mean of `fold_scores`; NaN if there are none."""
        return fmean(self.fold_scores.values()) if self.fold_scores else math.nan

    def poll_score(self, fold_count: int) -> float | None:
        """Submit the last of `fold_count` folds, and return `mean_score` once it has ended."""
        if len(self.fold_scores) < fold_count:
            fold, runs = list(self.fold_runs.items())[fold_count - 1]
            outcomes = self._session.outcomes
            self._session.submit_runs(runs)
            if any(run.id not in outcomes for run in runs):
                return None
            self.failure = next(filter(None, (outcomes[run.id] for run in runs)), None)
            score = math.nan if self.failure else fmean(map(self._load_run_score, runs))
            self.fold_scores[fold] = score
        return self.mean_score

    def mark_ended(self) -> None:
        """Record that the trial is complete or stopped, and queue its score for MLflow."""
        self.has_ended = True
        self._enqueue_summary()

    def to_record(self, fold_count: int) -> dict[str, Any]:
        """Return the trial's row of trials.csv, for a sweep of `fold_count` folds."""
        is_complete = len(self.fold_scores) == len(self.fold_runs)
        return {
            "trial": self.number,
            **{
                key: format_overrides({key: value}).partition("=")[2]
                for key, value in self.point.items()
            },
            "score": self.mean_score,
            "folds": len(self.fold_scores),
            "status": "failed" if self.failure else "complete" if is_complete else "stopped",
            **{f"fold {fold}": self.fold_scores.get(fold) for fold in range(fold_count)},
            "failure": self.failure,
            "data": "synthetic" if self._session.dataset.synthetic else "user's",
        }

    def _load_run_score(self, run: Run) -> float:
        """Return the mean of `sweep.metrics` over the validation songs of `run`."""
        sweep = self._session.config.sweep
        assert sweep
        means = load_result(run).validation.scores.mean()
        if missing := set(sweep.metrics) - set(means.dropna().index):
            raise InputError(f"sweep.metrics: {run.name} has no {min(missing)}; name another")
        return means[list(sweep.metrics)].mean()

    def _enqueue_summary(self) -> None:
        summary = Summary(
            name=f"trial {self.number}: {format_overrides(self.point)}",
            kind="trial",
            params=self.point,
            metrics={"validation/score": self.mean_score, "folds": len(self.fold_scores)},
            failure=self.failure,
            training_run_ids=tuple(run.id for runs in self.fold_runs.values() for run in runs),
            has_ended=self.has_ended,
        )
        self._session.mlflow_sync.enqueue_summary(summary)


def select_fold_trial(trials: Sequence[Trial], fold: int) -> Trial:
    """Return the trial with the highest score in `fold`, regardless of the other folds.

    If the time limit ended the search before any trial had a score there, return the first.

    Raises:
        InputError: If every trial of `fold` failed.
    """
    scored = [trial for trial in trials if not math.isnan(trial.fold_scores.get(fold, math.nan))]
    candidates = scored or [t for t in trials if fold in t.fold_runs and not t.failure]
    if not candidates:
        raise InputError(f"no trial reached a score in fold {fold}: {_describe_cause(trials)}")
    return max(candidates, key=lambda trial: trial.fold_scores.get(fold, -math.inf))


def select_best_trial(trials: Sequence[Trial]) -> Trial:
    """Return the best trial over all folds, among those that ran the most folds.

    Raises:
        InputError: If no trial has a score.
    """
    if not (scored := filter_scored_trials(trials)):
        raise InputError(f"no trial reached a score: {_describe_cause(trials)}")
    margins = compute_margins(pd.DataFrame([trial.fold_scores for trial in scored]))
    return scored[max(margins.index, key=lambda n: (len(scored[n].fold_scores), margins[n]))]


def filter_scored_trials(trials: Sequence[Trial]) -> list[Trial]:
    """Return the trials that have a score and have not failed."""
    return [trial for trial in trials if not math.isnan(trial.mean_score)]


def _describe_cause(trials: Sequence[Trial]) -> str:
    return next((trial.failure for trial in trials if trial.failure), "raise sweep.time_s")
