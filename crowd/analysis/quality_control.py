"""Classification of listeners by their hearing screening and their answers to hidden clips."""

import json
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pandas as pd

from crowd.records import CLIP_DURATION_S, TOLERANCE_S, StudyData

STRICT_TOLERANCE_S = 1.0
# Probabilities of an error up to 1 s, from 1 to 3 s and above 3 s, for a careful listener.
# Measured on the pilot's accepted listeners and its clearest clips.
CAREFUL_ERROR_PROBABILITIES = np.array([0.74, 0.20, 0.06])
MIN_FIXED_TIME_MARKS = 8  # this many marks, all within `STRICT_TOLERANCE_S`, indicate spam
_UNIFORM_CLICKS_S = np.arange(0.005, CLIP_DURATION_S, 0.01)


def _apply_odds_rule(errors: pd.DataFrame) -> pd.Series:
    """Pass listeners whose errors are at least as likely from careful listening as from chance.

    A listener with at most two hidden clips and no miss always passes: the evidence is too weak.
    """
    by_listener = errors.groupby("listener")
    has_no_miss = by_listener["error_s"].max() <= TOLERANCE_S
    return (by_listener["log_odds"].sum().round(6) >= 0) | (has_no_miss & (by_listener.size() <= 2))


def _apply_paper_rule(errors: pd.DataFrame) -> pd.Series:
    """Pass listeners whose mean error is below `TOLERANCE_S`."""
    return errors.groupby("listener")["error_s"].mean() < TOLERANCE_S


# A rule maps the result of `compute_hidden_clip_errors` to a boolean for each listener.
ACCEPTANCE_RULES: dict[str, Callable[[pd.DataFrame], pd.Series]] = {
    "odds": _apply_odds_rule,
    "paper": _apply_paper_rule,
}


def compute_hidden_clip_errors(data: StudyData) -> pd.DataFrame:
    """Return the answers to hidden clips with two additional columns.

    `error_s` is the distance in seconds to the nearest expected time, or `CLIP_DURATION_S` for
    "no change". `log_odds` is the log likelihood ratio of careful listening to random clicking.
    """
    expected_json = data.clips["expected"].dropna()
    expected_s = expected_json.map(json.loads).explode().astype(float)
    answers = data.answers[data.answers["clip"].isin(expected_json.index)]
    pairs = answers.join(expected_s, on="clip")
    errors_s = (pairs["time_s"] - pairs["expected"]).abs().round(6).groupby(level=0).min()
    errors_s = errors_s.reindex(answers.index).fillna(CLIP_DURATION_S)
    log_odds = np.reshape(
        [_compute_bin_log_odds(text) for text in expected_json],
        (-1, len(CAREFUL_ERROR_PROBABILITIES)),
    )
    clip_indices = expected_json.index.get_indexer(answers["clip"])
    bin_indices = _bin_errors(errors_s.to_numpy())
    return answers.assign(error_s=errors_s, log_odds=log_odds[clip_indices, bin_indices])


