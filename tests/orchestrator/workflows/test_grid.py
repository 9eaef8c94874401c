"""End-to-end tests of the experiment commands, with a real Ray and a real MLflow store."""

import json
import shutil
from types import SimpleNamespace

import pandas as pd
import pytest
import soundfile
import yaml
from mlflow import MlflowClient

from models.metrics import METRICS
from orchestrator.config.loading import load_experiment


@pytest.fixture(scope="module")
def finished_grid(tmp_path_factory, musfa, tiny_root, tiny_config):
    """A grid that was launched from a directory with a `models` package of its own."""
    directory = tmp_path_factory.mktemp("grid")
    (directory / "models").mkdir()
    (directory / "models/__init__.py").write_text("raise RuntimeError('the wrong models')")
    options = "--config", tiny_config, "--data", tiny_root
    process = musfa("grid", *options, "--out", "out", cwd=directory)
    return SimpleNamespace(out=directory / "out", options=options, process=process)


@pytest.fixture
def out_with_features(finished_grid, tmp_path):
    """An output directory with the grid's cached features, and no runs."""
    shutil.copytree(finished_grid.out / "features", tmp_path / "out/features")
    return tmp_path / "out"


def create_client(out):
    return MlflowClient(f"sqlite:///{out}/mlflow.db")


def search_mlflow_runs(out, kind, experiment_name="tiny"):
    client = create_client(out)
    experiment_id = client.get_experiment_by_name(experiment_name).experiment_id
    return client.search_runs([experiment_id], f"tags.kind = '{kind}'")


def get_modification_times(out):
    return {path: path.stat().st_mtime_ns for path in out.glob("runs/*/*")}


def read_json(path):
    return json.loads(path.read_text())


def test_grid_when_finished_prints_and_writes_the_table(finished_grid):
    directory, process = finished_grid.out / "tiny", finished_grid.process
    table = pd.read_csv(directory / "table.csv")
    assert list(table.columns[:11]) == ["test_set", "system", *METRICS]
    assert table["system"].tolist() == ["baseline", "plain", "excerpts"]
    assert table["ACC diff"][2] == pytest.approx(table["ACC"][2] - table["ACC"][1])
    file_texts = [(directory / name).read_text() for name in ("table.md", "table.tex")]
    for text in (process.stdout, *file_texts):
        assert "synthetic" in text and "minus plain" in text
    assert "compare-runs" in process.stdout and "ray" not in process.stderr.lower()


def test_grid_when_finished_logs_every_run_and_row_to_mlflow(finished_grid):
    out = finished_grid.out
    client, training_runs = create_client(out), search_mlflow_runs(out, "training")
    [parent] = search_mlflow_runs(out, "parent")
    assert len(training_runs) == 4
    for run in training_runs:
        data, run_id = run.data, run.info.run_id
        assert run.info.status == "FINISHED"
        assert data.tags["mlflow.parentRunId"] == parent.info.run_id
        assert {"seed", "data_fingerprint", "network.width"} <= data.params.keys()
        assert "mlflow.source.git.commit" in data.tags and METRICS.keys() <= data.metrics.keys()
        losses = client.get_metric_history(run_id, "loss")
        assert [loss.step for loss in losses] == list(range(1, 11))
        file_names = {file.path for file in client.list_artifacts(run_id)}
        assert {"model.safetensors", "predictions.png", "test_scores.csv"} <= file_names
    file_names = {file.path for file in client.list_artifacts(parent.info.run_id)}
    assert {"table.csv", "table.md", "table.tex", "data_check.json"} <= file_names
    accuracies = {
        run.data.params["system"]: run.data.metrics["ACC"] for run in search_mlflow_runs(out, "row")
    }
    table = pd.read_csv(out / "tiny/table.csv", index_col="system")
    assert accuracies == pytest.approx(table["ACC"].to_dict())


def test_grid_when_repeated_trains_nothing_and_does_not_connect_to_ray(finished_grid, musfa):
    out = finished_grid.out
    command = "grid", *finished_grid.options, "--out", out, "--json"
    modification_times = get_modification_times(out)
    unreachable_address = "ray://127.0.0.1:9"
    rows = json.loads(musfa(*command, "--address", unreachable_address).stdout)["rows"]
    assert len(rows) == 3
    assert get_modification_times(out) == modification_times
    assert len(search_mlflow_runs(out, "training")) == 4


def test_dry_run_with_added_seed_lists_only_its_runs_as_left(finished_grid, musfa):
    options = *finished_grid.options, "--out", finished_grid.out, "seeds=[0, 1]"
    runs = json.loads(musfa("grid", *options, "--dry-run", "--json").stdout)["runs"]
    assert [run["state"] for run in runs] == ["done", "left"] * 4
    assert all(run["test"] == 4 for run in runs)


