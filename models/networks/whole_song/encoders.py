"""The encoders of local sound: for chroma, for STFT or mel features, and for embeddings."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from models.features.spec import FeaturePart, FeatureSpec
from models.layers.front_ends import FrontEndOptions, build_front_end, compute_stride
from models.layers.normalization import Standardizer
from models.networks.whole_song.ensemble import PITCH_CLASSES, Linear, MemberWeights, PitchLinear
from models.networks.whole_song.layers import ChannelDropout
from models.networks.whole_song.repeats import ROW_FRAMES
from models.networks.whole_song.sequences import SequenceLayout

FRAME_SIZE, ROW_SIZE = 8, 32
SPECTRUM_BANDS = 72
KEY_STEP_FRAMES = 8
KEY_FRAMES = range(96, 4096)  # a longer recording is unlikely to be one song with one key change
MAX_KEY_SHIFT = 3  # semitones
MIN_KEY_GAIN = 2  # in cosine similarity, summed over steps


class Encoding(NamedTuple):
    """The output of an encoder.

    Attributes:
        signal: (batch, frames, 2, bands), a lower and an upper register. It is not learned.
        frames: (batch, frames, FRAME_SIZE), learned.
        rows: (batch, rows, ROW_SIZE), learned.
    """

    signal: Tensor
    frames: Tensor
    rows: Tensor


def _normalize_level(signal: Tensor, frames: SequenceLayout) -> Tensor:
    """Scale each sequence of (batch, frames, 2, bands) to a mean of 0.5, by a gain of 5 at most."""
    return signal * (0.5 / frames.compute_mean(signal, (1, 2, 3)).clamp(min=0.1))


def pool_rows(values: Tensor) -> Tensor:
    """Average (batch, frames, ...) to (batch, rows, ...)."""
    return values.unflatten(1, (-1, ROW_FRAMES)).mean(2)


def fold_dimensions(values: Tensor, size: int) -> Tensor:
    """Map (..., dimensions) to (..., `size`) by summing the dimensions that are `size` apart.

    Like a random projection, this keeps the variance and approximately the dot products, but it
    needs no matrix. Fewer dimensions than `size` are repeated.
    """
    group_count = -(-values.shape[-1] // size)
    if group_count == 1:
        return values.tile(-(-size // values.shape[-1]))[..., :size]
    padded = F.pad(values, (0, -values.shape[-1] % size))
    return padded.unflatten(-1, (group_count, size)).sum(-2) * (size / values.shape[-1]) ** 0.5


class ChromaEncoder(nn.Module):
    """Two layers that are circular in pitch. The second also receives the song's mean chroma."""

    stride = 1

    def __init__(self, noise: float, key_change: bool) -> None:
        super().__init__()
        self.noise, self.key_change = noise, key_change
        self.first = PitchLinear(6, FRAME_SIZE)
        self.second = PitchLinear(FRAME_SIZE + 8, ROW_SIZE // 2)

    def forward(
        self, chroma: Tensor, frames: SequenceLayout, rows: SequenceLayout, weights: MemberWeights
    ) -> Encoding:
        """Encode bass and treble `chroma`, (batch, frames, 24)."""
        signal = chroma.clamp(min=0).sqrt().unflatten(2, (2, PITCH_CLASSES))
        if self.training and self.noise:
            signal = self._augment_signal(signal)
        signal = _normalize_level(signal, frames)
        if self.key_change:
            signal = undo_key_change(signal, frames)
        x = 3 * signal - 1.5
        frame_state = self.first(frames.stack_neighbors(x, range(-1, 2)), weights).relu()
        row_chroma = pool_rows(x)
        context = rows.stack_neighbors(rows.compute_moving_mean(row_chroma, 3), range(-2, 3, 4))
        key = (2 * frames.compute_mean(x)).expand_as(row_chroma)
        inputs = torch.cat([pool_rows(frame_state), row_chroma, context, key], 2)
        row_state = self.second(inputs, weights).relu()
        pooled = torch.cat([row_state.max(3).values, row_state.mean(3)], 2)
        return Encoding(signal, 2 * frame_state.mean(3), pooled)

    def _augment_signal(self, signal: Tensor) -> Tensor:
        """Apply random gains and noise to (batch, frames, 2, 12)."""
        gains = torch.randn_like(signal[:, :1]) + torch.randn_like(signal[:, :1, :, :1])
        signal = signal * (0.1 * gains).exp()
        # The noise is proportional to each frame's level, so that silence stays silent.
        scale = self.noise * torch.rand_like(signal[:, :1, :1, :1])
        deviation = scale * signal.mean((2, 3), keepdim=True)
        return torch.addcmul(signal, deviation, torch.randn_like(signal)).relu()


class SpectrumEncoder(nn.Module):
    """The shared front end for STFT or mel features. The repeat search uses fixed bands."""

    bands: Tensor

    def __init__(self, spec: FeatureSpec, options: FrontEndOptions) -> None:
        super().__init__()
        self.front_end = build_front_end(spec, options)
        self.stride = self.front_end.stride
        self.project = Linear(self.front_end.tokens * self.front_end.width, FRAME_SIZE + ROW_SIZE)
        edges = np.linspace(0, spec.bins, SPECTRUM_BANDS + 1)
        if spec.kind == "stft":  # semitones from 100 Hz
            edges_hz = 100 * 2 ** (np.arange(SPECTRUM_BANDS + 1) / 12)
            edges = edges_hz * spec.window_samples / spec.rate_hz + 0.5
        coverage = (edges - np.arange(spec.bins)[:, None]).clip(0, 1)
        self.register_buffer("bands", torch.tensor(np.diff(coverage)).float(), persistent=False)

    def forward(
        self,
        magnitudes: Tensor,
        frames: SequenceLayout,
        rows: SequenceLayout,
        weights: MemberWeights,
    ) -> Encoding:
        """Encode `magnitudes`, (batch, frames * stride, bins)."""
        bands = magnitudes.unflatten(1, (-1, self.stride)).mean(2) @ self.bands
        signal = (bands / (frames.compute_mean(bands, (1, 2)) + 1e-6)).sqrt()
        signal = _normalize_level(signal.unflatten(2, (2, -1)), frames)
        # The front end takes no mask, so it receives each sequence without its padding.
        tokens = [
            front_end(sequence[None, : length * self.stride])[0].flatten(1)
            for front_end, sequence, length in zip(
                weights.get_modules(self.front_end), magnitudes, frames.host_lengths, strict=True
            )
        ]
        learned = self.project(pad_sequence(tokens, batch_first=True), weights)
        return Encoding(signal, learned[..., :FRAME_SIZE], pool_rows(learned[..., FRAME_SIZE:]))


class EmbeddingEncoder(nn.Module):
    """A projection of standardized embeddings. The repeat search uses them folded to bands."""

    def __init__(self, part: FeaturePart, dropout: float) -> None:
        super().__init__()
        self.stride = compute_stride(part.spec)
        self.standardizer = Standardizer(part)
        self.dropout = ChannelDropout(dropout)
        self.projection = Linear(part.spec.bins, FRAME_SIZE + ROW_SIZE)

    def forward(
        self,
        embeddings: Tensor,
        frames: SequenceLayout,
        rows: SequenceLayout,
        weights: MemberWeights,
    ) -> Encoding:
        """Encode `embeddings`, (batch, frames * stride, bins)."""
        x = self.standardizer(embeddings.unflatten(1, (-1, self.stride)).mean(2))
        signal = fold_dimensions(x, SPECTRUM_BANDS).sigmoid().unflatten(2, (2, -1))
        learned = self.projection(self.dropout(x), weights)
        return Encoding(signal, learned[..., :FRAME_SIZE], pool_rows(learned[..., FRAME_SIZE:]))


def undo_key_change(chroma: Tensor, frames: SequenceLayout) -> Tensor:
    """Transpose the end of each sequence down if it then repeats the earlier part better.

    Args:
        chroma: (batch, frames, 2, 12).
        frames: Its layout. A sequence whose length is not in `KEY_FRAMES` is left unchanged.

    Returns:
        The same shape, with each end lowered by 0 to `MAX_KEY_SHIFT` semitones.
    """
    counts = [n // KEY_STEP_FRAMES if n in KEY_FRAMES else 0 for n in frames.host_lengths]
    if not any(counts):
        return chroma
    is_eligible = (frames.lengths >= KEY_FRAMES.start) & (frames.lengths < KEY_FRAMES.stop)
    steps = SequenceLayout(counts, frames.lengths // KEY_STEP_FRAMES * is_eligible)
    pooled = chroma[:, : steps.max_length * KEY_STEP_FRAMES]
    pooled = pooled.unflatten(1, (-1, KEY_STEP_FRAMES)).mean(2)
    unit = F.normalize((pooled - pooled.mean(3, keepdim=True)).flatten(2), dim=2).view_as(pooled)
    phrases = steps.zero_padding(steps.stack_neighbors(unit, range(-2, 3))) / 5**0.5
    lowered = torch.cat([phrases.roll(-n, 3) for n in range(MAX_KEY_SHIFT + 1)], 1).flatten(2)
    similarity = (lowered @ phrases.flatten(2).mT).unflatten(1, (MAX_KEY_SHIFT + 1, -1))
    # (batch, shift, step, split): the step's best match up to the split.
    best = similarity.cummax(3).values
    gains = (best[:, 1:] - best[:, :1]).tril(-2).sum(2)
    gains = gains * (steps.positions >= steps.lengths // 4)[:, None]
    gain, index = gains.flatten(1).max(1, keepdim=True)
    shift = (index // steps.max_length + 1) * (gain >= MIN_KEY_GAIN)
    is_shifted = frames.positions >= KEY_STEP_FRAMES * (index % steps.max_length + 2)
    pitches = (torch.arange(PITCH_CLASSES, device=chroma.device) + shift) % PITCH_CLASSES
    shifted = chroma.gather(3, pitches[:, None, None].expand_as(chroma))
    return shifted.where(is_shifted[..., None, None], chroma)
