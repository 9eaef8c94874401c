"""`musfa table`, `report`, `runs` and `load_results`, on a grid that is trained without Ray."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pandas as pd
import pytest
import torch
from mlflow import MlflowClient

import musfa
from models.features.spec import SPECS
from orchestrator.cli import main
from orchestrator.common.storage import Location
from orchestrator.config.loading import load_experiment
from orchestrator.data.feature_cache import FeatureCache
from orchestrator.runs.execution import execute_run
from orchestrator.workflows.session import LaunchOptions, Session, open_session
from tests.golden.cases import FIXTURES
from tests.golden.inputs import write_corpus
from tests.orchestrator.builders import plan_experiment

CONFIG = FIXTURES / "grid.yaml"
OVERRIDES = (
    "folds=[]",
    "systems={a/b: {}, wide: {network: {width: 12}, versus: a/b}}",
    "training={epochs: 1, steps_per_epoch: 2}",
)


def train_in_process(session, runs):
    """Replace `Session.train_runs`, which would start Ray."""
    for run in runs:
        if not run.result_file.exists():
            execute_run(run, torch.device("cpu"))
    session.submit_runs(runs)


def run_command(*arguments):
    """Run the command in this process, and return its exit status or error message."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as exit_info:
        patch.setattr(sys, "argv", ["musfa", *map(str, arguments)])
        patch.setattr(Session, "train_runs", train_in_process)
        main.main()
    return exit_info.value.code


@pytest.fixture(scope="module")
def finished_grid(tmp_path_factory):
    directory = tmp_path_factory.mktemp("results")
    data_root, out = write_corpus(directory / "data"), directory / "out"
    row_plans, _ = plan_experiment(out, data_root, *OVERRIDES, "seeds=[0, 1]", name=str(CONFIG))
    runs = {run.name: run for row_plan in row_plans for run in row_plan.runs}
    options = "--config", CONFIG, "--data", data_root, *OVERRIDES
    assert not run_command("grid", *options, "--out", out, "seeds=[0, 1]")
    return SimpleNamespace(out=out, data_root=data_root, runs=runs, options=options)


@pytest.fixture
def out(finished_grid, tmp_path):
    return shutil.copytree(finished_grid.out, tmp_path / "out")


@pytest.fixture
def released_out(tmp_path):
    return shutil.copytree(FIXTURES / "finished", tmp_path / "released")


@pytest.fixture
def run_json(capsys):
    def run_with_json(*arguments):
        capsys.readouterr()
        assert not run_command(*arguments, "--json")
        return json.loads(capsys.readouterr().out)

    return run_with_json


def list_ids(out):
    return {path.name for path in out.glob("runs/*")}


def test_songs_csv_names_the_fold_run_artist_and_title_of_each_song(finished_grid):
    songs = pd.read_csv(finished_grid.out / "grid/songs.csv", index_col=["system", "song"])
    for fold in (0, 1):
        runs = [finished_grid.runs[f"songs / wide / fold {fold} / seed {n}"] for n in (0, 1)]
        for song in runs[0].test:
            record = songs.loc["wide", song.key]
            assert record["fold"] == songs.loc[("baseline", song.key), "fold"] == fold
            assert record["run_id"].split() == [run.training_id for run in runs]
            assert f"songs/{record['artist']} - {record['title']}" == song.key


def test_splits_csv_of_a_grid_lists_the_songs_of_its_runs(finished_grid):
    splits = pd.read_csv(finished_grid.out / "grid/splits.csv")
    assert len(splits) == 2 * 8
    for (fold, role), rows in splits.groupby(["fold", "role"]):
        run = finished_grid.runs[f"songs / wide / fold {fold} / seed 0"]
        assert [song.key for song in getattr(run, role)] == list("songs/" + rows["song"])


def test_predictions_evaluated_against_the_corpus_give_the_means_of_the_table(finished_grid):
    directory = finished_grid.out / "grid/predictions/songs"
    assert sorted(path.name[:4] for path in directory.iterdir()) == ["a_b-", "wide"]
    evaluations = [
        musfa.evaluate(finished_grid.data_root / "songs", directory / f"wide/seed-{seed}")
        for seed in (0, 1)
    ]
    assert [len(evaluation["tracks"]) for evaluation in evaluations] == [8, 8]
    means = pd.DataFrame(evaluation["mean"] for evaluation in evaluations).mean()
    table = musfa.load_results("grid", finished_grid.out).set_index("system")
    assert means.to_dict() == pytest.approx(table.loc["wide", means.index].to_dict())


def test_table_without_its_files_restores_them_and_imports_no_heavy_library(finished_grid, out):
    for path in out.glob("grid/table.*"):
        path.unlink()
    script = "from orchestrator.cli.main import main; main()"
    command = [sys.executable, "-X", "importtime", "-c", script, "table", "grid", "--out", out]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "minus a/b" in process.stdout and "95% interval" in process.stdout
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "tabulate" in imported
    assert not imported & {"torch", "ray", "mlflow", "pandas", "scipy", "boto3"}
    for name in ("table.csv", "table.md", "table.tex"):
        assert (out / "grid" / name).read_bytes() == (
            finished_grid.out / "grid" / name
        ).read_bytes()


