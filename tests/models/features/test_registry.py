"""The plug-in of docs/features.md, extracted from the page and found by its entry point."""

import re
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

from models.features import registry
from models.features.base import Extractor, ExtractorError
from models.features.extract import compute_features
from models.features.spec import SPECS, FeatureSpec, combine_specs
from orchestrator.config.identity import describe_features
from orchestrator.config.source_hash import hash_source
from tests.models.features.builders import build_encoder_spec

DOCS_PAGE = Path(__file__).parents[3] / "docs/features.md"
SAMPLES = np.random.default_rng(0).uniform(-0.5, 0.5, 36000).astype(np.float32)
CUSTOM_CODE = """
from transformers import HubertConfig, HubertModel
class CustomConfig(HubertConfig):
    model_type = "custom"
class CustomModel(HubertModel):
    config_class = CustomConfig
"""


@pytest.fixture
def plug_in(tmp_path, monkeypatch):
    """Write the example's module and its package metadata to a directory on `sys.path`."""
    files = dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", DOCS_PAGE.read_text(), re.DOTALL))
    [(group, entries)] = tomllib.loads(files["pyproject.toml"])["project"]["entry-points"].items()
    (metadata := tmp_path / "my_mert-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: my-mert\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(f"[{group}]\nmert = {entries['mert']}\n")
    (tmp_path / "my_mert.py").write_text(files["my_mert.py"])
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path / "my_mert.py"
    sys.modules.pop("my_mert", None)
    registry.get_extractor_class.cache_clear()
    hash_source.cache_clear()


def write_stand_in(directory):
    sizes = {"intermediate_size": 8, "conv_dim": [4] * 7, "num_conv_pos_embeddings": 2}
    model = transformers.HubertModel(transformers.HubertConfig(num_hidden_layers=2, **sizes))
    model.config.auto_map = {"AutoConfig": "custom.CustomConfig", "AutoModel": "custom.CustomModel"}
    model.save_pretrained(directory)
    config_path = directory / "config.json"
    config_path.write_text(config_path.read_text().replace('"hubert"', '"custom"'))
    (directory / "custom.py").write_text(CUSTOM_CODE)
    transformers.Wav2Vec2FeatureExtractor(sampling_rate=24000).save_pretrained(directory)
    return model.eval()


def test_documented_plug_in_in_list_gives_hidden_states(plug_in, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # `transformers` prefers a directory to a model id
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path))
    model = write_stand_in(tmp_path / "m-a-p/MERT-v1-95M")
    spec = build_encoder_spec("mert:1:1s")
    frames = compute_features(SAMPLES, 24000, spec).frames
    window = torch.tensor(SAMPLES[None, :24080])
    with torch.inference_mode():
        outputs = model((window - window.mean()) / window.std(), output_hidden_states=True)
    assert frames.shape == (113, 768)
    np.testing.assert_allclose(frames[:75], outputs.hidden_states[1][0], atol=5e-3)
    listed = compute_features(SAMPLES, 24000, combine_specs([SPECS["chroma"], spec]))
    assert listed.frames.shape == (9, 792)

    with pytest.raises(ExtractorError, match=r"returned the shape \(1, 75, 768\).*\(1, 50, 768\)"):
        compute_features(SAMPLES, 24000, replace(spec, hop_samples=480))


def test_describe_features_after_plug_in_is_edited_differs(plug_in):
    spec = combine_specs([SPECS["chroma"], build_encoder_spec("mert")])
    before = describe_features(spec)
    plug_in.write_text(plug_in.read_text().replace("overlap_samples = 80", "overlap_samples = 0"))
    hash_source.cache_clear()
    assert describe_features(spec) != before


def test_load_extractor_with_module_path_as_kind_imports_nothing():
    with pytest.raises(ExtractorError, match="no feature extractor 'this:s'"):
        registry.load_extractor(FeatureSpec("this:s", 16000, 1, 1, 1))
    assert "this" not in sys.modules


class Faulty(Extractor):
    def compute_frames(self, samples):
        return np.full((2 * len(samples) // 240, 2) if self.spec.source else (150, 2), np.nan)


@pytest.mark.parametrize(("source", "message"), [("", "holds NaN"), ("x", r"implies \(150, 2\)")])
def test_compute_features_with_faulty_extractor_blames_extractor(monkeypatch, source, message):
    monkeypatch.setattr(registry, "get_extractor_class", lambda kind: Faulty)
    with pytest.raises(ExtractorError, match=message):
        compute_features(SAMPLES, 24000, FeatureSpec("faulty", 24000, 240, 240, 2, source=source))
