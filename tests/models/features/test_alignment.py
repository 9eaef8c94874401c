import numpy as np
import pytest

from data_adapters.errors import InputError
from models.features.alignment import align_features
from models.features.extract import extract_features
from models.features.spec import SPECS, Features, FeatureSpec, combine_specs
from tests.golden.inputs import write_audio
from tests.models.features.builders import write_embeddings


def build_spec(rate_hz, bins=1, source="mine"):
    return FeatureSpec("embeddings", rate_hz, 1, 1, bins, source=source)


def align_values(values, rate_hz, start_s, target_count, target_rate_hz):
    spec = combine_specs([build_spec(target_rate_hz), build_spec(rate_hz)])
    target = Features(np.zeros((target_count, 1), np.float16), 0.0, target_count / target_rate_hz)
    member = Features(np.float16(values)[:, None], start_s, len(values) / rate_hz)
    return align_features([target, member], spec, "song").frames[:, 1].tolist()


def test_align_features_with_faster_member_weights_frames_by_overlap():
    # The second target frame covers 0.5 to 1.5 s: half of 4, all of 8, and half of 16.
    assert align_values([0, 4, 8, 16, 32, 64], 2, 0.0, 3, 1) == [1, 9, 36]


def test_align_features_with_slower_member_repeats_its_frames():
    assert align_values([2, 6], 1, 0.25, 5, 2) == [2, 2, 6, 6, 6]


def test_align_features_with_equal_frame_times_keeps_values():
    values = np.float16(np.random.default_rng(0).standard_normal(200)).tolist()
    assert align_values(values, 25, 0.0, 200, 25) == values


def test_align_features_with_event_late_in_long_song_keeps_its_time():
    values = np.arange(50 * 3600) >= 50 * 3500
    aligned = align_values(values, 50, 0.01, 19380, 44100 / 8192)
    assert len(aligned) - sum(aligned) - 0.5 == pytest.approx(3500 * 44100 / 8192, abs=0.01)


def test_align_features_with_other_duration_names_both():
    with pytest.raises(InputError, match=r"song: .* 20\.0 s, but .* 10\.0 s.*frame_rate_hz"):
        align_values(np.zeros(500), 25, 0.0, 10, 1)


def test_extract_features_with_embeddings_added_keeps_chroma_exactly(tmp_path):
    (tmp_path / "audio/album").mkdir(parents=True)
    path = write_audio(tmp_path / "audio/album/song.wav")
    chroma = extract_features(path, SPECS["chroma"])
    spec = combine_specs([build_spec(25.0, 3), SPECS["chroma"]])
    with pytest.raises(InputError, match=r"also takes embeddings/mine.*song\.npy"):
        extract_features(path, spec)

    array = np.tile([-1.0, 0.0, 2.0], (round(25 * chroma.duration_s), 1))
    write_embeddings(tmp_path / "embeddings/mine", {"album/song": array, "song": 0 * array})
    frames, *times_s = extract_features(path, spec)
    assert frames[:, 3:].tobytes() == chroma.frames.tobytes()
    assert (frames[:, :3] == [-1, 0, 2]).all()
    assert times_s == [chroma.start_s, chroma.duration_s]
