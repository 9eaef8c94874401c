"""A finished run's result file, and scores that are computed from stored predictions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from data_adapters.annotation import Annotation, Section
from data_adapters.common.progress import show_progress
from data_adapters.errors import InputError
from models.metrics import METRICS, score_estimate, select_defined_metrics
from models.networks.registry import get_network_class
from models.training.sampler import Song
from models.versions import INITIAL_VERSION, get_metric_versions
from orchestrator.common.hashing import compute_digest
from orchestrator.common.storage import Location
from orchestrator.config.identity import serialize_annotation
from orchestrator.runs.run import FORMAT_VERSION, Run


@dataclass(frozen=True)
class Evaluation:
    """A model's predictions and scores for the test songs or for the validation songs.

    Attributes:
        predictions: The predicted sections, by song key.
        scores: One row for each song key and one column for each metric; NaN where undefined.
        metric_versions: The version of the metric that computed each column.
    """

    predictions: dict[str, Annotation]
    scores: pd.DataFrame
    metric_versions: dict[str, int]


@dataclass(frozen=True)
class RunResult:
    """The content of a run's result file.

    Attributes:
        test: Empty for a run without test songs.
        validation: From the songs that selected `best_epoch` and `setting`.
        best_epoch: Counted from 1; 0 for a network that kept its initial weights.
        setting: The selected decoding parameters.
        seconds: Wall-clock time of the attempt that finished the run.
        seconds_per_song: Mean inference time for a test song; NaN without test songs.
        starting_predictions: By key of a validation song, the sections before fine-tuning.
    """

    test: Evaluation
    validation: Evaluation
    best_epoch: int
    setting: dict[str, float]
    seconds: float
    seconds_per_song: float
    starting_predictions: dict[str, Annotation]


def read_result(file: Location) -> RunResult:
    """Parse a result file, with the scores as they were stored.

    Raises:
        InputError: If `file` is missing or has a newer format version.
    """
    if (stored := file.read_json()) is None:
        raise InputError(f"{file} is missing: run the command again to finish that run")
    if stored["format_version"] > FORMAT_VERSION:
        raise InputError(f"{file} has format version {stored['format_version']}: upgrade musfa")

    def parse_predictions(sections_key: str) -> dict[str, Annotation]:
        return {
            key: Annotation.from_sections(Section(*section) for section in sections)
            for key, sections in stored.get(sections_key, {}).items()
        }

    def parse_song_results(role: str, sections_key: str) -> Evaluation:
        predictions = parse_predictions(sections_key)
        scores = pd.DataFrame.from_dict(stored[role], orient="index", dtype=float)
        versions = stored.get(f"{role}_metric_versions", {})
        return Evaluation(
            predictions, scores, {name: versions.get(name, INITIAL_VERSION) for name in scores}
        )

    return RunResult(
        test=parse_song_results("test", "sections"),
        validation=parse_song_results("validation", "validation_sections"),
        best_epoch=stored["best_epoch"],
        setting=stored["setting"],
        seconds=stored["seconds"],
        seconds_per_song=stored["seconds_per_song"],
        starting_predictions=parse_predictions("starting_sections"),
    )


def load_result(run: Run) -> RunResult:
    """Return a finished run's result, with scores from the current version of every metric.

    A metric that is new or changed since the run finished is computed from its predictions.
    """
    result = read_result(run.result_file)
    versions = get_metric_versions(get_metric_names(run))

    def update_scores(stored: Evaluation, songs: Sequence[Song]) -> Evaluation:
        outdated = [name for name in versions if stored.metric_versions.get(name) != versions[name]]
        if not songs or not outdated:
            scores = stored.scores.reindex(columns=list(versions))
        else:
            computed = score_predictions(songs, stored.predictions, outdated, run.output_directory)
            scores = stored.scores.assign(**computed)[list(versions)]
        return Evaluation(stored.predictions, scores, versions)

    return replace(
        result,
        test=update_scores(result.test, run.test),
        validation=update_scores(result.validation, run.validation),
    )


def get_metric_names(run: Run) -> Sequence[str]:
    """Return the metrics that apply to the network and the classes of `run`."""
    names = get_network_class(run.config.network_name).metrics
    return select_defined_metrics(METRICS if names is None else names, run.config.classes)


def score_predictions(
    songs: Iterable[Song],
    predictions: Mapping[str, Annotation],
    metric_names: Sequence[str],
    output_directory: Location,
) -> pd.DataFrame:
    """Score `predictions`, by song key, and cache the scores in `output_directory`.

    Returns:
        One row for each song key and one column for each metric.
    """
    pairs = {song.key: (song.annotations, predictions[song.key]) for song in songs}
    serialized = {
        key: [serialize_annotation(annotation) for annotation in (*references, prediction)]
        for key, (references, prediction) in pairs.items()
    }
    file = (
        output_directory
        / f"scores/{compute_digest(serialized, get_metric_versions(metric_names))}.json"
    )
    if (scores := file.read_json()) is None:
        scores = {}
        with show_progress("Scoring", len(pairs)) as progress_bar:
            for key, pair in pairs.items():
                scores[key] = score_estimate(*pair, metric_names)
                progress_bar.advance(1)
        file.write_json(scores)
    return pd.DataFrame.from_dict(scores, orient="index", dtype=float)[list(metric_names)]
