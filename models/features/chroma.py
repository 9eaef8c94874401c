"""NNLS chroma (Mauch and Dixon, ISMIR 2010), with the parameters of McGill Billboard.

Billboard's frames have a window of 16,384 and a hop of 2,048 samples at 44.1 kHz, and their
timestamp is the start of the window. Pitches above 3.6 kHz are unused, so a quarter of that
sample rate suffices.
"""

from functools import cache

import numpy as np

from models.features.base import Extractor
from models.features.spec import Features, FeatureSpec
from models.features.spectra import iterate_magnitude_blocks

RATE_HZ = 11025
WINDOW_SAMPLES = 4096
HOP_SAMPLES = 512
HOP_S = HOP_SAMPLES / RATE_HZ

TARGET_PEAK = 0.95  # samples are scaled to this peak before SILENCE_THRESHOLD is applied
SILENCE_THRESHOLD = 0.5  # a frame whose magnitudes are all below this is set to zero
ROLL_ON = 0.01  # the fraction of a frame's energy that is removed from its lowest bins
FFT_BINS = 1344  # FFT bins up to the frequency of the highest pitch bin

PITCH_BINS = 256  # three for each semitone, from MIDI 20
TUNING_BINS = 162
WHITENING_BINS = 19
NOTE_COUNT = 84  # from MIDI 21, an A
HARMONIC_COUNT = 20
HARMONIC_DECAY = 0.7
BASS_NOTES = 37.33  # the width of the bass window
SOLVER_STEPS = 30
BLOCK_FRAMES = 512


class ChromaExtractor(Extractor):
    """NNLS chroma, averaged to the hop of `spec`."""

    def __init__(self, spec: FeatureSpec, device: str) -> None:
        super().__init__(spec, device)
        self.input_rate_hz, self.start_s = RATE_HZ, (spec.hop_s - HOP_S) / 2

    def compute_frames(self, samples: np.ndarray) -> np.ndarray:
        """Map mono float32 (samples,) at `RATE_HZ` to float16 (time, 24)."""
        return pool_chroma(compute_nnls_chroma(samples), 0.0, HOP_S, self.spec).frames


def pool_chroma(frames: np.ndarray, start_s: float, hop_s: float, spec: FeatureSpec) -> Features:
    """Average chroma frames into frames of `spec.hop_s` seconds.

    Args:
        frames: Chroma (time, 24).
        start_s: Timestamp of the first frame, in seconds.
        hop_s: Time between input frames, in seconds; at most `spec.hop_s`.
        spec: Parameters of the result.
    """
    groups = np.floor((np.arange(len(frames)) + 0.5) * hop_s / spec.hop_s)
    _, start_indices, counts = np.unique(groups, return_index=True, return_counts=True)
    pooled = (np.add.reduceat(frames, start_indices) / counts[:, None]).astype(np.float16)
    end_s = start_s + (len(frames) - 0.5) * hop_s + HOP_S / 2
    return Features(pooled, start_s + (spec.hop_s - hop_s) / 2, end_s)


def compute_nnls_chroma(samples: np.ndarray) -> np.ndarray:
    """Compute bass and treble chroma.

    Args:
        samples: Mono float32 signal (samples,) at `RATE_HZ`, at any level.

    Returns:
        (time, 24): 12 bass then 12 treble bins from A, one frame every `HOP_S` seconds from 0.
    """
    pitches = _compute_pitch_spectrum(samples)
    tuning_matrix = _build_tuning_matrix(pitches.sum(0, dtype=np.float64))
    blocks = np.split(pitches, range(BLOCK_FRAMES, len(pitches), BLOCK_FRAMES))
    return np.concatenate(
        [
            _solve_note_activations(_whiten_spectrum(block @ tuning_matrix))
            @ _build_chroma_matrix()
            for block in blocks
        ]
    )


