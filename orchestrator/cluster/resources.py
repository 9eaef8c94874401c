"""The workers, CPUs and GPUs of one run, and how many such runs fit on given nodes."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # the schema imports torch, which is slow to load in a node probe
    from orchestrator.config.schema import Resources

MAX_DEFAULT_CPUS = 8
RAY_RESOURCE_UNITS = 10_000  # Ray counts each resource in multiples of 1 / 10,000


class NodeType(NamedTuple):
    """`node_count` nodes, each with `cpus` CPUs and `gpus` usable GPUs."""

    cpus: float
    gpus: float
    node_count: int


class WorkerResources(NamedTuple):
    """One run's `workers`, each with `cpus` CPUs and the fraction `gpus` of a GPU."""

    workers: int
    cpus: int
    gpus: float

    def count_worker_slots(self, nodes: Sequence[NodeType]) -> int:
        """Return how many workers fit on `nodes`."""
        slot_count = 0
        for cpus, gpus, node_count in nodes:
            gpu_slot_count = int(gpus) * math.floor(1 / self.gpus + 1e-9) if self.gpus else math.inf
            slot_count += node_count * int(min(cpus // self.cpus, gpu_slot_count))
        return slot_count

    def count_group_slots(self, nodes: Sequence[NodeType]) -> int:
        """Return how many groups of `workers` fit on `nodes`."""
        return self.count_worker_slots(nodes) // self.workers

    def to_bundle(self) -> dict[str, float]:
        """Return one worker's resources in Ray's format."""
        return {"CPU": self.cpus, **({"GPU": self.gpus} if self.gpus else {})}

    def describe_workers(self, worker_count: int) -> str:
        """Return text such as `2 x (8 CPUs, 1 GPUs)`."""
        return describe_nodes([NodeType(self.cpus, self.gpus, worker_count)])


def describe_nodes(nodes: Sequence[NodeType]) -> str:
    """Return text such as `1 x (0 CPUs, 0 GPUs) and 2 x (8 CPUs, 1 GPUs)`."""
    counts: Counter[tuple[float, float]] = Counter()
    for cpus, gpus, node_count in nodes:
        counts[cpus, gpus] += node_count
    return " and ".join(
        f"{count} x ({cpus:g} CPUs, {gpus:g} GPUs)"
        for (cpus, gpus), count in sorted(counts.items())
    )


def limit_runs_per_gpu(resources: Resources, nodes: Sequence[NodeType], limit: int) -> int:
    """Return how many runs may share a GPU: at most `limit`, and 1 if `resources` decides it."""
    if resources.gpus is not None or resources.workers > 1:
        return 1
    return max(1, min(limit, int(_get_cpus_per_gpu(nodes) // (resources.cpus or 1))))


def choose_worker_resources(
    resources: Resources, nodes: Sequence[NodeType], runs_per_gpu: int = 1
) -> WorkerResources:
    """Fill in the defaults of `resources`: 1 / `runs_per_gpu` of a GPU if `nodes` have any."""
    cpus_per_gpu = _get_cpus_per_gpu(nodes)
    if resources.gpus is not None:
        gpus, cpus_per_worker = resources.gpus, cpus_per_gpu * resources.gpus
    elif any(node.gpus for node in nodes):
        # Rounded down, because 6 x 0.1667 exceeds one GPU.
        gpus = RAY_RESOURCE_UNITS // runs_per_gpu / RAY_RESOURCE_UNITS
        cpus_per_worker = cpus_per_gpu / runs_per_gpu
    else:
        gpus = cpus_per_worker = 0
    # On a CPU, one thread per run is the most efficient. A GPU worker prepares batches in threads.
    cpus = resources.cpus or int(max(1, min(cpus_per_worker, MAX_DEFAULT_CPUS)))
    return WorkerResources(resources.workers, cpus, gpus)


def _get_cpus_per_gpu(nodes: Sequence[NodeType]) -> float:
    return min((node.cpus / node.gpus for node in nodes if node.gpus and node.cpus), default=0)
