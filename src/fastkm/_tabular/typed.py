"""All the columns of a table with their own types, for profiles, workbooks and `read_table`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from .._io.identifiers import SAMPLE_ROWS
from .chunks import Exclusions, Mask
from .columns import find_exclusion_reason, is_present
from .errors import translate_errors
from .input_table import InputTable
from .numbers import is_missing, strip_padding
from .parsing import make_unnamed_frame, parse_columns
from .raw_table import CATEGORICAL_TYPES, VALUE, RawTable, apply_expression

# A number would lose a leading zero, a plus sign or a 16th digit, which identifiers have.
_IDENTIFIER_PATTERN = r"^(0[0-9]+|\+[0-9]{7,}|[0-9]{16,})$"
_IS_NONE = strip_padding(VALUE).str.to_lowercase() == "none"  # Missing only among numbers.
_STRIPPED_TEXT = pl.when(~is_missing(VALUE) | _IS_NONE).then(strip_padding(VALUE))
_TYPE_TESTS = {
    "are_booleans": VALUE.drop_nulls().str.to_lowercase().is_in(["true", "false"]).all(),
    "is_text": (VALUE.str.contains(f"{_IDENTIFIER_PATTERN}|^[^0-9]*$") & ~_IS_NONE).any(),
}
_PROBED_ROWS = 100
_DATE_FORMATS: dict[str, Any] = {"%Y-%m-%d": pl.Date, "%Y-%m-%d %H:%M:%S": pl.Datetime}


def as_raw_table(chunk: Any) -> RawTable:
    """Convert a raw chunk, which may be an Arrow table."""
    if isinstance(chunk, RawTable):
        return chunk
    with translate_errors("a column cannot be converted: {}"):
        frame = pl.DataFrame(chunk)
    frame.columns = chunk.column_names  # The constructor replaces an empty name.
    return RawTable(frame, chunk.column_names)


def read_raw_columns(table: InputTable, names: Sequence[str], mask: Mask | None) -> RawTable:
    """Return these columns of a table in memory, for the input rows that `mask` selects."""
    chunks, loaded = table.iter_raw_chunks(), table.loaded
    if loaded is not None:
        # Only features need no text. Without some of its rows, one could be a column of integers.
        floats = loaded.get_converted_separators().keys() & names
        if not floats or (mask is None and floats <= loaded.features.keys()):
            chunks = iter([loaded])
    parts = [
        chunk.select_columns(names)
        if isinstance(chunk, RawTable)
        else as_raw_table(chunk.select(names))
        for chunk in chunks
    ]
    frame, features = parts[0].frame, parts[0].features
    if len(parts) > 1:
        frame = pl.concat([part.frame for part in parts])
        features = {name: np.concatenate([p.features[name] for p in parts]) for name in features}
    if mask is not None:
        frame, features = frame.filter(mask), {n: values[mask] for n, values in features.items()}
    return replace(parts[0], frame=frame, features=features, iter_batches=None)


def convert_to_pandas(table: InputTable, names: Sequence[str], decimal: str | None) -> Any:
    """Return these columns of a table in memory, without its total rows."""
    import pandas as pd

    (chunk,) = table.iter_chunks()
    mask = None
    if chunk.total_rows:
        mask = np.ones(chunk.n_input_rows, bool)
        mask[list(chunk.total_rows)] = False
    raw = read_raw_columns(table, names, mask)
    floats = {n: raw.features[n] for n in raw.features if not is_integer_text(raw.frame[n])}
    decimals = {n: decimal or table.decimal_separators.get(n) for n in names if n not in floats}
    others = _convert_columns_to_pandas({n: convert_column(raw, n, decimals[n]) for n in decimals})
    columns = {name: floats[name] if name in floats else others[name] for name in names}
    frame = pd.DataFrame(columns, copy=False)  # The table is discarded, so the frame owns the rows.
    totals = Exclusions(total_row_numbers=chunk.exclusions.total_row_numbers)
    frame.attrs["notes"] = [*table.row_notes, *totals.iter_notes(table.columns)]
    return frame


def _convert_columns_to_pandas(columns: Mapping[str, pl.Series]) -> dict[str, Any]:
    if not columns:
        return {}
    frame = make_unnamed_frame(columns.values()).to_pandas()
    converted = {name: series for name, (_, series) in zip(columns, frame.items(), strict=True)}
    for name, column in columns.items():
        # pandas would round these integers to float64, to hold their missing values.
        if column.dtype.is_integer() and column.has_nulls() and (column.abs() > 2**53).any():
            converted[name] = column.to_pandas(use_pyarrow_extension_array=True)
    return converted


def convert_column(raw: RawTable, name: str, decimal: str | None = None) -> pl.Series:
    """Convert text to the type that all its values have. A missing value becomes null.

    The result is named "value", because Polars treats some names as patterns.
    """
    return _convert_values(raw, name, decimal).alias("value")


def _convert_values(raw: RawTable, name: str, decimal: str | None) -> pl.Series:
    column = raw.frame[name].alias("value")
    if column.dtype != pl.String:
        return column
    if is_integer_text(column):
        return column.cast(pl.Int64)
    if name in raw.features:
        return pl.Series(raw.features[name], nan_to_null=True)
    distinct = column.unique()  # Usually far fewer than the rows.
    stripped = apply_expression(distinct, _STRIPPED_TEXT)
    text = column if stripped.equals(distinct) else apply_expression(column, _STRIPPED_TEXT)
    if stripped.count() == 0:
        return text
    are_booleans, is_text = stripped.to_frame().select(**_TYPE_TESTS).row(0)
    if are_booleans:
        return text.str.to_lowercase() == "true"
    if is_text:
        return text
    for pattern, dtype in _DATE_FORMATS.items():
        dates = stripped.str.strptime(dtype, pattern, strict=False)
        if dates.dt.to_string(pattern).equals(stripped):
            return text.str.strptime(dtype, pattern, strict=False)
    with suppress(ValueError):  # The decimal separator is ambiguous.
        decimal = decimal or ("," if raw.has_decimal_commas else None)
        numbers = parse_columns(raw, [name], decimal)[0][name]
        if 0 < numbers.count() == is_present(text).sum():
            return numbers
    return text


def is_integer_text(column: pl.Series) -> bool:
    if column.dtype != pl.String:
        return False
    cells = column.head(_PROBED_ROWS).to_list()  # The first rows reject most other columns.
    if not all(cell is None or cell.lstrip("-").isdecimal() for cell in cells):
        return False
    return column.cast(pl.Int64, strict=False).cast(pl.String).equals(column)


def select_descriptive_columns(raw: RawTable) -> pl.DataFrame:
    """Convert the columns that can describe a cluster: numbers, booleans and text."""
    columns = {}
    for index, name in enumerate(raw.frame.columns):
        if _is_free_text(raw, name):
            continue
        column = convert_column(raw, name)
        if column.dtype.is_numeric():
            numbers = column.cast(pl.Float64).fill_nan(None)
            typed = replace(raw, frame=raw.frame.clone().replace_column(index, column.alias(name)))
            if find_exclusion_reason(typed, name, numbers) is None:
                columns[name] = numbers
        elif column.dtype == pl.Boolean:
            columns[name] = column
        elif column.dtype in (pl.String, *CATEGORICAL_TYPES) and column.count() > 0:
            columns[name] = column.cast(pl.String)
    return pl.DataFrame(columns)


def _is_free_text(raw: RawTable, name: str) -> bool:
    """Test the first rows, so that a long column of addresses or identifiers is not converted."""
    head = raw.frame[name].alias("value").head(SAMPLE_ROWS)
    if head.dtype != pl.String or head.n_unique() <= SAMPLE_ROWS / 2:
        return False
    return not convert_column(
        replace(raw, frame=head.to_frame(), features={}), "value"
    ).dtype.is_numeric()
