"""STFT and mel spectrograms, computed in blocks of frames that fit the CPU cache.

This uses scipy rather than torchaudio, which takes more CPU time here and would make every
extraction process import torch.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
import scipy.fft

from models.features.base import Extractor
from models.features.spec import FeatureSpec

BLOCK_VALUES = 1 << 18


class SpectrogramExtractor(Extractor):
    """STFT or mel magnitudes."""

    def compute_frames(self, samples: np.ndarray) -> np.ndarray:
        """Map mono float32 (samples,) at `spec.rate_hz` to float16 (time, spec.bins)."""
        return compute_spectrogram(samples, self.spec)


def iterate_magnitude_blocks(
    samples: np.ndarray,
    window_samples: int,
    hop_samples: int,
    frame_count: int,
    lead_samples: int = 0,
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield unnormalised Hann-window magnitude spectra in blocks of consecutive frames.

    Args:
        samples: Mono signal (samples,), zero-padded at both ends as needed.
        window_samples: Window and FFT length.
        hop_samples: Distance between frames.
        frame_count: Total number of frames.
        lead_samples: Frame `i` starts at sample `i * hop_samples - lead_samples`.

    Yields:
        The block's frame indices, and its magnitudes (frames, window_samples // 2 + 1).
    """
    window = np.hanning(window_samples + 1)[:-1].astype(np.float32)
    block_frames = max(1, BLOCK_VALUES // window_samples)
    for first in range(0, frame_count, block_frames):
        stop = min(first + block_frames, frame_count)
        start = first * hop_samples - lead_samples
        length = (stop - first - 1) * hop_samples + window_samples
        segment = samples[max(start, 0) : max(start + length, 0)]
        if len(segment) < length:
            left_padding = min(max(-start, 0), length)
            segment = np.pad(segment, (left_padding, length - left_padding - len(segment)))
        windows = np.lib.stride_tricks.sliding_window_view(segment, window_samples)[::hop_samples]
        yield slice(first, stop), np.abs(scipy.fft.rfft(windows * window))


def compute_spectrogram(samples: np.ndarray, spec: FeatureSpec) -> np.ndarray:
    """Compute centred STFT magnitudes, or the square root of librosa's power mel spectrogram.

    Args:
        samples: Mono float32 signal (samples,) at `spec.rate_hz`.
        spec: Parameters whose kind is `stft` or `mel`.

    Returns:
        float16 (1 + samples // spec.hop_samples, spec.bins).
    """
    frames = np.empty((1 + len(samples) // spec.hop_samples, spec.bins), np.float16)
    for frame_slice, block in iterate_magnitude_blocks(
        samples, spec.window_samples, spec.hop_samples, len(frames), spec.window_samples // 2
    ):
        frames[frame_slice] = (
            np.sqrt(block**2 @ _build_mel_filters(spec)) if spec.kind == "mel" else block
        )
    return frames


@cache
def _build_mel_filters(spec: FeatureSpec) -> np.ndarray:
    import librosa  # slow to import, and only mel needs it

    return librosa.filters.mel(
        sr=spec.rate_hz,
        n_fft=spec.window_samples,
        n_mels=spec.bins,
        fmin=spec.low_hz,
        fmax=spec.high_hz,
    ).T
