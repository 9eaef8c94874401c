"""Networks on embeddings and on lists of features."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from data_adapters.annotation import Section
from models.features.spec import SPECS, Features, combine_specs
from models.inference.model import Model, build_network
from models.networks.whole_song.added_features import describe_repetition
from models.networks.whole_song.sequences import SequenceLayout
from tests.models.builders import (
    EMBEDDING_SPEC,
    SMALL_OPTIONS,
    build_song,
    build_trainer,
    predict_sections,
)

OTHER_EMBEDDING = replace(EMBEDDING_SPEC, source="other.v2", rate_hz=10, bins=3)
LISTS = {
    "alone": EMBEDDING_SPEC,
    "after_chroma": combine_specs([SPECS["chroma"], EMBEDDING_SPEC]),
    "after_embedding": combine_specs([OTHER_EMBEDDING, EMBEDDING_SPEC]),
}


def build_small(name, spec):
    torch.manual_seed(0)
    options = {"members": 1, "stacks": 1, "tempos": [1]} if name == "whole_song" else {}
    options |= {"front_end": {"channels": [4, 8]}, **SMALL_OPTIONS[name]}
    return build_network(name, spec, options)


def build_embedded_song(spec, seed):
    """Return 60 s of noise. Only the last part, far from zero, shows which 20 s are the chorus."""
    rng, start_s = np.random.default_rng(seed), 20 * (seed % 3)
    times_s = np.arange(0, 60, spec.hop_s)
    frames = rng.random((len(times_s), spec.bins))
    frames[:, spec.parts[-1].columns] += 100 + 2 * (abs(times_s - start_s - 10) < 10)[:, None]
    sections = [Section(t, t + 20, "chorus" if t == start_s else "verse") for t in (0, 20, 40)]
    return build_song(seed, Features(frames.astype(np.float16), 0.0, 60.0), sections)


@pytest.mark.parametrize("features", LISTS)
@pytest.mark.parametrize("name", ["spectnt", "cnn", "whole_song"])
def test_trained_model_file_with_embedding_locates_chorus_in_new_song(name, features):
    spec = LISTS[features]
    network, songs = build_small(name, spec), [build_embedded_song(spec, n) for n in range(3)]
    config = {"epochs": 1, "steps_per_epoch": 25, "batch": 1 if network.whole_song else 4}
    build_trainer(network, songs, 24.0, learning_rate=0.01, **config).fit(lambda network: 0.0)
    model = Model.from_bytes(Model(name, network, 24.0, {"threshold": 0.5}).to_bytes(), "test")
    curves, _ = model.predict(build_embedded_song(spec, 4).features())
    is_chorus = curves.values[:, 3] > curves.values[:, 2]
    assert (is_chorus == (abs(curves.times_s - 30) < 10)).mean() > 0.85


@pytest.mark.parametrize("kinds", [("stft", "chroma"), ("mel", "stft")])
@pytest.mark.parametrize("name", ["cnn", "whole_song"])
def test_predict_with_two_spectral_parts_covers_the_song(name, kinds):
    spec = combine_specs([SPECS[kind] for kind in kinds])
    frames = np.random.default_rng(0).random((round(20 / spec.hop_s), spec.bins), np.float32)
    features = Features(frames.astype(np.float16), 0.0, 20.0)
    estimate = predict_sections(build_small(name, spec), features, threshold=0.5)
    assert estimate.annotation.span == (0, 20)
    assert np.isfinite(estimate.confidences).all()


@pytest.mark.parametrize("features", LISTS)
def test_whole_song_with_embedding_is_invariant_to_padding(features):
    network = build_small("whole_song", LISTS[features]).eval()
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    frames = torch.rand(2, 160 * network.stride, network.spec.bins)
    mask = torch.arange(160) < torch.tensor([[160], [101]])
    with torch.no_grad(), pytest.MonkeyPatch.context() as patch:
        alone = network(frames[1:, : 101 * network.stride], mask[1:, :101])
        patch.setattr("models.networks.whole_song.network.CPU_PASS_SEQUENCES", 2)
        torch.testing.assert_close(network(frames, mask)[1:, :101], alone, atol=1e-3, rtol=0)


def test_describe_repetition_with_shared_timbre_marks_only_repeated_frames():
    x = torch.randn(1, 400, 1024, generator=torch.Generator().manual_seed(0))
    x[:, 300:] = x[:, 100:200]
    x[:, :100] += 3 * x[0, 0]  # the first and the third section share a constant
    x[:, 200:300] += 3 * x[0, 0] / 4
    best_match = describe_repetition(x, SequenceLayout([400], torch.tensor([[400]])))[0, :, 0]
    first, repeated, third = best_match[[12, 37, 62]]
    assert repeated > 1.9  # 3 * cosine - 1
    assert max(first, third) < -0.4


def test_whole_song_with_one_front_end_key_keeps_its_own_channels():
    network = build_network("whole_song", SPECS["mel"], {"front_end": {"augment": False}})
    assert network.options.front_end.channels == (8, 16, 32)
