"""Ray Tune's decisions, for fake trials with known scores that arrive after unequal delays."""

import math
import random

import pytest

from orchestrator.cluster import connection
from orchestrator.config.schema import Sweep
from orchestrator.scheduling.search import run_search

FOLD_COUNT = 4


class FakeCandidate:
    """Scores `point["x"]` on every fold, after `pending_poll_count` polls. A score of 0 fails."""

    def __init__(self, point, pending_poll_count):
        self.point, self.pending_poll_count = point, pending_poll_count
        self.fold_count = self.end_count = 0

    def poll_score(self, fold_count):
        if self.pending_poll_count:
            self.pending_poll_count -= 1
            return None
        self.fold_count = fold_count
        return self.point["x"] or math.nan

    def mark_ended(self):
        self.end_count += 1


@pytest.fixture(scope="module", autouse=True)
def local_ray():
    with connection.connect_to_ray("local"):
        yield


def run_fake_search(sweep, never_finish=False):
    """Return the candidates of a search with two concurrent trials, in the order of creation."""
    candidates, rng = [], random.Random(0)

    def create_candidate(point):
        candidates.append(FakeCandidate(point, math.inf if never_finish else rng.randint(1, 20)))
        return candidates[-1]

    run_search(sweep, FOLD_COUNT, 2, 0, create_candidate, on_poll=lambda: None)
    assert {candidate.end_count for candidate in candidates} == {1}
    return candidates


def test_run_search_with_asha_stops_weak_and_failed_trials_after_one_fold():
    candidates = run_fake_search(Sweep(space={"x": [5, 1, 0, 9, 2], "padding": [[8, 12]]}))
    assert [candidate.point["x"] for candidate in candidates] == [5, 1, 0, 9, 2]
    assert [candidate.fold_count for candidate in candidates] == [4, 1, 1, 4, 1]
    assert candidates[0].point["padding"] == [8, 12]


@pytest.mark.parametrize("algorithm_name", ["random", "optuna"])
def test_run_search_with_trial_budget_samples_that_many_points_in_range(algorithm_name):
    space = {"x": {"low": 0.1, "high": 10, "log": True}, "padding": [[0, 2], [8, 12]]}
    candidates = run_fake_search(Sweep(space=space, search=algorithm_name, trials=3, asha=False))
    assert len(candidates) == len({candidate.point["x"] for candidate in candidates}) == 3
    assert all(0.1 <= candidate.point["x"] <= 10 for candidate in candidates)
    assert {candidate.fold_count for candidate in candidates} == {FOLD_COUNT}


def test_run_search_after_time_budget_ends_unfinished_trials():
    sweep = Sweep(space={"x": [1, 2]}, search="random", time_s=8)
    assert {candidate.fold_count for candidate in run_fake_search(sweep, never_finish=True)} == {0}
