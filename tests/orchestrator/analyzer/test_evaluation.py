import json
from pathlib import Path

import numpy as np
import pytest
from mir_eval import io, segment

import musfa
from data_adapters.labels.reading import read_annotations
from data_adapters.labels.rows import OPEN_END_S, resolve_open_end
from models.decoding import Curves
from models.inference.analysis import Analysis, ScoredSection
from models.metrics import METRICS
from orchestrator.cli.labels import run_convert

SONG = "0\t10\tIntro\n10\t30\tVerse 1\n30\t50\tChorus\n"
FLAT = "0\t50\tverse\n"
PERFECT = dict.fromkeys(METRICS, 1)


@pytest.fixture
def write_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(texts):
        for name, text in texts.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)

    return write


@pytest.mark.parametrize(
    "other",
    [
        "start;end;label\n0;10,0;intro\n10,0;30,0;verse\n30,0;49,6;chorus\n",
        "0 intro\n10 verse\n30 chorus\n",
    ],
)
@pytest.mark.filterwarnings("error::musfa.InputWarning")
def test_evaluate_with_different_name_format_and_end_scores_one(write_files, other):
    write_files({"a.lab": SONG, "b.txt": other})
    assert musfa.evaluate("a.lab", "b.txt")["mean"] == pytest.approx(PERFECT)
    assert musfa.evaluate("b.txt", "a.lab")["mean"] == pytest.approx(PERFECT)


def test_evaluate_with_letter_labels_scores_boundaries_and_clusters(write_files, run_command):
    write_files({"a.lab": SONG, "b.lab": "0 10 A\n10 30 B\n30 50 A'\n"})
    result = json.loads(run_command("evaluate", "a.lab", "b.lab", "--json").stdout)
    assert result["mean"] == pytest.approx(PERFECT | dict.fromkeys(["ACC", "CHR.5F", "CF1"]))
    assert run_command("evaluate", "a.lab", "b.lab").stdout.split()[-6:] == [
        "1.000",
        "-",
        "1.000",
        "1.000",
        "-",
        "-",
    ]


def test_evaluate_with_directories_reports_unmatched_and_failed_songs(write_files, run_command):
    write_files({f"true/{name}.lab": SONG for name in ("x/a", "y/a", "broken", "alone")})
    write_files({"found/x/a.txt": SONG, "found/y/A.lab": FLAT, "found/extra.lab": SONG})
    write_files({"found/broken.lab": "0 20 verse\n5 9 chorus\n"})
    process = run_command("evaluate", "true", "found", "--json")
    result = json.loads(process.stdout)
    assert {name: scores["ACC"] for name, scores in result["tracks"].items()} == {
        "x/a": 1,
        "y/a": 0.4,
    }
    assert result["mean"]["ACC"] == 0.7
    assert (result["without_estimate"], result["without_reference"]) == (["alone"], ["extra"])
    assert all(part in process.stderr for part in ("alone", "extra", "broken.lab, line 2"))
    assert process.returncode == 1


def test_evaluate_with_reference_spreadsheet_scores_each_song(write_files):
    write_files({"all.csv": "file,start,end,label\na.mp3,0,50,verse\nb.mp3,0,50,chorus\n"})
    write_files({"found/a.lab": FLAT, "found/b.lab": FLAT})
    tracks = musfa.evaluate("all.csv", "found")["tracks"]
    assert {name: scores["ACC"] for name, scores in tracks.items()} == {"a": 1, "b": 0}


def test_evaluate_with_analyzer_output_matches_every_song(write_files, write_song, run_analyze):
    for name in "ab":
        write_song(Path(f"music/{name}.wav"), 3)
    write_files({"music/a.lab": "0 3 verse", "music/b.lab": "0 3 chorus"})
    run_analyze("music", "--out=music", "--format=lab", "--jobs=2")
    run_analyze("music", "--out=out", "--format=json", "--format=jams", "--jobs=2")
    separate = musfa.evaluate("music", "out")
    assert list(separate["tracks"]) == ["a", "b"] and separate["without_reference"] == []
    assert musfa.evaluate("music", "music")["tracks"] == separate["tracks"]


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        ({"true/a.lab": SONG}, "found: no such file"),
        ({"true/a.lab": SONG, "found/b.lab": SONG}, "same name"),
        ({"true/a.lab": SONG, "found/a.lab": "0 10000 intro\n10000 50000 verse"}, "milliseconds"),
        (
            {"true/a.txt": "0 intro\n9 verse", "found/a.txt": "0 intro\n8 verse"},
            "where the song ends",
        ),
    ],
)
def test_evaluate_with_invalid_input_raises_input_error(write_files, texts, cause):
    write_files(texts)
    with pytest.raises(musfa.InputError, match=cause):
        musfa.evaluate("true", "found")


