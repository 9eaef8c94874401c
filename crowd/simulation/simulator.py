"""Simulation of the listeners who arrive at a planned study, and of their answers."""

from dataclasses import replace

import numpy as np
import pandas as pd

from crowd.listeners import Crowd, sample_answers, sample_clip_cues, sample_listeners
from crowd.records import StudyData

# Probability that a listener does 1 to 10 tasks. In the pilot, 50% did one and 61% at most two.
TASK_COUNT_PROBABILITIES = (0.5, 0.11, *[0.39 / 8] * 8)
OUTCOMES = ("failed_screening", "dropped_out", "completed")


def simulate_assignments(
    plan: StudyData, listeners_per_clip: int, crowd: Crowd | None = None, seed: int = 0
) -> StudyData:
    """Simulate arrivals until every task is completed `listeners_per_clip` times.

    Completions by listeners whom quality control later rejects are counted.

    Returns:
        `plan` with listeners and answers. Listeners also have their true traits and `outcome`.
        Answers cover every assigned clip, and also have `task` and `is_submitted`, which is False
        after a failed screening or a dropout.
    """
    crowd, rng = crowd or Crowd(), np.random.default_rng(seed)
    cues = sample_clip_cues(plan, crowd, rng)
    arrivals, assignments = _sample_arrivals(plan, listeners_per_clip, crowd, rng)
    listeners = sample_listeners(len(arrivals), crowd, rng)
    listeners[["batch", "outcome"]] = arrivals
    clip_tasks = plan.clips["task"].rename_axis("clip").reset_index()
    answers = pd.DataFrame(assignments, columns=["listener", "task"]).merge(clip_tasks, on="task")
    answers = answers.sample(frac=1, random_state=rng).sort_values(["listener", "task"])
    answers = answers.reset_index(drop=True)
    answer_listeners = listeners.loc[answers["listener"]]
    clip_indices = plan.clips.index.get_indexer(answers["clip"])
    answers["time_s"] = sample_answers(cues, clip_indices, answer_listeners, crowd, rng)
    by_listener = answers.groupby("listener")["clip"]
    dropout_fractions = rng.random(len(listeners))[answers["listener"]]
    dropout_indices = np.floor(dropout_fractions * by_listener.transform("size"))
    outcomes = answer_listeners["outcome"].to_numpy()
    answers["is_submitted"] = (outcomes == "completed") | (
        (outcomes == "dropped_out") & (by_listener.cumcount() < dropout_indices)
    )
    listeners = listeners.assign(
        worker="mturk:ASIMULATED" + listeners.index.astype(str),
        source="simulated",
        screening=np.where(listeners["outcome"] == "failed_screening", "failed", "passed"),
        submitted=listeners["outcome"] == "completed",
        verdict=None,
    )
    return replace(plan, listeners=listeners, answers=answers)


def simulate_study(
    plan: StudyData, listeners_per_clip: int, crowd: Crowd | None = None, seed: int = 0
) -> StudyData:
    """Return the result of `simulate_assignments` with only the submitted answers.

    These are the answers that ingesting the batch CSV of the same simulation would store.
    """
    data = simulate_assignments(plan, listeners_per_clip, crowd, seed)
    return replace(data, answers=data.answers[data.answers["is_submitted"]])


def _sample_arrivals(
    plan: StudyData, listeners_per_clip: int, crowd: Crowd, rng: np.random.Generator
) -> tuple[list[tuple[str, str]], list[tuple[int, int]]]:
    """Return each listener's (batch, outcome), and each assignment's (listener index, task)."""
    probabilities = np.array([crowd.screening_failure_rate, crowd.dropout_rate, 0])
    probabilities[2] = 1 - probabilities.sum()
    arrivals: list[tuple[str, str]] = []
    assignments: list[tuple[int, int]] = []
    for batch, tasks in plan.clips.groupby("batch")["task"].unique().items():
        completed_count, required_count = 0, listeners_per_clip * len(tasks)
        tasks = np.sort(tasks)
        while completed_count < required_count:
            outcome = OUTCOMES[probabilities.cumsum().searchsorted(rng.random())]
            task_count = rng.choice(len(TASK_COUNT_PROBABILITIES), p=TASK_COUNT_PROBABILITIES) + 1
            max_task_count = min(len(tasks), required_count - completed_count)
            task_count = min(task_count, max_task_count) if outcome == "completed" else 1
            # Like the site, assign the tasks with the fewest completions.
            assignments += [
                (len(arrivals), tasks[(completed_count + offset) % len(tasks)])
                for offset in range(task_count)
            ]
            completed_count += task_count * (outcome == "completed")
            arrivals.append((batch, outcome))
    return arrivals, assignments
