"""The loop of a Ray Train worker, which leases and executes runs until the queue is closed."""

import time
import traceback
from contextlib import suppress
from typing import Any

import ray
import ray.train.torch
import torch

from models.training import distributed
from models.training.trainer import DivergenceError
from orchestrator.runs.execution import execute_run
from orchestrator.runs.run import Run
from orchestrator.scheduling.run_queue import STOP, WAIT

PROGRESS_INTERVAL_S = 0.5
LEASE_POLL_INTERVAL_S = 0.1


def run_worker_loop(loop_config: dict[str, Any]) -> None:
    """Execute leased runs until the queue returns `STOP`.

    Args:
        loop_config: The `RunQueue` actor as `queue`, the worker group's `group_name`, and this
            worker's `cpus` and `gpus`.
    """
    queue, group_name = loop_config["queue"], loop_config["group_name"]
    torch.set_num_threads(loop_config["cpus"])
    queue.register_group.remote(group_name, ray.util.get_current_placement_group())
    lease_index, loaded_ref, runs = 0, None, {}
    while True:
        run_id, batch_ref = ray.get(queue.lease_run.remote(group_name, lease_index))
        if run_id == STOP:
            return
        if run_id == WAIT:
            time.sleep(LEASE_POLL_INTERVAL_S)
            continue
        if batch_ref != loaded_ref:
            loaded_ref, runs = batch_ref, ray.get(batch_ref[0])
        _execute_and_report(runs[run_id], queue, gpu_fraction=loop_config["gpus"] or 1.0)
        lease_index += 1


def _execute_and_report(run: Run, queue: Any, gpu_fraction: float) -> None:
    """Execute `run` and report its outcome. Raise only if the group must be replaced."""
    device = ray.train.torch.get_device()
    last_report_s = 0.0

    def report_progress(step: int) -> None:
        nonlocal last_report_s
        if distributed.get_rank() == 0 and time.monotonic() - last_report_s > PROGRESS_INTERVAL_S:
            last_report_s = time.monotonic()
            queue.report_progress.remote(run.id, step)

    try:
        execute_run(run, device, report_progress, gpu_fraction)
    except Exception as error:
        # After losing a peer or the storage connection, the run resumes on another group.
        is_peer_lost = isinstance(error, torch.distributed.DistError) or "gloo" in str(error)
        if is_peer_lost or (isinstance(error, OSError) and run.output_directory.is_remote):
            raise
        first_line = next(iter(str(error).strip().splitlines()), "")
        ray.get(queue.report_outcome.remote(run.id, f"{type(error).__name__}: {first_line}"))
        with suppress(OSError):  # the cause may be a full disk
            (run.directory / "failure.txt").write(traceback.format_exc().encode())
        # Peers may be blocked on this worker, and CUDA does not recover from its errors.
        is_single_cpu_worker = distributed.get_world_size() == 1 and device.type == "cpu"
        if not isinstance(error, DivergenceError) and not is_single_cpu_worker:
            raise
    else:
        if distributed.get_rank() == 0:
            ray.get(queue.report_outcome.remote(run.id, None))
