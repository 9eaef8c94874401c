"""Confidence intervals of a mean score that cover the test songs and the variance of training."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from data_adapters.common.bootstrap import MeanInterval

UPPER_QUANTILE = 0.975


class VarianceEstimate(NamedTuple):
    """An estimate of one component of a mean's variance."""

    variance: float
    degrees_of_freedom: float


def compute_mean_interval(scores: np.ndarray, groups: ArrayLike, folds: ArrayLike) -> MeanInterval:
    """Compute a mean over seeds and songs, and its 95% t interval.

    The songs and the training each give the half-width of a t interval, and the two are added in
    quadrature (Banerjee's method). Satterthwaite's degrees of freedom for their sum would cover
    only about 90% with two or three seeds. With one seed, the interval omits the training.

    Args:
        scores: Shape (seeds, songs), without NaN. Pass differences for a paired interval.
        groups: Shape (songs,). Songs with one label, such as an artist's, may be dependent.
        folds: Shape (songs,). Songs with one label were scored by the same model for each seed.

    Returns:
        The mean and the bounds. The bounds are NaN if there is only one song.
    """
    mean = float(scores.mean())
    if scores.shape[1] < 2:
        return MeanInterval(mean, np.nan, np.nan)
    components = [_estimate_song_variance(scores.mean(0), groups)]
    if len(scores) > 1:
        components.append(_estimate_training_variance(scores, folds))
    half_width = math.sqrt(
        sum(variance * stdtrit(count, UPPER_QUANTILE) ** 2 for variance, count in components)
    )
    return MeanInterval(mean, mean - half_width, mean + half_width)


def _estimate_song_variance(scores: np.ndarray, groups: ArrayLike) -> VarianceEstimate:
    """Return the jackknife variance of the mean of `scores` (songs,), omitting each group once."""
    song_count = len(scores)
    _, indices, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) == 1:  # the interval then describes this group's songs
        indices, sizes = np.arange(song_count), np.ones(song_count, int)
    shifts = np.bincount(indices, scores - scores.mean()) / (song_count - sizes)
    # Kish's effective number of groups, which is small if one artist has most of the songs.
    effective_count = song_count**2 / (sizes**2).sum()
    return VarianceEstimate((1 - 1 / len(sizes)) * (shifts**2).sum(), max(effective_count - 1, 1))


def _estimate_training_variance(scores: np.ndarray, folds: ArrayLike) -> VarianceEstimate:
    """Return the variance of the mean of `scores` (seeds, songs) between repeated trainings.

    Each fold is a separate run, so its variance over seeds is estimated separately. The runs of
    one seed share their initial weights, however. The variance of the seeds' overall means
    includes that dependence, and is used if it is larger.
    """
    seed_count, song_count = scores.shape
    indices = np.unique(folds, return_inverse=True)[1]
    contributions = np.array([np.bincount(indices, row) for row in scores]) / song_count
    by_fold = _sum_variances(
        [
            VarianceEstimate(variance / seed_count, seed_count - 1)
            for variance in contributions.var(0, ddof=1)
        ]
    )
    by_seed = VarianceEstimate(contributions.sum(1).var(ddof=1) / seed_count, seed_count - 1)
    return max(by_fold, by_seed)


def _sum_variances(components: list[VarianceEstimate]) -> VarianceEstimate:
    """Return the sum of independent estimates, with Satterthwaite's degrees of freedom."""
    total = sum(variance for variance, _ in components)
    if not total:
        return VarianceEstimate(0.0, 1)
    inverse = sum((variance / total) ** 2 / count for variance, count in components)
    return VarianceEstimate(total, 1 / inverse)
