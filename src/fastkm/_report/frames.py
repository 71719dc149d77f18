"""The clustered rows as data frames in their original units, for profiles."""

from typing import Any

import numpy as np

from .._data.list_columns import find_source_column
from .._data.table import DenseTable
from .._encoding import Levels
from .._tabular.input_table import InputTable


def decode_levels(rows: DenseTable, levels: Levels) -> Any:
    """Return a Polars frame in which the categories are text, or `rows` if there are none."""
    if not levels:
        return rows
    import polars as pl

    columns = {}
    for name, column in zip(rows.columns or (), rows.iter_columns(), strict=True):
        values = pl.Series(np.ascontiguousarray(column[:, 0]), nan_to_null=True)
        if name in levels:
            values = pl.Series(levels[name], dtype=pl.String).gather(values.cast(pl.UInt32))
        columns[name] = values
    return pl.DataFrame(columns)


def read_other_columns(table: InputTable) -> Any:
    """Return a Polars frame of the other columns that can describe a cluster, or None."""
    clustered = {*table.columns, *map(find_source_column, table.columns)}
    names = [name for name in table.raw_columns if name not in clustered]
    if table.is_array or not names:
        return None
    from .._tabular.typed import read_raw_columns, select_descriptive_columns

    frame = select_descriptive_columns(
        read_raw_columns(table, names, next(table.iter_chunks()).mask)
    )
    return frame if frame.width else None
