"""Selection of a session's task, within the planned number of assignments."""

import time
from collections import Counter
from typing import Literal, NamedTuple

from crowd.analysis.progress import find_finished_assignments
from crowd.records import SESSION_TIMEOUT_S
from crowd.storage.study import Study

_TASK_COUNTS_SQL = """
    SELECT task,
        (SELECT count(*) FROM visits WHERE task = tasks.task AND done),
        (SELECT count(*) FROM visits WHERE task = tasks.task AND NOT done AND active_at > :since),
        EXISTS (SELECT 1 FROM visits WHERE listener = :listener AND task = tasks.task)
    FROM (SELECT DISTINCT task, batch FROM clips WHERE task IS NOT NULL) AS tasks
    WHERE coalesce(batch = :batch, 1)
"""


class Allocation(NamedTuple):
    """A task, or the reason why there is none.

    Attributes:
        task: The task's number, or None.
        reason: "finished" if all planned assignments are finished, "reserved" if active sessions
            hold those that the listener could do, or "repeated" if the listener has had their
            tasks. None if there is a task.
    """

    task: int | None = None
    reason: Literal["finished", "reserved", "repeated"] | None = None


class TaskAllocator:
    """Selects tasks so that finished and active assignments do not exceed the plan."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self._data_version: int | None = None
        self._imported_counts: Counter[int] = Counter()

    def select_task(self, listener_id: int | None, batch: str | None) -> Allocation:
        """Return the available task with the fewest finished and active assignments.

        Args:
            listener_id: The listener, or None for one who has not given consent yet.
            batch: The batch from which to select, or None for any batch.
        """
        self._refresh_imported_counts()
        planned_count = self.study.settings.listeners_per_clip
        since = time.time() - SESSION_TIMEOUT_S
        rows = self.study.connection.execute(
            _TASK_COUNTS_SQL, {"batch": batch, "listener": listener_id, "since": since}
        )
        has_unfinished_task, candidates = False, []
        for task, done_count, active_count, is_repeated in rows:
            finished_count = done_count + self._imported_counts[task]
            if finished_count < planned_count:
                has_unfinished_task = True
                if not is_repeated:
                    candidates.append((finished_count + active_count, task))
        if not candidates:
            return Allocation(reason="repeated" if has_unfinished_task else "finished")
        assigned_count, task = min(candidates)
        return Allocation(task) if assigned_count < planned_count else Allocation(reason="reserved")

    def _refresh_imported_counts(self) -> None:
        """Count each task's finished assignments that have no session, such as ingested ones.

        This reads all answers, so it runs only after another connection has written.
        """
        connection = self.study.connection
        (data_version,) = connection.execute("PRAGMA data_version").fetchone()
        if data_version != self._data_version:
            counts = Counter(find_finished_assignments(self.study.read_snapshot())["task"])
            counts.subtract(
                task for (task,) in connection.execute("SELECT task FROM visits WHERE done")
            )
            self._data_version, self._imported_counts = data_version, counts
