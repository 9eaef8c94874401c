"""Loading one network's weights into another, and freezing named parts of a network."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import torch
from torch import Tensor

from data_adapters.errors import InputError
from data_adapters.labels.taxonomy import match_class_keyword
from models.layers.feature_parts import ADDED_MODULE, PRIMARY_MODULE
from models.networks.base import Network

ALL_PARTS, LOADED_PARTS = "all", "loaded"
# Added to the logit of a new class. With the first, its probability is below the rounding error
# of the others'. With the second, it is never predicted either, but it can be learned quickly.
INACTIVE_LOGIT_OFFSET, TRAINABLE_LOGIT_OFFSET = -30.0, -1.0


class Transfer(NamedTuple):
    """What `transfer_weights` could not load.

    Attributes:
        new_weights: The target's parameters that the source does not supply.
        extended_weights: The target's parameters that have rows for `new_classes`.
        unused_weights: The source's parameters that fit none of the target's.
        new_classes: The target's classes that the source lacks.
    """

    new_weights: tuple[str, ...]
    extended_weights: tuple[str, ...]
    unused_weights: tuple[str, ...]
    new_classes: tuple[str, ...]


def transfer_weights(
    source: Network, target: Network, new_class_offset: float = INACTIVE_LOGIT_OFFSET
) -> Transfer:
    """Copy each weight of `source` into the weight of `target` that has its name and shape.

    The rows of `class_heads` are matched by class name. A new class copies the row of the class
    that its name maps to by default, as `pre-chorus` copies `verse`, and adds `new_class_offset`
    to its logit unless `target` lacks that class.
    """
    weights = {_remove_primary_module(name): value for name, value in source.state_dict().items()}
    new_classes = tuple(name for name in target.classes if name not in source.classes)
    loaded, extended = set(), []
    for name, tensor in target.state_dict().items():
        if (value := weights.get(_remove_primary_module(name))) is None:
            continue
        module_name = name.rpartition(".")[0]
        is_class_head = any(fnmatchcase(module_name, head) for head in target.class_heads)
        if is_class_head and source.classes != target.classes:
            value = _select_class_rows(value, source.classes, target.classes, new_class_offset)
        if value.shape == tensor.shape:
            tensor.copy_(value)
            loaded.add(_remove_primary_module(name))
            extended += [name] if is_class_head and new_classes else []

    def list_unmatched(network: Network) -> tuple[str, ...]:
        names = (name for name, _ in network.named_parameters())
        return tuple(name for name in names if _remove_primary_module(name) not in loaded)

    return Transfer(list_unmatched(target), tuple(extended), list_unmatched(source), new_classes)


def _remove_primary_module(name: str) -> str:
    """Return the name that a weight has if the features are not a list."""
    return name.replace(f".{PRIMARY_MODULE}.", ".")


def _select_class_rows(
    value: Tensor, old_classes: Sequence[str], classes: Sequence[str], new_class_offset: float
) -> Tensor:
    """Replace the last rows of a weight or a bias, one for each of `old_classes`."""
    first = len(value) - len(old_classes)
    old_rows: dict[str | None, Tensor] = dict(zip(old_classes, value[first:], strict=False))
    rows = []
    for name in classes:
        parent = name if name in old_rows else match_class_keyword(name)
        row = old_rows.get(parent, torch.zeros_like(value[0]))
        is_new = name != parent and (parent in classes or parent not in old_rows)
        rows.append(row + new_class_offset if is_new and value.dim() == 1 else row)
    return torch.cat([value[:first], torch.stack(rows)])


def group_by_part(network: Network, names: Collection[str]) -> dict[str, list[str]]:
    """Group the parameter `names` of `network` by the part names that `freeze` takes."""
    parts = defaultdict(list)
    for name in names:
        is_added = ADDED_MODULE in name.split(".")
        parts[ADDED_MODULE if is_added else network.get_part_name(name)].append(name)
    return dict(parts)


def freeze_parts(network: Network, part_names: Collection[str], transfer: Transfer) -> None:
    """Exclude the parameters of the named parts from training.

    Args:
        network: The target of `transfer`.
        part_names: Parts of `network`, `ALL_PARTS`, or `LOADED_PARTS` for every parameter that
            the source supplied completely.
        transfer: The result of `transfer_weights`.

    Raises:
        InputError: If a name is unknown, or a part has no weight from the source.
    """
    parameters = dict(network.named_parameters())
    loaded = parameters.keys() - {*transfer.new_weights, *transfer.extended_weights}
    parts = group_by_part(network, parameters)
    parts |= {LOADED_PARTS: list(loaded), ALL_PARTS: list(parameters)}
    for part_name in part_names:
        if part_name not in parts:
            raise InputError(f"freeze: there is no part {part_name!r}. Use {', '.join(parts)}")
        if parts[part_name] and set(parts[part_name]) <= set(transfer.new_weights):
            raise InputError(
                f"freeze: the starting model supplies no weight of {part_name}, so that part "
                "must be trained: remove it from freeze"
            )
        for name in parts[part_name]:
            parameters[name].requires_grad_(False)


def describe_transfer(source: Network, target: Network, transfer: Transfer) -> list[str]:
    """Return a phrase for each kind of weight that was not loaded; none if all were."""

    def format_parts(network: Network, names: Collection[str]) -> str:
        return ", ".join(
            f"{part} ({sum(network.get_parameter(name).numel() for name in members):,} weights)"
            for part, members in group_by_part(network, names).items()
        )

    details = {
        "not loaded, so newly initialised": format_parts(target, transfer.new_weights),
        "left unused": format_parts(source, transfer.unused_weights),
        "new classes": ", ".join(transfer.new_classes),
    }
    return [f"{title}: {text}" for title, text in details.items() if text]
