"""The overhead of Ray, MLflow and table generation, on synthetic songs."""

import json
import shutil
import time
from pathlib import Path

from experiments.benchmarks.common.measurement import (
    MUSFA,
    Cost,
    compare_costs,
    compare_with_limit,
    measure_call,
    measure_command,
)
from orchestrator.cluster import connection

PER_RUN_LIMIT_S, RERUN_LIMIT_S = 0.5, 10
ONE_STEP = "training={epochs: 1, steps_per_epoch: 1, batch: 1}"
SHORT_RUNS = "training={epochs: 1, steps_per_epoch: 60}"
LONG_RUNS = "training={epochs: 1, steps_per_epoch: 400}", "only=[MuSFA-24s]", "tests={harmonix: 4}"


def run_benchmarks(work_directory: Path) -> dict[str, dict]:
    """Measure the overhead per run, a rerun of a finished grid, and scaling to two groups."""

    def build_overrides(seed_count: int) -> tuple[str, ...]:
        return (
            ONE_STEP,
            "resources.groups=1",
            f"name=runs-{seed_count}",
            f"seeds={[*range(seed_count)]}",
        )

    def measure_overhead_per_run(seed_count: int) -> Cost:
        _, total_s, training_s = _measure_fresh_grid(work_directory, *build_overrides(seed_count))
        return Cost((total_s - training_s) / (22 * seed_count), 0)

    small, rerun, large = (
        measure_overhead_per_run(1),
        _measure_grid(work_directory, *build_overrides(1)),
        measure_overhead_per_run(10),
    )
    return {
        "orchestration per run, 22 runs": compare_with_limit(small, PER_RUN_LIMIT_S),
        "orchestration per run, 220 runs against 22": compare_costs(large, small, 1.0),
        "orchestration per run against one fit() each": compare_costs(
            small, _measure_empty_fit(work_directory)
        ),
        "a finished grid's table again": compare_with_limit(rerun, RERUN_LIMIT_S),
        "two one-core groups against one, 22 runs of 60 steps": compare_group_counts(
            work_directory, SHORT_RUNS
        ),
        "two one-core groups against one, 4 runs of 400 steps": compare_group_counts(
            work_directory, *LONG_RUNS
        ),
    }


def compare_group_counts(work_directory: Path, *overrides: str) -> dict:
    """Compare two worker groups with one, from the first run's start to the last run's end."""
    one_group_s, two_groups_s = (
        _measure_fresh_grid(
            work_directory, *overrides, f"resources.groups={n}", f"name=groups-{n}"
        )[0]
        for n in (1, 2)
    )
    return compare_costs(Cost(two_groups_s, 0), Cost(one_group_s, 0), 1.8)


def _measure_grid(work_directory: Path, *overrides: str) -> Cost:
    config_arguments = "--config", "demo", "synthetic.songs=8"
    return measure_command([MUSFA, "grid", *config_arguments, "--out", work_directory, *overrides])


def _measure_fresh_grid(work_directory: Path, *overrides: str) -> tuple[float, float, float]:
    """Run the grid with no stored runs.

    Returns:
        The seconds from the first run's start to the last run's end, the seconds from that start
        to the command's exit, and the sum of the runs' durations in seconds.
    """
    shutil.rmtree(work_directory / "runs", ignore_errors=True)
    _measure_grid(work_directory, *overrides)
    exit_s, files = time.time(), list(work_directory.glob("runs/*/result-*.json"))
    ends_and_durations_s = [
        (f.stat().st_mtime, json.loads(f.read_text())["seconds"]) for f in files
    ]
    start_s = min(end_s - seconds for end_s, seconds in ends_and_durations_s)
    return (
        max(ends_and_durations_s)[0] - start_s,
        exit_s - start_s,
        sum(seconds for _, seconds in ends_and_durations_s),
    )


def _measure_empty_fit(work_directory: Path) -> Cost:
    from ray.train import RunConfig
    from ray.train.torch import TorchTrainer

    with connection.connect_to_ray():
        run_config = RunConfig(storage_path=str(work_directory / "fit"))
        return measure_call(
            lambda: TorchTrainer(lambda: None, run_config=run_config).fit(), repeats=2
        )
