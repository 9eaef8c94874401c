"""The report of an analysis: an HTML page, tables as CSV and JSON, and figures as PNG."""

import json
from base64 import b64encode
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from crowd.analysis.pipeline import AnalysisResult
from crowd.formats.batch_results import SURVEY_FIELDS
from crowd.formats.csv_files import write_csv
from crowd.reporting import figures
from crowd.templating import render_template
from data_adapters.common.progress import iterate_with_progress

MAX_PAGE_ROWS = 200  # per list in the HTML page; the CSV files are not truncated
MAX_TERMINAL_ROWS = 20


def write_report(
    result: AnalysisResult,
    directory: Path,
    max_plotted_songs: int,
    study_name: str,
    progress: dict[str, Any] | None,
) -> list[Path]:
    """Write the report, replacing the files of an earlier one.

    Args:
        result: The analysis to report.
        directory: Output directory, created if needed.
        max_plotted_songs: Figures 2 to 4 are plotted for this many songs, from the first.
        study_name: The page's title.
        progress: The result of `summarize_progress`.

    Returns:
        The paths of the written files, starting with report.html.
    """
    (directory / "figures").mkdir(parents=True, exist_ok=True)
    for stale_path in directory.glob("figures/figure[234]-*.png"):
        stale_path.unlink()
    tables = _build_tables(result)
    for name, table in tables.items():
        write_csv(table, directory / f"{name}.csv")
    summary = result.to_dict()
    (directory / "analysis.json").write_text(json.dumps(summary))
    plotted_songs, figure_paths = [], []
    songs = list(result.songs.values())[:max_plotted_songs]
    for number, song in enumerate(iterate_with_progress(songs, "Plotting"), 1):
        answers, boundaries = result.song_answers[song.title], result.boundaries[song.title]
        entry = {"title": song.title, "has_recording": figures.has_recording(song)}
        for name, figure in (
            ("figure2", figures.plot_marks(song, answers)),
            ("figure3", figures.plot_coverage(song, answers)),
            ("figure4", figures.plot_detection_curves(song, answers, boundaries)),
        ):
            figure.savefig(path := directory / "figures" / f"{name}-{number}.png")
            figure_paths.append(path)
            entry[name] = b64encode(path.read_bytes()).decode()
        plotted_songs.append(entry)
    listeners = tables["listeners"]
    comments = listeners.set_index("pseudonym")[["listened_for", "feedback"]].fillna("")
    comments = comments[comments.ne("").any(axis=1)].reset_index()
    is_rejected = listeners["status"].eq("rejected")
    page = render_template(
        "crowd.reporting",
        "report.html",
        **summary,
        study_name=study_name,
        now=datetime.now(UTC),
        progress=progress,
        saliences=[row["salience"] for rows in result.boundaries.values() for row in rows],
        totals=result.to_metrics(),
        plotted_songs=plotted_songs,
        max_rows=MAX_PAGE_ROWS,
        hidden_clips=tables["hidden_clips"].head(10).to_dict("records"),
        rejected_listeners=listeners[is_rejected].head(MAX_PAGE_ROWS).to_dict("records"),
        comments=comments.head(MAX_PAGE_ROWS).to_dict("records"),
    )
    (directory / "report.html").write_text(page, encoding="utf-8")
    file_names = ["report.html", "analysis.json", *(f"{name}.csv" for name in tables)]
    return [*(directory / name for name in file_names), *figure_paths]


def format_terminal_summary(result: AnalysisResult) -> str:
    """Format each song's counts and agreement, and the method comparison, as plain text."""
    table = result.song_counts[["annotators", "annotations"]].join(
        result.agreement[["pairwise_agreement", "pairwise_agreement_chance", "agreement"]]
    )
    table.columns = ["listeners", "answers", "pairwise agreement", "by chance", "Equation 1"]
    table = table.rename_axis(None)
    parts = [table.to_string(float_format="%.3f", na_rep="none", max_rows=MAX_TERMINAL_ROWS)]
    if titles := result.unanswered_titles:
        listed_titles = ", ".join(titles[:MAX_TERMINAL_ROWS])
        parts.append(f"Songs without an accepted answer ({len(titles)}): {listed_titles}")
    if len(result.scores):
        methods = result.method_comparison.dropna(subset="f")
        text = methods.to_string(float_format="%.3f", na_rep="")
        parts.append(f"F at 3 s against the experts, with 95% intervals:\n{text}")
    if result.is_simulated:
        parts.insert(0, "The listeners are simulated.")
    return "\n\n".join(parts)


def _build_tables(result: AnalysisResult) -> dict[str, pd.DataFrame]:
    """Return the content of each CSV file, keyed by the file's stem."""
    boundaries = [
        {"song": title} | row for title, rows in result.boundaries.items() for row in rows
    ]
    return {
        "table2": result.batch_counts.reset_index(names="batch"),
        "table3": result.song_counts.reset_index(names="song"),
        "table4": result.scores.reset_index(names="song"),
        "table5": result.agreement.reset_index(names="song"),
        "methods": result.method_comparison.reset_index(names="method"),
        "boundaries": pd.DataFrame(boundaries),
        "hidden_clips": result.hidden_clip_counts.reset_index(),
        "listeners": _build_listener_table(result.listeners),
    }


def _build_listener_table(listeners: pd.DataFrame) -> pd.DataFrame:
    surveys = listeners["survey"].dropna()
    survey_table = pd.DataFrame(
        map(json.loads, surveys), surveys.index, list(SURVEY_FIELDS), dtype=object
    )
    table = listeners[["pseudonym", "source", "status", "reason", "musician"]]
    return table.astype({"musician": "Int64"}).join(survey_table)
