"""Pretrained encoders from the Hugging Face Hub or a local directory, run by `transformers`.

Only JSON and safetensors files are read, and only classes of `transformers` itself are created.
"""

import hashlib
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from models.features.base import ExtractorError, FeatureName, WindowedEncoder
from models.features.spec import DEFAULT_WINDOW_S, FeatureSpec

if TYPE_CHECKING:
    from torch import Tensor

CONFIG_FILES = ("config.json", "preprocessor_config.json")
WEIGHT_FILES = ("model.safetensors", "model.safetensors.index.json", "model-*.safetensors")
# These take a waveform, and have the structure of wav2vec 2.0.
WAVEFORM_MODEL_TYPES = ("wav2vec2", "hubert", "wavlm", "data2vec-audio", "unispeech-sat")
WHISPER_MEL_FRAMES = 2  # for each output frame
# With these keys, or a private one, a config.json can name code to download or a file to unpickle.
IGNORED_CONFIG_KEYS = (
    "attn_implementation",
    "auto_map",
    "experts_implementation",
    "quantization_config",
    "transformers_weights",
)


class HuggingFaceEncoder(WindowedEncoder):
    """The outputs of `spec.layers` of Whisper's encoder or of a wav2vec 2.0 model.

    Layer `k` is `hidden_states[k]` of `transformers`. No later layer is kept or run.
    """

    def __init__(self, spec: FeatureSpec, device: str) -> None:
        super().__init__(spec, device)
        directory = fetch_model(spec.source, spec.revision, with_weights=True)
        if _read_revision(spec.source, directory) != spec.revision:
            raise ExtractorError(
                f"{spec.name}: the files are not those of revision {spec.revision}, with which "
                "the model was trained. Restore them, or train the model again."
            )
        self._preprocessor, model = _load_model(spec, directory)
        config, encoder = model.config, model.encoder
        self._is_whisper = config.model_type == "whisper"
        self._last_layer = len(encoder.layers)
        encoder.layers = encoder.layers[: max(spec.layers)]
        self._model = (encoder if self._is_whisper else model).to(device)
        if not self._is_whisper:
            self.overlap_samples = sum(
                (kernel - stride) * math.prod(config.conv_stride[:index])
                for index, (kernel, stride) in enumerate(
                    zip(config.conv_kernel, config.conv_stride, strict=True)
                )
            )
            self.start_s = (spec.hop_samples + self.overlap_samples) / 2 / spec.rate_hz

    @classmethod
    def build_spec(cls, name: FeatureName) -> FeatureSpec:
        """Return the spec of `name`, from the model's JSON files. The default layer is the last.

        Raises:
            ExtractorError: The model is unavailable or unsupported, or an option is out of range.
        """
        source = name.source
        if _is_local(source):
            source = str(Path(source).expanduser().resolve())
        directory = fetch_model(source, name.revision or None, with_weights=False)
        try:
            config, preprocessor = (_read_json(directory / file) for file in CONFIG_FILES)
            rate_hz, max_window_s = preprocessor["sampling_rate"], math.inf
            if config["model_type"] == "whisper":
                width, layer_count = config["d_model"], config["encoder_layers"]
                hop_samples = WHISPER_MEL_FRAMES * preprocessor["hop_length"]
                max_window_s = config["max_source_positions"] * hop_samples / rate_hz
            elif config["model_type"] in WAVEFORM_MODEL_TYPES and not config.get("add_adapter"):
                width, layer_count = config["hidden_size"], config["num_hidden_layers"]
                hop_samples = math.prod(config["conv_stride"])
            else:
                raise ValueError(f"its model_type is {config['model_type']!r}")
        except (KeyError, TypeError, ValueError) as error:
            raise ExtractorError(
                f"hf/{source} is not a supported encoder ({error}). Use a model of the types "
                f"whisper, {', '.join(WAVEFORM_MODEL_TYPES)}, or write a plug-in extractor, which "
                "docs/features.md describes. Code in a model's repository is never run."
            ) from None
        layers = name.layers or (layer_count,)
        if not 1 <= min(layers) <= max(layers) <= layer_count:
            raise ExtractorError(
                f"hf/{source} has the layers 1 to {layer_count}. Choose among them."
            )
        if (window_s := name.window_s or min(DEFAULT_WINDOW_S, max_window_s)) > max_window_s:
            raise ExtractorError(f"hf/{source} takes windows of {max_window_s:g} s at most.")
        return FeatureSpec(
            name.kind,
            rate_hz,
            round(window_s * rate_hz / hop_samples) * hop_samples,
            hop_samples,
            width * len(layers),
            source=source,
            revision=_read_revision(source, directory),
            layers=layers,
        )

    def encode_windows(self, windows: np.ndarray) -> np.ndarray:
        """Map float32 (windows, samples) to float16 (windows, frames, spec.bins)."""
        import torch

        # Whisper's preprocessor would otherwise pad to 30 s.
        options = {"max_length": windows.shape[1]} if self._is_whisper else {}
        inputs = self._preprocessor(
            list(windows), sampling_rate=self.input_rate_hz, return_tensors="pt", **options
        )["input_features" if self._is_whisper else "input_values"].to(self.device)
        device_type = inputs.device.type
        with (
            torch.inference_mode(),
            torch.autocast(device_type, torch.float16, enabled=device_type == "cuda"),
        ):
            outputs = (self._run_whisper if self._is_whisper else self._run_wav2vec2)(inputs)
            selected = [outputs[layer - 1].half() for layer in self.spec.layers]
            return torch.cat(selected, 2).cpu().numpy()

    def _run_whisper(self, log_mel: "Tensor") -> "list[Tensor]":
        """Return each layer's output. Unlike the encoder's `forward`, this takes less than 30 s."""
        import torch.nn.functional as F

        encoder, outputs = self._model, []
        x = F.gelu(encoder.conv2(F.gelu(encoder.conv1(log_mel)))).transpose(1, 2)
        x = (x + encoder.embed_positions.weight[: x.shape[1]]).contiguous()
        for layer in encoder.layers:
            outputs.append(x := layer(x, None))
        if len(outputs) == self._last_layer:
            outputs[-1] = encoder.layer_norm(x)
        return outputs

    def _run_wav2vec2(self, waveforms: "Tensor") -> "list[Tensor]":
        """Return each layer's output. `hidden_states` would normalize that of the last one run."""
        outputs: list[Tensor] = []

        def record_output(layer: object, inputs: object, output: Any) -> None:
            outputs.append(output[0] if isinstance(output, tuple) else output)

        layers = self._model.encoder.layers
        hooks = [layer.register_forward_hook(record_output) for layer in layers]
        try:
            last_output = self._model(waveforms, return_dict=True).last_hidden_state
        finally:
            for hook in hooks:
                hook.remove()
        if len(outputs) == self._last_layer:
            outputs[-1] = last_output
        return outputs


