"""A transformer encoder layer, with the fastest kernels for each device."""

from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.devices import is_eager_cpu

MAX_SHORT_TOKENS = 32
POOL_OFFSETS = 2**20


@cache
def _build_mask_pool(probability: float, size: int, dtype: torch.dtype) -> Tensor:
    """Return a fixed sequence of dropout factors; a longer one begins with the shorter."""
    draws = np.random.default_rng(0).random(size, np.float32)
    return torch.from_numpy((draws >= probability) / np.float32(1 - probability)).to(dtype)


class Dropout(nn.Dropout):
    """Dropout that on a CPU, where drawing masks is slow, takes a random slice of a fixed pool."""

    def forward(self, input: Tensor) -> Tensor:
        """Return `input` with dropout applied, in training mode."""
        if not is_eager_cpu(input) or not self.training or not self.p:
            return super().forward(input)
        offset = int(torch.randint(POOL_OFFSETS, ()))
        pool = _build_mask_pool(self.p, POOL_OFFSETS + 2 ** input.numel().bit_length(), input.dtype)
        return input * pool[offset : offset + input.numel()].view(input.shape)


class EncoderLayer(nn.Module):
    """Pre-norm and GELU, with the dropouts of `nn.TransformerEncoderLayer`."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm, self.feed_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.key, self.value, self.output, self.expand, self.contract = (
            nn.Linear(width, width) for _ in range(6)
        )
        self.dropout: nn.Dropout = Dropout(dropout)

    def forward(
        self, x: Tensor, mask: Tensor | None = None, query_count: int | None = None
    ) -> Tensor:
        """Map (sequences, tokens, width) to the same, or to its first `query_count` tokens.

        No token attends to one where `mask` (sequences, tokens) is False.
        """
        normed = self.attention_norm(x)
        if query_count:
            x = x[:, :query_count]
            parts = [
                self.query(normed[:, :query_count]),
                *_apply_linears(normed, self.key, self.value),
            ]
        else:
            parts = _apply_linears(normed, self.query, self.key, self.value)
        query, key, value = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts)
        attended = self._attend(query, key, value, None if mask is None else mask[:, None, None])
        x = x + self.dropout(self.output(attended.transpose(1, 2).flatten(2)))
        hidden = self.dropout(F.gelu(self.expand(self.feed_norm(x))))
        return x + self.dropout(self.contract(hidden))

    def _attend(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
        probability = self.dropout.p if self.training else 0.0
        # On a CPU the fused kernel draws slow dropout masks; on a GPU its tiles are mostly empty
        # for short sequences.
        is_fused = not probability if is_eager_cpu(query) else key.shape[2] > MAX_SHORT_TOKENS
        if is_fused:
            return F.scaled_dot_product_attention(query, key, value, mask, probability)
        scores = (query * query.shape[-1] ** -0.5) @ key.transpose(2, 3)
        if mask is not None:
            scores = scores + torch.where(mask, 0.0, -torch.inf)
        return self.dropout(scores.softmax(3)) @ value


def _apply_linears(x: Tensor, *layers: nn.Linear) -> list[Tensor]:
    """Apply each of `layers` to `x`; on a GPU as one product, which reads `x` once."""
    if is_eager_cpu(x):
        return [layer(x) for layer in layers]
    weight = torch.cat([layer.weight for layer in layers])
    bias = torch.cat([layer.bias for layer in layers])
    return list(F.linear(x, weight, bias).chunk(len(layers), -1))
