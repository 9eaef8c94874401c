"""The color of each class in plots and pages."""

from collections.abc import Iterable
from itertools import cycle

# The Okabe-Ito palette, which is colorblind-safe. Black text is legible on each color.
LABEL_COLORS = {
    "intro": "#F0E442",
    "verse": "#56B4E9",
    "chorus": "#E69F00",
    "bridge": "#009E73",
    "inst": "#CC79A7",
    "outro": "#D55E00",
    "silence": "#BBBBBB",
}
# For other classes: Paul Tol's light palette, and then ColorBrewer's Set3.
EXTRA_COLORS = (
    *("#EE8866", "#44BB99", "#FFAABB", "#BBCC33", "#99DDFF", "#EEDD88", "#77AADD", "#AAAA00"),
    *("#BEBADA", "#CCEBC5", "#BC80BD", "#FFFFB3"),
)


def assign_colors(labels: Iterable[str]) -> dict[str, str]:
    """Return a color for each default class and for each of `labels`.

    Other labels get theirs in order, so pass a model's classes first for equal colors in all songs.
    """
    other_labels = dict.fromkeys(label for label in labels if label not in LABEL_COLORS)
    return LABEL_COLORS | dict(zip(other_labels, cycle(EXTRA_COLORS)))
