"""Readers of the JSON and CSV files in an output directory, with errors that name the file."""

import csv
import io
import json
from typing import Any

from data_adapters.errors import InputError
from data_adapters.files.csv_output import escape_formula
from orchestrator.common.storage import Location

TEXT_COLUMNS = {
    *("test_set", "system", "song", "versus", "failure", "not_comparable", "interval_covers"),
    *("data", "scored_on", "fold", "run_id", "artist", "title"),
}


def read_json_object(file: Location) -> dict[str, Any]:
    """Parse `file`, and raise `InputError` if it does not hold a JSON object."""
    try:
        stored = json.loads(file.read())
    except ValueError as error:
        raise InputError(f"{file} is not valid JSON ({error}): restore it") from None
    if not isinstance(stored, dict):
        raise InputError(f"{file} does not hold a JSON object: restore it")
    return stored


def read_versioned_json(file: Location, max_version: int) -> dict[str, Any]:
    """Parse `file`, and raise `InputError` if its `format_version` exceeds `max_version`."""
    stored = read_json_object(file)
    if (version := stored.pop("format_version", max_version)) > max_version:
        raise InputError(f"{file} has format version {version}: upgrade musfa")
    return stored


def read_csv_records(file: Location) -> list[dict[str, Any]]:
    """Parse a table.csv or a songs.csv into one record for each line. An empty cell is None.

    Raises:
        InputError: If the file is not as musfa wrote it.
    """
    try:
        header, *lines = csv.reader(io.StringIO(file.read().decode("utf-8-sig"), newline=""))
        if header[:2] != ["test_set", "system"] or not lines:
            raise ValueError("expected the columns test_set and system, and one or more rows")
        return [
            {name: _parse_cell(name, cell) for name, cell in zip(header, line, strict=True)}
            for line in lines
        ]
    except (ValueError, csv.Error) as error:
        raise InputError(f"{file} is not as musfa wrote it ({error}): restore it") from None


def _parse_cell(column: str, cell: str) -> str | float | None:
    if not cell:
        return None
    if column in TEXT_COLUMNS or cell == "failed":
        return cell[1:] if escape_formula(cell[1:]) == cell else cell
    return int(cell) if cell.isdecimal() else float(cell)