def format_rows(rows):
    return "".join(f"{start_s}\t{end_s}\t{label}\n" for start_s, end_s, label in rows)


ROWS = [(0, 10, "intro"), (10, 30, "verse"), (30, 50, "chorus")]
WHOLE_SONG = [*ROWS, (50, 140, "outro")]


def test_evaluate_with_estimate_that_ends_early_counts_its_end_as_boundary():
    scores = musfa.evaluate(ROWS, [*ROWS[:2], (30, 41, "chorus")])["mean"]
    # Four of the five estimated boundaries match, and 9 of 50 s have no class.
    assert (scores["HR.5F"], scores["ACC"]) == pytest.approx((2 * 4 / (4 + 5), 41 / 50))


@pytest.mark.parametrize(
    ("reference", "estimate", "lengths"),
    [
        (WHOLE_SONG, [(0, 400, "verse")], "400.0 s.*140.0 s"),
        (WHOLE_SONG, [(0, 2.3, "verse")], "2.3 s.*140.0 s"),
        ([(0, 1.1, "verse"), (1.1, 2.3, "chorus")], WHOLE_SONG, "140.0 s.*2.3 s"),
        ([(0, 9, "A"), (9, 70, "B"), (70, 130, "A")], [(0, 400, "A")], "400.0 s.*130.0 s"),
    ],
)
def test_evaluate_with_grossly_different_lengths_gives_both(reference, estimate, lengths):
    with pytest.raises(musfa.InputError, match=lengths):
        musfa.evaluate(reference, estimate)


@pytest.mark.parametrize("reference", [ROWS, ROWS[:1], ROWS[1:2], ROWS[::2]])
def test_evaluate_with_partial_reference_scores_its_span(reference):
    assert musfa.evaluate(reference, [*ROWS, (50, 400, "outro")])["mean"]["ACC"] == 1


def test_evaluate_with_objects_in_memory_equals_files(write_files):
    estimate = [(0, 12, "intro"), (12, 30, "Hook"), (30, 50, "chorus")]
    write_files({"a.lab": SONG, "b.lab": format_rows(estimate)})
    expected = musfa.evaluate("a.lab", "b.lab")["mean"]
    assert expected["ACC"] == 0.6
    sections = tuple(ScoredSection(*s, None) for s in musfa.read_labels("b.lab").sections)
    analysis = Analysis("x.mp3", sections, (), Curves(np.zeros((1, 8)), 0.0, 1.0, 50.0))
    records = [dict(zip(("start", "end", "label"), row, strict=True)) for row in estimate]
    intervals = io.load_labeled_intervals("b.lab")
    for labels in estimate, analysis, analysis.to_dict(), records, intervals, Path("b.lab"):
        assert musfa.evaluate(musfa.read_labels("a.lab"), labels)["mean"] == expected
    assert musfa.evaluate({"x": ROWS}, [analysis])["tracks"] == {"x": expected}
    result = musfa.evaluate({"a": ROWS, "b": ROWS, "c": ROWS}, {"a": estimate, "b": [(0, "x")]})
    assert (result["tracks"], result["without_estimate"]) == ({"a": expected}, ["c"])
    assert "estimate['b'], section 1" in result["failed"]["b"]


def test_evaluate_with_unknown_word_reports_it_until_mapped(write_files, run_command):
    write_files({"a.lab": SONG.replace("Chorus", "chrous"), "b.lab": FLAT})
    result = musfa.evaluate("a.lab", "b.lab")
    assert (result["unknown_labels"], result["mean"]["ACC"]) == ({"chrous": 1}, 2 / 3)
    assert "'chrous' (1)" in run_command("evaluate", "a.lab", "b.lab").stderr
    process = run_command("evaluate", "a.lab", "b.lab", "--json", "--map", "chrous=chorus")
    assert (json.loads(process.stdout)["mean"]["ACC"], process.stderr) == (0.4, "")


def test_evaluate_with_own_classes_keeps_them_apart(write_files):
    classes = ["verse", "pre-chorus", "drop"]
    reference = [(0, 10, "Verse"), (10, 20, "Pre-Chorus 2"), (20, 40, "Drop")]
    estimate = [(0, 20, "verse"), (20, 40, "drop")]
    write_files({"a.json": json.dumps({"classes": classes, "sections": estimate})})
    assert musfa.evaluate(reference, estimate)["mean"]["ACC"] == 1
    assert musfa.evaluate(reference, estimate, classes=classes)["mean"]["ACC"] == 0.75
    assert musfa.evaluate(reference, "a.json")["mean"]["ACC"] == 0.75
    write_files({"found/a.json": Path("a.json").read_text(), "found/a.csv": format_rows(estimate)})
    assert musfa.evaluate({"a": reference}, "found")["mean"]["ACC"] == 0.75
    curves = Curves(np.zeros((1, 4)), 0.0, 1.0, 40.0, tuple(classes))
    analysis = Analysis("a", tuple(ScoredSection(*row, None) for row in estimate), (), curves)
    scores = musfa.evaluate(reference, analysis)["mean"]
    assert (scores["ACC"], scores["CF1"]) == (0.75, None)
    assert analysis.to_dict()["classes"] == classes


