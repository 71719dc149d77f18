"""Writers of the input rows with added columns, in which an excluded row is null."""

import io
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import IO, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .added_columns import AddedColumns
from .errors import translate_errors
from .names import FORMULA_PATTERN
from .numbers import NUMBER_PATTERNS, strip_padding
from .raw_table import CATEGORICAL_TYPES, VALUE, RawTable, apply_expression, find_unique_suffix
from .typed import is_integer_text

_CSV_FAILED = "these rows cannot be written as CSV ({}): use .parquet"
_ROW_GROUP_ROWS = 1 << 16
_CSV_BATCH_VALUES = 1 << 20
_ADDED_VALUES_PER_CHUNK = 1 << 18


def attach_columns(
    raw_chunks: Iterable[Any], added_columns: AddedColumns
) -> Iterator[tuple[Any, pl.DataFrame]]:
    """Yield each chunk with its rows of `added_columns`, renamed if the chunk has their names."""
    first_row, n_added = 0, len(added_columns.to_flat_columns())
    names_by_cluster = pl.Series(added_columns.names) if added_columns.names else None
    for chunk in _split_chunks(raw_chunks, max(_ADDED_VALUES_PER_CHUNK // n_added, 1)):
        is_raw = isinstance(chunk, RawTable)
        rows, names = (chunk.frame, chunk.frame.columns) if is_raw else (chunk, chunk.column_names)
        columns = added_columns.copy_rows(first_row, len(rows)).to_flat_columns()
        series = {name: _to_series(values) for name, values in columns.items()}
        if names_by_cluster is not None:
            cluster = series.pop("cluster")
            series = {"cluster": cluster, "cluster_name": names_by_cluster.gather(cluster)} | series
        suffix = find_unique_suffix(series, names)
        yield chunk, pl.DataFrame({name + suffix: column for name, column in series.items()})
        first_row += len(rows)


def _split_chunks(raw_chunks: Iterable[Any], max_rows: int) -> Iterator[Any]:
    """Bound the rows of Arrow tables, whose sizes do not account for the added columns."""
    for chunk in raw_chunks:
        if isinstance(chunk, RawTable):
            yield chunk
        else:
            yield from (chunk.slice(first, max_rows) for first in range(0, len(chunk), max_rows))


def _to_series(values: NDArray[Any]) -> pl.Series:
    series = pl.Series(values, nan_to_null=True)
    return series if values.dtype.kind == "f" else series.scatter(np.flatnonzero(values < 0), None)


def write_parquet(file: IO[bytes], raw_chunks: Iterable[Any], added_columns: AddedColumns) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with ExitStack() as stack:
        writer, integers = None, None
        for chunk, added in attach_columns(raw_chunks, added_columns):
            if isinstance(chunk, RawTable):
                integers = _find_integer_columns(chunk) if integers is None else integers
                tables: Iterable[Any] = _iter_typed_tables(chunk, added, integers)
            else:
                for column in added:
                    chunk = chunk.append_column(column.name, column.to_arrow())
                tables = [chunk]
            for table in tables:
                if writer is None:  # Dictionary encoding of floats is slow, and rarely smaller.
                    encoded = [f.name for f in table.schema if not pa.types.is_floating(f.type)]
                    options = {"compression": "zstd", "use_dictionary": encoded}
                    writer = stack.enter_context(pq.ParquetWriter(file, table.schema, **options))
                writer.write_table(table)


def _find_integer_columns(raw: RawTable) -> set[str]:
    """Return the columns whose text, in all chunks, converts to integers without loss."""
    names = [column.name for column in raw.frame if is_integer_text(column.head())]
    for frame in raw.iter_text_frames():
        if not (names := [name for name in names if is_integer_text(frame[name])]):
            break
    return set(names)


def _iter_typed_tables(raw: RawTable, added: pl.DataFrame, integers: set[str]) -> Iterator[Any]:
    """Convert the columns in `integers` to integers, and the other features to floats."""
    for first_row in range(0, len(added), _ROW_GROUP_ROWS):
        rows = slice(first_row, first_row + _ROW_GROUP_ROWS)
        columns = {c.name: c.cast(pl.Int64) if c.name in integers else c for c in raw.frame[rows]}
        for name in raw.features.keys() - integers:
            columns[name] = pl.Series(raw.features[name][rows], nan_to_null=True)
        yield pl.DataFrame(columns | added[rows].to_dict()).to_arrow()


def write_delimited(
    file: IO[bytes], raw_chunks: Iterable[Any], added_columns: AddedColumns, delimiter: str
) -> None:
    for index, (raw, added) in enumerate(attach_columns(raw_chunks, added_columns)):
        with translate_errors(_CSV_FAILED):
            if not isinstance(raw, RawTable):
                raw = RawTable(pl.DataFrame(raw), raw.column_names)
            # Semicolons are preserved, because the values may have decimal commas.
            separator = ";" if (delimiter, raw.delimiter) == (",", ";") else delimiter
            options: Any = {"include_header": False, "separator": separator}
            if index == 0:
                names = pl.Series([*(raw.header or raw.frame.columns), *added.columns])
                header = pl.DataFrame([_escape_formulas(names).to_list()], orient="row")
                _write_csv_rows(file, header, include_bom=raw.needs_bom, **options)
            columns = [c if c.name in raw.features else _escape_formulas(c) for c in raw.frame]
            if raw.has_decimal_commas:
                distances = pl.col(pl.Float64).cast(pl.String)
                added = added.with_columns(distances.str.replace(".", ",", literal=True))
            _write_csv_rows(
                file, pl.DataFrame([*columns, *map(_escape_formulas, added)]), **options
            )


def _write_csv_rows(file: IO[bytes], frame: pl.DataFrame, **options: Any) -> None:
    """Write through a buffer, because Polars drops the errno of a failed write."""
    for batch in frame.iter_slices(max(_CSV_BATCH_VALUES // frame.width, 1)):
        buffer = io.BytesIO()
        batch.write_csv(buffer, **options)
        file.write(buffer.getbuffer())


write_csv = partial(write_delimited, delimiter=",")
write_tsv = partial(write_delimited, delimiter="\t")


def _escape_formulas(column: pl.Series) -> pl.Series:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    if column.dtype not in (pl.String, *CATEGORICAL_TYPES):
        return column
    text = VALUE.cast(pl.String)
    is_number = strip_padding(text).str.contains("|".join(NUMBER_PATTERNS.values()))
    escaped = pl.when(text.str.contains(FORMULA_PATTERN) & ~is_number).then("'" + text)
    return apply_expression(column, escaped.otherwise(text).replace("", None)).alias(column.name)
