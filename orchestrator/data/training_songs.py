"""The list of training and validation songs in a model file, under `about["songs"]`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypedDict

from data_adapters.splits.seen_songs import SongRecord, match_song_records
from data_adapters.track import Track
from orchestrator.config.schema import FeatureNames
from orchestrator.data.dataset import Dataset

SONGS_KEY = "songs"


class TrainingSongs(TypedDict):
    """The value of `about["songs"]`.

    Attributes:
        train: The songs that gave training examples, whole or as excerpts.
        validation: The songs that selected the epoch and the decoder settings.
        complete: False if training started from a model whose songs are unknown.
    """

    train: list[SongRecord]
    validation: list[SongRecord]
    complete: bool


def describe_training_songs(
    dataset: Dataset, features: FeatureNames, train: Iterable[Track], validation: Iterable[Track]
) -> TrainingSongs:
    """Return the identifiers of a run's songs, with the signatures of the features `features`.

    Tracks of one recording, such as its excerpts, share one signature.
    """

    def build_records(tracks: Iterable[Track]) -> list[SongRecord]:
        records: dict[str, SongRecord] = {}
        recorded_signals = set()
        for track in sorted(tracks, key=lambda track: track.key):
            if track.key not in dataset.song_ids:  # an excerpt from `sample_excerpts`
                track = replace(track, id=track.id.rpartition("#")[0])
            if track.key not in records:
                records[track.key] = record = dataset.get_song_record(track, features)
                if track.signal in recorded_signals:
                    records[track.key] = record | {"signature": ""}
                recorded_signals.add(track.signal)
        return list(records.values())

    return {
        "train": build_records(train),
        "validation": build_records(validation),
        "complete": True,
    }


def inherit_training_songs(songs: TrainingSongs, parent_about: Mapping[str, Any]) -> TrainingSongs:
    """Return `songs` with those of the model that training started from, given its `about`."""
    parent = parent_about.get(SONGS_KEY, {"train": [], "validation": []})

    def merge_records(own: list[SongRecord], inherited: list[SongRecord]) -> list[SongRecord]:
        # One key may name two recordings, or have signatures of two kinds of features.
        return list({(item["key"], item["signature"]): item for item in inherited + own}.values())

    return {
        "train": merge_records(songs["train"], parent["train"]),
        "validation": merge_records(songs["validation"], parent["validation"]),
        "complete": songs["complete"] and are_songs_known(parent_about),
    }


def are_songs_known(about: Mapping[str, Any]) -> bool:
    """Return whether the `about` of a model lists all its training and validation songs."""
    return SONGS_KEY in about and about[SONGS_KEY]["complete"]


def find_seen_tracks(
    about: Mapping[str, Any], tracks: Sequence[Track], dataset: Dataset
) -> list[Track]:
    """Return those of `tracks` that a model was trained or validated on, in their order.

    Args:
        about: The `about` of the model. If it lists no songs, the result is empty, and
            `are_songs_known` is false.
        tracks: Tracks of `dataset`.
        dataset: Gives the copies of each track, and its signatures. Content is matched only if
            the dataset has the features that the model was trained on.
    """
    if SONGS_KEY not in about:
        return []
    records = about[SONGS_KEY]["train"] + about[SONGS_KEY]["validation"]
    all_tracks = [track for corpus_tracks in dataset.tracks.values() for track in corpus_tracks]
    seen_ids = {
        dataset.song_ids[track.key]
        for signatures in dataset.signatures.values() or [{}]
        for track in match_song_records(records, all_tracks, signatures)
    }
    return [track for track in tracks if dataset.song_ids[track.key] in seen_ids]
