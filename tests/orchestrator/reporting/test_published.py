"""Comparison of a row with the paper's Table 2."""

import shutil

import numpy as np
import pytest
import soundfile

from orchestrator.config.loading import load_experiment
from orchestrator.reporting.published import get_quoted_scores, list_departures
from tests.orchestrator.builders import plan_experiment


def test_list_departures_with_only_harmonix_mels_returns_songs_and_features(tiny_root, tmp_path):
    root = tmp_path / "data"
    directory = shutil.copytree(tiny_root / "harmonix", root / "harmonix")
    for index, recording in enumerate(sorted(directory.rglob("*.wav"))):
        frames = round(soundfile.info(recording).duration * 24000 / 1024)
        mel = np.random.default_rng(index).random((40, frames), np.float32)
        np.save(recording.with_name(f"{recording.stem}-mel.npy"), mel)
        recording.unlink()
    info = '{"SR":24000,"N_FFT":2048,"HOP_LENGTH":1024,"N_MELS":40,"MEL_FMIN":30,"MEL_FMAX":12000}'
    recording.with_name("info.json").write_text(info)
    row_plans, _ = plan_experiment(tmp_path / "out", root, "corpora=[harmonix]", name="paper")
    assert [row_plan.system.name for row_plan in row_plans[:2]] == ["MuSFA-24s", "MuSFA-36s"]
    assert get_quoted_scores(row_plans[0]) == {
        "HR.5F": 0.570,
        "ACC": 0.701,
        "CHR.5F": 0.501,
        "CF1": 0.815,
    }
    config = load_experiment("paper").config
    assert list_departures(config, row_plans[0], {"harmonix": 8}) == [
        "other songs",
        "other training corpora",
        "other features",
    ]

    shutil.copytree(tiny_root / "salami", root / "salami")
    run = plan_experiment(tmp_path / "out", root, "corpora=[harmonix, salami]", name="paper")[0][
        0
    ].runs[0]
    assert (run.spec.kind, run.spec.rate_hz) == ("mel", 24000)
    assert {song.features().frames.shape[1] for song in run.train} == {40}
    assert {song.key.split("/")[0] for song in run.train} == {"harmonix", "salami"}


PAPER_SONG_COUNTS = {"harmonix": 912, "salami": 274, "rwc_pop": 100, "isophonics": 277}


@pytest.mark.parametrize(
    ("override", "corpus", "expected"),
    [
        ("seeds=[0, 1]", "harmonix", []),
        ("folds=[0, 1, 2, 3]", "harmonix", []),
        ("folds=[0]", "salami", []),
        ("folds=[0]", "harmonix", ["only some folds"]),
        ("tests={harmonix: 3}", "harmonix", ["another split"]),
        ("tests={harmonix: held_out}", "harmonix", ["other training corpora", "another split"]),
        ("tests={salami: 4}", "salami", ["other training corpora", "another split"]),
        ("split_seed=1", "harmonix", ["another split"]),
        ("systems.other={extra: [rwc_pop]}", "harmonix", ["other training corpora"]),
        ("systems.MuSFA-24s.extra=[hlsd]", "salami", ["other training corpora"]),
        ("validation.share=0.3", "salami", ["other validation songs"]),
        ("mappings={bridge: verse}", "salami", ["mappings is set"]),
    ],
)
def test_list_departures_with_one_override_returns_its_reasons(
    tiny_root, tmp_path, override, corpus, expected
):
    tests = "tests={harmonix: 4, salami: held_out}"
    overrides = ["only=[MuSFA-24s]", "allow_leaks=true", tests, override]
    row_plans, _ = plan_experiment(tmp_path, tiny_root, *overrides, name="paper", extract=False)
    [row_plan] = [row_plan for row_plan in row_plans if row_plan.corpus == corpus]
    config = load_experiment("paper", overrides).config
    assert list_departures(config, row_plan, PAPER_SONG_COUNTS) == expected


def test_list_departures_with_another_trial_in_one_fold_reports_it(tiny_root, tmp_path):
    row_plans, _ = plan_experiment(tmp_path, tiny_root, name="paper", extract=False)
    short, _, long = row_plans[:3]
    short.runs[-1] = long.runs[-1]
    departures = list_departures(load_experiment("paper").config, short, PAPER_SONG_COUNTS)
    assert "a sweep selected other settings in some folds" in departures


def test_list_departures_with_a_split_file_names_the_key(tiny_root, tmp_path):
    overrides = ["only=[MuSFA-24s]", "allow_leaks=true"]
    row_plans, _ = plan_experiment(tmp_path, tiny_root, *overrides, name="paper", extract=False)
    config = load_experiment("paper", overrides).config.model_copy(update={"splits": "mine.csv"})
    assert list_departures(config, row_plans[0], PAPER_SONG_COUNTS) == ["splits is set"]