def test_evaluate_with_corpus_layouts_matches_songs_by_id(write_files):
    functions = "0.0\tIntro\n10.0\t{}\n30.0\tChorus\n50.0\tEnd"
    write_files(
        {
            "true/0003/salami_chords.txt": "0\tA, verse, | C |\n20\t| G |\n50\tend",
            "true/12/parsed/textfile1_functions.txt": functions.format("Verse"),
            "true/12/parsed/textfile2_functions.txt": functions.format("Bridge"),
            "true/12/parsed/textfile1_uppercase.txt": "0.0\tA\n50.0\tEnd",
            "true/RM-P001.CHORUS.TXT": '0\t5000\t"verse A"',
            "true/other.svl": "",
            "found/0003/bothchroma.lab": FLAT,
            "found/12.lab": SONG,
            "found/RWC_P001.lab": FLAT,
            "found/other.lab": FLAT,
        }
    )
    result = musfa.evaluate("true", "found")
    accuracies = {name: scores["ACC"] for name, scores in result["tracks"].items()}
    assert accuracies == {"0003": 1, "12": 0.8, "RM-P001": 1}
    assert "Sonic Visualiser" in result["failed"]["other"] and not result["without_estimate"]


@pytest.mark.parametrize("output_format", ["lab", "csv", "json", "jams"])
def test_convert_in_each_format_reads_back_unchanged(write_files, capsys, output_format):
    write_files({"a.txt": "Hook 0:00\nchrous 0:12.5\nVerse 2 1:00\n"})
    run_convert(Path("a.txt"), output_format)
    text, notes = capsys.readouterr()
    assert output_format != "lab" or text == "0.0\t12.5\tchorus\n12.5\t60.0\t\n60.0\tinf\tverse\n"
    assert "'chrous' (1)" in notes
    write_files({f"b.{output_format}": text})
    with pytest.warns(musfa.InputWarning, match="chrous"):
        assert musfa.read_labels(f"b.{output_format}") == musfa.read_labels("a.txt")


def test_read_labels_with_several_songs_and_annotators_selects_one(write_files):
    write_files({"a.csv": "file,annotator,start,end\nx,Ann,0,9\ny,Ann,0,20\ny,Bob,0,30\n"})
    assert musfa.read_labels("a.csv", song="y", annotator=2).span == (0, 30)
    with pytest.warns(musfa.InputWarning, match="first of the 2 annotators"):
        assert musfa.read_labels("a.csv", song="y").span == (0, 20)
    with pytest.raises(musfa.InputError, match="2 songs"):
        musfa.read_labels("a.csv")


def test_evaluate_on_salami_annotators_matches_mir_eval(data_root):
    directories = [p.parent for p in sorted(data_root.glob("salami/annotations/*/parsed/*2_func*"))]
    pairs = [
        [directory / f"textfile{n}_functions.txt" for n in (1, 2)] for directory in directories
    ]
    for paths in [pair for pair in pairs if pair[0].exists()][::40]:
        annotations = [read_annotations(path, end_s=OPEN_END_S)[0] for path in paths]
        end_s = max(
            annotation.span.end_s
            for annotation in annotations
            if annotation.span.end_s != OPEN_END_S
        )
        reference, estimate = (
            resolve_open_end(annotation, end_s).sections for annotation in annotations
        )
        estimate = [section for section in estimate if section.start_s < reference[-1].end_s]
        a, b = (
            np.array([section[:2] for section in annotation])
            for annotation in (reference, estimate)
        )
        assert abs(b[-1, 1] - a[-1, 1]) <= 0.5 or b[-1, 1] > a[-1, 1]
        b[-1, 1] = a[-1, 1]
        x, y = ([section.label for section in annotation] for annotation in (reference, estimate))
        expected = {
            "HR.5F": segment.detection(a, b, 0.5)[2],
            "HR3F-trim": segment.detection(a, b, 3, trim=True)[2],
            "PWF": segment.pairwise(a, x, b, y, frame_size=0.1)[2],
            "Sf": segment.nce(a, x, b, y, frame_size=0.1)[2],
        }
        scores = musfa.evaluate(*paths)["mean"]
        assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-9)
