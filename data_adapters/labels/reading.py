"""Discovery and reading of label files in any supported format."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from data_adapters.annotation import CLASSES, Annotation
from data_adapters.errors import InputError, ReadError
from data_adapters.files.discovery import get_relative_stem, is_signal_file, walk_files
from data_adapters.files.text import read_text
from data_adapters.labels.cells import read_workbook, split_table
from data_adapters.labels.corpus_formats import is_published_table, parse_corpus_file
from data_adapters.labels.json_formats import parse_json_text
from data_adapters.labels.rows import OPEN_END_S, ParsedSong, ParseLog, build_song_annotations
from data_adapters.labels.tables import parse_table_lines
from data_adapters.labels.taxonomy import Taxonomy
from data_adapters.labels.times import JSON_SUFFIXES

_SONIC_VISUALISER = "Sonic Visualiser's own files. Use File > Export Annotation Layer, as CSV"
_TEXTGRID = "a Praat TextGrid. Use Tabulate > Down to Table, and export that as CSV"
_SPREADSHEET = "a spreadsheet format other than .xlsx. Export it as CSV"
# These files are discovered like label files, so that their songs are reported and not skipped.
_UNSUPPORTED_FORMATS_BY_SUFFIX = {
    ".svl": _SONIC_VISUALISER,
    ".sv": _SONIC_VISUALISER,
    ".textgrid": _TEXTGRID,
    ".eaf": "an ELAN document. Export it as tab-delimited text, and add a header",
    **dict.fromkeys((".xls", ".ods", ".numbers"), _SPREADSHEET),
}
_UNSUPPORTED_FORMATS_BY_START = {
    r'File type = "ooTextFile': _TEXTGRID,
    r"(<\?xml[^>]*>\s*)?<(!DOCTYPE sonic|sv>)": _SONIC_VISUALISER,
    r"<REAPER_PROJECT": "a REAPER project. Export its markers and regions as CSV, in seconds",
    r"<[?!a-z]": "XML. Export it as CSV; HookTheory's files are read as the corpus hlsd",
    r"WEBVTT|1\n[\d:,]+ --> ": "a subtitle file. Export rows of start, end and label as CSV",
    r"((REM|TITLE|PERFORMER) .*\n)*FILE \"": "a cue sheet. Export its times in seconds as CSV",
}
_JSON_START = re.compile(r'\{\s*"|\[\s*[\[{]')
LABEL_SUFFIXES = (
    *JSON_SUFFIXES,
    ".lab",
    ".csv",
    ".tsv",
    ".txt",
    ".xlsx",
    *_UNSUPPORTED_FORMATS_BY_SUFFIX,
)
_NON_LABEL_FILE = re.compile(r"(readme|licen[cs]e|metadata)\.\w+|info\.json", re.IGNORECASE)


def read_annotations(
    path: Path,
    mappings: Mapping[str, str] = {},
    end_s: float | None = None,
    classes: Sequence[str] = CLASSES,
) -> tuple[Annotation, ...]:
    """Read the label file of one song.

    Args:
        path: A `.lab`, Audacity, Sonic Visualiser, spreadsheet, JAMS or JSON file.
        mappings: Classes by label. They take priority over the built-in rules.
        end_s: The end in seconds of a last section that has none. If None, that is an error.
        classes: The class names. A label that maps to none of them has no class.

    Returns:
        One annotation per annotator.

    Raises:
        InputError: The file is invalid, or contains more than one song.
    """
    song = parse_single_song(path)
    return build_song_annotations(path, song, Taxonomy(mappings, classes), ParseLog(), end_s)


def read_labels(
    path: Path,
    mappings: Mapping[str, str] = {},
    classes: Sequence[str] | None = None,
    song_name: str | None = None,
    annotator: int | None = None,
) -> tuple[Annotation, ParseLog]:
    """Read one annotation of a label file. A last section without an end gets `OPEN_END_S`.

    Args:
        path: A label file in any supported format.
        mappings: Classes by label. They take priority over the built-in rules.
        classes: The class names. If None, those that the file lists, or else `CLASSES`.
        song_name: The song to read from a file that has several.
        annotator: The annotator's number, from 1. If None, the first, with a warning in the log
            if there are more.

    Raises:
        InputError: The file is invalid, or does not have that song or annotator.
    """
    if song_name is None:
        song = parse_single_song(path)
    elif song_name not in (songs := parse_label_file(path)):
        listed = ", ".join(map(repr, list(songs)[:5]))
        raise InputError(f"{path} has no song named {song_name!r}. Its songs include {listed}.")
    else:
        song = songs[song_name]
    log, annotators = ParseLog(), list(song.rows_by_annotator.items())
    if annotator is None and len(annotators) > 1:
        log.warnings.append(f"{path}: read the first of the {len(annotators)} annotators")
    elif annotator is not None and not song.error and not 1 <= annotator <= len(annotators):
        raise InputError(f"{path} has no annotator {annotator}. Use 1 to {len(annotators)}.")
    song = replace(song, rows_by_annotator=dict(annotators[(annotator or 1) - 1 :][:1]))
    taxonomy = Taxonomy(mappings, classes or song.classes or CLASSES)
    return build_song_annotations(path, song, taxonomy, log, OPEN_END_S)[0], log


def parse_label_file(path: Path) -> dict[str, ParsedSong]:
    """Identify the format of a label file, and parse it.

    Returns:
        Songs by name. A file that does not name its song has the single key "".

    Raises:
        InputError: The format is not supported, or the file is invalid.
    """
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        return parse_table_lines(path, read_workbook(path))
    unsupported = _UNSUPPORTED_FORMATS_BY_SUFFIX.get(suffix)
    text = "" if unsupported else read_text(path)
    for pattern, description in _UNSUPPORTED_FORMATS_BY_START.items():
        unsupported = unsupported or (description if re.match(pattern, text) else None)
    if unsupported:
        raise InputError(f"{path}: musfa does not read {unsupported}.")
    if suffix in JSON_SUFFIXES or _JSON_START.match(text):
        return parse_json_text(path, text)
    if song := parse_corpus_file(path, text):
        return {"": song}
    songs = parse_table_lines(path, *split_table(path, text))
    if is_published_table(path, text):
        return {name: replace(song, is_published=True) for name, song in songs.items()}
    return songs


def parse_single_song(path: Path) -> ParsedSong:
    """Parse a label file, and raise `InputError` if it contains more than one song."""
    songs = parse_label_file(path)
    if len(songs) > 1:
        raise InputError(
            f"{path} contains the labels of {len(songs)} songs, such as {next(iter(songs))!r}. "
            "Select one song, or use one song's file."
        )
    return next(iter(songs.values()), ParsedSong({"": []}))


def parse_published_song(path: Path) -> ParsedSong:
    """Parse a label file that is known to belong to a published corpus."""
    return replace(parse_single_song(path), is_published=True)


def find_label_files(directory: Path) -> dict[str, Path]:
    """Return one label file per song below `directory`, by relative path without suffix."""
    groups = group_label_files(walk_files(directory), directory)
    return {name: select_label_file(paths) for name, paths in groups.items()}


def group_label_files(files: Iterable[Path], directory: Path) -> dict[str, list[Path]]:
    """Group the label files among `files` by path relative to `directory`, without suffix."""
    groups = defaultdict(list)
    for path in files:
        is_other_file = _NON_LABEL_FILE.fullmatch(path.name) or is_signal_file(path)
        if path.suffix.lower() in LABEL_SUFFIXES and not is_other_file:
            groups[get_relative_stem(path, directory)].append(path)
    return dict(sorted(groups.items()))


def select_label_file(paths: Sequence[Path]) -> Path:
    """Return the first valid label file of a song, or the first of `paths` if none is valid.

    Raises:
        InputError: Two valid files differ in their classes, or in their boundaries at 0.1 s.
    """
    if len(paths) == 1:
        return paths[0]
    contents = {}
    for path in paths:
        try:
            contents[path] = [
                (
                    [section.label for section in annotation.sections],
                    [round(time_s, 1) for time_s in annotation.boundaries_s],
                )
                for annotation in read_annotations(path, end_s=0)
            ]
        except ReadError:
            raise
        except InputError:
            continue  # the file may contain lyrics or beats instead
    # A file that lists its model's classes has more information than an equal one.
    first, *others = sorted(contents, key=lambda p: not parse_single_song(p).classes) or paths[:1]
    for path in others:
        if contents[path] != contents[first]:
            raise InputError(
                f"{first} and {path.name} contain different labels for one song. Keep one."
            )
    return first
