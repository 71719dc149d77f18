"""Arrow columns as NumPy arrays, without a copy if they have one chunk and no nulls."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def to_numpy(column: Any) -> NDArray[Any]:
    """Read numbers from Arrow's buffers, with NaN for null. Arrow's `to_numpy` imports pandas."""
    if pa.types.is_decimal(column.type):  # Only the cast through a string rounds correctly.
        column = column.cast(pa.string()).cast(pa.float64())
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        return np.asarray(column.to_numpy(zero_copy_only=False))
    (validity, data), stop = column.buffers(), column.offset + len(column)
    values = np.frombuffer(data, column.type.to_pandas_dtype(), stop)[column.offset :]
    if column.null_count == 0:
        return values
    is_valid = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")
    return np.where(is_valid[column.offset : stop], values, np.nan)


def is_list_type(data_type: Any) -> bool:
    return hasattr(data_type, "value_field") and not pa.types.is_map(data_type)


def get_list_lengths(column: Any) -> NDArray[Any]:
    """The length of a null list is NaN."""
    import pyarrow.compute as pc  # Slow to import, and rarely needed.

    return to_numpy(pc.list_value_length(column))


def flatten_lists(column: Any, length: int) -> NDArray[Any]:
    """Return one row for each list that is not null. All of them must have this `length`."""
    import pyarrow.compute as pc

    return to_numpy(pc.list_flatten(column)).reshape(-1, length)
