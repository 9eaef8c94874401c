"""Finished against planned assignments, their rewards, and the sessions that are active."""

from typing import Any

import pandas as pd

from crowd.records import StudyData
from crowd.storage.study import StudySettings


def find_finished_assignments(data: StudyData) -> pd.DataFrame:
    """Return the `listener` and `task` of each task in which a listener answered every clip.

    Rehearsals in MTurk's sandbox are unpaid, so they are excluded.
    """
    pairs = _count_task_answers(data).reset_index(name="answer_count")
    is_finished = pairs["answer_count"] == pairs["task"].map(data.clips["task"].value_counts())
    is_paid = pairs["listener"].map(data.listeners["source"]).ne("sandbox")
    return pairs.loc[is_finished & is_paid, ["listener", "task"]]


def summarize_progress(
    data: StudyData, listeners: pd.DataFrame, settings: StudySettings
) -> dict[str, Any] | None:
    """Compare the assignments with the plan.

    Args:
        data: The study's tables.
        listeners: The result of `classify_listeners`.
        settings: The planned listeners per clip and the reward.

    Returns:
        None if the study has no planned tasks. Otherwise `assignments` (the counts `planned`,
        `finished`, `rejected`, `active` and `remaining`), the same counts by name in `batches` and
        `songs`, and `rewards_usd` (`planned`, `spent` and `left`). `finished` includes `rejected`,
        and `remaining` includes `active`. A task counts for every song of which it has a clip.
    """
    clips = data.studied_clips.dropna(subset="task").astype({"task": int})
    if clips.empty:
        return None
    finished = find_finished_assignments(data)
    is_rejected = finished["listener"].map(listeners["status"]).eq("rejected")
    counts = pd.DataFrame({"planned": settings.listeners_per_clip}, clips["task"].unique())
    for name, tasks in (
        ("finished", finished["task"]),
        ("rejected", finished["task"][is_rejected]),
        ("active", data.active_sessions["task"]),
    ):
        counts[name] = tasks.value_counts().reindex(counts.index, fill_value=0)
    counts["remaining"] = (counts["planned"] - counts["finished"]).clip(lower=0)

    def sum_counts_by(column: str) -> dict[str, dict[str, int]]:
        members = clips[[column, "task"]].drop_duplicates().set_index("task").join(counts)
        return members.groupby(column).sum().to_dict("index")

    totals = counts.sum().to_dict()
    reward_counts = {"planned": "planned", "spent": "finished", "left": "remaining"}
    return {
        "assignments": totals,
        "batches": sum_counts_by("batch"),
        "songs": sum_counts_by("song"),
        "rewards_usd": {
            name: round(totals[key] * settings.reward_usd, 2) for name, key in reward_counts.items()
        },
    }


def list_active_sessions(data: StudyData) -> list[dict[str, Any]]:
    """Return each active session's `pseudonym`, `step` as text, and `idle_s` in whole seconds."""
    sessions = data.active_sessions
    if sessions.empty:
        return []
    answer_counts, clip_counts = _count_task_answers(data), data.clips["task"].value_counts()
    rows = []
    for session in sessions.itertuples():
        if pd.isna(session.task):
            step = "hearing check"
        elif not session.practised:
            step = "practice"
        else:
            number = answer_counts.get((session.listener, session.task), 0) + 1
            step = f"clip {number} of {clip_counts[session.task]}"
        pseudonym = data.listeners.at[session.listener, "pseudonym"]
        rows.append({"pseudonym": pseudonym, "step": step, "idle_s": int(session.idle_s)})
    return rows


def _count_task_answers(data: StudyData) -> pd.Series:
    """Return the number of answers, indexed by listener and task."""
    tasks = data.clips["task"].dropna().astype(int)
    answers = data.answers[["listener", "clip"]].join(tasks, on="clip", how="inner")
    return answers.groupby(["listener", "task"]).size()
