"""The label files of a table's predictions."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest

import musfa
from data_adapters.annotation import Annotation, Section
from data_adapters.labels.writing import write_annotation
from models.metrics import score_estimate
from orchestrator.reporting.result_files import render_prediction_files
from orchestrator.reporting.scores import Row


@pytest.mark.parametrize("labelled_end_s", [58, 60, 62.5])
def test_prediction_file_with_labels_of_another_length_scores_as_in_the_table(
    tmp_path, labelled_end_s
):
    reference, prediction = (
        Annotation.from_sections([Section(0, 30, "verse"), Section(30, end_s, "chorus")])
        for end_s in (labelled_end_s, 60)
    )
    track = SimpleNamespace(key="songs/a", annotations=(reference,))
    row = Row("songs", "system", None, plan=Mock(), predictions={0: {track.key: prediction}})
    [content] = render_prediction_files(SimpleNamespace(tracks={"songs": [track]}), [row]).values()
    (tmp_path / "estimate.lab").write_bytes(content)
    write_annotation(reference, tmp_path / "reference.lab")

    means = musfa.evaluate(tmp_path / "reference.lab", tmp_path / "estimate.lab")["mean"]

    assert means == pytest.approx(score_estimate([reference], prediction))
    assert means["HR.5F"] == means["ACC"] == 1
