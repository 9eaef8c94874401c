"""Cross-validation folds and hold-out splits, grouped by lead artist, composition and song.

A group's partition is a hash of its name, so that it does not depend on the other songs. Groups
are moved only while a partition's size is outside its tolerance.
"""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Literal

from data_adapters.common.garbage_collection import pause_garbage_collection
from data_adapters.common.names import get_lead_artist_key
from data_adapters.errors import InputError
from data_adapters.splits.components import label_connected_components
from data_adapters.splits.matching import list_composition_keys
from data_adapters.track import Track

# The accepted deviation of a partition's size, relative to its target.
FOLD_TOLERANCE, HOLDOUT_TOLERANCE = 0.25, 0.1

Group = list[Track]


def split_artist_folds(
    tracks: Sequence[Track], fold_count: int, seed: int, song_ids: Mapping[str, int] | None = None
) -> list[list[Track]]:
    """Partition tracks into folds of similar size that share no lead artist and no song.

    Songs of one title are in one fold too, unless titles chain more artists than a fold holds.
    Featured artists are not grouped, since they chain a quarter of Harmonix into one group.

    Args:
        tracks: The tracks. Their order does not affect the result.
        fold_count: The number of folds.
        seed: The seed of the random assignment.
        song_ids: The result of `assign_song_ids`. By default each track is a distinct song.

    Returns:
        The tracks of each fold, sorted by key.

    Raises:
        InputError: There are fewer independent groups of tracks than folds.
    """
    groups = _build_groups(tracks, song_ids or {}, len(tracks) / fold_count)
    if len(groups) < fold_count:
        raise InputError(
            f"{fold_count} folds require {fold_count} different lead artists, but the "
            f"{len(tracks)} songs have {len(groups)}. Reduce the number of folds, or add songs."
        )
    hashes = [_hash_group(group, f"fold/{seed}", fold_count) for group in groups]
    indices = [values.index(min(values)) for values in hashes]
    target_sizes = [len(tracks) / fold_count] * fold_count
    return _balance_partitions(groups, hashes, indices, target_sizes, FOLD_TOLERANCE)


def split_holdout(
    tracks: Sequence[Track], fraction: float, seed: int, song_ids: Mapping[str, int] | None = None
) -> tuple[list[Track], list[Track]]:
    """Split tracks into two nonempty sets, grouped as in `split_artist_folds`.

    If all tracks have the same lead artist, they are grouped by song only.

    Args:
        tracks: The tracks. Their order does not affect the result.
        fraction: The approximate fraction of tracks to hold out, from 0 to 1.
        seed: The seed of the random assignment.
        song_ids: The result of `assign_song_ids`. By default each track is a distinct song.

    Returns:
        The remaining tracks and the held-out tracks, each sorted by key.

    Raises:
        InputError: There are fewer than two distinct songs.
    """
    groups = _build_groups(tracks, song_ids or {}, len(tracks) / 2)
    if not (by_artist := len(groups) > 1):
        groups = _group_tracks(tracks, song_ids or {}, "song")
    if len(groups) < 2:
        raise InputError(
            f"A hold-out split requires two different songs, but there are {len(groups)}. "
            "Add songs."
        )
    target_size = fraction * len(tracks)
    hashes = [_hash_group(group, f"holdout/{seed}", 2, by_artist) for group in groups]
    # A group that would fill more than half of the held-out set is held out only for balance.
    indices = [
        int(values[1] < fraction and 2 * len(group) <= max(target_size, 4))
        for group, values in zip(groups, hashes, strict=True)
    ]
    target_sizes = [len(tracks) - target_size, target_size]
    remaining, held_out = _balance_partitions(
        groups, hashes, indices, target_sizes, HOLDOUT_TOLERANCE
    )
    return remaining, held_out


def _build_groups(
    tracks: Sequence[Track], song_ids: Mapping[str, int], max_size: float
) -> list[Group]:
    """Group by song, lead artist and title. A group above `max_size` is regrouped without title."""
    return [
        part
        for group in _group_tracks(tracks, song_ids, "title")
        for part in (_group_tracks(group, song_ids, "artist") if len(group) > max_size else [group])
    ]


