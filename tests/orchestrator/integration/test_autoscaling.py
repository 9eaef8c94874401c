"""Ray's own autoscaler, with its fake node provider, behind a head that has no CPU."""

import json
import re
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import psutil
import pytest
from ray.autoscaler._private.fake_multi_node.node_provider import (
    FAKE_HEAD_NODE_ID,
    FAKE_HEAD_NODE_TYPE,
    FakeMultiNodeProvider,
)

from orchestrator.common.privacy import build_private_ray_environment
from tests.orchestrator.integration.processes import (
    find_free_port,
)

pytestmark = pytest.mark.cluster

SMALL_GRID_OVERRIDES = "corpora=[harmonix]", "only=[plain]"  # two runs, and one extraction task
PROVISION_SCRIPT = """
import json, sys, time, ray
from orchestrator.cluster.connection import connect_to_ray
from orchestrator.config.schema import Resources
from orchestrator.cluster.provisioner import Provisioner

with connect_to_ray(sys.argv[1]):
    provisioner = Provisioner(Resources(), [])
    resources = provisioner.choose_worker_resources(12, count_runs_per_gpu=lambda: 8)
    group_count = 2 * round(1 / resources.gpus)  # fills both GPU nodes
    # Occupy each slot when it appears, as the pool does: autoscaler v1 ignores label selectors,
    # and adds no node while a request would fit on an idle one.
    groups = []
    while len(groups) < group_count:
        provisioner.request_groups(resources, group_count, started_count=len(groups))
        for _ in range(resources.count_group_slots(provisioner.nodes) - len(groups)):
            groups.append(ray.util.placement_group([resources.to_bundle()]))
        time.sleep(0.1)
    is_placed = all(group.wait(60) for group in groups)
    print("RESULT", json.dumps([resources, is_placed, ray.cluster_resources().get("CPU")]))
"""


@pytest.fixture
def start_autoscaler(processes):
    """A function that starts a head, given each worker type's (resources, min count, max count)."""

    def start_head(*node_types, version=2, **variables):
        port = find_free_port()
        address = f"127.0.0.1:{port}"
        available_types = {
            name: {
                "resources": resources,
                "node_config": {},
                "min_workers": min_count,
                "max_workers": max_count,
            }
            for name, (resources, min_count, max_count) in [
                (FAKE_HEAD_NODE_TYPE, ({"CPU": 0}, 0, 0)),
                *((f"worker-{index}", values) for index, values in enumerate(node_types)),
            ]
        }
        provider = {
            # The type `fake_multinode` needs a defaults file that Ray's wheel lacks.
            "type": "external",
            "module": f"{FakeMultiNodeProvider.__module__}.FakeMultiNodeProvider",
            "gcs_address": address,
            "launch_multiple": version > 1,
        }
        flags = "use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check"
        commands = "initialization", "setup", "head_setup", "worker_setup"
        config = {
            "cluster_name": "fake",
            "provider": provider | dict.fromkeys(flags, True),
            "available_node_types": available_types,
            "head_node_type": FAKE_HEAD_NODE_TYPE,
            "max_workers": sum(max_count for _, _, max_count in node_types),
            "idle_timeout_minutes": 30,
            "upscaling_speed": 8,
            "auth": {},
            "file_mounts": {},
            "cluster_synced_files": [],
            **{
                f"{name}_commands": [] for name in (*commands, "head_start_ray", "worker_start_ray")
            },
        }
        (config_file := directory / "cluster.yaml").write_text(json.dumps(config))
        processes.environment |= build_private_ray_environment(directory) | {
            "RAY_AUTH_MODE": "token"
        }
        processes.environment["RAY_AUTH_TOKEN"] = "0" * 64
        head = processes.start_process(
            *("ray", "start", "--head", "--block", "--num-cpus=0", "--num-gpus=0", "--port", port),
            *("--include-dashboard=false", "--temp-dir", directory),
            *("--autoscaling-config", config_file),
            RAY_FAKE_CLUSTER="1",
            RAY_enable_autoscaler_v2=str(version - 1),
            RAY_CLOUD_INSTANCE_ID=FAKE_HEAD_NODE_ID,
            RAY_OVERRIDE_NODE_ID_FOR_TESTING=FAKE_HEAD_NODE_ID,
            RAY_health_check_period_ms="1000",
            AUTOSCALER_UPDATE_INTERVAL_S="1",
            **variables,
        )
        processes.wait_until(lambda: "runtime started" in head.log_path.read_text(), head)
        return head, address

    with TemporaryDirectory(ignore_cleanup_errors=True) as name:  # short, for Ray's sockets
        directory = Path(name)
        yield start_head
        processes.kill_all()


