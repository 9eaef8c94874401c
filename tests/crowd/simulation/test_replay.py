from crowd.formats.ingest import ingest_answers
from crowd.storage.study import read_study
from experiments.crowd_replay import replay_study, select_first_answers


def test_select_first_answers_keeps_same_listeners_for_each_clip(make_answers):
    answers = make_answers([(i, start_s, 5) for i in range(9) for start_s in (0, 10)])
    selections = set()
    for seed in range(4):
        selected = select_first_answers(answers, 3, seed).groupby("clip")["listener"]
        first_clip, second_clip = selected.agg(frozenset)
        assert first_clip == second_clip and len(first_clip) == 3
        selections.add(first_clip)
    assert len(selections) > 1


def test_replay_study_with_all_answers_equals_analysis_of_pilot(pilot_directory, tmp_path):
    ingest_answers([pilot_directory], tmp_path)
    pilot = read_study(tmp_path)
    row = replay_study(pilot, [1000], order_count=2).loc[1000]
    assert row.round(3).tolist() == [round(3120 / 143, 3), 0.776, 0]
