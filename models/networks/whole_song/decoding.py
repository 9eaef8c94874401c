"""The selection of boundaries from the whole-song network's curves."""

import numpy as np

from models.decoding import EDGE_S, Curves, Peaks, find_local_maxima

MIN_PEAK_STRENGTH = 0.02
MAX_PEAKS_PER_SECTION = 200  # keeps the search linear in the number of peaks
LABEL_REWARD = 0.25  # for each correctly labeled second; a certain boundary scores 1
SHORT_S, SHORT_COST = 14.0, 0.4
LONG_S, LONG_COST = 30.0, 0.3


def find_boundary_peaks(curves: Curves, radius_s: float) -> Peaks:
    """Return the boundary curve's local maxima within `radius_s` seconds.

    The curve is smoothed first, since one boundary's probability may be split between two frames.
    """
    smoothed = np.convolve(curves.values[:, 0], [0.25, 0.5, 0.25])[1:-1, None]
    return find_local_maxima(curves._replace(values=smoothed), radius_s).select_above(
        MIN_PEAK_STRENGTH
    )


def select_peaks_jointly(curves: Curves, peaks: Peaks, threshold: float) -> Peaks:
    """Return the subset of `peaks` with the highest total score, by dynamic programming.

    A boundary scores its strength minus `threshold`. A section scores the expected number of
    seconds that its best label gets correct, minus a cost for an unusual length unless it is
    silence.
    """
    edges_s = np.r_[0, peaks.times_s, curves.duration_s]
    gains = np.r_[0, peaks.strengths - threshold, 0]
    sums = np.pad(curves.values[:, 1:].cumsum(0, dtype=np.float64), ((1, 0), (0, 0)))
    seconds = curves.hop_s * sums[np.searchsorted(curves.times_s, edges_s)]
    is_music = np.array(curves.classes) != "silence"
    best, previous = np.zeros(len(edges_s)), np.zeros(len(edges_s), int)
    for end in range(1, len(edges_s)):
        starts = np.arange(max(0, end - MAX_PEAKS_PER_SECTION), end)
        correct_s, length_s = seconds[end] - seconds[starts], edges_s[end] - edges_s[starts]
        cost = np.maximum(
            SHORT_COST * (1 - length_s / SHORT_S), LONG_COST * (length_s / LONG_S - 1)
        )
        cost = cost.clip(min=0) * is_music[correct_s.argmax(1)]
        scores = best[starts] + LABEL_REWARD * correct_s.max(1) - cost
        best[end], previous[end] = scores.max() + gains[end], starts[scores.argmax()]
    is_selected, edge = np.zeros(len(peaks.times_s), bool), previous[-1]
    while edge:
        is_selected[edge - 1], edge = True, previous[edge]
    return Peaks(peaks.times_s[is_selected], peaks.strengths[is_selected])


def add_opening_silence(curves: Curves, peaks: Peaks) -> Peaks:
    """Return `peaks` with the end of an initial silence too short for the boundary curve."""
    if "silence" not in curves.classes:
        return peaks
    silence = curves.values[:, 1 + curves.classes.index("silence")]
    silent_frames = int(np.argmax(silence < 0.5))
    end_s = curves.start_s + (silent_frames - 0.5) * curves.hop_s
    next_s = peaks.times_s.min(initial=curves.duration_s)
    if not silent_frames or not 0 < end_s < min(2 * EDGE_S, next_s - EDGE_S):
        return peaks
    return Peaks(
        np.r_[end_s, peaks.times_s], np.r_[silence[:silent_frames].mean(), peaks.strengths]
    )
