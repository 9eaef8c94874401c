"""Fixed descriptors of a song's form, joined with the encoder's output. Nothing here is learned.

In each function, `signal` is (batch, frames, 2, bands), `embedding` is (batch, frames, size), and
`frames` and `rows` are the layouts of those two time axes. The constants scale each descriptor
to about zero mean and unit variance.
"""

from functools import cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from models.networks.whole_song.encoders import FRAME_SIZE, ROW_SIZE, Encoding
from models.networks.whole_song.repeats import ROW_FRAMES, SUMMARY_SIZE, Repeats, find_repeats
from models.networks.whole_song.sequences import SequenceLayout, get_constant

LOCAL_SIZE, DETAIL_SIZE, TEXTURE_SIZE, NOVELTY_SIZE, POSITION_SIZE = 12, 20, 42, 8, 6
SMOOTHED_SIZE = ROW_SIZE + DETAIL_SIZE + TEXTURE_SIZE
ROW_DESCRIPTOR_SIZE = SMOOTHED_SIZE + NOVELTY_SIZE + SUMMARY_SIZE
FRAME_DESCRIPTOR_SIZE = 5 * (FRAME_SIZE + LOCAL_SIZE)
# Indices of matches: two for the window before a row, two for the one after, four for both.
FRAME_MATCHES = (0, 1, 4, 5, 8, 9, 10, 11)
NOVELTY_WINDOWS_FRAMES = (8, 16, 40, 80)
TEXTURE_FREQUENCIES = 7


class Descriptors(NamedTuple):
    """The input of a member's learned layers.

    Attributes:
        frames: (batch, frames, FRAME_DESCRIPTOR_SIZE).
        rows: (batch, rows, ROW_DESCRIPTOR_SIZE).
        relative: (batch, rows, ROW_DESCRIPTOR_SIZE + SMOOTHED_SIZE), standardized over the song.
        position: (batch, rows, POSITION_SIZE).
        repeats: The result of the repeat search.
        match_frames: (batch, rows, ROW_FRAMES, len(FRAME_MATCHES)), where each frame is repeated.
        match_rows: (batch, rows, matches), where each row is repeated.
    """

    frames: Tensor
    rows: Tensor
    relative: Tensor
    position: Tensor
    repeats: Repeats
    match_frames: Tensor
    match_rows: Tensor


