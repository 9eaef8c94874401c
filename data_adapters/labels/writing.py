"""Serialization of an annotation to .lab, CSV, JSON or JAMS, which read back unchanged."""

import csv
import io
import json
import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from data_adapters.annotation import Annotation
from data_adapters.errors import InputError

UNKNOWN_LABEL = "unknown"


def list_intervals(
    annotation: Annotation, unknown_label: str = UNKNOWN_LABEL
) -> list[tuple[float, float, str]]:
    """List the annotated intervals between consecutive boundaries.

    Returns:
        The start and end in seconds, and the class or `unknown_label`, of each interval.
    """
    labels = {section.start_s: section.label for section in annotation.sections}
    times_s = annotation.boundaries_s
    return [
        (float(start_s), float(end_s), labels.get(start_s, unknown_label))
        for span in annotation.boundary_spans
        for start_s, end_s in pairwise(
            times_s[bisect_left(times_s, span.start_s) : bisect_right(times_s, span.end_s)]
        )
    ]


def format_as_lab(annotation: Annotation, unknown_label: str = UNKNOWN_LABEL) -> str:
    """Return tab-separated lines of start and end in seconds, and class or `unknown_label`."""
    intervals = list_intervals(annotation, unknown_label)
    return "".join(f"{start_s}\t{end_s}\t{label}\n" for start_s, end_s, label in intervals)


def format_as_csv(annotation: Annotation, unknown_label: str = UNKNOWN_LABEL) -> str:
    """Return CSV text with the columns `start_s`, `end_s` and `label`."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerows([("start_s", "end_s", "label"), *list_intervals(annotation, unknown_label)])
    return text.getvalue()


def format_as_json(annotation: Annotation, unknown_label: str = UNKNOWN_LABEL) -> str:
    """Return JSON with `sections` as in the analyzer's output. An open end is null."""
    sections = [
        {"start": start_s, "end": end_s if math.isfinite(end_s) else None, "label": label}
        for start_s, end_s, label in list_intervals(annotation, unknown_label)
    ]
    return json.dumps({"sections": sections}, indent=2) + "\n"


def format_as_jams(
    annotation: Annotation,
    duration_s: float | None = None,
    artist: str = "",
    title: str = "",
    unknown_label: str = UNKNOWN_LABEL,
) -> str:
    """Return a JAMS document with one annotation in the namespace `segment_open`.

    Args:
        annotation: The annotation to serialize.
        duration_s: The recording's duration in seconds. Defaults to the annotation's end.
        artist: The artist in the file metadata.
        title: The title in the file metadata.
        unknown_label: The label of a section without a class.
    """
    # The jams package is not used, because importing it adds over 1 s to every command.
    last_s = float(max(filter(math.isfinite, annotation.boundaries_s)))
    duration_s = float(duration_s or last_s)
    # A last section with an open end has a duration of 0.
    data = [
        {
            "time": start_s,
            "duration": min(end_s, last_s) - start_s,
            "value": label,
            "confidence": None,
        }
        for start_s, end_s, label in list_intervals(annotation, unknown_label)
    ]
    segments = {"namespace": "segment_open", "data": data, "annotation_metadata": {}, "sandbox": {}}
    metadata = {"artist": artist, "title": title, "duration": duration_s, "jams_version": "0.3.5"}
    document = {"file_metadata": metadata, "annotations": [segments], "sandbox": {}}
    return json.dumps(document, indent=2) + "\n"


def write_annotation(annotation: Annotation, path: Path) -> None:
    """Write `annotation` in the format given by the suffix of `path`.

    Raises:
        InputError: The suffix is not `.lab`, `.csv` or `.jams`.
    """
    formatters: dict[str, Callable[[Annotation], str]] = {
        ".lab": format_as_lab,
        ".csv": format_as_csv,
        ".jams": format_as_jams,
    }
    if path.suffix.lower() not in formatters:
        raise InputError(f"{path}: unsupported suffix. Use one of {', '.join(formatters)}.")
    path.write_text(formatters[path.suffix.lower()](annotation), encoding="utf-8")
