"""Direct parsing of the float columns of regular text, which avoids a string for each value."""

from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl

from .fields import Dialect, count_lines, split_utf8
from .grid import Batch, Grid, is_blank_row
from .input_table import ReadOptions, check_size
from .layout import HEAD_ROWS, find_table
from .parsing import find_decimal_points
from .raw_table import RawTable

MIN_BYTES = 4 << 20  # For less text, a separate split of the first and last lines gains nothing.


def try_read_floats(content: bytes, dialect: Dialect, options: ReadOptions) -> RawTable | None:
    """Return all the rows, with floats in the columns whose first rows prove a decimal point.

    Return None unless these are at least half of the columns and hold only numbers, and each line
    is one row that is not blank.
    """
    if len(content) >= MIN_BYTES and options.decimal != "," and not options.needs_text:
        # The caller then splits all the text, which accepts it or gives the precise error.
        with suppress(ValueError, OSError, pl.exceptions.PolarsError):
            if grid := _split_outer_lines(content, dialect):
                head = find_table(grid, options.header_row)
                # A footnote could hide a cell of several lines from the row count.
                if head.get_row_number(-1) == len(grid.numbers):
                    return _parse_rows(content, dialect, head)
    return None


def _split_outer_lines(content: bytes, dialect: Dialect) -> Grid | None:
    """Split the lines that layout detection reads, and assume that the others are not blank."""
    n_lines, line_end = count_lines(content, dialect), dialect.line_end.encode()
    check_size(n_lines, dialect.n_columns)
    if n_lines <= 2 * HEAD_ROWS:
        return None
    head_stop, tail_start = 0, len(content)
    for _ in range(HEAD_ROWS):
        head_stop = content.index(line_end, head_stop) + 1
        tail_start = content.rindex(line_end, 0, tail_start - 1) + 1
    head, tail = split_utf8(content[:head_stop], dialect), split_utf8(content[tail_start:], dialect)
    if any(len(cells) != HEAD_ROWS or is_blank_row(cells).any() for cells in (head, tail)):
        return None
    middle = Batch(
        lambda: split_utf8(content, dialect)[HEAD_ROWS:-HEAD_ROWS], n_lines - 2 * HEAD_ROWS
    )
    batches = [Batch(lambda: head, HEAD_ROWS), middle, Batch(lambda: tail, HEAD_ROWS)]
    return Grid(batches, np.arange(1, n_lines + 1), np.zeros(n_lines, bool))


def _parse_rows(content: bytes, dialect: Dialect, head: RawTable) -> RawTable | None:
    columns = zip(map(str, head.column_indices), head.frame, strict=True)
    floats = find_decimal_points(
        {key: c for key, c in columns if c.cast(pl.Float64, strict=False).count() == c.count()}
    )
    if 2 * len(floats) < dialect.n_columns:
        return None
    schema: dict[str, Any] = dict.fromkeys(map(str, range(dialect.n_columns)), pl.String)
    schema |= dict.fromkeys(floats, pl.Float64)
    first_row, n_rows = head.get_row_number(0) - 1, head.n_batched_rows
    options: Any = {"separator": dialect.delimiter, "eol_char": dialect.line_end}
    cells = pl.read_csv(content, has_header=False, schema=schema, skip_lines=first_row, **options)
    is_empty = pl.all_horizontal(pl.col(floats).is_null())
    if len(cells) != n_rows or cells.select(is_empty.any()).item():
        return None
    split_text = cache(partial(split_utf8, content, dialect))  # Writers need the text.
    frame = cells[:, list(head.column_indices)].rechunk()
    frame.columns = head.frame.columns
    return replace(
        head,
        frame=frame,
        iter_batches=lambda: iter([split_text()[first_row:]]),
        converted_separators=dict.fromkeys(map(int, floats), "."),
    )
