"""The current content signatures of a feature cache, whose entries may hold older ones."""

import base64
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from data_adapters.common.progress import show_progress
from data_adapters.errors import InputError
from data_adapters.splits.signatures import (
    SIGNATURE_VERSION,
    compute_signature,
    is_signature_current,
)
from data_adapters.track import Track
from orchestrator.data.feature_cache import CacheEntry, FeatureCache


def load_signatures(
    cache: FeatureCache, entries: Mapping[Path, CacheEntry | InputError], tracks: Iterable[Track]
) -> dict[str, np.ndarray]:
    """Return the signature of each track with a readable recording in `entries`, by track key.

    A signature of another version is computed again from the cached features, and stored beside
    them. The features, and so the run ids, stay the same.
    """
    entries_by_key = {
        track.key: entry
        for track in tracks
        if track.signal and isinstance(entry := entries[track.signal], CacheEntry)
    }
    signatures = {key: entry.signature_vector for key, entry in entries_by_key.items()}
    stale = {
        key: entry
        for key, entry in entries_by_key.items()
        if not is_signature_current(signatures[key])
    }
    file = cache.directory / f"signatures-{SIGNATURE_VERSION}.json"
    stored = file.read_json({}) if stale else {}
    if missing := {entry for entry in stale.values() if entry.content_hash not in stored}:
        with show_progress("Updating signatures", len(missing)) as progress_bar:
            for entry in missing:
                signature = compute_signature(cache.get_loader(entry)().frames, cache.spec.hop_s)
                stored[entry.content_hash] = base64.b64encode(signature.tobytes()).decode()
                progress_bar.advance(1)
        file.write_json(stored)
    return signatures | {
        key: entry._replace(signature=stored[entry.content_hash]).signature_vector
        for key, entry in stale.items()
    }
