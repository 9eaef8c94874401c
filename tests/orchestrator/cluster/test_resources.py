"""Default worker resources, and the number of runs that fit on given nodes."""

import pytest

from orchestrator.cluster.resources import NodeType, choose_worker_resources, limit_runs_per_gpu
from orchestrator.config.schema import Resources

GPU_CLUSTER = [NodeType(4, 0, 1), NodeType(48, 4, 16)]


@pytest.mark.parametrize(
    ("resources", "nodes", "expected", "expected_group_count"),
    [
        ({}, [NodeType(2, 0, 1)], (1, 1, 0), 2),
        ({"workers": 2}, [NodeType(3, 0, 3)], (2, 1, 0), 4),
        ({}, GPU_CLUSTER, (1, 8, 1), 64),
        ({"workers": 8}, GPU_CLUSTER, (8, 8, 1), 8),
        ({"gpus": 0.4}, GPU_CLUSTER, (1, 4, 0.4), 128),
        ({"gpus": 0}, GPU_CLUSTER, (1, 1, 0), 772),
    ],
)
def test_choose_worker_resources_with_given_nodes_fills_defaults_and_counts_groups(
    resources, nodes, expected, expected_group_count
):
    actual = choose_worker_resources(Resources(**resources), nodes)
    assert (actual, actual.count_group_slots(nodes)) == (expected, expected_group_count)


@pytest.mark.parametrize("resources", [{"workers": 5}, {"cpus": 3}, {"gpus": 0.5}])
def test_count_group_slots_with_request_exceeding_nodes_returns_zero(resources):
    nodes = [NodeType(2, 0, 2)]
    assert choose_worker_resources(Resources(**resources), nodes).count_group_slots(nodes) == 0


def test_resources_with_several_workers_on_a_gpu_fraction_raises():
    with pytest.raises(ValueError, match="cannot share a GPU"):
        Resources(workers=2, gpus=0.5)


@pytest.mark.parametrize("runs_per_gpu", range(1, 13))
def test_choose_worker_resources_with_shared_gpu_fits_exactly_runs_per_gpu(runs_per_gpu):
    worker_resources = choose_worker_resources(Resources(), GPU_CLUSTER, runs_per_gpu)
    assert worker_resources.count_group_slots(GPU_CLUSTER) == 64 * runs_per_gpu
    assert round(worker_resources.gpus * 10_000) * runs_per_gpu <= 10_000
    assert worker_resources.cpus == min(8, 12 // runs_per_gpu)


@pytest.mark.parametrize(
    ("resources", "nodes", "expected"),
    [
        ({}, GPU_CLUSTER, 8),
        ({}, [NodeType(48, 4, 1), NodeType(7, 2, 1)], 3),
        ({}, [NodeType(1, 2, 1)], 1),
        ({}, [NodeType(16, 0, 1)], 1),
        ({"cpus": 5}, GPU_CLUSTER, 2),
        ({"gpus": 1}, GPU_CLUSTER, 1),
        ({"workers": 2}, GPU_CLUSTER, 1),
    ],
)
def test_limit_runs_per_gpu_with_given_nodes_reserves_cpus_for_each_run(resources, nodes, expected):
    assert limit_runs_per_gpu(Resources(**resources), nodes, 8) == expected
