"""The whole `billboard` grid against its training and inference steps alone. Needs MUSFA_DATA."""

import json
import os
from itertools import pairwise
from pathlib import Path

from experiments.benchmarks.common.measurement import MUSFA, Cost, compare_costs, measure_command


def run_benchmarks(work_directory: Path) -> dict[str, dict]:
    """Compare the grid's wall time with its runs' compute time, divided by the core count."""
    grid = measure_command([MUSFA, "grid", "--config", "billboard", "--out", work_directory])
    steps_only = Cost(
        sum(map(estimate_compute_seconds, work_directory.glob("runs/*"))) / (os.cpu_count() or 1), 0
    )
    return {"the billboard grid against its steps alone": compare_costs(grid, steps_only, 0.9)}


def estimate_compute_seconds(run_directory: Path) -> float:
    """Return a run's seconds of training steps and inference, estimated from its log and result.

    Log intervals that include a validation are replaced by the mean step time of the others.
    """
    result = json.loads(next(run_directory.glob("result-*.json")).read_text())
    log = json.loads(file.read_text()) if (file := run_directory / "log.json").exists() else []
    training_intervals = [(a, b) for a, b in pairwise(log) if "validation/score" not in a]
    seconds, step_count = (
        sum(b[key] - a[key] for a, b in training_intervals) for key in ("time_s", "step")
    )
    validation_count = 1 + sum("validation/score" in row for row in log)
    prediction_count = validation_count * len(result["validation"]) + len(result["test"])
    training_s = seconds / step_count * log[-1]["step"] if step_count else 0
    return training_s + prediction_count * result["seconds_per_song"]
