"""Sums of distances by cluster, for several partitions in one pass over all pairs of rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._data.table import Doubles, Labels
from .._runtime.context import ExecutionContext
from .metric_space import MetricSpace
from .silhouettes import Silhouettes
from .standard_error import estimate_standard_error

# The memory for the row-to-cluster sums of one range of row blocks. A distance within a range is
# computed once, and a distance between two ranges twice.
BLOCK_RANGE_BYTES = 128 << 20


@dataclass
class PairSums(Silhouettes):
    """The results for one partition. Per-row arrays are in the order of `rows`."""

    space: MetricSpace
    rows: NDArray[Any]
    context: ExecutionContext
    # The remaining fields are computed only with detailed=True.
    cluster_pair_sums: Doubles  # (k, k) sums of distances over ordered pairs of rows.
    row_sums: Doubles  # Each row's sum of distances to all rows.
    row_squared_sums: Doubles  # Each row's sum of squared distances to all rows.
    min_within: float = math.inf
    max_within: float = 0
    min_between: float = math.inf

    def compute_mean_silhouette(self, all_sizes: NDArray[np.intp]) -> tuple[float, float]:
        """Return the stratified estimate of the mean silhouette, and its standard error.

        `all_sizes` are the cluster sizes in the table from which the rows were sampled.
        """
        return self.estimate_mean(all_sizes), self.estimate_error(all_sizes, self.labels, all_sizes)

    def estimate_error(
        self, all_sizes: NDArray[np.intp], strata: Labels, stratum_sizes: NDArray[np.intp]
    ) -> float:
        """Return the standard error of `estimate_mean` if the sample is stratified by `strata`.

        Each stratum is a subset of a cluster. `stratum_sizes` count the rows of the whole table.
        """
        if np.array_equal(all_sizes, self.sizes):
            return 0.0
        return estimate_standard_error(
            self, self._compute_distances, all_sizes, strata, stratum_sizes
        )

    def _compute_distances(self, indices: slice, references: NDArray[np.intp]) -> Doubles:
        rows = self.rows
        return self.space.compute_cross_distances(rows[indices], rows[references], self.context)


def sum_pairs(
    space: MetricSpace,
    rows: NDArray[Any],
    partitions: Sequence[Labels],
    detailed: bool,
    context: ExecutionContext,
) -> list[PairSums]:
    """Sum the distances between all pairs of `rows`, by cluster, for each partition.

    A partition has a label for every row of the table, and each of its clusters occurs in `rows`.
    """
    if len(partitions) > (limit := _core.MAX_PARTITIONS):
        batches = (partitions[start : start + limit] for start in range(0, len(partitions), limit))
        return [r for batch in batches for r in sum_pairs(space, rows, batch, detailed, context)]

    n_rows, block_size = len(rows), _core.DISTANCE_BLOCK_SIZE
    row_sums, row_squared_sums = np.zeros((2, n_rows if detailed else 0))
    results = []
    for partition in partitions:
        labels = partition[rows]
        k = labels.max() + 1 if detailed else 0
        pair_sums = np.zeros((k, k))
        results.append(
            PairSums(labels, space, rows, context, pair_sums, row_sums, row_squared_sums)
        )

    # Sorting gives long runs of rows with equal labels. A precomputed matrix is read sequentially.
    order = np.arange(n_rows)
    if space.metric != "precomputed":
        order = np.lexsort([result.labels for result in reversed(results)])
    sorted_rows = rows[order].astype(np.int32)
    # The clusters of all partitions are numbered consecutively, from offsets[i] for partition i.
    offsets = np.cumsum([0, *(len(result.sizes) for result in results)]).tolist()
    clusters = np.array([r.labels[order] + offsets[i] for i, r in enumerate(results)], np.int32)

    X, metric = space.table.matrix, space.core_metric
    resources = context.make_resources(space.table)
    n_blocks, n_clusters = math.ceil(n_rows / block_size), offsets[-1]
    blocks_per_range = max(1, BLOCK_RANGE_BYTES // (8 * block_size * (n_clusters + 1)))
    for start in range(0, n_blocks, blocks_per_range):
        end = min(start + blocks_per_range, n_blocks)
        sums, extremes = _core.sum_pairwise_distances(
            X, sorted_rows, metric, clusters, n_clusters, start, end, detailed, resources
        )
        indices = order[start * block_size : end * block_size]
        for i, result in enumerate(results):
            sums_by_cluster = to_row_major(sums[:, offsets[i] : offsets[i + 1]], len(indices))
            if detailed:
                _accumulate_details(result, indices, sums_by_cluster, extremes[i])
            result.store(indices, sums_by_cluster)
        if detailed:
            row_sums[indices] = to_row_major(sums[:, : offsets[1]], len(indices)).sum(axis=1)
            row_squared_sums[indices] = to_row_major(sums[:, -1:], len(indices))[:, 0]
    return results


def to_row_major(sums: Doubles, n_rows: int) -> Doubles:
    """Copy the core's (n_blocks, n_clusters, block_size) sums to shape (n_rows, n_clusters)."""
    return sums.transpose(0, 2, 1).copy().reshape(-1, sums.shape[1])[:n_rows]


def _accumulate_details(
    result: PairSums, indices: NDArray[Any], sums_by_cluster: Doubles, extremes: tuple[float, ...]
) -> None:
    """Add the rows at `indices` to the cluster pair sums and the extreme distances of `result`."""
    k = len(result.sizes)
    bins = (result.labels[indices, np.newaxis] * k + np.arange(k)).ravel()
    result.cluster_pair_sums += np.bincount(bins, sums_by_cluster.ravel(), k * k).reshape(k, k)
    result.min_within = min(result.min_within, extremes[0])
    result.max_within = max(result.max_within, extremes[1])
    result.min_between = min(result.min_between, extremes[2])
