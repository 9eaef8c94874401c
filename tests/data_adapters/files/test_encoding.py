import io

import numpy as np
import pytest
import soundfile

from data_adapters.files.encoding import encode_mp3, encode_wav

RATE_HZ = 32_000
TONE = 0.5 * np.sin(2 * np.pi * 440 * np.arange(5 * RATE_HZ) / RATE_HZ)


def test_encode_wav_decoded_returns_samples_within_quantization_error():
    samples, rate_hz = soundfile.read(io.BytesIO(encode_wav(TONE, RATE_HZ)))
    assert rate_hz == RATE_HZ
    np.testing.assert_allclose(samples, TONE, atol=1e-4)


def test_encode_mp3_decoded_returns_aligned_samples():
    samples, rate_hz = soundfile.read(io.BytesIO(encode_mp3(TONE, RATE_HZ, 96_000)))
    assert rate_hz == RATE_HZ
    np.testing.assert_allclose(samples[2000:-2000], TONE[2000:-2000], atol=0.05)


def test_encode_mp3_with_any_content_has_constant_bit_rate():
    tone_size, silence_size = (len(encode_mp3(gain * TONE, RATE_HZ, 96_000)) for gain in (1, 0))
    assert tone_size == silence_size == pytest.approx(5 * 96_000 / 8, rel=0.03)
