"""Simulated estimate of the listeners per clip, and the cost, that a target F-measure requires."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from crowd.analysis.consensus import group_answers_by_song
from crowd.analysis.pipeline import table_to_dict
from crowd.analysis.quality_control import select_accepted_answers
from crowd.analysis.validation import compute_hit_rate, estimate_weighted_boundaries
from crowd.design.cost import estimate_cost
from crowd.formats.csv_files import write_csv
from crowd.listeners import Crowd
from crowd.records import StudyData
from crowd.reporting.figures import plot_sample_size_curve
from crowd.simulation.simulator import simulate_study
from crowd.storage.study import StudySettings
from data_adapters.common.progress import iterate_with_progress

DEFAULT_LISTENER_COUNTS = (1, 2, 3, 4, 5, 7, 9, 12, 15, 20, 30)


def simulate_f_measure(plan: StudyData, listeners_per_clip: int, crowd: Crowd, seed: int) -> float:
    """Return the mean F at 3 s of one simulated study's consensus, at the default threshold."""
    answers = select_accepted_answers(simulate_study(plan, listeners_per_clip, crowd, seed))
    song_answers = group_answers_by_song(answers) if len(answers) else {}
    estimates_s = estimate_weighted_boundaries(song_answers, experts={})
    f_measures = [
        compute_hit_rate(song.experts, estimates_s.get(song.title, np.empty(0)))[2]
        for song in plan.songs
        if not song.hidden
    ]
    return float(np.mean(f_measures))


def sweep_listener_counts(
    plan: StudyData,
    settings: StudySettings,
    crowd: Crowd,
    seed: int = 0,
    listener_counts: Sequence[int] = DEFAULT_LISTENER_COUNTS,
) -> pd.DataFrame:
    """Simulate `plan` 2 to 8 times for each of `listener_counts`, more often for fewer songs.

    Returns:
        A table indexed by listeners per clip: the mean `f` and standard deviation `f_std` of the
        F-measure at 3 s, and the study's total `cost_usd` at the reward in `settings`.
    """
    repeat_count = int(np.clip(80 // len(plan.songs), 2, 8))
    rows = {}
    for count in iterate_with_progress(listener_counts, "Simulating"):
        f_measures = [
            simulate_f_measure(plan, count, crowd, seed + repeat) for repeat in range(repeat_count)
        ]
        cost = estimate_cost(
            plan.task_count, settings.model_copy(update={"listeners_per_clip": count})
        )
        rows[count] = (np.mean(f_measures), np.std(f_measures, ddof=1), cost.total_usd)
    return pd.DataFrame(rows.values(), list(rows), ["f", "f_std", "cost_usd"])


def report_sample_size(
    table: pd.DataFrame, target_f: float, output_directory: Path
) -> tuple[dict[str, Any], str]:
    """Write the result of `sweep_listener_counts` as planner.csv and planner.png.

    Returns:
        A JSON-serializable summary and its text form. In the summary, `listeners_per_clip` is the
        first count that reaches `target_f`, or None.
    """
    write_csv(table.reset_index(names="listeners_per_clip"), output_directory / "planner.csv")
    plot_sample_size_curve(table, target_f).savefig(plot_path := output_directory / "planner.png")
    required_count = next((count for count, f in table["f"].items() if f >= target_f), None)
    count = required_count or table["f"].idxmax()
    text = (
        f"In simulation, F {target_f:g} "
        f"{'takes' if required_count else 'is out of reach. The best is'} {count} listeners per "
        f"clip: F {table.at[count, 'f']:.3f} for ${table.at[count, 'cost_usd']:,.2f}. "
        f"See {plot_path}"
    )
    summary = {
        "target_f": target_f,
        "listeners_per_clip": required_count,
        "tried": table_to_dict(table),
    }
    return summary, text
