"""Selection of training examples. Each follows from the seed, the step and its batch index."""

import math
import zlib
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from data_adapters.annotation import Annotation, Span
from data_adapters.splits.excerpts import sample_padded_span
from models.features.spec import Features
from models.networks.base import Network
from models.networks.chunks import CHUNK_HOP_S, count_chunk_frames
from models.training.feature_file import FeatureFile


class Song(NamedTuple):
    """A recording with its annotations.

    Attributes:
        key: Unique identifier.
        annotations: One for each annotator.
        excerpt: Whether only one section is annotated.
        duration_s: Length of the recording in seconds.
        features: Opens the features. It is called for each use, so that no song stays in memory.
    """

    key: str
    annotations: tuple[Annotation, ...]
    excerpt: bool
    duration_s: float
    features: Callable[[], Features]

    def read_frames(self, first_frame: int, destination: np.ndarray) -> None:
        """Fill the float16 (time, bins) `destination` with the frames from `first_frame` on."""
        if isinstance(self.features, FeatureFile):
            self.features.read_frames(first_frame, destination)
        else:
            destination[:] = self.features().frames[first_frame:][: len(destination)]


@dataclass(frozen=True)
class Padding:
    """The context around an excerpt's one section, which the loss treats as free of boundaries.

    Attributes:
        padding_s: Minimum and maximum seconds of context on each side.
        min_length_s: Minimum length of section and context together, in seconds.
        boundary_margin_s: Seconds of context that count as free of boundaries; None for all.
    """

    padding_s: tuple[float, float] = (8.0, 12.0)
    min_length_s: float = 30.0
    boundary_margin_s: float | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.padding_s[0] <= self.padding_s[1]:
            raise ValueError("padding_s must be [minimum, maximum], in seconds")


class Example(NamedTuple):
    """One training example, as indices into a song's features.

    Attributes:
        song_index: Index into the sampler's songs.
        annotation: The annotation that supplies the targets.
        lead: Number of padding frames before the first frame.
        frame_range: The song's frames that are read.
        times_s: (frames,) time of each frame in the song, in seconds.
        positions: (frames,) fractional frame indices relative to `frame_range`, if the network
            warped the example in time; None if the frames are those of `frame_range`, in order.
    """

    song_index: int
    annotation: Annotation
    lead: int
    frame_range: range
    times_s: np.ndarray
    positions: np.ndarray | None


class Sampler:
    """Draws uniformly from all chunks of all songs, or from whole songs.

    An excerpt is a partially labelled song. Its chunks are those of its recording that overlap its
    padded section, and a whole-song network receives the whole recording. Only the targets are
    masked, so zero padding in the input always means the start or the end of a recording, and each
    labelled frame is in as many chunks as a frame of a fully labelled song, at any `chunk_s`.

    Attributes:
        length: Input frames in a chunk; None if the network takes whole songs.
    """

    def __init__(
        self, songs: Sequence[Song], network: Network, chunk_s: float, padding: Padding, seed: int
    ) -> None:
        self.songs, self.chunk_s, self.padding, self.seed = songs, chunk_s, padding, seed
        self.warp, self.stride, self.spec = network.warp, network.stride, network.spec
        self.classes, self.uses_details = network.classes, network.uses_details
        self.length = (
            None if network.whole_song else count_chunk_frames(network, chunk_s) * self.stride
        )
        lead_chunks = max(0, int(chunk_s // CHUNK_HOP_S) - 1) if network.pads_start else 0
        self._spans = [self._draw_span(song) for song in songs]
        # Chunk `n` of a song starts at `n * CHUNK_HOP_S` seconds.
        self._chunk_ranges = [self._find_chunk_range(span, lead_chunks) for span in self._spans]
        self._first_chunks = list(accumulate(map(len, self._chunk_ranges), initial=0))
        self._frame_grids: dict[int, tuple[float, int]] = {}  # first frame's time and frame count

    def draw_examples(self, step: int, indices: Sequence[int]) -> list[Example]:
        """Return the examples at `indices` in the batch of `step`."""
        return [self._draw_example(np.random.default_rng([self.seed, step, n])) for n in indices]

    def get_frame_range(self, song_index: int) -> range:
        """Return the frames of a song that any of its examples reads."""
        chunks = self._chunk_ranges[song_index]
        first, last = (self._locate_chunk(song_index, n)[1] for n in (chunks[0], chunks[-1]))
        return range(first.start, last.stop)

    def _draw_span(self, song: Song) -> Span:
        """Return the part of `song` that has targets: all of it, or its padded section."""
        if not song.excerpt:
            return Span(0.0, song.duration_s)
        rng = np.random.default_rng([self.seed, zlib.crc32(song.key.encode())])
        section, padding = song.annotations[0].span, self.padding
        return sample_padded_span(
            section, song.duration_s, padding.padding_s, padding.min_length_s, rng
        )

    def _find_chunk_range(self, span: Span, lead_chunks: int) -> range:
        """Return the chunks that overlap `span`; `lead_chunks` may start before the recording."""
        if self.length is None:
            return range(1)
        first = max(-lead_chunks, math.floor((span.start_s - self.chunk_s) / CHUNK_HOP_S) + 1)
        return range(first, max(first + 1, math.ceil(span.end_s / CHUNK_HOP_S)))

    def _locate_chunk(self, song_index: int, chunk: int) -> tuple[int, range]:
        """Return a chunk's number of leading padding frames, and the song's frames in it."""
        song, hop_s, start_s = self.songs[song_index], self.spec.hop_s, CHUNK_HOP_S * chunk
        if song_index not in self._frame_grids:
            features = song.features()
            self._frame_grids[song_index] = features.start_s, len(features.frames)
        origin_s, frame_count = self._frame_grids[song_index]
        lead = max(0, round(-start_s / hop_s))
        first = min(max(0, round((start_s - origin_s) / hop_s)), frame_count - 1)
        stop = round((song.duration_s - origin_s) / hop_s) + 1
        frame_range = range(first, min(max(first + 1, stop), frame_count))
        return lead, frame_range[: self.length and self.length - lead]

    def _draw_example(self, rng: np.random.Generator) -> Example:
        position = int(rng.integers(self._first_chunks[-1]))
        index = bisect_right(self._first_chunks, position) - 1
        song, span, hop_s = self.songs[index], self._spans[index], self.spec.hop_s
        annotation = song.annotations[rng.integers(len(song.annotations))]
        if song.excerpt:
            annotation = self._extend_boundary_span(annotation, span)

        chunk = self._chunk_ranges[index][position - self._first_chunks[index]]
        lead, frame_range = self._locate_chunk(index, chunk)
        max_frames = self.length and self.length - lead
        origin_s, frame_count = self._frame_grids[index]
        times_s = origin_s + hop_s * np.arange(frame_range.start, frame_range.stop)
        warped_s = self.warp(times_s, annotation, rng)
        if warped_s is times_s:
            return Example(index, annotation, lead, frame_range, times_s, None)
        warped_s = warped_s[:max_frames]
        positions = ((warped_s - origin_s) / hop_s).clip(0, frame_count - 1)
        frame_range = range(int(positions.min()), math.ceil(positions.max()) + 1)
        return Example(
            index, annotation, lead, frame_range, warped_s, positions - frame_range.start
        )

    def _extend_boundary_span(self, annotation: Annotation, span: Span) -> Annotation:
        if (margin_s := self.padding.boundary_margin_s) is not None:
            span = Span(annotation.span.start_s - margin_s, annotation.span.end_s + margin_s)
        return replace(annotation, boundary_spans=(span,))
