"""A fixed whole-song network on chroma, corrected by vocal activity and word repetition."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from data_adapters.annotation import CLASSES
from data_adapters.errors import InputError
from models import decoding
from models.features.spec import VOICE_DESCRIPTOR_COUNT, VOICE_SPEC, FeatureSpec
from models.layers.feature_parts import initialize_to_zero, split_parts
from models.layers.normalization import Standardizer
from models.networks.base import LossTerm, Setting
from models.networks.vocal import descriptors
from models.networks.whole_song.network import WholeSong
from models.targets import MAX_DISTANCE_S, Targets

SUNG_CLASSES = ("verse", "chorus", "bridge")  # consecutive in `CLASSES`
SUNG = slice(CLASSES.index(SUNG_CLASSES[0]), CLASSES.index(SUNG_CLASSES[-1]) + 1)
CHORUS_OFFSET = SUNG_CLASSES.index("chorus")
# Unlabelled time counts as instrumental from this distance to the nearest section.
MIN_INSTRUMENTAL_DISTANCE_S = 4.0
# Multiplies the head's output, so that one learning rate suits the head and the detector.
HEAD_GAIN = 10.0
# The corrections fade out between these fractions of sung frames, for instrumental music.
MIN_SUNG_FRACTION, FULL_SUNG_FRACTION = 0.05, 0.15
CHANGE_FRAMES = 16  # on either side of a boundary
THRESHOLD = 0.45  # that of the shipped model


class Vocal(WholeSong):
    """Takes chroma, and `voice` or an encoder. Its members come from `init_from`, and are fixed.

    Only a linear vocal detector and at most two scalars are trained. The detector changes the odds
    of the sung classes against the others, and word repetition changes the odds among them.
    """

    @dataclass(frozen=True)
    class Options(WholeSong.Options):
        """The keys that a config may set under `network`; see docs/vocal.md."""

        rearrange: bool = False
        unlabelled_weight: float = 0.0  # of unlabelled time, as an example of instrumental music
        detector_penalty: float = 0.03  # the weight of the detector's squared weights in the loss
        activity_offset: float = 0.0  # added to the detector's smoothed logits in the sung classes
        activity_weight: float | None = None  # of those logits; None to train it
        change_weight: float = 0.1  # of the change in class probabilities, in the boundary curve

    selection_metrics = ("ACC",)  # labels of sung time have no reliable boundaries
    optional_kinds = (VOICE_SPEC.kind,)

    def __init__(self, spec: FeatureSpec, options: Options) -> None:
        chroma, others = split_parts(spec)
        if chroma.spec.kind != "chroma" or [p.spec.is_embedding for p in others.values()] != [True]:
            raise InputError(
                f"the network vocal takes chroma and one encoder, not {spec.name}: set "
                "`features: [chroma, voice]` or `[chroma, hf/openai/whisper-tiny:2]`"
            )
        super().__init__(chroma.spec, options)
        self.members.requires_grad_(False)
        self.uses_details = False
        self.spec, self.chroma_columns = spec, chroma.columns
        [encoder] = others.values()
        self.standardizer = Standardizer(encoder)
        is_voice = encoder.spec.kind == VOICE_SPEC.kind
        input_size = VOICE_DESCRIPTOR_COUNT if is_voice else encoder.spec.bins
        self.detector = initialize_to_zero(nn.Linear(input_size, 1))
        self.word_columns = slice(input_size if is_voice else 0, None)
        # These have no trained offsets, which few songs overfit.
        vocal_weight = torch.tensor((options.activity_weight or 0) / HEAD_GAIN)
        self.vocal_weight = nn.Parameter(vocal_weight, options.activity_weight is None)
        self.repetition_weight = nn.Parameter(torch.zeros(()))

    def train(self, mode: bool = True) -> Self:
        """Stay in evaluation mode, so that the heads are fitted to the members' real outputs."""
        return super().train(False)

    def forward(self, frames: Tensor, mask: Tensor) -> Tensor:
        """Map (batch, time, bins) `frames` to (batch, time, curve_count + 1) logits.

        The last column is the detector's. `mask` (batch, time) is False in the padding at the end.
        """
        with torch.no_grad():
            logits = super().forward(frames[..., self.chroma_columns], mask)
        with torch.autocast(frames.device.type, enabled=False):
            songs = [
                self._correct_song(song_logits[:length], song_frames[:length])
                for song_logits, song_frames, length in zip(
                    logits, frames, mask.sum(1).clamp(min=1).tolist(), strict=True
                )
            ]
        return torch.stack([F.pad(x, (0, 0, 0, mask.shape[1] - len(x))) for x in songs])

    def _correct_song(self, logits: Tensor, frames: Tensor) -> Tensor:
        embedding = frames[:, self.standardizer.columns]
        inputs = self.standardizer(embedding)[:, : self.detector.in_features]
        vocal_logits = self.detector(inputs)[:, 0]
        activity = descriptors.smooth_vocal_logits(vocal_logits.detach())
        repetition = descriptors.standardize_weighted(
            descriptors.measure_repetition(embedding[:, self.word_columns]),
            vocal_logits.detach().sigmoid(),
        )
        sung_fraction = (activity > 0).float().mean() * embedding.any()
        gain = HEAD_GAIN * (
            (sung_fraction - MIN_SUNG_FRACTION) / (FULL_SUNG_FRACTION - MIN_SUNG_FRACTION)
        ).clamp(0, 1)

        classes = logits[:, 1 : self.curve_count].clone()
        sung = logits[:, 1:][:, SUNG]
        is_chorus = torch.arange(len(SUNG_CLASSES), device=sung.device) == CHORUS_OFFSET
        chorus_shift = gain * self.repetition_weight * repetition[:, None]
        among_sung = (sung + chorus_shift * is_chorus).log_softmax(1)
        # The offset must not count towards `sung_fraction`: instrumental music would seem sung.
        sung_shift = gain * self.vocal_weight * (activity[:, None] + self.options.activity_offset)
        total = sung.logsumexp(1, keepdim=True) + sung_shift
        classes[:, SUNG] = among_sung + total
        return torch.cat([logits[:, :1], classes, vocal_logits[:, None]], 1)

    def loss(self, outputs: Tensor, targets: Targets) -> dict[str, LossTerm]:
        """Return the losses of the detector, of the sung classes together, and among them."""
        is_sung = (targets.label >= SUNG.start) & (targets.label < SUNG.stop)
        distance_s = targets.class_distance_s.amin(2)  # at least MAX_DISTANCE_S in the padding
        is_gap = (distance_s >= MIN_INSTRUMENTAL_DISTANCE_S) & (distance_s < MAX_DISTANCE_S)
        weights = targets.label_mask + self.options.unlabelled_weight * is_gap
        classes = outputs[..., 1 : self.curve_count]
        sung = classes[..., SUNG]
        others = torch.cat([classes[..., : SUNG.start], classes[..., SUNG.stop :]], 2)

        def sum_binary_loss(logits: Tensor) -> Tensor:
            losses = F.binary_cross_entropy_with_logits(logits, is_sung.float(), reduction="none")
            return (losses * weights).sum()

        count = weights.sum()
        penalty = self.options.detector_penalty * self.detector.weight.square().sum()
        sung_labels = (targets.label - SUNG.start).clamp(0, len(SUNG_CLASSES) - 1)
        function = F.cross_entropy(sung.mT, sung_labels, reduction="none")
        return {
            "detector": LossTerm(sum_binary_loss(outputs[..., -1]) + penalty * count, count),
            "sung": LossTerm(sum_binary_loss(sung.logsumexp(2) - others.logsumexp(2)), count),
            "function": LossTerm((function * is_sung).sum(), is_sung.sum()),
        }

    def compute_distillation_loss(
        self, outputs: Tensor, teacher_outputs: Tensor, boundary_mask: Tensor, label_mask: Tensor
    ) -> Tensor:
        """Return 0: the members are fixed, so they forget nothing."""
        return outputs.new_zeros(())

    def settings(self) -> Sequence[Setting]:
        """Return one threshold, since validation songs cannot choose among several."""
        return [{"threshold": THRESHOLD}]

    def decode(
        self, curves: decoding.Curves, settings: Sequence[Setting]
    ) -> list[decoding.Estimate]:
        """Decode as `WholeSong` does, with further boundary candidates where the class changes."""
        values = curves.values.copy()
        sums = values[:, 1:].cumsum(0, dtype=np.float64)
        means = (sums[CHANGE_FRAMES:] - sums[:-CHANGE_FRAMES]) / CHANGE_FRAMES
        change = np.abs(means[CHANGE_FRAMES:] - means[:-CHANGE_FRAMES]).sum(1) / 2
        values[CHANGE_FRAMES:][: len(change), 0] += self.options.change_weight * change
        return super().decode(curves._replace(values=values), settings)
