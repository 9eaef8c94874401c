"""Parsing of tables without a known header, whose layout is inferred from the times."""

import re
from collections.abc import Sequence
from itertools import dropwhile, pairwise, takewhile
from statistics import mode
from typing import NamedTuple

from data_adapters.labels.headers import UNSUPPORTED_UNIT, TableLine
from data_adapters.labels.rows import ROUNDING_TOLERANCE_S, LabelRow, ParsedSong
from data_adapters.labels.taxonomy import is_end_label, is_identifier, match_class_synonym
from data_adapters.labels.times import (
    RANGE_SEPARATOR,
    Source,
    build_row_error,
    check_clock_format,
    is_time_like,
    parse_time,
    require_time,
    split_time_range,
)

_HEADER_ADVICE = "Add a header such as start,end,label or start,duration,label."
_BULLET = re.compile(r"[^\w?]+")
_UNIT = rf"(ms|msec|milliseconds|min|minutes|mm|{UNSUPPORTED_UNIT.pattern})\b"
_UNIT_IN_TITLE = re.compile(
    r"(?:[(\[_]|\bin )(ms|msec|milliseconds|min|minutes|samples|frames|bars|beats)\b", re.IGNORECASE
)
# As in "0.2 min Verse", "Verse 16 bars", "Bar 9 Verse" and "Verse bars 9 24".
_UNIT_IN_ROW = re.compile(
    rf"(?:[\d., ]+|\D+[\d., ]+|\D+ (?=\S+[\d., ]+$)|(?=\S+ \d)){_UNIT}", re.IGNORECASE
)
# The number of numeric columns in each layout. "value" and "region" are Sonic Visualiser's: a
# start and a value, without and with a duration.
_WIDTH_BY_LAYOUT = {"points": 1, "end": 2, "duration": 2, "value": 2, "region": 3}


class _Line(NamedTuple):
    number: int
    cells: list[str]  # the nonempty cells, with the times first
    times: list[float]  # the values of the leading cells that are numbers


def parse_headerless_table(
    source: Source, lines: Sequence[TableLine], delimiter: str
) -> ParsedSong:
    """Parse rows of times and a label, in either order. Title lines are skipped.

    Args:
        source: The file, for messages.
        lines: The cells of each line.
        delimiter: With " ", the cells of a label are its words, and otherwise separate columns.

    Raises:
        InputError: A row has no valid time, or the layout is ambiguous.
    """
    titles, data = _split_title_lines(source, _order_cells(source, lines))
    if not data:
        return ParsedSong({"": []})
    data = _move_trailing_ends(_remove_row_numbers(data))
    check_clock_format(source, data[0].number, [c for line in data for c in line.cells[:2]])
    layout = _infer_layout(source, data, titles[-1].cells if titles and delimiter != " " else [])
    if layout == "points":
        _check_point_order(source, data)
    rows, starts_s = [], {line.times[0] for line in data}
    for number, cells, times in data:
        end_s, width = None, _WIDTH_BY_LAYOUT[layout]
        if layout == "value" or (len(times) == 1 and is_end_label(cells[-1])):
            width = min(width, len(times))
        elif layout == "points":
            # A row among points can state its end too.
            word, _, rest = " ".join(cells[1:]).partition(" ")
            if rest and (time_s := parse_time(word)) is not None and time_s > times[0]:
                if ":" not in word and time_s not in starts_s:
                    message = f"{word} can be an end or a part of the label. {_HEADER_ADVICE}"
                    raise build_row_error(source, number, message)
                end_s = time_s
                cells, width = (cells, 2) if times[1:] else ([rest], 0)
        elif not is_open_end(cell := [*cells, "", ""][width - 1]):
            time_s = require_time(source, number, cell)
            end_s = time_s if layout == "end" else round(times[0] + time_s, 9)
        rows.append(LabelRow(number, times[0], end_s, _select_label(cells[width:], delimiter)))
    return ParsedSong({"": rows})


def is_open_end(cell: str) -> bool:
    """Return whether `cell`, in place of an end time, means the end of the recording."""
    return cell.lower() in ("inf", "end")


def is_counter(values: Sequence[float | None]) -> bool:
    """Return whether there are several `values`, and they count up from 0 or 1."""
    return len(values) > 1 and any(list(values) == [*range(n, n + len(values))] for n in (0, 1))


