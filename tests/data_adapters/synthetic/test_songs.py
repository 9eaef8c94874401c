import numpy as np
import pytest

from data_adapters.synthetic.instruments import SAMPLE_RATE_HZ
from data_adapters.synthetic.songs import render_song


@pytest.fixture(scope="module")
def songs():
    return [render_song(seed) for seed in range(12)]


def test_render_song_with_any_seed_meets_documented_limits(songs):
    for samples, annotation in songs:
        assert 70 <= annotation.span.end_s <= 100 and 7 <= len(annotation.sections) <= 10
        assert len(samples) == round(annotation.span.end_s * SAMPLE_RATE_HZ)
        assert all(6.98 < end_s - start_s < 14.02 for start_s, end_s, _ in annotation.sections)
        assert 0.4 < np.abs(samples).max() < 1
    assert np.array_equal(render_song(3)[0], songs[3][0])


def test_render_song_across_seeds_varies_pitch_and_keeps_chorus_brighter(songs):
    peak_frequency_bins, high_band_fractions = set(), {"verse": [], "chorus": []}
    for samples, annotation in songs:
        for name, fractions in high_band_fractions.items():
            start_s = (
                next(section.start_s for section in annotation.sections if section.label == name)
                + 2
            )
            spectrum = np.abs(
                np.fft.rfft(samples[round(start_s * SAMPLE_RATE_HZ) :][: 4 * SAMPLE_RATE_HZ])
            )
            fractions.append(spectrum[20_000:].sum() / spectrum.sum())
        peak_frequency_bins.add(round((800 + spectrum[800:].argmax()) / 20))
    assert len(peak_frequency_bins) >= 9
    assert np.median(high_band_fractions["chorus"]) > 1.2 * np.median(high_band_fractions["verse"])
