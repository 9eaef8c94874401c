"""Ray Tune's part of a sweep: which points to evaluate, and which trials to stop early.

A Tune trial does not train. Its folds run on the same worker groups as a grid's runs, and it
only forwards their scores to Tune. A trial can therefore use any number of workers without
starting any.
"""

import asyncio
import io
import json
import logging
import math
import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any, Protocol

import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import BasicVariantGenerator, ConcurrencyLimiter

from orchestrator.config.schema import Range, Sweep

Point = dict[str, Any]  # a value for each config key of the search space


class Candidate(Protocol):
    """The evaluation of one point, fold by fold."""

    def poll_score(self, fold_count: int) -> float | None:
        """Return the mean score of the first `fold_count` folds, without blocking.

        The result is None until those folds are trained, and NaN if one of them failed.
        """

    def mark_ended(self) -> None:
        """Record that the trial is complete or stopped. It is called exactly once."""


class ReportQueue:
    """A Ray actor with one queue of score reports for each trial."""

    def __init__(self) -> None:
        self._queues: dict[str, asyncio.Queue[dict[str, Any]]] = defaultdict(asyncio.Queue)

    async def put_report(self, trial_id: str, report: dict[str, Any]) -> None:
        """Append `report` to the queue of `trial_id`."""
        self._queues[trial_id].put_nowait(report)

    async def get_report(self, trial_id: str) -> dict[str, Any]:
        """Wait for the next report of `trial_id`, and return it."""
        return await self._queues[trial_id].get()


class ProxyTrainable(tune.Trainable):
    """A Tune trainable whose results come from a `ReportQueue`."""

    def setup(self, config: Point, report_queue: Any = None) -> None:
        """Store the `ReportQueue` actor."""
        self._report_queue = report_queue

    def step(self) -> dict[str, Any]:
        """Wait for this trial's next report, and return it."""
        return ray.get(self._report_queue.get_report.remote(self.trial_id))

    def reset_config(self, new_config: Point) -> bool:
        """Allow Tune to reuse this actor for another trial."""
        return True


class TrialCoordinator(tune.Callback):
    """Sends each trial the scores of its folds, in an order that does not depend on timing.

    Args:
        report_queue: The `ReportQueue` actor.
        create_candidate: Called once with the point of each trial.
        on_poll: Called in each iteration of Tune's event loop.
        fold_count: The number of folds of a complete trial.
    """

    def __init__(
        self,
        report_queue: Any,
        create_candidate: Callable[[Point], Candidate],
        on_poll: Callable[[], None],
        fold_count: int,
    ) -> None:
        self._report_queue = report_queue
        self._create_candidate = create_candidate
        self._on_poll = on_poll
        self._fold_count = fold_count
        self._candidates: dict[str, Candidate] = {}  # by trial id
        self._sent_counts: dict[str, int] = defaultdict(int)  # of reports, by trial id
        self._ended_ids: set[str] = set()

    def __getstate__(self) -> dict[str, Any]:
        """Return no state. Tune pickles callbacks for `Tuner.restore`, which is never called."""
        return {}

    def on_step_end(self, iteration: int, trials: list[Any], **info: Any) -> None:
        """Create the candidates of new trials, and send the reports that are ready."""
        self._on_poll()
        # ASHA compares a trial with those that reported earlier, so no trial may report more
        # folds than an unfinished trial before it.
        max_reported_count = self._fold_count
        for trial in trials:
            trial_id = trial.trial_id
            if trial_id not in self._candidates:
                self._candidates[trial_id] = self._create_candidate(_decode_point(trial.config))
            if trial.is_finished() or trial_id in self._ended_ids:
                self._end_trial(trial_id)
                continue
            received_count = trial.last_result.get("folds", 0)
            if self._sent_counts[trial_id] == received_count < self._fold_count:
                score = self._candidates[trial_id].poll_score(received_count + 1)
                if score is not None and received_count < max_reported_count:
                    self._sent_counts[trial_id] += 1
                    self._send_report(trial_id, score, received_count + 1)
            max_reported_count = min(max_reported_count, received_count)

    def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        """End the candidate of `trial`."""
        self._end_trial(trial.trial_id)

    def end_all_trials(self) -> None:
        """End every unfinished trial, and unblock its trainable with a NaN score."""
        for trial_id in self._candidates.keys() - self._ended_ids:
            self._send_report(trial_id, math.nan, 0)
            self._end_trial(trial_id)

    def _send_report(self, trial_id: str, score: float, fold_count: int) -> None:
        is_done = math.isnan(score) or fold_count == self._fold_count
        report = {"score": score, "folds": fold_count, "done": is_done}
        self._report_queue.put_report.remote(trial_id, report)

    def _end_trial(self, trial_id: str) -> None:
        if trial_id not in self._ended_ids:
            self._ended_ids.add(trial_id)
            self._candidates[trial_id].mark_ended()


