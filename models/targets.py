"""Training targets: annotations sampled at a network's output frames."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from data_adapters.annotation import CLASSES, NO_CHORD, Annotation, Details
from models.devices import copy_to_device

UNKNOWN = -1
MAX_DISTANCE_S = 1e4  # the distance to something that the annotation does not contain
BOUNDARY_WIDTH_S = 0.6
RAMP_S = 1.0
DETAIL_COUNT = 5


class Targets(NamedTuple):
    """The targets of a batch. Distances let each network shape its own target curves.

    Attributes:
        label: (batch, time) index into the network's classes, or `UNKNOWN`.
        section: (batch, time) index into the annotation's sections, or `UNKNOWN`.
        class_distance_s: (batch, time, classes) seconds to the nearest section of each class,
            and 0 inside one.
        boundary_distance_s: (batch, time) seconds to the nearest boundary.
        boundary_mask: (batch, time), True where it is known whether there is a boundary.
        tokens: (batch, tokens) the known labels in order, with repeats merged, padded with
            `UNKNOWN`.
        details: (batch, time, `DETAIL_COUNT`) seconds to the nearest start of a phrase and of a
            bar, 1 if sung, the chord's root, and the section letter's code point or 0. NaN where
            they are unknown. The last axis is empty unless the network has `uses_details`.
    """

    label: Tensor
    section: Tensor
    class_distance_s: Tensor
    boundary_distance_s: Tensor
    boundary_mask: Tensor
    tokens: Tensor
    details: Tensor

    @property
    def label_mask(self) -> Tensor:
        """(batch, time), True where the class is known."""
        return self.label != UNKNOWN

    def boundary_curve(self) -> Tensor:
        """Return the paper's (batch, time) target: 1 for 0.6 s around every boundary."""
        return (self.boundary_distance_s <= BOUNDARY_WIDTH_S / 2).float()

    def function_curves(self) -> Tensor:
        """Return the paper's (batch, time, classes) targets: 1 in a section, with 1 s ramps."""
        return 0.5 + 0.5 * torch.cos(torch.pi * (self.class_distance_s / RAMP_S).clamp(max=1))


def build_targets(
    annotations: Sequence[Annotation],
    times_s: np.ndarray,
    device: torch.device | str = "cpu",
    classes: tuple[str, ...] = CLASSES,
    with_details: bool = False,
) -> Targets:
    """Sample each annotation at its row of `times_s`, on `device`, with no host synchronisation.

    Args:
        annotations: One for each example.
        times_s: (batch, time) float64 seconds. NaN marks padding, which is masked.
        device: Where the targets are computed.
        classes: The label set, which contains every label of `annotations`.
        with_details: Whether to fill `Targets.details`.
    """
    tables = [_tabulate_annotation(annotation, classes) for annotation in annotations]
    packed = np.empty((6, len(tables), 1, max(table.shape[1] for table in tables)))
    packed.T[:] = _build_padding_column(classes)
    for index, table in enumerate(tables):
        packed[:, index, 0, : table.shape[1]] = table
    token_count = max(map(_bound_token_count, tables, times_s))

    starts_s, ends_s, class_indices, boundaries_s, span_starts_s, span_ends_s = copy_to_device(
        packed, device
    )
    span_count = max(len(annotation.boundary_spans) for annotation in annotations)
    frame_times_s = copy_to_device(np.nan_to_num(times_s, nan=-MAX_DISTANCE_S), device)[..., None]
    class_indices = class_indices.long()

    inside, section = ((starts_s <= frame_times_s) & (frame_times_s < ends_s)).max(2)
    label = torch.where(inside, class_indices[:, 0].gather(1, section), UNKNOWN)
    outside_s = torch.maximum(starts_s - frame_times_s, frame_times_s - ends_s).clamp(min=0).float()
    class_distance_s = outside_s.new_full((*times_s.shape, len(classes) + 1), MAX_DISTANCE_S)
    class_distance_s.scatter_reduce_(
        2, class_indices.expand_as(outside_s), outside_s, "amin", include_self=False
    )
    distance_s = (frame_times_s - boundaries_s).abs().amin(2).clamp(max=MAX_DISTANCE_S)
    in_span = (span_starts_s[..., :span_count] <= frame_times_s) & (
        frame_times_s <= span_ends_s[..., :span_count]
    )
    details = outside_s.new_empty((*times_s.shape, 0))
    if with_details:
        rows = [_sample_details(a.details, t) for a, t in zip(annotations, times_s, strict=True)]
        details = copy_to_device(np.stack(rows), device)
    return Targets(
        label,
        torch.where(inside, section, UNKNOWN),
        class_distance_s[..., :-1],
        distance_s.float(),
        in_span.any(2) | (distance_s <= BOUNDARY_WIDTH_S / 2),
        collapse_labels(label, token_count),
        details,
    )


