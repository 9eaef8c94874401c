import os
from pathlib import Path

import pytest

from orchestrator.common.privacy import disable_telemetry

disable_telemetry()
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ.pop("MLFLOW_TRACKING_URI", None)
# Removed from the environment, where it changes the default config from `demo` to `paper`.
REAL_DATA_ROOT = os.environ.pop("MUSFA_DATA", None)


def pytest_runtest_setup(item):
    """Skip a test with the marker `cuda` if there is no CUDA device."""
    if item.get_closest_marker("cuda"):
        import torch  # slow to import, and many tests do not need it

        if not torch.cuda.is_available():
            pytest.skip("requires a CUDA device")


@pytest.fixture(scope="session")
def data_root():
    if not REAL_DATA_ROOT:
        pytest.skip("set MUSFA_DATA to the directory of the real corpora")
    return Path(REAL_DATA_ROOT)
