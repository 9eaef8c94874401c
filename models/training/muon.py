"""Muon (Jordan et al., 2024), with AdamW for all that is not a matrix.

`torch.optim.Muon` takes only 2-D weights, and computes in bf16, which most CPUs have to emulate.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.95
MIN_MATRIX_SIDE = 16  # thinner matrices are heads and embeddings, which get AdamW updates
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
ADAM_RMS = 0.2  # of a typical AdamW update, so that one learning rate suits both


def orthogonalise_matrices(x: Tensor) -> Tensor:
    """Return (matrices, rows, columns) `x` with every singular value brought near 1."""
    if x.shape[1] > x.shape[2]:
        return orthogonalise_matrices(x.mT).mT
    a, b, c = NEWTON_SCHULZ
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def _is_matrix(weight: Tensor) -> bool:
    return weight.dim() > 1 and min(weight.flatten(1).shape) >= MIN_MATRIX_SIDE


class Muon(torch.optim.AdamW):
    """AdamW, except that weight matrices get orthogonalised momentum updates."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Update the parameters. This consumes the gradients of the weight matrices."""
        for group in self.param_groups:
            self._update_matrices(group)
        return super().step(closure)

    def _update_matrices(self, group: dict[str, Any]) -> None:
        weights_by_shape = defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None and _is_matrix(weight):
                weights_by_shape[weight.shape].append(weight)
        for weights in weights_by_shape.values():
            updates = orthogonalise_matrices(
                torch.stack(list(map(self._update_momentum, weights))).flatten(2)
            )
            step_size = group["lr"] * ADAM_RMS * max(updates.shape[1:]) ** 0.5
            for weight, update in zip(weights, updates, strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.reshape(weight.shape), alpha=step_size)
                weight.grad = None  # so that AdamW skips it

    def _update_momentum(self, weight: Any) -> Tensor:
        """Update the weight's momentum buffer, and return its Nesterov direction."""
        if not (state := self.state[weight]):
            # AdamW loads no state that lacks a step.
            state.update(momentum=torch.zeros_like(weight), step=torch.zeros(()))
        return weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM)
