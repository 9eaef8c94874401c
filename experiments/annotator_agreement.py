"""Score SALAMI-pop's second annotator against its first, as an upper bound for a model.

python experiments/annotator_agreement.py DATA_ROOT
"""

from pathlib import Path

import typer
from tabulate import tabulate

from data_adapters.common.progress import show_progress
from data_adapters.corpora.registry import read_corpus
from models import metrics


def main(data_root: Path) -> None:
    """Print each metric's mean over the songs that have two annotations."""
    tracks = [
        track for track in read_corpus("salami", data_root).tracks if len(track.annotations) == 2
    ]
    scores = []
    with show_progress("Scoring", len(tracks)) as bar:
        for track in tracks:
            scores.append(metrics.score_estimate(track.annotations[:1], track.annotations[1]))
            bar.advance(1)
    means = {
        name: metrics.compute_nan_mean(song[name] for song in scores) for name in metrics.METRICS
    }
    print(tabulate([{"songs": len(tracks), **means}], "keys", "github", floatfmt=".3f"))


if __name__ == "__main__":
    typer.run(main)
