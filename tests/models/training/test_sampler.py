import numpy as np
import pytest

from data_adapters.annotation import Section
from models.features.spec import Features
from models.training.batch_loader import BatchLoader
from models.training.sampler import Padding
from tests.models.builders import (
    HOP_S,
    build_loader,
    build_small_network,
    build_song,
    build_three_section_song,
)

FRAME_COUNT = 1000  # 186 s
CHORUS = Section(80, 100, "chorus")


def build_indexed_song(section, excerpt=True):
    """Return a song in which every bin of frame `n` holds `n + 1`."""
    frames = np.arange(1, FRAME_COUNT + 1, dtype=np.float16)[:, None].repeat(24, 1)
    return build_song("a", Features(frames, 0.0, FRAME_COUNT * HOP_S), [section], excerpt)


def load_distinct_chunks(name, song, chunk_s):
    """Return the frame values, the mask and the label mask of each distinct chunk of `song`."""
    loader = build_loader(build_small_network(name), [song], chunk_s, Padding((10, 10)))
    frames, mask, targets = loader.load_batch(0, range(600))
    values, indices = np.unique(frames[..., 0].numpy(), axis=0, return_index=True)
    return values, mask.numpy()[indices], targets.label_mask.numpy()[indices]


@pytest.mark.parametrize(("margin_s", "expected_boundary_s"), [(None, 45), (4, 33)])
def test_sampler_with_excerpt_masks_targets_outside_section_and_padding(
    margin_s, expected_boundary_s
):
    padding = Padding((10, 10), 30, margin_s)
    network = build_small_network("dsf")
    loader = build_loader(network, [build_three_section_song("a", excerpt=True)], 60, padding)
    _, mask, targets = loader.load_batch(0, [0])
    frame_s = HOP_S * network.stride
    durations_s = [
        float(x.sum()) * frame_s for x in (mask, targets.label_mask, targets.boundary_mask)
    ]
    assert durations_s == pytest.approx([80, 25, expected_boundary_s], abs=2 * frame_s)


@pytest.mark.parametrize("name", ["cnn", "spectnt"])
@pytest.mark.parametrize("chunk_s", [12, 24, 48])
def test_sampler_with_interior_excerpt_gives_unpadded_chunks_of_equal_weight(name, chunk_s):
    values, mask, label_mask = load_distinct_chunks(name, build_indexed_song(CHORUS), chunk_s)
    assert mask.all()
    assert (np.diff(values) == 1).all()
    # With a hop of 3 s, each second of a fully labelled song is in chunk_s / 3 chunks.
    assert label_mask.sum() * HOP_S == pytest.approx(20 * chunk_s / 3, rel=0.02)


@pytest.mark.parametrize(
    ("section", "column", "expected_value"),
    [(Section(0, 20, "intro"), 0, 1), (Section(170, 185, "outro"), -1, FRAME_COUNT)],
)
def test_sampler_with_excerpt_at_song_edge_pads_only_beyond_the_song(
    section, column, expected_value
):
    values, mask, _ = load_distinct_chunks("cnn", build_indexed_song(section), 24)
    padded = ~mask.all(1)
    edge_values = {
        row[valid][column] for row, valid in zip(values[padded], mask[padded], strict=True)
    }
    assert edge_values == {expected_value}


def test_sampler_with_excerpt_draws_only_chunks_of_the_full_song():
    excerpt, song = (
        load_distinct_chunks("cnn", build_indexed_song(CHORUS, is_excerpt), 24)[0]
        for is_excerpt in (True, False)
    )
    assert set(map(tuple, excerpt)) < set(map(tuple, song))


def test_get_frame_range_with_excerpt_keeps_all_its_chunks_resident():
    sampler = build_loader(build_small_network("cnn"), [build_indexed_song(CHORUS)], 24).sampler
    table = BatchLoader(sampler, budget_bytes=1e9).resident_table
    frames = BatchLoader(sampler).load_batch(0, range(200)).frames
    assert table[1:, 0].tolist() == frames.unique().tolist()
