"""The classical cluster validity indices, which docs/method.md defines. To add one, add it to `CLASSICAL_INDICES`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from confclass.core.grid import Array
from confclass.core.table import compute_group_means

MAX_BLOCK_SIZE = 2**20  # Pairwise distances in memory at one time.


class PairStatistics(NamedTuple):
    """The reductions of the pairwise distances that the indices need, for one partition into K clusters."""

    silhouettes: Array  # Shape (point_count,).
    sums: Array  # Shape (K, K): over all pairs of members.
    minima: Array  # Shape (K, K).
    maxima: Array  # Shape (K, K).
    outside_distances: Array  # Shape (K,): the minimum, over non-members, of the distance to the farthest member.


@dataclass
class Partition:
    points: Array  # Shape (point_count, feature_count).
    labels: Array  # From 0, with no empty cluster.
    pairs: PairStatistics = field(init=False)  # Set by `compute_indices` if an index needs it.

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.labels)

    @cached_property
    def centroids(self) -> Array:
        return self.compute_means(self.points)

    @cached_property
    def offsets(self) -> Array:
        return np.asarray(self.points - self.centroids[self.labels])

    @cached_property
    def scatter(self) -> Array:
        """The mean distance of each cluster's members to its centroid."""
        return self.compute_means(np.linalg.norm(self.offsets, axis=1))

    @cached_property
    def centroid_distances(self) -> Array:
        """Shape (K, K), with an infinite diagonal."""
        distances = np.linalg.norm(self.centroids[:, None] - self.centroids, axis=2)
        np.fill_diagonal(distances, np.inf)
        return np.asarray(distances)

    def compute_means(self, values: Array) -> Array:
        return compute_group_means(values, self.labels, len(self.sizes))


