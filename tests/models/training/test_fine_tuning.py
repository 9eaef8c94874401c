import numpy as np
import pytest
import torch

from data_adapters.annotation import CLASSES, Annotation, Section
from data_adapters.errors import InputError
from models.features.spec import SPECS, Features, combine_specs
from models.inference.model import Model, build_network
from models.training.config import FineTuningConfig, TrainingConfig
from models.training.fine_tuning import FineTuning
from models.training.sampler import Padding, Sampler
from models.training.trainer import Trainer
from tests.models.builders import (
    EMBEDDING_SPEC,
    HOP_S,
    SHIPPED_MODEL,
    build_small_network,
    build_song,
    synthesize_chroma,
)

CHROMA, ANNOTATION = synthesize_chroma()
FEATURES = Features(CHROMA.numpy().astype(np.float16), 0.0, len(CHROMA) * HOP_S)
FULL_SONG = build_song("full", FEATURES, ANNOTATION.sections)
# Only verses and choruses, from 2 s after each start to 2 s before each end.
SUNG_SONG = build_song(
    "sung",
    FEATURES,
    [Section(a + 2, b - 2, name) for a, b, name in ANNOTATION.sections if name in CLASSES[1:3]],
)


def start_from_shipped(spec=SPECS["chroma"], classes=CLASSES, freeze=(), **config):
    """Return the fine-tuning of the shipped model's first member."""
    model = Model.load(SHIPPED_MODEL)
    options = vars(model.network.options) | {"members": 1, "tempos": [1], "rearrange": False}
    del model.network.members[1:]
    torch.manual_seed(0)
    network = build_network("whole_song", spec, options, classes)
    return FineTuning(network, model, freeze, FineTuningConfig(**config))


def build_trainer(fine_tuning, song, step_count, **config):
    sampler = Sampler(fine_tuning.prepare_songs([song]), fine_tuning.network, 24, Padding(), 0)
    config = TrainingConfig(epochs=1, steps_per_epoch=step_count, batch=1, **config)
    return Trainer(fine_tuning.network, sampler, config, fine_tuning=fine_tuning)


def predict_curves(network, features=FEATURES):
    return Model("", network, 24.0, {"threshold": 0.5}).predict(features)[0]


def test_fit_with_partial_labels_keeps_unlabelled_classes_and_boundaries():
    changes = {}
    for distillation in (0, 1):
        fine_tuning = start_from_shipped(distillation=distillation)
        before = predict_curves(fine_tuning.network)
        build_trainer(fine_tuning, SUNG_SONG, 12, learning_rate=1e-3).fit(lambda network: 0.0)
        difference = abs(predict_curves(fine_tuning.network).values - before.values)
        is_outro = before.times_s > ANNOTATION.sections[-1].start_s
        changes[distillation] = difference[:, 0].mean(), difference[is_outro, 1:].mean()
    assert (np.array(changes[1]) < np.array(changes[0]) / 2).all()


@pytest.mark.parametrize("name", ["whole_song", "cnn", "cnn_chorus", "dsf"])
def test_compute_gradients_without_labels_is_zero_only_at_starting_weights(name):
    if name == "whole_song":
        fine_tuning = start_from_shipped()
    else:
        model = Model(name, build_small_network(name), 24.0, {"threshold": 0.1})
        fine_tuning = FineTuning(build_small_network(name), model, (), FineTuningConfig())
    unlabelled = FULL_SONG._replace(annotations=(Annotation((), (-9.0,), ()),))
    trainer = build_trainer(fine_tuning, unlabelled, 1)
    trainer.compute_gradients(trainer.load_batch())
    assert max(p.grad.abs().max() for p in trainer.network.parameters()) < 1e-5
    for parameter in trainer.network.parameters():
        parameter.data *= 1.1
    trainer.compute_gradients(trainer.load_batch())
    assert max(p.grad.abs().max() for p in trainer.network.parameters()) > 1e-4


def test_fit_with_new_class_learns_to_predict_it():
    fine_tuning = start_from_shipped(classes=(*CLASSES, "pre-chorus"))
    sections = list(ANNOTATION.sections)
    sections[3] = sections[3]._replace(label="pre-chorus")
    song = build_song("song", FEATURES, sections)
    build_trainer(fine_tuning, song, 20, learning_rate=1e-3).fit(lambda network: 0.0)
    curves = predict_curves(fine_tuning.network)
    inside = (sections[3].start_s < curves.times_s) & (curves.times_s < sections[3].end_s)
    assert curves.values[inside, 1:].mean(0).argmax() == 7


@pytest.mark.parametrize("optimiser", ["adam", "muon"])
def test_fit_with_loaded_weights_frozen_changes_only_added_features(optimiser):
    fine_tuning = start_from_shipped(
        combine_specs([SPECS["chroma"], EMBEDDING_SPEC]), freeze=["loaded"]
    )
    embedding = np.random.default_rng(0).normal(size=(len(CHROMA), EMBEDDING_SPEC.bins))
    features = FEATURES._replace(frames=np.hstack([FEATURES.frames, embedding]).astype(np.float16))
    song = build_song("song", features, ANNOTATION.sections)
    config = {"optimiser": optimiser, "weight_decay": 0.1, "average": 0.9}
    build_trainer(fine_tuning, song, 2, **config).fit(lambda network: 0.0)
    for name, before in fine_tuning.teacher.named_parameters():
        is_changed = not torch.equal(before, fine_tuning.network.get_parameter(name))
        assert is_changed == ("added_features" in name), name


def test_fit_with_worse_epochs_restores_the_starting_weights():
    fine_tuning = start_from_shipped(classes=(*CLASSES, "pre-chorus"))
    expected = predict_curves(fine_tuning.network).values
    trainer = build_trainer(fine_tuning, FULL_SONG, 1)
    trainer.add_candidate(fine_tuning.teacher, 0.5)
    trainer.fit(lambda network: 0.5)
    assert trainer.best["epoch"] == 0
    np.testing.assert_array_equal(predict_curves(trainer.network).values, expected)


def test_choose_selection_rules_with_partial_labels_ignores_boundaries():
    fine_tuning = start_from_shipped()
    _, settings, metric_names = fine_tuning.choose_selection_rules([SUNG_SONG])
    assert (settings, metric_names) == ([fine_tuning.starting_model.setting], ["ACC"])
    _, settings, metric_names = fine_tuning.choose_selection_rules([FULL_SONG])
    assert [setting["threshold"] for setting in settings] == [0.45, 0.35, 0.4, 0.5]
    assert metric_names == ("HR.5F", "ACC")


def test_fine_tuning_with_another_network_raises_input_error():
    with pytest.raises(InputError, match="no weight of that whole_song model fits"):
        FineTuning(build_small_network("cnn"), Model.load(SHIPPED_MODEL), (), FineTuningConfig())
