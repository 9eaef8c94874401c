"""Training and inference of the paper-size SpecTNT on a GPU. Songs are synthetic."""

import copy
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from experiments.benchmarks.common.measurement import Cost, compare_costs
from experiments.benchmarks.common.plain_spectnt import (
    CHUNK_S,
    build_paper_setup,
    build_plain_copy,
    run_plain_step,
)
from experiments.benchmarks.gpu.whole_song import measure_whole_song
from models.decoding import Curves
from models.inference.curves import predict_curves, predict_curves_batched
from models.networks.base import Network
from models.networks.spectnt import SpecTNT
from models.training.batch_loader import BatchLoader
from models.training.config import TrainingConfig
from models.training.sampler import Sampler
from models.training.trainer import Trainer

SONG_COUNT = 200
WARM_UP_STEPS, TIMED_STEPS = 10, 100
REQUIRED_RATIO, REQUIRED_STEP_S = 4.0, 0.030


class _TimingFinishedError(Exception):
    """Ends `Trainer.fit` after the timed steps."""


def run_benchmarks(work_directory: Path) -> dict[str, dict]:
    """Return the measurements by name; none without a CUDA device."""
    if not torch.cuda.is_available():
        print("There is no CUDA device, so the GPU is not measured.", file=sys.stderr)
        return {}
    network, sampler = build_paper_setup(work_directory, SONG_COUNT)
    baseline, config = _time_baseline(network, sampler), TrainingConfig()
    cases = {
        "GPU training step, batch 128": (config, 1.0),
        # Without memory for features every batch is streamed. The compiled code is reused.
        "GPU training step, second run, streamed": (config, 0.0),
        "GPU training step, not compiled": (replace(config, compile=False), 1.0),
    }
    results = {}
    for name, (config, gpu_fraction) in cases.items():
        print(f"Timing: {name}", file=sys.stderr)
        results[name] = _time_training(network, sampler, config, gpu_fraction, baseline)
    results["GPU training step, batch 128"] |= {
        "required": REQUIRED_RATIO,
        "required_seconds": REQUIRED_STEP_S,
        "device": torch.cuda.get_device_name(),
    }
    results["GPU inference, SpecTNT"] = _time_inference(network.cuda().eval(), sampler)
    return results | measure_whole_song()


def _time_calls(function: Callable[[], object], call_count: int) -> Cost:
    """Return the mean time of a call after one more for warm-up, and the GPU's peak memory."""
    function()
    torch.cuda.reset_peak_memory_stats()
    start_s = _read_clock()
    for _ in range(call_count):
        function()
    return Cost((_read_clock() - start_s) / call_count, torch.cuda.max_memory_allocated() / 2**20)


def _read_clock() -> float:
    torch.cuda.synchronize()
    return time.perf_counter()


def _time_baseline(network: SpecTNT, sampler: Sampler) -> Cost:
    """Time stock layers in eager float32, on a batch that is already on the GPU."""
    plain = build_plain_copy(network).cuda()
    optimiser = torch.optim.Adam(plain.parameters())
    batch = BatchLoader(sampler, "cuda").load_batch(0, range(TrainingConfig().batch))
    return _time_calls(lambda: run_plain_step(plain, optimiser, batch), 15)


def _time_training(
    network: Network, sampler: Sampler, config: TrainingConfig, gpu_fraction: float, baseline: Cost
) -> dict[str, Any]:
    """Time the first steps of `Trainer.fit`, with batch loading and logging."""
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    start_s = _read_clock()
    trainer = Trainer(copy.deepcopy(network).cuda(), sampler, config, gpu_fraction)
    times_s, last_step = {0: _read_clock()}, WARM_UP_STEPS + TIMED_STEPS

    def record_time(step: int) -> None:
        if step in (WARM_UP_STEPS, last_step):
            times_s[step] = _read_clock()
        if step == last_step:
            raise _TimingFinishedError

    with suppress(_TimingFinishedError):
        trainer.fit(lambda network: 0.0, progress=record_time)
    step_s = (times_s[last_step] - times_s[WARM_UP_STEPS]) / TIMED_STEPS
    cost = Cost(step_s, torch.cuda.max_memory_allocated() / 2**20)
    batch = trainer.load_batch()
    preloaded_step_s = _time_calls(lambda: trainer.train_step(batch), 30).seconds
    return compare_costs(cost, baseline) | {
        "chunks_per_s": config.batch / step_s,
        "data_wait_s": max(0.0, step_s - preloaded_step_s),
        "batch_load_s": _time_calls(trainer.load_batch, 10).seconds,
        "setup_s": times_s[0] - start_s,
        "compile_s": times_s[WARM_UP_STEPS] - times_s[0] - WARM_UP_STEPS * step_s,
        "resident_features_mb": trainer.loader.resident_table.nbytes / 2**20,
        "baseline_peak_mb": baseline.peak_mb,
        "hours_for_a_paper_runs_steps": config.steps * step_s / 3600,
    }


def _time_inference(network: Network, sampler: Sampler) -> dict[str, Any]:
    """Time songs in shared batches against the same songs one after another."""
    songs = [song.features() for song in sampler.songs[:40]]
    batched: list[Curves] = []
    separate: list[Curves] = []
    cost = _time_calls(lambda: batched.extend(predict_curves_batched(network, songs, CHUNK_S)), 1)
    baseline = _time_calls(
        lambda: separate.extend(predict_curves(network, song, CHUNK_S) for song in songs), 1
    )
    difference = max(
        float(np.abs(a.values - b.values).max()) for a, b in zip(batched, separate, strict=True)
    )
    return compare_costs(cost, baseline) | {
        "songs": len(songs),
        "largest_curve_difference": difference,
    }
