"""The contribution of each further part of a feature list: its frames, and their repetition."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.features.spec import FeaturePart
from models.layers.feature_parts import initialize_to_zero
from models.layers.normalization import Standardizer
from models.networks.whole_song.encoders import fold_dimensions, pool_rows
from models.networks.whole_song.ensemble import Linear, MemberWeights
from models.networks.whole_song.layers import ChannelDropout
from models.networks.whole_song.repeats import SUMMARY_SIZE, find_repeats
from models.networks.whole_song.sequences import SequenceLayout

PROJECTION_SIZE = 16
SEARCH_SIZE = 192  # the most dimensions in the repeat search
HIGH_PASS_FRAMES = 15  # about 3 s
CONTEXT_ROWS = 9  # about 7 s
ROW_STATE_SIZE = 3 * PROJECTION_SIZE + 2 * SUMMARY_SIZE


class Contribution(NamedTuple):
    """The terms that one part adds to a member's states.

    Attributes:
        frames: (batch, frames, frame state size), for the frame state.
        input_rows: (batch, rows, width), for the input of the first stack.
        output_rows: (batch, rows, width), for the input of the head. Through it a part can
            change the labels even if the stacks are frozen.
    """

    frames: Tensor
    input_rows: Tensor
    output_rows: Tensor


class AddedPart(nn.Module):
    """Maps a part to a `Contribution`, which is zero until the part is trained.

    The attribute names of submodules are keys in model files.
    """

    def __init__(self, part: FeaturePart, frame_size: int, width: int, dropout: float) -> None:
        super().__init__()
        self.standardizer = Standardizer(part)
        self.dropout = ChannelDropout(dropout)
        self.project = Linear(part.spec.bins, PROJECTION_SIZE)
        self.to_frames = initialize_to_zero(Linear(PROJECTION_SIZE, frame_size))
        self.to_rows = initialize_to_zero(Linear(ROW_STATE_SIZE, 2 * width))

    def forward(
        self, steps: Tensor, frames: SequenceLayout, rows: SequenceLayout, weights: MemberWeights
    ) -> Contribution:
        """Return the contribution of this part's columns of `steps`.

        `steps` is (batch, frames, stride, bins of the whole list).
        """
        x = self.standardizer(steps[..., self.standardizer.columns].mean(2))
        projected = self.project(self.dropout(x), weights).tanh()
        pooled, repetition = pool_rows(projected), describe_repetition(x, frames)
        context = rows.compute_moving_mean(pooled, CONTEXT_ROWS)
        relative = rows.standardize(torch.cat([context, repetition], 2))
        state = self.dropout(torch.cat([pooled, context, repetition, relative], 2))
        return Contribution(
            self.to_frames(projected, weights), *self.to_rows(state, weights).chunk(2, 2)
        )


def describe_repetition(x: Tensor, frames: SequenceLayout) -> Tensor:
    """Return (batch, rows, SUMMARY_SIZE): how exactly the fast changes of `x` are repeated.

    `x` is (batch, frames, size). The moving mean holds the timbre, which all sections share. In a
    speech encoder's frames the remainder follows the words, which repeat in a chorus only.
    """
    folded = fold_dimensions(x, min(SEARCH_SIZE, x.shape[2]))
    centered = folded - frames.compute_mean(folded)
    changes = centered - frames.compute_moving_mean(centered, HIGH_PASS_FRAMES)
    return find_repeats(frames.zero_padding(F.normalize(changes, dim=2, eps=0.3)), frames).summary
