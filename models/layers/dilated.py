"""Dilated convolutions in time, which the convolutional networks apply after a front end."""

import torch.nn.functional as F
from torch import Tensor, nn


class DilatedConvolutions(nn.Module):
    """Residual convolutions with a receptive field of 2**layers - 1 frames on either side."""

    def __init__(self, inputs: int, width: int, layers: int, outputs: int) -> None:
        super().__init__()
        self.first = nn.Linear(inputs, width)
        self.blocks = nn.ModuleList(
            nn.Conv1d(width, width, 3, padding=2**n, dilation=2**n) for n in range(layers)
        )
        self.last = nn.Linear(width, outputs)

    def forward(self, x: Tensor) -> Tensor:
        """Map (batch, time, inputs) to (batch, time, outputs)."""
        x = self.first(x).transpose(1, 2).contiguous()
        for block in self.blocks:
            x = x + block(F.relu(x))
        return self.last(x.transpose(1, 2))
