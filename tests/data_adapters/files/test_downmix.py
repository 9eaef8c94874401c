import numpy as np
import pytest
import soundfile
import soxr

from data_adapters.errors import InputWarning
from data_adapters.files.audio import load_audio
from data_adapters.files.downmix import BLOCK_SAMPLES, convert_array_to_mono

# The garbage collector may close an earlier test's study during any of these tests.
pytestmark = pytest.mark.filterwarnings("error", "ignore:unclosed database:ResourceWarning")
RATE_HZ = 16000
CENTRE, SIDE = np.random.default_rng(0).normal(0, 0.1, (2, 12 * BLOCK_SAMPLES))
STEREO = np.stack([CENTRE + 0.3 * SIDE, CENTRE - 0.3 * SIDE])
IS_SECOND_HALF = np.arange(len(CENTRE)) >= len(CENTRE) // 2


@pytest.fixture(params=["array", "file"])
def downmix(request, tmp_path):
    def downmix_file(channels):
        soundfile.write(tmp_path / "a.wav", channels.T, RATE_HZ, "FLOAT")
        return load_audio(tmp_path / "a.wav", RATE_HZ)

    return downmix_file if request.param == "file" else lambda x: convert_array_to_mono(x, "a")


@pytest.mark.parametrize(
    "channels",
    [
        np.stack([CENTRE, -CENTRE]),
        STEREO * [[1], [-1]],
        np.stack([CENTRE, -CENTRE, CENTRE, -CENTRE]),
        np.stack([STEREO[0], np.where(IS_SECOND_HALF, -STEREO[1], STEREO[1])]),
        STEREO + 0.2,
        STEREO * [[1], [-1]] + [[0.3], [0.1]],
        CENTRE - 0.2 * IS_SECOND_HALF,
    ],
    ids=["opposite", "inverted", "four", "half inverted", "offset", "both", "half offset"],
)
def test_downmix_with_inverted_channel_or_offset_returns_clean_mix(downmix, channels):
    np.testing.assert_allclose(downmix(channels), CENTRE, atol=1e-3)


def test_downmix_with_clean_channels_returns_their_mean(downmix):
    np.testing.assert_allclose(downmix(STEREO), CENTRE, atol=1e-7)
    np.testing.assert_allclose(downmix(np.stack([CENTRE, 0 * CENTRE])), CENTRE / 2, atol=1e-7)


def test_load_audio_with_offset_and_resampling_has_no_click_at_edges(tmp_path):
    clean = np.pad(CENTRE, 1000)
    soundfile.write(tmp_path / "a.wav", clean + 0.4, RATE_HZ, "FLOAT")
    expected = soxr.resample(clean, RATE_HZ, 11025)
    np.testing.assert_allclose(load_audio(tmp_path / "a.wav", 11025), expected, atol=1e-3)


def test_convert_array_to_mono_with_unrelated_channels_warns():
    with pytest.warns(InputWarning, match="a: its 2 channels are uncorrelated.*pass a list"):
        convert_array_to_mono(np.stack([CENTRE, SIDE]), "a")
