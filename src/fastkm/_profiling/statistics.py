"""Means, quartiles and ranks by cluster, over the observed values of each column."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._data.table import Doubles, Labels
from .._runtime.config import resolve_n_threads
from .._runtime.context import ExecutionContext
from .._standardize import find_constant_columns
from .columns import Category, Columns, take_transposed

QUANTILES = np.array([0, 0.25, 0.5, 0.75, 1])
QUANTILE_NAMES = ("min", "q1", "median", "q3", "max")
_RANK_QUANTILES = (np.arange(32) + 0.5) / 32  # A cluster's mean rank is the mean of their ranks.
_MAX_RANK_REFERENCES = 4_096
_MAX_SMALL_FRACTION = 0.025
_VALUES_PER_TASK = 1 << 17
_MAX_TASK_BYTES = 320 << 20  # Of all concurrent tasks together.


@dataclass(frozen=True)
class Grouping:
    labels: Labels
    sizes: NDArray[np.intp]
    order: NDArray[np.intp]  # The row indices, sorted by cluster.
    starts: NDArray[np.intp]  # The offset of each cluster in `order`.


def group_rows(labels: Labels) -> Grouping:
    sizes = np.bincount(labels)
    # NumPy's stable sort is a radix sort for integers of up to 16 bits.
    order = np.argsort(labels.astype(np.min_scalar_type(len(sizes))), kind="stable")
    return Grouping(labels, sizes, order, np.cumsum(sizes) - sizes)


@dataclass(frozen=True)
class Statistics:
    """The last axis of each array is the column, and the one before it is the cluster."""

    counts: NDArray[np.intp]
    means: Doubles
    deviations: Doubles
    ranks: Doubles  # The mean midrank among all rows, from 0 to 1.
    quantiles: Doubles  # At QUANTILES.
    overall_means: Doubles
    overall_quantiles: Doubles
    has_two_values: NDArray[np.bool_]


def compute_statistics(columns: Columns, grouping: Grouping, n_threads: int | None) -> Statistics:
    """Summarize the numeric columns, in the units of `columns.table`."""
    vectors, step = columns.get_vectors(), max(1, _VALUES_PER_TASK // len(grouping.order))
    tasks = [vectors[first : first + step] for first in range(0, len(vectors), step)]

    def summarize_vectors(vectors: Sequence[NDArray[Any]], _: object = None) -> Statistics:
        with np.errstate(all="ignore"):  # A statistic of no values is NaN.
            return _summarize_values(take_transposed(vectors, grouping.order), grouping)

    if len(tasks) > 1:
        task_bytes = 2 * 8 * step * len(grouping.order)  # Its values and their residuals.
        n_threads = min(resolve_n_threads(n_threads), max(_MAX_TASK_BYTES // task_bytes, 1))
        parts = ExecutionContext(0, n_threads).map(summarize_vectors, tasks, "", concurrent=True)
        arrays = zip(*(vars(part).values() for part in parts), strict=True)
        result = Statistics(*(np.concatenate(group, axis=-1) for group in arrays))
    else:
        result = summarize_vectors(vectors)
    if columns.table is not None:
        bounds = result.overall_quantiles[::4]
        for column in np.flatnonzero((np.abs(bounds) > _core.MAX_MAGNITUDE).any(axis=0)):
            values = columns.table.take(slice(None))[:, column]
            row = int(np.argmax(np.abs(values) > _core.MAX_MAGNITUDE))
            columns.table.raise_invalid_value(values[row], row, int(column))
        result.deviations[:, find_constant_columns(columns.table, bounds)] = 0
    return result


def _summarize_values(values: Doubles, grouping: Grouping) -> Statistics:
    """`values` has one row for each column, sorted by cluster. It is overwritten."""
    for start, size in zip(grouping.starts.tolist(), grouping.sizes.tolist(), strict=True):
        values[:, start : start + size].sort()  # NaN is sorted last.
    starts = grouping.starts[:, np.newaxis]
    counts = np.repeat(grouping.sizes[:, np.newaxis], len(values), axis=1)
    is_missing = None
    if np.isnan(values[:, grouping.starts + grouping.sizes - 1]).any():
        is_missing = np.isnan(values)
        counts -= np.add.reduceat(is_missing, grouping.starts, axis=1, dtype=np.intp).T
    n_observed, quantiles = counts.sum(axis=0), _interpolate_quantiles(values, starts, counts)
    low, high = np.fmin.reduce(quantiles[0]), np.fmax.reduce(quantiles[-1])

    def sum_clusters(terms: Doubles) -> Doubles:
        terms = terms if is_missing is None else np.where(is_missing, 0, terms)
        return np.add.reduceat(terms, grouping.starts, axis=1).T

    sums = sum_clusters(values)
    means = (sums / counts).clip(quantiles[0], quantiles[-1])
    overall_means = (sums.sum(axis=0) / n_observed).clip(low, high)
    # The residuals keep their precision at a large offset, and their squares do not underflow.
    residuals = values - overall_means[:, np.newaxis]
    residuals /= (high - low)[:, np.newaxis]
    residual_sums = sum_clusters(residuals)
    offsets = residual_sums.sum(axis=0) / n_observed
    squares = (
        sum_clusters(np.square(residuals, out=residuals)).sum(axis=0) - n_observed * offsets**2
    )
    deviations = (residual_sums / counts - offsets) / np.sqrt(squares / (n_observed - 1))
    deviations[~np.isfinite(deviations)] = 0

    # Every n-th value of the sorted runs is a stratified sample of the column.
    references = np.sort(values[:, :: 1 + values.shape[1] // _MAX_RANK_REFERENCES])
    positions = starts + (_RANK_QUANTILES[:, np.newaxis, np.newaxis] * counts).astype(np.intp)
    probes = values[np.arange(len(values)), positions].T
    ranks, has_two_values = np.empty(counts.shape), np.empty(len(values), bool)
    overall = np.array([low, low, low, low, high])
    for column, (row, reference, probe) in enumerate(zip(values, references, probes, strict=True)):
        double_ranks = reference.searchsorted(probe) + reference.searchsorted(probe, "right")
        ranks[:, column] = double_ranks.mean(axis=1) / max(2 * reference.searchsorted(np.nan), 1)
        # The sample decides for most columns, without a pass over all values.
        is_inside = ((part > low[column]) & (part < high[column]) for part in (reference, row))
        has_two_values[column] = not any(mask.any() for mask in is_inside)
        overall[1:-1, column] = _select_quartiles(row, int(n_observed[column]))
    ranks = np.where(counts > 0, ranks, 0.5)
    return Statistics(
        counts, means, deviations, ranks, quantiles, overall_means, overall, has_two_values
    )


def _interpolate_quantiles(values: Doubles, starts: Any, counts: NDArray[np.intp]) -> Doubles:
    """Return the QUANTILES of the sorted runs of `values`, as NumPy's default method does."""
    offsets = QUANTILES[:, np.newaxis, np.newaxis] * np.maximum(counts - 1, 0)
    columns, below = np.arange(len(values)), offsets.astype(np.intp)
    low = values[columns, starts + below]
    high = values[columns, starts + np.ceil(offsets).astype(np.intp)]
    return np.asarray(np.where(high > low, low + (high - low) * (offsets - below), low))


