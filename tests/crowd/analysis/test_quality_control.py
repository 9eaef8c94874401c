import json

import numpy as np
import pandas as pd
import pytest

from crowd.analysis.quality_control import classify_listeners
from crowd.records import StudyData


@pytest.mark.parametrize(
    ("times_s", "odds_status", "paper_status"),
    [
        ([13], "accepted", "rejected"),
        ([None], "rejected", "rejected"),
        ([10, 10, None], "accepted", "rejected"),
        ([12, 12, 14], "rejected", "accepted"),
        ([12, 12, 12], "rejected", "accepted"),  # likely by chance, with two boundaries per clip
        ([10] * 8, "rejected", "accepted"),
        ([], "rejected", "rejected"),
    ],
)
def test_classify_listeners_on_hidden_clip_marks_applies_each_rule(
    times_s, odds_status, paper_status
):
    listener = {"source": "web", "screening": "passed", "submitted": 1, "verdict": None}
    answers = {"listener": 0, "clip": range(len(times_s)), "time_s": np.array(times_s, float)}
    clips = pd.DataFrame({"expected": [json.dumps([2, 10])] * 3})
    data = StudyData([], clips, pd.DataFrame([listener]), pd.DataFrame(answers))
    statuses = [classify_listeners(data, rule)["status"][0] for rule in ("odds", "paper")]
    assert statuses == [odds_status, paper_status]
