"""Benchmarks of the server, and of ingest and analysis on up to a million simulated answers."""

import json
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from crowd.design.planning import DEFAULT_CONSENT_TEXT
from crowd.design.stimuli import write_clip_audio
from crowd.design.tasks import design_tasks
from crowd.records import Song, StudyData
from crowd.simulation.batch_writer import write_batch_csv
from crowd.simulation.simulator import simulate_assignments, simulate_study
from crowd.storage.study import CONSENT_FILE_NAME, DATABASE_NAME, Study, StudySettings
from crowd.web.schemas import LinkParameters
from crowd.web.sessions import SessionService, SessionState
from experiments.benchmarks.common.measurement import (
    MUSFA,
    Cost,
    compare_costs,
    measure_call,
    measure_command,
)

BUDGET_S, BUDGET_MB = 30, 2048  # for the analysis of a million answers
ANSWERS_PER_LISTENER = 9
POLL_INTERVAL_S = 0.05

BASELINE_INGEST_SCRIPT = """
import sqlite3, sys, pandas as pd
table = pd.read_csv(sys.argv[1], index_col=False).rename_axis("row").reset_index()
long = pd.wide_to_long(table, ["Input.clip_", "Answer.mark_"], "row", "n")
long[["WorkerId", "Input.clip_", "Answer.mark_"]].to_sql("a", sqlite3.connect(sys.argv[2]))
"""
# Equation 1 and one F for each song: no hidden clips, intervals, tuning, figures or MLflow.
BASELINE_ANALYSIS_SCRIPT = """
import json, sqlite3, sys, mir_eval, numpy as np, pandas as pd, scipy.ndimage, scipy.signal
db = sqlite3.connect(sys.argv[1])
answers = pd.read_sql("SELECT * FROM answers JOIN clips ON id = clip WHERE expected IS NULL", db)
experts = {t: json.loads(j)["experts"][0] for t, j in db.execute("SELECT * FROM songs")}
for title, song in answers.groupby("song"):
    marks, coverage = np.zeros((2, int(experts[title][-1] * 43) + 2))
    for start, clip in song.groupby("start_s"):
        t = clip["time_s"].to_numpy(float)
        ((abs(t[:, None] - t) <= 3) | (np.isnan(t)[:, None] & np.isnan(t))).mean()
        marks[((start + t[~np.isnan(t)]) * 43).astype(int)] = 1
        coverage[int(start * 43) : int((start + 20) * 43)] += len(t)
    curve = scipy.ndimage.gaussian_filter1d(marks / np.maximum(coverage, 1), 21.5)
    peaks = scipy.signal.find_peaks(curve / curve.max(), 0.1, distance=21)[0] / 43
    mir_eval.onset.f_measure(np.array(experts[title]), peaks, 3)
"""
# Inserts every request body without validation.
BASELINE_SERVER_SCRIPT = """
import sqlite3, sys, fastapi, uvicorn
path, app = sys.argv[1], fastapi.FastAPI()
sqlite3.connect(path).execute("CREATE TABLE IF NOT EXISTS answers (clip, time_s)")
@app.post("/api/answer")
def insert_answer(body: dict):
    with sqlite3.connect(path, timeout=60) as db:
        db.execute("INSERT INTO answers VALUES (:clip, :time_s)", body)
    return {"clip": 1}
uvicorn.run(app, port=int(sys.argv[-1]), log_level="warning")
"""


def design_synthetic_plan(song_count: int) -> StudyData:
    """Return the plan for `song_count` synthetic songs of nine sections each."""
    durations_s = np.random.default_rng(0).uniform(12, 32, (song_count, 9))
    songs = [
        Song(title=str(index), duration_s=ends_s[-1], experts=[[0, *ends_s]])
        for index, ends_s in enumerate(durations_s.cumsum(axis=1).round(2).tolist())
    ]
    return design_tasks(songs)


def wait_until_serving(process: subprocess.Popen, port: int) -> None:
    """Return when `process` answers HTTP on `port`, or raise `RuntimeError` if it exits."""
    while process.poll() is None:
        connection = HTTPConnection("127.0.0.1", port)
        try:
            connection.request("GET", "/")
            connection.getresponse().read()
            return
        except ConnectionRefusedError:
            time.sleep(POLL_INTERVAL_S)
        finally:
            connection.close()
    raise RuntimeError(f"the server exited with status {process.returncode}")


