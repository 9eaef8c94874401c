"""Settings that stop Ray, MLflow and boto3 from contacting hosts that the user did not name."""

import os
import secrets
import socket
from pathlib import Path

NO_TELEMETRY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Ray sends one report even when usage statistics are disabled.
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
}


def disable_telemetry() -> None:
    """Set the environment variables that disable Ray's and MLflow's telemetry."""
    os.environ.update(NO_TELEMETRY)


def disable_instance_credentials() -> None:
    """Stop boto3 from querying the instance metadata service. Call this if S3 is unused."""
    os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")


def build_private_ray_environment(home: Path) -> dict[str, str]:
    """Return the environment variables for a Ray head that uses only the loopback interface.

    Also sets `RAY_AUTH_TOKEN` in this process, unless a token is configured.

    Args:
        home: An existing directory that becomes the head's `HOME`. One file is written to it.
    """
    # A head queries the cloud metadata addresses unless this file exists in its `HOME`.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    if "RAY_AUTH_TOKEN_PATH" not in os.environ:
        # Ray caches the token for the lifetime of the process, so it must not change.
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    return {
        **NO_TELEMETRY,
        "HOME": str(home),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds to 127.0.0.1, on Linux too
        "RAY_worker_niceness": "0",  # at the default of 15, other processes starve the workers
        "GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1],
    }
