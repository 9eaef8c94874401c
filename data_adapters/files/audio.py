"""Decoding of audio files, and of the audio stream of video files, to mono samples."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import av
import numpy as np
import soxr

from data_adapters.errors import InputError, collect_input_warnings
from data_adapters.files import downmix
from data_adapters.files.demuxing import (
    build_empty_error,
    iterate_audio_parts,
    translate_read_errors,
)

AUDIO_SUFFIXES = (
    *(".wav", ".wave", ".w64", ".rf64", ".bwf", ".aiff", ".aif", ".aifc", ".caf", ".au", ".snd"),
    *(".flac", ".alac", ".wv", ".ape", ".tta", ".tak", ".shn", ".dsf", ".dff"),
    *(".mp3", ".mp2", ".mpa", ".mpga", ".m4a", ".m4b", ".m4r", ".m4p", ".aac", ".adts", ".mpc"),
    *(".ogg", ".oga", ".opus", ".spx", ".wma", ".mka", ".weba", ".ac3", ".eac3", ".dts", ".amr"),
    *(".mp4", ".m4v", ".mov", ".3gp", ".3g2", ".mkv", ".webm", ".ogv", ".avi", ".wmv", ".asf"),
    *(".flv", ".mpg", ".mpeg", ".vob", ".ts", ".mts", ".m2ts", ".mxf", ".ra", ".rm", ".oma"),
)
MAX_DURATION_S = 3 * 3600
_SAMPLE_DTYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}


def load_audio(path: Path, rate_hz: int) -> np.ndarray:
    """Decode, downmix and resample a file in blocks, so that only the result is held in memory.

    Time 0 is the start of the video, if there is one. A late start and gaps become zeros. A file
    with an inverted channel or a DC offset is decoded a second time, with the correction.

    Args:
        path: An audio or video file.
        rate_hz: The sample rate of the result.

    Returns:
        The mean of all channels: shape (samples,), float32, with a full scale of 1.

    Raises:
        InputError: The file is missing, corrupt, truncated, not audio, or longer than
            `MAX_DURATION_S`.

    Warns:
        InputWarning: The header states another duration.
    """
    path, statistics = Path(path), []

    def measure_and_mix(block: np.ndarray) -> np.ndarray:
        statistics.append(downmix.measure_block(block))
        return downmix.mix_block(block)

    samples = _decode_file(path, rate_hz, measure_and_mix)
    corrections = downmix.plan_corrections(statistics)
    if all(correction.is_identity for correction in corrections):
        return samples
    del samples
    remaining = iter(corrections)
    with collect_input_warnings():  # the first pass has issued them
        return _decode_file(path, rate_hz, lambda block: downmix.mix_block(block, next(remaining)))


def read_duration_s(path: Path) -> float:
    """Return the duration of the result of `load_audio` in seconds, without decoding the file.

    Raises:
        InputError: The file is missing, truncated or not audio.

    Warns:
        InputWarning: The header states another duration.
    """
    with translate_read_errors(path):
        return sum(part.measure_duration_s() for part in iterate_audio_parts(Path(path)))


def has_audio(path: Path) -> bool:
    """Return whether `path` starts with decodable audio, whatever its extension."""
    try:
        with translate_read_errors(path), collect_input_warnings():
            return any(any(part.decode_frames()) for part in iterate_audio_parts(path))
    except InputError:
        return False


def check_duration(duration_s: float, name: object) -> None:
    """Raise an `InputError` that starts with `name` if `duration_s` exceeds `MAX_DURATION_S`."""
    if duration_s > MAX_DURATION_S:
        hours = MAX_DURATION_S // 3600
        raise InputError(f"{name}: is longer than the limit of {hours} hours. Split the file.")


def _decode_file(path: Path, rate_hz: int, mix: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Return mono samples at `rate_hz`. `mix` converts each (channels, samples) block to mono."""
    buffer = bytearray()  # grows in place; concatenating blocks would double the peak memory
    with translate_read_errors(path):
        for part in iterate_audio_parts(path):
            if (part.header_duration_s or 0) > MAX_DURATION_S:
                check_duration(read_duration_s(path), path)
            for frame_format, group in groupby(part.decode_frames(), _get_frame_format):
                items: Iterator[Any] = group
                if frame_format is None:
                    gap_s = sum(items)
                    check_duration(len(buffer) / 4 / rate_hz + gap_s, path)
                    buffer += bytes(4 * round(gap_s * rate_hz))
                    continue
                resampler = soxr.ResampleStream(frame_format[0], rate_hz, 1)
                for block in _join_frames(items):
                    buffer += resampler.resample_chunk(mix(block)).data
                    check_duration(len(buffer) / 4 / rate_hz, path)
                buffer += resampler.resample_chunk(np.empty(0, np.float32), last=True).data
    if not buffer:
        raise build_empty_error(path)
    return np.frombuffer(buffer, np.float32)


def _get_frame_format(item: av.AudioFrame | float) -> tuple[int, str, str] | None:
    """Return the rate, layout and sample format, which can change mid-stream; None for a gap."""
    return None if isinstance(item, float) else (item.rate, item.layout.name, item.format.name)


def _join_frames(frames: Iterable[av.AudioFrame]) -> Iterator[np.ndarray]:
    """Yield float32 (channels, samples) blocks. Codec frames are too short to convert quickly."""
    fifo = av.AudioFifo()
    for frame in frames:
        frame.pts = None
        fifo.write(frame)
        while fifo.samples >= downmix.BLOCK_SAMPLES and (block := fifo.read(downmix.BLOCK_SAMPLES)):
            yield _convert_frame(block)
    if block := fifo.read():
        yield _convert_frame(block)


def _convert_frame(frame: av.AudioFrame) -> np.ndarray:
    # `np.frombuffer` avoids the copy that `to_ndarray` makes.
    dtype = _SAMPLE_DTYPES[frame.format.name.removesuffix("p")]
    planes: Sequence[Any] = frame.planes  # the type stubs omit their buffer protocol
    if frame.format.is_planar:
        return downmix.convert_to_float([np.frombuffer(p, dtype, frame.samples) for p in planes])
    interleaved = np.frombuffer(planes[0], dtype, frame.samples * frame.layout.nb_channels)
    return downmix.convert_to_float(interleaved.reshape(frame.samples, -1).T)
