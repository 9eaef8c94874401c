"""Synthetic pop songs: key, tempo, melodies and timbres vary by song, and arrangement by class."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from data_adapters.annotation import Annotation, Section
from data_adapters.synthetic.instruments import (
    SAMPLE_RATE_HZ,
    WavetableSynthesizer,
    render_drum_kit,
)

STEPS_PER_BAR = 16
_SCALES = ((0, 2, 4, 5, 7, 9, 11), (0, 2, 3, 5, 7, 8, 10))  # major and minor, in semitones
_SONG_FORMS = (
    "intro verse chorus verse chorus bridge chorus outro",
    "intro verse chorus verse chorus inst chorus outro",
    "intro verse chorus inst verse chorus bridge chorus outro",
    "intro verse verse chorus verse chorus inst bridge chorus outro",
    "intro chorus verse chorus bridge inst chorus outro",
    "intro verse chorus verse bridge chorus outro",
    "verse chorus inst verse chorus bridge chorus outro",
    "intro verse chorus verse inst bridge verse chorus",
)

_SoundEvent = tuple[int, np.ndarray]  # the onset in steps, and the samples


class _Arrangement(NamedTuple):
    """The arrangement of a class. Each song draws one note spacing, in steps, per instrument."""

    gain: float
    drum_steps: dict[str, tuple[int, ...]]  # the onsets of each drum within a bar
    bass_spacings: tuple[int, ...]
    pad_probability: float
    keys_spacings: tuple[int, ...]
    lead_instrument: str
    melody_spacings: tuple[int, ...]
    melody_offset: int  # in scale degrees


_EIGHTHS, _BEATS = tuple(range(0, STEPS_PER_BAR, 2)), (0, 4, 8, 12)
_ARRANGEMENTS = {
    "intro": _Arrangement(0.55, {}, (), 0.5, (2, 4), "", (), 0),
    "verse": _Arrangement(
        0.65, {"kick": (0, 8), "snare": (12,), "hat": _EIGHTHS}, (8, 16), 0, (4, 8), "singer",
        (2, 4), 0,
    ),
    "chorus": _Arrangement(
        1.0, {"kick": _BEATS, "snare": (4, 12), "ride": _EIGHTHS}, (2, 4), 1, (2, 4), "singer",
        (4, 8), 7,
    ),
    "bridge": _Arrangement(0.7, {"tom": (0, 6, 8, 14)}, (16,), 1, (), "singer", (8, 16), 4),
    "inst": _Arrangement(
        0.8, {"kick": (0, 6, 8), "snare": (4, 12), "hat": _BEATS}, (4,), 0.2, (), "guitar",
        (1, 2), 11,
    ),
    "outro": _Arrangement(0.6, {"kick": (0, 8)}, (8, 16), 0.8, (4, 8), "", (), 0),
}  # fmt: skip


class _Pattern(NamedTuple):
    """The four-bar pattern of one class in one song. A spacing of 0 mutes the instrument."""

    gain: float
    chord_roots: list[int]  # one scale degree per bar
    bass_spacing: int
    has_pad: bool
    keys_spacing: int
    melody_spacing: int
    melody: np.ndarray  # (bars, STEPS_PER_BAR): scale degrees above the chord root


class _Sequencer:
    """Draws one song's tempo, key, instruments and patterns, and generates its sound events."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.step_s = 60 / rng.uniform(84, 140) / 4
        self.tonic_pitch = 50 + rng.integers(12) + rng.uniform(-0.3, 0.3)
        self.scale = _SCALES[rng.integers(2)]
        self.drum_kit = render_drum_kit(rng)
        self.instruments = {
            "bass": WavetableSynthesizer(rng, (1.5, 2.5), 0.005, 0.9),
            "pad": WavetableSynthesizer(rng, (1.3, 2.2), 0.08, 6),
            "keys": WavetableSynthesizer(rng, (1.0, 2.0), 0.003, 0.25),
            "singer": WavetableSynthesizer(rng, (1.0, 1.7), 0.03, 3, vibrato_depth=0.015),
            "guitar": WavetableSynthesizer(rng, (0.4, 0.9), 0.004, 0.8),
        }
        self.instrument_gains = {name: rng.uniform(0.75, 1.3) for name in self.instruments}
        self.patterns = {
            label: self._sample_pattern(arrangement) for label, arrangement in _ARRANGEMENTS.items()
        }

    def _sample_pattern(self, arrangement: _Arrangement) -> _Pattern:
        rng = self.rng
        bass_spacing = int(rng.choice(arrangement.bass_spacings or (0,)))
        keys_spacing = int(rng.choice(arrangement.keys_spacings or (0,)))
        melody_spacing = int(rng.choice(arrangement.melody_spacings or (0,)))
        gain = arrangement.gain * rng.uniform(0.88, 1.12)
        roots = rng.choice(6, 4, False).tolist()
        melody = rng.choice([0, 0, 1, 2, 2, 4], (4, STEPS_PER_BAR))
        has_pad = rng.random() < arrangement.pad_probability
        return _Pattern(gain, roots, bass_spacing, has_pad, keys_spacing, melody_spacing, melody)

    def _render_note(
        self, instrument: str, degree: int, step_count: int, gain: float
    ) -> np.ndarray:
        pitch = float(self.tonic_pitch + 12 * (degree // 7) + self.scale[degree % 7])
        note = self.instruments[instrument].render_note(pitch, step_count * self.step_s)
        return note * float(gain * self.instrument_gains[instrument])

    def generate_bar(self, label: str, bar_index: int) -> Iterator[_SoundEvent]:
        """Yield the events of one bar of class `label`, with onsets relative to the bar."""
        arrangement, pattern, rng = _ARRANGEMENTS[label], self.patterns[label], self.rng
        root, melody = pattern.chord_roots[bar_index % 4], pattern.melody[bar_index % 4]
        for drum, steps in arrangement.drum_steps.items():
            yield from ((step, self.drum_kit[drum]) for step in steps if rng.random() < 0.95)
        for step in _get_onset_steps(pattern.bass_spacing):
            yield step, self._render_note("bass", root - 14, pattern.bass_spacing, 0.6)
        if pattern.has_pad:
            for interval in (0, 2, 4):
                yield 0, self._render_note("pad", root + interval, STEPS_PER_BAR, 0.22)
        for note_index, step in enumerate(_get_onset_steps(pattern.keys_spacing)):
            yield step, self._render_note("keys", root + 7 + 2 * (note_index % 3), 4, 0.45)
        lead = arrangement.lead_instrument
        for step in _get_onset_steps(pattern.melody_spacing):
            if rng.random() < 0.9:
                melody_degree = rng.integers(5) if rng.random() < 0.15 else melody[step]
                degree = arrangement.melody_offset + (root + int(melody_degree)) % 7
                yield step, self._render_note(lead, degree, pattern.melody_spacing, 0.6)
                if label == "chorus":
                    yield step, self._render_note(lead, degree - 2, pattern.melody_spacing, 0.35)

    def generate_transition(self, bar_count: int) -> Iterator[_SoundEvent]:
        """Yield an optional drum fill and crash at the end of a section of `bar_count` bars."""
        end_step = bar_count * STEPS_PER_BAR
        if self.rng.random() < 0.7:
            hit = self.drum_kit[str(self.rng.choice(["snare", "tom"]))]
            yield from ((end_step - offset, hit) for offset in (4, 3, 2, 1))
        if self.rng.random() < 0.9:
            yield end_step, self.drum_kit["crash"]


def _get_onset_steps(spacing: int) -> range:
    return range(0, STEPS_PER_BAR, spacing) if spacing else range(0)


def _sample_song_form(rng: np.random.Generator, bar_s: float) -> list[tuple[str, int]]:
    """Return labels and bar counts, for sections of 7 to 14 s and a total of 70 to 100 s."""
    bar_counts = [count for count in range(1, 10) if 7 <= count * bar_s <= 14]
    while True:
        default_counts = {label: rng.choice(bar_counts) for label in _ARRANGEMENTS}
        form = [
            (label, int(default_counts[label] if rng.random() < 0.8 else rng.choice(bar_counts)))
            for label in _SONG_FORMS[rng.integers(len(_SONG_FORMS))].split()
        ]
        if 70 <= bar_s * sum(count for _, count in form) <= 100:
            return form


def render_song(seed: int | tuple[int, ...]) -> tuple[np.ndarray, Annotation]:
    """Synthesize a song of 70 to 100 s, deterministically from `seed`.

    Returns:
        The mono audio, of shape (samples,) and float32 at `SAMPLE_RATE_HZ`, and its annotation.
    """
    rng = np.random.default_rng(seed)
    sequencer = _Sequencer(rng)
    bar_s = STEPS_PER_BAR * sequencer.step_s
    form = _sample_song_form(rng, bar_s)
    # Rounded to 10 ms, the resolution of RWC's label files.
    boundaries_s = (bar_s * np.cumsum([0, *(count for _, count in form)])).round(2).tolist()
    samples = np.zeros(round(boundaries_s[-1] * SAMPLE_RATE_HZ), np.float32)
    sections = []
    for index, (label, bar_count) in enumerate(form):
        sections.append(Section(boundaries_s[index], boundaries_s[index + 1], label))
        section_gain = sequencer.patterns[label].gain * rng.uniform(0.93, 1.07)
        # The last section's transition is generated and discarded, which advances `rng`.
        transition = sequencer.generate_transition(bar_count)
        events = [(step, sound, 0.85) for step, sound in transition if index + 1 < len(form)]
        for bar_index in range(bar_count):
            gain = section_gain * (1 - 0.6 * bar_index / bar_count if label == "outro" else 1)
            events += [
                (bar_index * STEPS_PER_BAR + step, sound, gain)
                for step, sound in sequencer.generate_bar(label, bar_index)
            ]
        for step, sound, gain in events:
            start = round((boundaries_s[index] + step * sequencer.step_s) * SAMPLE_RATE_HZ)
            target = samples[start : start + len(sound)]
            target += sound[: len(target)] * np.float32(gain * rng.uniform(0.85, 1.15))
    samples += 0.01 * (rng.random(len(samples), np.float32) - 0.5)
    samples *= np.float32(rng.uniform(0.5, 0.95) / np.abs(samples).max())
    return samples, Annotation.from_sections(sections)
