import pytest


@pytest.fixture
def injection_text():
    """A spreadsheet formula followed by an HTML script element."""
    return '=HYPERLINK("x") <script>alert(1)</script>'


@pytest.fixture
def answered_study(study, make_listener, injection_text):
    for name in "abc":
        make_listener(f"WORKER{name}").start_task().finish_task(feedback=injection_text)
    return study
