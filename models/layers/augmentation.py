"""Augmentation of cached features, on the training device."""

import torch
from torch import Tensor


def _draw_uniform(features: Tensor, low: float, high: float, bins: int = 1) -> Tensor:
    """Return (batch, 1, `bins`) values, drawn separately for each example of `features`."""
    return features.new_empty(len(features), 1, bins).uniform_(low, high)


def augment_power(power: Tensor) -> Tensor:
    """Apply random gain, high-pass, low-pass and noise to (batch, time, bins) power."""
    position = torch.linspace(1e-3, 1, power.shape[-1], device=power.device)

    def draw_enabled() -> Tensor:
        return _draw_uniform(power, 0, 1) < 0.3

    high_pass = 1 + draw_enabled() * (_draw_uniform(power, 0.0025, 0.05) / position) ** 4
    low_pass = 1 + draw_enabled() * (position / _draw_uniform(power, 0.3, 1)) ** 4
    gain = 10 ** (_draw_uniform(power, -6, 6) / 10)
    # White noise adds the same expected power to every bin.
    noise = (
        draw_enabled()
        * power.mean((1, 2), keepdim=True)
        * 10 ** (_draw_uniform(power, -50, -25) / 10)
    )
    return torch.addcmul(noise, power, gain / (high_pass * low_pass))


def augment_chroma(chroma: Tensor) -> Tensor:
    """Apply random gains to registers and bins, and noise, to (batch, time, 24) chroma."""
    register_gains = _draw_uniform(chroma, -0.3, 0.3, 2).repeat_interleave(12, 2)
    gain = (register_gains + _draw_uniform(chroma, -0.2, 0.2, 24)).exp()
    return chroma * gain + _draw_uniform(chroma, 0, 0.1) * torch.rand_like(chroma)
