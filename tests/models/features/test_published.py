"""The duration that `data check` reads from a chroma file."""

import numpy as np
import pytest

from data_adapters.errors import InputError
from models.features.published import read_chroma_duration_s


def write_chroma(path, column_count):
    values = np.random.default_rng(0).random((200, column_count))
    np.savetxt(path, np.c_[0.05 * np.arange(200), values], delimiter=",")
    return path


def test_read_chroma_duration_returns_last_time(tmp_path):
    assert read_chroma_duration_s(write_chroma(tmp_path / "a.csv", 24)) == pytest.approx(9.95)


def test_read_chroma_duration_with_extra_last_column_raises(tmp_path):
    with pytest.raises(InputError, match="times must increase"):
        read_chroma_duration_s(write_chroma(tmp_path / "a.csv", 25))
