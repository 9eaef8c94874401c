"""Bootstrap confidence intervals."""

from typing import NamedTuple

import numpy as np

_RESAMPLES_PER_BLOCK = 500  # bounds the size of the index array


class MeanInterval(NamedTuple):
    """A sample mean and the bounds of its 95% confidence interval, in the unit of the values."""

    mean: float
    low: float
    high: float


def compute_percentile_interval(replicates: np.ndarray) -> np.ndarray:
    """Return the 95% interval, shape (2, ...), of `replicates` with shape (..., resamples)."""
    return np.percentile(replicates, [2.5, 97.5], axis=-1)


def bootstrap_mean_interval(values: np.ndarray, resample_count: int) -> MeanInterval:
    """Compute a mean and its 95% percentile bootstrap interval, with a fixed seed.

    Args:
        values: Shape (n,), without NaN. Pass differences for a paired interval.
        resample_count: The number of bootstrap resamples.

    Returns:
        The mean and the bounds. The bounds are NaN if n < 2, and the mean is NaN if n = 0.
    """
    value_count = len(values)
    if value_count < 2:
        return MeanInterval(values[0] if value_count else np.nan, np.nan, np.nan)
    rng = np.random.default_rng(0)
    means = []
    for start in range(0, resample_count, _RESAMPLES_PER_BLOCK):
        block_size = min(_RESAMPLES_PER_BLOCK, resample_count - start)
        means.append(values[rng.integers(value_count, size=(block_size, value_count))].mean(1))
    low, high = compute_percentile_interval(np.concatenate(means))
    return MeanInterval(values.mean(), low, high)
