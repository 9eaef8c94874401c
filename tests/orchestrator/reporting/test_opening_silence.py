"""Every row of a table gets the same opening silence."""

from dataclasses import replace

import pytest

from data_adapters.annotation import Annotation, Section
from orchestrator.config.loading import load_experiment
from orchestrator.reporting.opening_silence import replace_opening_silence
from orchestrator.reporting.scores import build_trained_row, score_untrained_rows
from tests.golden.cases import FIXTURES
from tests.golden.inputs import write_corpus
from tests.orchestrator.builders import plan_experiment


def build_estimate(*sections):
    return Annotation.from_sections(Section(*section) for section in sections)


PLAIN = [(0, 9, "intro"), (9, 30, "verse")]
MARKED = [(0, 1.5, "silence"), (1.5, 9, "intro"), (9, 30, "verse")]
SHARED = [(0, 0.35, "silence"), (0.35, 9, "intro"), (9, 30, "verse")]
LONG_SILENCE = [(0, 2, "silence"), (2, 30, "verse")]
EARLY_BOUNDARY = [(0, 0.2, "intro"), (0.2, 30, "verse")]


@pytest.mark.parametrize(
    ("sections", "silence_s", "expected"),
    [
        (PLAIN, 0, PLAIN),
        (MARKED, 0, PLAIN),
        (PLAIN, 0.35, SHARED),
        (MARKED, 0.35, SHARED),
        ([(0, 0.1, "silence"), (0.1, 0.2, "silence"), (0.5, 9, "intro"), PLAIN[1]], 0, PLAIN),
        ([(0.5, 9, "intro"), PLAIN[1]], 0.35, SHARED),
        (LONG_SILENCE, 0, LONG_SILENCE),
        (LONG_SILENCE, 0.35, LONG_SILENCE),
        (EARLY_BOUNDARY, 0.35, EARLY_BOUNDARY),
        ([(0, 1, "silence")], 0.35, [(0, 1, "silence")]),
    ],
)
def test_replace_opening_silence_with_sections_gives_expected(sections, silence_s, expected):
    actual = replace_opening_silence(build_estimate(*sections), silence_s)
    assert actual == build_estimate(*expected)


def test_replace_opening_silence_with_only_boundaries_adds_a_boundary():
    actual = replace_opening_silence(Annotation.from_boundaries([0, 9, 30]), 0.35)
    assert actual == Annotation.from_boundaries([0, 0.35, 9, 30])


# The reference has 3 boundaries. Finding 2 of them, with no false one, gives F = 0.8.
@pytest.mark.parametrize(("silence_s", "expected_hit_rate"), [(0, 0.8), (0.35, 1.0)])
def test_table_rows_differing_only_in_opening_silence_score_the_same(
    silence_s, expected_hit_rate, tmp_path
):
    data_root, config_path = write_corpus(tmp_path / "data"), str(FIXTURES / "grid.yaml")
    (tool_directory := tmp_path / "tool").mkdir()
    for path in data_root.rglob("*.lab"):
        end_s = path.read_text().split()[-2]
        for directory in (path.parent, tool_directory):
            (directory / path.name).write_text(f"0 0.3 silence\n0.3 {end_s} verse\n")
    overrides = f"opening_silence_s={silence_s}", f"outputs={{tool: {tool_directory}}}"
    row_plans, _ = plan_experiment(tmp_path / "out", data_root, *overrides, name=config_path)
    config = load_experiment(config_path, overrides).config

    rows = score_untrained_rows(config, row_plans, row_plans[0].runs[0].output_directory)
    for row_plan, own_silence_s in zip(row_plans, (0, 0.3, 1.5), strict=True):
        [run] = row_plan.runs
        opening = [(0, own_silence_s, "silence")] if own_silence_s else []
        sections = {
            song.key: [*opening, (own_silence_s, song.duration_s, "verse")]
            for song in (*run.test, *run.validation)
        }
        stored = dict.fromkeys(["sections", "validation_sections"], sections)
        stored |= {"test": {}, "validation": {}}  # so that the scores are computed on loading
        stored |= {"best_epoch": 1, "setting": {}, "seconds": 1, "seconds_per_song": 1}
        run.result_file.write_json({"format_version": 1, **stored})
        rows.append(build_trained_row(config, row_plan, {}))

    hit_rates = {row.name: row.scores["HR.5F"].mean() for row in rows}
    names = ["baseline", "tool", "adam", "muon", "scluster"]
    assert hit_rates == pytest.approx(dict.fromkeys(names, expected_hit_rate))


def test_replace_opening_silence_with_letter_labels_extends_the_first_letter():
    closing = Section(30, 32, "silence")
    estimate = replace(
        Annotation.from_boundaries([0, 1, 9, 30, 32]),
        sections=(Section(0, 1, "silence"), closing),
        unclassified=(Section(1, 9, "A"), Section(9, 30, "B")),
    )
    actual = replace_opening_silence(estimate, 0)
    assert (actual.sections, actual.boundaries_s) == ((closing,), (0, 9, 30, 32))
    assert actual.unclassified == (Section(0, 9, "A"), Section(9, 30, "B"))
