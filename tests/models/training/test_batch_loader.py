import numpy as np
import pytest
import torch

from models.features.spec import SPECS
from models.inference.model import build_network
from models.training.batch_loader import BatchLoader
from models.training.sampler import Padding, Sampler
from tests.models.builders import (
    DEVICES,
    build_loader,
    build_noise_songs,
    build_small_network,
    build_three_section_song,
)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("resident_frames", [0, 700, 10_000])
@pytest.mark.parametrize("name", ["cnn", "whole_song"])
def test_load_batch_with_any_budget_returns_the_frames_at_the_examples_times(
    name, resident_frames, device
):
    songs = build_noise_songs("chroma")
    sampler = Sampler(songs, build_small_network(name), 12, Padding(), 0)
    loader = BatchLoader(sampler, device, resident_frames * 24 * 2)
    assert resident_frames / 10 <= len(loader.resident_table) <= max(1, resident_frames)
    batch = loader.load_batch(5, range(40)).map_tensors(torch.Tensor.cpu)
    for index, example in enumerate(sampler.draw_examples(5, range(40))):
        frame_indices = np.round((example.times_s - 0.01) / sampler.spec.hop_s).astype(int)
        expected = songs[example.song_index].features().frames[frame_indices]
        np.testing.assert_allclose(batch.frames[index][batch.mask[index]], expected, atol=1e-6)
        assert not batch.frames[index][~batch.mask[index]].any()
        labels = batch.targets.label[index]
        tokens = batch.targets.tokens[index]
        assert torch.equal(tokens[tokens >= 0], labels[labels >= 0].unique_consecutive())


def test_load_batch_with_a_fractional_warp_interpolates_outside_the_excerpt():
    network, [song] = build_small_network("cnn"), build_noise_songs("chroma")[3:4]
    network.warp = lambda times_s, annotation, rng: times_s - 40.5 * network.spec.hop_s
    sampler = Sampler([song], network, 12, Padding(), 0)
    batch, frames = BatchLoader(sampler, "cpu", 1e9).load_batch(0, range(9)), song.features().frames
    for actual, example in zip(batch.frames, sampler.draw_examples(0, range(9)), strict=True):
        frame_times_s = 0.01 + network.spec.hop_s * np.arange(len(frames))
        expected = np.interp(example.times_s, frame_times_s, frames[:, 0])
        np.testing.assert_allclose(actual[: len(expected), 0], expected, atol=1e-3)


@pytest.mark.parametrize("name", ["spectnt", "cnn"])
def test_load_batch_with_chunks_aligns_labels_with_frames(name):
    network = build_network(name, SPECS["chroma"], {})
    loader = build_loader(network, [build_three_section_song("a")], 36)
    frames, mask, targets = loader.load_batch(0, range(80))
    assert mask.any(1).all() and mask[:, 0].all() != network.pads_start
    assert torch.equal((frames[..., 0] > 1)[mask], (targets.label == 2)[mask])
