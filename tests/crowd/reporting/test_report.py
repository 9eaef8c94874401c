import csv
import json
import re

from matplotlib.image import imread
from mlflow import MlflowClient


def test_report_with_markup_and_formulas_escapes_them(answered_study, injection_text, run_crowd):
    options = ["--json", "--no-mlflow", "--figures", 0]
    summary = run_crowd("analyze", answered_study.directory, *options)
    directory = answered_study.directory / "report"
    assert json.loads((directory / "analysis.json").read_text()) == summary
    page = (directory / "report.html").read_text()
    assert "&lt;script&gt;alert(1)" in page and "<script" not in page and "=Sum <b>" not in page
    csv_paths = list(directory.glob("*.csv"))
    assert len(csv_paths) == 8
    for path in csv_paths:
        with path.open(encoding="utf-8-sig") as file:
            cells = [cell for row in csv.reader(file) for cell in row]
        assert not any(cell.startswith("=") or "WORKER" in cell for cell in cells)
        assert (f"'{injection_text}" in cells) == (path.name == "listeners.csv")


def test_analyze_by_default_logs_metrics_and_report_to_mlflow(answered_study, run_crowd):
    run_crowd("analyze", answered_study.directory, "--figures", 0)
    client = MlflowClient(f"sqlite:///{answered_study.directory / 'mlflow.db'}")
    (run,) = client.search_runs([client.get_experiment_by_name("crowd").experiment_id])
    assert (run.data.metrics["annotations"], run.data.metrics["listeners_accepted"]) == (27, 3)
    assert "HR3F_weighted_minus_paper" in run.data.metrics
    assert "report.html" in [file.path for file in client.list_artifacts(run.info.run_id)]


def test_report_without_marks_or_recordings_has_all_figures(answered_study, run_crowd):
    connection = answered_study.connection
    studied_sql = "SELECT id FROM clips WHERE expected IS NULL"
    connection.execute(f"UPDATE answers SET time_s = NULL WHERE clip IN ({studied_sql})")
    connection.execute("UPDATE songs SET json = json_remove(json, '$.audio')")
    options = ["--json", "--no-mlflow", "--figures", 1]
    songs = run_crowd("analyze", answered_study.directory, *options)["songs"]
    assert [(song["marks"], song["boundaries"]) for song in songs.values()] == [(0, [])] * 3
    page = (answered_study.directory / "report/report.html").read_text()
    assert page.count("<img") == 3 and "spectrogram unavailable" in page


def test_report_with_recording_adds_spectrogram_to_figure_2(answered_study, run_crowd):
    run_crowd("analyze", answered_study.directory, "--no-mlflow", "--figures", 1)
    directory = answered_study.directory / "report"
    assert "spectrogram unavailable" not in (directory / "report.html").read_text()
    pixels = imread(directory / "figures/figure2-1.png")
    assert pixels[: len(pixels) // 3, :, :3].mean() < 0.5  # the spectrogram is mostly dark


def read_report_text(directory):
    page = (directory / "report/report.html").read_text().partition("<body>")[2]
    return " ".join(re.sub(r"<[^>]*>", "", page).split())


def test_report_of_unfinished_study_leads_with_findings_and_lists_unanswered_song(
    study, make_listener, run_crowd, tmp_path
):
    study.connection.execute("DELETE FROM clips WHERE song = '007' AND task = 0")
    make_listener("ann").start_task().finish_task()
    make_listener("bob").start_task()
    options = ["--json", "--no-mlflow", "--figures", 0, "--out", tmp_path / "out"]
    summary = run_crowd("analyze", study.directory, *options)
    assert summary["unanswered_songs"] == ["007"] and summary["batches"]["main"]["invalid"] == 0
    assert {song["pairwise_agreement"] for song in summary["songs"].values()} == {None}
    introduction = read_report_text(tmp_path / "out").partition("Table 2")[0]
    assert re.match(r"Crowd study: study Analysed on \d{4}-\d\d-\d\d", introduction)
    for text in (
        "Agreement: none yet",
        "1 of 60 are finished. The study is incomplete",
        "1 accepted, 1 active",
        "2 of 3 have accepted answers",
        "in no table: 007",
    ):
        assert text in introduction
    assert not (study.directory / "report").exists()


def test_report_with_comment_and_no_musician_answer_lists_comment(run_crowd, tmp_path):
    rows = [
        f"{name},{name},song=a&start=0&end=20,5,{comment}"
        for name, comment in (("A", "too loud"), ("B", ""), ("C", ""))
    ]
    header = "AssignmentId,WorkerId,Input.clip_1,Answer.mark_1,Answer.feedback"
    (tmp_path / "batch.csv").write_text("\n".join([header, *rows]))
    run_crowd("ingest", tmp_path / "batch.csv", "--out", tmp_path)
    run_crowd("analyze", tmp_path, "--no-mlflow", "--figures", 0)
    text = read_report_text(tmp_path)
    assert "too loud" in text and "agree 100% of the time" in text and "without a plan" in text
