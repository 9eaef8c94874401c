import numpy as np
import pytest
import torch

from models.features.spec import SPECS, Features
from models.inference import curves as curves_module
from models.inference.curves import predict_curves, predict_curves_batched
from models.networks.base import Network
from tests.models.builders import (
    DEVICES,
    SMALL_OPTIONS,
    build_noise_songs,
    build_small_network,
    build_small_spectnt,
)


@pytest.mark.parametrize("frame_count", [1, 64, 65, 81, 700])
@pytest.mark.parametrize("pads_start", [False, True])
def test_predict_curves_with_overlapping_chunks_averages_aligned_frames(frame_count, pads_start):
    network = build_small_spectnt("chroma")
    network.pads_start = pads_start
    network.encode = lambda frames: frames
    network.forward_encoded = lambda encoded, mask: encoded[..., :8]
    frames = np.random.default_rng(0).random((frame_count, 24)).astype(np.float16)
    curves = predict_curves(network, Features(frames, 0.0, frame_count * 0.186), 12)
    np.testing.assert_allclose(curves.values, 1 / (1 + np.exp(-frames[:, :8].astype(float))), 1e-5)


@pytest.mark.parametrize("chunk_s", [0.4, 3, 12])
@pytest.mark.parametrize("front_end", [{}, {"strided": False}, {"pool_first": True}])
@pytest.mark.parametrize("kind", ["stft", "mel", "chroma"])
def test_predict_curves_with_shared_encoding_equals_separate_chunks(kind, front_end, chunk_s):
    network = build_small_spectnt(kind, **front_end)
    frames = np.random.default_rng(0).random((100 * network.stride, SPECS[kind].bins)) ** 8
    features = Features(frames.astype(np.float16), 0.0, 19.0)
    shared = predict_curves(network, features, chunk_s)
    unshared = Network(network.spec, None)  # its `encode` only reshapes
    unshared.stride, unshared.forward = network.stride, network.forward
    expected = predict_curves(unshared, features, chunk_s)
    np.testing.assert_allclose(shared.values, expected.values, atol=2e-6)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", [*SMALL_OPTIONS, "scluster"])
def test_predict_curves_batched_with_gpu_limits_equals_single_songs_on_cpu(
    name, device, monkeypatch
):
    network = build_small_network(name).eval()
    songs = [song.features() for song in build_noise_songs("chroma", (70, 41, 0.2, 70, 130, 200))]
    expected = [predict_curves(network, song, 12) for song in songs]
    monkeypatch.setattr(curves_module, "CPU_LIMITS", curves_module.GPU_LIMITS)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    actual = predict_curves_batched(network.to(device), songs, 12)
    for actual_curves, expected_curves in zip(actual, expected, strict=True):
        assert actual_curves[1:] == expected_curves[1:]
        np.testing.assert_allclose(actual_curves.values, expected_curves.values, atol=1e-3)
