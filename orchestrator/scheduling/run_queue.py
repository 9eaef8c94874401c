"""The queue from which worker groups lease runs. It runs as a Ray actor, so it imports little."""

from collections import Counter, deque
from typing import Any

WAIT, STOP = "wait", "stop"  # returned by `lease_run` in place of a run id
MAX_CRASHES = 3


class RunQueue:
    """Assigns run ids to worker groups, and records each run's progress and outcome.

    Attributes:
        active_steps: By run id, the last reported training step of each leased run.
        outcomes: By run id, the failure message of each ended run, or None if it succeeded.
    """

    def __init__(self) -> None:
        self.active_steps: dict[str, int] = {}
        self.outcomes: dict[str, str | None] = {}
        self._pending_ids: deque[str] = deque()
        self._batch_refs: dict[str, list[Any]] = {}  # by run id
        self._leases: dict[str, list[str]] = {}  # by group name, all run ids that it leased
        self._crash_counts: Counter[tuple[str, int]] = Counter()  # by run id and checkpoint step
        self._placement_groups: dict[str, Any] = {}  # by group name
        self._controllers: dict[str, Any] = {}  # by group name
        self._is_closed = False

    def submit_runs(self, run_ids: list[str], batch_ref: list[Any]) -> None:
        """Append `run_ids` to the queue.

        Args:
            run_ids: The runs, in the order in which they are leased.
            batch_ref: A Ray object reference to a dict of the runs by id. It is wrapped in a
                list, so that Ray does not deserialize the runs in this actor.
        """
        self._pending_ids.extend(run_ids)
        self._batch_refs |= dict.fromkeys(run_ids, batch_ref)

    def close(self) -> None:
        """Declare that no more runs will be submitted, so that idle groups can exit."""
        self._is_closed = True

    def register_group(self, group_name: str, placement_group: Any) -> None:
        """Record the Ray placement group that holds a worker group's resources."""
        self._placement_groups[group_name] = placement_group

    def get_placement_group(self, group_name: str) -> Any:
        """Return a worker group's placement group, or None if it has not registered."""
        return self._placement_groups.get(group_name)

    def register_controller(self, group_name: str, controller: Any) -> None:
        """Record the handle of the Ray Train actor that controls a worker group."""
        self._controllers[group_name] = controller

    def pop_controller(self, group_name: str) -> Any:
        """Remove and return a worker group's controller, or None if none is registered."""
        return self._controllers.pop(group_name, None)

    def lease_run(self, group_name: str, lease_index: int) -> tuple[str, list[Any]]:
        """Return a run id and its `batch_ref`, or `WAIT` or `STOP` and an empty list.

        All workers of a group receive the same run for the same `lease_index`, which is the
        number of runs that the calling worker has executed.
        """
        leases = self._leases.setdefault(group_name, [])
        if lease_index == len(leases):
            if self._pending_ids:
                leases.append(self._pending_ids.popleft())
                self.active_steps[leases[-1]] = 0
            elif self._is_closed:
                leases.append(STOP)
            else:
                return WAIT, []
        return leases[lease_index], self._batch_refs.get(leases[lease_index], [])

    def report_progress(self, run_id: str, step: int) -> None:
        """Record the training step of a leased run."""
        if run_id in self.active_steps:
            self.active_steps[run_id] = step

    def report_outcome(self, run_id: str, failure: str | None) -> None:
        """End a run with the message `failure`, or None for success. The first report counts."""
        self.active_steps.pop(run_id, None)
        self.outcomes.setdefault(run_id, failure)

    def get_leased_runs(self, group_name: str) -> list[str] | None:
        """Return the id of a group's unfinished run, if any, or None if it never started."""
        leases = self._leases.get(group_name)
        return leases and [run_id for run_id in leases[-1:] if run_id in self.active_steps]

    def report_crash(self, run_id: str, checkpoint_step: int, cause: str) -> None:
        """Requeue a run whose group died, or fail it after `MAX_CRASHES` at one checkpoint."""
        self._crash_counts[run_id, checkpoint_step] += 1
        if self._crash_counts[run_id, checkpoint_step] >= MAX_CRASHES:
            self.report_outcome(run_id, f"its worker died {MAX_CRASHES} times: {cause}")
        else:
            self.requeue_run(run_id)

    def requeue_run(self, run_id: str) -> None:
        """Put a leased run at the front of the queue, without counting a crash."""
        del self.active_steps[run_id]
        self._pending_ids.appendleft(run_id)

    def get_status(self) -> tuple[dict[str, int], dict[str, str | None]]:
        """Return `active_steps` and `outcomes`."""
        return self.active_steps, self.outcomes
