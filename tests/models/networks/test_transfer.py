import numpy as np
import pytest
import torch

from data_adapters.annotation import CLASSES
from data_adapters.errors import InputError
from models.features.spec import SPECS, Features, combine_specs
from models.inference.model import Model, build_network
from models.networks.transfer import describe_transfer, freeze_parts, transfer_weights
from tests.models.builders import (
    EMBEDDING_SPEC,
    HOP_S,
    SHIPPED_MODEL,
    SMALL_OPTIONS,
    build_small_network,
    synthesize_chroma,
)

PRE_CHORUS_FIRST = ("pre-chorus", *reversed(CLASSES))


def load_source(name):
    if name == "whole_song":
        return Model.load(SHIPPED_MODEL).network
    return build_small_network(name).eval()


def build_target(name, source, spec=SPECS["chroma"], classes=CLASSES):
    return build_network(name, spec, vars(source.options), classes).eval()


def predict_song(network, frames):
    features = Features(frames.astype(np.float16), 0.0, len(frames) * HOP_S)
    return Model("", network, 24.0, {"threshold": 0.02}).predict(features)


@pytest.mark.parametrize("name", ["whole_song", "spectnt", "cnn"])
def test_transfer_weights_with_added_features_keeps_curves_exactly(name):
    source, chroma = load_source(name), synthesize_chroma()[0].numpy()[:400]
    chroma[200:300] = 0  # a pause, in which the embedding is not zero
    target = build_target(name, source, combine_specs([EMBEDDING_SPEC, SPECS["chroma"]]))
    transfer = transfer_weights(source, target)
    embedding = np.random.default_rng(0).normal(size=(len(chroma), EMBEDDING_SPEC.bins))
    expected, actual = (
        predict_song(source, chroma),
        predict_song(target, np.hstack([embedding, chroma])),
    )
    np.testing.assert_array_equal(actual[0].values, expected[0].values)
    assert actual[1] == expected[1]
    [phrase] = describe_transfer(source, target, transfer)
    assert phrase.startswith("not loaded, so newly initialised: added_features (")


@pytest.mark.parametrize("name", ["whole_song", "spectnt", "cnn"])
def test_transfer_weights_with_added_and_reordered_classes_keeps_sections(name):
    source, chroma = load_source(name), synthesize_chroma()[0].numpy()[:400]
    target = build_target(name, source, classes=PRE_CHORUS_FIRST)
    transfer = transfer_weights(source, target)
    (expected_curves, expected), (curves, actual) = (
        predict_song(network, chroma) for network in (source, target)
    )
    np.testing.assert_allclose(curves.values[:, :1:-1], expected_curves.values[:, 1:], atol=1e-5)
    assert curves.values[:, 1].max() < 1e-9
    assert [s.label for s in actual.sections] == [s.label for s in expected.sections]
    assert actual.annotation.boundaries_s == pytest.approx(expected.annotation.boundaries_s, 1e-4)
    assert describe_transfer(source, target, transfer) == ["new classes: pre-chorus"]


def test_transfer_weights_with_renamed_class_copies_its_row():
    source = load_source("spectnt")
    target = build_target("spectnt", source, classes=("build", "drop", "intro"))
    transfer_weights(source, target)
    verse, intro = (source.head.bias[1 + CLASSES.index(name)].item() for name in ("verse", "intro"))
    assert target.head.bias[1:].tolist() == [verse, -30, intro]
    assert torch.equal(target.head.weight[1], source.head.weight[1 + CLASSES.index("verse")])


def test_transfer_weights_with_other_features_reports_both_encoders():
    source = load_source("whole_song")
    target = build_target("whole_song", source, EMBEDDING_SPEC)
    phrases = describe_transfer(source, target, transfer_weights(source, target))
    # Three members, each with a projection from 40 dimensions to 8 + 32, and its bias.
    assert phrases[0] == "not loaded, so newly initialised: encoder (4,920 weights)"
    assert phrases[1].startswith("left unused: encoder (")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("whole_song", "encoder, projections, stacks, attention, head, loaded, all"),
        ("spectnt", "blocks, front_end, head, loaded, all"),
        ("cnn", "front_end, context, convolutions, head, loaded, all"),
    ],
)
def test_freeze_parts_with_unknown_name_lists_the_parts(name, expected):
    network = build_network(name, SPECS["chroma"], SMALL_OPTIONS[name])
    with pytest.raises(InputError, match=f"no part 'trunk'. Use {expected}$"):
        freeze_parts(network, ["trunk"], transfer_weights(network, network))


def test_freeze_parts_with_part_that_was_not_loaded_raises_input_error():
    source = load_source("cnn")
    target = build_target("cnn", source, combine_specs([SPECS["chroma"], EMBEDDING_SPEC]))
    with pytest.raises(InputError, match="no weight of added_features"):
        freeze_parts(target, ["added_features"], transfer_weights(source, target))
