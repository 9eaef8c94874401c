import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from mir_eval import segment, util

from data_adapters.annotation import CLASSES, Annotation, Section, Span
from models.metrics import METRICS, build_one_segment_baseline, pad_estimate, score_estimate


def build_annotation(*times_and_labels):
    """Build an annotation from alternating times in seconds and labels. None marks a gap."""
    rows = zip(pairwise(times_and_labels[::2]), times_and_labels[1::2], strict=True)
    return Annotation.from_sections(Section(*span, label) for span, label in rows if label)


def draw_annotation(rng):
    edges_s = [0.0, *np.unique(rng.integers(1, 360, 9) / 4).tolist(), 90.0]
    labels = rng.choice(CLASSES[:4], len(edges_s) - 1).tolist()
    return Annotation.from_sections(
        Section(*span, label) for span, label in zip(pairwise(edges_s), labels, strict=True)
    )


REFERENCE = build_annotation(0, "intro", 10, "verse", 30, "chorus", 45, "chorus", 60, "outro", 70)
PERFECT_SCORES = dict.fromkeys(METRICS, 1.0)


@pytest.mark.parametrize("seed", range(8))
def test_score_estimate_with_random_annotations_equals_mir_eval(seed):
    rng = np.random.default_rng(seed)
    pair = draw_annotation(rng), draw_annotation(rng)
    reference_s, estimate_s = (np.array([s[:2] for s in side.sections]) for side in pair)
    reference_labels, estimate_labels = ([s.label for s in side.sections] for side in pair)
    frames = [
        util.intervals_to_samples(*side, sample_size=0.1)[1]
        for side in ((reference_s, reference_labels), (estimate_s, estimate_labels))
    ]
    reference_chorus, estimate_chorus = (
        [label == "chorus" for label in side] for side in (reference_labels, estimate_labels)
    )
    expected = {
        "HR.5F": segment.detection(reference_s, estimate_s, 0.5)[2],
        "HR3F": segment.detection(reference_s, estimate_s, 3)[2],
        "HR.5F-trim": segment.detection(reference_s, estimate_s, 0.5, trim=True)[2],
        "HR3F-trim": segment.detection(reference_s, estimate_s, 3, trim=True)[2],
        "ACC": np.mean(np.array(frames[0]) == np.array(frames[1])),
        "PWF": segment.pairwise(
            reference_s, reference_labels, estimate_s, estimate_labels, frame_size=0.1
        )[2],
        "Sf": segment.nce(
            reference_s, reference_labels, estimate_s, estimate_labels, frame_size=0.1
        )[2],
        "CF1": segment.pairwise(
            reference_s, reference_chorus, estimate_s, estimate_chorus, frame_size=0.1
        )[2],
    }
    assert score_estimate(pair[:1], pair[1], list(expected)) == pytest.approx(expected, abs=1e-12)


def test_pairwise_f_with_three_hour_song_returns_expected_score():
    halves = build_annotation(0, "verse", 5400, "chorus", 10800)
    assert score_estimate([halves], build_one_segment_baseline(10800), ["PWF"])[
        "PWF"
    ] == pytest.approx(2 / 3, abs=1e-4)


@pytest.mark.parametrize(
    "estimate",
    [
        REFERENCE,
        build_annotation(0, "intro", 10, "verse", 30, "chorus", 45, "chorus", 60, "outro", 62),
        build_annotation(
            4, "intro", 10, "verse", 30, "chorus", 45, "chorus", 60, "outro", 70, "chorus", 90
        ),
    ],
)
def test_score_estimate_with_other_span_trims_or_extends_to_reference(estimate):
    assert score_estimate([REFERENCE], estimate) == pytest.approx(PERFECT_SCORES)


def test_score_estimate_with_gap_in_reference_ignores_the_gap():
    reference = build_annotation(10, "verse", 30, "chorus", 40, None, 60, "outro", 70)
    estimate = build_annotation(
        0, "chorus", 5, "verse", 30, "chorus", 40, "chorus", 50, "bridge", 60, "outro", 70
    )
    assert score_estimate([reference], estimate) == pytest.approx(PERFECT_SCORES)
    # The edges of the gap are boundaries, which one segment misses.
    assert score_estimate([reference], build_one_segment_baseline(70))["HR.5F"] == pytest.approx(
        2 * 2 / (5 + 2)
    )
    assert score_estimate([reference], build_one_segment_baseline(70))["ACC"] == 0.5


def test_accuracy_with_gap_in_estimate_counts_it_as_incorrect():
    estimate = build_annotation(0, "intro", 10, None, 30, "chorus", 60, "outro", 70)
    assert score_estimate([REFERENCE], estimate, ["ACC"]) == {"ACC": pytest.approx(5 / 7)}


def test_score_estimate_with_boundaries_only_defines_only_hit_rates():
    unlabelled = Annotation.from_boundaries(REFERENCE.boundaries_s)
    for scores in score_estimate([unlabelled], REFERENCE), score_estimate([REFERENCE], unlabelled):
        defined = {name: value for name, value in scores.items() if not math.isnan(value)}
        assert defined == {name: 1 for name in METRICS if name.startswith("HR")}


def test_chorus_hit_rate_with_other_boundaries_counts_only_chorus_edges():
    estimate = build_annotation(0, "chorus", 5, "verse", 30.4, "chorus", 70)
    assert score_estimate([REFERENCE], estimate)["CHR.5F"] == 0.5
    assert score_estimate([REFERENCE], build_one_segment_baseline(70))["CHR.5F"] == 0
    assert math.isnan(score_estimate([build_one_segment_baseline(70)], estimate)["CHR.5F"])


def test_score_estimate_with_two_references_averages_defined_values():
    scores = score_estimate(
        [REFERENCE, build_one_segment_baseline(70)], REFERENCE, ["ACC", "CHR.5F"]
    )
    assert scores == pytest.approx({"ACC": (1 + 2 / 7) / 2, "CHR.5F": 1})


def remove_classes(annotation):
    return replace(annotation, sections=(), unclassified=annotation.sections)


@pytest.mark.parametrize("has_classes", [True, False])
@pytest.mark.parametrize(("start_s", "end_s"), [(0, 61), (0, 69), (4, 70), (2, 66), (0, 80)])
def test_pad_estimate_with_other_span_equals_mir_eval(start_s, end_s, has_classes):
    estimate = build_annotation(start_s, "intro", 11, "verse", 30, "chorus", 60, "verse", end_s)
    expected = segment.evaluate(
        *(
            column
            for side in (REFERENCE.sections, estimate.sections)
            for column in (np.array([s[:2] for s in side]), [s.label for s in side])
        )
    )
    pair = [side if has_classes else remove_classes(side) for side in (REFERENCE, estimate)]
    scores = score_estimate(pair[:1], pad_estimate(pair[1], REFERENCE.span))
    assert [scores[name] for name in ("HR.5F", "HR3F", "PWF", "Sf")] == pytest.approx(
        [
            expected[name]
            for name in ("F-measure@0.5", "F-measure@3.0", "Pairwise F-measure", "NCE F-measure")
        ]
    )
    assert math.isnan(scores["ACC"]) != has_classes


def test_pad_estimate_with_shortfall_of_half_a_second_adds_nothing():
    assert pad_estimate(REFERENCE, Span(0, 70.5)) == REFERENCE
