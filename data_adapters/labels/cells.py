"""Reading of delimited text files and Excel workbooks as lines of cells."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from data_adapters.errors import InputError
from data_adapters.files.delimiters import detect_delimiter
from data_adapters.files.text import check_file_size, open_binary
from data_adapters.labels.headers import TableLine, find_header, parse_header
from data_adapters.labels.times import is_time_like, parse_time

MAX_ROW_COUNT = 200_000
_NON_DECIMAL_COMMA = re.compile(r"\d,\D|\D,\d|, \d")
# A comment (but not #REF! or #N/A), Audacity's frequency row, or Excel's `sep=` directive.
_NON_DATA_LINE = re.compile(r"#(?![A-Z/0]+[!?]|N/A)|\\(\s|$)|sep=")
# A number that a delimiter did not split off, which shows that the delimiter is another one.
_DELIMITED_NUMBER = re.compile(r"\d[,;|\t]|[,;|\t]\d|,$")
# As in "# start", "Start time" and "End (ms)".
_SPACE_IN_HEADING = re.compile(r"(?<=^#) | (?=time\b|\([a-z:.]+\))", re.IGNORECASE)
# As in "[0:12]Verse", "0:12-Verse" and "Verse.....0:12".
_TIME_JOINER = re.compile(r"(:\d\d(?:\.\d+)?[\])]?)(?:-|(?<=[\])]))(?=[^\W\d])|\.{3,}")
_EXCEL_MAX_ROW_COUNT = 2**20


def split_table(path: Path, text: str) -> tuple[list[TableLine], str]:
    """Split the `text` of the file `path` at the delimiter that gives the most valid lines.

    Returns:
        The stripped cells of each line, without empty lines, comments, totals and Audacity's
        frequency rows; and the delimiter.

    Raises:
        InputError: The text exceeds a size limit.
    """
    text_lines = text.rstrip().split("\n")
    _check_row_count(path, len(text_lines))
    sample = list(islice(filter(str.strip, text_lines), 60))
    # A comma has a lower priority than a space, unless it cannot be a decimal separator.
    has_commas = "," in text and 2 * sum(map(bool, map(_NON_DECIMAL_COMMA.search, sample))) >= sum(
        any(map(str.isdigit, line)) for line in sample
    )
    candidates = "\t;|, " if has_commas else "\t;| ,"
    split_sample = cache(lambda delimiter: _split_lines(path, sample, delimiter))
    delimiter = detect_delimiter(
        sample, candidates, " ", lambda d: _count_valid_lines(split_sample(d), d)
    )
    if sample == text_lines:
        return split_sample(delimiter), delimiter
    return _split_lines(path, text_lines, delimiter), delimiter


def _check_row_count(path: Path, row_count: int) -> None:
    if row_count > MAX_ROW_COUNT:
        raise InputError(f"{path}: exceeds the limit of {MAX_ROW_COUNT:,} rows. Split the file.")


def _split_lines(path: Path, text_lines: Sequence[str], delimiter: str) -> list[TableLine]:
    if delimiter == " ":
        text_lines = [" ".join(_TIME_JOINER.sub(r"\1 ", text).split()) for text in text_lines]
        text_lines = [t if t[:1].isdigit() else _SPACE_IN_HEADING.sub("_", t) for t in text_lines]
    options: dict[str, Any] = {"delimiter": delimiter, "skipinitialspace": True}
    try:
        reader = csv.reader((text + "\n" for text in text_lines), strict=True, **options)
        lines = [(reader.line_num, cells) for cells in reader]
    except csv.Error:
        # Parse each line separately, so that an unbalanced quote affects only its own line.
        lines = []
        for line_number, text in enumerate(text_lines, 1):
            if len(text) > csv.field_size_limit():
                raise InputError(
                    f"{path}, line {line_number}: too long for a row of labels."
                ) from None
            lines.append((line_number, next(csv.reader([text], **options), [])))
    return _filter_data_lines(lines, delimiter)


def read_workbook(path: Path) -> list[TableLine]:
    """Return the lines of an `.xlsx` file's only sheet with data, filtered as in `split_table`.

    Raises:
        InputError: The workbook is invalid, exceeds a size limit, or has several such sheets.
    """
    import openpyxl  # deferred: the import takes 0.5 s

    with open_binary(path) as file:
        check_file_size(path, path.stat().st_size)
        content = io.BytesIO(file.read())
    try:
        with zipfile.ZipFile(content) as archive:
            check_file_size(path, sum(member.file_size for member in archive.infolist()))
        workbook = openpyxl.load_workbook(content, read_only=True, data_only=True)
        sheets = [rows for sheet in workbook.worksheets if (rows := _read_nonempty_rows(sheet))]
    except InputError:
        raise
    except Exception as error:  # openpyxl has no specific exception for a corrupt file
        raise InputError(f"{path}: not a valid workbook ({error!r:.80}). Save it as CSV.") from None
    if len(sheets) != 1:
        raise InputError(f"{path}: {len(sheets)} sheets contain data. Keep the labels on one.")
    _check_row_count(path, len(sheets[0]))
    return _filter_data_lines(
        (number, [_format_cell(path, number, cell) for cell in row]) for number, row in sheets[0]
    )


def _read_nonempty_rows(sheet: Any) -> list[tuple[int, tuple]]:
    rows = islice(sheet.iter_rows(max_col=50, values_only=True), _EXCEL_MAX_ROW_COUNT)
    return [(number, row) for number, row in enumerate(rows, 1) if row.count(None) < len(row)]


def _format_cell(path: Path, line_number: int, cell: object) -> str:
    text = "" if cell is None else str(cell)
    if not isinstance(cell, str) and re.match(r"\d+ days?,|(?!0?0:)\d+:\d\d:00$", text):
        raise InputError(
            f"{path}, line {line_number}: the spreadsheet stored {text} as hours and minutes. "
            "Write times in seconds, or format the column as text."
        )
    return text


def _filter_data_lines(lines: Iterable[TableLine], delimiter: str = "") -> list[TableLine]:
    data_lines = []
    for line_number, raw_cells in lines:
        cells = [cell.strip().lstrip("\ufeff") for cell in raw_cells]
        nonempty = list(filter(None, cells))
        if not "".join(nonempty).strip("-=_:") or (  # empty, or a horizontal rule
            _NON_DATA_LINE.match(nonempty[0]) and "start" not in parse_header(cells, delimiter)
        ):
            continue
        if nonempty[0].lower() != "total" or None in map(parse_time, nonempty[1:]):
            data_lines.append((line_number, cells))
    return data_lines


def _count_valid_lines(lines: Sequence[TableLine], delimiter: str) -> int:
    """Count the lines that start with a time, end with one, or match the header: the most."""
    rows = [list(filter(None, cells)) for _, cells in lines]
    other_rows = [cells for cells in rows if not is_time_like(cells[0])]
    # The counts are not added, because a title that ends in a number would decide a tie.
    timed_count = max(
        len(rows) - len(other_rows),
        sum(
            is_time_like(cells[-1]) and not _DELIMITED_NUMBER.search(" ".join(cells[:-1]))
            for cells in other_rows
        ),
    )
    if timed_count == len(lines):
        return timed_count
    header_index, columns = find_header(lines, delimiter)
    if len(lines[header_index][1]) < 2 or (len(columns) < 2 and "start" not in columns):
        return timed_count
    column = columns.get("start", max(columns.values()))
    values = [cells[column] for _, cells in lines[header_index + 1 :] if len(cells) > column]
    matching_count = sum("start" not in columns or is_time_like(cell) for cell in values)
    # The header counts too, so that it decides between delimiters that both give times.
    return max(timed_count, matching_count + bool(matching_count))
