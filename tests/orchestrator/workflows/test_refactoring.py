"""Finished runs stay finished when a copy of the source tree is edited."""

import inspect
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from mlflow import MlflowClient

from data_adapters.annotation import Annotation, Section
from data_adapters.synthetic.demo import write_demo_corpora
from models import losses, metrics
from models.features.spec import FeatureSpec
from models.layers.front_ends import FrontEndOptions
from models.networks.registry import get_network_class
from orchestrator.cli import main
from orchestrator.common.storage import Location
from orchestrator.config.schema import RunConfig, Synthetic
from orchestrator.data.data_root import ensure_synthetic_root
from orchestrator.runs.execution import execute_run
from tests.golden.internals import STORED_SPLIT, plan_runs

ROOT = Path(__file__).parents[3]
CONFIG_YAML = """
synthetic: {songs: 8}
corpora: [harmonix]
tests: {harmonix: 2}
network: {name: cnn, width: 4, layers: 2, front_end: {channels: [2], harmonics: 1, pool_first: on}}
training: {epochs: 1, steps_per_epoch: 2, batch: 2}
"""
# It omits the sections of the first 2 s, where a table removes an opening silence.
ADDED_METRIC = 'METRICS["sections"] = lambda _, b: sum(s.end_s >= 2 for s in b.sections)\n'


def get_copied_file(source_root, member):
    return source_root / Path(inspect.getfile(member)).relative_to(ROOT)


def add_option(source_root, schema):
    lines, first_line = inspect.getsourcelines(schema)
    path = get_copied_file(source_root, schema)
    content = path.read_text().splitlines(keepends=True)
    content.insert(
        first_line - 1 + len(lines), f"{re.match(' *', lines[0])[0]}    added: int = 3\n"
    )
    path.write_text("".join(content))


def rename_symbol(source_root, name):
    """Append `_renamed` to each occurrence of `name`."""
    for path in source_root.rglob("*.py"):
        path.write_text(re.sub(rf"\b{re.escape(name)}\b", f"{name}_renamed", path.read_text()))


def copy_and_edit_source(source_root):
    """Add options and a metric, and rename classes, functions and modules."""
    for package in ("data_adapters", "models", "crowd", "orchestrator"):
        shutil.copytree(
            ROOT / package, source_root / package, ignore=shutil.ignore_patterns("*.pyc")
        )
    network, training = get_network_class("cnn"), type(RunConfig().training)
    for schema in (FrontEndOptions, network.Options, training, FeatureSpec, Synthetic, RunConfig):
        add_option(source_root, schema)
    with get_copied_file(source_root, metrics).open("a") as file:
        file.write(ADDED_METRIC)
    for member in (
        Annotation,
        Section,
        FeatureSpec,
        network,
        losses.compute_musfa_loss,
        write_demo_corpora,
    ):
        rename_symbol(source_root, member.__name__)
    for member in (Annotation, network, write_demo_corpora):
        path = get_copied_file(source_root, member)
        path.rename(path.with_stem(f"{path.stem}_renamed"))
        rename_symbol(source_root, member.__module__)
    return source_root


def run_grid(source_root, *arguments):
    command = [sys.executable, "-c", f"import {main.__name__} as cli; cli.main()", "grid", "--json"]
    environment = os.environ | {"PYTHONPATH": str(source_root)}
    process = subprocess.run(
        [*command, *arguments], cwd=source_root, env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


def test_grid_after_renames_new_options_and_new_metric_retrains_nothing(tmp_path):
    config, out = tmp_path / "tiny.yaml", tmp_path / "out"
    config.write_text(CONFIG_YAML)
    data_root = ensure_synthetic_root(Synthetic(songs=8), Location.parse(out)).fetch_local_path()
    runs = plan_runs(config, data_root, out)
    for run in runs.values():
        execute_run(run, torch.device("cpu"))
    options = "--config", config, "--out", out, STORED_SPLIT
    rows_before = run_grid(ROOT, *options)["rows"]
    modified_before = {path: path.stat().st_mtime_ns for path in out.glob("runs/*/*")}

    source_root = copy_and_edit_source(tmp_path / "source_root")

    planned_runs = run_grid(source_root, *options, "--dry-run")["runs"]
    assert [run["state"] for run in planned_runs] == ["done", "done"]
    rows = run_grid(source_root, *options)["rows"]
    assert {path: path.stat().st_mtime_ns for path in out.glob("runs/*/*")} == modified_before
    section_counts = pd.DataFrame(
        [
            sum(end_s >= 2 for _, end_s, _ in sections)
            for sections in run.result_file.read_json()["sections"].values()
        ]
        for run in runs.values()
    )
    assert [row.pop("sections") for row in rows] == pytest.approx(
        [1, section_counts.stack().mean()]
    )
    assert rows == rows_before
    client = MlflowClient(f"sqlite:///{out}/mlflow.db")
    experiment_id = client.get_experiment_by_name("tiny").experiment_id
    mlflow_runs = client.search_runs([experiment_id], "tags.kind = 'training'")
    assert [run.info.status for run in mlflow_runs] == ["FINISHED"] * 2
    expected = sorted(section_counts.mean(axis=1))
    assert sorted(run.data.metrics["sections"] for run in mlflow_runs) == pytest.approx(expected)
