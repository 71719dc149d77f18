"""Samples of chunked rows that do not depend on the chunk sizes.

This is priority sampling (Duffield, Lund and Thorup 2007): a row's priority is its mass divided by
a uniform random number that depends only on its index, and the highest priorities are selected.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._data.table import DenseTable, Doubles, Floats, Table
from .._runtime.config import make_resources
from .executor import Chunk, ChunkExecutor
from .source import compute_chunk_statistics

Indices = NDArray[np.intp]

_ROWS_PER_CLUSTER = 500  # The preferred sample size is this times (n_clusters + _EXTRA_CLUSTERS),
_EXTRA_CLUSTERS = 30
_MAX_PREFERRED_VALUES = 2**20  # up to this many values.
_WIDE_ROWS_PER_CLUSTER = 64  # Rows with many columns get this many per cluster,
_MAX_WIDE_VALUES = 2**23  # up to this many values,
_MIN_ROWS_PER_CLUSTER = 16  # but never fewer than this.


@dataclass(frozen=True)
class Sample:
    """The selected rows, in the order of their indices."""

    row_indices: Indices
    values: Floats
    weights: Doubles  # Divided by the maximum weight.
    priorities: Doubles
    threshold: float  # The highest priority that was not selected, or 0 if all rows were.

    def compute_inclusion_probabilities(self, masses: Doubles) -> Doubles:
        if self.threshold == 0:
            return (masses > 0).astype(np.float64)
        return np.minimum(masses, self.threshold) / self.threshold

    def to_table(self, schema: Table) -> DenseTable:
        values = self.values.astype(schema.result_dtype, copy=False)
        return DenseTable([values], columns=schema.columns, nan_policy=schema.nan_policy)


@dataclass(frozen=True)
class Sensitivity:
    """A row's importance: its cost at the nearest center, plus a term inverse to the cluster size.

    See Bachem, Lucic and Krause (2017), algorithm 2.
    """

    centers: Floats
    metric: _core.Distance
    scale: float  # Prevents overflow of the costs.
    cluster_terms: Doubles

    def evaluate(
        self, table: Table, resources: _core.Resources, weights: Doubles | None = None
    ) -> Doubles:
        labels, costs = _core.compute_nearest_costs(
            table.matrix, self.metric, self.centers, self.scale, resources, weights
        )
        return costs + self.cluster_terms[labels]


def compute_sample_size(n_clusters: int, n_columns: int) -> int:
    return max(
        min(_ROWS_PER_CLUSTER * (n_clusters + _EXTRA_CLUSTERS), _MAX_PREFERRED_VALUES // n_columns),
        min(_WIDE_ROWS_PER_CLUSTER * n_clusters, _MAX_WIDE_VALUES // n_columns),
        _MIN_ROWS_PER_CLUSTER * n_clusters,
    )


def draw_sample(
    executor: ChunkExecutor, metric: str, size: int, seed: int
) -> tuple[_core.DatasetStatistics, Sample]:
    """Compute the statistics of all rows and a weight-proportional sample, in one pass."""
    max_weight = executor.max_weight
    return executor.map_reduce(
        lambda chunk: (
            compute_chunk_statistics(metric, max_weight, chunk),
            _sample_chunk(size, seed, max_weight, None, chunk),
        ),
        lambda a, b: (a[0].merge(b[0]), _merge_samples(size, a[1], b[1])),
    )


def seed_centers(
    table: Table, weights: Doubles | None, options: _core.FitOptions, n_threads: int | None
) -> Floats:
    """Run k-means++ on a sample, and return the selected rows."""
    resources = make_resources(table.nbytes, n_threads)
    rows = _core.select_kmeans_plusplus_rows(table.matrix, weights, options, resources)
    return take_centers(table, rows, n_threads)


def take_centers(table: Table, rows: Any, n_threads: int | None) -> Floats:
    """Copy rows, and replace their missing values by the means of the table's columns."""
    centers = table.take(rows, table.result_dtype)
    if (is_missing := np.isnan(centers)).any():
        resources = make_resources(table.nbytes, n_threads)
        means, _ = _core.compute_cluster_means(table.matrix, None, 1, resources)
        np.copyto(centers, means, where=is_missing)
    return centers


