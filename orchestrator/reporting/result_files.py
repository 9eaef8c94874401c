"""The files of a result: its table, each song's scores and sections, and inference times."""

import json
import re
from collections.abc import Mapping, Sequence

import pandas as pd

from data_adapters.annotation import Annotation
from data_adapters.files.csv_output import encode_for_spreadsheet, format_dataframe_csv
from data_adapters.labels.writing import format_as_lab, list_intervals
from data_adapters.track import Track
from orchestrator.common.hashing import compute_digest
from orchestrator.config.schema import GridConfig, System
from orchestrator.data.dataset import Dataset, get_corpus_title
from orchestrator.reporting.opening_silence import replace_opening_silences
from orchestrator.reporting.scores import Row, build_trained_row, score_untrained_rows
from orchestrator.reporting.statistics import build_table
from orchestrator.reporting.stored import (
    FORMAT_VERSION,
    RESULTS_FILE,
    SECTIONS_FILE,
    SONGS_FILE,
    serialize_table,
)
from orchestrator.reporting.table import BASELINE, VALIDATION_SET, Table
from orchestrator.reporting.table_formats import render_table_files
from orchestrator.runs.planning import RowPlan
from orchestrator.runs.publishing import MODEL_FILE, MODEL_PREFIX, PREDICTIONS_PREFIX
from orchestrator.runs.results import get_metric_names, read_result, score_predictions
from orchestrator.runs.run import Run

ROW_COLUMNS = ["test_set", "system"]
STARTING_MODEL = "starting model"
MAX_NAME_BYTES = 240  # most file systems allow 255


def render_result_files(table: Table, dataset: Dataset, rows: Sequence[Row]) -> dict[str, bytes]:
    """Return the files of a grid's `table`, which summarizes `rows`, by relative path."""
    return {
        **render_prediction_files(dataset, rows),
        **_render_song_files(dataset, rows),
        **render_table_files(table),
        RESULTS_FILE: serialize_table(table),
    }


def render_model_files(
    config: GridConfig, dataset: Dataset, system: System, run: Run, notes: Sequence[str]
) -> dict[str, bytes]:
    """Return the model file of a finished `run`, and its validation scores, by file name.

    A fine-tuned model is compared with its starting weights. `notes` are the table's footnotes.
    """
    config = config.model_copy(
        update={"score_on": "validation", "folds": (), "outputs": {}, "baseline": None}
    )
    name = "model" if system.name in (BASELINE, STARTING_MODEL) else system.name
    starting_predictions = read_result(run.result_file).starting_predictions
    versus = STARTING_MODEL if starting_predictions else None
    row_plan = RowPlan(VALIDATION_SET, System(name=name, run=system.run, versus=versus), [run], 0)
    rows = score_untrained_rows(config, [row_plan], run.output_directory)
    if starting_predictions:
        predictions = replace_opening_silences(starting_predictions, config.opening_silence_s)
        metric_names = get_metric_names(run)
        scores = score_predictions(run.validation, predictions, metric_names, run.output_directory)
        rows.append(
            Row(VALIDATION_SET, STARTING_MODEL, None, [scores], predictions={None: predictions})
        )
    rows.append(build_trained_row(config, row_plan, {}))
    files = _render_song_files(dataset, rows)
    return {
        MODEL_PREFIX + SONGS_FILE: files[SONGS_FILE],
        MODEL_PREFIX + SECTIONS_FILE: files[SECTIONS_FILE],
        MODEL_PREFIX + RESULTS_FILE: serialize_table(build_table(config, dataset, rows, notes)),
        MODEL_FILE: run.model_file.read(),
    }