class DeadlineStopper(tune.Stopper):
    """Calls `on_timeout` and stops the search after `timeout_s` seconds, unless that is None."""

    def __init__(self, timeout_s: float | None, on_timeout: Callable[[], None]) -> None:
        self._deadline_s = time.monotonic() + (timeout_s or math.inf)
        self._on_timeout = on_timeout

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        """Return False, since the deadline applies to the search and not to one trial."""
        return False

    def stop_all(self) -> bool:
        """Return whether the deadline has passed."""
        if is_expired := time.monotonic() > self._deadline_s:
            self._on_timeout()
        return is_expired


def run_search(
    sweep: Sweep,
    fold_count: int,
    max_concurrent_trials: int,
    seed: int,
    create_candidate: Callable[[Point], Candidate],
    on_poll: Callable[[], None],
) -> None:
    """Run a Tune search until its points or its budget are exhausted.

    Args:
        sweep: The search space, algorithm and budget.
        fold_count: The number of folds of a complete trial.
        max_concurrent_trials: The number of trials that may be in progress.
        seed: The seed of the search algorithm.
        create_candidate: Called once with each point that Tune selects.
        on_poll: Called in each iteration of Tune's event loop.
    """
    for feature in ("SIGINT_HANDLER", "AUTO_CALLBACK_LOGGERS"):
        os.environ[f"TUNE_DISABLE_{feature}"] = "1"
    os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(max_concurrent_trials)
    os.environ["TUNE_GLOBAL_CHECKPOINT_S"] = "1e9"  # a sweep resumes from its run directories
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    driver_node_resource = {f"node:{ray.util.get_node_ip_address()}": 0.001}
    report_queue = ray.remote(num_cpus=0, resources=driver_node_resource)(ReportQueue).remote()
    coordinator = TrialCoordinator(report_queue, create_candidate, on_poll, fold_count)
    scheduler = ASHAScheduler("folds", max_t=fold_count, grace_period=1, reduction_factor=2)
    tune_config = tune.TuneConfig(
        metric="score",
        mode="max",
        search_alg=_build_search_algorithm(sweep, max_concurrent_trials, seed),
        scheduler=scheduler if sweep.asha else None,
        num_samples=1 if sweep.search == "grid" else sweep.trials or -1,
        reuse_actors=True,
        trial_dirname_creator=lambda trial: trial.trial_id,
    )
    trainable = tune.with_resources(
        tune.with_parameters(ProxyTrainable, report_queue=report_queue), driver_node_resource
    )
    # Tune prints its configuration on stdout even with `verbose=0`.
    with tempfile.TemporaryDirectory() as directory, redirect_stdout(io.StringIO()):
        run_config = tune.RunConfig(
            storage_path=directory,
            verbose=0,
            callbacks=[coordinator],
            stop=DeadlineStopper(sweep.time_s, coordinator.end_all_trials),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        )
        space = {key: _build_domain(values, sweep.search) for key, values in sweep.space.items()}
        tune.Tuner(
            trainable, param_space=space, tune_config=tune_config, run_config=run_config
        ).fit()
    coordinator.end_all_trials()


def _build_domain(values: list[Any] | Range, algorithm_name: str) -> Any:
    if isinstance(values, list):
        choices = [json.dumps(value) for value in values]  # Optuna accepts no list as a choice
        return tune.grid_search(choices) if algorithm_name == "grid" else tune.choice(choices)
    if isinstance(values.low, int) and isinstance(values.high, int):
        return (tune.lograndint if values.log else tune.randint)(values.low, values.high + 1)
    return (tune.loguniform if values.log else tune.uniform)(values.low, values.high)


def _decode_point(trial_config: dict[str, Any]) -> Point:
    """Parse the choices that `_build_domain` encoded as JSON."""
    return {
        key: json.loads(value) if isinstance(value, str) else value
        for key, value in trial_config.items()
    }


def _build_search_algorithm(sweep: Sweep, max_concurrent_trials: int, seed: int) -> Any:
    if sweep.search != "optuna":
        return BasicVariantGenerator(max_concurrent=max_concurrent_trials, random_state=seed)
    import optuna
    from ray.tune.search.optuna import OptunaSearch

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    # With `batch=True`, the results from which Optuna selects a point do not depend on timing.
    return ConcurrencyLimiter(OptunaSearch(seed=seed), max_concurrent_trials, batch=True)