def draw_coreset(
    executor: ChunkExecutor,
    sample: Sample,
    statistics: _core.DatasetStatistics,
    options: _core.FitOptions,
    size: int,
    n_threads: int | None,
) -> tuple[Table, Doubles | None]:
    """Return weighted rows that approximate all rows: `sample` and a sample by sensitivity.

    The second sample takes one more pass. It prefers rows far from the first sample's centers,
    because a weight-proportional sample misses small, distant clusters.
    """
    table, k, metric = sample.to_table(executor.schema), options.n_clusters, options.metric
    if sample.threshold == 0:
        return table, sample.weights if executor.max_weight > 0 else None
    resources = make_resources(table.nbytes, n_threads)
    weights = np.maximum(sample.weights, sample.threshold)
    centers = seed_centers(table, weights, options, n_threads)
    scale = np.ldexp(1.0, min(200 - np.frexp(statistics.max_magnitude)[1], 1000))
    labels, costs = _core.compute_nearest_costs(table.matrix, metric, centers, scale, resources)
    cluster_weights = np.maximum(np.bincount(labels, weights, k), sample.threshold)
    cluster_terms = math.fsum(weights * costs) / k / cluster_weights
    sensitivity = Sensitivity(centers, metric, scale, cluster_terms)

    mapper = partial(_sample_chunk, size, options.seed, executor.max_weight, sensitivity)
    sensitive = executor.map_reduce(mapper, partial(_merge_samples, size))

    row_indices = np.concatenate([sample.row_indices, sensitive.row_indices])
    union = _select_entries(sample, sensitive, np.unique(row_indices, return_index=True)[1], 0)
    table = union.to_table(executor.schema)
    masses = union.weights * sensitivity.evaluate(table, resources)
    # Both samples use the same random numbers, so a row's probability is the larger of the two.
    probabilities = np.maximum(
        sample.compute_inclusion_probabilities(union.weights),
        sensitive.compute_inclusion_probabilities(masses),
    )
    return table, union.weights / probabilities


def draw_uniform(seed: int, chunk: Chunk) -> Doubles:
    """Return a number in (0, 1] for each row, which depends only on `seed` and the row's index."""
    random_bits = np.random.PCG64(seed).advance(chunk.first_row).random_raw(chunk.table.n_rows)
    return (random_bits + 1.0) * 2.0**-64


def _sample_chunk(
    size: int, seed: int, max_weight: float, sensitivity: Sensitivity | None, chunk: Chunk
) -> Sample:
    """Sample one chunk by weight, or by weight times sensitivity."""
    table = chunk.table
    weights = np.ones(table.n_rows) if chunk.weights is None else chunk.weights / max_weight
    priorities = weights / draw_uniform(seed, chunk)
    if sensitivity is not None:
        priorities *= sensitivity.evaluate(table, chunk.make_resources(), chunk.weights)
    rows, threshold = _select_highest(priorities, size, 0)
    values = table.take(rows, table.result_dtype)
    return Sample(rows + chunk.first_row, values, weights[rows], priorities[rows], threshold)


def _merge_samples(size: int, first: Sample, second: Sample) -> Sample:
    priorities = np.concatenate([first.priorities, second.priorities])
    selected, threshold = _select_highest(priorities, size, max(first.threshold, second.threshold))
    return _select_entries(first, second, selected, threshold)


def _select_highest(priorities: Doubles, size: int, threshold: float) -> tuple[Indices, float]:
    if len(priorities) > size:
        threshold = max(threshold, np.partition(priorities, -size - 1)[-size - 1])
    return np.flatnonzero(priorities > threshold), threshold


def _select_entries(first: Sample, second: Sample, selected: Indices, threshold: float) -> Sample:
    """Make a sample from the `selected` entries of the two samples' concatenation."""
    row_indices = np.concatenate([first.row_indices, second.row_indices])
    selected = selected[np.argsort(row_indices[selected])]
    return Sample(
        row_indices[selected],
        np.concatenate([first.values, second.values])[selected],
        np.concatenate([first.weights, second.weights])[selected],
        np.concatenate([first.priorities, second.priorities])[selected],
        threshold,
    )
