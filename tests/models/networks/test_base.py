"""The contract of `Network`, which every registered network fulfils for all kinds of features."""

from itertools import pairwise

import numpy as np
import pytest
import torch

from data_adapters.annotation import CLASSES, Annotation
from models import metrics
from models.features.spec import SPECS
from models.inference.model import Model, build_network
from models.networks.registry import NETWORKS
from models.training.selection import select_setting
from tests.models.builders import (
    PATTERNED_FORM,
    build_constant_features,
    build_loader,
    build_patterned_song,
    build_tiny_network,
)

SINGLE_FEATURE_NETWORKS = [name for name in NETWORKS if name != "vocal"]


def convert_to_excerpt(song, index=1):
    section = song.annotations[0].sections[index]
    return song._replace(annotations=(Annotation.from_sections([section]),), excerpt=True)


def assert_covers_duration(estimate, duration_s):
    sections = estimate.sections
    assert (sections[0].start_s, sections[-1].end_s) == (0, duration_s)
    assert all(a.end_s == b.start_s for a, b in pairwise(sections))
    assert all(start_s < end_s and label in CLASSES for start_s, end_s, label in sections)
    assert len(estimate.confidences) == len(estimate.strengths) + 1 == len(sections)
    assert all(0 <= value <= 1 for value in estimate.confidences + estimate.strengths)


@pytest.mark.parametrize("kind", SPECS)
@pytest.mark.parametrize("name", SINGLE_FEATURE_NETWORKS)
def test_loss_with_partial_labels_has_gradient_only_at_annotated_frames(name, kind):
    network, song = build_tiny_network(name, kind), build_patterned_song(kind, section_s=6.0)
    songs = [
        song,
        convert_to_excerpt(song),
        build_patterned_song(kind, PATTERNED_FORM[:2], section_s=5.0),
    ]
    batches = [build_loader(network, [s], 24.0).load_batch(0, range(2)) for s in songs]
    assert not batches[1].targets.label_mask.all()
    for batch in batches:
        outputs = network(batch.frames.float(), batch.mask)
        assert outputs.shape[:2] == batch.mask.shape
        assert outputs.isfinite().all()
        if not list(network.parameters()):
            continue
        outputs.retain_grad()
        terms = network.loss(outputs, batch.targets)
        sum(term.total for term in terms.values()).backward()
        annotated = batch.targets.label_mask | batch.targets.boundary_mask
        assert not outputs.grad[~annotated].any()
        gradients = [p.grad for p in network.parameters() if p.grad is not None]
        assert all(g.isfinite().all() for g in gradients)
        assert any(g.any() for g in gradients)

        # The trainer computes counts from zero outputs, and may split a batch at any index.
        zero_terms = network.loss(torch.zeros_like(outputs), batch.targets)
        halves = [
            network.loss(outputs[n : n + 1], batch.map_tensors(lambda x, n=n: x[n : n + 1]).targets)
            for n in range(2)
        ]
        for key, term in terms.items():
            torch.testing.assert_close(zero_terms[key].count, term.count)
            torch.testing.assert_close(sum(half[key].count for half in halves), term.count)
            torch.testing.assert_close(sum(half[key].total for half in halves), term.total)


@pytest.mark.parametrize("kind", SPECS)
@pytest.mark.parametrize("name", SINGLE_FEATURE_NETWORKS)
def test_predict_after_save_and_load_returns_same_estimate(name, kind, tmp_path):
    network, song = build_tiny_network(name, kind).eval(), build_patterned_song(kind, section_s=6.0)
    assert set(network.selection_metrics) <= set(network.metrics or metrics.METRICS)
    model = Model(name, network, 24.0, select_setting(network, [song], 24.0).setting)
    (tmp_path / "model").write_bytes(model.to_bytes())
    loaded = Model.load(tmp_path / "model")
    for features in (
        song.features(),
        build_constant_features(kind, 30, 0),
        build_constant_features(kind, 30, 1),
        build_constant_features(kind, 1, 1),
    ):
        curves, estimate = model.predict(features)
        assert np.isfinite(curves.values).all()
        assert_covers_duration(estimate, features.duration_s)
        assert loaded.predict(features)[1] == estimate


@pytest.mark.parametrize("name", ["spectnt", "cnn", "cnn_chorus"])
def test_build_network_with_boundary_weight_above_one_raises(name):
    with pytest.raises(ValueError, match="boundary_weight"):
        build_network(name, SPECS["chroma"], {"boundary_weight": 1.5})
