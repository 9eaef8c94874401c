"""Downmixing to mono, with the correction of inverted channels and of DC offsets.

A recording is measured in blocks, and `plan_corrections` compares the blocks. A recording that
needs no correction is the plain mean of its channels.
"""

import warnings
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from data_adapters.errors import InputError, InputWarning

BLOCK_SAMPLES = 1 << 16
_COVARIANCE_STRIDE = 7  # in samples
_MIN_ENERGY_FRACTION = 0.25  # below it, a block is mixed with its own signs, not the recording's
_MIN_RELATIVE_OFFSET = 0.02  # of the RMS level; a smaller offset has no effect on features
_OFFSET_WINDOW_BLOCKS = 5
_MAX_CHANNELS = 64
_MIN_CHANNEL_CORRELATION = 0.05  # between the channels of one recording
_LIST_HINT = "pass a list: musfa.analyze([first, second], sample_rate=...)."


class BlockStatistics(NamedTuple):
    """The means (channels,) and the covariance (channels, channels) of a block of samples."""

    means: np.ndarray
    covariance: np.ndarray


class Correction(NamedTuple):
    """The sign (1 or -1) of each channel in a block's mix, and the DC offset of that mix."""

    signs: tuple[int, ...]
    offset: float

    @property
    def is_identity(self) -> bool:
        """Whether the corrected mix is the mean of the channels."""
        return not self.offset and -1 not in self.signs


