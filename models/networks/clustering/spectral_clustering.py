"""Spectral clustering of a recurrence graph into sections (McFee and Ellis, ISMIR 2014)."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import override

import numpy as np
from scipy import linalg, ndimage

from data_adapters.annotation import CLASSES
from models.decoding import Curves, Estimate, Peaks, build_estimate
from models.networks.base import Network, Setting

NODE_S = 0.56  # about a beat
MAX_NODES = 1600  # 15 minutes; a longer recording gets longer nodes
MIN_NODES = 16
# Clusters take these names from the largest down, one each, so no two clusters merge in a score.
CLUSTER_LABELS = ("chorus", "verse", "bridge", "inst", "intro", "outro", "silence")
SILENCE = CLUSTER_LABELS.index("silence")


@dataclass(frozen=True)
class ClusterOptions:
    """Options of the graph. Lengths are in nodes.

    Attributes:
        context: Nodes on either side that are compared together with a node.
        neighbours: Nearest neighbours, as a multiple of the square root of the node count.
        repeat_window: An edge is kept if most of this length of its diagonal has edges.
        smoothing: Length of the median filter on the eigenvectors.
    """

    context: int = 2
    neighbours: float = 1.0
    repeat_window: int = 17
    smoothing: int = 9

    def __post_init__(self) -> None:
        if self.context < 0 or min(self.neighbours, self.repeat_window, self.smoothing) <= 0:
            raise ValueError("context must be at least 0, and the other values above 0")


def _compute_affinity(squared_distances: np.ndarray, scale: float) -> np.ndarray:
    return np.exp(-squared_distances / max(scale, 1e-9))


def compute_recurrence_affinity(nodes: np.ndarray, options: ClusterOptions) -> np.ndarray:
    """Return the (nodes, nodes) affinity of mutual nearest neighbours that form diagonals.

    `nodes` is (nodes, features). librosa's `recurrence_matrix` loops over sparse rows, which would
    take most of the decoding time.
    """
    from sklearn.metrics.pairwise import euclidean_distances

    padded = np.pad(nodes, ((options.context, options.context), (0, 0)), "edge")
    stacked = np.hstack([padded[n : n + len(nodes)] for n in range(2 * options.context + 1)])
    distances = euclidean_distances(stacked.astype(np.float64), squared=True)
    distances[linalg.toeplitz(np.arange(len(nodes))) < 3] = np.inf  # too close to be repeats
    count = min(int(np.ceil(options.neighbours * len(nodes) ** 0.5)), len(nodes) // 2)
    radii = np.partition(distances, count - 1)[:, count - 1]
    mutual = (distances <= np.minimum.outer(radii, radii)).astype(np.float32)
    votes = ndimage.correlate(mutual, np.eye(options.repeat_window | 1), mode="constant")
    return (votes > options.repeat_window // 2) * _compute_affinity(distances, np.median(radii))


def compute_eigenvectors(repeats: np.ndarray, local: np.ndarray, count: int) -> np.ndarray:
    """Return the (nodes, `count`) lowest eigenvectors of the graph's normalised Laplacian.

    The graph combines the (nodes, nodes) affinity `repeats` with edges between successive nodes,
    which are weighted by the similarity of their (nodes, features) `local`.
    """
    from scipy.sparse.csgraph import laplacian

    steps = np.square(np.diff(local, axis=0)).sum(1)
    # The floor keeps the graph connected, so that its eigenvectors are well defined.
    path = np.diag(_compute_affinity(steps, 2 * np.median(steps)) + 1e-3, 1)
    path += path.T
    # This weight gives each node's two kinds of edge the most nearly equal sums.
    degrees = path.sum(1) + repeats.sum(1)
    weight = min(path.sum(1) @ degrees / (degrees @ degrees), 0.99)
    graph = laplacian(weight * repeats + (1 - weight) * path, normed=True)
    return linalg.eigh(graph, subset_by_index=(0, count - 1))[1]


def cluster_nodes(vectors: np.ndarray) -> np.ndarray:
    """Assign each row of (nodes, k) `vectors` to one of k clusters; the largest is 0."""
    from sklearn.cluster import KMeans
    from sklearn.preprocessing import normalize

    points, count = normalize(vectors), vectors.shape[1]
    # Pivoted QR picks the most nearly orthogonal nodes, which makes k-means deterministic. All
    # norms are 1, so without a larger first one rounding would choose the first pivot.
    norms = np.r_[1.001, np.ones(len(points) - 1)]
    initial_centres = points[linalg.qr(points.T * norms, mode="r", pivoting=True)[1][:count]]
    with warnings.catch_warnings(action="ignore"):  # about fewer distinct nodes than clusters
        clusters = KMeans(count, init=initial_centres, n_init=1).fit_predict(points)
    return np.argsort(np.argsort(-np.bincount(clusters), kind="stable"))[clusters]


class SpectralClustering(Network):
    """Base of networks whose curves are features to cluster, and are all zero in silence.

    A subclass's `Options` has a `clustering` field of type `ClusterOptions`.
    """

    metrics = ("HR.5F", "HR3F", "HR.5F-trim", "HR3F-trim", "PWF", "Sf", "CHR.5F", "CF1")
    selection_metrics = ("HR3F", "PWF")

    def compute_local_features(self, nodes: np.ndarray) -> np.ndarray:
        """Return the (nodes, features) that weight the edges between successive nodes."""
        return nodes

    @override
    def settings(self) -> Sequence[Setting]:
        return [{"clusters": count} for count in range(2, SILENCE + 1)]

    @override
    def decode(self, curves: Curves, settings: Sequence[Setting]) -> list[Estimate]:
        options: ClusterOptions = self.options.clustering
        size = -(-len(curves.values) // MAX_NODES)
        first_frames = np.arange(0, len(curves.values), size)
        nodes = ndimage.uniform_filter1d(curves.values, size, axis=0, origin=-(size // 2))[
            first_frames
        ]
        starts_s = curves.times_s[first_frames] - curves.hop_s / 2
        audible = np.logical_or.reduceat(curves.values.any(1), first_frames)
        audible = ndimage.median_filter(audible, 5, mode="nearest")  # ignores short rests

        label_indices = np.tile(
            np.where(audible, CLUSTER_LABELS.index("verse"), SILENCE), (len(settings), 1)
        )
        if audible.sum() >= MIN_NODES:
            nodes = nodes[audible]
            vectors = compute_eigenvectors(
                compute_recurrence_affinity(nodes, options),
                self.compute_local_features(nodes),
                SILENCE,
            )
            vectors = ndimage.median_filter(vectors, (options.smoothing | 1, 1))
            label_indices[:, audible] = [
                cluster_nodes(vectors[:, : int(s["clusters"])]) for s in settings
            ]
        return [_build_cluster_estimate(row, starts_s, curves.duration_s) for row in label_indices]


def _build_cluster_estimate(
    label_indices: np.ndarray, starts_s: np.ndarray, duration_s: float
) -> Estimate:
    """Make a section of each run of one label, with the label's frequency as its confidence."""
    changes = np.flatnonzero(np.diff(label_indices)) + 1
    changes = changes[starts_s[changes] < duration_s]
    runs = label_indices[[0, *changes]]
    classes = np.eye(len(CLASSES))[[CLASSES.index(CLUSTER_LABELS[run]) for run in runs]]
    fractions = np.bincount(label_indices)[runs, None] / len(label_indices)
    return build_estimate(
        duration_s, Peaks(starts_s[changes], np.ones(len(changes))), classes * fractions
    )