def _render_song_files(dataset: Dataset, rows: Sequence[Row]) -> dict[str, bytes]:
    scored_rows = {(get_corpus_title(row.corpus), row.name): row for row in rows if not row.failure}
    tracks = _index_tracks(dataset)
    data = "synthetic" if dataset.synthetic else "user's"
    songs = {
        key: row.scores.assign(data=data).join(_describe_songs(row, rows, tracks))
        for key, row in scored_rows.items()
    }
    # Timings have a separate file, so that the other files are reproducible.
    timings = [
        (*key, row.seconds_per_song, data)
        for key, row in scored_rows.items()
        if row.seconds_per_song
    ]
    frames = {
        SONGS_FILE: pd.concat(songs, names=[*ROW_COLUMNS, "song"]).reset_index(),
        "timing.csv": pd.DataFrame(timings, columns=[*ROW_COLUMNS, "seconds_per_song", "data"]),
    }
    files = {
        name: encode_for_spreadsheet(format_dataframe_csv(frame)) for name, frame in frames.items()
    }
    return files | {SECTIONS_FILE: _serialize_sections(scored_rows, tracks)}


def _describe_songs(row: Row, rows: Sequence[Row], tracks: Mapping[str, Track]) -> pd.DataFrame:
    """Return the columns fold, run_id, artist and title, indexed by song key."""
    # An untrained row has the folds of the trained rows.
    candidates = (other for other in (row, *rows) if other.corpus == row.corpus)
    folds = next((other.folds for other in candidates if other.folds), {})
    descriptions = {
        key: {
            "fold": " ".join(map(str, sorted(folds.get(key, ())))),
            "run_id": " ".join(row.run_ids.get(key, ())),
            "artist": tracks[key].artist,
            "title": tracks[key].title,
        }
        for key in row.scores.index
    }
    return pd.DataFrame.from_dict(descriptions, orient="index")


def _serialize_sections(rows: Mapping[tuple[str, str], Row], tracks: Mapping[str, Track]) -> bytes:
    """Serialize each annotator's and each seed's sections as lists of start, end and class."""
    keys = {key for row in rows.values() for key in row.scores.index}
    stored = {
        "format_version": FORMAT_VERSION,
        "references": {key: list(map(list_intervals, tracks[key].annotations)) for key in keys},
        "rows": [
            {
                "test_set": test_set,
                "system": system,
                "estimates": {
                    key: [list_intervals(by_key[key]) for by_key in row.predictions.values()]
                    for key in row.scores.index
                },
            }
            for (test_set, system), row in rows.items()
        ],
    }
    return json.dumps(stored, sort_keys=True).encode()


def render_prediction_files(dataset: Dataset, rows: Sequence[Row]) -> dict[str, bytes]:
    """Return the trained rows' predictions as `predictions/CORPUS/SYSTEM/[seed-N/]SONG.lab`."""
    files, tracks = {}, _index_tracks(dataset)
    for row in (row for row in rows if row.plan):
        for seed, predictions in row.predictions.items():
            directories = [row.corpus, row.name] + [f"seed-{seed}"] * (len(row.predictions) > 1)
            for key, prediction in predictions.items():
                song_parts = key.removeprefix(f"{row.corpus}/").split("/")
                parts = [*map(_sanitize_directory_name, directories), *song_parts]
                path = "/".join(part if part.strip(".") else "_" for part in parts)
                text = format_as_lab(_extend_to_reference(prediction, tracks[key]))
                files[f"{PREDICTIONS_PREFIX}{path}.lab"] = text.encode()
    return files


def _extend_to_reference(prediction: Annotation, track: Track) -> Annotation:
    """Extend the last section to labels beyond the recording's end, as the table's scores do."""
    *sections, last = prediction.sections
    end_s = max(annotation.span.end_s for annotation in (prediction, *track.annotations))
    return Annotation.from_sections([*sections, last._replace(end_s=end_s)])


def _index_tracks(dataset: Dataset) -> dict[str, Track]:
    return {track.key: track for tracks in dataset.tracks.values() for track in tracks}


def _sanitize_directory_name(name: str) -> str:
    """Return `name` if every file system accepts it, and otherwise a distinct name that it does."""
    safe_name = re.sub(r'[\x00-\x1f/\\:*?"<>|]|^\.|[. ]$', "_", name)
    safe_name = safe_name.encode()[:MAX_NAME_BYTES].decode(errors="ignore")
    return name if safe_name == name else f"{safe_name}-{compute_digest(name)[:8]}"
