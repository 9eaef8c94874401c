"""Inference on one recording: from a file or samples to labelled sections."""

import math
import os
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import groupby, islice, pairwise, tee
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import soxr
from numpy.typing import ArrayLike

from data_adapters.annotation import CLASSES, Annotation, Section, Span
from data_adapters.errors import InputError
from data_adapters.files.audio import check_duration, load_audio
from data_adapters.files.downmix import convert_array_to_mono
from models.decoding import Curves, Estimate
from models.features.embeddings import EmbeddingsInfo, convert_embeddings
from models.features.extract import (
    FEATURE_READERS,
    compute_features,
    extract_features,
    get_input_rate_hz,
)
from models.features.registry import load_extractor
from models.features.spec import EMBEDDINGS_KIND, Features
from models.inference import timeline
from models.inference.songs import find_songs

if TYPE_CHECKING:
    from models.inference.model import Model

FORMAT_VERSION = 1
SHIPPED_MODEL = Path(__file__).parents[1] / "shipped" / "billboard.safetensors"
DEFAULT_MODEL = SHIPPED_MODEL.with_name("voice.safetensors")  # SHIPPED_MODEL, with a vocal detector
NAMED_MODELS = {
    "chroma": SHIPPED_MODEL,
    "accurate": SHIPPED_MODEL.with_name("accurate.safetensors"),
}
MAX_SONG_S = 20 * 60  # a longer recording without a pause keeps the network's limited context
DEVICE_PATTERN = re.compile(r"cpu|cuda(:(0|[1-9][0-9]*))?")


class ScoredSection(NamedTuple):
    """A labelled section, with its times in seconds.

    `confidence` is the probability that `label` is correct, or None if the model gives none.
    """

    start_s: float
    end_s: float
    label: str
    confidence: float | None


class Boundary(NamedTuple):
    """A boundary's time in seconds, and its peak height from 0 to 1, or None if unknown."""

    time_s: float
    strength: float | None


@dataclass(frozen=True)
class Analysis:
    """The result for one recording.

    Attributes:
        name: File name of the recording, or "samples" for an array ("samples[i]" in a list).
        sections: Consecutive sections that cover the recording.
        boundaries: One boundary between each pair of consecutive sections.
        curves: The network's frame-level outputs.
        songs: The start and end of each song in seconds. An album or a concert has several.
    """

    name: str
    sections: tuple[ScoredSection, ...]
    boundaries: tuple[Boundary, ...]
    curves: Curves = field(repr=False, compare=False)
    songs: tuple[Span, ...] = ()

    @property
    def duration_s(self) -> float:
        """The duration of the recording, in seconds."""
        return self.sections[-1].end_s

    @property
    def annotation(self) -> Annotation:
        """The sections as an `Annotation`, without their confidences."""
        return Annotation.from_sections(Section(*section[:3]) for section in self.sections)

    @property
    def song_numbers(self) -> dict[float, int]:
        """Each song's number from 1, by the start of its first section; empty for a single song."""
        starts_s = [section.start_s for section in self.sections]
        return {
            starts_s[bisect_right(starts_s, song.start_s) - 1]: number
            for number, song in enumerate(self.songs if len(self.songs) > 1 else (), 1)
        }

    def to_dict(self) -> dict[str, Any]:
        """Return the document that `musfa analyze` writes as JSON. Times are in seconds.

        It has the key `classes` only if they are not the default ones, and `songs` only if
        there are several.
        """
        keys = ("start", "end", "label", "confidence")
        own_classes = self.curves.classes if self.curves.classes != CLASSES else ()
        songs = [{"start": start_s, "end": end_s} for start_s, end_s in self.songs]
        return {
            "format_version": FORMAT_VERSION,
            "file": self.name,
            "duration": self.duration_s,
            **({"classes": list(own_classes)} if own_classes else {}),
            "sections": [dict(zip(keys, section, strict=True)) for section in self.sections],
            "boundaries": [
                {"time": time_s, "strength": value} for time_s, value in self.boundaries
            ],
            **({"songs": songs} if len(songs) > 1 else {}),
        }

    def __str__(self) -> str:
        width = max(8, *(len(section.label) for section in self.sections))
        lines = [f"{'start':>9} {'end':>9}  {'label':{width}} confidence"]
        song_numbers = self.song_numbers
        for start_s, end_s, label, confidence in self.sections:
            if start_s in song_numbers:
                lines.append(f"song {song_numbers[start_s]}")
            score = "" if confidence is None else f"{confidence:.2f}"
            lines.append(
                f"{format_time(start_s):>9} {format_time(end_s):>9}  {label:{width}} {score:>10}"
            )
        return "\n".join(lines)


