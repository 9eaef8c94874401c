"""The interface between a network and the trainer, the grid and the analyzer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from data_adapters.annotation import CLASSES, Annotation
from models import decoding
from models.features.spec import FeatureSpec
from models.losses import LossTerm, masked_cross_entropy
from models.targets import Targets

Setting = dict[str, float]

DEFAULT_BOUNDARY_WEIGHT = 0.9


class Network(nn.Module):
    """A system that finds sections. One without parameters is not trained, only validated.

    Subclasses define `Options`, `forward` and `loss`. The other defaults suit a network whose
    outputs are the logits of one boundary curve and then one curve for each of `classes`.

    Args:
        spec: The features that the network takes.
        options: An instance of `Options`.
        classes: The label set. It is passed only if a config sets another than the default, so
            a subclass that supports only the default needs no such parameter.
    """

    @dataclass(frozen=True)
    class Options:
        """The keys that a config may set under `network`."""

    whole_song: ClassVar[bool] = False  # otherwise it takes chunks, whose outputs are averaged
    metrics: ClassVar[tuple[str, ...] | None] = None  # those that are defined for it; None for all
    selection_metrics: ClassVar[tuple[str, ...]] = ("HR.5F", "ACC")  # their mean picks the epoch
    pads_start: ClassVar[bool] = False  # chunks also begin before the song, as they end after it
    max_frames: ClassVar[int | None] = None  # the longest chunk that it can take, in output frames
    # True if `forward` reads no value back from a tensor, draws no random number on the host, and
    # has shapes that follow from its inputs' shapes. A GPU can then compile it as CUDA graphs.
    static_step: ClassVar[bool] = False
    # True if padding changes no other frame's output, so that whole songs can share a batch.
    padding_invariant: ClassVar[bool] = False
    # Glob patterns of the linear layers whose last outputs are the class logits. Fine-tuning
    # matches their rows by class name.
    class_heads: ClassVar[tuple[str, ...]] = ()
    # Kinds in a list of features that the analyzer sets to zero for a file of published features.
    optional_kinds: ClassVar[tuple[str, ...]] = ()

    stride: int  # input frames for each output frame
    uses_details: bool = False  # whether `loss` reads `Targets.details`
    reach: int = 0  # receptive field of `encode` on either side, in output frames

    def __init__(self, spec: FeatureSpec, options: Any, classes: Sequence[str] = CLASSES) -> None:
        super().__init__()
        self.spec = spec
        self.options = options
        self.classes = tuple(classes)
        # Gives a network without parameters a device.
        self.register_buffer("device_marker", torch.empty(0), persistent=False)

    def forward(self, frames: Tensor, mask: Tensor) -> Tensor:
        """Map (batch, time * stride, bins) `frames` to (batch, time, outputs).

        `mask` (batch, time) is False for padding, which is at the end unless `pads_start` is set.
        """
        raise NotImplementedError

    def extend_context(self) -> "Network":
        """Return the network that the analyzer applies to songs that it cut from a recording.

        It may lift a limit that bounds the cost of training, since no such song exceeds 20 minutes.
        """
        return self

    def loss(self, outputs: Tensor, targets: Targets) -> dict[str, LossTerm]:
        """Return the weighted terms whose sum is minimised, for (batch, time, outputs)."""
        raise NotImplementedError

    def compute_distillation_loss(
        self, outputs: Tensor, teacher_outputs: Tensor, boundary_mask: Tensor, label_mask: Tensor
    ) -> Tensor:
        """Return the scalar sum over frames of a loss whose minimum is at `teacher_outputs`.

        The default is the binary cross-entropy, weighted as in MuSFA's loss.

        Args:
            outputs: (batch, time, outputs).
            teacher_outputs: The starting model's outputs, of the same shape.
            boundary_mask: (batch, time), True where the boundary curve counts.
            label_mask: (batch, time), True where the other curves count.
        """
        teacher = teacher_outputs.sigmoid()
        weight = getattr(self.options, "boundary_weight", DEFAULT_BOUNDARY_WEIGHT)
        class_weight = (1 - weight) * (outputs.shape[2] - 1)
        boundary = masked_cross_entropy(outputs[..., 0], teacher[..., 0], boundary_mask, weight)
        if outputs.shape[2] == 1:
            return boundary.total
        labels = masked_cross_entropy(outputs[..., 1:], teacher[..., 1:], label_mask, class_weight)
        return boundary.total + labels.total

    def get_part_name(self, parameter_name: str) -> str:
        """Return the name by which the config key `freeze` selects a parameter's part."""
        return parameter_name.partition(".")[0]

    def encode(self, frames: Tensor) -> Tensor:
        """Apply the local part of `forward`, whose result overlapping chunks share.

        Maps (batch, time * stride, bins) to (batch, time, ...). The `reach` frames at each edge of
        a chunk are encoded again from that chunk alone, as they were in training.
        """
        return frames.unflatten(1, (-1, self.stride))

    def forward_encoded(self, encoded: Tensor, mask: Tensor) -> Tensor:
        """Apply the rest of `forward` to the result of `encode`. Define both or neither."""
        return self(encoded.flatten(1, 2), mask)

    def warp(
        self, times_s: np.ndarray, annotation: Annotation, rng: np.random.Generator
    ) -> np.ndarray:
        """Augment in time: map an example's (frames,) times in seconds to the times to read."""
        return times_s

    def curves(self, outputs: Tensor) -> Tensor:
        """Map (batch, time, outputs) to the (batch, time, curves) to average and decode."""
        return torch.sigmoid(outputs)

    def settings(self) -> Sequence[Setting]:
        """Return the decoder settings, of which validation selects one."""
        return [{"threshold": threshold} for threshold in decoding.THRESHOLDS]

    def decode(
        self, curves: decoding.Curves, settings: Sequence[Setting]
    ) -> list[decoding.Estimate]:
        """Return one estimate for each of `settings`, which can thus share work."""
        peaks = decoding.pick_ullrich_peaks(curves)
        return [
            decoding.label_segments(curves, peaks.select_above(s["threshold"])) for s in settings
        ]
