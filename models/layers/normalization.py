"""Standardization of embeddings, with statistics of the training songs that the model stores."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from models.features.spec import FeaturePart

MAX_DEVIATIONS = 6.0
FLOOR_MAGNITUDE = 0.01
MAX_FRAMES_PER_SONG = 512
# Of the mean deviation over dimensions, so that a nearly constant dimension is not amplified.
MIN_DEVIATION_FRACTION = 0.01


class Standardizer(nn.Module):
    """Scales each dimension of an embedding to zero mean and unit variance.

    The trainer calls `fit_standardizers` before the first step. The buffers are keys in model
    files, so a fine-tuned model keeps the statistics of its starting model.

    Args:
        part: The features, and their columns in the network's input. Spectral magnitudes are
            converted to logarithms first.
    """

    mean: Tensor
    scale: Tensor
    is_fitted: Tensor

    def __init__(self, part: FeaturePart) -> None:
        super().__init__()
        self.columns, self.is_embedding = part.columns, part.spec.is_embedding
        self.register_buffer("mean", torch.zeros(part.spec.bins))
        self.register_buffer("scale", torch.ones(part.spec.bins))
        self.register_buffer("is_fitted", torch.zeros(()))

    def forward(self, frames: Tensor) -> Tensor:
        """Standardize the part's `frames` (..., bins), and clip outliers."""
        standardized = (self._compress_magnitudes(frames) - self.mean) * self.scale
        return standardized.clamp(-MAX_DEVIATIONS, MAX_DEVIATIONS)

    def fit_statistics(self, frames: Tensor) -> None:
        """Set the statistics to those of the part's `frames` (time, bins)."""
        deviation, mean = torch.std_mean(self._compress_magnitudes(frames), 0, correction=0)
        floor = MIN_DEVIATION_FRACTION * float(deviation.mean()) or 1.0
        self.mean.copy_(mean)
        self.scale.copy_(1 / deviation.clamp(min=floor))
        self.is_fitted.fill_(1)

    def _compress_magnitudes(self, frames: Tensor) -> Tensor:
        return frames if self.is_embedding else (frames + FLOOR_MAGNITUDE).log()


def fit_standardizers(network: nn.Module, songs: Iterable[np.ndarray]) -> None:
    """Set the statistics of each `Standardizer` in `network` that has none.

    Args:
        network: The network.
        songs: Each song's (time, bins) frames. They are not read if there is nothing to fit.
    """
    unfitted = [m for m in network.modules() if isinstance(m, Standardizer) and not m.is_fitted]
    if not unfitted:
        return
    # Copies, so that only one song's file is open at a time.
    sample = np.concatenate([np.array(x[:: -(-len(x) // MAX_FRAMES_PER_SONG)]) for x in songs])
    for standardizer in unfitted:
        standardizer.fit_statistics(torch.from_numpy(sample[:, standardizer.columns]).float())
