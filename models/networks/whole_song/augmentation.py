"""Augmentation in time: another tempo, another order of sections, or only a clip."""

import numpy as np

from data_adapters.annotation import Annotation

MAX_LOG_TEMPO = 0.2  # the largest absolute logarithm of the tempo factor
CLIP_PROBABILITY = 0.06
CLIP_RANGE_S = (15.0, 90.0)
EDIT_PROBABILITY = 0.4
DELETE_PROBABILITY = 0.7  # for each edit; the other edits repeat a section
MIN_SECTIONS = 6


def rearrange_times(
    times_s: np.ndarray, annotation: Annotation, hop_s: float, rng: np.random.Generator
) -> np.ndarray:
    """Return the frame times of a random rearrangement of a song.

    Frames are skipped or duplicated, since interpolation would blur them.

    Args:
        times_s: (frames,), ascending.
        annotation: The song's boundaries.
        hop_s: The time between frames.
        rng: The source of all random choices.

    Returns:
        Elements of `times_s`, in the order in which to read them.
    """
    tempo = np.exp(rng.uniform(-MAX_LOG_TEMPO, MAX_LOG_TEMPO))
    times_s = times_s[np.arange(0, len(times_s) - 0.5, tempo).round().astype(int)]
    # Sections are joined only at boundaries, so every join has a boundary label.
    sections = np.split(times_s, np.searchsorted(times_s, annotation.boundaries_s))
    sections = [section for section in sections if len(section)]
    if len(sections) < MIN_SECTIONS:
        return times_s
    if rng.random() < CLIP_PROBABILITY:
        length = min(len(times_s), round(rng.uniform(*CLIP_RANGE_S) / hop_s))
        return times_s[rng.integers(len(times_s) - length + 1) :][:length]
    while len(sections) >= MIN_SECTIONS and rng.random() < EDIT_PROBABILITY:
        if rng.random() < DELETE_PROBABILITY:
            del sections[rng.integers(1, len(sections) - 1)]
        else:
            sections.insert(
                rng.integers(3, len(sections) - 2), sections[rng.integers(2, len(sections) - 2)]
            )
    return np.concatenate(sections)
