from dataclasses import replace

import mir_eval
import numpy as np
import pytest

from crowd.analysis.pipeline import analyze_study
from crowd.analysis.validation import compute_hit_rate
from crowd.design.tasks import design_tasks
from crowd.simulation.simulator import simulate_study


def test_compute_hit_rate_on_random_boundaries_equals_mir_eval():
    rng = np.random.default_rng(0)
    reference_s, estimate_s = ([0, *np.sort(rng.uniform(0, 100, count)), 100] for count in (8, 14))
    intervals = map(mir_eval.util.boundaries_to_intervals, (reference_s, estimate_s))
    expected = mir_eval.segment.detection(*intervals, window=3)
    assert compute_hit_rate([reference_s], np.array([*estimate_s, 104])) == pytest.approx(expected)


def test_analyze_study_with_changed_experts_keeps_that_songs_consensus(make_synthetic_songs):
    data = simulate_study(design_tasks(make_synthetic_songs(6)), 6)
    before = analyze_study(data)
    title = next(iter(before.songs))
    update = {"experts": [list(np.arange(0, 170.0, 4))]}
    songs = [song.model_copy(update=update) if song.title == title else song for song in data.songs]
    after = analyze_study(replace(data, songs=songs))
    assert after.boundaries[title] == before.boundaries[title]
    assert after.boundaries != before.boundaries
