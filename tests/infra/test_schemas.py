"""Validation of the infra/ files against the schemas of the programs that read them."""

import cfnlint.api
import jsonschema
import kubernetes_validate
from botocore.loaders import Loader
from botocore.model import ServiceModel
from botocore.validate import validate_parameters
from check_jsonschema.builtin_schemas import get_builtin_schema
from ray.autoscaler._private.kuberay.autoscaling_config import (
    _derive_autoscaling_config_from_ray_cr,
)
from ray.autoscaler._private.util import prepare_config, validate_config

from orchestrator.cluster.resources import NodeType, choose_worker_resources
from orchestrator.config.schema import Resources

KUBERNETES_VERSION = "1.33"


def count_concurrent_runs(config):
    """Return how many default runs fit on the worker nodes that this autoscaler may launch."""
    nodes = [
        NodeType(
            node_type["resources"]["CPU"],
            node_type["resources"].get("GPU", 0),
            node_type["max_workers"],
        )
        for name, node_type in config["available_node_types"].items()
        if name != config["head_node_type"]
    ]
    worker_resources = choose_worker_resources(Resources(), nodes)
    assert worker_resources.gpus == 1
    return worker_resources.count_group_slots(nodes)


def test_aws_cluster_file_against_ray_schema_is_valid(aws_cluster):
    config = prepare_config(aws_cluster)
    validate_config(config)
    assert count_concurrent_runs(config) == config["max_workers"]
    assert config["head_setup_commands"] == config["worker_setup_commands"] == []


def test_aws_node_configs_as_ec2_requests_are_valid(aws_cluster):
    ec2 = ServiceModel(Loader().load_service_model("ec2", "service-2"))
    request = ec2.operation_model("RunInstances").input_shape
    for node_type in aws_cluster["available_node_types"].values():
        validate_parameters(node_type["node_config"] | {"MinCount": 1, "MaxCount": 1}, request)
        assert node_type["node_config"]["InstanceType"] in request.members["InstanceType"].enum


def test_aws_roles_against_cloudformation_schemas_are_valid(read_file):
    assert cfnlint.api.lint(read_file("infra/aws/roles.yaml")) == []


def test_compose_file_against_compose_schema_is_valid(compose_config):
    jsonschema.validate(compose_config, get_builtin_schema("vendor.compose-spec"))


def test_pods_and_network_policy_against_kubernetes_schemas_are_valid(kubernetes_documents, pods):
    documents = [{"apiVersion": "v1", "kind": "Pod", "spec": pod} for pod in pods]
    for document in [*documents, kubernetes_documents["NetworkPolicy"]]:
        kubernetes_validate.validate(document, KUBERNETES_VERSION, strict=True)


def test_rayjob_cluster_in_ray_autoscaler_fits_one_run_per_worker(
    kubernetes_documents, ray_cluster
):
    resource = {"metadata": kubernetes_documents["RayJob"]["metadata"], "spec": ray_cluster}
    config = _derive_autoscaling_config_from_ray_cr(resource)
    assert ray_cluster["enableInTreeAutoscaling"]
    assert count_concurrent_runs(config) == ray_cluster["workerGroupSpecs"][0]["maxReplicas"]
