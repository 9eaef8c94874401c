"""The pilot: the answers of Wang, Mysore and Dubnov (2017), as a directory of three CSV files."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import pandas as pd

from crowd.formats.csv_files import parse_boolean, parse_seconds, read_csv_rows
from crowd.records import ANSWER_COLUMNS, CLIP_DURATION_S, Song, StudyData
from data_adapters.errors import InputError
from data_adapters.files.audio import MAX_DURATION_S

FILE_NAMES = ("annotators.csv", "annotations.csv", "reference_boundaries.csv")


def read_pilot(directory: Path) -> StudyData:
    """Read the pilot, with the authors' verdicts: its answers to hidden clips are unpublished.

    Raises:
        InputError: One of `FILE_NAMES` is missing or has an invalid row.
    """
    listeners_path, answers_path, references_path = paths = [
        directory / name for name in FILE_NAMES
    ]
    if missing := [path.name for path in paths if not path.is_file()]:
        raise InputError(
            f"{directory}: has no {missing[0]}. A directory argument must contain the pilot's "
            "files; pass batch CSVs and answers.json as file paths."
        )
    listeners = _read_listeners(listeners_path)
    clips, answers = {}, []
    columns = ("dataset", "song", "clip_start_s", "annotator", "boundary_s")
    for location, row in read_csv_rows(answers_path, *columns):
        start_s = parse_seconds(row["clip_start_s"], location, "clip_start_s", MAX_DURATION_S)
        end_s = start_s + CLIP_DURATION_S
        worker_key, clip_key = _format_worker_key(row), f"{row['song']} {start_s}"
        if worker_key not in listeners:
            raise InputError(
                f"{location}: annotator {row['annotator']!r} is not in {listeners_path.name}. "
                "Add a row there."
            )
        time_s = None
        if row["boundary_s"]:
            time_s = parse_seconds(row["boundary_s"], location, "boundary_s", end_s) - start_s
            if time_s < 0:
                raise InputError(f"{location}: boundary_s is less than clip_start_s. Correct it.")
        clips[clip_key] = (row["song"], start_s, end_s, row["dataset"])
        answers.append((worker_key, clip_key, time_s and round(time_s, 6)))
    song_batches = {title: batch for title, _, _, batch in clips.values()}
    return StudyData(
        _read_songs(references_path, song_batches),
        pd.DataFrame(clips.values(), list(clips), ["song", "start_s", "end_s", "batch"]),
        pd.DataFrame(listeners.values(), list(listeners)),
        pd.DataFrame(answers, columns=ANSWER_COLUMNS),
    )


def _format_worker_key(row: dict[str, str]) -> str:
    return f"pilot:{row['dataset']}:{row['annotator']}"


def _read_listeners(path: Path) -> dict[str, dict[str, Any]]:
    return {
        _format_worker_key(row): {
            "worker": _format_worker_key(row),
            "source": "pilot",
            "batch": row["dataset"],
            "submitted": True,
            "musician": parse_boolean(row["musician"], location, "musician"),
            "verdict": (
                "accepted" if parse_boolean(row["accepted"], location, "accepted") else "rejected"
            ),
        }
        for location, row in read_csv_rows(path, "dataset", "annotator", "accepted", "musician")
    }


def _read_songs(path: Path, song_batches: dict[str, str]) -> list[Song]:
    references = defaultdict(set)
    for location, row in read_csv_rows(path, "song", "time_s"):
        time_s = parse_seconds(row["time_s"], location, "time_s", MAX_DURATION_S)
        references[row["song"]].add(time_s)
    songs = []
    for title, batch in song_batches.items():
        if len(times_s := sorted(references[title])) < 2:
            raise InputError(f"{path}: has no start and end time for {title!r}. Check the title.")
        songs.append(Song(title=title, batch=batch, duration_s=times_s[-1], experts=[times_s]))
    return songs
