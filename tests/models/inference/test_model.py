import numpy as np
import pytest
import torch

from data_adapters.errors import InputError
from models.features.spec import Features
from models.inference.model import Model
from tests.models.builders import build_small_spectnt


@pytest.fixture
def model():
    return Model("spectnt", build_small_spectnt("mel"), 12.0, {"threshold": 0.0}, (0.5, 0.1))


def test_load_with_calibrated_model_returns_same_estimate(model, tmp_path):
    (path := tmp_path / "model.safetensors").write_bytes(model.to_bytes())
    features = Features(np.random.default_rng(0).random((900, 80)).astype(np.float16), 0.0, 41.8)
    assert Model.load(path).predict(features)[1] == model.predict(features)[1]


def test_load_with_newer_format_version_raises_input_error(model, tmp_path):
    content = model.to_bytes().replace(b'format_version\\": 1', b'format_version\\": 9')
    (path := tmp_path / "model.safetensors").write_bytes(content)
    with pytest.raises(InputError, match="newer musfa"):
        Model.load(path)


def test_load_with_pickle_file_raises_input_error(tmp_path):
    torch.save({}, path := tmp_path / "model.safetensors")
    with pytest.raises(InputError, match="not a musfa model"):
        Model.load(path)
