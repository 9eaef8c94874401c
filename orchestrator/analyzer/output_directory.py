"""The analyzer's output directory, with a SQLite manifest of the files written to it.

The manifest lets a later call skip up-to-date songs, and distinguish results from user files.
"""

import hashlib
import json
import os
import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from data_adapters.errors import InputError
from data_adapters.files.atomic import write_atomically
from data_adapters.files.csv_output import encode_for_spreadsheet, format_csv
from data_adapters.files.discovery import normalize_unicode
from models.inference.analysis import Analysis, sanitize_text
from orchestrator.analyzer.discovery import Song

MANIFEST_NAME = ".musfa-ledger.sqlite"
MANIFEST_VERSION = 1
CONFLICT_SUFFIX = ".musfa"  # inserted before the extension if the default name is taken
SUMMARY_NAME = "summary"
SUMMARY_COLUMNS = ("file", "result", "duration_s", "sections", "first_chorus_s", "labels", "error")
# Names and paths are stored as bytes, since they need not be valid Unicode. `owner` is the default
# name of a result, and `stamp` is the fingerprint of the input, model and code that produced it.
SCHEMA = f"""
    PRAGMA user_version = {MANIFEST_VERSION};
    CREATE TABLE IF NOT EXISTS songs (key PRIMARY KEY, source, size, summary);
    CREATE TABLE IF NOT EXISTS files (owner, path, digest, stamp, UNIQUE (owner, path, digest));
"""


class OutputDirectory:
    """A directory of results at `path`, with an open connection to its `manifest`."""

    def __init__(self, path: Path, manifest: sqlite3.Connection) -> None:
        self.path = path
        self.manifest = manifest

    def assign_names(self, songs: Sequence[Song]) -> dict[Song, str]:
        """Assign each song its first candidate name that is unique in this and earlier calls."""
        names: dict[Song, str] = {}
        candidates = {song: song.list_output_names() for song in songs}
        with self.manifest:
            self.manifest.execute("BEGIN IMMEDIATE")  # other processes may be assigning names too
            for rank in range(len(candidates[songs[0]])):
                requested = {song: candidates[song][rank] for song in songs if song not in names}
                request_counts = Counter(map(_normalize_name, requested.values()))
                for song, name in requested.items():
                    if self._reserve_name(
                        song, name, is_contested=request_counts[_normalize_name(name)] > 1
                    ):
                        names[song] = name
        return {song: names[song] for song in songs}

    def find_result(self, name: str, extension: str, fingerprint: str) -> Path | None:
        """Return the existing result file that was written with `fingerprint`, or None."""
        query = "SELECT path FROM files WHERE owner = ? AND stamp = ?"
        rows = self.manifest.execute(query, (_encode_owner(name, extension), fingerprint))
        return next(filter(Path.is_file, (self.path / os.fsdecode(p) for (p,) in rows)), None)

    def write_result(
        self, name: str, extension: str, content: bytes, fingerprint: str = ""
    ) -> Path:
        """Write `name.extension` atomically, and return the path written.

        If a file that the analyzer did not write, or that was edited since, has that name,
        `CONFLICT_SUFFIX` is inserted before the extension.
        """
        owner = _encode_owner(name, extension)
        suffixes = (CONFLICT_SUFFIX + (str(number) if number > 1 else "") for number in count(1))
        relative_path = f"{name}.{extension}"
        while not self._is_replaceable(owner, relative_path):
            relative_path = f"{name}{next(suffixes)}.{extension}"
        path, entry = (
            self.path / relative_path,
            (owner, os.fsencode(relative_path), _hash_content(content)),
        )
        # Record the digest before writing and the fingerprint after, so that an interruption
        # leaves no file unrecorded, and none wrongly marked as up to date.
        with self.manifest:
            self.manifest.execute("UPDATE files SET stamp = NULL WHERE owner = ?", (owner,))
            self.manifest.execute("INSERT OR IGNORE INTO files VALUES (?, ?, ?, NULL)", entry)
        write_atomically(path, content, fsync=False)
        with self.manifest:
            self.manifest.execute("DELETE FROM files WHERE owner = ?", (owner,))
            self.manifest.execute("INSERT INTO files VALUES (?, ?, ?, ?)", (*entry, fingerprint))
        return path

    def record_summary_row(self, name: str, row: Mapping[str, Any]) -> None:
        """Store `row` as the summary row of the song with the result name `name`."""
        with self.manifest:
            query = "UPDATE songs SET summary = ? WHERE key = ?"
            self.manifest.execute(query, (json.dumps(row), _normalize_name(name)))

    def write_summary(self, failed: Sequence[Mapping[str, Any]]) -> Path:
        """Write the summary CSV: a row for each song with a result, then the `failed` rows."""
        query = "SELECT summary FROM songs WHERE summary IS NOT NULL ORDER BY key"
        rows = [json.loads(row) for (row,) in self.manifest.execute(query)]
        failed_files = {row["file"] for row in failed}
        rows = [
            r for r in rows if r["file"] not in failed_files and (self.path / r["result"]).exists()
        ]
        cells = (map(row.get, SUMMARY_COLUMNS) for row in [*rows, *failed])
        text = sanitize_text(format_csv(SUMMARY_COLUMNS, cells))
        # The leading "./" gives this file a different owner from a song named "summary".
        return self.write_result(f"./{SUMMARY_NAME}", "csv", encode_for_spreadsheet(text))

    def _reserve_name(self, song: Song, name: str, is_contested: bool) -> bool:
        key, source = _normalize_name(name), os.fsencode(song.source)
        size = song.path.stat().st_size if os.access(song.path, os.F_OK) else None
        cursor = self.manifest.execute("SELECT source, size FROM songs WHERE key = ?", (key,))
        if reservation := cursor.fetchone():
            was_moved = (
                reservation[1] == size
                and not os.access(reservation[0], os.F_OK)
                and not is_contested
            )
            if reservation[0] != source and not was_moved:
                return False
        elif is_contested:
            return False
        self.manifest.execute(
            "INSERT INTO songs VALUES (?, ?, ?, NULL) ON CONFLICT (key) "
            "DO UPDATE SET source = excluded.source, size = excluded.size",
            (key, source, size),
        )
        return True

    def _is_replaceable(self, owner: bytes, relative_path: str) -> bool:
        """Return whether `relative_path` is absent, or is an unedited result of `owner`."""
        path = self.path / relative_path
        if not os.path.lexists(path):
            return True
        query = "SELECT digest FROM files WHERE owner = ? AND path = ?"
        recorded_digests = self.manifest.execute(
            query, (owner, os.fsencode(relative_path))
        ).fetchall()
        is_regular_file = path.is_file() and not path.is_symlink()
        return (
            bool(recorded_digests)
            and is_regular_file
            and (_hash_content(path.read_bytes()),) in recorded_digests
        )


