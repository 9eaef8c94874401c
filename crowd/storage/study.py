"""A study directory, and the SQLite database in it that stores the plan and all answers."""

import hmac
import secrets
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

import pandas as pd
from pydantic import BaseModel, Field

from crowd.records import (
    ANSWER_COLUMNS,
    CLIP_COLUMNS,
    LISTENER_COLUMNS,
    SESSION_TIMEOUT_S,
    Song,
    StudyData,
)
from crowd.storage.database import is_writable, open_connection, translate_errors
from data_adapters.errors import InputError
from data_adapters.files.atomic import write_atomically

FORMAT_VERSION = 1
DATABASE_NAME = "study.sqlite"
CONSENT_FILE_NAME = "consent.txt"
PRACTICE_CLIP_ID = "practice"
_UPSERT_LISTENER_SQL = """
    INSERT INTO listeners
        (pseudonym, worker, source, batch, screening, submitted, musician, survey, verdict)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT (pseudonym) DO UPDATE SET
        worker = coalesce(worker, excluded.worker),
        screening = coalesce(screening, excluded.screening),
        submitted = max(submitted, excluded.submitted),
        musician = coalesce(musician, excluded.musician),
        survey = coalesce(survey, excluded.survey)
    RETURNING id
"""
# A session without a task has either not finished the screening, or ended there.
_ACTIVE_SESSIONS_SQL = """
    SELECT listener, task, practised, max(0, :now - active_at) AS idle_s
    FROM visits JOIN listeners ON id = listener
    WHERE NOT done AND active_at > :now - :timeout AND (task IS NOT NULL OR screening IS NULL)
    ORDER BY active_at DESC
"""


class StudySettings(BaseModel):
    """Settings of a study. The field names are stored in study.sqlite.

    Attributes:
        listeners_per_clip: Number of paid assignments for each task.
        reward_usd: Payment in US dollars for one task, which takes about six minutes.
        secret: HMAC key from which pseudonyms, tokens and passwords are derived.
    """

    listeners_per_clip: int = 20
    reward_usd: float = 1.2
    secret: str = Field(default_factory=lambda: secrets.token_hex(32), repr=False)


class MergeCounts(NamedTuple):
    """Numbers of answers in a merge. The field names are keys of `ingest --json`.

    Attributes:
        new: Answers that were inserted.
        known: Answers whose listener and clip were already stored.
        conflicting: Known answers with a different `time_s`. The stored value is kept.
    """

    new: int
    known: int
    conflicting: int


