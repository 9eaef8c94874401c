"""The cluster's live nodes, each probed once for storage access and CUDA."""

from collections.abc import Sequence
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from data_adapters.errors import InputError
from orchestrator.cluster.resources import NodeType
from orchestrator.common.retries import FIRST_ACCESS_TIMEOUT_S, OUTAGE_TIMEOUT_S
from orchestrator.common.storage import Location
from orchestrator.common.terminal import print_message


class NodeRegistry:
    """Tracks which nodes can run work.

    Args:
        locations: (command option, file) pairs that every node must be able to read.

    Attributes:
        nodes: By id, the probed live nodes. A GPU counts only if torch can use it.
        ids_without_cuda: The nodes on which Ray counts a GPU that torch cannot use.
    """

    def __init__(self, locations: Sequence[tuple[str, Location]]) -> None:
        self.locations = locations
        self.nodes: dict[str, NodeType] = {}
        self.ids_without_cuda: set[str] = set()
        self._probes: dict[str, Any] = {}

    def refresh_nodes(self, block: bool = False) -> None:
        """Drop dead nodes, and probe new ones. With `block`, wait for the probes' results.

        Raises:
            InputError: If a node cannot read one of `locations`, or lacks musfa.
        """
        live_nodes = {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}
        self.nodes = {key: node for key, node in self.nodes.items() if key in live_nodes}
        self._probes = {key: probe for key, probe in self._probes.items() if key in live_nodes}
        driver_node_id = ray.get_runtime_context().get_node_id()
        for node_id in live_nodes.keys() - self.nodes.keys() - self._probes.keys():
            has_gpus = bool(live_nodes[node_id]["Resources"].get("GPU"))
            if node_id == driver_node_id and not has_gpus:
                self._add_node(live_nodes[node_id], has_cuda=False)
                continue
            strategy = NodeAffinitySchedulingStrategy(node_id, soft=False)
            self._probes[node_id] = _remote_probe.options(scheduling_strategy=strategy).remote(
                self.locations, has_gpus, FIRST_ACCESS_TIMEOUT_S if block else OUTAGE_TIMEOUT_S
            )
        for node_id, probe in list(self._probes.items()):
            if not ray.wait([probe], timeout=None if block else 0)[0]:
                continue
            del self._probes[node_id]
            address = live_nodes[node_id]["NodeManagerAddress"]
            try:
                self._add_node(live_nodes[node_id], ray.get(probe))
            except ray.exceptions.RayTaskError as error:
                if isinstance(error.cause, InputError):
                    raise InputError(f"the node {address} {error.cause}") from None
                cause = str(error.cause).strip().rpartition("\n")[2]
                raise InputError(
                    f"is this version of musfa installed on the node {address}? {cause}"
                ) from None
            except ray.exceptions.RayError:
                continue  # the process or node died; the next call probes a live node again

    def _add_node(self, node: dict[str, Any], has_cuda: bool) -> None:
        cpus, gpus = (node["Resources"].get(name, 0) for name in ("CPU", "GPU"))
        if gpus and not has_cuda:
            self.ids_without_cuda.add(node["NodeID"])
            print_message(
                f"Not using the GPUs of {node['NodeManagerAddress']}: torch finds no CUDA there."
            )
        self.nodes[node["NodeID"]] = NodeType(cpus, gpus * has_cuda, 1)


def probe_node(locations: Sequence[tuple[str, Location]], has_gpus: bool, timeout_s: float) -> bool:
    """Check this node's access to `locations`, and return whether torch can use its GPUs."""
    for option, location in locations:
        remedy = (
            "give every node credentials for it, by an instance role or in its environment"
            if location.is_remote
            else f"give {option} as s3://BUCKET/PREFIX, or as a directory that every node mounts"
        )
        try:
            exists = location.exists(timeout_s)
        except OSError as error:
            raise InputError(f"cannot reach {location} ({error}): {remedy}") from None
        if not exists:
            raise InputError(f"cannot reach {location}: {remedy}")
    if not has_gpus:
        return False
    import torch

    return torch.cuda.is_available()


# A process that has initialized CUDA ignores `CUDA_VISIBLE_DEVICES`, so Ray must not reuse it.
_remote_probe = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(probe_node)
