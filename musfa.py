"""Find a song's verses and choruses.

>>> import musfa
>>> for start_s, end_s, label, confidence in musfa.analyze("song.mp3").sections: ...
"""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from data_adapters.errors import InputError, InputWarning

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from pandas import DataFrame

    from data_adapters.annotation import Annotation
    from models.inference.analysis import Analysis
    from models.inference.model import Model

__all__ = [
    "InputError",
    "InputWarning",
    "analyze",
    "evaluate",
    "load_model",
    "load_results",
    "read_labels",
]
__version__ = "0.1.0"

AnyPath = str | PathLike[str]


def load_model(path: AnyPath | None = None, *, device: str = "cpu") -> "Model":
    """Load a model for `analyze`. It is cached until its file changes.

    Args:
        path: `accurate`, `chroma`, or a file from `musfa train` or a grid; None for the default.
        device: Where the network runs: `cpu`, `cuda` or `cuda:N`.

    Raises:
        InputError: `path` is missing or is not a model, or `device` is unavailable.
    """
    from models.inference import analysis

    return analysis.load_model(analysis.resolve_model_path(path), str(device))


def analyze(
    source: "AnyPath | ArrayLike | Sequence[AnyPath | ArrayLike]",
    sample_rate: float | None = None,
    *,
    model: "AnyPath | Model | None" = None,
    device: str | None = None,
    split: bool = True,
) -> "Analysis | list[Analysis]":
    """Find the sections of a recording, or of each recording in a list.

    Args:
        source: A file, or samples shaped (samples,), (channels, samples) or (samples, channels),
            or a list or tuple of files and arrays. One array is always one recording, and so are
            nested lists of numbers. A model of precomputed embeddings takes `.npy` files, or
            arrays shaped (frames, dimensions).
        sample_rate: The sample rate of the arrays in Hz. Files state their own. For embeddings it
            is the frame rate, which is the model's by default.
        model: The result of `load_model`, or its `path`.
        device: The `device` of `load_model`; `cpu` by default. A loaded model has its own.
        split: Whether to split an album or a concert into songs, and analyze each alone.

    Returns:
        An object with `sections`, `boundaries`, `songs`, `curves` and `to_dict()`, which prints as
        a table. For a list, a list of them in the same order.

    Raises:
        InputError: An argument is invalid, a file is unreadable, or `device` is unavailable.

    Warns:
        InputWarning: A file's header states another duration, or an array's channels seem to be
            different recordings.
    """
    from models.features.spec import EMBEDDINGS_KIND
    from models.inference import analysis

    if model is None or isinstance(model, str | PathLike):
        model = load_model(model, device=device or "cpu")
    elif device is not None:
        raise InputError("a loaded model has its own device: use musfa.load_model(device=...)")

    if sample_rate is None and model.spec.kind == EMBEDDINGS_KIND:
        sample_rate = model.spec.rate_hz

    def convert_source(item: Any, name: str) -> Path | analysis.Waveform:
        if isinstance(item, str | PathLike):
            return Path(item).expanduser()
        if sample_rate is None:
            raise InputError(
                "an array needs sample_rate: musfa.analyze(samples, sample_rate=44100)"
            )
        return analysis.Waveform(item, sample_rate, name)

    if isinstance(source, list | tuple) and all(map(_is_file_or_array, source[:1])):
        sources = [convert_source(item, f"samples[{index}]") for index, item in enumerate(source)]
        return analysis.analyze_sources(sources, model, split)
    return analysis.analyze_sources([convert_source(source, "samples")], model, split)[0]


def _is_file_or_array(item: object) -> bool:
    return isinstance(item, str | PathLike) or getattr(item, "ndim", 0) > 0


def read_labels(
    path: AnyPath,
    *,
    mappings: Mapping[str, str] = {},
    classes: Sequence[str] | None = None,
    song: str | None = None,
    annotator: int | None = None,
) -> "Annotation":
    """Read a label file in any supported format.

    Args:
        path: The label file.
        mappings: Classes by label. They take priority over the built-in rules.
        classes: The class names. By default those that the file lists, or the paper's seven.
        song: The name of the song, in a file of several.
        annotator: The annotator's number from 1, in a file of several.

    Returns:
        An object with `sections` (the start and end in seconds, and the class, wherever a class
        is known), `boundaries_s`, and `unclassified` (the sections with other labels). If the
        file states no end, the last one is infinite.

    Raises:
        InputError: The file is invalid or ambiguous, or an argument is invalid.

    Warns:
        InputWarning: A word maps to no class, or only the first of several annotators was read.
    """
    from data_adapters.labels import reading

    annotation, log = reading.read_labels(
        Path(path).expanduser(), mappings, classes, song, annotator
    )
    log.emit_warnings(Path(path))
    return annotation


def evaluate(
    reference: Any,
    estimate: Any,
    *,
    mappings: Mapping[str, str] = {},
    classes: Sequence[str] | None = None,
) -> dict[str, Any]:
    """Score estimated sections against references.

    Args:
        reference: One song: a label file, an `Analysis`, the result of `read_labels`, or a list of
            (start, end, label) in seconds. Or many: a directory, a spreadsheet, a list of
            analyses, or a dict of single songs by name.
        estimate: The same for the system under test. Songs are matched by name.
        mappings: Classes by label, for both sides.
        classes: The class names. By default those of the estimate's model, or the paper's seven.

    Returns:
        The document that `musfa evaluate --json` prints, with the keys `mean` and `tracks`.

    Raises:
        InputError: A path is missing, or no song could be scored.
    """
    from orchestrator.analyzer import evaluation

    return vars(evaluation.evaluate_labels(reference, estimate, mappings, classes))


def load_results(
    name: AnyPath, out: AnyPath = "~/musfa-runs", *, per_song: bool = False
) -> "DataFrame":
    """Load the stored result of a grid, a sweep or `musfa train`.

    Args:
        name: The config's name, `NAME@HASH` for an earlier result, or the path of its directory.
        out: The output directory, as given to `--out`. It is ignored if `name` is a path.
        per_song: Whether to return each song's scores instead of the means.

    Returns:
        The rows and columns of table.csv, or of songs.csv. An undefined or failed score is NaN.

    Raises:
        InputError: There is no such result, or one of its files is invalid.
    """
    from orchestrator.reporting.stored import StoredResult

    return StoredResult(str(name), str(out)).read_dataframe(per_song)