def fetch_model(source: str, revision: str | None = None, with_weights: bool = True) -> Path:
    """Return the directory of a model's files, and download them unless they are cached.

    A cached branch is not compared with the Hub, so that an update there changes no run id.

    Args:
        source: A model id on the Hub, or an absolute path.
        revision: A branch, tag or commit; None for the main branch.
        with_weights: Whether the safetensors files are needed, besides the JSON files.

    Raises:
        ExtractorError: `transformers` is not installed, or the files are unavailable.
    """
    if find_spec("transformers") is None:
        raise ExtractorError(
            f"hf/{source} needs the optional extra `encoders`: run `pip install '.[encoders]'` in "
            "musfa's directory, on every node."
        )
    directory = (
        Path(source) if _is_local(source) else _download_snapshot(source, revision, with_weights)
    )
    if missing := _find_missing_file(directory, with_weights):
        raise ExtractorError(
            f"hf/{source} has no {missing}. Use an audio encoder with safetensors weights, or "
            "convert one with `save_pretrained` and give its directory as hf/./DIRECTORY."
        )
    return directory


def _download_snapshot(model_id: str, revision: str | None, with_weights: bool) -> Path:
    import huggingface_hub as hub

    def get_snapshot(local_files_only: bool) -> Path:
        patterns = [*CONFIG_FILES, *(WEIGHT_FILES if with_weights else ())]
        return Path(
            hub.snapshot_download(
                model_id,
                revision=revision,
                allow_patterns=patterns,
                local_files_only=local_files_only,
                max_workers=1,
            )
        )

    with suppress(OSError, ValueError):
        if not _find_missing_file(directory := get_snapshot(True), with_weights):
            return directory
    verbosity = hub.logging.get_verbosity()
    hub.logging.set_verbosity_error()  # omits a warning for each retry
    try:
        return get_snapshot(False)
    except Exception as error:  # the Hub client and its HTTP library share no base class
        raise ExtractorError(
            f"hf/{model_id} cannot be downloaded ({_summarize_error(error)}). Check the model id "
            f"and the network, or run `hf download {model_id}` on a machine that has access, and "
            "copy its cache to the directory that HF_HOME names here."
        ) from None
    finally:
        hub.logging.set_verbosity(verbosity)


