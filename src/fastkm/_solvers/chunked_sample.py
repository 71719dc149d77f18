"""The fit of streamed or Dask input under `max_samples_per_cluster`: it gathers the sample."""

from dataclasses import replace
from functools import partial
from itertools import accumulate

import numpy as np

from .. import _core
from .._chunked.executor import Chunk, ChunkExecutor
from .._chunked.gather import gather_groups
from .._chunked.sampling import Indices
from .._chunked.source import compute_chunk_statistics
from .._result import KMeansResult
from .in_memory import fit_centers
from .options import FitOptions


def fit_training_sample(
    executor: ChunkExecutor, options: FitOptions, size: int, seed: int
) -> tuple[KMeansResult, _core.DatasetStatistics]:
    """Fit the rows that an in-memory fit samples, without labels. The statistics cover all rows."""
    count_rows = partial(_count_rows, options.metric, executor.max_weight)
    statistics, counts = executor.map_reduce(
        count_rows, lambda a, b: (a[0].merge(b[0]), a[1] + b[1])
    )
    first_rows, sizes = zip(*sorted(counts), strict=True)
    *first_ranks, n_positive = accumulate(sizes, initial=0)
    ranks = _core.draw_stratified_sample(n_positive, size, seed).astype(np.intp)
    select = partial(_select_ranks, ranks, dict(zip(first_rows, first_ranks, strict=True)))
    [(table, weights)] = gather_groups(executor, select)
    return fit_centers(table, weights, replace(options, random_state=seed)), statistics


def _count_rows(
    metric: str, max_weight: float, chunk: Chunk
) -> tuple[_core.DatasetStatistics, list[tuple[int, int]]]:
    """Validate the chunk here, where an error can name the row's index in X."""
    statistics = compute_chunk_statistics(metric, max_weight, chunk)
    return statistics, [(chunk.first_row, len(chunk.find_positive_rows()))]


def _select_ranks(ranks: Indices, first_ranks: dict[int, int], chunk: Chunk) -> list[Indices]:
    """Select rows by their rank among all rows of positive weight."""
    rows, first = chunk.find_positive_rows(), first_ranks[chunk.first_row]
    start, stop = np.searchsorted(ranks, [first, first + len(rows)])
    return [rows[ranks[start:stop] - first]]
