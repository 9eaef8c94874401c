"""Scluster: spectral clustering of fixed features, with no training."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import scipy.fft
import torch
from torch import Tensor

from data_adapters.annotation import CLASSES
from models.features.spec import FeatureSpec
from models.networks.clustering.spectral_clustering import (
    NODE_S,
    ClusterOptions,
    SpectralClustering,
)

MEL_BANDS = 128
MFCCS = 13
FLOOR_POWER = 1e-4


class Scluster(SpectralClustering):
    """Spectral clustering of chroma or log-mel frames, pooled into nodes of `NODE_S` seconds.

    Nodes are encoded independently, so the chunk length bounds memory and changes no result.
    """

    @dataclass(frozen=True)
    class Options:
        """The `network` options of a config."""

        clustering: ClusterOptions = field(default_factory=ClusterOptions)

    def __init__(
        self, spec: FeatureSpec, options: Options, classes: Sequence[str] = CLASSES
    ) -> None:
        super().__init__(spec, options, classes)
        self.stride = max(1, round(NODE_S / spec.hop_s))
        self.mel_filters: Tensor | None = None
        if spec.kind == "stft":
            # torchaudio's filters differ by rounding, which is enough to change the clusters.
            import librosa

            bank = librosa.filters.mel(sr=spec.rate_hz, n_fft=spec.window_samples, n_mels=MEL_BANDS)
            self.mel_filters = torch.from_numpy(bank.T)

    def encode(self, frames: Tensor) -> Tensor:
        """Map (batch, time, bins) to (batch, nodes, bands): sqrt chroma, or log mel power."""
        nodes = super().encode(frames)
        if self.spec.kind == "chroma":
            return nodes.mean(2).sqrt()
        power = nodes.square().mean(2)
        if self.mel_filters is not None:
            power = power @ self.mel_filters.to(power.device)
        return torch.log1p(power / FLOOR_POWER)

    def forward_encoded(self, encoded: Tensor, mask: Tensor) -> Tensor:
        """Return `encoded` (batch, nodes, bands) unchanged."""
        return encoded

    def forward(self, frames: Tensor, mask: Tensor) -> Tensor:
        """Map (batch, time, bins) to (batch, nodes, bands), as `encode` does."""
        return self.encode(frames)

    def curves(self, outputs: Tensor) -> Tensor:
        """Return `outputs` (batch, nodes, bands) unchanged; `decode` clusters them."""
        return outputs

    def compute_local_features(self, nodes: np.ndarray) -> np.ndarray:
        """Map `nodes` (nodes, bands) to chroma (nodes, 24) or MFCCs (nodes, `MFCCS`)."""
        if self.spec.kind == "chroma":
            return nodes
        return scipy.fft.dct(nodes, norm="ortho")[:, :MFCCS]
