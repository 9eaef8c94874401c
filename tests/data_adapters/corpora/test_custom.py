import errno
from pathlib import Path

import pytest

from data_adapters.corpora.registry import read_corpus
from data_adapters.errors import InputError

LAB = "0 10 intro\n10 30 verse\n"
SECTIONS = ((0, 10, "intro"), (10, 30, "verse"))


def get_sections(track):
    return track.annotations[0].sections


def test_read_corpus_with_mixed_case_and_unicode_forms_pairs_by_album(write_file, tmp_path):
    write_file("mine/labels/one/01.LAB", LAB)
    write_file("mine/labels/two/01.lab", LAB)
    write_file("mine/labels/Björk - Jo\u0301ga.txt", LAB)
    write_file("mine/labels/two/._01.lab", b"\0\5\xff")
    write_file("mine/metadata.csv", "File;Artist;Title\ntwo/01.wav;Ann;Song\n")
    audio_path = [
        write_file(f"mine/audio/{name}") for name in ("Bjo\u0308rk - Jóga.MP3", "two/01.wav")
    ]
    write_file("mine/audio/unlabelled.wav")
    corpus = read_corpus("mine", tmp_path)
    assert [(track.artist, track.title, track.signal) for track in corpus.tracks] == [
        ("Björk", "Jóga", audio_path[0]),
        ("", "01", None),
        ("Ann", "Song", audio_path[1]),
    ]
    assert not corpus.excluded and list(corpus.ignored) == ["audio/unlabelled"]


def test_read_corpus_with_same_stem_in_other_album_leaves_labels_unpaired(write_file, tmp_path):
    for name in ("one/01.lab", "one/02.lab", "one/02.wav", "two/01.wav", "x/a.lab", "y/a.wav"):
        write_file(f"mine/{name}", LAB)
    tracks = read_corpus("mine", tmp_path).tracks
    assert [track.signal and track.signal.parent.name for track in tracks] == [None, "one", "y"]


def test_read_corpus_with_spreadsheet_returns_full_partial_and_boundary_only_songs(
    write_file, tmp_path
):
    rows = "a.wav;Ann;0;10;Intro\n;;10;30;Strophe\nb;;0:40;0:55,5;Refrain\nc.ogg;;0;9;A\n"
    write_file(
        "mine/all.csv", "Our songs\n\nFile name;Artist;Start;End;Label\n" + rows + "d;;9;1;x\n"
    )
    audio_path = [write_file(f"mine/{name}") for name in ("a.wav", "b.mp3", "c.ogg")]
    corpus = read_corpus("mine", tmp_path, {"strophe": "verse"})
    assert [track.signal for track in corpus.tracks] == audio_path
    assert list(map(get_sections, corpus.tracks)) == [SECTIONS, ((40, 55.5, "chorus"),), ()]
    assert corpus.tracks[0].artist == "Ann" and "line 8" in corpus.excluded["d"]


def test_read_corpus_with_invalid_time_cell_excludes_only_that_song(write_file, tmp_path):
    rows = "a,0,10,intro\n,ten,30,verse\n,30,40,outro\nb,0,10,intro\nb,10,30,verse\n"
    write_file("mine/all.csv", "file,start,end,label\n" + rows)
    corpus = read_corpus("mine", tmp_path)
    assert list(map(get_sections, corpus.tracks)) == [SECTIONS]
    assert "line 3: 'ten' is not a time" in corpus.excluded["a"]


def test_read_corpus_with_unknown_language_returns_classes_only_if_mapped(write_file, tmp_path):
    write_file("mine/a.lab", "0 10 Vorspiel\n10 30 Strophe\n")
    [track] = read_corpus("mine", tmp_path).tracks
    assert (get_sections(track), track.annotations[0].boundaries_s) == ((), (0, 10, 30))
    [track] = read_corpus("mine", tmp_path, {"vorspiel": "intro", "strophe": "verse"}).tracks
    assert get_sections(track) == SECTIONS


def test_read_corpus_with_song_labelled_twice_excludes_it(write_file, tmp_path):
    write_file("mine/all.csv", "file,start,end,label\na.wav,0,30,chorus\n")
    write_file("mine/a.lab", LAB)
    corpus = read_corpus("mine", tmp_path)
    assert not corpus.tracks and "again" in corpus.excluded["a"]


@pytest.mark.parametrize("separator", [", ", " ,", " , ", "; ", " \t", " | "])
def test_read_corpus_with_spaces_around_metadata_delimiter_keeps_artists(
    write_file, tmp_path, separator
):
    rows = [("file", "Artist name", "title"), ("a.wav", "Ann Lee", '"One, Two"')]
    write_file("mine/metadata.csv", "\n".join(map(separator.join, rows)))
    write_file("mine/a.wav")
    write_file("mine/a.lab", "0 9 verse")
    [track] = read_corpus("mine", tmp_path).tracks
    assert (track.artist, track.title) == ("Ann Lee", "One, Two")


@pytest.mark.parametrize(
    "text",
    [
        "track_id,artist_name,track_name\na,Ann,One",
        "song,artists,file_path\nOne,Ann,a.wav",
        "Datei;Künstler;Titel\na.lab;Ann;One",
    ],
)
def test_read_corpus_with_other_metadata_headings_keeps_artist_and_title(
    write_file, tmp_path, text
):
    write_file("mine/metadata.csv", text)
    write_file("mine/a.wav")
    write_file("mine/a.lab", "0 9 verse")
    [track] = read_corpus("mine", tmp_path).tracks
    assert (track.artist, track.title) == ("Ann", "One")


def test_read_corpus_with_metadata_of_no_recording_reports_the_row(write_file, tmp_path):
    write_file("mine/metadata.csv", "file,artist\n1,Ann")
    write_file("mine/01.wav")
    write_file("mine/01.lab", "0 9 verse")
    assert list(read_corpus("mine", tmp_path).ignored) == ["1 of 1 rows, such as '1'"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a.wav,Earth, Wind & Fire,September", "line 2: has more cells than the header"),
        ('a.wav,Ann,"One\nb.wav,Bob,Two', "line 3: .*unclosed quote"),
        ("a.wav,Ann,One\na.wav,Bob,One", "line 3: 'a' has a second artist"),
    ],
)
def test_read_corpus_with_invalid_metadata_row_raises(write_file, tmp_path, rows, message):
    write_file("mine/metadata.csv", "file,artist,title\n" + rows)
    with pytest.raises(InputError, match=message):
        read_corpus("mine", tmp_path)


@pytest.mark.parametrize("other_names", [[], ["b.txt"]])
def test_read_corpus_with_io_error_on_label_file_raises_instead_of_excluding(
    write_file, tmp_path, monkeypatch, other_names
):
    for name in ("a.lab", "b.lab", *other_names):
        write_file(f"mine/labels/{name}", LAB)
    open_file = Path.open

    def fail_on_second_song(path, *arguments, **options):
        if path.name == "b.lab":
            raise OSError(errno.EIO, "Input/output error")
        return open_file(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", fail_on_second_song)
    with pytest.raises(InputError, match=r"b\.lab: Input/output error"):
        read_corpus("mine", tmp_path)
