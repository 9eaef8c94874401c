"""Publication of an experiment's files, and the archive of earlier results."""

import pytest

from orchestrator.common.storage import Location
from orchestrator.runs.publishing import Publisher

FULL = {"table.csv": "4 folds", "config.json": "all", "predictions/a": "a", "predictions/b": "b"}
PARTIAL = {"table.csv": "1 fold", "config.json": "folds=[0]", "predictions/a": "a"}


def publish_files(out, files, commit=True):
    publisher = Publisher(Location.parse(out / "grid"))
    for name, text in files.items():
        publisher.add_files({name: text.encode()})
    return publisher.commit_files(b"") if commit else None


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file() and "launch" not in path.name)
    return {str(path.relative_to(directory)): path.read_text() for path in paths}


def test_commit_with_another_table_archives_the_earlier_one_whole(tmp_path):
    assert publish_files(tmp_path, FULL) == []
    (tmp_path / "grid/report.html").write_text("of 4 folds")
    [name] = publish_files(tmp_path, PARTIAL)
    assert read_files(tmp_path / name) == FULL
    assert read_files(tmp_path / "grid") == PARTIAL


def test_commit_of_grid_after_sweep_moves_the_trials_to_the_archive(tmp_path):
    publish_files(tmp_path, sweep := FULL | {"trials.csv": "6", "best.yaml": "chunk_s: 48"})
    [name] = publish_files(tmp_path, PARTIAL)
    assert read_files(tmp_path / name) == sweep
    assert read_files(tmp_path / "grid") == PARTIAL


def test_commit_with_alternating_results_stores_each_once(tmp_path):
    names = [publish_files(tmp_path, files) for files in (FULL, PARTIAL, FULL, PARTIAL)]
    assert names[1] == names[3] != names[2]
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize("config", ["all", "resources.groups=1"])
def test_commit_with_the_same_table_archives_nothing(tmp_path, config):
    publish_files(tmp_path, FULL)
    assert publish_files(tmp_path, FULL | {"config.json": config}) == []
    assert [path.name for path in tmp_path.iterdir()] == ["grid"]


def test_add_files_without_commit_leaves_the_earlier_result(tmp_path):
    publish_files(tmp_path, FULL)
    publish_files(tmp_path, PARTIAL, commit=False)
    assert read_files(tmp_path / "grid") == FULL


def test_commit_with_only_shared_files_leaves_the_earlier_result(tmp_path):
    publish_files(tmp_path, FULL)
    assert publish_files(tmp_path, {"config.json": "a failed training"}) == []
    assert read_files(tmp_path / "grid") == FULL


def test_commit_with_two_models_after_a_table_keeps_all_three_with_their_configs(tmp_path):
    first, second = ({"model.safetensors": text, "config.json": text} for text in "12")
    publish_files(tmp_path, FULL)
    [table_name] = publish_files(tmp_path, first)
    [name] = publish_files(tmp_path, second)
    assert read_files(tmp_path / name) == first
    assert read_files(tmp_path / "grid") == FULL | second
    name, model_name = publish_files(tmp_path, PARTIAL)
    assert name == table_name and read_files(tmp_path / name) == FULL
    assert read_files(tmp_path / model_name) == second
