"""Tables: views of the input that the core reads without a copy."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .. import _core
from .._utils.validation import NanPolicy as NanPolicy
from .bfloat16 import BFLOAT16, widen_if_bfloat16
from .scaling import Scaling

Doubles = NDArray[np.float64]
Floats = NDArray[np.floating[Any]]
Labels = NDArray[np.int32]
FloatType = type[np.floating[Any]]

VALUES_PER_BLOCK = 1 << 17


class MissingValueError(ValueError):
    """The input has a NaN that the operation cannot omit."""

    is_omittable = False  # Whether the NaN is in dense rows that were read with nan_policy="raise".


class suggest_nan_policy:
    """Add "<action> nan_policy='omit'" to a MissingValueError that this would prevent.

    Only the caller knows whether it has that parameter, and whether its other options support it.
    It is a class for the same reason as `locate_invalid_values`.
    """

    __slots__ = ("_action", "_is_supported")

    def __init__(self, is_supported: bool = True, action: str = "pass") -> None:
        self._is_supported, self._action = is_supported, action

    def __enter__(self) -> None:
        pass

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        if self._is_supported and isinstance(error, MissingValueError) and error.is_omittable:
            error.args = (f"{error}. To accept missing values, {self._action} nan_policy='omit'",)


class MaskedBlocks(list[NDArray[Any]]):
    """Column blocks in which the core reads NaN as a missing value. It tests for `is_masked`."""

    is_masked = True


@dataclass(slots=True, kw_only=True)
class Table(ABC):
    """A matrix of numbers in memory, with the names that error messages use.

    The values are not validated here. The core validates them as it reads them, so call it inside
    `locate_invalid_values`.
    """

    input_kind: ClassVar[str]

    columns: tuple[Any, ...] | None = None
    scaling: Scaling | None = None  # If the rows are the result of `standardize`.
    nan_policy: NanPolicy = "raise"  # With "omit", NaN in a dense table is a missing value.
    name: str = "X"
    first_row: int = 0  # If the table is a chunk, its offset in the input called `name`.
    # If that input is a concatenation, the offset and the name of each of its parts.
    parts: tuple[tuple[int, str], ...] = ()
    n_rows: int = field(init=False)
    n_columns: int = field(init=False)
    nbytes: int = field(init=False)
    result_dtype: FloatType = field(init=False)  # float32 if all values are float32 or bfloat16.
    matrix: Any = field(init=False)  # The argument X of the core's functions.

    @abstractmethod
    def take(self, rows: Any, dtype: FloatType = np.float64) -> Floats:
        """Copy the rows at a slice or at indices into a dense array."""

    @abstractmethod
    def subset(self, rows: Any) -> "Table":
        """Copy the rows at these indices into a table of the same type."""

    @abstractmethod
    def to_floats(self) -> Any:
        """Return one array or SciPy matrix of `result_dtype`."""

    @abstractmethod
    def find_zero_rows(self) -> NDArray[np.intp]:
        """Return the ascending indices of the rows whose values are all zero."""

    @property
    def is_float32(self) -> bool:
        return self.result_dtype is np.float32

    @property
    def schema(self) -> "Table":
        return self  # Callers use only the columns and the dtype, as for a stream's schema.

    def iter_blocks(self, min_rows: int = 1) -> Iterator[tuple[slice, Floats]]:
        """Yield each block of rows as its slice and a C-ordered float64 copy."""
        step = max(min_rows, VALUES_PER_BLOCK // self.n_columns)
        for first in range(0, self.n_rows, step):
            rows = slice(first, first + step)
            yield rows, np.ascontiguousarray(self.take(rows))

    def has_missing_values(self) -> bool:
        """Whether `nan_policy` is "omit" and a value is NaN. It may read every value."""
        if self.nan_policy == "raise" or self.input_kind != "dense":
            return False
        return any(np.isnan(v).any() for _, v in self.iter_blocks())

    def locate_row(self, row: int) -> tuple[str, int]:
        """Return the name of the file or array that has a row, and the row's number in it."""
        offset, name = self.find_part(self.first_row + row)
        return name, self.first_row + row - offset

    def find_part(self, index: int) -> tuple[int, str]:
        if not self.parts:
            return 0, self.name
        return self.parts[bisect_right(self.parts, index, key=lambda part: part[0]) - 1]

    def describe_column(self, column: int) -> str:
        name = "" if self.columns is None else f" ({self.columns[column]!r})"
        return f"column {column}{name}"

    def check_columns(self, n_columns: int, names: tuple[Any, ...] | None) -> None:
        """Check the number of columns, and their names as text if both sides have names."""
        if self.n_columns != n_columns:
            raise ValueError(
                f"{self.name} has {self.n_columns} columns, but {n_columns} are expected"
            )
        if self.columns is None or names is None or self.columns == names:
            return
        actual, expected = [*map(str, self.columns)], [*map(str, names)]
        if are_matched_by_position(actual, expected):
            return
        for i in range(n_columns):
            if actual[i] != expected[i]:
                raise ValueError(
                    f"{self.describe_column(i)} of {self.name} should be {names[i]!r}: "
                    "the columns must have the expected names, in the same order"
                )

    def check_values(self) -> None:
        """Raise a ValueError for the first value that is too large, or is NaN and not omitted."""
        with np.errstate(over="ignore"):
            for rows, values in self.iter_blocks():
                is_valid = np.abs(values) <= _core.MAX_MAGNITUDE
                if self.nan_policy == "omit":
                    is_valid |= np.isnan(values)
                if not is_valid.all():
                    row, column = np.argwhere(~is_valid)[0]
                    self.raise_invalid_value(values[row, column], rows.start + row, column)

    def check_complete(self) -> None:
        """Raise a MissingValueError for the first NaN, even if `nan_policy` is "omit"."""
        for rows, values in self.iter_blocks():
            for row, column in np.argwhere(np.isnan(values)):
                self.raise_invalid_value(np.nan, rows.start + row, column)

    def check_observed_columns(self, is_observed: Any) -> None:
        """Raise a ValueError for the first column whose flag is false."""
        for column in np.flatnonzero(np.logical_not(is_observed)):
            raise ValueError(
                f"{self.describe_column(int(column))} of X has no observed value in any row of "
                "positive weight: remove the column"
            )

    def check_nonzero_rows(self, weights: Doubles | None = None) -> None:
        """Raise a ValueError for the first row of zeros whose weight is positive."""
        rows = self.find_zero_rows()
        if len(rows := rows if weights is None else rows[weights[rows] > 0]):
            self.raise_zero_row(int(rows[0]))

    def raise_invalid_value(self, value: float, row: int, column: int) -> NoReturn:
        text = f"{value:g}, too large to square and sum (the limit is {_core.MAX_MAGNITUDE:g}),"
        if not np.isfinite(value):
            text = "NaN (a missing value)" if np.isnan(value) else "infinity"
        name, number = self.locate_row(row)
        location = f"row {number}, {self.describe_column(column)}"
        message = f"{name} contains {text} at {location}"
        if not np.isnan(value):
            raise ValueError(message) from None
        if self.nan_policy == "omit":
            message += ", but nan_policy='omit' requires dense rows and metric='euclidean'"
        error = MissingValueError(message)
        is_dense_data = self.input_kind == "dense" and self.name != "init"
        error.is_omittable = is_dense_data and self.nan_policy == "raise"
        raise error from None

    def raise_zero_row(self, row: int) -> NoReturn:
        name, number = self.locate_row(row)
        location = f"row {number} of {name}"
        raise ValueError(f"{location} is all zeros, so its cosine distance is undefined") from None


