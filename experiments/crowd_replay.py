"""Replay the pilot's real answers with fewer listeners per clip, and compare with the simulator.

python experiments/crowd_replay.py PILOT_DIRECTORY [--orders 30]
"""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import pandas as pd
import typer

from crowd.analysis.consensus import group_answers_by_song
from crowd.analysis.quality_control import classify_listeners, join_valid_answers
from crowd.analysis.validation import compute_hit_rate, estimate_weighted_boundaries
from crowd.design.tasks import design_tasks
from crowd.formats.ingest import ingest_answers
from crowd.listeners import Crowd
from crowd.records import DEFAULT_BATCH, StudyData
from crowd.simulation.sample_size import simulate_f_measure
from crowd.storage.study import read_study

LISTENER_COUNTS = (1, 2, 4, 6, 9, 12, 15, 20)


def select_first_answers(answers: pd.DataFrame, count: int, seed: int) -> pd.DataFrame:
    """Return the first `count` answers to each clip, when listeners arrive in a random order."""
    listener_indices, listener_ids = pd.factorize(answers["listener"])
    arrival_ranks = np.random.default_rng(seed).permutation(len(listener_ids))[listener_indices]
    return answers.iloc[np.argsort(arrival_ranks, kind="stable")].groupby("clip").head(count)


def replay_study(data: StudyData, counts: Sequence[int], order_count: int) -> pd.DataFrame:
    """Score the weighted consensus of a labelled study, with cross-validated thresholds.

    Args:
        data: The study's tables.
        counts: Numbers of paid listeners per clip. Rejected listeners count, but are not used.
        order_count: The number of random arrival orders.

    Returns:
        A row per count with the mean `accepted_per_clip`, and the mean `f` and the standard
        deviation `f_std` over the orders of the F-measure at 3 s.
    """
    answers = join_valid_answers(data, classify_listeners(data))
    experts = {song.title: song.experts for song in data.songs}
    rows = []
    for count in counts:
        for seed in range(order_count):
            accepted = select_first_answers(answers, count, seed).query("accepted")
            song_answers = group_answers_by_song(accepted)
            estimates_s = estimate_weighted_boundaries(
                song_answers, {title: experts[title] for title in song_answers}
            )
            f_measures = [
                compute_hit_rate(references, estimates_s.get(title, np.empty(0)))[2]
                for title, references in experts.items()
            ]
            rows.append((count, len(accepted) / len(data.studied_clips), np.mean(f_measures)))
    table = pd.DataFrame(rows, columns=["listeners", "accepted", "f"]).groupby("listeners")
    return table.agg(accepted_per_clip=("accepted", "mean"), f=("f", "mean"), f_std=("f", "std"))


def main(
    pilot_directory: Path, order_count: Annotated[int, typer.Option("--orders", min=2)] = 30
) -> None:
    """Print the real and the simulated F at 3 s for each number of paid listeners per clip."""
    with TemporaryDirectory() as study_directory:
        ingest_answers([pilot_directory], Path(study_directory))
        pilot = read_study(Path(study_directory))
    table = replay_study(pilot, LISTENER_COUNTS, order_count)
    songs = [song.model_copy(update={"batch": DEFAULT_BATCH}) for song in pilot.songs]
    # A copy supplies the hidden clips, so that the simulation studies all of the pilot's songs.
    plan = design_tasks([*songs, songs[0].model_copy(update={"title": "hidden"})], ["hidden"])
    table["simulated_f"] = [
        np.mean([simulate_f_measure(plan, count, Crowd(), seed) for seed in range(order_count)])
        for count in table.index
    ]
    print(table.to_markdown(floatfmt=".3f"))


if __name__ == "__main__":
    typer.run(main)
