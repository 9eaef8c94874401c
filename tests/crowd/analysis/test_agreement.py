import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crowd.analysis.agreement import compute_song_agreement


@settings(derandomize=True, max_examples=40, deadline=None)
@given(rows=st.lists(st.tuples(st.integers(0, 2), st.none() | st.integers(0, 40)), min_size=1))
def test_compute_song_agreement_on_any_answers_equals_equation_1(make_answers, rows):
    rows = [(clip, half_seconds and half_seconds / 2) for clip, half_seconds in rows]

    def are_agreeing(first_s, second_s):
        if None in (first_s, second_s):
            return first_s is second_s
        return abs(first_s - second_s) <= 3

    scores = []
    for clip, time_s in rows:
        clip_times_s = [other_s for other_clip, other_s in rows if other_clip == clip]
        count = sum(are_agreeing(time_s, other_s) for other_s in clip_times_s) - 1
        scores.append(count / len(clip_times_s))
    answers = make_answers([(i, 10 * clip, time_s) for i, (clip, time_s) in enumerate(rows)])
    expected = np.mean(scores) if answers["clip"].duplicated().any() else np.nan
    actual = compute_song_agreement(answers).loc["a", "agreement"]
    assert actual == pytest.approx(expected, nan_ok=True)


def test_compute_song_agreement_on_random_clicks_equals_chance(make_answers):
    rng = np.random.default_rng(0)
    rows = [(i, start_s, rng.uniform(0, 20)) for i in range(40) for start_s in range(0, 200, 10)]
    row = compute_song_agreement(make_answers(rows)).loc["a"]
    expected = (1 - (17 / 20) ** 2) * 39 / 40
    assert [row["agreement"], row["agreement_chance"]] == pytest.approx([expected] * 2, abs=0.01)


def test_compute_song_agreement_interval_matches_variation_between_studies(make_answers):
    rng, tables = np.random.default_rng(0), []
    for _ in range(60):
        hit_rates = rng.uniform(0.3, 1, 25)
        rows = [
            (listener, start_s, 10 if rng.random() < hit_rate else rng.uniform(0, 20))
            for listener, hit_rate in enumerate(hit_rates)
            for start_s in range(0, 80, 10)
        ]
        tables.append(compute_song_agreement(make_answers(rows)))
    table = pd.concat(tables)
    mean_width = (table["agreement_high"] - table["agreement_low"]).mean()
    assert mean_width == pytest.approx(2 * 1.96 * table["agreement"].std(), rel=0.25)


@pytest.mark.parametrize("count", [2, 3, 20])
def test_pairwise_agreement_of_unanimous_listeners_is_one(make_answers, count):
    rows = [(i, start_s, time_s) for i in range(count) for start_s, time_s in ((0, 5), (10, None))]
    row = compute_song_agreement(make_answers([*rows, (0, 20, 9)])).loc["a"]
    keys = ["pairwise_agreement", "pairwise_agreement_low", "pairwise_agreement_high"]
    assert row[keys].tolist() == pytest.approx([1, 1, 1])


def test_pairwise_agreement_of_three_marks_and_one_outlier_is_half(make_answers):
    rows = [(0, 0, 5), (1, 0, 6), (2, 0, 7), (3, 0, 15)]  # 3 of the 6 pairs agree
    row = compute_song_agreement(make_answers(rows)).loc["a"]
    assert (row["pairwise_agreement"], row["agreement"]) == pytest.approx((0.5, 0.375))


def test_compute_song_agreement_with_one_answer_per_clip_is_nan(make_answers):
    table = compute_song_agreement(make_answers([(0, 0, 5), (0, 10, 5), (1, 20, None)]))
    assert table.loc["a"].isna().all()
