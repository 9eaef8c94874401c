import pytest

from data_adapters.corpora.registry import read_corpus
from data_adapters.errors import InputError

LAB = "0 10 intro\n10 30 verse\n"
SECTIONS = ((0, 10, "intro"), (10, 30, "verse"))


def get_sections(track):
    return track.annotations[0].sections


def test_read_corpus_harmonix_returns_metadata_signals_and_repairs(write_file, tmp_path):
    write_file("harmonix/dataset/metadata.csv", 'File,Title,Artist,Duration\n1_a,"1, 2",Ann,30\n')
    write_file("harmonix/dataset/segments/1_a.txt", "0.0 intro\n10 verse2\n")
    write_file("harmonix/dataset/segments/2_b.txt", "0.0 intro\nten verse\n")
    audio_path, mel_path = (
        write_file("harmonix/audio/1_a.MP3"),
        write_file("harmonix/melspecs/1_a-mel.npy"),
    )
    corpus = read_corpus("harmonix", tmp_path)
    (track,) = corpus.tracks
    assert (track.artist, track.title, track.signal) == ("Ann", "1, 2", audio_path)
    assert get_sections(track) == SECTIONS
    assert "recording's end" in corpus.repairs["1_a"][0]
    assert "line 2" in corpus.excluded["2_b"]
    assert read_corpus("harmonix", tmp_path, prefer_mel=True).tracks[0].signal == mel_path


def test_read_corpus_salami_returns_popular_songs_with_rwc_ids(write_file, tmp_path):
    index_csv = "SONG_ID,SONG_TITLE,ARTIST,CLASS\n2,x,y,jazz\n9,8,M07,popular\n"
    write_file("salami/metadata/metadata.csv", index_csv)
    write_file("salami/metadata/id_index_isophonics.csv", "SONG_ID,ARTIST,TITLE\n")
    index_csv = "SONG_ID,GENRE,CAT_SUFFIX,TRACK_NUMBER,TITLE,ARTIST\n9,Popular,7,8,Song,Ann\n"
    write_file("salami/metadata/id_index_rwc.csv", index_csv)
    text = "0.0\tSilence\n0.0\tSilence\n1\tno_function\n5\tVerse\n9\tno_function\n20\tSilence"
    for song in "29":
        write_file(f"salami/annotations/{song}/parsed/textfile2_functions.txt", text)
    (track,) = read_corpus("salami", tmp_path).tracks
    assert (track.id, track.artist, track.published_ids) == ("9", "Ann", ("rwc:P098",))
    assert get_sections(track) == (
        (0, 1, "silence"),
        (1, 5, "inst"),
        (5, 9, "verse"),
        (9, 20, "verse"),
    )


def test_read_corpus_rwc_pop_converts_ticks_to_seconds(write_file, tmp_path):
    text = '0\t1000\t"intro"\r\n1000\t3000\t"pre-chorus"\t(-10)\r\n'
    write_file("rwc_pop/AIST_RWC-MDB-P-2001_CHORUS/RM-P098.CHORUS.TXT", text)
    write_file(
        "rwc_pop/metadata.csv", "\ufeffCollID;PieceNo;Title;Artist\nP;98;Song;Ann\nJ;98;x;y\n"
    )
    audio_path = write_file("rwc_pop/audio/RWC_P098.wav")
    (track,) = read_corpus("rwc_pop", tmp_path).tracks
    assert (track.artist, track.signal, track.published_ids) == ("Ann", audio_path, ("rwc:P098",))
    assert get_sections(track) == SECTIONS


def test_read_corpus_isophonics_separates_albums_and_prefers_tut_labels(write_file, tmp_path):
    for song in ("Queen/I/01 Song", "Queen/II/01 Song", "The Beatles/Help/14_-_Dizzy_Miss_Lizzy"):
        write_file(f"isophonics/seglab/{song}.lab", "0\t30\t\trefrain\n")
        write_file(f"isophonics/chordlab/{song}.lab", "0 30 A:min\n")
    write_file("isophonics/seglab/Zweieck/Z/01_-_Lied.lab", LAB)
    write_file("beatles_tut/Help/14_-_Dizzy_Miss_Lizzie.lab", "0 10 Intro\r\n10 30 VerseS\r\n")
    audio_path = write_file("isophonics/audio/II/01 Song.flac")
    first, second, beatles = read_corpus("isophonics", tmp_path).tracks
    assert (first.signal, second.signal, second.artist) == (None, audio_path, "Queen")
    assert get_sections(first) == ((0, 30, "chorus"),)
    assert (beatles.title, get_sections(beatles)) == ("Dizzy Miss Lizzy", SECTIONS)


def test_read_corpus_hlsd_returns_excerpts_and_excludes_invalid_files(write_file, tmp_path):
    def format_section(tag, start_s):
        times = f"<global_start>{start_s}</global_start><active_start>1.5</active_start>"
        return f"<_{tag}>{times}<active_stop>20</active_stop></_{tag}>"

    sections_xml = format_section("Chorus", 90) + format_section("Intro%20and%20Chorus", 10)
    metadata_xml = f"<YouTubeID>a-B_c</YouTubeID><sections>{sections_xml}</sections>"
    text = f"<super><meta>{metadata_xml}</meta></super>"
    directory = "hlsd/datasets/xml/t/the-band/my-song"
    write_file(f"{directory}/intro-and-chorus.xml", text)
    write_file(f"{directory}/verse.xml", text.replace("a-B_c", "null"))
    write_file(f"{directory}/chorus.xml", '<!DOCTYPE a [<!ENTITY e "ee">]>' + text)
    audio_path = write_file("hlsd/audio/a-B_c.m4a")
    corpus = read_corpus("hlsd", tmp_path)
    (track,) = corpus.tracks
    assert (track.artist, track.title, track.signal) == ("the band", "my song", audio_path)
    assert track.excerpt and get_sections(track) == ((11.5, 30, "intro"),)
    assert "entities" in corpus.excluded["the-band/my-song/chorus"]
    assert "null" in corpus.excluded["the-band/my-song/verse"]


def test_read_corpus_billboard_keeps_chart_entry_with_features(write_file, tmp_path):
    index_csv = "id,title,artist\n1,,\n3,Don't Go,The Band\n4,Don t Go,Band\n"
    write_file("billboard/billboard-2.0-index.csv", index_csv)
    text = (
        "# title: x\n\n0.0\tsilence\n5e-1\tZ\n2\tA, verse, fadeout, | C |, (voice\n6\t| C |\n"
        "# tonic: D\n9\tB', | D |\n12\tC, key change, | E |\n15\tsilence\n16\tend\n"
    )
    for track_id in ("0003", "0004"):
        write_file(f"billboard/McGill-Billboard/{track_id}/salami_chords.txt", text)
    chroma_path = write_file("billboard/McGill-Billboard/0004/bothchroma.csv")
    (track,) = read_corpus("billboard", tmp_path).tracks
    assert (track.id, track.signal) == ("0004", chroma_path)
    assert track.annotations[0].boundaries_s == (0, 0.5, 2, 9, 12, 15, 16)
    classes = [label for *_, label in get_sections(track)]
    assert classes == ["silence", "inst", *["verse"] * 3, "silence"]


def test_read_corpus_with_unknown_name_raises_with_known_names(tmp_path):
    with pytest.raises(InputError, match=r"harmonics is not a directory.*harmonix"):
        read_corpus("harmonics", tmp_path)
