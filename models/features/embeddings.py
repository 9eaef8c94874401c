"""Precomputed embeddings: `<corpus>/embeddings/NAME/<stem>.npy`, and an `info.json` beside them."""

import json
import math
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_adapters.common.progress import iterate_with_progress
from data_adapters.errors import InputError
from data_adapters.files.audio import check_duration
from data_adapters.files.discovery import EMBEDDINGS_DIRECTORY
from data_adapters.labels.rows import OPEN_END_S
from data_adapters.track import Track
from models.features.base import Extractor
from models.features.spec import EMBEDDINGS_KIND, Features, FeatureSpec

INFO_FILE_NAME = "info.json"
MIN_FRAME_RATE_HZ, MAX_FRAME_RATE_HZ = 0.01, 1000
FLOAT16_MAX = 65504
SAMPLED_ARRAY_COUNT = 5  # their shapes give the width of a set of embeddings
# The labels imply another frame rate if most songs' lengths are wrong by about the same factor.
MIN_RATE_ERROR, MAX_RATE_SPREAD, MIN_LENGTH_ERROR_S = 0.03, 0.05, 3.0


class EmbeddingsInfo(NamedTuple):
    """The keys of an `info.json`.

    Attributes:
        frame_rate_hz: Frames in a second.
        start_s: Timestamp of the centre of the first frame, in seconds.
        partial_labels: Whether labels may end early, so that they do not confirm the frame rate.
    """

    frame_rate_hz: float
    start_s: float = 0.0
    partial_labels: bool = False


class PrecomputedEmbeddings(Extractor):
    """The features that only `read_embeddings` can give."""

    def compute_frames(self, samples: np.ndarray) -> np.ndarray:
        """Raise `InputError`, since musfa does not have the encoder."""
        raise InputError(
            f"the model takes {self.spec.name}, which musfa cannot compute from samples. "
            "Give the path of a file."
        )


def find_info_file(npy_path: Path) -> Path | None:
    """Return the `info.json` that describes `npy_path`, or None.

    It is in the directory of `npy_path`, in the parent of that, or in `embeddings/NAME` above it.
    """
    candidates = (
        directory / INFO_FILE_NAME
        for depth, directory in enumerate(npy_path.absolute().parents)
        if depth < 2 or directory.parent.name == EMBEDDINGS_DIRECTORY
    )
    return next(filter(Path.is_file, candidates), None)


def find_embeddings_file(path: Path, spec: FeatureSpec) -> Path:
    """Return the embeddings of the song at `path`, from `embeddings/NAME` in a directory above it.

    Raises:
        InputError: There is no such file.
    """
    path = path.absolute().with_suffix(".npy")
    for directory in path.parents:
        components = path.relative_to(directory).parts
        for first in range(len(components)):
            candidate = directory.joinpath(EMBEDDINGS_DIRECTORY, spec.source, *components[first:])
            if candidate.is_file():
                return candidate
    raise InputError(
        f"{path.with_suffix('')}: the model also takes {spec.name}. "
        f"Put them in {path.parent / EMBEDDINGS_DIRECTORY / spec.source / path.name}."
    )


def read_info(npy_path: Path) -> EmbeddingsInfo:
    """Read the `info.json` of the embeddings at `npy_path`.

    Raises:
        InputError: It is missing or invalid.
    """
    hint = 'Write for example {"frame_rate_hz": 25}.'
    if (path := find_info_file(npy_path)) is None:
        raise InputError(f"{npy_path.with_name(INFO_FILE_NAME)}: is missing. {hint}")
    try:
        values = json.loads(path.read_bytes())
        info = EmbeddingsInfo(
            float(values["frame_rate_hz"]),
            float(values.get("start_s", 0)),
            values.get("partial_labels") is True,
        )
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: needs a number for frame_rate_hz ({error!r}). {hint}") from None
    if not MIN_FRAME_RATE_HZ <= info.frame_rate_hz <= MAX_FRAME_RATE_HZ:
        raise InputError(
            f"{path}: frame_rate_hz is {info.frame_rate_hz:g}, but must be the frames in a second, "
            f"from {MIN_FRAME_RATE_HZ} to {MAX_FRAME_RATE_HZ}. {hint}"
        )
    if not abs(info.start_s) <= 60:
        raise InputError(f"{path}: start_s is {info.start_s:g}, but must be from -60 to 60 s.")
    return info


