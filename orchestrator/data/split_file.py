"""The format of splits.csv, which gives the role of each song in each fold."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from data_adapters.errors import InputError
from data_adapters.files.csv_output import escape_formula, format_csv
from data_adapters.files.delimiters import find_csv_header, normalize_column_names
from data_adapters.files.discovery import normalize_unicode
from data_adapters.files.text import decode_stream
from data_adapters.track import Track
from orchestrator.common.storage import Location
from orchestrator.config.validation import describe_unknown_name
from orchestrator.data.dataset import Dataset

SPLITS_FILE = "splits.csv"
COLUMNS = ("test_set", "fold", "corpus", "song", "role")
ROLES = ("test", "validation", "train")
HELD_OUT = "held_out"
HEADER_SEARCH_LINES = 50

TracksByRole = Mapping[str, Sequence[Track]]


class SplitRow(NamedTuple):
    """A row of one fold. `source` is its file and line, for messages."""

    source: str
    corpus: str
    song: str
    role: str


def format_split_file(folds: Iterable[tuple[str | None, int | None, TracksByRole]]) -> bytes:
    """Return the content of splits.csv.

    Args:
        folds: Each fold's test corpus (None for `musfa train`), index (None unless it is
            cross-validated) and tracks.
    """
    rows = (
        (test_set, HELD_OUT if test_set and fold is None else fold, track.corpus, track.id, role)
        for test_set, fold, tracks_by_role in folds
        for role in ROLES
        for track in sorted(tracks_by_role[role], key=lambda track: track.key)
    )
    return format_csv(COLUMNS, rows).encode(errors="surrogateescape")


class SplitFile:
    """The file that the config key `splits` names, with its songs resolved in `dataset`.

    Raises:
        InputError: The file is unreadable, or has an invalid role or a fold without test songs.
    """

    def __init__(self, uri: str, dataset: Dataset) -> None:
        self.uri, self._dataset = uri, dataset
        self._rows: dict[str, dict[int | None, list[SplitRow]]] = {}
        for source, (test_set, fold, corpus, song, role) in _read_rows(uri):
            if (role := role.lower()) not in ROLES:
                raise InputError(f"{source}: {describe_unknown_name('role', role, ROLES)}")
            if not (fold.isdecimal() or fold in ("", HELD_OUT)):
                raise InputError(f"{source}: fold is {fold!r}. Give an index from 0, or {HELD_OUT}")
            if role == "test" and corpus != test_set:
                raise InputError(
                    f"{source}: a test song of test_set {test_set!r} is in the corpus {corpus!r}. "
                    "Give its corpus as test_set"
                )
            folds = self._rows.setdefault(test_set, {})
            index = int(fold) if fold.isdecimal() else None
            folds.setdefault(index, []).append(SplitRow(source, corpus, song, role))
            if len(folds) > 1 and None in folds:
                raise InputError(
                    f"{source}: test_set {test_set!r} has rows with and without a fold index"
                )
        for test_set in self.test_sets:
            for rows in self._rows[test_set].values():
                if all(row.role != "test" for row in rows):
                    raise InputError(f"{rows[0].source}: this fold of {test_set} has no test song")

    @property
    def test_sets(self) -> list[str]:
        """The names of the file's test corpora."""
        return list(filter(None, self._rows))

    def read_folds(self, test_set: str | None, allow_leaks: bool) -> dict[int | None, TracksByRole]:
        """Return the tracks of each fold of `test_set`, by index. None selects `musfa train`'s.

        Raises:
            InputError: The file lacks `test_set`, or a song is unknown, has two roles, is tested
                twice, or has a copy in another role that `allow_leaks` does not permit.
        """
        if (test_set or "") not in self._rows:
            raise InputError(
                f"{self.uri} has no rows with the test_set {test_set}: add them, or set tests"
                if test_set
                else f"{self.uri} has no rows with an empty test_set, which `musfa train` uses"
            )
        folds: dict[int | None, TracksByRole] = {}
        tested_sources: dict[str, str] = {}
        for fold, rows in sorted(self._rows[test_set or ""].items()):
            rows_by_track = self._resolve_rows(rows)
            self._check_copies(rows_by_track.values(), allow_leaks)
            tracks: dict[str, list[Track]] = {role: [] for role in ROLES}
            for key, (track, row) in sorted(rows_by_track.items()):
                tracks[row.role].append(track)
                if row.role == "test" and tested_sources.setdefault(key, row.source) != row.source:
                    raise InputError(f"{row.source}: {key} is a test song of two folds. Keep one")
            folds[fold] = tracks
        return folds

    def _resolve_rows(self, rows: Iterable[SplitRow]) -> dict[str, tuple[Track, SplitRow]]:
        """Return the track and the first row of each song of one fold, by track key."""
        resolved: dict[str, tuple[Track, SplitRow]] = {}
        for row in rows:
            track = self._find_track(row)
            if (first := resolved.setdefault(track.key, (track, row))[1]).role != row.role:
                raise InputError(
                    f"{row.source}: {track.key} has the roles {first.role} and {row.role} in one "
                    "fold. Keep one"
                )
        return resolved

    def _check_copies(self, rows: Iterable[tuple[Track, SplitRow]], allow_leaks: bool) -> None:
        first_rows: dict[int, tuple[Track, SplitRow]] = {}
        for track, row in rows:
            if allow_leaks and row.role == "test":
                continue
            first, first_row = first_rows.setdefault(
                self._dataset.song_ids[track.key], (track, row)
            )
            if first_row.role != row.role:
                hint = ", or set allow_leaks=true" if "test" in (row.role, first_row.role) else ""
                raise InputError(
                    f"{row.source}: the {row.role} song {track.key} is a copy of the "
                    f"{first_row.role} song {first.key}. Remove one of the rows{hint}"
                )

    @cached_property
    def _tracks_by_cell(self) -> dict[str, dict[str, Track]]:
        """Each corpus's tracks by id, also as it is escaped or as a spreadsheet shortens it."""
        tracks_by_cell = {}
        for corpus, tracks in self._dataset.tracks.items():
            variants = defaultdict(list)
            for track in tracks:
                number = track.id.lstrip("0") or "0" if track.id.isdecimal() else track.id
                variants[str(escape_formula(number)).strip()].append(track)
            unambiguous = {cell: found[0] for cell, found in variants.items() if len(found) == 1}
            tracks_by_cell[corpus] = unambiguous | {track.id: track for track in tracks}
        return tracks_by_cell

    def _find_track(self, row: SplitRow) -> Track:
        if row.corpus not in self._tracks_by_cell:
            raise InputError(
                f"{row.source}: the corpus {row.corpus!r} is not in corpora. Add it there, or "
                "remove its rows"
            )
        tracks = self._tracks_by_cell[row.corpus]
        if track := tracks.get(row.song) or tracks.get(normalize_unicode(row.song)):
            return track
        reason = self._dataset.reports.get(row.corpus, {}).get("left_out", {}).get(row.song)
        example_id = next((track.id for track in tracks.values()), "")
        raise InputError(
            f"{row.source}: the song {row.song!r} of {row.corpus} is not usable ({reason}). Repair "
            "it, or remove its rows"
            if reason
            else f"{row.source}: {row.corpus} has no usable song {row.song!r}. Its ids are like "
            f"{example_id!r}. Correct the id, or remove its rows"
        )


def _read_rows(uri: str) -> Iterator[tuple[str, list[str]]]:
    """Yield the file and line of each nonempty row, and its stripped cells in `COLUMNS` order."""
    try:  # not through the object cache, since the file may be edited between commands
        content = Location.parse(uri).read()
    except OSError as error:
        raise InputError(f"splits: {uri}: {error.strerror or error}") from None
    with decode_stream(io.BufferedReader(io.BytesIO(content)), uri) as text:
        lines = text.readlines()
    header = find_csv_header(Path(uri), lines[:HEADER_SEARCH_LINES], COLUMNS)
    indices = [header.column_names.index(name) for name in COLUMNS]
    reader = csv.reader(lines[header.line_number :], delimiter=header.delimiter, strict=True)
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells] + [""] * len(header.column_names)
            cells = [cells[index] for index in indices]
            if any(cells) and normalize_column_names(cells) != list(COLUMNS):
                yield f"{uri}, line {header.line_number + reader.line_num}", cells
    except csv.Error as error:
        line_number = header.line_number + reader.line_num
        raise InputError(f"{uri}, line {line_number}: {error}. Check the quotes") from None
