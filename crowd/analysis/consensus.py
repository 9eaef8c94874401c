"""Consensus boundaries from listeners' marks, by the paper's method and by a weighted method.

In this module, `answers` is a table of accepted answers with `song`, `clip`, `start_s`, `end_s`,
`listener`, `musician` and `time_s` (seconds from the clip's start, or NaN for "no change").
"""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from crowd.records import TOLERANCE_S

SMOOTHING_STD_S = 0.5
PAPER_FRAME_RATE_HZ = 22050 / 512
PAPER_PEAK_RADIUS_S, PAPER_THRESHOLD = 0.5, 0.1
WEIGHTED_FRAME_RATE_HZ = 10
WEIGHTED_PEAK_RADIUS_S = 6.0
DEFAULT_THRESHOLD = 0.19  # fitted to the pilot, for studies with too few labelled songs
MIN_PEAK_HEIGHT = 0.03
SONG_EDGE_MARGIN_S = 1.0  # peaks this close to a song's start or end are discarded
MUSICIAN_WEIGHT = 3
RELIABILITY_GAIN, MAX_LOG_WEIGHT, PRIOR_ANSWER_COUNT = 10, 1.5, 3
WIDTH_RADIUS_S = 5.0  # marks within this distance of a boundary determine its width
MIN_STRONG_STRENGTH, MIN_GRADUAL_WIDTH_S = 0.5, 1.5
_PAPER_KERNEL = np.exp(  # a Gaussian truncated at 2 s on each side
    -0.5 * (np.arange(-86, 87) / (SMOOTHING_STD_S * PAPER_FRAME_RATE_HZ)) ** 2
)


class Peaks(NamedTuple):
    """Local maxima of a detection curve: times in seconds and heights, each of shape (peaks,)."""

    times_s: np.ndarray
    heights: np.ndarray

    def select_times(self, threshold: float) -> np.ndarray:
        """Return the times in seconds of the peaks that are higher than `threshold`."""
        return self.times_s[self.heights > threshold]


class SongAnswers(NamedTuple):
    """One song's accepted answers as arrays of shape (answers,), which are faster than a table.

    Attributes:
        start_s: Start of the answer's clip. All times are seconds from the song's start.
        end_s: End of the answer's clip.
        mark_s: The mark, or NaN for "no change".
        is_duplicate: The result of `find_duplicate_marks`.
        is_musician: Whether the listener is a musician.
        weight: The result of `compute_listener_weights`.
    """

    start_s: np.ndarray
    end_s: np.ndarray
    mark_s: np.ndarray
    is_duplicate: np.ndarray
    is_musician: np.ndarray
    weight: np.ndarray

    @property
    def group_masks(self) -> dict[str, np.ndarray]:
        """Boolean masks of shape (answers,) for the groups "musicians" and "others"."""
        return {"musicians": self.is_musician, "others": ~self.is_musician}

    def select_rows(self, selector: np.ndarray) -> Self:
        """Return the answers that a boolean mask or an index array selects."""
        return type(self)(*(column[selector] for column in self))


def group_answers_by_song(answers: pd.DataFrame) -> dict[str, SongAnswers]:
    """Add weights and duplicate flags to `answers`, and split them by song title."""
    answers = answers.assign(mark_s=answers["start_s"] + answers["time_s"])
    answers = answers.assign(
        is_duplicate=find_duplicate_marks(answers),
        is_musician=answers["musician"],
        weight=compute_listener_weights(answers),
    )
    arrays = SongAnswers(*(answers[name].to_numpy() for name in SongAnswers._fields))
    row_indices = answers.groupby("song").indices
    return {title: arrays.select_rows(indices) for title, indices in row_indices.items()}


def find_duplicate_marks(answers: pd.DataFrame) -> np.ndarray:
    """Flag one mark, at random, of each pair that a listener made for the same boundary.

    A pair is two marks in overlapping clips that are less than `TOLERANCE_S` apart. The random
    choice is a hash of the pair's times, so it depends on neither row order nor listener ids.

    Args:
        answers: Answers with the additional column `mark_s`, in seconds from the song's start.

    Returns:
        Boolean mask, shape (answers,).
    """
    song_indices = pd.factorize(answers["song"])[0]
    order = np.lexsort((answers["start_s"], answers["mark_s"], answers["listener"], song_indices))
    listeners, marks_s, starts_s, ends_s = (
        answers[name].to_numpy()[order] for name in ("listener", "mark_s", "start_s", "end_s")
    )
    pair_indices = np.flatnonzero(
        (np.diff(song_indices[order]) == 0)
        & (np.diff(listeners) == 0)
        & (np.diff(marks_s) < TOLERANCE_S)
        & (np.maximum(starts_s[1:], starts_s[:-1]) < np.minimum(ends_s[1:], ends_s[:-1]))
    )
    pair_sums_ms = np.round(1000 * (marks_s[pair_indices] + marks_s[pair_indices + 1]))
    offsets = (pd.util.hash_array(pair_sums_ms.astype(np.int64)) % 2).astype(int)
    is_duplicate = np.zeros(len(order), bool)
    is_duplicate[order[pair_indices + offsets]] = True
    return is_duplicate


