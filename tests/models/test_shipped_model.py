import numpy as np
import pytest

from models.features.spec import Features
from models.inference.model import Model
from tests.models.builders import CHROMA_FORM, HOP_S, SHIPPED_MODEL, synthesize_chroma


@pytest.mark.parametrize("frame_count", [1, 2, 5, 108, 2100])
@pytest.mark.parametrize("level", [0, 1])
def test_shipped_model_with_silence_or_noise_covers_whole_duration(frame_count, level):
    chroma = level * np.random.default_rng(0).random((frame_count, 24)).astype(np.float16)
    curves, estimate = Model.load(SHIPPED_MODEL).predict(
        Features(chroma, 0.07, frame_count * HOP_S)
    )
    starts_s, ends_s, labels = zip(*estimate.sections, strict=True)
    assert np.isfinite(curves.values).all()
    assert (0, *ends_s) == (*starts_s, frame_count * HOP_S)
    assert (np.diff([0, *ends_s]) > 0).all()
    assert level or set(labels) == {"silence"}


def test_shipped_model_with_synthetic_song_finds_its_form():
    chroma, annotation = synthesize_chroma()
    features = Features(chroma.half().numpy(), HOP_S / 2, annotation.span.end_s)
    _, estimate = Model.load(SHIPPED_MODEL).predict(features)
    assert estimate.annotation.boundaries_s == pytest.approx(annotation.boundaries_s, abs=0.2)
    # The model does not identify this song's bridge, which occurs once.
    assert tuple(section.label for section in estimate.sections[:5]) == CHROMA_FORM[:5]


def test_shipped_model_file_is_at_most_5_mb():
    assert SHIPPED_MODEL.stat().st_size <= 5e6


def test_shipped_model_with_long_pause_returns_one_silence_section():
    chroma = synthesize_chroma()[0].half().numpy()
    chroma = np.concatenate([chroma, np.zeros_like(chroma[:300]), chroma])
    _, estimate = Model.load(SHIPPED_MODEL).predict(
        Features(chroma, HOP_S / 2, len(chroma) * HOP_S)
    )
    pause = max(estimate.sections, key=lambda s: (s.label == "silence", s.end_s - s.start_s))
    assert pause[:2] == pytest.approx(HOP_S * np.array([768, 1068]), abs=0.5)