class Study:
    """An open study. As a context manager, it closes its connection on exit.

    Attributes:
        directory: The study directory.
        database_path: The path of study.sqlite.
        connection: Connection to study.sqlite, in autocommit mode.
        settings: The stored settings.
    """

    def __init__(self, directory: Path) -> None:
        """Open the study in `directory`, which may be read-only.

        Raises:
            InputError: The database is missing, unreadable, corrupt or of another format version.
        """
        self.directory = Path(directory)
        self.database_path = path = self.directory / DATABASE_NAME
        if not path.is_file():
            raise InputError(
                f"{directory}: is not a study (it has no {DATABASE_NAME}). "
                "Create one with `musfa crowd plan`, `simulate` or `ingest`."
            )
        with translate_errors(path), ExitStack() as on_error:
            self.connection = on_error.enter_context(closing(open_connection(path)))
            version = self.connection.execute("PRAGMA user_version").fetchone()[0]
            if version != FORMAT_VERSION:
                raise InputError(
                    f"{path}: has format version {version}, but this musfa reads version "
                    f"{FORMAT_VERSION}. Use the musfa release that created it."
                )
            if is_writable(path):
                self.connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;")
            settings_json = self.connection.execute("SELECT json FROM settings").fetchone()[0]
            self.settings = StudySettings.model_validate_json(settings_json)
            on_error.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        # The last connection to close moves the write-ahead log into study.sqlite.
        self.connection.close()

    @classmethod
    def create_empty(cls, directory: Path, settings: StudySettings | None = None) -> Self:
        """Atomically create and open a study without songs. `directory` must contain no study."""
        require_no_study(directory)
        schema = Path(__file__).with_name("schema.sql").read_text()
        settings_json = (settings or StudySettings()).model_dump_json()
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
            connection.executescript(f"{schema}; PRAGMA user_version={FORMAT_VERSION};")
            connection.execute("INSERT INTO settings VALUES (?)", [settings_json])
            # Readable by its owner only, because the database stores worker ids.
            write_atomically(directory / DATABASE_NAME, connection.serialize(), mode=0o600)
        return cls(directory)

    @property
    def has_clip_audio(self) -> bool:
        """Whether the directory contains the audio files that the site serves."""
        return get_clip_path(self.directory, PRACTICE_CLIP_ID).is_file()

    @property
    def name(self) -> str:
        """The name of the study directory."""
        return self.directory.resolve().name

    def require_writable(self) -> None:
        """Raise `InputError` if the database or its directory is read-only."""
        if not is_writable(self.database_path):
            raise InputError(
                f"{self.directory}: is read-only. Make the directory and its {DATABASE_NAME} "
                "writable, or use a copy."
            )

    @contextmanager
    def begin_transaction(self) -> Iterator[sqlite3.Connection]:
        """Acquire the write lock. Commit on exit, or roll back on an exception.

        Raises:
            InputError: The database is read-only, locked or corrupt, or its disk is full.
        """
        with translate_errors(self.database_path), self.connection:
            self.connection.execute("BEGIN IMMEDIATE")
            yield self.connection

    def compute_hmac(self, *parts: object) -> str:
        """Return the hexadecimal HMAC-SHA256 of `parts`. The first part names the purpose."""
        return hmac.digest(self.settings.secret.encode(), ascii(parts).encode(), "sha256").hex()

    def derive_pseudonym(self, worker_key: str) -> str:
        """Return the pseudonym of `worker_key`, which is specific to this study."""
        return "L-" + self.compute_hmac("listener", worker_key)[:14]

    def read_songs(self) -> list[Song]:
        """Return all songs, sorted by title."""
        rows = self.connection.execute("SELECT json FROM songs ORDER BY title")
        return [Song.model_validate_json(song_json) for (song_json,) in rows]

    def read_clips(self) -> pd.DataFrame:
        """Return a table with `CLIP_COLUMNS`, indexed by clip id."""
        return self._read_table("clips", CLIP_COLUMNS)

    def read_snapshot(self) -> StudyData:
        """Return all tables from one read transaction, without the `worker` column."""
        with self._begin_read():
            columns = [column for column in LISTENER_COLUMNS if column != "worker"]
            listeners = self._read_table("listeners", columns)
            answers = pd.read_sql("SELECT * FROM answers", self.connection)
            answers = answers.astype({"listener": int, "clip": int, "time_s": float})
            parameters = {"now": time.time(), "timeout": SESSION_TIMEOUT_S}
            sessions = pd.read_sql(_ACTIVE_SESSIONS_SQL, self.connection, params=parameters)
            return StudyData(
                self.read_songs(), self.read_clips(), listeners, answers, active_sessions=sessions
            )

    def merge_data(self, *parts: StudyData) -> MergeCounts:
        """Insert `parts` in one transaction. Stored values take precedence over new ones.

        Raises:
            InputError: A clip conflicts with a stored clip, or the study would contain both
                simulated and real listeners.
        """
        rows = []
        with self.begin_transaction() as connection:
            for data in parts:
                self._merge_songs(data.songs)
                clip_ids = self._merge_clips(data.clips)
                listener_ids = self._merge_listeners(data.listeners)
                answers = data.answers.assign(
                    clip=data.answers["clip"].map(clip_ids),
                    listener=data.answers["listener"].map(listener_ids),
                )
                rows += _to_sql_rows(answers, ANSWER_COLUMNS)
            insert_sql = "INSERT OR IGNORE INTO answers VALUES (?, ?, ?)"
            new_count = connection.executemany(insert_sql, rows).rowcount
            conflict_sql = "SELECT time_s IS NOT ?3 FROM answers WHERE listener = ?1 AND clip = ?2"
            conflict_count = 0
            if new_count < len(rows):
                conflict_count = sum(
                    connection.execute(conflict_sql, row).fetchone()[0] for row in rows
                )
        return MergeCounts(new_count, len(rows) - new_count, conflict_count)

    @contextmanager
    def _begin_read(self) -> Iterator[None]:
        """Begin a read transaction, or use the transaction that is already open."""
        with translate_errors(self.database_path):
            if self.connection.in_transaction:
                yield
                return
            with self.connection:
                self.connection.execute("BEGIN")
                yield

    def _merge_songs(self, songs: list[Song]) -> None:
        stored = {song.title: song.model_dump(exclude_defaults=True) for song in self.read_songs()}
        for song in songs:
            merged = Song(**song.model_dump() | stored.get(song.title, {}))
            self.connection.execute(
                "REPLACE INTO songs VALUES (?, ?)", (song.title, merged.model_dump_json())
            )

    def _merge_clips(self, clips: pd.DataFrame) -> pd.Series:
        """Insert new clips, and return the database id for each index label of `clips`."""
        rows = _to_sql_rows(clips, CLIP_COLUMNS)
        self.connection.executemany(
            "INSERT OR IGNORE INTO clips VALUES (NULL, ?, ?, ?, ?, ?, ?)", rows
        )
        select_sql = "SELECT id, end_s, expected FROM clips WHERE song = ? AND start_s = ?"
        clip_ids = []
        for title, start_s, end_s, _, _, expected in rows:
            clip_id, *stored = self.connection.execute(select_sql, (title, start_s)).fetchone()
            if stored != [end_s, expected]:
                raise InputError(
                    f"{self.directory}: the stored clip of {title!r} at {start_s:g} s has a "
                    "different length or expected answer. These answers belong to another study: "
                    "pass a new directory as --out."
                )
            clip_ids.append(clip_id)
        return pd.Series(clip_ids, clips.index, dtype=int)

    def _merge_listeners(self, listeners: pd.DataFrame) -> pd.Series:
        """Upsert listeners, and return the database id for each index label of `listeners`."""
        stored_sources = self.connection.execute("SELECT DISTINCT source FROM listeners")
        sources = {source for (source,) in stored_sources} | set(listeners["source"])
        if "simulated" in sources and (len(sources) > 1 or self.has_clip_audio):
            raise InputError(
                f"{self.directory}: cannot mix simulated listeners with real ones. "
                "Pass a new directory as --out."
            )
        listener_ids = [
            self.connection.execute(
                _UPSERT_LISTENER_SQL, (pseudonym or self.derive_pseudonym(worker), worker, *values)
            ).fetchone()[0]
            for pseudonym, worker, *values in _to_sql_rows(listeners, LISTENER_COLUMNS)
        ]
        return pd.Series(listener_ids, listeners.index, dtype=int)

    def _read_table(self, name: str, columns: list[str]) -> pd.DataFrame:
        query = f"SELECT id, {', '.join(columns)} FROM {name} ORDER BY id"
        return pd.read_sql(query, self.connection, index_col="id")


def read_study(directory: Path) -> StudyData:
    """Return a snapshot of the study in `directory`, and close it."""
    with Study(directory) as study:
        return study.read_snapshot()


def get_clip_path(study_directory: Path, clip_id: int | str) -> Path:
    """Return the path of the MP3 file for a clip id or for `PRACTICE_CLIP_ID`."""
    return study_directory / "clips" / f"{clip_id}.mp3"


def contains_study(directory: Path) -> bool:
    """Return whether `directory` contains a study database."""
    return (directory / DATABASE_NAME).exists()


def require_no_study(directory: Path) -> None:
    """Raise `InputError` if `directory` contains a study database."""
    if contains_study(directory):
        raise InputError(f"{directory}: already contains a study. Pass a new directory as --out.")


def _to_sql_rows(table: pd.DataFrame, columns: list[str]) -> list[tuple[Any, ...]]:
    """Convert `columns` of `table` to tuples of Python values, with None for missing values."""
    cells = table.reindex(columns=columns).astype(object)
    return list(cells.where(cells.notna(), None).itertuples(index=False, name=None))
