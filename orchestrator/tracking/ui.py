"""The MLflow UI for the store of an output directory."""

import os
import signal
import socket
import subprocess
import sys
import time
import webbrowser

from data_adapters.errors import InputError
from orchestrator.common.storage import Location
from orchestrator.common.terminal import print_message
from orchestrator.tracking import mlflow_store

HOST = "127.0.0.1"
POLL_INTERVAL_S = 0.2


def serve_ui(out: str, port: int, open_browser: bool) -> None:
    """Serve the UI on loopback until interrupted, and print the URL of each experiment.

    If `MLFLOW_TRACKING_URI` names a tracking server, print that server's URLs and return.

    Args:
        out: The output directory.
        port: The port to listen on.
        open_browser: Whether to open the newest experiment's runs in a web browser.

    Raises:
        InputError: If there is no store, `port` is in use, or the server exits.
    """
    output_directory = Location.parse(out)
    uri = mlflow_store.resolve_tracking_uri(output_directory)
    if "MLFLOW_TRACKING_URI" not in os.environ and not (output_directory / "mlflow.db").exists():
        raise InputError(
            f"{output_directory} has no mlflow.db: give the --out of a grid that has run"
        )
    if mlflow_store.is_server_uri(uri):
        _show_urls(
            mlflow_store.get_ui_url(output_directory), _list_experiment_paths(uri), open_browser
        )
        return
    if _is_port_listening(port):
        raise InputError(f"port {port} is in use: choose another with --port")
    options = ["--host", HOST, "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    options += ["--default-artifact-root", str(output_directory / "artifacts")]
    # The URI may contain a password, so it is not passed on the command line.
    environment = {"MLFLOW_BACKEND_STORE_URI": uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    server = subprocess.Popen(
        [
            sys.executable,
            "-P",
            "-m",
            "mlflow",
            "server",
            *options,
            "--uvicorn-opts=--log-level=error",
        ],
        env=os.environ | environment,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        experiment_paths = _list_experiment_paths(uri)
        while not _is_port_listening(port) and server.poll() is None:
            time.sleep(POLL_INTERVAL_S)
        if server.poll() is None:
            _show_urls(f"http://{HOST}:{port}", experiment_paths, open_browser)
            print_message("Press Ctrl-C to stop.")
        raise InputError(f"the MLflow server exited with status {server.wait()}")
    finally:
        if server.poll() is None:
            os.killpg(server.pid, signal.SIGTERM)
            server.wait()


def _list_experiment_paths(uri: str) -> dict[str, str]:
    """Return the UI path of each experiment's runs table, by name, newest experiment first."""
    from mlflow import MlflowClient

    client = MlflowClient(uri)
    latest_starts = [
        (run.info.start_time, experiment)
        for experiment in client.search_experiments()
        for run in client.search_runs([experiment.experiment_id], max_results=1)
    ]
    return {
        experiment.name: mlflow_store.build_runs_path(
            experiment.experiment_id, mlflow_store.VIEW_TAG in experiment.tags
        )
        for _, experiment in sorted(latest_starts, key=lambda pair: -pair[0])
    }


def _show_urls(base_url: str, experiment_paths: dict[str, str], open_browser: bool) -> None:
    for name, path in experiment_paths.items():
        print(f"{name}: {base_url}{path}", flush=True)
    if open_browser:
        webbrowser.open(base_url + next(iter(experiment_paths.values()), ""))


def _is_port_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
