"""Obtaining nodes for a command's runs, from those that exist and from the autoscaler."""

import math
import time
from collections.abc import Callable, Sequence

from data_adapters.errors import InputError
from orchestrator.cluster.demand import Demand
from orchestrator.cluster.nodes import NodeRegistry
from orchestrator.cluster.ray_internals import get_autoscaler_report
from orchestrator.cluster.resources import (
    NodeType,
    WorkerResources,
    choose_worker_resources,
    describe_nodes,
    limit_runs_per_gpu,
)
from orchestrator.common.storage import Location
from orchestrator.common.terminal import WaitReporter
from orchestrator.config.schema import Resources

POLL_INTERVAL_S = 0.5
ASSUMED_NEW_GROUPS = 32  # at most, with autoscaler v1, which does not report its limits


class Provisioner:
    """Chooses the resources of a run, and requests the nodes that the runs lack.

    Args:
        resources: The config's `resources`.
        locations: (command option, file) pairs that every node must be able to read.
    """

    def __init__(self, resources: Resources, locations: Sequence[tuple[str, Location]]) -> None:
        self.resources = resources
        self.registry = NodeRegistry(locations)
        self._demand = Demand()
        self._reporter = WaitReporter()
        self._updated_s = 0.0
        self._can_get_gpus = True

    @property
    def nodes(self) -> list[NodeType]:
        """The probed live nodes."""
        return list(self.registry.nodes.values())

    def wait_for_first_group(self) -> None:
        """Block until one run fits: on GPUs by default, if the cluster has or can get any.

        Raises:
            InputError: If no run can ever fit, or a node cannot reach the storage.
        """
        self.registry.refresh_nodes(block=True)
        gpus, workers, cpus = self.resources.gpus, self.resources.workers, self.resources.cpus or 1
        if gpus is None:
            self._can_get_gpus = self._can_get_gpus and self._wait_for_nodes(
                WorkerResources(1, 1, 1), is_optional=True
            )
            gpus = float(self._can_get_gpus or self._has_gpus())
        worker_resources = WorkerResources(workers, cpus, gpus)
        if self._wait_for_nodes(worker_resources):
            return
        if self.resources.gpus and self.registry.ids_without_cuda and not self._has_gpus():
            raise InputError(
                f"resources.gpus={gpus:g}, but torch finds no CUDA on the nodes for which Ray "
                "counts GPUs: install a CUDA build of torch and its driver, or set resources.gpus=0"
            )
        autoscaler_note = (
            ", and its autoscaler cannot add the rest" if get_autoscaler_report() else ""
        )
        request = worker_resources.describe_workers(workers)
        raise InputError(
            f"a run asks for {request}, but the cluster can have only "
            f"{describe_nodes(self.nodes)}{autoscaler_note}: "
            "lower resources.workers, .cpus or .gpus"
        )

    def choose_worker_resources(
        self, run_count: int, count_runs_per_gpu: Callable[[], int]
    ) -> WorkerResources:
        """Return the resources of each of `run_count` runs.

        Args:
            run_count: The number of runs that could train concurrently.
            count_runs_per_gpu: Returns how many concurrent runs raise one GPU's throughput.
                It is called only if runs may share a GPU.
        """
        self.wait_for_first_group()  # idle nodes may have been terminated since the last call
        nodes, run_count = self.nodes, min(run_count, self.resources.groups or run_count)
        runs_per_gpu = limit_runs_per_gpu(self.resources, nodes, run_count)
        if runs_per_gpu > 1:
            runs_per_gpu = min(runs_per_gpu, count_runs_per_gpu())
        if runs_per_gpu > 1:
            gpu_count = self.count_obtainable_groups(
                choose_worker_resources(self.resources, nodes), run_count
            )
            runs_per_gpu = min(runs_per_gpu, math.ceil(run_count / gpu_count))
        return choose_worker_resources(self.resources, nodes, runs_per_gpu)

    def count_obtainable_groups(self, worker_resources: WorkerResources, group_count: int) -> int:
        """Request `group_count` groups, and return how many fit on present and granted nodes."""
        slot_count = worker_resources.count_worker_slots(self.nodes)
        missing_count = group_count * worker_resources.workers - slot_count
        while missing_count > 0 and (report := get_autoscaler_report()):
            if report.infeasible_bundles is None:
                slot_count += min(missing_count, ASSUMED_NEW_GROUPS * worker_resources.workers)
                break
            self._demand.request_workers(worker_resources, missing_count, self.registry.nodes)
            if (granted_count := self._demand.count_granted_workers(report)) is not None:
                slot_count += granted_count
                break
            self._reporter.report_wait(
                worker_resources.describe_workers(missing_count), is_confirmed=False
            )
            time.sleep(POLL_INTERVAL_S)
        self._reporter.end_wait()
        return max(1, slot_count // worker_resources.workers)

    def request_groups(
        self, worker_resources: WorkerResources, group_count: int, started_count: int
    ) -> None:
        """Update the nodes, and request those that `group_count` groups lack. Does not block.

        Args:
            worker_resources: The resources of one group.
            group_count: How many groups have work.
            started_count: How many are started. These request their own resources.
        """
        if time.monotonic() - self._updated_s < POLL_INTERVAL_S:
            return
        self._updated_s = time.monotonic()
        self.registry.refresh_nodes()
        slot_count = worker_resources.count_worker_slots(self.nodes)
        missing_count = group_count * worker_resources.workers - max(
            slot_count, started_count * worker_resources.workers
        )
        awaited_count = 0
        if missing_count > 0 and (report := get_autoscaler_report()):
            self._demand.request_workers(worker_resources, missing_count, self.registry.nodes)
            granted_count = self._demand.count_granted_workers(report)
            if granted_count is None and slot_count >= worker_resources.workers:
                return
            awaited_count = granted_count or 0
        else:
            self._demand.remove_placement_groups()
        if group_count and slot_count < worker_resources.workers:  # no run can train yet
            awaited_count = max(awaited_count, worker_resources.workers - slot_count)
        if awaited_count:
            self._reporter.report_wait(worker_resources.describe_workers(awaited_count))
        else:
            self._reporter.end_wait()

    def _has_gpus(self) -> bool:
        return any(node.gpus for node in self.nodes)

    def _wait_for_nodes(self, worker_resources: WorkerResources, is_optional: bool = False) -> bool:
        """Block until one group of `worker_resources` fits. Return False if it never will.

        With `is_optional`, the wait is not reported while the autoscaler's answer is outstanding.
        """
        try:
            while not worker_resources.count_group_slots(self.nodes):
                # The autoscaler's next GPU node would have the same installation as the last.
                if (
                    worker_resources.gpus
                    and self.registry.ids_without_cuda
                    and not self._has_gpus()
                ):
                    return False
                if not (report := get_autoscaler_report()):
                    return False
                self._demand.request_workers(
                    worker_resources, worker_resources.workers, self.registry.ids_without_cuda
                )
                granted_count = self._demand.count_granted_workers(report)
                if granted_count != 0:
                    description = worker_resources.describe_workers(worker_resources.workers)
                    self._reporter.report_wait(description, bool(granted_count) or not is_optional)
                    time.sleep(POLL_INTERVAL_S)
                self.registry.refresh_nodes(block=True)
                if granted_count == 0:
                    return bool(worker_resources.count_group_slots(self.nodes))
            return True
        finally:
            self._demand.remove_placement_groups()
            self._reporter.end_wait()
