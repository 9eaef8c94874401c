"""Loading an experiment from a config file and `key=value` overrides."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from data_adapters.annotation import CLASSES
from data_adapters.errors import InputError
from models.networks.transfer import ALL_PARTS
from orchestrator.config.files import find_config_file, read_config_file
from orchestrator.config.merging import (
    ConfigTree,
    extend_config,
    format_overrides,
    iterate_dotted_keys,
    merge_configs,
)
from orchestrator.config.schema import DEFAULT_NETWORK, GridConfig, RunConfig, System
from orchestrator.config.starting_model import StartingModel
from orchestrator.config.validation import (
    build_options_schema,
    describe_unknown_name,
    validate_config,
)

MAX_SYSTEMS = 10_000


@dataclass(frozen=True)
class Experiment:
    """A loaded and validated config.

    Attributes:
        source: The config's name or path, for error messages.
        raw_config: The merged YAML values and overrides, without defaults.
        config: The validated top-level keys.
        training_overrides: The command line's `training` keys, which apply to every system.
        starting_models: The models that have been read for `init_from`, by its value.
    """

    source: str
    raw_config: ConfigTree
    config: GridConfig
    training_overrides: ConfigTree
    starting_models: dict[str, StartingModel] = field(default_factory=dict)

    def build_system(self, name: str, keys: Mapping[str, Any]) -> System:
        """Return the system `name`: the top-level run keys, overridden by `keys`.

        Raises:
            InputError: If a key is unknown or its value is invalid.
        """
        tree = {
            key: value for key, value in self.raw_config.items() if key in RunConfig.model_fields
        }
        init_from = keys.get("init_from", tree.get("init_from"))
        starting_model = _read_starting_model(init_from, self.starting_models)
        merge_keys = starting_model.merge_run_keys if starting_model else merge_configs
        tree = merge_configs(merge_keys(tree, keys), self.training_overrides)
        system_fields: ConfigTree = {
            key: tree.pop(key) for key in ("versus", "tests") if key in tree
        }
        source = f"{self.source}, system {name}" if keys else self.source
        run = validate_config(RunConfig, tree, source)
        network = {"name": DEFAULT_NETWORK, **run.network}
        schema = build_options_schema(str(network_name := network.pop("name")))
        options = asdict(validate_config(schema, {"network": network}, source).network)  # type: ignore[attr-defined]
        run = run.model_copy(update={"network": {"name": network_name, **options}})
        if name:  # the top level may hold keys for the systems that set `init_from`
            run = self._resolve_fine_tuning(run, source)
        system = validate_config(System, {"name": name, "run": run, **system_fields}, source)
        return system.model_copy(update={"starting_model": starting_model})

    def _resolve_fine_tuning(self, run: RunConfig, source: str) -> RunConfig:
        """Validate the keys that depend on others, and give a frozen model no training steps."""
        if run.classes != self.config.classes:
            raise InputError(
                f"{source}: classes: the rows of a table share their labels, so set this key at "
                "the top level only"
            )
        if run.freeze and not run.init_from:
            raise InputError(f"{source}: freeze needs init_from, such as `init_from: shipped`")
        if not run.training.epochs and not run.init_from:
            raise InputError(f"{source}: training: epochs must be above 0, unless init_from is set")
        if ALL_PARTS in run.freeze:
            return run.model_copy(update={"training": replace(run.training, epochs=0)})
        return run

    def expand_system_keys(self) -> dict[str, ConfigTree]:
        """Return the keys of each selected system at each point of the axes, by row name.

        Raises:
            InputError: If `only` names an unknown system, or there are over `MAX_SYSTEMS` rows.
        """
        config = self.config
        for name in config.only:
            if name not in config.systems:
                message = describe_unknown_name("system", name, config.systems)
                raise InputError(f"{self.source}: only: {message}")
        selected = {name: config.systems[name] or {} for name in config.only or config.systems}
        selected = selected or {"": {}}  # without systems, the top level is the only one
        if len(selected) * math.prod(map(len, config.axes.values())) > MAX_SYSTEMS:
            raise InputError(f"{self.source}: the axes give over {MAX_SYSTEMS} rows: use a sweep")
        variants = {}
        for values in itertools.product(*config.axes.values()):
            point = dict(zip(config.axes, values, strict=True))
            suffix = format_overrides(point)
            for name, keys in selected.items():
                label = f"{name} {suffix}".strip() or config.name
                variants[label] = merge_configs(merge_configs({}, keys), point)
                if "versus" in keys:
                    variants[label]["versus"] = f"{keys['versus']} {suffix}".strip()
        return variants

    def build_systems(self) -> list[System]:
        """Return each selected system at each point of the axes."""
        return [self.build_system(name, keys) for name, keys in self.expand_system_keys().items()]


def load_experiment(name_or_file: str, overrides: Sequence[str] = ()) -> Experiment:
    """Read a config, apply `overrides`, and validate it and its systems.

    Args:
        name_or_file: The path of a YAML file, or the name of a built-in config.
        overrides: `key=value` strings, in which the key may be dotted and the value is YAML.

    Raises:
        InputError: If the config is missing or invalid, or an override would have no effect.
    """
    changes = dict(map(_parse_override, overrides))
    path = find_config_file(name_or_file, Path())
    tree = extend_config(read_config_file(path), changes)
    if "seed" in (tree.get("axes") or {}):
        tree["seeds"] = tree["axes"].pop("seed")
    source = name_or_file + (" with the command line" if changes else "")
    training_overrides = {
        key: value for key, value in changes.items() if key.split(".")[0] == "training"
    }
    starting_models: dict[str, StartingModel] = {}
    starting_model = _read_starting_model(tree.get("init_from"), starting_models)
    if starting_model and starting_model.classes != CLASSES:
        tree.setdefault("classes", list(starting_model.classes))
    config = validate_config(GridConfig, tree, source)
    experiment = Experiment(source, tree, config, training_overrides, starting_models)
    experiment.build_system("", {})  # validates the top-level network options
    systems = experiment.build_systems()
    varied_keys = {*experiment.config.axes, *getattr(experiment.config.sweep, "space", ())}
    for key in varied_keys & changes.keys():
        raise InputError(f"{name_or_file} varies {key}, so the command line cannot set it")
    for key in changes.keys() - training_overrides.keys():
        if key.split(".")[0] in RunConfig.model_fields:
            keys_by_system = [
                iterate_dotted_keys(keys) for keys in experiment.expand_system_keys().values()
            ]
            if len(systems) > 1 and all(key in set(keys) for keys in keys_by_system):
                raise InputError(
                    f"{key} would change nothing, since every system of {name_or_file} sets it: "
                    f"write 'systems.{systems[0].name}.{key}=...' instead"
                )
    return experiment


def _read_starting_model(init_from: Any, cache: dict[str, StartingModel]) -> StartingModel | None:
    """Return the model that the unvalidated value `init_from` names, reading each file once."""
    if not init_from or isinstance(init_from, dict | list | bool):
        return None
    if (name := str(init_from)) not in cache:
        cache[name] = StartingModel.read_file(name)
    return cache[name]


def _parse_override(text: str) -> tuple[str, Any]:
    key, separator, value = text.partition("=")
    try:
        if separator and key:
            return key.strip(), yaml.safe_load(value)
    except yaml.YAMLError:
        pass
    raise InputError(f"{text!r} is not key=value: write for example seed=1 or 'folds=[0, 1]'")
