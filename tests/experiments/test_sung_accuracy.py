"""The instrumental accuracy."""

import math

import pytest

from data_adapters.annotation import Annotation, Section
from experiments.sung_accuracy import score_instrumental

ESTIMATE = Annotation.from_sections([Section(0, 10, "intro"), Section(10, 60, "verse")])


def test_score_instrumental_counts_long_gaps_without_their_edges():
    # Scored: 2 to 18 s, of which 8 s are right, and 50 to 58 s. The gap at 30 s is too short.
    assert score_instrumental([[39, 48], [20, 30]], ESTIMATE) == pytest.approx(8 / 24)


def test_score_instrumental_without_long_gap_is_nan():
    assert math.isnan(score_instrumental([[5, 55]], ESTIMATE))
