from itertools import combinations, pairwise

import numpy as np
import pytest
import torch

from data_adapters.annotation import Annotation, Section
from models.features.spec import SPECS
from models.inference.model import build_network
from models.losses import compute_ctl_loss
from models.targets import UNKNOWN, build_targets


def sum_alignment_probabilities(probabilities, tokens):
    frame_count = len(probabilities)
    return sum(
        np.prod([probabilities[a:b, t].prod() for t, (a, b) in zip(tokens, spans, strict=True)])
        for cuts in combinations(range(1, frame_count), len(tokens) - 1)
        if (spans := list(pairwise([0, *cuts, frame_count])))
    )


def compute_output_gradient(annotation, term):
    network = build_network("spectnt", SPECS["chroma"], {"blocks": 1})
    times_s = np.arange(0, 30, 0.2) + 0.1
    targets = build_targets([annotation], times_s[None])
    outputs = torch.randn(1, len(times_s), 8, generator=torch.Generator().manual_seed(0))
    network.loss(outputs.requires_grad_(), targets)[term].total.backward()
    return times_s, outputs.grad[0].abs().numpy()


@pytest.mark.parametrize("seed", range(8))
def test_ctl_loss_with_masked_frames_equals_sum_over_alignments(seed):
    rng = np.random.default_rng(seed)
    probabilities = rng.dirichlet(np.ones(7), (4, 9))
    mask = rng.random((4, 9)) < 0.8
    mask[:, [1, 3, 4, 7]] = True
    sequences = [list(rng.integers(7, size=length)) for length in (1, 2, 3, 4)]
    tokens = torch.tensor([[*s, *[UNKNOWN] * (4 - len(s))] for s in sequences])
    losses = compute_ctl_loss(torch.tensor(probabilities).log(), tokens, torch.tensor(mask))
    expected = [
        sum_alignment_probabilities(p[m], s)
        for p, m, s in zip(probabilities, mask, sequences, strict=True)
    ]
    np.testing.assert_allclose(losses, -np.log(expected), rtol=1e-9)


@pytest.mark.parametrize("term", ["function", "ctl"])
def test_function_loss_with_excerpt_has_no_gradient_at_unlabelled_frames(term):
    times_s, gradient = compute_output_gradient(
        Annotation.from_sections([Section(9, 21, "chorus")]), term
    )
    inside = (times_s > 9) & (times_s < 21)
    assert not gradient[~inside].any()
    assert gradient[inside, 1:].all()
    assert not gradient[:, 0].any()


def test_loss_with_boundary_only_annotation_has_only_boundary_gradient():
    annotation = Annotation.from_boundaries([0, 12, 30])
    assert compute_output_gradient(annotation, "boundary")[1][:, 0].all()
    assert not compute_output_gradient(annotation, "function")[1].any()
    assert not compute_output_gradient(annotation, "ctl")[1].any()
