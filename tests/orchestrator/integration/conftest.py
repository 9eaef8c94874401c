"""Two Ray nodes with token authentication, an S3 server and an MLflow server, all on loopback."""

import os
import secrets
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import pytest
import torch

from orchestrator.common.privacy import build_private_ray_environment
from tests.orchestrator.integration.processes import (
    ProcessManager,
    find_free_port,
    is_port_listening,
)
from tests.orchestrator.s3_server import S3Server


class Cluster(ProcessManager):
    """A Ray head, a second Ray node, an S3 server and an MLflow server."""

    def __init__(self, directory):
        super().__init__(directory)
        self.ports = {name: find_free_port() for name in ("gcs", "dashboard", "mlflow")}
        self.address = f"127.0.0.1:{self.ports['gcs']}"
        self.dashboard_url, self.mlflow_url = (
            f"http://127.0.0.1:{self.ports[name]}" for name in ("dashboard", "mlflow")
        )
        self.head_only_directory = directory / "head-only"
        self.head_only_directory.mkdir()
        self.s3_server = S3Server()
        self.s3 = self.s3_server.client
        self.environment |= build_private_ray_environment(directory) | {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_health_check_period_ms": "1000",  # so that a dead node is detected quickly
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            **self.s3_server.environment,
        }

    def start_all(self):
        self.start_mlflow()
        self.head = self.start_process(
            *("ray", "start", "--head", "--block", "--num-cpus=1", "--port", self.ports["gcs"]),
            *("--dashboard-port", self.ports["dashboard"], "--temp-dir", self.directory / "a"),
            f"--num-gpus={int(not torch.cuda.is_available())}",  # a GPU that torch cannot use
        )
        self.wait_until(lambda: all(map(is_port_listening, self.ports.values())), self.head)
        self.wait_until(lambda: "runtime started" in self.head.log_path.read_text(), self.head)
        self.start_node()

    def start_mlflow(self):
        self.mlflow = self.start_process(
            *("mlflow", "server", "--workers=1", "--port", self.ports["mlflow"]),
            *("--backend-store-uri", f"sqlite:///{self.directory}/server.db"),
            *("--artifacts-destination", self.directory / "artifacts"),
        )

    def start_node(self):
        """Start the second node. As root, it sees `head_only_directory` as empty."""
        hide_script = f'mount -t tmpfs none {self.head_only_directory} && exec "$@"'
        (temporary_directory := self.directory / "b").mkdir(exist_ok=True)
        self.node = self.start_process(
            *(("unshare", "--mount", "sh", "-c", hide_script, "node") if os.geteuid() == 0 else ()),
            *("ray", "start", "--block", "--num-cpus=1", "--address", self.address),
            *("--node-ip-address=127.0.0.2", "--temp-dir", temporary_directory),
            *("--dashboard-agent-listen-port", find_free_port()),
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="1",
            TMPDIR=str(temporary_directory),
        )
        self.wait_until(lambda: "runtime started" in self.node.log_path.read_text(), self.node)

    def submit_job(self, *command, options=(), **variables):
        runtime_env = f'{{"env_vars": {variables!r}}}'.replace("'", '"')
        return self.start_process(
            *("ray", "job", "submit", "--address", self.dashboard_url, *options),
            *("--runtime-env-json", runtime_env, "--", *command),
        )

    def find_ray_processes(self, node, title="RayTrainWorker"):
        """Return the descendants of `node` whose command line contains `title`."""
        matches = []
        for process in node.children(recursive=True):
            with suppress(psutil.Error):
                if title in " ".join(process.cmdline()):
                    matches.append(process)
        return matches


@pytest.fixture(scope="session")
def cluster():
    with TemporaryDirectory(ignore_cleanup_errors=True) as directory:  # short, for Ray's sockets
        cluster = Cluster(Path(directory))
        try:
            cluster.start_all()
            yield cluster
        finally:
            cluster.kill_all()
            cluster.s3_server.stop()


@pytest.fixture
def processes(tmp_path_factory):
    processes = ProcessManager(tmp_path_factory.mktemp("logs"))
    yield processes
    processes.kill_all()


@pytest.fixture(scope="session")
def long_grid_options(tiny_config, tiny_root):
    """The options of a grid of four runs, long enough to be killed between checkpoints."""
    return "--config", tiny_config, "--data", tiny_root, "training.epochs=40"


@pytest.fixture(scope="session")
def reference_out(musfa, long_grid_options, tmp_path_factory):
    """The output directory of that grid, run on one machine without faults."""
    musfa("grid", *long_grid_options, "--out", out := tmp_path_factory.mktemp("reference_out"))
    return out
