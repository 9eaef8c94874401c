"""Planning: the runs that each system needs, grouped by table row."""

from collections.abc import Sequence
from dataclasses import dataclass

from data_adapters.common.garbage_collection import pause_garbage_collection
from data_adapters.corpora.registry import CORPORA
from data_adapters.errors import InputError
from data_adapters.track import Track
from models.training.sampler import Song
from orchestrator.common.hashing import compute_digest
from orchestrator.common.storage import Location
from orchestrator.config.identity import describe_training
from orchestrator.config.schema import FeatureNames, GridConfig, System
from orchestrator.config.validation import describe_unknown_name
from orchestrator.data.dataset import Dataset, get_corpus_title
from orchestrator.data.split_file import SPLITS_FILE
from orchestrator.data.split_notes import describe_splits
from orchestrator.data.splits import Split, Splitter
from orchestrator.data.training_songs import describe_training_songs
from orchestrator.runs.fine_tuning import find_seen_keys
from orchestrator.runs.run import Run

DEFAULT_FOLD_COUNT = 4


@dataclass(frozen=True)
class RowPlan:
    """The runs of one table row: one system on one test corpus, for each fold and seed."""

    corpus: str
    system: System
    runs: list[Run]
    leak_count: int  # duplicates of test songs in the training data, over all folds
    related_count: int = 0  # other songs there with a test song's title or artist


