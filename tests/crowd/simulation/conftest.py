import pytest

from crowd.design.tasks import design_tasks


@pytest.fixture(scope="module")
def plan(make_synthetic_songs):
    return design_tasks(make_synthetic_songs(10))
