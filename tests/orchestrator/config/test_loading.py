"""Loading and validating configs and command-line overrides."""

from pathlib import Path

import pytest

from data_adapters.errors import InputError
from orchestrator.config.files import NAMED_CONFIG_DIRECTORY
from orchestrator.config.loading import load_experiment
from orchestrator.workflows.grid import check_row_names

EXPERIMENTS_DIRECTORY = Path(__file__).parents[3] / "experiments"


def load_run_configs(config_name, *overrides):
    return {
        system.name: system.run
        for system in load_experiment(config_name, overrides).build_systems()
    }


@pytest.mark.parametrize(
    "path",
    [*NAMED_CONFIG_DIRECTORY.glob("*.yaml"), *EXPERIMENTS_DIRECTORY.glob("*.yaml")],
    ids=lambda path: path.stem,
)
def test_load_experiment_with_included_config_returns_valid_systems(path):
    experiment = load_experiment(str(path))
    check_row_names(experiment.config, experiment.build_systems())
    assert experiment.build_systems()


def test_load_experiment_with_paper_config_has_published_values():
    run = load_run_configs("paper")["MuSFA-36s (HLSD)"]
    training = run.training
    assert (training.epochs, training.steps_per_epoch, training.batch) == (100, 500, 128)
    assert (run.chunk_s, run.extra, run.excerpts.padding_s) == (36, ("hlsd",), (8, 12))
    assert [run.network[key] for key in ("width", "blocks", "dropout")] == [96, 5, 0.15]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("trainig.epochs=3", "Did you mean 'training.epochs'"),
        ("training.epoch=3", "Did you mean 'training.epochs'"),
        ("epochs=3", "Did you mean 'training.epochs'"),
        ("network.widht=3", "Did you mean 'network.width'"),
        ("network.front_end.chanels=[3]", "Did you mean 'network.front_end.channels'"),
        ("resources.worker=3", "Did you mean 'resources.workers'"),
        ("systems.MuSFA-24s.chunk=3", "Did you mean 'chunk_s'"),
        ("only=[MuSFA-24]", "Did you mean 'MuSFA-24s'"),
        ("network.name=spectn", "no network 'spectn'"),
        ("training.batch=many", "training.batch: .* not 'many'"),
        ("training.batch=0", "above 0"),
        ("excerpts.padding_s=[12, 8]", "minimum, maximum"),
        ("network.width=33", "multiple of"),
        ("chunk_s=12", "every system of demo sets it"),
        ("seed", "not key=value"),
    ],
)
def test_load_experiment_with_invalid_override_names_key_and_correction(override, message):
    with pytest.raises(InputError, match=message):
        load_experiment("demo", [override])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("extends: demo\nseed: 1\nseed: 2", "seed is a duplicate key .* line 3"),
        ("extends: demo\nseed: !!python/object/apply:os.getpid []", "not valid YAML"),
        ("extends: study.yaml", "extend itself"),
        ("", "key: value"),
    ],
)
def test_load_experiment_with_invalid_file_raises_input_error(tmp_path, text, message):
    (path := tmp_path / "study.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_experiment(str(path))


def test_load_experiment_with_training_overrides_applies_them_to_every_system():
    run_configs = load_run_configs("billboard", "training.epochs=7", "training.learning_rate=1e-4")
    assert {(run.training.epochs, run.training.learning_rate) for run in run_configs.values()} == {
        (7, 1e-4)
    }


def test_build_systems_with_axes_returns_each_combination_with_matching_versus(tiny_config):
    experiment = load_experiment(
        str(tiny_config), ["axes={network.ctl: [true, false], seed: [3, 4]}"]
    )
    assert experiment.config.seeds == (3, 4)
    assert [
        (system.name, system.versus, system.run.network["ctl"])
        for system in experiment.build_systems()
    ] == [
        ("plain network.ctl=true", None, True),
        ("excerpts network.ctl=true", "plain network.ctl=true", True),
        ("plain network.ctl=false", None, False),
        ("excerpts network.ctl=false", "plain network.ctl=false", False),
    ]


@pytest.mark.parametrize(
    ("overrides", "expected"), [([], (0, 1, 2)), (["seed=5"], ()), (["seed=5", "seeds=[7]"], (7,))]
)
def test_seed_override_with_seeds_in_config_replaces_them(overrides, expected):
    assert load_experiment("billboard", overrides).config.seeds == expected


def test_crowd_labels_baseline_equals_the_billboard_system():
    path = Path(__file__).parents[3] / "experiments/crowd_labels.yaml"
    crowd, billboard = (load_experiment(name, ["only=[few]"]) for name in (str(path), "billboard"))
    assert crowd.build_systems() == billboard.build_systems()


def test_build_systems_with_features_axis_names_rows_as_overrides():
    axis = "axes={features: [[mel], [chroma, 'hf/openai/whisper-tiny:2+4']]}"
    systems = load_experiment("whole-song", [axis, "systems={a: {}}", "baseline="]).build_systems()
    assert [(system.name, system.run.features) for system in systems] == [
        ("a features=[mel]", "mel"),
        (
            "a features=[chroma,hf/openai/whisper-tiny:2+4]",
            ("chroma", "hf/openai/whisper-tiny:2+4"),
        ),
    ]
    override = systems[1].name.removeprefix("a ")
    assert load_experiment("demo", [override]).config.features == systems[1].run.features


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("croma", "no feature extractor 'croma': use one of stft, mel, chroma"),
        ("os.path:join", "write a name such as"),
        ("chroma:2", "takes no options"),
        ("embeddings/../x", "write embeddings/NAME"),
        ("hf", "write hf/MODEL_ID"),
        ("[mel, mel]", "list each name once"),
        ("[]", "one name or a list"),
        ("{name: mel}", "one name or a list"),
    ],
)
def test_load_experiment_with_invalid_features_says_what_to_write(value, message):
    with pytest.raises(InputError, match=f"features: .*{message}"):
        load_experiment("demo", [f"features={value}"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("seed: 5", ()),
        ("systems: {a: {seed: 1}, b: {seed: 2}}", ()),
        ("sweep: {space: {seed: [1, 2]}}", ()),
        ("seed: 5\nseeds: [7]", (7,)),
        ("split_seed: 5\nsynthetic: {seed: 5}", (0, 1, 2)),
    ],
)
def test_seed_in_extending_config_replaces_inherited_seeds(tmp_path, text, expected):
    (path := tmp_path / "child.yaml").write_text(f"extends: billboard\n{text}")
    assert load_experiment(str(path)).config.seeds == expected


def test_load_experiment_with_opening_silence_and_no_silence_class_raises():
    with pytest.raises(InputError, match="opening_silence_s needs the class silence"):
        load_experiment("billboard", ["classes=[verse,chorus]"])