def _select_quartiles(values: Doubles, n_observed: int) -> list[float]:
    """Return the three quartiles, reordering `values`.

    NumPy vectorizes a partition only around one index, so `np.quantile` is several times slower.
    """
    quartiles, end = [], len(values)
    for fraction in (0.75, 0.5, 0.25):
        offset = fraction * max(n_observed - 1, 0)
        index = math.ceil(offset)
        values[:end].partition(index)
        high, end = values[index], index + 1
        low = values[:index].max() if index > offset else high
        quartiles.append(float(low + (high - low) * (offset % 1)))
    return quartiles[::-1]


def count_levels(category: Category, grouping: Grouping) -> dict[Any, NDArray[np.intp]]:
    """Return each level's number of rows in each cluster."""
    k, n_codes = len(grouping.sizes), len(category.levels) + 1
    counts = np.bincount((category.codes + 1) * np.intp(k) + grouping.labels, minlength=n_codes * k)
    return dict(zip(category.levels, counts.reshape(n_codes, k)[1:], strict=True))


def compute_level_fractions(counts: dict[Any, NDArray[np.intp]]) -> tuple[Doubles, Doubles]:
    """Return each level's fraction of the observed rows: (n_clusters, n_levels), and overall."""
    table = np.array([*counts.values()]).T
    with np.errstate(invalid="ignore"):
        return table / table.sum(axis=1, keepdims=True), table.sum(axis=0) / table.sum()


def find_small_clusters(sizes: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Return which clusters have so few of the rows that they may be outliers."""
    n_rows, k = sizes.sum(), np.count_nonzero(sizes)
    return np.asarray(sizes <= min(max(2, _MAX_SMALL_FRACTION * n_rows), n_rows / (2 * k)))


def select_distinctive(deviations: Doubles, sizes: NDArray[np.intp], count: int) -> list[int]:
    """Return the sorted indices of the columns with the largest between-cluster sum of squares."""
    between_ss = (sizes[:, np.newaxis] * deviations**2).sum(axis=0)
    return sorted(np.argsort(-between_ss, kind="stable")[:count].tolist())
