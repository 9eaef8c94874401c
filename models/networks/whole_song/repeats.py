"""The search for each row's repeats, in a time-lag similarity matrix. Nothing here is learned.

Lags are in frames, and wrap around the end of a sequence.
"""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from models.networks.whole_song.sequences import SequenceLayout, get_constant

ROW_FRAMES = 4
WINDOWS_ROWS = (3, 6, 12, 24)  # about 2, 4, 9 and 18 s
MATCH_WINDOW_ROWS = 12
PROFILE_EDGES_ROWS = (-24, -12, -6, -3, -2, -1, 0, 1, 2, 3, 6, 12, 24)
CONTEXT_ROWS = 24  # the largest window or profile offset
MIN_LAG_FRAMES = 20  # a shorter lag is a held chord rather than a repeat
GROUP_LAGS = 16  # neighboring lags count as one match
DEFAULT_RANGE_FRAMES = 768  # about 143 s; with BLOCK_ROWS, a range keeps the cost linear in length
BLOCK_ROWS = 512
PRODUCT_ROWS = 64  # in one matrix product, of which only a diagonal band is used
MATCHES_PER_WINDOW = 4  # for the window before a row, the window after it, and both together
SUMMARY_SIZE = 10 * len(WINDOWS_ROWS) + 4
PROFILE_SIZE = len(PROFILE_EDGES_ROWS) + 2


class Repeats(NamedTuple):
    """Each row's 12 best matches, and statistics over all lags.

    Attributes:
        summary: (batch, rows, SUMMARY_SIZE), how repeats begin and end at the row.
        frames: (batch, rows, matches), the frame at which each match starts.
        profiles: (batch, rows, matches, PROFILE_SIZE), a match's mean similarity between
            consecutive `PROFILE_EDGES_ROWS`, and three functions of its lag.
        strengths: (batch, rows, matches), a match's mean similarity, at least 0.
    """

    summary: Tensor
    frames: Tensor
    profiles: Tensor
    strengths: Tensor


