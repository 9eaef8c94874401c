"""MTurk's batch results format: one row per assignment, with `Input.*` and `Answer.*` columns.

`Answer.mark_N` is a time in seconds from the start of the Nth clip, or `none`. A row identifies
that clip in one of two ways: by a descriptor in `Input.clip_N`, which only the requester can write,
or by an id in `Answer.clip_N`, which the study's site authenticates in `Answer.receipt`.
"""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import parse_qsl, urlencode

import pandas as pd

from crowd.formats.csv_files import parse_boolean, parse_seconds
from crowd.records import (
    ANSWER_COLUMNS,
    CLIP_COLUMNS,
    DEFAULT_BATCH,
    LISTENER_COLUMNS,
    Song,
    StudyData,
)
from crowd.storage.study import Study
from data_adapters.errors import InputError
from data_adapters.files.audio import MAX_DURATION_S

REQUIRED_COLUMNS = ("AssignmentId", "WorkerId", "Answer.mark_1")
NO_CHANGE_CELL, EMPTY_CELL = "none", "{}"
SURVEY_FIELDS = ("age", "gender", "country", "listened_for", "feedback")
MAX_CLIP_DURATION_S = 60
# Pairs of a clip id and a time in seconds from the clip's start, or None for "no change".
Marks = Sequence[tuple[int, float | None]]


def encode_clip_descriptor(
    title: str, start_s: float, end_s: float, batch: str, expected: Any
) -> str:
    """Return the value of `Input.clip_N` for a row of `StudyData.clips`.

    It is URL-encoded ASCII, which no spreadsheet converts to a number, a date or a formula.
    """
    fields = {"song": title, "start": start_s, "end": end_s, "batch": batch}
    if isinstance(expected, str):
        fields["expected"] = " ".join(map(str, json.loads(expected)))
    return urlencode(fields)


def format_worker_key(worker_id: str, platform: str = "mturk") -> str:
    """Return the value of the `worker` column: the platform and the upper-case worker id."""
    return f"{platform}:{worker_id.upper()}"


def compute_receipt(study: Study, worker_id: str, assignment_id: str, marks: Marks) -> str:
    """Return the value of `Answer.receipt`: an HMAC of the worker, assignment and marks."""
    digest = study.compute_hmac("receipt", worker_id.upper(), assignment_id.upper(), list(marks))
    return "r" + digest[:24]


def build_form_fields(
    study: Study, worker_id: str, assignment_id: str, marks: Marks
) -> dict[str, str]:
    """Return the form fields that the task page posts to MTurk. They exclude the survey."""
    receipt = compute_receipt(study, worker_id, assignment_id, marks)
    fields = {"assignmentId": assignment_id, "receipt": receipt}
    for number, (clip_id, time_s) in enumerate(marks, 1):
        fields[f"clip_{number}"] = str(clip_id)
        fields[f"mark_{number}"] = NO_CHANGE_CELL if time_s is None else str(time_s)
    return fields


def parse_signed_marks(study: Study, row: dict[str, str]) -> Marks | None:
    """Return the marks of a row that the site posted, or None if its receipt is not valid."""
    marks: list[tuple[int, float | None]] = []
    try:
        while clip_cell := _get_cell(row, f"answer.clip_{len(marks) + 1}"):
            mark_cell = row.get(f"answer.mark_{len(marks) + 1}", "")
            time_s = _parse_mark(mark_cell, "", "", MAX_CLIP_DURATION_S)
            # A spreadsheet may have reformatted the id as a decimal number.
            marks.append((int(parse_seconds(clip_cell, "", "", 1e9)), time_s))
    except InputError:
        return None
    expected_receipt = compute_receipt(study, row["workerid"], row["assignmentid"], marks)
    return marks if row.get("answer.receipt", "").lower() == expected_receipt else None


