import numpy as np
import torch

from data_adapters.annotation import CLASSES, Annotation, Section
from models.targets import Targets, build_targets, collapse_labels


def test_collapse_labels_with_unknown_frames_skips_them_and_keeps_order():
    labels = torch.tensor([[-1, 1, 1, -1, 1, 2, 1], [-1] * 7])
    assert collapse_labels(labels, 3).tolist() == [[1, 2, 1], [-1, -1, -1]]


def test_build_targets_around_a_boundary_has_the_papers_widths():
    annotation = Annotation.from_sections([Section(0, 10, "verse"), Section(10, 20, "chorus")])
    times_s = np.array([[8.9, 9.5, 9.69, 9.71, 10.29, 10.31, np.nan]])
    targets = Targets(*(x[0] for x in build_targets([annotation], times_s)))
    assert targets.boundary_curve().tolist() == [0, 0, 0, 1, 1, 0, 0]
    chorus = targets.function_curves()[:, CLASSES.index("chorus")]
    np.testing.assert_allclose(chorus[[0, 1, 4]], [0, 0.5, 1], atol=1e-6)
    assert targets.label_mask.tolist() == targets.boundary_mask.tolist() == [True] * 6 + [False]
