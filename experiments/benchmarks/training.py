"""The paper-size SpecTNT on a CPU: training steps, and inference on a whole song."""

from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import torch

from data_adapters.synthetic.instruments import SAMPLE_RATE_HZ
from data_adapters.synthetic.songs import render_song
from experiments.benchmarks.common.measurement import compare_costs, measure_call
from experiments.benchmarks.common.plain_spectnt import (
    CHUNK_S,
    build_paper_setup,
    build_plain_copy,
    run_plain_step,
)
from models.decoding import Curves, Estimate
from models.features.extract import compute_features
from models.inference.model import Model
from models.networks.base import Network
from models.networks.chunks import CHUNK_HOP_S, count_chunk_frames
from models.networks.spectnt import SpecTNT
from models.training.batch_loader import BatchLoader
from models.training.config import TrainingConfig
from models.training.trainer import Trainer

BATCH_SIZES = (8, 64)
DECODER_SETTING = {"threshold": 0.0}


def run_benchmarks(work_directory: Path) -> dict[str, dict]:
    """Compare training steps and inference with the stock-layer baseline."""
    network, sampler = build_paper_setup(work_directory)
    loader = BatchLoader(sampler)
    plain = build_plain_copy(network)
    optimiser, steps = torch.optim.Adam(plain.parameters()), count()

    def run_baseline_step(batch_size: int) -> None:
        run_plain_step(plain, optimiser, loader.load_batch(next(steps), range(batch_size)))

    def run_trainer_step(batch_size: int) -> None:
        trainer.train_step(loader.load_batch(next(steps), range(batch_size)))

    # The baselines run first, since `Trainer` configures the whole process's allocator.
    baselines = {
        batch_size: measure_call(partial(run_baseline_step, batch_size), repeats=3)
        for batch_size in BATCH_SIZES
    }
    trainer = Trainer(network, sampler, TrainingConfig())
    results = {}
    for batch_size in BATCH_SIZES:
        cost = measure_call(partial(run_trainer_step, batch_size), repeats=3)
        results[f"training step, batch {batch_size}"] = compare_costs(
            cost, baselines[batch_size], 2.5
        ) | {
            "chunks_per_s": batch_size / cost.seconds,
            "baseline_peak_mb": baselines[batch_size].peak_mb,
        }
    return results | {
        f"SpecTNT on a {n}-minute song": _compare_inference(network, n) for n in (1, 4)
    }


def _compare_inference(network: SpecTNT, duration_min: int) -> dict:
    """Compare `Model.predict` with the baseline, on `duration_min` minutes of synthetic audio."""
    samples = np.concatenate([render_song(seed)[0] for seed in range(duration_min)])
    samples = samples[: duration_min * 60 * SAMPLE_RATE_HZ]
    model = Model("spectnt", network.eval(), CHUNK_S, DECODER_SETTING)
    plain = build_plain_copy(network).eval()
    predictions: dict[str, tuple[Curves, Estimate]] = {}

    def predict_optimized() -> None:
        features = compute_features(samples, SAMPLE_RATE_HZ, model.spec)
        predictions["optimized"] = model.predict(features)

    def predict_baseline() -> None:
        template = predictions["optimized"][0]
        predictions["baseline"] = _predict_chunks_separately(plain, samples, template)

    costs = measure_call(predict_optimized, 3), measure_call(predict_baseline, 2)
    (curves, estimate), (baseline_curves, baseline_estimate) = predictions.values()
    same_sections = len(estimate.sections) == len(baseline_estimate.sections) and all(
        abs(a.end_s - b.end_s) < 0.2 and a.label == b.label
        for a, b in zip(estimate.sections, baseline_estimate.sections, strict=True)
    )
    return compare_costs(*costs, 2.0 if duration_min == 4 else None) | {
        "same_sections": same_sections,
        "largest_curve_difference": float(np.abs(curves.values - baseline_curves.values).max()),
    }


@torch.inference_mode()
def _predict_chunks_separately(
    network: Network, samples: np.ndarray, template: Curves
) -> tuple[Curves, Estimate]:
    """Compute each chunk's features and curves from `samples`. `template` gives the frame times."""
    chunk_frames, hop_frames = (count_chunk_frames(network, s) for s in (CHUNK_S, CHUNK_HOP_S))
    frame_count, input_frames = len(template.values), chunk_frames * network.stride
    samples_per_frame = network.stride * network.spec.hop_samples
    sums, counts = (np.zeros((frame_count + chunk_frames, width)) for width in (8, 1))
    # Each chunk starts one hop early, to include the first half of its first frame's window.
    lead_samples = network.spec.hop_samples
    samples = np.pad(samples, (lead_samples, 0))
    for first in range(0, frame_count, hop_frames):
        stop = first + chunk_frames
        chunk = samples[first * samples_per_frame : lead_samples + stop * samples_per_frame]
        frames = compute_features(chunk, SAMPLE_RATE_HZ, network.spec).frames[1:][:input_frames]
        frames = np.pad(frames, ((0, input_frames - len(frames)), (0, 0)))
        mask = torch.arange(first, stop)[None] < frame_count
        outputs = network(torch.from_numpy(frames).float()[None], mask)
        sums[first:stop] += network.curves(outputs)[0].numpy()
        counts[first:stop] += 1
    curves = template._replace(values=sums[:frame_count] / counts[:frame_count])
    return curves, network.decode(curves, [DECODER_SETTING])[0]
