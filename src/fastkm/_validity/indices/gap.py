"""The gap statistic of Tibshirani, Walther and Hastie (2001)."""

import math

import numpy as np

from ..._data.table import DenseTable, Labels, Table
from ..._pairwise.metric_space import make_metric_space
from ..._runtime.context import ExecutionContext, RandomStream
from ..._solvers.methods import fit_method
from ..._solvers.registry import SOLVERS
from ..._solvers.sweep import fit_partitions
from .partitions import (
    MAX_SCATTER_COLUMNS,
    Partition,
    PartitionSet,
    UndefinedError,
    cache_per_partition,
)

N_REFERENCE_SAMPLES = 100
MAX_GAP_ROWS = 2_000
# Uniform data has many local optima of nearly equal inertia, so refinement would not lower it.
_REFERENCE_N_INIT = 3
_MAX_CONCURRENT_FIT_SIZE = 20_000_000  # n_rows × n_columns × the sum of all k


def _compute_within_ss(
    table: Table, labels_by_k: dict[int, Labels], context: ExecutionContext
) -> list[float]:
    """Return the within-cluster sum of squares of each partition, in the units of `table`."""
    space = make_metric_space(table, "euclidean", 2, context)
    partitions = PartitionSet(space, labels_by_k, list(labels_by_k), context)
    return [math.ldexp(partitions[k].within_ss, 2 * partitions.exponent) for k in labels_by_k]


def _cluster_reference(
    reference: Table, partitions: PartitionSet, k_values: list[int], context: ExecutionContext
) -> list[float]:
    """Cluster `reference` by the method of `partitions`. Return its sum of squares at each k."""
    method, space = partitions.method, partitions.space
    if method in ("kmeans", "hartigan"):
        n_inits = {k: _REFERENCE_N_INIT if k > 1 else 1 for k in k_values}
        return [
            fit_method(reference, k, context, n_init=n_inits[k], refine=False).inertia
            for k in k_values
        ]
    if method in SOLVERS:
        labels = {
            k: fit_method(reference, k, context, method, n_init=1, refine=False).labels
            for k in k_values
        }
        if any(len(np.unique(labels[k])) < k for k in k_values):
            raise UndefinedError("a reference sample has fewer than k distinct directions")
    else:
        reference_space = make_metric_space(reference, space.metric, space.power, context)
        labels, _ = fit_partitions(reference_space, method, k_values, context)
    return _compute_within_ss(reference, labels, context)


@cache_per_partition
def _compute_all_gaps(single_cluster: Partition) -> dict[int, tuple[float, float]]:
    """Return the gap and its standard error for each k. They are cached on the k = 1 partition."""
    partitions, context = single_cluster.partition_set, single_cluster.partition_set.context
    if partitions.table.input_kind == "sparse" and partitions.n_columns > MAX_SCATTER_COLUMNS:
        limit = f"{MAX_SCATTER_COLUMNS:,} columns"
        raise UndefinedError(f"the gap statistic supports sparse X only up to {limit}")
    k_values = [k for k in (1, *partitions.scored_k_values) if k < partitions.n_rows]
    rows = partitions.sample_rows(MAX_GAP_ROWS, "The gap", RandomStream.GAP_SAMPLE)
    X = np.asarray(partitions.table.take(rows) * partitions.scale)
    low, high = np.nan_to_num([np.fmin.reduce(X), np.fmax.reduce(X)])
    is_missing, nan_policy = np.isnan(X), partitions.table.nan_policy
    labels_by_k = {k: partitions[k].labels[rows] for k in k_values}
    observed_ss = _compute_within_ss(DenseTable([X], nan_policy=nan_policy), labels_by_k, context)
    if observed_ss[0] == 0:
        raise UndefinedError("all rows are equal")

    def simulate_ss(sample_index: int, task_context: ExecutionContext) -> list[float]:
        rng = task_context.make_rng(RandomStream.GAP_REFERENCE, sample_index)
        values = np.where(is_missing, np.nan, rng.uniform(low, high, X.shape))
        reference = DenseTable([values], nan_policy=nan_policy)
        return _cluster_reference(reference, partitions, k_values, task_context)

    concurrent = X.size * sum(k_values) < _MAX_CONCURRENT_FIT_SIZE
    log_ss = np.log(context.map(simulate_ss, range(N_REFERENCE_SAMPLES), "gap", concurrent))
    with np.errstate(divide="ignore"):
        gaps = log_ss.mean(axis=0) - np.log(observed_ss)
    errors = log_ss.std(axis=0) * math.sqrt(1 + 1 / N_REFERENCE_SAMPLES)
    return {k: (float(gaps[i]), float(errors[i])) for i, k in enumerate(k_values)}


def compute_gap_and_error(partition: Partition) -> tuple[float, float]:
    """Return the gap and its standard error."""
    gaps = _compute_all_gaps(partition.partition_set[1])
    if partition.k not in gaps:
        raise UndefinedError(f"k={partition.k} is not among the candidates")
    return gaps[partition.k]


def compute_gap(partition: Partition) -> float:
    """The mean ln tr W of uniform reference samples, minus ln tr W. Tibshirani et al. (2001)."""
    return compute_gap_and_error(partition)[0]


def compute_gap_critical(partition: Partition) -> float:
    """Return gap(k) − gap(k + 1) plus the standard error at k + 1."""
    next_gap, next_error = compute_gap_and_error(partition.partition_set[partition.k + 1])
    return compute_gap(partition) - next_gap + next_error
