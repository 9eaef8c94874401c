"""Grids and sweeps on a two-node cluster, with injected faults and killed processes."""

import itertools
import os
import signal
import sys
from collections import defaultdict
from pathlib import Path

import psutil
import pytest
import torch
from mlflow import MlflowClient

from tests.orchestrator.s3_server import TRANSIENT_FAULTS

pytestmark = pytest.mark.cluster
PAPER_GRID_SCRIPT = Path(__file__).parents[3] / "experiments/paper_grid.py"
EXPECTED_STEPS = list(range(1, 201))


def search_mlflow_runs(uri, kind=None):
    client = MlflowClient(uri)
    experiment_id = client.get_experiment_by_name("tiny").experiment_id
    return client, client.search_runs([experiment_id], f"tags.kind = '{kind}'" if kind else "")


def assert_logged_once(uri):
    client, runs = search_mlflow_runs(uri, "training")
    assert len(runs) == 4
    for run in runs:
        losses = client.get_metric_history(run.info.run_id, "loss")
        assert [loss.step for loss in losses] == EXPECTED_STEPS
    assert {run.info.status for run in search_mlflow_runs(uri)[1]} == {"FINISHED"}


def read_table(out):
    return (out / "tiny/table.csv").read_text()


def list_checkpoints(out):
    """Return the training id and the last checkpoint time of each unfinished run."""
    return {
        (path.parent.name, path.stat().st_mtime_ns)
        for path in out.glob("runs/*/log.json")
        if not (path.parent / "training.json").exists()
    }


def find_active_ray_processes(cluster):
    """Return the processes of Ray's agents, actors and tasks, identified by their titles."""
    nodes = cluster.head, cluster.node
    ray_processes = {
        process for node in nodes for process in cluster.find_ray_processes(node, "ray::")
    }
    # Ray Train starts one detached coordinator for the whole cluster, which all jobs share.
    shared_titles = "ray::IDLE", "ray::_AutoscalingCoordinatorActor"
    return ray_processes - {
        process
        for node in nodes
        for title in shared_titles
        for process in cluster.find_ray_processes(node, title)
    }


def get_model_modification_times(out):
    return {path: path.stat().st_mtime_ns for path in out.glob("runs/*/model.safetensors")}


def test_job_with_s3_faults_and_mlflow_outage_gives_the_one_machine_table(
    cluster, long_grid_options, reference_out, tiny_root, monkeypatch
):
    def fail_periodically(method, path):
        """Fail the first request of each method and path, and every tenth after it."""
        if next(request_indices[method, path]) % 10 == 0:
            return next(faults)
        return None

    request_indices, faults = defaultdict(itertools.count), itertools.cycle(TRANSIENT_FAULTS)
    for path in filter(Path.is_file, tiny_root.rglob("*")):
        cluster.s3.upload_file(path, "musfa", f"data/{path.relative_to(tiny_root)}")
    monkeypatch.setattr(cluster.s3_server, "choose_fault", fail_periodically)
    locations = "--data", "s3://musfa/data", "--out", "s3://musfa/out"
    job = cluster.submit_job(
        sys.executable,
        PAPER_GRID_SCRIPT,
        *long_grid_options,
        *locations,
        MLFLOW_TRACKING_URI=cluster.mlflow_url,
    )
    cluster.wait_until(
        lambda: (
            cluster.find_ray_processes(cluster.head) and cluster.find_ray_processes(cluster.node)
        ),
        job,
    )
    requests = cluster.s3_server.requests
    cluster.wait_until(lambda: any(path.endswith("checkpoint.pt") for _, path, _ in requests), job)
    cluster.kill_tree(cluster.mlflow)
    cluster.wait_until(lambda: "MLflow does not respond" in job.log_path.read_text(), job)
    cluster.start_mlflow()
    assert "Lost a worker" not in cluster.wait_for_exit(job)
    monkeypatch.undo()
    failed = {(method, Path(path).suffix) for method, path, fault in requests if fault}
    assert {("GET", ".wav"), ("GET", ".npy"), ("PUT", ".pt")} <= failed  # in workers
    assert {("GET", ".json"), ("PUT", ".csv")} <= failed  # in the driver
    table = cluster.s3.get_object(Bucket="musfa", Key="out/tiny/table.csv")["Body"].read()
    assert table == (reference_out / "tiny/table.csv").read_bytes()
    assert_logged_once(cluster.mlflow_url)


