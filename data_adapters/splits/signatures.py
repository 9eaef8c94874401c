"""Content signatures of recordings, and the search for copies among them at any offset.

A signature is a sequence of binary codes, as in Haitsma and Kalker (ISMIR 2002). An index of short
keys proposes alignments of two signatures, and each is verified by its bit errors.
"""

from collections.abc import Iterator, Sequence

import numpy as np

SIGNATURE_VERSION = 2
CODE_BITS, CODE_HOP_S = 24, 0.5
# A code compares the levels under two Gaussian windows with these standard deviations. The short
# one is wider than `CODE_HOP_S`, so that the codes change little with the offset.
_SHORT_WINDOW_S, _LONG_WINDOW_S = 0.8, 2.5
# An aligned pair of codes scores `_NEUTRAL_ERRORS` minus its bit errors.
_NEUTRAL_ERRORS, MIN_SCORE = 6, 120
_MIN_CODE_COUNT = 12
_VERIFIED_CODES = 64  # on each side of a key
_KEY_LAGS = (0, 3, 6, 9)  # a key takes one byte from each of these codes
_BUCKET_NEIGHBOURS = 3
_ALIGNMENTS_PER_BLOCK = 16384


def compute_signature(frames: np.ndarray, hop_s: float) -> np.ndarray:
    """Compute a content signature that is invariant to gain and equalization.

    Args:
        frames: Magnitudes, chroma or embeddings, shape (time, bins), with any number of bins.
        hop_s: The time between frames in seconds.

    Returns:
        float32 (1 + codes,). Element 0 is `-SIGNATURE_VERSION`. The others are integers of
        `CODE_BITS` bits, one every `CODE_HOP_S` seconds. A bit is set if its band is above its
        local mean. The code of silence or of constant input is 0.
    """
    from scipy.ndimage import gaussian_filter1d  # deferred: the import takes 0.3 s

    if not len(frames):
        return np.array([-SIGNATURE_VERSION], np.float32)
    # Frames are averaged to about 0.1 s first, which bounds the cost of wide features.
    pool_size = max(1, min(int(0.13 / hop_s), len(frames)))
    pooled = frames[: len(frames) // pool_size * pool_size].reshape(-1, pool_size, frames.shape[1])
    levels, hop_s = _compute_band_levels(pooled.mean(1, dtype=np.float32)), hop_s * pool_size
    short, long = (
        gaussian_filter1d(levels, window_s / hop_s, axis=0)
        for window_s in (_SHORT_WINDOW_S, _LONG_WINDOW_S)
    )
    positions = np.arange(0, len(levels) - 0.999, CODE_HOP_S / hop_s)
    deviations = np.stack(
        [np.interp(positions, np.arange(len(levels)), band) for band in (short - long).T], 1
    )
    codes = (deviations > 1e-4 * np.abs(levels).max()) @ (1 << np.arange(CODE_BITS))
    return np.array([-SIGNATURE_VERSION, *codes], np.float32)


def is_signature_current(signature: np.ndarray) -> bool:
    """Return whether this version of `compute_signature` produced `signature`."""
    return len(signature) > 0 and signature[0] == -SIGNATURE_VERSION


def _compute_band_levels(frames: np.ndarray) -> np.ndarray:
    """Reduce float32 (time, bins) to (time, CODE_BITS), with a mean of 0 in each frame."""
    bin_count = frames.shape[1]
    is_signed = frames.min() < 0
    if is_signed or bin_count < 3 * CODE_BITS:
        bins = np.arange(max(bin_count, CODE_BITS))
        levels = np.stack(
            [frames[:, bins[band::CODE_BITS] % bin_count].sum(1) for band in range(CODE_BITS)], 1
        )
    else:
        # The bands cover the lower 40% of the bins, because lossy codecs alter high frequencies.
        widths = np.linspace(0, 1, CODE_BITS + 1) ** 3 * max(0.4 * bin_count - CODE_BITS, 0)
        edges = np.arange(1, CODE_BITS + 2) + widths.astype(int)
        levels = np.add.reduceat(frames, edges, axis=1)[:, :-1]
    if not is_signed:
        levels = np.log(levels + 0.05 * levels.mean() + 1e-20)
    return levels - levels.mean(1, keepdims=True)


def find_similar_pairs(signatures: Sequence[np.ndarray]) -> list[tuple[int, int]]:
    """Find recordings with a common passage, in O(n log n) time for n codes.

    The passage must reach `MIN_SCORE`, which takes about 20 s. Two shorter recordings must match
    as a whole.

    Args:
        signatures: Results of `compute_signature`. Those of another version match nothing.

    Returns:
        Sorted pairs of indices into `signatures`, each with its lower index first. Among many
        copies of one recording, the pairs connect all copies but may not list every pair.
    """
    if len(signatures) < 2:
        return []
    sequences = [item[1:] if is_signature_current(item) else item[:0] for item in signatures]
    # Zeros separate the recordings, so that no key or verified window spans two of them.
    gap = np.zeros(_VERIFIED_CODES, np.float32)
    parts = [gap, *(part for sequence in sequences for part in (sequence, gap))]
    codes = np.concatenate(parts, dtype=np.uint32, casting="unsafe")
    lengths = np.array([len(sequence) for sequence in sequences])
    starts = np.cumsum(lengths + len(gap)) - lengths
    windows = np.lib.stride_tricks.sliding_window_view(codes, 2 * _VERIFIED_CODES)
    pairs: set[tuple[int, int]] = set()
    for positions in _propose_alignments(codes, starts):
        indices = np.searchsorted(starts, positions, "right") - 1
        scores = _score_alignments(*windows[positions - _VERIFIED_CODES])
        longer_lengths = np.maximum(lengths[indices].max(0), _MIN_CODE_COUNT)
        is_match = scores >= np.minimum(MIN_SCORE, 0.6 * _NEUTRAL_ERRORS * longer_lengths)
        pairs.update(map(tuple, indices[:, is_match].T.tolist()))
    return sorted(pairs)


def _propose_alignments(codes: np.ndarray, starts: np.ndarray) -> Iterator[np.ndarray]:
    """Yield blocks (2, alignments) of positions in `codes` where two recordings have equal keys."""
    is_valid = np.logical_and.reduce([np.roll(codes, -lag) > 0 for lag in _KEY_LAGS])
    valid_positions = np.flatnonzero(is_valid).astype(np.uint64)
    byte_count = CODE_BITS // 8
    for rotation in range(byte_count):
        keys: np.ndarray = np.zeros_like(valid_positions)
        for index, lag in enumerate(_KEY_LAGS):
            shift = 8 * ((index + rotation) % byte_count)
            keys = keys << 8 | codes[valid_positions + lag] >> shift & 255
        entries = np.sort(keys << 32 | valid_positions)
        keys, positions = entries >> 32, (entries & 0xFFFFFFFF).astype(np.int64)
        is_equal = keys[1:] == keys[:-1]
        is_shared = np.append(is_equal, False) | np.append(False, is_equal)
        keys, positions = keys[is_shared[: len(keys)]], positions[is_shared[: len(keys)]]
        # Only a key's first occurrence in a recording is kept, so that loops fill no bucket.
        indices = np.searchsorted(starts, positions, "right")
        is_first = np.ones(len(keys), bool)
        is_first[1:] = (keys[1:] != keys[:-1]) | (indices[1:] != indices[:-1])
        keys, positions = keys[is_first], positions[is_first]
        for distance in range(1, _BUCKET_NEIGHBOURS + 1):
            collisions = np.flatnonzero(keys[distance:] == keys[:-distance])
            for start in range(0, len(collisions), _ALIGNMENTS_PER_BLOCK):
                block = collisions[start : start + _ALIGNMENTS_PER_BLOCK]
                yield np.stack([positions[block], positions[block + distance]])


def _score_alignments(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the highest score of a contiguous passage, for two arrays (alignments, codes)."""
    errors = np.bitwise_count(first ^ second).astype(np.int16)
    scores = np.where((first > 0) & (second > 0), _NEUTRAL_ERRORS - errors, np.int16(-1))
    totals = scores.cumsum(1, dtype=np.int16)
    return (totals - np.minimum.accumulate(totals.clip(max=0), axis=1)).max(1)
