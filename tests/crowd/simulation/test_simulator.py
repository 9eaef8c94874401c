import pytest

from crowd.analysis.pipeline import analyze_study
from crowd.analysis.quality_control import classify_listeners
from crowd.formats.ingest import ingest_answers
from crowd.listeners import Crowd
from crowd.simulation.batch_writer import write_batch_csv
from crowd.simulation.pass_rates import simulate_pass_rates
from crowd.simulation.simulator import OUTCOMES, simulate_assignments, simulate_study
from crowd.storage.study import StudySettings, read_study


def test_simulate_assignments_with_dropouts_completes_every_clip_equally(plan):
    data = simulate_assignments(plan, 12)
    completed = data.answers[data.answers["listener"].map(data.listeners["submitted"])]
    assert completed["clip"].value_counts().to_dict() == dict.fromkeys(plan.clips.index, 12)
    assert not completed.duplicated(["listener", "clip"]).any()
    assert completed.groupby("listener")["task"].nunique().le(2).mean() > 0.5
    assert set(data.listeners["outcome"]) == set(OUTCOMES)


def test_write_batch_csv_after_ingest_gives_analysis_of_simulated_study(plan, tmp_path):
    write_batch_csv(simulate_assignments(plan, 5), StudySettings(), tmp_path / "batch.csv")
    ingest_answers([tmp_path / "batch.csv"], tmp_path / "study")
    actual = analyze_study(read_study(tmp_path / "study"), fit_threshold=False)
    expected = analyze_study(simulate_study(plan, 5), fit_threshold=False)
    assert actual.is_simulated
    assert actual.to_dict()["batches"] == expected.to_dict()["batches"]
    assert actual.boundaries == expected.boundaries
    assert actual.song_counts.equals(expected.song_counts)


def test_simulate_study_without_spammers_matches_pilot_even_clips(plan):
    result = analyze_study(simulate_study(plan, 20, Crowd(spammer_fraction=0)), fit_threshold=False)
    totals = result.song_counts.sum()
    assert result.agreement["agreement"].mean() == pytest.approx(0.54, abs=0.05)
    assert totals["marks"] / totals["annotations"] == pytest.approx(0.79, abs=0.06)


def test_simulate_study_fixed_time_spammers_are_all_rejected(plan):
    listeners = classify_listeners(simulate_study(plan, 20, Crowd(spammer_fraction=0.5)))
    mask = listeners["spammer"] & listeners["fixed_time_s"].notna() & listeners["submitted"]
    assert mask.sum() > 10
    assert set(listeners.loc[mask, "status"]) == {"rejected"}


def test_simulate_pass_rates_with_five_hidden_clips_separates_spammers(plan):
    table = simulate_pass_rates(plan, Crowd(), hidden_clip_counts=(5,), listener_count=2000)
    rates = table.set_index("rule").loc["odds"]
    assert rates["careful_kept"] >= 0.9
    assert min(rates["random_rejected"], rates["best_fixed_rejected"]) >= 0.95
