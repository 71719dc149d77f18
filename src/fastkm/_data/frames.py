"""The columns of data frames. narwhals reads every frame type that lacks pandas' interface."""

import math
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .list_columns import find_source_column
from .scaling import get_scaling
from .table import VALUES_PER_BLOCK, are_positional

# The names under which Dask and Arrow store an unnamed index, or the levels of a MultiIndex.
_INDEX_NAMES = {"__null_dask_index__", *(f"__index_level_{level}__" for level in range(32))}


def as_frame(X: Any) -> Any:
    """Return a pandas or narwhals frame with no index columns, or None if `X` is not a frame."""
    if _has_pandas_interface(X):
        return drop_index_columns(X) if X.ndim == 2 else None
    if isinstance(X, (list, tuple)) or hasattr(X, "__dlpack__") or get_scaling(X) is not None:
        return None

    import narwhals.stable.v2 as nw

    arrow, index_names = sys.modules.get("pyarrow"), []
    if arrow is not None and isinstance(X, (arrow.Table, arrow.RecordBatch)):
        X = X if isinstance(X, arrow.Table) else arrow.Table.from_batches([X])
        index_names = (X.schema.pandas_metadata or {}).get("index_columns", [])
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return None
    dropped = [name for name in frame.columns if name in index_names or name in _INDEX_NAMES]
    return frame.drop(dropped) if dropped else frame


def drop_index_columns(frame: Any) -> Any:
    """Drop the columns of a pandas or Dask frame that store an unnamed index."""
    dropped = _INDEX_NAMES.intersection(get_column_names(frame))
    return frame.drop(columns=list(dropped)) if dropped else frame


def get_column_names(frame: Any) -> tuple[Any, ...]:
    names = frame.columns
    return tuple(names if isinstance(names, list) else names.tolist())  # Faster than iteration.


def to_native_frame(frame: Any) -> Any:
    return frame if _has_pandas_interface(frame) else frame.to_native()


def select_columns(frame: Any, names: Sequence[Any]) -> Any:
    """Select a model's columns from the result of `as_frame`. Names are compared as text."""
    indices: dict[str, list[int]] = {}
    for index, name in enumerate(frame.columns):
        indices.setdefault(str(name), []).append(index)
    sources = {name: find_source_column(str(name), indices) for name in names}
    missing = [name for name in names if sources[name] not in indices]
    if len(missing) == len(names) and are_positional(names):
        return frame
    if missing:
        raise ValueError(f"X has no column {missing[0]!r}, which the model requires")
    selected = [index for source in dict.fromkeys(sources.values()) for index in indices[source]]
    return frame.iloc[:, selected] if _has_pandas_interface(frame) else frame[:, selected]


def try_copy_frame(frame: Any) -> NDArray[Any] | None:
    """Copy a small frame of one numeric dtype, which is faster than viewing each column."""
    if math.prod(frame.shape) > VALUES_PER_BLOCK:
        return None
    if not _has_pandas_interface(frame):
        return _try_copy_polars(frame.to_native()) if frame.implementation.is_polars() else None
    dtypes = {*frame.dtypes.tolist()}
    if len(dtypes) == 1 and isinstance(dtype := dtypes.pop(), np.dtype) and dtype.kind in "fiub":
        return np.asarray(frame.to_numpy())
    return None


def _try_copy_polars(frame: Any) -> NDArray[Any] | None:
    is_uniform = {*map(str, {*frame.dtypes})} in ({"Float64"}, {"Float32"}, {"Int64"})
    return np.asarray(frame.to_numpy()) if is_uniform else None


def iter_columns(frame: Any) -> Iterator[tuple[Any, Any]]:
    """Yield each column of the result of `as_frame`, and the same in its library's own type."""
    if _has_pandas_interface(frame):
        return ((column, column) for _, column in frame.items())
    return ((column, column.to_native()) for column in frame.iter_columns())


def _has_pandas_interface(X: Any) -> bool:
    """These frames bypass narwhals, which is slower on small frames and rejects repeated names."""
    return hasattr(type(X), "iloc")
