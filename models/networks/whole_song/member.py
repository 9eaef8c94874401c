"""One member of the whole-song ensemble: from features to logits."""

from dataclasses import dataclass
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.features.spec import FeatureSpec
from models.layers.feature_parts import split_parts
from models.layers.front_ends import FrontEndOptions
from models.networks.whole_song import details, layers
from models.networks.whole_song.added_features import AddedPart
from models.networks.whole_song.descriptors import (
    FRAME_DESCRIPTOR_SIZE,
    POSITION_SIZE,
    ROW_DESCRIPTOR_SIZE,
    SMOOTHED_SIZE,
    Descriptors,
    compute_descriptors,
    select_frame_matches,
)
from models.networks.whole_song.encoders import ChromaEncoder, EmbeddingEncoder, SpectrumEncoder
from models.networks.whole_song.ensemble import LayerNorm, Linear, MemberWeights
from models.networks.whole_song.repeats import PROFILE_SIZE, ROW_FRAMES
from models.networks.whole_song.sequences import SequenceLayout

DILATIONS = (1, 2, 4, 8)
FRAME_STATE_SIZE = 24


@dataclass(frozen=True)
class SmallFrontEndOptions(FrontEndOptions):
    """The keys under `network.front_end`, with fewer channels by default than SpecTNT has."""

    channels: tuple[int, ...] = (8, 16, 32)


SMALL_FRONT_END = SmallFrontEndOptions()


@dataclass(frozen=True)
class MemberOptions:
    """The options of one member. The field names are config keys and are stored in model files."""

    width: int = 64
    stacks: int = 3
    dropout: float = 0.25
    repeats: bool = True  # search for repeats, and attend to the state there
    sections: bool = True  # attend between the sections found so far
    relative: bool = True  # also provide each descriptor standardized over the song
    details: bool = False  # also learn phrases, bars, voice, chords and letters, where known
    key_change: bool = True  # chroma only
    noise: float = 0.2  # chroma only; 0 also disables the random gains
    front_end: SmallFrontEndOptions = SMALL_FRONT_END  # STFT and mel only

    def __post_init__(self) -> None:
        """Raise ValueError for a value that is out of range."""
        if self.width < 1 or self.width % layers.SECTION_HEADS:
            raise ValueError(f"width must be a positive multiple of {layers.SECTION_HEADS}")
        if self.stacks < 1 or self.noise < 0 or not 0 <= self.dropout < 1:
            raise ValueError("stacks must be at least 1, noise at least 0, dropout 0 to below 1")


