"""Connections to a study's SQLite file, and the translation of SQLite's errors."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from pandas.errors import DatabaseError as PandasDatabaseError

from data_adapters.errors import InputError

_LOCK_TIMEOUT_S = 60
_DAMAGED_MESSAGE = "is damaged ({}). Restore it from a backup."
_DISK_MESSAGE = "cannot be written ({}). Free some disk space, then repeat the command."
_MESSAGES_BY_RESULT_CODE = {
    sqlite3.SQLITE_CORRUPT: _DAMAGED_MESSAGE,
    sqlite3.SQLITE_NOTADB: _DAMAGED_MESSAGE,
    sqlite3.SQLITE_FULL: _DISK_MESSAGE,
    sqlite3.SQLITE_IOERR: _DISK_MESSAGE,
    sqlite3.SQLITE_READONLY: "is read-only ({}). Make it and its directory writable, or copy both.",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened ({}). Check its permissions and the disk space.",
    sqlite3.SQLITE_BUSY: "is in use by another process ({}). Repeat the command when that ends.",
}


@contextmanager
def translate_errors(path: Path) -> Iterator[None]:
    """Raise `InputError` for an SQLite error that the file `path` or its disk caused."""
    try:
        yield
    except (sqlite3.Error, PandasDatabaseError) as error:
        cause = error.__cause__ if isinstance(error, PandasDatabaseError) else error
        result_code = getattr(cause, "sqlite_errorcode", 0) & 0xFF  # without the extended part
        if result_code not in _MESSAGES_BY_RESULT_CODE:
            raise
        raise InputError(f"{path}: {_MESSAGES_BY_RESULT_CODE[result_code].format(cause)}") from None


def is_writable(path: Path) -> bool:
    """Return whether this process can write the database `path` and create its log beside it."""
    return os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)


def open_connection(path: Path) -> sqlite3.Connection:
    """Open `path` in autocommit mode. Unless it is writable, no file is changed or created."""
    if is_writable(path):
        return _connect_to_database(path)
    if Path(f"{path}-shm").exists():  # a server may be writing, so use SQLite's locks
        return _connect_to_database(f"{path.absolute().as_uri()}?mode=ro")
    # SQLite cannot read a database in WAL mode without creating the -shm file. Its option
    # `immutable` would ignore the committed answers in the -wal file.
    connection = _connect_to_database(":memory:")
    with TemporaryDirectory() as directory:
        for source_path in (path, Path(f"{path}-wal")):
            if source_path.exists():
                shutil.copyfile(source_path, Path(directory, source_path.name))
        with closing(sqlite3.connect(Path(directory, path.name))) as copy:
            copy.backup(connection)
    connection.execute("PRAGMA query_only=ON")
    return connection


def _connect_to_database(database: Path | str) -> sqlite3.Connection:
    """Connect to a `Path`, or to a URI that is passed as a string."""
    return sqlite3.connect(
        database,
        timeout=_LOCK_TIMEOUT_S,
        isolation_level=None,
        check_same_thread=False,
        uri=isinstance(database, str),
    )
