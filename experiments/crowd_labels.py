"""Label Billboard's songs with a simulated crowd, as a corpus for experiments/crowd_labels.yaml.

python experiments/crowd_labels.py --data ROOT [--out OTHER_ROOT]
musfa grid --config experiments/crowd_labels.yaml --data ROOT
"""

import csv
from pathlib import Path
from typing import Annotated

import typer

from crowd.analysis.pipeline import analyze_study
from crowd.design.cost import estimate_cost
from crowd.design.songs import build_song
from crowd.design.tasks import design_tasks
from crowd.reporting.export import export_consensus
from crowd.simulation.simulator import simulate_study
from crowd.storage.study import StudySettings
from data_adapters.corpora.registry import CORPORA, read_corpus

CORPUS_NAME = "simulated_crowd"


def ensure_symlink(path: Path, target: Path) -> None:
    """Create `path` as a symbolic link to `target`, unless it exists."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        path.symlink_to(target.resolve())


def main(
    data_root: Annotated[
        Path, typer.Option("--data", envvar="MUSFA_DATA", help="A data root with billboard/.")
    ],
    output_root: Annotated[
        Path | None, typer.Option("--out", help="A separate data root for the output.")
    ] = None,
    listeners: Annotated[int, typer.Option(min=1, help="Paid listeners per clip.")] = 9,
    seed: int = 0,
) -> None:
    """Label Billboard's songs with a simulated crowd, as a corpus of boundaries."""
    tracks = {track.id: track for track in read_corpus("billboard", data_root).tracks}
    if not tracks:
        raise SystemExit(
            f"error: {data_root} has no Billboard. {CORPORA['billboard'].setup_instructions}"
        )
    songs = [
        build_song(track.id, track.annotations, duration_s=track.annotations[0].span.end_s)
        for track in tracks.values()
    ]
    plan = design_tasks(songs, seed=seed)
    # The threshold is not fitted, because it must not depend on the labels of test songs.
    result = analyze_study(simulate_study(plan, listeners, seed=seed), fit_threshold=False)
    corpus_directory = (output_root or data_root) / CORPUS_NAME
    skipped_titles = export_consensus(result, corpus_directory)
    exported_tracks = [tracks[name] for name in result.songs if name not in skipped_titles]
    ensure_symlink(corpus_directory.parent / "billboard", data_root / "billboard")
    for track in exported_tracks:
        if track.signal:
            ensure_symlink(corpus_directory / track.id / track.signal.name, track.signal)
    # The grid matches artist and title to exclude duplicates of test songs from training.
    with (corpus_directory / "metadata.csv").open("w", encoding="utf-8", newline="") as file:
        rows = [(track.id, track.artist, track.title) for track in exported_tracks]
        csv.writer(file).writerows([("file", "artist", "title"), *rows])
    cost = estimate_cost(plan.task_count, StudySettings(listeners_per_clip=listeners))
    f_measure = result.method_comparison.loc["weighted", "f"]
    print(
        f"Wrote {len(exported_tracks)} songs to {corpus_directory}. The simulated consensus has F "
        f"{f_measure:.3f} at 3 s against Billboard's annotators; "
        f"real listeners would cost ${cost.total_usd:,.0f}."
    )


if __name__ == "__main__":
    typer.run(main)
