"""The optimal solver of one column, and fits of one column that share their work."""

from collections.abc import Sequence
from typing import Any

from .. import _core
from .._data.table import Doubles, Table, locate_invalid_values
from .._result import KMeansResult
from .._runtime.context import ExecutionContext
from .in_memory import fit_table, make_result
from .options import FitOptions


def fit_optimal(table: Table, options: FitOptions, sample_weight: Any = None) -> KMeansResult:
    if table.n_columns != 1:
        raise ValueError(
            f"algorithm='optimal' requires X with one column, got {table.n_columns} columns"
        )
    return fit_table(table, options, sample_weight)


def is_column_fit(table: Table, method: str) -> bool:
    """Whether `fit_column_sweep` supports `method` on `table`."""
    return table.n_columns == 1 and method in ("kmeans", "optimal")


def fit_column_sweep(
    table: Table,
    k_values: Sequence[int],
    context: ExecutionContext,
    method: str,
    weights: Doubles | None = None,
) -> list[KMeansResult]:
    """Fit each of the ascending `k_values`, from one sorted copy or one histogram of the column."""
    options = FitOptions(k_values[-1], algorithm="optimal" if method == "optimal" else "lloyd")
    core_options = options.to_core(context.seed, table.is_float32)
    with locate_invalid_values(table, weights):
        results = _core.fit_column_sweep(
            table.matrix, weights, k_values, core_options, context.make_resources(table)
        )
    return [make_result(fields, table, options) for fields in results]
