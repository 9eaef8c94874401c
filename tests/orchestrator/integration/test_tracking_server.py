"""A real MLflow server with accounts, on PostgreSQL where that is installed and else on SQLite."""

import os
import shutil
import uuid
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import requests
from mlflow import MlflowClient

from data_adapters.errors import InputError
from orchestrator.common.storage import Location
from orchestrator.tracking import mlflow_store
from orchestrator.tracking import sync as sync_module
from orchestrator.tracking.run_writer import RunWriter, Summary
from orchestrator.tracking.sync import MlflowSync
from tests.orchestrator.integration.processes import (
    ProcessManager,
    find_free_port,
    is_port_listening,
)

pytestmark = pytest.mark.cluster

INITDB = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
PASSWORD = "password-of-the-test-server"


def start_postgresql(processes, directory):
    """Return the URI of a new database."""
    directory.mkdir()
    prefix = ()
    if os.geteuid() == 0:  # PostgreSQL refuses to run as root
        directory.parent.chmod(0o755)
        shutil.chown(directory, "postgres")
        prefix = "setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"
    processes.run_command(
        *prefix, INITDB, "-D", directory, "-U", "mlflow", "-E", "UTF8", "--no-sync"
    )
    port = find_free_port()
    options = "-D", directory, "-k", directory, "-h", "127.0.0.1", "-p", port, "-F"
    server = processes.start_process(*prefix, INITDB.with_name("postgres"), *options)
    processes.wait_until(
        lambda: "ready to accept connections" in server.log_path.read_text(), server
    )
    return f"postgresql+psycopg2://mlflow@127.0.0.1:{port}/postgres"


@pytest.fixture(scope="module")
def running_server():
    """The server's URL and its artifact directory."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as name:
        directory, port = Path(name), find_free_port()
        processes = ProcessManager(directory)
        try:
            database_uri = f"sqlite:///{directory}/mlflow.db"
            if INITDB:
                database_uri = start_postgresql(processes, directory / "postgresql")
            (auth_file := directory / "auth.ini").write_text(
                "[mlflow]\ndefault_permission = EDIT\nadmin_username = admin\n"
                f"database_uri = sqlite:///{directory}/auth.db\n"
            )
            server = processes.start_process(
                *("mlflow", "server", "--app-name=basic-auth", "--workers=1", "--port", port),
                *("--backend-store-uri", database_uri),
                *("--artifacts-destination", directory / "artifacts"),
                MLFLOW_AUTH_CONFIG_PATH=str(auth_file),
                MLFLOW_AUTH_ADMIN_PASSWORD=PASSWORD,
                MLFLOW_FLASK_SERVER_SECRET_KEY=PASSWORD,
                MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
            )
            processes.wait_until(lambda: is_port_listening(port), server)
            requests.get(f"http://127.0.0.1:{port}/health", timeout=120).raise_for_status()
            yield f"http://127.0.0.1:{port}", directory / "artifacts"
        finally:
            processes.kill_all()


@pytest.fixture
def sync(running_server, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", running_server[0])
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "admin")
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", PASSWORD)
    writer = RunWriter(
        Location.parse(tmp_path), uuid.uuid4().hex, "key", {"seed": 0}, is_synthetic=True
    )
    return MlflowSync(writer)


@pytest.fixture
def no_retries(monkeypatch):
    """Fails the test if `MlflowSync.finish_parent_run` waits for the store."""
    monkeypatch.setattr(sync_module, "RETRY_INTERVAL_S", None)


def search_mlflow_runs(sync, kind):
    return MlflowClient().search_runs([sync.writer.experiment_id], f"tags.kind = '{kind}'")


@pytest.mark.skipif(not INITDB, reason="PostgreSQL is not installed under /usr/lib/postgresql")
def test_sync_on_postgresql_shortens_long_names_and_removes_nul(sync, no_retries, capsys):
    name = "trial 0: " + ", ".join(f"network.front_end.long_option_{n}=0.125" for n in range(8))
    sync.enqueue_summary(Summary(name, "trial", {}, {"folds": 1}, failure="bad\0byte"))
    assert sync.finish_parent_run(False, []) and not capsys.readouterr().err
    [run] = search_mlflow_runs(sync, "trial")
    assert run.info.run_name.startswith("trial 0: ") and run.info.run_name.endswith("(synthetic)")
    assert run.data.tags[mlflow_store.FULL_NAME_TAG] == f"{name} (synthetic)"
    assert run.data.tags["failure"] == "badbyte"
    with pytest.raises(Exception, match=r"character varying\(250\)"):
        sync.writer.client.create_run(sync.writer.experiment_id, run_name=name)


def test_sync_with_rejected_values_logs_all_others(sync, no_retries, capsys):
    sync.enqueue_summary(Summary("first", "row", {"a[0]": 1, "b": 2}, {"ACC": 0.5, "F=1": 0.25}))
    sync.enqueue_summary(Summary("second", "row", {"b": 3}, {"ACC": 0.75}))
    assert sync.finish_parent_run(False, ["ACC"])
    runs = sorted(search_mlflow_runs(sync, "row"), key=lambda run: run.info.run_name)
    assert [(run.info.status, run.data.params, run.data.metrics) for run in runs] == [
        ("FINISHED", {"b": "2"}, {"ACC": 0.5}),
        ("FINISHED", {"b": "3"}, {"ACC": 0.75}),
    ]
    messages = capsys.readouterr().err
    assert "rejected the parameter 'a[0]'" in messages and "rejected the metric 'F=1'" in messages
    assert "does not respond" not in messages


def test_sync_with_failing_artifact_store_logs_later_updates(sync, running_server):
    sync.start_parent_run()
    (blocking_file := running_server[1] / sync.writer.experiment_id).parent.mkdir(exist_ok=True)
    blocking_file.touch()  # where the server needs a directory
    sync.enqueue_files({"table.csv": b"a,b"})
    sync.enqueue_summary(Summary("first", "row", {}, {"ACC": 0.5}))
    assert not sync.flush()
    assert [run.data.metrics for run in search_mlflow_runs(sync, "row")] == [{"ACC": 0.5}]
    blocking_file.unlink()
    assert sync.finish_parent_run(False, [])
    [parent] = search_mlflow_runs(sync, "parent")
    assert [file.path for file in sync.writer.client.list_artifacts(parent.info.run_id)] == [
        "table.csv"
    ]


def test_start_parent_run_with_wrong_password_names_the_credentials(sync, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", "wrong")
    with pytest.raises(InputError, match=r"denies access.*401.*MLFLOW_TRACKING_PASSWORD"):
        sync.start_parent_run()
    with pytest.raises(InputError, match="denies access"):
        mlflow_store.log_report(tmp_path, "crowd", "report", {}, {}, [])


def test_finish_parent_run_with_revoked_password_fails_without_waiting(
    sync, no_retries, monkeypatch
):
    sync.start_parent_run()
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", "wrong")
    assert not sync.finish_parent_run(False, [])
    assert "denies access" in sync.describe_error()
    sync.abort_runs("FAILED")
