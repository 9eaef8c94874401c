"""The size limit of the local cache of S3 objects."""

import io
import os

import numpy as np
import pytest

from data_adapters.errors import InputError
from orchestrator.common.object_cache import get_cache_limit_bytes, get_scratch_directory
from tests.orchestrator.common.conftest import list_downloads


def test_fetch_local_path_over_cache_limit_evicts_least_recently_used(
    server, directory, monkeypatch
):
    monkeypatch.setenv("MUSFA_CACHE_GB", "2.5e-6")  # two files of 1,128 bytes
    files = [directory / f"{index}.npy" for index in range(3)]
    for index, file in enumerate(files):
        np.save(buffer := io.BytesIO(), np.full(1000, index, np.uint8))
        file.write(buffer.getvalue())
    first, second = files[0].fetch_local_path(), files[1].fetch_local_path()
    mapped = np.load(second, mmap_mode="r")
    for time_s, path in enumerate([first, second]):
        os.utime(path, (time_s, time_s))
    with files[0].create_lock():
        files[0].fetch_local_path()
        third = files[2].fetch_local_path()
        assert len(list(get_scratch_directory().glob(".*.lock"))) == 1
    assert (first.exists(), second.exists(), third.exists()) == (True, False, True)
    assert mapped.sum() == 1000 and len(list_downloads(server)) == 3
    assert np.load(files[1].fetch_local_path()).sum() == 1000
    assert first.exists() and third.exists()  # used too recently to be evicted


@pytest.mark.parametrize("value", ["0", "-1", "nan", "50GB"])
def test_get_cache_limit_with_invalid_value_raises(monkeypatch, value):
    monkeypatch.setenv("MUSFA_CACHE_GB", value)
    with pytest.raises(InputError, match=f"MUSFA_CACHE_GB={value}"):
        get_cache_limit_bytes()
