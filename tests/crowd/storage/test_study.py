import gc
from dataclasses import replace

import pytest

from crowd.records import Song
from crowd.storage.study import Study
from data_adapters.errors import InputError


def test_study_without_database_raises(tmp_path):
    with pytest.raises(InputError, match="is not a study"):
        Study(tmp_path)


def test_create_empty_writes_files_that_only_the_owner_can_read(tmp_path):
    study = Study.create_empty(tmp_path / "new")
    assert study.read_songs() == []
    assert {path.stat().st_mode & 0o777 for path in study.directory.iterdir()} == {0o600}


def test_commands_on_return_leave_no_write_ahead_log(song_directory, tmp_path, run_crowd, request):
    gc.disable()  # the collector would close a leaked connection
    request.addfinalizer(gc.enable)
    directory = tmp_path / "study"
    for arguments in (
        ["simulate", song_directory, "--out", directory, "--listeners", 4, "--hidden", "Anchor"],
        ["ingest", directory / "batch.csv", "--out", directory],
        ["status", directory],
        ["analyze", directory, "--no-mlflow", "--figures", 0],
        ["export", directory, "--answers", tmp_path / "answers.json"],
    ):
        run_crowd(*arguments)
        assert [path.name for path in directory.glob("study.*")] == ["study.sqlite"], arguments


def test_study_with_other_format_version_raises(study):
    study.connection.execute("PRAGMA user_version=2")
    with pytest.raises(InputError, match="has format version 2"):
        Study(study.directory)


def test_merge_data_with_conflicting_clip_raises_and_rolls_back(study):
    before, data = list(study.connection.iterdump()), study.read_snapshot()
    clips = data.clips.assign(end_s=data.clips["end_s"] + 1)
    with pytest.raises(InputError, match="different length"):
        study.merge_data(replace(data, songs=[Song(title="new")], clips=clips))
    assert list(study.connection.iterdump()) == before
