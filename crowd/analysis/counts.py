"""Counts of listeners and answers by batch, by song and by hidden clip."""

import numpy as np
import pandas as pd

from crowd.analysis.quality_control import compute_hidden_clip_errors
from crowd.records import TOLERANCE_S, StudyData


def count_by_batch(
    data: StudyData, listeners: pd.DataFrame, accepted_answers: pd.DataFrame
) -> pd.DataFrame:
    """Return the paper's Table 2, indexed by batch.

    A listener counts in every batch in which they have an answer. A listener without answers
    counts in the batch of their link, or else in the first batch.

    Args:
        data: The study's tables.
        listeners: The result of `classify_listeners`.
        accepted_answers: The accepted rows of `join_valid_answers`.
    """
    clip_batches = data.clips["batch"].astype("category")
    pairs = data.answers.join(clip_batches, on="clip")[["listener", "batch"]].drop_duplicates()
    answered_batches = pairs.set_index("listener")["batch"].astype(str).rename("answered_batch")
    memberships = listeners.join(answered_batches)
    batches = memberships["answered_batch"].fillna(memberships["batch"])
    batches = batches.fillna(clip_batches.cat.categories[0])
    answer_counts, rows = accepted_answers["batch"].value_counts(), {}
    for batch, members in memberships.groupby(batches.to_numpy()):
        status_counts = members["status"].value_counts()
        accepted_count, answer_count = status_counts.get("accepted", 0), answer_counts.get(batch, 0)
        is_pilot = members["source"].eq("pilot").any()  # its files omit the invalid listeners
        rows[batch] = {
            "accepted": accepted_count,
            "musicians": (members["status"].eq("accepted") & members["musician"].eq(1)).sum(),
            "rejected": status_counts.get("rejected", 0),
            "invalid": pd.NA if is_pilot else status_counts.get("invalid", 0),
            "annotations": answer_count,
            "per_annotator": answer_count / accepted_count if accepted_count else np.nan,
        }
    return pd.DataFrame.from_dict(rows, orient="index").astype({"invalid": "Int64"})


def count_by_song(data: StudyData, answers: pd.DataFrame) -> pd.DataFrame:
    """Return the paper's Table 3, indexed by song, for the result of `join_valid_answers`.

    The `*_authors` columns follow the authors' code. There, a listener is complete if they
    answered the first and last clips and never skipped two consecutive clips, and the mean
    coverage includes rejected listeners as 0.
    """
    starts_by_song = data.studied_clips.groupby("song")["start_s"]
    answers = answers.assign(rank=answers["clip"].map(starts_by_song.rank())).sort_values("rank")
    gaps = answers.groupby(["song", "listener"])["rank"].diff()
    grouped = answers.assign(gap=gaps.fillna(0)).groupby(["song", "listener"], as_index=False)
    pairs = grouped.agg(
        answer_count=("clip", "size"),
        first_rank=("rank", "min"),
        last_rank=("rank", "max"),
        max_gap=("gap", "max"),
        accepted=("accepted", "first"),
        musician=("musician", "first"),
    )
    songs, is_accepted = pairs["song"], pairs["accepted"]
    clip_counts = songs.map(starts_by_song.size()).astype(int)
    spans_song = pairs["first_rank"].eq(1) & pairs["last_rank"].eq(clip_counts)
    contributions = pd.DataFrame(
        {
            "annotators": 1,
            "annotations": pairs["answer_count"],
            "complete": pairs["answer_count"] == clip_counts,
            "complete_authors": spans_song & pairs["max_gap"].le(2),
        }
    ).astype(int)[is_accepted]
    musician_counts = contributions.mul(pairs["musician"][is_accepted], axis=0).groupby(songs).sum()
    counts = contributions.groupby(songs).sum().join(musician_counts.add_suffix("_musicians"))
    coverage = pairs["answer_count"] / clip_counts
    counts["coverage"] = coverage[is_accepted].groupby(songs).mean()
    counts["coverage_authors"] = (coverage * is_accepted).groupby(songs).mean()
    counts["marks"] = answers[answers["accepted"]].groupby("song")["time_s"].count()
    return counts.set_axis(counts.index.astype(str))


def count_by_hidden_clip(data: StudyData) -> pd.DataFrame:
    """Return each hidden clip's answer count and hit fraction `within_3_s`, lowest first.

    A low fraction identifies a clip that is too difficult to be a fair check.
    """
    errors = compute_hidden_clip_errors(data)
    hits_by_clip = (errors["error_s"] <= TOLERANCE_S).groupby(errors["clip"])
    table = hits_by_clip.agg(answers="size", within_3_s="mean")
    table = data.clips[["song", "start_s"]].join(table, how="inner")
    return table.sort_values(["within_3_s", "song", "start_s"]).set_index("song")
