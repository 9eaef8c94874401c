"""The runs of results that have no launch record, as musfa 0.1.0 wrote them, found by content."""

import math
from collections import defaultdict
from collections.abc import Mapping

from orchestrator.common.storage import Location
from orchestrator.runs.publishing import MODEL_FILE
from orchestrator.runs.stored_files import read_csv_records, read_json_object

RunFiles = Mapping[str, Mapping[str, int]]  # file sizes in bytes, by training id and file name


def match_table_rows(
    directory: Location, out: Location, run_files: RunFiles
) -> dict[str, list[str]]:
    """Return, by training id, the rows of `directory`/songs.csv that hold a run's scores.

    A row that averages several seeds matches no run.
    """
    if not (directory / "songs.csv").exists():
        return {}
    rows: dict[str, dict[str, dict]] = defaultdict(dict)
    for record in read_csv_records(directory / "songs.csv"):
        rows[f"{record['test_set']} / {record['system']}"][record["song"]] = record
    matches: dict[str, list[str]] = defaultdict(list)
    for training_id, files in run_files.items():
        for name in (name for name in files if name.startswith("result-")):
            result = read_json_object(out / f"runs/{training_id}/{name}")
            scores = result["test"] or result["validation"]
            matches[training_id] += [row for row in rows if _contains_scores(rows[row], scores)]
    return {training_id: names for training_id, names in matches.items() if names}


def _contains_scores(row: Mapping[str, dict], scores: Mapping[str, Mapping[str, float]]) -> bool:
    return all(
        song in row and (math.isnan(value) or row[song].get(metric) == value)
        for song, values in scores.items()
        for metric, value in values.items()
    )


def find_model_runs(directory: Location, out: Location, run_files: RunFiles) -> list[str]:
    """Return the training ids of the runs whose model file equals the one in `directory`."""
    content = (directory / MODEL_FILE).read()
    return [
        training_id
        for training_id, files in run_files.items()
        if files.get(MODEL_FILE) == len(content)
        and (out / f"runs/{training_id}/{MODEL_FILE}").read() == content
    ]
