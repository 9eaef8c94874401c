"""The version and the git commit of musfa itself."""

import json
import subprocess
from functools import cache
from importlib.metadata import distributions
from pathlib import Path


@cache
def get_version_tags() -> dict[str, str]:
    """Return MLflow tags with the version of musfa and, where it is known, its git commit."""
    distribution = next(iter(distributions(name="musfa")), None)
    tags = {"musfa.version": distribution.version if distribution else "not installed"}
    origin = json.loads((distribution and distribution.read_text("direct_url.json")) or "{}")
    commit = origin.get("vcs_info", {}).get("commit_id", "unknown")
    checkout = Path(__file__).resolve().parents[2]
    if (checkout / ".git").exists():
        command = "git describe --always --dirty --abbrev=40 --exclude=*"
        process = subprocess.run(command, shell=True, cwd=checkout, capture_output=True, text=True)
        commit, _, dirty = process.stdout.strip().partition("-")
        tags["musfa.uncommitted_changes"] = str(bool(dirty))
    return {**tags, "mlflow.source.git.commit": commit or "unknown"}