@pytest.mark.skipif(os.geteuid() != 0, reason="hiding a directory from a node needs root")
def test_job_with_out_hidden_from_a_node_fails_before_training(cluster, long_grid_options):
    job = cluster.submit_job(
        sys.executable, PAPER_GRID_SCRIPT, *long_grid_options, "--out", cluster.head_only_directory
    )
    assert "give --out as s3://" in cluster.wait_for_exit(job, status=1)
    assert not (cluster.head_only_directory / "runs").exists()


def test_grid_with_resources_beyond_the_cluster_fails(cluster, long_grid_options, tmp_path):
    options = "--out", tmp_path, "--address", cluster.address, "resources.cpus=2"
    assert "can have only" in cluster.run_command(
        "musfa", "grid", *long_grid_options, *options, status=1
    )


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a torch without CUDA")
def test_train_on_gpu_without_cuda_uses_cpu_unless_a_gpu_is_required(
    cluster, long_grid_options, tmp_path
):
    train = "musfa", "train", *long_grid_options, "training.epochs=1", "corpora=[harmonix]"
    options = "--out", tmp_path, "--address", cluster.address
    log = cluster.run_command(*train, *options, "resources.gpus=1", status=1)
    assert "resources.gpus=1, but torch finds no CUDA" in log
    assert "Not using the GPUs of 127.0.0.1" in cluster.run_command(*train, *options)
    assert (tmp_path / "tiny/model.safetensors").exists()


def test_job_when_stopped_leaves_no_process_and_marks_runs_killed(
    cluster, long_grid_options, tmp_path
):
    options, agents = (
        ("--out", tmp_path, "training.epochs=9999"),
        find_active_ray_processes(cluster),
    )
    job = cluster.submit_job(
        sys.executable,
        PAPER_GRID_SCRIPT,
        *long_grid_options,
        *options,
        options=["--submission-id=a"],
    )
    uri = f"sqlite:///{tmp_path}/mlflow.db"
    cluster.wait_until(
        lambda: list_checkpoints(tmp_path) and search_mlflow_runs(uri, "training")[1], job
    )
    cluster.run_command("ray", "job", "stop", "--address", cluster.dashboard_url, "a")
    _, alive = psutil.wait_procs(find_active_ray_processes(cluster) - agents, timeout=60)
    assert not [process.cmdline() for process in alive if process.status() != psutil.STATUS_ZOMBIE]
    assert {run.info.status for run in search_mlflow_runs(uri)[1]} == {"KILLED"}


def test_sweep_after_driver_kill_resumes_with_identical_results(
    cluster, long_grid_options, tmp_path
):
    # ASHA stops only a trial that is worse than earlier ones, and longer chunks score higher.
    space = "sweep.space={chunk_s: [16, 12, 8], excerpts.padding_s: [[0, 2], [8, 12]]}"
    sweep = "musfa", "sweep", *long_grid_options, "training.epochs=8", "only=[excerpts]", space
    sweep += ("score_on=validation",)  # which enables ASHA
    expected_out, out = tmp_path / "uninterrupted", tmp_path / "killed"
    cluster.run_command(*sweep, "--address", cluster.address, "--out", expected_out)
    driver = cluster.start_process(*sweep, "--address", cluster.address, "--out", out)
    cluster.wait_until(lambda: len(get_model_modification_times(out)) >= 3, driver)
    driver.kill()
    finished_models = get_model_modification_times(out)
    assert not (out / "tiny/trials.csv").exists()
    cluster.run_command(*sweep, "--address", cluster.address, "--out", out)
    for name in ("trials.csv", "table.csv", "best.yaml"):
        assert (out / "tiny" / name).read_text() == (expected_out / "tiny" / name).read_text()
    assert "stopped" in (out / "tiny/trials.csv").read_text()
    assert finished_models.items() <= get_model_modification_times(out).items()


