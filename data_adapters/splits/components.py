"""Connected components of items that share keys."""

from collections.abc import Hashable, Iterable


def label_connected_components(keys_per_item: Iterable[Iterable[Hashable]]) -> list[int]:
    """Group items that share a key, directly or transitively.

    Args:
        keys_per_item: The keys of each item.

    Returns:
        The component id of each item, counted from 0 in order of first appearance.
    """
    from scipy.cluster.hierarchy import DisjointSet  # deferred: the import takes 0.3 s

    components = DisjointSet()
    first_index_by_key: dict[Hashable, int] = {}
    for index, keys in enumerate(keys_per_item):
        components.add(index)
        for key in keys:
            if (first_index := first_index_by_key.setdefault(key, index)) != index:
                components.merge(first_index, index)
    ids_by_root: dict[int, int] = {}
    return [ids_by_root.setdefault(components[index], len(ids_by_root)) for index in components]
