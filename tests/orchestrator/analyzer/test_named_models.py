"""The default model, `chroma`, and `accurate` with the real encoder."""

import json

import numpy as np
import pytest
import soundfile
import torch

import musfa
from data_adapters.errors import InputError
from data_adapters.synthetic import songs
from data_adapters.synthetic.instruments import SAMPLE_RATE_HZ
from models.features.base import ExtractorError
from models.inference.analysis import DEFAULT_MODEL, NAMED_MODELS, load_model, resolve_model_path
from models.inference.model import Model
from tests.golden.inputs import write_chroma


def load_model_or_skip(name):
    try:
        return load_model(resolve_model_path(name))
    except ExtractorError:
        pytest.skip("run `python -m tests.models.features.download_encoders`")


@pytest.mark.parametrize("name", [None, "accurate"])
def test_analyze_on_instrumental_song_keeps_labels_of_chroma_model(
    run_command, monkeypatch, tmp_path, name
):
    load_model_or_skip(name)
    synthesizer = songs.WavetableSynthesizer
    # Vibrato is all that makes the synthetic singer a voice.
    monkeypatch.setattr(songs, "WavetableSynthesizer", lambda *a, vibrato_depth=0: synthesizer(*a))
    soundfile.write(path := tmp_path / "song.wav", songs.render_song(0)[0], SAMPLE_RATE_HZ)
    expected, actual = (
        json.loads(run_command("analyze", path, "--json", *options).stdout)["sections"]
        for options in (["--model", "chroma"], ["--model", name] if name else [])
    )
    assert {"verse", "chorus"} & {section["label"] for section in expected}
    assert [s["label"] for s in actual] == [s["label"] for s in expected]
    assert [s["end"] for s in actual] == pytest.approx([s["end"] for s in expected], abs=0.2)


def test_analyze_chroma_file_with_default_model_equals_chroma_model(tmp_path):
    path = write_chroma(tmp_path / "bothchroma.csv", seed=0, hop_s=2048 / 44100)
    expected, actual = musfa.analyze(path, model="chroma"), musfa.analyze(path)
    assert len(expected.sections) > 1
    assert actual == expected
    np.testing.assert_allclose(actual.curves.values, expected.curves.values, atol=1e-5)


def test_analyze_chroma_file_with_accurate_asks_for_the_recording(tmp_path):
    path = write_chroma(tmp_path / "bothchroma.csv", seed=0, hop_s=2048 / 44100)
    with pytest.raises(InputError, match="Give the recording"):
        musfa.analyze(path, model=load_model_or_skip("accurate"))


@pytest.mark.parametrize("path", [DEFAULT_MODEL, NAMED_MODELS["accurate"]], ids=lambda p: p.stem)
def test_vocal_model_file_has_chroma_models_members_and_trained_corrections(path):
    model, chroma_model = Model.load(path), Model.load(NAMED_MODELS["chroma"])
    members, expected = (m.network.members.state_dict() for m in (model, chroma_model))
    expected = {name: weight for name, weight in expected.items() if "_details." not in name}
    torch.testing.assert_close(members, expected, atol=0, rtol=0)
    assert model.setting == chroma_model.setting
    assert model.network.settings() == [chroma_model.setting]
    assert min(model.network.vocal_weight, model.network.repetition_weight) > 0
    assert path.stat().st_size < 10e6


def test_resolve_model_path_with_file_named_accurate_returns_that_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert resolve_model_path("accurate").name == "accurate.safetensors"
    (tmp_path / "accurate").touch()
    assert resolve_model_path("accurate").resolve() == tmp_path / "accurate"
