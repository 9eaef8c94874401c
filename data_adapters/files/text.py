"""The decoding of a user's text files, which are UTF-8, and the reading of CSV indexes."""

import csv
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from operator import indexOf
from pathlib import Path
from typing import TextIO

from data_adapters.errors import InputError, ReadError

MAX_LABEL_FILE_BYTES = 20_000_000


def check_file_size(path: Path, size_bytes: int) -> None:
    """Raise an `InputError` that names `path` if `size_bytes` exceeds `MAX_LABEL_FILE_BYTES`."""
    if size_bytes > MAX_LABEL_FILE_BYTES:
        raise InputError(
            f"{path}: {size_bytes / 1e6:.0f} MB exceeds the limit of "
            f"{MAX_LABEL_FILE_BYTES / 1e6:.0f} MB for a label file. Check that it contains "
            "section labels, or split it."
        )


@contextmanager
def open_text(path: Path, newline: str | None = None) -> Iterator[TextIO]:
    """Open a UTF-8 file for reading, skipping its byte-order mark.

    Args:
        path: The file.
        newline: As for `open`. By default, line endings are normalized.

    Raises:
        InputError: The file is unreadable, or the text that the caller reads is not UTF-8.
    """
    with open_binary(path) as file, decode_stream(file, path, newline) as text:
        yield text


@contextmanager
def open_binary(path: Path) -> Iterator[io.BufferedReader]:
    """Open a file for reading. An `OSError` becomes a `ReadError`, unless the file is missing."""
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        error_type = InputError if isinstance(error, FileNotFoundError) else ReadError
        raise error_type(f"{path}: {error.strerror}.") from None


@contextmanager
def decode_stream(
    file: io.BufferedReader, name: Path | str, newline: str | None = None
) -> Iterator[TextIO]:
    """Decode the binary `file` as `open_text` does. Errors start with `name`."""
    if b"\0" in file.peek(4)[:4]:  # UTF-16 without a byte-order mark can be valid UTF-8
        raise _build_encoding_error(name, 1)
    with io.TextIOWrapper(file, "utf-8-sig", newline=newline) as text:
        try:
            yield text
        except UnicodeDecodeError:
            file.seek(0)
            is_valid = (line.decode(errors="ignore").encode() == line for line in file)
            raise _build_encoding_error(name, indexOf(is_valid, False) + 1) from None


def read_text(path: Path) -> str:
    """Read a whole file with `open_text`.

    Raises:
        InputError: The file is unreadable, not UTF-8, or larger than `MAX_LABEL_FILE_BYTES`.
    """
    with open_text(path) as file:
        check_file_size(path, os.fstat(file.fileno()).st_size)
        return file.read()


def read_csv_columns(path: Path, *columns: str, delimiter: str = ",") -> list[tuple[str, ...]]:
    """Read selected columns of a corpus's metadata CSV.

    Returns:
        One tuple per row, with the stripped cells in the order of `columns`.

    Raises:
        InputError: The file or one of `columns` is missing.
    """
    if not path.exists():
        raise InputError(f"{path} is missing. Copy it from the corpus's published labels.")
    reader = csv.DictReader(io.StringIO(read_text(path)), delimiter=delimiter, restval="")
    if missing := [name for name in columns if name not in (reader.fieldnames or ())]:
        raise InputError(f"{path}, line 1: no column {missing[0]}. Restore the publisher's file.")
    return [tuple(row[name].strip() for name in columns) for row in reader]


def _build_encoding_error(name: Path | str, line_number: int) -> InputError:
    return InputError(
        f"{name}, line {line_number}: not UTF-8 text. Save it as UTF-8 (in Excel, as CSV UTF-8)."
    )