class Waveform(NamedTuple):
    """A recording in memory.

    Attributes:
        samples: Floats or integers: (samples,), (channels, samples) or (samples, channels).
            A model of precomputed embeddings takes (frames, dimensions) instead.
        rate_hz: Sample rate of `samples`, or their frame rate.
        name: Identifies the recording in the result and in messages.
    """

    samples: ArrayLike
    rate_hz: float
    name: str = "samples"


class _Recording(NamedTuple):
    """The network's inputs for one source. Published features are one input, with no placement."""

    name: str
    duration_s: float
    inputs: list[Features]
    placements: list[timeline.Placement]


def analyze_file(path: Path, model: "Model", split: bool = True) -> Analysis:
    """Apply `analyze_sources` to one recording, or one file of published features."""
    return analyze_sources([path], model, split)[0]


def analyze_sources(
    sources: Sequence[Path | Waveform], model: "Model", split: bool = True
) -> list[Analysis]:
    """Analyze each of `sources` independently. A GPU processes many of them in each pass.

    The silences of audio are measured on the waveform, and the network receives each song alone.
    Published features go to the network as they are.

    Args:
        sources: Recordings, or files of published features.
        model: The model to apply.
        split: Whether to split an album or a concert into songs.

    Raises:
        InputError: A source is unreadable or invalid, or cannot give the features of `model`.
    """
    recordings, sources_read = tee(_read_source(source, model, split) for source in sources)
    predictions = _predict_inputs(sources_read, model)
    return [
        _build_analysis(recording, list(islice(predictions, len(recording.inputs))))
        for recording in recordings
    ]


def _read_source(source: Path | Waveform, model: "Model", split: bool) -> _Recording:
    spec, device, name = model.spec, str(model.network.device_marker.device), source.name
    if isinstance(source, Path) and (
        source.suffix.lower() in FEATURE_READERS
        or any(member.kind == EMBEDDINGS_KIND for member in spec.extracted_specs)
    ):
        features = extract_features(source, spec, device, model.network.optional_kinds)
        return _Recording(name, features.duration_s, [features], [])
    if isinstance(source, Waveform) and spec.kind == EMBEDDINGS_KIND:
        info = EmbeddingsInfo(source.rate_hz)
        features = convert_embeddings(np.asarray(source.samples), info, spec, name)
        return _Recording(name, features.duration_s, [features], [])
    rate_hz = get_input_rate_hz(spec, device)
    if isinstance(source, Path):
        samples, label = load_audio(source, rate_hz), str(source)
        duration_s = len(samples) / rate_hz
    else:
        (samples, duration_s), label = _resample_waveform(source, rate_hz), name
    inputs, placements = [], []
    for song in find_songs(samples, rate_hz, split):
        song_samples, placement = timeline.cut_song(samples, rate_hz, song)
        inputs.append(compute_features(song_samples, rate_hz, spec, label, device))
        placements.append(placement)
    return _Recording(name, duration_s, inputs, placements)


def _resample_waveform(waveform: Waveform, rate_hz: int) -> tuple[np.ndarray, float]:
    """Return at least one mono float32 sample at `rate_hz`, and the duration in seconds."""
    if not 1000 <= waveform.rate_hz <= 1e6:
        raise InputError(
            f"sample_rate: {waveform.rate_hz} is not in Hz. Give a rate such as 44100."
        )
    samples = convert_array_to_mono(waveform.samples, waveform.name)
    check_duration(duration_s := len(samples) / waveform.rate_hz, waveform.name)
    if waveform.rate_hz != rate_hz and duration_s * rate_hz >= 1:
        samples = soxr.resample(samples, waveform.rate_hz, rate_hz)
    return samples, duration_s


def _predict_inputs(
    recordings: Iterable[_Recording], model: "Model"
) -> Iterator[tuple[Curves, Estimate]]:
    """Yield the prediction for each input of each recording, in order."""
    models = {False: model, True: replace(model, network=model.network.extend_context())}
    inputs = (
        (bool(recording.placements) and features.duration_s <= MAX_SONG_S, features)
        for recording in recordings
        for features in recording.inputs
    )
    for is_song, group in groupby(inputs, itemgetter(0)):
        yield from models[is_song].predict_batched(map(itemgetter(1), group))


