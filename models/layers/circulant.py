"""Weights of convolutions that are circular in pitch class."""

import torch
from torch import Tensor


def expand_circulant(kernel: Tensor, dim: int) -> Tensor:
    """Expand one axis of a kernel to the circulant matrix of its circular convolution.

    Args:
        kernel: (..., size, ...), indexed along `dim` by (input - output) modulo `size`.
        dim: The axis to expand, counted from 0.

    Returns:
        (..., size, size, ...), indexed along `dim` by input and along `dim + 1` by output.
    """
    positions = torch.arange(kernel.shape[dim], device=kernel.device)
    index = (positions[:, None] - positions) % len(positions)
    return kernel.index_select(dim, index.flatten()).unflatten(dim, index.shape)
