"""The three forms of a batch's input: a 3-D array, a list of tables, and a table with groups."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.conversion import as_table
from .._data.frames import as_frame, get_column_names, select_columns
from .._data.labels import encode_labels
from .._data.table import Doubles, Labels, Table
from .._io.stream import is_on_disk
from .._utils.validation import as_weights

Indices = NDArray[np.uintp]


class BatchInput(ABC):
    """The rows of all fits.

    A per-row array has the order of the table, or else the rows of all fits one after another.

    Attributes
    ----------
    tables : list of Table
        The tables that the core reads: one for each fit, or one for all.
    offsets : ndarray of shape (n_fits + 1,)
        The cumulative row counts of the fits.
    groups : sequence
        The label of each fit.
    """

    tables: list[Table]
    offsets: Indices
    groups: Sequence[Any]
    stack: NDArray[Any] | None = None
    grouped_rows: Indices | None = None

    @abstractmethod
    def get_table(self, index: int) -> Table:
        """Return the rows of one fit, under a name that identifies it in error messages."""

    @abstractmethod
    def convert_weights(self, sample_weight: Any) -> Doubles:
        """Validate a user's weights, and return them as a per-row array."""

    @abstractmethod
    def shape_labels(self, labels: Labels) -> Any:
        """Give a per-row array of labels the layout of the input."""

    @property
    def nbytes(self) -> int:
        return sum(table.nbytes for table in self.tables)

    def get_rows(self, index: int) -> slice | Indices:
        """Return the index of one fit's entries in a per-row array."""
        rows = slice(self.offsets[index], self.offsets[index + 1])
        return rows if self.grouped_rows is None else self.grouped_rows[rows]


class StackedInput(BatchInput):
    stack: NDArray[Any]

    def __init__(self, stack: NDArray[Any]) -> None:
        self.stack, self.groups = stack, range(len(stack))
        self.tables = [self.get_table(0)]
        self.offsets = _accumulate_counts(np.full(len(stack), stack.shape[1]))

    @property
    def nbytes(self) -> int:
        return self.stack.nbytes

    def get_table(self, index: int) -> Table:
        return as_table(self.stack[index], f"X[{index}]")

    def convert_weights(self, sample_weight: Any) -> Doubles:
        n_fits, n_rows = self.stack.shape[:2]
        shape = np.shape(sample_weight)
        if shape in ((), (n_rows,)):
            return np.tile(as_weights(sample_weight, n_rows), n_fits)
        if shape != (n_fits, n_rows):
            raise ValueError(
                f"sample_weight must have shape {(n_fits, n_rows)} or {(n_rows,)}, got {shape}"
            )
        return as_weights(np.ravel(sample_weight), n_fits * n_rows)

    def shape_labels(self, labels: Labels) -> Labels:
        return labels.reshape(self.stack.shape[:2])


class ListInput(BatchInput):
    def __init__(self, arrays: Sequence[Any]) -> None:
        self.groups = range(len(arrays))
        tables = {
            index: as_table(array, f"X[{index}]")
            for index, array in enumerate(arrays)
            if not _has_no_rows(array)
        }
        if not tables:
            raise ValueError("X is empty: none of its arrays has a row")
        first = next(iter(tables.values()))
        names = next((table.columns for table in tables.values() if table.columns), None)
        for table in tables.values():
            table.check_columns(first.n_columns, names)
        # The core does not read the table of a fit without rows.
        self.tables = [tables.get(index, first) for index in self.groups]
        counts = [tables[index].n_rows if index in tables else 0 for index in self.groups]
        self.offsets = _accumulate_counts(counts)

    def get_table(self, index: int) -> Table:
        if self.offsets[index] == self.offsets[index + 1]:
            raise ValueError(f"X[{index}] has no rows")
        return self.tables[index]

    def convert_weights(self, sample_weight: Any) -> Doubles:
        counts = np.diff(self.offsets).tolist()
        if not hasattr(sample_weight, "__len__") or len(sample_weight) != len(counts):
            raise ValueError(
                f"sample_weight must have one array for each of the {len(counts)} arrays of X"
            )
        parts = []
        for index, (weights, n_rows) in enumerate(zip(sample_weight, counts, strict=True)):
            try:
                parts.append(as_weights(weights, n_rows) if n_rows else np.empty(0))
            except ValueError as error:
                raise ValueError(f"for X[{index}], {error}") from None
        return np.concatenate(parts)

    def shape_labels(self, labels: Labels) -> list[Labels]:
        return np.split(labels, self.offsets[1:-1].tolist())


class GroupedInput(BatchInput):
    def __init__(self, X: Any, groups: Any) -> None:
        if isinstance(groups, str):
            X, groups = _split_group_column(X, groups)
        elif isinstance(groups, (list, tuple)) and any(isinstance(g, (tuple, int)) for g in groups):
            # NumPy would read tuples as rows, and round integers from 2**63 on to float64.
            groups = np.fromiter(groups, object)
        self.tables = [as_table(X)]
        codes, classes = encode_labels(groups, self.tables[0].n_rows, "groups")
        # tolist() would convert times in nanoseconds to integers.
        self.groups = list(classes) if classes.dtype.kind in "mM" else classes.tolist()
        self.offsets = _accumulate_counts(np.bincount(codes))
        # NumPy has a radix sort for 16-bit keys.
        keys = codes.astype(np.uint16) if len(classes) <= 2**16 else codes
        self.grouped_rows = np.argsort(keys, kind="stable").view(np.uintp)

    def get_table(self, index: int) -> Table:
        table = self.tables[0].subset(self.get_rows(index))
        return replace(table, name=f"group {self.groups[index]!r}")

    def convert_weights(self, sample_weight: Any) -> Doubles:
        return as_weights(sample_weight, self.tables[0].n_rows)

    def shape_labels(self, labels: Labels) -> Labels:
        return labels


def as_batch_input(X: Any, groups: Any) -> BatchInput:
    is_list = isinstance(X, (list, tuple))
    if is_list and not X:
        raise ValueError("X is empty: it must have at least one array")
    if is_on_disk(X):
        raise ValueError("kmeans_batch requires X in memory, got a path or a Stream")
    n_dimensions = getattr(X, "ndim", None)
    if groups is not None:
        if n_dimensions == 3:
            raise ValueError(f"with groups, X must be one 2-D table, but has shape {X.shape}")
        return GroupedInput(X, groups)
    if not is_list and n_dimensions != 3:
        actual = f"shape {X.shape}" if hasattr(X, "shape") else type(X).__name__
        raise ValueError(
            f"without groups, X must be a 3-D array or a list of 2-D arrays, got {actual}. "
            "For fits of one column, add an axis: X[:, :, None]"
        )
    if isinstance(X, np.ndarray) and X.size and X.dtype.kind in "fiub" and not np.ma.is_masked(X):
        return StackedInput(np.asarray(X))
    return ListInput(list(X))


def _accumulate_counts(counts: Any) -> Indices:
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.uintp)


def _has_no_rows(array: Any) -> bool:
    return bool(array.shape[:1] == (0,) if hasattr(array, "shape") else array == [])


def _split_group_column(X: Any, name: str) -> tuple[Any, Any]:
    frame = as_frame(X)
    names = () if frame is None else get_column_names(frame)
    if name not in names:
        raise ValueError(f"groups={name!r} must name a column of X, which must be a data frame")
    features = [other for other in names if other != name]
    if not features:
        raise ValueError(f"X has no column to cluster: its only column is groups={name!r}")
    return select_columns(frame, features), frame[name]