def compute_descriptors(
    encoding: Encoding,
    frames: SequenceLayout,
    rows: SequenceLayout,
    with_repeats: bool,
    range_frames: int,
) -> Descriptors:
    """Compute all descriptors.

    The repeat search covers `range_frames`. Without `with_repeats`, it receives zeros.
    """
    signal = encoding.signal
    centered = signal - frames.compute_mean(signal)
    centered = centered - centered.mean(3, keepdim=True)
    embedding = compute_embedding(signal, centered, frames)
    repeats = find_repeats(embedding if with_repeats else 0 * embedding, frames, range_frames)
    match_frames = select_frame_matches(repeats.frames)[:, :, None]
    match_frames = match_frames + frames.positions[:ROW_FRAMES, None]
    match_frames = match_frames % frames.lengths[..., None, None]
    local = describe_frames(signal, embedding, match_frames.flatten(1, 2)[..., :4], frames)
    detail = describe_repeat_detail(signal, centered, repeats, frames)
    slow = torch.cat([encoding.rows, detail, describe_texture(signal, frames)], 2)
    row_descriptors = torch.cat([slow, describe_novelty(embedding, frames), repeats.summary], 2)
    return Descriptors(
        frames.stack_neighbors(torch.cat([encoding.frames, local], 2), range(-2, 3)),
        row_descriptors,
        rows.standardize(torch.cat([row_descriptors, rows.compute_moving_mean(slow, 9)], 2)),
        describe_position(rows),
        repeats,
        match_frames,
        (repeats.frames + ROW_FRAMES // 2) // ROW_FRAMES % rows.lengths[..., None],
    )


def select_frame_matches(values: Tensor) -> Tensor:
    """Keep the `FRAME_MATCHES` of `values`, (batch, rows, matches, ...)."""
    return values.index_select(2, get_constant(FRAME_MATCHES, values.device, torch.long))


def compute_embedding(signal: Tensor, centered: Tensor, frames: SequenceLayout) -> Tensor:
    """Return whitened frames of about unit norm, and zero in silence and in the padding.

    Whitening attenuates the song's few chords and amplifies the details that mark a true repeat.
    `centered` is `signal` without its means over time and over bands.
    """
    audibility = (8 * signal.mean((2, 3))).clamp(max=1)[..., None]
    unit = frames.zero_padding(F.normalize(centered.flatten(2), dim=2, eps=0.3) * audibility)
    covariance = unit.mT @ unit * torch.div(unit.shape[2], frames.lengths[..., None])
    variances, axes = torch.linalg.eigh(covariance)
    return F.normalize(unit @ (axes * (variances[:, None] + 0.2).rsqrt()), dim=2, eps=0.3)


def describe_frames(
    signal: Tensor, embedding: Tensor, match_frames: Tensor, frames: SequenceLayout
) -> Tensor:
    """Return (batch, frames, LOCAL_SIZE): level, change, and similarity to repeats.

    `match_frames` (batch, frames, 4) holds two matches for the window before and two for the
    window after.
    """
    level, flux = signal.mean(3), signal.diff(dim=1, prepend=signal[:, :1])
    similarity = (frames.gather(embedding, match_frames) * embedding[:, :, None]).sum(3)
    smoothed = frames.compute_moving_mean(embedding, 5)
    before, after = frames.stack_neighbors(smoothed, range(-3, 3, 5)).chunk(2, 2)
    descriptors = [
        8 * (level - frames.compute_mean(level)),
        (level + 0.02).log() + 0.7,
        8 * flux.abs().mean(3) - 1,
        3 * flux.amax(3).relu() - 1,
        3 * similarity.unflatten(2, (2, 2)).mean(3) - 1.5,
        3 * (after - before).norm(dim=2, keepdim=True) - 2,
        (3 * (frames.positions[:, None] / -2).exp()).expand(len(signal), -1, -1),
    ]
    return torch.cat(descriptors, 2)


def describe_repeat_detail(
    signal: Tensor, centered: Tensor, repeats: Repeats, frames: SequenceLayout
) -> Tensor:
    """Return (batch, rows, DETAIL_SIZE): how exactly each register repeats, and where.

    Verses share their chords, but choruses share their melody and lyrics as well.
    """
    views = torch.cat([centered, signal - frames.compute_moving_mean(signal, 7)], 2)
    norms = frames.stack_neighbors((views * views).sum(3), range(ROW_FRAMES))
    norms = norms.unflatten(2, (ROW_FRAMES, -1)).sum(2).sqrt().clamp(min=0.2)
    match_frames, strengths = repeats.frames[..., -4:], repeats.strengths[..., -4:]
    starts = match_frames[..., :3]
    index = starts[..., None] + frames.positions[:ROW_FRAMES]
    matched = frames.gather(views, index.minimum(frames.lengths[..., None, None] - 1))
    products = matched.mul_(views.unflatten(1, (-1, 1, ROW_FRAMES))).sum(3).sum(4)
    similarity = (products / (frames.gather(norms, starts) * norms[:, ::ROW_FRAMES, None])).flatten(
        2
    )
    phases = match_frames / frames.lengths[..., None] * torch.pi
    cosines = (phases[..., None] * torch.arange(1, 5, device=signal.device)).cos()
    location = ((12 * strengths).softmax(2)[..., None] * cosines).sum(2)
    return torch.cat([3 * similarity - 1, 3 * strengths - 1, 2 * location], 2)


@cache
@torch.inference_mode(False)
def _get_fourier_basis(size: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    """Return (size, 2 * TEXTURE_FREQUENCIES): the real, then the imaginary parts of a DFT.

    An FFT on CUDA would make a new plan for each new song length.
    """
    basis = torch.fft.rfft(torch.eye(size, dtype=dtype), norm="ortho")[:, :TEXTURE_FREQUENCIES]
    return torch.cat([basis.real, basis.imag], 1).to(device)


def describe_texture(signal: Tensor, frames: SequenceLayout) -> Tensor:
    """Return (batch, rows, TEXTURE_SIZE): the interval content of held and of moving notes."""
    moving = signal - frames.compute_moving_mean(signal, 5)
    views = torch.cat([signal, moving, moving.abs()], 2)
    spectra = views @ _get_fourier_basis(signal.shape[3], signal.device, signal.dtype)
    real, imaginary = (spectra * spectra).unflatten(1, (-1, ROW_FRAMES)).mean(2).chunk(2, 3)
    return 0.5 * ((real + imaginary).flatten(2) + 1e-3).log() + 1.5


def describe_novelty(embedding: Tensor, frames: SequenceLayout) -> Tensor:
    """Return (batch, rows, NOVELTY_SIZE): how the 1.5 to 15 s before and after a row differ."""
    sums = F.pad(embedding.cumsum(1), (0, 0, 1, 0))
    centers = frames.positions[ROW_FRAMES // 2 :: ROW_FRAMES, None]
    sizes = get_constant(NOVELTY_WINDOWS_FRAMES, embedding.device, torch.long)

    def read_sums(index: Tensor) -> Tensor:
        selected = sums.index_select(1, index.clamp(0, frames.max_length).flatten())
        return selected.unflatten(1, index.shape)

    at_centers = read_sums(centers)
    before = (at_centers - read_sums(centers - sizes)) / sizes[:, None]
    after = (read_sums(centers + sizes) - at_centers) / sizes[:, None]
    cosines = F.cosine_similarity(before, after, 3, eps=1e-3)
    return torch.cat([cosines, 3 * (before - after).norm(dim=3) - 1.5], 2)


def describe_position(rows: SequenceLayout) -> Tensor:
    """Return (batch, rows, POSITION_SIZE): the elapsed fraction, and proximity to either end."""
    decay_rows = get_constant((-4, -27, -80), rows.lengths.device, torch.long)
    elapsed = (2 * rows.positions / rows.lengths - 1)[..., None]
    near_start = (rows.positions[:, None] / decay_rows).exp().expand(len(elapsed), -1, -1)
    near_end = (rows.count_remaining_steps()[..., None] / decay_rows[:2]).exp()
    return 2 * torch.cat([elapsed, near_start, near_end], 2)
