"""Result files, and scores from stored predictions."""

import json
from dataclasses import replace

import pandas as pd
import pytest
import torch

from data_adapters.errors import InputError
from models.metrics import METRICS
from orchestrator.common.storage import Location
from orchestrator.runs.execution import execute_run
from orchestrator.runs.results import load_result, read_result
from tests.golden.cases import FIXTURES
from tests.orchestrator.runs.conftest import increment_version

CPU = torch.device("cpu")


def test_load_result_without_stored_scores_recomputes_equal_scores(plan_by_system):
    run = plan_by_system()["adam"]
    execute_run(run, CPU)
    expected, stored = load_result(run), run.result_file.read_json()
    for role in ("test", "validation"):
        stored[role] = {key: {"CF1": scores["CF1"]} for key, scores in stored[role].items()}
    run.result_file.write_json(stored)
    actual = load_result(run)
    pd.testing.assert_frame_equal(actual.test.scores, expected.test.scores, check_exact=True)
    pd.testing.assert_frame_equal(actual.validation.scores, expected.validation.scores)


def test_load_result_with_incremented_metric_serves_no_stored_score(plan_by_system, monkeypatch):
    run = plan_by_system()["adam"]
    execute_run(run, CPU)
    for value in (0.125, 0.25):  # the second value must not come from the cache of the first
        monkeypatch.setitem(METRICS, "CF1", lambda reference, estimate, value=value: value)
        increment_version(monkeypatch, "metrics/CF1")
        assert set(load_result(run).test.scores["CF1"]) == {value}

    # This result combines new test scores with validation scores of the first version.
    retested = replace(run, test=run.test[:1], test_id="other")
    execute_run(retested, CPU)
    assert set(load_result(retested).validation.scores["CF1"]) == {0.25}
    stored = read_result(retested.result_file)
    assert stored.test.metric_versions["CF1"] == stored.validation.metric_versions["CF1"] + 2


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("finished/runs/*/result-*.json")))
def test_read_result_of_first_release_returns_all_scores_and_sections(path):
    stored, result = json.loads(path.read_text()), read_result(Location.parse(path))
    for role, sections_key in [("test", "sections"), ("validation", "validation_sections")]:
        evaluation = getattr(result, role)
        assert evaluation.scores.to_dict("index") == stored[role]
        assert set(evaluation.metric_versions.values()) == {1}
        sections = {
            key: list(map(list, annotation.sections))
            for key, annotation in evaluation.predictions.items()
        }
        assert sections == stored[sections_key]
    assert (result.best_epoch, result.setting) == (stored["best_epoch"], stored["setting"])


def test_read_result_with_newer_format_raises_input_error(tmp_path):
    (file := Location.parse(tmp_path / "result.json")).write_json({"format_version": 2})
    with pytest.raises(InputError, match="format version 2: upgrade"):
        read_result(file)
