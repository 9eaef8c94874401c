"""Scores of an estimate against references, computed with mir_eval.

Only what the reference annotates is scored, so the estimate is cut to the reference's span. The
metrics assume that an estimate covers its recording, and extend its first and last sections to
labels beyond it. Pass an estimate that may be shorter, such as a file, through `pad_estimate`.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import mir_eval
import numpy as np

from data_adapters.annotation import Annotation, Section, Span
from data_adapters.errors import InputError

FRAME_S = 0.1
MIN_LABELLED_S = 1.0
CHORUS_METRICS = ("CHR.5F", "CF1")  # undefined for classes without a chorus
MAX_LENGTH_RATIO = 2.0
MAX_PARTIAL_OPENING_S = 120.0  # longer continuous labels from the start count as a whole song
MAX_STRETCH_S = 0.5  # an estimate that is shorter by up to this duration has a rounding error


class LabelledIntervals(NamedTuple):
    """The reference's labelled time, concatenated from 0 and cut wherever either label changes.

    Attributes:
        intervals_s: (intervals, 2) start and end in seconds.
        reference: The reference's class in each interval.
        estimate: The estimate's class in each interval.
    """

    intervals_s: np.ndarray
    reference: list[str]
    estimate: list[str]


def compute_hit_rate(
    reference: Annotation, estimate: Annotation, window_s: float, trim: bool = False
) -> float:
    """Return the boundary F-measure within `window_s` seconds; `trim` excludes start and end."""
    estimated_s = [
        time_s
        for time_s in _select_inner_times(estimate.boundaries_s, *estimate.span)
        # A boundary further than `window_s` into a gap of the reference is not scored.
        if any(a - window_s <= time_s <= b + window_s for a, b in reference.boundary_spans)
    ]
    return _compute_detection_f(reference, reference.boundaries_s, estimated_s, window_s, trim)


def compute_chorus_hit_rate(reference: Annotation, estimate: Annotation) -> float:
    """Return the hit rate at 0.5 s of the boundaries between chorus and non-chorus."""
    reference_s = _find_chorus_edges_s(reference)
    if not reference_s or not estimate.sections:
        return math.nan
    estimated_s = [
        time_s
        for time_s in _find_chorus_edges_s(estimate)
        if any(a.start_s < time_s <= a.end_s for a in reference.sections)
    ]
    return _compute_detection_f(reference, reference_s, estimated_s, 0.5, trim=True)


def compute_accuracy(intervals: LabelledIntervals) -> float:
    """Return the fraction of 0.1 s frames with the correct class."""
    is_correct = [a == b for a, b in zip(intervals.reference, intervals.estimate, strict=True)]
    frames = _sample_frames(intervals, is_correct)
    return sum(frames) / len(frames)


def compute_pairwise_f(intervals: LabelledIntervals) -> float:
    """Return the F-measure of frame pairs that share a class, as `mir_eval.segment.pairwise`.

    That function lists every pair, which takes most of the scoring time, and 15 GB for two hours.
    """
    from sklearn.metrics.cluster import pair_confusion_matrix  # slow to import

    labellings = (
        _sample_frames(intervals, mir_eval.util.index_labels(labels)[0]) for labels in intervals[1:]
    )
    pairs = pair_confusion_matrix(*map(np.array, labellings))
    return 2 * pairs[1, 1] / (pairs[1].sum() + pairs[:, 1].sum())


def compute_entropy_f(intervals: LabelledIntervals) -> float:
    """Return the F-measure of the normalised conditional entropies."""
    intervals_s, reference, estimate = intervals
    return mir_eval.segment.nce(intervals_s, reference, intervals_s, estimate, FRAME_S)[2]


def compute_chorus_pairwise_f(intervals: LabelledIntervals) -> float:
    """Return the pairwise F-measure of chorus against all other classes."""
    reference, estimate = ([str(label == "chorus") for label in labels] for labels in intervals[1:])
    return compute_pairwise_f(LabelledIntervals(intervals.intervals_s, reference, estimate))


def _score_labels(
    metric: Callable[[LabelledIntervals], float], reference: Annotation, estimate: Annotation
) -> float:
    if not estimate.sections or sum(b - a for a, b, _ in reference.sections) < MIN_LABELLED_S:
        return math.nan
    return metric(_align_labels(reference.sections, estimate.sections))


def _score_clusters(
    metric: Callable[[LabelledIntervals], float], reference: Annotation, estimate: Annotation
) -> float:
    """Apply a metric that only compares labels within one annotation, so that letters count."""
    reference, estimate = (
        replace(annotation, sections=tuple(sorted(annotation.sections + annotation.unclassified)))
        for annotation in (reference, estimate)
    )
    return _score_labels(metric, reference, estimate)


METRICS: dict[str, Callable[[Annotation, Annotation], float]] = {
    "HR.5F": partial(compute_hit_rate, window_s=0.5),
    "HR3F": partial(compute_hit_rate, window_s=3.0),
    "HR.5F-trim": partial(compute_hit_rate, window_s=0.5, trim=True),
    "HR3F-trim": partial(compute_hit_rate, window_s=3.0, trim=True),
    "ACC": partial(_score_labels, compute_accuracy),
    "PWF": partial(_score_clusters, compute_pairwise_f),
    "Sf": partial(_score_clusters, compute_entropy_f),
    "CHR.5F": compute_chorus_hit_rate,
    "CF1": partial(_score_labels, compute_chorus_pairwise_f),
}


def select_defined_metrics(names: Iterable[str], classes: Sequence[str]) -> list[str]:
    """Return `names`, without the chorus metrics if `classes` has no chorus."""
    return [name for name in names if "chorus" in classes or name not in CHORUS_METRICS]


def score_estimate(
    references: Sequence[Annotation], estimate: Annotation, names: Sequence[str] | None = None
) -> dict[str, float]:
    """Return one song's metrics by name, each as the mean over `references`.

    `names` selects from `METRICS`; None selects all. An undefined metric is NaN.
    """
    return {
        name: compute_nan_mean(METRICS[name](reference, estimate) for reference in references)
        for name in (METRICS if names is None else names)
    }


def pad_estimate(estimate: Annotation, span: Span) -> Annotation:
    """Add an interval at each end where `estimate` lacks more than `MAX_STRETCH_S` of `span`.

    As in `mir_eval.segment.evaluate`, each added interval has a label of its own, and makes the
    estimate's start or end an inner boundary.
    """
    start_s, end_s = estimate.span
    candidates = Section(span.start_s, start_s, "__T_MIN"), Section(end_s, span.end_s, "__T_MAX")
    padding = tuple(s for s in candidates if s.end_s - s.start_s > MAX_STRETCH_S + 1e-9)
    # An estimate without classes or labels keeps none, so that its metrics stay undefined.
    labelled_padding = padding if estimate.unclassified and not estimate.sections else ()
    return Annotation(
        tuple(sorted(estimate.sections + padding)) if estimate.sections else (),
        tuple(sorted({*estimate.boundaries_s, *(time_s for s in padding for time_s in s[:2])})),
        tuple(sorted((*estimate.boundary_spans, *(Span(*s[:2]) for s in padding)))),
        tuple(sorted(estimate.unclassified + labelled_padding)),
    )


def check_lengths(
    reference: Annotation, estimate: Annotation, reference_name: str, estimate_name: str
) -> None:
    """Reject lengths that differ by over `MAX_LENGTH_RATIO`, unless `reference` may be partial.

    Raises:
        InputError: The lengths differ that much. The message gives both, with the two names.
    """
    reference_s, estimate_s = reference.span.end_s, estimate.span.end_s
    if reference_s > MAX_LENGTH_RATIO * estimate_s or (
        estimate_s > MAX_LENGTH_RATIO * reference_s and not _can_be_partial(reference)
    ):
        raise InputError(
            f"{estimate_name} ends at {estimate_s:.1f} s, but {reference_name} at "
            f"{reference_s:.1f} s. Check that both are of one recording, and in seconds."
        )


def _can_be_partial(reference: Annotation) -> bool:
    """Return whether `reference` is plausible as the labels of a part of a much longer song."""
    (start_s, end_s), interval_count = reference.span, len(reference.boundaries_s) - 1
    if end_s < 3 * interval_count:  # sections this short are in another unit
        return False
    has_ending = any(
        s.label in ("outro", "silence") and s.end_s == end_s for s in reference.sections
    )
    is_continuous = start_s < 5 and len(reference.boundary_spans) == 1 and interval_count > 2
    return not (is_continuous and (has_ending or end_s > MAX_PARTIAL_OPENING_S))


def compute_nan_mean(values: Iterable[float]) -> float:
    """Return the mean of the values that are not NaN, or NaN if there are none."""
    known = [value for value in values if not math.isnan(value)]
    return math.fsum(known) / len(known) if known else math.nan


def build_one_segment_baseline(duration_s: float, label: str = "verse") -> Annotation:
    """Return the trivial baseline: one section of `duration_s` seconds with `label`."""
    return Annotation.from_sections([Section(0.0, duration_s, label)])


def _select_inner_times(times_s: Iterable[float], start_s: float, end_s: float) -> list[float]:
    return [time_s for time_s in times_s if start_s < time_s < end_s]


def _compute_detection_f(
    reference: Annotation,
    reference_s: Sequence[float],
    estimated_s: Sequence[float],
    window_s: float,
    trim: bool,
) -> float:
    start_s, end_s = reference.span
    expected, estimated = (
        np.array(list(pairwise([start_s, *_select_inner_times(times_s, start_s, end_s), end_s])))
        for times_s in (reference_s, estimated_s)
    )
    if trim and min(len(expected), len(estimated)) == 1:
        return 0.0  # as in mir_eval, without its warning
    return mir_eval.segment.detection(expected, estimated, window=window_s, trim=trim)[2]


def _find_chorus_edges_s(annotation: Annotation) -> list[float]:
    return [
        b.start_s
        for a, b in pairwise(annotation.sections)
        if a.end_s == b.start_s and (a.label == "chorus") != (b.label == "chorus")
    ]


def _align_labels(reference: Sequence[Section], estimate: Sequence[Section]) -> LabelledIntervals:
    cuts_s: list[float] = []
    labels = [estimate[0].label]  # labels[i] holds from cuts_s[i - 1] to cuts_s[i]
    for before, after in pairwise(estimate):
        if before.end_s < after.start_s:
            cuts_s.append(before.end_s)
            labels.append("unlabelled")
        cuts_s.append(after.start_s)
        labels.append(after.label)

    edges_s, expected, estimated = [0.0], [], []
    skipped_s = previous_end_s = 0.0
    for start_s, end_s, label in reference:
        skipped_s += start_s - previous_end_s
        previous_end_s = end_s
        first, last = bisect_right(cuts_s, start_s), bisect_right(cuts_s, end_s)
        for index, edge_s in enumerate([*cuts_s[first:last], end_s], first):
            if edge_s - skipped_s > edges_s[-1]:
                edges_s.append(edge_s - skipped_s)
                expected.append(label)
                estimated.append(labels[index])
    return LabelledIntervals(np.array(list(pairwise(edges_s))), expected, estimated)


def _sample_frames(intervals: LabelledIntervals, values: list) -> list:
    return mir_eval.util.intervals_to_samples(intervals.intervals_s, values, sample_size=FRAME_S)[1]
