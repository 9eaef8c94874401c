"""The network `vocal`, on synthetic chroma and a synthetic encoder."""

import copy

import numpy as np
import pytest
import torch

from data_adapters.annotation import Section
from data_adapters.errors import InputError
from models.features.spec import SPECS, Features, combine_specs
from models.inference.curves import predict_curves
from models.inference.model import Model, build_network
from models.networks.transfer import transfer_weights
from tests.models.builders import (
    DEVICES,
    EMBEDDING_SPEC,
    HOP_S,
    SECTION_FRAMES,
    build_seeded_network,
    build_song,
    build_trainer,
    synthesize_chroma,
)

SPEC = combine_specs([SPECS["chroma"], EMBEDDING_SPEC])
OPTIONS = {"width": 16, "stacks": 1, "members": 1, "tempos": [1]}
FORM = (None, "verse", "chorus", None, "verse", "chorus", "verse", None)  # None: no voice


def build_sung_song(seed, form=FORM):
    """Return a song in which ten dimensions mark the voice, and only the choruses repeat."""
    rng = np.random.default_rng(seed)
    words = rng.normal(size=(len(form), SECTION_FRAMES, EMBEDDING_SPEC.bins))
    words[[label == "chorus" for label in form]] = words[0][::-1]
    words[..., :10] += np.array([3 if label else -3 for label in form])[:, None, None]
    frames = np.hstack([synthesize_chroma(seed)[0], np.concatenate(words)]).astype(np.float16)
    section_s = SECTION_FRAMES * HOP_S
    sections = [Section(n * section_s, (n + 1) * section_s, label) for n, label in enumerate(form)]
    features = Features(frames, 0.0, len(form) * section_s)
    return build_song(seed, features, [section for section in sections if section.label])


@pytest.fixture(scope="module")
def base():
    return build_seeded_network("whole_song", **OPTIONS).eval()


@pytest.fixture(scope="module")
def trained(base):
    network = build_network("vocal", SPEC, {**OPTIONS, "unlabelled_weight": 1})
    transfer_weights(base, network)
    config = {"epochs": 1, "steps_per_epoch": 30, "batch": 1, "learning_rate": 0.02}
    songs = [build_sung_song(seed) for seed in range(3)]
    build_trainer(network, songs, 24, **config).fit(lambda network: 0.0)
    return network


def test_fit_on_sung_time_labels_finds_voice_and_choruses_of_new_song(trained):
    form = ("chorus", None, None, "verse", "chorus", "verse", None, "chorus")
    curves = predict_curves(trained, build_sung_song(7, form).features(), 24)
    means = curves.values[:, 1:].reshape(len(form), SECTION_FRAMES, -1).mean(1)
    labels = [curves.classes[index] for index in means.argmax(1)]
    is_sung = [label in ("verse", "chorus", "bridge") for label in labels]
    assert is_sung == [label is not None for label in form]
    assert [label == "chorus" for label in labels] == [label == "chorus" for label in form]


def test_forward_without_voice_gives_curves_of_starting_model(base, trained):
    features = build_sung_song(7, (None,) * len(FORM)).features()
    expected = predict_curves(base, features._replace(frames=features.frames[:, :24]), 24)
    actual = predict_curves(trained, features, 24)
    np.testing.assert_allclose(actual.values, expected.values, atol=1e-5)


def test_forward_with_all_zero_embedding_gives_curves_of_starting_model(base, trained):
    network = copy.deepcopy(trained)
    network.detector.bias.data.fill_(100)  # so that it would detect a voice in any input
    features = build_sung_song(7).features()
    features.frames[:, 24:] = 0
    expected = predict_curves(base, features._replace(frames=features.frames[:, :24]), 24)
    actual = predict_curves(network, features, 24)
    np.testing.assert_allclose(actual.values, expected.values, atol=1e-5)


@pytest.mark.parametrize("device", DEVICES)
def test_forward_in_padded_batch_equals_song_alone(trained, device):
    network = Model.from_bytes(Model("vocal", trained, 24, {}).to_bytes(), "").network.to(device)
    frames = torch.tensor(np.stack([build_sung_song(n).features().frames for n in (7, 8)])).float()
    mask = torch.arange(frames.shape[1]) < torch.tensor([[frames.shape[1]], [500]])
    with torch.no_grad():
        batched = network((frames * mask[..., None]).to(device), mask.to(device)).cpu()
        expected = trained(frames[1:, :500], mask[1:, :500])
    torch.testing.assert_close(batched[1:, :500], expected, atol=1e-2, rtol=0)


@pytest.mark.parametrize("frame_count", [1, 20, 40])
def test_predict_with_short_clip_covers_its_duration(trained, frame_count):
    frames = build_sung_song(7).features().frames[100 : 100 + frame_count]
    model = Model("vocal", trained, 24, {"threshold": 0.5})
    curves, estimate = model.predict(Features(frames, 0.0, frame_count * HOP_S))
    assert np.isfinite(curves.values).all()
    assert estimate.annotation.span == (0, frame_count * HOP_S)


def test_build_network_without_encoder_names_the_features():
    with pytest.raises(InputError, match="takes chroma and one encoder"):
        build_network("vocal", SPECS["chroma"], {})
