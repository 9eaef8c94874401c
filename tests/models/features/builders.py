"""Files of synthetic embeddings, and small encoders with random weights."""

import json

import numpy as np

from models.features.registry import get_extractor_class, parse_feature_name


def write_embeddings(directory, arrays, frame_rate_hz=25, **info):
    """Write each of `arrays`, which are by stem, and an info.json."""
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "info.json").write_text(json.dumps({"frame_rate_hz": frame_rate_hz, **info}))
    for stem, array in arrays.items():
        (directory / stem).parent.mkdir(exist_ok=True)
        np.save(directory / f"{stem}.npy", array)
    return directory


def write_encoder(directory, model_type, **options):
    """Save a model of 3 layers and width 16, whose weights depend on their names alone."""
    import torch
    import transformers

    if model_type == "whisper":
        preprocessor = transformers.WhisperFeatureExtractor()
        sizes = {"d_model": 16, "encoder_layers": 3, "encoder_attention_heads": 2}
        sizes |= {"encoder_ffn_dim": 16, "decoder_layers": 1, "decoder_attention_heads": 2}
    else:
        preprocessor = transformers.Wav2Vec2FeatureExtractor()
        sizes = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2}
        sizes |= {"intermediate_size": 16, "conv_dim": [4] * 7}
    config = transformers.AutoConfig.for_model(model_type, **sizes, **options)
    model = transformers.AutoModel.from_config(config)
    for name, tensor in model.state_dict().items():
        values = np.random.RandomState(list(name.encode())).randn(*tensor.shape)
        tensor.copy_(torch.as_tensor(0.2 * values + name.endswith("norm.weight")))
    model.save_pretrained(directory)
    preprocessor.save_pretrained(directory)
    return directory


def build_encoder_spec(text):
    name = parse_feature_name(text)
    return get_extractor_class(name.kind).build_spec(name)