class Member(nn.Module):
    """An encoder, fixed descriptors, and stacks of dilated blocks with attention between them.

    The attribute names of submodules are keys in model files.
    """

    def __init__(self, spec: FeatureSpec, options: MemberOptions, class_count: int) -> None:
        super().__init__()
        self.options, width, dropout = options, options.width, options.dropout
        primary, added_parts = split_parts(spec)
        self.columns = primary.columns
        self.encoder: ChromaEncoder | EmbeddingEncoder | SpectrumEncoder
        if primary.spec.kind == "chroma":
            self.encoder = ChromaEncoder(options.noise, options.key_change)
        elif primary.spec.is_embedding:
            self.encoder = EmbeddingEncoder(primary, dropout)
        else:
            self.encoder = SpectrumEncoder(primary.spec, options.front_end)
        self.fine = Linear(FRAME_DESCRIPTOR_SIZE, FRAME_STATE_SIZE)
        self.edge = Linear(PROFILE_SIZE, layers.EDGE_SIZE)
        input_size = ROW_DESCRIPTOR_SIZE + ROW_FRAMES * FRAME_STATE_SIZE
        self.absolute = Linear(input_size + POSITION_SIZE + 3 * layers.EDGE_SIZE, width)
        self.relative = Linear(input_size + SMOOTHED_SIZE, width) if options.relative else None
        self.stacks = nn.ModuleList(
            nn.ModuleList(layers.DilatedBlock(width, dilation, dropout) for dilation in DILATIONS)
            for _ in range(options.stacks)
        )
        self.reads = nn.ModuleList(layers.RepeatAttention(width, dropout) for _ in self.stacks[1:])
        self.comparisons = nn.ModuleList(
            layers.SectionAttention(width, dropout) for _ in self.reads if options.sections
        )
        self.norm = LayerNorm(width)
        self.head = Linear(width, ROW_FRAMES + class_count)
        nn.init.constant_(self.head.bias[:ROW_FRAMES], -3)  # boundaries are rare
        self.sharpen = layers.FrameRefinement(width, FRAME_STATE_SIZE, 1 + class_count)
        self.added_features = nn.ModuleDict(
            {
                name: AddedPart(part, FRAME_STATE_SIZE, width, dropout)
                for name, part in added_parts.items()
            }
        )
        if options.details:
            self.frame_details = Linear(3 * FRAME_STATE_SIZE, sum(details.FRAME_OUTPUT_SIZES))
            self.row_details = Linear(width, sum(details.ROW_OUTPUT_SIZES))

    def forward(
        self, features: Tensor, frames: SequenceLayout, weights: MemberWeights, range_frames: int
    ) -> Tensor:
        """Compute the logits of a batch of sequences.

        Args:
            features: (batch, frames * stride, bins), finite in the padding too.
            frames: The layout of the output frames. Each length is a multiple of `ROW_FRAMES`.
            weights: Each sequence's weights, with this member as the first.
            range_frames: The longest lag at which repeats are searched.

        Returns:
            (batch, frames, stacks * curves): the last stack's logits, then each earlier one's. A
            stack's curves are the boundary curve, then one for each class. With the option
            `details`, `details.OUTPUT_SIZE` outputs follow.
        """
        rows = frames.downsample(ROW_FRAMES)
        encoding = self.encoder(features[..., self.columns], frames, rows, weights)
        descriptors = compute_descriptors(
            encoding, frames, rows, self.options.repeats, range_frames
        )
        match_rows, strengths = descriptors.match_rows, descriptors.repeats.strengths
        edges = self.edge(descriptors.repeats.profiles, weights).relu()
        frame_state = F.silu(self.fine(descriptors.frames, weights))
        x = self._project_inputs(descriptors, frame_state, edges, rows, weights)
        steps = features.unflatten(1, (-1, self.encoder.stride))
        added = [part(steps, frames, rows, weights) for part in self.added_features.values()]
        frame_state = sum((part.frames for part in added), frame_state)
        x = sum((part.input_rows for part in added), x)

        row_logits: list[Tensor] = []
        for index, stack in enumerate(self.stacks):
            if index:
                x = self.reads[index - 1](x, match_rows, edges, rows, weights)
            if index and self.comparisons:
                boundaries = row_logits[0].detach()[..., :ROW_FRAMES].amax(2)
                x = self.comparisons[index - 1](x, boundaries, match_rows, strengths, rows, weights)
            for block in cast(nn.ModuleList, stack):
                x = block(x, rows, weights)
            normed = sum((part.output_rows for part in added), self.norm(x, weights))
            row_logits.insert(0, self.head(normed, weights))
        frame_edges = select_frame_matches(edges)
        refined = self.sharpen(
            normed, frame_state, descriptors.match_frames, frame_edges, frames, weights
        )
        logits = _expand_to_frames(torch.stack(row_logits, 2))
        correction = self.sharpen.head(refined, weights)
        logits = logits + F.pad(correction, (0, logits.shape[2] - correction.shape[2]))
        if not self.options.details:
            return logits
        row_outputs = self.row_details(normed, weights).repeat_interleave(ROW_FRAMES, 1)
        return torch.cat([logits, self.frame_details(refined, weights), row_outputs], 2)

    def _project_inputs(
        self,
        descriptors: Descriptors,
        frame_state: Tensor,
        edges: Tensor,
        rows: SequenceLayout,
        weights: MemberWeights,
    ) -> Tensor:
        """Return the initial hidden state, (batch, rows, width)."""
        row_state = frame_state.view(*rows.mask.shape, -1)
        mean_edges = edges.unflatten(2, (3, -1)).mean(3).flatten(2)
        absolute = torch.cat([descriptors.rows, row_state, descriptors.position, mean_edges], 2)
        x = self.absolute(absolute, weights)
        if self.relative is None:
            return x
        relative = torch.cat([descriptors.relative, rows.standardize(row_state)], 2)
        return x + self.relative(relative, weights)


def _expand_to_frames(row_logits: Tensor) -> Tensor:
    """Map (batch, rows, stacks, ROW_FRAMES + classes) to (batch, frames, stacks * curves)."""
    boundaries, classes = row_logits.split([ROW_FRAMES, row_logits.shape[3] - ROW_FRAMES], 3)
    classes = classes[:, :, None].expand(-1, -1, ROW_FRAMES, -1, -1)
    return torch.cat([boundaries.mT[..., None], classes], 4).flatten(3).flatten(1, 2)