def compute_listener_weights(answers: pd.DataFrame) -> np.ndarray:
    """Return the weight of each answer's listener, shape (answers,). No expert label is used.

    The weight increases with the listener's reliability: how much more similar their answers are
    to the other answers than the clip's mean answer is. A musician's weight is multiplied by
    `MUSICIAN_WEIGHT`.
    """
    clip_indices = pd.factorize(answers["clip"])[0]
    has_mark = answers["time_s"].notna().to_numpy()
    frames = (answers["time_s"].fillna(0).to_numpy() * WEIGHTED_FRAME_RATE_HZ).round().astype(int)
    densities = _smooth_marks(clip_indices, frames, has_mark.astype(float), std_s=1.0)
    no_change_counts = np.bincount(clip_indices, ~has_mark)
    similar_counts = (
        np.where(has_mark, densities[clip_indices, frames], no_change_counts[clip_indices]) - 1
    )
    other_counts = np.maximum(np.bincount(clip_indices)[clip_indices] - 1, 1)
    similarities = pd.Series(similar_counts / other_counts)
    residuals = similarities - similarities.groupby(clip_indices).transform("mean")
    by_listener = residuals.groupby(answers["listener"].to_numpy())
    reliabilities = by_listener.transform("sum") / (
        by_listener.transform("size") + PRIOR_ANSWER_COUNT
    )
    weights = np.exp((RELIABILITY_GAIN * reliabilities).clip(-MAX_LOG_WEIGHT, MAX_LOG_WEIGHT))
    return weights.to_numpy() * np.where(answers["musician"], MUSICIAN_WEIGHT, 1)


def compute_coverage(song_answers: SongAnswers, frame_rate_hz: float) -> np.ndarray:
    """Return the number of answers whose clip contains each frame, shape (frames,)."""
    frame_count = int(song_answers.end_s.max(initial=0) * frame_rate_hz) + 1
    start_counts, end_counts = (
        np.bincount((times_s * frame_rate_hz).astype(int), minlength=frame_count)
        for times_s in (song_answers.start_s, song_answers.end_s)
    )
    return (start_counts - end_counts).cumsum()


def compute_paper_curve(song_answers: SongAnswers) -> np.ndarray:
    """Compute the detection curve of the paper's Section 3.1. Marks in one frame count once.

    Returns:
        Shape (frames,) at `PAPER_FRAME_RATE_HZ`, scaled to a maximum of 1.
    """
    coverage = compute_coverage(song_answers, PAPER_FRAME_RATE_HZ)
    marks = song_answers.select_rows(~np.isnan(song_answers.mark_s) & ~song_answers.is_duplicate)
    # A mark at the end of a clip is assigned to that clip's last frame.
    last_frames = marks.end_s * PAPER_FRAME_RATE_HZ - 1
    frames = np.minimum(marks.mark_s * PAPER_FRAME_RATE_HZ, last_frames).astype(int)
    impulses = np.zeros(len(coverage))
    impulses[frames] = 1 / np.maximum(coverage[frames], 1)
    radius = len(_PAPER_KERNEL) // 2
    curve = np.convolve(impulses, _PAPER_KERNEL)[radius:-radius]
    return curve / (curve.max() or 1)


def compute_weighted_curve(song_answers: SongAnswers) -> np.ndarray:
    """Compute the weighted fraction of a clip's listeners who mark each frame.

    A listener marks only the strongest change in a clip, which masks its other changes. Each
    frame therefore takes the maximum over the clips that contain it.

    Returns:
        Shape (frames,) at `WEIGHTED_FRAME_RATE_HZ`.
    """
    starts_s, clip_indices = np.unique(song_answers.start_s, return_inverse=True)
    start_frames = (starts_s * WEIGHTED_FRAME_RATE_HZ).round().astype(int)
    padding = int(4 * SMOOTHING_STD_S * WEIGHTED_FRAME_RATE_HZ)
    has_mark = ~np.isnan(song_answers.mark_s)
    song_frames = (song_answers.mark_s * WEIGHTED_FRAME_RATE_HZ).round()
    frames = np.where(has_mark, song_frames - start_frames[clip_indices], 0).astype(int)
    densities = _smooth_marks(
        clip_indices, frames + padding, has_mark * song_answers.weight, SMOOTHING_STD_S, padding
    )
    clip_curves = densities / np.bincount(clip_indices, song_answers.weight)[:, None]
    frame_count = int(song_answers.end_s.max() * WEIGHTED_FRAME_RATE_HZ) + 1
    curve = np.zeros(frame_count + clip_curves.shape[1] + padding)
    for start_frame, clip_curve in zip(start_frames, clip_curves, strict=True):
        view = curve[start_frame : start_frame + len(clip_curve)]
        np.maximum(view, clip_curve, out=view)
    return curve[padding : padding + frame_count]


