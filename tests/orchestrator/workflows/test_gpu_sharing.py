"""The number of runs that a session places on one GPU."""

from models.training.resources import MAX_RUNS_PER_GPU
from orchestrator.config.loading import load_experiment
from orchestrator.workflows.session import LaunchOptions, open_session


def test_count_runs_per_gpu_with_small_and_large_system_returns_the_minimum(
    tiny_config, tiny_root, tmp_path
):
    experiment = load_experiment(str(tiny_config), ["systems.large={training: {batch: 100000}}"])
    small, _, large = systems = experiment.build_systems()
    with open_session(experiment, systems, LaunchOptions(str(tiny_root), str(tmp_path))) as session:
        assert session._count_runs_per_gpu([small.run]) == MAX_RUNS_PER_GPU
        assert session._count_runs_per_gpu([small.run, large.run]) == 1
