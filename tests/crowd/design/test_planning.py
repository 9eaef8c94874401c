import json

import numpy as np
import pytest

from crowd.design.cost import estimate_cost
from crowd.storage.study import Study, StudySettings, get_clip_path
from data_adapters.errors import InputError
from data_adapters.files import audio


@pytest.mark.parametrize(("listener_count", "total_usd"), [(9, 108), (10, 140)])
def test_estimate_cost_from_ten_assignments_doubles_fee(listener_count, total_usd):
    settings = StudySettings(listeners_per_clip=listener_count, reward_usd=1)
    assert estimate_cost(10, settings).total_usd == total_usd


def test_plan_into_existing_study_raises(planned_directory, song_directory, run_crowd):
    with pytest.raises(InputError, match="already contains a study"):
        run_crowd("plan", song_directory, "--out", planned_directory)


def test_plan_clip_files_have_equal_size_and_the_planned_audio(planned_directory):
    clips = Study(planned_directory).read_clips()
    paths = {clip_id: get_clip_path(planned_directory, clip_id) for clip_id in clips.index}
    assert clips.groupby("task").size().tolist() == [10, 10, 10]
    assert len({path.stat().st_size for path in paths.values()}) == 1
    for clip_id, expected_json in clips["expected"].dropna().items():
        samples = audio.load_audio(paths[clip_id], 8000)
        crossings = np.flatnonzero((samples[:-1] < 0) & (samples[1:] >= 0))[20:-20]
        periods = crossings[8:] - crossings[:-8]
        pitch_change_s = crossings[np.argmax(periods < 0.9 * periods[0])] / 8000
        assert pitch_change_s == pytest.approx(json.loads(expected_json)[0], abs=0.05)
