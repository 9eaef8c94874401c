"""Excerpts: single sections with padding, as the MuSFA paper cuts them from HookTheory songs."""

import random
from dataclasses import replace

import numpy as np

from data_adapters.annotation import Annotation, Span
from data_adapters.track import Track


def pad_span(
    section: Span, duration_s: float, front_s: float, rear_s: float, min_duration_s: float
) -> Span:
    """Pad a section within the bounds of its recording.

    Args:
        section: The interval to pad, in seconds.
        duration_s: The duration of the recording in seconds.
        front_s: The padding before the section, in seconds.
        rear_s: The padding after the section, in seconds.
        min_duration_s: A shorter result is extended to this many seconds, equally on both sides
            as far as the recording allows.
    """
    start_s = max(0.0, section.start_s - front_s)
    end_s = min(duration_s, section.end_s + rear_s)
    if (missing_s := min_duration_s - (end_s - start_s)) <= 0:
        return Span(start_s, end_s)
    start_s = max(0.0, min(start_s - missing_s / 2, duration_s - min_duration_s))
    return Span(start_s, min(duration_s, start_s + min_duration_s))


def sample_padded_span(
    section: Span,
    duration_s: float,
    padding_s: tuple[float, float],
    min_duration_s: float,
    rng: np.random.Generator,
) -> Span:
    """Call `pad_span` with each side's padding drawn uniformly from `padding_s`, in seconds."""
    front_s, rear_s = rng.uniform(*padding_s), rng.uniform(*padding_s)
    return pad_span(section, duration_s, front_s, rear_s, min_duration_s)


def sample_excerpts(track: Track, count: int, seed: int) -> list[Track]:
    """Select up to `count` non-silent sections of a track's first annotation at random.

    For a given `seed`, the selection for a larger `count` contains that for a smaller one.

    Returns:
        One excerpt track per section in time order, annotated with that section only.
    """
    sections = [section for section in track.annotations[0].sections if section.label != "silence"]
    rng = random.Random(f"{seed}/{track.key}")
    indices = sorted(rng.sample(range(len(sections)), len(sections))[:count])
    return [
        replace(
            track,
            id=f"{track.id}#{index}",
            annotations=(Annotation.from_sections([sections[index]]),),
            excerpt=True,
        )
        for index in indices
    ]
