"""Datasets of embeddings, encoders and lists, extracted in the test process."""

import errno
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

import musfa
from data_adapters.errors import InputError
from models.features import extract
from orchestrator.common.storage import Location
from orchestrator.config.loading import load_experiment
from orchestrator.data.data_root import open_data_root
from orchestrator.data.dataset import DatasetBuilder
from orchestrator.runs.execution import execute_run
from tests.models.features.builders import write_embeddings, write_encoder
from tests.orchestrator.builders import plan_experiment

DURATIONS_S = {"a": 20, "b": 24, "c": 28, "album/d": 32}
MINE = "embeddings/mine"


def build_arrays(rate_hz=25, durations_s=DURATIONS_S):
    rng = np.random.default_rng(0)
    return {stem: rng.standard_normal((rate_hz * s, 6)) for stem, s in durations_s.items()}


def write_corpus(directory, durations_s=DURATIONS_S, with_audio=False):
    (directory / "album").mkdir(parents=True)
    for stem, duration_s in durations_s.items():
        (directory / f"{stem}.lab").write_text(f"0 10 verse\n10 {duration_s} chorus\n")
        if with_audio:
            samples = np.random.default_rng(duration_s).uniform(-0.5, 0.5, 8000 * duration_s)
            soundfile.write(directory / f"{stem}.wav", samples, 8000)
    write_embeddings(directory / MINE, build_arrays(durations_s=durations_s))
    return directory


@pytest.fixture
def corpus(tmp_path):
    return write_corpus(tmp_path / "data/songs")


@pytest.fixture
def audio_corpus(tmp_path):
    return write_corpus(tmp_path / "data/songs", with_audio=True)


@pytest.fixture
def build_dataset(tmp_path):
    def build_with_features(*features, connect=None, data=None, corpora=("songs",)):
        config_path = tmp_path / "config.yaml"
        config_path.write_text(json.dumps({"name": "test", "corpora": corpora}))
        config, out = load_experiment(str(config_path)).config, Location.parse(tmp_path / "out")
        with open_data_root(data or Location.parse(tmp_path / "data"), corpora) as root:
            return DatasetBuilder(config, features, root, out).build_dataset(connect)

    return build_with_features


def fail_to_connect():
    pytest.fail("features were extracted again")


def load_frames(dataset, features):
    return {
        track.id: dataset.resolve_song(track, features)[0].features().frames
        for track in dataset.tracks["songs"]
    }


def assert_frames_equal(frames, arrays):
    assert {stem: item.tolist() for stem, item in frames.items()} == {
        stem: np.float16(item).tolist() for stem, item in arrays.items()
    }


def test_build_dataset_with_embeddings_and_no_audio_caches_them_once(corpus, build_dataset):
    build_dataset(MINE)
    dataset = build_dataset(MINE, connect=fail_to_connect)
    assert_frames_equal(load_frames(dataset, MINE), build_arrays())
    assert len(set(dataset.song_ids.values())) == 4


def test_build_dataset_with_embeddings_on_s3_reads_arrays(corpus, build_dataset, directory):
    for name in Location.parse(corpus).list_files():
        (directory / f"songs/{name}").write((corpus / name).read_bytes())
    with open_data_root(directory, ["songs"]) as root:
        assert not (root.directory / f"songs/{MINE}/a.npy").read_bytes()
    assert_frames_equal(load_frames(build_dataset(MINE, data=directory), MINE), build_arrays())


def test_build_dataset_with_nan_and_transposed_song_reports_both(corpus, build_dataset, capsys):
    arrays = build_arrays()
    write_embeddings(corpus / MINE, {"a": arrays["a"].T, "b": arrays["b"] * np.nan})
    build_dataset(MINE)
    capsys.readouterr()
    left_out = build_dataset(MINE, connect=fail_to_connect).reports["songs"]["left_out"]
    assert left_out.keys() == {"a", "b"}
    assert left_out["a"].startswith(f"{corpus / MINE}/a.npy") and "transposed" in left_out["a"]
    assert "b.npy: holds NaN" in capsys.readouterr().err


@pytest.mark.parametrize("durations_s", [DURATIONS_S, dict.fromkeys(DURATIONS_S, 20)])
def test_build_dataset_with_all_arrays_transposed_says_so(tmp_path, build_dataset, durations_s):
    arrays = {stem: array.T for stem, array in build_arrays(durations_s=durations_s).items()}
    write_embeddings(write_corpus(tmp_path / "data/songs", durations_s) / MINE, arrays)
    with pytest.raises(InputError, match=r"embeddings/mine: the arrays seem to be transposed"):
        build_dataset(MINE)


@pytest.mark.parametrize("true_rate_hz", [10, 50])
def test_build_dataset_with_wrong_frame_rate_names_true_rate(corpus, build_dataset, true_rate_hz):
    write_embeddings(corpus / MINE, build_arrays(true_rate_hz))
    with pytest.raises(InputError, match=rf"info.json: .* is 25, .* about {true_rate_hz}\."):
        build_dataset(MINE)


def test_build_dataset_with_partial_labels_accepts_longer_songs(corpus, build_dataset):
    write_embeddings(corpus / MINE, build_arrays(50), partial_labels=True)
    assert len(build_dataset(MINE).tracks["songs"]) == 4


def test_build_dataset_with_two_rates_under_one_name_names_both(corpus, build_dataset):
    write_embeddings(write_corpus(corpus.with_name("more")) / MINE, build_arrays(50), 50)
    with pytest.raises(InputError, match=r"25 Hz in .*/songs/.* and 6 dimensions at 50 Hz in"):
        build_dataset(MINE, corpora=("songs", "more"))


