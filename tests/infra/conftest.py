"""The parsed files under infra/."""

from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]


@pytest.fixture
def read_file():
    """A function that returns the text of a file, given its path in the repository."""
    return lambda name: (ROOT / name).read_text()


@pytest.fixture
def aws_cluster(read_file):
    return yaml.safe_load(read_file("infra/aws/cluster.yaml"))


@pytest.fixture
def compose_config(read_file):
    return yaml.safe_load(read_file("infra/mlflow/compose.yaml"))


@pytest.fixture
def kubernetes_documents(read_file):
    """The documents of rayjob.yaml, by kind."""
    return {
        document["kind"]: document
        for document in yaml.safe_load_all(read_file("infra/kuberay/rayjob.yaml"))
    }


@pytest.fixture
def ray_cluster(kubernetes_documents):
    return kubernetes_documents["RayJob"]["spec"]["rayClusterSpec"]


@pytest.fixture
def pods(ray_cluster):
    """The pod spec of the head, followed by those of the worker groups."""
    groups = [ray_cluster["headGroupSpec"], *ray_cluster["workerGroupSpecs"]]
    return [group["template"]["spec"] for group in groups]
