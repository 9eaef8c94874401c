"""Planning the paper's grid, and a sampler's memory, at the paper's scale and at ten times that."""

import base64
from pathlib import Path

import numpy as np

from data_adapters.annotation import Annotation, Section
from experiments.benchmarks.common.measurement import Cost, compare_with_limit, measure_call
from experiments.benchmarks.data import (
    SONG_DURATION_S,
    sample_signatures,
    write_paper_scale_corpora,
)
from models.features.spec import SPECS
from models.inference.model import build_network
from models.training.batch_loader import BatchLoader
from models.training.feature_file import FeatureFile
from models.training.sampler import Padding, Sampler, Song
from orchestrator.common.storage import Location
from orchestrator.config.loading import load_experiment
from orchestrator.data.data_root import DataRoot
from orchestrator.data.dataset import DatasetBuilder
from orchestrator.data.feature_cache import CacheEntry
from orchestrator.runs.planning import Planner

PLAN_LIMIT_S, MAX_TENFOLD_TIME_RATIO = 10, 12


def run_benchmarks(work_directory: Path) -> dict[str, dict]:
    """Measure planning time and sampling memory, each at two dataset sizes."""
    small, large = (
        _measure_sampling(work_directory / f"features-{count}", count) for count in (200, 2000)
    )
    paper_scale, tenfold = (
        _measure_planning(work_directory / f"scale-{scale}", scale) for scale in (1, 10)
    )
    return {
        "planning at the paper's scale": compare_with_limit(paper_scale, PLAN_LIMIT_S),
        "planning at ten times that": compare_with_limit(
            tenfold, MAX_TENFOLD_TIME_RATIO * paper_scale.seconds
        ),
        "sampling's memory, 200 against 2,000 songs": {
            "ratio": small.peak_mb / large.peak_mb,
            "required": 0.95,
            "peak_mb": large.peak_mb,
        },
    }


def _measure_planning(directory: Path, scale: int) -> Cost:
    """Time planning from label files to run ids, at `scale` times the paper's size.

    The feature cache has an entry for every recording.
    """
    write_paper_scale_corpora(directory / "data", scale, with_audio=False)
    root, out = (
        DataRoot(Location.parse(directory / "data"), directory / "data"),
        Location.parse(directory),
    )
    experiment = load_experiment("paper")
    config, systems = experiment.config, experiment.build_systems()

    def fill_cache() -> None:
        library = DatasetBuilder(config, ["auto"], root, out)
        tracks = [track for corpus in library.corpora for track in corpus.tracks]
        vectors, index = sample_signatures(tracks), {}
        for track in tracks:
            assert track.signal
            signature = base64.b64encode(vectors[track.key].tobytes()).decode()
            index[library.signals[track.signal].fingerprint] = CacheEntry(
                "silence", 0, SONG_DURATION_S, signature
            )
        (library.caches["auto"].directory / "index.json").write_json(index)
        (library.caches["auto"].directory / "silence.npy").write(b"")

    def plan_runs() -> None:
        dataset = DatasetBuilder(config, ["auto"], root, out).build_dataset(lambda: None)
        Planner(config, systems, dataset, out).plan_rows(systems)

    fill_cache()
    return measure_call(plan_runs)


def _measure_sampling(directory: Path, song_count: int) -> Cost:
    """Measure loading 2,000 chunks from `song_count` sparse feature files of 6 MB each."""
    directory.mkdir()
    spec, annotation = (
        SPECS["stft"],
        Annotation.from_sections([Section(0, SONG_DURATION_S, "verse")]),
    )
    songs = []
    for index in range(song_count):
        path = directory / f"{index}.npy"
        np.lib.format.open_memmap(
            path, "w+", np.float16, (int(SONG_DURATION_S / spec.hop_s), spec.bins)
        )
        features = FeatureFile(path.absolute, 0, SONG_DURATION_S)
        songs.append(Song(path.name, (annotation,), False, SONG_DURATION_S, features))
    sampler = Sampler(songs, build_network("spectnt", spec, {}), 24, Padding(), 0)
    loader = BatchLoader(sampler)
    return measure_call(
        lambda: sum(len(loader.load_batch(step, range(20)).mask) for step in range(100))
    )
