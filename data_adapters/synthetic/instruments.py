"""Synthesizers with randomized timbres."""

import numpy as np

SAMPLE_RATE_HZ = 16_000
_WAVETABLE_SIZE = 1024


def _build_time_axis_s(duration_s: float) -> np.ndarray:
    return np.arange(round(duration_s * SAMPLE_RATE_HZ), dtype=np.float32) / SAMPLE_RATE_HZ


class WavetableSynthesizer:
    """A wavetable oscillator with an attack and decay envelope.

    Args:
        rng: The generator from which the timbre is drawn.
        rolloff_range: The range of the exponent p; harmonic k has an amplitude near 1 / k**p.
        attack_s: The attack time in seconds.
        decay_s: The nominal time constant of the decay, in seconds.
        vibrato_depth: The peak frequency deviation, as a fraction of the frequency.
    """

    def __init__(
        self,
        rng: np.random.Generator,
        rolloff_range: tuple[float, float],
        attack_s: float,
        decay_s: float,
        vibrato_depth: float = 0.0,
    ) -> None:
        self.harmonics = rng.uniform(0.4, 1, 24) / np.arange(1, 25) ** rng.uniform(*rolloff_range)
        self.harmonics[1::2] *= rng.uniform(0.3, 1)
        self.attack_s, self.decay_s = attack_s, decay_s * rng.uniform(0.7, 1.4)
        self.vibrato_depth = vibrato_depth
        self._note_cache: dict[tuple[float, float], np.ndarray] = {}

    def render_note(self, midi_pitch: float, duration_s: float) -> np.ndarray:
        """Return a note of `duration_s` seconds: shape (samples,) at `SAMPLE_RATE_HZ`, cached."""
        key = midi_pitch, duration_s
        if key not in self._note_cache:
            frequency_hz = 440 * 2 ** ((midi_pitch - 69) / 12)
            spectrum = np.r_[0, self.harmonics[: int(0.45 * SAMPLE_RATE_HZ / frequency_hz)]]
            wavetable = np.fft.irfft(-1j * spectrum, _WAVETABLE_SIZE).astype(np.float32)
            times_s = _build_time_axis_s(duration_s)
            cycles = frequency_hz * (times_s + self.vibrato_depth / 35 * np.sin(35 * times_s))
            indices = (cycles * _WAVETABLE_SIZE).astype(np.int32) % _WAVETABLE_SIZE
            waveform = (wavetable / wavetable.std())[indices]
            ramps = np.minimum(times_s / self.attack_s, (duration_s - times_s) / 0.02).clip(max=1)
            self._note_cache[key] = waveform * ramps * np.exp(-times_s / self.decay_s)
        return self._note_cache[key]


def render_drum_kit(rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Return one hit of each drum by name: shape (samples,), float32, at `SAMPLE_RATE_HZ`."""

    def render_noise(cutoff_hz: float, decay_s: float) -> np.ndarray:
        times_s = _build_time_axis_s(4 * decay_s)
        spectrum = np.fft.rfft(rng.standard_normal(2**16 if decay_s > 0.2 else 2**14))
        cutoff_bin = round(len(spectrum) * 2 * cutoff_hz * rng.uniform(0.8, 1.2) / SAMPLE_RATE_HZ)
        spectrum[:cutoff_bin] = 0
        noise = np.fft.irfft(spectrum)[: len(times_s)]
        return noise / noise.std() * np.exp(-times_s / decay_s)

    def render_sine_sweep(frequency_hz: float, decay_s: float) -> np.ndarray:
        times_s = _build_time_axis_s(4 * decay_s)
        warped_times_s = times_s + 0.03 * (1 - np.exp(-times_s / 0.03))
        cycles = frequency_hz * rng.uniform(0.85, 1.2) * warped_times_s
        return np.sin(2 * np.pi * cycles) * np.exp(-times_s / decay_s)

    hits = {
        "kick": 2.5 * render_sine_sweep(52, 0.07),
        "snare": 0.9 * render_noise(900, 0.05) + render_sine_sweep(190, 0.05),
        "tom": 2 * render_sine_sweep(120, 0.1),
        "hat": 0.3 * render_noise(5500, 0.015),
        "ride": 0.4 * render_noise(4500, 0.12),
        "crash": 1.3 * render_noise(2200, 0.35),
    }
    return {name: (hit * rng.uniform(0.75, 1.3)).astype(np.float32) for name, hit in hits.items()}
