"""Download the pretrained encoders of test_huggingface.py into the cache that HF_HOME names."""

from models.features.huggingface import fetch_model

MODEL_IDS = ("openai/whisper-tiny", "facebook/wav2vec2-base-960h")

if __name__ == "__main__":
    for model_id in MODEL_IDS:
        print(fetch_model(model_id))
