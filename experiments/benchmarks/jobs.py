"""A grid through `ray job submit`, and a sweep, each against `musfa grid` on the same runs."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from experiments.benchmarks.common.measurement import MUSFA, compare_costs, measure_command
from experiments.benchmarks.orchestration import ONE_STEP
from orchestrator.common.privacy import build_private_ray_environment

RAY = Path(sys.executable).with_name("ray")
SEARCH_SPACE = "{chunk_s: [12, 24, 36], excerpts.padding_s: [[0, 4], [8, 12]]}"


def run_benchmarks(work_directory: Path) -> dict[str, dict]:
    """Time 18 one-step runs as a grid, as a sweep and as a Ray job."""

    def build_argv(subcommand: str, output_name: str, *overrides: str) -> list[object]:
        config_arguments = "--config", "sweep-demo", "synthetic.songs=8", ONE_STEP
        output_directory = work_directory / output_name
        return [MUSFA, subcommand, *config_arguments, "--out", output_directory, *overrides]

    grid = measure_command(build_argv("grid", "grid", f"axes={SEARCH_SPACE}"))
    sweep = measure_command(
        build_argv("sweep", "sweep", f"sweep.space={SEARCH_SPACE}", "sweep.asha=false")
    )
    with _start_ray_head() as (address, environment):
        submit_argv = [RAY, "job", "submit", "--address", address, "--"]
        job = measure_command(
            [*submit_argv, *build_argv("grid", "job", f"axes={SEARCH_SPACE}")], env=environment
        )
    return {
        "18 runs by ray job submit, against a Ray of their own": compare_costs(job, grid),
        "18 runs as a sweep, against a grid": compare_costs(sweep, grid),
    }


@contextmanager
def _start_ray_head() -> Iterator[tuple[str, dict[str, str]]]:
    """Start a Ray head on loopback. Yield its dashboard URL and an environment with its token."""
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        port, dashboard_port = a.getsockname()[1], b.getsockname()[1]
    # The work directory's path may exceed the length limit of Ray's Unix sockets.
    with TemporaryDirectory(ignore_cleanup_errors=True) as home:
        environment = (
            os.environ | build_private_ray_environment(Path(home)) | {"RAY_AUTH_MODE": "token"}
        )
        options = f"--port={port}", f"--dashboard-port={dashboard_port}", f"--temp-dir={home}"
        with subprocess.Popen(
            [RAY, "start", "--head", "--block", *options],
            env=environment | {"PYTHONUNBUFFERED": "1"},
            stdout=subprocess.PIPE,
            text=True,
        ) as head:
            try:
                if not any("runtime started" in text for text in head.stdout or ()):
                    raise RuntimeError("`ray start --head` exited before its runtime started")
                yield f"http://127.0.0.1:{dashboard_port}", environment
            finally:
                head.terminate()
                head.communicate()
