import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from crowd.design.stimuli import count_screening_tones
from crowd.records import Song
from crowd.storage.study import Study
from crowd.web.server import create_app
from data_adapters.files.encoding import write_wav
from orchestrator.cli.crowd.app import app

BOUNDARIES_S = [0, 21, 44, 69, 100]
SERVER_START_TIMEOUT_S = 120
POLL_INTERVAL_S = 0.05


@pytest.fixture(scope="session")
def run_crowd():
    """Run `musfa crowd ...` in this process, and return its stdout, parsed if it is JSON."""

    def invoke_command(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout) if "--json" in arguments else result.stdout

    return invoke_command


@pytest.fixture(scope="session")
def pilot_directory():
    if not os.environ.get("MUSFA_PILOT"):
        pytest.skip("set MUSFA_PILOT to the directory of the pilot's answers")
    return Path(os.environ["MUSFA_PILOT"])


@pytest.fixture(scope="session")
def make_synthetic_songs():
    def build_songs(count):
        durations_s = np.random.default_rng(0).uniform(12, 30, (count, 9))
        return [
            Song(title=f"song {index}", duration_s=ends_s[-1], experts=[[0, *ends_s]])
            for index, ends_s in enumerate(durations_s.cumsum(axis=1).round(2).tolist())
        ]

    return build_songs


@pytest.fixture(scope="session")
def make_answers():
    """Build the accepted answers to the song "a" from (listener, start_s, time_s) rows."""

    def build_answers(rows):
        table = pd.DataFrame(rows, columns=["listener", "start_s", "time_s"])
        table = table.assign(clip=table["start_s"], end_s=table["start_s"] + 20)
        return table.astype({"time_s": float}).assign(song="a", musician=False, accepted=True)

    return build_answers


@pytest.fixture(scope="session")
def song_directory(tmp_path_factory):
    """Four synthetic songs of 100 s, whose pitch increases at each labelled boundary."""
    directory = tmp_path_factory.mktemp("songs")
    times_s = np.arange(100 * 8000) / 8000
    labels = ("intro", "verse", "chorus", "outro")
    sections = zip(BOUNDARIES_S, BOUNDARIES_S[1:], labels, strict=False)
    lab_text = "".join(f"{start_s}\t{end_s}\t{label}\n" for start_s, end_s, label in sections)
    for index, title in enumerate(["Anchor", "Été 1999", "007", "=Sum <b>"]):
        pitch_hz = (200 + 10 * index) * np.searchsorted(BOUNDARIES_S, times_s, "right")
        write_wav(directory / f"{title}.wav", 0.3 * np.sin(2 * np.pi * pitch_hz * times_s), 8000)
        (directory / f"{title}.lab").write_text(lab_text)
    return directory


@pytest.fixture(scope="session")
def planned_directory(song_directory, tmp_path_factory, run_crowd):
    directory = tmp_path_factory.mktemp("planned")
    run_crowd("plan", song_directory, "--out", directory, "--hidden", "Anchor")
    return directory


@pytest.fixture
def study(planned_directory, tmp_path):
    """A private copy of the planned study: three tasks of ten clips."""
    with Study(shutil.copytree(planned_directory, tmp_path / "study")) as study:
        yield study


@pytest.fixture(scope="session")
def set_listeners_per_clip():
    def update_settings(study, count):
        sql = "UPDATE settings SET json = json_set(json, '$.listeners_per_clip', ?)"
        study.connection.execute(sql, [count])
        return Study(study.directory)

    return update_settings


@pytest.fixture
def client(study):
    with TestClient(create_app(Study(study.directory))) as test_client:
        yield test_client


class ScriptedListener:
    """Calls the site's API as the page does, and reads the correct answers from the study."""

    def __init__(self, study, worker, platform="web", session="1", *, client, **link):
        self.client, self.study, self.state = client, study, {}
        self.link = {"platform": platform, "worker": worker, "session": session, **link}
        self.pseudonym = study.derive_pseudonym(f"{platform}:{worker.upper()}")

    def send_request(self, path, body=None):
        headers = {"Authorization": f"Bearer {self.state.get('token')}"}
        method = "GET" if body is None else "POST"
        return self.client.request(method, f"/api/{path}", json=body, headers=headers)

    def post_step(self, path, **body):
        self.state = self.send_request(path, body).raise_for_status().json()
        return self.state

    def get_tone_counts(self):
        query = "SELECT id, attempts FROM listeners WHERE pseudonym = ?"
        with Study(self.study.directory) as reader:  # one connection per thread
            row = reader.connection.execute(query, [self.pseudonym]).fetchone()
        seeds = [self.study.compute_hmac("screening", *row, index) for index in (0, 1)]
        return [count_screening_tones(seed) for seed in seeds]

    def start_task(self):
        if self.post_step("visit", link=self.link, consent=True)["step"] == "screening":
            counts = self.get_tone_counts()
            self.post_step("screening", attempt=self.state["attempt"], counts=counts)
        if self.state["step"] == "practice":
            self.post_step("practice")
        return self

    def finish_task(self, careful=True, **survey):
        expected_s = self.study.read_clips()["expected"].dropna().map(json.loads)
        while self.state["step"] == "task":
            clip_id = self.state["clip"]
            time_s = expected_s[clip_id][0] if clip_id in expected_s else (7.5, None)[clip_id % 2]
            self.post_step("answer", clip=clip_id, time_s=time_s if careful else None)
        if self.state["step"] == "survey":
            self.post_step("survey", musician=True, **survey)
        return self.state


@pytest.fixture
def make_listener(study, client):
    return partial(ScriptedListener, study, client=client)


@pytest.fixture
def start_server(study):
    """Start a `musfa crowd serve` process, always on the same port. Return its URL and Popen."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    processes = []

    def start_process(*options):
        command = [Path(sys.executable).with_name("musfa"), "crowd", "serve", study.directory]
        processes.append(process := subprocess.Popen([*command, "--port", str(port), *options]))
        wait_until_listening(process, port)
        return f"http://127.0.0.1:{port}", process

    yield start_process
    for process in processes:
        process.kill()
        process.wait()


def wait_until_listening(process, port):
    for _ in range(round(SERVER_START_TIMEOUT_S / POLL_INTERVAL_S)):
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return
        with suppress(subprocess.TimeoutExpired):
            pytest.fail(f"the server exited with status {process.wait(POLL_INTERVAL_S)}")
    pytest.fail(f"the server did not listen within {SERVER_START_TIMEOUT_S} s")
