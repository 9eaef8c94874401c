"""Retries of a run after worker failures."""

from orchestrator.scheduling.run_queue import STOP, WAIT, RunQueue


def test_run_queue_with_worker_failures_fails_run_after_three_at_one_checkpoint():
    queue = RunQueue()
    queue.submit_runs(["run"], [])
    for group, saved_step in enumerate([0, 0, 500, 500, 500]):
        assert queue.lease_run(str(group), 0)[0] == queue.lease_run(str(group), 0)[0] == "run"
        assert queue.lease_run("idle", 0)[0] == WAIT
        assert queue.get_leased_runs(str(group)) == ["run"] and not queue.outcomes
        queue.report_crash("run", saved_step, "no memory")
    assert "no memory" in queue.outcomes["run"]
    queue.close()
    assert queue.lease_run("idle", 0)[0] == STOP
