"""The per-song scores of each table row: from runs, the baseline or another tool's files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import pandas as pd

from data_adapters.annotation import Annotation, Span
from data_adapters.errors import InputError
from data_adapters.files.discovery import pair_by_name
from data_adapters.labels.reading import find_label_files, read_labels
from data_adapters.labels.rows import resolve_open_end
from models.metrics import (
    MAX_LENGTH_RATIO,
    METRICS,
    build_one_segment_baseline,
    pad_estimate,
    select_defined_metrics,
)
from models.training.sampler import Song
from orchestrator.common.storage import Location
from orchestrator.config.schema import GridConfig
from orchestrator.reporting.opening_silence import load_table_result, replace_opening_silences
from orchestrator.reporting.table import BASELINE
from orchestrator.runs.planning import RowPlan
from orchestrator.runs.results import score_predictions


@dataclass(frozen=True)
class Row:
    """One system's scores on one corpus.

    Attributes:
        corpus: The name of the test corpus.
        name: The name of the system.
        versus: The name of the row that this one is compared with.
        scores_by_seed: For each seed, the (songs, metrics) scores.
        plan: The runs; None for the baseline and for another tool's output.
        failure: The error message of the first failed run. If set, there are no scores.
        seconds_per_song: The mean inference time for a test song.
        predictions: By seed, then by song key. An untrained row has the one seed None.
        run_ids: By song key, the training ids of the runs that scored the song.
        folds: By song key, the folds of those runs.
    """

    corpus: str
    name: str
    versus: str | None
    scores_by_seed: list[pd.DataFrame] = field(default_factory=list)
    plan: RowPlan | None = None
    failure: str | None = None
    seconds_per_song: float | None = None
    predictions: dict[int | None, dict[str, Annotation]] = field(default_factory=dict)
    run_ids: dict[str, list[str]] = field(default_factory=dict)
    folds: dict[str, set[int]] = field(default_factory=dict)

    @property
    def scores(self) -> pd.DataFrame:
        """The mean over seeds, with one row for each song and one column for each metric."""
        return pd.concat(self.scores_by_seed).groupby(level=0).mean()


def score_untrained_rows(
    config: GridConfig, row_plans: Sequence[RowPlan], output_directory: Location
) -> list[Row]:
    """Score the one-segment baseline and `config.outputs` on the songs of `row_plans`."""
    rows, metric_names = [], select_defined_metrics(METRICS, config.classes)
    for corpus, group in groupby(row_plans, lambda row_plan: row_plan.corpus):
        runs = next(group).runs
        songs = {song.key: song for run in runs for song in getattr(run, config.score_on)}
        estimates = {BASELINE: _build_baseline_predictions(songs, config.classes)}
        for name, directory in config.outputs.items():
            estimates[name] = _read_external_predictions(
                Path(directory).expanduser(), songs, config
            )
        for name, own_predictions in estimates.items():
            predictions = replace_opening_silences(own_predictions, config.opening_silence_s)
            padded = {
                k: pad_estimate(v, _get_scored_span(songs[k])) for k, v in predictions.items()
            }
            scores = score_predictions(songs.values(), padded, metric_names, output_directory)
            rows.append(
                Row(corpus, name, config.baseline, [scores], predictions={None: predictions})
            )
    return rows


def _build_baseline_predictions(
    songs: Mapping[str, Song], classes: Sequence[str]
) -> dict[str, Annotation]:
    """Label each song as one verse or, if there is no such class, with the longest in `songs`."""
    durations_s = dict.fromkeys(classes, 0.0)
    for song in songs.values():
        for start_s, end_s, name in song.annotations[0].sections:
            durations_s[name] += end_s - start_s
    label = "verse" if "verse" in classes else max(classes, key=durations_s.__getitem__)
    return {key: build_one_segment_baseline(song.duration_s, label) for key, song in songs.items()}


def _read_external_predictions(
    directory: Path, songs: Mapping[str, Song], config: GridConfig
) -> dict[str, Annotation]:
    if not directory.is_dir():
        raise InputError(f"outputs: {directory} is not a directory")
    # Every Billboard chroma file is named bothchroma, and a tool's output keeps that stem.
    files_by_name = {
        name.removesuffix("/bothchroma"): path for name, path in find_label_files(directory).items()
    }
    files = pair_by_name(songs, files_by_name)
    if missing := sorted(songs.keys() - files.keys()):
        raise InputError(
            f"outputs: {directory} has no labels for {len(missing)} of {len(songs)} songs, as for "
            f"{missing[0]}. A mean over fewer songs would not be comparable, so add them."
        )
    return {key: _read_external_prediction(files[key], song, config) for key, song in songs.items()}


def _read_external_prediction(path: Path, song: Song, config: GridConfig) -> Annotation:
    annotation, log = read_labels(path, config.mappings, config.classes)
    estimate = resolve_open_end(annotation, song.duration_s)
    end_s, labelled_end_s = estimate.span.end_s, _get_scored_span(song).end_s
    if not labelled_end_s / MAX_LENGTH_RATIO <= end_s <= MAX_LENGTH_RATIO * song.duration_s:
        raise InputError(
            f"outputs: {path} ends at {end_s:.1f} s, but {song.key} lasts {song.duration_s:.1f} s. "
            "Check that it is of that recording, and in seconds."
        )
    log.emit_warnings(path)
    return estimate


def _get_scored_span(song: Song) -> Span:
    """Return the labelled part of the recording, which every estimate has to cover."""
    starts_s, ends_s = zip(*(annotation.span for annotation in song.annotations), strict=True)
    return Span(min(starts_s), min(max(ends_s), song.duration_s))


def build_trained_row(
    config: GridConfig, row_plan: RowPlan, failures: Mapping[str, str | None]
) -> Row:
    """Collect the scores of the runs of `row_plan`.

    `failures` maps a run id to the error message that the table shows, or to None on success.
    """
    row_fields = row_plan.corpus, row_plan.system.name, row_plan.system.versus or config.baseline
    for run in row_plan.runs:
        if cause := failures.get(run.id):
            return Row(*row_fields, plan=row_plan, failure=f"{run.name} failed: {cause}")
    scores_by_seed: dict[int, list[pd.DataFrame]] = {}
    predictions: dict[int | None, dict[str, Annotation]] = {}
    run_ids: dict[str, list[str]] = {}
    folds: dict[str, set[int]] = {}
    inference_times_s = []
    for run in row_plan.runs:
        result = load_table_result(run, config)
        evaluation = getattr(result, config.score_on)
        scores_by_seed.setdefault(run.config.seed, []).append(evaluation.scores)
        for key, prediction in evaluation.predictions.items():
            predictions.setdefault(run.config.seed, {}).setdefault(key, prediction)
            run_ids.setdefault(key, []).append(run.training_id)
            if run.fold is not None:
                folds.setdefault(key, set()).add(run.fold)
        inference_times_s += [result.seconds_per_song] * len(run.test)
    # A song can be in the validation set of several folds, and counts once.
    seed_scores = [pd.concat(parts).groupby(level=0).mean() for parts in scores_by_seed.values()]
    return Row(
        *row_fields,
        seed_scores,
        row_plan,
        seconds_per_song=sum(inference_times_s) / len(inference_times_s)
        if inference_times_s
        else None,
        predictions=predictions,
        run_ids=run_ids,
        folds=folds,
    )
