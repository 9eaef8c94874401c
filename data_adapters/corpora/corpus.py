"""The input and output types of a corpus reader."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from data_adapters.errors import InputError, ReadError
from data_adapters.files.discovery import (
    find_signals,
    get_relative_stem,
    is_embeddings_file,
    normalize_unicode,
    walk_files,
)
from data_adapters.labels.rows import ParseLog
from data_adapters.labels.taxonomy import Taxonomy
from data_adapters.track import Track


class CorpusSource:
    """The file listing of a corpus directory, with the options for reading it.

    Attributes:
        directory: The corpus directory.
        taxonomy: The classes and the user's mappings.
        files: All non-hidden files below `directory`, except arrays of embeddings.
        embeddings: By NAME, the arrays in `embeddings/NAME`, by relative path without suffix.
        signals: The arrays of `embeddings_name` if it is given, and otherwise the result of
            `find_signals` for `files` and `prefer_mel`.
    """

    def __init__(
        self, directory: Path, taxonomy: Taxonomy, prefer_mel: bool, embeddings_name: str = ""
    ) -> None:
        self.directory, self.taxonomy = directory, taxonomy
        self.files: list[Path] = []
        self.embeddings: dict[str, dict[str, Path]] = {}
        for path in walk_files(directory):
            if is_embeddings_file(path.parts[len(directory.parts) :]):
                _, name, stem = get_relative_stem(path, directory).split("/", 2)
                self.embeddings.setdefault(name, {})[stem] = path
            else:
                self.files.append(path)
        self.signals = (
            self.embeddings.get(normalize_unicode(embeddings_name), {})
            if embeddings_name
            else find_signals(self.files, directory, prefer_mel)
        )

    def filter_by_suffix(self, *suffixes: str) -> list[Path]:
        """Return the files whose lower-case name ends with one of `suffixes`."""
        return [path for path in self.files if path.name.lower().endswith(suffixes)]


@dataclass
class Corpus:
    """The result of reading a corpus. Each annotated song is in `tracks` or in `excluded`.

    Attributes:
        name: The name of the corpus directory.
        tracks: The songs with valid labels, with or without a signal file.
        excluded: The reason that each other song is unusable, by track id.
        repairs: The repairs applied to the labels, by track id.
        spellings: The number of sections for each pair of original label and class.
        ignored: The reason that each skipped item does not count as a song of this corpus.
        published_durations_s: The publisher's recording duration in seconds, by track id.
        embeddings_names: The NAME of each directory `embeddings/NAME` that holds arrays.
    """

    name: str
    tracks: list[Track] = field(default_factory=list)
    excluded: dict[str, str] = field(default_factory=dict)
    repairs: dict[str, list[str]] = field(default_factory=dict)
    spellings: Counter[tuple[str, str | None]] = field(default_factory=Counter)
    ignored: dict[str, str] = field(default_factory=dict)
    published_durations_s: dict[str, float] = field(default_factory=dict)
    embeddings_names: tuple[str, ...] = ()

    @contextmanager
    def collect_parse_log(self, track_id: str) -> Iterator[ParseLog]:
        """Yield a log for reading one track, and merge it into the corpus on success.

        An `InputError` in the block is suppressed and recorded in `excluded[track_id]`. A
        `ReadError` is raised, since it would change the folds of one launch alone.
        """
        log = ParseLog()
        try:
            yield log
        except ReadError:
            raise
        except InputError as error:
            self.excluded[track_id] = str(error)
        else:
            self.spellings.update(log.spellings)
            if log.repairs:
                self.repairs.setdefault(track_id, []).extend(log.repairs)
