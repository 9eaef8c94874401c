import pytest
import torch

from models.training.config import TrainingConfig
from models.training.resources import (
    CPU_FEATURE_BYTES,
    GPU_SATURATING_BYTES,
    MAX_RUNS_PER_GPU,
    StepCost,
    compute_feature_budget,
    count_runs_per_gpu,
    measure_step_cost,
)
from models.training.sampler import Padding, Sampler
from tests.models.builders import (
    HOP_S,
    build_noise_songs,
    build_seeded_network,
    build_small_network,
    build_three_section_song,
)

CPU = torch.device("cpu")
COST = StepCost(1000.0, 100, (8,))
CHUNK_S = 24


@pytest.mark.parametrize(
    ("gpu_utilization", "expected"),
    [(5, 1), (0.6, 1), (0.45, 2), (0.3, 3), (0.01, MAX_RUNS_PER_GPU)],
)
def test_count_runs_per_gpu_with_smaller_batch_returns_more_runs(gpu_utilization, expected):
    network = build_small_network("cnn")
    example_bytes = measure_step_cost(network, CHUNK_S).estimate_bytes(1)
    config = TrainingConfig(batch=round(gpu_utilization * GPU_SATURATING_BYTES / example_bytes))
    assert count_runs_per_gpu(network, config, CHUNK_S) == expected


def test_count_runs_per_gpu_with_paper_size_spectnt_returns_one():
    network = build_seeded_network("spectnt", "stft")
    assert count_runs_per_gpu(network, TrainingConfig(), CHUNK_S) == 1


def test_count_runs_per_gpu_without_parameters_returns_maximum():
    network = build_small_network("scluster")
    assert count_runs_per_gpu(network, TrainingConfig(batch=10**9), CHUNK_S) == MAX_RUNS_PER_GPU


@pytest.mark.parametrize(("fraction", "expected"), [(0.99, CPU_FEATURE_BYTES), (1.01, 0)])
def test_compute_feature_budget_on_cpu_keeps_all_songs_or_none(fraction, expected):
    total_s = fraction * CPU_FEATURE_BYTES / (2 * 24) * HOP_S  # float16, 24 bins
    songs = 2 * [build_three_section_song("a")._replace(duration_s=total_s / 2)]
    sampler = Sampler(songs, build_small_network("cnn"), CHUNK_S, Padding(), 0)
    assert compute_feature_budget(sampler, TrainingConfig(), COST, CPU, 1.0) == expected


@pytest.mark.parametrize(
    ("free_bytes", "gpu_fraction", "step_count", "expected"),
    [
        (10e9, 1.0, 10**6, 6e9 - 1e6),
        (5e9, 1.0, 10**6, 2e9 - 1e6),
        (10e9, 0.1, 10**6, -1.2e9 - 1e6),
        (10e9, 1.0, 5, 5 * 10 * 100 * 48),  # the bytes that streaming would read
    ],
)
def test_compute_feature_budget_on_simulated_gpu_returns_tightest_limit(
    free_bytes, gpu_fraction, step_count, expected, monkeypatch
):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (free_bytes, 10e9))
    sampler = Sampler(
        build_noise_songs("chroma"), build_small_network("cnn"), CHUNK_S, Padding(), 0
    )
    config = TrainingConfig(epochs=1, steps_per_epoch=step_count, batch=10)  # 1e6 bytes a step
    budget_bytes = compute_feature_budget(sampler, config, COST, torch.device("cuda"), gpu_fraction)
    assert budget_bytes == pytest.approx(expected)
