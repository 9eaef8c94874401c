"""Parsing of JAMS and JSON label files, and of labels in lists and dictionaries."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

from data_adapters.errors import InputError
from data_adapters.labels.headerless import parse_headerless_table
from data_adapters.labels.headers import SECONDS_PER_UNIT, TIME_ROLES, parse_heading
from data_adapters.labels.rows import LabelRow, ParsedSong
from data_adapters.labels.tables import parse_table
from data_adapters.labels.times import Source, require_time

# In order of priority: only the first namespace that a file contains is read.
JAMS_NAMESPACES = (
    "segment_salami_function",
    "segment_open",
    "segment_tut",
    "segment_salami_upper",
    "segment_salami_lower",
    "multi_segment",
)
_PUBLISHED_JAMS_CORPORA = ("isophonics", "salami", "spam", "harmonix")
_SECTION_LIST_KEYS = "sections segments msa_info result labels annotations chapters structure"
_SONG_NAME_KEYS = ("data_id", "id", "file")


def parse_json_text(path: Path, text: str) -> dict[str, ParsedSong]:
    """Parse JAMS, a list of sections, an object that has one, or several such objects.

    Returns:
        Songs by name. A file of one song has the single key "".

    Raises:
        InputError: `text` is neither JSON nor JSON Lines, or has none of these schemas.
    """
    try:
        if path.suffix.lower() == ".jsonl":
            document = [json.loads(line) for line in text.split("\n") if line.strip()]
        else:
            document = json.loads(text)
        if isinstance(document, dict):
            is_jams = any("namespace" in item for item in document.get("annotations", ()))
            return {"": _parse_jams(path, document)} if is_jams else _parse_song(path, document)
        if not any(isinstance(item, dict) and _find_section_list(item) for item in document):
            return parse_section_list(path, document)
        names = [
            next((str(item[k]) for k in _SONG_NAME_KEYS if k in item), "") for item in document
        ]
        if len(set(names)) < len(names):
            raise InputError(f'{path}: several songs have one name. Give each its own "id".')
        return {
            name if names[1:] else "": _parse_song(path, item)[""]
            for name, item in zip(names, document, strict=True)
        }
    except json.JSONDecodeError as error:
        line_number = error.lineno + text.count("\n", 0, text.find(error.doc))
        raise InputError(f"{path}, line {line_number}: not valid JSON ({error.msg}).") from None
    except InputError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError, RecursionError) as error:
        cause = f"the key {error} is missing" if isinstance(error, KeyError) else "unknown schema"
        raise InputError(
            f'{path}: {cause}. Use JAMS, or JSON whose "segments" each have "start", "end" '
            'and "label".'
        ) from None


def parse_section_list(source: Source, sections: Sequence[Any]) -> dict[str, ParsedSong]:
    """Parse mappings as a table whose header is their keys, or sequences as a table without one."""
    if not sections or not all(isinstance(section, Mapping) for section in sections):
        lines = [
            (number, list(_flatten_cells(section))) for number, section in enumerate(sections, 1)
        ]
        for number, cells in lines:
            if not any(char.isdigit() for char in "".join(cells)):
                require_time(source, number, "".join(cells[:1]))  # a list has no title lines
        return {"": parse_headerless_table(source, lines, "\t")}
    # Label Studio nests the times and labels under "value".
    records = [s["value"] if isinstance(s.get("value"), Mapping) else s for s in sections]
    keys = list(dict.fromkeys(key for record in records for key in record))
    lines = [
        (number, [" ".join(_flatten_cells(record.get(key))).strip() for key in keys])
        for number, record in enumerate(records, 1)
    ]
    return parse_table(source, (1, list(map(str, keys))), lines)


def _flatten_cells(value: Any) -> Iterator[str]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _flatten_cells(item)
    elif value is not None:
        yield str(value).strip()


def _find_section_list(document: dict[str, Any]) -> str | None:
    lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
    keys = (key for key in _SECTION_LIST_KEYS.split() if key in lists)
    return next((key for key in keys if isinstance(lists[key][0], dict | list)), None)


def _transpose_columns(document: dict[str, Any]) -> list[Any]:
    """Convert parallel lists, such as `boundaries` and `labels`, to one record per section."""
    lists = {key.removeprefix("est_"): v for key, v in document.items() if isinstance(v, list)}
    if "intervals" in lists:
        return list(zip(lists["intervals"], lists["labels"], strict=True))
    columns = {
        "time" if key == "times" else key: values
        for key, values in lists.items()
        if key == "times" or parse_heading(key).role in (*TIME_ROLES, "label")
    }
    if all(parse_heading(key).role == "label" for key in columns):
        raise KeyError("segments")
    # Boundaries include both ends of the song. Otherwise they can be starts or ends.
    lengths = {len(v) - (key in ("boundaries", "time")) for key, v in columns.items()}
    if len(lengths) > 1:
        raise ValueError("the lists differ in length")
    return [dict(zip(columns, row, strict=True)) for row in zip_longest(*columns.values())]


def _parse_song(path: Path, document: dict[str, Any]) -> dict[str, ParsedSong]:
    end_s = None
    for name, value in document.items():
        heading = parse_heading(name)
        if name.lower().endswith(("unit", "units")) and SECONDS_PER_UNIT.get(str(value)) != 1:
            raise InputError(f'{path}: "{name}" is {value!r:.20}. Convert the times to seconds.')
        if heading[:2] in (("duration", ""), ("total", "")) and isinstance(value, int | float):
            end_s = end_s or float(value * SECONDS_PER_UNIT[("s", *heading.units)[-1]])
    if key := _find_section_list(document):
        songs = parse_section_list(path, document[key])
    elif nested := [document[k] for k in ("data", "result") if isinstance(document.get(k), dict)]:
        return _parse_song(path, nested[0])
    else:
        songs = parse_section_list(path, document.get("segments") or _transpose_columns(document))
    for song in songs.values():
        song.classes = tuple(map(str, document.get("classes") or ()))
        for rows in song.rows_by_annotator.values():
            for index, row in enumerate(rows):
                if row.label in ("start", "end") and row.end_s:  # all-in-one's labels for silence
                    rows[index] = row._replace(label="silence")
            if rows and rows[-1].end_s is None and end_s:
                rows.append(LabelRow(len(rows), end_s, None, "end"))
    return songs


def _parse_jams(path: Path, document: dict[str, Any]) -> ParsedSong:
    by_namespace = defaultdict(list)
    for annotation in document["annotations"]:
        if annotation["data"]:
            by_namespace[annotation["namespace"]].append(annotation)
    namespace = next((name for name in JAMS_NAMESPACES if name in by_namespace), None)
    if namespace is None:
        raise InputError(f"{path}: no sections. Add an annotation in the namespace segment_open.")
    metadata = document.get("file_metadata") or {}
    song = ParsedSong({}, str(metadata.get("artist") or ""), str(metadata.get("title") or ""))
    for annotator_index, annotation in enumerate(by_namespace[namespace]):
        corpus = str((annotation.get("annotation_metadata") or {}).get("corpus")).lower()
        song.is_published |= corpus.startswith(_PUBLISHED_JAMS_CORPORA)
        observations = list(enumerate(annotation["data"], 1))
        if namespace == "multi_segment":  # a hierarchy, of which the coarsest level is read
            level = min(item["value"]["level"] for _, item in observations)
            observations = [
                (number, item | {"value": item["value"]["label"]})
                for number, item in observations
                if item["value"]["level"] == level
            ]
        rows = song.rows_by_annotator[str(annotator_index)] = []
        for number, item in observations:
            start_s = require_time(path, number, str(item["time"]))
            end_s = round(start_s + require_time(path, number, str(item["duration"] or 0)), 9)
            rows.append(LabelRow(number, start_s, end_s, " ".join(_flatten_cells(item["value"]))))
    return song
