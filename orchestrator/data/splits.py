"""Disjoint test, validation and training sets for each fold."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from data_adapters.common.names import build_artist_keys
from data_adapters.errors import InputError
from data_adapters.splits.excerpts import sample_excerpts
from data_adapters.splits.folds import split_artist_folds, split_holdout
from data_adapters.splits.matching import list_composition_keys
from data_adapters.track import Track
from orchestrator.common.hashing import compute_digest
from orchestrator.config.schema import GridConfig, RunConfig
from orchestrator.data.dataset import Dataset
from orchestrator.data.split_file import SplitFile, TracksByRole, format_split_file


class Split(NamedTuple):
    """The tracks of one fold. `fold` is None for a held-out corpus."""

    fold: int | None
    test: list[Track]
    validation: list[Track]
    train: list[Track]
    extra: list[Track]  # the songs of `extra` corpora that may train
    leaks: list[Track]  # duplicates of test songs in the training and validation corpora
    related: list[Track]  # other songs there with the title or, in a fold, an artist of a test song

    def is_selected(self, config: GridConfig) -> bool:
        """Return whether `config.folds` includes this split."""
        return self.fold is None or self.fold in config.folds or not config.folds


class Splitter:
    """Splits the tracks of a dataset, or takes the splits of the file `config.splits`.

    Args:
        config: Has the keys that select the songs.
        dataset: The tracks and their copies.
        base_corpora: The corpora that every system trains on.
        extra_corpora: The corpora that any system lists in `extra`.

    Attributes:
        file: The file that `config.splits` names, or None.
        splits: All folds of each test corpus that `generate_splits` was called for.
        untested_keys: The keys of songs to omit from test sets, with any fold that has no others.
            Set it before `generate_splits` is called. It changes no training or validation set.
    """

    def __init__(
        self,
        config: GridConfig,
        dataset: Dataset,
        base_corpora: Sequence[str],
        extra_corpora: Sequence[str] = (),
    ) -> None:
        self.config, self.tracks, self.base_corpora = config, dataset.tracks, base_corpora
        self.extra_corpora = extra_corpora
        self.song_ids: Mapping[str, int] = dataset.song_ids
        self.file = SplitFile(config.splits, dataset) if config.splits else None
        self.splits: dict[str | None, list[Split]] = {}
        self.untested_keys: set[str] = set()
        self._sort_keys: dict[str, str] = {}

    def generate_splits(self, corpus: str | None, folds: int | str = "held_out") -> list[Split]:
        """Return the selected folds of `corpus`, or one split that holds out all of it.

        With `corpus=None`, return one split without test tracks. A file overrides `folds`.

        Raises:
            InputError: `config.folds` has an unknown index, or the file is invalid.
        """
        if corpus not in self.splits:
            if self.file:
                file_folds = self.file.read_folds(corpus, self.config.allow_leaks)
                splits = [self._adopt_split(fold, tracks) for fold, tracks in file_folds.items()]
            else:
                splits = list(self._compute_splits(corpus, folds))
            indices = [split.fold for split in splits]
            if indices != [None] and not {*self.config.folds} <= {*indices}:
                raise InputError(f"folds: {corpus} has the folds {indices[0]} to {indices[-1]}")
            self.splits[corpus] = list(self._omit_untested_songs(splits))
        return [split for split in self.splits[corpus] if split.is_selected(self.config)]

    def _omit_untested_songs(self, splits: Iterable[Split]) -> Iterator[Split]:
        for split in splits:
            test = [track for track in split.test if track.key not in self.untested_keys]
            if test or not split.test:
                yield split._replace(test=test)

    def format_file(self) -> bytes:
        """Return the content of splits.csv for all folds in `splits`."""
        return format_split_file(
            (corpus, fold, {"test": test, "validation": validation, "train": train + extra})
            for corpus, splits in self.splits.items()
            for fold, test, validation, train, extra, _, _ in splits
        )

    def _list_tracks(self, corpora: Iterable[str]) -> list[Track]:
        return [track for name in corpora for track in self.tracks[name]]

    def _compute_splits(self, corpus: str | None, folds: int | str) -> Iterator[Split]:
        corpus_tracks = self.tracks[corpus] if corpus else []
        other_tracks = self._list_tracks(name for name in self.base_corpora if name != corpus)
        if isinstance(folds, str):
            yield self._build_split(None, corpus_tracks, other_tracks)
            return
        parts = (
            split_artist_folds(corpus_tracks, folds, self.config.split_seed, self.song_ids)
            if corpus_tracks
            else []
        )
        for fold, test in enumerate(parts or [[]] * folds):
            remaining_tracks = [track for part in parts if part is not test for track in part]
            yield self._build_split(fold, test, remaining_tracks + other_tracks)

    def _build_split(self, fold: int | None, test: list[Track], candidates: list[Track]) -> Split:
        candidates, split = self._remove_leaks(candidates, Split(fold, test, [], [], [], [], []))
        split = self._select_validation(split._replace(train=candidates))
        return self._add_extra_corpora(split, self.extra_corpora)

    def _adopt_split(self, fold: int | None, tracks: TracksByRole) -> Split:
        """Return a fold of the file, with validation songs and `extra` corpora if it has none."""
        train = [track for track in tracks["train"] if track.corpus in self.base_corpora]
        extra = [track for track in tracks["train"] if track.corpus in self.extra_corpora]
        split = Split(fold, [*tracks["test"]], [*tracks["validation"]], train, extra, [], [])
        _, split = self._remove_leaks(split.validation + train + extra, split)  # only counts them
        if not split.validation:
            split = self._select_validation(split)
        listed_corpora = {track.corpus for track in extra}
        return self._add_extra_corpora(
            split, [name for name in self.extra_corpora if name not in listed_corpora]
        )

    def _select_validation(self, split: Split) -> Split:
        """Return `split` with validation songs, and without their copies in `train`."""
        config = self.config
        validation, split = self._remove_leaks(self._list_tracks(config.validation.corpora), split)
        songs = [track for track in split.train if not track.excerpt]
        if not config.validation.corpora and len(songs) > 1:
            _, validation = split_holdout(
                songs, config.validation.share, config.split_seed, self.song_ids
            )
        train = self._partition_duplicates(split.train, validation)[0]
        return split._replace(validation=validation, train=train)

    def _add_extra_corpora(self, split: Split, corpora: Iterable[str]) -> Split:
        tracks, split = self._remove_leaks(self._list_tracks(corpora), split)
        extra = self._partition_duplicates(split.extra + tracks, split.validation)[0]
        return split._replace(extra=extra)

    def select_training_tracks(self, split: Split, run: RunConfig) -> Split:
        """Apply `extra`, `song_share` and `excerpts` of `run` to the training set of `split`."""
        extra = [track for name in run.extra for track in split.extra if track.corpus == name]
        songs, withheld = self._sample_tracks(
            [track for track in split.train if not track.excerpt], run.song_share
        )
        excerpts = [track for track in split.train + extra if track.excerpt]
        for track in withheld if run.excerpts.per_song else ():
            excerpts += sample_excerpts(track, run.excerpts.per_song, self.config.split_seed)
        # Drop partially labelled duplicates of fully labelled training songs.
        partial = [track for track in extra if not track.excerpt]
        partial = (
            partial if self.config.allow_leaks else self._partition_duplicates(partial, songs)[0]
        )
        unused_corpora = {*self.extra_corpora} - {*run.extra}
        return split._replace(
            train=songs + partial + self._sample_tracks(excerpts, run.excerpts.share)[0],
            extra=[],
            leaks=[track for track in split.leaks if track.corpus not in unused_corpora],
            related=[track for track in split.related if track.corpus not in unused_corpora],
        )

    def _remove_leaks(self, tracks: list[Track], split: Split) -> tuple[list[Track], Split]:
        """Return the tracks to keep, and `split` with the others in `leaks` and `related`.

        With `allow_leaks`, all tracks are kept.
        """
        distinct, leaks = self._partition_duplicates(tracks, split.test)

        def list_name_keys(track: Track) -> list[str]:
            artists = () if split.fold is None else build_artist_keys(track.artist, track.title)
            titles = list_composition_keys(track)
            return [*artists, *(f"/{title}" for title in titles)]

        test_keys = {key for track in split.test for key in list_name_keys(track)}
        # A song's copies go with it, since a copy may lack the name that relates it.
        named = [track for track in distinct if not test_keys.isdisjoint(list_name_keys(track))]
        unrelated, related = self._partition_duplicates(distinct, named)
        split = split._replace(leaks=split.leaks + leaks, related=split.related + related)
        return tracks if self.config.allow_leaks else unrelated, split

    def _partition_duplicates(
        self, tracks: list[Track], other_tracks: list[Track]
    ) -> tuple[list[Track], list[Track]]:
        """Return the tracks whose song is not, and those whose song is, in `other_tracks`."""
        excluded = {self.song_ids[track.key] for track in other_tracks}
        parts: tuple[list[Track], list[Track]] = [], []
        for track in tracks:
            parts[self.song_ids[track.key] in excluded].append(track)
        return parts

    def _sample_tracks(
        self, tracks: list[Track], fraction: float
    ) -> tuple[list[Track], list[Track]]:
        """Return a random sample, which every larger fraction contains, and the remainder."""
        if fraction == 1:
            return tracks, []
        for track in tracks:
            if track.key not in self._sort_keys:
                self._sort_keys[track.key] = compute_digest(self.config.split_seed, track.key)
        shuffled = sorted(tracks, key=lambda track: self._sort_keys[track.key])
        count = max(round(fraction * len(tracks)), fraction > 0)
        return shuffled[:count], shuffled[count:]
