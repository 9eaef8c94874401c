"""Import of answers from any supported format into a study."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from crowd.design.songs import discover_songs
from crowd.formats.archive import read_archive
from crowd.formats.batch_results import REQUIRED_COLUMNS, parse_batch_rows
from crowd.formats.csv_files import read_csv_rows
from crowd.formats.pilot import read_pilot
from crowd.records import StudyData
from crowd.storage.study import MergeCounts, Study, contains_study
from data_adapters.errors import InputError


class IngestResult(NamedTuple):
    """The numbers of merged answers, and a message for each skipped item."""

    counts: MergeCounts
    skipped: list[str]


def ingest_answers(
    paths: Sequence[Path], study_directory: Path, label_directory: Path | None = None
) -> IngestResult:
    """Merge the answers of all `paths` into a study, in one transaction.

    Args:
        paths: Batch CSV files, answers.json files or the pilot's directory.
        study_directory: The study, which is created if it does not exist.
        label_directory: Expert label files, which are matched to songs by title.

    Raises:
        InputError: An input is invalid. No answer is stored in that case.
    """
    with ExitStack() as exit_stack:
        study = None
        if contains_study(study_directory):
            study = exit_stack.enter_context(Study(study_directory))
        parts = [_read_answers(path, study) for path in paths]
        skipped = [message for data in parts for message in data.skipped]
        if label_directory:
            skipped += _attach_labels(parts, label_directory)
        study = study or exit_stack.enter_context(Study.create_empty(study_directory))
        return IngestResult(study.merge_data(*parts), skipped)


def _attach_labels(parts: list[StudyData], label_directory: Path) -> list[str]:
    """Replace the songs of `parts` by labelled ones. Return a message for each unusable file."""
    songs, skipped = discover_songs(label_directory)
    songs_by_title = {song.title: song for song in songs}
    if not any(song.title in songs_by_title for data in parts for song in data.songs):
        raise InputError(
            f"{label_directory}: no file name matches a song title of the study. Rename the files."
        )
    for data in parts:
        data.songs = [
            songs_by_title.get(song.title, song).model_copy(
                update=song.model_dump(include={"batch", "hidden"})
            )
            for song in data.songs
        ]
    return skipped


def _read_answers(path: Path, study: Study | None) -> StudyData:
    if not path.exists():
        raise InputError(f"{path}: no such file or directory. Check the path.")
    if path.is_dir():
        return read_pilot(path)
    if path.suffix.lower() == ".json":
        return read_archive(path)
    return parse_batch_rows(read_csv_rows(path, *REQUIRED_COLUMNS), study)
