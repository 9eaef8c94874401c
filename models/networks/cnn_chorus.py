"""CNN-Chorus (Wang, Smith, Chen, Song and Wang, ICASSP 2021): a boundary and a chorus curve."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import override

import numpy as np
from torch import Tensor, nn

from data_adapters.annotation import CLASSES
from data_adapters.errors import InputError
from models import decoding
from models.decoding import Curves, Estimate, Peaks
from models.features.spec import FeatureSpec
from models.layers.dilated import DilatedConvolutions
from models.layers.front_ends import FrontEndOptions, build_front_end
from models.losses import masked_cross_entropy
from models.networks.base import LossTerm, Network, Setting
from models.targets import Targets

THRESHOLDS = (0.0, 0.02, 0.05, 0.1, 0.2)
CHORUS_FRACTIONS = (0.2, 0.3, 0.4, 0.5)
MIN_CHORUS_MEAN = 0.1  # no segment is a chorus below this mean, however it ranks


class CNNChorus(Network):
    """A fully convolutional network whose two outputs are boundary and chorus logits."""

    @dataclass(frozen=True)
    class Options:
        """The keys under `network`."""

        front_end: FrontEndOptions = field(default_factory=FrontEndOptions)
        width: int = 128
        layers: int = 6  # six have a receptive field of 24 s
        boundary_weight: float = 0.9  # the chorus loss gets the rest

        def __post_init__(self) -> None:
            if min(self.width, self.layers) < 1 or not 0 <= self.boundary_weight <= 1:
                raise ValueError("width and layers must be above 0, and boundary_weight 0 to 1")

    static_step = True
    metrics = ("CHR.5F", "CF1")
    selection_metrics = ("CHR.5F",)  # CF1 rewards finding no chorus at all

    def __init__(
        self, spec: FeatureSpec, options: Options, classes: Sequence[str] = CLASSES
    ) -> None:
        super().__init__(spec, options, classes)
        if "chorus" not in classes:
            raise InputError("the network cnn_chorus needs a class named chorus: add it to classes")
        self.front_end = build_front_end(spec, options.front_end)
        self.stride = self.front_end.stride
        inputs = self.front_end.tokens * self.front_end.width
        self.convolutions = DilatedConvolutions(inputs, options.width, options.layers, 2)
        nn.init.constant_(self.convolutions.last.bias[:1], -3.0)  # boundaries are rare

    @override
    def encode(self, frames: Tensor) -> Tensor:
        """Apply the whole network: it is convolutional, so overlapping chunks share all of it."""
        return self.convolutions(self.front_end(frames).flatten(2))

    @override
    def forward_encoded(self, encoded: Tensor, mask: Tensor) -> Tensor:
        return encoded

    @override
    def forward(self, frames: Tensor, mask: Tensor) -> Tensor:
        return self.encode(frames)

    @override
    def loss(self, outputs: Tensor, targets: Targets) -> dict[str, LossTerm]:
        boundary, chorus = outputs.unbind(2)
        weight = self.options.boundary_weight
        target = targets.function_curves()[..., self.classes.index("chorus")]
        return {
            "boundary": masked_cross_entropy(
                boundary, targets.boundary_curve(), targets.boundary_mask, weight
            ),
            "chorus": masked_cross_entropy(chorus, target, targets.label_mask, 1 - weight),
        }

    @override
    def settings(self) -> Sequence[Setting]:
        return [
            {"threshold": t, "share": fraction} for t in THRESHOLDS for fraction in CHORUS_FRACTIONS
        ]

    @override
    def decode(self, curves: Curves, settings: Sequence[Setting]) -> list[Estimate]:
        peaks = decoding.pick_ullrich_peaks(curves)
        return [
            _select_choruses(curves, peaks.select_above(s["threshold"]), s["share"])
            for s in settings
        ]


def _select_choruses(curves: Curves, peaks: Peaks, fraction: float) -> Estimate:
    """Cut at the peaks, label the highest-scoring segments chorus, and merge equal neighbours.

    Segments are taken by rank until they fill `fraction` of the song, since the level of the chorus
    curve varies between songs.
    """
    means = decoding.compute_segment_means(curves, peaks)[:, 1]
    lengths_s = np.diff([0, *peaks.times_s, curves.duration_s])
    level = np.quantile(means, 1 - fraction, weights=lengths_s, method="inverted_cdf")
    chorus = means >= max(level, MIN_CHORUS_MEAN)
    edges = np.flatnonzero(np.diff(chorus))
    peaks, chorus = Peaks(peaks.times_s[edges], peaks.strengths[edges]), chorus[[0, *(edges + 1)]]
    means = decoding.compute_segment_means(curves, peaks)[:, 1].clip(1e-4, 1 - 1e-4)
    probabilities = np.stack([~chorus * (1 - means), chorus * means], 1)
    other_labels = [name for name in curves.classes if name != "chorus"]
    other_label = "verse" if "verse" in other_labels else other_labels[0]
    return decoding.build_estimate(curves.duration_s, peaks, probabilities, (other_label, "chorus"))