def measure_server(server_argv: Sequence[object], states: list[SessionState]) -> Cost:
    """Return the time for all sessions to answer concurrently, and the server's memory."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def submit_answers(state: SessionState) -> None:
        connection = HTTPConnection("127.0.0.1", port)
        headers = {"Authorization": f"Bearer {state['token']}", "Content-Type": "application/json"}
        for _ in range(ANSWERS_PER_LISTENER):
            body = json.dumps({"clip": state["clip"], "time_s": 5})
            connection.request("POST", "/api/answer", body.encode(), headers)
            response = connection.getresponse()
            assert response.status == 200, response.read()
            state = json.load(response)

    with subprocess.Popen(
        [*map(str, server_argv), "--port", str(port)], stderr=subprocess.DEVNULL
    ) as process:
        try:
            wait_until_serving(process, port)
            with ThreadPoolExecutor(len(states)) as pool:
                seconds = measure_call(lambda: list(pool.map(submit_answers, states))).seconds
            return Cost(seconds, psutil.Process(process.pid).memory_info().rss / 2**20)
        finally:
            process.kill()


def benchmark_server(directory: Path, listener_count: int) -> dict[str, Any]:
    """Compare `musfa crowd serve` with the baseline server, on a new study in `directory`."""
    study = Study.create_empty(directory)
    study.merge_data(plan := design_synthetic_plan(10))
    write_clip_audio(directory, StudyData([], plan.clips))  # writes only the practice clip
    (directory / CONSENT_FILE_NAME).write_text(DEFAULT_CONSENT_TEXT)
    sessions = SessionService(study, "", sessions_per_hour=listener_count)
    links = [
        LinkParameters(platform="web", worker=str(index), session="1")
        for index in range(listener_count)
    ]
    for link in links:
        sessions.open_session(link, consent=True, address="127.0.0.1")
    study.connection.execute("UPDATE listeners SET screening = 'passed', practised = 1")
    states = [sessions.open_session(link, consent=True, address="127.0.0.1") for link in links]
    measured = measure_server([MUSFA, "crowd", "serve", directory], states)
    baseline_argv = [sys.executable, "-c", BASELINE_SERVER_SCRIPT, directory / "baseline.sqlite"]
    baseline = measure_server(baseline_argv, states)
    answers_per_s = ANSWERS_PER_LISTENER * listener_count / measured.seconds
    return compare_costs(measured, baseline, 1) | {"answers_per_s": answers_per_s}


def run_benchmarks(work_directory: Path) -> dict[str, dict]:
    """Run all crowd benchmarks in `work_directory`, and return their results by name."""
    results = {
        f"crowd_serve_{count}_listeners": benchmark_server(work_directory / f"site{count}", count)
        for count in (10, 100)
    }
    for name, song_count in (("small", 10), ("large", 250)):
        path, directory = work_directory / f"{name}.csv", work_directory / f"ingested-{name}"
        simulated = simulate_assignments(design_synthetic_plan(song_count), 20)
        write_batch_csv(simulated, StudySettings(), path)
        results[f"crowd_ingest_{name}"] = compare_costs(
            measure_command([MUSFA, "crowd", "ingest", path, "--out", directory]),
            measure_command(
                [sys.executable, "-c", BASELINE_INGEST_SCRIPT, path, path.with_suffix(".db")]
            ),
        )
    for name, song_count, listeners_per_clip, options in (
        ("small", 10, 20, ["--no-mlflow", "--figures", 0]),
        ("million", 1000, 48, []),
    ):
        study = Study.create_empty(directory := work_directory / name)
        plan = design_synthetic_plan(song_count)
        answer_count = study.merge_data(simulate_study(plan, listeners_per_clip)).new
        measured = measure_command([MUSFA, "crowd", "analyze", directory, "--json", *options])
        baseline = measure_command(
            [sys.executable, "-c", BASELINE_ANALYSIS_SCRIPT, directory / DATABASE_NAME]
        )
        results[f"crowd_analyze_{name}"] = compare_costs(measured, baseline) | {
            "answers": answer_count
        }
    ratio = min(BUDGET_S / measured.seconds, BUDGET_MB / measured.peak_mb)
    results["crowd_analyze_million_budget"] = {"ratio": ratio, "required": 1, **measured._asdict()}
    return results
