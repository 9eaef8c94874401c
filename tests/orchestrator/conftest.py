"""Fixtures that all tests of the orchestrator share."""

import subprocess
import sys
from pathlib import Path

import pytest

from data_adapters.synthetic.demo import write_demo_corpora
from orchestrator.data.data_root import SYNTHETIC_MARKER_FILE

TINY_CONFIG_YAML = """
extends: demo
corpora: [harmonix, hlsd]
tests: {harmonix: 2}
chunk_s: 12
network:
  width: 8
  dropout: 0.1
  front_end: {channels: [4, 4, 4, 4], harmonics: 1}
training: {epochs: 2, steps_per_epoch: 5, batch: 2}
systems:
  plain: {}
  excerpts: {extra: [hlsd], versus: plain}
"""


@pytest.fixture(scope="session")
def tiny_root(tmp_path_factory):
    """A few synthetic songs in each of the five corpora's layouts. Copy it before changing it."""
    root = tmp_path_factory.mktemp("data")
    write_demo_corpora(root, song_count=8)
    (root / SYNTHETIC_MARKER_FILE).touch()
    return root


@pytest.fixture(scope="session")
def tiny_config(tmp_path_factory):
    """Two systems in two folds of Harmonix, each trained for ten steps."""
    path = tmp_path_factory.mktemp("config") / "tiny.yaml"
    path.write_text(TINY_CONFIG_YAML)
    return path


@pytest.fixture(scope="session")
def musfa():
    """A function that runs the installed command, and asserts its exit status."""

    def run_command(*arguments, status=0, **options):
        command = [Path(sys.executable).with_name("musfa"), *map(str, arguments)]
        process = subprocess.run(command, capture_output=True, text=True, timeout=400, **options)
        assert process.returncode == status, process.stdout + process.stderr
        assert "Traceback" not in process.stderr
        return process

    return run_command