class LagGrid:
    """The lags that are searched in each sequence, centered on 0 and padded at the end.

    Attributes:
        group_counts: (batch, 1), the number of groups of `GROUP_LAGS` lags.
        lag_counts: (batch, 1), the number of lags.
        lags: (batch, lags), in frames.
        is_candidate: (batch, lags), False for padding and for lags too short or too long.
    """

    def __init__(self, frames: SequenceLayout, range_frames: int) -> None:
        """Cover `range_frames` on either side of a row, or all of a shorter sequence."""
        self._limit = limit = max(2 * range_frames // GROUP_LAGS, MATCHES_PER_WINDOW)
        max_count = min(max(-(-frames.max_length // GROUP_LAGS), MATCHES_PER_WINDOW), limit)
        self.group_counts = (-(-frames.lengths // GROUP_LAGS)).clamp(MATCHES_PER_WINDOW, limit)
        self.lag_counts = GROUP_LAGS * self.group_counts
        index = torch.arange(GROUP_LAGS * max_count, device=frames.lengths.device)
        self.lags = index - self.lag_counts // 2
        is_valid, distance = index < self.lag_counts, self.lags.abs()
        in_range = (distance >= MIN_LAG_FRAMES) & (distance <= frames.lengths // 2)
        self.is_candidate = is_valid & in_range
        self._group_bias = torch.where(is_valid[:, ::GROUP_LAGS, None], 0, -torch.inf)
        self._offsets = index[:GROUP_LAGS, None]

    def select_best(self, scores: Tensor, count: int) -> Tensor:
        """Return the index of the best lag in each of the `count` best groups.

        Args:
            scores: (batch, lags, windows), and 0 where a lag is not a candidate.
            count: The number of groups.

        Returns:
            (batch, count, windows), best first.
        """
        group_scores = scores.unflatten(1, (-1, GROUP_LAGS)).amax(2)
        groups = _find_largest(group_scores + self._group_bias, count)
        tied_groups = _get_tie_order(count, self._limit, scores.device)[self.group_counts].mT
        first_lags = GROUP_LAGS * groups.where(group_scores.any(1, keepdim=True), tied_groups)
        candidates = scores.gather(1, (first_lags[:, :, None] + self._offsets).flatten(1, 2))
        return first_lags + candidates.unflatten(1, (count, -1)).max(2).indices


def _find_largest(scores: Tensor, count: int) -> Tensor:
    """Return the indices along axis 1 of the `count` largest `scores`, which it overwrites.

    A short clip has few candidates, so its other scores tie at 0. `max` takes the first of equal
    values, whereas the choice of `topk` depends on the device and on the padding.
    """
    indices = [scores.max(1, keepdim=True).indices]
    while len(indices) < count:
        indices.append(scores.scatter_(1, indices[-1], -torch.inf).max(1, keepdim=True).indices)
    return torch.cat(indices, 1)


@cache
@torch.inference_mode(False)
def _get_tie_order(count: int, limit: int, device: torch.device) -> Tensor:
    """Return (limit + 1, count): the indices that a CPU's `topk` gives for n equal scores.

    All scores are 0 in silence and before the start of every song. Stored models were trained
    with this choice there.
    """
    orders = [torch.zeros(max(n, count)).topk(count).indices for n in range(limit + 1)]
    return torch.stack(orders).to(device)


@torch.no_grad()
def find_repeats(
    embedding: Tensor, frames: SequenceLayout, range_frames: int = DEFAULT_RANGE_FRAMES
) -> Repeats:
    """Find the repeats of each row.

    Args:
        embedding: (batch, frames, size), with zeros in the padding. The similarity of two rows
            is the mean dot product of their frames.
        frames: The layout of `embedding`. Each length is a multiple of `ROW_FRAMES`.
        range_frames: The longest lag that is searched, in either direction.
    """
    grid, row_count = LagGrid(frames, range_frames), frames.max_length // ROW_FRAMES
    embedding, blocks = embedding / ROW_FRAMES**0.5, []
    for first in range(0, row_count, BLOCK_ROWS):
        block = range(first, min(first + BLOCK_ROWS, row_count))
        sums = _accumulate_similarity(embedding, frames, grid, block)
        blocks.append(_search_block(sums, frames, grid, block))
    return Repeats(*(torch.cat(parts, 1) for parts in zip(*blocks, strict=True)))


def _accumulate_similarity(
    embedding: Tensor, frames: SequenceLayout, grid: LagGrid, block: range
) -> Tensor:
    """Return cumulative sums over rows: (batch, lags, len(block) + 2 * CONTEXT_ROWS + 1)."""
    (batch_size, lag_count), device = grid.lags.shape, embedding.device
    first = max(block.start - CONTEXT_ROWS, 0)
    queries = embedding[:, ROW_FRAMES * first : ROW_FRAMES * (block.stop + CONTEXT_ROWS)]
    queries = queries.reshape(batch_size, -1, ROW_FRAMES * embedding.shape[2])
    key_frames = torch.arange(lag_count + ROW_FRAMES * (queries.shape[1] + 1), device=device)
    key_frames = (key_frames + (grid.lags[:, :1] + ROW_FRAMES * first)) % frames.lengths
    keys = frames.gather(embedding, key_frames.unfold(1, ROW_FRAMES, 1)).flatten(2)

    similarity = embedding.new_zeros(batch_size, lag_count, len(block) + 2 * CONTEXT_ROWS + 1)
    column, key = first - block.start + CONTEXT_ROWS + 1, 0
    for part in queries.mT.split(PRODUCT_ROWS, 2):
        count = part.shape[2]
        products = torch.bmm(keys.narrow(1, key, lag_count + ROW_FRAMES * count), part)
        strides = (products.stride(0), count, ROW_FRAMES * count + 1)
        band = products.as_strided((batch_size, lag_count, count), strides)
        similarity.narrow(2, column, count).copy_(band)
        column, key = column + count, key + ROW_FRAMES * count
    similarity.mul_(grid.is_candidate[..., None].to(similarity))
    # A CPU accumulates in float64 anyway. In float32, CUDA's parallel scan would not be constant
    # over silence, and its rounding errors would select the matches there.
    if similarity.is_cuda:
        return similarity.cumsum(2, dtype=torch.float64).to(similarity)
    return similarity.cumsum_(2)


def _search_block(sums: Tensor, frames: SequenceLayout, grid: LagGrid, block: range) -> Repeats:
    """Return the repeats of the rows in `block`, from `_accumulate_similarity`'s `sums`."""
    row_frames = frames.positions[ROW_FRAMES * block.start : ROW_FRAMES * block.stop : ROW_FRAMES]
    summary = []
    for size in WINDOWS_ROWS:
        start, stop = CONTEXT_ROWS - size, CONTEXT_ROWS + len(block)
        means = (sums[..., start + size : stop + size] - sums[..., start:stop]).div_(size)
        best = grid.select_best(means, MATCHES_PER_WINDOW if size == MATCH_WINDOW_ROWS else 1)
        before, after = means[..., :-size], means[..., size:]
        for side in (before, after):
            summary += [side.gather(1, best[:, :1, :-size]), side.gather(1, best[:, :1, size:])]
        means.relu_().mul_(means)  # so that strong repeats outweigh the many chance ones
        if size == MATCH_WINDOW_ROWS:
            best_overall = grid.select_best(before + after, MATCHES_PER_WINDOW)
            matches = torch.cat([best[..., :-size], best[..., size:], best_overall], 1).mT
            directions = _compare_directions(after, row_frames, frames, grid)
        summary += _compare_windows(means, size, grid)

    lags = grid.lags.gather(1, matches.flatten(1)).view(matches.shape)
    match_frames = (row_frames[:, None] + lags) % frames.lengths[..., None]
    lags = (match_frames - row_frames[:, None]).to(sums)
    lag_features = [lags.sign() / 2, lags.abs().log1p() / 2 - 2.5, (lags / 600).tanh()]
    profiles = _compute_profiles(sums, matches)
    return Repeats(
        3 * torch.cat(summary + directions, 1).mT - 1,
        match_frames,
        torch.cat([3 * profiles - 1, torch.stack(lag_features, 3)], 3),
        profiles[..., 1:-1].mean(3).relu(),
    )


def _compare_windows(scores: Tensor, size: int, grid: LagGrid) -> list[Tensor]:
    """Return six statistics (batch, 1, rows) of the `size` rows before and after each row.

    `scores` (batch, lags, rows + size) holds each window's squared similarity. It is overwritten.
    """
    before, after, lag_counts = scores[..., :-size], scores[..., size:], grid.lag_counts[..., None]
    change = after - before
    extremes = [change.amax(1, keepdim=True), change.amin(1, keepdim=True)]
    covariance = torch.mul(before, after, out=change).sum(1, keepdim=True) / lag_counts
    rms = (scores.mul_(scores).sum(1, keepdim=True) / lag_counts + 1e-6).sqrt()
    rms_before, rms_after = rms[..., :-size], rms[..., size:]
    correlation = covariance / (rms_before * rms_after)
    return [*extremes, correlation, 5 * rms_before, 5 * rms_after, 5 * (rms_after - rms_before)]


def _compare_directions(
    scores: Tensor, row_frames: Tensor, frames: SequenceLayout, grid: LagGrid
) -> list[Tensor]:
    """Return four statistics (batch, 1, rows) of the repeats earlier and later in the sequence.

    `scores` is (batch, lags, rows), and `row_frames` (rows,) holds each row's first frame.
    """
    strengths = scores.unflatten(1, (-1, GROUP_LAGS)).amax(2).square()
    group_lags = grid.lags[:, GROUP_LAGS // 2 :: GROUP_LAGS, None]
    targets = (row_frames + group_lags) % frames.lengths[..., None]
    sides = strengths * (targets < row_frames), strengths * (targets > row_frames)
    maxima = [side.amax(1, keepdim=True) for side in sides]
    return maxima + [side.sum(1, keepdim=True).log1p() for side in sides]


def _compute_profiles(sums: Tensor, matches: Tensor) -> Tensor:
    """Return the mean similarity between consecutive `PROFILE_EDGES_ROWS` around each match.

    `matches` (batch, rows, matches) holds lag indices. The result has one more axis.
    """
    edges = get_constant(PROFILE_EDGES_ROWS, sums.device, torch.long)
    rows = torch.arange(CONTEXT_ROWS, CONTEXT_ROWS + matches.shape[1], device=sums.device)
    index = (matches * sums.shape[2] + rows[:, None])[..., None] + edges
    return sums.flatten(1).gather(1, index.flatten(1)).view(index.shape).diff() / edges.diff()
