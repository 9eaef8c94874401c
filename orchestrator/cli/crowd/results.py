"""The commands that report results: `musfa crowd status`, `analyze` and `export`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from data_adapters.errors import InputError
from orchestrator.cli.crowd import options, output


def run_status(
    study_directory: options.StudyArgument,
    rule: options.RuleOption = options.AcceptanceRule.ODDS,
    as_json: options.JsonFlag = False,
) -> None:
    """Show finished against planned assignments, rewards, active listeners and rejections."""
    output.print_result(as_json, *output.describe_study_status(study_directory, rule))


def run_analyze(
    study_directory: options.StudyArgument,
    rule: options.RuleOption = options.AcceptanceRule.ODDS,
    max_plotted_songs: Annotated[
        int, Option("--figures", min=0, help="The number of songs to plot.")
    ] = 12,
    log_to_mlflow: Annotated[
        bool, Option("--mlflow/--no-mlflow", help="Log to STUDY/mlflow.db or MLFLOW_TRACKING_URI.")
    ] = True,
    output_directory: Annotated[
        Path | None, Option("--out", help="Write report/ and mlflow.db here, and not in STUDY.")
    ] = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Write the paper's tables and figures to STUDY/report, as HTML, CSV and JSON."""
    from crowd.analysis.pipeline import analyze_study
    from crowd.analysis.progress import summarize_progress
    from crowd.reporting.report import format_terminal_summary, write_report
    from crowd.storage.study import Study

    with Study(study_directory) as study:
        if not output_directory and not os.access(study_directory, os.W_OK):
            raise InputError(
                f"{study_directory}: is read-only. Pass --out DIRECTORY for the report."
            )
        data = study.read_snapshot()
    output_directory = output_directory or study_directory
    result = analyze_study(data, rule)
    progress = summarize_progress(data, result.listeners, study.settings)
    paths = write_report(
        result, output_directory / "report", max_plotted_songs, study.name, progress
    )
    if log_to_mlflow:
        from orchestrator.tracking.mlflow_store import log_report

        parameters = {"rule": rule.value, "sources": ", ".join(result.sources)}
        log_report(output_directory, "crowd", study.name, parameters, result.to_metrics(), paths)
    text = f"{format_terminal_summary(result)}\n\nFull report: {paths[0]}"
    output.print_result(as_json, result.to_dict(), text)


def run_export(
    study_directory: options.StudyArgument,
    label_directory: Annotated[
        Path | None, Option("--out", help="A directory for the consensus label files.")
    ] = None,
    answers_path: Annotated[
        Path | None, Option("--answers", help="A .json file for all answers.")
    ] = None,
    rule: options.RuleOption = options.AcceptanceRule.ODDS,
) -> None:
    """Write the consensus as .lab and JAMS files, or the answers with pseudonyms."""
    from crowd.analysis.pipeline import analyze_study
    from crowd.formats.archive import serialize_archive
    from crowd.reporting.export import export_consensus
    from crowd.storage.study import read_study
    from data_adapters.files.atomic import write_atomically

    has_wrong_suffix = answers_path and answers_path.suffix.lower() != ".json"
    if not (label_directory or answers_path) or has_wrong_suffix:
        raise InputError("pass --out DIRECTORY for the consensus, --answers FILE.json, or both.")
    data = read_study(study_directory)
    if answers_path:
        write_atomically(answers_path, serialize_archive(data).encode())
        print(f"Wrote {len(data.answers):,} answers to {answers_path}")
    if label_directory:
        result = analyze_study(data, rule)
        skipped_titles = export_consensus(result, label_directory)
        output.print_skipped(
            [f"{title}: accepted answers do not cover the whole song" for title in skipped_titles]
            + [f"{title}: has no accepted answer" for title in result.unanswered_titles]
        )
        print(f"Wrote {len(result.songs) - len(skipped_titles)} songs to {label_directory}")
