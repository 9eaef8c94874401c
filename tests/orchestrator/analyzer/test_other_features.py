"""Analysis with models that take embeddings or an encoder. Their weights are random."""

import json
import os
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import torch

import musfa
from models.features import huggingface
from models.features.extract import extract_features
from models.features.spec import SPECS, FeatureSpec, combine_specs
from models.inference.model import Model, build_network
from orchestrator.analyzer.batch import Task
from orchestrator.analyzer.discovery import list_input_files
from orchestrator.analyzer.executors import run_on_cluster
from tests.models.features.builders import build_encoder_spec, write_embeddings, write_encoder

EMBEDDINGS = FeatureSpec("embeddings", 25.0, 1, 1, 6, source="mine")
ARRAY = np.random.default_rng(0).standard_normal((500, 6))


@pytest.fixture
def write_model(tmp_path):
    def write_model_file(*members):
        torch.manual_seed(0)
        network = build_network("cnn", combine_specs(members), {"width": 8, "layers": 2})
        path = tmp_path / "model.safetensors"
        path.write_bytes(Model("cnn", network, 24, {"threshold": 0}).to_bytes())
        return path

    return write_model_file


def test_analyze_with_embeddings_model_takes_directory_file_and_array(
    write_model, run_command, write_song, tmp_path
):
    model = write_model(EMBEDDINGS)
    directory = write_embeddings(tmp_path / "arrays", {"a": ARRAY, "album/b": ARRAY.T})
    result = run_command("analyze", directory, "--model", model, "--out", "out", "--jobs", 1)
    assert result.returncode == 1 and "b.npy" in result.stderr and "transposed" in result.stderr
    written = json.loads((tmp_path / "out/a.json").read_text())
    assert written["duration"] == 20

    from_file = musfa.analyze(directory / "a.npy", model=model)
    from_array = musfa.analyze(ARRAY, model=model)
    assert from_array.to_dict()["sections"] == written["sections"]
    assert np.array_equal(from_array.curves.values, from_file.curves.values)
    with pytest.raises(musfa.InputError, match="frame_rate_hz 50"):
        musfa.analyze(ARRAY, 50, model=model)
    with pytest.raises(musfa.InputError, match=r"Give a \.npy file shaped \(frames, 6\)"):
        musfa.analyze(write_song(tmp_path / "song.wav", 5), model=model)


def test_analyze_with_chroma_and_embeddings_finds_array_of_recording(
    write_model, write_song, tmp_path
):
    model, song = write_model(SPECS["chroma"], EMBEDDINGS), write_song(tmp_path / "a.wav", 20)
    write_embeddings(tmp_path / "embeddings/mine", {"a": ARRAY})
    loaded = Model.load(model)
    expected = loaded.predict(extract_features(song, loaded.spec))[0].values
    assert np.array_equal(musfa.analyze(song, model=model).curves.values, expected)
    with pytest.raises(musfa.InputError, match="cannot compute from samples"):
        musfa.analyze(*soundfile.read(song), model=model)


@pytest.mark.parametrize("changed_name", ["a.npy", "info.json"])
def test_analyze_after_change_of_embeddings_analyzes_again(
    write_model, write_song, run_command, tmp_path, changed_name
):
    model, song = write_model(SPECS["chroma"], EMBEDDINGS), write_song(tmp_path / "a.wav", 20)
    directory = write_embeddings(tmp_path / "embeddings/mine", {"a": ARRAY})
    arguments = "analyze", song, "--model", model, "--out", "out"
    assert run_command(*arguments).stdout.startswith("1 analysed")
    assert run_command(*arguments).stdout.startswith("0 analysed, 1 already done")
    os.utime(directory / changed_name, (0, 0))
    assert run_command(*arguments).stdout.startswith("1 analysed")


def test_list_input_files_with_absolute_source_returns_relative_keys(tmp_path):
    directory = write_embeddings(tmp_path / "mine", {"a": ARRAY})
    spec = combine_specs([SPECS["chroma"], replace(EMBEDDINGS, source=str(directory))])
    names = map(str, list_input_files(tmp_path / "a.wav", spec))
    assert list(names) == ["a.wav", "embeddings/mine/a.npy", "embeddings/mine/info.json"]


@pytest.mark.cluster
def test_analyze_on_ray_with_chroma_and_embeddings_sends_the_arrays(
    write_model, write_song, tmp_path
):
    model = write_model(SPECS["chroma"], EMBEDDINGS)
    songs = [write_song(tmp_path / f"music/album/{name}.wav", 20) for name in ("a.1", "b")]
    write_embeddings(tmp_path / "embeddings/mine", {"album/a.1": ARRAY, "album/b": -ARRAY})
    outcomes = dict(run_on_cluster([Task(song, model, ("json",)) for song in songs], "local"))
    assert len(outcomes) == 2
    for task, outcome in outcomes.items():
        assert json.loads(outcome.files["json"]) == musfa.analyze(task.path, model=model).to_dict()


def test_analyze_with_encoder_gives_same_curves_for_file_and_samples(
    write_model, write_song, tmp_path
):
    encoder = build_encoder_spec(f"hf/{write_encoder(tmp_path / 'encoder', 'whisper')}:2:4s")
    model, song = write_model(SPECS["chroma"], encoder), write_song(tmp_path / "a.wav", 10)
    from_file = musfa.analyze(song, model=model)
    from_samples = musfa.analyze(*soundfile.read(song), model=model)
    assert from_file.duration_s == 10
    np.testing.assert_allclose(from_samples.curves.values, from_file.curves.values, atol=1e-3)


def test_analyze_directory_without_extra_prints_one_message(
    write_model, run_command, write_song, tmp_path, monkeypatch
):
    model = write_model(FeatureSpec("hf", 16000, 480000, 320, 8, source="a/b", layers=(1,)))
    for name in "ab":
        write_song(tmp_path / f"songs/{name}.wav", 5)
    monkeypatch.setattr(huggingface, "find_spec", lambda name: None)
    result = run_command("analyze", "songs", "--model", model, "--out", "out", "--jobs", 1)
    assert (result.returncode, result.stderr.count("[encoders]")) == (1, 1)
