"""The lookup of a class by name, among the built-in ones and those of installed packages."""

from collections.abc import Mapping
from importlib.metadata import EntryPoint, entry_points

from data_adapters.errors import InputError


def find_entry_point(
    name: str,
    built_in: Mapping[str, str],
    group: str,
    description: str,
    error_type: type[InputError] = InputError,
) -> EntryPoint:
    """Return the entry point of `name`, without importing it. A built-in name has priority.

    Args:
        name: The name from a config or a model file.
        built_in: `module:Class` by name.
        group: The entry point group of plug-ins.
        description: What the group holds, for the error message, such as `network`.
        error_type: Raised if nothing has that name.
    """
    if name in built_in:
        return EntryPoint(name, built_in[name], group)
    installed = entry_points(group=group)
    if name not in installed.names:
        known = ", ".join([*built_in, *sorted(installed.names)])
        raise error_type(
            f"there is no {description} {name!r}: use one of {known}, "
            "or install the package that adds it"
        )
    return installed[name]
