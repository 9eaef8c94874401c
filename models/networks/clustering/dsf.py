"""Deep structure features (Wang, Smith, Lu and Song, 2021), decoded by spectral clustering."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import override

import torch
import torch.nn.functional as F
from torch import Tensor

from data_adapters.annotation import CLASSES
from models.features.spec import FeatureSpec
from models.layers.augmentation import augment_chroma
from models.layers.dilated import DilatedConvolutions
from models.layers.front_ends import FrontEnd, FrontEndOptions, PitchConvolution, build_front_end
from models.networks.base import LossTerm
from models.networks.clustering.spectral_clustering import (
    NODE_S,
    ClusterOptions,
    SpectralClustering,
)
from models.targets import UNKNOWN, Targets

BLOCK_NODES = 1024  # embedded at once, which bounds the memory for a long recording


class PitchFrontEnd(FrontEnd):
    """A front end with a token for each pitch class. Pooling over pitch would hide the chords."""

    def __init__(self, options: FrontEndOptions) -> None:
        super().__init__()
        self.augment = options.augment
        self.stride, self.tokens, self.width = 1, 12, options.channels[0]
        self.convolution = PitchConvolution(2, self.width)

    def forward(self, frames: Tensor) -> Tensor:
        """Map (batch, time, 24) chroma to (batch, time, 12, width)."""
        if self.training and self.augment:
            frames = augment_chroma(frames)
        x = F.relu(self.convolution(frames.sqrt().transpose(1, 2) - 0.5))
        return x.unflatten(1, (-1, 12)).permute(0, 3, 2, 1)


class DSF(SpectralClustering):
    """A convolutional embedding network, trained with a multi-similarity loss."""

    @dataclass(frozen=True)
    class Options:
        """The keys under `network`."""

        front_end: FrontEndOptions = field(default_factory=FrontEndOptions)
        width: int = 128
        layers: int = 3  # three have a receptive field of 8 s
        embedding: int = 96
        windows: int = 128  # the most that the loss takes from one song
        clustering: ClusterOptions = field(default_factory=ClusterOptions)

        def __post_init__(self) -> None:
            if min(self.width, self.layers, self.embedding, self.windows) < 1:
                raise ValueError("width, layers, embedding and windows must be above 0")

    whole_song = True
    padding_invariant = True

    def __init__(
        self, spec: FeatureSpec, options: Options, classes: Sequence[str] = CLASSES
    ) -> None:
        super().__init__(spec, options, classes)
        chroma = spec.kind == "chroma"
        front_end = options.front_end
        self.front_end = PitchFrontEnd(front_end) if chroma else build_front_end(spec, front_end)
        self.pool = max(1, round(NODE_S / (spec.hop_s * self.front_end.stride)))
        self.stride = self.pool * self.front_end.stride
        # Pitch classes go through the same weights side by side, so a song's key does not matter.
        self.pitch_groups = 12 if chroma else 1
        self.convolutions = DilatedConvolutions(
            self.front_end.tokens * self.front_end.width // self.pitch_groups,
            options.width,
            options.layers,
            math.ceil(options.embedding / self.pitch_groups),
        )
        self.margin = 2**options.layers + 2 * len(
            front_end.channels
        )  # nodes; exceeds the receptive field

    @override
    def forward(self, frames: Tensor, mask: Tensor) -> Tensor:
        """Return unit embeddings. Both ends are padded with silence, so padding has no effect."""
        blocks = []
        margin, size = self.margin * self.stride, BLOCK_NODES * self.stride
        for first in range(0, frames.shape[1], size):
            stop = min(first + size, frames.shape[1])
            block = frames[:, max(first - margin, 0) : stop + margin]
            missing = max(margin - first, 0), max(stop + margin - frames.shape[1], 0)
            blocks.append(
                self._embed_frames(F.pad(block, (0, 0, *missing)))[:, self.margin : -self.margin]
            )
        audible = frames.unflatten(1, (-1, self.stride)).amax((2, 3)) > 0
        return torch.cat(blocks, 1) * audible[..., None]

    def _embed_frames(self, frames: Tensor) -> Tensor:
        tokens = self.front_end(frames).unflatten(1, (-1, self.pool)).mean(2)
        pitch_groups = tokens.flatten(2).unflatten(2, (self.pitch_groups, -1)).transpose(1, 2)
        embedded = self.convolutions(pitch_groups.flatten(0, 1)).unflatten(
            0, (-1, self.pitch_groups)
        )
        return F.normalize(embedded.transpose(1, 2).flatten(2), dim=2)

    @override
    def curves(self, outputs: Tensor) -> Tensor:
        return outputs

    @override
    def compute_distillation_loss(
        self, outputs: Tensor, teacher_outputs: Tensor, boundary_mask: Tensor, label_mask: Tensor
    ) -> Tensor:
        """Return the sum of squared distances to the teacher's embeddings in `label_mask`."""
        return ((outputs - teacher_outputs).square().sum(2) * label_mask).sum()

    @override
    def loss(self, outputs: Tensor, targets: Targets) -> dict[str, LossTerm]:
        """Return the loss over pairs within each song: two songs' choruses need not be similar."""
        from pytorch_metric_learning import losses, miners

        loss, miner = losses.MultiSimilarityLoss(), miners.MultiSimilarityMiner()
        total, count = outputs.sum() * 0, 0  # a batch with no pair still belongs to the graph
        for embeddings, labels in zip(outputs, targets.label, strict=True):
            known = torch.nonzero(labels != UNKNOWN)[:, 0]
            known = known[:: max(1, math.ceil(len(known) / self.options.windows))]
            windows, classes = embeddings[known], labels[known]
            if len(classes.unique()) > 1:  # an excerpt has no negative pairs
                total = total + loss(windows, classes, miner(windows, classes))
                count += 1
        return {"similarity": LossTerm(total, outputs.new_tensor(count))}
