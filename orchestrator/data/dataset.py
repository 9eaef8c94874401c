"""An experiment's dataset: checked tracks, their duplicates and their cached features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from data_adapters.checks.corpus import check_corpus
from data_adapters.common.garbage_collection import pause_garbage_collection
from data_adapters.corpora.corpus import Corpus
from data_adapters.corpora.registry import CORPORA, read_corpus
from data_adapters.errors import InputError
from data_adapters.splits.matching import assign_song_ids
from data_adapters.splits.seen_songs import SongRecord, build_song_record
from data_adapters.track import Track
from models.training.sampler import Song
from orchestrator.common.hashing import compute_digest
from orchestrator.common.storage import Location
from orchestrator.config.identity import serialize_annotation
from orchestrator.config.schema import FeatureNames, GridConfig
from orchestrator.data.data_root import DataRoot
from orchestrator.data.feature_cache import CacheEntry, EntriesByPath, FeatureCache
from orchestrator.data.feature_sources import FeatureSources
from orchestrator.data.parallel_map import Connect

PLACEHOLDER_ENTRY = CacheEntry("", 0.0, 0.0, "")


def get_corpus_title(corpus: str) -> str:
    """Return the display name of `corpus`."""
    return CORPORA[corpus].title if corpus in CORPORA else corpus


@dataclass
class Dataset:
    """The usable tracks of a config's corpora, with their feature cache entries."""

    tracks: dict[str, list[Track]]  # the usable tracks, by corpus
    song_ids: dict[str, int]  # by track key; duplicates of one song have the same id
    caches: dict[FeatureNames, FeatureCache]  # by the value of the config key `features`
    entries: dict[FeatureNames, EntriesByPath]  # by `features`, then by the path of the recording
    reports: dict[str, Any] = field(default_factory=dict)  # the data check, by corpus
    synthetic: bool = False
    # By `features`, then by track key.
    signatures: dict[FeatureNames, dict[str, np.ndarray]] = field(default_factory=dict)
    _records: dict[tuple[str, FeatureNames], SongRecord] = field(default_factory=dict)
    _songs: dict[tuple[str, FeatureNames], tuple[Song, str]] = field(default_factory=dict)

    def resolve_song(self, track: Track, features: FeatureNames) -> tuple[Song, str]:
        """Return the song of `track`, and the hash of its key, labels and recording."""
        if (track.key, features) not in self._songs:
            entry = self.entries[features].get(track.signal, PLACEHOLDER_ENTRY)  # type: ignore[arg-type]
            assert isinstance(entry, CacheEntry)
            loader = self.caches[features].get_loader(entry)
            song = Song(track.key, track.annotations, track.excerpt, entry.duration_s, loader)
            labels = [serialize_annotation(annotation) for annotation in track.annotations]
            labels += [list(map(list, a.details)) for a in track.annotations if a.details]
            song_hash = compute_digest(track.key, labels, track.excerpt, entry.content_hash)
            self._songs[track.key, features] = song, song_hash
        return self._songs[track.key, features]

    def get_song_record(self, track: Track, features: FeatureNames) -> SongRecord:
        """Return the identifiers of `track` that a model trained on `features` stores."""
        if (track.key, features) not in self._records:
            signature = self.signatures.get(features, {}).get(track.key)
            self._records[track.key, features] = build_song_record(track, signature)
        return self._records[track.key, features]


