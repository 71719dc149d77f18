"""A data frame as input. It is read as a Parquet file with the same columns would be."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from .._data.frames import get_column_names, iter_columns, try_copy_frame
from .._io.parquet import ParquetFile
from .errors import translate_errors


class FrameFile(ParquetFile):
    """A result of `as_frame`, or a mapping of names to columns, as a `ParquetFile`."""

    def __init__(self, frame: Any, name: str, copy: bool) -> None:
        with translate_errors("the columns cannot be converted: {}"):
            self._table = _to_arrow(frame, copy)
        self.path, self.row_group_bytes, self.stored_row_bytes = Path(name), 0, 0
        self._set_schema(self._table.schema, len(self._table))

    def restrict_cache(self, columns: Sequence[str]) -> None:
        pass

    def iter_batches(self, batch_rows: int, columns: Sequence[str] | None = None) -> Iterator[Any]:
        table = self._table if columns is None else self._table.select(columns)
        return (table.slice(first, batch_rows) for first in range(0, self.n_rows, batch_rows))


def _to_arrow(frame: Any, copy: bool) -> Any:
    if isinstance(frame, Mapping):
        return pa.table([_convert_column(c, copy) for c in frame.values()], [*map(str, frame)])
    if hasattr(frame, "to_arrow"):
        return frame.to_arrow()
    values = try_copy_frame(frame)  # Making a pandas series of each column is slow.
    vectors = (column for column, _ in iter_columns(frame)) if values is None else values.T
    columns = [_convert_column(vector, copy) for vector in vectors]
    return pa.table(columns, [*map(str, get_column_names(frame))])


def _convert_column(column: Any, copy: bool) -> Any:
    """With `copy`, a profile that is computed later does not see changes to `column`."""
    dtype = getattr(column, "dtype", None)
    is_pandas, is_numpy_typed = hasattr(type(column), "iloc"), isinstance(dtype, np.dtype)
    # The levels of a category may be of any type.
    if is_pandas and not is_numpy_typed and getattr(dtype, "name", None) == "category":
        codes, levels = np.array(column.cat.codes), [*map(str, column.cat.categories)]
        indices = pa.array(codes, mask=codes < 0)
        return pa.DictionaryArray.from_arrays(indices, pa.array(levels, pa.string()))
    with suppress(pa.ArrowException, TypeError, OverflowError):
        if is_numpy_typed:
            values = column.values if is_pandas else column  # Faster than its `__array__`.
            values = np.array(values) if copy else np.asarray(values)
            return pa.array(values, from_pandas=values.dtype.kind != "f")
        array = pa.array(column.copy() if hasattr(column, "copy") else column, from_pandas=True)
        if not isinstance(array.type, pa.BaseExtensionType):
            return array
    # Periods, intervals and values of mixed types become text, as they would in a CSV file.
    is_missing = column.isna() if hasattr(column, "isna") else [value is None for value in column]
    return pa.array([*map(str, column)], pa.string(), mask=np.asarray(is_missing))
