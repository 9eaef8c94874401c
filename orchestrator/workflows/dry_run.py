"""The dry-run workflow: list a grid's runs, with their state and estimated remaining time."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from data_adapters.annotation import Annotation, Section
from models.features.spec import Features
from models.inference.curves import predict_curves
from models.training.sampler import Sampler, Song
from models.training.trainer import Trainer
from orchestrator.common.hashing import compute_digest
from orchestrator.config.loading import Experiment
from orchestrator.runs.execution import build_initial_network
from orchestrator.runs.fine_tuning import is_trained, start_fine_tuning
from orchestrator.runs.planning import Planner
from orchestrator.runs.run import Run
from orchestrator.workflows.grid import check_row_names
from orchestrator.workflows.session import LaunchOptions, open_session

TIMED_EXAMPLES, TIMED_STEPS = 4, 3


@contextmanager
def list_planned_runs(
    experiment: Experiment, options: LaunchOptions
) -> Iterator[list[dict[str, Any]]]:
    """Yield a record for each run, with its song counts, state and estimated seconds.

    Raises:
        InputError: On exit, if recordings are missing, so that the caller can list the runs first.
    """
    systems = experiment.build_systems()
    check_row_names(experiment.config, systems)
    with open_session(experiment, systems, options, lock=False) as session:
        dataset_builder = session.dataset_builder
        has_features = dataset_builder.are_features_cached() and all(
            any(track.signal for track in corpus.tracks) for corpus in dataset_builder.corpora
        )
        dataset = session.dataset if has_features else dataset_builder.build_unchecked_dataset()
        row_plans = Planner(session.config, systems, dataset, session.out).plan_rows(systems)
        timing_cache: dict[str, tuple[float, float]] = {}
        yield [_describe_run(run, timing_cache) for row_plan in row_plans for run in row_plan.runs]
        dataset_builder.require_recordings()


def _describe_run(run: Run, timing_cache: dict[str, tuple[float, float]]) -> dict[str, Any]:
    """Return the record of `run`. `timing_cache` caches the results of `_measure_timings`."""
    config, training = run.config, run.config.training
    is_done = run.result_file.exists()
    step = training.steps if is_done else run.read_saved_step()
    seconds = 0.0
    if not is_done:
        timing_key = compute_digest(
            config.network,
            config.chunk_s,
            run.spec,
            config.init_from,
            config.freeze,
            not training.epochs,
        )
        example_s, song_s = timing_cache.get(timing_key) or timing_cache.setdefault(
            timing_key, _measure_timings(run)
        )
        validation_count = 1 + (training.steps - step) // training.steps_per_epoch * bool(example_s)
        seconds = (training.steps - step) * training.batch * example_s
        seconds += (validation_count * len(run.validation) + len(run.test)) * song_s
    excerpt_count = sum(song.excerpt for song in run.train)
    return {
        "run": run.name,
        "train": len(run.train) - excerpt_count,
        "excerpts": excerpt_count,
        "validation": len(run.validation),
        "test": len(run.test),
        "state": "done" if is_done else f"at step {step}" if step else "left",
        "seconds": round(seconds),
        "data": "synthetic" if run.synthetic else "user's",
    }


def _measure_timings(run: Run) -> tuple[float, float]:
    """Return the seconds per training example and per song of inference, measured on noise."""
    durations_s = [song.annotations[0].span.end_s for song in run.train if not song.excerpt]
    song = _build_noise_song(run, durations_s)
    config, device = run.config, torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.set_num_threads(1)
    network, example_s = build_initial_network(run).to(device), 0.0
    fine_tuning = start_fine_tuning(network, config, run.starting_model)
    if is_trained(network, config):
        sampler = Sampler([song], network, config.chunk_s, config.excerpts, 0)
        # Compilation takes minutes, so the estimate is that of the uncompiled step.
        trainer = Trainer(
            network, sampler, replace(config.training, compile=False), fine_tuning=fine_tuning
        )
        batch_size = config.training.batch
        batch_size = min(batch_size, TIMED_EXAMPLES) if device.type == "cpu" else batch_size
        times_s = []
        for step in range(TIMED_STEPS):
            start_s = time.perf_counter()
            float(
                sum(trainer.train_step(trainer.loader.load_batch(step, range(batch_size))).values())
            )
            times_s.append(time.perf_counter() - start_s)
        example_s = min(times_s) / batch_size
    start_s = time.perf_counter()
    predict_curves(network.eval(), song.features(), config.chunk_s)
    return example_s, time.perf_counter() - start_s


def _build_noise_song(run: Run, durations_s: Sequence[float]) -> Song:
    duration_s = float(np.clip(np.median(durations_s or [200]), 10, 600))
    shape = round(duration_s / run.spec.hop_s), run.spec.bins
    features = Features(np.random.default_rng(0).random(shape).astype(np.float16), 0, duration_s)
    first, second = run.config.classes[:2]
    sections = Section(0, duration_s / 2, first), Section(duration_s / 2, duration_s, second)
    return Song("noise", (Annotation.from_sections(sections),), False, duration_s, lambda: features)
