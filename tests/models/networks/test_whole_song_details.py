"""The auxiliary targets and loss of `whole_song`, on synthetic chroma."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from data_adapters.annotation import NO_CHORD, Details
from models.features.spec import Features
from models.networks.whole_song.details import OUTPUT_SIZE, compute_detail_loss
from models.targets import build_targets
from tests.models.builders import (
    DEVICES,
    HOP_S,
    build_seeded_network,
    build_song,
    build_trainer,
    synthesize_chroma,
)

TERMS = ("phrase", "bar", "voice", "chord", "letter")


def build_detailed_song():
    chroma, annotation = synthesize_chroma()
    details = Details(
        tuple((s.start_s, s.label[0].upper(), s.label == "verse") for s in annotation.sections),
        tuple(np.arange(0, annotation.span.end_s, 8 * HOP_S)),
        tuple((s.start_s, len(s.label)) for s in annotation.sections),
    )
    features = Features(chroma.half().numpy(), 0.0, annotation.span.end_s)
    song = build_song(0, features, annotation.sections)
    return song._replace(annotations=(replace(annotation, details=details),))


def test_build_targets_with_details_samples_them_and_leaves_others_unknown():
    _, annotation = synthesize_chroma()
    details = Details(((1, "A", False), (5, "B", True)), (1, 3, 5), ((1, 0), (4, 7)))
    times_s = np.array([[0.5, 4.25, 5.0, np.nan]] * 2)
    annotations = [replace(annotation, details=details), annotation]
    known, unknown = build_targets(annotations, times_s, with_details=True).details
    expected = [[0.5, 0.5, 0, NO_CHORD, 0], [0.75, 0.75, 0, 7, ord("A")], [0, 0, 1, 7, ord("B")]]
    assert known[:3].tolist() == expected
    assert known[3].isnan().all()
    assert unknown.isnan().all()


def test_compute_detail_loss_without_known_details_is_zero():
    outputs = torch.randn(2, 40, OUTPUT_SIZE, generator=torch.Generator().manual_seed(0))
    terms = compute_detail_loss(outputs, torch.full((2, 40, 5), torch.nan))
    assert {name: (t.total, t.count) for name, t in terms.items()} == dict.fromkeys(TERMS, (0, 0))


@pytest.mark.parametrize("device", DEVICES)
def test_fit_with_details_lowers_each_auxiliary_loss(device):
    options = {"width": 16, "stacks": 1, "members": 1, "rearrange": False, "details": True}
    network = build_seeded_network("whole_song", **options).to(device)
    config = {"epochs": 1, "steps_per_epoch": 30, "batch": 1, "learning_rate": 0.01}
    (trainer := build_trainer(network, [build_detailed_song()], 24, **config)).fit(lambda _: 0.0)
    ratios = {n: trainer.log[-1][f"loss/{n}"] / trainer.log[0][f"loss/{n}"] for n in TERMS}
    assert max(ratios.values()) < 0.8, ratios
