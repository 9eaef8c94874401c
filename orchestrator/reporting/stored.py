"""A stored result, read from the output directory alone and without the training libraries."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import TYPE_CHECKING, Any

from data_adapters.errors import InputError
from orchestrator.common.storage import Location
from orchestrator.reporting.table import SONGS_ONLY, SONGS_ONLY_NOTE, VALIDATION_SET, Record, Table
from orchestrator.runs.inventory import Inventory
from orchestrator.runs.publishing import MODEL_FILE, MODEL_PREFIX
from orchestrator.runs.stored_files import (
    TEXT_COLUMNS,
    read_csv_records,
    read_json_object,
    read_versioned_json,
)

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1
RESULTS_FILE, SONGS_FILE, SECTIONS_FILE = "results.json", "songs.csv", "sections.json"


def serialize_table(table: Table) -> bytes:
    """Return the content of results.json."""
    return json.dumps({"format_version": FORMAT_VERSION, **asdict(table)}).encode()


class StoredResult:
    """The table of an experiment or, if it has none, the validation scores of its model.

    Args:
        name: The experiment's name, with `@HASH` for an earlier result, or its directory's path.
        out: The output directory. It is ignored if `name` is a path.

    Attributes:
        is_model: Whether the result is that of `musfa train`.

    Raises:
        InputError: If there is no such result.
    """

    def __init__(self, name: str, out: str) -> None:
        if "/" in name.rstrip("/"):
            out, _, name = Location.parse(name).uri.rpartition("/")
        self.out, self.name = Location.parse(out), name.rstrip("/")
        self.directory = self.out / self.name
        self.is_model = not any(map(self._has_file, (RESULTS_FILE, "table.csv", SONGS_FILE)))
        self._prefix = MODEL_PREFIX if self.is_model else ""
        if self.is_model and not self._has_file(MODEL_FILE):
            names = [other for other in Inventory(self.out).experiments if other != self.name]
            choice = f"choose from {', '.join(names)}, or " if names else ""
            raise InputError(f"{self.out} has no finished result {name!r}: {choice}correct --out")

    def _has_file(self, name: str) -> bool:
        return (self.directory / name).exists()

    def read_table(self) -> Table:
        """Return the table. musfa 0.1.0 stored it only as table.csv and table.md."""
        if self._has_file(name := self._prefix + RESULTS_FILE):
            return Table(**read_versioned_json(self.directory / name, FORMAT_VERSION))
        if not self._has_file("table.csv"):
            return _summarize_songs(self.read_songs())
        records = read_csv_records(self.directory / "table.csv")
        for record in records if "versus" in records[0] else ():
            record.setdefault("interval_covers", record["versus"] and SONGS_ONLY)
        columns = list(records[0])
        metrics = columns[2 : columns.index("songs")]
        return Table(metrics, records, self._read_notes(), "failure" in columns)

    def _read_notes(self) -> list[str]:
        if not self._has_file("table.md"):
            return []
        text = (self.directory / "table.md").read().decode().partition("\n\n")[2]
        return [
            SONGS_ONLY_NOTE if "bootstrap interval" in line else re.sub(r"\\(.)", r"\1", line)
            for line in text.splitlines()
        ]

    def read_songs(self) -> list[Record]:
        """Return the records of songs.csv: one for each row of the table and each of its songs."""
        if not self.is_model or self._has_file(self._prefix + SONGS_FILE):
            return read_csv_records(self.directory / (self._prefix + SONGS_FILE))
        inventory = Inventory(self.out)  # musfa 0.1.0 kept a model's scores only with its run
        for training_id in inventory.experiments[self.name].runs:
            training = read_json_object(self.out / f"runs/{training_id}/training.json")
            is_synthetic = inventory.describe_run(training_id)["synthetic_data"]
            return [
                {"test_set": VALIDATION_SET, "system": "model", "song": song}
                | {name: None if math.isnan(value) else value for name, value in scores.items()}
                | {"data": "synthetic" if is_synthetic else "user's"}
                for song, scores in training["validation"].items()
            ]
        raise InputError(f"{self.directory} has a model, but its scores are not in {self.out}/runs")

    def read_dataframe(self, per_song: bool) -> pd.DataFrame:
        """Return the records of the table, or of its songs, with NaN for a missing number."""
        import pandas as pd  # slow to import, and `musfa table` does not need it

        frame = pd.DataFrame(self.read_songs() if per_song else self.read_table().records)
        for name in frame.columns.difference(list(TEXT_COLUMNS)):
            frame[name] = pd.to_numeric(frame[name], errors="coerce")  # a score may be "failed"
        return frame

    def read_sections(self) -> dict[str, Any] | None:
        """Return the content of sections.json, or None if the result has none."""
        if not self._has_file(name := self._prefix + SECTIONS_FILE):
            return None
        return read_versioned_json(self.directory / name, FORMAT_VERSION)


def group_songs_by_row(songs: Sequence[Record]) -> Mapping[tuple[str, str], list[Record]]:
    """Return the records of songs.csv by test set and system."""
    rows = defaultdict(list)
    for song in songs:
        rows[song["test_set"], song["system"]].append(song)
    return dict(rows)


def _summarize_songs(songs: Sequence[Record]) -> Table:
    metrics = [name for name in songs[0] if name not in TEXT_COLUMNS]
    records = []
    for (test_set, system), row in group_songs_by_row(songs).items():
        scores = {name: [song[name] for song in row if song[name] is not None] for name in metrics}
        records.append(
            {"test_set": test_set, "system": system}
            | {name: fmean(values) if values else None for name, values in scores.items()}
            | {"songs": len(row), "paper_songs": None, "data": row[0]["data"]}
        )
    return Table(metrics, records, ["Each figure is a mean over the stored songs' scores."], False)