class Planner:
    """Builds the runs of a config.

    Attributes:
        tests: The fold count, or `held_out`, of each available test corpus. The file
            `config.splits` overrides the values.
        notes: Footnotes for the table, about splits and omitted corpora or systems.
    """

    def __init__(
        self,
        config: GridConfig,
        systems: Sequence[System],
        dataset: Dataset,
        output_directory: Location,
    ) -> None:
        self.config, self.dataset, self.output_directory = config, dataset, output_directory
        self.notes: list[str] = []
        excluded = {*config.validation.corpora, *config.extra}
        excluded |= {name for system in systems for name in system.run.extra}
        # Unselected systems count too, so that `only` does not change any training set.
        excluded |= {
            name for keys in config.systems.values() for name in (keys or {}).get("extra", ())
        }
        for name in (excluded | config.tests.keys()) - {*config.corpora}:
            # A published corpus may be omitted, so that a config runs on the available data.
            if name not in CORPORA or name in config.validation.corpora:
                raise InputError(f"{name!r} is not in corpora: add it there, or correct its name")
        if overlap := excluded & config.tests.keys():
            raise InputError(f"{min(overlap)} is in tests, so remove it from extra and validation")
        excluded |= {
            name
            for name, tracks in dataset.tracks.items()
            if tracks and all(track.excerpt for track in tracks)
        }
        base_corpora = [name for name in dict.fromkeys(config.corpora) if name not in excluded]
        if not base_corpora:
            raise InputError("corpora names no full songs to train on: add such a corpus")
        extra_corpora = [
            name for name in dataset.tracks if any(name in system.run.extra for system in systems)
        ]
        self.splitter = Splitter(config, dataset, base_corpora, extra_corpora)
        file_tests = self.splitter.file.test_sets if self.splitter.file else []
        self.tests = {
            name: folds
            for name, folds in config.tests.items()
            if name in base_corpora
            and (folds != "held_out" or len(base_corpora) > 1 or name in file_tests)
        } or dict.fromkeys(
            [name for name in file_tests if name in base_corpora] or base_corpora[:1],
            DEFAULT_FOLD_COUNT,
        )
        requested = config.tests or file_tests
        if untested := [get_corpus_title(name) for name in requested if name not in self.tests]:
            self.notes.append(f"Not tested, for lack of corpora: {', '.join(untested)}.")
        if config.score_on == "test":
            tracks = [track for corpus in self.tests for track in dataset.tracks[corpus]]
            self.splitter.untested_keys, notes = find_seen_keys(systems, tracks, dataset, "test")
            self.notes += notes

    def describe_seen_validation(self, systems: Sequence[System], runs: Sequence[Run]) -> list[str]:
        """Return notes on the validation songs of `runs` that a starting model was trained on."""
        keys = {song.key for run in runs for song in run.validation}
        tracks = [t for corpus in self.dataset.tracks.values() for t in corpus if t.key in keys]
        return find_seen_keys(systems, tracks, self.dataset, "validation")[1]

    def _check_corpora(self, system: System) -> bool:
        """Return whether the `extra` corpora of `system` are available, and add a note if not."""
        if missing := set(system.run.extra) - set(self.config.corpora):
            self.notes.append(f"{system.name} is left out, since corpora lacks {min(missing)}.")
        return not missing

    @pause_garbage_collection()
    def plan_rows(
        self, systems: Sequence[System], include_test_songs: bool = True
    ) -> list[RowPlan]:
        """Return a plan for each test corpus and system, ordered by corpus.

        With `include_test_songs=False` the runs have no test songs, as in the trials of a sweep.

        Raises:
            InputError: If no row remains, or a run has no training or validation songs.
        """
        for system in systems:
            for name in set(system.tests) - {*self.config.tests, *self.tests, *CORPORA}:
                raise InputError(
                    f"{system.name}: {describe_unknown_name('test', name, self.config.tests)}"
                )
        systems = list(filter(self._check_corpora, systems))
        row_plans = [
            self._plan_row(corpus, system, include_test_songs and self.config.score_on == "test")
            for corpus in self.tests
            for system in systems
            if corpus in system.tests or not system.tests
        ]
        if not row_plans:
            raise InputError(" ".join(["no system has a test corpus to run on.", *self.notes]))
        splits = {plan.corpus: self.splitter.splits[plan.corpus] for plan in row_plans}
        notes = describe_splits(self.config, splits, self.dataset.song_ids)
        if include_test_songs and self.config.score_on == "validation":
            runs = [run for row_plan in row_plans for run in row_plan.runs]
            notes += self.describe_seen_validation(systems, runs)
        self.notes += [note for note in notes if note not in self.notes]
        return row_plans

    def render_split_file(self) -> dict[str, bytes]:
        """Return splits.csv, by name, with all folds of the test corpora planned so far."""
        return {SPLITS_FILE: self.splitter.format_file()}

    def plan_single_run(self, system: System) -> Run:
        """Return a run that trains and validates on all songs, and has no test songs."""
        if not self._check_corpora(system):
            raise InputError(self.notes[-1])
        [split] = self.splitter.generate_splits(None)
        return self._plan_run(
            system.name,
            system,
            system.run.seed,
            self.splitter.select_training_tracks(split, system.run),
        )

    def _plan_row(self, corpus: str, system: System, include_test_songs: bool) -> RowPlan:
        runs, leaked_keys, related_keys = [], set(), set()
        for split in self.splitter.generate_splits(corpus, self.tests[corpus]):
            split = self.splitter.select_training_tracks(split, system.run)
            leaked_keys |= {track.key for track in split.leaks}
            related_keys |= {track.key for track in split.related}
            for seed in dict.fromkeys(self.config.seeds) or (system.run.seed,):
                name = f"{get_corpus_title(corpus)} / {system.name}"
                name += "" if split.fold is None else f" / fold {split.fold}"
                name += f" / seed {seed}" if self.config.seeds else ""
                runs.append(
                    self._plan_run(
                        name,
                        system,
                        seed,
                        split if include_test_songs else split._replace(test=[]),
                    )
                )
        if not runs:
            raise InputError(
                f"a model in init_from was trained on every test song of {corpus}: "
                "test on other songs"
            )
        return RowPlan(corpus, system, runs, len(leaked_keys), len(related_keys))

    def _resolve_songs(
        self, tracks: Sequence[Track], features: FeatureNames
    ) -> tuple[tuple[Song, ...], str]:
        """Return the songs of `tracks`, sorted by key, and the hash of their content."""
        pairs = [self.dataset.resolve_song(track, features) for track in tracks]
        pairs.sort(key=lambda pair: pair[0].key)
        return tuple(song for song, _ in pairs), compute_digest(
            [song_hash for _, song_hash in pairs]
        )

    def _plan_run(self, name: str, system: System, seed: int, split: Split) -> Run:
        config = system.run.model_copy(update={"seed": seed})
        if self.dataset.reports and not (split.train and split.validation):
            raise InputError(
                f"{name}: {len(split.train)} songs remain to train and {len(split.validation)} to "
                f"validate, after removing {len(split.leaks)} copies of test songs and "
                f"{len(split.related)} songs with their artist or title: add songs"
            )
        train, train_hash = self._resolve_songs(split.train, config.features)
        validation, validation_hash = self._resolve_songs(split.validation, config.features)
        test, test_hash = self._resolve_songs(split.test, config.features)
        spec = self.dataset.caches[config.features].spec
        identity = describe_training(config, spec, any(song.excerpt for song in train))
        if system.starting_model:
            identity["init_from"] = system.starting_model.digest
        return Run(
            name=name,
            config=config,
            spec=spec,
            train=train,
            validation=validation,
            test=test,
            identity={**identity, "songs": {"train": train_hash, "validation": validation_hash}},
            test_id=test_hash[:8],
            data_fingerprint=compute_digest(train_hash, validation_hash, test_hash),
            synthetic=self.dataset.synthetic,
            output_directory=self.output_directory,
            starting_model=system.starting_model,
            fold=split.fold,
            training_songs=describe_training_songs(
                self.dataset, config.features, split.train, split.validation
            ),
        )
