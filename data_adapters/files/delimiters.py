"""Detection of the delimiter of a text table."""

import csv
import io
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from data_adapters.errors import InputError

CSV_DELIMITERS = ",;\t|"
_MAX_HEADER_LENGTH = 100_000  # below the csv module's field size limit


class CsvHeader(NamedTuple):
    """A header's line number (from 1), its delimiter, and its normalized column names."""

    line_number: int
    delimiter: str
    column_names: list[str]


def detect_delimiter(
    lines: Sequence[str], candidates: Iterable[str], default: str, score: Callable[[str], int]
) -> str:
    """Return the delimiter with the highest score.

    Args:
        lines: The first lines of the file.
        candidates: The delimiters to try. The earlier one wins a tie.
        default: The candidate that is scored even if no line contains it.
        score: Maps a delimiter to the number of `lines` that are valid with it.
    """
    scores = {}
    for delimiter in candidates:
        if delimiter == default or any(delimiter in line for line in lines):
            scores[delimiter] = score(delimiter)
            if scores[delimiter] == len(lines):
                break
    return max(scores, key=lambda delimiter: scores[delimiter])


def split_csv_rows(path: Path, text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    """Return the line number (from 1) and the stripped cells of each non-empty row of `text`.

    Raises:
        InputError: A cell is too long. The message names `path`.
    """
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Check the quotes.") from None
    return [(line_number, cells) for line_number, cells in rows if any(cells)]


def normalize_column_names(cells: Iterable[str]) -> list[str]:
    """Lower-case header cells, and strip their whitespace, quotes and byte-order marks."""
    return [cell.strip(' "\r\n\ufeff\xa0').lower() for cell in cells]


def find_csv_header(path: Path, lines: Sequence[str], required_columns: Sequence[str]) -> CsvHeader:
    """Find the first line that contains all `required_columns`, in any case and order.

    Args:
        path: The file, for error messages.
        lines: Its first lines. The delimiter may be a comma, semicolon, tab or vertical bar.
        required_columns: The column names that the header must contain.

    Raises:
        InputError: There is no such line, or it has a duplicate column name.
    """
    required_names = set(normalize_column_names(required_columns))

    def search_header(delimiter: str) -> CsvHeader | None:
        for line_number, line in enumerate(lines, 1):
            if "\0" not in line:
                cells = next(csv.reader([line[:_MAX_HEADER_LENGTH]], delimiter=delimiter), [])
                if required_names <= set(names := normalize_column_names(cells)):
                    return CsvHeader(line_number, delimiter, names)
        return None

    def count_table_lines(delimiter: str) -> int:
        header = search_header(delimiter)
        return len(lines) - header.line_number + 1 if header else 0

    header = search_header(detect_delimiter(lines, CSV_DELIMITERS, ",", count_table_lines))
    if header is None:
        raise InputError(
            f"{path}: has no header with the columns {', '.join(required_columns)}. "
            "Use the file as it was downloaded, or save it as CSV UTF-8."
        )
    names = header.column_names
    if duplicates := [name for name in names if name and names.count(name) > 1]:
        raise InputError(
            f"{path}, line {header.line_number}: two columns are named {duplicates[0]}. Keep one."
        )
    return header
