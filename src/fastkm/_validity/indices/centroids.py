"""Indices from the means, radii and column variances of the clusters."""

import math

import numpy as np

from ..._data.table import Doubles
from .partitions import Partition, UndefinedError, cache_per_partition

_DISTANCES_PER_BLOCK = 1 << 20


def compute_mean_max_similarity(
    partition: Partition, radii: Doubles, coincident_similarity: float = math.inf
) -> float:
    """Return the mean over clusters i of the maximum over j ≠ i of (rᵢ + rⱼ) / ‖mᵢ − mⱼ‖.

    Two clusters with the same mean have `coincident_similarity`. Davies and Bouldin (1979).
    """
    total = 0.0
    block_size = max(1, _DISTANCES_PER_BLOCK // partition.k)
    for start in range(0, partition.k, block_size):
        block = slice(start, start + block_size)
        distances = partition.compute_center_distances(block)
        similarities = np.full(distances.shape, coincident_similarity, float)
        np.divide(radii[block, np.newaxis] + radii, distances, similarities, where=distances > 0)
        np.fill_diagonal(similarities[:, start:], 0)
        total += float(similarities.max(axis=1).sum())
    return total / partition.k


def compute_davies_bouldin(partition: Partition, coincident_similarity: float = math.inf) -> float:
    """The mean maximum similarity, with root-mean-square radii. Davies and Bouldin (1979)."""
    radii = np.sqrt(partition.cluster_ss / partition.sizes)
    value = compute_mean_max_similarity(partition, radii, coincident_similarity)
    if math.isinf(value):
        raise UndefinedError("two clusters have the same mean")
    return value


def compute_dindex(partition: Partition) -> float:
    """The mean distance of a row to its cluster's mean. Lebart, Morineau and Piron (2000)."""
    return float((partition.mean_radii * partition.sizes).sum()) / partition.n_rows


@cache_per_partition
def _compute_variance_norms(partition: Partition) -> Doubles:
    """Return the Euclidean norm of each cluster's vector of column variances."""
    return np.asarray(np.linalg.norm(partition.column_ss / partition.sizes[:, np.newaxis], axis=1))


def _compute_average_scattering(partition: Partition) -> float:
    """Return Scat: the mean variance norm of the clusters, relative to that of all rows."""
    global_norm = float(_compute_variance_norms(partition.partition_set[1])[0])
    return float(_compute_variance_norms(partition).mean()) / global_norm


@cache_per_partition
def _compute_total_separation(partition: Partition) -> float:
    """Return Dis: Σᵢ 1 / Σⱼ ‖mᵢ − mⱼ‖, times the ratio of the extreme distances between means."""
    distances = partition.compute_center_distances()
    off_diagonal = distances[~np.eye(partition.k, dtype=bool)]
    if off_diagonal.min() == 0:
        raise UndefinedError(f"two of the {partition.k} clusters have the same mean")
    return float(off_diagonal.max() / off_diagonal.min() * (1 / distances.sum(axis=1)).sum())


def compute_sdindex(partition: Partition) -> float:
    """Dis(largest k) · Scat(k) + Dis(k). Halkidi, Vazirgiannis and Batistakis (2000)."""
    partitions = partition.partition_set
    weight = _compute_total_separation(partitions[partitions.candidates[-1]])
    return weight * _compute_average_scattering(partition) + _compute_total_separation(partition)


@cache_per_partition
def compute_sdbw(partition: Partition) -> float:
    """Scat plus the mean density between two clusters, relative to that at the denser mean.

    Halkidi and Vazirgiannis (2001).
    """
    k, means = partition.k, partition.means
    squared_radius = _compute_variance_norms(partition).sum() / k**2
    # counts[i, j] rows of cluster j are within the radius of the midpoint of means i and j.
    counts = np.empty((k, k), np.intp)
    for cluster, mean in enumerate(means):
        is_near = partition.compute_squared_distances((means + mean) / 2) <= squared_radius
        counts[cluster] = np.bincount(partition.labels[is_near], minlength=k)
    center_counts = np.maximum.outer(counts.diagonal(), counts.diagonal())
    is_included = (center_counts > 0) & ~np.eye(k, dtype=bool)
    density = float(((counts + counts.T)[is_included] / center_counts[is_included]).sum())
    return _compute_average_scattering(partition) + density / (k * (k - 1))
