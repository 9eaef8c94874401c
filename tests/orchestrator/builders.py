"""Planning a config's runs in the test process, without Ray."""

from orchestrator.common.storage import Location
from orchestrator.config.loading import load_experiment
from orchestrator.data.data_root import DataRoot
from orchestrator.data.dataset import DatasetBuilder
from orchestrator.runs.planning import Planner


def plan_experiment(*arguments, **options):
    """Return the row plans and the dataset, for the arguments of `build_planner`."""
    planner, systems = build_planner(*arguments, **options)
    return planner.plan_rows(systems), planner.dataset


def build_planner(output_path, data_root, *overrides, name="demo", extract=True):
    """Return the planner and the systems of the config `name`.

    With `extract=False`, the dataset is built from the labels alone.
    """
    experiment, output_directory = load_experiment(name, overrides), Location.parse(output_path)
    systems, config = experiment.build_systems(), experiment.config
    root = DataRoot(Location.parse(data_root), data_root)
    builder = DatasetBuilder(
        config, [system.run.features for system in systems], root, output_directory
    )
    dataset = builder.build_dataset(None) if extract else builder.build_unchecked_dataset()
    return Planner(config, systems, dataset, output_directory), systems
