"""The status of data collection, for `musfa crowd status` and `/owner/progress`."""

from typing import Any

from crowd.analysis.progress import list_active_sessions, summarize_progress
from crowd.analysis.quality_control import classify_listeners
from crowd.records import StudyData
from crowd.storage.study import StudySettings


def summarize_status(
    data: StudyData, settings: StudySettings, rule: str = "odds"
) -> dict[str, Any]:
    """Summarize the progress, listeners and answers, under the acceptance rule `rule`.

    Returns:
        A JSON-serializable dict: `listeners` (count by status), `answers` (total count),
        `accepted_per_clip` (minimum, median and maximum count), `left_out` (the pseudonym,
        status and reason of each rejected or invalid listener), `active` (the result of
        `list_active_sessions`) and `progress` (the result of `summarize_progress`).
    """
    listeners = classify_listeners(data, rule)
    statuses = listeners["status"]
    is_accepted = data.answers["listener"].map(statuses).eq("accepted")
    clip_counts = data.answers["clip"][is_accepted].value_counts()
    clip_counts = clip_counts.reindex(data.studied_clips.index, fill_value=0)
    quantiles = clip_counts.quantile([0, 0.5, 1]).fillna(0).astype(int).tolist()
    is_excluded = statuses.isin(["rejected", "invalid"])
    excluded = listeners.loc[is_excluded, ["pseudonym", "status", "reason"]]
    return {
        "listeners": {
            name: int(statuses.eq(name).sum()) for name in ("accepted", "rejected", "invalid")
        },
        "answers": len(data.answers),
        "accepted_per_clip": dict(zip(("least", "median", "most"), quantiles, strict=True)),
        "left_out": excluded.to_dict("records"),
        "active": list_active_sessions(data),
        "progress": summarize_progress(data, listeners, settings),
    }
