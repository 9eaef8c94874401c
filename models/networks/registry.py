"""Networks by name: built-in ones, and those of installed packages."""

from functools import cache
from typing import TYPE_CHECKING

from models.plugins import find_entry_point

if TYPE_CHECKING:
    from models.networks.base import Network

GROUP = "musfa.networks"
NETWORKS = {
    "spectnt": "models.networks.spectnt:SpecTNT",
    "cnn": "models.networks.cnn:CNN",
    "whole_song": "models.networks.whole_song.network:WholeSong",
    "vocal": "models.networks.vocal.network:Vocal",
    "scluster": "models.networks.clustering.scluster:Scluster",
    "dsf": "models.networks.clustering.dsf:DSF",
    "cnn_chorus": "models.networks.cnn_chorus:CNNChorus",
}


@cache
def get_network_class(name: str) -> "type[Network]":
    """Import the network class registered as `name`.

    Raises:
        InputError: If no network has that name.
    """
    return find_entry_point(name, NETWORKS, GROUP, "network").load()
