"""Compare the listener model with the pilot, and simulate the pass rates of the acceptance rules.

python experiments/crowd_calibration.py PILOT_DIRECTORY [--fit]
"""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import typer
from scipy.optimize import least_squares

from crowd.analysis import consensus
from crowd.analysis.agreement import compute_answer_agreement
from crowd.analysis.quality_control import select_accepted_answers
from crowd.analysis.validation import compute_hit_rate
from crowd.design.tasks import design_tasks
from crowd.formats.ingest import ingest_answers
from crowd.listeners import (
    Crowd,
    build_clear_cues,
    sample_answers,
    sample_clip_cues,
    sample_listeners,
)
from crowd.records import DEFAULT_BATCH, StudyData
from crowd.simulation.pass_rates import simulate_pass_rates
from crowd.storage.study import read_study

FITTED_PARAMETERS = (
    *("boundary_weight", "minor_weight", "clear_weight", "weight_log_std", "minor_interval_s"),
    *("musician_minor_divisor", "gradual_fraction", "false_mark_rate", "lag_s", "noise_scale_s"),
    "musician_noise_factor",
)
CLEAR_CLIP_TARGETS = {"clear clips, within 1 s": 0.74, "clear clips, within 3 s": 0.94}
REPEAT_COUNT = 20


def select_even_clip_answers(pilot: StudyData) -> pd.DataFrame:
    """Return the accepted answers to even clips. The authors' code erased most other marks."""
    answers = select_accepted_answers(pilot)
    return answers[answers["start_s"] % 20 == 0]


def compute_statistics(answers: pd.DataFrame, pilot: StudyData) -> dict[str, float]:
    """Return the statistics of `answers`, each in [0, 1], to which the model is fitted."""
    answers_by_song = consensus.group_answers_by_song(answers)
    mark_rows, scores = [], []
    for song in pilot.songs:
        song_answers = answers_by_song[song.title]
        differences_s = song_answers.mark_s[:, None] - song.experts[0][1:-1]
        nearest_indices = np.nan_to_num(np.abs(differences_s)).argmin(axis=1)
        nearest_s = differences_s[np.arange(len(nearest_indices)), nearest_indices]
        mark_rows.append(np.column_stack([nearest_s, song_answers.is_musician]))
        peaks = consensus.find_weighted_peaks(song_answers)
        times_s = peaks.select_times(consensus.DEFAULT_THRESHOLD)
        scores.append(compute_hit_rate(song.experts, times_s))
    offsets_s, is_musician = np.vstack(mark_rows).T
    agreement = compute_answer_agreement(answers)
    precision, recall, _ = np.mean(scores, axis=0)
    statistics = {
        "answers with a mark": np.mean(~np.isnan(offsets_s)),
        "agreement": agreement.mean(),
        "agreement's deviation": agreement.std(),
        "late, of marks within 1 s": np.mean(offsets_s[np.abs(offsets_s) <= 1] > 0),
        "consensus precision": precision,
        "consensus recall": recall,
    }
    for group, mask in (("musicians'", is_musician == 1), ("others'", is_musician == 0)):
        errors_s = np.abs(offsets_s[mask & ~np.isnan(offsets_s)])
        statistics |= {
            f"{group} marks within {tolerance_s} s of an expert": np.mean(errors_s <= tolerance_s)
            for tolerance_s in (0.5, 1, 3)
        }
    return statistics


def simulate_statistics(answers: pd.DataFrame, pilot: StudyData, crowd: Crowd) -> pd.Series:
    """Return the mean statistics when the model answers the clips and listeners of `answers`."""
    crowd = replace(crowd, spammer_fraction=0)
    clip_indices = pilot.clips.index.get_indexer(answers["clip"])
    listener_indices = pd.factorize(answers["listener"])[0]
    clear_cues = build_clear_cues([10], crowd)[None]
    rows = []
    for seed in range(REPEAT_COUNT):
        rng = np.random.default_rng(seed)
        listeners = sample_listeners(listener_indices.max() + 1, crowd, rng).iloc[listener_indices]
        listeners = listeners.assign(musician=answers["musician"].to_numpy())
        cues = sample_clip_cues(pilot, crowd, np.random.default_rng(seed))
        times_s = sample_answers(cues, clip_indices, listeners, crowd, rng)
        clear_times_s = sample_answers(
            clear_cues, np.zeros_like(clip_indices), listeners, crowd, rng
        )
        hit_rates = [np.mean(np.abs(clear_times_s - 10) <= tolerance_s) for tolerance_s in (1, 3)]
        statistics = compute_statistics(answers.assign(time_s=times_s), pilot)
        rows.append(statistics | dict(zip(CLEAR_CLIP_TARGETS, hit_rates, strict=True)))
    return pd.DataFrame(rows).mean()


def fit_parameters(answers: pd.DataFrame, pilot: StudyData, targets: pd.Series) -> Crowd:
    """Fit `FITTED_PARAMETERS` to `targets` by least squares, starting from the defaults."""
    defaults = np.array([getattr(Crowd(), name) for name in FITTED_PARAMETERS])

    # A variable is 1 + log(parameter / default): `diff_step` is relative, so 0 would not move.
    def build_crowd(variables: np.ndarray) -> Crowd:
        values = (defaults * np.exp(variables - 1)).round(3).tolist()
        return Crowd(**dict(zip(FITTED_PARAMETERS, values, strict=True)))

    def compute_residuals(variables: np.ndarray) -> np.ndarray:
        errors = simulate_statistics(answers, pilot, build_crowd(variables)) - targets
        # The penalty keeps parameters that the pilot does not determine near their defaults.
        return np.r_[errors, 0.02 * (variables - 1)]

    solution = least_squares(compute_residuals, np.ones(len(defaults)), diff_step=0.2, max_nfev=6)
    return build_crowd(solution.x)


def main(pilot_directory: Path, fit: bool = False) -> None:
    """Print the pilot's and the model's statistics, and the pass rates, as Markdown tables."""
    with TemporaryDirectory() as study_directory:
        ingest_answers([pilot_directory], Path(study_directory))
        pilot = read_study(Path(study_directory))
    answers, crowd = select_even_clip_answers(pilot), Crowd()
    targets = pd.Series(compute_statistics(answers, pilot) | CLEAR_CLIP_TARGETS)
    if fit:
        print(crowd := fit_parameters(answers, pilot, targets))
    table = pd.DataFrame(
        {"pilot": targets, "simulated": simulate_statistics(answers, pilot, crowd)}
    )
    print(table.to_markdown(floatfmt=".3f"), end="\n\n")
    plan = design_tasks([song.model_copy(update={"batch": DEFAULT_BATCH}) for song in pilot.songs])
    for kind, weight in (("the clearest", crowd.clear_weight), ("ordinary", crowd.boundary_weight)):
        rates = simulate_pass_rates(plan, replace(crowd, clear_weight=weight))
        print(f"Hidden clips like {kind} boundaries:")
        print(rates.to_markdown(floatfmt=".3f", index=False), end="\n\n")


if __name__ == "__main__":
    typer.run(main)
