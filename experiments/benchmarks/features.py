"""Extraction of embeddings and of an encoder's frames, and a grid's memory at two corpus sizes.

All inputs are synthetic. The encoder is downloaded on first use, and the grids need 7 GB of disk.
"""

import json
import shutil
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import threadpoolctl
import torch
import transformers

from experiments.benchmarks.common.measurement import compare_costs, measure_call
from models.features.extract import compute_features
from models.features.huggingface import HuggingFaceEncoder, fetch_model
from models.features.registry import parse_feature_name
from orchestrator.cluster import connection
from orchestrator.common.storage import Location
from orchestrator.config.loading import load_experiment
from orchestrator.data.data_root import DataRoot
from orchestrator.data.dataset import DatasetBuilder
from orchestrator.workflows.grid import run_grid
from orchestrator.workflows.session import LaunchOptions

MODEL_ID, RATE_HZ, WINDOW_S = "openai/whisper-tiny", 16000, 30
ENCODER_CASES = [(40, ""), (240, ""), (240, ":2"), (240, ":2:10s")]  # seconds and name options
DIMENSIONS, FRAME_RATE_HZ, SONG_S = 1024, 25, 60
TIMED_SONG_COUNTS, GRID_SONG_COUNTS = (8, 200), (100, 1000)
CONFIG = {
    "name": "embeddings",
    "corpora": ["songs"],
    "tests": {"songs": 5},
    "folds": [0],
    "features": "embeddings/noise",
    "network": {"name": "cnn", "width": 16, "layers": 2},
    "training": {"epochs": 1, "steps_per_epoch": 60, "batch": 16},
}
# The title of a Ray worker process names its task or actor.
ROLE_TITLES = {"extraction": "ray::_call_on_device", "training": "ray::RayTrainWorker"}
SAMPLE_INTERVAL_S = 0.2
MIN_MEMORY_RATIO = 0.8


def run_benchmarks(work_directory: Path) -> dict[str, dict]:
    """Run the benchmarks in `work_directory`, and return each comparison by name."""
    with threadpoolctl.threadpool_limits(1):
        results = measure_encoder() | measure_embeddings(work_directory)
    return results | measure_grid_memory(work_directory)


def measure_encoder() -> dict[str, dict]:
    """Time `compute_features` against a loop over padded windows in `transformers`."""
    directory = fetch_model(MODEL_ID)
    preprocessor = transformers.AutoFeatureExtractor.from_pretrained(directory)
    encoder = transformers.AutoModel.from_pretrained(directory).encoder

    @torch.inference_mode()
    def run_plain_loop(samples: np.ndarray) -> object:
        windows = np.split(samples, range(WINDOW_S * RATE_HZ, len(samples), WINDOW_S * RATE_HZ))
        inputs = (preprocessor(x, sampling_rate=RATE_HZ, return_tensors="pt") for x in windows)
        return [encoder(**item, output_hidden_states=True).hidden_states for item in inputs]

    results, baselines = {}, {}
    for duration_s, options in ENCODER_CASES:
        samples = np.random.default_rng(0).normal(0, 0.1, duration_s * RATE_HZ).astype(np.float32)
        spec = HuggingFaceEncoder.build_spec(parse_feature_name(f"hf/{MODEL_ID}{options}"))
        compute_features(samples[:RATE_HZ], RATE_HZ, spec)  # loads the weights
        if duration_s not in baselines:
            baselines[duration_s] = measure_call(partial(run_plain_loop, samples))
        measured = measure_call(partial(compute_features, samples, RATE_HZ, spec))
        name = f"{spec.name} on {duration_s} s, against a loop in transformers"
        results[name] = compare_costs(measured, baselines[duration_s], 0.9)
    return results


