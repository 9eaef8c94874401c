"""Construction of a study's songs from recordings and label files."""

from collections.abc import Sequence
from pathlib import Path

from crowd.records import DEFAULT_BATCH, Song
from data_adapters.annotation import Annotation
from data_adapters.corpora.registry import read_corpus
from data_adapters.errors import InputError
from data_adapters.files import audio
from data_adapters.files.discovery import find_signals, pair_by_name, walk_files
from data_adapters.labels.rows import OPEN_END_S, resolve_open_end

ANNOTATOR_TOLERANCE_S = 1.0  # maximum distance between two annotators' times of one boundary


def build_song(title: str, annotations: Sequence[Annotation], **fields: object) -> Song:
    """Build a `Song` with the boundaries of `annotations` and any other `fields`.

    A boundary is added to `clear_s` if every annotator has it within `ANNOTATOR_TOLERANCE_S` and
    the section label, where known, changes there.
    """
    if not annotations:
        return Song.model_validate({"title": title, **fields})
    first, *others = annotations
    labels_before = {section.end_s: section.label for section in first.sections}
    labels_after = {section.start_s: section.label for section in first.sections}
    clear_s = [
        time_s
        for time_s in first.boundaries_s[1:-1]
        if (time_s not in labels_before or labels_before[time_s] != labels_after.get(time_s))
        and all(
            min(abs(time_s - other_s) for other_s in other.boundaries_s) <= ANNOTATOR_TOLERANCE_S
            for other in others
        )
    ]
    experts = [annotation.boundaries_s for annotation in annotations]
    return Song.model_validate({"title": title, "experts": experts, "clear_s": clear_s, **fields})


def discover_songs(
    directory: Path, label_directory: Path | None = None, batch_per_subdirectory: bool = False
) -> tuple[list[Song], list[str]]:
    """Find all recordings and label files, and pair them by name.

    Args:
        directory: Searched recursively for recordings.
        label_directory: Searched for label files. Defaults to `directory`.
        batch_per_subdirectory: Use each top-level subdirectory's name as its songs' batch.

    Returns:
        The songs that have a recording or labels, and a message for each unusable label file.

    Raises:
        InputError: One of the paths is not a directory.
    """
    directory, label_directory = directory.resolve(), (label_directory or directory).resolve()
    for required in (directory, label_directory):
        if not required.is_dir():
            raise InputError(f"{required}: is not a directory. Pass the directory of the songs.")
    audio_paths = (
        path for path in walk_files(directory) if path.suffix.lower() in audio.AUDIO_SUFFIXES
    )
    recordings = find_signals(audio_paths, directory, prefer_mel=False)
    corpus = read_corpus(label_directory.name, label_directory.parent)
    track_recordings = pair_by_name((track.id for track in corpus.tracks), recordings)
    names_by_path: dict[Path | None, str] = {path: name for name, path in recordings.items()}
    annotations_by_name: dict[str, Sequence[Annotation]] = dict.fromkeys(recordings, ())
    for track in corpus.tracks:
        recording = track_recordings.get(track.id) or track.signal
        annotations_by_name[names_by_path.get(recording, track.id)] = track.annotations
    songs = []
    for name, annotations in sorted(annotations_by_name.items()):
        path = recordings.get(name)
        end_s = audio.read_duration_s(path) if path else annotations[0].span.end_s
        if end_s == OPEN_END_S:
            corpus.excluded[name] = (
                f"{label_directory / name}: the last section has no end time. Add it."
            )
            continue
        title = name.removeprefix("audio/")
        has_batch = batch_per_subdirectory and "/" in title
        songs.append(
            build_song(
                name if title in annotations_by_name else title,
                [resolve_open_end(annotation, end_s) for annotation in annotations],
                batch=title.split("/")[0] if has_batch else DEFAULT_BATCH,
                duration_s=round(end_s, 3),
                audio=path and str(path),
            )
        )
    return songs, list(corpus.excluded.values())
