"""The whole-song network: its ensemble over members and tempos, its loss and its decoding."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import NamedTuple, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from data_adapters.annotation import CLASSES, Annotation
from models import decoding
from models.features.spec import FeatureSpec
from models.networks.base import LossTerm, Network, Setting
from models.networks.whole_song.augmentation import rearrange_times
from models.networks.whole_song.decoding import (
    add_opening_silence,
    find_boundary_peaks,
    select_peaks_jointly,
)
from models.networks.whole_song.details import compute_detail_loss
from models.networks.whole_song.ensemble import MemberWeights
from models.networks.whole_song.member import Member, MemberOptions
from models.networks.whole_song.repeats import DEFAULT_RANGE_FRAMES, ROW_FRAMES
from models.networks.whole_song.sequences import SequenceLayout, get_constant
from models.targets import UNKNOWN, Targets

BOUNDARY_SIGMA_S = 0.25
THRESHOLDS = (0.35, 0.4, 0.45, 0.5)
MIN_PAUSE_FRAMES = 80  # about 15 s
PAUSE_LOGIT = 8.0
FULL_RANGE_FRAMES = 3456  # every lag in a song of 20 minutes, at the default tempos
AUXILIARY_LOSS_WEIGHT = 0.3  # of the loss after each stack but the last
# The most sequences in one pass. A GPU is limited by kernel launches, so it takes many. A CPU is
# limited by arithmetic and cache size, so it takes one and computes nothing for padding.
CPU_PASS_SEQUENCES = 1
GPU_PASS_SEQUENCES = 192
# The part that `freeze` names, by submodule of a member. Others are parts under their own name.
PART_NAMES = {
    **dict.fromkeys(("fine", "edge", "absolute", "relative"), "projections"),
    **dict.fromkeys(("reads", "comparisons"), "attention"),
    **dict.fromkeys(("norm", "sharpen", "frame_details", "row_details"), "head"),
}


class Assignment(NamedTuple):
    """One sequence: a song of the batch, the member that receives it, and its tempo factor."""

    song_index: int
    song_length: int  # in frames
    member_index: int
    tempo: float

    @property
    def stretched_length(self) -> int:
        """The number of frames after time-stretching, rounded up to whole rows."""
        return ROW_FRAMES * (round((self.song_length - 1) / self.tempo) // ROW_FRAMES + 1)


class WholeSong(Network):
    """An ensemble that takes a whole song as input, and relies mainly on its repetitions."""

    @dataclass(frozen=True)
    class Options(MemberOptions):
        """The keys that a config may set under `network`; see docs/model.md."""

        members: int = 3  # trained independently, and averaged in inference
        tempos: tuple[float, ...] = (1.0, 0.94, 1.06)  # assigned to the members cyclically
        boundary_weight: float = 4.0
        rearrange: bool = True  # train on other tempos and other orders of sections
        joint_decoding: bool = True  # otherwise each peak is thresholded independently
        opening_silence: bool = True  # an initial silence of any length may be a section
        repeat_range: int = DEFAULT_RANGE_FRAMES  # the longest lag that is searched, in frames

        def __post_init__(self) -> None:
            """Raise ValueError for a value that is out of range."""
            super().__post_init__()
            if self.members < 1 or self.boundary_weight < 0:
                raise ValueError("members must be at least 1, and boundary_weight at least 0")
            if not 1 <= self.repeat_range <= FULL_RANGE_FRAMES:
                raise ValueError(f"repeat_range must be from 1 to {FULL_RANGE_FRAMES} frames")
            if not self.tempos or not all(0.5 <= tempo <= 2 for tempo in self.tempos):
                raise ValueError("tempos must list at least one factor, each from 0.5 to 2")

    whole_song = True
    padding_invariant = True
    class_heads = ("members.*.head", "members.*.sharpen.head")

    def __init__(
        self, spec: FeatureSpec, options: Options, classes: Sequence[str] = CLASSES
    ) -> None:
        super().__init__(spec, options, classes)
        self.members = nn.ModuleList(
            Member(spec, options, len(classes)) for _ in range(options.members)
        )
        first_member = cast(Member, self.members[0])
        self.stride, self.primary_columns = first_member.encoder.stride, first_member.columns
        self.curve_count = 1 + len(classes)  # the boundary curve, then one for each class
        self.logit_count = options.stacks * self.curve_count
        self.uses_details = options.details

    def extend_context(self) -> Network:
        """Return a network with the same weights, which searches for repeats at every lag."""
        network = copy.copy(self)
        network.options = replace(self.options, repeat_range=FULL_RANGE_FRAMES)
        return network

    def forward(self, frames: Tensor, mask: Tensor) -> Tensor:
        """Compute each song's logits, independently of the padding and of the other songs.

        In training mode each song goes to one random member. Otherwise the logits are the mean
        over members and tempos.

        Args:
            frames: (batch, time * stride, bins).
            mask: (batch, time), False in the padding at the end of each song.

        Returns:
            (batch, time, outputs): the last stack's logits, then each earlier one's, then any
            outputs for `details`. They are 0 in the padding.
        """
        lengths = mask.sum(1, keepdim=True).clamp(min=1)
        songs = SequenceLayout(lengths.flatten().tolist(), lengths)
        steps = frames.unflatten(1, (-1, self.stride))[:, : songs.max_length].contiguous()
        pass_size = CPU_PASS_SEQUENCES if frames.is_cpu else GPU_PASS_SEQUENCES
        # Cumulative sums need full precision, and layers this small gain nothing from less.
        with torch.autocast(frames.device.type, enabled=False):
            passes = batched(self._assign_members(songs.host_lengths), pass_size)
            logits = torch.cat([self._run_pass(steps, assignments) for assignments in passes])
            if not self.training:
                logits = logits.unflatten(0, (len(steps), -1)).mean(1)
                logits = _mark_pauses(logits, steps[..., self.primary_columns], songs, self.classes)
        return _resize_time(songs.zero_padding(logits), mask.shape[1])

    def _assign_members(self, lengths: Sequence[int]) -> Iterator[Assignment]:
        """Yield each song's sequences.

        Members are drawn lazily from the CPU's generator, so the random numbers of a song on a
        CPU do not depend on where the trainer splits the batch.
        """
        member_count, tempos = len(self.members), self.options.tempos
        for song_index, length in enumerate(lengths):
            if self.training:
                yield Assignment(song_index, length, int(torch.randint(member_count, ())), 1.0)
            else:
                for n in range(max(member_count, len(tempos))):
                    yield Assignment(song_index, length, n % member_count, tempos[n % len(tempos)])

    def _run_pass(self, steps: Tensor, assignments: Sequence[Assignment]) -> Tensor:
        """Time-stretch the assigned songs, run their members, and undo the stretch.

        Args:
            steps: All songs, (songs, time, stride, bins).
            assignments: The sequences of this pass.

        Returns:
            (len(assignments), time, outputs), unspecified in the padding.
        """
        song_indices, song_lengths, member_indices, host_tempos = zip(*assignments, strict=True)
        host_lengths = [assignment.stretched_length for assignment in assignments]
        used = sorted(set(member_indices))
        host_slots = [used.index(index) for index in member_indices]
        time, device = steps.shape[1], steps.device
        integers = [song_indices, song_lengths, host_lengths, host_slots]
        songs, lengths, stretched_lengths, slots = torch.tensor(integers, device=device)[..., None]
        tempos = torch.tensor(host_tempos, dtype=torch.float32, device=device)[:, None]

        frames = SequenceLayout(host_lengths, stretched_lengths)
        sources = (frames.positions * tempos).round().long().minimum(lengths - 1) + time * songs
        features = steps.flatten(0, 1).index_select(0, sources.flatten())
        members = [self.members[index] for index in used]
        weights = MemberWeights(members, host_slots, slots.flatten())
        logits = members[0](
            features.view(len(songs), -1, steps.shape[3]),
            frames,
            weights,
            self.options.repeat_range,
        )
        if set(host_tempos) == {1}:
            return _resize_time(logits, time)
        positions = (torch.arange(time, device=device) / tempos).minimum(stretched_lengths - 1)
        lower, upper = (frames.gather(logits, p.long()) for p in (positions, positions.ceil()))
        return lower.lerp(upper, positions.frac()[..., None].to(logits))

    def loss(self, outputs: Tensor, targets: Targets) -> dict[str, LossTerm]:
        """Return the boundary and function losses of all stacks, where labels are known."""
        logits = self._split_stacks(outputs)
        weights = _get_stack_weights(logits)
        sigmas = (targets.boundary_distance_s / BOUNDARY_SIGMA_S).clamp(max=6)
        boundary_target = (-0.5 * sigmas * sigmas).exp()[..., None].expand(logits.shape[:3])
        boundary = F.binary_cross_entropy_with_logits(
            logits[..., 0], boundary_target, pos_weight=outputs.new_full((), 2), reduction="none"
        )
        function = F.cross_entropy(
            logits[..., 1:].movedim(3, 1),
            targets.label[..., None].expand(logits.shape[:3]),
            ignore_index=UNKNOWN,
            reduction="none",
            label_smoothing=0.05,
        )
        boundary = self.options.boundary_weight * (boundary @ weights) * targets.boundary_mask
        terms = {
            "boundary": LossTerm(boundary.sum(), targets.boundary_mask.sum()),
            "function": LossTerm((function @ weights).sum(), targets.label_mask.sum()),
        }
        if self.uses_details:
            terms |= compute_detail_loss(outputs[..., self.logit_count :], targets.details)
        return terms

    def _split_stacks(self, outputs: Tensor) -> Tensor:
        """Return the logits in (batch, time, outputs) as (batch, time, stacks, curve_count)."""
        return outputs[..., : self.logit_count].unflatten(2, (-1, self.curve_count))

    def compute_distillation_loss(
        self, outputs: Tensor, teacher_outputs: Tensor, boundary_mask: Tensor, label_mask: Tensor
    ) -> Tensor:
        """Return the cross-entropy with the teacher's curves, weighted as in `loss`."""
        logits, teacher = self._split_stacks(outputs), self._split_stacks(teacher_outputs)
        boundary = F.binary_cross_entropy_with_logits(
            logits[..., 0], teacher[..., 0].sigmoid(), reduction="none"
        )
        function = -(teacher[..., 1:].softmax(3) * logits[..., 1:].log_softmax(3)).sum(3)
        losses = self.options.boundary_weight * boundary * boundary_mask[..., None]
        return ((losses + function * label_mask[..., None]) @ _get_stack_weights(logits)).sum()

    def get_part_name(self, parameter_name: str) -> str:
        """Return the name of a parameter's part, which is the same in every member."""
        module_name = parameter_name.removeprefix("members.").lstrip("0123456789.").split(".")[0]
        return PART_NAMES.get(module_name, module_name)

    def warp(
        self, times_s: np.ndarray, annotation: Annotation, rng: np.random.Generator
    ) -> np.ndarray:
        """Return the frame times of a random rearrangement, if the option `rearrange` is set."""
        if not self.options.rearrange:
            return times_s
        return rearrange_times(times_s, annotation, self.spec.hop_s, rng)

    def curves(self, outputs: Tensor) -> Tensor:
        """Return the last stack's probabilities, (batch, time, curve_count)."""
        logits = outputs[..., : self.curve_count]
        return torch.cat([logits[..., :1].sigmoid(), logits[..., 1:].softmax(2)], 2)

    def settings(self) -> Sequence[Setting]:
        """Return the boundary thresholds, of which validation songs choose one."""
        return [{"threshold": threshold} for threshold in THRESHOLDS]

    def decode(
        self, curves: decoding.Curves, settings: Sequence[Setting]
    ) -> list[decoding.Estimate]:
        """Return one song's sections for each of `settings`."""
        joint, estimates = self.options.joint_decoding, []
        peaks = find_boundary_peaks(curves, radius_s=1.0 if joint else 3.0)
        for threshold in (setting["threshold"] for setting in settings):
            selected = (
                select_peaks_jointly(curves, peaks, threshold)
                if joint
                else peaks.select_above(threshold)
            )
            if self.options.opening_silence:
                selected = add_opening_silence(curves, selected)
            estimates.append(decoding.label_segments(curves, selected))
        return estimates


