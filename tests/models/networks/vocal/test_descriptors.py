"""The vocal descriptors, against values that follow from how their input is constructed."""

import pytest
import torch

from models.networks.vocal import descriptors


def build_noise(frame_count):
    return torch.randn(frame_count, 64, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("starts", "expected"),
    [((100, 230), 0.5), ((100, 900), 0.5), ((100, 230, 900), 1.0)],  # 900 is in another block
)
def test_measure_repetition_with_copied_passage_counts_up_to_two_repeats(starts, expected):
    embedding = build_noise(1100)
    for start in starts[1:]:
        embedding[start : start + 100] = embedding[100:200]
    repetition = descriptors.measure_repetition(embedding)
    for start in starts:
        assert repetition[start + 25 : start + 75].tolist() == pytest.approx(
            [expected] * 50, abs=0.06
        )
    assert repetition[:80].max() < 0.15
    assert repetition[400:800].max() < 0.15


def test_measure_repetition_with_copy_within_15_seconds_ignores_it():
    embedding = build_noise(400)
    embedding[160:220] = embedding[100:160]
    assert descriptors.measure_repetition(embedding).max() < 0.15


def test_smooth_vocal_logits_fills_short_pause_and_keeps_long_one():
    logits = torch.full((400,), 4.0)
    logits[50:75] = logits[200:300] = -4
    smoothed = descriptors.smooth_vocal_logits(logits)
    assert (smoothed[:195] > 0).all()
    assert (smoothed[205:295] < 0).all()
