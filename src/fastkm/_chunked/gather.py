"""Copies selected rows of chunked input into memory, in the order of their indices."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from .. import _core
from .._data.table import DenseTable, Doubles, Floats
from .executor import Chunk, ChunkExecutor
from .sampling import Indices

# For each group, the ascending indices of its rows in the chunk.
RowSelector = Callable[[Chunk], Sequence[Indices]]


class _Part(NamedTuple):
    first_row: int
    values: list[Floats]  # One array for each group.
    weights: list[Doubles]


def gather_groups(
    executor: ChunkExecutor, select_rows: RowSelector
) -> list[tuple[DenseTable, Doubles | None]]:
    """Return the rows and weights of each group, in one pass."""
    schema = executor.schema
    parts = executor.map_reduce(partial(_gather_chunk, select_rows), operator.add)
    parts.sort(key=lambda part: part.first_row)
    groups = []
    while parts[0].values:  # Each group's parts are freed as soon as they are concatenated.
        values = np.concatenate([part.values.pop(0) for part in parts], dtype=schema.result_dtype)
        weights = None
        if executor.max_weight > 0:
            weights = np.concatenate([part.weights.pop(0) for part in parts])
        table = DenseTable([values], columns=schema.columns, nan_policy=schema.nan_policy)
        groups.append((table, weights))
    return groups


def find_distinct_rows(executor: ChunkExecutor, centers: Floats, metric: str, count: int) -> Floats:
    """Return the first `count` distinct rows, in lexicographic order, that are not centers."""
    mapper = partial(_find_distinct_rows, centers, metric, count)
    return executor.map_reduce(mapper, lambda a, b: np.unique(np.vstack([a, b]), axis=0)[:count])


def _find_distinct_rows(centers: Floats, metric: str, count: int, chunk: Chunk) -> Floats:
    rows = chunk.table.take(chunk.find_positive_rows(), chunk.table.result_dtype)
    if not len(rows):
        return rows
    if metric == "cosine":
        rows = _core.Centers(rows, normalize=True).values.astype(rows.dtype)
    distances, _ = _core.find_nearest_centers(
        [rows], _core.Distance.euclidean, centers, 1, chunk.make_resources()
    )
    return np.unique(rows[distances[:, 0] > 0], axis=0)[:count]


def _gather_chunk(select_rows: RowSelector, chunk: Chunk) -> list[_Part]:
    table, groups = chunk.table, select_rows(chunk)
    values = [table.take(rows, table.result_dtype) for rows in groups]
    weights = [] if chunk.weights is None else [chunk.weights[rows] for rows in groups]
    return [_Part(chunk.first_row, values, weights)]
