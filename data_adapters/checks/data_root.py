"""Validation of all corpora in a data root."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from data_adapters.checks.corpus import check_corpus
from data_adapters.corpora.registry import CORPORA, read_corpus
from data_adapters.errors import InputError, collect_input_warnings
from data_adapters.files.discovery import EMBEDDINGS_DIRECTORY, is_signal_file
from data_adapters.splits.matching import assign_song_ids
from data_adapters.track import Track

REPORT_VERSION = 1
DurationReader = Callable[[Sequence[Track]], Mapping[str, float | InputError]]


def check_data_root(
    root: Path, read_durations: DurationReader, mappings: Mapping[str, str] = {}
) -> dict[str, Any]:
    """Check each corpus in `root`, or `root` itself if it is a corpus directory.

    A corpus without recordings is checked against its first set of embeddings.

    Args:
        root: A data root or a corpus directory.
        read_durations: Computes the `durations_s` argument of `check_corpus` from the tracks.
        mappings: Classes by label. They take priority over the built-in rules.

    Returns:
        A JSON-serializable report: "version", "datasets" (each corpus's report with its
        duplicates) and "unreadable" (the error message of each corpus that could not be read).

    Raises:
        InputError: `root` is not a directory, or contains no corpus.
    """
    parent, corpus_names = find_corpus_directories(root)
    reports, unreadable, tracks = {}, {}, []
    for name in corpus_names:
        try:
            corpus = read_corpus(name, parent, mappings)
            if corpus.embeddings_names and not any(track.signal for track in corpus.tracks):
                embeddings_name = corpus.embeddings_names[0]
                corpus = read_corpus(name, parent, mappings, embeddings_name=embeddings_name)
            with collect_input_warnings() as messages:
                reports[name] = check_corpus(corpus, read_durations(corpus.tracks))[1]
        except InputError as error:
            unreadable[name] = str(error)
            continue
        _add_recording_warnings(reports[name]["warnings"], corpus.tracks, messages)
        tracks += corpus.tracks
    duplicates = _list_duplicates(tracks)
    for name, report in reports.items():
        report |= duplicates.get(name, {"repeats": [], "shared": {}})
    return {"version": REPORT_VERSION, "datasets": reports, "unreadable": unreadable}


def _add_recording_warnings(
    warnings: dict[str, str], tracks: Sequence[Track], messages: Sequence[str]
) -> None:
    """Add each message to the `warnings` of the tracks whose recording it starts with."""
    for message in messages:
        for track in tracks:
            if (detail := message.removeprefix(f"{track.signal}: ")) != message:
                warnings[track.id] = "; ".join(filter(None, [warnings.get(track.id), detail]))


def find_corpus_directories(root: Path) -> tuple[Path, list[str]]:
    """Return the parent directory of the corpora, and their names."""
    if not root.is_dir():
        raise InputError(
            f"{root} is not a directory. Specify the data root, which has one directory per corpus."
        )
    children = sorted(path for path in root.iterdir() if not path.name.startswith((".", "__")))
    auxiliary = {name for entry in CORPORA.values() for name in entry.auxiliary_directories}
    names = [path.name for path in children if path.is_dir() and path.name not in auxiliary]
    resolved = root.resolve()
    has_signal_directory = "audio" in names or any(root.glob(f"{EMBEDDINGS_DIRECTORY}/*/info.json"))
    is_corpus = (
        resolved.name in CORPORA or has_signal_directory or any(map(is_signal_file, children))
    )
    if CORPORA.keys().isdisjoint(names) and children and (is_corpus or not names):
        return resolved.parent, [resolved.name]
    if not names:
        raise InputError(f"{root} contains no corpus. `musfa data fetch billboard` downloads one.")
    return root, names


def _list_duplicates(tracks: Sequence[Track]) -> dict[str, dict[str, Any]]:
    """Return each corpus's "repeats" (lists of ids) and the ids "shared" with each other corpus."""
    song_ids = assign_song_ids(tracks)
    tracks_by_song = defaultdict(list)
    for track in tracks:
        tracks_by_song[song_ids[track.key]].append(track)
    duplicates: dict[str, dict[str, Any]] = {
        track.corpus: {"repeats": [], "shared": {}} for track in tracks
    }
    for song_tracks in tracks_by_song.values():
        ids_by_corpus = defaultdict(list)
        for track in song_tracks:
            ids_by_corpus[track.corpus].append(track.id)
        for name, track_ids in ids_by_corpus.items():
            has_excerpts = any(track.excerpt for track in song_tracks if track.corpus == name)
            if len(track_ids) > 1 and not has_excerpts:
                duplicates[name]["repeats"].append(track_ids)
            for other_name in sorted(ids_by_corpus.keys() - {name}):
                duplicates[name]["shared"].setdefault(other_name, []).extend(track_ids)
    return duplicates
