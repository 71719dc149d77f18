"""The hierarchical fit of streamed or Dask input.

A sample gives the coarse cells. Each later pass gathers the rows of as many cells as fit in memory,
and the core fits each of them. The number of passes does not grow with the number of rows.
"""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._chunked.executor import Chunk, ChunkExecutor
from .._chunked.gather import find_distinct_rows, gather_groups
from .._chunked.sampling import (
    Indices,
    compute_sample_size,
    draw_coreset,
    draw_sample,
    draw_uniform,
)
from .._data.table import Doubles, Floats, Labels
from .._result import KMeansResult
from .._runtime.config import make_resources
from .._runtime.progress import ProgressBar
from .._utils.validation import DISTANCES
from .in_memory import fit_centers, make_result
from .options import FitOptions

_ROWS_PER_CENTER = 256  # A cell is sampled down to this many rows for each of its centers,
_MIN_CELL_VALUES = 2**21  # and to `_compute_max_cell_rows`, which allows at least this many values.
_MIN_ROWS_PER_CENTER = 2


def count_hierarchy_rows(n_clusters: int, n_columns: int) -> tuple[int, int]:
    """Return the size of the sample, and the most rows that are gathered for one cell."""
    n_centers = _count_top_centers(n_clusters)
    return compute_sample_size(n_centers, n_columns), _compute_max_cell_rows(n_clusters, n_columns)


def _count_top_centers(n_clusters: int) -> int:
    n_cells = _core.compute_cell_count(n_clusters)
    return n_clusters if n_cells == 1 else n_cells


def _compute_max_cell_rows(n_clusters: int, n_columns: int) -> int:
    """Limit the rows of a cell to those that a cell of twice the mean size would get."""
    n_centers = min(2 * n_clusters // _core.compute_cell_count(n_clusters), n_clusters)
    return max(_ROWS_PER_CENTER * n_centers, _MIN_CELL_VALUES // n_columns)


def fit_hierarchy(
    executor: ChunkExecutor, options: FitOptions, seed: int, spare_bytes: int
) -> tuple[KMeansResult, _core.DatasetStatistics]:
    """Return a result without labels, and the statistics of all rows.

    `spare_bytes` affects only the number of passes.
    """
    options = replace(options, random_state=seed)
    k, schema = options.n_clusters, executor.schema
    seeding = FitOptions(_count_top_centers(k), metric=options.metric)
    size = compute_sample_size(seeding.n_clusters, schema.n_columns)
    statistics, sample = draw_sample(executor, options.metric, size, seed)
    table, weights = draw_coreset(
        executor, sample, statistics, seeding.to_core(seed, False), size, options.n_threads
    )
    if seeding.n_clusters == k or sample.threshold == 0:
        return fit_centers(table, weights, options), statistics

    resources = make_resources(table.nbytes, options.n_threads)
    core_options = options.to_core(seed, schema.is_float32)
    centers, demands = _core.partition_rows(table.matrix, weights, core_options, resources)
    partition = _Partition(centers, options.metric, seed)
    sizes = executor.map_reduce(partition.count_rows, operator.add)
    del sample, table
    with ProgressBar(options.verbose) as progress:
        fitter = _CellFitter(
            executor, partition, sizes, replace(options, verbose=False), spare_bytes, progress
        )
        centers = _core.distribute_centers(demands, sizes, k, schema.n_columns, fitter.fit_cells)
    if len(centers) < k:  # The samples of the cells may have missed distinct rows.
        centers = np.vstack(
            [centers, find_distinct_rows(executor, centers, options.metric, k - len(centers))]
        )
    stop_reason = "hierarchy_complete" if len(centers) == k else "too_few_distinct_rows"
    centers = np.resize(centers, (k, schema.n_columns))
    fields = {"centers": centers, "n_iter": 0, "stop_reason": stop_reason}
    return make_result(fields, schema, options), statistics


@dataclass(frozen=True)
class _Partition:
    """The map steps that depend on the coarse centers. It is pickled and sent to the workers."""

    centers: Doubles
    metric: str
    seed: int

    def count_rows(self, chunk: Chunk) -> NDArray[np.intp]:
        cells = self._find_cells(chunk)[chunk.find_positive_rows()]
        return np.bincount(cells, minlength=len(self.centers))

    def select_rows(self, probabilities: dict[int, float], chunk: Chunk) -> list[Indices]:
        rows = chunk.find_positive_rows()
        cells = self._find_cells(chunk)[rows]
        # The coarse centers depend on the random numbers of `seed`, so these use another one.
        uniform = draw_uniform(self.seed ^ 1, chunk)[rows]
        return [rows[(cells == cell) & (uniform <= p)] for cell, p in probabilities.items()]

    def _find_cells(self, chunk: Chunk) -> Labels:
        X, metric = chunk.table.matrix, DISTANCES[self.metric]
        return _core.predict(X, metric, self.centers, chunk.make_resources(), chunk.weights)


@dataclass
class _CellFitter:
    executor: ChunkExecutor
    partition: _Partition
    sizes: NDArray[np.intp]
    options: FitOptions
    spare_bytes: int
    progress: ProgressBar

    def fit_cells(self, requests: list[tuple[int, int]]) -> Iterator[Floats]:
        """Yield the distinct centers for each request of (cell, n_centers)."""
        n_centers, n_done = dict(requests), 0
        for batch in self._make_batches(requests):
            groups = gather_groups(self.executor, partial(self.partition.select_rows, batch))
            for cell in batch:
                self.progress("fitting cells", n_done, len(requests))
                n_done += 1
                seed = (self.partition.seed + cell) % 2**32
                options = replace(self.options, n_clusters=n_centers[cell], random_state=seed)
                centers = fit_centers(*groups.pop(0), options).centers
                yield centers[np.sort(np.unique(centers, axis=0, return_index=True)[1])]

    def _make_batches(self, requests: list[tuple[int, int]]) -> list[dict[int, float]]:
        """Return, for each pass, the sampling probability of each cell that it gathers."""
        schema = self.executor.schema
        max_rows = _compute_max_cell_rows(self.options.n_clusters, schema.n_columns)
        row_bytes = schema.n_columns * np.dtype(schema.result_dtype).itemsize + 16
        batches: list[dict[int, float]] = []
        n_free = 0
        for cell, n_centers in requests:
            limit = min(_ROWS_PER_CENTER * n_centers, max_rows)
            n_rows = min(max(limit, _MIN_ROWS_PER_CENTER * n_centers), self.sizes[cell])
            if n_rows > n_free:
                batches.append({})
                n_free = max_rows + self.spare_bytes // (2 * row_bytes)
            batches[-1][cell] = n_rows / self.sizes[cell]
            n_free -= n_rows
        return batches