def convert_to_float(channels: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """Convert PCM or float (channels, samples) to a new float32 array with a full scale of 1."""
    dtype = channels[0].dtype
    block = np.array(channels, np.float32, order="C")
    if dtype.kind in "iu":
        block /= 2.0 ** (8 * dtype.itemsize - 1)
    return block - 1 if dtype.kind == "u" else block


@np.errstate(invalid="ignore", over="ignore")  # feature extraction rejects NaN and infinity
def measure_block(block: np.ndarray) -> BlockStatistics:
    """Return the statistics of float32 (channels, samples), with at least one sample."""
    means = block.mean(1)
    centred = block[:, ::_COVARIANCE_STRIDE] - means[:, None]
    return BlockStatistics(means, centred @ centred.T / centred.shape[1])


@np.errstate(invalid="ignore", over="ignore")
def mix_block(block: np.ndarray, correction: Correction | None = None) -> np.ndarray:
    """Return the mean (samples,) of float32 (channels, samples), after `correction` if given."""
    if correction is None:
        return block.sum(0) * np.float32(1 / len(block))
    signs = np.array(correction.signs, np.float32)[:, None]
    return mix_block(signs * block) - np.float32(correction.offset)


@np.errstate(invalid="ignore", over="ignore")
def plan_corrections(blocks: Sequence[BlockStatistics]) -> list[Correction]:
    """Return the correction of each of a recording's consecutive blocks.

    The signs and the offset are those of the whole recording, except in passages that clearly
    have their own, such as one song of an album.
    """
    corrections: list[Correction] = []
    for channel_count, group in groupby(blocks, lambda block: len(block.means)):
        means, covariances = map(np.array, zip(*group, strict=True))
        signs, shared_signs = _select_signs(covariances), _select_signs(covariances.sum(0)[None])
        own_energies = np.einsum("bi,bij,bj->b", signs, covariances, signs)
        shared_energies = shared_signs[0] @ covariances @ shared_signs[0]
        signs[~(shared_energies < _MIN_ENERGY_FRACTION * own_energies)] = shared_signs
        rms = np.sqrt(own_energies.mean()) / channel_count
        offsets = (signs * _estimate_offsets(means, _MIN_RELATIVE_OFFSET * rms)).mean(1)
        corrections += map(Correction, map(tuple, signs.tolist()), offsets.tolist())
    return corrections


def convert_array_to_mono(samples: ArrayLike, name: str) -> np.ndarray:
    """Mix a user's array to mono, correcting inverted channels and DC offsets.

    Args:
        samples: Floats or integers: (samples,), (channels, samples) or (samples, channels). The
            longer axis is time. int32 is 32-bit PCM, and other signed integers are 16-bit PCM.
        name: Identifies the array in messages.

    Returns:
        Shape (samples,), float32, with a full scale of 1.

    Raises:
        InputError: `samples` is empty, or is not a waveform.

    Warns:
        InputWarning: The channels are uncorrelated, as different recordings are.
    """
    channels = _validate_channels(samples, name)
    blocks = np.split(channels, range(BLOCK_SAMPLES, channels.shape[1], BLOCK_SAMPLES), axis=1)
    statistics = [measure_block(convert_to_float(block)) for block in blocks]
    corrections = plan_corrections(statistics)
    signs = np.array([correction.signs for correction in corrections])
    covariances = np.array([block.covariance for block in statistics])
    if _are_channels_unrelated(np.einsum("bi,bij,bj->ij", signs, covariances, signs)):
        message = (
            f"{name}: its {len(channels)} channels are uncorrelated, and were mixed as one "
            f"recording. If they are different songs, {_LIST_HINT}"
        )
        warnings.warn(message, InputWarning, stacklevel=1)
    return np.concatenate(list(map(mix_block, map(convert_to_float, blocks), corrections)))


def _validate_channels(samples: ArrayLike, name: str) -> np.ndarray:
    """Return `samples` as (channels, samples), in a dtype that gives its full scale."""
    hint = (
        "Give numbers shaped (samples,), (channels, samples) or (samples, channels). "
        f"For several songs, {_LIST_HINT}"
    )
    try:
        array = np.asarray(samples)
    except ValueError:
        raise InputError(f"{name}: its rows differ in length. {hint}") from None
    channels = np.atleast_2d(array.T if array.ndim == 2 and len(array) > array.shape[1] else array)
    if array.ndim not in (1, 2) or array.dtype.kind not in "fiu" or len(channels) > _MAX_CHANNELS:
        raise InputError(f"{name}: {array.dtype} {array.shape} is not a waveform. {hint}")
    if not array.size:
        raise InputError(f"{name}: the array is empty. Give a waveform.")
    if array.dtype.kind == "i" and array.itemsize not in (2, 4):  # such as a list of integers
        return channels.astype(np.float32) / 2**15
    return channels


@np.errstate(invalid="ignore", over="ignore")
def _are_channels_unrelated(covariance: np.ndarray) -> bool:
    """Return whether two or more channels have a signal, and no pair of them is correlated."""
    is_active = covariance.diagonal() > 1e-4 * covariance.max()
    covariance = covariance[np.ix_(is_active, is_active)]
    deviations = np.sqrt(covariance.diagonal())
    correlations = np.triu(covariance / np.outer(deviations, deviations), 1)
    return len(covariance) > 1 and np.abs(correlations).max() < _MIN_CHANNEL_CORRELATION


def _select_signs(covariances: np.ndarray) -> np.ndarray:
    """Return (blocks, channels) signs with which no channel cancels the sum of those before it."""
    signs = np.ones(covariances.shape[:2], int)
    for index in range(1, signs.shape[1]):
        signs[(covariances[:, index, :index] * signs[:, :index]).sum(1) < 0, index] = -1
    return signs


def _estimate_offsets(means: np.ndarray, tolerance: float) -> np.ndarray:
    """Return (blocks, channels) DC offsets from the blocks' `means`; 0 within `tolerance`."""
    padded = np.pad(means, ((_OFFSET_WINDOW_BLOCKS // 2,) * 2, (0, 0)), "reflect")
    windows = np.lib.stride_tricks.sliding_window_view(padded, _OFFSET_WINDOW_BLOCKS, axis=0)
    local, shared = np.median(windows, axis=2), np.median(means, axis=0)
    offsets = np.where(np.abs(local - shared) > 2 * tolerance, local, shared)
    return np.where((np.abs(offsets) > tolerance) & (means != 0), offsets, 0)
