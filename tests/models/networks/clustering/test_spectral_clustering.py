import numpy as np
import pytest

from data_adapters.annotation import Section
from models import metrics
from models.networks.clustering import spectral_clustering
from tests.models.builders import (
    build_constant_features,
    build_patterned_song,
    build_tiny_network,
    predict_sections,
)


def test_recurrence_affinity_with_repeated_passage_lies_on_its_diagonal():
    nodes = np.random.default_rng(0).random((120, 8))
    nodes[80:] = nodes[:40]
    affinity = spectral_clustering.compute_recurrence_affinity(
        nodes, spectral_clustering.ClusterOptions()
    )
    np.testing.assert_allclose(affinity, affinity.T)
    np.testing.assert_allclose(np.diag(affinity, 80)[2:-2], 1)
    assert np.diag(affinity, 80).sum() > 0.9 * np.triu(affinity).sum()


def test_decode_with_long_recording_limits_node_count(monkeypatch):
    node_counts, compute_affinity = [], spectral_clustering.compute_recurrence_affinity
    monkeypatch.setattr(spectral_clustering, "MAX_NODES", 300)
    monkeypatch.setattr(
        spectral_clustering,
        "compute_recurrence_affinity",
        lambda nodes, options: node_counts.append(len(nodes)) or compute_affinity(nodes, options),
    )
    song = build_patterned_song(section_s=90.0)
    estimate = predict_sections(build_tiny_network("scluster"), song.features(), clusters=3)
    assert 200 < node_counts[0] <= 300
    assert metrics.score_estimate(song.annotations, estimate.annotation)["PWF"] > 0.9


@pytest.mark.parametrize("name", ["scluster", "dsf"])
def test_decode_with_silent_song_returns_one_silence_section(name):
    estimate = predict_sections(
        build_tiny_network(name), build_constant_features("chroma", 60, 0), clusters=4
    )
    assert estimate.sections == (Section(0, 60, "silence"),)
