"""MuSFA's losses. Each counts only the frames where its labels are known."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from models.targets import UNKNOWN, Targets

LOG_ZERO = -1e9  # as a log-probability; infinity would give NaN gradients


@dataclass(frozen=True)
class LossTerm:
    """A loss that the trainer evaluates as `total / count`, both summed over the whole batch.

    Both are scalars, and `count` may depend on the targets alone.
    """

    total: Tensor
    count: Tensor


def compute_musfa_loss(
    outputs: Tensor, targets: Targets, boundary_weight: float, with_ctl: bool
) -> dict[str, LossTerm]:
    """Return MuSFA's weighted loss terms.

    Args:
        outputs: (batch, time, 1 + classes) logits of the boundary curve and the function curves.
        targets: The targets at those frames.
        boundary_weight: Weight of the boundary term; the others get one minus it.
        with_ctl: Whether to add the connectionist temporal localisation term.
    """
    boundary, functions = outputs[..., 0], outputs[..., 1:]
    weight, labelled = 1 - boundary_weight, targets.label_mask
    terms = {
        "boundary": masked_cross_entropy(
            boundary, targets.boundary_curve(), targets.boundary_mask, boundary_weight
        ),
        # Summed over classes. With their mean, CTL dominates and one class takes every frame.
        "function": masked_cross_entropy(
            functions, targets.function_curves(), labelled, weight * functions.shape[2]
        ),
    }
    if with_ctl:
        log_probabilities = F.logsigmoid(functions).log_softmax(2)
        total = compute_ctl_loss(log_probabilities, targets.tokens, labelled).sum()
        terms["ctl"] = LossTerm(weight * total, labelled.sum())
    return terms


def masked_cross_entropy(logits: Tensor, target: Tensor, mask: Tensor, weight: float) -> LossTerm:
    """Return `weight` times the binary cross-entropy of the frames in `mask` (batch, time).

    `logits` and `target` are (batch, time), or (batch, time, curves) to average over curves.
    """
    losses = F.binary_cross_entropy_with_logits(logits, target, reduction="none")
    return LossTerm(weight * (losses.view(*mask.shape, -1).mean(2) * mask).sum(), mask.sum())


def compute_ctl_loss(log_probabilities: Tensor, tokens: Tensor, mask: Tensor) -> Tensor:
    """Return the (batch,) connectionist temporal localisation loss.

    It is the negative log-likelihood of `tokens` (batch, tokens) under `log_probabilities` (batch,
    time, classes), summed over all alignments that give each token, in order, one or more of the
    frames in `mask` (batch, time).
    """
    index = tokens.clamp(min=0)[:, None].expand(-1, mask.shape[1], -1)
    emissions = log_probabilities.double().gather(2, index) * mask[..., None]
    # With running sums, the forward recursion takes one step for each token, not for each frame.
    inclusive_sums = emissions.cumsum(1)
    exclusive_sums = inclusive_sums - emissions
    likelihood = emissions.sum((1, 2)) * 0  # an example with no token still belongs to the graph
    entry_scores = torch.where(mask.cumsum(1) == 1, 0.0, LOG_ZERO).double()
    for token in range(tokens.shape[1]):
        starts = (entry_scores - exclusive_sums[..., token]).masked_fill(~mask, LOG_ZERO)
        forward = inclusive_sums[..., token] + starts.logcumsumexp(1)
        likelihood = torch.where(tokens[:, token] != UNKNOWN, forward[:, -1], likelihood)
        entry_scores = F.pad(forward[:, :-1], (1, 0), value=LOG_ZERO)
    return -likelihood.to(log_probabilities.dtype)
