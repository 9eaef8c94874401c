import numpy as np
import pytest
import torch

from models.training.batch_loader import BatchLoader
from models.training.feature_file import FeatureFile
from models.training.sampler import Padding, Sampler
from tests.models.builders import DEVICES, build_noise_songs, build_small_network

FRAMES = np.arange(60, dtype=np.float16).reshape(20, 3)


def write_feature_file(path, frames, start_s=0.0, duration_s=1.0):
    np.save(path, frames)
    return FeatureFile(path.absolute, start_s, duration_s)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["cnn", "whole_song"])
def test_load_batch_from_files_equals_batch_from_memory(tmp_path, name, device, monkeypatch):
    monkeypatch.setattr("models.training.batch_loader.MIN_THREADED_READ_BYTES", 0)
    in_memory, network = build_noise_songs("chroma"), build_small_network(name)
    in_files = [
        song._replace(features=write_feature_file(tmp_path / f"{index}.npy", *song.features()))
        for index, song in enumerate(in_memory)
    ]
    actual, expected = (
        BatchLoader(Sampler(songs, network, 12, Padding(), 0), device).load_batch(5, range(40))
        for songs in (in_files, in_memory)
    )
    assert torch.equal(actual.frames, expected.frames)


def test_read_frames_after_the_file_moved_reads_the_new_path(tmp_path):
    paths = [tmp_path / "first.npy"]
    np.save(paths[0], FRAMES)
    file, destination = FeatureFile(lambda: paths[-1], 0, 1), np.empty((4, 3), np.float16)
    file.read_frames(0, destination)
    paths.append(paths[0].rename(tmp_path / "second.npy"))
    file.read_frames(16, destination)
    np.testing.assert_array_equal(destination, FRAMES[16:])


def test_read_frames_past_the_end_raises_eof_error(tmp_path):
    file = write_feature_file(tmp_path / "song.npy", FRAMES)
    with pytest.raises(EOFError, match=r"song\.npy has under 21 frames"):
        file.read_frames(17, np.empty((4, 3), np.float16))
