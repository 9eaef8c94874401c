"""Detection of tracks that are the same song, which prevents leaks between splits."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np

from data_adapters.common.garbage_collection import pause_garbage_collection
from data_adapters.common.names import build_composition_keys, build_song_keys
from data_adapters.splits.components import label_connected_components
from data_adapters.splits.signatures import find_similar_pairs
from data_adapters.track import Track


def list_composition_keys(track: Track) -> frozenset[str]:
    """Return keys of which a track and its covers share one: those of its title, and of its id.

    A Harmonix id holds the title too, which matters where the metadata name another song:
    `0032_boomboompow` is listed as "Fearless".
    """
    keys = build_composition_keys(track.artist, track.title)
    if track.corpus == "harmonix":
        id_keys = build_composition_keys(track.artist, track.id.partition("_")[2])
        # An id that only abbreviates the title would link unrelated songs.
        keys |= {key for key in id_keys if not any(key in title_key for title_key in keys)}
    return keys


@pause_garbage_collection()
def assign_song_ids(
    tracks: Sequence[Track], signatures: Mapping[str, np.ndarray] | None = None
) -> dict[str, int]:
    """Give the same id to all tracks of one song.

    Two tracks are the same song if they share a published id, an artist and title, or a signal
    file, or if their signatures are similar. The relation is transitive.

    Args:
        tracks: Tracks of any corpora.
        signatures: Results of `compute_signature` by track key. Keys may be missing.

    Returns:
        Song ids by track key, counted from 0 in order of first appearance.
    """
    signatures = signatures or {}
    # Excerpts of one file match by its path. Comparing their signatures would verify each code.
    keys_by_file = {t.signal or t.key: t.key for t in tracks if t.key in signatures}
    signature_keys = list(keys_by_file.values())
    pair_ids_by_key = defaultdict(list)
    for pair_id, pair in enumerate(find_similar_pairs([signatures[key] for key in signature_keys])):
        for index in pair:
            pair_ids_by_key[signature_keys[index]].append(pair_id)

    def iterate_match_keys(track: Track) -> Iterator[Hashable]:
        yield from (f"id {published_id}" for published_id in track.published_ids)
        yield from build_song_keys(track.artist, track.title)
        yield from pair_ids_by_key.get(track.key, ())
        if track.signal:
            yield f"file {track.signal}"

    song_ids = label_connected_components(map(iterate_match_keys, tracks))
    return dict(zip((track.key for track in tracks), song_ids, strict=True))
