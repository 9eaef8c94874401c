"""The splits and ids of planned runs."""

import shutil
from collections import Counter
from functools import partial
from itertools import combinations

import pytest
import soundfile

from data_adapters.common.names import get_lead_artist_key
from tests.orchestrator.builders import plan_experiment


@pytest.fixture(scope="module")
def plan_rows(tmp_path_factory):
    """Return `plan_experiment` with one output directory, so that tests share the features."""
    return partial(plan_experiment, tmp_path_factory.mktemp("out"))


def get_run_ids(row_plans):
    return {run.name: run.id for row_plan in row_plans for run in row_plan.runs}


def get_song_keys(songs):
    return {song.key for song in songs}


def get_identifiers(tracks):
    """Return exact identifiers of the songs, without the matcher that the planner uses."""
    names = {(track.artist.casefold(), track.title.casefold()) for track in tracks if track.title}
    published_ids = {identifier for track in tracks for identifier in track.published_ids}
    return names | published_ids | {track.signal for track in tracks if track.signal}


def assert_no_leaks(row_plans, dataset):
    tracks = {track.key: track for tracks in dataset.tracks.values() for track in tracks}
    for row_plan in row_plans:
        for run in row_plan.runs:
            # The key of an excerpt that was cut from a song starts with the key of that song.
            train, validation, test = (
                [
                    tracks.get(key) or tracks[key[: len("billboard/0000")]]
                    for key in get_song_keys(songs)
                ]
                for songs in (run.train, run.validation, run.test)
            )
            songs = [
                {dataset.song_ids[track.key] for track in part}
                for part in (train, validation, test)
            ]
            assert all(songs) and sum(map(len, songs)) == len(set.union(*songs))
            for first, second in combinations((train, validation, test), 2):
                assert not get_identifiers(first) & get_identifiers(second)
            training_artists = {
                get_lead_artist_key(track.artist)
                for track in train + validation
                if track.corpus == row_plan.corpus
            }
            assert not training_artists & {get_lead_artist_key(track.artist) for track in test}
        test_counts = Counter(song.key for run in row_plan.runs for song in run.test)
        assert test_counts == Counter(track.key for track in dataset.tracks[row_plan.corpus])


def test_planner_with_demo_config_returns_22_runs_without_leaks(plan_rows, tiny_root):
    row_plans, dataset = plan_rows(tiny_root)
    assert len(set(get_run_ids(row_plans).values())) == 22
    assert_no_leaks(row_plans, dataset)
    assert not any(row_plan.related_count for row_plan in row_plans)
    for run in (run for row_plan in row_plans for run in row_plan.runs):
        assert any(song.excerpt for song in run.train) == ("HLSD" in run.name)
    plain, with_excerpts = row_plans[0].runs[0], row_plans[1].runs[0]
    assert get_song_keys(plain.validation) == get_song_keys(with_excerpts.validation)
    assert get_song_keys(plain.train) < get_song_keys(with_excerpts.train)


def test_planner_with_billboard_separates_songs_and_artists(plan_rows, data_root):
    row_plans, dataset = plan_rows(
        data_root, "only=[few, few+excerpts, all]", "seed=0", name="billboard", extract=False
    )
    assert_no_leaks(row_plans, dataset)
    few, mixed, all_songs = (row_plan.runs[0].train for row_plan in row_plans)
    assert len(few) == round(len(all_songs) / 5)
    assert len(mixed) == pytest.approx(len(few) + 2 * (len(all_songs) - len(few)), abs=3)


def test_planner_with_reencoded_test_song_excludes_it_from_training(plan_rows, tiny_root, tmp_path):
    root = shutil.copytree(tiny_root, tmp_path / "data")
    [original] = plan_rows(root)[1].tracks["rwc_pop"][:1]
    (own_corpus := root / "mine").mkdir()
    samples, rate_hz = soundfile.read(original.signal)
    soundfile.write(own_corpus / "something else.mp3", samples / 2, rate_hz)
    rows = (
        f"{start_s}\t{end_s}\t{label}\n"
        for start_s, end_s, label in original.annotations[0].sections
    )
    (own_corpus / "something else.lab").write_text("".join(rows))
    overrides = "corpora=[harmonix, rwc_pop, mine]", "tests={rwc_pop: held_out}", "only=[MuSFA-24s]"
    for allowed in (False, True):
        [row_plan], _ = plan_rows(root, *overrides, f"allow_leaks={allowed}")
        assert row_plan.leak_count == 1
        assert (
            "mine/something else"
            in get_song_keys(row_plan.runs[0].train + row_plan.runs[0].validation)
        ) == allowed


def test_run_id_after_config_or_data_change_differs_only_for_dependent_runs(
    plan_rows, tiny_root, tmp_path
):
    before = get_run_ids(plan_rows(tiny_root)[0])
    root = shutil.copytree(tiny_root, tmp_path / "moved")

    def find_changed_runs(*overrides):
        return {
            name
            for name, run_id in get_run_ids(plan_rows(root, *overrides)[0]).items()
            if run_id != before[name]
        }

    with_excerpts = {name for name in before if "HLSD" in name}
    assert find_changed_runs("name=other", "resources.groups=1") == set()
    assert find_changed_runs("excerpts.padding_s=[1, 2]") == with_excerpts
    assert find_changed_runs("seed=1") == find_changed_runs("network.ctl=false") == set(before)

    recording = next((root / "hlsd").rglob("*.wav"))
    recording.write_bytes(recording.read_bytes()[:-2] + b"\x01\x02")
    assert find_changed_runs() == with_excerpts

    labels = next((root / "rwc_pop").rglob("*.TXT"))
    labels.write_text(labels.read_text().replace("chorus A", "verse A", 1))
    run = plan_rows(root, "tests={rwc_pop: held_out}", "only=[MuSFA-24s]")[0][0].runs[0]
    assert run.id != before[run.name]
    assert before[run.name].startswith(run.training_id), "a test song's label needs no training"
