"""Studies written by commit 24f5efe open completely and give the results that it gave."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from fastapi.testclient import TestClient

from crowd.storage.study import Study
from crowd.web.server import create_app

FIXTURE_DIRECTORY = Path(__file__).parents[2] / "fixtures/crowd_v1"
# For the paper's consensus, that commit chose between duplicate marks by row order.
ORDER_DEPENDENT_KEY = re.compile(r"\b(musicians|others|paper|tuned)[._]")


def copy_study(name, directory):
    shutil.copy(FIXTURE_DIRECTORY / name / "study.sqlite", directory)
    return directory


def read_expected(name, file_name):
    return json.loads((FIXTURE_DIRECTORY / name / "expected" / file_name).read_text())


def flatten_analysis(analysis):
    for song in analysis["songs"].values():
        song["boundaries"] = {str(i): boundary for i, boundary in enumerate(song["boundaries"])}
    analysis["sources"] = " ".join(analysis["sources"])
    return pd.json_normalize(analysis).iloc[0].to_dict()


def test_status_of_v1_study_is_unchanged(run_crowd, tmp_path):
    status = run_crowd("status", copy_study("simulated", tmp_path), "--json")
    expected = read_expected("simulated", "status.json")
    assert {key: status[key] for key in expected} == expected
    assert status["progress"]["assignments"]["remaining"] == 0


def test_analyze_of_v1_study_is_unchanged(run_crowd, tmp_path):
    directory = copy_study("simulated", tmp_path)
    actual = run_crowd("analyze", directory, "--json", "--no-mlflow", "--figures", 0)
    actual = flatten_analysis(actual)
    for key, expected in flatten_analysis(read_expected("simulated", "analysis.json")).items():
        if ORDER_DEPENDENT_KEY.search(key):
            assert (actual[key] is None) == (expected is None), key
        else:
            assert actual[key] == pytest.approx(expected, abs=2e-6), key


def test_export_of_v1_study_writes_same_labels(run_crowd, tmp_path):
    run_crowd("export", copy_study("simulated", tmp_path), "--out", tmp_path / "labels")
    labels = {path.name: path.read_text() for path in tmp_path.glob("labels/*.lab")}
    assert labels == read_expected("simulated", "labels.json")


@pytest.mark.parametrize("name", ["simulated", "served"])
def test_export_of_v1_study_writes_same_answers(run_crowd, tmp_path, name):
    run_crowd("export", copy_study(name, tmp_path), "--answers", tmp_path / "answers.json")
    answers = json.loads((tmp_path / "answers.json").read_text())
    assert answers == read_expected(name, "answers.json")


def test_server_on_v1_study_resumes_every_session(tmp_path):
    (tmp_path / "clips").mkdir()
    (tmp_path / "clips/practice.mp3").touch()
    (tmp_path / "consent.txt").write_text("Consent")
    sessions = read_expected("served", "sessions.json")
    with TestClient(create_app(Study(copy_study("served", tmp_path)))) as client:
        states = [client.post("/api/visit", json={"link": s["link"]}).json() for s in sessions]
    assert [state["step"] for state in states] == ["done", "done", "task"]
    assert states == [session["state"] for session in sessions]