def test_grid_rerun_with_one_fold_keeps_the_full_result_under_a_printed_name(
    finished_grid, out, capsys, run_json
):
    expected = musfa.load_results("grid", out, per_song=True)
    assert not run_command("grid", *finished_grid.options, "--out", out, "folds=[0]")
    [archive] = out.glob("grid@*")
    assert archive.name in capsys.readouterr().err
    pd.testing.assert_frame_equal(musfa.load_results(archive, per_song=True), expected)
    assert run_json("table", archive.name, "--out", out)["rows"][1]["songs"] == 8
    assert run_json("table", "grid", "--out", out)["rows"][1]["songs"] < 8
    assert run_json("runs", "prune", "--yes", "--out", out)["runs"] == []

    shutil.rmtree(archive)
    kept = {run.training_id for name, run in finished_grid.runs.items() if "0 / seed 0" in name}
    listed = run_json("runs", "prune", "--out", out)
    assert {run["id"] for run in listed["runs"]} == list_ids(out) - kept
    assert len(list_ids(out)) == 8
    assert run_json("runs", "prune", "--yes", "--out", out)["caches"] == []
    assert list_ids(out) == kept


def test_train_twice_keeps_both_models_their_runs_and_their_tables(finished_grid, out, run_json):
    options = *finished_grid.options, "--out", out, "name=single"
    run_json("train", *options)
    first_model = (out / "single/model.safetensors").read_bytes()
    assert len(pd.read_csv(out / "single/splits.csv")) == 8
    run_json("train", *options, "seed=1")
    [archive] = out.glob("single@*")
    assert (archive / "model.safetensors").read_bytes() == first_model
    assert (out / "single/model.safetensors").read_bytes() != first_model
    assert run_json("table", archive.name, "--out", out)["rows"][1]["scored_on"] == "validation"
    run_json("report", archive.name, "--out", out, "--no-mlflow")
    assert 'class="matrix"' in (archive / "report.html").read_text()
    assert run_json("runs", "prune", "--out", out)["runs"] == []


def test_prune_without_experiments_removes_runs_and_caches_and_nothing_else(out, run_json):
    shutil.rmtree(out / "grid")
    (out / "runs/notes").mkdir()
    (out / "runs/notes/log.json").write_text("the user's")
    size_bytes = sum(
        path.stat().st_size for path in out.glob("*/*[0-9a-f]/*") if "artifacts" not in path.parts
    )
    assert run_json("runs", "prune", "--yes", "--out", out)["size_bytes"] == size_bytes
    assert list_ids(out) == {"notes"} and not list(out.glob("features/*"))


def test_prune_during_a_launch_and_after_its_interruption_keeps_what_it_uses(
    finished_grid, out, run_json
):
    shutil.rmtree(out / "grid")
    experiment = load_experiment(str(CONFIG), OVERRIDES)
    options = LaunchOptions(str(finished_grid.data_root), str(out))
    run = replace(next(iter(finished_grid.runs.values())), output_directory=Location.parse(out))
    with open_session(experiment, experiment.build_systems(), options) as session:
        assert run_json("runs", "prune", "--out", out)["caches"] == []
        session.mlflow_sync = SimpleNamespace(enqueue_run=lambda *args, **kwargs: None)
        session.submit_runs([run])
        assert len(run_json("runs", "prune", "--yes", "--out", out)["runs"]) == 7
    assert run_json("runs", "prune", "--yes", "--out", out)["size_bytes"] == 0
    assert list_ids(out) == {run.training_id}


def test_prune_after_a_launch_with_a_list_of_features_keeps_the_cache_of_each(
    finished_grid, tmp_path, run_json
):
    experiment = load_experiment(str(CONFIG), [*OVERRIDES, "features=[chroma, mel]"])
    options = LaunchOptions(str(finished_grid.data_root), str(tmp_path))
    with open_session(experiment, experiment.build_systems(), options) as session:
        [combined] = session.dataset_builder.caches.values()
    unused = FeatureCache(Location.parse(tmp_path), SPECS["stft"])
    for cache in (combined, *combined.members, unused):
        (cache.directory / "index.json").write_json({})
    run_json("runs", "prune", "--yes", "--out", tmp_path)
    assert len(list(tmp_path.glob("features/*"))) == 3 and not unused.directory.exists()


def test_prune_keeps_a_run_that_a_config_names_and_a_linked_cache(out, run_json, tmp_path):
    shutil.rmtree(out / "grid")
    (out / "features").rename(tmp_path / "shared")
    (out / "features").symlink_to(tmp_path / "shared")
    config = json.dumps({"init_from": f"{out}/runs/{min(list_ids(out))}/model.safetensors"})
    (out / "tuned").mkdir()
    (out / "tuned/launch.json").write_text(json.dumps({"runs": {}, "caches": [], "config": ""}))
    (out / "tuned/config.json").write_text(config)
    unused = run_json("runs", "prune", "--out", out)
    assert {run["id"] for run in unused["runs"]} == list_ids(out) - {min(list_ids(out))}
    assert unused["caches"] == []


