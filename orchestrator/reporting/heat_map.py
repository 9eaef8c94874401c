"""A heat map of a sweep's scores over two of its config keys."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

PREFERRED_AXES = ("chunk_s", "excerpts.padding_s")
MAX_LABELLED_CELLS = 100


def compute_margins(scores: pd.DataFrame) -> pd.Series:
    """Return each trial's mean difference from the mean score of each of its folds.

    Folds differ in difficulty, so this compares trials that ran different ones. `scores` is
    (trials, folds), and NaN where a trial did not run a fold.
    """
    return (scores - scores.mean()).mean(axis=1)


def draw_heat_map(
    title: str,
    trials: Sequence[tuple[Mapping[str, Any], Mapping[int, float]]],
    best: Mapping[str, Any],
) -> bytes:
    """Return a PNG in which each cell shows its best trial.

    Args:
        title: The title of the figure.
        trials: Each trial's config values and its validation score by the index of each finished
            fold. Trials may have different folds, so the colour is the mean difference from the
            folds' means.
        best: The config values of the best trial.
    """
    x_key, y_key = [*sorted(best, key=lambda key: (*PREFERRED_AXES, key).index(key)), ""][:2]
    x_values, y_values = (
        _sort_distinct([point.get(key, "") for point, _ in trials]) for key in (x_key, y_key)
    )
    scores = pd.DataFrame([fold_scores for _, fold_scores in trials])
    margins, fold_counts = compute_margins(scores), scores.count(axis=1)
    ranks = [(point == best, fold_counts[n], margins[n]) for n, (point, _) in enumerate(trials)]
    cells = {
        (y_values.index(trials[n][0].get(y_key, "")), x_values.index(trials[n][0][x_key])): n
        for n in sorted(scores.index, key=ranks.__getitem__)
    }
    colours = np.full((len(y_values), len(x_values)), np.nan)
    figure = Figure(figsize=(7.5, 4.5), layout="constrained")
    axes = figure.subplots()
    for (row, column), index in cells.items():
        is_best, fold_count, colours[row, column] = ranks[index]
        text = f"{scores.loc[index].mean():.3f} in {fold_count} fold" + "s" * int(fold_count > 1)
        if colours.size <= MAX_LABELLED_CELLS or is_best:
            text_box = {
                "facecolor": "white",
                "edgecolor": "red" if is_best else "none",
                "alpha": 0.85,
            }
            axes.text(
                column,
                row,
                text + "\nbest" * is_best,
                ha="center",
                va="center",
                bbox=text_box,
                size=8,
            )
    image = axes.imshow(colours, aspect="auto", origin="lower")
    figure.colorbar(image, label="validation score minus the mean of all trials")
    axes.set_xticks(range(len(x_values)), map(_format_tick, x_values), parse_math=False)
    axes.set_yticks(range(len(y_values)), map(_format_tick, y_values), parse_math=False)
    axes.set(xlabel=x_key, ylabel=y_key, title=title)
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=100)
    return buffer.getvalue()


def _sort_distinct(values: list[Any]) -> list[Any]:
    distinct = list({repr(value): value for value in values}.values())
    try:
        return sorted(distinct)
    except TypeError:  # such as null among numbers
        return distinct


def _format_tick(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)