def parse_batch_rows(rows: Iterable[tuple[str, dict[str, str]]], study: Study | None) -> StudyData:
    """Convert batch result rows to study tables.

    Args:
        rows: Locations and cells, as yielded by `read_csv_rows`.
        study: Verifies receipts. If None, rows without clip descriptors are skipped.

    Raises:
        InputError: A cell is invalid, or every row was skipped.
    """
    planned_clips = study.read_clips() if study else pd.DataFrame(columns=CLIP_COLUMNS)
    clips: dict[str, dict[str, Any]] = {}
    listeners: dict[str, dict[str, Any]] = {}
    answers: list[tuple[str, str, float | None]] = []
    skipped = []
    for location, row in rows:
        if not row["workerid"]:
            raise InputError(f"{location}: WorkerId is empty. Restore it, or delete the row.")
        worker_key = format_worker_key(row["workerid"])
        marks: list[tuple[str, float | None]] = []
        if row.get("input.clip_1"):
            clip_keys = _register_row_clips(row, location, clips)
            for number, key in enumerate(clip_keys, 1):
                if cell := _get_cell(row, f"answer.mark_{number}"):
                    duration_s = round(clips[key]["end_s"] - clips[key]["start_s"], 6)
                    time_s = _parse_mark(cell, location, f"Answer.mark_{number}", duration_s)
                    marks.append((key, time_s))
        elif study and (signed_marks := parse_signed_marks(study, row)):
            marks = [(str(clip_id), time_s) for clip_id, time_s in signed_marks]
            clip_keys = [key for key, _ in marks]
            clips |= {
                key: planned_clips.loc[int(key)].to_dict() for key in clip_keys if key not in clips
            }
            # Discard the worker's other cells, which the receipt does not authenticate.
            row = {
                "requesterannotation": row.get("requesterannotation", ""),
                "answer.screening": "passed",
            }
        else:
            skipped.append(f"{location}: has no Input.clip_1, nor a receipt from this study's site")
            continue
        listener = listeners.setdefault(worker_key, {"worker": worker_key, "submitted": False})
        listener["submitted"] |= len(marks) == len(clip_keys)
        listener.setdefault("batch", clips[clip_keys[0]]["batch"])
        for name, value in _parse_listener_fields(row, location).items():
            listener.setdefault(name, value)
        answers += [(worker_key, key, time_s) for key, time_s in marks]
    if skipped and not listeners:
        raise InputError(
            f"{skipped[0]}. Pass the directory of the study that it came from as --out."
        )
    clip_table = pd.DataFrame(clips.values(), list(clips), CLIP_COLUMNS)
    first_clips = clip_table.drop_duplicates("song")[["song", "batch", "expected"]]
    songs = [
        Song(title=title, batch=batch, hidden=isinstance(expected, str))
        for title, batch, expected in first_clips.values
    ]
    return StudyData(
        songs,
        clip_table,
        pd.DataFrame(listeners.values(), list(listeners), LISTENER_COLUMNS),
        pd.DataFrame(answers, columns=ANSWER_COLUMNS),
        skipped,
    )


def _get_cell(row: dict[str, str], column: str) -> str:
    cell = row.get(column, "")
    return "" if cell == EMPTY_CELL else cell


def _parse_mark(cell: str, location: str, column: str, duration_s: float) -> float | None:
    if cell.lower() == NO_CHANGE_CELL:
        return None
    return parse_seconds(cell, location, column, duration_s)


def _register_row_clips(
    row: dict[str, str], location: str, clips: dict[str, dict[str, Any]]
) -> list[str]:
    """Return the row's clip descriptors, and add the new ones to `clips` in parsed form."""
    descriptors: list[str] = []
    while descriptor := _get_cell(row, column := f"input.clip_{len(descriptors) + 1}"):
        descriptors.append(descriptor)
        if f"answer.mark_{len(descriptors)}" not in row:
            raise InputError(
                f"{location}: the column Answer.mark_{len(descriptors)} is missing. Restore it."
            )
        if descriptor not in clips:
            clips[descriptor] = _parse_clip_descriptor(descriptor, location, column)
    if _get_cell(row, f"answer.mark_{len(descriptors) + 1}"):
        raise InputError(f"{location}: {column} is empty, but has an answer. Restore it.")
    return descriptors


def _parse_clip_descriptor(descriptor: str, location: str, column: str) -> dict[str, Any]:
    fields = dict(parse_qsl(descriptor))
    start_s, end_s = (
        parse_seconds(fields.get(name, ""), location, f"{name}= in {column}", MAX_DURATION_S)
        for name in ("start", "end")
    )
    if "song" not in fields or not 1 <= end_s - start_s <= MAX_CLIP_DURATION_S:
        raise InputError(
            f"{location}: {column} must name a song and an interval of 1 to "
            f"{MAX_CLIP_DURATION_S} s, such as song=Help&start=10&end=30."
        )
    expected_s = [
        parse_seconds(text, location, f"expected= in {column}", math.ceil(end_s - start_s))
        for text in fields.get("expected", "").split()
    ]
    return {
        "song": fields["song"],
        "start_s": start_s,
        "end_s": end_s,
        "batch": fields.get("batch", DEFAULT_BATCH),
        "expected": json.dumps(expected_s) if expected_s else None,
    }


def _parse_listener_fields(row: dict[str, str], location: str) -> dict[str, Any]:
    annotation = row.get("requesterannotation", "").lower()
    source = next((name for name in ("simulated", "sandbox") if name in annotation), "mturk")
    fields: dict[str, Any] = {"source": source}
    if screening := _get_cell(row, "answer.screening").lower():
        if screening not in ("passed", "failed"):
            raise InputError(
                f"{location}: Answer.screening is {screening[:40]!r}, and must be passed or failed."
            )
        fields["screening"] = screening
    if musician := _get_cell(row, "answer.musician"):
        fields["musician"] = parse_boolean(musician, location, "Answer.musician")
    survey = {name: text for name in SURVEY_FIELDS if (text := _get_cell(row, f"answer.{name}"))}
    if survey:
        fields["survey"] = json.dumps(survey)
    return fields