def open_array(path: Path, name: object = None) -> np.ndarray:
    """Memory-map a (frames, dimensions) array, without unpickling.

    Args:
        path: A `.npy` file.
        name: Identifies the file in error messages; `path` by default.

    Raises:
        InputError: The file is unreadable, or is not a complete two-dimensional array of numbers.
    """
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise InputError(
            f"{name or path}: is not a complete NumPy array of numbers ({error}). "
            "Write it with numpy.save; pickles and .npz archives are not read."
        ) from None
    except OSError as error:
        raise InputError(f"{name or path}: {error.strerror}. Check the path.") from None
    _check_array_type(array, name or path)
    return array


def sample_shapes(
    paths: Sequence[Path], read_shape: Callable[[Path], tuple[int, ...]]
) -> list[tuple[int, ...]]:
    """Return the shapes of the first `SAMPLED_ARRAY_COUNT` readable arrays among `paths`.

    Raises:
        InputError: The first error of `read_shape`, if no array is readable.
    """
    shapes, errors = [], []
    for path in paths:
        try:
            shapes.append(read_shape(path))
        except InputError as error:
            errors.append(error)
        if len(shapes) == SAMPLED_ARRAY_COUNT:
            break
    if not shapes:
        raise errors[0]
    return shapes


def build_embeddings_spec(
    source: str, frame_rate_hz: float, shapes: Sequence[tuple[int, ...]], directory: object
) -> FeatureSpec:
    """Return the spec of the embeddings named `source`.

    Args:
        source: The NAME of `embeddings/NAME`.
        frame_rate_hz: From their `info.json`.
        shapes: The shapes of some of their arrays. The most frequent width is the spec's.
        directory: Identifies the embeddings in error messages.

    Raises:
        InputError: The arrays agree in their number of rows, and not in their number of columns.
    """
    (rows, row_matches), (bins, bin_matches) = (
        Counter(sizes).most_common(1)[0] for sizes in zip(*shapes, strict=True)
    )
    if row_matches > len(shapes) / 2 >= bin_matches:
        raise InputError(
            f"{directory}: the arrays seem to be transposed, since they have {rows} rows and "
            "different numbers of columns. Save array.T, shaped (frames, dimensions)."
        )
    return FeatureSpec(EMBEDDINGS_KIND, frame_rate_hz, 1, 1, bins, source=source)


def read_embeddings(path: Path, spec: FeatureSpec) -> Features:
    """Read a `.npy` of (frames, dimensions). Without an `info.json`, it has the rate of `spec`.

    Raises:
        InputError: Its rate or shape contradicts `spec`, or a value does not fit in float16.
    """
    info = read_info(path) if find_info_file(path) else EmbeddingsInfo(spec.rate_hz)
    return convert_embeddings(open_array(path), info, spec, path)


def convert_embeddings(
    array: np.ndarray, info: EmbeddingsInfo, spec: FeatureSpec, name: object
) -> Features:
    """Check `array` (frames, dimensions) against `spec`, and convert it to float16.

    Raises:
        InputError: Its rate or shape contradicts `spec`, or a value does not fit in float16. The
            message starts with `name`.
    """
    _check_array_type(array, name)
    if not math.isclose(info.frame_rate_hz, spec.rate_hz, rel_tol=1e-4):
        raise InputError(
            f"{name}: has frame_rate_hz {info.frame_rate_hz:g}, but {spec.name} has "
            f"{spec.rate_hz:g}. Give embeddings from the same encoder."
        )
    if array.shape[1] != spec.bins:
        remedy = (
            "It is transposed: save array.T."
            if len(array) == spec.bins
            else "Give embeddings from the same encoder."
        )
        raise InputError(
            f"{name}: has the shape {array.shape}, not (frames, {spec.bins}). {remedy}"
        )
    duration_s = len(array) * spec.hop_s
    check_duration(duration_s, name)
    return Features(convert_to_float16(array, name), info.start_s, duration_s)


