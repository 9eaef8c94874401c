"""Finding and reading YAML config files."""

from pathlib import Path
from typing import Any

import yaml

from data_adapters.errors import InputError
from data_adapters.files.text import read_text
from orchestrator.config.merging import ConfigTree, extend_config

NAMED_CONFIG_DIRECTORY = Path(__file__).with_name("named")
MAX_FILE_BYTES = 1_000_000
MAX_EXTENDS_DEPTH = 10


class _UniqueKeyLoader(yaml.SafeLoader):
    """A YAML loader that rejects duplicate keys, of which PyYAML would keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise yaml.MarkedYAMLError(
                    None, None, f"{key.value} is a duplicate key", key.start_mark
                )
        return super().construct_mapping(node, deep)


def find_config_file(name_or_file: str, directory: Path) -> Path:
    """Return the file `name_or_file` relative to `directory`, or else that built-in config.

    Raises:
        InputError: If neither exists.
    """
    for path in (
        directory / Path(name_or_file).expanduser(),
        NAMED_CONFIG_DIRECTORY / f"{name_or_file}.yaml",
    ):
        if path.is_file():
            return path
    names = ", ".join(sorted(path.stem for path in NAMED_CONFIG_DIRECTORY.glob("*.yaml")))
    raise InputError(f"there is no config {name_or_file!r}: give a YAML file, or one of {names}")


def read_config_file(path: Path, depth: int = 0) -> ConfigTree:
    """Return the values of the YAML file `path`, merged into those of the config it extends.

    Args:
        path: The file. Its stem is the default of `name`.
        depth: The number of `extends` references that led to `path`.

    Raises:
        InputError: If a file is too large, not UTF-8 or no YAML mapping, or `extends` is cyclic.
    """
    if path.stat().st_size > MAX_FILE_BYTES or depth > MAX_EXTENDS_DEPTH:
        raise InputError(f"{path}: a config holds at most 1 MB, and may not extend itself")
    try:
        values = yaml.load(read_text(path), _UniqueKeyLoader)
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path}: a config is lines of `key: value`, such as `extends: demo`")
    parent = values.pop("extends", None)
    base = read_config_file(find_config_file(str(parent), path.parent), depth + 1) if parent else {}
    return extend_config(base, {"name": path.stem, **values})
