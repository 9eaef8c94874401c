"""Reading CSV files that a spreadsheet has re-saved, and writing CSV that is safe to open."""

import csv
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pandas as pd

from data_adapters.errors import InputError
from data_adapters.files.csv_output import encode_for_spreadsheet, format_dataframe_csv
from data_adapters.files.delimiters import find_csv_header, normalize_column_names
from data_adapters.files.text import open_text

MAX_FILE_BYTES = 1_000_000_000
_MAX_HEADER_LINE = 30
_TRUE_VALUES, _FALSE_VALUES = ("1", "yes", "true"), ("0", "no", "false")


def check_file_size(path: Path) -> None:
    """Raise `InputError` if `path` is larger than `MAX_FILE_BYTES`."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path}: exceeds the size limit of 1 GB. Split it into several files.")


def read_csv_rows(path: Path, *required_columns: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Read the rows below the first line that contains all `required_columns`.

    Empty rows are skipped, and so are repeated headers, which concatenated files contain.

    Yields:
        The row's location ("PATH, line N") and its stripped cells by lower-case column name.

    Raises:
        InputError: The file is too large or not UTF-8, has no such header or has a malformed row.
    """
    check_file_size(path)
    with open_text(path, newline="") as file:
        first_lines = list(islice(file, _MAX_HEADER_LINE))
        header_line, delimiter, header = find_csv_header(path, first_lines, required_columns)
        file.seek(0)
        reader = csv.reader(islice(file, header_line, None), delimiter=delimiter, strict=True)
        line_number = header_line + 1
        try:
            for raw_cells in reader:
                location = f"{path}, line {line_number}"
                line_number = header_line + reader.line_num + 1
                cells = [cell.strip() for cell in raw_cells]
                if any(cells[len(header) :]):
                    raise InputError(
                        f"{location}: has more cells than the header. Quote every cell that "
                        f"contains the delimiter {delimiter!r}."
                    )
                if any(cells) and normalize_column_names(cells[:2]) != header[:2]:
                    yield location, dict(zip(header, cells + [""] * len(header), strict=False))
        except csv.Error as error:
            raise InputError(f"{path}, line {line_number}: {error}. Check the quotes.") from None


def parse_seconds(cell: str, location: str, column: str, maximum_s: float) -> float:
    """Parse a time in seconds with a decimal point or comma.

    Raises:
        InputError: `cell` is not a number in [0, `maximum_s`]. The message contains `location`
            and `column`.
    """
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        value = -1
    if not 0 <= value <= maximum_s:
        raise InputError(
            f"{location}: {column} is {cell[:40]!r}, and must be seconds from 0 to {maximum_s:g}. "
            "Correct the cell or delete the row."
        )
    return value


def parse_boolean(cell: str, location: str, column: str) -> bool:
    """Parse yes/no, true/false or 1/0, or raise `InputError` with `location` and `column`."""
    if cell.lower() not in _TRUE_VALUES + _FALSE_VALUES:
        raise InputError(f"{location}: {column} is {cell[:40]!r}, and must be yes or no.")
    return cell.lower() in _TRUE_VALUES


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write `table` without its index, escaping cells that a spreadsheet would evaluate.

    Numbers are rounded to 6 decimals.
    """
    path.write_bytes(encode_for_spreadsheet(format_dataframe_csv(table.round(6))))
