"""The content of run.json."""

from importlib.metadata import version

import pytest
import torch

from models.versions import VERSIONS
from orchestrator.runs.execution import execute_run

CPU = torch.device("cpu")


def test_run_record_after_resume_lists_config_songs_and_both_environments(
    plan_by_system, monkeypatch
):
    def interrupt(step):
        if step > 8:
            raise KeyboardInterrupt

    run = plan_by_system()["adam"]
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            execute_run(run, CPU, interrupt)
    monkeypatch.setattr("platform.python_version", lambda: "9.9.9")
    execute_run(run, CPU)

    record = run.record_file.read_json()
    assert record["training_id"] == run.record_file.fetch_local_path().parent.name
    assert record["config"]["network"]["front_end"]["harmonics"] == 6
    assert record["identity"]["config"]["network.front_end.channels"] == [2]
    assert "network.front_end.harmonics" not in record["identity"]["config"]
    assert record["identity"]["versions"]["networks/cnn"] == VERSIONS["networks/cnn"]
    assert record["songs"]["train"] == [song.key for song in run.train]
    first, second = record["environments"]
    assert (first["first_step"], second["first_step"], second["python"]) == (0, 8, "9.9.9")
    assert first["libraries"]["torch"] == version("torch") and first["commit"]
