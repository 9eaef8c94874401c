"""WAV and MP3 encoding of mono audio."""

import io
import wave
from pathlib import Path

import av
import numpy as np

_BLOCK_SAMPLES = 1 << 16


def encode_wav(samples: np.ndarray, rate_hz: int) -> bytes:
    """Encode audio as a 16-bit PCM WAV file.

    Args:
        samples: Shape (samples,), floats from -1 to 1.
        rate_hz: The sample rate.
    """
    with wave.open(buffer := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, rate_hz, 0, "NONE", ""))
        file.writeframes((samples * 32767).astype("<i2").tobytes())
    return buffer.getvalue()


def write_wav(path: Path, samples: np.ndarray, rate_hz: int) -> None:
    """Write `encode_wav(samples, rate_hz)` to `path`, creating its parent directories."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_wav(samples, rate_hz))


def encode_mp3(samples: np.ndarray, rate_hz: int, bit_rate: int) -> bytes:
    """Encode audio as an MP3 file with a constant bit rate, in which browsers seek exactly.

    Args:
        samples: Shape (samples,), floats. Values outside -1 to 1 are clipped.
        rate_hz: The sample rate: 32000, 44100 or 48000. At lower rates, the header understates the
            encoder delay, so decoded audio is 529 samples late.
        bit_rate: Bits per second.
    """
    with av.open(buffer := io.BytesIO(), "w", format="mp3") as container:
        stream = container.add_stream("mp3", rate_hz, {"compression_level": "7"}, layout="mono")
        stream.codec_context.bit_rate = bit_rate
        for start in range(0, len(samples), _BLOCK_SAMPLES):
            block = samples[None, start : start + _BLOCK_SAMPLES].clip(-1, 1).astype(np.float32)
            frame = av.AudioFrame.from_ndarray(block, format="fltp", layout="mono")
            frame.sample_rate = rate_hz
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return buffer.getvalue()
