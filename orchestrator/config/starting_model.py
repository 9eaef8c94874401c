"""The model that `init_from` names, and the config defaults that follow from it."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from hashlib import sha256
from typing import Any, Self

from data_adapters.errors import InputError
from models.features.spec import find_reference_index
from models.inference.analysis import SHIPPED_MODEL
from models.inference.model import Model
from orchestrator.common.retries import FIRST_ACCESS_TIMEOUT_S
from orchestrator.common.storage import Location
from orchestrator.config.merging import ConfigTree, merge_configs
from orchestrator.config.schema import DEFAULT_NETWORK

SHIPPED = "shipped"
# With `init_from`, these replace the paper's values as the defaults under `training`.
TRAINING_DEFAULTS = {
    "epochs": 3,
    "steps_per_epoch": 60,
    "learning_rate": 5e-4,
    "schedule": "one_cycle",
    "clip": 1.0,
}
WHOLE_SONG_BATCH, CHUNK_BATCH = 1, 16


@dataclass(frozen=True, eq=False)
class StartingModel:
    """A model file that the driver has read. Its content travels to the workers with each run.

    Attributes:
        name: The value of `init_from`.
        content: The file.
        digest: The SHA-256 of `content`, which is part of a run's id.
        classes: The model's classes.
        primary_features: The name of the features that set the model's frame rate.
        about: The model's provenance, with the songs that it was trained on.
        defaults: The config values that apply to a system that starts from this model.
    """

    name: str
    content: bytes = field(repr=False)
    digest: str
    classes: tuple[str, ...]
    primary_features: str
    about: dict[str, Any] = field(repr=False)
    defaults: ConfigTree

    @classmethod
    def read_file(cls, name: str) -> Self:
        """Read `name`: `shipped`, a path or an S3 URI.

        Raises:
            InputError: If there is no such file, or it is not a model.
        """
        file = Location.parse(SHIPPED_MODEL if name == SHIPPED else name)
        try:
            if not file.exists(FIRST_ACCESS_TIMEOUT_S):
                raise FileNotFoundError
            content = file.read()
        except FileNotFoundError, IsADirectoryError:
            raise InputError(
                f"init_from: there is no file {file}. Give `{SHIPPED}`, or a .safetensors file "
                "from `musfa train` or a grid"
            ) from None
        model = Model.from_bytes(content, f"init_from: {name}")
        network, members = model.network, model.spec.extracted_specs
        # The config's value may pin a revision, which the name of a spec omits.
        features = model.about.get("config", {}).get("features", "auto")
        batch = WHOLE_SONG_BATCH if network.whole_song else CHUNK_BATCH
        defaults = {
            "network": {"name": model.name, **asdict(network.options)},
            "features": [member.name for member in members] if features == "auto" else features,
            "chunk_s": model.chunk_s,
            "training": {**TRAINING_DEFAULTS, "batch": batch},
        }
        digest, primary = sha256(content).hexdigest(), members[find_reference_index(members)]
        return cls(name, content, digest, network.classes, primary.name, model.about, defaults)

    def load_model(self) -> Model:
        """Return a new instance of the model, on the CPU."""
        return Model.from_bytes(self.content, self.name)

    def merge_run_keys(self, top_level: ConfigTree, keys: Mapping[str, Any]) -> ConfigTree:
        """Return `defaults`, overridden by a config's `top_level` run keys and a system's `keys`.

        A system that sets `init_from` does not inherit the options of another network.
        """
        network = top_level.get("network")
        if "init_from" in keys and isinstance(network, dict):
            own_name = self.defaults["network"]["name"]
            default_name = own_name if top_level.get("init_from") else DEFAULT_NETWORK
            if network.get("name", default_name) != own_name:
                top_level = {key: value for key, value in top_level.items() if key != "network"}
        tree = merge_configs(merge_configs(self.defaults, top_level), keys)
        if tree["features"] == "auto":
            tree["features"] = self.defaults["features"]
        if isinstance(tree["features"], list):  # among equal kinds, the first sets the frame rate
            primary = _strip_options(self.primary_features)
            tree["features"] = sorted(tree["features"], key=lambda n: _strip_options(n) != primary)
        return tree


def _strip_options(feature_name: object) -> str:
    """Return an unvalidated name under `features` without its revision, layers and window."""
    return re.split("[@:]", str(feature_name))[0]