def infer_end_role(rows: Sequence[Sequence[float]], index: int = 1) -> str | None:
    """Return "end" or "duration" if, with that meaning, column `index` mostly gives the next start.

    Args:
        rows: The numbers of each row, with the start first.
        index: The column to interpret.
    """
    pairs = list(pairwise(sorted(rows, key=lambda row: row[0])))
    for role, factor in (("end", 0), ("duration", 1)):
        errors_s = [abs(factor * row[0] + row[index] - next_row[0]) for row, next_row in pairs]
        if 2 * sum(error_s <= ROUNDING_TOLERANCE_S for error_s in errors_s) > len(pairs):
            return role
    return None


def _build_line(number: int, cells: list[str]) -> _Line:
    times = []
    for cell in cells:
        if (time_s := parse_time(cell)) is None:
            break
        times.append(time_s)
    return _Line(number, cells, times)


def _split_ranges(cells: Sequence[str]) -> list[str]:
    """Return the cells with each range as two, and without empty cells, bullets and dashes."""
    result: list[str] = []
    for cell in cells:
        if parse_time(cell) is not None:
            result.append(cell)
        elif cell and not (RANGE_SEPARATOR if result else _BULLET).fullmatch(cell):
            result += split_time_range(cell)
    return result


def _order_cells(source: Source, lines: Sequence[TableLine]) -> list[_Line]:
    """Return the nonempty lines with their times first."""
    rows = [(number, split) for number, cells in lines if (split := _split_ranges(cells))]
    if rows and all(_UNIT_IN_ROW.match(" ".join(cells)[:200]) for _, cells in rows[-3:]):
        message = "the numbers have a unit other than seconds. Write times in seconds."
        raise build_row_error(source, rows[-1][0], message)
    # In a numbered list such as "1. Intro 0:00", the first cell is no time.
    items = {n: c for n, c in rows if c[2:] and is_time_like(c[-1]) and not is_time_like(c[1])}
    if is_counter([parse_time(cells[0]) for cells in items.values()]):
        rows = [(number, cells[1:] if number in items else cells) for number, cells in rows]
    label_first_rows = [
        cells for _, cells in rows if not is_time_like(cells[0]) and is_time_like(cells[-1])
    ]
    if len(label_first_rows) > sum(is_time_like(cells[0]) for _, cells in rows):
        # The fewest trailing numbers, because a label can end in one too.
        counts = list(map(_count_trailing_times, label_first_rows))
        width = min(2, mode(counts), *(count for count in counts[1:-1]))
        rows = [(number, _move_times_first(cells, width)) for number, cells in rows]

    return [_build_line(*row) for row in rows]


def _is_unknown_word(line: _Line) -> bool:
    label = " ".join(line.cells[len(line.times) :])
    return not (match_class_synonym(label) or is_identifier(label))


def _split_title_lines(source: Source, lines: list[_Line]) -> tuple[list[_Line], list[_Line]]:
    """Return the lines before the data, and the data, each of which must start with a time."""
    timed = [line for line in lines if line.times]

    def is_numbered_title(line: _Line) -> bool:
        """Return whether `line` is like "99 Luftballons", and has another form than the data."""
        return (len(line.times) == 1 and _is_unknown_word(line) and len(timed) > 2) and (
            all(other.times[1:] and other.cells[2:] for other in timed[-2:])
            or (
                ":" not in line.cells[0]
                and any(":" in other.cells[0] and other.times < line.times for other in timed[:9])
            )
        )

    data_start = next(dropwhile(is_numbered_title, timed), None)
    index = lines.index(data_start) if data_start else len(lines)
    for number, cells, times in lines[:index]:
        text = " ".join(cells)
        end_s = parse_time(cells[1]) if cells[2:] else None
        is_malformed_row = (
            re.fullmatch(r"[\d.,:|-]+", cells[0])
            or (end_s is not None and (not data_start or end_s == data_start.times[0]))
            or (end_s is not None and is_identifier(" ".join(cells[2:])))
            or (match_class_synonym(text) and re.search(r"\d", text) and len(text.split()) < 6)
            or match_class_synonym(cells[-1]) == cells[-1].lower()
        )
        if is_malformed_row and not times:
            require_time(source, number, cells[0])
        if match := _UNIT_IN_TITLE.search(text):
            message = f"times seem to be in {match[1]}, but no heading is known. Write seconds, or "
            raise build_row_error(source, number, message + "a header such as start_ms,label.")
    for line in lines[index:]:
        if not line.times:
            require_time(source, line.number, line.cells[0])
    return lines[:index], lines[index:]


