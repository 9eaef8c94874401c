"""Identifiers of the songs that a model was trained on, and the search for them among tracks."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypedDict

import numpy as np

from data_adapters.splits.matching import assign_song_ids
from data_adapters.splits.signatures import CODE_BITS, CODE_HOP_S
from data_adapters.track import Track

STORED_CODE_COUNT = round(90 / CODE_HOP_S)  # the middle 90 s of a signature are stored
_CODE_BYTES = CODE_BITS // 8


class SongRecord(TypedDict):
    """The identifiers of one song, as JSON values. `signature` is `version:base64`, or empty."""

    key: str
    artist: str
    title: str
    ids: list[str]
    signature: str


def build_song_record(track: Track, signature: np.ndarray | None) -> SongRecord:
    """Return the identifiers of `track`, given its result of `compute_signature` if it has one."""
    return SongRecord(
        key=track.key,
        artist=track.artist,
        title=track.title,
        ids=list(track.published_ids),
        signature="" if signature is None else _encode_signature(signature),
    )


def match_song_records(
    records: Sequence[SongRecord],
    tracks: Sequence[Track],
    signatures: Mapping[str, np.ndarray] | None = None,
) -> list[Track]:
    """Return the tracks that have the key of a record, or are its song by `assign_song_ids`.

    Args:
        records: Results of `build_song_record`.
        tracks: The tracks to search, whose order is kept.
        signatures: Results of `compute_signature` by track key. Keys may be missing.
    """
    # No corpus has an empty name, so these keys differ from those of `tracks`.
    recorded_tracks = [
        Track("", str(index), record["artist"], record["title"], None, (), False, ids)
        for index, record in enumerate(records)
        for ids in [(*record["ids"], f"key:{record['key']}")]
    ]
    recorded_signatures = {
        track.key: _decode_signature(record["signature"])
        for track, record in zip(recorded_tracks, records, strict=True)
        if record["signature"]
    }
    keyed_tracks = [
        replace(track, published_ids=(*track.published_ids, f"key:{track.key}")) for track in tracks
    ]
    song_ids = assign_song_ids(
        recorded_tracks + keyed_tracks, {**recorded_signatures, **(signatures or {})}
    )
    seen_ids = {song_ids[track.key] for track in recorded_tracks}
    return [track for track in tracks if song_ids[track.key] in seen_ids]


def _encode_signature(signature: np.ndarray) -> str:
    start = 1 + max(0, len(signature) - 1 - STORED_CODE_COUNT) // 2
    codes = signature[start : start + STORED_CODE_COUNT].astype("<u4")
    content = codes.view(np.uint8).reshape(-1, 4)[:, :_CODE_BYTES].tobytes()
    return f"{-int(signature[0])}:{base64.b64encode(content).decode()}"


def _decode_signature(text: str) -> np.ndarray:
    version, content = text.split(":")
    code_bytes = np.frombuffer(base64.b64decode(content), np.uint8).reshape(-1, _CODE_BYTES)
    return np.array([-int(version), *code_bytes @ 256 ** np.arange(_CODE_BYTES)], np.float32)