def classify_listeners(data: StudyData, rule: str = "odds") -> pd.DataFrame:
    """Return `data.listeners` with `status` and `reason`.

    The status is accepted, rejected or invalid, or active during a listener's first task.

    Args:
        data: The study's tables.
        rule: A key of `ACCEPTANCE_RULES`.
    """
    listeners = data.listeners
    errors = compute_hidden_clip_errors(data)
    errors_s = errors.set_index("listener")["error_s"]
    counts = pd.DataFrame(
        {
            "total": 1,
            "strict_hits": errors_s <= STRICT_TOLERANCE_S,
            "misses": errors_s > TOLERANCE_S,
        }
    )
    counts = counts.groupby(level=0).sum().reindex(listeners.index, fill_value=0).astype(str)
    passes_rule = ACCEPTANCE_RULES[rule](errors).reindex(listeners.index, fill_value=False)
    marks = data.answers.groupby("listener")["time_s"].agg(["count", "min", "max"])
    has_fixed_time = (marks["count"] >= MIN_FIXED_TIME_MARKS) & (
        marks["max"] - marks["min"] <= STRICT_TOLERANCE_S
    )
    has_fixed_time = has_fixed_time.reindex(listeners.index, fill_value=False) & (rule != "paper")
    is_sandbox = listeners["source"].eq("sandbox")
    is_active = listeners.index.isin(data.active_sessions["listener"])
    evidence = "missed " + counts["misses"] + " of " + counts["total"] + " hidden clips"
    cases = [  # (condition, status, reason): the first true condition applies
        (listeners["verdict"].notna(), listeners["verdict"], "the verdict came with the data"),
        (listeners["screening"].eq("failed"), "invalid", "failed the hearing screening"),
        (listeners["submitted"].eq(0) & is_active, "active", "is in their first task"),
        (listeners["submitted"].eq(0), "invalid", "finished no task"),
        (is_sandbox & (not is_sandbox.all()), "invalid", "rehearsed in MTurk's sandbox"),
        (data.clips["expected"].isna().all(), "accepted", "the study has no hidden clips"),
        (counts["total"].eq("0"), "rejected", "answered no hidden clip"),
        (has_fixed_time, "rejected", "marked every clip at the same time"),
        (passes_rule, "accepted", evidence),
        (True, "rejected", evidence + ", and marked " + counts["strict_hits"] + " within 1 s"),
    ]
    conditions, statuses, reasons = zip(*cases, strict=True)
    masks = [np.broadcast_to(condition, len(listeners)).astype(bool) for condition in conditions]
    return listeners.assign(
        status=np.select(masks, [np.asarray(status, object) for status in statuses]),
        reason=np.select(masks, [np.asarray(reason, object) for reason in reasons]),
    )


def join_valid_answers(data: StudyData, listeners: pd.DataFrame) -> pd.DataFrame:
    """Return the answers of accepted and rejected listeners to the studied clips.

    Args:
        data: The study's tables.
        listeners: The result of `classify_listeners`.

    Returns:
        `ANSWER_COLUMNS`, the clip's `song`, `batch`, `start_s` and `end_s`, and the listener's
        boolean `accepted` and `musician`.
    """
    clips = data.studied_clips[["song", "batch", "start_s", "end_s"]]
    clips = clips.astype({"song": object, "batch": object}).astype({"song": "category"})
    valid_listeners = pd.DataFrame(
        {"accepted": listeners["status"].eq("accepted"), "musician": listeners["musician"].eq(1)}
    )[listeners["status"].isin(["accepted", "rejected"])]
    answers = data.answers.join(clips, on="clip", how="inner")
    return answers.join(valid_listeners, on="listener", how="inner").reset_index(drop=True)


def select_accepted_answers(data: StudyData) -> pd.DataFrame:
    """Return the rows of `join_valid_answers` whose listener the default rule accepts."""
    answers = join_valid_answers(data, classify_listeners(data))
    return answers[answers["accepted"]]


def _bin_errors(errors_s: np.ndarray) -> np.ndarray:
    """Return each error's index into `CAREFUL_ERROR_PROBABILITIES`."""
    return np.digitize(errors_s, [STRICT_TOLERANCE_S, TOLERANCE_S], right=True)


@lru_cache(maxsize=8192)
def _compute_bin_log_odds(expected_json: str) -> np.ndarray:
    """Return the log likelihood ratio of each error bin for one hidden clip, shape (3,).

    Random clicks hit a clip with several boundaries more often, so a hit there has a lower ratio.
    Only the first bin can be positive.
    """
    errors_s = np.abs(_UNIFORM_CLICKS_S[:, None] - json.loads(expected_json)).min(axis=1)
    bin_counts = np.bincount(_bin_errors(errors_s), minlength=len(CAREFUL_ERROR_PROBABILITIES))
    chance_probabilities = np.maximum(bin_counts / len(errors_s), 0.01)
    return np.minimum(np.log(CAREFUL_ERROR_PROBABILITIES / chance_probabilities), [np.inf, 0, 0])
