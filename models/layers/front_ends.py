"""Learned front ends: cached features in, a few frequency tokens for each output frame out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from operator import mul

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchaudio.functional import amplitude_to_DB

from models.features.spec import FeaturePart, FeatureSpec
from models.layers.augmentation import augment_chroma, augment_power
from models.layers.circulant import expand_circulant
from models.layers.feature_parts import initialize_to_zero, split_parts
from models.layers.harmonic_filters import HarmonicFilters
from models.layers.normalization import Standardizer

OUTPUT_HOP_S = 0.192
FLOOR_POWER = 1e-4
DECIBEL_UNIT = 20.0  # decibels that the ResNet receives as 1
CHANGE_FRAMES = (1, 2, 4, 8)
EMBEDDING_DROPOUT = 0.1


@dataclass(frozen=True)
class FrontEndOptions:
    """The keys under `network.front_end`."""

    channels: tuple[int, ...] = (16, 48, 96)  # one residual block for each
    harmonics: int = 6  # STFT only
    bins_per_semitone: int = 2  # STFT only
    strided: bool = True  # otherwise the blocks run at full resolution, and pooling follows
    pool_first: bool = False  # average to the output rate before any filter: for tiny networks
    augment: bool = True


class FrontEnd(nn.Module):
    """Base of modules that map (batch, time * stride, bins) to (batch, time, tokens, width)."""

    stride: int
    reach: int  # receptive field on either side, in output frames
    tokens: int
    width: int


class ResidualBlock(nn.Module):
    """Two 2-D convolutions with a projected skip connection; `stride` is (time, frequency)."""

    def __init__(self, inputs: int, outputs: int, stride: tuple[int, int]) -> None:
        super().__init__()
        kernel = (max(3, stride[0]), 3)  # no frame is skipped
        self.first = nn.Conv2d(inputs, outputs, kernel, stride, padding=1)
        self.second = nn.Conv2d(outputs, outputs, 3, padding=1)
        self.skip = nn.Linear(inputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        """Map (batch, inputs, time, frequency) to (batch, outputs, time, frequency), strided."""
        # As a strided 1 x 1 convolution in channels-last, its backward pass crashes oneDNN.
        rows, columns = self.first.stride
        skipped = self.skip(x[..., ::rows, ::columns].permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        return F.relu(self.second(F.relu(self.first(x))) + skipped)


class SpectralFrontEnd(FrontEnd):
    """Harmonic filters on an STFT, or mel bands as they are; then decibels and a 2-D ResNet."""

    def __init__(self, spec: FeatureSpec, options: FrontEndOptions) -> None:
        super().__init__()
        self.options = options
        self.stride = compute_stride(spec)
        self.filters: HarmonicFilters | None = None
        planes, bands = 1, spec.bins
        if spec.kind == "stft":
            self.filters = HarmonicFilters(spec, options.harmonics, options.bins_per_semitone)
            planes, bands = options.harmonics, self.filters.bands
        depth = len(options.channels)
        self.pool = (1 if options.pool_first else self.stride, 2**depth)
        strides = [(s, 2) for s in _factorise_stride(self.pool[0], depth)]
        if not options.strided:
            strides = [(1, 1)] * depth
        steps = list(accumulate((rows for rows, _ in strides), mul, initial=1))
        self.reach = math.ceil(sum(map(sum, pairwise(steps))) / self.pool[0])
        inputs = (planes, *options.channels[:-1])
        self.blocks = nn.Sequential(*map(ResidualBlock, inputs, options.channels, strides))
        self.blocks.to(memory_format=torch.channels_last)
        self.tokens, self.width = math.ceil(bands / 2**depth), options.channels[-1]

    def forward(self, frames: Tensor) -> Tensor:
        """Map (batch, time * stride, bins) magnitudes to (batch, time, tokens, width)."""
        power = frames.square()  # exceeds the range of float16, but not that of bfloat16
        if self.options.pool_first:
            power = power.unflatten(1, (-1, self.stride)).mean(2)
        if self.training and self.options.augment:
            power = augment_power(power)
        bands = self.filters(power) if self.filters else power[..., None]
        x = amplitude_to_DB(bands.float() + FLOOR_POWER, 10 / DECIBEL_UNIT, 0.0, 0.0)
        x = self.blocks(x.permute(0, 3, 1, 2))
        if not self.options.strided:
            x = F.avg_pool2d(x, self.pool, ceil_mode=True)
        return x.permute(0, 2, 3, 1)


class PitchConvolution(nn.Module):
    """A convolution over three frames and all twelve pitch classes, circular in pitch."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, inputs, 12, 3) * (18 * inputs) ** -0.5)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        """Map (batch, inputs * 12, time) to (batch, outputs * 12, time)."""
        rolled = expand_circulant(self.weight, 2).movedim(3, 1)
        weight = rolled.flatten(0, 1).flatten(1, 2)
        return F.conv1d(x, weight, self.bias.repeat_interleave(12), padding=1)


class ChromaFrontEnd(FrontEnd):
    """Two convolutions, pooled over pitch so that key does not matter, then dilated ones in time.

    `channels` gives the width of the first two, and then of each dilated block.
    """

    def __init__(self, spec: FeatureSpec, options: FrontEndOptions) -> None:
        super().__init__()
        self.options = options
        pitch_width, self.width = options.channels[0], options.channels[-1]
        self.stride, self.tokens = 1, 2
        self.reach = max(CHANGE_FRAMES) + 2 ** len(options.channels) - 1
        self.first = PitchConvolution(2, pitch_width)
        self.second = PitchConvolution(pitch_width, pitch_width)
        width = self.tokens * self.width
        # Inputs: the pooled channels, and the level and change of the bass and treble chroma.
        self.merge = nn.Conv1d(2 * pitch_width + 2 + 2 * len(CHANGE_FRAMES), width, 3, padding=1)
        self.blocks = _build_dilated_blocks(width, range(1, len(options.channels)))

    def forward(self, frames: Tensor) -> Tensor:
        """Map (batch, time, 24) chroma to (batch, time, 2, width)."""
        if self.training and self.options.augment:
            frames = augment_chroma(frames)
        chroma = frames.sqrt().transpose(1, 2)
        x = F.relu(self.second(F.relu(self.first(chroma - 0.5)))).unflatten(1, (-1, 12))
        registers = chroma.unflatten(1, (2, 12))
        unit = F.normalize(registers, dim=2)
        changes = [1 - (unit * F.pad(unit, (n, 0))[..., :-n]).sum(2) for n in CHANGE_FRAMES]
        x = self.merge(torch.cat([x.amax(2), x.mean(2), 4 * registers.mean(2) - 2, *changes], 1))
        for block in self.blocks:
            x = x + block(F.gelu(x))
        return x.transpose(1, 2).unflatten(2, (self.tokens, self.width))


class EmbeddingFrontEnd(FrontEnd):
    """Averaging to the output rate, standardization, a projection, and dilated convolutions.

    The last of `channels` is the width, and there is one convolution for each. Only the average
    is computed at the input rate, and only the projection at the input's number of dimensions.
    """

    def __init__(self, part: FeaturePart, options: FrontEndOptions) -> None:
        super().__init__()
        self.stride, self.tokens, self.width = compute_stride(part.spec), 2, options.channels[-1]
        self.reach = 2 ** len(options.channels) - 1
        self.standardizer = Standardizer(part)
        self.dropout = nn.Dropout1d(EMBEDDING_DROPOUT * options.augment)
        self.project = nn.Linear(part.spec.bins, self.tokens * self.width)
        self.blocks = _build_dilated_blocks(self.tokens * self.width, range(len(options.channels)))

    def forward(self, frames: Tensor) -> Tensor:
        """Map (batch, time * stride, bins) embeddings to (batch, time, 2, width)."""
        x = self.standardizer(frames.unflatten(1, (-1, self.stride)).mean(2))
        x = self.project(self.dropout(x.mT).mT).mT
        for block in self.blocks:
            x = x + block(F.gelu(x))
        return x.mT.unflatten(2, (self.tokens, self.width))


class AddedFrontEnd(nn.Module):
    """The front end of a further part of a list, with a projection that is zero at first."""

    def __init__(self, part: FeaturePart, options: FrontEndOptions, primary: FrontEnd) -> None:
        super().__init__()
        self.columns, self.stride = part.columns, primary.stride
        # The part is averaged to the output rate first, so its front end has a stride of 1.
        pooled = replace(part.spec, hop_samples=math.ceil(OUTPUT_HOP_S * part.spec.rate_hz))
        self.front_end = _build_part_front_end(part._replace(spec=pooled), options)
        inputs = self.front_end.tokens * self.front_end.width
        self.merge = initialize_to_zero(nn.Linear(inputs, primary.tokens * primary.width))

    def forward(self, frames: Tensor) -> Tensor:
        """Map (batch, time * stride, bins of the list) to (batch, time, tokens * width)."""
        pooled = frames[..., self.columns].unflatten(1, (-1, self.stride)).mean(2)
        return self.merge(self.front_end(pooled).flatten(2))


class ListFrontEnd(FrontEnd):
    """The primary part's front end, to whose tokens every other part of a list adds a term."""

    def __init__(self, spec: FeatureSpec, options: FrontEndOptions) -> None:
        super().__init__()
        primary_part, added_parts = split_parts(spec)
        self.columns = primary_part.columns
        self.primary = primary = _build_part_front_end(primary_part, options)
        added = {name: AddedFrontEnd(part, options, primary) for name, part in added_parts.items()}
        self.added_features = nn.ModuleDict(added)
        self.stride, self.tokens, self.width = primary.stride, primary.tokens, primary.width
        self.reach = max(primary.reach, *(module.front_end.reach for module in added.values()))

    def forward(self, frames: Tensor) -> Tensor:
        """Map (batch, time * stride, bins) to (batch, time, tokens, width)."""
        tokens = self.primary(frames[..., self.columns])
        for added in self.added_features.values():
            tokens = tokens + added(frames).view(tokens.shape)
        return tokens


