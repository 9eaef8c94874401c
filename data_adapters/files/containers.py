"""The byte-level structure of audio files, where FFmpeg does not report it.

FFmpeg reads a truncated file to its end without an error, stops at the length that a PCM file's
header states, and estimates the duration of an MP3 from its bit rate without saying so.
"""

import mmap
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

FileBytes = mmap.mmap | bytes

_STREAMED_BYTES = 0x7F000000  # the header of a file written to a pipe declares about 2 or 4 GB
_MAX_MISSING_BYTES = 4096  # some writers miscount padding and tags
_EBML_SEGMENT_ID = b"\x18\x53\x80\x67"
_OGG_HEADER_BYTES, _OGG_FIRST_PAGE_FLAG = 27, 2
_MAX_MP3_FRAME_BYTES = 2881
_MPEG1_KBIT_RATES = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
_MPEG2_KBIT_RATES = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)
_TAG = re.compile(rb"\0?(ID3[\x02-\x04]\0|TAG.{125}\Z|APETAGEX)", re.DOTALL)
_CHUNK_ID = re.compile(rb"\0{0,7}(\w[\w ]{3})")
_NONZERO_BYTE = re.compile(rb"[^\0]")


class Mp3Header(NamedTuple):
    """The numbers of frames and bytes that an MP3's Xing or VBRI header states; 0 if omitted."""

    frame_count: int
    size_bytes: int


def find_part_offsets(data: FileBytes) -> list[int]:
    """Return the byte offset of each link of a chained Ogg, or of each of concatenated WAVs.

    Any other file has one part, at offset 0.
    """
    offsets = [0]
    if data[:4] == b"OggS":
        was_first_page = True
        for offset, _ in _iterate_ogg_pages(data):
            is_first_page = bool(data[offset + 5] & _OGG_FIRST_PAGE_FLAG)
            if is_first_page and not was_first_page:
                offsets.append(offset)
            was_first_page = is_first_page
    elif data[:4] == b"RIFF" and data[8:12] == b"WAVE":
        while True:
            end = offsets[-1] + 8 + _read_integer(data, offsets[-1] + 4, 4, "little")
            if (offset := data.find(b"RIFF", end, end + 5)) < 0:
                break
            offsets.append(offset)
    return offsets


def describe_missing_bytes(data: FileBytes, start: int, end: int) -> str | None:
    """Return the evidence that the part `data[start:end]` is truncated, or None if there is none.

    This covers the containers that state their size: WAV, AVI, AIFF, Matroska and Ogg.
    """
    if data[start : start + 4] == b"OggS":
        page_ends = [page_end for _, page_end in _iterate_ogg_pages(data, start, end)]
        is_complete = bool(page_ends) and page_ends[-1] <= end
        return None if is_complete else "its last Ogg page is incomplete"
    declared_bytes = _read_declared_bytes(data[start : start + 256])
    if declared_bytes > end - start + _MAX_MISSING_BYTES:
        return f"it contains {end - start:,} of {declared_bytes:,} bytes"
    return None


def is_metadata(data: FileBytes, start: int, end: int) -> bool:
    """Return whether `data[start:end]`, which follows PCM samples, is a chunk, a tag or padding."""
    if _TAG.match(data, start, end) or not _NONZERO_BYTE.search(data, start, end):
        return True
    if not (match := _CHUNK_ID.match(data, start, end)):
        return False
    offset = match.end()
    sizes = (
        _read_integer(data, offset, 4, "little"),  # WAV
        _read_integer(data, offset, 4, "big") or _read_integer(data, offset, 8, "big"),  # AIFF, CAF
        _read_integer(data, offset + 12, 8, "little") - 24,  # Wave64
    )
    return any(0 <= size <= end - offset for size in sizes)


def read_mp3_header(data: FileBytes, first_frame_offset: int) -> Mp3Header:
    """Read the header frame that precedes the first audio frame. All fields are 0 without one."""
    frame = data[max(0, first_frame_offset - _MAX_MP3_FRAME_BYTES) : first_frame_offset]
    # The flags that follow the name declare a frame count (1) and a byte count (2).
    if match := re.search(rb"(?:Xing|Info)\0\0\0([\0-\x0f])", frame):
        has_frames, has_bytes = match[1][0] & 1, match[1][0] >> 1 & 1
        return Mp3Header(
            has_frames * _read_integer(frame, match.end(), 4, "big"),
            has_bytes * _read_integer(frame, match.end() + 4 * has_frames, 4, "big"),
        )
    if match := re.search(rb"VBRI\x00\x01.{4}(.{4})(.{4})", frame, re.DOTALL):
        return Mp3Header(int.from_bytes(match[2]), int.from_bytes(match[1]))
    return Mp3Header(0, 0)


def is_partial_mp3_frame(frame: bytes) -> bool:
    """Return whether `frame` is shorter than its MPEG layer III header states."""
    if len(frame) < 4:
        return True
    version, rate_index = frame[1] >> 3 & 3, frame[2] >> 2 & 3
    if frame[0] != 0xFF or frame[1] & 0xE6 != 0xE2 or version == 1 or rate_index == 3:
        return False
    rate_hz = (44100, 48000, 32000)[rate_index] >> {3: 0, 2: 1, 0: 2}[version]
    sample_count, kbit_rates = (
        (1152, _MPEG1_KBIT_RATES) if version == 3 else (576, _MPEG2_KBIT_RATES)
    )
    return len(frame) < sample_count * 125 * kbit_rates[frame[2] >> 4] // rate_hz


def _read_declared_bytes(header: bytes) -> int:
    """Return the file size that a container's first bytes state, or 0 if it is unknown."""
    if header[:4] in (b"RIFF", b"FORM"):
        size = _read_integer(header, 4, 4, "little" if header[:4] == b"RIFF" else "big")
        return size + 8 if size < _STREAMED_BYTES else 0
    if header[:4] in (b"riff", b"RF64"):
        size = _read_integer(header, 16 if header[:4] == b"riff" else 20, 8, "little")
        return size if size < 1 << 62 else 0
    if header[:4] == b"\x1a\x45\xdf\xa3" and (index := header.find(_EBML_SEGMENT_ID, 0, -12)) > 0:
        # A variable-length integer, whose leading zeros give its width. All ones mean unknown.
        width = 9 - header[index + 4].bit_length()
        mask = (1 << 7 * width) - 1
        size = _read_integer(header, index + 4, width, "big") & mask
        return index + 4 + width + size if size != mask else 0
    return 0


def _iterate_ogg_pages(
    data: FileBytes, start: int = 0, end: int | None = None
) -> Iterator[tuple[int, int]]:
    """Yield the offsets of the start and of the declared end of each Ogg page."""
    end = len(data) if end is None else end
    while 0 <= (start := data.find(b"OggS\0", start, end)) < end - 5:
        table = start + _OGG_HEADER_BYTES
        segment_count = _read_integer(data, table - 1, 1, "big")
        page_end = table + segment_count + sum(data[table : table + segment_count])
        yield start, page_end
        start = page_end


def _read_integer(data: FileBytes, offset: int, width: int, order: Literal["big", "little"]) -> int:
    return int.from_bytes(data[offset : offset + width], order)
