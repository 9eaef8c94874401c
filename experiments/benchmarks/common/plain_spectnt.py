"""The baseline of the speed benchmarks: an equivalent of SpecTNT, built from stock torch layers."""

import copy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from experiments.benchmarks.common.synthetic_features import write_noise_songs
from models.features.spec import SPECS
from models.layers.harmonic_filters import HarmonicFilters
from models.layers.transformer import EncoderLayer
from models.networks.spectnt import SpecTNT
from models.training.batch_loader import Batch
from models.training.sampler import Padding, Sampler

CHUNK_S = 24


class StockLayer(nn.Module):
    """`nn.TransformerEncoderLayer` with the weights of an `EncoderLayer`."""

    def __init__(self, original: EncoderLayer) -> None:
        super().__init__()
        width = original.output.in_features
        self.layer = nn.TransformerEncoderLayer(
            width,
            original.heads,
            width,
            original.dropout.p,
            "gelu",
            batch_first=True,
            norm_first=True,
        )
        layer, attention = self.layer, self.layer.self_attn
        inputs = original.query, original.key, original.value
        attention.in_proj_weight.data = torch.cat([linear.weight.data for linear in inputs])
        attention.in_proj_bias.data = torch.cat([linear.bias.data for linear in inputs])
        attention.out_proj.load_state_dict(original.output.state_dict())
        layer.norm1, layer.norm2 = original.attention_norm, original.feed_norm
        layer.linear1, layer.linear2 = original.expand, original.contract

    def forward(
        self, x: Tensor, mask: Tensor | None = None, query_count: int | None = None
    ) -> Tensor:
        """Map (sequences, tokens, width) to the same shape. `query_count` is ignored."""
        return self.layer(x, src_key_padding_mask=None if mask is None else ~mask)


class DenseFilters(nn.Module):
    """`HarmonicFilters` as one dense matrix product."""

    def __init__(self, original: HarmonicFilters) -> None:
        super().__init__()
        self.original = original

    def forward(self, power: Tensor) -> Tensor:
        """Map (batch, time, bins) power to (batch, time, bands, harmonics)."""
        bands = (power @ self.original.build_bank()).unflatten(2, (self.original.bands, -1))
        return bands.permute(0, 3, 1, 2).contiguous().permute(0, 2, 3, 1)  # channels-first layout


def build_plain_copy(network: SpecTNT) -> SpecTNT:
    """Return a copy of `network` with stock layers and the same weights."""
    plain: Any = copy.deepcopy(network).to(memory_format=torch.contiguous_format)
    plain.front_end.filters = DenseFilters(plain.front_end.filters)
    for block in plain.blocks:
        block.spectral, block.temporal = StockLayer(block.spectral), StockLayer(block.temporal)
    return plain


def run_plain_step(network: SpecTNT, optimiser: torch.optim.Optimizer, batch: Batch) -> None:
    """Take one optimiser step on `batch`, in eager float32."""
    optimiser.zero_grad()
    terms = network.loss(network(batch.frames.float(), batch.mask), batch.targets)
    torch.stack([term.total / term.count for term in terms.values()]).sum().backward()
    optimiser.step()


def build_paper_setup(directory: Path, song_count: int = 15) -> tuple[SpecTNT, Sampler]:
    """Return the paper-size network, and a sampler of synthetic songs written to `directory`."""
    torch.manual_seed(0)
    network = SpecTNT(SPECS["stft"], SpecTNT.Options())
    songs = write_noise_songs(directory, network.spec, song_count)
    return network, Sampler(songs, network, CHUNK_S, Padding(), 0)
