"""The driver's queue of MLflow updates, which are retried until the store accepts them."""

import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial

from data_adapters.errors import InputError
from orchestrator.common.hashing import compute_digest
from orchestrator.common.terminal import print_message
from orchestrator.runs.run import Run
from orchestrator.tracking import mlflow_store
from orchestrator.tracking.errors import (
    ErrorKind,
    classify_error,
    describe_failure,
    get_store_exceptions,
    skip_if_rejected,
)
from orchestrator.tracking.run_writer import RunWriter, Summary

RETRY_INTERVAL_S = 5
FLUSH_TIMEOUT_S = 300  # at the end of a command, for a store that is unreachable
PARTIAL_FLUSH_TIMEOUT_S = 30  # for a store that responds, but fails on some updates


class MlflowSync:
    """Queues updates for `writer`, so that training continues while MLflow is unavailable.

    A newer update of a run replaces the queued one.
    """

    def __init__(self, writer: RunWriter) -> None:
        self.writer = writer
        self._pending_updates: dict[str, Callable[[], None]] = {}
        self._trial_keys: dict[str, str] = {}  # by run id, the trial under which it is nested
        self._error: Exception | None = None  # of the last flush
        self._is_reachable = False  # whether the last flush could read the experiment
        self._last_failure_s = 0.0

    def enqueue_run(self, run: Run, has_ended: bool, failure: str | None = None) -> None:
        """Queue the logging of the new steps of `run`, and of its outcome if it has ended."""

        def write_run() -> None:
            parent_key = self._trial_keys.get(run.id, self.writer.parent_key)
            self.writer.write_training_run(run, parent_key, has_ended, failure)

        self._pending_updates[run.id] = write_run

    def enqueue_summary(self, summary: Summary) -> None:
        """Queue the logging of a table row or a sweep trial."""
        content = summary.training_run_ids or summary.metrics
        key = compute_digest(self.writer.parent_key, summary.name, content)
        for run_id in summary.training_run_ids:
            self._trial_keys.setdefault(run_id, key)
        self._pending_updates[key] = partial(self.writer.write_summary, key, summary)

    def enqueue_files(self, files: Mapping[str, bytes]) -> None:
        """Queue the upload of `files`, a mapping from name to content, to the parent run."""
        key = compute_digest(list(files))
        self._pending_updates[key] = partial(self.writer.write_parent_files, files)

    def describe_error(self) -> str:
        """Return why the last flush failed."""
        assert self._error
        return describe_failure(self._error, mlflow_store.describe_store(self.writer.out))

    def start_parent_run(self) -> None:
        """Create or resume the parent run, unless the store is unavailable.

        Raises:
            InputError: If the store denies access or rejects the experiment.
        """
        if not self._flush_once() and self._is_error_permanent():
            raise InputError(self.describe_error())
        if self._error:
            print_message(f"{self.describe_error()}; continuing.")

    def finish_parent_run(self, has_failed: bool, metric_columns: Iterable[str]) -> bool:
        """Send all updates and end the parent run, retrying until a timeout.

        Args:
            has_failed: Whether the parent run's status is FAILED instead of FINISHED.
            metric_columns: The metrics that the experiment's runs table shows.

        Returns:
            Whether the store received every update. If not, `describe_error` gives the cause.
        """
        start_s = last_unreachable_s = time.monotonic()
        is_end_queued = False
        while True:
            if self.flush(force=True):
                if is_end_queued:
                    return True
                end_run = partial(self.writer.end_parent_run, has_failed, metric_columns)
                self._pending_updates["end"], is_end_queued = end_run, True
                continue
            now_s = time.monotonic()
            last_unreachable_s = last_unreachable_s if self._is_reachable else now_s
            if (
                self._is_error_permanent()
                or now_s - start_s >= FLUSH_TIMEOUT_S
                or now_s - last_unreachable_s >= PARTIAL_FLUSH_TIMEOUT_S
            ):
                return False
            time.sleep(RETRY_INTERVAL_S)

    def abort_runs(self, status: str) -> None:
        """Set `status` on this command's unfinished runs, if the store responds."""
        with suppress(*get_store_exceptions()):
            self.writer.end_unfinished_runs(status)

    def flush(self, force: bool = False) -> bool:
        """Send the queued updates, and return whether none is left.

        Without `force`, nothing is sent within `RETRY_INTERVAL_S` of a failure.
        """
        previous_error = self._error
        since_failure_s = time.monotonic() - self._last_failure_s
        if previous_error and not force and since_failure_s < RETRY_INTERVAL_S:
            return False
        self._flush_once()
        previous_kind = previous_error and classify_error(previous_error)
        if self._error and classify_error(self._error) != previous_kind:
            print_message(f"{self.describe_error()}; continuing.")
        return not self._error

    def _flush_once(self) -> bool:
        """Try each queued update once. A failed one stays queued and blocks no other."""
        exceptions, must_load = get_store_exceptions(), not self.writer.is_loaded or self._error
        self._error, self._is_reachable = None, True
        try:
            if must_load:
                self.writer.load_experiment()
            for key, send_update in list(self._pending_updates.items()):
                try:
                    with skip_if_rejected("an update of a run"):
                        send_update()
                except exceptions as error:
                    self._error = error
                    # This raises in an outage, and finds a created run whose response was lost.
                    self.writer.load_experiment()
                else:
                    del self._pending_updates[key]
        except exceptions as error:
            self._error, self._is_reachable = error, False
        if self._error:
            self._last_failure_s = time.monotonic()
        return not self._error

    def _is_error_permanent(self) -> bool:
        return self._error is not None and classify_error(self._error) is not ErrorKind.UNAVAILABLE
