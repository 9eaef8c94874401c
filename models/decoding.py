"""Decoding of a network's curves into sections."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from data_adapters.annotation import CLASSES, Annotation, Section

THRESHOLDS = (0.0, 0.02, 0.04, 0.07, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6)
EDGE_S = 1.0  # a peak this near the start or the end is that start or end


class Curves(NamedTuple):
    """A network's output for one recording.

    Attributes:
        values: (time, curves); by default the boundary curve and then one for each class.
        start_s: Time of the first frame, in seconds.
        hop_s: Seconds between frames.
        duration_s: Length of the recording, in seconds.
        classes: The network's classes, in the order of their curves.
    """

    values: np.ndarray
    start_s: float
    hop_s: float
    duration_s: float
    classes: tuple[str, ...] = CLASSES

    @property
    def times_s(self) -> np.ndarray:
        """(time,) seconds of each frame."""
        return self.start_s + self.hop_s * np.arange(len(self.values))


class Peaks(NamedTuple):
    """Boundary candidates: (peaks,) times in seconds, and (peaks,) strengths."""

    times_s: np.ndarray
    strengths: np.ndarray

    def select_above(self, threshold: float) -> "Peaks":
        """Return the peaks whose strength exceeds `threshold`."""
        keep = self.strengths > threshold
        return Peaks(self.times_s[keep], self.strengths[keep])


class Estimate(NamedTuple):
    """Sections that cover the recording with no gap, overlap or zero length."""

    sections: tuple[Section, ...]
    confidences: tuple[float, ...]  # for each section, from 0 to 1
    strengths: tuple[float, ...]  # for each boundary between two sections, from 0 to 1

    @property
    def annotation(self) -> Annotation:
        """The sections as an `Annotation`."""
        return Annotation.from_sections(self.sections)


def find_local_maxima(curves: Curves, radius_s: float, baseline: np.ndarray | float = 0.0) -> Peaks:
    """Find the first curve's maxima within `radius_s` seconds, with heights above `baseline`."""
    curve = curves.values[:, 0].astype(np.float64)
    radius = max(1, round(radius_s / curves.hop_s))
    padded = np.pad(curve, radius, constant_values=-np.inf)
    windows = np.lib.stride_tricks.sliding_window_view(padded, 2 * radius + 1)
    # argmax takes the first of equal values, so a plateau gives one peak.
    frames = np.flatnonzero(windows.argmax(1) == radius)
    frames = frames[(frames > 0) & (frames < len(curve) - 1)]
    before, peak, after = curve[frames - 1], curve[frames], curve[frames + 1]
    # A parabola through the three frames locates the peak between frames.
    offsets = 0.5 * (before - after) / (before - 2 * peak + after)
    times_s = curves.start_s + curves.hop_s * (frames + offsets)
    inner = (times_s > EDGE_S) & (times_s < curves.duration_s - EDGE_S)
    return Peaks(times_s[inner], (curve - baseline)[frames][inner])


def pick_ullrich_peaks(curves: Curves) -> Peaks:
    """Find maxima within 6 s, and subtract the mean of the 12 s before and the 6 s after."""
    frames = np.arange(len(curves.values))
    first = (frames - round(12 / curves.hop_s)).clip(min=0)
    last = (frames + round(6 / curves.hop_s) + 1).clip(max=len(frames))
    sums = np.concatenate([[0], np.cumsum(curves.values[:, 0], dtype=np.float64)])
    return find_local_maxima(curves, 6.0, (sums[last] - sums[first]) / (last - first))


def compute_segment_means(curves: Curves, peaks: Peaks) -> np.ndarray:
    """Return (segments, curves): each curve's mean between one peak and the next."""
    starts = np.searchsorted(curves.times_s, peaks.times_s).clip(max=len(curves.values) - 1)
    edges = [0, *starts, len(curves.values)]
    return np.array([curves.values[a : max(b, a + 1)].mean(0) for a, b in pairwise(edges)])


def build_estimate(
    duration_s: float, peaks: Peaks, probabilities: np.ndarray, classes: Sequence[str] = CLASSES
) -> Estimate:
    """Give each segment its most probable class in `probabilities` (segments, `classes`)."""
    edges_s = pairwise([0.0, *peaks.times_s.tolist(), duration_s])
    labels = [classes[index] for index in probabilities.argmax(1)]
    return Estimate(
        tuple(Section(a, b, label) for (a, b), label in zip(edges_s, labels, strict=True)),
        tuple(probabilities.max(1).tolist()),
        tuple(peaks.strengths.clip(0, 1).tolist()),
    )


def label_segments(curves: Curves, peaks: Peaks) -> Estimate:
    """Cut at the peaks, and give each segment the class with the highest mean probability."""
    probabilities = compute_segment_means(curves, peaks)[:, 1:]
    return build_estimate(curves.duration_s, peaks, probabilities, curves.classes)
