"""The runs of the fixture grid."""

import pytest

from models.versions import VERSIONS
from tests.golden.cases import FIXTURES
from tests.golden.inputs import write_corpus
from tests.golden.internals import plan_runs


@pytest.fixture
def plan_by_system(tmp_path):
    """Return a function from config overrides to the runs of the fixture grid, by system."""
    data_root = write_corpus(tmp_path / "data")

    def plan_with_overrides(*overrides):
        runs = plan_runs(FIXTURES / "grid.yaml", data_root, tmp_path / "out", *overrides)
        return {name.split(" / ")[1]: run for name, run in runs.items()}

    return plan_with_overrides


def increment_version(monkeypatch, component):
    monkeypatch.setitem(VERSIONS, component, VERSIONS[component] + 1)
