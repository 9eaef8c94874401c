"""File discovery, and pairing of label files with signal files by name.

A signal file is a recording, or a file of published features (mel or chroma) of a recording.
"""

import os
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from data_adapters.errors import InputError, InputWarning
from data_adapters.files.audio import AUDIO_SUFFIXES

MEL_SUFFIX = "-mel.npy"
EMBEDDINGS_DIRECTORY = "embeddings"
CHROMA_FILE_NAME = "bothchroma.csv"
# File systems create the last two at the root of a volume, and users cannot read them.
_HIDDEN_DIRECTORY_PREFIXES = (".", "__MACOSX", "lost+found", "System Volume Information")
# Directories that are named after a file type, not after an album.
_TYPE_DIRECTORIES = {"audio", "recordings", "labels", "annotations", "references", "seglab", "mels"}


def normalize_unicode(name: str) -> str:
    """Return `name` in Unicode normalization form NFC."""
    return unicodedata.normalize("NFC", name)


def walk_files(directory: Path, skip_unreadable: bool = False) -> Iterator[Path]:
    """Yield all non-hidden files below `directory`, in a deterministic order.

    Symbolic links are followed, and each directory is visited once.

    Raises:
        InputError: A directory is unreadable. With `skip_unreadable` this is an `InputWarning`.
    """

    def report_unreadable(error: OSError) -> None:
        if isinstance(error, FileNotFoundError):
            return
        cause = f"{error.filename}: cannot be read ({error.strerror})."
        if not skip_unreadable:
            raise InputError(f"{cause} Repair or remove the directory.") from None
        warnings.warn(f"{cause} Its files are skipped.", InputWarning, stacklevel=1)

    visited = set()
    walk = os.walk(directory, onerror=report_unreadable, followlinks=True)
    for parent_name, subdirectories, file_names in walk:
        parent = Path(parent_name)
        status = parent.stat()
        if (status.st_dev, status.st_ino) in visited:
            subdirectories.clear()
            continue
        visited.add((status.st_dev, status.st_ino))
        subdirectories[:] = sorted(
            name for name in subdirectories if not name.startswith(_HIDDEN_DIRECTORY_PREFIXES)
        )
        yield from (
            parent / name for name in sorted(file_names) if not name.startswith((".", "~$"))
        )


def get_relative_stem(path: Path, directory: Path) -> str:
    """Return `album/song` for `directory/album/song.lab`, in Unicode form NFC."""
    return normalize_unicode("/".join((*path.parts[len(directory.parts) : -1], path.stem)))


def is_signal_file(path: Path | str) -> bool:
    """Return whether `path` names a recording or published features. The file is not opened."""
    return str(path).lower().endswith((MEL_SUFFIX, CHROMA_FILE_NAME, *AUDIO_SUFFIXES))


def find_signals(files: Iterable[Path], directory: Path, prefer_mel: bool) -> dict[str, Path]:
    """Select one signal file per recording: chroma, then WAV or FLAC, other audio, and mel.

    Args:
        files: Paths below `directory`. Those that are not signal files are skipped.
        directory: The base of the relative names.
        prefer_mel: Whether a mel file takes priority over audio.

    Returns:
        Paths by relative name, without the suffix that identifies the format.
    """
    candidates = []
    for path in filter(is_signal_file, files):
        name, file_name = get_relative_stem(path, directory), path.name.lower()
        if file_name == CHROMA_FILE_NAME:
            candidates.append((0, name.rpartition("/")[0], path))
        elif file_name.endswith(MEL_SUFFIX):
            candidates.append((0 if prefer_mel else 3, name[: -len("-mel")], path))
        else:
            candidates.append((1 if file_name.endswith((".wav", ".flac")) else 2, name, path))
    signals: dict[str, Path] = {}
    for _, name, path in sorted(candidates, key=lambda candidate: candidate[0]):
        signals.setdefault(name, path)
    return signals


def is_embeddings_file(relative_parts: Sequence[str]) -> bool:
    """Return whether a path in a corpus, given as its components, is `embeddings/NAME/**.npy`."""
    return (
        len(relative_parts) > 2
        and relative_parts[0] == EMBEDDINGS_DIRECTORY
        and relative_parts[-1].lower().endswith(".npy")
    )


def index_by_stem(signals: dict[str, Path]) -> dict[str, Path]:
    """Re-key the result of `find_signals` by lower-case stem. The first of equal stems is kept."""
    return {name.rpartition("/")[2].lower(): path for name, path in reversed(signals.items())}


def pair_by_name(names: Iterable[str], signals: dict[str, Path]) -> dict[str, Path]:
    """Match each name to a file: by full path, then by album and stem, then by stem alone.

    The comparison ignores case and directories such as `audio/` and `labels/`. A match on less
    than the full path must be unique on both sides.

    Args:
        names: Relative paths without suffix.
        signals: Files by relative path without suffix.

    Returns:
        The file of each name that has a match.
    """
    names = list(names)
    pairs = {name: signals[name] for name in names if name in signals}
    if len(pairs) == len(names):
        return pairs
    name_albums = {key[:-1] for key in _group_by_path_suffix(names, 2)}
    signal_albums = {key[:-1] for key in _group_by_path_suffix(signals, 2)}
    shared_albums = (name_albums & signal_albums) - {()}
    for depth in (0, 2, 1):
        signal_groups = _group_by_path_suffix(signals, depth)
        for key, name_group in _group_by_path_suffix(names, depth).items():
            signal_group = signal_groups.get(key)
            if not signal_group or (depth and len(name_group) + len(signal_group) > 2):
                continue
            # An album that exists on both sides is matched only with itself.
            album_keys = _group_by_path_suffix([name_group[0], signal_group[0]], 2)
            if len(album_keys) == 1 or shared_albums.isdisjoint(k[:-1] for k in album_keys):
                for name in name_group:
                    pairs.setdefault(name, signals[signal_group[0]])
    return pairs


def _group_by_path_suffix(names: Iterable[str], depth: int) -> dict[tuple[str, ...], list[str]]:
    """Group names by their last `depth` path components, or by all of them if `depth` is 0."""
    groups = defaultdict(list)
    for name in names:
        *directories, stem = name.casefold().split("/")
        components = (*(part for part in directories if part not in _TYPE_DIRECTORIES), stem)
        groups[components[-depth:]].append(name)
    return groups
