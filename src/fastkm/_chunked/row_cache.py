"""The cache from which a fit reads a stream's rows after its first pass."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._data.table import VALUES_PER_BLOCK, DenseTable
from .._io.memory_map import release_pages
from .._io.scratch import open_scratch_file, write_array
from .._io.shard_reader import ShardReader, count_mapped_rows
from .._io.stream import Stream
from .._runtime.config import make_resources

_RowLoader: TypeAlias = Callable[[], NDArray[Any]]

# Fractions of the available bytes. The remainder is for the chunks that are being decoded.
_MAX_CACHE_FRACTION = 3 / 8
_CACHE_AND_STATE_FRACTION = 3 / 4
# A chunk is still mapped when the next one is, so together they may take 1/4 of the spare bytes.
_MAPPED_DIVISOR = 8
_MAX_MAPPED_CHUNK_BYTES = 256 << 20
_MIN_BLOCK_ROWS = 256


class RowCache:
    """Provides the rows of a fit. This base class stores none, so every pass reads the files."""

    def __init__(self, stream: Stream, spare_bytes: int) -> None:
        self._source = stream
        self._mapped_chunk_bytes = min(spare_bytes // _MAPPED_DIVISOR, _MAX_MAPPED_CHUNK_BYTES)

    def to_stream(self) -> Stream:
        return self._source

    def enlarge_chunks(self) -> Stream:
        """Return a stream of larger chunks if possible, because each chunk has a serial setup.

        Call it after a pass has validated the rows. The chunks must be used in place.
        """
        stream = self.to_stream()
        if not isinstance(stream.iter_chunks, ShardReader):
            return stream
        reader = replace(stream.iter_chunks, mapped_chunk_bytes=self._mapped_chunk_bytes)
        return replace(stream, iter_chunks=reader)

    def get_table(self) -> DenseTable | None:
        """Return all rows, if a pass has stored them in a single array in memory."""
        return None


@contextmanager
def cache_rows(stream: Stream, spare_bytes: int, n_threads: int | None) -> Iterator[RowCache]:
    """Cache the rows in memory if they fit, or else in a temporary file if they are decoded."""
    n_rows, n_columns = stream.shape
    n_bytes = n_rows * n_columns * np.dtype(stream.schema.result_dtype).itemsize
    with ExitStack() as stack:
        if n_bytes <= min(_MAX_CACHE_FRACTION * stream.available_bytes, spare_bytes):
            # `StreamExecutor` gives the chunks' states half of the available bytes.
            state_bytes = int(_CACHE_AND_STATE_FRACTION * stream.available_bytes) - n_bytes
            stream = replace(stream, available_bytes=min(stream.available_bytes, 2 * state_bytes))
            yield _MemoryCache(stream, spare_bytes, n_threads, stack)
        elif stream.is_decoded and (file := open_scratch_file(n_bytes, stream.scratch)) is not None:
            yield _FileCache(stream, spare_bytes, n_threads, stack, stack.enter_context(file))
        else:
            yield RowCache(stream, spare_bytes)


class _StoringCache(RowCache, ABC):
    """Stores the chunks of the first pass as row-major arrays, in which the core can skip rows."""

    def __init__(
        self, stream: Stream, spare_bytes: int, n_threads: int | None, stack: ExitStack
    ) -> None:
        super().__init__(stream, spare_bytes)
        self._n_threads, self._stack = n_threads, stack
        # Each chunk without its rows, and the function that loads them.
        self._entries: list[tuple[DenseTable, _RowLoader]] = []
        self._is_complete = self._has_failed = False

    def to_stream(self) -> Stream:
        return replace(self._source, iter_chunks=self._iter_chunks, is_decoded=False)

    @abstractmethod
    def _store_rows(self, chunk: DenseTable, first_row: int) -> tuple[NDArray[Any], _RowLoader]:
        """Return the rows for this pass, and the function that loads them in a later one."""

    def _is_contiguous(self) -> bool:
        """Whether all rows are stored, and have one dtype."""
        dtypes = {header.column_blocks[0].dtype for header, _ in self._entries}
        return self._is_complete and len(dtypes) == 1

    def _make_table(self, rows: NDArray[Any]) -> DenseTable:
        """Wrap the rows of several chunks. An error could not name their files."""
        header, _ = self._entries[0]
        return DenseTable([rows], nan_policy=header.nan_policy)

    def _iter_chunks(self) -> Iterator[DenseTable]:
        if self._is_complete:
            for header, load_rows in self._entries:
                rows = load_rows()
                yield replace(header, column_blocks=[rows])
                release_pages(rows)
            return
        self._entries, first_row = [], 0
        # After an error, closing the iterator ends the prefetching thread.
        chunks = self._stack.enter_context(closing(self._source.prefetch_chunks(self._n_threads)))
        for chunk in chunks:
            if not self._has_failed:
                chunk = self._store_chunk(chunk, first_row)
            yield chunk
            first_row += chunk.n_rows
        self._is_complete = not self._has_failed
        if self._source.is_decoded and (arrow := sys.modules.get("pyarrow")):
            arrow.default_memory_pool().release_unused()  # Later passes take the decoder's memory.

    def _store_chunk(self, chunk: DenseTable, first_row: int) -> DenseTable:
        try:
            rows, load_rows = self._store_rows(chunk, first_row)
        except OSError:  # The disk or a quota is full, so every pass decodes the rows.
            self._has_failed = True
            return chunk
        header = replace(chunk, column_blocks=[np.empty_like(rows[:0])])
        self._entries.append((header, load_rows))
        return replace(header, column_blocks=[rows])


class _MemoryCache(_StoringCache):
    """Copies the chunks into one array. A chunk of another dtype than the first gets its own."""

    def get_table(self) -> DenseTable | None:
        return self._make_table(self._rows) if self._is_contiguous() else None

    def _store_rows(self, chunk: DenseTable, first_row: int) -> tuple[NDArray[Any], _RowLoader]:
        dtype = _get_stored_dtype(chunk)
        if first_row == 0:
            self._rows = np.empty(self._source.shape, dtype)
        rows = self._rows[first_row : first_row + chunk.n_rows]
        if dtype != rows.dtype:
            rows = np.empty(rows.shape, dtype)
        _copy_rows(chunk, rows, self._n_threads)
        return rows, lambda: rows


class _FileCache(_StoringCache):
    """Appends the chunks to an unbuffered file."""

    def __init__(
        self,
        stream: Stream,
        spare_bytes: int,
        n_threads: int | None,
        stack: ExitStack,
        file: IO[bytes],
    ) -> None:
        super().__init__(stream, spare_bytes, n_threads, stack)
        self._file = file

    def enlarge_chunks(self) -> Stream:
        stream = self.to_stream()
        if not self._is_contiguous():
            return stream
        (n_rows, n_columns), dtype = stream.shape, self._entries[0][0].column_blocks[0].dtype
        row_bytes = n_columns * dtype.itemsize
        chunk_rows = count_mapped_rows(self._mapped_chunk_bytes, row_bytes)
        if chunk_rows * len(self._entries) <= n_rows:
            return stream

        def iter_chunks() -> Iterator[DenseTable]:
            for first_row in range(0, n_rows, chunk_rows):
                shape = (min(chunk_rows, n_rows - first_row), n_columns)
                rows = np.memmap(self._file, dtype, "r", first_row * row_bytes, shape)
                yield self._make_table(rows)
                release_pages(rows)

        return replace(stream, iter_chunks=iter_chunks)

    def _store_rows(self, chunk: DenseTable, first_row: int) -> tuple[NDArray[Any], _RowLoader]:
        rows = chunk.column_blocks[0]
        if len(chunk.column_blocks) > 1 or not rows.flags.c_contiguous:
            rows = np.empty((chunk.n_rows, chunk.n_columns), _get_stored_dtype(chunk))
            _copy_rows(chunk, rows, self._n_threads)
        try:
            return rows, _write_rows(self._file, rows)
        except OSError:
            self._file.close()
            raise


def _write_rows(file: IO[bytes], rows: NDArray[Any]) -> _RowLoader:
    """Append the rows to an unbuffered file, and return a function that maps them."""
    offset = file.tell()
    write_array(file, rows)
    return partial(np.memmap, file, rows.dtype, "r", offset, rows.shape)


def _get_stored_dtype(chunk: DenseTable) -> np.dtype[Any]:
    """Return the dtype that all columns share, which may be narrower than the core's."""
    dtype, *others = {block.dtype for block in chunk.column_blocks}
    return _core.get_converted_dtype(chunk.column_blocks) if others else dtype


def _copy_rows(chunk: DenseTable, out: NDArray[Any], n_threads: int | None) -> None:
    blocks = chunk.column_blocks
    if out.dtype == _core.get_converted_dtype(blocks):
        _core.copy_row_major(blocks, out, make_resources(0, n_threads))
        return
    step = max(VALUES_PER_BLOCK // chunk.n_columns, _MIN_BLOCK_ROWS)  # Transposes in the CPU cache.
    for first in range(0, chunk.n_rows, step):
        part = slice(first, first + step)
        np.concatenate([block[part] for block in blocks], axis=1, out=out[part])
