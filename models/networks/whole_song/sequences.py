"""Operations along time on a padded batch of sequences, whose results ignore the padding."""

from collections.abc import Sequence
from functools import cache
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor


@cache
@torch.inference_mode(False)  # autograd cannot use a tensor that was made in inference mode
def get_constant(values: tuple[float, ...], device: torch.device, dtype: torch.dtype) -> Tensor:
    """Return `values` as a shared, read-only tensor, which is copied to `device` only once."""
    return torch.tensor(values, dtype=dtype, device=device)


class SequenceLayout:
    """The lengths of a batch of sequences that are padded at the end to the longest.

    The methods take `values` of shape (batch, time, ...), whose padding may hold any finite
    numbers. Their results are unspecified but finite in the padding.

    Attributes:
        host_lengths: The number of steps in each sequence.
        lengths: (batch, 1), the same on the device.
        max_length: The size of the time axis.
        positions: (time,), the index of each step.
        mask: (batch, time), False in the padding.
        is_padded: Whether any sequence is shorter than `max_length`.
    """

    def __init__(self, host_lengths: Sequence[int], lengths: Tensor) -> None:
        self.host_lengths, self.lengths = host_lengths, lengths
        self.max_length = max(host_lengths)
        self.is_padded = min(host_lengths) < self.max_length
        self.positions = torch.arange(self.max_length, device=lengths.device)
        self.mask = self.positions < lengths
        self._starts = self.max_length * torch.arange(len(lengths), device=lengths.device)[:, None]
        self._neighbor_indices: dict[range, Tensor] = {}

    def downsample(self, factor: int) -> Self:
        """Return the layout in which `factor` steps are one step."""
        return type(self)([n // factor for n in self.host_lengths], self.lengths // factor)

    def count_remaining_steps(self) -> Tensor:
        """Return (batch, time): the number of steps after each step, and 0 in the padding."""
        return (self.lengths - 1 - self.positions).clamp(min=0)

    def zero_padding(self, values: Tensor) -> Tensor:
        """Return `values` with zeros in the padding."""
        if not self.is_padded:
            return values
        return values * self.mask.view(*self.mask.shape, *[1] * (values.dim() - 2))

    def compute_mean(self, values: Tensor, dims: tuple[int, ...] = (1,)) -> Tensor:
        """Return the mean over `dims`, which include time (1) and are kept with size 1."""
        mean = self.zero_padding(values).mean(dims, keepdim=True)
        if not self.is_padded:
            return mean
        return mean * (self.max_length / self.lengths).view(-1, *[1] * (values.dim() - 1))

    def compute_moving_mean(self, values: Tensor, window: int) -> Tensor:
        """Return the centered mean over an odd `window` of steps, with zeros beyond the ends."""
        channels = self.zero_padding(values).flatten(2).mT
        return F.avg_pool1d(channels, window, 1, window // 2).mT.reshape(values.shape)

    def standardize(self, values: Tensor) -> Tensor:
        """Scale each channel of each sequence to zero mean and at most unit variance."""
        centered = values - self.compute_mean(values)
        return centered * (self.compute_mean(centered * centered) + 1e-3).rsqrt()

    def gather(self, values: Tensor, index: Tensor) -> Tensor:
        """Return `values[b, index[b]]` for each sequence b: (*index.shape, *values.shape[2:])."""
        selected = values.flatten(0, 1).index_select(0, self._flatten_index(index))
        return selected.view(*index.shape, *values.shape[2:])

    def scatter_sum(self, values: Tensor, index: Tensor) -> Tensor:
        """Sum `values` (batch, n, size) at the steps `index` (batch, n): (batch, time, size)."""
        sums = values.new_zeros(self.mask.numel(), values.shape[2])
        sums = sums.index_add(0, self._flatten_index(index), values.flatten(0, 1))
        return sums.view(*self.mask.shape, -1)

    def stack_neighbors(self, values: Tensor, offsets: range) -> Tensor:
        """Concatenate the steps at `offsets` from each step: the input of a convolution in time.

        Args:
            values: (batch, time, size, ...). A sequence's first and last step extend it.
            offsets: In steps.

        Returns:
            (batch, time, len(offsets) * size, ...).
        """
        if offsets not in self._neighbor_indices:
            index = self.positions[:, None] + get_constant(
                tuple(offsets), self.lengths.device, torch.long
            )
            index = index.minimum(self.lengths[..., None] - 1).clamp(min=0)
            self._neighbor_indices[offsets] = self._flatten_index(index)
        selected = values.flatten(0, 1).index_select(0, self._neighbor_indices[offsets])
        return selected.view(*values.shape[:2], -1, *values.shape[3:])

    def _flatten_index(self, index: Tensor) -> Tensor:
        """Convert (batch, ...) time indices to a vector of indices into `batch * time`."""
        return (index if len(index) == 1 else index.flatten(1) + self._starts).flatten()
