"""Consistency of the infra/ files with each other, the docs and the installed programs."""

import re
import shlex
import tomllib
from importlib.metadata import version

import pytest
import typer
import yaml

from orchestrator.cli.main import app
from orchestrator.common.object_cache import CACHE_LIMIT_VARIABLE
from orchestrator.common.privacy import NO_TELEMETRY
from orchestrator.config.loading import load_experiment

SECRET_PATTERN = re.compile("PASSWORD|SECRET|TOKEN|ACCESS_KEY")


def parse_command(program, line):
    """Return the parameter values that the Click command `program` parses from `line`."""
    name, *words = shlex.split(line)
    while hasattr(program, "commands"):
        program = program.commands[words.pop(0)]
    return program.make_context(name, words).params


@pytest.fixture
def documented_commands(read_file):
    """The commands in docs/infra.md, and the entrypoint of each `ray job submit` among them."""
    blocks = "".join(re.findall(r"```sh\n(.*?)```", read_file("docs/infra.md"), re.DOTALL))
    lines = [" ".join(line.split()) for line in blocks.replace("\\\n", "").splitlines()]
    return lines + [line.partition(" -- ")[2] for line in lines]


def test_musfa_commands_in_docs_and_rayjob_parse_and_use_s3(
    kubernetes_documents, documented_commands, request
):
    lines = [line for line in documented_commands if line.startswith("musfa ")]
    assert lines
    for line in [*lines, kubernetes_documents["RayJob"]["spec"]["entrypoint"]]:
        options = parse_command(typer.main.get_command(app), line)
        assert options["data"].startswith("s3://") and options["out"].startswith("s3://")
        file = request.config.rootpath / "experiments" / options["config"]
        experiment = load_experiment(
            str(file) if file.suffix else options["config"], options["overrides"] or []
        )
        assert not experiment.config.synthetic


@pytest.mark.filterwarnings("ignore::DeprecationWarning:ray")
def test_ray_commands_in_docs_and_cluster_file_parse_and_bind_dashboard_to_loopback(
    aws_cluster, documented_commands
):
    from ray.scripts.scripts import cli

    lines = [line for line in documented_commands if line.startswith("ray ")]
    lines += aws_cluster["head_start_ray_commands"] + aws_cluster["worker_start_ray_commands"]
    [head] = [options for line in lines if (options := parse_command(cli, line)).get("head")]
    assert head["dashboard_host"] == "127.0.0.1"
    assert head["disable_usage_stats"]
    assert head["autoscaling_config"] == "~/ray_bootstrap_config.yaml"


def test_images_on_all_nodes_match_and_use_pinned_versions(
    aws_cluster, ray_cluster, pods, read_file
):
    assert ray_cluster["rayVersion"] == version("ray")
    images = {container["image"] for pod in pods for container in pod["containers"]}
    assert images == {aws_cluster["docker"]["image"]}
    for name in ("infra/Dockerfile", "infra/mlflow/Dockerfile"):
        installs = re.findall("pip install.*", read_file(name))
        assert installs
        assert all(
            re.search(r"--constraint \S*constraints.txt|--no-deps", line) for line in installs
        )


def test_dockerignore_for_build_context_includes_only_the_packages(read_file):
    project = tomllib.loads(read_file("pyproject.toml"))["tool"]["setuptools"]
    code = {name.rstrip("*") for name in project["packages"]["find"]["include"]}
    code |= {f"{name}.py" for name in project["py-modules"]}
    rules = [line for line in read_file(".dockerignore").splitlines() if not line.startswith("#")]
    assert rules[0] == "*"
    included = {rule[1:] for rule in rules if rule.startswith("!")}
    assert included == code | {"pyproject.toml", "constraints.txt", "README.md", "LICENSE"}


def test_images_by_default_disable_telemetry_and_cloud_detection(read_file, compose_config):
    image = read_file("infra/Dockerfile")
    assert NO_TELEMETRY.items() <= set(re.findall(r"^ENV (\w+)=(.*)", image, re.MULTILINE))
    assert re.search(r"HOME=(\S+)\nWORKDIR \1\n(#.*\n)*RUN .*>ray_bootstrap_config.yaml", image)
    expected = {name: value for name, value in NO_TELEMETRY.items() if not name.startswith("RAY")}
    assert expected.items() <= compose_config["services"]["mlflow"]["environment"].items()


def test_aws_cluster_by_default_requires_a_token_and_opens_no_port(aws_cluster):
    assert aws_cluster["auth_mode"] == "token"
    assert "security_group" not in aws_cluster["provider"]
    for node_type in aws_cluster["available_node_types"].values():
        assert not {"SecurityGroupIds", "NetworkInterfaces"} & node_type["node_config"].keys()


