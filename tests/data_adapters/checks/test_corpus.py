import json

import pytest

from data_adapters.checks.corpus import check_corpus
from data_adapters.corpora.registry import read_corpus
from data_adapters.errors import InputError


def get_sections(track):
    return track.annotations[0].sections


FULL_SONG = "0 60 intro\n60 180 verse\n180 200 outro\n"


@pytest.mark.parametrize(
    ("text", "duration_s", "expected_status"),
    [
        (FULL_SONG, 201.0, "usable"),
        (FULL_SONG, 212.0, "warnings"),
        (FULL_SONG, 260.0, "left_out"),
        (FULL_SONG, 190.0, "left_out"),
        (FULL_SONG, InputError("is corrupt"), "left_out"),
        (FULL_SONG + "200 208 silence", 201.0, "warnings"),
        ("40 60 chorus", 200.0, "usable"),
        ("0 250 intro\n250 900 verse", 9.0, "left_out"),
    ],
)
def test_check_corpus_with_given_duration_accepts_warns_or_excludes(
    write_file, tmp_path, text, duration_s, expected_status
):
    write_file("mine/a.lab", text)
    write_file("mine/a.wav")
    usable, report = check_corpus(read_corpus("mine", tmp_path), {"mine/a": duration_s})
    assert (
        next((key for key in ("left_out", "warnings") if report[key]), "usable") == expected_status
    )
    assert (report["annotated"], len(usable)) == (1, expected_status != "left_out")


def test_check_corpus_with_published_duration_excludes_only_longer_recordings(write_file, tmp_path):
    write_file("harmonix/dataset/metadata.csv", "File,Title,Artist,Duration\na,x,y,75\n")
    write_file("harmonix/dataset/segments/a.txt", "0 intro\n30 end\n")
    write_file("harmonix/audio/a.wav")
    corpus = read_corpus("harmonix", tmp_path)
    assert len(check_corpus(corpus, {"harmonix/a": 75.0})[0]) == 1
    assert check_corpus(corpus, {"harmonix/a": 82.0})[0] == []


def test_check_corpus_with_open_last_section_extends_it_to_recording_end(write_file, tmp_path):
    write_file("mine/a.txt", "0 intro\n10 Strophe\n")
    write_file("mine/a.wav")
    (track,), report = check_corpus(read_corpus("mine", tmp_path), {"mine/a": 40.0})
    assert get_sections(track) == ((0, 10, "intro"),)
    assert (track.annotations[0].boundaries_s, track.annotations[0].span) == ((0, 10, 40), (0, 40))
    report = json.loads(json.dumps(report, allow_nan=False))
    assert report["class_share"]["intro"] == 1
    expected = {"spelling": "Strophe", "class": None, "count": 1, "by_default": False}
    assert report["spellings"][0] == expected
