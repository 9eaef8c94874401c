"""The startup time of the `musfa` command."""

import sys
from pathlib import Path

from experiments.benchmarks.common.measurement import MUSFA, compare_costs, measure_command


def run_benchmarks(work_directory: Path) -> dict[str, dict]:
    """Compare `musfa --help` with importing torch, each as the minimum of three runs."""
    measured = min(measure_command([MUSFA, "--help"]) for _ in range(3))
    baseline = min(measure_command([sys.executable, "-c", "import torch"]) for _ in range(3))
    return {"musfa --help": compare_costs(measured, baseline, 4.0)}
