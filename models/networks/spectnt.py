"""SpecTNT (Lu et al., ISMIR 2021), with MuSFA's head and loss."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import override

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from data_adapters.annotation import CLASSES
from models.features.spec import FeatureSpec
from models.layers.front_ends import FrontEndOptions, build_front_end
from models.layers.transformer import EncoderLayer
from models.losses import compute_musfa_loss
from models.networks.base import LossTerm, Network
from models.targets import Targets

MAX_FRAMES = 640  # two minutes
PART_NAMES = {
    **dict.fromkeys(("front_end", "project"), "front_end"),
    **dict.fromkeys(("frequency_embedding", "temporal_embedding", "blocks"), "blocks"),
    **dict.fromkeys(("norm", "head"), "head"),
}


class Block(nn.Module):
    """Attention across frequency within each frame, and then across time."""

    def __init__(self, options: "SpecTNT.Options") -> None:
        super().__init__()
        width = options.width
        self.to_spectral, self.to_temporal = nn.Linear(width, width), nn.Linear(width, width)
        self.spectral = EncoderLayer(width, options.spectral_heads, options.dropout)
        self.temporal = EncoderLayer(width, options.temporal_heads, options.dropout)

    def forward(
        self, tokens: Tensor, temporal: Tensor, mask: Tensor, last: bool
    ) -> tuple[Tensor, Tensor]:
        """Update `tokens` (batch * time, 1 + frequency, width) and `temporal` (batch, time, width).

        `mask` is (batch, time). If `last`, only the frequency class token is computed.
        """
        tokens = tokens.clone()
        tokens[:, 0] += self.to_spectral(temporal).flatten(0, 1)
        tokens = self.spectral(tokens, query_count=1 if last else None)
        temporal = temporal + self.to_temporal(tokens[:, 0]).view_as(temporal)
        return tokens, self.temporal(temporal, mask)


class SpecTNT(Network):
    """A front end and SpecTNT blocks, whose outputs are boundary and class logits."""

    @dataclass(frozen=True)
    class Options:
        """The keys under `network`."""

        front_end: FrontEndOptions = field(default_factory=FrontEndOptions)
        width: int = 96
        blocks: int = 5
        spectral_heads: int = 4
        temporal_heads: int = 8
        dropout: float = 0.15
        boundary_weight: float = 0.9  # the function loss gets the rest
        ctl: bool = True

        def __post_init__(self) -> None:
            if self.width % self.spectral_heads or self.width % self.temporal_heads:
                raise ValueError("width must be a multiple of spectral_heads and temporal_heads")
            if not 0 <= self.boundary_weight <= 1:
                raise ValueError(f"boundary_weight must be from 0 to 1, not {self.boundary_weight}")

    max_frames = MAX_FRAMES
    static_step = True
    class_heads = ("head",)

    def __init__(
        self, spec: FeatureSpec, options: Options, classes: Sequence[str] = CLASSES
    ) -> None:
        super().__init__(spec, options, classes)
        width = options.width
        self.front_end = build_front_end(spec, options.front_end)
        self.stride, self.reach = self.front_end.stride, self.front_end.reach
        is_same_width = self.front_end.width == width
        self.project = nn.Identity() if is_same_width else nn.Linear(self.front_end.width, width)
        self.frequency_embedding = nn.Parameter(torch.randn(1 + self.front_end.tokens, width) / 50)
        # Starting from sinusoids, attention can find a frame's neighbours from the first step.
        angles = torch.arange(MAX_FRAMES)[:, None] * torch.logspace(0, -2, width // 2)
        self.temporal_embedding = nn.Parameter(torch.cat([angles.sin(), angles.cos()], 1) / 4)
        self.blocks = nn.ModuleList(Block(options) for _ in range(options.blocks))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, 1 + len(classes))
        nn.init.constant_(self.head.bias, -2.0)  # every curve is mostly zero

    @override
    def get_part_name(self, parameter_name: str) -> str:
        module_name = super().get_part_name(parameter_name)
        return PART_NAMES.get(module_name, module_name)

    @override
    def encode(self, frames: Tensor) -> Tensor:
        tokens = self.project(self.front_end(frames))
        return F.pad(tokens, (0, 0, 1, 0)) + self.frequency_embedding

    @override
    def forward_encoded(self, encoded: Tensor, mask: Tensor) -> Tensor:
        tokens = encoded.flatten(0, 1)
        temporal = self.temporal_embedding[: mask.shape[1]].repeat(len(mask), 1, 1)
        for block in self.blocks:
            tokens, temporal = block(tokens, temporal, mask, block is self.blocks[-1])
        return self.head(self.norm(temporal))

    @override
    def forward(self, frames: Tensor, mask: Tensor) -> Tensor:
        return self.forward_encoded(self.encode(frames), mask)

    @override
    def loss(self, outputs: Tensor, targets: Targets) -> dict[str, LossTerm]:
        return compute_musfa_loss(outputs, targets, self.options.boundary_weight, self.options.ctl)
