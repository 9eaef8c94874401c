"""Discovery of input files, and candidate names for their results."""

import hashlib
import os
import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import safetensors

from data_adapters.errors import InputError, InputWarning
from data_adapters.files.audio import AUDIO_SUFFIXES, has_audio
from data_adapters.files.discovery import EMBEDDINGS_DIRECTORY, MEL_SUFFIX, walk_files
from data_adapters.files.text import open_text
from models.features.embeddings import find_embeddings_file, find_info_file
from models.features.published import parse_chroma_row
from models.features.spec import EMBEDDINGS_KIND, FeatureSpec
from models.inference.header import read_header

# Files that usually accompany recordings, and the analyzer's results. They are not opened.
NON_AUDIO_SUFFIXES = (
    *(".jpg", ".jpeg", ".png", ".gif", ".bmp", ".webp", ".pdf", ".html", ".md", ".nfo", ".log"),
    *(".cue", ".m3u", ".m3u8", ".pls", ".lrc", ".sfv", ".md5", ".db", ".ini", ".xml", ".yaml"),
    *(".txt", ".lab", ".tsv", ".json", ".jams", ".xlsx", ".npy", ".safetensors"),
)
MAX_LISTED_FILES = 5


class Song(NamedTuple):
    """An input file.

    Attributes:
        path: The path as the user gave it, for messages.
        relative_path: The path below the directory argument; the file name for a file argument.
    """

    path: Path
    relative_path: Path

    @property
    def source(self) -> str:
        """The absolute path with its directory resolved. Symlinks to one file stay distinct."""
        return str(self.path.parent.resolve() / self.path.name)

    def list_output_names(self) -> tuple[str, ...]:
        """Return candidate result names without an extension, in order of preference."""
        stem = self.relative_path.with_suffix("")
        root = Path(*Path(self.source).parts[: -len(self.relative_path.parts)]).name
        digest = hashlib.sha256(os.fsencode(self.source)).hexdigest()[:8]
        paths = stem, self.relative_path, root / stem, root / self.relative_path
        return (*(path.as_posix() for path in paths), f"{stem.as_posix()}-{digest}")


def read_model_spec(model_path: Path) -> FeatureSpec | None:
    """Return the features that a model file takes, or None if it is invalid. Imports no torch."""
    try:
        return FeatureSpec.from_dict(read_header(model_path)["features"])
    except (OSError, safetensors.SafetensorError, LookupError, TypeError, ValueError):
        return None  # loading the model reports the error


def list_input_files(path: Path, spec: FeatureSpec | None) -> dict[Path, Path]:
    """Return the files that a model of `spec` reads for the song at `path`.

    Each key is a relative path. With the files copied to those paths, the song reads the same.
    """
    files = {Path(path.name): path}
    for member in spec.members if spec else ():
        if member.kind == EMBEDDINGS_KIND:
            source = Path(member.source).name  # from a model file, so it may be any path
            name = Path(EMBEDDINGS_DIRECTORY, source, path.name).with_suffix(".npy")
            with suppress(InputError):  # analysing the song reports it
                files[name] = find_embeddings_file(path, member)
    return files | {
        name.with_name(info_file.name): info_file
        for name, file in files.items()
        if name.suffix.lower() == ".npy" and (info_file := find_info_file(file))
    }


def find_songs(paths: Iterable[Path], spec: FeatureSpec | None = None) -> list[Song]:
    """Return each file in `paths`, and the recordings below each directory, without duplicates.

    If `spec` is precomputed embeddings, the `.npy` files in a directory are its recordings.

    Raises:
        InputError: A directory contains no recordings.

    Warns:
        InputWarning: A directory has files of an unknown type that cannot be decoded.
    """
    songs: dict[str, Song] = {}
    takes_embeddings = spec is not None and spec.kind == EMBEDDINGS_KIND
    for path in paths:
        if path.is_dir():
            files = _find_arrays(path) if takes_embeddings else _find_song_files(path)
            discovered = [Song(file, file.relative_to(path)) for file in files]
            if not discovered:
                suffixes = " ".join(AUDIO_SUFFIXES)
                raise InputError(
                    f"{path}: holds no recordings. Give a directory with any of {suffixes}."
                )
        else:
            discovered = [Song(path, Path(path.name))]
        for song in discovered:
            songs.setdefault(song.source, song)
    return list(songs.values())


def _find_arrays(directory: Path) -> list[Path]:
    files = walk_files(directory, skip_unreadable=True)
    if paths := [path for path in files if path.suffix.lower() == ".npy"]:
        return paths
    raise InputError(
        f"{directory}: holds no .npy file, and the model takes precomputed embeddings."
    )


def _find_song_files(directory: Path) -> list[Path]:
    """Select files by their extension or, if that is unknown, by their content."""
    paths, unknown_names = [], []
    for path in walk_files(directory, skip_unreadable=True):
        name = path.name.lower()
        if name.endswith((*AUDIO_SUFFIXES, MEL_SUFFIX)):
            paths.append(path)
        elif name.endswith(".csv"):  # label files and results are also CSV
            if _is_chroma_file(path):
                paths.append(path)
        elif path.is_file() and not name.endswith(NON_AUDIO_SUFFIXES):
            if has_audio(path):
                paths.append(path)
            else:
                unknown_names.append(path.relative_to(directory).as_posix())
    if paths and unknown_names:
        names = ", ".join(unknown_names[:MAX_LISTED_FILES])
        if len(unknown_names) > MAX_LISTED_FILES:
            names += f" and {len(unknown_names) - MAX_LISTED_FILES} more"
        message = f"{directory}: skipped, as no audio can be decoded from them: {names}"
        warnings.warn(message, InputWarning, stacklevel=1)
    return paths


def _is_chroma_file(path: Path) -> bool:
    """Return whether `path` is chroma, or is an unreadable file with the name of chroma."""
    try:
        with open_text(path) as file:
            return any(parse_chroma_row(line) is not None for line in file.read(4096).split("\n"))
    except InputError as error:
        if "chroma" in path.name.lower():
            return True
        warnings.warn(f"{error} It is skipped.", InputWarning, stacklevel=1)
        return False
