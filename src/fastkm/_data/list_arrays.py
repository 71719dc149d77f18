"""A list column in memory as a 2-D array, with a copy only if its layout needs one."""

import sys
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from .list_columns import LENGTH_SAMPLE_ROWS, check_list_lengths, describe_list, find_common_length


def view_native_lists(column: Any, name: str, label: Any = None) -> NDArray[Any] | None:
    """Return the rows of a column that has a list dtype of Arrow or Polars, or else None.

    Error messages use `name` for the input, and `label` for the column of a frame.
    """
    arrow, polars = sys.modules.get("pyarrow"), sys.modules.get("polars")
    if polars is not None and isinstance(column, polars.Series):
        column = column.alias("value")  # Polars reads a name such as "^a$" as a regex.
        if isinstance(column.dtype, polars.List):
            lengths = column.list.len().to_numpy()
        elif isinstance(column.dtype, polars.Array):
            lengths = np.where(column.is_null().to_numpy(), np.nan, column.dtype.size)
        else:
            return None
        length = _check_lengths(lengths, name, label)
        if isinstance(column.dtype, polars.List):
            column = column.list.to_array(length)  # Polars 1.x copies a list column to explode it.
        values: NDArray[Any] = column.explode().to_numpy()
        return values.reshape(len(column), length, *values.shape[1:])
    if arrow is None:
        return None
    if hasattr(getattr(column, "dtype", None), "pyarrow_dtype") and hasattr(column, "array"):
        column = arrow.array(column.array)  # The storage of a pandas series.
    if not isinstance(column, (arrow.Array, arrow.ChunkedArray)):
        return None

    from .arrow import flatten_lists, get_list_lengths, is_list_type

    if not is_list_type(column.type):
        return None
    return flatten_lists(column, _check_lengths(get_list_lengths(column), name, label))


def has_vectors(values: NDArray[Any]) -> bool:
    return values.ndim == 1 and values.dtype == object and any(map(_is_vector, values))


def stack_vectors(vectors: NDArray[Any], name: str, label: Any = None) -> NDArray[Any]:
    """Return the rows of a 1-D array whose objects are arrays, lists or tuples."""
    rows = vectors.tolist()
    for row, vector in enumerate(rows):
        if not _is_vector(vector):
            raise ValueError(f"{name}: {describe_list(row, label)} is missing: got {vector!r:.60}")
    _check_lengths(np.fromiter(map(len, rows), np.intp, len(rows)), name, label)
    if (view := _view_adjacent_arrays(rows)) is not None:
        return view
    try:
        return np.array(rows)
    except (TypeError, ValueError) as error:
        column = "" if label is None else f" in column {label!r}"
        raise ValueError(
            f"{name}: the lists{column} must hold numbers that NumPy can read: {error}"
        ) from None


def _is_vector(value: Any) -> bool:
    return isinstance(value, (list, tuple)) or getattr(value, "ndim", 0) == 1


def _check_lengths(lengths: NDArray[Any], name: str, label: Any) -> int:
    """Return the length that every list must have. The length of a null list is NaN."""
    if (is_null := np.isnan(lengths)).any():
        raise ValueError(f"{name}: {describe_list(int(is_null.argmax()), label)} is missing")
    if len(lengths) == 0:
        return 1
    length = find_common_length(lengths[lengths > 0][:LENGTH_SAMPLE_ROWS].tolist())
    if length is None:
        raise ValueError(f"{name}: {describe_list(0, label)} is empty, as are all the other lists")
    try:
        check_list_lengths(lengths, length, label)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    return length


def _view_adjacent_arrays(rows: list[Any]) -> NDArray[Any] | None:
    """View evenly spaced slices of one array, as `list(array)` and `pandas.read_parquet` make."""
    first = rows[0]
    if type(first) is not np.ndarray or first.base is None or first.dtype.hasobject:
        return None
    base, layout = first.base, (first.dtype, first.strides)
    if not all(
        type(row) is np.ndarray and row.base is base and (row.dtype, row.strides) == layout
        for row in rows
    ):
        return None
    steps = np.diff(np.fromiter((row.ctypes.data for row in rows), np.uintp).view(np.intp))
    if len(steps) == 0 or (steps != steps[0]).any():
        return None
    # as_strided cannot describe the dtypes of ml_dtypes, so it gets opaque elements.
    elements = first.view(f"V{first.itemsize}")
    shape, strides = (len(rows), len(first)), (int(steps[0]), *first.strides)
    return as_strided(elements, shape, strides, writeable=False).view(first.dtype)