def _sample_details(details: Details | None, times_s: np.ndarray) -> np.ndarray:
    """Return (time, DETAIL_COUNT) float32 for one row of `times_s`."""
    values = np.full((len(times_s), DETAIL_COUNT), np.nan, np.float32)
    if details is None:
        return values
    is_frame = ~np.isnan(times_s)
    times_s = times_s[is_frame]
    # Each table starts with a row for the time before its first entry.
    rows = [(start_s, is_sung, ord(letter or "\0")) for start_s, letter, is_sung in details.phrases]
    phrases = np.array([(-MAX_DISTANCE_S, 0, 0), *rows])
    chords = np.array([(-MAX_DISTANCE_S, NO_CHORD), *details.chords])
    bar_starts_s = np.array([-MAX_DISTANCE_S, *details.bar_starts_s])
    distances_s = [np.abs(times_s[:, None] - t).min(1) for t in (phrases[:, 0], bar_starts_s)]
    phrase, chord = (t[t[:, 0].searchsorted(times_s, "right") - 1].T for t in (phrases, chords))
    values[is_frame] = np.stack([*distances_s, phrase[1], chord[1], phrase[2]], 1)
    return values


def collapse_labels(label: Tensor, token_count: int) -> Tensor:
    """Turn (batch, time) frame labels into (batch, `token_count`) tokens, padded with `UNKNOWN`.

    Adjacent sections of one class become one token: CTL has no blank that could separate them.
    `token_count` must be at least the number of tokens of every example.
    """
    known = label != UNKNOWN
    frame_indices = torch.arange(label.shape[1], device=label.device)
    last_known_label = label.gather(1, (frame_indices * known).cummax(1).values)
    previous = torch.nn.functional.pad(last_known_label[:, :-1], (1, 0), value=UNKNOWN)
    starts_token = known & (label != previous)
    # Column 0 collects every frame that starts no token.
    columns = starts_token.cumsum(1) * starts_token
    return label.new_full((len(label), 1 + token_count), UNKNOWN).scatter_(1, columns, label)[:, 1:]


def _build_padding_column(classes: tuple[str, ...]) -> np.ndarray:
    return np.array([np.inf, np.inf, len(classes), np.inf, np.inf, np.inf])


@lru_cache(maxsize=2**15)
def _tabulate_annotation(annotation: Annotation, classes: tuple[str, ...]) -> np.ndarray:
    """Return six padded rows: section starts, ends and classes, boundaries, span starts, ends."""
    sections, spans = annotation.sections, annotation.boundary_spans
    rows: tuple[Sequence[float], ...] = (
        [section.start_s for section in sections],
        [section.end_s for section in sections],
        [classes.index(section.label) for section in sections],
        annotation.boundaries_s,
        [span.start_s for span in spans],
        [span.end_s for span in spans],
    )
    table = np.repeat(_build_padding_column(classes)[:, None], max(map(len, rows)), 1)
    for index, row in enumerate(rows):
        table[index, : len(row)] = row
    return table


def _bound_token_count(table: np.ndarray, times_s: np.ndarray) -> int:
    """Return an upper bound of an example's token count, computed on the host."""
    sections = np.maximum(table[0].searchsorted(times_s[times_s == times_s], "right") - 1, 0)
    classes = table[2, sections]
    return 1 + int(np.count_nonzero(classes[1:] != classes[:-1]))
