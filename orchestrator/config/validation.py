"""Schema validation, with error messages that name the key and suggest a correction."""

import difflib
from collections.abc import Iterable
from dataclasses import asdict
from functools import cache
from typing import Any

from pydantic import BaseModel, ValidationError, create_model

from data_adapters.errors import InputError
from models.networks.registry import get_network_class
from orchestrator.config.merging import ConfigTree, flatten_config, iterate_dotted_keys
from orchestrator.config.schema import ConfigModel, Sweep


def validate_config[M: BaseModel](schema: type[M], tree: ConfigTree, source: str) -> M:
    """Return `tree` as an instance of `schema`.

    Raises:
        InputError: For the first unknown key, or else the first invalid value. The message
            starts with `source`.
    """
    try:
        return schema.model_validate(tree)
    except ValidationError as error:
        errors = error.errors()
    unknown_keys = [
        item for item in errors if item["type"].startswith(("extra_", "unexpected_keyword"))
    ]
    first_error = (unknown_keys or errors)[0]
    key = ".".join(map(str, first_error["loc"]))
    if not unknown_keys:
        value_text = (
            "" if isinstance(first_error["input"], dict) else f", not {first_error['input']!r:.60}"
        )
        raise InputError(
            f"{source}: {key}: {first_error['msg'].removeprefix('Value error, ')}{value_text}"
        )
    defaults = {name: field.default for name, field in schema.model_fields.items()}
    known = {
        name: value.model_dump() if isinstance(value, BaseModel) else _convert_dataclass(value)
        for name, value in defaults.items()
    }
    if "sweep" in known:
        known["sweep"] = dict.fromkeys(Sweep.model_fields)
    if isinstance(first_error["input"], dict):
        key = next(flatten_config({key: first_error["input"]}))[0]
    raise InputError(f"{source}: {describe_unknown_name('key', key, iterate_dotted_keys(known))}")


@cache
def build_options_schema(network: str) -> type[ConfigModel]:
    """Return a schema whose field `network` holds the options of that network."""
    options = get_network_class(network).Options
    return create_model("Options", __base__=ConfigModel, network=(options, options()))


def describe_unknown_name(kind: str, name: str, known: Iterable[str]) -> str:
    """Return an error message for `name`, with the closest match or the choices in `known`.

    `kind` is the noun in the message, such as `key` or `system`.
    """
    known = list(known)
    by_leaf = {key.rpartition(".")[2]: key for key in known}
    matches = difflib.get_close_matches(name, known, 1, 0.85) or [
        by_leaf[leaf] for leaf in difflib.get_close_matches(name.rpartition(".")[2], by_leaf, 1)
    ]
    siblings = [key for key in known if key.rpartition(".")[0] == name.rpartition(".")[0]]
    choices = ", ".join(dict.fromkeys(siblings or known))
    return f"unknown {kind} {name!r}. " + (
        f"Did you mean {matches[0]!r}?" if matches else f"Use {choices}"
    )


def _convert_dataclass(value: Any) -> Any:
    return asdict(value) if hasattr(value, "__dataclass_fields__") else value