@pause_garbage_collection()
def _group_tracks(
    tracks: Sequence[Track], song_ids: Mapping[str, int], level: Literal["song", "artist", "title"]
) -> list[Group]:
    """Return the connected components under `level` and the levels before it."""

    def list_group_keys(track: Track) -> list[Hashable]:
        keys: list[Hashable] = [song_ids.get(track.key, ("track", track.key))]
        if level != "song" and (artist_key := get_lead_artist_key(track.artist)):
            keys.append(("artist", artist_key))
        if level == "title":
            keys += list_composition_keys(track)
        return keys

    sorted_tracks = sorted(tracks, key=lambda track: track.key)
    group_ids = label_connected_components(map(list_group_keys, sorted_tracks))
    tracks_by_group = defaultdict(list)
    for track, group_id in zip(sorted_tracks, group_ids, strict=True):
        tracks_by_group[group_id].append(track)
    return list(tracks_by_group.values())


def _hash_group(group: Group, salt: str, count: int, by_artist: bool = True) -> list[float]:
    """Return `count` uniform values in [0, 1) from the group's name.

    The name is its most frequent lead artist, which a new song rarely changes, and otherwise
    its first track key.
    """
    artists = Counter(get_lead_artist_key(track.artist) for track in group if by_artist)
    del artists[""]
    name = min(artists, key=lambda key: (-artists[key], key), default=group[0].key)
    digest = hashlib.shake_128(f"{salt}/{name}".encode(errors="surrogatepass")).digest(4 * count)
    return [int.from_bytes(digest[start : start + 4]) / 2**32 for start in range(0, 4 * count, 4)]


def _balance_partitions(
    groups: Sequence[Group],
    hashes: Sequence[Sequence[float]],
    indices: list[int],
    target_sizes: Sequence[float],
    tolerance: float,
) -> list[list[Track]]:
    """Move groups, smallest first, while that brings sizes closer to their tolerated ranges.

    Args:
        groups: At least as many groups as partitions.
        hashes: For each group and partition, the priority of that move; lower is earlier.
        indices: The initial partition of each group. It is modified.
        target_sizes: The ideal number of tracks of each partition.
        tolerance: The accepted deviation from `target_sizes`, as a fraction.

    Returns:
        The tracks of each partition, sorted by key. No partition is empty.
    """
    sizes = [0] * len(target_sizes)
    empty_penalty = 4 * sum(map(len, groups)) ** 2  # more than any two other penalties
    for group, index in zip(groups, indices, strict=True):
        sizes[index] += len(group)

    def compute_penalty(index: int, size: int) -> float:
        target = target_sizes[index]
        low = min(math.floor(target), math.ceil(target * (1 - tolerance)))
        high = max(math.ceil(target), math.floor(target * (1 + tolerance)))
        return max(low - size, size - high, 0) ** 2 if size else empty_penalty

    moves = sorted(
        (len(group), priority, group_index, destination)
        for group_index, group in enumerate(groups)
        for destination, priority in enumerate(hashes[group_index])
    )
    is_changed = True
    while is_changed and any(map(compute_penalty, range(len(sizes)), sizes)):
        is_changed = False
        for size, _, group_index, destination in moves:
            changes = (indices[group_index], -size), (destination, size)
            if destination != indices[group_index] and (
                sum(compute_penalty(index, sizes[index] + change) for index, change in changes)
                < sum(compute_penalty(index, sizes[index]) for index, _ in changes)
            ):
                for index, change in changes:
                    sizes[index] += change
                indices[group_index], is_changed = destination, True
    partitions: list[list[Track]] = [[] for _ in target_sizes]
    for group, index in zip(groups, indices, strict=True):
        partitions[index] += group
    return [sorted(partition, key=lambda track: track.key) for partition in partitions]
