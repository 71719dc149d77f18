"""Conversion of arrays, tensors, nested lists, data frames and sparse matrices to tables."""

import os
import sys
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .bfloat16 import BFLOAT16, view_if_bfloat16
from .dlpack import view_tensor
from .frames import as_frame, get_column_names, iter_columns, try_copy_frame
from .list_arrays import has_vectors, stack_vectors, view_native_lists
from .list_columns import make_element_names
from .scaling import get_scaling
from .sparse import as_sparse_table
from .table import DenseTable, Table


class NotANumberError(ValueError, TypeError):
    """A value is not a number. scikit-learn's estimator checks expect a TypeError for this."""


def as_table(X: Any, name: str = "X") -> Table:
    """View dense or sparse input as a table. `name` is used in error messages."""
    if type(X) is not np.ndarray:
        if _is_sparse(X):
            return as_sparse_table(X, name)
        if isinstance(X, Table):
            return X
    return as_dense_table(X, name)


def as_dense_table(X: Any, name: str = "X") -> DenseTable:
    """View an array, a tensor, a nested list, a data frame or a series of vectors as a table."""
    scaling = None
    if type(X) is np.ndarray:
        if X.ndim == 2 and X.size and X.dtype.kind == "f":  # It needs no conversion.
            return DenseTable([X], name=name)
    else:
        if isinstance(X, DenseTable):
            return X
        if _is_sparse(X) or isinstance(X, Table):
            raise TypeError(f"{name} is sparse, which is not supported here: pass {name}.toarray()")
        if isinstance(X, (str, os.PathLike)) or getattr(type(X), "input_kind", None) == "streamed":
            raise ValueError(
                f"{name} must be in memory, because this function cannot read a path or a Stream: "
                "load the rows into an array or a data frame first"
            )
        if (frame := as_frame(X)) is not None:
            return _convert_frame(frame, name)
        scaling = get_scaling(X)
    array = _as_2d_array(X, name)
    columns = None if scaling is None else scaling.columns
    table = DenseTable([array], columns=columns, scaling=scaling, name=name)
    return convert_to_numeric(table)


def convert_to_numeric(table: DenseTable) -> DenseTable:
    """Convert blocks of dtype object to float64. Reject other non-numeric or empty tables."""
    if 0 in (shape := (table.n_rows, table.n_columns)):
        raise ValueError(  # scikit-learn's estimator checks match this wording.
            f"{table.name} is empty: it has 0 {'feature' if table.n_rows else 'sample'}(s) "
            f"(shape={shape}) while a minimum of 1 is required."
        )
    blocks = table.column_blocks
    if all(map(_is_numeric, blocks)):
        return table
    offsets = np.cumsum([0, *(block.shape[1] for block in blocks)]).tolist()
    converted = [_convert_block(block, table, offsets[i]) for i, block in enumerate(blocks)]
    return replace(table, column_blocks=converted)


def _is_numeric(block: NDArray[Any]) -> bool:
    return block.dtype.kind in "fiub" or block.dtype == BFLOAT16


def _is_sparse(X: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(X)


def _convert_frame(frame: Any, name: str) -> DenseTable:
    if hasattr(type(frame), "__dask_graph__"):
        raise ValueError(f"{name} is a Dask frame: call .compute(), or use fastkm.dask.KMeans")
    names = get_column_names(frame)
    if (array := try_copy_frame(frame)) is not None:
        return convert_to_numeric(DenseTable([array], columns=names, name=name))
    blocks, features = [], []
    for label, (column, native) in zip(names, iter_columns(frame), strict=True):
        block = view_native_lists(native, name, label)
        if block is None:
            values = np.asarray(column)
            block = (
                stack_vectors(values, name, label) if has_vectors(values) else values[:, np.newaxis]
            )
        if block.ndim != 2:
            raise ValueError(
                f"column {label!r} of {name} must have one number or one flat list in each row"
            )
        blocks.append(view_if_bfloat16(block))
        features += make_element_names(label, block.shape[1])
    blocks = blocks or [np.empty((len(frame), 0))]
    return convert_to_numeric(DenseTable(blocks, columns=tuple(features), name=name))


def _as_array(X: Any, name: str) -> NDArray[Any]:
    if not isinstance(X, np.ndarray):
        if (rows := view_native_lists(X, name)) is not None:
            return rows
        if hasattr(X, "__dlpack__"):
            return view_tensor(X, name)
    masked = sys.modules.get("numpy.ma")
    if masked is not None and masked.is_masked(X):
        X = X.astype(np.float64).filled(np.nan)
    try:
        return np.asarray(X)
    except ValueError as error:
        raise ValueError(f"{name} must have rows of equal length: {error}") from None


def _as_2d_array(X: Any, name: str) -> NDArray[Any]:
    array = _as_array(X, name)
    if has_vectors(array):
        array = stack_vectors(array, name)
    if array.ndim == 2:
        return view_if_bfloat16(array)
    if array.ndim == 0 and array.dtype == object:
        advice = ": call .collect() first" if hasattr(X, "collect") else ""
        raise ValueError(f"{name} must be an array or a frame, not {type(X).__name__}{advice}")
    message = f"{name} must be 2-D (rows by columns), but has shape {array.shape}"
    advice = (
        f". Reshape your data: {name}.reshape(-1, 1) is one column, "
        f"and {name}.reshape(1, -1) is one row. "
        "If it holds the output of scipy's pdist, convert it with squareform"
    )
    raise ValueError(message + advice if array.ndim < 2 else message)


def _convert_block(block: NDArray[Any], table: Table, first_column: int) -> NDArray[Any]:
    if _is_numeric(block):
        return block
    location, advice = table.name, ""
    if table.columns is not None:
        location = f"{table.describe_column(first_column)} of {location}"
        advice = ". Every column is a feature, so drop or encode those that are not numeric"
    if block.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {location} has dtype {block.dtype}")
    if block.dtype.kind != "O":
        actual = "text" if block.dtype.kind in "SUT" else f"dtype {block.dtype}"
        raise ValueError(f"{location} must hold numbers, but has {actual}{advice}")
    try:
        return block.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        numbers = np.empty(block.shape)  # Convert value by value, to name the invalid one.

    pandas_na = getattr(sys.modules.get("pandas"), "NA", None)
    for (row, column), value in np.ndenumerate(block):
        try:
            numbers[row, column] = np.nan if value is None or value is pandas_na else float(value)
        except (TypeError, ValueError, OverflowError) as error:
            raise NotANumberError(
                f"{table.name} contains {value!r:.60} at row {table.first_row + row}, "
                f"{table.describe_column(first_column + column)}: {error}{advice}"
            ) from None
    return numbers
