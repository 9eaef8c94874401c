"""Validation and repair of parsed label rows, and their conversion to an annotation."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise, zip_longest
from statistics import median
from typing import NamedTuple
from warnings import warn

from data_adapters.annotation import Annotation, Section, Span
from data_adapters.errors import InputError, InputWarning
from data_adapters.labels.taxonomy import (
    Taxonomy,
    get_cluster_label,
    is_end_label,
    is_identifier,
    match_class_keyword,
    match_class_synonym,
)
from data_adapters.labels.times import Source, build_row_error, format_location

MIN_SECTION_S = 0.0051  # a shorter section is a duplicated boundary
ROUNDING_TOLERANCE_S = 0.0501  # a smaller gap, overlap or negative duration is a rounding error
MAX_TIME_S = 86_400
OPEN_END_S = math.inf  # the end of a last section that extends to the end of its recording
_SECTION_END = re.compile(r"end of .*|.*[ _-]ends?", re.IGNORECASE)


class LabelRow(NamedTuple):
    """One row of a label file.

    Attributes:
        line_number: The line in the file, or the section number in JSON; from 1.
        start_s: The start in seconds.
        end_s: The end in seconds, or None if the section ends where the next row starts.
        label: The label as written.
    """

    line_number: int
    start_s: float
    end_s: float | None
    label: str


@dataclass
class ParsedSong:
    """The rows and metadata of one song, before validation.

    Attributes:
        rows_by_annotator: The rows of each annotator.
        artist: The artist, or "" if the file has none.
        title: The title, or "" if the file has none.
        error: The first error in this song's rows. It is deferred so that the other songs of a
            multi-song table remain usable.
        is_published: Whether the rows are from a published corpus. Its labels then get the
            paper's mapping, and otherwise the synonyms for users' files.
        is_unit_stated: Whether a header names the unit of the times.
        has_beat_column: Whether a header names a column of bars, beats or frames.
        classes: The classes of the model that wrote the file, if the file lists them.
    """

    rows_by_annotator: dict[str, list[LabelRow]] = field(default_factory=dict)
    artist: str = ""
    title: str = ""
    error: InputError | None = None
    is_published: bool = False
    is_unit_stated: bool = False
    has_beat_column: bool = False
    classes: tuple[str, ...] = ()


@dataclass
class ParseLog:
    """The repairs and label mappings that were applied to one song.

    Attributes:
        repairs: One message per repair, as "kind" or "kind: location".
        spellings: The number of sections for each pair of original label and class.
        warnings: Messages about the parts of a file that were not read.
    """

    repairs: list[str] = field(default_factory=list)
    spellings: Counter[tuple[str, str | None]] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)

    def emit_warnings(self, source: Source) -> None:
        """Issue an `InputWarning` for each of `warnings`, and one for the unknown labels."""
        counts = dict(self.count_unknown_labels())
        unknown = [f"{source}: these labels give boundaries but no class: {counts}"] * bool(counts)
        for message in self.warnings + unknown:
            warn(message, InputWarning, stacklevel=3)

    def count_unknown_labels(self) -> Counter[str]:
        """Return the number of sections with each word that has no class. Letters are no words."""
        return Counter(
            {
                label: count
                for (label, class_name), count in self.spellings.items()
                if not (class_name or is_identifier(label) or label.lower() == "silence")
            }
        )


def build_song_annotations(
    source: Source,
    song: ParsedSong,
    taxonomy: Taxonomy,
    log: ParseLog,
    end_s: float | None = None,
    corpus_mappings: Mapping[str, str] = {},
) -> tuple[Annotation, ...]:
    """Validate, repair and classify the rows of each annotator of `song`.

    Args:
        source: The label file, for messages.
        song: Its rows, in any order.
        taxonomy: The classes and the user's mappings.
        log: Receives the repairs and the label counts.
        end_s: The end in seconds of a last section that has none. If None, that is an error.
        corpus_mappings: A published corpus's own classes by label.

    Raises:
        InputError: `song.error` is set, the times are invalid, the rows are not sections,
            sections overlap, or there is none.
    """
    if song.error:
        raise song.error
    annotations = []
    for rows in song.rows_by_annotator.values():
        _check_times(source, rows, song.is_unit_stated)
        sorted_rows = sorted(rows, key=lambda row: row.start_s)
        if sorted_rows != rows:
            log.repairs.append("sorted rows that were out of order")
        if not song.is_published:
            if not isinstance(source, str):
                _check_row_density(source, sorted_rows, song.has_beat_column)
            sorted_rows = _convert_point_labels(source, _rename_outer_sections(sorted_rows))
        numbered_sections = _resolve_end_times(source, sorted_rows, log, end_s)
        if not (sections := _repair_sections(source, numbered_sections, log)):
            raise InputError(f"{source}: no section found. Write rows of start, end and label.")
        defaults = corpus_mappings if song.is_published else None
        annotations.append(_classify_sections(sections, taxonomy, defaults, log))
    return tuple(annotations)


def _classify_sections(
    sections: list[Section], taxonomy: Taxonomy, defaults: Mapping[str, str] | None, log: ParseLog
) -> Annotation:
    labels = [section.label for section in sections]
    classes = taxonomy.classify_labels(labels, defaults)
    log.spellings.update(zip(labels, classes, strict=True))
    classified, unclassified = [], []
    for (start_s, stop_s, label), class_name in zip(sections, classes, strict=True):
        if class_name:
            classified.append(Section(start_s, stop_s, class_name))
        elif cluster_label := get_cluster_label(label):
            unclassified.append(Section(start_s, stop_s, cluster_label))
    annotation = Annotation.from_sections(sections)
    return replace(annotation, sections=tuple(classified), unclassified=tuple(unclassified))


def resolve_open_end(annotation: Annotation, end_s: float) -> Annotation:
    """Replace an end of `OPEN_END_S` with `end_s`, in seconds.

    The last section is dropped if it starts at or after `end_s`. An annotation with a finite end
    is returned unchanged.
    """
    if annotation.span.end_s != OPEN_END_S:
        return annotation
    last_start_s = annotation.boundaries_s[-2]
    end_s = end_s if end_s > last_start_s + MIN_SECTION_S else last_start_s
    sections, unclassified = (
        tuple(s._replace(end_s=min(s.end_s, end_s)) for s in group if s.start_s < end_s)
        for group in (annotation.sections, annotation.unclassified)
    )
    return Annotation(
        sections,
        tuple(sorted({*annotation.boundaries_s[:-1], end_s})),
        (*annotation.boundary_spans[:-1], Span(annotation.boundary_spans[-1].start_s, end_s)),
        unclassified,
    )


def _log_repair(log: ParseLog, kind: str, source: Source, line_number: int) -> None:
    log.repairs.append(f"{kind}: {format_location(source, line_number)}")


def _check_times(source: Source, rows: Sequence[LabelRow], is_unit_stated: bool) -> None:
    """Reject negative times, and times too large for seconds: over an hour and 5 minutes a row."""
    for row in rows:
        if not (
            row.start_s >= -ROUNDING_TOLERANCE_S and math.isfinite(row.start_s + (row.end_s or 0))
        ):
            message = "times must be finite seconds from 0. Correct the row."
            raise build_row_error(source, row.line_number, message)
    time_s, line_number = max(
        ((max(row.start_s, row.end_s or 0), row.line_number) for row in rows), default=(0, 0)
    )
    if time_s > min(MAX_TIME_S, math.inf if is_unit_stated else max(3600, 300 * len(rows))):
        raise build_row_error(
            source,
            line_number,
            f"{time_s:.10g} is too large for a time in seconds; it is probably a mistake, or in "
            "milliseconds or samples. Write seconds, or specify the unit in a header such as "
            "start_ms,end_ms,label.",
        )


def _check_row_density(source: Source, rows: Sequence[LabelRow], has_beat_column: bool) -> None:
    """Reject rows that are too short for sections.

    These are a few rows 50 ms apart, or many that are as short as beats, or as short as bars with
    repeated labels.
    """
    pairs = [(a, b) for a, b in pairwise(rows) if b.start_s > a.start_s]
    if len(pairs) < 2:
        return
    step_s = median(b.start_s - a.start_s for a, b in pairs)
    if step_s < ROUNDING_TOLERANCE_S and rows[-1].start_s < 1:
        raise InputError(
            f"{source}: its rows are {step_s:.2g} s apart, so the times may be fractions of a "
            "day, or have thousands separators. Write plain seconds."
        )
    if len(pairs) < 16:
        return
    repeat_count = sum(a.label == b.label and bool(get_cluster_label(a.label)) for a, b in pairs)
    is_grid = has_beat_column or repeat_count > 0.7 * len(pairs)
    if step_s < (4.1 if is_grid else 1.0):
        raise InputError(
            f"{source}: its {len(rows)} rows are {step_s:.2g} s apart, so they are a grid of "
            "beats, bars or frames and not sections, or their times are not in seconds. Keep one "
            "row for each section."
        )


def _is_point(row: LabelRow) -> bool:
    return row.end_s is None or abs(row.end_s - row.start_s) <= ROUNDING_TOLERANCE_S


def _rename_outer_sections(rows: list[LabelRow]) -> list[LabelRow]:
    """Treat an "end" that has a duration as an outro, or as silence if a "start" precedes it.

    The second pair is how all-in-one labels leading and trailing silence. A point such as "end of
    chorus" after a chorus is an "end".
    """
    has_start = bool(rows) and rows[0].label == "start"
    renamed: list[LabelRow] = []
    for row in rows:
        if has_start and row is rows[0] and (row.end_s or is_end_label(rows[-1].label)):
            row = row._replace(label="silence")
        elif is_end_label(row.label) and not _is_point(row):
            row = row._replace(label="silence" if has_start else "outro")
        elif _is_point(row) and renamed and _SECTION_END.fullmatch(row.label):
            class_name = match_class_synonym(row.label)
            if class_name and class_name == match_class_synonym(renamed[-1].label):
                row = row._replace(label="end")
        renamed.append(row)
    return renamed


def _convert_point_labels(source: Source, rows: list[LabelRow]) -> list[LabelRow]:
    """Let a row of zero duration outside all regions, as Audacity writes it, start a section."""
    points = {
        row
        for row in rows
        if row.end_s is not None and abs(row.end_s - row.start_s) < MIN_SECTION_S
    }
    if not points:
        return rows
    converted, region = [], None
    for row in sorted(rows, key=lambda row: row.start_s - MIN_SECTION_S * (row not in points)):
        if row not in points:
            region = row if row.end_s is not None else region
        elif region is None or row.start_s >= (region.end_s or 0) - ROUNDING_TOLERANCE_S:
            row = row._replace(end_s=None)
        elif row.start_s > region.start_s + ROUNDING_TOLERANCE_S and match_class_synonym(row.label):
            raise build_row_error(
                source,
                row.line_number,
                f"the point {row.label[:40]!r} is inside the section from {region.start_s:g} to "
                f"{region.end_s:g}, so it can start a section or be a note. Split the section, or "
                "remove the point.",
            )
        converted.append(row)
    return sorted(
        converted, key=lambda row: (row.start_s, row.end_s is not None and not _is_point(row))
    )


def _resolve_end_times(
    source: Source, rows: Sequence[LabelRow], log: ParseLog, recording_end_s: float | None
) -> list[tuple[int, Section]]:
    """Return the line number and section of each sorted row, without the end markers."""
    sections = []
    follows_end_marker = False
    for row, next_row in zip_longest(rows, rows[1:]):
        if is_end_label(row.label):
            if follows_end_marker or (row.end_s or 0) > row.start_s:
                _log_repair(log, "ignored the time after an end", source, row.line_number)
            follows_end_marker = True
            continue
        follows_end_marker = False
        if row.end_s is not None:
            end_s = row.end_s
        elif next_row:
            end_s = next_row.start_s
        elif not row.label or match_class_keyword(row.label) == "silence":
            if row.label:
                _log_repair(log, "used a final silence as the end", source, row.line_number)
            continue
        elif recording_end_s is not None:
            kind = "extended the last section to the recording's end"
            _log_repair(log, kind, source, row.line_number)
            end_s = max(recording_end_s, row.start_s)
        else:
            raise build_row_error(
                source,
                row.line_number,
                f"the last section, {row.label[:40]!r}, has no end. Add a row with its end time "
                "and the label end.",
            )
        sections.append((row.line_number, Section(row.start_s, end_s, row.label)))
    return sections


def _repair_sections(
    source: Source, numbered_sections: Sequence[tuple[int, Section]], log: ParseLog
) -> list[Section]:
    """Drop empty and duplicate sections, and close gaps and overlaps caused by rounding."""
    sections: list[Section] = []
    for line_number, (start_s, end_s, label) in numbered_sections:
        if end_s < start_s - ROUNDING_TOLERANCE_S:
            raise build_row_error(
                source,
                line_number,
                f"the section ends ({end_s:g}) "
                f"before it starts ({start_s:g}). Write the start, then the end, in seconds.",
            )
        if end_s - start_s < MIN_SECTION_S:
            sign = "negative" if end_s < start_s else "zero"
            _log_repair(log, f"dropped a section of {sign} duration", source, line_number)
            continue
        previous = sections[-1] if sections else None
        if previous is None:
            start_s = 0.0 if start_s < MIN_SECTION_S else start_s
        elif previous == (start_s, end_s, label):
            _log_repair(log, "dropped a duplicate row", source, line_number)
            continue
        elif (gap_s := start_s - previous.end_s) < -ROUNDING_TOLERANCE_S or (
            start_s <= previous.start_s
        ):
            raise build_row_error(
                source,
                line_number,
                f"the section that starts at "
                f"{start_s:g} overlaps the one from {previous.start_s:g} to {previous.end_s:g}. "
                "Keep one level of sections per file.",
            )
        elif gap_s and gap_s <= ROUNDING_TOLERANCE_S:
            if abs(gap_s) > 1e-6:
                _log_repair(log, "merged boundaries that differ by rounding", source, line_number)
            sections[-1] = Section(previous.start_s, start_s, previous.label)
        sections.append(Section(start_s, end_s, label))
    if len(sections) > 1 and sections[-1].end_s - sections[-2].end_s <= ROUNDING_TOLERANCE_S:
        log.repairs.append("merged two ends that differ by rounding")
        sections[-2:] = [sections[-2]._replace(end_s=sections[-1].end_s)]
    return sections
