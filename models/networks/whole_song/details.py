"""The auxiliary loss on a song's phrases, bars, voice, chords and section letters.

These outputs only shape the hidden state in training. Decoding does not read them.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from data_adapters.annotation import NO_CHORD
from models.losses import LossTerm, masked_cross_entropy

FRAME_OUTPUT_SIZES = (1, 1)  # the starts of phrases and of bars
ROW_OUTPUT_SIZES = (1, NO_CHORD + 1, 16)  # the voice, the chord's root, an embedding of the letter
OUTPUT_SIZE = sum(FRAME_OUTPUT_SIZES + ROW_OUTPUT_SIZES)
START_SIGMA_S = 0.2
START_LOGIT_OFFSET = -2.0  # few frames are a start
PAIR_FRAMES = slice(2, None, 8)  # the frames that are compared with one another


def compute_detail_loss(outputs: Tensor, details: Tensor) -> dict[str, LossTerm]:
    """Return the weighted terms for `outputs` (batch, time, OUTPUT_SIZE) and `Targets.details`."""
    phrase, bar, voice, chord, embedding = outputs.split(FRAME_OUTPUT_SIZES + ROW_OUTPUT_SIZES, 2)
    is_known = ~details[..., 0].isnan()
    phrase_distance_s, bar_distance_s, is_sung, root, letter = details.nan_to_num().unbind(2)

    def compute_start_loss(logits: Tensor, distance_s: Tensor, weight: float) -> LossTerm:
        target = (-0.5 * (distance_s / START_SIGMA_S).clamp(max=6) ** 2).exp()
        return masked_cross_entropy(logits[..., 0] + START_LOGIT_OFFSET, target, is_known, weight)

    chord_losses = F.cross_entropy(chord.mT, root.long(), reduction="none")
    return {
        "phrase": compute_start_loss(phrase, phrase_distance_s, 2.0),
        "bar": compute_start_loss(bar, bar_distance_s, 1.0),
        "voice": masked_cross_entropy(voice[..., 0], is_sung, is_known, 0.7),
        "chord": LossTerm(0.2 * (chord_losses * is_known).sum(), is_known.sum()),
        "letter": _compute_letter_loss(embedding[:, PAIR_FRAMES], letter[:, PAIR_FRAMES]),
    }


def _compute_letter_loss(embedding: Tensor, letter: Tensor) -> LossTerm:
    """Return the loss of predicting from the cosine whether two frames have the same letter."""
    unit = F.normalize(embedding, dim=2)
    is_same = letter[..., None] == letter[:, None]
    is_known = torch.minimum(letter[..., None], letter[:, None]) > 0
    return masked_cross_entropy(6 * unit @ unit.mT - 3, is_same.to(unit), is_known, 1.0)
