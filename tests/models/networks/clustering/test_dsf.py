import numpy as np
import pytest

from models.features.spec import SPECS
from models.inference.curves import predict_curves
from models.networks.clustering import dsf
from tests.models.builders import (
    build_loader,
    build_patterned_song,
    build_tiny_network,
    train_network,
)


@pytest.mark.parametrize("kind", SPECS)
def test_dsf_with_blocks_and_padding_returns_same_embeddings(kind, monkeypatch):
    network = build_tiny_network("dsf", kind).eval()
    features = build_patterned_song(kind, section_s=8.0).features()
    expected = predict_curves(network, features, 24.0).values
    monkeypatch.setattr(dsf, "BLOCK_NODES", 20)
    padded = features._replace(frames=np.pad(features.frames, ((0, 200), (0, 0))))
    actual = predict_curves(network, padded, 24.0).values
    np.testing.assert_allclose(actual[: len(expected)], expected, atol=1e-4)


def test_dsf_with_transposed_song_returns_same_similarities():
    network, features = build_tiny_network("dsf").eval(), build_patterned_song().features()
    transposed_frames = np.roll(features.frames.reshape(-1, 2, 12), 5, 2).reshape(-1, 24)
    original, transposed = (
        predict_curves(network, f, 24.0).values
        for f in (features, features._replace(frames=transposed_frames))
    )
    assert not np.allclose(original, transposed, atol=1e-2)
    np.testing.assert_allclose(original @ original.T, transposed @ transposed.T, atol=1e-4)


def test_dsf_after_training_separates_classes_of_unseen_song():
    network, song = build_tiny_network("dsf"), build_patterned_song(seed=9)

    def compute_separation():
        batch = build_loader(network, [song], 24.0).load_batch(0, [0])
        [embeddings], [labels] = (
            network.eval()(batch.frames.float(), batch.mask),
            batch.targets.label,
        )
        similarities, same_class = embeddings @ embeddings.T, labels[:, None] == labels
        return similarities[same_class].mean() - similarities[~same_class].mean()

    initial_separation = compute_separation()
    train_network(network, [build_patterned_song(seed=seed) for seed in range(4)], 40)
    assert compute_separation() > initial_separation + 0.2
