"""Parsing of time values, and errors that name their location."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from statistics import median

from data_adapters.errors import InputError

Source = Path | str  # a label file, or the name of labels in memory

JSON_SUFFIXES = (".jams", ".json", ".jsonl")
RANGE_SEPARATOR = re.compile(r" *(?:[-\u2013\u2014~]+>?|\u2192|to) *")
_TIMECODE = re.compile(r"\d+:\d\d:\d\d([:;][\d.]+)?")
_WHOLE_CLOCK_TIME = re.compile(r"\d+:\d\d:\d\d")
_BARS_AND_BEATS = re.compile(r"\d+([.|])\d\d?(\1\d+){1,2}")
_EXPORT_ADVICE = "Set the editor's time format to seconds, and export the labels again."
_MIN_AMBIGUOUS_STEP_S = 180  # 3 s when read as mm:ss:ff
_TIME = re.compile(
    r"(?:(?:(\d+):)?(\d+)[:m\uff1a](?=[0-5]?\d(?!\d)))?"
    r"([-+]?(?:\d*[.,]\d+|\d+\.?)(?:e[-+]?\d+)?) ?s?",
    re.IGNORECASE,
)


@lru_cache(maxsize=2**15)  # delimiter, header and layout detection each parse the same cells
def parse_time(cell: str) -> float | None:
    """Parse `83.5`, `83,5`, `1:23.5`, `1m23.5s` or `0:01:23.5` to seconds, or return None."""
    if len(cell) > 40 or not (match := _TIME.fullmatch(cell)):
        return None
    hours, minutes, seconds = match.groups()
    time_s = float(seconds.replace(",", "."))
    return round(3600 * int(hours or 0) + 60 * int(minutes) + time_s, 9) if minutes else time_s


def split_time_range(cell: str) -> list[str]:
    """Return the times in `0:44 - 1:10`, `44 to 70` or `[0:44]`, or `[cell]` for other text."""
    if cell[:1] not in "([*0123456789" or parse_time(cell) is not None:
        return [cell]
    times = RANGE_SEPARATOR.split(cell.strip("()[]*:") if ":" in cell else cell)
    return times if len(times) <= 2 and None not in map(parse_time, times) else [cell]


@lru_cache(maxsize=2**15)
def is_time_like(cell: str) -> bool:
    """Return whether `cell` is a time, a range of times, a timecode or a position in bars."""
    return parse_time(split_time_range(cell)[0]) is not None or bool(
        _TIMECODE.fullmatch(cell) or _BARS_AND_BEATS.fullmatch(cell)
    )


def format_location(source: Source, line_number: int) -> str:
    """Return "line 3" for a table, and "section 3" for JSON or for labels in memory."""
    is_table = isinstance(source, Path) and source.suffix.lower() not in JSON_SUFFIXES
    return f"{'line' if is_table else 'section'} {line_number}"


def build_row_error(source: Source, line_number: int, message: str) -> InputError:
    """Return an error whose `message` follows the file and the line."""
    return InputError(f"{source}, {format_location(source, line_number)}: {message}")


def require_time(source: Source, line_number: int, cell: str) -> float:
    """Return `parse_time(cell)`, or raise an `InputError` that names the format of `cell`."""
    if (time_s := parse_time(cell)) is not None:
        return time_s
    if _TIMECODE.fullmatch(cell):
        message = f"is a timecode, whose frame rate is unknown. {_EXPORT_ADVICE}"
    elif _BARS_AND_BEATS.fullmatch(cell):
        message = f"is in bars and beats, whose tempo is unknown. {_EXPORT_ADVICE}"
    else:
        message = (
            "is not a time. Write seconds (83.5) or minutes and seconds (1:23.5), in rows of "
            "start, end and label."
        )
    raise build_row_error(source, line_number, f"{cell[:40]!r} {message}")


def check_clock_format(source: Source, line_number: int, cells: Sequence[str]) -> None:
    """Reject times like `00:12:30` if they are also plausible as minutes, seconds and frames.

    Args:
        source: The file, for the message.
        line_number: The line of the first of `cells`.
        cells: The start and end times of all rows, in the file's order.
    """
    clock_cells = [cell for cell in cells if ":" in cell and _WHOLE_CLOCK_TIME.fullmatch(cell)]
    times_s = [require_time(source, line_number, cell) for cell in clock_cells]
    steps_s = [abs(later - earlier) for earlier, later in pairwise(times_s) if later != earlier]
    if steps_s and (step_s := median(steps_s)) >= _MIN_AMBIGUOUS_STEP_S:
        raise build_row_error(
            source,
            line_number,
            f"times such as {max(clock_cells)} can be h:mm:ss, with sections of about "
            f"{step_s / 60:.0f} minutes, or mm:ss:ff (minutes, seconds and frames), as in a cue "
            "list. Write seconds, or add a header such as start (h:mm:ss),label.",
        )