def test_sweep_on_two_nodes_after_train_controller_kill_finishes(
    cluster, long_grid_options, tmp_path
):
    overrides = "only=[plain]", "sweep.space={chunk_s: [8, 12]}", "resources.workers=2"
    options = "--address", cluster.address, "--out", tmp_path
    driver = cluster.start_process(
        "musfa", "sweep", *long_grid_options, "training.epochs=8", *overrides, *options
    )
    cluster.wait_until(lambda: list_checkpoints(tmp_path), driver)
    assert cluster.find_ray_processes(cluster.head) and cluster.find_ray_processes(cluster.node)
    for node in (cluster.head, cluster.node):
        for controller in cluster.find_ray_processes(node, "TrainController"):
            controller.kill()
    assert "Best of 2 trials" in cluster.wait_for_exit(driver)
    assert not list(tmp_path.glob(".ray-*"))


def test_grid_after_worker_node_and_driver_kills_gives_the_one_machine_table(
    cluster, long_grid_options, reference_out, tmp_path
):
    grid = "musfa", "grid", *long_grid_options, "--out", tmp_path, "--address", cluster.address

    def wait_for_new_checkpoint(node):
        cluster.wait_until(lambda: cluster.find_ray_processes(node), driver)
        previous_checkpoints = list_checkpoints(tmp_path)
        cluster.wait_until(lambda: list_checkpoints(tmp_path) - previous_checkpoints, driver)

    def count_lost_workers():
        return driver.log_path.read_text().count("Lost a worker")

    driver = cluster.start_process(*grid)
    cluster.wait_until(lambda: len(list_checkpoints(tmp_path)) == 2, driver)
    cluster.find_ray_processes(cluster.head)[0].kill()
    cluster.kill_tree(cluster.node)
    cluster.wait_until(lambda: count_lost_workers() == 2, driver)
    cluster.wait_until(lambda: get_model_modification_times(tmp_path), driver)
    wait_for_new_checkpoint(cluster.head)
    driver.kill()
    finished_models = get_model_modification_times(tmp_path)
    assert 0 < len(finished_models) < 4
    cluster.start_node()
    cluster.run_command(*grid)
    assert read_table(tmp_path) == read_table(reference_out)
    assert finished_models.items() <= get_model_modification_times(tmp_path).items()
    assert_logged_once(f"sqlite:///{tmp_path}/mlflow.db")


def test_grid_after_ctrl_c_leaves_no_process_and_resumes_under_the_directory_lock(
    processes, long_grid_options, reference_out, tmp_path
):
    grid = "musfa", "grid", *long_grid_options, "--out", tmp_path
    uri = f"sqlite:///{tmp_path}/mlflow.db"
    # A shell's background job ignores Ctrl-C, and the driver would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    driver = processes.start_process(*grid)
    processes.wait_until(lambda: list_checkpoints(tmp_path), driver)
    descendants = driver.children(recursive=True)
    os.killpg(driver.pid, signal.SIGINT)
    assert "Traceback" not in processes.wait_for_exit(driver, status=130)
    _, alive = psutil.wait_procs(descendants, timeout=30)
    assert not [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]
    assert "RUNNING" not in {run.info.status for run in search_mlflow_runs(uri)[1]}

    drivers = [processes.start_process(*grid) for _ in range(2)]
    logs = [processes.wait_for_exit(driver) for driver in drivers]
    assert sum("Waiting for another command" in log for log in logs) == 1
    assert read_table(tmp_path) == read_table(reference_out)
    assert_logged_once(uri)
