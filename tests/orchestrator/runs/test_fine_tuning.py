"""Runs with `init_from`, `freeze` and `classes`, executed in the test process."""

import pickle
import shutil

import pytest
import torch

from data_adapters.annotation import CLASSES
from data_adapters.errors import InputError
from models.inference.model import Model, build_network
from orchestrator.config.loading import load_experiment
from orchestrator.runs.execution import build_initial_network, execute_run
from orchestrator.runs.fine_tuning import (
    check_fine_tuning,
    format_validation_change,
    read_validation_change,
    start_fine_tuning,
)
from orchestrator.runs.results import load_result
from tests.golden.cases import FIXTURES
from tests.golden.inputs import write_corpus
from tests.golden.internals import plan_runs
from tests.models.builders import EMBEDDING_SPEC, SHIPPED_MODEL
from tests.orchestrator.builders import plan_experiment

CPU = torch.device("cpu")
SHORT = "training.epochs=1", "training.steps_per_epoch=2"


@pytest.fixture
def plan_run(tmp_path):
    """Return a function from overrides to the first run of `finetune` on the fixture corpus."""
    data_root = write_corpus(tmp_path / "data")

    def plan_first_run(*overrides, config="finetune"):
        overrides = "corpora=[songs]", "folds=[0]", *overrides
        return next(iter(plan_runs(config, data_root, tmp_path / "out", *overrides).values()))

    return plan_first_run


def test_load_experiment_with_init_from_takes_network_and_features_from_model():
    [system] = load_experiment("finetune", ["network.dropout=0.1"]).build_systems()
    run = system.run
    assert (run.network_name, run.features, run.training.batch) == ("whole_song", "chroma", 1)
    assert (run.network["members"], run.network["dropout"]) == (3, 0.1)


def test_load_experiment_with_added_embedding_lists_starting_embedding_first(tmp_path):
    model = Model("cnn", build_network("cnn", EMBEDDING_SPEC, {}), 12.0, {"threshold": 0.1})
    (path := tmp_path / "model.safetensors").write_bytes(model.to_bytes())
    overrides = [f"init_from={path}", "axes={features: [auto, [embeddings/b, embeddings/test]]}"]
    alone, added = (system.run for system in load_experiment("finetune", overrides).build_systems())
    assert (alone.features, alone.chunk_s) == ("embeddings/test", 12)
    assert added.features == ("embeddings/test", "embeddings/b")


def test_load_experiment_with_init_from_in_one_system_ignores_other_network_options():
    overrides = ["systems={a: {}, b: {init_from: shipped, freeze: all}}"]
    own, fixed = (system.run for system in load_experiment("billboard", overrides).build_systems())
    assert (own.network_name, own.network["width"]) == ("cnn", 40)
    assert (fixed.network_name, fixed.network["width"]) == ("whole_song", 64)
    assert fixed.training.steps == 0


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("init_from=missing.safetensors", "there is no file .*missing.safetensors"),
        (f"init_from={FIXTURES}", "there is no file"),
        (f"init_from={FIXTURES / 'grid.yaml'}", "grid.yaml is not a musfa model"),
        ("init_from=[a]", "init_from: Input should be a valid string"),
        ("freeze=head", "freeze needs init_from"),
        ("training.epochs=0", "epochs must be above 0"),
        ("classes=[drop, Drop]", "two distinct names"),
        ("classes=[drop]", "two distinct names"),
        ("systems.few.classes=[a, b]", "at the top level only"),
    ],
)
def test_load_experiment_with_invalid_key_raises_input_error(override, message):
    with pytest.raises(InputError, match=message):
        load_experiment("billboard", [override])


def test_run_id_with_starting_model_follows_content_and_not_path(plan_run, tmp_path):
    shutil.copy(SHIPPED_MODEL, path := tmp_path / "copy.safetensors")
    shipped_id = plan_run().id
    assert plan_run(f"init_from={path}").id == shipped_id
    assert plan_run("freeze=encoder").id != shipped_id
    model = Model.load(path)
    model.network.members[0].head.bias.data += 1
    path.write_bytes(model.to_bytes())
    assert plan_run(f"init_from={path}").id != shipped_id


def test_execute_run_with_fixed_model_keeps_weights_setting_and_calibration(plan_run, tmp_path):
    original = Model.load(SHIPPED_MODEL)
    original.setting = {"threshold": 0.123}
    (path := tmp_path / "model.safetensors").write_bytes(original.to_bytes())
    run = pickle.loads(pickle.dumps(plan_run(f"init_from={path}", "freeze=all")))
    path.unlink()  # as on a worker's node
    execute_run(run, CPU)
    model = Model.load(run.model_file.uri)
    assert (model.setting, list(model.calibration)) == (original.setting, original.calibration)
    for song in run.test:
        expected = original.predict(song.features())[1].annotation
        assert load_result(run).test.predictions[song.key] == expected


