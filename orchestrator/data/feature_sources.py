"""From the values of the config key `features` to their specs, their files and their entries."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from data_adapters.corpora.corpus import Corpus
from data_adapters.errors import InputError
from data_adapters.files.discovery import EMBEDDINGS_DIRECTORY
from data_adapters.track import Track
from models.features import embeddings
from models.features.published import read_mel_spec
from models.features.registry import get_extractor_class, parse_feature_name
from models.features.spec import EMBEDDINGS_KIND, FeatureSpec, combine_specs, find_reference_index
from orchestrator.common.storage import Location
from orchestrator.common.terminal import print_message
from orchestrator.config.schema import FeatureNames
from orchestrator.data import signature_cache
from orchestrator.data.data_root import DataRoot
from orchestrator.data.feature_cache import (
    CacheEntry,
    EntriesByPath,
    FeatureCache,
    SignalFile,
    describe_read_failure,
)
from orchestrator.data.parallel_map import Connect

KIND_BY_SUFFIX = {".csv": "chroma", ".npy": "mel"}
RECORDINGS = ""  # the source of all features but precomputed embeddings
MAX_PRINTED_ERRORS = 5


class FeatureSources:
    """The corpora of an experiment, with the files and the caches of its features.

    A source is the recordings, or one set of embeddings. A song is identified in all of them by
    its file in the first, which is the `signal` of its track.

    Args:
        features: The systems' values of the config key `features`.
        root: The open data root.
        output_directory: Contains the feature caches.
        read_corpora: Reads all corpora, given `prefer_mel` and `embeddings_name` of `read_corpus`.

    Attributes:
        corpora: The corpora, read with the first source.
        caches: By value of `features`. Those with a spectrogram or chroma come first.
    """

    def __init__(
        self,
        features: Sequence[FeatureNames],
        root: DataRoot,
        output_directory: Location,
        read_corpora: Callable[[bool, str], list[Corpus]],
    ) -> None:
        self._root = root
        self._entries: dict[FeatureSpec, EntriesByPath] = {}
        lists = {value: (value,) if isinstance(value, str) else value for value in features}
        names = list(dict.fromkeys(name for members in lists.values() for name in members))
        sources = sorted(set(map(_get_source, names)))
        self._corpora = {source: read_corpora("mel" in names, source) for source in sources}
        self.corpora = self._corpora[sources[0]]
        self._files = {source: self._resolve_files(source) for source in sources}
        specs = {name: self._resolve_spec(name) for name in names}
        if RECORDINGS in sources and all(spec.is_embedding for spec in specs.values()):
            # An encoder's frames depend on their position in its window, so they miss copies.
            lists["chroma"], specs["chroma"] = ("chroma",), self._resolve_spec("chroma")
        ordered = sorted(
            lists, key=lambda key: all(specs[name].is_embedding for name in lists[key])
        )
        self.caches = {
            key: FeatureCache(output_directory, combine_specs([specs[name] for name in lists[key]]))
            for key in ordered
        }

    @property
    def signals(self) -> dict[Path, SignalFile]:
        """The files of the first source, except broken links."""
        return self._get_signals(min(self._files))

    def are_features_cached(self) -> bool:
        """Return whether `extract_missing` has nothing to compute."""

        def refuse_connection() -> None:
            raise _MissingFeaturesError

        try:
            self._collect_entries(refuse_connection)
        except _MissingFeaturesError:
            return False
        return True

    def extract_missing(self, connect: Connect | None) -> dict[FeatureNames, EntriesByPath]:
        """Fill every cache, and print the first errors that exclude a song.

        Args:
            connect: See `map_batches`. It is called only if features are missing.

        Returns:
            By value of `features`, then by the `signal` of each track, its entry or its error.

        Raises:
            InputError: A file or an extractor is unavailable, or a frame rate is wrong.
        """
        entries = self._collect_entries(connect)
        messages = dict.fromkeys(
            str(entry)
            for by_path in entries.values()
            for entry in by_path.values()
            if isinstance(entry, InputError)
        )
        for message in list(messages)[:MAX_PRINTED_ERRORS]:
            print_message(f"Left out: {message}")
        if len(messages) > MAX_PRINTED_ERRORS:
            print_message(f"Left out: {len(messages) - MAX_PRINTED_ERRORS} more files")
        return entries

    def load_signatures(self, tracks: Sequence[Track]) -> dict[FeatureNames, dict[str, np.ndarray]]:
        """Return the content signatures of `tracks`, by value of `features` and by track key.

        Call `extract_missing` first. A list has the signatures of its reference member, and an
        embedding those of the first cache, which is spectral if there are recordings.
        """
        references = {
            key: cache.members[find_reference_index(cache.spec.members)] if cache.members else cache
            for key, cache in self.caches.items()
        }
        first = next(iter(references.values()))
        return {
            key: signature_cache.load_signatures(cache, self._entries[cache.spec], tracks)
            for key, reference in references.items()
            for cache in [first if reference.spec.is_embedding else reference]
        }

    def _collect_entries(self, connect: Connect | None) -> dict[FeatureNames, EntriesByPath]:
        self._entries = entries = {}
        for cache in self.caches.values():
            for member in cache.members or [cache]:
                if member.spec not in entries:
                    entries[member.spec] = self._extract_member(member, connect)
            if cache.members:
                members = [entries[spec] for spec in cache.spec.members]
                entries[cache.spec] = cache.align_missing(members, connect)
        return {key: entries[cache.spec] for key, cache in self.caches.items()}

    def _extract_member(self, cache: FeatureCache, connect: Connect | None) -> EntriesByPath:
        source = cache.spec.source if cache.spec.kind == EMBEDDINGS_KIND else RECORDINGS
        errors = {
            path: file for path, file in self._files[source].items() if isinstance(file, InputError)
        }
        entries = {**cache.extract_missing(self._get_signals(source), connect), **errors}
        if source != RECORDINGS:
            for corpus, source_corpus in zip(self.corpora, self._corpora[source], strict=True):
                songs = [
                    (track, entry.duration_s)
                    for track in corpus.tracks
                    if track.signal and isinstance(entry := entries[track.signal], CacheEntry)
                ]
                if songs and not embeddings.read_info(_list_paths(source_corpus)[0]).partial_labels:
                    directory = self._locate_embeddings(corpus, source)
                    embeddings.check_frame_rate(songs, cache.spec, directory)
        return entries

    def _get_signals(self, source: str) -> dict[Path, SignalFile]:
        files = self._files[source].items()
        return {path: file for path, file in files if isinstance(file, SignalFile)}

    def _resolve_files(self, source: str) -> dict[Path, SignalFile | InputError]:
        """Return each song's file in `source`, by the `signal` of its track."""
        files: dict[Path, SignalFile | InputError] = {}
        for corpus, source_corpus in zip(self.corpora, self._corpora[source], strict=True):
            paths = {track.id: track.signal for track in source_corpus.tracks}
            for track in corpus.tracks:
                if track.signal is None or track.signal in files:
                    continue
                if path := paths.get(track.id):
                    files[track.signal] = self._root.resolve_signal_file(path)
                else:
                    directory = self._locate_embeddings(corpus, source)
                    files[track.signal] = InputError(f"{directory}: has no array for {track.id}")
        return files

    def _resolve_spec(self, text: str) -> FeatureSpec:
        """Resolve `auto` to the kind of any published features, and otherwise to `stft`."""
        if source := _get_source(text):
            return self._resolve_embeddings_spec(source)
        published = {KIND_BY_SUFFIX.get(path.suffix.lower()): path for path in self.signals}
        if text == "auto":
            text = next((name for name in KIND_BY_SUFFIX.values() if name in published), "stft")
        if text == "mel" and "mel" in published:
            return read_mel_spec(published["mel"])
        name = parse_feature_name(text)
        return get_extractor_class(name.kind).build_spec(name)

    def _resolve_embeddings_spec(self, source: str) -> FeatureSpec:
        """Return the spec of `embeddings/<source>`, which must be the same in every corpus."""
        specs: dict[FeatureSpec, Location] = {}
        for corpus in self._corpora[source]:
            directory = self._locate_embeddings(corpus, source)
            if paths := _list_paths(corpus):
                frame_rate_hz = self._read_frame_rate_hz(paths[0])
                shapes = embeddings.sample_shapes(paths, self._read_shape)
                spec = embeddings.build_embeddings_spec(source, frame_rate_hz, shapes, directory)
                specs[spec] = directory
            elif corpus.tracks:
                others = ", ".join(name for name in corpus.embeddings_names if name != source)
                raise InputError(
                    f"{directory}: holds no array that is named as a song. Add <stem>.npy files, "
                    f"such as {corpus.tracks[0].id}.npy, and an info.json with frame_rate_hz."
                    + (f" The corpus has these embeddings: {others}." if others else "")
                )
        if not specs:
            raise InputError(f"{self._root.location}: no corpus has labels for embeddings/{source}")
        if len(specs) > 1:
            descriptions = " and ".join(
                f"{spec.bins} dimensions at {spec.rate_hz:g} Hz in {directory}"
                for spec, directory in specs.items()
            )
            raise InputError(f"embeddings/{source} has {descriptions}. Use one encoder for all.")
        return next(iter(specs))

    def _read_frame_rate_hz(self, path: Path) -> float:
        try:
            return embeddings.read_info(path).frame_rate_hz
        except InputError as error:  # names the S3 object, and not its temporary copy
            message = str(error).replace(str(self._root.directory), self._root.location.uri)
            raise InputError(message) from None

    def _read_shape(self, path: Path) -> tuple[int, ...]:
        file = self._root.location / path.relative_to(self._root.directory).as_posix()
        try:
            if not file.is_remote:
                return embeddings.open_array(path).shape
            with tempfile.NamedTemporaryFile() as copy:
                Path(copy.name).write_bytes(file.read())
                return embeddings.open_array(Path(copy.name), file).shape
        except OSError as error:
            raise InputError(describe_read_failure(file, error)) from None

    def _locate_embeddings(self, corpus: Corpus, source: str) -> Location:
        return self._root.location / f"{corpus.name}/{EMBEDDINGS_DIRECTORY}/{source}"


class _MissingFeaturesError(Exception):
    """A cache lacks a song."""


def _get_source(name: str) -> str:
    kind, _, source = name.partition("/")
    return source if kind == EMBEDDINGS_KIND else RECORDINGS


def _list_paths(corpus: Corpus) -> list[Path]:
    return list(dict.fromkeys(track.signal for track in corpus.tracks if track.signal))
