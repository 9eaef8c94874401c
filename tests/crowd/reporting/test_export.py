import jams
import pytest

from crowd.analysis.pipeline import analyze_study
from crowd.reporting.export import export_consensus
from data_adapters.corpora.registry import read_corpus
from data_adapters.errors import InputError


def test_export_run_twice_writes_boundary_corpus_and_valid_jams(
    answered_study, run_crowd, tmp_path
):
    expected = analyze_study(answered_study.read_snapshot()).boundaries
    for _ in range(2):
        run_crowd("export", answered_study.directory, "--out", tmp_path / "root/crowd")
    corpus = read_corpus("crowd", tmp_path / "root")
    assert [track.id for track in corpus.tracks] == list(expected) and not corpus.excluded
    for track in corpus.tracks:
        (annotation,) = track.annotations
        times_s = [boundary["time_s"] for boundary in expected[track.id]]
        assert track.signal.is_file() and not annotation.sections and times_s
        assert annotation.boundaries_s == (0, *times_s, 100)
    segments = jams.load(str(tmp_path / "root/crowd/007.jams"), validate=True).annotations[0].data
    strengths = [boundary["strength"] for boundary in expected["007"]]
    assert [segment.confidence for segment in segments][1:] == strengths


def test_export_consensus_with_uncovered_interval_skips_song(answered_study, tmp_path):
    gap_sql = "SELECT id FROM clips WHERE song = '007' AND start_s IN (30, 40)"
    answered_study.connection.execute(f"DELETE FROM answers WHERE clip IN ({gap_sql})")
    result = analyze_study(answered_study.read_snapshot())
    assert export_consensus(result, tmp_path / "out") == ["007"]
    assert {path.stem for path in tmp_path.glob("out/*.lab")} == {"Été 1999", "=Sum <b>"}


def test_export_consensus_into_song_directory_raises(answered_study, song_directory):
    with pytest.raises(InputError, match="could be overwritten"):
        export_consensus(analyze_study(answered_study.read_snapshot()), song_directory)


def test_export_consensus_with_path_in_title_stays_in_output_directory(answered_study, tmp_path):
    result = analyze_study(answered_study.read_snapshot())
    titles = ["../parent", f"{tmp_path}/absolute"]
    result.songs = dict.fromkeys(titles, result.songs["007"])
    result.boundaries = {title: [] for title in titles}
    result.song_answers = dict.fromkeys(titles, result.song_answers["007"])
    export_consensus(result, tmp_path / "out")
    assert [path.is_relative_to(tmp_path / "out") for path in tmp_path.rglob("*.lab")] == [True] * 2
