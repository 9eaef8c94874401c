"""The songs in a waveform: where each one sounds, and the pauses between them.

All levels are relative to the loudest second, so a recording's gain has no effect.
"""

from typing import NamedTuple

import numpy as np
import scipy.ndimage
import soxr

from models.features.spectra import iterate_magnitude_blocks

SILENCE_DB = -45.0  # the RMS level before and after a song
# The first and the last sample above this amplitude delimit the network's input. It is far above
# the noise floor, so that neither silence nor noise around a song moves the frames.
ANCHOR_DB = -20.0
PAUSE_DB = -40.0
MIN_PAUSE_S = 0.9  # so that a pause of 1 s counts, wherever the blocks start
MIN_APPLAUSE_S = 3.0
MIN_SONG_S = 45.0

_BLOCK_S = 0.02  # the resolution of levels
_RATE_HZ, _WINDOW_SAMPLES = 11025, 2048  # of the spectra
_FRAME_S = _WINDOW_SAMPLES / _RATE_HZ
_BINS = slice(5, 750)  # 27 Hz to 4 kHz
_BAND_STARTS = np.unique(np.geomspace(5, 745, 85).astype(int))[:-1] - 5  # about one per semitone
_MAX_APPLAUSE_TONALITY = 0.05  # the correlation of the peaks of consecutive spectra
_MAX_APPLAUSE_RANGE_DB = 8.0  # of the levels within about 1 s; drums vary more
_PASSAGE_FRAMES = 64  # about 12 s
_MIN_PASSAGE_SIMILARITY = 0.35  # different songs reached 0.32
_MIN_COPY_SIMILARITY = 0.7
_MAX_COMPARED_S = 300.0  # on each side of a pause
_COPY_TOLERANCE_S = 3.0


class SongSpan(NamedTuple):
    """The sample indices of a song in a recording.

    Attributes:
        audible: From the end of the opening silence to the start of the closing one.
        anchored: The part of `audible` that the network receives; see `ANCHOR_DB`.
    """

    audible: slice
    anchored: slice


class _Pause(NamedTuple):
    """A pause in seconds, and the times at which it would end one song and start the next."""

    start_s: float
    end_s: float
    cut_start_s: float
    cut_end_s: float


def find_songs(samples: np.ndarray, rate_hz: float, split: bool = True) -> list[SongSpan]:
    """Find the songs of a recording, in order.

    A recording is split at a silence or at applause if both sides last `MIN_SONG_S`, and either
    no passage is on both sides or the second side is a complete copy of the first.

    Args:
        samples: Mono float32 (samples,), not empty.
        rate_hz: Their sample rate.
        split: If False, the recording is one song.

    Returns:
        At least one song. A recording without a finite, non-zero signal is one untrimmed song.
    """
    cuts = _select_cuts(samples, rate_hz) if split else []
    starts = [0, *(round(cut.cut_end_s * rate_hz) for cut in cuts)]
    stops = [*(round(cut.cut_start_s * rate_hz) for cut in cuts), len(samples)]
    return [_trim_silence(samples, rate_hz, *span) for span in zip(starts, stops, strict=True)]


def _trim_silence(samples: np.ndarray, rate_hz: float, start: int, stop: int) -> SongSpan:
    powers, block_size, reference = _measure_powers(samples[start:stop], rate_hz)
    if not 0 < reference < np.inf:
        return SongSpan(slice(start, stop), slice(start, stop))
    first, last = np.flatnonzero(powers > reference * 10 ** (SILENCE_DB / 10))[[0, -1]].tolist()
    start, stop = start + first * block_size, min(start + (last + 1) * block_size, stop)
    song, amplitude = samples[start:stop], np.sqrt(reference) * 10 ** (ANCHOR_DB / 20)
    is_loud = (song > amplitude) | (song < -amplitude)
    anchored = slice(start + int(is_loud.argmax()), stop - int(is_loud[::-1].argmax()))
    return SongSpan(slice(start, stop), anchored)


def _measure_powers(samples: np.ndarray, rate_hz: float) -> tuple[np.ndarray, int, float]:
    """Return the (blocks,) mean powers, the samples per block, and the loudest second's power."""
    block_size = round(_BLOCK_S * rate_hz)
    whole_size = len(samples) // block_size * block_size
    blocks, rest = samples[:whole_size].reshape(-1, block_size), samples[None, whole_size:]
    sums = [np.einsum("ij,ij->i", part, part) for part in (blocks, rest) if part.size]
    powers = np.concatenate(sums, dtype=np.float64) / block_size
    reference = scipy.ndimage.uniform_filter1d(powers, round(1 / _BLOCK_S)).max()
    return powers, block_size, float(reference)


def _select_cuts(samples: np.ndarray, rate_hz: float) -> list[_Pause]:
    """Return the pauses that separate songs."""
    if len(samples) < 2 * MIN_SONG_S * rate_hz:
        return []
    powers, block_size, reference = _measure_powers(samples, rate_hz)
    if not 0 < reference < np.inf:
        return []
    block_s, is_quiet = block_size / rate_hz, powers < reference * 10 ** (PAUSE_DB / 10)
    song_start_s, end_s = block_s * (np.flatnonzero(~is_quiet)[[0, -1]] + [0, 1])
    silences = []
    for first, stop in _find_runs(is_quiet, MIN_PAUSE_S / block_s):
        cut_s = block_s * (first + powers[first:stop].argmin())
        silences.append(_Pause(block_s * first, block_s * stop, cut_s, cut_s))
    samples = samples if rate_hz == _RATE_HZ else soxr.resample(samples, rate_hz, _RATE_HZ)
    applauses = [
        applause
        for applause in _find_applause(samples)
        if not any(p.start_s <= applause.end_s and applause.start_s <= p.end_s for p in silences)
    ]
    pauses = sorted(p for p in silences + applauses if song_start_s < p.start_s and p.end_s < end_s)

    cuts = []
    for index, pause in enumerate(pauses):
        if min(pause.start_s - song_start_s, end_s - pause.end_s) < MIN_SONG_S:
            continue
        if _is_between_songs(samples, song_start_s, pause, pauses[index + 1 :], end_s):
            cuts.append(pause)
            song_start_s = pause.end_s
    return cuts


