"""The learned blocks of an ensemble member.

In each `forward`, `x` is the hidden state (batch, rows, width), `rows` and `frames` are the
layouts of those two time axes, and `weights` holds each sequence's weights. The attribute names
of submodules are keys in model files.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.networks.whole_song.ensemble import LayerNorm, Linear, MemberWeights, Sequential
from models.networks.whole_song.repeats import ROW_FRAMES
from models.networks.whole_song.sequences import SequenceLayout

EDGE_SIZE = 24  # of the embedding of one match between a row and a repeat
SECTION_HEADS = 4
SECTION_RADIUS_ROWS = 4  # a section starts at a maximum of the boundary logits within this radius
RELATION_SIZE = 5


class ChannelDropout(nn.Dropout):
    """Dropout of a channel for a whole sequence, since neighboring steps are redundant."""

    def forward(self, input: Tensor) -> Tensor:
        """Drop channels of `input` (batch, time, channels), independently for each sequence."""
        if not self.training:
            return input
        return input * super().forward(input.new_ones(len(input), 1, input.shape[2]))


class DilatedBlock(nn.Module):
    """A pre-norm residual block around a convolution of three taps, `dilation` rows apart."""

    def __init__(self, width: int, dilation: int, dropout: float) -> None:
        super().__init__()
        self.offsets = range(-dilation, dilation + 1, dilation)
        self.norm = LayerNorm(width)
        self.layers = Sequential(
            Linear(3 * width, width), nn.SiLU(), ChannelDropout(dropout), Linear(width, width)
        )

    def forward(self, x: Tensor, rows: SequenceLayout, weights: MemberWeights) -> Tensor:
        """Return the updated state, (batch, rows, width)."""
        neighbors = rows.stack_neighbors(self.norm(x, weights), self.offsets)
        return x.add(self.layers(neighbors, weights), alpha=0.5)


class RepeatAttention(nn.Module):
    """Attention from each row to the state at its matches, plus the sequence's mean state."""

    def __init__(self, width: int, dropout: float, heads: int = 3, size: int = 32) -> None:
        super().__init__()
        self.norm = LayerNorm(width)
        self.value, self.attention = Linear(width, size), Linear(EDGE_SIZE, heads)
        self.merge = Sequential(ChannelDropout(dropout), Linear(heads * size + width, width))
        self.song = Linear(width, width)

    def forward(
        self,
        x: Tensor,
        match_rows: Tensor,
        edges: Tensor,
        rows: SequenceLayout,
        weights: MemberWeights,
    ) -> Tensor:
        """Return the updated state, (batch, rows, width).

        `match_rows` (batch, rows, matches) holds the row of each match, and `edges`
        (batch, rows, matches, EDGE_SIZE) its embedding.
        """
        normed = self.norm(x, weights)
        attention = (3 * self.attention(edges, weights)).mT.softmax(3)
        attended = attention @ rows.gather(self.value(normed, weights), match_rows)
        merged = self.merge(torch.cat([attended.flatten(2), normed], 2), weights)
        return x + merged + self.song(rows.compute_mean(normed), weights)


