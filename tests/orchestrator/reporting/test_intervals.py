"""The coverage of confidence intervals, on simulated scores whose true mean is 0."""

import numpy as np
import pytest
import scipy.stats

from orchestrator.reporting.intervals import compute_mean_interval

ARTISTS = np.repeat(np.arange(80), [1, 1, 2, 8] * 20)
EXPERIMENT_COUNT = 1000


def simulate_scores(rng, folds, seed_sd, run_sd, artist_sd):
    """Return (3 seeds, songs) scores, with an effect for each seed, run, artist and song."""
    return (
        rng.normal(0, seed_sd, (3, 1))
        + rng.normal(0, run_sd, (3, folds.max() + 1))[:, folds]
        + rng.normal(0, artist_sd, ARTISTS.max() + 1)[ARTISTS]
        + rng.normal(0, 0.08, len(ARTISTS))
        + rng.normal(0, 0.05, (3, len(ARTISTS)))
    )


@pytest.mark.parametrize(
    ("fold_count", "seed_sd", "run_sd", "artist_sd"),
    [(4, 0, 0, 0.15), (4, 0, 0.03, 0.04), (4, 0, 0.2, 0), (4, 0.03, 0, 0.04), (1, 0, 0.05, 0.04)],
)
def test_mean_interval_with_three_seeds_covers_the_true_mean(
    fold_count, seed_sd, run_sd, artist_sd
):
    rng, folds = np.random.default_rng(0), ARTISTS // 4 % fold_count
    intervals = [
        compute_mean_interval(
            simulate_scores(rng, folds, seed_sd, run_sd, artist_sd), ARTISTS, folds
        )
        for _ in range(EXPERIMENT_COUNT)
    ]
    coverage = np.mean([low < 0 < high for _, low, high in intervals])
    # The method is conservative, and the standard error of the simulation is up to 0.007.
    assert 0.935 <= coverage <= 0.995


@pytest.mark.parametrize("groups", [np.arange(30), np.zeros(30)])
def test_mean_interval_with_one_seed_and_no_grouping_equals_the_t_interval(groups):
    scores = np.random.default_rng(0).random(30)
    _, *bounds = compute_mean_interval(scores[None], groups, np.zeros(30))
    assert bounds == pytest.approx(list(scipy.stats.ttest_1samp(scores, 0).confidence_interval()))


def test_mean_interval_with_constant_scores_has_no_width():
    assert compute_mean_interval(np.full((3, 4), 0.5), [0, 1, 2, 3], [0, 0, 1, 1]) == (0.5,) * 3


def test_mean_interval_with_one_song_has_nan_bounds():
    interval = compute_mean_interval(np.array([[0.25], [0.75]]), [0], [0])
    np.testing.assert_array_equal(interval, [0.5, np.nan, np.nan])