@pytest.mark.parametrize("text", ["{", "[]", "{}", '{"format_version": 2}'])
def test_prune_with_an_unreadable_launch_record_fails_and_removes_nothing(out, text):
    (out / "grid/launch.json").write_text(text)
    assert "grid/launch.json" in run_command("runs", "prune", "--yes", "--out", out)
    assert len(list_ids(out)) == 8


def test_prune_with_an_experiment_of_0_1_0_keeps_every_run_that_it_may_use(
    out, released_out, run_json
):
    shutil.rmtree(out / "grid")
    shutil.copytree(released_out, out, dirs_exist_ok=True)
    shutil.copytree(next(FIXTURES.glob("interrupted/runs/*")), out / "runs" / ("0" * 20))
    assert run_json("runs", "prune", "--yes", "--out", out)["caches"] == []
    assert list_ids(out) == list_ids(released_out) | {"0" * 20}


def test_runs_list_and_show_give_the_row_size_and_origin(finished_grid, run_json):
    name = "songs / wide / fold 1 / seed 0"
    run, out = finished_grid.runs[name], finished_grid.out
    listed = {item["id"]: item for item in run_json("runs", "list", "--out", out)["runs"]}
    size_bytes = sum(path.stat().st_size for path in out.glob(f"runs/{run.training_id}/*"))
    expected = {"state": "done", "size_bytes": size_bytes, "rows": [name], "experiments": ["grid"]}
    assert len(listed) == 8 and expected.items() <= listed[run.training_id].items()
    details = run_json("runs", "show", run.training_id[:10], "--out", out)
    assert details["config"]["network"]["width"] == 12
    assert details["results"][f"result-{run.test_id}.json"]["test"]["songs"] == len(run.test)
    assert "runs list" in run_command("runs", "show", "nothing", "--out", out)


def test_runs_of_0_1_0_are_listed_with_their_rows(released_out, run_json):
    runs = run_json("runs", "list", "--out", released_out)["runs"]
    assert {run["id"][:4]: run["rows"] for run in runs} == {
        "be4d": ["songs / adam"],
        "d653": ["songs / muon"],
        "ca23": ["songs / scluster"],
    }
    details = run_json("runs", "show", "d653", "--out", released_out)
    assert (details["musfa"], details["config"]["training"]["optimiser"]) == ("0.1.0", "muon")


@pytest.mark.parametrize("deleted", [["table.tex"], ["table.csv", "table.md"]])
def test_table_of_0_1_0_has_the_stored_means(released_out, run_json, deleted):
    for name in deleted:
        (released_out / "grid" / name).unlink()
    rows = pd.DataFrame(run_json("table", "grid", "--out", released_out)["rows"])
    expected = pd.read_csv(FIXTURES / "finished/grid/table.csv").iloc[:, :12]
    pd.testing.assert_frame_equal(rows[expected.columns], expected)
    assert (released_out / "grid/table.tex").read_bytes() == (
        FIXTURES / "finished/grid/table.tex"
    ).read_bytes()


def test_table_of_0_1_0_labels_its_intervals_as_songs_only(released_out, capsys):
    path = released_out / "grid/table.csv"
    columns = {"versus": "baseline", "ACC diff": 0.2, "ACC diff low": 0.1, "ACC diff high": 0.3}
    pd.read_csv(path).assign(**columns).to_csv(path, index=False)
    with path.with_suffix(".md").open("a") as file:
        file.write("Brackets hold the 95% paired bootstrap interval over songs.\n")
    assert not run_command("table", "grid", "--out", released_out)
    text = capsys.readouterr().out
    assert "[+.100,+.300]" in text and "songs only" in text and "95%" not in text


def test_table_of_a_model_of_0_1_0_has_its_validation_scores(released_out):
    run_directory = next(released_out.glob("runs/be4d*"))
    (released_out / "single").mkdir()
    shutil.copy(run_directory / "model.safetensors", released_out / "single")
    scores = pd.DataFrame(json.loads((run_directory / "training.json").read_text())["validation"])
    [accuracy] = musfa.load_results("single", released_out)["ACC"]
    assert accuracy == pytest.approx(scores.loc["ACC"].mean())


def test_table_with_an_unknown_name_lists_the_stored_ones(released_out):
    assert "choose from grid" in run_command("table", "gird", "--out", released_out)


def test_report_is_logged_to_mlflow(out, run_json):
    path = out / "grid/report.html"
    assert run_json("report", "grid", "--out", out) == {"report": str(path)}
    client = MlflowClient(f"sqlite:///{out}/mlflow.db")
    experiment_id = client.get_experiment_by_name("grid").experiment_id
    [run] = client.search_runs([experiment_id], "run_name = 'report of grid'")
    [artifact] = client.list_artifacts(run.info.run_id)
    assert (artifact.path, artifact.file_size) == ("report.html", path.stat().st_size)


def test_report_of_0_1_0_has_differences_and_explains_the_missing_matrices(released_out, run_json):
    run_json("report", "grid", "--out", released_out, "--no-mlflow")
    page = (released_out / "grid/report.html").read_text()
    assert "muon minus adam" in page and "without its reference sections" in page
