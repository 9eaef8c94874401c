"""A pool of Ray Train worker groups that share one queue of runs.

Starting a group takes many seconds, so each group executes many runs in sequence.
"""

import sys
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from data_adapters.errors import InputError
from orchestrator.cluster.provisioner import Provisioner
from orchestrator.cluster.ray_internals import is_preemption
from orchestrator.cluster.resources import WorkerResources
from orchestrator.common.terminal import print_message
from orchestrator.runs.run import Run
from orchestrator.scheduling.group import start_group
from orchestrator.scheduling.run_queue import MAX_CRASHES, RunQueue

STOP_TIMEOUT_S = 30  # a controller cannot be killed until it has started
STOP_POLL_INTERVAL_S = 0.1


class WorkerGroupPool:
    """Trains submitted runs. Call `poll_groups` until their ids are in `outcomes`.

    Args:
        provisioner: Supplies the nodes.
        worker_resources: The resources of each run.
        state_directory: A temporary directory for Ray Train, on the driver's node.

    Attributes:
        runs: All submitted runs, by id.
        active_steps: `RunQueue.active_steps` at the last poll.
        outcomes: `RunQueue.outcomes` at the last poll.
    """

    def __init__(
        self, provisioner: Provisioner, worker_resources: WorkerResources, state_directory: str
    ) -> None:
        self.runs: dict[str, Run] = {}
        self.active_steps: dict[str, int] = {}
        self.outcomes: dict[str, str | None] = {}
        self._provisioner = provisioner
        self._worker_resources = worker_resources
        self._state_directory = state_directory
        self._max_groups = provisioner.resources.groups or sys.maxsize
        self._groups: dict[str, Future[None]] = {}  # by name
        self._consecutive_start_failures = 0
        driver_node_id = ray.get_runtime_context().get_node_id()
        strategy = NodeAffinitySchedulingStrategy(driver_node_id, soft=False)
        self._queue: Any = (
            ray.remote(RunQueue).options(num_cpus=0, scheduling_strategy=strategy).remote()
        )

    def count_concurrent_runs(self, run_count: int) -> int:
        """Request nodes for `run_count` runs, and return how many runs can train concurrently."""
        group_count = min(run_count, self._max_groups)
        obtainable_count = self._provisioner.count_obtainable_groups(
            self._worker_resources, group_count
        )
        return min(self._max_groups, obtainable_count)

    def submit_runs(self, runs: Sequence[Run]) -> None:
        """Queue those of `runs` that were not submitted before."""
        if new_runs := {run.id: run for run in runs if run.id not in self.runs}:
            self.runs |= new_runs
            ray.get(self._queue.submit_runs.remote(list(new_runs), [ray.put(new_runs)]))

    def close(self) -> None:
        """Declare that no more runs will be submitted, so that idle groups can exit."""
        ray.get(self._queue.close.remote())

    def stop_groups(self) -> None:
        """Kill the remaining groups, and wait until their threads have returned from Ray.

        Call this before `ray.shutdown`. A thread that calls Ray during or after the shutdown can
        crash the process, or start a new Ray instance.
        """
        deadline_s = time.monotonic() + STOP_TIMEOUT_S
        with suppress(RayError):  # the cluster is unreachable
            while (timeout_s := deadline_s - time.monotonic()) > 0 and (
                names := [name for name, future in self._groups.items() if not future.done()]
            ):
                references = [self._queue.pop_controller.remote(name) for name in names]
                for controller in filter(None, ray.get(references, timeout=timeout_s)):
                    ray.kill(controller)
                wait(self._groups.values(), STOP_POLL_INTERVAL_S)

    def poll_groups(self) -> None:
        """Requeue the runs of failed groups, request missing nodes, and start groups.

        Raises:
            InputError: If groups repeatedly fail before they lease a run.
        """
        for name, future in list(self._groups.items()):
            if future.done():
                del self._groups[name]
                self._queue.pop_controller.remote(name)  # its process ends with its last handle
                if error := future.exception():
                    self._handle_group_failure(name, error)
        self.active_steps, self.outcomes = ray.get(self._queue.get_status.remote())
        provisioner, resources = self._provisioner, self._worker_resources
        group_count = min(len(self.runs) - len(self.outcomes), self._max_groups)
        provisioner.request_groups(resources, group_count, len(self._groups))
        if group_count > len(self.active_steps):
            excluded_ids = provisioner.registry.ids_without_cuda if resources.gpus else ()
            group_count = min(group_count, resources.count_group_slots(provisioner.nodes))
            for _ in range(group_count - len(self._groups)):
                name = uuid.uuid4().hex
                self._groups[name] = start_group(
                    name, resources, self._queue, self._state_directory, excluded_ids
                )

    def _handle_group_failure(self, group_name: str, error: BaseException) -> None:
        cause = next(line for line in reversed(str(error).splitlines() or ["?"]) if line.strip())
        if "worker process has died" in cause:  # Ray's own message is a paragraph long
            cause = "it crashed or was killed, possibly out of memory"
        if placement_group := ray.get(self._queue.get_placement_group.remote(group_name)):
            ray.util.remove_placement_group(placement_group)  # still held if the controller died
        leased_ids = ray.get(self._queue.get_leased_runs.remote(group_name))
        if is_preemption(error):
            for run_id in leased_ids or ():
                print_message(f"Lost a worker of {self.runs[run_id].name}: its node was drained.")
                ray.get(self._queue.requeue_run.remote(run_id))
            return
        if leased_ids is None:
            self._consecutive_start_failures += 1
        else:
            self._consecutive_start_failures = 0
        if self._consecutive_start_failures >= MAX_CRASHES + len(self._groups):
            raise InputError(
                f"workers cannot start; install this version of musfa on every node: {cause}"
            )
        for run_id in leased_ids or ():
            run = self.runs[run_id]
            print_message(f"Lost a worker of {run.name}.")
            ray.get(self._queue.report_crash.remote(run_id, run.read_saved_step(), cause))
