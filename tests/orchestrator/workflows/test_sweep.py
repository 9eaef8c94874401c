"""What a sweep selects and tests, with scripted scores and without Ray."""

from types import SimpleNamespace
from unittest.mock import Mock

import pandas as pd
import pytest

from models.inference.model import Model
from models.versions import get_metric_versions
from orchestrator.config.loading import load_experiment
from orchestrator.workflows import session, sweep
from tests.golden.cases import FIXTURES
from tests.golden.inputs import write_corpus
from tests.orchestrator.builders import plan_experiment

CONFIG = str(FIXTURES / "grid.yaml")
# By chunk length, the validation score in folds 0 and 1. The best mean is best in neither fold.
SCORES = {6: (0.5, 0.1), 9: (0.45, 0.75), 12: (0.1, 0.8)}


@pytest.fixture
def run_scripted_sweep(tmp_path, monkeypatch):
    """Return a function that runs a sweep, and returns its searches, tested runs and outputs."""
    data_root, output_directory = write_corpus(tmp_path / "data"), tmp_path / "out"
    plan_experiment(output_directory, data_root, name=CONFIG)  # extracts the features
    searches, tested_runs = [], []

    def run_search(settings, fold_count, concurrency, seed, create_candidate, on_poll):
        searches.append(SimpleNamespace(settings=settings, runs=[]))
        for chunk_s in SCORES:
            candidate = create_candidate({"chunk_s": chunk_s})
            # With a timeout, the search ends after the first fold.
            for count in range(1, 2 if settings.time_s else fold_count + 1):
                candidate.poll_score(count)

    def submit_runs(self, runs):
        for run in runs:
            (tested_runs if run.test else searches[-1].runs).append(run)
            score = SCORES[run.config.chunk_s][get_fold(run)]
            stored = {"format_version": 1, "best_epoch": 1, "setting": {}}
            stored |= {"seconds": 1, "seconds_per_song": 1}
            for role, key in [("test", "sections"), ("validation", "validation_sections")]:
                songs = getattr(run, role)
                stored[role] = {song.key: {"HR.5F": score, "ACC": score} for song in songs}
                stored[key] = {song.key: song.annotations[0].sections for song in songs}
                stored[f"{role}_metric_versions"] = get_metric_versions(["HR.5F", "ACC"])
            run.result_file.write_json(stored)
            self.outcomes[run.id] = None

    monkeypatch.setattr(sweep, "run_search", run_search)
    monkeypatch.setattr(sweep, "build_result_links", lambda *arguments: [])
    monkeypatch.setattr(session.Session, "submit_runs", submit_runs)
    monkeypatch.setattr(session.Session, "start_pool", Mock())
    for name in ("MlflowSync", "RunWriter"):
        monkeypatch.setattr(session, name, Mock())

    def run_with_overrides(*overrides):
        common = "only=[adam]", "folds=[0, 1]", "sweep.space={chunk_s: [6, 9, 12]}", "name=swept"
        options = session.LaunchOptions(str(data_root), str(output_directory))
        sweep.run_sweep(load_experiment(CONFIG, [*common, *overrides]), options)
        best_experiment = load_experiment(str(output_directory / "swept/best.yaml"))
        [best], notes = best_experiment.build_systems(), best_experiment.config.notes
        text = (output_directory / "swept/table.md").read_text()
        return SimpleNamespace(
            searches=searches, tested_runs=tested_runs, best=best, notes=notes, text=text
        )

    return run_with_overrides


def get_fold(run):
    return int(run.name.partition("fold ")[2][0])


@pytest.mark.parametrize("seeds", [[], [0, 1]])
@pytest.mark.parametrize("search", ["grid", "random", "optuna"])
def test_sweep_with_folds_that_disagree_tests_each_folds_own_best(
    run_scripted_sweep, search, seeds
):
    result = run_scripted_sweep(f"sweep.search={search}", "sweep.trials=3", f"seeds={seeds}")
    tested = [(get_fold(run), run.config.chunk_s) for run in result.tested_runs]
    assert tested == sorted([(0, 6), (1, 12)] * (len(seeds) or 1))
    assert "Tested chunk_s=12 in: songs / adam / fold 1." in result.text.replace("\\", "")
    # A search over several folds must not stop trials or propose points from their scores.
    assert not any(search.settings.asha for search in result.searches)


def test_sweep_with_grid_search_writes_the_best_mean_to_best_yaml(run_scripted_sweep):
    assert run_scripted_sweep().best.run.chunk_s == 9


