"""Progress display on stderr: a live bar on a terminal, and periodic log lines otherwise."""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

LOG_INTERVAL_S = 15

# Print messages through this console too, so that they appear above a live bar.
console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


def format_duration(duration_s: float) -> str:
    """Format a duration in seconds as `H:MM:SS`."""
    return str(timedelta(seconds=round(duration_s)))


class ProgressBar:
    """The progress of one task. `show_progress` creates it.

    Attributes:
        title: The name of the task.
        total: The total amount of work, in any unit. It may be changed between updates.
        completed: The amount of work done, in the unit of `total`.
    """

    def __init__(self, display: Progress, title: str, total: float) -> None:
        self.title, self.total, self.completed = title, total, 0.0
        self._display = display
        self._task_id = display.add_task(title, total=total, detail="")
        # Time and amount of the first nonzero update, so that the rate excludes start-up time.
        self._first_update: tuple[float, float] | None = None
        self._last_log_s = self._start_s = time.monotonic()

    @property
    def elapsed_s(self) -> float:
        """The seconds since the bar was created."""
        return time.monotonic() - self._start_s

    def advance(self, amount: float) -> None:
        """Add `amount` to the completed work."""
        self.update(self.completed + amount)

    def update(self, completed: float, detail: str = "") -> None:
        """Set the completed work, and show `detail` with an estimate of the remaining time."""
        now_s, self.completed = time.monotonic(), completed
        if self._first_update is None and completed:
            self._first_update = now_s, completed
        if self._first_update and completed > self._first_update[1]:
            first_s, first_completed = self._first_update
            seconds_per_unit = (now_s - first_s) / (completed - first_completed)
            remaining_s = seconds_per_unit * (self.total - completed)
            detail = f"{detail}, {format_duration(remaining_s)} left".lstrip(", ")
        self._display.update(self._task_id, completed=completed, total=self.total, detail=detail)
        if not console.is_terminal and now_s - self._last_log_s > LOG_INTERVAL_S:
            self._last_log_s = now_s
            console.print(f"{self.title}: {completed / (self.total or 1):.0%} {detail}")


@contextmanager
def show_progress(title: str, total: float) -> Iterator[ProgressBar]:
    """Display a progress bar named `title` for `total` units of work within a block."""
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[detail]}", markup=False),
    )
    disable = not console.is_terminal
    with Progress(*columns, console=console, disable=disable, refresh_per_second=2) as display:
        yield ProgressBar(display, title, total)


def iterate_with_progress[T](items: Collection[T], title: str) -> Iterator[T]:
    """Yield each of `items`, and advance a progress bar named `title` after each."""
    with show_progress(title, len(items)) as progress_bar:
        for item in items:
            yield item
            progress_bar.advance(1)
