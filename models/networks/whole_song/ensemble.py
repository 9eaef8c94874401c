"""Layers that apply a different ensemble member's weights to each sequence of a batch.

One member's modules run the forward pass, and look up their weights in `MemberWeights`. The
members keep separate parameters, so that one without a sequence gets no gradient and the
optimizer skips it.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.layers.circulant import expand_circulant

PITCH_CLASSES = 12

ParameterKey = tuple[nn.Module, str]  # a layer of the first member, and "weight" or "bias"


class MemberLayer(nn.Module):
    """A layer whose `forward` takes its `weight` and `bias` from `MemberWeights`."""


class MemberWeights:
    """The weights for each sequence of a batch.

    Args:
        members: The distinct members that have a sequence. The first runs the forward pass.
        host_indices: For each sequence, its index into `members`.
        indices: (batch,), the same on the device.

    Attributes:
        is_stacked: Whether there are several members. Otherwise layers use their own weights.
    """

    def __init__(
        self, members: Sequence[nn.Module], host_indices: Sequence[int], indices: Tensor
    ) -> None:
        self.is_stacked = len(members) > 1
        self._host_indices = host_indices
        self._copies: dict[nn.Module, tuple[nn.Module, ...]] = {}
        self._stacked: dict[ParameterKey, Tensor] = {}
        if self.is_stacked:
            module_lists = [member.modules() for member in members]
            self._copies = {copies[0]: copies for copies in zip(*module_lists, strict=True)}
            self._stack_parameters(indices)

    def get_modules(self, module: nn.Module) -> list[nn.Module]:
        """Return, for each sequence, its member's copy of the first member's `module`."""
        copies = self._copies.get(module, (module,))
        return [copies[index] for index in self._host_indices]

    def get_parameters(self, layer: MemberLayer) -> tuple[Tensor, Tensor]:
        """Return each sequence's weight and bias for `layer`, if `is_stacked`.

        A vector has shape (batch, 1, size), a matrix is transposed to (batch, inputs, outputs),
        and any other parameter has shape (batch, *shape).
        """
        return self._stacked[layer, "weight"], self._stacked[layer, "bias"]

    def _stack_parameters(self, indices: Tensor) -> None:
        """Select parameters in groups that differ only in their first axis, to save kernels."""
        groups: dict[torch.Size, dict[ParameterKey, list[Tensor]]] = defaultdict(dict)
        for layer, copies in self._copies.items():
            for name in ("weight", "bias") if isinstance(layer, MemberLayer) else ():
                parameters = [getattr(copy, name) for copy in copies]
                groups[parameters[0].shape[1:]][layer, name] = parameters
        for shape, group in groups.items():
            by_member = list(zip(*group.values(), strict=True))
            joined = torch.cat(list(chain(*by_member))).view(len(by_member), -1, *shape or (1,))
            selected = joined.index_select(0, indices)
            sizes = [parameter.shape[0] for parameter in by_member[0]]
            parts = selected.mT.split(sizes, 2) if len(shape) < 2 else selected.split(sizes, 1)
            self._stacked.update(zip(group, parts, strict=True))


class Linear(nn.Linear, MemberLayer):
    """`nn.Linear` with each sequence's own weights."""

    def forward(self, x: Tensor, weights: MemberWeights) -> Tensor:  # type: ignore[override]
        """Map (batch, ..., inputs) to (batch, ..., outputs)."""
        if not weights.is_stacked:
            return F.linear(x, self.weight, self.bias)
        weight, bias = weights.get_parameters(self)
        outputs = torch.baddbmm(bias, x.flatten(1, -2), weight)
        return outputs if x.dim() == 3 else outputs.view(*x.shape[:-1], -1)


class LayerNorm(nn.LayerNorm, MemberLayer):
    """`nn.LayerNorm` with each sequence's own weights."""

    def forward(self, x: Tensor, weights: MemberWeights) -> Tensor:  # type: ignore[override]
        """Normalize (batch, time, width) along its last axis."""
        if not weights.is_stacked:
            return super().forward(x)
        weight, bias = weights.get_parameters(self)
        return F.layer_norm(x, self.normalized_shape, eps=self.eps) * weight + bias


class PitchLinear(MemberLayer):
    """A convolution over all pitch classes that is circular, so equivariant to transposition."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        scale = (PITCH_CLASSES * inputs) ** -0.5
        self.weight = nn.Parameter(torch.randn(PITCH_CLASSES, inputs, outputs) * scale)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor, weights: MemberWeights) -> Tensor:
        """Map (batch, time, inputs, 12) to (batch, time, outputs, 12)."""
        if weights.is_stacked:
            kernel, bias = weights.get_parameters(self)
        else:
            kernel, bias = self.weight.expand(len(x), -1, -1, -1), self.bias
        matrix = expand_circulant(kernel, 1).permute(0, 3, 1, 4, 2).flatten(3).flatten(1, 2)
        outputs = torch.bmm(x.flatten(2), matrix).unflatten(2, (-1, PITCH_CLASSES))
        return outputs + bias[..., None]


class Sequential(nn.Sequential):
    """`nn.Sequential` that passes `MemberWeights` to each `MemberLayer`."""

    def forward(self, x: Tensor, weights: MemberWeights) -> Tensor:  # type: ignore[override]
        """Apply the layers in order to `x` (batch, ..., inputs)."""
        for layer in self:
            x = layer(x, weights) if isinstance(layer, MemberLayer) else layer(x)
        return x
