import json
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crowd.design.tasks import design_tasks
from crowd.records import Song
from data_adapters.errors import InputError

LABELLED_SONG = Song(title="anchor", duration_s=200, experts=[[0, 30, 55, 90, 120, 160, 200]])


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.tuples(st.floats(20, 400), st.sampled_from("ab")), min_size=1, max_size=6))
def test_design_tasks_on_any_songs_covers_each_without_overlap_in_a_task(song_parameters):
    songs = [
        Song(title=str(index), duration_s=duration_s, batch=batch)
        for index, (duration_s, batch) in enumerate(song_parameters)
    ]
    clips = design_tasks([LABELLED_SONG, *songs]).clips
    assert not clips.duplicated(["song", "start_s"]).any()
    assert np.allclose(clips["end_s"] - clips["start_s"], 20)
    for song in songs:
        song_clips = clips[clips["song"] == song.title].sort_values("start_s")
        assert song_clips["start_s"].iloc[0] == 0
        assert (np.diff(song_clips["start_s"]) <= 10).all()
        assert song.duration_s - 2.01 < song_clips["end_s"].iloc[-1] <= song.duration_s + 1e-9
    for _, task_clips in clips.groupby("task"):
        assert task_clips["expected"].count() == task_clips["batch"].nunique() == 1
        assert len(task_clips) <= 10
        for first, second in combinations(task_clips.itertuples(), 2):
            assert first.song != second.song or abs(first.start_s - second.start_s) >= 20
    for _, batch_clips in clips.groupby("batch"):
        assert np.ptp(batch_clips.groupby("task").size()) <= 1


def test_design_tasks_hidden_boundaries_are_spread_over_the_clip(make_synthetic_songs):
    plan = design_tasks(make_synthetic_songs(15))
    hidden_clips = plan.clips.dropna(subset="expected")
    references_s = {song.title: np.array(song.experts[0]) for song in plan.songs if song.hidden}
    times_s = []
    for clip in hidden_clips.itertuples():
        (time_s,) = json.loads(clip.expected)
        assert np.abs(clip.start_s + time_s - references_s[clip.song]).min() < 0.011
        times_s.append(time_s)
    assert max(np.mean(np.abs(np.array(times_s) - click_s) <= 3) for click_s in range(21)) < 0.45
    assert hidden_clips.index.min() < len(plan.clips) / 4  # their ids are shuffled


@pytest.mark.parametrize(
    ("songs", "hidden_titles", "message"),
    [
        ([Song(title="a", duration_s=60)], [], "Put a label file"),
        ([LABELLED_SONG], ["ancor"], "Choose from: anchor"),
        ([LABELLED_SONG, Song(title="jingle", duration_s=5)], [], "at least two songs"),
    ],
)
def test_design_tasks_with_unusable_songs_raises_with_fix(songs, hidden_titles, message):
    with pytest.raises(InputError, match=message):
        design_tasks(songs, hidden_titles)
