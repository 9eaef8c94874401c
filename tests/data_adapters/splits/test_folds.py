from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_adapters.errors import InputError
from data_adapters.splits.folds import split_artist_folds, split_holdout
from data_adapters.splits.matching import assign_song_ids
from data_adapters.splits.signatures import compute_signature

FAST_SETTINGS = settings(derandomize=True, deadline=None, max_examples=60)


@FAST_SETTINGS
@given(st.lists(st.integers(0, 30), min_size=2, max_size=60), st.integers(0, 99))
def test_splits_with_any_artists_keep_each_artist_and_song_in_one_partition(
    make_track, artists, seed
):
    artists = [*artists, 0, 0, 0, 0]
    tracks = [
        make_track(index, f"Band {artist} feat. {index}" if artist else "")
        for index, artist in enumerate(artists)
    ]
    song_ids = {track.key: max(index, 1) for index, track in enumerate(tracks)}
    for split, size in (split_artist_folds, 4), (split_holdout, 0.2):
        partitions = split(tracks, size, seed, song_ids)
        assert all(partitions) and partitions == split(tracks[::-1], size, seed, song_ids)
        assert sorted(track.id for partition in partitions for track in partition) == sorted(
            track.id for track in tracks
        )
        # Compared with the generated artist numbers, independently of the name normalization.
        partition_by_id = {
            int(track.id): i for i, partition in enumerate(partitions) for track in partition
        }
        assert partition_by_id[0] == partition_by_id[1]  # two copies of one song
        for artist in set(artists) - {0}:
            indices = [i for i, other in enumerate(artists) if other == artist]
            assert len({partition_by_id[i] for i in indices}) == 1


def test_splits_with_dominant_artist_return_requested_sizes(make_track):
    tracks = [
        make_track(index, "The Beatles" if index < 50 else f"Band {index // 3}")
        for index in range(240)
    ]
    held_out_sets = [split_holdout(tracks, 0.1, seed)[1] for seed in range(10)]
    assert all(22 <= len(partition) <= 26 for partition in held_out_sets)
    assert len({tuple(partition) for partition in held_out_sets}) == 10
    assert all(45 <= len(fold) <= 75 for fold in split_artist_folds(tracks, 4, 0))


def test_splits_with_single_artist_allow_holdout_and_reject_folds(make_track):
    tracks = [make_track(index, "Ann") for index in range(10)]
    assert list(map(len, split_holdout(tracks, 0.2, 0))) == [8, 2]
    with pytest.raises(InputError, match="4 different lead artists"):
        split_artist_folds(tracks, 4, 0)


@pytest.mark.parametrize("criterion", ["name", "published_id", "file", "content"])
def test_split_holdout_with_known_duplicates_keeps_each_pair_together(make_track, criterion):
    # Tracks 2n and 2n + 1 are one song by construction, so the matcher is not its own oracle.
    tracks, signatures = [], {}
    for index in range(80):
        song, copy = divmod(index, 2)
        fields = {
            "name": {"artist": ["Ann", "ANN feat. X"][copy], "title": f"Song {song}"},
            "published_id": {"published_ids": (f"rwc:P{song:03}",)},
            "file": {"signal": Path(f"{song}.wav")},
            "content": {},
        }[criterion]
        tracks.append(make_track(index, **fields))
        if criterion == "content":
            frames = np.random.default_rng(song).random((64, 12)) * (1 + copy)
            signatures[tracks[-1].key] = compute_signature(frames, 1.0)
    remaining, held_out = split_holdout(tracks, 0.25, 0, assign_song_ids(tracks, signatures))
    held_out_songs = {int(track.id) // 2 for track in held_out}
    assert 9 <= len(held_out_songs) <= 11
    assert held_out_songs.isdisjoint(int(track.id) // 2 for track in remaining)


@pytest.mark.parametrize(("split", "size"), [(split_artist_folds, 4), (split_holdout, 0.1)])
def test_splits_with_one_added_song_move_under_one_song_on_average(make_track, split, size):
    tracks = [make_track(index, f"Artist {int(index**0.9)}") for index in range(300)]

    def assign_partitions(tracks, seed):
        partitions = split(tracks, size, seed)
        return {track.id: index for index, part in enumerate(partitions) for track in part}

    moved_counts = []
    for seed in range(20):
        before = assign_partitions(tracks, seed)
        after = assign_partitions([*tracks, make_track("0-", f"Artist {15 * seed}")], seed)
        moved_counts.append(len(before.items() - after.items()))
    assert np.mean(moved_counts) < 1 and np.median(moved_counts) == 0 and max(moved_counts) <= 5


def test_split_artist_folds_with_covers_keeps_each_title_in_one_fold(make_track):
    spellings = "Walking Tune {}", "WALKIN' TUNE {} (Live)"
    tracks = [
        make_track(index, f"Artist {index}", spellings[index % 2].format(index // 2))
        for index in range(60)
    ]
    for fold in split_artist_folds(tracks, 4, 0):
        assert len(fold) == 2 * len({int(track.id) // 2 for track in fold})


def test_split_artist_folds_with_titles_chaining_all_artists_groups_by_artist(make_track):
    tracks = [
        make_track(index, f"Artist {index // 2}", f"Tune {(index + 1) // 2}") for index in range(80)
    ]
    assert all(15 <= len(fold) <= 25 for fold in split_artist_folds(tracks, 4, 0))
