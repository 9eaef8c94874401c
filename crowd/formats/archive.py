"""The answers.json format: a complete study as JSON, without worker ids or file paths."""

import json
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from crowd.formats.batch_results import MAX_CLIP_DURATION_S
from crowd.formats.csv_files import check_file_size
from crowd.records import ANSWER_COLUMNS, Song, StudyData
from data_adapters.errors import InputError
from data_adapters.files.audio import MAX_DURATION_S
from data_adapters.files.text import open_text

Seconds = Annotated[float, Field(ge=0, le=MAX_DURATION_S)]


class ClipEntry(BaseModel):
    """A clip. `start_s` and `end_s` are from the song's start, `expected` from the clip's."""

    song: str
    start_s: Seconds
    end_s: Seconds
    batch: str
    expected: Annotated[list[Seconds], Field(min_length=1)] | None


class ListenerEntry(BaseModel):
    """A listener, identified by pseudonym only."""

    pseudonym: Annotated[str, Field(min_length=1)]
    source: str
    batch: str | None
    screening: Literal["passed", "failed"] | None
    submitted: bool
    musician: bool | None
    survey: dict[str, str] | None
    verdict: Literal["accepted", "rejected"] | None


class AnswerEntry(NamedTuple):
    """An answer. `time_s` is from the clip's start, or None for "no change"."""

    listener: int
    clip: int
    time_s: Seconds | None


class Archive(BaseModel):
    """The schema of the document. Answers refer to the keys of `clips` and `listeners`."""

    model_config = ConfigDict(allow_inf_nan=False)

    format: Literal["musfa-crowd-answers"]
    format_version: Literal[1]
    songs: list[Song]
    clips: dict[int, ClipEntry]
    listeners: dict[int, ListenerEntry]
    answers: list[AnswerEntry]


def serialize_archive(data: StudyData) -> str:
    """Return `data` as the text of an answers.json file."""
    document = {
        "format": "musfa-crowd-answers",
        "format_version": 1,
        "songs": [song.model_dump(exclude={"audio"}) for song in data.songs],
        "clips": _table_to_entries(data.clips[list(ClipEntry.model_fields)], "expected"),
        "listeners": _table_to_entries(data.listeners[list(ListenerEntry.model_fields)], "survey"),
        "answers": json.loads(data.answers.to_json(orient="values")),
    }
    return json.dumps(document)


def read_archive(path: Path) -> StudyData:
    """Read and validate an answers.json file.

    Raises:
        InputError: The file is too large or invalid. The message contains the invalid key.
    """
    check_file_size(path)
    hint = "Pass the unmodified output of `musfa crowd export` or of the server."
    try:
        with open_text(path) as file:
            archive = Archive.model_validate_json(file.read())
    except ValidationError as error:
        first_error = error.errors()[0]
        key = ".".join(map(str, first_error["loc"])) or "the document"
        raise InputError(f"{path}, {key}: {first_error['msg']}. {hint}") from None
    titles = {song.title for song in archive.songs}
    durations_s = {}
    for clip_id, clip in archive.clips.items():
        if clip.song not in titles or not 1 <= clip.end_s - clip.start_s <= MAX_CLIP_DURATION_S:
            raise InputError(
                f"{path}, clips.{clip_id}: must be 1 to {MAX_CLIP_DURATION_S} s of a song in "
                f"`songs`. {hint}"
            )
        durations_s[clip_id] = round(clip.end_s - clip.start_s, 6)
    for index, answer in enumerate(archive.answers):
        is_within_clip = (answer.time_s or 0) <= durations_s.get(answer.clip, -1)
        if not is_within_clip or answer.listener not in archive.listeners:
            raise InputError(
                f"{path}, answers.{index}: has an unknown listener or clip, or a time outside "
                f"its clip. {hint}"
            )
    return StudyData(
        [song.model_copy(update={"audio": None}) for song in archive.songs],
        _entries_to_table(archive.clips, "expected"),
        _entries_to_table(archive.listeners, "survey"),
        pd.DataFrame(archive.answers, columns=ANSWER_COLUMNS),
    )


def _table_to_entries(table: pd.DataFrame, json_column: str) -> dict[str, dict]:
    entries = json.loads(table.to_json(orient="index"))
    return {
        key: row | {json_column: json.loads(row[json_column] or "null")}
        for key, row in entries.items()
    }


def _entries_to_table(
    entries: dict[int, ClipEntry] | dict[int, ListenerEntry], json_column: str
) -> pd.DataFrame:
    rows = [entry.model_dump() for entry in entries.values()]
    for row in rows:
        if row[json_column] is not None:
            row[json_column] = json.dumps(row[json_column])
    return pd.DataFrame(rows, list(entries))
