"""Files that musfa 0.1.0 wrote open whole and give the same results."""

import json
import shutil
import sys

import pandas as pd
import pytest
import safetensors.torch
import torch

from models.inference.model import Model
from models.versions import VERSIONS
from orchestrator.cli import main
from orchestrator.runs.execution import execute_run
from tests.golden.cases import FIXTURES
from tests.golden.inputs import write_chroma, write_corpus
from tests.golden.internals import STORED_SPLIT, plan_runs

CONFIG = FIXTURES / "grid.yaml"
STORED_IDS = {
    "adam": "be4dec287b22f132204a",
    "muon": "d65323a5765effeb3819",
    "scluster": "ca23764830df2aae98fc",
}
# The latest versions that give the fixtures' numbers. Training 2 changed only excerpts.
EQUIVALENT_VERSIONS = {"training": 2}
MODEL_FILES = sorted(FIXTURES.rglob("*.safetensors"))


def run_command(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["musfa", *map(str, arguments)])
    with pytest.raises(SystemExit) as exit_info:
        main.main()
    assert not exit_info.value.code


def flatten_json(value, path=""):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {
        leaf_path: leaf
        for key, item in items
        for leaf_path, leaf in flatten_json(item, f"{path}/{key}").items()
    }


def assert_contains(actual, expected, tolerance=0.0):
    """Every leaf of `expected` is in `actual`, except for measured times."""
    actual, expected = flatten_json(actual), flatten_json(expected)
    keys = [
        key for key in expected if not key.endswith(("/time_s", "/seconds", "/seconds_per_song"))
    ]
    assert {key: actual.get(key) for key in keys} == pytest.approx(
        {key: expected[key] for key in keys}, abs=tolerance, nan_ok=True
    )


def skip_if_incremented(components):
    """Stored runs and scores are reused only under versions that give the same numbers."""
    if incremented := [c for c in components if VERSIONS[c] > EQUIVALENT_VERSIONS.get(c, 1)]:
        pytest.skip(f"{incremented} changed after the fixtures were written")


def read_header(path):
    with safetensors.safe_open(path, "pt") as file:
        return json.loads(file.metadata()["musfa"])


@pytest.mark.parametrize("path", MODEL_FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_model_file_loaded_and_saved_keeps_weights_and_header(path, tmp_path):
    (saved := tmp_path / "model.safetensors").write_bytes(Model.load(path).to_bytes())
    actual, expected = map(safetensors.torch.load_file, (saved, path))
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
    assert_contains(read_header(saved), read_header(path))


@pytest.mark.parametrize("system", ["adam", "muon"])
def test_checkpoint_resumed_reaches_the_stored_result(system, tmp_path):
    runs = plan_runs(CONFIG, write_corpus(tmp_path / "data"), tmp_path / "out")
    run = runs[f"songs / {system} / fold 0"]
    interrupted = FIXTURES / "interrupted/runs" / STORED_IDS[system]
    finished = FIXTURES / "finished/runs" / STORED_IDS[system]
    shutil.copytree(interrupted, run.result_file.fetch_local_path().parent)

    execute_run(run, torch.device("cpu"))

    log = run.log_file.read_json()
    # Equal timestamps show that the first 12 steps were restored and not repeated.
    assert log[:12] == json.loads((interrupted / "log.json").read_text())
    assert [row["step"] for row in log] == list(range(1, 25))
    assert run.result_file.exists()

    skip_if_incremented(run.identity["versions"])
    assert_contains(log, json.loads((finished / "log.json").read_text()), 1e-4)
    result = json.loads(next(finished.glob("result-*.json")).read_text())
    assert_contains(run.result_file.read_json(), result, 1e-3)
    paths = run.model_file.fetch_local_path(), finished / "model.safetensors"
    torch.testing.assert_close(*map(safetensors.torch.load_file, paths), rtol=0, atol=1e-4)


def test_grid_with_stored_results_writes_the_stored_table(tmp_path, monkeypatch):
    skip_if_incremented(component for component in VERSIONS if component.startswith("metrics/"))
    data_root, output_directory = write_corpus(tmp_path / "data"), tmp_path / "out"
    runs = plan_runs(CONFIG, data_root, output_directory)
    for system, stored_id in STORED_IDS.items():
        result_file = runs[f"songs / {system} / fold 0"].result_file.fetch_local_path()
        shutil.copytree(FIXTURES / "finished/runs" / stored_id, result_file.parent)
        next(result_file.parent.glob("result-*.json")).rename(result_file)

    options = "--config", CONFIG, "--data", data_root, "--out", output_directory
    run_command(monkeypatch, "grid", *options, STORED_SPLIT)

    for name in ("table.csv", "songs.csv", "timing.csv"):
        expected = pd.read_csv(FIXTURES / "finished/grid" / name)
        pd.testing.assert_frame_equal(
            pd.read_csv(output_directory / "grid" / name)[expected.columns], expected
        )


def test_analyzer_with_stored_output_replaces_only_its_unedited_files(tmp_path, monkeypatch):
    stored = FIXTURES / "analyzer"
    output_directory = shutil.copytree(stored, tmp_path / "out")
    (output_directory / "first.lab").write_text("edited by the user")
    for seed, name in enumerate(["first", "album/second"]):
        write_chroma(tmp_path / f"songs/{name}.csv", seed)

    model = FIXTURES / "models/whole_song.safetensors"
    options = "--model", model, "--jobs", 1, "--format", "json", "--format", "lab"
    run_command(monkeypatch, "analyze", tmp_path / "songs", "--out", output_directory, *options)

    names, stored_names = (
        {str(path.relative_to(directory)) for path in directory.rglob("*")}
        for directory in (output_directory, stored)
    )
    assert names == stored_names | {"first.musfa.lab"}
    assert (output_directory / "first.lab").read_text() == "edited by the user"
    for name in ("first.json", "album/second.json", "removed.json"):
        assert_contains(
            *(
                json.loads((directory / name).read_text())
                for directory in (output_directory, stored)
            ),
            2e-3,
        )
    # The summary keeps the row of the song that was not analysed again.
    summaries = (
        pd.read_csv(directory / "summary.csv").drop(columns="file")
        for directory in (output_directory, stored)
    )
    pd.testing.assert_frame_equal(*summaries, atol=2e-3)
