"""Loading of a table of several batches, with its numeric columns as floats instead of text.

A float takes at most half the memory of its text. A column is converted only if inference on
all its text would give the same numbers.
"""

from collections.abc import Container
from dataclasses import replace

import numpy as np
import polars as pl

from .numbers import is_missing
from .parsing import find_proved_separators, parse_with_separator
from .raw_table import UNPROVED, VALUE, RawTable, apply_expression


def load_columns(
    first_batch: RawTable, decimal: str | None, text_names: Container[str]
) -> RawTable:
    """Return all the rows of the table that begins with `first_batch`.

    A missing number is NaN, not null, so that Polars views the NumPy array that holds it.
    """
    names, proved = first_batch.frame.columns, find_proved_separators(first_batch)
    converters = {
        name: _ColumnConverter(proved.get(name))
        for name in names
        if name not in text_names and (decimal is None or proved.get(name, decimal) == decimal)
    }
    # Unlike Polars' allocator, NumPy returns memory to the system as soon as it is freed.
    arrays = dict(
        zip(converters, np.empty((len(converters), first_batch.n_batched_rows)), strict=True)
    )
    text_parts: dict[str, list[pl.Series]] = {name: [] for name in names if name not in converters}
    first_row, late_text_names = 0, []
    for frame in first_batch.iter_text_frames():
        columns = frame.to_dict()
        casts = frame[:, [i for i, name in enumerate(names) if name in converters]]
        for cast in casts.cast(pl.Float64, strict=False):
            if (numbers := converters[cast.name].convert(columns[cast.name], cast)) is not None:
                arrays[cast.name][first_row : first_row + len(frame)] = numbers.to_numpy()
                continue
            del converters[cast.name]
            if first_row == 0:
                text_parts[cast.name] = []
            else:  # The text of its earlier batches must be read again.
                late_text_names.append(cast.name)
        for name, parts in text_parts.items():
            parts.append(columns[name])
        first_row += len(frame)

    loaded = {name: pl.Series(arrays[name]) for name in converters}
    loaded |= {name: pl.concat(parts) for name, parts in text_parts.items()}
    loaded |= first_batch.read_text(late_text_names)
    indices = dict(zip(names, first_batch.column_indices, strict=True))
    return replace(
        first_batch,
        frame=pl.DataFrame({name: loaded[name] for name in names}),
        converted_separators={indices[name]: c.separator for name, c in converters.items()},
    )


class _ColumnConverter:
    def __init__(self, proved_separator: str | None) -> None:
        self.separator = proved_separator
        self._has_markers = False  # Of missing values.

    def convert(self, text: pl.Series, cast: pl.Series) -> pl.Series | None:
        """Return a batch's numbers, or None if the column must be inferred from all its text."""
        text, cast = text.alias("value"), cast.alias("value")  # Polars reads "^a$" as a regex.
        is_cast = cast.null_count() == text.null_count()
        if self.separator in (None, UNPROVED):
            self._has_markers |= not is_cast
            if self.separator is None and text.str.contains(".", literal=True).any():
                self.separator = UNPROVED
            if self._has_markers and self.separator == UNPROVED:
                return None
        elif self.separator == "," or not is_cast:
            cast = parse_with_separator(text, cast, self.separator)
        if cast.null_count() > text.null_count():
            # Whether a padded dash is an accounting zero depends on the whole column.
            is_marker = is_missing(VALUE) & ~VALUE.str.contains("^ +- +$")
            others = text.filter(cast.is_null() & text.is_not_null())
            if not apply_expression(others, is_marker).all():
                return None
        return cast
