from dataclasses import replace

import pytest

from data_adapters.checks.data_root import check_data_root
from data_adapters.corpora.registry import read_corpus
from data_adapters.labels.reading import read_annotations
from data_adapters.splits.matching import assign_song_ids
from data_adapters.splits.seen_songs import match_song_records
from data_adapters.splits.signatures import compute_signature
from models.features.extract import extract_features
from models.features.spec import SPECS
from models.inference.model import Model
from orchestrator.cli.data import read_track_durations
from tests.models.builders import SHIPPED_MODEL


@pytest.fixture(scope="module")
def reports(data_root):
    return check_data_root(data_root, read_track_durations)["datasets"]


def test_check_data_root_on_real_corpora_returns_documented_counts(reports):
    counts = {"harmonix": 912, "salami": 282, "billboard": 552, "isophonics": 282}
    assert {name: reports[name]["annotated"] for name in counts} == counts
    assert reports["billboard"]["usable"] == 552


def test_check_data_root_on_real_corpora_excludes_no_song_for_invalid_labels(reports):
    reasons = {reason for report in reports.values() for reason in report["left_out"].values()}
    assert reasons <= {"no recording", "references no recording: its YouTubeID is null"}


def test_check_data_root_on_real_corpora_finds_documented_duplicates(reports, data_root):
    shared = reports["salami"]["shared"]
    assert (len(shared["isophonics"]), len(shared["harmonix"])) == (49, 2)
    assert "669" in shared["isophonics"]
    assert ["0302_venus", "0525_venus"] in reports["harmonix"]["repeats"]
    assert sum(bool(track.published_ids) for track in read_corpus("salami", data_root).tracks) == 26


def test_read_annotations_on_all_salami_and_jams_files_succeeds(data_root):
    paths = [*data_root.glob("salami/annotations/*/parsed/*_functions.txt")]
    paths += data_root.glob("*/references/*.jams")
    assert len(paths) > 2000 and all(read_annotations(path) for path in paths)


def test_assign_song_ids_on_billboard_chroma_finds_no_false_match(data_root):
    tracks = [replace(track, artist="") for track in read_corpus("billboard", data_root).tracks]
    spec = SPECS["chroma"]
    signatures = {
        track.key: compute_signature(extract_features(track.signal, spec).frames, spec.hop_s)
        for track in tracks
    }
    assert len(set(assign_song_ids(tracks, signatures).values())) == 552


def test_shipped_model_records_match_billboard_and_its_songs_in_other_corpora(data_root):
    songs = Model.load(SHIPPED_MODEL).about["songs"]
    assert (len(songs["train"]), len(songs["validation"])) == (518, 34)
    records = songs["train"] + songs["validation"]
    # Exact artist names give 15, 8 and 4. Billboard credits two more titles to "The Jacksons",
    # and Harmonix has "Venus" twice, and two songs without their "(Part 1)".
    expected = {"billboard": 552, "isophonics": 15 + 1, "harmonix": 8 + 2 + 3, "salami": 4}
    tracks = {name: read_corpus(name, data_root).tracks for name in expected}
    assert {name: len(match_song_records(records, tracks[name])) for name in tracks} == expected

    track, spec = tracks["billboard"][7], SPECS["chroma"]
    renamed = replace(track, corpus="mine", artist="", title="")
    signature = compute_signature(extract_features(track.signal, spec).frames[17:], spec.hop_s)
    assert match_song_records(records, [renamed], {renamed.key: signature}) == [renamed]