def _load_model(spec: FeatureSpec, directory: Path) -> tuple[Any, Any]:
    """Return the preprocessor, and the model in float32 on the CPU."""
    import torch
    import transformers

    values = {
        key: value
        for key, value in _read_json(directory / CONFIG_FILES[0]).items()
        if not key.startswith("_") and key not in IGNORED_CONFIG_KEYS
    }
    if values.get("model_type") not in ("whisper", *WAVEFORM_MODEL_TYPES):
        raise ExtractorError(f"{spec.name} is not a supported encoder.")
    preprocessor_type = (
        transformers.WhisperFeatureExtractor
        if values["model_type"] == "whisper"
        else transformers.Wav2Vec2FeatureExtractor
    )
    try:
        with _silence_transformers():
            model, report = transformers.AutoModel.from_pretrained(
                directory,
                config=transformers.AutoConfig.for_model(**values),
                dtype=torch.float32,
                use_safetensors=True,
                trust_remote_code=False,
                use_kernels=False,
                output_loading_info=True,
            )
            preprocessor = preprocessor_type.from_dict(_read_json(directory / CONFIG_FILES[1]))
    except Exception as error:  # a damaged file raises the error of the library that parses it
        raise ExtractorError(
            f"{spec.name} cannot be loaded ({_summarize_error(error)}). Download it again."
        ) from None
    # `transformers` gives missing weights random values. These two are not used here.
    if missing := [
        key for key in report["missing_keys"] if not key.startswith(("masked_spec_", "decoder."))
    ]:
        raise ExtractorError(f"{spec.name} lacks the weights {min(missing)}. Use a complete model.")
    return preprocessor, model.eval()


@contextmanager
def _silence_transformers() -> Iterator[None]:
    """Hide the progress bar and the report on unused weights, such as those of a CTC head."""
    from transformers.utils import logging

    verbosity, shows_progress = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if shows_progress:
            logging.enable_progress_bar()


def _read_revision(source: str, directory: Path) -> str:
    """Return the commit of a model from the Hub, or the hash of a local model's files."""
    if not _is_local(source):
        return directory.name
    digest = hashlib.sha256()
    for pattern in (*CONFIG_FILES, *WEIGHT_FILES):
        for path in sorted(directory.glob(pattern)):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:40]


def _find_missing_file(directory: Path, with_weights: bool) -> str | None:
    names = list(CONFIG_FILES)
    if with_weights and (index_path := directory / WEIGHT_FILES[1]).is_file():
        shards = set(_read_json(index_path)["weight_map"].values())
        names += [f"{name.removesuffix('.safetensors')}.safetensors" for name in sorted(shards)]
    elif with_weights:
        names.append(WEIGHT_FILES[0])
    return next((name for name in names if not (directory / name).is_file()), None)


def _is_local(source: str) -> bool:
    return source.startswith(("/", ".", "~"))


def _read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _summarize_error(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]:.200}"
