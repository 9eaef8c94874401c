"""Training throughput of one GPU that 1 to 8 processes share. Songs are synthetic."""

import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from threading import Barrier

import torch

from experiments.benchmarks.common.plain_spectnt import CHUNK_S
from experiments.benchmarks.common.synthetic_features import write_noise_songs
from models.features.spec import SPECS
from models.layers.front_ends import FrontEndOptions
from models.networks.base import Network
from models.networks.cnn import CNN
from models.networks.spectnt import SpecTNT
from models.networks.whole_song.network import WholeSong
from models.training.config import TrainingConfig
from models.training.resources import count_runs_per_gpu, measure_step_cost
from models.training.sampler import Padding, Sampler
from models.training.trainer import Trainer

PROCESS_COUNTS = (1, 2, 4, 8)
SONG_COUNT = 20
DURATION_S = 1.0
BARRIER_TIMEOUT_S = 120


def run_benchmarks(work_directory: Path) -> dict[str, dict]:
    """Return each case's steps per second by process count; nothing without a CUDA device."""
    if not torch.cuda.is_available():
        print("There is no CUDA device, so the GPU is not measured.", file=sys.stderr)
        return {}
    for kind in ("stft", "chroma"):
        write_noise_songs(work_directory, SPECS[kind], SONG_COUNT)
    context, process_count = multiprocessing.get_context("spawn"), max(PROCESS_COUNTS)
    with context.Manager() as manager, ProcessPoolExecutor(process_count, context) as executor:
        barrier = manager.Barrier(process_count, timeout=BARRIER_TIMEOUT_S)
        futures = [
            executor.submit(_measure_rates, index, barrier, work_directory)
            for index in range(process_count)
        ]
        rates = [future.result() for future in futures]
    results = {}
    for name, (network, config) in _build_cases().items():
        totals = {count: sum(rate[name, count] for rate in rates) for count in PROCESS_COUNTS}
        default = count_runs_per_gpu(network, config, CHUNK_S)
        measured = max(count for count in PROCESS_COUNTS if count <= default)
        results[f"GPU sharing, {name}"] = {
            "ratio": totals[measured] / totals[1],
            "required": 1,
            "default_runs_per_gpu": default,
            "step_mb": measure_step_cost(network, CHUNK_S).estimate_bytes(config.batch) / 2**20,
            "steps_per_s": totals,
        }
    return results


def _build_cases() -> dict[str, tuple[Network, TrainingConfig]]:
    chroma, stft = SPECS["chroma"], SPECS["stft"]
    cnn = CNN(chroma, CNN.Options(FrontEndOptions((8, 16)), width=40))
    cases: dict[str, tuple[Network, TrainingConfig]] = {
        "billboard cnn": (cnn, TrainingConfig(batch=8, optimiser="muon", clip=1)),
        "whole_song": (
            WholeSong(chroma, WholeSong.Options()),
            TrainingConfig(batch=1, optimiser="muon"),
        ),
    }
    for batch in (2, 8, 32):
        config = TrainingConfig(batch=batch, compile=False)
        cases[f"SpecTNT, batch {batch}"] = SpecTNT(stft, SpecTNT.Options()), config
    return cases


def _measure_rates(
    index: int, barrier: Barrier, work_directory: Path
) -> dict[tuple[str, int], float]:
    """Return this process's steps per second for each case and process count."""
    torch.set_num_threads(1)
    rates = {}
    for name, (network, config) in _build_cases().items():
        songs = write_noise_songs(work_directory, network.spec, SONG_COUNT)
        sampler = Sampler(songs, network, CHUNK_S, Padding(), index)
        trainer = Trainer(network.cuda(), sampler, config, 1 / max(PROCESS_COUNTS))
        for _ in range(5):
            trainer.train_step(trainer.load_batch())
        for count in PROCESS_COUNTS:
            torch.cuda.synchronize()
            barrier.wait()
            start_s, first_step = time.perf_counter(), trainer.step
            while index < count and time.perf_counter() - start_s < DURATION_S:
                trainer.train_step(trainer.load_batch())
            torch.cuda.synchronize()
            rates[name, count] = (trainer.step - first_step) / (time.perf_counter() - start_s)
        barrier.wait()
    return rates