def _get_stack_weights(logits: Tensor) -> Tensor:
    """Return the (stacks,) loss weights for `logits` (batch, time, stacks, curves)."""
    host_weights = (1.0, *[AUXILIARY_LOSS_WEIGHT] * (logits.shape[2] - 1))
    return get_constant(host_weights, logits.device, logits.dtype)


def _resize_time(logits: Tensor, time: int) -> Tensor:
    """Crop or zero-pad the end of (batch, steps, outputs) to `time` steps."""
    return logits if logits.shape[1] == time else F.pad(logits, (0, 0, 0, time - logits.shape[1]))


def _mark_pauses(
    logits: Tensor, steps: Tensor, songs: SequenceLayout, classes: Sequence[str]
) -> Tensor:
    """Override the logits so that each long run of all-zero frames is one section of silence.

    Training songs contain no such run, so the members cannot learn this. `logits` is
    (songs, time, outputs), and `steps` is (songs, time, stride, bins). If `classes` lacks
    `silence`, all classes are equally probable in that section.
    """
    is_silent = ~steps.flatten(2).any(2) & songs.mask
    run_index = (~is_silent).cumsum(1)
    run_lengths = run_index.new_zeros(len(steps), songs.max_length + 1)
    run_lengths = run_lengths.scatter_add_(1, run_index, is_silent.long()).gather(1, run_index)
    is_pause = is_silent & (run_lengths >= songs.lengths.clamp(max=MIN_PAUSE_FRAMES))
    is_boundary = songs.stack_neighbors(is_pause[..., None], range(-1, 2)).diff().any(2)
    logits = logits.masked_fill(is_pause[..., None], -PAUSE_LOGIT)
    if "silence" in classes:
        logits[..., 1 + classes.index("silence")].masked_fill_(is_pause, PAUSE_LOGIT)
    logits[..., 0].masked_fill_(is_boundary, PAUSE_LOGIT)
    return logits
