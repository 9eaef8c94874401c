"""Nested config mappings: merging, flattening and formatting."""

import copy
import itertools
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from orchestrator.config.schema import DEFAULT_NETWORK

REPLACED_KEYS = {"systems", "tests", "axes", "sweep.space"}
RUN_SEED_KEY = re.compile(r"(systems\..+\.|sweep\.space\.)?seed")

ConfigTree = dict[str, Any]


def merge_configs(tree: ConfigTree, changes: Mapping[str, Any]) -> ConfigTree:
    """Return a deep copy of `tree` with `changes` applied. Their keys may be dotted.

    Mappings are merged recursively, except those in `REPLACED_KEYS`.
    """
    tree = copy.deepcopy(tree)
    for key in sorted(changes, key=lambda key: key != "network.name"):
        _assign_value(tree, str(key).split("."), copy.deepcopy(changes[key]))
    return tree


def extend_config(base: ConfigTree, changes: Mapping[str, Any]) -> ConfigTree:
    """Merge a file's or the command line's `changes` into the config `base`.

    If they set the `seed` of any run, the `seeds` of `base` are removed, which would override it.
    """
    if any(map(RUN_SEED_KEY.fullmatch, iterate_dotted_keys(changes))):
        base = {key: value for key, value in base.items() if key != "seeds"}
    return merge_configs(base, changes)


def _assign_value(tree: ConfigTree, path: list[str], value: Any) -> None:
    if isinstance(value, dict) and value and ".".join(path) not in REPLACED_KEYS:
        for key in sorted(value, key=lambda key: key != "name"):
            _assign_value(tree, [*path, str(key)], value[key])
        return
    if path == ["systems"]:
        tree.pop("only", None)
    for key in path[:-1]:
        if not isinstance(tree.get(key), dict):
            tree[key] = {}
        tree = tree[key]
    if path == ["network", "name"] and tree.get("name", DEFAULT_NETWORK) != value:
        tree.clear()  # the previous network's options do not apply
    tree[path[-1]] = value


def format_overrides(values: Mapping[str, Any]) -> str:
    """Return `values` as space-separated `key=value` overrides."""
    return " ".join(f"{key}={_format_value(key, value)}" for key, value in values.items())


def _format_value(key: str, value: Any) -> str:
    if key == "features" and isinstance(value, list | tuple):
        return f"[{','.join(map(str, value))}]"
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def flatten_config(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted key and the value of each leaf of `tree`. An empty mapping is a leaf."""
    for key, value in tree.items():
        if isinstance(value, dict) and value:
            yield from flatten_config(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def iterate_dotted_keys(tree: Mapping[str, Any]) -> Iterator[str]:
    """Yield the dotted key of each leaf of `tree` and of each of its ancestors."""
    for key, _ in flatten_config(tree):
        yield from itertools.accumulate(key.split("."), "{}.{}".format)
