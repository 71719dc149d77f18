"""All rows of .npy or Parquet files as Arrow tables of one schema, for the writers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from .._io.parquet import ParquetFile
from .._io.shards import Shard
from .errors import translate_errors

_SCHEMA_MISMATCH = "the files have incompatible column types ({}): use --out labels.npy"
_BATCH_COPIES = 64  # An upper bound on the copies made to decode, convert and write a batch.
_MAX_BATCH_ROWS = 1 << 17
_SIZE_SAMPLE_ROWS = 64
_MIN_ROW_BYTES = 32
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class ArrayFile:
    """An array with the interface of a `ParquetFile`."""

    shard: Shard
    path: Path
    column_names: list[str]
    stored_row_bytes = 0

    def iter_batches(self, batch_rows: int, columns: Sequence[str] | None) -> Iterator[Any]:
        for chunk in self.shard.iter_chunks(batch_rows):
            (array,) = chunk.column_blocks
            # Arrow supports neither swapped bytes nor long doubles.
            dtype = np.float64 if array.dtype.char == "g" else array.dtype.newbyteorder("=")
            if columns is not None:
                array = array[:, [self.column_names.index(name) for name in columns]]
            names = self.column_names if columns is None else columns
            yield pa.record_batch(list(array.astype(dtype, order="F").T), names)


def list_columns(files: Sequence[ParquetFile], roots: Sequence[str]) -> list[str]:
    """Return the names of all the columns that `iter_arrow_tables` can yield."""
    names = (name for f in files for name in [*f.column_names, *_parse_partition(f.path, roots)])
    return list(dict.fromkeys(names))


def iter_arrow_tables(
    files: Sequence[ParquetFile | ArrayFile],
    roots: Sequence[str],
    columns: Sequence[str] | None,
    available_bytes: int | None,
) -> Iterator[Any]:
    """Yield tables of `columns`, or of all columns. The others are not decoded."""
    iter_batches = partial(_iter_partitioned_batches, roots, columns)
    schemas = [next(iter_batches(file, 1)).schema for file in files]
    with translate_errors(_SCHEMA_MISMATCH):
        empty = pa.Table.from_batches([], pa.unify_schemas(schemas, promote_options="permissive"))
    for file in files:
        batch_rows = _MAX_BATCH_ROWS
        if available_bytes is not None:
            sample = next(iter_batches(file, _SIZE_SAMPLE_ROWS))
            row_bytes = max(sample.nbytes // len(sample), file.stored_row_bytes, _MIN_ROW_BYTES)
            batch_rows = min(max(available_bytes // (_BATCH_COPIES * row_bytes), 1), batch_rows)
        for batch in iter_batches(file, batch_rows):
            with translate_errors(_SCHEMA_MISMATCH):
                table = batch if isinstance(batch, pa.Table) else pa.Table.from_batches([batch])
                table = pa.concat_tables([empty, table], promote_options="permissive")
            yield table if columns is None else table.select(columns)


def _parse_partition(path: Path, roots: Sequence[str]) -> dict[str, str]:
    """Return the key=value directories between the root and the file."""
    root = next((root for root in roots if path.is_relative_to(root)), path)
    pairs = (part.partition("=") for part in path.relative_to(root).parts[:-1])
    return {unquote(key): unquote(value) for key, separator, value in pairs if separator}


def _iter_partitioned_batches(
    roots: Sequence[str],
    columns: Sequence[str] | None,
    file: ParquetFile | ArrayFile,
    batch_rows: int,
) -> Iterator[Any]:
    """Yield batches, with a column for each key of the file's partition."""
    partition, stored_columns = _parse_partition(file.path, roots), None
    if columns is not None:
        partition = {key: value for key, value in partition.items() if key in columns}
        stored_columns = [name for name in columns if name in file.column_names]
    for batch in file.iter_batches(batch_rows, stored_columns):
        for key in (key for key in partition if key not in batch.schema.names):
            value = None if partition[key] == _NULL_PARTITION else partition[key]
            batch = batch.append_column(key, pa.repeat(pa.scalar(value, pa.string()), len(batch)))
        yield batch
