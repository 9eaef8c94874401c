"""The table's notes on how the songs were split, and on what the split leaves or removes."""

from collections import Counter
from collections.abc import Mapping, Sequence

from data_adapters.common.names import build_artist_keys, get_lead_artist_key
from data_adapters.track import Track
from orchestrator.config.schema import GridConfig
from orchestrator.data.dataset import get_corpus_title
from orchestrator.data.splits import Split


def describe_splits(
    config: GridConfig, splits: Mapping[str, Sequence[Split]], song_ids: Mapping[str, int]
) -> list[str]:
    """Return the notes for all folds of each test corpus, counting those that `config` runs."""
    descriptions = (
        f"{get_corpus_title(corpus)} {_describe_grouping(config, folds)}"
        for corpus, folds in splits.items()
    )
    source = f", from {config.splits}" if config.splits else ""
    notes = [f"Splits{source}: {'; '.join(descriptions)}."]
    shared_counts = []
    for corpus, folds in splits.items():
        title = get_corpus_title(corpus)
        folds = [split for split in folds if split.is_selected(config)]
        test_ids = [song_ids[track.key] for split in folds for track in split.test]
        if (song_count := len(set(test_ids))) < len(test_ids):
            notes.append(
                f"The {len(test_ids)} test songs of {title} include copies, and are {song_count} "
                "distinct songs."
            )
        notes += _describe_related_songs(title, folds)
        if folds[0].fold is None and (count := _count_shared_artist_songs(folds[0])):
            shared_counts.append(f"{title} {count} of {len(folds[0].test)}")
    if shared_counts:
        notes.append(
            f"Held-out songs with an artist in training or validation: {', '.join(shared_counts)}."
        )
    return notes


def _describe_grouping(config: GridConfig, folds: Sequence[Split]) -> str:
    if folds[0].fold is None:
        return "held out"
    description = f"in {len(folds)} fold{'s' if folds[1:] else ''}"
    if config.splits:
        return description
    tracks = [track for split in folds for track in split.test]
    unknown_count = sum(not get_lead_artist_key(track.artist) for track in tracks)
    if unknown_count == len(tracks):
        return f"{description} by song, since no artist is known"
    description += (
        " by lead artist, within that corpus only" if config.allow_leaks else " by artist"
    )
    if unknown_count:
        description += f" (by song for {unknown_count} of {len(tracks)} songs without an artist)"
    return description


def _describe_related_songs(title: str, folds: Sequence[Split]) -> list[str]:
    """Return a note on the related songs that are removed, and one on those that are kept."""
    tracks_by_outcome: dict[str, list[list[Track]]] = {"removed from": [], "KEPT in": []}
    for split in folds:
        used_keys = {track.key for track in _list_used_tracks(split)}
        tracks_by_outcome["KEPT in"].append([t for t in split.related if t.key in used_keys])
        tracks_by_outcome["removed from"].append(
            [t for t in split.related if t.key not in used_keys]
        )
    relation = "a title" if folds[0].fold is None else "an artist or a title"
    notes = []
    for outcome, fold_tracks in tracks_by_outcome.items():
        corpora = {track.key: track.corpus for tracks in fold_tracks for track in tracks}
        counts = sorted(Counter(map(get_corpus_title, corpora.values())).items())
        if counts:
            notes.append(
                f"Songs that share {relation} with a test song of {title}, {outcome} training and "
                f"validation: {', '.join(f'{name} {count}' for name, count in counts)}"
                + (f" (at most {max(map(len, fold_tracks))} in one fold)." if folds[1:] else ".")
            )
    return notes


def _list_used_tracks(split: Split) -> list[Track]:
    return split.validation + split.train + split.extra


def _count_shared_artist_songs(split: Split) -> int:
    """Return the number of test songs with an artist of a training or validation song."""
    artists = {
        key
        for track in _list_used_tracks(split)
        for key in build_artist_keys(track.artist, track.title)
    }
    return sum(
        not artists.isdisjoint(build_artist_keys(track.artist, track.title)) for track in split.test
    )
