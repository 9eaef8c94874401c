"""Validation of one corpus against its recordings' durations, with summary statistics."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from data_adapters.annotation import CLASSES, Annotation
from data_adapters.corpora.corpus import Corpus
from data_adapters.corpora.registry import CORPORA
from data_adapters.errors import InputError
from data_adapters.labels.rows import OPEN_END_S, resolve_open_end
from data_adapters.labels.taxonomy import match_class_keyword
from data_adapters.track import Track

NO_RECORDING = "no recording"
_PARTIAL_LABELS = "partial labels"
DURATION_TOLERANCE_S = 3.0  # between two encodings of one recording
# Labels may end before the final decay. The larger of these two limits applies.
MAX_TAIL_S, MAX_TAIL_FRACTION = 15.0, 0.1


def check_corpus(
    corpus: Corpus, durations_s: Mapping[str, float | InputError]
) -> tuple[list[Track], dict[str, Any]]:
    """Select the tracks whose recording matches their labels.

    Args:
        corpus: The result of `read_corpus`.
        durations_s: By track key, the recording's duration in seconds, or the error that
            reading it raised.

    Returns:
        The usable tracks, with open ends resolved, and a JSON-serializable report whose fields
        docs/data.md describes.
    """
    usable_tracks, annotated_tracks = [], []
    excluded, warnings, unlabelled_tails_s = dict(corpus.excluded), {}, {}
    for track in corpus.tracks:
        duration_s = durations_s.get(track.key) if track.signal else None
        if duration_s is None or isinstance(duration_s, InputError):
            annotated_tracks.append(_resolve_open_ends(track, 0.0))
            excluded[track.id] = NO_RECORDING if duration_s is None else str(duration_s)
            continue
        track = _resolve_open_ends(track, duration_s)
        annotated_tracks.append(track)
        published_s = corpus.published_durations_s.get(track.id, 0.0)
        try:
            warning = _check_recording_duration(track, duration_s, published_s)
        except InputError as error:
            excluded[track.id] = str(error)
            continue
        usable_tracks.append(track)
        if warning == _PARTIAL_LABELS:
            unlabelled_tails_s[track.id] = round(duration_s - _get_labelled_end_s(track), 1)
        elif warning:
            warnings[track.id] = warning

    entry = CORPORA.get(corpus.name)
    return usable_tracks, {
        "title": entry.title if entry else corpus.name,
        "annotated": len(usable_tracks) + len(excluded),
        "usable": len(usable_tracks),
        "paper": entry.paper_song_count if entry else None,
        "hours": _sum_annotated_hours(usable_tracks),
        "annotated_hours": _sum_annotated_hours(annotated_tracks),
        "kinds": dict(Counter(map(_get_annotation_kind, annotated_tracks))),
        "class_share": _compute_class_fractions(annotated_tracks),
        "spellings": _list_spellings(corpus),
        "repairs": corpus.repairs,
        "warnings": warnings,
        "unlabelled_tails_s": unlabelled_tails_s,
        "left_out": excluded,
        "ignored": corpus.ignored,
    }


def _resolve_open_ends(track: Track, end_s: float) -> Track:
    if all(annotation.span.end_s != OPEN_END_S for annotation in track.annotations):
        return track
    annotations = tuple(resolve_open_end(annotation, end_s) for annotation in track.annotations)
    return replace(track, annotations=annotations)


def _check_recording_duration(track: Track, duration_s: float, published_s: float) -> str | None:
    """Return a warning for a small mismatch with the labels; raise `InputError` for a large one.

    `published_s` is the publisher's duration of the recording, or 0 if it is unknown.
    Partial labels that end early are no mismatch, and give `_PARTIAL_LABELS`.
    """
    end_s = _get_labelled_end_s(track)
    detail = f"the recording lasts {duration_s:.1f} s and its labels end at {end_s:.1f} s"
    if published_s:
        detail += f"; the publisher's recording lasts {published_s:.1f} s"
    mismatch = f"duration does not match the labels, which suggests a different edit: {detail}"
    if max(map(_get_music_end_s, track.annotations)) > duration_s + DURATION_TOLERANCE_S:
        raise InputError(mismatch + ("; are they in seconds?" if end_s > 20 * duration_s else ""))
    tail_s = duration_s - max(end_s, published_s)
    if track.excerpt or abs(tail_s) <= DURATION_TOLERANCE_S:
        return None
    if tail_s < 0:
        return detail
    is_full_song = track.corpus in CORPORA or all(map(_covers_full_song, track.annotations))
    if published_s or (is_full_song and tail_s > max(MAX_TAIL_S, MAX_TAIL_FRACTION * end_s)):
        raise InputError(mismatch)
    return f"{detail}: partial labels, or a different edit" if is_full_song else _PARTIAL_LABELS


def _get_labelled_end_s(track: Track) -> float:
    return max(annotation.span.end_s for annotation in track.annotations)


def _get_music_end_s(annotation: Annotation) -> float:
    """Return the end of the annotation in seconds, excluding a final silence."""
    last = annotation.sections[-1] if annotation.sections else None
    ends_in_silence = last and last.label == "silence" and last.end_s == annotation.span.end_s
    return annotation.boundaries_s[-2] if ends_in_silence else annotation.span.end_s


def _covers_full_song(annotation: Annotation) -> bool:
    """Return whether there are three or more sections, no gap, and a final outro or silence."""
    sections = annotation.sections
    has_ending = len(sections) > 2 and sections[-1].label in ("outro", "silence")
    return has_ending and len(annotation.boundary_spans) == 1


def _get_annotation_kind(track: Track) -> str:
    annotation = track.annotations[0]
    if track.excerpt:
        return "excerpt"
    if not annotation.sections:
        return "boundaries only"
    return "unbroken" if len(annotation.sections) == len(annotation.boundaries_s) - 1 else "partial"


def _sum_annotated_hours(tracks: Sequence[Track]) -> float:
    spans = (span for track in tracks for span in track.annotations[0].boundary_spans)
    return round(sum(end_s - start_s for start_s, end_s in spans) / 3600, 4)


def _compute_class_fractions(tracks: Sequence[Track]) -> dict[str, float]:
    """Return each class's fraction of the labelled time, averaging over a song's annotators."""
    durations_s = dict.fromkeys(CLASSES, 0.0)
    for track in tracks:
        for annotation in track.annotations:
            for start_s, end_s, label in annotation.sections:
                fraction_s = (end_s - start_s) / len(track.annotations)
                durations_s[label] = durations_s.get(label, 0.0) + fraction_s
    total_s = sum(durations_s.values()) or 1
    return {label: round(duration_s / total_s, 4) for label, duration_s in durations_s.items()}


def _list_spellings(corpus: Corpus) -> list[dict[str, Any]]:
    """List labels by descending count. `by_default` marks an "inst" without a known keyword."""
    return [
        {
            "spelling": spelling,
            "class": class_name,
            "count": count,
            "by_default": class_name == "inst" and match_class_keyword(spelling) is None,
        }
        for (spelling, class_name), count in sorted(
            corpus.spellings.items(), key=lambda item: (-item[1], item[0][0])
        )
    ]