@contextmanager
def open_output_directory(path: Path) -> Iterator[OutputDirectory]:
    """Open the directory at `path` and its manifest, creating both if needed.

    Raises:
        InputError: `path` is a file, or the manifest is unusable or has a newer version.
    """
    if path.exists() and not path.is_dir():
        raise InputError(f"{path}: is a file. Give a directory for the results.")
    path.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path / MANIFEST_NAME, timeout=60)) as manifest:
            if manifest.execute("PRAGMA user_version").fetchone()[0] > MANIFEST_VERSION:
                raise InputError(
                    f"{path}: was written by a newer musfa. Upgrade, or use another directory."
                )
            # The result files are not fsynced either.
            manifest.executescript("PRAGMA synchronous = OFF;" + SCHEMA)
            yield OutputDirectory(path, manifest)
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"{path / MANIFEST_NAME}: {error}. "
            "Check that the directory is writable, or use another."
        ) from None


def summarize_analysis(analysis: Analysis) -> dict[str, Any]:
    """Return the summary columns that derive from `analysis`. Times are in seconds."""
    choruses_s = (section.start_s for section in analysis.sections if section.label == "chorus")
    return {
        "duration_s": round(analysis.duration_s, 3),
        "sections": len(analysis.sections),
        "first_chorus_s": next(choruses_s, None),
        "labels": " ".join(section.label for section in analysis.sections),
    }


def _normalize_name(name: str) -> bytes:
    """Fold case and Unicode form, which many file systems do not distinguish."""
    return os.fsencode(normalize_unicode(name).casefold())


def _encode_owner(name: str, extension: str) -> bytes:
    return os.fsencode(f"{name}.{extension}")


def _hash_content(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