def write_corpus(work_directory: Path, song_count: int) -> tuple[Path, Path]:
    """Write a data root of random float16 embeddings, and return it with its config file."""
    root = work_directory / f"data{song_count}"
    (directory := root / "songs" / CONFIG["features"]).mkdir(parents=True)  # type: ignore[operator]
    (directory / "info.json").write_text(json.dumps({"frame_rate_hz": FRAME_RATE_HZ}))
    rng = np.random.default_rng(0)
    frames = rng.standard_normal((4096, DIMENSIONS)).astype(np.float16)
    for index in range(song_count):
        stem = rng.bytes(6).hex()
        indices = rng.integers(len(frames), size=SONG_S * FRAME_RATE_HZ)
        np.save(directory / f"{stem}.npy", frames[indices])
        boundary_s = 10 + index % 40
        labels = f"0 {boundary_s} verse\n{boundary_s} {SONG_S} chorus\n"
        (root / f"songs/{stem}.lab").write_text(labels)
    (config_path := root / "config.yaml").write_text(json.dumps(CONFIG))
    return root, config_path


def measure_embeddings(work_directory: Path) -> dict[str, dict]:
    """Time a first and a second launch's dataset, in one process, against checking each array."""
    results = {}
    for song_count in TIMED_SONG_COUNTS:
        root, config_path = write_corpus(work_directory, song_count)
        config, output_directory = load_experiment(str(config_path)).config, root / "out"

        def build_dataset(root: Path = root, config: Any = config) -> object:
            data_root, out = DataRoot(Location.parse(root), root), Location.parse(root / "out")
            return DatasetBuilder(config, [config.features], data_root, out).build_dataset(None)

        def copy_checked_arrays(root: Path = root) -> None:
            for index, path in enumerate(sorted(root.glob("songs/**/*.npy"))):
                array = np.load(path).astype(np.float16)
                assert np.isfinite(array).all()
                np.save(root / f"copy{index}.npy", array)

        build_dataset()  # imports modules
        shutil.rmtree(output_directory)
        baseline = measure_call(copy_checked_arrays)
        for launch, required in (("first", None), ("second", 1.0)):
            name = f"{launch} launch on {song_count} embeddings, against a checked copy in numpy"
            results[name] = compare_costs(measure_call(build_dataset), baseline, required)
        shutil.rmtree(root)
    return results


@contextmanager
def sample_peak_memory() -> Iterator[dict[tuple[str, str], float]]:
    """Yield the peak MiB of one process, by its role and by `anonymous` or `resident`."""
    peaks_mb: dict[tuple[str, str], float] = defaultdict(float)
    driver, stop = psutil.Process(), threading.Event()

    def record_memory(process: psutil.Process) -> None:
        title = " ".join(process.cmdline())
        roles = [role for role, prefix in ROLE_TITLES.items() if title.startswith(prefix)]
        for role in ["driver"] if process == driver else roles:
            info = process.memory_info()
            for kind, size in (("anonymous", info.rss - info.shared), ("resident", info.rss)):
                peaks_mb[role, kind] = max(peaks_mb[role, kind], size / 2**20)

    def sample_processes() -> None:
        while not stop.wait(SAMPLE_INTERVAL_S):
            for process in (driver, *driver.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    record_memory(process)

    (thread := threading.Thread(target=sample_processes)).start()
    try:
        yield peaks_mb
    finally:
        stop.set()
        thread.join()


def measure_grid_memory(work_directory: Path) -> dict[str, dict]:
    """Compare the peak memory of grids on a small and a large corpus. A ratio of 1 is no growth."""
    peaks_mb = []
    with connection.connect_to_ray():
        for song_count in GRID_SONG_COUNTS:
            root, config_path = write_corpus(work_directory, song_count)
            options = LaunchOptions(str(root), str(root / "out"))
            with sample_peak_memory() as peaks:
                run_grid(load_experiment(str(config_path)), options)
            peaks_mb.append(peaks)
            modified_ns = {path: path.stat().st_mtime_ns for path in root.glob("out/features/*/*")}
            run_grid(load_experiment(str(config_path)), options)
            assert modified_ns == {
                path: path.stat().st_mtime_ns for path in root.glob("out/features/*/*")
            }, "the second launch wrote to the feature cache"
            shutil.rmtree(root)
    small, large = peaks_mb
    return {
        "{} memory of {} on {} embeddings, against {}".format(
            kind, role, *GRID_SONG_COUNTS[::-1]
        ): {
            "ratio": small[role, kind] / large[role, kind],
            "required": MIN_MEMORY_RATIO,
            "peak_mb": large[role, kind],
            "baseline_peak_mb": small[role, kind],
        }
        for role, kind in sorted(small.keys() & large.keys())
    }
