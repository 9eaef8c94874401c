import numpy as np
import pytest

from crowd.analysis import consensus


def test_find_duplicate_marks_flags_only_one_of_a_listeners_overlapping_pair(make_answers):
    rows = [(1, 0, 15), (1, 10, 6), (2, 0, 15), (3, 10, 5), (4, 0, 12), (4, 10, 6)]
    rows += [(5, 0, 19.5), (5, 20, 0.5)]  # adjacent clips do not overlap
    is_duplicate = consensus.group_answers_by_song(make_answers(rows))["a"].is_duplicate
    assert is_duplicate[:2].sum() == is_duplicate.sum() == 1


def test_measure_boundaries_on_three_mark_patterns_returns_their_categories(make_answers):
    rows = [(i, 0, 10 + i / 100) for i in range(20)]
    rows += [(i, 40, 8 + i / 4) for i in range(20)]
    rows += [(i, 80, 10 if i < 7 else None) for i in range(20)]
    answers = consensus.group_answers_by_song(make_answers(rows))["a"]
    times_s = consensus.find_weighted_peaks(answers).select_times(0.2)
    boundaries = consensus.measure_boundaries(answers, times_s)
    categories = [(boundary["salience"], boundary["pace"]) for boundary in boundaries]
    assert categories == [("strong", "sudden"), ("strong", "gradual"), ("weak", "sudden")]
    assert [boundary["time_s"] for boundary in boundaries] == pytest.approx([10, 50, 90], abs=1.1)
    assert (boundaries[0]["strength"], boundaries[2]["strength"]) == (1, 0.35)
    widths_s = [boundary["width_s"] for boundary in boundaries]
    assert widths_s == pytest.approx([0.095, 2.375, 0], abs=0.01)


def test_compute_listener_weights_for_random_clicker_is_lower(make_answers):
    rng = np.random.default_rng(0)
    rows = [
        (listener, start_s, 10 if listener else rng.uniform(0, 20))
        for listener in range(8)
        for start_s in range(0, 90, 10)
    ]
    weights = consensus.compute_listener_weights(make_answers(rows))
    assert 3 * weights[0] < weights[-1]


def test_compute_listener_weights_for_musician_is_tripled(make_answers):
    answers = make_answers([(0, 0, 10), (1, 0, 10)]).assign(musician=[True, False])
    assert consensus.compute_listener_weights(answers) == pytest.approx([3, 1])


def test_paper_curve_with_permuted_rows_and_listener_ids_is_identical(make_answers):
    rng = np.random.default_rng(0)
    rows = [
        (i, start_s, round(rng.normal(15 - start_s, 0.4), 1))
        for i in range(200)
        for start_s in (0, 10)
    ]
    answers = make_answers(rows)
    permuted = answers.assign(listener=rng.permutation(200)[answers["listener"]])
    first, second = (
        consensus.group_answers_by_song(table)["a"]
        for table in (answers, permuted.sample(frac=1, random_state=0))
    )
    assert sorted(first.mark_s[first.is_duplicate]) == sorted(second.mark_s[second.is_duplicate])
    assert np.array_equal(
        consensus.compute_paper_curve(first), consensus.compute_paper_curve(second)
    )
    earlier_flags = first.is_duplicate[np.arange(0, 400, 2) + first.mark_s.reshape(-1, 2).argmin(1)]
    assert first.is_duplicate.sum() == 200 and 0.25 < earlier_flags.mean() < 0.75
