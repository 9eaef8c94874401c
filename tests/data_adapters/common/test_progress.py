import io
from types import SimpleNamespace

from rich.console import Console

from data_adapters.common import progress


def test_iterate_with_progress_without_terminal_logs_fraction_and_remaining_time(monkeypatch):
    clock = SimpleNamespace(now_s=0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now_s))
    output = io.StringIO()
    monkeypatch.setattr(progress, "console", Console(file=output, force_terminal=False))
    items = []
    for item in progress.iterate_with_progress("abcd", "Scoring"):
        items.append(item)
        clock.now_s += 10
    assert items == list("abcd")
    lines = output.getvalue().strip().splitlines()
    assert lines == ["Scoring: 50% 0:00:20 left", "Scoring: 100% 0:00:00 left"]
