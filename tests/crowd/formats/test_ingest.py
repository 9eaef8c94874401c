import csv
import json
import shutil

import pytest

from crowd.analysis.pipeline import analyze_study
from crowd.formats.ingest import ingest_answers
from crowd.storage.study import Study, read_study
from data_adapters.errors import InputError


@pytest.fixture(scope="module")
def simulated_directory(song_directory, run_crowd, tmp_path_factory):
    directory = tmp_path_factory.mktemp("simulated")
    options = ["--listeners", 4, "--hidden", "Anchor"]
    run_crowd("simulate", song_directory, "--out", directory, *options)
    return directory


@pytest.fixture
def simulated_ingest(simulated_directory, tmp_path):
    """A copy of the simulated study's directory, and the counts of ingesting its batch.csv."""
    directory = shutil.copytree(simulated_directory, tmp_path / "simulated")
    return directory, ingest_answers([directory / "batch.csv"], directory).counts


@pytest.fixture
def rows(simulated_directory):
    with (simulated_directory / "batch.csv").open(newline="") as file:
        return list(csv.reader(file))


def write_rows(rows, path, encoding="utf-8", delimiter=","):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    return path


def analyze_file(path, label_directory=None):
    ingest_answers([path], directory := path.with_suffix(".study"), label_directory)
    return analyze_study(read_study(directory)).to_dict()


def format_like_excel(cell, decimal_separator):
    try:
        return f"{float(cell):g}".replace(".", decimal_separator)
    except ValueError:
        return cell


@pytest.mark.parametrize(
    ("encoding", "delimiter", "decimal_separator"), [("utf-8-sig", ",", "."), ("utf-8", ";", ",")]
)
def test_ingest_of_file_saved_by_excel_gives_same_analysis(
    rows, tmp_path, encoding, delimiter, decimal_separator
):
    expected = analyze_file(write_rows(rows, tmp_path / "original.csv"))
    assert set(expected["songs"]) == {"Été 1999", "007", "=Sum <b>"}
    rows[1][rows[0].index("Answer.feedback")] = 'très "bien";\nmerci'
    rows[1][rows[0].index("SubmitTime")] = "9/24/2016 10:47"
    width = len(rows[0])
    excel_rows = [
        [
            "my note",
            *(format_like_excel(cell, decimal_separator) for cell in [*row, "", ""][:width]),
        ]
        for row in rows
    ]
    excel_rows = [["Results"], [], *excel_rows, [""] * width]
    path = write_rows(excel_rows, tmp_path / "excel.csv", encoding, delimiter)
    assert analyze_file(path) == expected


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_ingest_of_file_in_other_encoding_raises_with_fix(rows, tmp_path, encoding):
    rows[1][rows[0].index("Answer.feedback")] = "très bien"
    with pytest.raises(InputError, match=r"a\.csv, line \d+: not UTF-8 text\. Save it as UTF-8"):
        analyze_file(write_rows(rows, tmp_path / "a.csv", encoding))


def test_ingest_of_known_answers_leaves_database_unchanged(rows, tmp_path):
    full_path = write_rows(rows, tmp_path / "full.csv")
    partial_path = write_rows(rows[:6], tmp_path / "partial.csv")
    counts, _ = ingest_answers([partial_path, full_path], tmp_path / "study")
    study = Study(tmp_path / "study")
    before = list(study.connection.iterdump())
    assert ingest_answers([full_path], study.directory).counts == (0, counts.new, 0)
    column = rows[0].index("Answer.mark_1")
    next(row for row in rows[1:] if row[column] != "{}")[column] = "0.01"
    write_rows(rows, full_path)
    assert ingest_answers([full_path], study.directory).counts == (0, counts.new, 1)
    assert list(study.connection.iterdump()) == before


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("Answer.mark_2", "20.5", "line 4: Answer.mark_2 is '20.5', and must be seconds"),
        ("Answer.mark_2", "nan", "line 4: Answer.mark_2"),
        ("Input.clip_3", "song=a&start=5&end=500", "line 4: input.clip_3 must name a song"),
        ("WorkerId", "", "line 4: WorkerId is empty"),
        ("Answer.musician", "perhaps", "line 4: Answer.musician is 'perhaps'"),
        ("Answer.screening", "skipped", "line 4: Answer.screening is 'skipped'"),
    ],
)
def test_ingest_with_invalid_cell_names_it_and_stores_nothing(
    rows, tmp_path, column, cell, message
):
    valid_path = write_rows(rows, tmp_path / "valid.csv")
    rows[3][rows[0].index(column)] = cell
    invalid_path = write_rows(rows, tmp_path / "invalid.csv")
    with pytest.raises(InputError, match=message):
        ingest_answers([valid_path, invalid_path], tmp_path / "study")
    assert not (tmp_path / "study").exists()


def test_ingest_without_required_columns_raises(tmp_path):
    with pytest.raises(InputError, match="has no header with the columns AssignmentId"):
        ingest_answers([write_rows([["a", "b"]], tmp_path / "other.csv")], tmp_path / "study")


def test_ingest_with_all_hidden_clips_missed_lists_each_rejection(rows, tmp_path, run_crowd):
    mark_columns = slice(rows[0].index("Answer.mark_1"), rows[0].index("Answer.mark_10") + 1)
    for row in rows[1:]:
        row[mark_columns] = ["none"] * 10
    text = run_crowd("ingest", write_rows(rows, tmp_path / "a.csv"), "--out", tmp_path / "study")
    assert "is rejected: missed 1 of 1 hidden clips" in text
    assert f"Listeners: 0 accepted, {text.count('is rejected:')} rejected" in text
    with pytest.raises(InputError, match="no answers by accepted listeners"):
        run_crowd("analyze", tmp_path / "study")


def test_ingest_with_labels_scores_like_the_labelled_study(
    rows, song_directory, simulated_ingest, tmp_path
):
    expected = analyze_study(read_study(simulated_ingest[0])).to_dict()["methods"]
    path = write_rows(rows, tmp_path / "batch.csv")
    assert analyze_file(path)["methods"]["paper"]["f"] is None
    # The paper's method drops duplicate marks at random, so it depends on the order of the clips.
    assert analyze_file(path, song_directory)["methods"]["weighted"] == expected["weighted"]
    assert expected["weighted"]["f"] > 0.5


def test_ingest_of_simulated_answers_into_real_study_raises(simulated_directory, study):
    with pytest.raises(InputError, match="mix simulated"):
        ingest_answers([simulated_directory / "batch.csv"], study.directory)
    assert study.read_snapshot().answers.empty


def test_archive_round_trip_keeps_results_and_omits_private_data(
    simulated_ingest, song_directory, tmp_path, run_crowd
):
    directory, counts = simulated_ingest
    run_crowd("export", directory, "--answers", path := tmp_path / "answers.json")
    assert "ASIMULATED" not in path.read_text()
    assert str(song_directory) not in path.read_text()
    assert analyze_file(path) == analyze_study(read_study(directory)).to_dict()
    assert ingest_answers([path], directory).counts == (0, counts.new, 0)


def test_ingest_of_archive_with_mark_outside_clip_names_its_key(
    simulated_ingest, tmp_path, run_crowd
):
    directory, _ = simulated_ingest
    run_crowd("export", directory, "--answers", path := tmp_path / "answers.json")
    document = json.loads(path.read_text())
    document["answers"][3][2] = 21
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match=r"answers\.3"):
        ingest_answers([path], directory)