def find_paper_peaks(song_answers: SongAnswers) -> Peaks:
    """Return the peaks of `compute_paper_curve`."""
    return _pick_peaks(compute_paper_curve(song_answers), PAPER_FRAME_RATE_HZ, PAPER_PEAK_RADIUS_S)


def find_weighted_peaks(song_answers: SongAnswers) -> Peaks:
    """Return the peaks of `compute_weighted_curve`, except those at the song's start and end."""
    curve = compute_weighted_curve(song_answers)
    times_s, heights = _pick_peaks(curve, WEIGHTED_FRAME_RATE_HZ, WEIGHTED_PEAK_RADIUS_S)
    end_s = song_answers.end_s.max()
    is_interior = (times_s > SONG_EDGE_MARGIN_S) & (times_s < end_s - SONG_EDGE_MARGIN_S)
    return Peaks(times_s[is_interior], heights[is_interior])


def measure_boundaries(
    song_answers: SongAnswers, times_s: np.ndarray
) -> list[dict[str, float | str]]:
    """Measure the strength and width of each boundary from the unweighted marks.

    Args:
        song_answers: The song's answers.
        times_s: Shape (boundaries,). Boundary times in seconds.

    Returns:
        For each boundary: `time_s`; `strength`, the highest fraction of a clip's listeners who
        marked within `TOLERANCE_S`; `width_s`, the interquartile range in seconds of the marks
        within `WIDTH_RADIUS_S`; and their categories `salience` and `pace`.
    """
    clip_indices = np.unique(song_answers.start_s, return_inverse=True)[1]
    clip_sizes, order = np.bincount(clip_indices), np.argsort(song_answers.mark_s)
    marks_s, clip_indices = song_answers.mark_s[order], clip_indices[order]
    offsets_s = np.array([-WIDTH_RADIUS_S, -TOLERANCE_S, TOLERANCE_S, WIDTH_RADIUS_S])
    bounds = marks_s.searchsorted(times_s[:, None] + offsets_s)
    boundaries: list[dict[str, float | str]] = []
    for time_s, (start, hit_start, hit_stop, stop) in zip(times_s, bounds, strict=True):
        hit_counts = np.bincount(clip_indices[hit_start:hit_stop], minlength=len(clip_sizes))
        strength = (hit_counts / clip_sizes).max()
        ranks = np.arange(stop - start)
        lower_s, upper_s = np.interp(ranks[-1] * np.array([0.25, 0.75]), ranks, marks_s[start:stop])
        width_s = upper_s - lower_s
        boundaries.append(
            {
                "time_s": round(float(time_s), 2),
                "strength": round(float(strength), 3),
                "width_s": round(float(width_s), 2),
                "salience": "strong" if strength >= MIN_STRONG_STRENGTH else "weak",
                "pace": "gradual" if width_s >= MIN_GRADUAL_WIDTH_S else "sudden",
            }
        )
    return boundaries


def _smooth_marks(
    clip_indices: np.ndarray,
    frames: np.ndarray,
    weights: np.ndarray,
    std_s: float,
    padding: int = 0,
) -> np.ndarray:
    """Sum a Gaussian at each mark, whose height is the mark's weight. Shape (clips, frames)."""
    frame_count = frames.max() + padding + 1
    histogram = np.bincount(
        clip_indices * frame_count + frames, weights, (clip_indices.max() + 1) * frame_count
    )
    sigma = std_s * WEIGHTED_FRAME_RATE_HZ
    smoothed = gaussian_filter1d(histogram.reshape(-1, frame_count), sigma, mode="constant")
    return smoothed * sigma * np.sqrt(2 * np.pi)


def _pick_peaks(curve: np.ndarray, frame_rate_hz: float, radius_s: float) -> Peaks:
    radius = int(radius_s * frame_rate_hz)
    is_maximum = curve == maximum_filter1d(curve, 2 * radius + 1)
    frames = np.flatnonzero(is_maximum & (curve > MIN_PEAK_HEIGHT))
    frames = frames[np.diff(frames, prepend=-radius - 1) > radius]  # keep the first of tied maxima
    return Peaks(frames / frame_rate_hz, curve[frames])
