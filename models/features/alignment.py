"""Alignment of the members of a feature list to one frame rate."""

from collections.abc import Sequence

import numpy as np

from data_adapters.errors import InputError
from models.features.spec import Features, FeatureSpec, find_reference_index

BLOCK_FRAMES = 64
# Extractors pad or drop a few frames of each window. The larger of these two limits applies.
MAX_DURATION_DIFFERENCE_S, MAX_DURATION_DIFFERENCE_FRACTION = 2.0, 0.01


def align_features(members: Sequence[Features | None], spec: FeatureSpec, name: object) -> Features:
    """Put the features of one recording side by side, at the frame times of the reference member.

    Args:
        members: The features of each of `spec.members`. None gives zeros, except for the reference.
        spec: A list.
        name: Identifies the recording in error messages.

    Raises:
        InputError: The members differ in duration.
    """
    reference = members[find_reference_index(spec.members)]
    assert reference is not None
    check_durations([(member or reference).duration_s for member in members], spec, name)
    frames = np.zeros((len(reference.frames), spec.bins), np.float16)
    edges_s = reference.start_s + (np.arange(len(frames) + 1) - 0.5) * spec.hop_s
    for member, member_spec, part in zip(members, spec.members, spec.parts, strict=True):
        if member is reference:
            frames[:, part.columns] = member.frames
        elif member is not None:
            edges = (edges_s - member.start_s) / member_spec.hop_s + 0.5
            _average_frames(member.frames, edges, frames[:, part.columns])
    return reference._replace(frames=frames)


def check_durations(durations_s: Sequence[float], spec: FeatureSpec, name: object) -> None:
    """Raise an `InputError` that starts with `name` if the members of a list differ in duration."""
    reference_index = find_reference_index(spec.members)
    reference_s = durations_s[reference_index]
    tolerance_s = max(MAX_DURATION_DIFFERENCE_S, MAX_DURATION_DIFFERENCE_FRACTION * reference_s)
    for duration_s, member in zip(durations_s, spec.members, strict=True):
        if abs(duration_s - reference_s) > tolerance_s + member.hop_s:
            raise InputError(
                f"{name}: {member.name} lasts {duration_s:.1f} s, but "
                f"{spec.members[reference_index].name} lasts {reference_s:.1f} s. Check "
                "frame_rate_hz in info.json, and that the embeddings include no padding."
            )


def _average_frames(source: np.ndarray, edges: np.ndarray, target: np.ndarray) -> None:
    """Set each `target[i]` to the mean of `source` from position `edges[i]` to `edges[i + 1]`.

    Frame `j` of `source` (time, bins) covers the positions from `j` to `j + 1`, and the first
    and the last frame extend without limit.
    """
    for first in range(0, len(target), BLOCK_FRAMES):
        block_edges = edges[first : first + BLOCK_FRAMES + 1]
        indices = np.arange(np.floor(block_edges[0]), np.ceil(block_edges[-1]), dtype=int)
        overlaps = np.diff((block_edges[:, None] - indices).clip(0, 1), axis=0)
        weights = (overlaps / overlaps.sum(1, keepdims=True)).astype(np.float32)
        block = source[indices.clip(0, len(source) - 1)].astype(np.float32)
        target[first : first + BLOCK_FRAMES] = weights @ block
