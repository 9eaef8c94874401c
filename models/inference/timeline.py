"""The network's input for each song of a recording, and its outputs on the recording's timeline."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from data_adapters.annotation import Section, Span
from data_adapters.files.audio import MAX_DURATION_S
from models.decoding import Curves, Estimate
from models.inference.songs import SongSpan

SILENCE = "silence"
# Every song gets the same silence around it, like that of a track on a CD.
LEAD_S, TAIL_S = 0.35, 2.0
MIN_SILENCE_S = 0.1  # a shorter silence, such as an MP3 encoder's delay, is no section
MIN_EDGE_SECTION_S = 1.0  # of music in a song's first or last section


class Placement(NamedTuple):
    """The position of a song in its recording.

    Attributes:
        audible: The span between the silences around the song, in seconds.
        offset_s: The time in the recording that is time 0 in the network's input.
    """

    audible: Span
    offset_s: float


def cut_song(samples: np.ndarray, rate_hz: float, song: SongSpan) -> tuple[np.ndarray, Placement]:
    """Return the (samples,) that the network receives for `song`, and their position."""
    lead_size, tail_size = round(LEAD_S * rate_hz), round(TAIL_S * rate_hz)
    audible = Span(song.audible.start / rate_hz, song.audible.stop / rate_hz)
    placement = Placement(audible, (song.anchored.start - lead_size) / rate_hz)
    # The silence must not take a recording at the limit of duration beyond that limit.
    max_size = int(MAX_DURATION_S * rate_hz)
    return np.pad(samples[song.anchored], (lead_size, tail_size))[:max_size], placement


def join_estimates(
    estimates: Sequence[Estimate],
    placements: Sequence[Placement],
    duration_s: float,
    has_silence_class: bool,
) -> Estimate:
    """Join the songs' sections, with the measured silences in place of the network's.

    Args:
        estimates: The sections of each song's input, as returned by `cut_song`.
        placements: The position of each song.
        duration_s: The duration of the recording.
        has_silence_class: If False, a silence is part of a neighbouring section.
    """
    # The start, label and confidence of each section, and the strength of the boundary before it.
    rows: list[tuple[float, str, float, float]] = []
    min_silence_s = MIN_SILENCE_S if has_silence_class else math.inf
    end_s = 0.0
    for estimate, (audible, offset_s) in zip(estimates, placements, strict=True):
        if audible.start_s - end_s >= min_silence_s:
            rows.append((end_s, SILENCE, 1.0, 1.0))
        confidences = estimate.confidences or (math.nan,) * len(estimate.sections)
        strengths = estimate.strengths or (math.nan,) * len(estimate.sections)
        first, *later = _select_music_indices(estimate.sections)
        rows.append((audible.start_s, estimate.sections[first].label, confidences[first], 1.0))
        for index in later:
            start_s, _, label = estimate.sections[index]
            rows.append((offset_s + start_s, label, confidences[index], strengths[index - 1]))
        end_s = audible.end_s
    if duration_s - end_s >= min_silence_s:
        rows.append((end_s, SILENCE, 1.0, 1.0))
    rows = [
        row
        for index, row in enumerate(rows)
        if not (index and row[1] == rows[index - 1][1] == SILENCE)
    ]
    starts_s, labels, confidences, strengths = zip(*rows, strict=True)
    sections = map(Section, (0.0, *starts_s[1:]), (*starts_s[1:], duration_s), labels)
    return Estimate(tuple(sections), confidences, strengths[1:])


def join_curves(
    curves: Sequence[Curves], placements: Sequence[Placement], duration_s: float
) -> Curves:
    """Put the songs' curves on the first one's frame grid. A silence repeats the nearest frame."""
    hop_s = curves[0].hop_s
    first_s = min((placements[0].offset_s + curves[0].start_s) % hop_s, duration_s / 2)
    times_s = np.arange(first_s, duration_s, hop_s)
    splits = np.searchsorted(times_s, [placement.offset_s for placement in placements[1:]])
    parts = []
    for song, placement, part_s in zip(curves, placements, np.split(times_s, splits), strict=True):
        indices = np.rint((part_s - placement.offset_s - song.start_s) / hop_s).astype(int)
        parts.append(song.values.take(indices, axis=0, mode="clip"))
    return curves[0]._replace(values=np.concatenate(parts), start_s=first_s, duration_s=duration_s)


def _select_music_indices(sections: Sequence[Section]) -> Sequence[int]:
    """Return the indices of `sections` without the silences and the padding at both ends."""
    music_s = LEAD_S + MIN_EDGE_SECTION_S, sections[-1].end_s - TAIL_S - MIN_EDGE_SECTION_S
    indices = [
        index
        for index, (start_s, end_s, label) in enumerate(sections)
        if label != SILENCE and end_s > music_s[0] and start_s < music_s[1]
    ]
    if indices:
        return range(indices[0], indices[-1] + 1)
    ranks = [(label != SILENCE, end_s - start_s) for start_s, end_s, label in sections]
    return [ranks.index(max(ranks))]
