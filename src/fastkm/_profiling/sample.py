"""A copy of the rows from which rules and typical rows are computed on first use."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.table import Doubles, Labels
from .columns import Category, Columns, take_transposed
from .statistics import Grouping, compute_statistics, group_rows, select_distinctive

_MAX_ROWS = 100_000
_MAX_PRESELECTION_ROWS = 5_000
_MIN_ROWS_PER_CLUSTER = 8
_TYPICAL_ROWS = 3


@dataclass(frozen=True)
class RowSample:
    """Rows that are sorted by cluster."""

    rows: NDArray[np.intp]  # Indices into the table.
    labels: Labels
    weights: Doubles  # The number of the table's rows that each row represents.
    names: Sequence[Any]  # Of the numeric columns.
    values: Doubles  # (n_columns, n_rows), in the original units.
    categories: Sequence[Category]


def select_evenly(sizes: NDArray[np.intp], max_rows: int) -> tuple[NDArray[np.intp], Doubles]:
    """Sample rows that are sorted by cluster. Return their indices and their weights."""
    n_rows = int(sizes.sum())
    if n_rows <= max_rows:
        return np.arange(n_rows), np.ones(n_rows)
    # Half of the sample is proportional, and half is equally divided, to represent small clusters.
    quotas = max_rows * (sizes / n_rows + 1 / len(sizes)) / 2
    counts = np.minimum(sizes, np.maximum(quotas.astype(np.intp), _MIN_ROWS_PER_CLUSTER))
    weights, starts = np.repeat(sizes / counts, counts), np.repeat(sizes.cumsum() - sizes, counts)
    strata = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    # A random row of each stratum, because a fixed stride can match a period of the table.
    low, high = (np.rint(edge * weights).astype(np.intp) for edge in (strata, strata + 1))
    return starts + np.random.default_rng(0).integers(low, high), weights


def sample_rows(
    columns: Columns, numeric: list[int], grouping: Grouping, n_threads: int | None
) -> RowSample:
    """Copy the categories and the `numeric` columns of at most about 100,000 rows."""
    indices, weights = select_evenly(grouping.sizes, _MAX_ROWS)
    rows, vectors = grouping.order[indices], columns.get_vectors()
    values = take_transposed([vectors[column] for column in numeric], rows, n_threads)
    return RowSample(
        rows if columns.row_indices is None else columns.row_indices[rows],
        grouping.labels[rows],
        weights,
        [columns.names[column] for column in numeric],
        columns.to_original_units(values.T, numeric).T,
        [Category(c.name, c.levels, c.codes[rows]) for c in columns.categories],
    )


def preselect_columns(
    columns: Columns, grouping: Grouping, count: int, n_threads: int | None
) -> list[int]:
    """Return the `count` numeric columns that differ most between the clusters, in a sample."""
    assert columns.table is not None
    rows = grouping.order[select_evenly(grouping.sizes, _MAX_PRESELECTION_ROWS)[0]]
    sample = Columns(len(rows), columns.table.subset(rows))
    statistics = compute_statistics(sample, group_rows(grouping.labels[rows]), n_threads)
    return select_distinctive(statistics.deviations, grouping.sizes, count)


def find_typical_rows(sample: RowSample, medians: Doubles, scales: Doubles) -> list[list[int]]:
    """Return the rows of each cluster that are nearest to its medians and most frequent levels.

    The distance is Manhattan, in units of `scales`. A missing value or another level adds 1.
    """
    sizes, distances = np.bincount(sample.labels), np.zeros(len(sample.rows))
    for values, column_medians, scale in zip(sample.values, medians.T, scales, strict=True):
        if scale > 0:
            differences = np.abs(values - np.repeat(column_medians, sizes)) / scale
            distances += np.where(np.isnan(differences), 1, differences)
    typical_rows = []
    for end, size in zip(sizes.cumsum().tolist(), sizes.tolist(), strict=True):
        members = slice(end - size, end)
        for category in sample.categories:
            codes = category.codes[members]
            distances[members] += codes != np.bincount(codes[codes >= 0], minlength=1).argmax()
        nearest = np.argsort(distances[members], kind="stable")[:_TYPICAL_ROWS]
        typical_rows.append(sample.rows[members][nearest].tolist())
    return typical_rows
