"""Triangular filters at the harmonics of each pitch (Won et al., ICASSP 2020)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.devices import is_eager_cpu
from models.features.spec import FeatureSpec

C1_HZ = 32.7032
SEMITONES = 64  # the sixth harmonic of the highest stays under 8 kHz
CPU_FILTER_GROUPS = 8


class HarmonicFilters(nn.Module):
    """A filter bank on STFT power, with one learned parameter that scales all bandwidths."""

    centres_hz: Tensor
    bins_hz: Tensor

    def __init__(self, spec: FeatureSpec, harmonics: int, bins_per_semitone: int) -> None:
        super().__init__()
        self.bands = SEMITONES * bins_per_semitone
        pitches_hz = C1_HZ * 2 ** (torch.arange(self.bands) / (12 * bins_per_semitone))
        centres_hz = pitches_hz[:, None] * torch.arange(1, harmonics + 1)
        self.register_buffer("centres_hz", centres_hz.flatten(), persistent=False)
        bins_hz = torch.linspace(0, spec.rate_hz / 2, spec.bins)
        self.register_buffer("bins_hz", bins_hz, persistent=False)
        self.log_q = nn.Parameter(torch.zeros(()))

    def build_bank(self) -> Tensor:
        """Return the (bins, bands * harmonics) filter weights."""
        widths_hz = (0.1079 * self.centres_hz + 24.7) / self.log_q.exp()
        return (1 - 2 * (self.bins_hz[:, None] - self.centres_hz).abs() / widths_hz).clamp(min=0)

    def forward(self, power: Tensor) -> Tensor:
        """Map (batch, time, bins) power to (batch, time, bands, harmonics)."""
        if not is_eager_cpu(power):
            # Tensor cores need rows that are aligned to 16 bytes.
            padding = -power.shape[2] % 8
            bands = F.pad(power, (0, padding)) @ F.pad(self.build_bank(), (0, 0, 0, padding))
            return bands.unflatten(2, (self.bands, -1))
        # Low pitches reach only low bins, so most of the full product would be zeros.
        parts = []
        for bank in self.build_bank().chunk(CPU_FILTER_GROUPS, dim=1):
            bin_count = int((bank.any(1) * torch.arange(len(bank), device=bank.device)).max()) + 1
            parts.append(power.flatten(0, 1)[:, :bin_count] @ bank[:bin_count])
        return torch.cat(parts, 1).view(*power.shape[:2], self.bands, -1)