def convert_to_float16(array: np.ndarray, name: object) -> np.ndarray:
    """Return `array` (frames, dimensions) as contiguous float16 that maps no file.

    Raises:
        InputError: A value is NaN or infinite, or too large. The message starts with `name`.
    """
    with np.errstate(over="ignore"):
        frames = np.array(array, np.float16, order="C")
    # All exponent bits are set in NaN and infinity. `np.isfinite` is slower on float16.
    if (exponents := frames.view(np.uint16) & 0x7C00).max() == 0x7C00:
        frame, dimension = np.unravel_index(exponents.argmax(), frames.shape)
        value = float(array[frame, dimension])
        remedy = (
            f"Scale the values to within ±{FLOAT16_MAX}, the range of float16."
            if math.isfinite(value)
            else "Compute the embeddings again, in float32."
        )
        text = "NaN" if math.isnan(value) else f"{value:g}"
        raise InputError(f"{name}: holds {text} in frame {frame}, dimension {dimension}. {remedy}")
    return frames


def find_embeddings_directory(track: Track) -> Path | None:
    """Return `<corpus>/embeddings/NAME` if the signal of `track` is below it, or else None."""
    if track.signal is None or track.signal.suffix.lower() != ".npy":
        return None
    suffix = (track.corpus, EMBEDDINGS_DIRECTORY)
    return next((path for path in track.signal.parents if path.parts[-3:-1] == suffix), None)


def check_embeddings(tracks: Sequence[Track], directory: Path) -> dict[str, float | InputError]:
    """Read the arrays of a corpus, as extraction would.

    Args:
        tracks: Tracks whose signals are in `directory`, or None.
        directory: `<corpus>/embeddings/NAME`.

    Returns:
        By the key of each track with a signal, its duration in seconds or its error.

    Raises:
        InputError: The `info.json` is invalid or contradicts the labels, or the arrays are
            transposed.
    """
    paths = list(dict.fromkeys(track.signal for track in tracks if track.signal))
    info, shapes = read_info(paths[0]), sample_shapes(paths, lambda path: open_array(path).shape)
    spec = build_embeddings_spec(directory.name, info.frame_rate_hz, shapes, directory)
    durations_s: dict[Path | None, float | InputError] = {}
    for path in iterate_with_progress(paths, f"Reading {spec.name}"):
        try:
            durations_s[path] = read_embeddings(path, spec).duration_s
        except InputError as error:
            durations_s[path] = InputError(*error.args)  # the traceback would retain the array
    if not info.partial_labels:
        songs = ((track, durations_s.get(track.signal)) for track in tracks)
        check_frame_rate(
            [(track, s) for track, s in songs if isinstance(s, float)], spec, directory
        )
    return {track.key: durations_s[track.signal] for track in tracks if track.signal}


def check_frame_rate(
    songs: Sequence[tuple[Track, float]], spec: FeatureSpec, directory: object
) -> None:
    """Compare the durations of a corpus's embeddings with the ends of its labels.

    Args:
        songs: Each track, with the duration in seconds of its embeddings.
        spec: The embeddings.
        directory: Identifies the embeddings in error messages.

    Raises:
        InputError: The songs are consistently longer or shorter than their labels.
    """
    lengths_s = [
        (duration_s, end_s)
        for track, duration_s in songs
        if not track.excerpt
        and (end_s := max(annotation.span.end_s for annotation in track.annotations)) > 0
        and end_s != OPEN_END_S
    ]
    if len(lengths_s) < 3:
        return
    durations_s, ends_s = np.array(lengths_s).T
    log_ratios = np.log(durations_s / ends_s)
    median = np.median(log_ratios)
    spread = np.quantile(abs(log_ratios - median), 0.75)
    if (
        spread > MAX_RATE_SPREAD
        or abs(median) < max(MIN_RATE_ERROR, 4 * spread)
        or np.median(abs(durations_s - ends_s)) < MIN_LENGTH_ERROR_S
    ):
        return
    if abs(np.median(np.log(spec.bins * spec.hop_s / ends_s))) < MIN_RATE_ERROR:
        raise InputError(
            f"{directory}: the arrays seem to be transposed, since their {spec.bins} columns match "
            "the length of the labels. Save array.T, shaped (frames, dimensions)."
        )
    raise InputError(
        f"{directory}/{INFO_FILE_NAME}: frame_rate_hz is {spec.rate_hz:g}, but the lengths of the "
        f"labels imply about {spec.rate_hz * np.exp(median):.3g}. Correct it, or add "
        '"partial_labels": true if the labels end before the songs do.'
    )


def _check_array_type(array: np.ndarray, name: object) -> None:
    if array.ndim != 2 or array.dtype.kind not in "fiu" or not array.size:
        raise InputError(
            f"{name}: holds {array.dtype} {array.shape}. Give numbers shaped (frames, dimensions)."
        )