def test_grid_with_diverging_system_reproduces_the_other_rows(
    finished_grid, out_with_features, musfa
):
    out = out_with_features
    overrides = "systems.diverging={training: {learning_rate: 1.0e+30}}", "resources.groups=1"
    musfa("grid", *finished_grid.options, "--out", out, *overrides, status=1)
    expected = pd.read_csv(finished_grid.out / "tiny/table.csv", dtype=str)
    table = pd.read_csv(out / "tiny/table.csv", dtype=str)
    pd.testing.assert_frame_equal(table[:3][expected.columns], expected)
    assert set(table.loc[3, list(METRICS)]) == {"failed"} and "NaN" in table["failure"][3]
    failed = [run for run in search_mlflow_runs(out, "training") if run.info.status != "FINISHED"]
    assert [run.info.status for run in failed] == ["FAILED"] * 2
    assert "NaN" in failed[0].data.tags["failure"]


def test_train_with_two_workers_writes_one_model_that_analyzes_a_song(
    finished_grid, out_with_features, musfa, tiny_root, tmp_path
):
    out = out_with_features
    process = musfa("train", *finished_grid.options, "--out", out, "resources.workers=2")
    model_path = out / "tiny/model.safetensors"
    assert process.stdout.strip() == str(model_path)
    [run_directory] = out.glob("runs/*")
    assert model_path.read_bytes() == (run_directory / "model.safetensors").read_bytes()
    [environment] = read_json(run_directory / "run.json")["environments"]
    assert environment["workers"] == 2
    assert [row["step"] for row in read_json(run_directory / "log.json")] == list(range(1, 11))

    song_path, label_directory = min(tiny_root.rglob("*.wav")), tmp_path / "labels"
    musfa("analyze", song_path, "--model", model_path, "--out", label_directory, "--format", "lab")
    lines = (label_directory / f"{song_path.stem}.lab").read_text().splitlines()
    starts_s, ends_s = ([float(line.split()[column]) for line in lines] for column in (0, 1))
    assert starts_s == [0, *ends_s[:-1]]
    assert ends_s[-1] == pytest.approx(soundfile.info(song_path).duration, abs=0.01)


def test_sweep_over_four_points_tests_only_each_folds_best_trial(
    finished_grid, out_with_features, musfa, tiny_root
):
    out = out_with_features
    space = "sweep.space={chunk_s: [12, 18], excerpts.padding_s: [[0, 2], [8, 12]]}"
    musfa("sweep", *finished_grid.options, "--out", out, "name=swept", "only=[excerpts]", space)
    trials = pd.read_csv(out / "swept/trials.csv")
    assert len(trials) == len(search_mlflow_runs(out, "trial", "swept")) == 4
    best_trial = trials[trials["status"] == "complete"].nlargest(1, "score").iloc[0]
    assert best_trial["score"] == pytest.approx((best_trial["fold 0"] + best_trial["fold 1"]) / 2)
    best_point = best_trial["chunk_s"], yaml.safe_load(best_trial["excerpts.padding_s"])
    [best_system] = load_experiment(str(out / "swept/best.yaml")).build_systems()
    assert (best_system.run.chunk_s, list(best_system.run.excerpts.padding_s)) == best_point

    tested_configs = [
        read_json(path.with_name("run.json"))["config"]
        for path in out.glob("runs/*/result-*.json")
        if read_json(path)["test"]
    ]
    tested_points = [
        (config["chunk_s"], config["excerpts"]["padding_s"]) for config in tested_configs
    ]
    fold_winners = trials.loc[trials[["fold 0", "fold 1"]].idxmax()]
    paddings_s = map(yaml.safe_load, fold_winners["excerpts.padding_s"])
    assert sorted(tested_points) == sorted(zip(fold_winners["chunk_s"], paddings_s, strict=True))
    assert len(list(out.glob("runs/*"))) == trials["folds"].sum()  # none was trained again
    assert (out / "swept/heat_map.png").read_bytes().startswith(b"\x89PNG")
    options = "--config", out / "swept/best.yaml", "--data", tiny_root, "--out", out
    tested_count = tested_points.count(best_point)
    assert f"2 runs, {tested_count} done" in musfa("grid", *options, "--dry-run").stdout


def test_grid_with_out_inside_job_working_directory_fails_before_writing(musfa, tmp_path):
    working_directory = tmp_path / "runtime_resources/working_dir_files/_ray_pkg_1"
    working_directory.mkdir(parents=True)
    process = musfa("grid", "--out", "runs", cwd=working_directory, status=1)
    assert "which Ray deletes" in process.stderr
    assert not list(working_directory.iterdir())
