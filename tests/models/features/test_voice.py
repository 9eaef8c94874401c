"""The extractor `voice`, on synthetic tones."""

import numpy as np
import pytest

from models.features import voice
from models.features.spec import VOICE_DESCRIPTOR_COUNT, VOICE_SPEC

RATE_HZ = 11025
STABILITY, GLIDE_CONTINUITY = slice(0, 24), slice(32, 40)


def synthesize_tone(vibrato_semitones, duration_s=6):
    times_s = np.arange(duration_s * RATE_HZ) / RATE_HZ
    pitch_hz = 220 * 2 ** (vibrato_semitones / 12 * np.sin(2 * np.pi * 2 * times_s))
    phase = 2 * np.pi * pitch_hz.cumsum() / RATE_HZ
    return sum(0.1 * np.sin(n * phase) / n for n in range(1, 22)).astype(np.float32)


def compute_frames(samples):
    return voice.VoiceExtractor(VOICE_SPEC, "cpu").compute_frames(samples).astype(np.float32)


def test_compute_frames_with_vibrato_has_glide_and_less_stability_than_held_tone():
    held, sung = (compute_frames(synthesize_tone(depth))[4:-4] for depth in (0, 1))
    assert abs(held[:, GLIDE_CONTINUITY].mean()) < 0.05
    assert sung[:, GLIDE_CONTINUITY].mean() > 0.3
    assert held[:, STABILITY].mean() > sung[:, STABILITY].mean() + 0.2


def test_compute_frames_at_lower_level_is_unchanged():
    samples = synthesize_tone(1)
    np.testing.assert_allclose(compute_frames(samples / 100), compute_frames(samples), atol=0.02)


def test_compute_frames_in_small_blocks_equals_one_block(monkeypatch):
    samples = np.random.default_rng(0).normal(size=3 * RATE_HZ).astype(np.float32)
    expected = compute_frames(samples)
    monkeypatch.setattr(voice, "BLOCK_STEPS", 12)
    np.testing.assert_allclose(compute_frames(samples), expected, atol=1e-3, rtol=2e-3)


@pytest.mark.parametrize(("sample_count", "frame_count"), [(1, 1), (1024, 1), (1025, 2)])
def test_compute_frames_of_silence_has_one_frame_per_hop_and_no_activity(sample_count, frame_count):
    frames = compute_frames(np.zeros(sample_count, np.float32))
    np.testing.assert_allclose(frames, np.zeros((frame_count, VOICE_SPEC.bins)), atol=1e-4)


def test_describe_envelope_puts_cepstrum_after_the_descriptors():
    cepstrum = voice._describe_envelope(np.ones((20, 257), np.float32))[-1]
    assert cepstrum.shape[1] == VOICE_SPEC.bins - VOICE_DESCRIPTOR_COUNT
