"""The canonical JSON values that are hashed into run ids and cache keys.

They hold config keys, data and component versions, and no module, class or function name. The
exception is a plug-in, which has no golden tests and is identified by its source.
"""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_jsonable_python

from data_adapters.annotation import Annotation
from data_adapters.files.audio import AUDIO_SUFFIXES
from models.features.registry import EXTRACTORS, get_extractor_class
from models.features.spec import FeatureSpec
from models.networks.registry import NETWORKS, get_network_class
from models.versions import INITIAL_VERSION, VERSIONS, get_version
from orchestrator.config.schema import RunConfig
from orchestrator.config.source_hash import hash_source

# The identity holds the songs and the feature spec that these keys select, and not the keys.
DATA_SELECTION_KEYS = ("features", "song_share", "extra", "excerpts.share", "excerpts.per_song")
# Like `resources`, these keys change how a run is executed, and not what it computes.
EXECUTION_KEYS = ("training.compile",)


def serialize_non_defaults(value: Any, default: Any = None) -> dict[str, Any]:
    """Return the fields of a dataclass or pydantic model that differ from their defaults.

    Args:
        value: The instance. Nested instances give dotted keys.
        default: An instance that holds the defaults; None for those that the class declares.
            A nested instance is compared with the default of its parent's field.
    """
    serialized: dict[str, Any] = {}
    for name, declared_default in _iterate_defaults(value):
        item, item_default = getattr(value, name), getattr(default, name, declared_default)
        if type(item) is type(item_default) and (is_dataclass(item) or isinstance(item, BaseModel)):
            nested = serialize_non_defaults(item, item_default)
            serialized |= {f"{name}.{key}": leaf for key, leaf in nested.items()}
        elif item != item_default:
            serialized[name] = to_jsonable_python(item)
    return serialized


def _iterate_defaults(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, BaseModel):
        return ((name, field.default) for name, field in type(value).model_fields.items())
    return ((field.name, field.default) for field in fields(value))


def serialize_annotation(annotation: Annotation) -> list[list[Any]]:
    """Return the fields of `annotation` as lists, with times as float seconds.

    `unclassified` is omitted if it is empty, so that it affects only the ids of runs that have it.
    """
    sections, unclassified = (
        [[float(start_s), float(end_s), label] for start_s, end_s, label in group]
        for group in (annotation.sections, annotation.unclassified)
    )
    return [
        sections,
        [float(time_s) for time_s in annotation.boundaries_s],
        [[float(start_s), float(end_s)] for start_s, end_s in annotation.boundary_spans],
        *([unclassified] if unclassified else []),
    ]


def describe_features(spec: FeatureSpec) -> dict[str, Any]:
    """Return what determines the features of a given file: `spec` and its extractor's version."""
    return {"spec": _serialize_spec(spec), "version": get_version(f"features/{spec.kind}")}


def _serialize_spec(spec: FeatureSpec) -> dict[str, Any]:
    serialized = serialize_non_defaults(spec)
    if spec.members:
        serialized["members"] = list(map(describe_features, spec.members))
    elif spec.kind not in EXTRACTORS:
        extractor = get_extractor_class(spec.kind)
        serialized["extractor"] = f"{extractor.__qualname__}:{hash_source(extractor.__module__)}"
    return serialized


def describe_decoding(path: Path) -> list[int]:
    """Return the version of audio decoding if `path` is a recording, and otherwise nothing."""
    return [get_version("audio_decoding")] if path.suffix.lower() in AUDIO_SUFFIXES else []


def describe_training(config: RunConfig, spec: FeatureSpec, has_excerpts: bool) -> dict[str, Any]:
    """Return everything but the songs that determines a trained model.

    A config key counts unless this function excludes it, so that a new key cannot be overlooked.

    Args:
        config: The run's resolved config.
        spec: The features that `config.features` resolved to.
        has_excerpts: Whether any training song is an excerpt. If not, padding has no effect.
    """
    network = get_network_class(config.network_name)
    ignored = {"network", *DATA_SELECTION_KEYS, *EXECUTION_KEYS}
    ignored.add("init_from")  # a run's identity holds the file's hash instead of its path
    ignored |= {"chunk_s"} if network.whole_song else set()
    keys = {
        key: value
        for key, value in serialize_non_defaults(config).items()
        if key not in ignored and (has_excerpts or not key.startswith("excerpts."))
    }
    options = TypeAdapter(network.Options).validate_python(config.network_options)
    network_keys = serialize_non_defaults(options, network.Options())
    keys |= {f"network.{key}": value for key, value in network_keys.items()}

    components = [f"features/{spec.kind}", "training", "inference"]
    components += ["fine_tuning"] if config.init_from else []
    components += [f"metrics/{name}" for name in network.selection_metrics]
    description: dict[str, Any] = {"network": config.network_name, "config": keys}
    if config.network_name in NETWORKS:
        components.append(f"networks/{config.network_name}")
    else:
        description["source"] = f"{network.__qualname__}:{hash_source(network.__module__)}"
        # A plug-in may use the layers, the loss or the option defaults of any built-in network.
        components += [
            component
            for component, version in VERSIONS.items()
            if component.startswith("networks/") and version != INITIAL_VERSION
        ]
    versions = {component: get_version(component) for component in components}
    return {**description, "features": _serialize_spec(spec), "versions": versions}
