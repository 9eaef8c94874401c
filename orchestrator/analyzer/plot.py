"""Plots of sections above the network's output curves."""

import io
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

from data_adapters.annotation import CLASSES, Section
from models.decoding import Curves
from models.inference.analysis import Analysis, ScoredSection, format_time
from orchestrator.analyzer.colors import assign_colors

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CHARACTERS_PER_INCH = 13


def draw_sections(
    axes: "Axes",
    sections: Sequence[Section | ScoredSection],
    y: float = 0,
    height: float = 1,
    classes: Sequence[str] = CLASSES,
) -> None:
    """Draw `sections` as colored bars from `y` to `y + height`, labelled where the text fits.

    `classes` is the label set, which determines the colors.
    """
    if not sections:
        return
    spans = [(section.start_s, section.end_s - section.start_s) for section in sections]
    palette = assign_colors([*classes, *(section.label for section in sections)])
    colors = [palette[section.label] for section in sections]
    axes.broken_barh(spans, (y, height), facecolors=colors, edgecolor="white")
    characters_per_s = CHARACTERS_PER_INCH * axes.bbox.width / axes.figure.dpi / sections[-1].end_s
    for (start_s, duration_s), section in zip(spans, sections, strict=True):
        if len(section.label) <= duration_s * characters_per_s:
            center = (start_s + duration_s / 2, y + height / 2)
            axes.text(
                *center, section.label, ha="center", va="center", fontsize=8, parse_math=False
            )


def render_png(analysis: Analysis) -> bytes:
    """Render the sections, boundaries and curves of `analysis` as a PNG."""
    from matplotlib.figure import Figure  # slow to import, and HTML output needs only the colors

    figure = Figure(figsize=(12, 4.5), layout="constrained")
    section_axes, *panels = figure.subplots(3, sharex=True, height_ratios=[1, 2, 3])
    draw_sections(section_axes, analysis.annotation.sections, classes=analysis.curves.classes)
    section_axes.set(xlim=(0, analysis.duration_s), ylim=(0, 1), yticks=[])
    section_axes.set_title(analysis.name, loc="left", parse_math=False)
    _draw_curves(analysis.curves, *panels)
    for axes in panels:
        times_s = [boundary.time_s for boundary in analysis.boundaries]
        axes.vlines(times_s, 0, 1, "grey", "dotted", lw=1, transform=axes.get_xaxis_transform())
    panels[-1].set_xlabel("time (min:s)")
    panels[-1].locator_params("x", steps=[1, 1.5, 3, 6, 10])
    panels[-1].xaxis.set_major_formatter(lambda time_s, _: format_time(time_s).removesuffix(".0"))
    buffer = io.BytesIO()
    with warnings.catch_warnings(
        action="ignore"
    ):  # glyphs of the title may be missing from the font
        figure.savefig(buffer, format="png", dpi=120)
    return buffer.getvalue()


def _draw_curves(curves: Curves, upper: "Axes", lower: "Axes") -> None:
    """Plot the first output on `upper`, and the rest on `lower` as lines or as a heat map."""
    values, times_s, classes = curves.values, curves.times_s, curves.classes
    are_probabilities = values.min() >= 0 and values.max() <= 1
    upper.plot(times_s, values[:, 0], color="black", lw=1)
    upper.set_ylabel("boundary" if are_probabilities else "first output")
    if are_probabilities and values.shape[1] == 1 + len(classes):
        colors = assign_colors(classes)
        for label, curve in zip(classes, values.T[1:], strict=True):
            lower.plot(times_s, curve, color=colors[label], label=label.replace("$", r"\$"))
        lower.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8)
        lower.set_ylabel("class")
    elif are_probabilities and values.shape[1] <= len(CLASSES):
        lower.plot(times_s, values[:, 1:])
        lower.set_ylabel("other outputs")
    else:
        extent = (times_s[0], times_s[-1] + curves.hop_s, 0, values.shape[1])
        lower.imshow(values.T, aspect="auto", origin="lower", extent=extent)
        lower.set_ylabel("outputs")
    if are_probabilities:
        upper.set_ylim(0, 1.02)
