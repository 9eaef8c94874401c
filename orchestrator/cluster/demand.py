"""Demand for new nodes, expressed to Ray's autoscaler as pending placement groups.

Unlike `ray.autoscaler.sdk.request_resources`, placement groups end with their job, add to other
jobs' demand, and are granted in part when the whole exceeds the cluster's limits.
"""

from collections.abc import Collection
from typing import Any

import ray

from orchestrator.cluster.connection import build_exclusion_selector
from orchestrator.cluster.ray_internals import AutoscalerReport
from orchestrator.cluster.resources import WorkerResources

MAX_REQUESTED_GROUPS = 256
# The first report after a change may describe the state before it.
REPORTS_UNTIL_CURRENT = 2


class Demand:
    """Placement groups that represent workers for which the cluster has no node yet."""

    def __init__(self) -> None:
        self._groups: list[tuple[int, Any]] = []  # (bundle count, placement group)
        self._specification: object = None
        self._report_versions: set[float] = set()  # seen since a group was last added

    def request_workers(
        self, worker_resources: WorkerResources, worker_count: int, excluded_ids: Collection[str]
    ) -> None:
        """Request `worker_count` workers of `worker_resources`, outside `excluded_ids`."""
        group_count, remainder = divmod(worker_count, worker_resources.workers)
        sizes = [remainder] * bool(remainder)
        sizes += [worker_resources.workers] * min(group_count, MAX_REQUESTED_GROUPS)
        specification = worker_resources, remainder, frozenset(excluded_ids)
        self.remove_placement_groups(
            keep_count=len(sizes) if specification == self._specification else 0
        )
        self._specification = specification
        selector = build_exclusion_selector(excluded_ids)
        for size in sizes[len(self._groups) :]:
            group = ray.util.placement_group(
                [worker_resources.to_bundle()] * size,
                bundle_label_selector=selector and [selector] * size,
            )
            self._groups.append((size, group))
            self._report_versions.clear()

    def remove_placement_groups(self, keep_count: int = 0) -> None:
        """Remove all placement groups but the first `keep_count`."""
        while len(self._groups) > keep_count:
            ray.util.remove_placement_group(self._groups.pop()[1])

    def count_granted_workers(self, report: AutoscalerReport) -> int | None:
        """Return how many requested workers get a node, or None until a report covers them."""
        self._report_versions.add(report.version)
        if len(self._report_versions) <= REPORTS_UNTIL_CURRENT:
            return None
        if report.infeasible_bundles is None:
            return sum(size for size, _ in self._groups) * report.is_launching
        return sum(size - report.infeasible_bundles[group.id.hex()] for size, group in self._groups)
