"""Conversion of labels in memory to the rows that a label file would give."""

from collections.abc import Iterable, Mapping
from typing import Any

from data_adapters.annotation import CLASSES, Annotation
from data_adapters.errors import InputError
from data_adapters.labels.json_formats import parse_section_list
from data_adapters.labels.rows import OPEN_END_S, LabelRow, ParsedSong
from data_adapters.labels.times import build_row_error
from data_adapters.labels.writing import list_intervals


def parse_object(name: str, labels: Any) -> ParsedSong:
    """Parse one song's labels.

    Args:
        name: The name of `labels` in messages.
        labels: An `Annotation`; rows of start and end in seconds and a label; dictionaries with
            such keys; or the intervals and labels that mir_eval's loaders return.

    Raises:
        InputError: `labels` is none of these.
    """
    if isinstance(labels, Annotation):
        cluster_labels = {section.start_s: section.label for section in labels.unclassified}
        rows = [
            (start_s, end_s, label or cluster_labels.get(start_s, ""))
            for start_s, end_s, label in list_intervals(labels, unknown_label="")
        ]
        song = parse_object(name, rows)
        if own_classes := {section.label for section in labels.sections} - set(CLASSES):
            song.classes = (*CLASSES, *sorted(own_classes))
        return song
    if not isinstance(labels, Iterable):
        raise InputError(
            f"{name} has the type {type(labels).__name__}. Pass a path, an Analysis, the result of "
            "read_labels, a list of (start, end, label), or a dict of these by song."
        )
    items = list(labels)
    if items and all(isinstance(item, Mapping) for item in items):
        first, *others = parse_section_list(name, items).values()
        if others:
            raise InputError(f"{name} contains several songs. Pass a dict of labels by song.")
        return first
    if len(items) == 2 and getattr(items[0], "ndim", 0) == 2 and len(items[0]) == len(items[1]):
        items = [(*interval, label) for interval, label in zip(*items, strict=True)]
    rows_by_annotator = {"": [_parse_row(name, *numbered) for numbered in enumerate(items, 1)]}
    return ParsedSong(rows_by_annotator, is_unit_stated=True)


def _parse_row(name: str, number: int, item: Any) -> LabelRow:
    try:
        start, end, *rest = [] if isinstance(item, str) else item
        start_s, end_s = float(start), float(end)
    except (TypeError, ValueError):
        message = f"{item!r:.60} is not (start, end, label), with times in seconds."
        raise build_row_error(name, number, message) from None
    label = "" if not rest or rest[0] is None else str(rest[0]).strip()
    return LabelRow(number, start_s, None if end_s == OPEN_END_S else end_s, label)