def find_worker_raylets(head):
    """Return the raylet process of each live worker node, by node id."""
    raylets = {}
    for process in head.children(recursive=True):
        with suppress(psutil.Error, KeyError):  # the environment is empty during an exec
            if process.name() == "raylet" and process.status() != psutil.STATUS_ZOMBIE:
                raylets[process.environ()["RAY_CLOUD_INSTANCE_ID"]] = process
    return {key: process for key, process in raylets.items() if key != FAKE_HEAD_NODE_ID}


def test_sweep_from_zero_workers_extracts_and_trains_on_new_nodes(
    start_autoscaler, processes, tiny_config, tiny_root, tmp_path
):
    head, address = start_autoscaler(({"CPU": 1}, 0, 2))
    options = "--config", tiny_config, "--data", tiny_root, "--out", tmp_path, "--address", address
    log = processes.run_command(
        "musfa", "grid", *options, *SMALL_GRID_OVERRIDES, "resources.cpus=2", status=1
    )
    assert "its autoscaler cannot add" in log and not find_worker_raylets(head)

    log = processes.run_command(
        "musfa", "sweep", *options, *SMALL_GRID_OVERRIDES, "sweep.space={chunk_s: [8, 12, 16]}"
    )
    assert re.search(r"Waiting for nodes with 1 x \(1 CPUs, 0 GPUs\): 0:\d\d:\d\d so far", log)
    assert len(pd.read_csv(tmp_path / "tiny/trials.csv")) == 3 and "Best of 3 trials" in log
    assert len(find_worker_raylets(head)) == 2


def test_grid_from_one_worker_gets_a_node_per_run_and_requeues_a_drained_run(
    start_autoscaler, processes, long_grid_options, tmp_path
):
    head, address = start_autoscaler(({"CPU": 1}, 1, 4))
    [first_id] = processes.wait_until(lambda: find_worker_raylets(head), head)
    options = *SMALL_GRID_OVERRIDES, "training.epochs=9999", "--out", tmp_path, "--address", address
    driver = processes.start_process("musfa", "grid", *long_grid_options, *options)
    processes.wait_until(lambda: len(list(tmp_path.glob("runs/*/log.json"))) == 2, driver)
    raylets = find_worker_raylets(head)
    assert len(raylets) == 2

    reason = "--reason=DRAIN_NODE_REASON_PREEMPTION", "--reason-message=test"
    deadline = "--deadline-remaining-seconds=1"
    processes.run_command(
        "ray", "drain-node", "--address", address, "--node-id", first_id, *reason, deadline
    )
    for process in [raylets[first_id], *raylets[first_id].children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    processes.wait_until(lambda: "its node was drained" in driver.log_path.read_text(), driver)
    sizes = {path: path.stat().st_size for path in tmp_path.glob("runs/*/log.json")}
    processes.wait_until(lambda: all(p.stat().st_size > size for p, size in sizes.items()), driver)
    assert len(find_worker_raylets(head)) == 2


@pytest.mark.parametrize(("version", "expected_resources"), [(2, [1, 1, 0.1666]), (1, [1, 6, 1])])
def test_provisioner_without_gpu_nodes_requests_them_and_packs_runs(
    start_autoscaler, processes, tmp_path, version, expected_resources
):
    """CUDA is simulated by a stub of torch on the nodes. Autoscaler v1 reports no limits."""
    (tmp_path / "torch.py").write_text("class cuda:\n    is_available = lambda: True\n")
    search_path = f"{tmp_path}:{Path(__file__).parents[3]}"
    node_types = ({"CPU": 1}, 0, 2), ({"CPU": 6, "GPU": 1}, 0, 2)
    _, address = start_autoscaler(*node_types, version=version, PYTHONPATH=search_path)
    log = processes.run_command(sys.executable, "-c", PROVISION_SCRIPT, address)
    resources, is_placed, cpu_count = json.loads(re.search("RESULT (.*)", log)[1])
    assert (resources, is_placed) == (expected_resources, True)
    assert cpu_count == 12  # no node without a GPU was started
