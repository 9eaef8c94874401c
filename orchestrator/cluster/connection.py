"""Joining a Ray cluster or starting a private one."""

import contextlib
import logging
import os
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from data_adapters.errors import InputError
from orchestrator.cluster import ray_internals
from orchestrator.common.object_cache import CACHE_LIMIT_VARIABLE
from orchestrator.common.privacy import NO_TELEMETRY, build_private_ray_environment
from orchestrator.common.terminal import WaitReporter

SOURCE_ROOT = Path(__file__).resolve().parents[2]
STARTUP_TIMEOUT_MESSAGE = "timed out during startup"  # Ray raises a plain `Exception`
# Set on the workers. No credentials: Ray's dashboard and logs show a job's environment.
FORWARDED_VARIABLES = (
    "AWS_ENDPOINT_URL",
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "AWS_EC2_METADATA_DISABLED",
    CACHE_LIMIT_VARIABLE,
)


@contextlib.contextmanager
def connect_to_ray(address: str | None = None) -> Iterator[None]:
    """Connect to Ray for the duration of the context, unless this process is connected.

    Args:
        address: The cluster to join. The default is `RAY_ADDRESS`, which Ray sets in a job, or
            else a new private instance on the loopback interface.

    Raises:
        InputError: If the cluster is unreachable, or its start times out.
    """
    import ray

    if ray.is_initialized():
        yield
        return
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    ray_internals.silence_cluster_warnings()
    variables = {name: os.environ[name] for name in FORWARDED_VARIABLES if name in os.environ}
    if "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ:
        variables = {}  # a job's workers inherit its environment, and Ray refuses a second value
    with contextlib.ExitStack() as connection_stack:
        with contextlib.ExitStack() as startup_stack:
            if address == "local":
                home = Path(connection_stack.enter_context(tempfile.TemporaryDirectory()))
                variables |= {**NO_TELEMETRY, "HOME": str(Path.home())}
                startup_stack.enter_context(
                    mock.patch.dict(os.environ, build_private_ray_environment(home))
                )
                ray_internals.bind_to_loopback()
            # Ray adds the working directory to the workers' `sys.path`, where a user's `models/`
            # would shadow this project's package.
            startup_stack.enter_context(contextlib.chdir(SOURCE_ROOT))
            connection_stack.callback(ray.shutdown)
            try:
                ray.init(
                    address,
                    runtime_env={"env_vars": variables} if variables else None,
                    logging_level=logging.ERROR,
                    log_to_driver=False,
                    include_dashboard=False if address == "local" else None,
                )
            except (ConnectionError, ValueError) as error:
                raise InputError(f"cannot reach Ray at {address}: {error}") from None
            except Exception as error:
                if STARTUP_TIMEOUT_MESSAGE not in str(error):
                    raise
                raise InputError(
                    "Ray timed out during startup, as it does on an overloaded machine. "
                    "Run the command again; finished runs are kept."
                ) from None
        yield


def build_exclusion_selector(node_ids: Collection[str]) -> dict[str, str] | None:
    """Return a Ray label selector that matches every node but `node_ids`."""
    return {"ray.io/node-id": f"!in({','.join(sorted(node_ids))})"} if node_ids else None


def wait_for_task(tasks: list[Any]) -> tuple[list[Any], list[Any]]:
    """Call `ray.wait` on one-CPU `tasks`, reporting the wait while the cluster has no CPU."""
    import ray

    reporter = WaitReporter()
    while True:
        finished, unfinished = ray.wait(tasks, timeout=1)
        if finished:
            return finished, unfinished
        if ray.cluster_resources().get("CPU"):
            reporter.end_wait()
        else:
            reporter.report_wait(f"{len(tasks)} x (1 CPUs, 0 GPUs)")