class DatasetBuilder:
    """Reads the label files of a config's corpora, and builds a `Dataset` from them.

    Args:
        config: Names the corpora and the label mappings.
        kinds: The systems' values of the config key `features`.
        root: The open data root.
        output_directory: Contains the feature caches.
    """

    @pause_garbage_collection()
    def __init__(
        self,
        config: GridConfig,
        kinds: Sequence[FeatureNames],
        root: DataRoot,
        output_directory: Location,
    ):
        self.root = root

        def read_corpora(prefer_mel: bool, embeddings_name: str) -> list[Corpus]:
            return [
                read_corpus(
                    name,
                    root.directory,
                    config.mappings,
                    prefer_mel=prefer_mel,
                    classes=config.classes,
                    embeddings_name=embeddings_name,
                )
                for name in dict.fromkeys(config.corpora)
            ]

        self._sources = sources = FeatureSources(kinds, root, output_directory, read_corpora)
        self.corpora, self.signals, self.caches = sources.corpora, sources.signals, sources.caches

    def require_recordings(self) -> None:
        """Raise `InputError` if a corpus has no recording."""
        self._require_corpora(
            {corpus.name: any(track.signal for track in corpus.tracks) for corpus in self.corpora}
        )

    def _require_corpora(
        self, usable: Mapping[str, object], reports: Mapping[str, Any] = {}
    ) -> None:
        lines = [
            _describe_missing_corpus(corpus, reports.get(corpus.name))
            for corpus in self.corpora
            if not usable[corpus.name]
        ]
        if lines:
            available = ",".join(name for name in usable if usable[name])
            hint = (
                f"\nOr use only the available corpora: 'corpora=[{available}]'" if available else ""
            )
            raise InputError(f"data are missing in {self.root.location}:\n{''.join(lines)}{hint}")

    def are_features_cached(self) -> bool:
        """Return whether every recording is in every feature cache."""
        return self._sources.are_features_cached()

    def build_dataset(self, connect: Connect | None) -> Dataset:
        """Extract missing features, and check each recording against its labels.

        Args:
            connect: See `map_batches`. It is called only if features are missing.
        """
        self.require_recordings()
        return self._build_checked_dataset(self._sources.extract_missing(connect))

    @pause_garbage_collection()
    def _build_checked_dataset(self, entries: dict[FeatureNames, EntriesByPath]) -> Dataset:
        tracks, reports = {}, {}
        for corpus in self.corpora:
            durations_s: dict[str, float | InputError] = {}
            for track in corpus.tracks:
                if track.signal:
                    track_entries = [by_path[track.signal] for by_path in entries.values()]
                    entry = next(
                        (error for error in track_entries if isinstance(error, InputError)),
                        track_entries[0],
                    )
                    durations_s[track.key] = (
                        entry if isinstance(entry, InputError) else entry.duration_s
                    )
            tracks[corpus.name], reports[corpus.name] = check_corpus(corpus, durations_s)
        self._require_corpora(tracks, reports)
        # Unusable tracks count too, since their ids and titles can link two usable ones.
        all_tracks = [track for corpus in self.corpora for track in corpus.tracks]
        signatures = self._sources.load_signatures(all_tracks)
        song_ids = assign_song_ids(all_tracks, next(iter(signatures.values())))
        return Dataset(
            tracks, song_ids, self.caches, entries, reports, self.root.synthetic, signatures
        )

    def build_unchecked_dataset(self) -> Dataset:
        """Build a dataset from labels alone. A corpus without recordings keeps all its tracks."""
        tracks = {
            corpus.name: [track for track in corpus.tracks if track.signal] or corpus.tracks
            for corpus in self.corpora
        }
        song_ids = assign_song_ids([track for corpus in self.corpora for track in corpus.tracks])
        entries: dict[FeatureNames, EntriesByPath] = {kind: {} for kind in self.caches}
        return Dataset(tracks, song_ids, self.caches, entries, synthetic=self.root.synthetic)


def _describe_missing_corpus(corpus: Corpus, report: Mapping[str, Any] | None) -> str:
    exclusions = report["left_out"] if report else corpus.excluded
    if report or (exclusions and not corpus.tracks):
        song, reason = next(iter(exclusions.items()))
        return (
            f"- {get_corpus_title(corpus.name)}: no song is usable, for example {song}: {reason}\n"
        )
    problem = (
        f"{len(corpus.tracks)} labelled songs, but no recording" if corpus.tracks else "no labels"
    )
    published = CORPORA.get(corpus.name)
    remedy = (
        published.setup_instructions
        if published
        else "Give each recording a label file of the same name."
    )
    if corpus.embeddings_names:
        remedy += f" Or set features=embeddings/{corpus.embeddings_names[0]}."
    return f"- {get_corpus_title(corpus.name)}: {problem}. {remedy}\n"
