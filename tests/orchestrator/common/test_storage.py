"""`Location` on a file system and on moto's S3, with injected faults."""

import errno
import itertools
import os
from pathlib import Path

import pytest

from orchestrator.common.storage import Location
from tests.orchestrator.s3_server import BUCKET, TRANSIENT_FAULTS


def test_read_json_of_object_rewritten_before_each_request_returns_one_version(server, directory):
    from moto.core import DEFAULT_ACCOUNT_ID
    from moto.s3.models import s3_backends

    file, row_counts = directory / "log.json", itertools.count(1)
    key = file.uri.removeprefix(f"s3://{BUCKET}/")

    def rewrite_object(method, path):
        content = str(list(range(next(row_counts)))).encode()
        s3_backends[DEFAULT_ACCOUNT_ID]["aws"].put_object(BUCKET, key, content)

    server.choose_fault = rewrite_object
    assert [file.read_json() for _ in range(3)] == [[0], [0, 1], [0, 1, 2]]


@pytest.mark.parametrize("fault", TRANSIENT_FAULTS)
def test_location_with_transient_faults_completes_every_operation(server, directory, fault):
    def fail_twice(operation):
        faults = iter([fault, fault])
        server.choose_fault = lambda method, path: next(faults, None)
        return operation()

    file = directory / "runs/log.json"
    fail_twice(lambda: file.write_json([1, 2, 3]))
    assert fail_twice(file.read_json) == [1, 2, 3]
    assert fail_twice(file.exists) and fail_twice(directory.exists)
    assert {name: info.size for name, info in fail_twice(directory.list_files).items()} == {
        "runs/log.json": 9
    }
    fail_twice(file.delete)
    assert fail_twice(lambda: file.read_json("absent")) == "absent"
    assert not file.exists() and not directory.exists()


def test_exists_with_only_a_longer_name_returns_false(directory):
    (directory / "runs-old/log.json").write(b"")
    assert not (directory / "runs").exists() and not (directory / "runs-old/log").exists()
    assert Location.parse(f"s3://{BUCKET}").exists() and not Location.parse("s3://absent").exists()


def test_read_with_access_denied_raises_without_retry(server, directory):
    server.choose_fault = lambda method, path: "denied"
    with pytest.raises(PermissionError, match=f"AccessDenied.*{directory}/a"):
        (directory / "a").read_json()
    assert len(server.requests) == 1


def test_exists_with_persistent_outage_raises_after_timeout(server, directory):
    server.choose_fault = lambda method, path: "throttled"
    with pytest.raises(OSError, match="SlowDown"):
        directory.exists(timeout_s=0.1)


def test_read_with_stale_nfs_handle_retries(tmp_path, monkeypatch):
    (file := Location.parse(tmp_path / "log.json")).write(b"new")
    errors, read_bytes = [OSError(errno.ESTALE, "Stale file handle")], Path.read_bytes

    def fail_once(path):
        if errors:
            raise errors.pop()
        return read_bytes(path)

    monkeypatch.setattr(Path, "read_bytes", fail_once)
    assert file.read() == b"new" and not errors


def test_write_with_full_disk_keeps_old_content_and_no_partial_file(tmp_path, monkeypatch):
    def raise_enospc(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (file := Location.parse(tmp_path) / "checkpoint.pt").write(b"old")
    monkeypatch.setattr(os, "fsync", raise_enospc)
    with pytest.raises(OSError, match="No space"):
        file.write(b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
