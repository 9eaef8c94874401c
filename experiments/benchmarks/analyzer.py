"""The analyzer, its features and `musfa evaluate`, on synthetic songs as stereo MP3."""

import os
import sys
from functools import partial
from itertools import count
from pathlib import Path

import librosa
import mir_eval
import numpy as np
import safetensors.torch
import soundfile
import soxr
import threadpoolctl
import torch

import musfa
from data_adapters.labels.writing import write_annotation
from data_adapters.synthetic.instruments import SAMPLE_RATE_HZ
from data_adapters.synthetic.songs import render_song
from experiments.benchmarks.common.measurement import (
    MUSFA,
    Cost,
    compare_costs,
    measure_call,
    measure_command,
)
from models.features.extract import extract_features
from models.features.spec import SPECS
from models.inference.analysis import SHIPPED_MODEL
from models.inference.model import Model, build_network
from orchestrator.cluster import connection
from orchestrator.common.storage import Location
from orchestrator.data.feature_cache import FeatureCache, SignalFile

SONG_S = 240
MP3_RATE_HZ = 44100
SONG_COUNT = 16
LABEL_FILE_COUNT = 40
LARGE_MEMBER_COUNT = 60


def run_benchmarks(work_directory: Path) -> dict[str, dict]:
    """Run the benchmarks in `work_directory`, and return each comparison by name."""
    song, long, directory = write_songs(work_directory)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpoolctl.threadpool_limits(1):
            results = measure_python_api(song, long, directory) | measure_evaluation(work_directory)
            results |= measure_batches(directory) | measure_model_loading(work_directory)
    finally:
        torch.set_num_threads(threads)
    return (
        results
        | measure_analyze_command(song, directory, work_directory)
        | measure_feature_cache(directory, work_directory)
    )


def write_songs(work_directory: Path) -> tuple[Path, Path, Path]:
    """Write a 4-minute MP3, a 40-minute MP3 and a directory of `SONG_COUNT` MP3s."""
    mono = np.concatenate([render_song((7919, part))[0] for part in range(5)])
    mono = soxr.resample(np.resize(mono, SONG_S * SAMPLE_RATE_HZ), SAMPLE_RATE_HZ, MP3_RATE_HZ)
    # Noise fills the top octaves, so that decoding costs as much as for real music.
    noise = np.random.default_rng(0).normal(0, 0.01, (len(mono), 2))
    # The channels are positively correlated, as in real recordings, which are decoded once.
    side = 0.3 * np.roll(mono, 300)
    stereo = 0.6 * np.c_[mono + side, mono - side] + noise
    song, long, directory = (
        work_directory / "song.mp3",
        work_directory / "long.mp3",
        work_directory / "songs",
    )
    soundfile.write(song, stereo, MP3_RATE_HZ, bitrate_mode="CONSTANT", compression_level=0.45)
    long.write_bytes(10 * song.read_bytes())
    directory.mkdir(exist_ok=True)
    for number in range(SONG_COUNT):
        tag = f"TAG{number}".encode().ljust(128, b"\0")  # gives each file a distinct content hash
        (directory / f"{number}.mp3").write_bytes(song.read_bytes() + tag)
    return song, long, directory


def compute_librosa_stft(path: Path) -> object:
    """Return the baseline's STFT magnitudes (bins, time)."""
    return np.abs(librosa.stft(librosa.load(path, sr=16000)[0], n_fft=1024, hop_length=512))


def measure_feature_cache(directory: Path, work_directory: Path) -> dict[str, dict]:
    """Time the feature cache in Ray tasks, with hashing and writing but not Ray's startup."""
    paths, outs = (
        sorted(directory.iterdir()),
        (Location.parse(work_directory / f"cache{n}") for n in count()),
    )
    signals = {path: SignalFile(Location.parse(path), path.name) for path in paths}
    baseline = measure_call(lambda: [compute_librosa_stft(path) is None for path in paths])
    with connection.connect_to_ray():
        measured = measure_call(
            lambda: FeatureCache(next(outs), SPECS["stft"]).extract_missing(signals, lambda: None),
            3,
        )
    name = f"features from a folder of MP3s on {os.cpu_count()} cores, against librosa in a loop"
    return {name: compare_costs(measured, baseline, 2.0)}


