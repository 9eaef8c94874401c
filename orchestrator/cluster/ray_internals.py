"""Every use of a private Ray API. Ray 2.61 has no public equivalent of any of them."""

import json
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

# Each starts a process that outlives a stopped job. Ray Data is unused; a job's placement groups
# end with it, and the pool removes that of a failed group.
EXCLUDED_TRAIN_CALLBACKS = {"DatasetsCallback", "PlacementGroupCleanerCallback"}


class AutoscalerReport(NamedTuple):
    """The result of the autoscaler's latest scheduling iteration.

    Attributes:
        version: Increases with each iteration.
        infeasible_bundles: By placement group id, the number of bundles that no permitted node
            can hold. None with autoscaler v1, which does not report them.
        is_launching: With autoscaler v1, whether it is trying to start a node.
    """

    version: float
    infeasible_bundles: Counter[str] | None
    is_launching: bool = False


def silence_cluster_warnings() -> None:
    """Stop Ray from printing raylet warnings on stdout, which `log_to_driver=False` does not."""
    from ray._private import worker

    worker._worker_logs_enabled = False


def bind_to_loopback() -> None:
    """Apply `RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0`, which Ray reads only when it is imported."""
    from ray._private import ray_constants

    ray_constants.ENABLE_RAY_CLUSTER = False


def create_torch_trainer(*arguments: Any, **options: Any) -> Any:
    """Return a `TorchTrainer` without the callbacks in `EXCLUDED_TRAIN_CALLBACKS`."""
    from ray.train.torch import TorchTrainer

    class GroupTrainer(TorchTrainer):
        def _create_default_callbacks(self) -> list[Any]:
            callbacks = super()._create_default_callbacks()  # type: ignore[misc]
            return [
                callback
                for callback in callbacks
                if type(callback).__name__ not in EXCLUDED_TRAIN_CALLBACKS
            ]

    return GroupTrainer(*arguments, **options)


def create_controller_callback(on_start: Callable[[Any], object]) -> Any:
    """Return a Ray Train callback that passes the controller's actor handle to `on_start`.

    `on_start` is called in the controller's process.
    """
    import ray
    from ray.train.v2._internal.execution.callback import ControllerCallback

    class StartCallback(ControllerCallback):
        def after_controller_start(self, train_run_context: Any) -> None:
            on_start(ray.get_runtime_context().current_actor)

    return StartCallback()


def is_preemption(error: Any) -> bool:
    """Return whether `TorchTrainer.fit` raised `error` because a node was drained."""
    from ray.train.v2._internal.execution.failure_handling.default import _is_preemption_failure

    return _is_preemption_failure(error)


def get_autoscaler_report() -> AutoscalerReport | None:
    """Return the autoscaler's latest report, or None if the cluster has no autoscaler."""
    from ray._private.ray_constants import DEBUG_AUTOSCALING_STATUS
    from ray.autoscaler.v2.utils import is_autoscaler_v2
    from ray.core.generated import autoscaler_pb2
    from ray.experimental.internal_kv import _internal_kv_get, internal_kv_get_gcs_client

    if is_autoscaler_v2(fetch_from_server=True):
        reply = internal_kv_get_gcs_client().get_cluster_status()
        message_class = autoscaler_pb2.GetClusterStatusReply  # type: ignore[attr-defined]
        state = message_class.FromString(reply).autoscaling_state
        bundles: Counter[str] = Counter()
        for gang in state.infeasible_gang_resource_requests:
            bundles[gang.details.partition(":")[0]] += len(gang.requests)  # "ID:STRATEGY|STATE"
        return AutoscalerReport(state.last_seen_cluster_resource_state_version, bundles)

    status = json.loads(_internal_kv_get(DEBUG_AUTOSCALING_STATUS) or "{}")
    report = status.get("autoscaler_report")
    # Without an autoscaler, Ray's monitor reports each node under the type `node_<id>`.
    if not report or all(
        name == f"node_{key}" for key, name in report["node_type_mapping"].items()
    ):
        return None
    availabilities = report["node_availability_summary"]["node_availabilities"].values()
    is_launching = bool(report["pending_launches"] or report["pending_nodes"])
    is_launching |= len(report["node_type_mapping"]) > sum(report["active_nodes"].values())
    is_launching |= any(not record["is_available"] for record in availabilities)
    return AutoscalerReport(status["time"], None, is_launching)
