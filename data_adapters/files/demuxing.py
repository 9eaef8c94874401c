"""Reading of a file's audio stream as packets and frames, on the container's timeline."""

import mmap
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain, pairwise
from pathlib import Path

import av
from av.container import InputContainer

from data_adapters.errors import InputError, InputWarning
from data_adapters.files import containers

# FFmpeg detects the format from the content. Playlist formats are excluded, because they
# reference other files and hosts.
_PCM_DEMUXERS = ("wav", "w64", "aiff", "caf", "au")
_HEADER_DEMUXERS = ("flac", "wv", "ape", "tta", "tak", "mov", "matroska", "asf", "avi", "flv")
# FFmpeg estimates the duration of these, or derives it from the last timestamp.
_OTHER_DEMUXERS = (
    *("mp3", "aac", "loas", "ogg", "mpegts", "mpeg", "ac3", "eac3", "dts", "amr"),
    *("mpc", "mpc8", "shn", "dsf", "iff", "rm", "oma", "mxf", "voc", "nistsphere"),
)
_SIZED_DEMUXERS = ("wav", "w64", "aiff", "avi", "matroska", "mov")  # truncation shows on opening
_OPTIONS = {
    "format_whitelist": ",".join(_PCM_DEMUXERS + _HEADER_DEMUXERS + _OTHER_DEMUXERS),
    "protocol_whitelist": "file,subfile",
}
_DURATION_TOLERANCE_S = 0.5  # valid files lose a frame or two to tags and encoder padding
_MAX_JITTER_S = 0.1  # a timestamp that is further from the expected one is a gap or a reset
_MAX_BROADCAST_GAP_S = 10.0  # in MPEG streams and Ogg, a longer jump is a reset, as in FFmpeg
_PCM_PACKET_FRAMES = 1 << 14