def compute_pair_statistics(points: Array, partitions: Sequence[Array]) -> list[PairStatistics]:
    """Reduce the pairwise distances of `points` for all `partitions` in one pass, without holding the full matrix.

    Points that share a cluster in every partition form an atom. Each block of distances is reduced to atoms once, so a
    further partition costs little. scikit-learn's `silhouette_score` recomputes all distances for each partition.

    Args:
        points: Shape (point_count, feature_count).
        partitions: Cluster labels of shape (point_count,), each numbered from 0 with no empty cluster.
    """
    from scipy.spatial.distance import cdist

    atoms, atom_ids = np.unique(np.transpose(partitions), axis=0, return_inverse=True)
    order = np.argsort(atom_ids, kind="stable")
    sorted_points, atom_starts = points[order], np.searchsorted(atom_ids[order], np.arange(len(atoms)))
    atoms_by_cluster = [[np.flatnonzero(column == label) for label in range(column.max() + 1)] for column in atoms.T]
    statistics = [
        PairStatistics(
            np.zeros(len(points)), np.zeros((K, K)), np.full((K, K), np.inf), np.zeros((K, K)), np.full(K, np.inf)
        )
        for K in map(len, atoms_by_cluster)
    ]
    block_rows = max(1, MAX_BLOCK_SIZE // len(points))
    for start in range(0, len(points), block_rows):
        rows = slice(start, start + block_rows)
        distances = cdist(points[rows], sorted_points)
        by_atom = {
            ufunc: ufunc.reduceat(distances, atom_starts, axis=1).T.copy() for ufunc in (np.add, np.minimum, np.maximum)
        }
        for labels, clusters, pairs in zip(partitions, atoms_by_cluster, statistics, strict=True):
            sums, minima, maxima = (
                np.transpose([ufunc.reduce(values[cluster]) for cluster in clusters])
                for ufunc, values in by_atom.items()
            )
            row_labels = labels[rows]
            np.add.at(pairs.sums, row_labels, sums)
            np.minimum.at(pairs.minima, row_labels, minima)
            np.maximum.at(pairs.maxima, row_labels, maxima)
            maxima[np.arange(len(row_labels)), row_labels] = np.inf
            np.minimum(pairs.outside_distances, maxima.min(0), out=pairs.outside_distances)
            pairs.silhouettes[rows] = _compute_silhouettes(sums, row_labels, np.bincount(labels))
    return statistics


def _compute_silhouettes(distance_sums: Array, labels: Array, sizes: Array) -> Array:
    """`distance_sums` has shape (row_count, K). As in scikit-learn, a singleton scores 0. One cluster gives NaN."""
    if len(sizes) == 1:
        return np.full(len(labels), np.nan)
    indices = np.arange(len(labels)), labels
    intra_mean, means = distance_sums[indices] / np.maximum(sizes[labels] - 1, 1), distance_sums / sizes
    means[indices] = np.inf
    inter_mean = means.min(1)
    divisor = np.maximum(intra_mean, inter_mean)
    is_defined = (divisor > 0) & (sizes[labels] > 1)
    return np.divide(inter_mean - intra_mean, divisor, out=np.zeros(len(labels)), where=is_defined)


def _compute_calinski_harabasz(partition: Partition) -> float:
    from sklearn.metrics import calinski_harabasz_score

    # scikit-learn returns 1 where the index divides by zero.
    return calinski_harabasz_score(partition.points, partition.labels) if partition.offsets.any() else np.nan


def _compute_db(partition: Partition) -> float:
    from sklearn.metrics import davies_bouldin_score

    return float(davies_bouldin_score(partition.points, partition.labels))


def _compute_db_star(partition: Partition) -> float:
    scatter_sums = np.add.outer(partition.scatter, partition.scatter)
    np.fill_diagonal(scatter_sums, 0)
    return float((scatter_sums.max(1) / partition.centroid_distances.min(1)).mean())


def _compute_cop(partition: Partition) -> float:
    return float(np.average(partition.scatter / partition.pairs.outside_distances, weights=partition.sizes))


def _compute_s_dbw(partition: Partition) -> float:
    from scipy.spatial.distance import cdist

    points, centroids, K = partition.points, partition.centroids, len(partition.sizes)
    variances = np.linalg.norm(partition.compute_means(partition.offsets**2), axis=1)
    radius = np.sqrt(variances.sum()) / K
    # counts[i, j] is the number of members of i within `radius` of the midpoint of centroids i and j.
    counts = np.array(
        [(cdist(points[partition.labels == i], (centroids[i] + centroids) / 2) <= radius).sum(0) for i in range(K)]
    )
    midpoint_counts = (counts + counts.T) * ~np.eye(K, dtype=bool)
    ratios = np.where(midpoint_counts > 0, midpoint_counts / np.maximum.outer(counts.diagonal(), counts.diagonal()), 0)
    return float(variances.mean() / np.linalg.norm(points.var(0)) + ratios.sum() / (K * (K - 1)))


SEPARATIONS: dict[str, Callable[[Partition], Array]] = {
    "nearest": lambda partition: partition.pairs.minima,
    "farthest": lambda partition: partition.pairs.maxima,
    "centroid": lambda partition: partition.centroid_distances,
}
DIAMETERS: dict[str, Callable[[Partition], Array]] = {
    "farthest": lambda partition: partition.pairs.maxima.diagonal(),
    "mean": lambda partition: partition.pairs.sums.diagonal() / np.maximum(partition.sizes * (partition.sizes - 1), 1),
    "centroid": lambda partition: 2 * partition.scatter,
}


def _compute_dunn(partition: Partition, separation: str = "nearest", diameter: str = "farthest") -> float:
    off_diagonal = ~np.eye(len(partition.sizes), dtype=bool)
    return float(SEPARATIONS[separation](partition)[off_diagonal].min() / DIAMETERS[diameter](partition).max())


class ValidityIndex(NamedTuple):
    function: Callable[[Partition], float]
    title: str
    high_is_best: bool
    needs_pairs: bool


CLASSICAL_INDICES = {
    "silhouette": ValidityIndex(lambda partition: partition.pairs.silhouettes.mean(), "Silhouette", True, True),
    "calinski_harabasz": ValidityIndex(_compute_calinski_harabasz, "Calinski-Harabasz", True, False),
    "db": ValidityIndex(_compute_db, "DB", False, False),
    "db_star": ValidityIndex(_compute_db_star, "DB*", False, False),
    "cop": ValidityIndex(_compute_cop, "COP", False, True),
    "s_dbw": ValidityIndex(_compute_s_dbw, "S_Dbw", False, False),
    "dunn": ValidityIndex(_compute_dunn, "Dunn", True, True),
}
INDICES = CLASSICAL_INDICES | {
    f"dunn_{separation}_{diameter}": ValidityIndex(
        partial(_compute_dunn, separation=separation, diameter=diameter), f"Dunn ({separation}, {diameter})", True, True
    )
    for separation in SEPARATIONS
    for diameter in DIAMETERS
    if (separation, diameter) != ("nearest", "farthest")
}


def compute_indices(points: Array, partitions: Sequence[Array], names: Iterable[str] = INDICES) -> dict[str, Array]:
    """Return the values of the indices `names`, each of shape (partition_count,).

    A value is NaN for one cluster, for one cluster per point, for coincident centroids, and for a division by zero.

    Args:
        points: Shape (point_count, feature_count).
        partitions: Cluster labels, each of shape (point_count,).
        names: Keys of `INDICES`.
    """
    values = {name: np.full(len(partitions), np.nan) for name in names}
    candidates = (Partition(points, normalize_labels(labels)) for labels in partitions)
    valid = {
        row: partition
        for row, partition in enumerate(candidates)
        if 1 < len(partition.sizes) < len(points) and partition.centroid_distances.min() > 1e-12
    }
    if valid and any(INDICES[name].needs_pairs for name in values):
        statistics = compute_pair_statistics(points, [partition.labels for partition in valid.values()])
        for partition, pairs in zip(valid.values(), statistics, strict=True):
            partition.pairs = pairs
    with np.errstate(divide="ignore", invalid="ignore"):
        for name, column in values.items():
            column[list(valid)] = [INDICES[name].function(partition) for partition in valid.values()]
            column[np.isinf(column)] = np.nan
    return values


def normalize_labels(labels: Array) -> Array:
    """Return the same partition with its clusters numbered from 0 and none empty."""
    return np.unique(labels, return_inverse=True)[1]


def find_best_row(values: Array, high_is_best: bool) -> int | None:
    """Return the first index of the best of `values`, ignoring NaN; None if all are NaN."""
    return None if np.isnan(values).all() else int(np.nanargmax(values if high_is_best else -values))
