"""MuSFA's chunks, curves and loss on dilated convolutions, which a CPU can train in minutes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import override

import torch
from torch import Tensor, nn

from data_adapters.annotation import CLASSES
from models.features.spec import FeatureSpec
from models.layers.dilated import DilatedConvolutions
from models.layers.front_ends import FrontEndOptions, build_front_end
from models.losses import compute_musfa_loss
from models.networks.base import LossTerm, Network
from models.targets import Targets


class CNN(Network):
    """A front end and dilated convolutions, with MuSFA's outputs and loss."""

    @dataclass(frozen=True)
    class Options:
        """The keys under `network`."""

        front_end: FrontEndOptions = field(default_factory=FrontEndOptions)
        width: int = 48
        layers: int = 6  # six have a receptive field of 24 s
        boundary_weight: float = 0.9
        ctl: bool = True

        def __post_init__(self) -> None:
            if not 0 <= self.boundary_weight <= 1:
                raise ValueError(f"boundary_weight must be from 0 to 1, not {self.boundary_weight}")

    pads_start = True
    static_step = True
    class_heads = ("convolutions.last",)
    decay_frames: Tensor

    def __init__(
        self, spec: FeatureSpec, options: Options, classes: Sequence[str] = CLASSES
    ) -> None:
        super().__init__(spec, options, classes)
        self.front_end = build_front_end(spec, options.front_end)
        self.stride = self.front_end.stride
        inputs = self.front_end.tokens * self.front_end.width
        self.context = nn.Linear(inputs, inputs)
        self.convolutions = DilatedConvolutions(
            inputs + 4, options.width, options.layers, 1 + len(classes)
        )
        nn.init.constant_(self.convolutions.last.bias, -2.0)  # every curve is mostly zero
        self.register_buffer("decay_frames", torch.tensor([20.0, 100.0]), persistent=False)

    @override
    def get_part_name(self, parameter_name: str) -> str:
        is_head = parameter_name.startswith(self.class_heads)
        return "head" if is_head else super().get_part_name(parameter_name)

    @override
    def encode(self, frames: Tensor) -> Tensor:
        return self.front_end(frames).flatten(2)

    @override
    def forward_encoded(self, encoded: Tensor, mask: Tensor) -> Tensor:
        """Centre frames on the chunk's mean, add their distance to padding, and convolve."""
        valid = mask[..., None].to(encoded.dtype)
        valid_before, valid_count = valid.cumsum(1), valid.sum(1, keepdim=True)
        mean = (encoded * valid).sum(1, keepdim=True) / valid_count
        start = (-valid_before / self.decay_frames).exp() * (1 - valid[:, :1])
        end = ((valid_before - valid_count) / self.decay_frames).exp() * (1 - valid[:, -1:])
        x = torch.cat([encoded - mean + self.context(mean), 3 * start, 3 * end], 2)
        return self.convolutions(x * valid)

    @override
    def forward(self, frames: Tensor, mask: Tensor) -> Tensor:
        return self.forward_encoded(self.encode(frames), mask)

    @override
    def loss(self, outputs: Tensor, targets: Targets) -> dict[str, LossTerm]:
        return compute_musfa_loss(outputs, targets, self.options.boundary_weight, self.options.ctl)
