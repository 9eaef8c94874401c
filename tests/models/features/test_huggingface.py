"""Encoders are compared with the `hidden_states` of `transformers`. No test uses the network."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

from models.features import base, huggingface
from models.features.base import ExtractorError
from models.features.extract import compute_features
from models.features.registry import load_extractor
from tests.models.features.builders import build_encoder_spec, write_encoder
from tests.models.features.download_encoders import MODEL_IDS

RATE_HZ = 16000


def build_samples(duration_s):
    times_s = np.arange(round(duration_s * RATE_HZ)) / RATE_HZ
    noise = np.random.default_rng(0).standard_normal(len(times_s))
    return np.float32(0.3 * np.sin(2e3 * times_s**1.2) + 0.05 * noise * np.sin(3 * times_s))


def compute_hidden_states(directory, samples):
    model = transformers.AutoModel.from_pretrained(directory)
    preprocessor = transformers.AutoFeatureExtractor.from_pretrained(directory)
    inputs = preprocessor(samples, sampling_rate=RATE_HZ, return_tensors="pt")
    encoder = model.encoder if model.config.model_type == "whisper" else model
    with torch.inference_mode():
        outputs = encoder(**inputs, output_hidden_states=True)
    return [state[0].numpy() for state in (*outputs.hidden_states[:-1], outputs.last_hidden_state)]


def assert_close(frames, expected):
    np.testing.assert_allclose(frames, expected, rtol=2e-3, atol=2e-3)


@pytest.fixture(scope="module")
def saved_whisper(tmp_path_factory):
    return write_encoder(tmp_path_factory.mktemp("whisper"), "whisper")


@pytest.fixture
def whisper(saved_whisper, tmp_path):
    return shutil.copytree(saved_whisper, tmp_path / "whisper")


def edit_config(directory, **values):
    path = directory / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | values))


@pytest.mark.parametrize("layers", [(3,), (2,), (1, 3)])
def test_whisper_in_second_window_equals_hidden_states(whisper, layers):
    spec = build_encoder_spec(f"hf/{whisper}:{'+'.join(map(str, layers))}")
    samples = build_samples(61.03)
    frames, start_s, duration_s = compute_features(samples, RATE_HZ, spec)
    assert (frames.shape, frames.dtype) == ((3052, 16 * len(layers)), np.float16)
    assert (start_s, spec.hop_s, duration_s) == (0, 0.02, 61.03)
    states = compute_hidden_states(whisper, samples[30 * RATE_HZ : 60 * RATE_HZ])
    assert_close(frames[1500:3000], np.hstack([states[layer] for layer in layers]))


def test_whisper_with_short_recording_equals_encoder_with_as_few_positions(whisper, tmp_path):
    samples = build_samples(2)
    frames = compute_features(samples, RATE_HZ, build_encoder_spec(f"hf/{whisper}")).frames
    weights = safetensors.torch.load_file(whisper / "model.safetensors")
    short = shutil.copytree(whisper, tmp_path / "short")
    weights["encoder.embed_positions.weight"] = weights["encoder.embed_positions.weight"][:100]
    safetensors.torch.save_file(weights, short / "model.safetensors")
    edit_config(short, max_source_positions=100)
    transformers.WhisperFeatureExtractor(chunk_length=2).save_pretrained(short)
    assert_close(frames, compute_hidden_states(short, samples)[3])


@pytest.mark.parametrize(
    ("model_type", "options", "layer"),
    [
        ("wav2vec2", {"do_stable_layer_norm": True}, 2),
        ("wav2vec2", {"do_stable_layer_norm": True}, 3),
        *((model_type, {}, 2) for model_type in huggingface.WAVEFORM_MODEL_TYPES),
    ],
)
def test_waveform_model_in_second_window_equals_hidden_states(tmp_path, model_type, options, layer):
    spec = build_encoder_spec(f"hf/{write_encoder(tmp_path, model_type, **options)}:{layer}:1s")
    samples = build_samples(2.5)
    frames, start_s, _ = compute_features(samples, RATE_HZ, spec)
    assert (len(frames), start_s) == (125, 0.0125)  # a frame covers 25 ms
    expected = compute_hidden_states(tmp_path, samples[RATE_HZ : 2 * RATE_HZ + 80])[layer]
    assert_close(frames[50:100], expected)


@pytest.mark.parametrize("model_id", MODEL_IDS)
def test_pretrained_model_equals_hidden_states_and_records_its_commit(model_id):
    try:
        directory = huggingface.fetch_model(model_id)
    except ExtractorError:
        pytest.skip("run `python -m tests.models.features.download_encoders`")
    is_whisper = "whisper" in model_id
    spec = build_encoder_spec(f"hf/{model_id}:2+4")
    assert len(spec.revision) == 40 and spec == build_encoder_spec(
        f"hf/{model_id}@{spec.revision}:4+2"
    )
    samples = build_samples(30 if is_whisper else 1)
    states = compute_hidden_states(directory, np.pad(samples, (0, 0 if is_whisper else 80)))
    assert_close(compute_features(samples, RATE_HZ, spec).frames, np.hstack([states[2], states[4]]))


def test_encoder_in_batches_equals_single_windows(whisper, monkeypatch):
    extractor, samples = load_extractor(build_encoder_spec(f"hf/{whisper}:1s")), build_samples(5.5)
    expected, shapes = extractor.compute_frames(samples), []

    class Batched(base.WindowedEncoder):
        def encode_windows(self, windows):
            shapes.append(windows.shape)
            return extractor.encode_windows(windows)

    monkeypatch.setattr(base, "GPU_BATCH_WINDOWS", 3)
    assert_close(Batched(extractor.spec, "cuda").compute_frames(samples), expected)
    assert shapes == [(3, 16000), (2, 16000), (1, 8000)]


@pytest.mark.cuda
def test_encoder_on_cuda_is_close_to_cpu(whisper):
    spec, samples = build_encoder_spec(f"hf/{whisper}:1s"), build_samples(10.5)
    on_cpu, on_cuda = (
        compute_features(samples, RATE_HZ, spec, device=device).frames for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(on_cuda, on_cpu, atol=0.05)


@pytest.mark.parametrize("sample_count", [1, 321])
def test_encoder_with_few_samples_gives_one_frame_for_each_hop(whisper, sample_count):
    spec = build_encoder_spec(f"hf/{whisper}")
    frames = compute_features(build_samples(1)[:sample_count], RATE_HZ, spec).frames
    assert len(frames) == 1 + sample_count // 320


def test_load_extractor_with_code_in_repository_never_runs_it(whisper, tmp_path):
    (whisper / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    auto_map = {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"}
    kernels = dict.fromkeys(("attn_implementation", "_attn_implementation_internal"), "a/kernel")
    edit_config(whisper, auto_map=auto_map, **kernels)
    assert compute_features(build_samples(1), RATE_HZ, build_encoder_spec(f"hf/{whisper}"))
    edit_config(whisper, model_type="mert_model")
    with pytest.raises(ExtractorError, match=r"mert_model.*plug-in"):
        build_encoder_spec(f"hf/{whisper}")
    assert not (tmp_path / "ran").exists()


def test_load_extractor_with_only_pickled_weights_names_safetensors(whisper):
    (whisper / "model.safetensors").rename(whisper / "pytorch_model.bin")
    with pytest.raises(ExtractorError, match=r"has no model\.safetensors"):
        load_extractor(build_encoder_spec(f"hf/{whisper}"))


def test_load_extractor_with_missing_weight_names_it(whisper):
    weights = safetensors.torch.load_file(whisper / "model.safetensors")
    del weights["encoder.conv1.bias"]
    safetensors.torch.save_file(weights, whisper / "model.safetensors")
    with pytest.raises(ExtractorError, match=r"lacks the weights encoder\.conv1\.bias"):
        load_extractor(build_encoder_spec(f"hf/{whisper}"))


def test_load_extractor_after_local_files_change_rejects_earlier_spec(whisper):
    spec = build_encoder_spec(f"hf/{whisper}")
    edit_config(whisper, activation_function="relu")
    current = build_encoder_spec(f"hf/{whisper}")
    assert current != spec == replace(current, revision=spec.revision)
    with pytest.raises(ExtractorError, match=f"not those of revision {spec.revision}"):
        load_extractor(spec)


@pytest.mark.parametrize(
    ("options", "message"), [(":4", "layers 1 to 3"), (":0", "layers 1 to 3"), (":31s", "30 s at")]
)
def test_build_spec_with_option_out_of_range_names_limit(whisper, options, message):
    with pytest.raises(ExtractorError, match=message):
        build_encoder_spec(f"hf/{whisper}{options}")


def test_build_spec_offline_with_uncached_model_says_how_to_download():
    with pytest.raises(ExtractorError, match="hf download musfa-tests/absent"):
        build_encoder_spec("hf/musfa-tests/absent")


def test_build_spec_without_transformers_names_extra(monkeypatch):
    monkeypatch.setattr(huggingface, "find_spec", lambda name: None)
    with pytest.raises(ExtractorError, match=r"pip install .*\[encoders\]"):
        build_encoder_spec("hf/openai/whisper-tiny")