def test_aws_nodes_of_each_type_have_a_role_and_only_workers_are_spot(aws_cluster, read_file):
    roles = yaml.safe_load(read_file("infra/aws/roles.yaml"))["Resources"]
    profiles = {role["Properties"].get("InstanceProfileName"): role for role in roles.values()}
    for name, node_type in aws_cluster["available_node_types"].items():
        node = node_type["node_config"]
        [role] = profiles[node["IamInstanceProfile"]["Name"]]["Properties"]["Roles"]
        assert {"Ref": "NodePolicy"} in roles[role["Ref"]]["Properties"]["ManagedPolicyArns"]
        is_spot = node.get("InstanceMarketOptions") == {"MarketType": "spot"}
        assert is_spot == (name != aws_cluster["head_node_type"])
    cluster_condition = f'ray-cluster-name": {aws_cluster["cluster_name"]}}}'
    assert cluster_condition in read_file("infra/aws/roles.yaml")


def test_network_policy_for_other_namespaces_allows_only_the_dashboard(
    kubernetes_documents, ray_cluster, pods
):
    assert ray_cluster["authOptions"] == {"mode": "token"}
    assert ray_cluster["headGroupSpec"]["serviceType"] == "ClusterIP"
    assert not ray_cluster["headGroupSpec"].get("enableIngress")
    assert not re.search("hostNetwork|hostPort", str(pods))
    namespaces = {document["metadata"]["namespace"] for document in kubernetes_documents.values()}
    assert len(namespaces) == 1
    policy = kubernetes_documents["NetworkPolicy"]["spec"]
    assert policy["podSelector"] == {}
    [external_rule] = [rule for rule in policy["ingress"] if rule["from"] != [{"podSelector": {}}]]
    assert external_rule["ports"] == [{"port": 8265, "protocol": "TCP"}]


def test_node_environments_have_tracking_uri_on_heads_and_s3_secret_on_all_pods(
    aws_cluster, pods, documented_commands
):
    head, *workers = (pod["containers"][0] for pod in pods)
    [uri] = [
        variable["value"] for variable in head["env"] if variable["name"] == "MLFLOW_TRACKING_URI"
    ]
    assert uri.startswith("https://")
    assert f"--env MLFLOW_TRACKING_URI={uri}" in aws_cluster["docker"]["head_run_options"]
    secret_names = re.findall(r"create secret generic (\S+)", "\n".join(documented_commands))
    assert [source["secretRef"]["name"] for source in head["envFrom"]] == secret_names
    assert all(worker["envFrom"] == [{"secretRef": {"name": "musfa-s3"}}] for worker in workers)


def test_rayjob_pods_request_ephemeral_storage_above_the_cache_limit(pods):
    head, *workers = (pod["containers"][0] for pod in pods)
    assert head["resources"]["requests"]["ephemeral-storage"]
    for worker in workers:
        variables = {variable["name"]: variable["value"] for variable in worker["env"]}
        requested_gib = int(worker["resources"]["requests"]["ephemeral-storage"].removesuffix("Gi"))
        assert requested_gib > float(variables[CACHE_LIMIT_VARIABLE])


def test_compose_by_default_publishes_only_https_to_authenticated_mlflow(compose_config):
    from mlflow.cli import cli

    services = compose_config["services"]
    ports = {name: service["ports"] for name, service in services.items() if "ports" in service}
    assert ports == {"caddy": ["443:443"]}
    assert not any("network_mode" in service for service in services.values())
    server = parse_command(cli, re.sub(r"\$\{.*?\}", "example.org", services["mlflow"]["command"]))
    assert server["app_name"] == "basic-auth"
    assert not server["disable_security_middleware"]
    assert re.search(
        rf"--from https://\S+ --to mlflow:{server['port']} ", services["caddy"]["command"]
    )


def test_infra_files_as_committed_contain_no_secret(compose_config, pods, aws_cluster, read_file):
    for service in compose_config["services"].values():
        for name, value in service.get("environment", {}).items():
            assert (
                not SECRET_PATTERN.search(name)
                or value is None
                or re.fullmatch(r"\$\{\w+:\?\}", value)
            )
    plaintext_settings = [container.get("env") for pod in pods for container in pod["containers"]]
    plaintext_settings += [
        aws_cluster["docker"],
        read_file("infra/Dockerfile"),
        read_file("infra/mlflow/Dockerfile"),
    ]
    assert not SECRET_PATTERN.search(str(plaintext_settings))
    assert not re.search(
        r"^admin_password|://\w+:", read_file("infra/mlflow/auth.ini"), re.MULTILINE
    )
    assert ".env" in read_file("infra/.gitignore").split()


def test_docs_for_each_placeholder_and_required_variable_give_a_value(
    aws_cluster, kubernetes_documents, compose_config, read_file
):
    page = read_file("docs/infra.md")
    placeholders = set(re.findall("YOUR-[A-Z-]+", str([aws_cluster, kubernetes_documents])))
    assert placeholders == set(re.findall(r"s\|(YOUR-[A-Z-]+)\|", page))
    required = set(re.findall(r"\$\{(\w+):\?\}", str(compose_config)))
    assert required and required <= set(re.findall(r"^(\w+)=", page, re.MULTILINE))