@pytest.mark.parametrize(
    ("features", "message"),
    [("embeddings/min", "has these embeddings: mine"), ("auto", f"features={MINE}")],
)
def test_build_dataset_with_absent_features_names_present_ones(
    corpus, build_dataset, features, message
):
    with pytest.raises(InputError, match=message):
        build_dataset(features)


def test_build_dataset_with_list_reuses_members_and_keeps_chroma(audio_corpus, build_dataset):
    (audio_corpus / MINE / "c.npy").unlink()
    chroma = load_frames(build_dataset("chroma", MINE), "chroma")
    both = (MINE, "chroma")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(extract, "extract_features", lambda *arguments: fail_to_connect())
        build_dataset(both)
    dataset = build_dataset(both, connect=fail_to_connect)
    assert dataset.reports["songs"]["left_out"]["c"].endswith("mine: has no array for c")
    frames = load_frames(dataset, both)
    assert_frames_equal({stem: item[:, 6:] for stem, item in frames.items()}, chroma)
    expected = extract.extract_features(audio_corpus / "album/d.wav", dataset.caches[both].spec)
    assert np.array_equal(frames["album/d"], expected.frames)


def test_resolve_song_after_member_of_list_changes_has_another_hash(audio_corpus, build_dataset):
    def list_hashes():
        dataset = build_dataset(both := ("chroma", MINE))
        return {track.id: dataset.resolve_song(track, both)[1] for track in dataset.tracks["songs"]}

    before = list_hashes()
    write_embeddings(audio_corpus / MINE, {"b": 2 * build_arrays()["b"]})
    assert [stem for stem, value in list_hashes().items() if value != before[stem]] == ["b"]


def test_build_dataset_with_encoder_finds_copies_by_chroma(audio_corpus, build_dataset, tmp_path):
    features = f"hf/{write_encoder(tmp_path / 'encoder', 'whisper')}:1:5s"
    dataset = build_dataset(features)
    assert list(dataset.caches) == ["chroma", features]
    assert load_frames(dataset, features)["a"].shape == (1000, 16)


def test_run_with_chroma_and_encoder_writes_model_that_analyzes(audio_corpus, tmp_path):
    encoder = f"hf/{write_encoder(tmp_path / 'encoder', 'whisper')}:1:5s"
    config = {"name": "test", "corpora": ["songs"], "tests": {"songs": 2}, "folds": [0]}
    config |= {"features": ["chroma", encoder], "network": {"name": "cnn", "width": 8}}
    config |= {"training": {"epochs": 1, "steps_per_epoch": 2, "batch": 2}}
    (config_path := tmp_path / "config.yaml").write_text(json.dumps(config))
    [row_plan], _ = plan_experiment(tmp_path / "out", tmp_path / "data", name=str(config_path))
    execute_run(run := row_plan.runs[0], torch.device("cpu"))
    model = musfa.load_model(run.model_file.fetch_local_path())
    assert (model.spec, model.spec.name) == (run.spec, f"chroma + {encoder}")
    assert musfa.analyze(audio_corpus / "a.wav", model=model).duration_s == 20


def test_build_dataset_after_read_error_stops_and_later_has_all_songs(
    audio_corpus, build_dataset, monkeypatch
):
    path, open_path = audio_corpus / "b.wav", Path.open

    def open_or_fail(self, *arguments, **options):
        if self == path:
            raise OSError(errno.EIO, "Input/output error")
        return open_path(self, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", open_or_fail)
        patch.setattr(Path, "read_bytes", lambda self: open_or_fail(self, "rb").read())
        with pytest.raises(InputError, match=r"b\.wav: cannot be read \(Input/output error\)"):
            build_dataset("chroma")
    assert len(build_dataset("chroma").tracks["songs"]) == 4


def test_build_dataset_with_one_failed_decoding_keeps_song(
    audio_corpus, build_dataset, monkeypatch
):
    load_audio, errors = extract.audio.load_audio, [InputError("is corrupt")]

    def load_or_fail(*arguments, **options):
        if errors:
            raise errors.pop()
        return load_audio(*arguments, **options)

    monkeypatch.setattr(extract.audio, "load_audio", load_or_fail)
    assert len(build_dataset("chroma").tracks["songs"]) == 4
    assert not errors


def test_build_dataset_with_error_stored_by_release_extracts_again(audio_corpus, build_dataset):
    index_file = build_dataset("chroma").caches["chroma"].directory / "index.json"
    index_file.write_json(dict.fromkeys(index_file.read_json(), "b.wav: Input/output error"))
    assert len(build_dataset("chroma").tracks["songs"]) == 4


def test_build_dataset_with_corrupt_file_and_broken_link_excludes_them_until_fixed(
    audio_corpus, build_dataset, tmp_path
):
    (audio_corpus / "a.wav").write_bytes(b"not audio")
    shutil.move(audio_corpus / "b.wav", tmp_path / "unmounted.wav")
    (audio_corpus / "b.wav").symlink_to(tmp_path / "mounted.wav")
    build_dataset("chroma")
    left_out = build_dataset("chroma", connect=fail_to_connect).reports["songs"]["left_out"]
    assert left_out.keys() == {"a", "b"}
    assert left_out["a"].startswith(f"{audio_corpus}/a.wav: ")
    (tmp_path / "unmounted.wav").rename(tmp_path / "mounted.wav")
    assert build_dataset("chroma").reports["songs"]["left_out"].keys() == {"a"}
