"""The input adapter: converts the argument X, once, to a table or a stream."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeAlias, TypeVar

from .._data.conversion import as_table
from .._data.frames import as_frame, select_columns
from .._data.table import NanPolicy, Table
from .._utils.validation import check_nan_policy
from .scan import Scanner
from .stream import Stream, is_on_disk


@dataclass(frozen=True)
class DaskRows:
    """A Dask array or data frame whose rows stay on their workers."""

    input_kind: ClassVar[str] = "Dask"

    collection: Any
    nan_policy: NanPolicy = "raise"


Input: TypeAlias = Table | Stream | DaskRows
Rows = TypeVar("Rows", bound=Input)


def get_nan_policy(rows: Input) -> NanPolicy:
    return rows.schema.nan_policy if isinstance(rows, Stream) else rows.nan_policy


def with_nan_policy(rows: Rows, nan_policy: NanPolicy) -> Rows:
    """Return a view of `rows` in which the table, or every chunk, has `nan_policy`."""
    if nan_policy == get_nan_policy(rows):
        return rows
    if not isinstance(rows, Stream):
        return replace(rows, nan_policy=nan_policy)
    iter_chunks = rows.iter_chunks
    return replace(
        rows,
        schema=with_nan_policy(rows.schema, nan_policy),
        iter_chunks=lambda: (with_nan_policy(chunk, nan_policy) for chunk in iter_chunks()),
        select_columns=None,
    )


def apply_nan_policy(rows: Rows, nan_policy: NanPolicy) -> Rows:
    """Apply a user's argument. Rows that already omit NaN continue to, whatever its value."""
    return rows if check_nan_policy(nan_policy) == "raise" else with_nan_policy(rows, nan_policy)


def as_input(X: Any, columns: tuple[Any, ...] | None = None) -> Table | Stream:
    """Scan paths, and view anything else as a table.

    If `columns` is given, those columns are selected from a data frame or from Parquet files.
    """
    if is_on_disk(X):
        return as_stream(X, tuple(map(str, columns or ())))
    if columns and (frame := as_frame(X)) is not None:
        X = select_columns(frame, columns)
    return as_table(X)


def as_prediction_input(X: Any, columns: tuple[Any, ...] | None) -> Table | Stream:
    """Select the fitted `columns` from Parquet files. A data frame must have exactly these."""
    return as_input(X, columns) if is_on_disk(X) else as_table(X)


def as_stream(X: Any, names: tuple[str, ...] = ()) -> Stream:
    """Return paths or a stream as a readable stream, of a model's columns if it has `names`."""
    if not isinstance(X, Stream):
        scanner = Scanner(X)
        return (
            scanner.select_model_columns(names)
            if names
            else scanner.open_stream(None, defers_check=True)
        )
    if names and names != X.schema.columns and X.select_columns is not None:
        return X.select_columns(names)
    X.check_readable()
    return X
