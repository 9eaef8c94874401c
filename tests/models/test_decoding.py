import numpy as np
import pytest

from models import decoding


def test_pick_ullrich_peaks_within_six_seconds_keeps_the_higher():
    times_s = np.arange(300) * 0.2
    values = np.zeros((300, 8))
    for time_s, height in [(0.4, 1), (15.1, 0.9), (19, 0.8), (40, 0.5), (50, 0.1)]:
        values[:, 0] += height * np.exp(-(((times_s - time_s) / 0.3) ** 2))
    values[:, 2], values[76:200, 3] = 0.4, 0.7
    curves = decoding.Curves(values, 0.0, 0.2, 60.0)
    estimate = decoding.label_segments(
        curves, decoding.pick_ullrich_peaks(curves).select_above(0.2)
    )
    assert estimate.annotation.boundaries_s == pytest.approx([0, 15.1, 40, 60], abs=0.01)
    assert [section.label for section in estimate.sections] == ["verse", "chorus", "verse"]
