"""The Parquet reader. Arrow decodes one batch at a time, whatever the size of a row group."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from .._data.arrow import flatten_lists, get_list_lengths, is_list_type, to_numpy
from .._data.conversion import convert_to_numeric
from .._data.list_columns import (
    LENGTH_SAMPLE_ROWS,
    check_list_lengths,
    find_common_length,
    find_source_column,
    make_element_names,
)
from .._data.table import DenseTable
from .._runtime.prefetch import producer_threads
from .errors import prefix_errors
from .identifiers import is_index_name
from .shards import Shard, check_file_version, get_file_version

# Converts a text column to floats, given its name, its Arrow values and the index of its first row.
TextParser: TypeAlias = Callable[[str, Any, int], NDArray[Any]]

_READ_BUFFER_BYTES = 1 << 16
_MIN_GROUP_VALUES = 1 << 15  # Fewer are decoded faster than Arrow's threads wake up.
_PAGE_BYTES = 1 << 20
_PAGES_PER_COLUMN = 3  # A compressed page, a decompressed page and a dictionary.
_LIST_DECODING_BUFFERS = 6  # Each is as large as the values of the lists.
_BYTES_PER_PARSED_VALUE = 256
_BYTES_PER_CATEGORY = 640  # Its indicators, before and after scaling.


class ParquetFile:
    """A Parquet file as Arrow batches.

    Non-empty `content` replaces the file at `path`. If `is_cached`, the file is decoded only once.
    """

    def __init__(self, path: Path, content: bytes = b"", is_cached: bool = False) -> None:
        self.path, self._content, self._is_cached = path, content, is_cached
        self._cached_columns: list[str] | None = None  # None stands for all columns.
        self._cached_table: Any = None
        self._version = None if content else get_file_version(path)
        with self._open() as file:
            self._set_schema(file.schema_arrow, int(file.metadata.num_rows))
            # Arrow aborts the process on corrupt column metadata, so read only the row group's.
            group = file.metadata.row_group(0) if self.n_rows else None
            self.row_group_bytes: int = max(group.total_byte_size, 0) if group else 0
            self.stored_row_bytes = self.row_group_bytes // max(group.num_rows, 1) if group else 0

    def _set_schema(self, schema: Any, n_rows: int) -> None:
        self.schema, self.n_rows = schema, n_rows
        self.column_names: list[str] = schema.names
        tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, is_list_type)
        self.text_columns = {f.name for f in schema if not any(t(f.type) for t in tests)}
        self.list_columns = {f.name for f in schema if is_list_type(f.type)}
        self.index_columns = _find_index_columns(schema)

    def _check_version(self) -> None:
        if self._version is not None:
            check_file_version(self.path, self._version)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        with prefix_errors(self.path):
            self._check_version()
            content = self._content
            with pa.BufferReader(content) if content else pa.OSFile(str(self.path)) as stream:
                try:
                    yield pq.ParquetFile(stream, buffer_size=_READ_BUFFER_BYTES, pre_buffer=False)
                except MemoryError:
                    raise
                except (pa.ArrowException, IndexError, OSError) as error:
                    self._check_version()
                    raise ValueError(f"not a readable Parquet or .npy file: {error}") from None

    def check_columns(self, names: Sequence[str]) -> None:
        counts = Counter(self.schema.names)
        for name in names:
            if counts[name] != 1:
                raise ValueError(f"the file has {counts[name] or 'no'} columns named {name!r}")

    def restrict_cache(self, columns: Sequence[str]) -> None:
        """Cache only `columns`. The other columns are decoded whenever they are read."""
        self._cached_columns = list(columns)
        if self._cached_table is not None:
            self._cached_table = self._cached_table.select(columns)
            pa.default_memory_pool().release_unused()

    def iter_batches(self, batch_rows: int, columns: Sequence[str] | None = None) -> Iterator[Any]:
        cached = self._cached_columns
        is_excluded = cached is not None and not {*(columns or self.column_names)} <= {*cached}
        if not self._is_cached or is_excluded:
            return self._decode_batches(batch_rows, columns)
        if self._cached_table is None:
            self._cached_table = pa.Table.from_batches([*self._decode_batches(self.n_rows, cached)])
            pa.default_memory_pool().release_unused()  # Returns the decoding buffers to the system.
        table = self._cached_table if columns is None else self._cached_table.select(columns)
        return (table.slice(first, batch_rows) for first in range(0, self.n_rows, batch_rows))

    def _decode_batches(self, batch_rows: int, columns: Sequence[str] | None) -> Iterator[Any]:
        n_remaining = self.n_rows
        with self._open() as file:
            for batch in self._read_batches(file, batch_rows, columns):
                self._check_version()
                batch.validate(full=True)  # Text that is not UTF-8 would crash Polars.
                if (n_remaining := n_remaining - len(batch)) < 0:
                    break
                yield batch
            if n_remaining != 0:
                self._check_version()
                raise ValueError(f"the file is corrupt: its row count is not {self.n_rows:,}")

    def _read_batches(self, file: Any, batch_rows: int, columns: Sequence[str] | None) -> Any:
        """Decode on at most `producer_threads` threads. Arrow has only a global limit."""
        read_columns = partial(file.iter_batches, batch_rows, None)
        n_threads = producer_threads.get()
        if self._is_cached or n_threads >= max(pa.cpu_count(), 2):
            return read_columns(columns, use_threads=True)
        if n_threads == 1 or not columns or self.n_rows * n_threads < _MIN_GROUP_VALUES:
            return read_columns(columns, use_threads=False)
        # Arrow decodes each column of a batch on one thread, so a group of columns limits them.
        groups = [columns[first : first + n_threads] for first in range(0, len(columns), n_threads)]
        return _join_columns([read_columns(group, use_threads=True) for group in groups])


class ParquetShard(Shard):
    """Columns of a Parquet file that has rows, as numbers.

    `list_lengths` has the length of each list column. Errors count rows from `first_row_number`.
    `parse_text` converts the text columns and `categories`.
    """

    is_decoded = True
    check_first_chunk: Callable[[DenseTable], None] | None = None  # Called until it passes.

    def __init__(
        self,
        file: ParquetFile,
        columns: Sequence[str],
        list_lengths: Mapping[str, int],
        parse_text: TextParser | None = None,
        first_row_number: int = 0,
        categories: Collection[str] = (),
    ) -> None:
        self._file, self._parse_text, self.n_rows = file, parse_text, file.n_rows
        self.columns, self._list_lengths = list(columns), list_lengths
        self._first_row_number = first_row_number
        self._parsed_columns = file.text_columns.intersection(columns).union(categories)
        with prefix_errors(file.path):
            file.check_columns(self.columns)

        page_bytes = min(file.row_group_bytes, len(self.columns) * _PAGE_BYTES)
        self.reader_bytes = len(self.columns) * _READ_BUFFER_BYTES + _PAGES_PER_COLUMN * page_bytes
        self.row_bytes = _BYTES_PER_PARSED_VALUE * len(self._parsed_columns)
        self.row_bytes += _BYTES_PER_CATEGORY * len(categories)
        for name, length in list_lengths.items():
            data_type = file.schema.field(name).type
            is_float = is_list_type(data_type) and pa.types.is_floating(data_type.value_type)
            item_bytes = max(data_type.value_type.byte_width, 4) if is_float else 8
            self.row_bytes += _LIST_DECODING_BUFFERS * length * item_bytes

    def read_schema(self) -> DenseTable:
        types = [self._file.schema.field(name).type for name in self.columns]
        if self._parsed_columns or self._list_lengths or any(map(pa.types.is_decimal, types)):
            return super().read_schema()
        # Reading one row would decompress a page and the dictionary of every column.
        blocks = [np.empty((0, 1), data_type.to_pandas_dtype()) for data_type in types]
        return DenseTable(blocks, columns=tuple(self.columns), name=str(self._file.path))

    def iter_chunks(self, chunk_rows: int) -> Iterator[DenseTable]:
        first_row, path = 0, str(self._file.path)
        for batch in self._file.iter_batches(chunk_rows, self.columns):
            with prefix_errors(path):
                blocks = {c: self._convert_column(c, batch[c], first_row) for c in self.columns}
            names = tuple(
                feature
                for name, block in blocks.items()
                for feature in make_element_names(name, block.shape[1])
            )
            chunk = DenseTable([*blocks.values()], columns=names, name=path, first_row=first_row)
            chunk = convert_to_numeric(chunk)
            if (check_chunk := self.check_first_chunk) is not None:
                check_chunk(chunk)
                self.check_first_chunk = None
            yield chunk
            first_row += len(batch)

    def _convert_column(self, name: str, column: Any, first_row: int) -> NDArray[Any]:
        """Return a column block. A list column expands to one column for each element."""
        if name in self._list_lengths:
            return self._convert_lists(name, column, first_row)
        if self._parse_text is not None and name in self._parsed_columns:
            return self._parse_text(name, column, first_row)[:, np.newaxis]
        return to_numpy(column)[:, np.newaxis]

    def _convert_lists(self, name: str, column: Any, first_row: int) -> NDArray[Any]:
        """A null list becomes a row of NaN."""
        shape = (len(column), length := self._list_lengths[name])
        if pa.types.is_null(column.type):
            return np.full(shape, np.nan, np.float32)
        if not is_list_type(column.type):
            raise ValueError(f"column {name!r} must hold lists, but its type is {column.type}")
        lengths = get_list_lengths(column)
        check_list_lengths(lengths, length, name, self._first_row_number + first_row)
        values = flatten_lists(column, length)
        if len(values) == len(column):
            return values
        block = np.full(shape, np.nan, values.dtype if values.dtype.kind in "fO" else np.float64)
        block[~np.isnan(lengths)] = values
        return block


def make_shards(
    files: Sequence[ParquetFile],
    columns: Sequence[Any],
    parse_text: TextParser | None = None,
    first_row_number: int = 0,
    categories: Collection[str] = (),
) -> list[ParquetShard]:
    """Make shards with the same columns. A list column may be named by its elements."""
    available = set(files[0].schema.names)
    names = list(dict.fromkeys(find_source_column(column, available) for column in columns))
    list_columns = {name for file in files for name in file.list_columns}
    lengths = {name: _find_list_length(files, name) for name in names if name in list_columns}
    return [
        ParquetShard(file, names, lengths, parse_text, first_row_number, categories)
        for file in files
    ]


def _join_columns(readers: Sequence[Iterator[Any]]) -> Iterator[Any]:
    """Yield batches that have the columns of all `readers`, until one of them ends.

    The readers' batches can differ in length: Arrow splits a dictionary column at each row group.
    """
    batches: list[Any] = [next(reader, None) for reader in readers]
    while all(batches):
        n_rows = min(map(len, batches))
        schema = pa.schema([field for batch in batches for field in batch.schema])
        arrays = [array for batch in batches for array in batch[:n_rows].columns]
        yield pa.RecordBatch.from_arrays(arrays, schema=schema)
        batches = [
            batch[n_rows:] or next(reader, None)
            for batch, reader in zip(batches, readers, strict=True)
        ]


def _find_list_length(files: Sequence[ParquetFile], name: str) -> int:
    """Return the most common length of the first lists that are neither null nor empty."""
    for file in (file for file in files if name in file.list_columns):
        with prefix_errors(file.path):
            file.check_columns([name])
        for batch in file.iter_batches(LENGTH_SAMPLE_ROWS, [name]):
            if length := find_common_length(get_list_lengths(batch[name]).tolist()):
                return length
    raise ValueError(f"every list in column {name!r} is null or empty")


def _find_index_columns(schema: Any) -> set[str]:
    """Return the columns that store the index of a pandas or Dask frame."""
    try:
        declared = list(schema.pandas_metadata["index_columns"])
    except (KeyError, TypeError, ValueError):  # The metadata is absent or invalid.
        declared = []
    return {name for name in schema.names if name in declared or is_index_name(name)}
