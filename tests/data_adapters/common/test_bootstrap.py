import numpy as np
import pytest

from data_adapters.common.bootstrap import bootstrap_mean_interval


@pytest.mark.parametrize("resample_count", [1234, 10_000])
def test_bootstrap_mean_interval_with_normal_sample_matches_standard_error(resample_count):
    values = np.random.default_rng(1).normal(3, 2, 400)
    mean, low, high = bootstrap_mean_interval(values, resample_count)
    half_width = 1.96 * values.std() / np.sqrt(len(values))
    assert mean == values.mean()
    assert (mean - low, high - mean) == pytest.approx((half_width, half_width), rel=0.1)
    assert bootstrap_mean_interval(values, resample_count) == (mean, low, high)


@pytest.mark.parametrize(("values", "expected_mean"), [([], np.nan), ([0.5], 0.5)])
def test_bootstrap_mean_interval_below_two_values_returns_nan_bounds(values, expected_mean):
    interval = bootstrap_mean_interval(np.array(values), 1000)
    np.testing.assert_array_equal(interval, [expected_mean, np.nan, np.nan])
