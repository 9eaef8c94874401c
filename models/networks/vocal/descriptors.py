"""One song's vocal descriptors, from `voice` or a speech encoder. Nothing here is learned.

Lengths are in frames of chroma, which last 0.186 s.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

MAX_LOGIT = 4.0
SMOOTHING_FRAMES = 9
MAX_PAUSE_FRAMES = 43  # 8 s; a shorter pause between two lines belongs to their section
HIGH_PASS_FRAMES = 15
REPEAT_FRAMES = 33  # 6 s
MIN_LAG_FRAMES = 80  # 15 s; a shorter lag is a repeat within one section
MAX_LAG_FRAMES = 2048  # with BLOCK_FRAMES, keeps time and memory linear in the length
BLOCK_FRAMES = 256


def compute_moving_mean(values: Tensor, window: int) -> Tensor:
    """Return the centered mean of (time, channels) over an odd `window`, shortened at the ends."""
    return F.avg_pool1d(values.T, window, 1, window // 2, count_include_pad=False).T


def smooth_vocal_logits(logits: Tensor) -> Tensor:
    """Smooth the (time,) logits of singing, and fill each pause of under `MAX_PAUSE_FRAMES`."""
    smoothed = compute_moving_mean(logits.clamp(-MAX_LOGIT, MAX_LOGIT)[:, None], SMOOTHING_FRAMES).T
    dilated = F.max_pool1d(smoothed, MAX_PAUSE_FRAMES, 1, MAX_PAUSE_FRAMES // 2)
    return -F.max_pool1d(-dilated, MAX_PAUSE_FRAMES, 1, MAX_PAUSE_FRAMES // 2)[0]


@torch.no_grad()
def measure_repetition(embedding: Tensor) -> Tensor:
    """Return (time,): the mean cosine of the passage around each frame with its two best repeats.

    The moving mean of `embedding` (time, size) holds the timbre, and is removed. The remainder
    follows the words, which a chorus repeats and a verse does not.
    """
    scaled = (embedding - embedding.mean(0)) / (embedding.std(0, correction=0) + 1e-3)
    changes = F.normalize(scaled - compute_moving_mean(scaled, HIGH_PASS_FRAMES), dim=1, eps=1e-2)
    max_lag, context = min(len(changes), MAX_LAG_FRAMES), REPEAT_FRAMES // 2
    lags = torch.arange(-max_lag, max_lag + 1, device=changes.device)
    is_distant = lags.abs() >= MIN_LAG_FRAMES
    padded = F.pad(changes, (0, 0, max_lag + context, max_lag + context))
    blocks = []
    for first in range(0, len(changes), BLOCK_FRAMES):
        count = min(BLOCK_FRAMES, len(changes) - first) + 2 * context
        keys = padded[first : first + count + 2 * max_lag]
        products = keys[max_lag : max_lag + count] @ keys.T
        by_lag = products.as_strided((count, 2 * max_lag + 1), (len(keys) + 1, 1))
        sums = F.pad(by_lag.cumsum(0), (0, 0, 1, 0))
        scores = (sums[REPEAT_FRAMES:] - sums[:-REPEAT_FRAMES]) * is_distant
        best, index = scores.max(1)
        is_other_repeat = (lags - lags[index, None]).abs() >= MIN_LAG_FRAMES
        blocks.append(best + (scores * is_other_repeat).amax(1))
    return torch.cat(blocks) / (2 * REPEAT_FRAMES)


def standardize_weighted(values: Tensor, weights: Tensor) -> Tensor:
    """Scale (time,) `values` to zero mean and at most unit variance under (time,) `weights`."""
    weights = weights / weights.sum().clamp(min=1e-6)
    centered = values - weights @ values
    return centered * (weights @ centered.square() + 1e-4).rsqrt()
