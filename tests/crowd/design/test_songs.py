from crowd.design.songs import build_song, discover_songs
from data_adapters.annotation import Annotation, Section


def test_build_song_with_two_annotators_keeps_shared_label_changes_as_clear():
    first = [(0, 20, "verse"), (20, 40, "verse"), (40, 60, "chorus"), (60, 80, "outro")]
    second = [(0, 20, "verse"), (20, 40.5, "verse"), (40.5, 80, "chorus")]
    annotations = [
        Annotation.from_sections(Section(*row) for row in rows) for rows in (first, second)
    ]
    assert build_song("a", annotations).clear_s == [40]


def test_discover_songs_with_separate_labels_and_batches_pairs_by_name(song_directory, tmp_path):
    for name in ("songs/old/Anchor.wav", "songs/new/007.wav", "labels/Anchor.lab"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).symlink_to(song_directory / name.split("/")[-1])
    songs, _ = discover_songs(tmp_path / "songs", tmp_path / "labels", batch_per_subdirectory=True)
    actual = [(song.title, song.batch, len(song.experts)) for song in songs]
    assert actual == [("new/007", "new", 0), ("old/Anchor", "old", 1)]