def measure_python_api(song: Path, long: Path, directory: Path) -> dict[str, dict]:
    """Time feature extraction and `musfa.analyze` against librosa."""

    def compute_librosa_chroma() -> object:
        return librosa.feature.chroma_stft(y=librosa.load(song)[0])

    paths = sorted(directory.iterdir())[:4]
    measured = measure_call(
        lambda: [len(extract_features(path, SPECS["stft"]).frames) for path in paths], 3
    )
    baseline = measure_call(lambda: [compute_librosa_stft(path) is None for path in paths], 3)
    one = measure_call(partial(musfa.analyze, song), 3)
    samples, rate_hz = soundfile.read(song, dtype="float32")
    chroma = measure_call(compute_librosa_chroma, 2)
    return {
        "features from a folder of MP3s on one thread, against librosa": compare_costs(
            measured, baseline, 2.0
        ),
        "musfa.analyze, 4 min MP3, against librosa's chroma alone": compare_costs(one, chroma),
        "musfa.analyze, 4 min array, against librosa's chroma alone": compare_costs(
            measure_call(partial(musfa.analyze, samples, rate_hz), 2),
            measure_call(lambda: librosa.feature.chroma_stft(y=samples.mean(1), sr=rate_hz)),
        ),
        "musfa.analyze, 40 min, against ten songs of 4 min": compare_costs(
            measure_call(partial(musfa.analyze, long)), Cost(10 * one.seconds, one.peak_mb), 10 / 12
        ),
    }


def measure_batches(directory: Path) -> dict[str, dict]:
    """Time `musfa.analyze` on a short and a long list, against a call for each song."""
    model, results = musfa.load_model(), {}
    for song_count in (2, SONG_COUNT):
        paths = sorted(directory.iterdir())[:song_count]
        results[f"musfa.analyze, a list of {song_count}, against a loop"] = compare_costs(
            measure_call(partial(musfa.analyze, paths, model=model)),
            measure_call(partial(list, map(partial(musfa.analyze, model=model), paths))),
        )
    return results


def measure_model_loading(work_directory: Path) -> dict[str, dict]:
    """Time an uncached `musfa.load_model` against copying the file's tensors into memory."""
    large_path, results = work_directory / "large.safetensors", {}
    network = build_network("whole_song", SPECS["chroma"], {"members": LARGE_MEMBER_COUNT})
    large_path.write_bytes(Model("whole_song", network, 24, {"threshold": 0.4}).to_bytes())
    for name, source in {"the shipped model": SHIPPED_MODEL, "a large model": large_path}.items():
        content = source.read_bytes()
        (path := work_directory / f"{name}.safetensors").write_bytes(content)
        title = f"musfa.load_model, {name} ({len(content) / 1e6:.0f} MB), against safetensors"
        results[title] = compare_costs(
            measure_call(partial(musfa.load_model, path)),
            measure_call(partial(safetensors.torch.load, content)),
        )
    return results


def measure_analyze_command(song: Path, directory: Path, work_directory: Path) -> dict[str, dict]:
    """Time `musfa analyze` on one song, on a directory, and on a finished directory."""
    import_torch = measure_command([sys.executable, "-c", "import torch"])
    analyze = [MUSFA, "analyze", directory, "--out"]
    one_core = measure_command([*analyze, work_directory / "serial", "--jobs", 1])
    all_cores = measure_command([*analyze, work_directory / "parallel"])
    return {
        "musfa analyze, one song, against importing torch": compare_costs(
            measure_command([MUSFA, "analyze", song]), import_torch
        ),
        f"musfa analyze, a folder on {os.cpu_count()} cores, against one": compare_costs(
            all_cores, one_core
        ),
        "musfa analyze, a finished folder, against the first call": compare_costs(
            measure_command([*analyze, work_directory / "parallel"]), all_cores
        ),
    }


def measure_evaluation(work_directory: Path) -> dict[str, dict]:
    """Time `musfa.evaluate` against `mir_eval.segment.evaluate`."""

    def evaluate_with_mir_eval() -> None:
        for path in (work_directory / "true").iterdir():
            sides = (str(work_directory / side / path.name) for side in ("true", "found"))
            true, found = map(mir_eval.io.load_labeled_intervals, sides)
            mir_eval.segment.evaluate(*true, *found)

    for seed, side in enumerate(("true", "found")):
        (work_directory / side).mkdir(exist_ok=True)
        labels = render_song((104729, seed))[1]
        for number in range(LABEL_FILE_COUNT):
            write_annotation(labels, work_directory / side / f"{number}.lab")
    measured = measure_call(
        partial(musfa.evaluate, work_directory / "true", work_directory / "found"), 2
    )
    return {
        "musfa.evaluate, a folder, against mir_eval's own evaluate": compare_costs(
            measured, measure_call(evaluate_with_mir_eval)
        )
    }