def _compute_pitch_spectrum(samples: np.ndarray) -> np.ndarray:
    """Return (time, PITCH_BINS), with `ROLL_ON` applied and silent frames set to zero."""
    gain = TARGET_PEAK / max(float(samples.max()), -float(samples.min()), 1e-6)
    pitches = np.empty((-(-len(samples) // HOP_SAMPLES), PITCH_BINS), np.float32)
    for frame_slice, block in iterate_magnitude_blocks(
        samples, WINDOW_SAMPLES, HOP_SAMPLES, len(pitches)
    ):
        block *= gain
        block[block[:, 2:].max(1) < SILENCE_THRESHOLD] = 0  # bins 0 and 1 hold the DC offset
        energy = block**2
        # The cumulative sum is shifted by two bins to keep the first partial's lower slope.
        low_energy = energy[:, 2 : FFT_BINS + 2].cumsum(1)
        kept = low_energy >= ROLL_ON * energy.sum(1, keepdims=True)
        pitches[frame_slice] = (block[:, :FFT_BINS] * kept) @ _build_pitch_filters()
    return pitches


def _build_tuning_matrix(summed_spectrum: np.ndarray) -> np.ndarray:
    """Return the (PITCH_BINS, PITCH_BINS) shift that aligns semitones with every third bin."""
    bins = np.arange(PITCH_BINS)
    phasor = (summed_spectrum * np.exp(2j * np.pi * bins / 3))[:TUNING_BINS].sum()
    shift = 3 * np.angle(phasor) / (2 * np.pi)
    matrix = (1 - np.abs(bins[:, None] - bins - shift)).clip(min=0)
    matrix[:, :2] = matrix[:, -3:] = 0
    return matrix.astype(np.float32)


def _whiten_spectrum(pitches: np.ndarray) -> np.ndarray:
    """Standardise (time, PITCH_BINS) by the local mean and deviation, and clip it at zero."""
    excess = pitches - pitches @ _build_smoothing_matrix()
    return excess.clip(min=0) / np.sqrt(excess**2 @ _build_smoothing_matrix() + 1e-20)


def _solve_note_activations(pitches: np.ndarray) -> np.ndarray:
    """Return (time, NOTE_COUNT): non-negative least squares by accelerated projected gradient."""
    templates, contraction, momentum = _build_solver_terms()
    linear_term = pitches @ templates
    # A note with no energy at its fundamental is constrained to zero.
    silent = pitches[:, 2:254].reshape(-1, NOTE_COUNT, 3).max(2) == 0
    linear_term[silent] = -1e6
    notes = extrapolated = np.zeros_like(linear_term)
    for _ in range(SOLVER_STEPS):
        previous, notes = notes, np.maximum(extrapolated @ contraction + linear_term, 0)
        extrapolated = notes + momentum * (notes - previous)
    return notes


def _evaluate_hann(offsets: np.ndarray, width: float) -> np.ndarray:
    """Evaluate at `offsets` a Hann window of total `width` that is centred on 0."""
    return np.where(np.abs(offsets) < width / 2, np.cos(np.pi * offsets / width) ** 2, 0)


@cache
def _build_pitch_filters() -> np.ndarray:
    """Return (FFT_BINS, PITCH_BINS): the overlaps of Hann windows on FFT and pitch bins."""
    offsets = np.linspace(-1, 1, 161)[1:-1]
    bins = np.arange(1, FFT_BINS)[:, None]
    hz = (bins + offsets) * RATE_HZ / WINDOW_SAMPLES
    position = 36 * np.log2(hz / 440) + 3 * (69 - 20)
    weight = _evaluate_hann(offsets, 2) / hz  # pitch bins per Hz fall as 1 / frequency
    filters = np.zeros((FFT_BINS, PITCH_BINS), np.float32)
    for pitch in (np.floor(position), np.floor(position) + 1):
        overlap = (
            weight * _evaluate_hann(position - pitch, 2) * ((pitch >= 0) & (pitch < PITCH_BINS))
        )
        np.add.at(filters, (bins, pitch.clip(0, PITCH_BINS - 1).astype(int)), overlap)
    return filters


@cache
def _build_smoothing_matrix() -> np.ndarray:
    """Return a Hamming-weighted moving average over pitch bins, constant near both edges."""
    window, half = np.hamming(WHITENING_BINS), WHITENING_BINS // 2
    matrix = np.zeros((PITCH_BINS, PITCH_BINS), np.float32)
    for column, centre in enumerate(np.arange(PITCH_BINS).clip(half, PITCH_BINS - half - 1)):
        matrix[centre - half : centre + half + 1, column] = window / window.sum()
    return matrix


@cache
def _build_solver_terms() -> tuple[np.ndarray, np.ndarray, float]:
    """Return `step * templates`, `I - step * gram` and the momentum coefficient."""
    harmonics = np.arange(HARMONIC_COUNT)
    centres = 3 * np.arange(1, NOTE_COUNT + 1)[:, None] + 36 * np.log2(harmonics + 1)
    templates = (
        _evaluate_hann(np.arange(PITCH_BINS)[:, None, None] - centres, 3)
        @ HARMONIC_DECAY**harmonics
    )
    gram = templates.T @ templates
    lowest, highest = np.linalg.eigvalsh(gram)[[0, -1]]
    ratio = float(np.sqrt(lowest / highest))
    contraction = (np.eye(NOTE_COUNT) - gram / highest).astype(np.float32)
    return (templates / highest).astype(np.float32), contraction, (1 - ratio) / (1 + ratio)


@cache
def _build_chroma_matrix() -> np.ndarray:
    """Return (NOTE_COUNT, 24): each note's weight in its bass and its treble pitch class."""
    notes = np.arange(NOTE_COUNT)[:, None]
    classes = notes % 12 == np.arange(12)
    windows = [_evaluate_hann(notes + 0.5 - width / 2, width) for width in (BASS_NOTES, NOTE_COUNT)]
    return np.hstack([classes * window for window in windows]).astype(np.float32)