def test_sweep_adds_selection_note_to_best_yaml_and_prints_own_notes(run_scripted_sweep):
    result = run_scripted_sweep("notes=[Pilot study.]")
    assert "Pilot study." in result.text
    assert result.notes[0] == "Pilot study."
    assert result.notes[1].startswith("The sweep swept chose chunk_s=9 for adam on the validation")


def test_sweep_with_optuna_shows_no_search_its_test_songs(run_scripted_sweep):
    result = run_scripted_sweep("sweep.search=optuna", "sweep.time_s=60")
    for tested, search in zip(result.tested_runs, result.searches, strict=True):
        assert tested.training_id in {run.training_id for run in search.runs}
        seen_keys = {song.key for run in search.runs for song in run.train + run.validation}
        assert seen_keys.isdisjoint(song.key for song in tested.test)
        assert search.settings.time_s == 30


def test_sweep_scored_on_validation_keeps_asha_and_reads_no_test_song(run_scripted_sweep):
    result = run_scripted_sweep("score_on=validation")
    assert [search.settings.asha for search in result.searches] == [True]
    assert result.tested_runs == []
    assert "Best of 3 trials on validation songs: chunk_s=9" in result.text.replace("\\", "")


def test_sweep_after_timeout_tests_the_first_trial_in_folds_without_scores(run_scripted_sweep):
    result = run_scripted_sweep("sweep.search=random", "sweep.time_s=60")
    assert [run.config.chunk_s for run in result.tested_runs] == [6, 6]
    assert "fold 1 (the first trial" in result.text.replace("\\", "")


def test_sweep_with_folds_that_disagree_logs_no_row_value_for_that_key(run_scripted_sweep):
    run_scripted_sweep()
    summaries = [call.args[0] for call in session.MlflowSync().enqueue_summary.call_args_list]
    [params] = [summary.params for summary in summaries if summary.name == "songs / adam"]
    assert params["network.name"] == "cnn" and "chunk_s" not in params


@pytest.fixture
def starting_model(tmp_path, run_scripted_sweep):
    """A model file that lists the test songs of fold 0 and one of fold 1, and the other songs."""
    arguments = tmp_path / "out", tmp_path / "data", "only=[adam]", "folds=[]"
    [row_plan], _ = plan_experiment(*arguments, name=CONFIG)
    first, second = ([song.key for song in run.test] for run in row_plan.runs)
    records = [
        {"key": key, "artist": "", "title": "", "ids": [], "signature": ""}
        for key in (*first, second[0])
    ]
    model = Model.load(next(FIXTURES.glob("finished/runs/be4*/model.safetensors")))
    model.about["songs"] = {"train": records, "validation": [], "complete": True}
    (path := tmp_path / "start.safetensors").write_bytes(model.to_bytes())
    return SimpleNamespace(path=path, unseen_keys=second[1:])


def test_sweep_with_a_fold_that_the_starting_model_saw_tests_the_other_folds_best(
    run_scripted_sweep, starting_model, tmp_path
):
    result = run_scripted_sweep(f"init_from={starting_model.path}")
    [run] = result.tested_runs
    assert (run.fold, run.config.chunk_s) == (1, 12)
    assert [song.key for song in run.test] == starting_model.unseen_keys
    splits = pd.read_csv(tmp_path / "out/swept/splits.csv")
    tested_keys = "songs/" + splits.query("role == 'test'")["song"]
    assert (set(splits["fold"]), tested_keys.tolist()) == ({1}, starting_model.unseen_keys)


def test_sweep_scored_on_validation_counts_the_validation_songs_that_the_starting_model_saw(
    run_scripted_sweep, starting_model, tmp_path
):
    result = run_scripted_sweep(f"init_from={starting_model.path}", "score_on=validation")
    keys = set(pd.read_csv(tmp_path / "out/swept/songs.csv")["song"])
    seen_count = len(keys - set(starting_model.unseen_keys))
    assert f"on {seen_count} of the {len(keys)} validation songs" in result.text


@pytest.mark.parametrize("asha", [True, False])
def test_sweep_scored_on_test_songs_reports_that_asha_has_no_effect(
    run_scripted_sweep, capsys, asha
):
    assert len(run_scripted_sweep(f"sweep.asha={asha}").tested_runs) == 2
    assert ("sweep.asha has no effect" in capsys.readouterr().err) == asha
