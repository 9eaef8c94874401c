import errno
import os

import pytest

from data_adapters.errors import InputError, InputWarning
from data_adapters.files.discovery import walk_files


@pytest.fixture
def create_unreadable_directory(tmp_path, monkeypatch):
    """Simulate the permission error, which root never gets."""
    (tmp_path / "a.lab").touch()
    scandir = os.scandir

    def scan_only_root(path):
        if path != str(tmp_path):
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", scan_only_root)
    return lambda name: (tmp_path / name).mkdir()


def test_walk_files_with_unreadable_directory_raises(tmp_path, create_unreadable_directory):
    create_unreadable_directory("album")
    with pytest.raises(InputError, match=r"album: cannot be read \(Permission denied\)"):
        list(walk_files(tmp_path))


def test_walk_files_with_skip_unreadable_warns(tmp_path, create_unreadable_directory):
    create_unreadable_directory("album")
    with pytest.warns(InputWarning, match="album: cannot be read"):
        assert list(walk_files(tmp_path, skip_unreadable=True)) == [tmp_path / "a.lab"]


def test_walk_files_at_root_of_volume_ignores_lost_and_found(tmp_path, create_unreadable_directory):
    create_unreadable_directory("lost+found")
    assert list(walk_files(tmp_path)) == [tmp_path / "a.lab"]
