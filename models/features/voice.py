"""Descriptors that distinguish singing from instruments, and a cepstrum that follows the words.

Most instruments hold a pitch and a timbre for a whole note. In a voice, all partials glide
together and the spectral envelope changes with each syllable. Nothing here is learned.
"""

from functools import cache

import numpy as np
import scipy.fft
from scipy.ndimage import uniform_filter1d

from models.features.base import Extractor, FeatureName
from models.features.spec import VOICE_SPEC, FeatureSpec
from models.features.spectra import iterate_magnitude_blocks

STEP_SAMPLES = 256  # 23 ms, between spectra
FRAME_STEPS = VOICE_SPEC.hop_samples // STEP_SAMPLES
BLOCK_STEPS = 1024
CONTEXT_STEPS = 8  # on either side of a block; no descriptor reads further
MAGNITUDE_FLOOR = 0.02  # relative to the RMS magnitude of the recording
ENVELOPE_BINS = 13  # a moving mean over 280 Hz removes the partials
STABILITY_LAGS = (2, 4, 8)
PARTIAL_BANDS = (8, 150.0, 5000.0)  # count, lower and upper edge in Hz
ENVELOPE_BANDS = (40, 60.0, 5400.0)
EPSILON = 1e-3


class VoiceExtractor(Extractor):
    """74 descriptors of singing, then cepstral coefficients 2 to 39. The level has no effect."""

    def __init__(self, spec: FeatureSpec, device: str) -> None:
        super().__init__(spec, device)
        self.start_s = (FRAME_STEPS - 1) / 2 * STEP_SAMPLES / spec.rate_hz

    @classmethod
    def build_spec(cls, name: FeatureName) -> FeatureSpec:
        """Return the only spec."""
        return VOICE_SPEC

    def compute_frames(self, samples: np.ndarray) -> np.ndarray:
        """Map mono float32 (samples,) at `spec.rate_hz` to float16 (time, spec.bins)."""
        spec, window_samples = self.spec, self.spec.window_samples
        frames = np.empty((-(-len(samples) // spec.hop_samples), spec.bins), np.float16)
        # By Parseval's theorem; the mean square of a Hann window is 3/8.
        power = np.einsum("i,i", samples, samples, dtype=np.float64) / len(samples)
        rms_magnitude = max(float(3 / 8 * window_samples * power) ** 0.5, 1e-12)
        for first in range(0, len(frames) * FRAME_STEPS, BLOCK_STEPS):
            target = frames[first // FRAME_STEPS :][: BLOCK_STEPS // FRAME_STEPS]
            blocks = iterate_magnitude_blocks(
                samples,
                window_samples,
                STEP_SAMPLES,
                len(target) * FRAME_STEPS + 2 * CONTEXT_STEPS,
                window_samples // 2 - (first - CONTEXT_STEPS) * STEP_SAMPLES,
            )
            magnitudes = np.concatenate([block for _, block in blocks]) / rms_magnitude
            steps = np.hstack([*_describe_partials(magnitudes), *_describe_envelope(magnitudes)])
            steps = steps[CONTEXT_STEPS:-CONTEXT_STEPS]
            target[:] = steps.reshape(len(target), FRAME_STEPS, -1).mean(1)
        return frames


def _describe_partials(magnitudes: np.ndarray) -> list[np.ndarray]:
    """Return arrays (steps, bands): how stable the partials are, and how they glide."""
    filters = _build_mel_filters(*PARTIAL_BANDS)
    levels = np.log(magnitudes + MAGNITUDE_FLOOR)
    partials = levels - uniform_filter1d(levels, ENVELOPE_BINS, axis=1)
    energy = partials**2 @ filters
    stabilities = [
        (partials * np.roll(partials, lag, 0))
        @ filters
        / (energy + np.roll(energy, lag, 0) + EPSILON)
        for lag in STABILITY_LAGS
    ]
    # Where partials move, the derivatives in time and in frequency correlate, as in optical flow.
    following = np.roll(partials, -1, 0)
    change, slope = following - partials, np.gradient(following + partials, axis=1)
    norms = np.sqrt((change**2 @ filters + EPSILON) * (slope**2 @ filters + EPSILON))
    glide = (change * slope) @ filters / norms
    # A voice's glide continues in the next step, and agrees between bands that do not overlap.
    return [*stabilities, np.abs(glide), glide * np.roll(glide, 1, 0), glide * np.roll(glide, 2, 1)]


def _describe_envelope(magnitudes: np.ndarray) -> list[np.ndarray]:
    """Return arrays (steps, values): the change of the cepstrum and of the bands; the cepstrum."""
    bands = np.log(magnitudes**2 @ _build_mel_filters(*ENVELOPE_BANDS) + EPSILON)
    cepstrum = scipy.fft.dct(bands, norm="ortho")
    band_change = _measure_change(bands - bands.mean(1, keepdims=True), 4)
    return [
        _measure_change(cepstrum[:, :16], 2),
        band_change.reshape(len(bands), -1, 4).mean(2),
        cepstrum[:, 2:],
    ]


def _measure_change(values: np.ndarray, radius_steps: int) -> np.ndarray:
    """Return the absolute difference of smoothed (steps, n) `values` across each step."""
    smoothed = uniform_filter1d(values, FRAME_STEPS, axis=0)
    return np.abs(np.roll(smoothed, -radius_steps, 0) - np.roll(smoothed, radius_steps, 0))


@cache
def _build_mel_filters(band_count: int, low_hz: float, high_hz: float) -> np.ndarray:
    """Return (bins, `band_count`) triangular filters that each sum to 1.

    librosa has such filters, but its import takes longer than the analysis of a song.
    """
    edges_hz = np.geomspace(700 + low_hz, 700 + high_hz, band_count + 2) - 700
    bins_hz = scipy.fft.rfftfreq(VOICE_SPEC.window_samples, 1 / VOICE_SPEC.rate_hz)
    positions = np.interp(bins_hz, edges_hz, np.arange(-1, band_count + 1))
    filters = (1 - np.abs(positions[:, None] - np.arange(band_count))).clip(min=0)
    return (filters / filters.sum(0)).astype(np.float32)
