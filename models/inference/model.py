"""A trained network with its decoder settings, and the model file format."""

import inspect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.torch
from pydantic import TypeAdapter

from data_adapters.annotation import CLASSES
from data_adapters.errors import InputError
from models.decoding import Curves, Estimate
from models.features.spec import Features, FeatureSpec
from models.inference.curves import predict_curves_batched
from models.inference.header import build_metadata, parse_header
from models.networks.base import Network, Setting
from models.networks.registry import get_network_class

# Version 2 adds `classes`. A model with the default classes is still written as version 1.
FORMAT_VERSION = 2


def build_network(
    name: str, spec: FeatureSpec, options: dict[str, Any], classes: Sequence[str] = CLASSES
) -> Network:
    """Return the registered network `name` for `classes`, after validating its `options`.

    Raises:
        InputError: If there is no such network, or it does not support `classes`.
    """
    network_type = get_network_class(name)
    validated = TypeAdapter(network_type.Options).validate_python(options)
    if tuple(classes) == CLASSES:
        return network_type(spec, validated)
    if "classes" not in inspect.signature(network_type).parameters:
        raise InputError(
            f"the network {name} supports only the default classes: remove `classes`, or add a "
            "parameter `classes` to its constructor and pass it to that of Network"
        )
    return network_type(spec, validated, classes=classes)


def compute_logit(probabilities: Any) -> np.ndarray:
    """Return the log-odds of `probabilities`, which are clipped to keep them finite."""
    clipped = np.clip(probabilities, 1e-4, 1 - 1e-4)
    return np.log(clipped / (1 - clipped))


@dataclass
class Model:
    """A trained network and all that inference needs. The fields are the model file's header."""

    name: str
    network: Network
    chunk_s: float
    setting: Setting  # how to decode, as chosen on validation songs
    calibration: tuple[float, float] = (1.0, 0.0)  # slope and offset for a confidence's logit
    about: dict[str, Any] = field(default_factory=dict)  # provenance, such as the training config

    @property
    def spec(self) -> FeatureSpec:
        """The features that the network takes."""
        return self.network.spec

    def predict(self, features: Features) -> tuple[Curves, Estimate]:
        """Return the curves and the sections of one recording."""
        return next(self.predict_batched([features]))

    def predict_batched(self, songs: Iterable[Features]) -> Iterator[tuple[Curves, Estimate]]:
        """Yield the curves and the sections of each recording, in order."""
        slope, offset = self.calibration
        for curves in predict_curves_batched(self.network.eval(), songs, self.chunk_s):
            [estimate] = self.network.decode(curves, [self.setting])
            confidences = 1 / (1 + np.exp(-slope * compute_logit(estimate.confidences) - offset))
            yield curves, estimate._replace(confidences=tuple(confidences.tolist()))

    def to_bytes(self) -> bytes:
        """Serialise the model as safetensors, with a JSON header."""
        has_own_classes = self.network.classes != CLASSES
        header = {
            "format_version": FORMAT_VERSION if has_own_classes else 1,
            **({"classes": self.network.classes} if has_own_classes else {}),
            "features": self.spec.to_dict(),
            "options": asdict(self.network.options),
            **{key: value for key, value in vars(self).items() if key != "network"},
        }
        weights = {k: v.cpu().contiguous() for k, v in self.network.state_dict().items()}
        return safetensors.torch.save(weights, build_metadata(header))

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Read a model file onto the CPU. No code from the file is run.

        Raises:
            InputError: If the file is not a model, or has a newer format version.
        """
        return cls.from_bytes(Path(path).read_bytes(), str(path))

    @classmethod
    def from_bytes(cls, content: bytes, source: str) -> Self:
        """Read the `content` of a model file, as `load` does. Errors start with `source`."""
        try:
            weights = safetensors.torch.load(content)
            header = parse_header(content)
            if header.pop("format_version") > FORMAT_VERSION:
                raise InputError("a newer musfa wrote it, so upgrade")
            spec = FeatureSpec.from_dict(header.pop("features"))
            classes = header.pop("classes", CLASSES)
            network = build_network(header["name"], spec, header.pop("options"), classes)
            network.load_state_dict(weights)
            return cls(network=network.eval(), **header)
        except InputError as error:
            raise InputError(f"{source}: {error}") from error
        except (
            safetensors.SafetensorError,
            KeyError,
            TypeError,
            ValueError,
            RuntimeError,
        ) as error:
            raise InputError(
                f"{source} is not a musfa model ({str(error).splitlines()[0]}): "
                "give a .safetensors file from `musfa train` or a grid"
            ) from error
