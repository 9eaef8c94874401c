"""Status messages on stderr."""

import time

from data_adapters.common.progress import LOG_INTERVAL_S, console, format_duration


def print_message(text: str) -> None:
    """Print `text` on stderr, above any progress bar."""
    console.print(text)


class WaitReporter:
    """Prints which resources are awaited and for how long, once per `LOG_INTERVAL_S`."""

    def __init__(self) -> None:
        self.end_wait()

    def end_wait(self) -> None:
        """End the current wait."""
        self._start_s: float | None = None
        self._next_report_s = 0.0

    def report_wait(self, resources: str, is_confirmed: bool = True) -> None:
        """Start or continue a wait for `resources`.

        Without `is_confirmed`, the autoscaler has not answered yet, and a short wait is silent.
        """
        now_s = time.monotonic()
        self._start_s = self._start_s or now_s
        if not is_confirmed and now_s - self._start_s < LOG_INTERVAL_S:
            return
        if now_s >= self._next_report_s:
            self._next_report_s = now_s + LOG_INTERVAL_S
            elapsed = format_duration(now_s - self._start_s)
            print_message(f"Waiting for nodes with {resources}: {elapsed} so far")
