import numpy as np
import pytest

from models.decoding import Curves
from models.training.selection import select_setting
from tests.models.builders import build_patterned_song, build_tiny_network, train_network


def test_cnn_chorus_after_training_finds_choruses_of_unseen_song():
    network, song = build_tiny_network("cnn_chorus"), build_patterned_song(seed=9)
    train_network(network, [build_patterned_song(seed=seed) for seed in range(6)], 150)
    assert select_setting(network, [song], 48.0).score > 0.8


@pytest.mark.parametrize(
    ("chorus", "fraction", "expected"),
    [
        (
            [0.2, 0.3, 0.8, 0.7, 0.2],
            0.35,
            [(0, 40, "verse"), (40, 80, "chorus"), (80, 100, "verse")],
        ),
        (
            [0.2, 0.3, 0.8, 0.7, 0.2],
            0.1,
            [(0, 40, "verse"), (40, 60, "chorus"), (60, 100, "verse")],
        ),
        ([0.02, 0.03, 0.08, 0.07, 0.02], 0.35, [(0, 100, "verse")]),
    ],
)
def test_decode_with_chorus_fraction_selects_top_segments_and_merges_neighbours(
    chorus, fraction, expected
):
    values = np.stack([np.arange(200) % 40 == 0, np.repeat(chorus, 40)], 1)
    setting = {"threshold": 0.1, "share": fraction}
    [estimate] = build_tiny_network("cnn_chorus").decode(Curves(values, 0.0, 0.5, 100.0), [setting])
    assert list(estimate.sections) == expected
