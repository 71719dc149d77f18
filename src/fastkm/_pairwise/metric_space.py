"""A table with a metric, which is the input of every computation over pairs of rows."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._data.conversion import as_dense_table
from .._data.table import MissingValueError, Table
from .._runtime.context import ExecutionContext
from .._standardize import compute_column_moments, compute_column_ranges
from .._utils.text import format_choices

_SCIKIT_LEARN_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}
_ALIASES = _SCIKIT_LEARN_ALIASES | {"maximum": "chebyshev", "binary": "jaccard"}
_MINKOWSKI_CASES = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
# Scaling the rows by c scales a distance by c**degree. The other metrics have degree 1.
_DEGREES = {"sqeuclidean": 2, "canberra": 0, "cosine": 0, "jaccard": 0}
# The metrics that can omit missing values, with their distance for a vector of differences.
MASKED_NORMS: dict[str, Callable[[Any], float]] = {
    "euclidean": lambda differences: math.hypot(*differences),
    "sqeuclidean": lambda differences: math.fsum(differences**2),
    "manhattan": math.fsum,
}


def resolve_metric_alias(metric: Any, other_names: Collection[str] = ()) -> str:
    """Return the canonical name of a metric of the core, or one of `other_names`."""
    name = _ALIASES.get(metric, metric) if isinstance(metric, str) else None
    if name not in _core.Metric.__members__ and name not in other_names:
        accepted = ", ".join(sorted([*_core.Metric.__members__, *_ALIASES, *other_names]))
        raise ValueError(f"metric must be one of {accepted}; got {metric!r}")
    return str(name)


def check_metric(metric: Any, p: Any = 2) -> str:
    """Return the canonical name of a metric. Minkowski with p = 1, 2 or ∞ has its own name."""
    name = resolve_metric_alias(metric)
    if name != "minkowski":
        return name
    if not isinstance(p, Real) or not float(p) >= 0.1:
        raise ValueError(f"p must be a number >= 0.1 for metric='minkowski', got {p!r}")
    return _MINKOWSKI_CASES.get(float(p), name)


def compute_scale_exponent(table: Table, context: ExecutionContext) -> int:
    """Return an even e such that the largest column range is about 2**e. Reject invalid values.

    Dividing by 2**e is exact, and prevents overflow and underflow in the squares.
    """
    low, high = compute_column_ranges(table, context.n_threads)
    max_exponent = math.frexp(max(-low.min(), high.max()))[1]
    return max(math.frexp((high - low).max())[1], max_exponent - 1000, -1000) // 2 * 2


@dataclass(frozen=True)
class MetricSpace:
    """A table with a metric.

    The core multiplies the rows by `scale`, so its distances are in units of ``2**exponent``.
    `power` is the p of the Minkowski metric.

    `table.nan_policy` is "omit" only if a value is missing. A distance is then summed over the
    columns that both rows have, and scaled to all columns. Without any, it is `disjoint_distance`.
    """

    table: Table
    metric: str
    power: float
    scale: float
    exponent: int
    disjoint_distance: float = 0

    @property
    def core_metric(self) -> tuple[_core.Metric, float, float, float]:
        """The metric in the form that the functions of `_core` take."""
        return _core.Metric.__members__[self.metric], self.power, self.scale, self.disjoint_distance

    def check_symmetric(self) -> None:
        """Reject an asymmetric precomputed matrix: linkages and ranks read only one triangle."""
        if self.metric != "precomputed":
            return
        matrix = self.table.matrix[0]
        tolerance = 1e-6 * 2.0**self.exponent
        for rows, values in self.table.iter_blocks():
            is_asymmetric = ~np.isclose(values, matrix[:, rows].T, rtol=1e-4, atol=tolerance)
            if is_asymmetric.any():
                row, column = np.argwhere(is_asymmetric)[0] + (rows.start, 0)
                raise ValueError(
                    f"precomputed distances must be symmetric, but X[{row}, {column}] differs "
                    f"from X[{column}, {row}]"
                )

    def compute_condensed_distances(
        self, rows: NDArray[Any], context: ExecutionContext
    ) -> NDArray[np.float64]:
        """Return the distances between all pairs of `rows`, summed in column order as in R."""
        matrix, resources = self.table.matrix, context.make_resources(self.table)
        row_indices = rows.astype(np.int32)
        return _core.compute_condensed_distances(matrix, row_indices, self.core_metric, resources)

    def compute_cross_distances(
        self, rows: NDArray[Any], references: NDArray[Any], context: ExecutionContext
    ) -> NDArray[np.float64]:
        """Return the distances to `references`, with shape (len(rows), len(references))."""
        points = np.concatenate([references, rows]).astype(np.int32)
        singletons = np.arange(len(points), dtype=np.int32)[np.newaxis]  # One cluster per point.
        n_blocks = math.ceil(len(references) / _core.DISTANCE_BLOCK_SIZE)
        X, resources = self.table.matrix, context.make_resources(self.table)
        sums, _ = _core.sum_pairwise_distances(
            X, points, self.core_metric, singletons, len(points), 0, n_blocks, False, resources
        )
        return np.hstack([*sums[:, len(references) : -1]])[:, : len(references)]


def make_metric_space(table: Table, metric: Any, p: Any, context: ExecutionContext) -> MetricSpace:
    """Validate `metric`, `p` and the values of `table`, and choose the scale of the distances."""
    name = check_metric(metric, p)
    if table.n_rows > np.iinfo(np.int32).max:
        raise ValueError(f"pairwise distances need n_samples < 2**31, got {table.n_rows}")
    table = resolve_missing_values(table, name)
    exponent = compute_scale_exponent(table, context)
    if name == "precomputed":
        table = as_dense_table(check_precomputed(table))
    degree = _DEGREES.get(name, 1)
    scale = 2.0**-exponent if degree else 1.0
    power = float(p) if name == "minkowski" else 2.0
    disjoint_distance = 0.0
    if table.nan_policy == "omit":  # The root mean square difference of two rows in each column.
        std = compute_column_moments(table, context.n_threads)[1]
        disjoint_distance = MASKED_NORMS[name](std * scale * math.sqrt(2))
    return MetricSpace(table, name, power, scale, degree * exponent, disjoint_distance)


def resolve_missing_values(table: Table, metric: Any) -> Table:
    """Set `nan_policy` to "raise" unless a value is missing, which `metric` must then support."""
    if table.nan_policy == "raise":
        return table
    if table.input_kind == "sparse":
        table.check_values()
    if not table.has_missing_values():
        return replace(table, nan_policy="raise")
    if metric not in MASKED_NORMS:
        raise MissingValueError(
            f"{metric=} does not support nan_policy='omit', and X has missing values: "
            f"metric must be {format_choices(MASKED_NORMS)}"
        )
    return table


def check_precomputed(table: Table) -> Any:
    """Return a table of finite distances as a C-ordered array, or as a CSR matrix if sparse."""
    if table.n_rows != table.n_columns:
        shape = (table.n_rows, table.n_columns)
        raise ValueError(f"precomputed distances must be square, but X has shape {shape}")
    matrix = table.to_floats()
    if table.input_kind == "dense":
        matrix = np.ascontiguousarray(matrix)
    if matrix.min() < 0:
        for rows, values in table.iter_blocks():
            np.fill_diagonal(values[:, rows], 0)
            if values.min() < 0:
                row, column = np.argwhere(values < 0)[0] + (rows.start, 0)
                raise ValueError(
                    f"precomputed distances are negative at row {row}, column {column}"
                )
    # A formula such as 1 - cosine leaves rounding errors of either sign, even in small distances.
    diagonal = np.abs(matrix.diagonal())
    if diagonal.max() > 100 * np.finfo(matrix.dtype).eps * max(matrix.max(), 1):
        raise ValueError(
            f"precomputed distances must be 0 on the diagonal, but row {diagonal.argmax()} is not: "
            "use np.fill_diagonal(X, 0)"
        )
    return matrix
