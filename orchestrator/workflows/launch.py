"""Resolution of a command's default config and data root."""

import os
from collections.abc import Sequence

from orchestrator.config.loading import Experiment, load_experiment
from orchestrator.workflows.session import LaunchOptions


def resolve_launch(
    config: str | None,
    overrides: Sequence[str],
    data: str | None,
    out: str,
    address: str | None = None,
    default_configs: tuple[str, str] = ("demo", "paper"),
) -> tuple[Experiment, LaunchOptions]:
    """Return the experiment and the launch options for a command's arguments.

    Args:
        config: `--config`: a config name or a YAML file.
        overrides: The `KEY=VALUE` arguments.
        data: `--data`. It defaults to `MUSFA_DATA`, unless the config is synthetic.
        out: `--out`.
        address: `--address`.
        default_configs: The config names to use without and with a data root.
    """
    default_data = os.environ.get("MUSFA_DATA") or None
    experiment = load_experiment(config or default_configs[bool(data or default_data)], overrides)
    if not data:
        data = None if experiment.config.synthetic else default_data
    return experiment, LaunchOptions(data, out, address)
