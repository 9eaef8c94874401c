import pytest

from orchestrator.common.storage import Location
from orchestrator.data.corpus_discovery import discover_corpora


@pytest.mark.parametrize("is_remote", [False, True])
@pytest.mark.parametrize(
    ("files", "expected_root", "expected_names"),
    [
        (["my songs/a.mp3", "my songs/a.lab", "runs/mlflow.db"], "/data", ["my songs"]),
        (["one/a.wav", "two/audio/b.wav", "notes.txt"], "/data", ["one", "two"]),
        (["a.mp3", "a.lab"], "", ["data"]),
        (["audio/a.mp3", "labels/a.lab"], "", ["data"]),
    ],
)
def test_discover_corpora_with_root_or_corpus_directory_returns_root_and_names(
    tmp_path, monkeypatch, is_remote, files, expected_root, expected_names
):
    parent = "s3://bucket" if is_remote else str(tmp_path)
    for name in files:
        Location(f"{tmp_path}/data/{name}").write(b"")
    monkeypatch.setattr(Location, "list_files", lambda location: dict.fromkeys(files))
    actual = discover_corpora(Location(f"{parent}/data"), Location(f"{parent}/data/runs"))
    assert actual == (Location(parent + expected_root), expected_names)
