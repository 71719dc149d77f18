"""The statistics that the indices share. Each is computed on first use and cached.

Coordinates are scaled to units of ``2**PartitionSet.exponent``, and distances between rows to units
of ``2**MetricSpace.exponent``. T, W and B = T − W are the total, within-cluster and between-cluster
scatter matrices, and `ss` is a sum of squares.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from ... import _core
from ..._data.labels import encode_labels, sample_by_cluster
from ..._data.sparse import SparseTable
from ..._data.table import DenseTable, Doubles, Labels, Table
from ..._pairwise.metric_space import MetricSpace, compute_scale_exponent
from ..._pairwise.sums import PairSums, sum_pairs
from ..._runtime.context import ExecutionContext, RandomStream
from ..._runtime.sorting import sort_concurrently
from ..._utils.validation import DISTANCES
from . import sparse_moments

_Value = TypeVar("_Value")

MAX_PAIR_ROWS = 50_000
MAX_RANK_ROWS = 5_000
MAX_SCATTER_COLUMNS = 2_000
MAX_CLUSTERS = 2_000  # Several statistics are k × k matrices.
_MIN_CONCURRENT_ROWS = 4_000
_MAX_OVERSAMPLING = 1.2  # A sample exceeds MAX_RANK_ROWS if it needs extra rows of small clusters.


class UndefinedError(Exception):
    """An index has no value at some k, or selects no k. The message is the reason."""


@dataclass(eq=False)
class PartitionSet:
    """The partitions of one table, indexed by their number of clusters k, including k = 1.

    `candidates` are the sorted values of k to score. `method` clusters the reference samples of
    the gap statistic. `sampling_notes` describes each sample that has been drawn.
    """

    space: MetricSpace
    labels_by_k: Mapping[int, Labels]
    candidates: Sequence[int]
    context: ExecutionContext
    method: str = "kmeans"

    def __post_init__(self) -> None:
        self.n_rows, self.n_columns = self.space.table.n_rows, self.space.table.n_columns
        self.sampling_notes: list[str] = []
        labels_by_k = {1: np.zeros(self.n_rows, np.int32), **self.labels_by_k}
        self._partitions = {k: Partition(self, labels, k) for k, labels in labels_by_k.items()}

    def add_partition(self, k: int, labels: Labels) -> None:
        self._partitions[k] = Partition(self, labels, k)

    def __getitem__(self, k: int) -> "Partition":
        if k not in self._partitions:
            raise UndefinedError(f"a partition into {k} clusters is required, but there is none")
        return self._partitions[k]

    @property
    def k_values(self) -> list[int]:
        """The values of k that have a partition, in ascending order from 1."""
        return sorted(self._partitions)

    @property
    def table(self) -> Table:
        if self.space.metric == "precomputed":
            raise UndefinedError(
                "coordinates are required, but metric='precomputed' gives only distances"
            )
        return self.space.table

    @property
    def resources(self) -> _core.Resources:
        return self.context.make_resources(self.table)

    @property
    def is_large(self) -> bool:
        """Whether the statistics of one partition take long enough to be worth a thread."""
        return self.n_rows >= _MIN_CONCURRENT_ROWS

    def compute_distances(self, rows: Table, points: Doubles, context: ExecutionContext) -> Doubles:
        """Return the scaled Euclidean distances from `rows` to `points`, which are not scaled."""
        resources = context.make_resources(rows)
        metric = DISTANCES["euclidean"]
        distances = _core.compute_distances(rows.matrix, metric, points, False, resources)
        return np.asarray(distances * self.scale, np.float64)

    @cached_property
    def exponent(self) -> int:
        return compute_scale_exponent(self.table, self.context)

    @cached_property
    def scale(self) -> float:
        return 2.0**-self.exponent

    @cached_property
    def observed_fractions(self) -> Doubles:
        """For each row, the fraction of its values that are not missing."""
        blocks = self.table.iter_blocks()
        return np.concatenate([np.mean(~np.isnan(values), axis=1) for _, values in blocks])

    @cached_property
    def scored_k_values(self) -> list[int]:
        """The candidates, and the next k if it has a partition: some indices use k + 1."""
        next_k = self.candidates[-1] + 1
        return [*self.candidates, next_k] if next_k in self._partitions else list(self.candidates)

    def sample_rows(self, size: int, purpose: str, stream: RandomStream) -> NDArray[np.intp]:
        """Return about `size` row indices, or all of them. Record a sample in `sampling_notes`."""
        labels = [self[k].labels for k in self.scored_k_values]
        rows = sample_by_cluster(labels, size, self.context.make_rng(stream))
        if len(rows) < self.n_rows:
            self.sampling_notes.append(
                f"{purpose} used a sample of {len(rows):,} of the {self.n_rows:,} rows, "
                "stratified by cluster."
            )
        return rows

    def _sum_pairs(self, rows: NDArray[np.intp]) -> dict[int, PairSums]:
        labels = [self[k].labels for k in self.scored_k_values]
        pair_sums = sum_pairs(self.space, rows, labels, detailed=True, context=self.context)
        return dict(zip(self.scored_k_values, pair_sums, strict=True))

    @cached_property
    def pair_sums(self) -> dict[int, PairSums]:
        rows = self.sample_rows(MAX_PAIR_ROWS, "The pairwise indices", RandomStream.PAIRWISE_SAMPLE)
        return self._sum_pairs(rows)

    @cached_property
    def _strata(self) -> tuple[Labels, NDArray[np.intp]]:
        """The stratum of each row of `pair_sums`, and the sizes of the strata in the table.

        `sample_rows` stratifies by the intersections of the clusters of all the partitions.
        """
        strata = self[1].labels
        for k in self.scored_k_values:
            strata, _ = encode_labels(strata.astype(np.int64) * k + self[k].labels)
        return strata[self.pair_sums[self.candidates[0]].rows], np.bincount(strata)

    def estimate_silhouette_errors(self) -> dict[int, float]:
        """Return the standard error for each candidate, or nothing if all rows were used."""
        if len(self.pair_sums[self.candidates[0]].rows) == self.n_rows:
            return {}
        strata = self._strata
        errors = self.context.map(
            lambda k, _: self.pair_sums[k].estimate_error(self[k].sizes, *strata),
            self.candidates,
            "standard errors",
            concurrent=True,
        )
        return dict(zip(self.candidates, errors, strict=True))

    @cached_property
    def rank_rows(self) -> NDArray[np.intp]:
        """The sampled rows for the indices that rank distances: cindex, gamma, gplus, tau."""
        return self.sample_rows(MAX_RANK_ROWS, "The rank indices", RandomStream.RANK_SAMPLE)

    @cached_property
    def rank_pair_sums(self) -> dict[int, PairSums]:
        """The pair sums over `rank_rows`."""
        uses_all_rows = self.n_rows <= min(MAX_RANK_ROWS, MAX_PAIR_ROWS)
        return self.pair_sums if uses_all_rows else self._sum_pairs(self.rank_rows)

    @cached_property
    def sorted_distances(self) -> Doubles:
        """The distances between all pairs of `rank_rows`, in ascending order."""
        if len(self.rank_rows) > _MAX_OVERSAMPLING * MAX_RANK_ROWS:
            raise UndefinedError("there are too many small clusters to sample")
        distances = self.space.compute_condensed_distances(self.rank_rows, self.context)
        sort_concurrently(distances, self.context)
        return distances


def cache_per_partition(
    compute: Callable[["Partition"], _Value],
) -> Callable[["Partition"], _Value]:
    """Memoize a statistic of a partition, or the UndefinedError that it raises.

    Unlike `cached_property` in Python 3.11, it has no lock that all partitions share.
    """

    @wraps(compute)
    def get_or_compute(partition: "Partition") -> _Value:
        if compute not in partition.cache:
            try:
                partition.cache[compute] = compute(partition)
            except UndefinedError as error:
                partition.cache[compute] = error.with_traceback(None)
        if isinstance(partition.cache[compute], UndefinedError):
            raise UndefinedError(*partition.cache[compute].args)
        return cast(_Value, partition.cache[compute])

    return get_or_compute


class Partition:
    """One partition into `k` clusters, with `labels` from 0 to k − 1 and no empty cluster."""

    def __init__(self, partition_set: PartitionSet, labels: Labels, k: int) -> None:
        self.partition_set = partition_set
        self.labels = labels
        self.k = k
        self.n_rows, self.n_columns = partition_set.n_rows, partition_set.n_columns
        self.cache: dict[Any, Any] = {}  # Used by `cache_per_partition`.

    @property
    @cache_per_partition
    def sizes(self) -> NDArray[np.intp]:
        return np.bincount(self.labels)

    @property
    @cache_per_partition
    def observed_counts(self) -> NDArray[np.intp]:
        """The (k, n_columns) numbers of values that are not missing."""
        table, counts = self.partition_set.table, np.outer(self.sizes, [1] * self.n_columns)
        for rows, values in table.iter_blocks() if table.nan_policy == "omit" else ():
            row_indices, columns = np.nonzero(np.isnan(values))
            np.subtract.at(counts, (self.labels[rows][row_indices], columns), 1)
        return counts

    @property
    @cache_per_partition
    def _double_double_means(self) -> tuple[Doubles, Doubles]:
        """The cluster means, rounded to float64, and their rounding residuals. Not scaled."""
        table, resources = self.partition_set.table, self.partition_set.resources
        if isinstance(table, SparseTable):
            return sparse_moments.compute_means(table.csr, self.labels, self.sizes)
        return _core.compute_cluster_means(table.matrix, self.labels, self.k, resources)

    @property
    def means(self) -> Doubles:
        """The (k, n_columns) cluster means. Not scaled."""
        return self._double_double_means[0]

    @property
    @cache_per_partition
    def centered_means(self) -> Doubles:
        """The (k, n_columns) cluster means minus the global mean."""
        means, residuals = self._double_double_means
        global_mean, global_residual = self.partition_set[1]._double_double_means
        return ((means - global_mean) + (residuals - global_residual)) * self.partition_set.scale

    def compute_squared_distances(self, centers: Doubles) -> Doubles:
        """Return each row's squared distance to ``centers[label]``. `centers` is not scaled."""
        partitions = self.partition_set
        return _core.compute_assigned_distances(
            partitions.table.matrix, self.labels, centers, partitions.scale, partitions.resources
        )

    @property
    @cache_per_partition
    def _cluster_ss_and_mean_radii(self) -> tuple[Doubles, Doubles]:
        squares = self.compute_squared_distances(self.means)
        residuals = self._double_double_means[1] * self.partition_set.scale
        if self.partition_set.table.nan_policy == "omit":
            # A radius is scaled to all columns, like the distances between the means.
            fractions = self.partition_set.observed_fractions
            radii = np.sqrt(np.divide(squares, fractions, out=squares, where=fractions > 0))
            n_radii = np.maximum(np.bincount(self.labels, fractions > 0), 1)
            return self.column_ss.sum(axis=1), np.bincount(self.labels, radii) / n_radii
        rounding_ss = self.sizes * (residuals**2).sum(axis=1)
        cluster_ss = np.maximum(np.bincount(self.labels, squares) - rounding_ss, 0)
        return cluster_ss, np.bincount(self.labels, np.sqrt(squares, out=squares)) / self.sizes

    @property
    def cluster_ss(self) -> Doubles:
        """Each cluster's sum of squares about its mean."""
        return self._cluster_ss_and_mean_radii[0]

    @property
    def mean_radii(self) -> Doubles:
        """Each cluster's mean distance from its rows to its mean."""
        return self._cluster_ss_and_mean_radii[1]

    @property
    @cache_per_partition
    def within_ss(self) -> float:
        """The trace of W."""
        return float(self.cluster_ss.sum())

    @property
    @cache_per_partition
    def column_between_ss(self) -> Doubles:
        """The diagonal of B."""
        return np.asarray((self.observed_counts * self.centered_means**2).sum(axis=0))

    @property
    @cache_per_partition
    def column_ss(self) -> Doubles:
        """The (k, n_columns) sums of squares about the cluster means."""
        partitions, (means, residuals) = self.partition_set, self._double_double_means
        if isinstance(table := partitions.table, SparseTable):
            return sparse_moments.compute_column_ss(
                table.csr, self.labels, self.sizes, means, partitions.scale
            )
        scales = np.full(self.n_columns, partitions.scale)
        return _core.compute_column_squares(
            partitions.table.matrix, self.labels, means, residuals, scales, partitions.resources
        )

    def compute_center_distances(self, clusters: slice = slice(None)) -> Doubles:
        """Return the Euclidean distances from the means of `clusters` to all k means."""
        partitions, means = self.partition_set, DenseTable([self.means[clusters]])
        return partitions.compute_distances(means, self.means, partitions.context)

    def compute_within_scatter(self) -> Doubles:
        """Return W by direct summation: T − B has catastrophic cancellation for tight clusters."""
        if self.n_columns > MAX_SCATTER_COLUMNS:
            raise UndefinedError(
                f"X has more than {MAX_SCATTER_COLUMNS:,} columns, the limit for scatter matrices"
            )
        (means, residuals), scale = self._double_double_means, self.partition_set.scale
        scatter = np.zeros((self.n_columns, self.n_columns))
        for rows, values in self.partition_set.table.iter_blocks(min_rows=self.n_columns):
            values -= means.take(self.labels[rows], axis=0)
            values *= scale
            values[np.isnan(values)] = 0  # A missing value adds nothing, as in `within_ss`.
            scatter += values.T @ values
        weighted_residuals = residuals * scale * np.sqrt(self.sizes)[:, np.newaxis]
        return scatter - weighted_residuals.T @ weighted_residuals

    @property
    def pair_sums(self) -> PairSums:
        if self.k not in self.partition_set.scored_k_values:
            raise UndefinedError(f"k={self.k} is not among the candidates")
        return self.partition_set.pair_sums[self.k]
