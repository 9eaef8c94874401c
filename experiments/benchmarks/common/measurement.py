"""Time and peak memory of a call or a command, and their ratio to a baseline's."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

MUSFA = str(Path(sys.executable).with_name("musfa"))
# A child's peak memory starts from its parent's, so a small launcher process is the parent.
LAUNCHER_SCRIPT = """
import resource, subprocess, sys, time
start_s = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
print(time.perf_counter() - start_s, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


class Cost(NamedTuple):
    """Wall time in seconds, and peak memory in MiB."""

    seconds: float
    peak_mb: float


def measure_call(function: Callable[[], object], repeats: int = 1) -> Cost:
    """Return the minimum time of `repeats` calls, and this process's peak memory (Linux only)."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    times_s = []
    for _ in range(repeats):
        start_s = time.perf_counter()
        function()
        times_s.append(time.perf_counter() - start_s)
    peak_kb = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return Cost(min(times_s), int(peak_kb) / 1024)


def measure_command(argv: Sequence[object], **options: Any) -> Cost:
    """Return the wall time of `argv`, and the peak memory of its largest process.

    `options` are passed to `subprocess.run`.

    Raises:
        RuntimeError: If the command's exit status is not 0.
    """
    launcher_argv = [sys.executable, "-c", LAUNCHER_SCRIPT, *map(str, argv)]
    process = subprocess.run(launcher_argv, capture_output=True, text=True, **options)
    if process.returncode:
        raise RuntimeError(f"{argv} failed:\n{process.stderr}")
    return Cost(*map(float, process.stdout.split()))


def compare_costs(measured: Cost, baseline: Cost, required: float | None = None) -> dict[str, Any]:
    """Return a result whose `ratio` is the speed-up over `baseline`, with the target `required`."""
    return {
        "ratio": baseline.seconds / measured.seconds,
        "required": required,
        "seconds": measured.seconds,
        "peak_mb": measured.peak_mb,
        "baseline_seconds": baseline.seconds,
    }


def compare_with_limit(measured: Cost, limit_s: float) -> dict[str, Any]:
    """Return a result whose `ratio` is at least 1 if `measured` takes at most `limit_s` seconds."""
    return compare_costs(measured, Cost(limit_s, 0), 1.0)