def compute_stride(spec: FeatureSpec) -> int:
    """Return the number of frames of `spec` that is nearest to `OUTPUT_HOP_S`, and at least 1."""
    return max(1, round(OUTPUT_HOP_S / spec.hop_s))


def _build_dilated_blocks(width: int, exponents: range) -> nn.ModuleList:
    return nn.ModuleList(nn.Conv1d(width, width, 3, padding=2**n, dilation=2**n) for n in exponents)


def _factorise_stride(number: int, count: int) -> Sequence[int]:
    """Return `count` strides whose product is `number`: twos first, then the remainder."""
    factors: list[int] = []
    while len(factors) < count - 1 and number % 2 == 0:
        factors.append(2)
        number //= 2
    return [*factors, number, *[1] * (count - 1 - len(factors))]


def build_front_end(spec: FeatureSpec, options: FrontEndOptions) -> FrontEnd:
    """Return the front end for the features of `spec`."""
    if spec.members:
        return ListFrontEnd(spec, options)
    return _build_part_front_end(spec.parts[0], options)


def _build_part_front_end(part: FeaturePart, options: FrontEndOptions) -> FrontEnd:
    if part.spec.is_embedding:
        return EmbeddingFrontEnd(part, options)
    return (ChromaFrontEnd if part.spec.kind == "chroma" else SpectralFrontEnd)(part.spec, options)