class SectionAttention(nn.Module):
    """Self-attention between the sections that the previous stack's boundaries define."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.norm, self.place = LayerNorm(width), Linear(4, width)
        self.project = Linear(width, 3 * width)
        self.bias = Sequential(Linear(RELATION_SIZE, 16), nn.ReLU(), Linear(16, SECTION_HEADS))
        self.merge = Linear(width + SECTION_HEADS * RELATION_SIZE, width)
        self.feed = Sequential(
            LayerNorm(width),
            Linear(width, 2 * width),
            nn.SiLU(),
            nn.Dropout(dropout),
            Linear(2 * width, width),
        )
        self.dropout = ChannelDropout(dropout)

    def forward(
        self,
        x: Tensor,
        boundary_logits: Tensor,
        match_rows: Tensor,
        match_strengths: Tensor,
        rows: SequenceLayout,
        weights: MemberWeights,
    ) -> Tensor:
        """Return the updated state, (batch, rows, width).

        `boundary_logits` is (batch, rows). `match_rows` and `match_strengths` are
        (batch, rows, matches).
        """
        section_index = self._assign_sections(boundary_logits, rows)
        counts = section_index[:, -1:] + 1
        # This synchronizes with the device. Padding to the upper bound of a section for every
        # five rows instead would take about 25 times the memory for pairs of sections.
        sections = SequenceLayout(counts.flatten().tolist(), counts)
        sizes = x.new_zeros(sections.mask.shape).scatter_add_(1, section_index, rows.mask.to(x))
        sizes = sizes.clamp(min=1)

        def pool_sections(values: Tensor) -> Tensor:
            sums = sections.scatter_sum(rows.zero_padding(values), section_index)
            return sums / sizes[..., None]

        overlap = x.new_zeros(*section_index.shape, sections.max_length).scatter_reduce_(
            2, rows.gather(section_index, match_rows), match_strengths, "amax"
        )
        log_sizes = sizes.log()
        relations = _describe_section_pairs(3 * pool_sections(overlap), log_sizes, sections)
        z = self.norm(pool_sections(x), weights)
        z = z + self.place(_describe_sections(log_sizes, sections), weights)
        z = z + self.merge(self._attend(z, relations, sections, weights), weights)
        z = self.dropout(z + self.feed(z, weights))
        return x.add(sections.gather(z, section_index), alpha=0.5)

    def _assign_sections(self, logits: Tensor, rows: SequenceLayout) -> Tensor:
        """Return each row's section index, (batch, rows). Padding joins the last section."""
        radius = SECTION_RADIUS_ROWS
        logits = logits.where(rows.mask, -torch.inf)
        windows = F.pad(logits, (radius, radius), value=-torch.inf).unfold(1, 2 * radius + 1, 1)
        # Training varies the threshold, so that the layer also learns from wrong segmentations.
        threshold = 0.5 * torch.randn_like(logits[:, :1]) - 1 if self.training else -1
        is_start = (windows.argmax(2) == radius) & (logits > threshold)
        is_start[:, 0].zero_()
        return is_start.cumsum(1)

    def _attend(
        self, z: Tensor, relations: Tensor, sections: SequenceLayout, weights: MemberWeights
    ) -> Tensor:
        """Return each head's attended values and relations, (batch, sections, merge inputs)."""
        projected = self.project(z, weights).unflatten(2, (3, SECTION_HEADS, -1))
        query, key, value = projected.permute(2, 0, 3, 1, 4)
        bias = self.bias(relations, weights).permute(0, 3, 1, 2)
        scores = (3 * bias).add(query @ key.mT, alpha=query.shape[3] ** -0.5)
        if sections.is_padded:
            scores = scores.where(sections.mask[:, None, None], -torch.inf)
        attention = scores.softmax(3)
        attended = [(attention @ value).transpose(1, 2), attention.transpose(1, 2) @ relations]
        return torch.cat(attended, 3).flatten(2)


def _describe_sections(log_sizes: Tensor, sections: SequenceLayout) -> Tensor:
    """Return (batch, sections, 4): absolute and relative size, and proximity to either end."""
    ascending = log_sizes.where(sections.mask, torch.inf).sort().values
    median = ascending.gather(1, sections.lengths // 2)
    near_start = (sections.positions / -2).exp().expand_as(log_sizes)
    near_end = (sections.count_remaining_steps() / -2).exp()
    return torch.stack([log_sizes - 3, log_sizes - median, near_start, near_end], 2)


def _describe_section_pairs(overlap: Tensor, log_sizes: Tensor, sections: SequenceLayout) -> Tensor:
    """Return (batch, sections, sections, RELATION_SIZE): repetition, size ratio and distance."""
    distance = (sections.positions[:, None] - sections.positions).expand_as(overlap)
    size_similarity = (-4 * (log_sizes[..., None] - log_sizes[:, None]).abs()).exp()
    adjacency = distance * (distance.abs() == 1)
    return torch.stack([overlap, overlap.mT, size_similarity, adjacency, (distance / 4).tanh()], 3)


class FrameRefinement(nn.Module):
    """Upsampling from rows to frames, with attention from each frame to its matches."""

    def __init__(self, width: int, size: int, outputs: int) -> None:
        super().__init__()
        self.spread = Linear(width, ROW_FRAMES * size)
        self.local, self.merge = Linear(3 * size, size), Linear(2 * size, size)
        self.attention = Linear(EDGE_SIZE, 1)
        self.head = Linear(3 * size, outputs)

    def forward(
        self,
        x: Tensor,
        frame_state: Tensor,
        match_frames: Tensor,
        edges: Tensor,
        frames: SequenceLayout,
        weights: MemberWeights,
    ) -> Tensor:
        """Return (batch, frames, 3 * size), which `head` maps to a correction of the logits.

        `frame_state` is (batch, frames, size), `match_frames` (batch, rows, ROW_FRAMES, matches)
        and `edges` (batch, rows, matches, EDGE_SIZE).
        """
        y = F.silu(self.spread(x, weights).view(frame_state.shape) + frame_state)
        y = y + F.silu(self.local(frames.stack_neighbors(y, range(-2, 3, 2)), weights))
        attention = (3 * self.attention(edges, weights)).mT.softmax(3)
        attended = (attention @ frames.gather(y, match_frames.mT).flatten(3)).view(y.shape)
        merged = F.silu(self.merge(torch.cat([y, attended], 2), weights))
        return frames.stack_neighbors(merged, range(-1, 2))
