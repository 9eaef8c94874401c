"""Score estimates on songs whose labels cover only their sung time.

    python experiments/sung_accuracy.py LABELS LINES ESTIMATES [ESTIMATES ...]

LABELS and each ESTIMATES are directories of label files. LINES is a JSON object that gives each
song's sung lines as [start, end] in seconds. Either score can be raised at the other's cost.
"""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import typer
from tabulate import tabulate

import musfa
from data_adapters.annotation import Annotation
from models.metrics import compute_nan_mean
from models.networks.vocal.network import SUNG_CLASSES

FRAME_S = 0.1
MIN_GAP_S = 10.0
EDGE_S = 2.0


def score_instrumental(lines_s: Sequence[Sequence[float]], estimate: Annotation) -> float:
    """Return the fraction of the long gaps between `lines_s` that has no sung class.

    The song's start and end count as lines. A gap lasts at least `MIN_GAP_S`, and `EDGE_S` at
    each of its edges is not scored. The result is NaN if there is no such gap.
    """
    duration_s = estimate.span.end_s
    times_s = np.arange(FRAME_S / 2, duration_s, FRAME_S)
    is_scored, is_sung = np.zeros((2, len(times_s)), bool)
    previous_end_s = 0.0
    for start_s, end_s in [*sorted(map(tuple, lines_s)), (duration_s, duration_s)]:
        if start_s - previous_end_s >= MIN_GAP_S:
            is_scored |= (times_s >= previous_end_s + EDGE_S) & (times_s < start_s - EDGE_S)
        previous_end_s = max(previous_end_s, end_s)
    for start_s, end_s, label in estimate.sections:
        is_sung |= (times_s >= start_s) & (times_s < end_s) & (label in SUNG_CLASSES)
    return float(np.mean(~is_sung[is_scored])) if is_scored.any() else np.nan


def main(labels: Path, lines: Path, estimates: list[Path]) -> None:
    """Print the sung and the instrumental accuracy of each directory of `estimates`."""
    lines_by_song, rows = json.loads(lines.read_text()), []
    for directory in estimates:
        songs = {path.stem: musfa.read_labels(path) for path in sorted(directory.rglob("*.lab"))}
        scores = musfa.evaluate(labels, songs)
        instrumental = compute_nan_mean(
            score_instrumental(lines_by_song[name], estimate) for name, estimate in songs.items()
        )
        rows.append((directory, len(scores["tracks"]), scores["mean"]["ACC"], instrumental))
    print(tabulate(rows, ("Estimates", "Songs", "Sung", "Instrumental"), "github", floatfmt=".3f"))


if __name__ == "__main__":
    typer.run(main)