def _check_point_order(source: Source, lines: Sequence[_Line]) -> None:
    """Reject start times that are out of order if sorting them is not the only reading."""
    starts_s = [line.times[0] for line in lines]
    has_outer_row = min(starts_s) <= 2 or any(is_end_label(line.cells[-1]) for line in lines)
    for index, (previous, line) in enumerate(pairwise(lines)):
        if line.times[0] >= previous.times[0]:
            continue
        if ":" in previous.cells[0] and re.fullmatch(r"[1-9]\.[0-5]\d", line.cells[0]):
            message = f"{line.cells[0]} can be seconds or minutes.seconds. Write it with a colon."
        elif (
            _is_unknown_word(previous)
            and not (index or _is_unknown_word(line))
            and starts_s[1:] == sorted(starts_s[1:])
        ):
            line, message = previous, "this can be a title or a section. Remove it, or sort it."
        elif line.cells[1:] and not has_outer_row:
            message = "the numbers can be unsorted starts or lengths. Write starts, in order."
        else:
            continue
        raise build_row_error(source, line.number, message)


def _count_trailing_times(cells: list[str]) -> int:
    """Count the times at the end of `cells`. In "Verse 1 0:12", the 1 is none."""
    times = list(takewhile(is_time_like, reversed(cells)))
    is_label_number = times[1:] and ":" in times[0] and re.fullmatch("[1-9]", times[-1])
    return len(times) - bool(is_label_number)


def _move_times_first(cells: list[str], width: int) -> list[str]:
    count = min(width, _count_trailing_times(cells))
    return cells[-count:] + cells[:-count] if count else cells


def _remove_row_numbers(lines: list[_Line]) -> list[_Line]:
    rows = [line.times for line in lines]
    is_numbered = min(map(len, rows)) > 1 and is_counter([row[0] for row in rows])
    if is_numbered and len(rows) + len(rows[0]) > 4 and infer_end_role(rows) is None:
        return [_Line(number, cells[1:], times[1:]) for number, cells, times in lines]
    return lines


def _move_trailing_ends(lines: list[_Line]) -> list[_Line]:
    """Convert rows of start, label and end, or duration, to rows with the times first."""
    if any(len(line.times) > 1 or len(line.cells) < 3 for line in lines):
        return lines
    moved = [_build_line(n, [cells[0], cells[-1], *cells[1:-1]]) for n, cells, _ in lines]
    rows = [line.times for line in moved]
    if min(map(len, rows)) > 1 and (infer_end_role(rows) or all(r[1] > r[0] + 2 for r in rows)):
        return moved
    return lines


def _infer_layout(source: Source, lines: Sequence[_Line], header: Sequence[str]) -> str:
    """Return the layout in which most sections end where the next starts, or else that of `.lab`.

    `header` is the line above the data. If it has unknown names, `.lab` cannot be assumed.
    """
    rows = [line.times for line in lines if len(line.times) > 1]
    has_header = len(header) == len(lines[0].cells) > 1
    if 2 * len(rows) < len(lines):
        starts = [line.times[0] for line in lines]
        if has_header and min(starts) == 1 and all(line.cells[0].isdigit() for line in lines):
            message = f"{header[0]!r} can be in seconds or in bars. If seconds, name it start."
            raise build_row_error(source, lines[0].number, message)
        return "points"
    if all(len(row) > 3 for row in rows):
        message = "too many numbers to identify the time columns. Use decimal points."
        raise build_row_error(source, lines[0].number, f"{message} {_HEADER_ADVICE}")
    if role := infer_end_role(rows):
        return role
    has_values = all(row[1] <= len(rows) for row in rows)
    has_ends = 2 * sum(row[1] >= row[0] for row in rows) > len(rows)
    if all(len(row) == 3 for row in rows) and (
        infer_end_role(rows, 2) == "duration"
        or (has_values and all(row[2] > row[1] + 2 for row in rows))
        or not (has_ends or has_header)
    ):
        return "region"
    if has_ends and not has_header:
        return "end"
    if has_values or all(len(line.cells) == 2 for line in lines):
        return "value"
    if has_header and any(row[0] for row in rows):
        message = f"{header[1]!r} can be an end or a duration. {_HEADER_ADVICE}"
        raise build_row_error(source, lines[0].number, message)
    return "end"


def _select_label(cells: list[str], delimiter: str) -> str:
    """Join the words of a label, or select its column: the first that names a class, if any."""
    if delimiter != " ":
        return next(filter(match_class_synonym, cells), cells[0] if cells else "")
    # Trailing decimal numbers, such as confidences, are not part of the label.
    while cells[1:] and re.fullmatch(r"\d+[.,]\d+", cells[-1]):
        cells = cells[:-1]
    return " ".join(cells).rstrip(":")
