"""Features, losses, predictions, metrics and defaults change only together with a version."""

import copy

import pytest
import torch
import torch.nn.functional as F

from models.networks.registry import NETWORKS
from models.versions import VERSIONS
from tests.golden.cases import (
    CASES,
    RECORD_COMMAND,
    describe_unversioned_change,
    is_record_current,
    read_recorded_cases,
)
from tests.golden.record import update_record


def assert_matches_record(name, record, directory):
    actual = CASES[name].compute(directory)
    if message := describe_unversioned_change(name, actual, record):
        pytest.fail(message, pytrace=False)
    if not is_record_current(name, actual, record):
        pytest.fail(f"{name} has a new version or key: run `{RECORD_COMMAND}`", pytrace=False)


@pytest.mark.parametrize("name", CASES)
def test_case_with_fixed_input_matches_recorded_values(name, tmp_path):
    if name.startswith("loss/whole_song") and not torch.backends.mkl.is_available():
        pytest.skip("nn.Dropout draws its masks from MKL where the values were recorded")
    assert_matches_record(name, read_recorded_cases().get(name), tmp_path)


def test_cases_without_defaults_cover_every_version_and_network():
    computed = [case for name, case in CASES.items() if not name.startswith("defaults/")]
    covered = {component for case in computed for component in case.components}
    assert covered >= VERSIONS.keys() | {f"networks/{name}" for name in NETWORKS}


def test_loss_changed_by_a_thousandth_fails_until_incremented_and_recorded(tmp_path, monkeypatch):
    name, loss = "loss/cnn/chroma/songs", F.binary_cross_entropy_with_logits
    record = read_recorded_cases()[name]
    monkeypatch.setattr(F, loss.__name__, lambda *args, **kwargs: 1.001 * loss(*args, **kwargs))
    instruction = "increment the version of networks/cnn or training in models/versions.py"
    with pytest.raises(pytest.fail.Exception, match=instruction):
        assert_matches_record(name, record, tmp_path)
    with pytest.raises(SystemExit, match=instruction):
        update_record(name, record)

    monkeypatch.setitem(VERSIONS, "networks/cnn", VERSIONS["networks/cnn"] + 1)
    with pytest.raises(pytest.fail.Exception, match="has a new version"):
        assert_matches_record(name, record, tmp_path)
    assert_matches_record(name, update_record(name, record), tmp_path)


def test_nested_default_when_changed_needs_a_version_but_not_when_new(tmp_path):
    name = "defaults/networks/spectnt"
    current = read_recorded_cases()[name]
    previous = copy.deepcopy(current)
    previous["values"]["front_end.harmonics"] += 1
    with pytest.raises(pytest.fail.Exception, match=r"(?s)without a new version.*harmonics"):
        assert_matches_record(name, previous, tmp_path)

    del previous["values"]["front_end.harmonics"]
    assert update_record(name, previous) == current
