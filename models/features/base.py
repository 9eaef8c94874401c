"""The interface between a feature extractor and the feature cache and the analyzer."""

from collections.abc import Iterator
from itertools import batched
from typing import ClassVar, NamedTuple

import numpy as np

from data_adapters.errors import InputError
from models.features.spec import SPECS, FeatureSpec

GPU_BATCH_WINDOWS = 8
MAX_FRAME_COUNT_ERROR = 2  # convolutions lose or add a frame at each edge of a window


class ExtractorError(InputError):
    """An extractor cannot be used, whatever the recording. No song is excluded for it."""


class FeatureName(NamedTuple):
    """One parsed name under the config key `features`: `KIND/SOURCE@REVISION:LAYERS:WINDOWs`.

    Attributes:
        kind: Selects the extractor.
        source: The name of precomputed embeddings, or the model id of an encoder.
        revision: The branch, tag or commit of the encoder's weights; empty for the default.
        layers: The encoder's layers, counted from 1; empty for the default.
        window_s: The length of the encoder's input, in seconds; None for the default.
    """

    kind: str
    source: str = ""
    revision: str = ""
    layers: tuple[int, ...] = ()
    window_s: int | None = None


class Extractor:
    """Computes one kind of features from samples. A process creates one for each spec and device.

    Subclasses define `build_spec` and `compute_frames`.

    Attributes:
        spec: The result of `build_spec`, which may have been read from a model file.
        device: `cpu`, `cuda` or `cuda:N`. It is `cpu` unless `uses_gpu` is set.
        input_rate_hz: The sample rate that `compute_frames` takes.
        start_s: The timestamp of the first frame, in seconds.
    """

    uses_gpu: ClassVar[bool] = False

    def __init__(self, spec: FeatureSpec, device: str) -> None:
        self.spec, self.device = spec, device
        self.input_rate_hz, self.start_s = int(spec.rate_hz), 0.0

    @classmethod
    def build_spec(cls, name: FeatureName) -> FeatureSpec:
        """Return the spec that `name` selects, whose `kind` is `name.kind`. Loads no weights.

        Raises:
            InputError: `name` has an invalid option.
        """
        return SPECS[name.kind]

    def compute_frames(self, samples: np.ndarray) -> np.ndarray:
        """Map mono float32 (samples,) at `input_rate_hz` to floats (time, spec.bins)."""
        raise NotImplementedError


class WindowedEncoder(Extractor):
    """Applies a network to consecutive windows of `spec.window_samples`, a multiple of the hop.

    Subclasses define `build_spec` and `encode_windows`, and load their weights in `__init__`.

    Attributes:
        overlap_samples: Samples after its end that a window needs for its last frame.
    """

    uses_gpu = True
    overlap_samples = 0

    def encode_windows(self, windows: np.ndarray) -> np.ndarray:
        """Map float32 (windows, samples) to (windows, frames, spec.bins).

        A recording's last window is passed alone if it is shorter than the others. It is padded
        only to a whole number of hops, and to `MAX_FRAME_COUNT_ERROR + 1` hops at least.
        """
        raise NotImplementedError

    def compute_frames(self, samples: np.ndarray) -> np.ndarray:
        """Return float16 (time, spec.bins), with one frame for each hop that `samples` begins.

        Raises:
            ExtractorError: The shape of the encoder's output contradicts `spec`.
        """
        spec = self.spec
        frames = np.empty((-(-len(samples) // spec.hop_samples), spec.bins), np.float16)
        for first_frames, frame_count in self._iterate_batches(len(frames)):
            encoded = self.encode_windows(self._read_windows(samples, first_frames, frame_count))
            expected_shape = len(first_frames), frame_count, spec.bins
            if (
                encoded.shape[::2] != expected_shape[::2]
                or abs(encoded.shape[1] - frame_count) > MAX_FRAME_COUNT_ERROR
            ):
                raise ExtractorError(
                    f"{spec.name}: the encoder returned the shape {encoded.shape}, but its spec "
                    f"implies {expected_shape}. Correct hop_samples or bins in build_spec."
                )
            for first, window_frames in zip(first_frames, encoded, strict=True):
                target = frames[first : first + frame_count]
                target[: len(window_frames)] = window_frames[: len(target)]
                target[len(window_frames) :] = window_frames[-1]
        return frames

    def _iterate_batches(self, frame_count: int) -> Iterator[tuple[tuple[int, ...], int]]:
        """Yield the first frame of each window of a batch, and the frames in each window."""
        window_frames = self.spec.window_samples // self.spec.hop_samples
        stop = frame_count - frame_count % window_frames
        # One window already exceeds a CPU's cache, so a batch would only take more memory.
        batch_size = 1 if self.device == "cpu" else GPU_BATCH_WINDOWS
        for first_frames in batched(range(0, stop, window_frames), batch_size):
            yield first_frames, window_frames
        if stop < frame_count:
            yield (stop,), max(frame_count - stop, MAX_FRAME_COUNT_ERROR + 1)

    def _read_windows(
        self, samples: np.ndarray, first_frames: tuple[int, ...], frame_count: int
    ) -> np.ndarray:
        hop_samples = self.spec.hop_samples
        length = frame_count * hop_samples + self.overlap_samples
        windows = np.zeros((len(first_frames), length), np.float32)
        for window, first in zip(windows, first_frames, strict=True):
            segment = samples[first * hop_samples :][:length]
            window[: len(segment)] = segment
        return windows
