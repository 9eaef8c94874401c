"""Simulated pass rates of careful listeners and spammers under each acceptance rule."""

from dataclasses import replace

import numpy as np
import pandas as pd

from crowd.analysis.quality_control import ACCEPTANCE_RULES, compute_hidden_clip_errors
from crowd.listeners import Crowd, sample_answers, sample_clip_cues, sample_listeners
from crowd.records import CLIP_DURATION_S, StudyData


def simulate_pass_rates(
    plan: StudyData,
    crowd: Crowd,
    hidden_clip_counts: tuple[int, ...] = (1, 2, 3, 5),
    listener_count: int = 4000,
) -> pd.DataFrame:
    """Estimate how well the hidden clips of `plan` separate careful listeners from spammers.

    Args:
        plan: Each listener's hidden clips are sampled from it without replacement.
        crowd: Parameters of the careful listeners. Its `spammer_fraction` is ignored.
        hidden_clip_counts: Numbers of hidden clips per listener to simulate.
        listener_count: Number of simulated listeners of each kind.

    Returns:
        A row for each `rule` and number of `hidden_clips`, with the fractions `careful_kept`,
        `random_rejected`, `fixed_rejected` (the mean over fixed click times, in steps of 0.5 s)
        and `best_fixed_rejected` (for the click time that passes most often).
    """
    rng, crowd = np.random.default_rng(0), replace(crowd, spammer_fraction=0)
    data = replace(plan, clips=plan.clips.dropna(subset="expected").reset_index(drop=True))
    cues = sample_clip_cues(data, crowd, rng)
    listeners = sample_listeners(listener_count, crowd, rng)
    rows = []
    for clip_count in (count for count in hidden_clip_counts if count <= len(cues)):
        permutations = rng.random((listener_count, len(cues))).argsort(axis=1)
        clip_indices = permutations[:, :clip_count].ravel()
        listener_indices = np.repeat(np.arange(listener_count), clip_count)
        times_by_strategy = [
            sample_answers(cues, clip_indices, listeners.iloc[listener_indices], crowd, rng),
            rng.uniform(0, CLIP_DURATION_S, len(clip_indices)),
            *np.arange(0, CLIP_DURATION_S + 0.1, 0.5),
        ]
        pass_rates: dict[str, list[float]] = {rule: [] for rule in ACCEPTANCE_RULES}
        for times_s in times_by_strategy:
            data.answers = pd.DataFrame(
                {"listener": listener_indices, "clip": clip_indices, "time_s": times_s}
            )
            errors = compute_hidden_clip_errors(data)
            for rule, apply_rule in ACCEPTANCE_RULES.items():
                pass_rates[rule].append(apply_rule(errors).mean())
        rows += [
            {
                "rule": rule,
                "hidden_clips": clip_count,
                "careful_kept": careful_rate,
                "random_rejected": 1 - random_rate,
                "fixed_rejected": 1 - np.mean(fixed_rates),
                "best_fixed_rejected": 1 - max(fixed_rates),
            }
            for rule, (careful_rate, random_rate, *fixed_rates) in pass_rates.items()
        ]
    return pd.DataFrame(rows).sort_values(["rule", "hidden_clips"])
