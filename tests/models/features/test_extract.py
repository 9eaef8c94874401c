import json

import pytest

# `pytest -m cuda` also collects this module, on GPU machines that have no audio libraries.
pytest.importorskip("librosa")

import librosa
import numpy as np
import scipy.optimize
import soundfile

from data_adapters.errors import InputError
from models.features import chroma
from models.features.extract import compute_features, extract_features
from models.features.published import read_mel_spec
from models.features.spec import SPECS

CHROMA = SPECS["chroma"]
MEL_INFO = {"SR": 24000, "N_FFT": 2048, "HOP_LENGTH": 1024, "N_MELS": 64, "MEL_FMIN": 30}


def generate_noise(sample_count):
    return np.random.default_rng(0).normal(0, 0.1, sample_count).astype(np.float32)


def synthesize_chord(pitches, duration_s=2.0, rate_hz=22050):
    times_s = np.arange(round(duration_s * rate_hz)) / rate_hz
    hz = 440 * 2 ** ((np.array(pitches) - 69) / 12)
    partials = [0.7**h * np.sin(2 * np.pi * f * (h + 1) * times_s) for f in hz for h in range(8)]
    return np.sum(partials, 0) / 10


def write_chroma(path, frames, start_s, hop_s):
    rows = [",".join(map(str, ["", start_s + i * hop_s, *row])) for i, row in enumerate(frames)]
    path.write_text('"Love, Me Do #1.wav"' + "\n".join(rows) + "\n")
    return path


@pytest.mark.parametrize("length", [1, 511, 1024, 140_001])
def test_stft_at_any_length_matches_librosa(length):
    samples = generate_noise(length)
    expected = np.abs(librosa.stft(np.pad(samples, 512), n_fft=1024, hop_length=512, center=False))
    features = compute_features(samples, 16000, SPECS["stft"])
    np.testing.assert_allclose(features.frames, expected.T, rtol=1e-3, atol=1e-4)
    assert features[1:] == (0, length / 16000)


@pytest.mark.parametrize(("level", "peak"), [(1, 256), (1e-5, 256e-5), (32767, 256)])
def test_stft_at_extreme_levels_fits_float16(level, peak):
    sine = level * np.sin(2 * np.pi * 1000 * np.arange(16000) / 16000)
    assert compute_features(sine, 16000, SPECS["stft"]).frames.max() == pytest.approx(
        peak, rel=0.01
    )


def test_read_mel_with_info_file_matches_mel_from_audio(tmp_path):
    samples = generate_noise(50_000)
    power = librosa.feature.melspectrogram(
        y=samples, sr=24000, n_fft=2048, hop_length=1024, n_mels=64, fmin=30, fmax=11000
    )
    np.save(tmp_path / "a-mel.npy", power)
    with pytest.raises(InputError, match=r"info\.json: is missing"):
        extract_features(tmp_path / "a-mel.npy", SPECS["mel"])
    (tmp_path / "info.json").write_text(json.dumps(MEL_INFO))
    with pytest.raises(InputError, match="MEL_FMAX"):
        read_mel_spec(tmp_path / "a-mel.npy")
    (tmp_path / "info.json").write_text(json.dumps(MEL_INFO | {"MEL_FMAX": 11000}))

    spec = read_mel_spec(tmp_path / "a-mel.npy")
    published, computed = (
        extract_features(tmp_path / "a-mel.npy", spec),
        compute_features(samples, 24000, spec),
    )
    np.testing.assert_allclose(published.frames, np.sqrt(power.T), rtol=1e-3)
    np.testing.assert_allclose(computed.frames, published.frames, rtol=2e-3)
    assert published.duration_s == pytest.approx(computed.duration_s, abs=spec.hop_s / 2)
    with pytest.raises(InputError, match="but the model takes"):
        extract_features(tmp_path / "a-mel.npy", SPECS["mel"])

    for array, cause in [(-power, "dB"), (power.T, "64 bands"), (np.array([{}]), "NumPy array")]:
        np.save(tmp_path / "a-mel.npy", array)
        with pytest.raises(InputError, match=cause):
            extract_features(tmp_path / "a-mel.npy", spec)


@pytest.mark.parametrize("detuning", [0, -0.4, 0.3])
def test_chroma_with_detuning_peaks_at_bass_and_chord_notes(detuning):
    frames = compute_features(
        synthesize_chord(np.array([36, 60, 64, 67]) + detuning), 22050, CHROMA
    ).frames
    assert frames[4, :12].argmax() == 3  # C, counted from A
    assert set(frames[4, 12:].argsort()[-3:]) == {3, 7, 10}


