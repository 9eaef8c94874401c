"""The overlapping chunks in which training and inference present a song to a network."""

from models.networks.base import Network

CHUNK_HOP_S = 3.0


def count_chunk_frames(network: Network, chunk_s: float) -> int:
    """Return the number of output frames in a chunk of `chunk_s` seconds."""
    return max(1, round(chunk_s / (network.spec.hop_s * network.stride)))
