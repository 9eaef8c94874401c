"""CSV output that is safe from formula injection in spreadsheet programs."""

import csv
import io
from collections.abc import Iterable
from typing import Any

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def escape_formula(cell: object) -> object:
    """Prefix an apostrophe to a string that a spreadsheet would evaluate. Other values pass."""
    if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_PREFIXES):
        return f"'{cell}"
    return cell


def format_csv(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    """Format a table as CSV, applying `escape_formula` to every data cell.

    Args:
        header: The column names.
        rows: The cells of each row. None is written as an empty cell.
    """
    writer = csv.writer(buffer := io.StringIO(), lineterminator="\n")
    writer.writerow(header)
    writer.writerows(map(escape_formula, row) for row in rows)
    return buffer.getvalue()


def format_dataframe_csv(table: Any) -> str:
    """Apply `format_csv` to a pandas DataFrame, without its index. Missing values are empty."""
    cells = table.astype(object).where(table.notna(), None)
    return format_csv(table.columns, cells.itertuples(index=False, name=None))


def encode_for_spreadsheet(text: str) -> bytes:
    """Encode a CSV that people open as UTF-8, with a byte-order mark unless it is all ASCII.

    Excel needs the mark to detect UTF-8. Python's `csv` module takes it for a part of the first
    column name, so a file whose columns are documented for programs uses `str.encode` instead.
    """
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")
