"""A network's curves for whole recordings. A GPU processes many songs in each pass."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, batched
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from models.decoding import Curves
from models.devices import copy_to_device, get_device
from models.features.spec import Features
from models.networks.base import Network
from models.networks.chunks import CHUNK_HOP_S, count_chunk_frames

CHUNKS_PER_WINDOW = 32  # consecutive chunks that share one call of `Network.encode`


class BatchLimits(NamedTuple):
    """How much inference processes at once.

    Attributes:
        song_count: Songs whose features are open.
        input_values: Feature values in one call of `encode`, or in one batch of whole songs.
        encoded_values: Encoded values in one call of `forward_encoded`.
        whole_song_frames: Output frames in one batch of whole songs.
    """

    song_count: int
    input_values: int
    encoded_values: int
    whole_song_frames: int


CPU_LIMITS = BatchLimits(1, 0, 500_000, 0)  # about what stays in the cache
GPU_LIMITS = BatchLimits(128, 2**24, 2**24, 2**15)


def predict_curves(network: Network, features: Features, chunk_s: float) -> Curves:
    """Return the curves of one recording, computed in chunks of `chunk_s` seconds."""
    return next(predict_curves_batched(network, [features], chunk_s))


def predict_curves_batched(
    network: Network, songs: Iterable[Features], chunk_s: float
) -> Iterator[Curves]:
    """Yield the curves of each recording, in order. The other recordings do not affect them."""
    limits = CPU_LIMITS if get_device(network).type == "cpu" else GPU_LIMITS
    hop_s, stride = network.spec.hop_s, network.stride
    for batch in batched(songs, limits.song_count):
        with torch.inference_mode():
            if network.whole_song:
                curves = _predict_whole_songs(network, batch, limits)
            else:
                curves = _average_chunks(
                    network, batch, count_chunk_frames(network, chunk_s), limits
                )
        for features, values in zip(batch, curves, strict=True):
            start_s = features.start_s + (stride - 1) / 2 * hop_s
            yield Curves(values, start_s, hop_s * stride, features.duration_s, network.classes)


def _count_output_frames(network: Network, features: Features) -> int:
    return -(-len(features.frames) // network.stride)


def _read_windows(network: Network, windows: Sequence[tuple[Features, int]], size: int) -> Tensor:
    """Read `size` output frames for each (features, first output frame); zero past either end.

    Returns:
        (windows, size * stride, bins) float32, on the network's device.
    """
    stride, source = network.stride, windows[0][0].frames
    frames = np.zeros((len(windows), size * stride, source.shape[1]), source.dtype)
    for row, (features, first) in zip(frames, windows, strict=True):
        window = features.frames[max(0, first) * stride : (first + size) * stride]
        row[max(0, -first) * stride :][: len(window)] = window
    return copy_to_device(frames, get_device(network)).float()


def _predict_whole_songs(
    network: Network, songs: Sequence[Features], limits: BatchLimits
) -> list[np.ndarray]:
    lengths = [_count_output_frames(network, features) for features in songs]
    max_frames = min(
        limits.whole_song_frames, limits.input_values // (network.stride * network.spec.bins)
    )
    pending = sorted(range(len(songs)), key=lambda index: -lengths[index])
    curves: dict[int, np.ndarray] = {}
    while pending:
        size = lengths[pending[0]]
        song_count = max(1, max_frames // size) if network.padding_invariant else 1
        indices, pending = pending[:song_count], pending[song_count:]
        frames = _read_windows(network, [(songs[index], 0) for index in indices], size)
        mask = np.arange(size) < np.array([lengths[index] for index in indices])[:, None]
        outputs = network.curves(network(frames, copy_to_device(mask, frames.device)))
        for index, values in zip(indices, outputs.cpu().numpy(), strict=True):
            curves[index] = values[: lengths[index]]
    return [curves[index] for index in range(len(songs))]


def _average_chunks(
    network: Network, songs: Sequence[Features], size: int, limits: BatchLimits
) -> list[np.ndarray]:
    """Average each song's curves over overlapping chunks of `size` output frames."""
    hop = min(size, count_chunk_frames(network, CHUNK_HOP_S))
    lead = hop * (size // hop - 1) * network.pads_start
    lengths = np.array([_count_output_frames(network, features) for features in songs])
    # All songs share one array of sums, in which frame 0 of each song is at its origin.
    origins = np.array(list(accumulate(lead + lengths + size, initial=lead)))
    # Only windows of equal length share a batch, since padding would change their last frames.
    windows_by_chunk_count = defaultdict(list)
    for index, length in enumerate(lengths):
        for chunks in batched(range(-lead, length, hop), CHUNKS_PER_WINDOW):
            windows_by_chunk_count[len(chunks)].append((index, chunks[0]))

    sums = None
    for chunk_count, all_windows in windows_by_chunk_count.items():
        window_size = hop * (chunk_count - 1) + size
        window_values = window_size * network.stride * network.spec.bins
        for windows in batched(all_windows, max(1, limits.input_values // window_values)):
            frames = _read_windows(
                network, [(songs[i], first) for i, first in windows], window_size
            )
            song_indices, firsts = np.repeat(windows, chunk_count, 0).T
            offsets = np.tile(hop * np.arange(chunk_count), len(windows))
            in_song = (firsts + offsets)[:, None] + np.arange(size)
            mask = (in_song >= 0) & (in_song < lengths[song_indices, None])
            starts = offsets + window_size * np.arange(len(windows)).repeat(chunk_count)
            rows = copy_to_device(in_song + origins[song_indices, None], frames.device)
            for part, curves in _predict_chunks(network, frames, starts, mask, limits):
                if sums is None:
                    sums = curves.new_zeros(origins[-1], curves.shape[2] + 1)
                # The last column counts the chunks that cover each frame.
                sums.index_add_(
                    0, rows[part].flatten(), F.pad(curves, (0, 1), value=1).flatten(0, 1)
                )
    assert sums is not None
    means = (sums[:, :-1] / sums[:, -1:]).cpu().numpy()
    return [means[origin:][:length] for origin, length in zip(origins, lengths, strict=False)]


def _predict_chunks(
    network: Network, frames: Tensor, starts: np.ndarray, mask: np.ndarray, limits: BatchLimits
) -> Iterator[tuple[slice, Tensor]]:
    """Yield a slice of the chunks and their (chunks, time, curves), pass by pass.

    Args:
        network: The network, in evaluation mode.
        frames: (windows, window frames * stride, bins) input.
        starts: (chunks,) each chunk's first output frame, counted through all windows.
        mask: (chunks, time), False outside the song.
        limits: The size of a pass.
    """
    size, reach, device = mask.shape[1], network.reach, frames.device
    indices = copy_to_device(starts[:, None] + np.arange(size), device)
    device_mask, encoded = copy_to_device(mask, device), network.encode(frames).flatten(0, 1)
    if reach:
        # A chunk's first and last `reach` frames must not depend on what lies outside it.
        width = min(size, 2 * reach)
        edge_indices = torch.cat([indices[:, :width], indices[:, -width:]])
        edges = frames.flatten(0, 1).unflatten(0, (-1, network.stride))[edge_indices]
        leading, trailing = network.encode(edges.flatten(1, 2)).chunk(2)
    pass_size = max(1, limits.encoded_values // (size * encoded[0].numel()))
    for first in range(0, len(starts), pass_size):
        part = slice(first, first + pass_size)
        chunks = encoded[indices[part]]
        if reach:
            chunks[:, :reach], chunks[:, -reach:] = leading[part, :reach], trailing[part, -reach:]
        yield part, network.curves(network.forward_encoded(chunks, device_mask[part]))
