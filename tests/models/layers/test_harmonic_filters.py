import torch

from tests.models.builders import build_small_spectnt


def test_harmonic_filters_with_pure_tone_peak_at_its_subharmonics():
    filters = build_small_spectnt().front_end.filters
    power = torch.zeros(1, 1, 513)
    power[..., round(1046.5 / 15.625)] = 1  # C6
    semitones_above_c1 = filters(power)[0, 0].argmax(0) / 2
    assert semitones_above_c1.tolist() == [60, 48, 41, 36, 32, 29]
