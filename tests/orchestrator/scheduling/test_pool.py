"""The end of a command's worker groups, with a real Ray."""

import subprocess
import sys

import pytest

# Runs `musfa grid`, interrupts it when the expression sys.argv[1] is true for the pool, and prints
# which groups' threads are still in Ray when the driver disconnects.
INTERRUPTED_GRID_SCRIPT = """
import sys, ray
from orchestrator.cli.main import main
from orchestrator.scheduling.pool import WorkerGroupPool

condition, poll_groups, shutdown = sys.argv.pop(1), WorkerGroupPool.poll_groups, ray.shutdown
futures = []

def poll_and_interrupt(pool):
    poll_groups(pool)
    if eval(condition):
        futures.extend(pool._groups.values())
        raise KeyboardInterrupt

def report_and_shut_down():
    print("ended:", {future.done() for future in futures})
    shutdown()

WorkerGroupPool.poll_groups, ray.shutdown = poll_and_interrupt, report_and_shut_down
main("grid")
"""


@pytest.mark.parametrize(
    "condition", ["pool._groups", "pool.active_steps"], ids=["starting", "training"]
)
def test_grid_when_interrupted_ends_its_groups_before_ray_shuts_down(
    tiny_config, tiny_root, tmp_path, condition
):
    options = "--config", tiny_config, "--data", tiny_root, "--out", tmp_path
    overrides = "corpora=[harmonix]", "only=[plain]", "training.epochs=9999"
    command = [sys.executable, "-c", INTERRUPTED_GRID_SCRIPT, condition, *options, *overrides]
    process = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert (process.returncode, process.stdout) == (130, "ended: {True}\n"), process.stderr
