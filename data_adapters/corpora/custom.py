"""Reader for a user's corpus: recordings with same-named label files, or with one spreadsheet."""

import re
from collections.abc import Sequence
from pathlib import Path

from data_adapters.common.names import parse_title
from data_adapters.corpora.corpus import Corpus, CorpusSource
from data_adapters.errors import InputError
from data_adapters.files.delimiters import CSV_DELIMITERS, split_csv_rows
from data_adapters.files.discovery import (
    find_signals,
    is_signal_file,
    normalize_unicode,
    pair_by_name,
)
from data_adapters.files.text import read_text
from data_adapters.labels.cells import read_workbook
from data_adapters.labels.headers import find_header, parse_heading
from data_adapters.labels.reading import (
    LABEL_SUFFIXES,
    group_label_files,
    parse_label_file,
    select_label_file,
)
from data_adapters.labels.rows import OPEN_END_S, ParsedSong, build_song_annotations
from data_adapters.track import Track

_TITLE_HEADING = re.compile(r"song|name|(song|track)[ _]?name", re.IGNORECASE)


def read(source: CorpusSource, corpus: Corpus) -> None:
    """Add one track per labelled song to `corpus`. A last section may end at `OPEN_END_S`."""
    songs = parse_songs(source.files, source.directory, corpus)
    signals = pair_by_name(songs, source.signals)
    metadata = _read_metadata(source, corpus)
    for track_id, (path, song) in sorted(songs.items()):
        if track_id in corpus.excluded:
            continue
        with corpus.collect_parse_log(track_id) as log:
            annotations = build_song_annotations(path, song, source.taxonomy, log, OPEN_END_S)
            signal = signals.get(track_id)
            artist, title = metadata.get(signal) or _infer_artist_and_title(
                track_id, song.artist, song.title
            )
            corpus.tracks.append(Track(corpus.name, track_id, artist, title, signal, annotations))
    paired_paths = set(signals.values())
    for name, path in source.signals.items():
        if path not in paired_paths and name not in corpus.excluded:
            corpus.ignored[name] = "a recording without matching labels"


def parse_songs(
    files: Sequence[Path], directory: Path, corpus: Corpus
) -> dict[str, tuple[Path, ParsedSong]]:
    """Return each song's label file and rows by track id. Errors go to `corpus.excluded`."""
    songs: dict[str, tuple[Path, ParsedSong]] = {}
    signals = find_signals(files, directory, prefer_mel=False)
    for stem, paths in group_label_files(files, directory).items():
        with corpus.collect_parse_log(stem):
            path = select_label_file(paths)
            file_songs = parse_label_file(path)
            # A file name that matches a recording takes priority over the file column.
            if len(file_songs) == 1 and stem in signals:
                file_songs = {"": file_songs.popitem()[1]}
            if not file_songs:
                raise InputError(f"{path}: no rows under the header.")
            for file_cell, song in file_songs.items():
                track_id = _normalize_file_cell(file_cell) or stem
                if file_cell and "/" in stem:
                    track_id = f"{stem.rpartition('/')[0]}/{track_id}"
                if track_id in songs:
                    reason = f"labelled in {songs[track_id][0]} and again in {path}"
                    corpus.excluded[track_id] = reason
                songs[track_id] = path, song
    return songs


def _normalize_file_cell(cell: str) -> str:
    """Convert a cell of the file column to a relative POSIX path without a known suffix."""
    name = normalize_unicode(cell).replace("\\", "/").removeprefix("./")
    has_suffix = is_signal_file(name) or name.lower().endswith(LABEL_SUFFIXES)
    return name.rpartition(".")[0] if has_suffix else name


def _infer_artist_and_title(name: str, artist: str, title: str) -> tuple[str, str]:
    """Fill in an empty `artist` or `title` from a file name of the form `Artist - Title`."""
    stem = parse_title(name.rpartition("/")[2])
    match = re.fullmatch(r"(.*[^\d\s].*?) - (.+)", stem)
    default_artist, default_title = match.groups() if match else ("", stem)
    return artist or default_artist, title or default_title


def _read_metadata(source: CorpusSource, corpus: Corpus) -> dict[Path | None, tuple[str, str]]:
    """Return the artist and title of each signal file listed in `metadata.csv` or `.xlsx`.

    Rows that match no signal file go to `corpus.ignored`, if a signal file has no row.
    """
    metadata: dict[str, tuple[str, str]] = {}
    for path in source.files:
        is_metadata_file = path.name.lower() in ("metadata.csv", "metadata.xlsx")
        if is_metadata_file and path.parent == source.directory:
            metadata |= _parse_metadata(path, source.signals)
    pairs = pair_by_name(metadata, source.signals)
    unmatched = [name for name in metadata if name not in pairs]
    if unmatched and len(pairs) < len(source.signals):
        rows = f"{len(unmatched)} of {len(metadata)} rows, such as {unmatched[0]!r}"
        corpus.ignored[rows] = "metadata without a matching recording"
    return {path: metadata[name] for name, path in pairs.items()}


def _parse_metadata(path: Path, signals: dict[str, Path]) -> dict[str, tuple[str, str]]:
    """Return the artist and title by the cell of the column that names the most `signals`."""
    lines = _read_metadata_lines(path)
    header_index, columns = find_header(lines)
    if "artist" not in columns:
        raise InputError(f"{path}, line 1: add a header with file, artist and title.")
    header = lines[header_index][1]
    rows = [(number, cells + [""] * len(header)) for number, cells in lines[header_index + 1 :]]
    roles = [parse_heading(name).role for name in header]
    named = [index for index, role in enumerate(roles) if role in ("file", "id", "name")]
    file_index = max(
        [columns.get("file", 0), *named, 0],
        key=lambda i: len(pair_by_name((_normalize_file_cell(c[i]) for _, c in rows), signals)),
    )
    # "song" and "track name" are titles if another column has the files.
    titles = [i for i in named if i != file_index and _TITLE_HEADING.fullmatch(header[i])]
    title_index = columns.get("title", titles[0] if titles else len(header))
    metadata: dict[str, tuple[str, str]] = {}
    for line_number, cells in rows:
        artist, title = cells[columns["artist"]], cells[title_index]
        if any(cells[len(header) :]) or "\n" in artist + title:
            raise InputError(
                f"{path}, line {line_number}: has more cells than the header, or an unclosed "
                "quote. Put an artist or title that contains the delimiter in double quotes."
            )
        name = _normalize_file_cell(cells[file_index])
        song = _infer_artist_and_title(name, artist, title)
        if name and metadata.setdefault(name, song)[0] != song[0]:
            raise InputError(f"{path}, line {line_number}: {name!r} has a second artist. Keep one.")
    return metadata


def _read_metadata_lines(path: Path) -> list[tuple[int, list[str]]]:
    """Return numbered rows of cells, split at the delimiter that gives the most known columns."""
    if path.suffix.lower() == ".xlsx":
        return read_workbook(path)
    text = read_text(path)
    delimiters = [delimiter for delimiter in CSV_DELIMITERS if delimiter in text] or [" "]
    candidates = (split_csv_rows(path, text, delimiter) for delimiter in delimiters)
    return max(candidates, key=lambda lines: len(find_header(lines)[1]))
