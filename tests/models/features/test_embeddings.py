import pickle

import numpy as np
import pytest

from data_adapters.errors import InputError
from models.features.extract import extract_features
from models.features.spec import FeatureSpec
from tests.models.features.builders import write_embeddings

SPEC = FeatureSpec("embeddings", 25.0, 1, 1, 4, source="mine")
ARRAY = np.arange(-200.0, 200).reshape(100, 4)


def replace_value(value):
    array = ARRAY.copy()
    array[7, 2] = value
    return array


@pytest.mark.parametrize(
    "array",
    [ARRAY, np.float16(ARRAY), np.int16(ARRAY), ARRAY.astype(">f4"), np.asfortranarray(ARRAY)],
)
def test_extract_features_with_any_numeric_layout_returns_float16_values(tmp_path, array):
    write_embeddings(tmp_path, {"song": array}, start_s=0.02)
    frames, start_s, duration_s = extract_features(tmp_path / "song.npy", SPEC)
    assert (frames.dtype, frames.tolist()) == (np.float16, ARRAY.tolist())
    assert (start_s, duration_s) == (0.02, 4)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (ARRAY.T, r"\(4, 100\), not \(frames, 4\). It is transposed"),
        (ARRAY[:, :3], r"\(100, 3\), not \(frames, 4\)"),
        (ARRAY[None], r"\(1, 100, 4\). Give numbers shaped \(frames, dimensions\)"),
        (ARRAY[:0], r"\(0, 4\)"),
        (ARRAY * 1j, "complex"),
        (replace_value(np.nan), "NaN in frame 7, dimension 2"),
        (replace_value(-np.inf), "-inf in frame 7"),
        (replace_value(7e4), "70000 in frame 7.*float16"),
        (ARRAY.astype(object), "pickles"),
    ],
)
def test_extract_features_with_invalid_array_names_file_and_fault(tmp_path, array, message):
    write_embeddings(tmp_path, {"song": array})
    with pytest.raises(InputError, match=rf"song\.npy: .*{message}"):
        extract_features(tmp_path / "song.npy", SPEC)


@pytest.mark.parametrize("content", [b"", pickle.dumps(ARRAY), b"PK\x03\x04" * 9, None])
def test_extract_features_with_other_or_truncated_file_raises_input_error(tmp_path, content):
    path = write_embeddings(tmp_path, {"song": ARRAY}) / "song.npy"
    path.write_bytes(path.read_bytes()[:-8] if content is None else content)
    with pytest.raises(InputError, match="not a complete NumPy array"):
        extract_features(path, SPEC)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"frame_rate_hz": 50}', "has frame_rate_hz 50, but embeddings/mine has 25"),
        ('{"frame_rate_hz": 16000}', "frames in a second"),
        ('{"frame_rate_hz": 0}', "frames in a second"),
        ('{"frame_rate_hz": NaN}', "frames in a second"),
        ('{"frame_rate_hz": 25, "start_s": NaN}', "start_s"),
        ('{"fps": 25}', "needs a number for frame_rate_hz"),
        ("[25]", "needs a number for frame_rate_hz"),
        ("", "needs a number for frame_rate_hz"),
    ],
)
def test_extract_features_with_invalid_info_names_key(tmp_path, text, message):
    (write_embeddings(tmp_path, {"song": ARRAY}) / "info.json").write_text(text)
    with pytest.raises(InputError, match=message):
        extract_features(tmp_path / "song.npy", SPEC)


def test_extract_features_without_info_assumes_rate_of_spec(tmp_path):
    (write_embeddings(tmp_path / "songs", {"song": ARRAY}) / "info.json").unlink()
    assert extract_features(tmp_path / "songs/song.npy", SPEC).duration_s == 4
