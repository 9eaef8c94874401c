"""The status of data collection as terminal text."""

from typing import Any

import pandas as pd

MAX_TABLE_ROWS = 60


def format_status(status: dict[str, Any]) -> str:
    """Format the result of `summarize_status`. The totals come last, where they stay visible."""
    rejected_listeners = [row for row in status["left_out"] if row["status"] == "rejected"]
    paragraphs = [
        [f"{row['pseudonym']} is rejected: {row['reason']}" for row in rejected_listeners],
        [
            f"{row['pseudonym']} is at work: {row['step']}, idle for {row['idle_s'] // 60} min"
            for row in status["active"]
        ],
    ]
    totals = ["Assignments: the answers were imported without a plan."]
    if progress := status["progress"]:
        paragraphs += [
            [_format_counts("song", progress["songs"])],
            [_format_counts("batch", progress["batches"])],
        ]
        totals = [
            "Assignments: {finished:,} of {planned:,} finished.".format(**progress["assignments"])
            + ("" if progress["assignments"]["remaining"] else " The study is full."),
            "Rewards: ${spent:,.2f} spent and ${left:,.2f} left of ${planned:,.2f}, before the "
            "platform's fee.".format(**progress["rewards_usd"]),
        ]
    totals += [
        f"At work now: {len(status['active'])}.",
        "Listeners: {accepted} accepted, {rejected} rejected, {invalid} invalid. The status "
        "affects the analysis, not the payment.".format(**status["listeners"]),
        "Accepted answers per clip: {least} to {most}.".format(**status["accepted_per_clip"]),
    ]
    return "\n\n".join("\n".join(lines) for lines in [*paragraphs, totals] if lines)


def _format_counts(heading: str, counts_by_name: dict[str, dict[str, int]]) -> str:
    table = pd.DataFrame.from_dict(counts_by_name, orient="index").rename_axis(columns=heading)
    return table[["finished", "planned", "active", "rejected"]].to_string(max_rows=MAX_TABLE_ROWS)
