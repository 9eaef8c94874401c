"""Fixtures for a moto S3 server with injected faults."""

import tempfile
import uuid

import pytest

from orchestrator.common.storage import Location
from tests.orchestrator.s3_server import BUCKET, S3Server


@pytest.fixture(scope="module")
def running_server():
    server = S3Server()
    yield server
    server.stop()


@pytest.fixture
def server(running_server, monkeypatch, tmp_path):
    for name, value in running_server.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(running_server, "choose_fault", lambda method, path: None)
    running_server.requests.clear()
    return running_server


@pytest.fixture
def directory(server):
    return Location.parse(f"s3://{BUCKET}/{uuid.uuid4().hex}")


def list_downloads(server):
    return [path for method, path, _ in server.requests if method == "GET" and path.count("/") > 1]