def test_execute_run_with_harmful_training_keeps_starting_weights(plan_run):
    run = plan_run(*SHORT, "training.learning_rate=0.3", "training.schedule=plateau")
    execute_run(run, CPU)
    change = read_validation_change(run)
    assert (change["best_epoch"], change["after"]) == (0, change["before"])
    assert "The starting weights were kept" in format_validation_change(change)
    weights = Model.load(run.model_file.uri).network.state_dict()
    torch.testing.assert_close(
        weights, Model.load(SHIPPED_MODEL).network.state_dict(), atol=0, rtol=0
    )


def test_execute_run_without_start_as_candidate_keeps_harmful_epoch(plan_run):
    harmful = "training.learning_rate=0.3", "training.schedule=plateau"
    execute_run(run := plan_run(*SHORT, *harmful, "fine_tuning.start_is_candidate=false"), CPU)
    change = read_validation_change(run)
    before, after = (change[key]["HR.5F"] + change[key]["ACC"] for key in ("before", "after"))
    assert (change["best_epoch"] > 0, after < before) == (True, True)


def test_execute_run_with_useful_training_reports_higher_validation_score(plan_run):
    steps = "training.epochs=1", "training.steps_per_epoch=18", "training.learning_rate=0.002"
    execute_run(run := plan_run(*steps), CPU)
    change = read_validation_change(run)
    before, after = (change[key]["HR.5F"] + change[key]["ACC"] for key in ("before", "after"))
    assert (change["best_epoch"], after > before) == (1, True)


def test_plan_rows_with_starting_model_tests_no_row_on_its_songs(plan_run, tmp_path):
    parent = plan_run(*SHORT, "tests={songs: 2}")
    execute_run(parent, CPU)
    seen = {song.key for song in parent.train + parent.validation}
    systems = f"systems={{own: {{}}, tuned: {{init_from: {parent.model_file}}}}}"
    arguments = tmp_path / "out", tmp_path / "data", *SHORT, systems, "folds=[]"
    row_plans, dataset = plan_experiment(*arguments, name=str(FIXTURES / "grid.yaml"))
    assert seen < (all_keys := {track.key for track in dataset.tracks["songs"]})
    for row_plan in row_plans:
        assert {song.key for run in row_plan.runs for song in run.test} == all_keys - seen

    execute_run(child := row_plans[1].runs[0], CPU)
    recorded = Model.load(child.model_file.uri).about["songs"]
    keys = {record["key"] for record in recorded["train"] + recorded["validation"]}
    assert keys > seen | {song.key for song in child.train + child.validation}
    assert sum(key.startswith("billboard/") for key in keys) == 552


def test_plan_rows_with_only_seen_test_songs_raises_input_error(plan_run):
    parent = plan_run(*SHORT)
    execute_run(parent, CPU)
    with pytest.raises(InputError, match="trained on every test song of songs"):
        plan_run(f"init_from={parent.model_file}", "folds=[1]")


def test_check_fine_tuning_with_fixed_model_of_other_width_raises_input_error(plan_run):
    run = plan_run("freeze=all", "network.width=32")
    fine_tuning = start_fine_tuning(build_initial_network(run), run.config, run.starting_model)
    with pytest.raises(InputError, match="needs all of its weights"):
        check_fine_tuning(fine_tuning, run.config)


@pytest.mark.parametrize(
    "network",
    [
        "{name: cnn}",
        "{name: whole_song, width: 8, members: 1, stacks: 1}",
        "{name: dsf, width: 8, front_end: {channels: [2]}}",
    ],
)
def test_execute_run_with_classes_without_chorus_has_no_chorus_metrics(plan_run, network):
    classes = ["build", "drop", "rest"]
    run = plan_run(
        *SHORT,
        f"network={network}",
        "systems={}",
        f"classes=[{','.join(classes)}]",
        "mappings={verse: build, chorus: drop, bridge: rest}",
        config=FIXTURES / "grid.yaml",
    )
    execute_run(run, CPU)
    result = load_result(run).test
    assert {section.label for section in run.test[0].annotations[0].sections} == set(classes)
    assert "PWF" in result.scores
    assert not {"CF1", "CHR.5F"} & set(result.scores)
    if "dsf" not in network:
        labels = {s.label for estimate in result.predictions.values() for s in estimate.sections}
        assert labels <= set(classes)
        experiment = load_experiment("finetune", [f"init_from={run.model_file}"])
        assert experiment.config.classes == tuple(classes)


def test_run_id_with_explicit_default_classes_is_unchanged(plan_run):
    default_id = plan_run().id
    assert plan_run(f"classes=[{','.join(CLASSES)}]").id == default_id
    assert plan_run(f"classes=[{','.join(reversed(CLASSES))}]").id != default_id
