"""The numeric and the categorical columns of a table that is profiled."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._data.bfloat16 import widen_if_bfloat16
from .._data.conversion import as_dense_table
from .._data.frames import as_frame, get_column_names, iter_columns, to_native_frame
from .._data.scaling import Scaling
from .._data.table import DenseTable, Doubles, Labels
from .._encoding import OTHER_LEVEL
from .._runtime.context import ExecutionContext
from .._utils.text import make_default_column_names

_MAX_LEVELS = 100  # The less frequent levels of a column are merged into OTHER_LEVEL.
_MIN_IDENTIFIER_LEVELS = 10
_MIN_CONCURRENT_ROWS = 1 << 15


@dataclass(frozen=True)
class Category:
    name: Any
    levels: list[Any]  # By decreasing frequency.
    codes: Labels  # Indices into `levels`, or −1 for a missing value.


@dataclass(frozen=True)
class Columns:
    n_rows: int
    table: DenseTable | None  # The numeric and boolean columns. NaN is a missing value.
    names: tuple[Any, ...] = ()  # Of the columns of `table`.
    categories: Sequence[Category] = ()
    scaling: Scaling | None = None  # If `table` is not in the original units.
    row_indices: NDArray[np.intp] | None = None  # In the input, if some of its rows were excluded.

    def get_vectors(self) -> list[NDArray[Any]]:
        """Return a view of each column of `table`."""
        blocks = self.table.column_blocks if self.table else []
        return [vector for block in blocks for vector in block.T]

    def select(self, indices: list[int]) -> "Columns":
        """Keep only these columns of `table`, without a copy."""
        vectors, names = self.get_vectors(), tuple(self.names[index] for index in indices)
        table = DenseTable([vectors[index][:, np.newaxis] for index in indices], columns=names)
        scaling = self.scaling and Scaling(self.scaling.mean[indices], self.scaling.scale[indices])
        return replace(self, table=table, names=names, scaling=scaling)

    def to_original_units(self, values: Doubles, indices: Any = slice(None)) -> Doubles:
        """Convert `values`, whose last axis has the columns at `indices`."""
        if self.scaling is None or self.table is None:
            return values
        mean = self.scaling.mean[indices]
        values = values * self.scaling.scale[indices] + mean
        # The round trip through standardized units must not turn a count of 0 into 1e-17.
        tolerance = 4 * np.finfo(self.table.result_dtype).eps * (np.abs(values) + np.abs(mean))
        integers = values.round() + 0
        return np.asarray(np.where(np.abs(values - integers) <= tolerance, integers, values))


def take_transposed(
    vectors: Sequence[NDArray[Any]], rows: NDArray[np.intp], n_threads: int | None = 1
) -> Doubles:
    """Copy the `rows` of each vector into one row of a float64 array."""
    values = np.empty((len(vectors), len(rows)))

    def copy_vector(index: int, _: object = None) -> None:
        vector = vectors[index]
        if vector.dtype == values.dtype and vector.flags.c_contiguous:
            vector.take(rows, out=values[index], mode="clip")  # The default mode makes a copy.
        else:
            values[index] = widen_if_bfloat16(vector[rows])

    if n_threads == 1 or len(rows) < _MIN_CONCURRENT_ROWS:
        for index in range(len(vectors)):
            copy_vector(index)
    else:
        ExecutionContext(0, n_threads).map(copy_vector, range(len(vectors)), "", concurrent=True)
    return values


def read_columns(X: Any, name: str, *, skip_unusable: bool = False) -> Columns:
    """Split a table into numbers and categories.

    With `skip_unusable`, dates, lists and text identifiers are omitted, and infinity is missing.
    """
    frame = None if isinstance(X, DenseTable) else as_frame(X)
    if frame is None or hasattr(frame, "__dask_graph__"):
        return _from_table(as_dense_table(X, name), skip_unusable)
    numeric, categories = [], []
    names = get_column_names(frame)
    for index, kind in enumerate(_classify_columns(frame)):
        if kind == "number" or (kind == "other" and not skip_unusable):
            numeric.append(index)
        elif kind == "text":
            category = _encode_levels(names[index], _select(frame, index), skip_unusable)
            categories += [category] if category else []
    if len({category.name for category in categories}) < len(categories):
        raise ValueError(f"{name} has text columns with the same name")
    if not numeric and (categories or skip_unusable):
        return Columns(len(frame), None, categories=categories)
    numbers = frame if len(numeric) == len(names) else _select(frame, numeric)
    columns = _from_table(as_dense_table(to_native_frame(numbers), name), skip_unusable)
    return replace(columns, categories=categories)


def _from_table(table: DenseTable, masks_infinity: bool) -> Columns:
    if masks_infinity:
        table = replace(table, column_blocks=[*map(_mask_infinity, table.column_blocks)])
    names = table.columns or tuple(make_default_column_names(table.n_columns))
    return Columns(table.n_rows, table, names)


def _mask_infinity(block: NDArray[Any]) -> NDArray[Any]:
    if block.dtype.kind != "f":
        return block
    is_too_large = np.abs(block) > np.float64(_core.MAX_MAGNITUDE)
    return np.where(is_too_large, np.nan, block) if is_too_large.any() else block


def _select(frame: Any, columns: int | list[int]) -> Any:
    return frame.iloc[:, columns] if hasattr(frame, "iloc") else frame[:, columns]


def _classify_columns(frame: Any) -> list[str]:
    """Return "number", "text" or "other" for each column."""
    if hasattr(frame, "iloc"):
        if all(dtype.kind in "fiub" for dtype in frame.dtypes.tolist()):
            return ["number"] * frame.shape[1]
        return [_classify_pandas_column(column) for column, _ in iter_columns(frame)]

    import narwhals.stable.v2 as nw

    def classify_dtype(dtype: Any) -> str:
        if dtype.is_numeric() or dtype == nw.Boolean:
            return "number"
        return "text" if dtype in (nw.String, nw.Categorical, nw.Enum) else "other"

    return [classify_dtype(dtype) for dtype in frame.schema.dtypes()]


def _classify_pandas_column(column: Any) -> str:
    from pandas.api.types import infer_dtype

    if column.dtype.kind in "fiub":
        return "number"
    inferred = infer_dtype(column, skipna=True)
    if inferred in ("integer", "floating", "mixed-integer-float", "decimal", "boolean"):
        return "number"
    if inferred in ("mixed", "mixed-integer"):
        with suppress(TypeError):  # Lists and arrays are not hashable.
            column.factorize()
            return "text"
    return "text" if inferred in ("string", "categorical") else "other"


def _encode_levels(name: Any, column: Any, skips_identifiers: bool) -> Category | None:
    """Return None if `skips_identifiers`, and the column is empty or most values are distinct."""
    if hasattr(column, "iloc"):
        codes, distinct = column.factorize()
    else:
        codes, distinct = _factorize(column)
    counts = np.bincount(codes + 1, minlength=len(distinct) + 1)[1:]
    is_identifier = len(distinct) > max(_MIN_IDENTIFIER_LEVELS, counts.sum() / 2)
    if skips_identifiers and (is_identifier or len(distinct) == 0):
        return None
    order = np.argsort(-counts, kind="stable")[:_MAX_LEVELS]
    levels = list(distinct[order].to_list()) if len(order) else []
    if len(distinct) > _MAX_LEVELS and OTHER_LEVEL not in levels:
        levels.append(OTHER_LEVEL)
    other_code = levels.index(OTHER_LEVEL) if OTHER_LEVEL in levels else -1
    new_codes = np.full(len(distinct) + 1, other_code, np.int32)
    new_codes[order], new_codes[-1] = np.arange(len(order)), -1
    return Category(name, levels, new_codes[codes])


def _factorize(column: Any) -> tuple[NDArray[np.intp], Any]:
    """Like pandas' `factorize`, for a narwhals series. The distinct values are sorted."""
    import narwhals.stable.v2 as nw

    column = column.alias("level").cast(nw.String)  # Polars reads a name such as "^a$" as a regex.
    distinct = column.drop_nulls().unique().sort()
    if len(distinct) == 0:
        return np.full(len(column), -1), distinct
    codes = column.replace_strict(
        distinct.to_list(), [*range(len(distinct))], return_dtype=nw.Int64
    )
    return codes.fill_null(-1).to_numpy(), distinct