def test_chroma_at_other_level_and_rate_is_unchanged(tmp_path):
    samples = synthesize_chord([40, 59, 64, 68]) + generate_noise(44100) / 10
    expected = compute_features(samples, 22050, CHROMA).frames
    quiet = librosa.resample(samples / 100, orig_sr=22050, target_sr=48000)
    soundfile.write(tmp_path / "a.wav", quiet, 48000, "FLOAT")
    np.testing.assert_allclose(
        extract_features(tmp_path / "a.wav", CHROMA).frames, expected, atol=0.02
    )


def test_chroma_of_ending_note_is_timestamped_at_window_start():
    samples = np.concatenate([synthesize_chord([60], 3, 11025), np.zeros(11025)]).astype(np.float32)
    nonzero = chroma.compute_nnls_chroma(samples).any(1)
    assert nonzero.sum() * chroma.HOP_S == pytest.approx(3, abs=0.06)


def test_chroma_of_silence_is_zero():
    samples = np.concatenate(
        [generate_noise(22050) / 1e4 + 0.01, synthesize_chord([60])]
    )  # with a constant offset
    assert not compute_features(samples, 22050, CHROMA).frames[1:2].any()
    assert not compute_features(np.zeros(22050), 22050, CHROMA).frames.any()


def test_note_solver_on_random_spectra_matches_scipy_nnls():
    harmonics = np.arange(20)
    centres = 3 * np.arange(1, 85)[:, None] + 36 * np.log2(harmonics + 1)
    templates = chroma._evaluate_hann(np.arange(256)[:, None, None] - centres, 3) @ 0.7**harmonics
    pitches = np.random.default_rng(0).exponential(size=(5, 256)).astype(np.float32)
    exact = [scipy.optimize.nnls(templates, row)[0] for row in pitches]
    np.testing.assert_allclose(chroma._solve_note_activations(pitches), exact, atol=0.05)


def test_read_chroma_at_either_hop_matches_chroma_from_audio(tmp_path):
    samples = generate_noise(512 * 40)
    fine, hop_s = chroma.compute_nnls_chroma(samples), chroma.HOP_S
    pooled = fine.reshape(-1, 4, 24).mean(1)
    expected = compute_features(samples, chroma.RATE_HZ, CHROMA)
    for arguments in [(fine, 0, hop_s), (pooled, 1.5 * hop_s, 4 * hop_s)]:
        features = extract_features(write_chroma(tmp_path / "a.CSV", *arguments), CHROMA)
        np.testing.assert_allclose(features.frames, pooled, atol=2e-3)
        np.testing.assert_allclose(features.frames, expected.frames, atol=2e-3)
        assert features[1:] == pytest.approx(expected[1:])


@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), (";", ","), ("\t", ".")])
def test_read_chroma_with_spreadsheet_dialect_returns_same_frames(tmp_path, separator, decimal):
    path = write_chroma(tmp_path / "a.csv", np.full((8, 24), 0.5), 0, chroma.HOP_S)
    text = f"My song\nname,time,A,Bb\n{path.read_text()},,,\n"
    text = text.translate(str.maketrans(",.", separator + decimal))
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    features = extract_features(path, CHROMA)
    assert features.frames.tolist() == [[0.5] * 24] * 2
    assert features.duration_s == pytest.approx(8 * chroma.HOP_S)


@pytest.mark.parametrize(
    ("frames", "hop_s", "cause"),
    [
        (np.ones((9, 12)), 0.05, "line 1: is not chroma"),
        (np.full((9, 24), np.nan), 0.05, "values"),
        (np.ones((9, 24)), 46.4, "even steps"),
    ],
)
def test_read_chroma_with_other_table_raises_input_error(tmp_path, frames, hop_s, cause):
    with pytest.raises(InputError, match=rf"a\.csv.*{cause}"):
        extract_features(write_chroma(tmp_path / "a.csv", frames, 0, hop_s), CHROMA)


@pytest.mark.parametrize(("name", "kind"), [("a.csv", "stft"), ("a-mel.npy", "chroma")])
def test_extract_features_with_other_kind_raises_input_error(tmp_path, name, kind):
    with pytest.raises(InputError, match=f"takes {kind}. Give the recording"):
        extract_features(tmp_path / name, SPECS[kind])


def test_compute_features_with_nan_raises_input_error():
    with pytest.raises(InputError, match="NaN"):
        compute_features(np.array([0, np.nan] * 999), 22050, CHROMA)