@dataclass(slots=True)
class DenseTable(Table):
    """A table of 2-D arrays of adjacent columns, each in its own dtype and memory layout."""

    input_kind = "dense"

    column_blocks: list[NDArray[Any]]

    def __post_init__(self) -> None:
        self.matrix, self.n_rows = self.column_blocks, len(self.column_blocks[0])
        if self.nan_policy == "omit":
            self.matrix = MaskedBlocks(self.column_blocks)
        self.n_columns, self.nbytes, self.result_dtype = 0, 0, np.float32
        for block in self.column_blocks:
            self.n_columns += block.shape[1]
            self.nbytes += block.nbytes
            if block.dtype.char != "f" and block.dtype != BFLOAT16:
                self.result_dtype = np.float64

    def take(self, rows: Any, dtype: FloatType = np.float64) -> Floats:
        blocks = [widen_if_bfloat16(block[rows]) for block in self.column_blocks]
        return np.concatenate(blocks, axis=1, dtype=dtype)

    def check_values(self) -> None:
        # Extrema need no copy of the rows, so search for the position only if they are invalid.
        if not all(_is_in_range(block, self.nan_policy) for block in self.column_blocks):
            Table.check_values(self)

    def iter_columns(self) -> Iterator[NDArray[Any]]:
        """Yield a view of each column in its own dtype, with shape (n_rows, 1)."""
        for block in self.column_blocks:
            yield from (block[:, index : index + 1] for index in range(block.shape[1]))

    def subset(self, rows: Any) -> "DenseTable":
        blocks = [block[rows] for block in self.column_blocks]
        return DenseTable(
            blocks,
            columns=self.columns,
            scaling=self.scaling,
            nan_policy=self.nan_policy,
            name=self.name,
            parts=self.parts,
        )

    def to_floats(self) -> Any:
        if len(self.column_blocks) == 1:
            return widen_if_bfloat16(self.column_blocks[0]).astype(self.result_dtype, copy=False)
        return self.take(slice(None), self.result_dtype)

    def find_zero_rows(self) -> NDArray[np.intp]:
        # The first column excludes nearly all rows of embeddings, and is much faster to read.
        rows = np.flatnonzero(widen_if_bfloat16(self.column_blocks[0][:, 0]) == 0)
        batches = np.array_split(rows, len(rows) * self.n_columns // VALUES_PER_BLOCK + 1)
        return np.concatenate([batch[~self.take(batch).any(axis=1)] for batch in batches])


def _is_in_range(block: NDArray[Any], nan_policy: NanPolicy) -> bool:
    """Whether the dtype or the extrema of `block` prove that all its values are valid."""
    if block.dtype.char not in "fd":
        return block.dtype.kind in "iub"
    minimum, maximum = (np.fmin, np.fmax) if nan_policy == "omit" else (np.minimum, np.maximum)
    extrema = (function.reduce(block, None, initial=0) for function in (minimum, maximum))
    return all(abs(float(value)) <= _core.MAX_MAGNITUDE for value in extrema)


class locate_invalid_values:
    """Replace the core's `InvalidValueError` with an error that names the row and column.

    It is a class because `contextmanager` takes as long as the core takes to label one row.
    """

    __slots__ = ("_table", "_weights")

    def __init__(self, table: Table, weights: Doubles | None = None) -> None:
        self._table, self._weights = table, weights

    def __enter__(self) -> None:
        pass

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, _core.InvalidValueError):
            self._table.check_values()
            if self._table.input_kind == "dense":
                self._table.check_complete()  # Only the Euclidean distance omits NaN.
            self._table.check_nonzero_rows(self._weights)  # Cosine raises it for a zero row too.


def are_positional(names: Sequence[Any]) -> bool:
    """Whether the names are 0 to n − 1, which pandas gives to the columns of an array."""
    return {*map(str, names)} == {*map(str, range(len(names)))}


def are_matched_by_position(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether one side has only pandas' default names, and the other has none of them."""
    return {*first}.isdisjoint(second) and (are_positional(first) or are_positional(second))


def make_schema(n_columns: int, columns: Any, dtype: DTypeLike = float) -> DenseTable:
    """Make a schema: a table with no rows, which carries only the columns and the dtype."""
    return DenseTable([np.empty((0, n_columns), dtype)], columns=columns)


def merge_schemas(tables: Sequence[Table]) -> DenseTable:
    """Return the schema of the concatenated tables. Raise a ValueError if their columns differ."""
    first = tables[0]
    for table in tables:
        table.check_columns(first.n_columns, first.columns)
    dtype = np.result_type(*{table.result_dtype for table in tables})
    return make_schema(first.n_columns, first.columns, dtype)