def _is_between_songs(
    samples: np.ndarray, start_s: float, pause: _Pause, later_pauses: list[_Pause], end_s: float
) -> bool:
    """Return whether `pause` ends the song from `start_s`, in a recording that ends at `end_s`."""
    lengths_s = np.array([*(later.start_s for later in later_pauses), end_s]) - pause.end_s
    before = _embed_frames(samples, max(start_s, pause.start_s - _MAX_COMPARED_S), pause.start_s)
    song_length_s = pause.start_s - start_s
    if np.abs(lengths_s - song_length_s).min() < _COPY_TOLERANCE_S:
        copy_end_s = pause.end_s + song_length_s
        copy = _embed_frames(samples, copy_end_s - min(song_length_s, _MAX_COMPARED_S), copy_end_s)
        frame_count = min(len(before), len(copy)) - round(_COPY_TOLERANCE_S / _FRAME_S)
        if _find_best_match(before, copy, frame_count) > _MIN_COPY_SIMILARITY:
            return True
    # Of pauses that are close together, the longest separates the songs.
    if any(
        later.end_s - later.start_s > pause.end_s - pause.start_s
        for later, length_s in zip(later_pauses, lengths_s, strict=False)
        if length_s < MIN_SONG_S
    ):
        return False
    length_s = min(lengths_s[lengths_s >= MIN_SONG_S][0], _MAX_COMPARED_S)
    after = _embed_frames(samples, pause.end_s, pause.end_s + length_s)
    return _find_best_match(before, after, _PASSAGE_FRAMES) < _MIN_PASSAGE_SIMILARITY


def _find_applause(samples: np.ndarray) -> list[_Pause]:
    """Return the spans of steady noise without sustained partials. `samples` are at `_RATE_HZ`."""
    frame_count = len(samples) // _WINDOW_SAMPLES
    tonality, levels_db = np.zeros((2, frame_count))
    previous = np.zeros((1, _BINS.stop - _BINS.start), np.float32)
    for frames, block in iterate_magnitude_blocks(
        samples, _WINDOW_SAMPLES, _WINDOW_SAMPLES, frame_count
    ):
        magnitudes = block[:, _BINS]
        levels_db[frames] = 10 * np.log10(np.square(magnitudes).sum(1) + 1e-20)
        spectra = np.log(magnitudes + 1e-3 * magnitudes.mean(1, keepdims=True) + 1e-20)
        peaks = np.r_[previous, _normalize_rows(_subtract_local_mean(spectra, 15, axis=1))]
        tonality[frames], previous = (peaks[1:] * peaks[:-1]).sum(1), peaks[-1:]
    is_applause = scipy.ndimage.uniform_filter1d(tonality, 7) < _MAX_APPLAUSE_TONALITY
    is_applause &= scipy.ndimage.morphological_gradient(levels_db, 5) < _MAX_APPLAUSE_RANGE_DB
    spans_s = _FRAME_S * _find_runs(is_applause, MIN_APPLAUSE_S / _FRAME_S)
    return [_Pause(*span_s, *span_s) for span_s in spans_s.tolist()]


def _embed_frames(samples: np.ndarray, start_s: float, end_s: float) -> np.ndarray:
    """Return (frames, bands) unit vectors of the notes in each frame, without timbre or key."""
    samples = samples[round(start_s * _RATE_HZ) : round(end_s * _RATE_HZ)]
    hop_samples = _WINDOW_SAMPLES // 2
    blocks = iterate_magnitude_blocks(
        samples, _WINDOW_SAMPLES, hop_samples, len(samples) // hop_samples
    )
    powers = np.concatenate([np.square(block[:, _BINS]) for _, block in blocks])
    bands = np.log(np.add.reduceat(powers, _BAND_STARTS, 1) + 1e-4 * powers.mean() + 1e-20)
    bands = scipy.ndimage.uniform_filter1d(bands, 3, axis=0)[::2]
    return _normalize_rows(_subtract_local_mean(_subtract_local_mean(bands, 21, 0), 7, 1))


def _find_best_match(first: np.ndarray, second: np.ndarray, frame_count: int) -> float:
    """Return the highest mean similarity of `frame_count` consecutive frames of two embeddings."""
    sums = first @ second.T
    for row in range(1, len(sums)):  # accumulates along each diagonal
        sums[row, 1:] += sums[row - 1, :-1]
    totals = sums[frame_count:, frame_count:] - sums[:-frame_count, :-frame_count]
    return float(totals.max()) / frame_count


def _find_runs(mask: np.ndarray, min_length: float) -> np.ndarray:
    """Return (runs, 2): the start and stop index of each run of at least `min_length` True."""
    runs = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
    return runs[runs[:, 1] - runs[:, 0] >= min_length]


def _subtract_local_mean(values: np.ndarray, size: int, axis: int) -> np.ndarray:
    return values - scipy.ndimage.uniform_filter1d(values, size, axis)


def _normalize_rows(values: np.ndarray) -> np.ndarray:
    return values / (np.linalg.norm(values, axis=1, keepdims=True) + 1e-6)
