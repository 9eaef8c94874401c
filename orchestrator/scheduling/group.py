"""One Ray Train worker group, started in the background."""

import logging
import os
import threading
from collections.abc import Collection
from concurrent.futures import Future
from typing import Any

from ray.train import FailureConfig, RunConfig, ScalingConfig

from orchestrator.cluster.connection import build_exclusion_selector
from orchestrator.cluster.ray_internals import create_controller_callback, create_torch_trainer
from orchestrator.cluster.resources import WorkerResources
from orchestrator.scheduling.worker import run_worker_loop


def start_group(
    name: str,
    worker_resources: WorkerResources,
    queue: Any,
    state_directory: str,
    excluded_ids: Collection[str],
) -> Future[None]:
    """Start a worker group, and return a future that completes when the group ends.

    Args:
        name: A unique name. Ray Train would resume an earlier group of the same name.
        worker_resources: The number of workers and the resources of each.
        queue: The `RunQueue` actor.
        state_directory: For Ray Train's controller, which runs on the driver's node.
        excluded_ids: Nodes on which no worker may run.
    """
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    for feature in ("ENABLE_PREEMPTION_WATCHER", "METRICS_ENABLED"):  # each slows the startup
        os.environ.setdefault(f"RAY_TRAIN_{feature}", "0")
    trainer = create_torch_trainer(
        run_worker_loop,
        train_loop_config={
            "queue": queue,
            "group_name": name,
            "cpus": worker_resources.cpus,
            "gpus": worker_resources.gpus,
        },
        scaling_config=ScalingConfig(  # type: ignore[call-arg]  # mypy sees Ray Train v1's classes
            num_workers=worker_resources.workers,
            use_gpu=bool(worker_resources.gpus),
            resources_per_worker=worker_resources.to_bundle(),
            label_selector=build_exclusion_selector(excluded_ids),
        ),
        run_config=RunConfig(
            name=name,
            storage_path=state_directory,
            callbacks=[
                create_controller_callback(
                    lambda controller: queue.register_controller.remote(name, controller)
                )
            ],
            # By default Ray Train restarts a preempted group, which would lease its earlier runs
            # again. The pool replaces the group instead.
            failure_config=FailureConfig(max_preemption_failures=0),  # type: ignore[call-arg]
        ),
    )
    future: Future[None] = Future()

    def run_trainer() -> None:
        try:
            trainer.fit()
            future.set_result(None)
        except BaseException as error:
            future.set_exception(error)

    # A daemon thread, so that an unreachable cluster does not block the exit.
    threading.Thread(target=run_trainer, daemon=True).start()
    return future
