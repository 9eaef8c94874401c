"""Terminal output of the `musfa crowd` commands."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    from crowd.records import StudyData
    from crowd.storage.study import StudySettings


def describe_plan(plan: StudyData, settings: StudySettings) -> tuple[dict[str, Any], str]:
    """Return the size and cost of `plan`, as a JSON-serializable dict and as text."""
    from crowd.design.cost import estimate_cost

    cost = estimate_cost(plan.task_count, settings)
    hidden_titles = [song.title for song in plan.songs if song.hidden]
    batches = sorted(plan.clips["batch"].unique())
    summary = {
        "songs": len(plan.songs) - len(hidden_titles),
        "hidden_songs": hidden_titles,
        "batches": batches,
        "clips": len(plan.studied_clips),
        **asdict(cost),
    }
    return summary, (
        f"{summary['songs']} songs in {summary['clips']} clips and {cost.tasks} tasks; "
        f"batches: {', '.join(batches)}.\nReserved for hidden clips: {', '.join(hidden_titles)}.\n"
        f"Cost of {cost.assignments:,} assignments: ${cost.rewards_usd:,.2f} in rewards, "
        f"or ${cost.total_usd:,.2f} with an estimated platform fee of ${cost.fee_usd:,.2f}."
    )


def describe_study_status(study_directory: Path, rule: str) -> tuple[dict[str, Any], str]:
    """Return the status of a study under `rule`, as a JSON-serializable dict and as text."""
    from crowd.analysis.status import summarize_status
    from crowd.reporting.status import format_status
    from crowd.storage.study import Study

    with Study(study_directory) as study:
        status = summarize_status(study.read_snapshot(), study.settings, rule)
    return status, format_status(status)


def print_skipped(messages: list[str]) -> None:
    """Print one line to stderr for each skipped input item."""
    for message in messages:
        print_notice(f"Skipped {message}")


def print_notice(text: str) -> None:
    """Print `text` to stderr, so that stdout contains only the result."""
    typer.echo(text, err=True)


def print_result(as_json: bool, document: dict[str, Any], text: str) -> None:
    """Print `document` as JSON if `as_json` is set, and `text` otherwise."""
    print(json.dumps(document, allow_nan=False) if as_json else text)
