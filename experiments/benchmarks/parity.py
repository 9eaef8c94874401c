"""Validation scores of SpecTNT against its stock-layer equivalent, at equal step counts."""

from functools import partial
from pathlib import Path
from statistics import mean

import torch

from data_adapters.synthetic.instruments import SAMPLE_RATE_HZ
from data_adapters.synthetic.songs import render_song
from experiments.benchmarks.common.plain_spectnt import CHUNK_S, build_plain_copy
from models.features.extract import compute_features
from models.features.spec import SPECS, Features
from models.inference.model import build_network
from models.training.config import TrainingConfig
from models.training.sampler import Padding, Sampler, Song
from models.training.selection import select_setting
from models.training.trainer import Trainer
from orchestrator.config.loading import load_experiment

SEEDS, TRAINING_SONG_COUNT, VALIDATION_SONG_COUNT = range(4), 60, 30
TRAINING_CONFIG = TrainingConfig(1, 200, 8, 0.005, schedule="one_cycle", clip=1)


def run_benchmarks(work_directory: Path) -> dict[str, dict]:
    """Train the demo's SpecTNT with the paper's dropout on synthetic songs.

    For each seed, both networks start from the same weights.
    """
    songs = [_build_song(index) for index in range(TRAINING_SONG_COUNT + VALIDATION_SONG_COUNT)]
    options = load_experiment("demo").build_systems()[0].run.network_options | {
        "dropout": 0.15,
        "blocks": 2,
    }
    scores: dict[str, list[float]] = {"scores": [], "baseline_scores": []}
    for seed in SEEDS:
        torch.manual_seed(seed)
        optimized = build_network("spectnt", SPECS["stft"], options)
        baseline = build_plain_copy(optimized)  # type: ignore[arg-type]
        for key, network in zip(scores, (optimized, baseline), strict=True):
            sampler = Sampler(songs[:TRAINING_SONG_COUNT], network, CHUNK_S, Padding(), seed)
            trainer = Trainer(network, sampler, TRAINING_CONFIG)
            trainer.fit(lambda n: select_setting(n, songs[TRAINING_SONG_COUNT:], CHUNK_S).score)
            scores[key].append(trainer.best["score"])
        print(f"Seed {seed + 1} of {len(SEEDS)} is done")
    ratio = mean(scores["scores"]) / mean(scores["baseline_scores"])
    return {"validation score at equal steps, synthetic": {"ratio": ratio, "required": 1, **scores}}


def _build_song(index: int) -> Song:
    samples, annotation = render_song((15485863, index))
    features = compute_features(samples, SAMPLE_RATE_HZ, SPECS["stft"])
    return Song(str(index), (annotation,), False, features.duration_s, partial(Features, *features))
