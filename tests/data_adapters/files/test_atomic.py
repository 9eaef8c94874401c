import errno
import os

import pytest

from data_adapters.files.atomic import write_atomically


@pytest.mark.parametrize("fsync", [True, False])
def test_write_atomically_twice_leaves_only_new_content(tmp_path, fsync):
    path = tmp_path / "new" / "a.json"
    write_atomically(path, b"old", fsync=fsync)
    write_atomically(path, b"new", fsync=fsync)
    assert {file.name: file.read_bytes() for file in path.parent.iterdir()} == {"a.json": b"new"}


def test_write_atomically_on_full_disk_keeps_old_content(write_file, tmp_path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = write_file("a.json", "old")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        write_atomically(path, b"new")
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {"a.json": b"old"}
