"""The settings of a private Ray instance."""

import os
from pathlib import Path

import pytest
import ray

from data_adapters.errors import InputError
from orchestrator.cluster import connection


def test_connect_to_ray_without_address_disables_telemetry_and_metadata_queries(
    tmp_path, monkeypatch
):
    captured = {}

    def capture_init(address, **options):
        marker = Path.home() / "ray_bootstrap_config.yaml"
        captured.update(os.environ, address=address, marker=marker.exists(), **options)

    for name in [name for name in os.environ if name.startswith(("RAY_", "MLFLOW_", "DO_NOT"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("RAY_AUTH_TOKEN_PATH", "unused")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(ray, "init", capture_init)  # so that no Ray starts, whatever the settings
    with connection.connect_to_ray():
        assert Path.home() == tmp_path and not list(tmp_path.iterdir())
    assert (
        captured["address"] == "local" and captured["marker"] and not captured["include_dashboard"]
    )
    assert (
        captured["RAY_USAGE_STATS_ENABLED"] == captured["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
    )
    assert captured["RAY_USAGE_STATS_REPORT_URL"].startswith("http://127.0.0.1:")
    assert captured["MLFLOW_DISABLE_TELEMETRY"] == captured["DO_NOT_TRACK"] == "true"


def test_connect_to_ray_with_startup_timeout_raises_input_error(monkeypatch):
    def raise_timeout(address, **options):
        raise Exception("The current node timed out during startup. This could happen because")

    monkeypatch.setattr(ray, "init", raise_timeout)
    with pytest.raises(InputError, match="Run the command again"), connection.connect_to_ray("a:1"):
        pass
