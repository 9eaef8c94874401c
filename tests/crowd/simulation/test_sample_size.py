import pytest

from crowd.listeners import Crowd
from crowd.simulation.sample_size import report_sample_size, sweep_listener_counts
from crowd.storage.study import StudySettings


@pytest.fixture(scope="module")
def sweep_table(plan):
    return sweep_listener_counts(plan, StudySettings(), Crowd(), listener_counts=[1, 9, 12])


def test_report_sample_size_with_reachable_target_returns_smallest_count(
    plan, sweep_table, tmp_path
):
    summary, _ = report_sample_size(sweep_table, 0.74, tmp_path)
    assert summary["tried"]["1"]["f"] < 0.74 <= summary["tried"]["9"]["f"]
    assert summary["listeners_per_clip"] == 9
    assert summary["tried"]["9"]["cost_usd"] == pytest.approx(plan.task_count * 9 * 1.2 * 1.2)
    assert (tmp_path / "planner.png").read_bytes().startswith(b"\x89PNG")


def test_report_sample_size_with_unreachable_target_returns_none(sweep_table, tmp_path):
    summary, text = report_sample_size(sweep_table, 1, tmp_path)
    assert summary["listeners_per_clip"] is None
    assert "out of reach" in text and f"F {sweep_table['f'].max():.3f}" in text
