from types import SimpleNamespace

import pytest

from data_adapters.annotation import CLASSES, Annotation, Section
from data_adapters.errors import InputError, InputWarning
from orchestrator.common.storage import Location
from orchestrator.reporting.scores import score_untrained_rows

REFERENCE = Annotation.from_sections([Section(0, 20, "verse"), Section(20, 52, "chorus")])


@pytest.fixture
def score_output(tmp_path):
    def score_output(text):
        """Score `text` as a tool's output for a recording that ends 2 s before its labels."""
        (tmp_path / "a.lab").write_text(text)
        song = SimpleNamespace(key="mine/a", annotations=(REFERENCE,), duration_s=50.0)
        config = SimpleNamespace(
            outputs={"tool": tmp_path},
            classes=CLASSES,
            mappings={},
            score_on="test",
            baseline=None,
            opening_silence_s=0,
        )
        plan = SimpleNamespace(corpus="mine", runs=[SimpleNamespace(test=[song])])
        rows = score_untrained_rows(config, [plan], Location(str(tmp_path / ".out")))
        return rows[1].scores.loc["mine/a"]

    return score_output


@pytest.mark.parametrize(("end_s", "expected"), [(49.6, 1), (41, 2 * 3 / (3 + 4))])
def test_score_untrained_rows_with_short_output_pads_beyond_rounding(score_output, end_s, expected):
    assert score_output(f"0 20 verse\n20 {end_s} chorus")["HR.5F"] == pytest.approx(expected)


@pytest.mark.parametrize("end_s", [2.3, 400.0])
def test_score_untrained_rows_with_other_length_raises_with_both(score_output, end_s):
    with pytest.raises(InputError, match=f"{end_s} s.*50.0 s"):
        score_output(f"0 {end_s} verse")


def test_score_untrained_rows_with_letters_scores_clusters(score_output):
    assert score_output("0 20 A\n20 50 B")["PWF"] == 1
    assert score_output("0 20 A\n20 50 A")["PWF"] < 0.7


def test_score_untrained_rows_with_unknown_word_warns(score_output):
    with pytest.warns(InputWarning, match="chrous"):
        score_output("0 20 verse\n20 50 chrous")
