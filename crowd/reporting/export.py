"""Export of the consensus as label files, which a grid and `musfa evaluate` read as a corpus."""

import json
from pathlib import Path, PurePosixPath

import numpy as np

from crowd.analysis.consensus import compute_coverage
from crowd.analysis.pipeline import AnalysisResult
from crowd.records import TOLERANCE_S
from data_adapters.annotation import Annotation
from data_adapters.errors import InputError
from data_adapters.labels.writing import format_as_jams, format_as_lab

MARKER_FILE_NAME = ".musfa-crowd-export"


def export_consensus(result: AnalysisResult, output_directory: Path) -> list[str]:
    """Write a .lab file, a .jams file and a symbolic link to the recording for each song.

    Returns:
        The titles of the songs that were skipped because accepted answers do not cover them
        completely. Their labels would assert that the uncovered interval has no boundary.

    Raises:
        InputError: `output_directory` is neither empty nor an earlier export. In the songs' own
            directory, for example, the export would overwrite the experts' label files.
    """
    marker_path = output_directory / MARKER_FILE_NAME
    if output_directory.exists() and any(output_directory.iterdir()) and not marker_path.exists():
        raise InputError(
            f"{output_directory}: contains other files, which could be overwritten. "
            "Pass a new directory as --out."
        )
    output_directory.mkdir(parents=True, exist_ok=True)
    marker_path.write_text("1\n")
    data_source = "simulated listeners" if result.is_simulated else "crowd"
    skipped_titles = []
    for title, song in result.songs.items():
        covered_s = np.count_nonzero(compute_coverage(result.song_answers[title], frame_rate_hz=1))
        if covered_s < (end_s := song.duration_s or 0) - TOLERANCE_S:
            skipped_titles.append(title)
            continue
        stem = output_directory / _title_to_relative_path(title)
        stem.parent.mkdir(parents=True, exist_ok=True)
        boundaries = result.boundaries[title]
        times_s = [float(boundary["time_s"]) for boundary in boundaries]
        annotation = Annotation.from_boundaries([0, *times_s, end_s])
        Path(f"{stem}.jams").write_text(_format_jams(annotation, boundaries, data_source))
        Path(f"{stem}.lab").write_text(format_as_lab(annotation))
        if song.audio and (recording := Path(song.audio)).is_file():
            link = Path(f"{stem}{recording.suffix}")
            if not link.exists():
                link.unlink(missing_ok=True)  # remove a dangling link
                link.symlink_to(recording)
    return skipped_titles


def _title_to_relative_path(title: str) -> Path:
    """Return a path without ".." or a root, since a title may come from an imported file."""
    parts = PurePosixPath(title.replace("\\", "/").replace("\0", "")).parts or ["_"]
    return Path(*(f"_{part.strip('/')}" if part[0] in "./" else part for part in parts))


def _format_jams(annotation: Annotation, boundaries: list[dict], data_source: str) -> str:
    """Return JAMS text in which a segment's confidence is the strength of its start boundary."""
    document = json.loads(format_as_jams(annotation))
    (entry,) = document["annotations"]
    entry["annotation_metadata"] = {"data_source": data_source, "annotation_tools": "musfa crowd"}
    entry["sandbox"] = {"boundaries": boundaries}
    for segment, boundary in zip(entry["data"][1:], boundaries, strict=True):
        segment["confidence"] = boundary["strength"]
    return json.dumps(document, indent=2) + "\n"