def check_device_name(device: str) -> None:
    """Raise InputError unless `device` is `cpu`, `cuda` or `cuda:N`. Does not import torch."""
    if not DEVICE_PATTERN.fullmatch(device):
        raise InputError(f"device {device!r} is unknown. Use cpu, cuda or cuda:N, as in cuda:0.")


def resolve_model_path(name: str | os.PathLike[str] | None) -> Path:
    """Return the file of a model: the default one, the file `name`, or one of `NAMED_MODELS`."""
    path = Path(name or DEFAULT_MODEL).expanduser()
    return path if path.is_file() else NAMED_MODELS.get(str(path), path)


def load_model(path: Path = DEFAULT_MODEL, device: str = "cpu") -> "Model":
    """Load a model file onto `device`, cached until its size or modification time changes.

    Raises:
        InputError: `path` is missing or is not a model, or `device` is unknown or unavailable.
    """
    check_device_name(device)
    if not path.is_file():
        raise InputError(
            f"{path}: no such model file. Give `accurate`, `chroma`, or a file from `musfa train` "
            "or a grid."
        )
    status = path.stat()
    return _load_model(path.absolute(), device, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=4)
def _load_model(path: Path, device: str, *file_version: int) -> "Model":
    from models.inference.model import (
        Model,  # imports torch, which is slow and unused for skipped songs
    )

    if device != "cpu":
        _check_cuda_device(device)
    model = Model.load(path)
    model.network.to(device)
    for spec in model.spec.extracted_specs:  # a missing encoder is not an error of each song
        load_extractor(spec, device)
    return model


def _check_cuda_device(device: str) -> None:
    import torch

    if not torch.cuda.is_available():
        raise InputError(
            f"device {device!r} is unavailable: torch {torch.__version__} finds no CUDA device. "
            "Use cpu, or install an NVIDIA driver and a CUDA build of torch."
        )
    if int(device.partition(":")[2] or 0) >= (device_count := torch.cuda.device_count()):
        raise InputError(
            f"device {device!r} is unavailable: the last CUDA device is cuda:{device_count - 1}."
        )


def format_time(time_s: float) -> str:
    """Format `time_s` seconds as minutes and seconds, such as `1:23.5`."""
    minutes, tenths = divmod(round(time_s * 10), 600)
    return f"{minutes}:{tenths / 10:04.1f}"


def sanitize_text(name: object) -> str:
    """Return `str(name)` with the undecodable bytes of file names replaced by U+FFFD."""
    return os.fsencode(str(name)).decode(errors="replace")


def _build_analysis(
    recording: _Recording, predictions: Sequence[tuple[Curves, Estimate]]
) -> Analysis:
    name, duration_s, inputs, placements = recording
    curves, estimate = predictions[0]
    has_silence_class = timeline.SILENCE in curves.classes
    if placements:
        song_curves, estimates = zip(*predictions, strict=True)
        curves = timeline.join_curves(song_curves, placements, duration_s)
        estimate = timeline.join_estimates(estimates, placements, duration_s, has_silence_class)
    # Models are not trained on entirely silent songs.
    if has_silence_class and not any(features.frames.any() for features in inputs):
        estimate = Estimate((Section(0.0, duration_s, timeline.SILENCE),), (1.0,), ())
    songs = [placement.audible for placement in placements] or [Span(0.0, duration_s)]
    rounded_songs = tuple(
        Span(round(start_s, 3), round(min(end_s, duration_s), 3)) for start_s, end_s in songs
    )
    boundaries_s = [round(float(section.start_s), 3) for section in estimate.sections[1:]]
    spans_s = pairwise([0.0, *boundaries_s, round(duration_s, 6)])
    sections = (
        ScoredSection(*span_s, section.label, _get_rounded_score(estimate.confidences, index))
        for index, (span_s, section) in enumerate(zip(spans_s, estimate.sections, strict=True))
    )
    boundaries = (
        Boundary(time_s, _get_rounded_score(estimate.strengths, i))
        for i, time_s in enumerate(boundaries_s)
    )
    return Analysis(sanitize_text(name), tuple(sections), tuple(boundaries), curves, rounded_songs)


def _get_rounded_score(values: tuple[float, ...], index: int) -> float | None:
    return round(float(values[index]), 3) if values and math.isfinite(values[index]) else None