class AudioPart:
    """The first audio stream of a file, or of one of the files that are concatenated in it.

    A part can be read once, with `decode_frames` or with `measure_duration_s`.

    Attributes:
        header_duration_s: The duration that the header states, or None.
    """

    def __init__(self, path: Path, container: InputContainer, data: mmap.mmap, span: range) -> None:
        if not container.streams.audio:
            raise InputError(f"{path}: has no audio stream. Use a file that contains audio.")
        self._path, self._container, self._data, self._span = path, container, data, span
        self._stream = container.streams.audio[0]
        self._format = container.format.name.partition(",")[0]
        self._codec = self._stream.codec_context
        if self._codec is None:
            raise InputError(f"{path}: its audio codec is unsupported. Convert it to WAV or FLAC.")
        if detail := containers.describe_missing_bytes(data, span.start, span.stop):
            raise _build_truncation_error(path, detail)
        index_entries = self._stream.index_entries
        if self._format == "mov" and len(index_entries) and index_entries[-1].pos >= len(span):
            raise _build_truncation_error(path, "its index lists audio beyond its end")

        packets = (packet for packet in container.demux(self._stream) if packet.size)
        if (first_packet := next(packets, None)) is None:
            raise build_empty_error(path)
        self.header_duration_s, self._is_header_verified = self._read_header(first_packet)
        self._packets: Iterator[av.Packet] = chain([first_packet], packets)
        if self._format in _PCM_DEMUXERS and self._codec.name.startswith("pcm_"):
            self._packets = self._append_undeclared_pcm(self._packets)
            declared_bytes = (self._stream.duration or 0) * _get_frame_bytes(first_packet)
            if self._find_undeclared_pcm(first_packet, declared_bytes):
                self._is_header_verified = False
        self._origin_s = self._find_video_start_s()  # the timestamp of time 0
        self._lead_s = self._position_s = 0.0

    def decode_frames(self) -> Iterator[av.AudioFrame | float]:
        """Yield the frames, and the duration in seconds of each gap before or between them.

        Raises:
            InputError: The stream is corrupt or truncated.
        """
        skipped_s = 0.0
        for packet in self._packets:
            if (frames := self._decode_packet(packet)) is None:
                skipped_s += _get_packet_duration_s(packet)
            if skipped_s > _DURATION_TOLERANCE_S:
                raise InputError(f"{self._path}: is corrupt, or is not audio. Copy it again.")
            yield from self._insert_gaps(frames or ())
        yield from self._insert_gaps(self._decode_packet(None) or ())
        self._check_header(packet)

    def measure_duration_s(self) -> float:
        """Return the end of the audio in seconds, from the packets unless the header is verified.

        Raises:
            InputError: The stream is truncated.
        """
        if self._is_header_verified and self.header_duration_s and self._origin_s is None:
            return self.header_duration_s
        for packet in self._packets:
            time_s = None if packet.pts is None else float(packet.pts * packet.time_base)
            self._advance_position(time_s, _get_packet_duration_s(packet))
        self._check_header(packet)
        return self._position_s

    def _decode_packet(self, packet: av.Packet | None) -> list[av.AudioFrame] | None:
        """Return the frames of `packet`, or None if it is invalid. None flushes the decoder."""
        try:
            return self._stream.decode(packet)
        except av.InvalidDataError:
            return None

    def _insert_gaps(self, frames: Iterable[av.AudioFrame]) -> Iterator[av.AudioFrame | float]:
        for frame in frames:
            if gap_s := self._advance_position(frame.time, frame.samples / frame.rate):
                yield gap_s
            yield frame

    def _advance_position(self, time_s: float | None, duration_s: float) -> float:
        """Advance the position past a frame with the timestamp `time_s`; return the gap before."""
        gap_s = 0.0
        if time_s is not None:
            if self._origin_s is None:
                self._origin_s = time_s
            jump_s = time_s - self._origin_s - self._position_s
            if not self._position_s:
                gap_s = self._lead_s = max(jump_s, 0.0)
                self._origin_s = time_s - gap_s
            elif jump_s < -_MAX_JITTER_S or (
                jump_s > _MAX_BROADCAST_GAP_S and self._format in ("mpegts", "mpeg", "ogg")
            ):
                self._origin_s += jump_s
            elif jump_s > _MAX_JITTER_S:
                gap_s = jump_s
        self._position_s += gap_s + duration_s
        return gap_s

    def _check_header(self, last_packet: av.Packet) -> None:
        """Raise if the stream is truncated, and warn if its header disagrees for another reason."""
        header_s, duration_s = self.header_duration_s, self._position_s - self._lead_s
        candidates_s = [duration_s]
        if self._format in ("matroska", "flv", "asf"):  # they can state the last timestamp
            candidates_s.append(self._position_s + (self._origin_s or 0))
        if not header_s or any(abs(s - header_s) <= _DURATION_TOLERANCE_S for s in candidates_s):
            return
        if duration_s < header_s and not self._is_complete(last_packet):
            detail = f"it contains {duration_s:.1f} s of {header_s:.1f} s"
            raise _build_truncation_error(self._path, detail)
        message = (
            f"{self._path}: its header states {header_s:.1f} s, but it contains "
            f"{duration_s:.1f} s of audio. All of the audio is used."
        )
        warnings.warn(message, InputWarning, stacklevel=1)

    def _is_complete(self, last_packet: av.Packet) -> bool:
        """Return whether a stream that is shorter than stated was trimmed, and not truncated."""
        if self._format == "mp3":
            return not containers.is_partial_mp3_frame(bytes(last_packet))
        if self._format == "flac":
            self._codec.flush_buffers()
            return self._decode_packet(last_packet) is not None
        return self._format in _SIZED_DEMUXERS

    def _read_header(self, first_packet: av.Packet) -> tuple[float | None, bool]:
        """Return the stated duration in seconds, and whether the file's structure confirms it."""
        stream, container = self._stream, self._container
        if self._format == "mp3":
            header = containers.read_mp3_header(self._data, first_packet.pos or 0)
            audio_bytes = len(self._span) - (first_packet.pos or 0)
            is_verified = abs(audio_bytes - header.size_bytes) < 2048 and bool(stream.duration)
            if not is_verified:
                return header.frame_count * _get_packet_duration_s(first_packet) or None, False
        elif self._format in _OTHER_DEMUXERS:
            return None, False
        else:
            is_verified = self._format in ("mov", "wav", "aiff")
        if stream.duration and stream.time_base:
            return float(stream.duration * stream.time_base), is_verified
        if container.duration and len(container.streams) == 1:
            return container.duration / av.time_base, False
        return None, False

    def _find_video_start_s(self) -> float | None:
        """Return the first timestamp of the video in seconds. Cover art is not video."""
        starts_s = (
            float(stream.start_time * stream.time_base)
            for stream in self._container.streams.video
            if stream.start_time is not None and stream.time_base
            if not stream.disposition & av.stream.Disposition.attached_pic
        )
        return min(starts_s, default=None)

    def _find_undeclared_pcm(self, packet: av.Packet, declared_bytes: int) -> range:
        """Return the offset of each PCM frame beyond `declared_bytes` from `packet`'s start."""
        start, end = self._span.start + (packet.pos or 0) + declared_bytes, self._span.stop
        frame_bytes = _get_frame_bytes(packet)
        offsets = range(start, end - (end - start) % frame_bytes, frame_bytes)
        is_negligible = len(offsets) < _MAX_JITTER_S * self._codec.sample_rate
        return (
            range(0) if is_negligible or containers.is_metadata(self._data, start, end) else offsets
        )

    def _append_undeclared_pcm(self, packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
        """Yield `packets`, and then the samples that follow the end that the header states."""
        for packet in packets:
            yield packet
        if frame_offsets := self._find_undeclared_pcm(packet, packet.size):
            self.header_duration_s = self._position_s  # FFmpeg's can be from the file's size
        for first in range(0, len(frame_offsets), _PCM_PACKET_FRAMES):
            offsets = frame_offsets[first : first + _PCM_PACKET_FRAMES]
            packet = av.Packet(self._data[offsets.start : offsets.stop])
            packet.duration, packet.time_base = len(offsets), Fraction(1, self._codec.sample_rate)
            yield packet


def iterate_audio_parts(path: Path) -> Iterator[AudioPart]:
    """Yield the parts of a file in order. Each is closed when the next one is requested.

    Iterate inside `translate_read_errors(path)`.
    """
    if not path.stat().st_size:
        raise InputError(f"{path}: is empty (0 bytes). Copy or download it again.")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        offsets = containers.find_part_offsets(data)
        for start, end in pairwise([*offsets, len(data)]):
            prefix = f"subfile,,start,{start},end,{end},,:" if len(offsets) > 1 else ""
            with av.open(f"{prefix}{path.absolute()}", options=_OPTIONS) as container:
                yield AudioPart(path, container, data, range(start, end))


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Convert the errors of FFmpeg and of the file system to an `InputError` that names `path`."""
    try:
        yield
    except av.FFmpegError as error:
        raise InputError(
            f"{path}: is not audio, or is corrupt or truncated ({error.strerror}). "
            "Check that it plays, or copy it again."
        ) from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None


def build_empty_error(path: Path) -> InputError:
    """Return the error for a file from which no sample can be decoded."""
    return InputError(f"{path}: contains no samples, or is not audio. Export or copy it again.")


def _build_truncation_error(path: Path, detail: str) -> InputError:
    return InputError(f"{path}: is truncated ({detail}). Copy or download it again.")


def _get_packet_duration_s(packet: av.Packet) -> float:
    return float(packet.duration * packet.time_base) if packet.duration and packet.time_base else 0


def _get_frame_bytes(pcm_packet: av.Packet) -> int:
    """Return the size of one sample of all channels. A PCM packet's duration is in samples."""
    return max(1, pcm_packet.size // (pcm_packet.duration or 1))
