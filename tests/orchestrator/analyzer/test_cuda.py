"""Inference on a GPU. Uses no shared fixture, so it also runs with `--noconftest`."""

import json

import numpy as np
import pytest
import scipy.io.wavfile
import torch

import musfa
from data_adapters.synthetic.instruments import SAMPLE_RATE_HZ
from data_adapters.synthetic.songs import render_song
from models.features.spec import SPECS
from models.inference.analysis import SHIPPED_MODEL, load_model
from models.inference.model import Model, build_network
from orchestrator.analyzer.batch import Task
from orchestrator.analyzer.executors import run_in_pool

pytestmark = pytest.mark.cuda
TOLERANCE = 0.02  # convolutions on a GPU use TF32 by default


@pytest.fixture(scope="module")
def song_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("song") / "song.wav"
    scipy.io.wavfile.write(path, SAMPLE_RATE_HZ, render_song(0)[0].astype(np.float32))
    return path


def count_allocations():
    return torch.cuda.memory_stats().get("allocation.all.allocated", 0)


def assert_same_sections(actual, expected):
    actual, expected = actual["sections"], expected["sections"]
    assert [s["label"] for s in actual] == [s["label"] for s in expected]
    assert [s["end"] for s in actual] == pytest.approx([s["end"] for s in expected], abs=0.2)


@pytest.mark.parametrize("device", ["cuda", "cuda:0"])
def test_analyze_with_shipped_model_on_cuda_matches_cpu_sections(song_path, device):
    expected = musfa.analyze(song_path).to_dict()
    assert_same_sections(musfa.analyze(song_path, device=device).to_dict(), expected)
    assert next(load_model(device=device).network.parameters()).is_cuda
    assert not next(load_model().network.parameters()).is_cuda


@pytest.mark.parametrize(
    ("name", "kind"), [("spectnt", "stft"), ("cnn", "stft"), ("scluster", "chroma")]
)
def test_analyze_with_untrained_network_on_cuda_matches_cpu_curves(tmp_path, song_path, name, kind):
    torch.manual_seed(0)
    network, path = build_network(name, SPECS[kind], {}), tmp_path / "model.safetensors"
    path.write_bytes(Model(name, network, 24, network.settings()[0]).to_bytes())
    expected = musfa.analyze(song_path, model=path).curves.values
    load_model(path, "cuda")
    allocation_count = count_allocations()
    actual = musfa.analyze(song_path, model=path, device="cuda").curves.values
    assert count_allocations() > allocation_count
    np.testing.assert_allclose(actual, expected, atol=TOLERANCE)


def test_pool_after_cuda_initialization_matches_cpu_sections(song_path):
    torch.cuda.init()
    outcomes = list(run_in_pool([Task(song_path, SHIPPED_MODEL, ("json",))] * 3, 2, "cuda"))
    assert len(outcomes) == 3
    expected = musfa.analyze(song_path).to_dict()
    for _, outcome in outcomes:
        assert not isinstance(outcome, str), outcome
        assert_same_sections(json.loads(outcome.files["json"]), expected)


def test_analyze_with_device_index_out_of_range_raises_input_error(song_path):
    with pytest.raises(musfa.InputError, match="the last CUDA device is"):
        musfa.analyze(song_path, device=f"cuda:{torch.cuda.device_count()}")
