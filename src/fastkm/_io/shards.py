"""Shards: the files and arrays whose rows are concatenated into a stream."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from io import BytesIO
from numbers import Integral
from pathlib import Path
from typing import Any, BinaryIO, Protocol, TypeAlias

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from .. import _core
from .._data.conversion import as_dense_table
from .._data.table import DenseTable
from .directories import find_data_files, is_collection
from .errors import prefix_errors
from .memory_map import iter_slices, release_pages

AnyPath: TypeAlias = str | os.PathLike[str]
_Header: TypeAlias = tuple[tuple[int, ...], bool, np.dtype[Any]]  # Shape, Fortran order, dtype.

_MIN_MAPPED_BYTES = 1 << 18  # Fewer are faster to read.
_MAX_READ_BYTES = 1 << 30
_SLICE_COPIES = 2  # The slice, and its conversion to NumPy.
_TILE_COPIES = 4  # The stored and the decoded values, and as much that malloc keeps for its thread.
_CONCURRENT_TILES = 10  # The number that Zarr decodes at once, by default.
_FILE_CHANGED = "the file has changed since it was opened"


class Shard(Protocol):
    n_rows: int
    is_decoded: bool  # Whether each read computes new arrays, which then stay valid.
    reader_bytes: int  # The reader's memory use that does not depend on the chunk size.
    row_bytes: int  # The reader's memory use for each row of a chunk.

    @property
    def is_mapped(self) -> bool:
        """Whether a chunk is a view of the stored rows, for which nothing is allocated."""
        return False

    def iter_chunks(self, chunk_rows: int) -> Iterator[DenseTable]:
        """Yield up to `chunk_rows` rows at a time. A chunk is valid until the next is read."""

    def read_schema(self) -> DenseTable:
        return next(self.iter_chunks(1)).subset([])


def find_files(paths: Sequence[AnyPath]) -> list[Path]:
    """Replace each directory and each glob pattern with its data files."""
    groups = (find_data_files(path) if is_collection(path) else [path] for path in map(Path, paths))
    return [file for group in groups for file in group]


def is_npy(path: AnyPath) -> bool:
    return os.path.splitext(path)[1].lower() == ".npy"


def get_file_version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def check_file_version(path: Path, expected: tuple[int, int]) -> None:
    if get_file_version(path) != expected:
        raise ValueError(_FILE_CHANGED)


def is_sliceable(X: Any) -> bool:
    """Whether `X` is an array of any library. The slices of a pandas object can be labels."""
    has_interface = all(hasattr(X, name) for name in ("shape", "dtype", "__getitem__"))
    return has_interface and not hasattr(type(X), "iloc")


class ArrayShard(Shard):
    is_decoded = False
    is_mapped = True
    reader_bytes = 0

    def __init__(
        self, array: NDArray[Any], columns: Sequence[Any] | None = None, name: str = "X"
    ) -> None:
        self._array, self._columns, self._name = array, columns, name
        self.n_rows = as_dense_table(array, name).n_rows
        self.row_bytes = max(array.nbytes // self.n_rows, abs(array.strides[0]))

    def iter_chunks(self, chunk_rows: int) -> Iterator[DenseTable]:
        for index, rows in enumerate(iter_slices(self._array, chunk_rows)):
            yield _select_columns(rows, self._columns, self._name, index * chunk_rows)


class SlicedShard(Shard):
    """The reader of an array that loads its slices on demand, such as an HDF5 or Zarr array."""

    is_decoded = True

    def __init__(self, array: Any, columns: Sequence[Any] | None, name: str) -> None:
        self._array, self._columns, self._name = array, columns, name
        shape, item_bytes = tuple(array.shape or ()), getattr(array.dtype, "itemsize", 8)
        if len(shape) != 2 or not all(isinstance(size, Integral) for size in shape):
            raise ValueError(f"{name} must be 2-D, with a known shape, but has shape {shape}")
        self.n_rows, self._n_columns = map(int, shape)
        self.row_bytes = _SLICE_COPIES * self._n_columns * item_bytes
        # The array is stored in tiles, which h5py and Zarr call chunks and decode only whole.
        tile = getattr(array, "chunks", None)
        has_tiles = isinstance(tile, tuple) and all(isinstance(size, Integral) for size in tile)
        self._tile_rows, tile_columns = map(int, array.chunks if has_tiles else (1, 1))
        decoded_columns = min(self._n_columns, _CONCURRENT_TILES * tile_columns)
        self.reader_bytes = _TILE_COPIES * self._tile_rows * decoded_columns * item_bytes

    def iter_chunks(self, chunk_rows: int) -> Iterator[DenseTable]:
        if chunk_rows > self._tile_rows:  # Decode each tile only once.
            chunk_rows -= chunk_rows % self._tile_rows
        for first_row in range(0, self.n_rows, chunk_rows):
            end_row = min(first_row + chunk_rows, self.n_rows)
            rows, expected = self._array[first_row:end_row], (end_row - first_row, self._n_columns)
            if (shape := tuple(np.shape(rows))) != expected:
                raise ValueError(
                    f"{self._name} has changed since it was opened: its rows {first_row}:{end_row} "
                    f"have shape {shape}, expected {expected}"
                )
            yield _select_columns(rows, self._columns, self._name, first_row)


class NpyShard(Shard):
    """The reader of .npy files. A 1-D array is one column."""

    is_decoded = False
    reader_bytes = 0

    def __init__(
        self, path: Path, columns: Sequence[Any] | None = None, is_streamed: bool = True
    ) -> None:
        self.path, self._columns, self._version = path, columns, get_file_version(path)
        self._is_streamed = is_streamed
        with prefix_errors(path), open(path, "rb") as file:
            try:
                shape, self._is_fortran, self._dtype = _read_header(file)
            except OSError:
                raise
            except Exception as error:  # Parsing the header, a Python literal, can raise any type.
                raise ValueError(f"not a readable .npy file: {error}") from None
            if self._dtype.kind not in "fiub":
                raise ValueError(f"not a .npy array of numbers: the dtype is {self._dtype}")
            if len(shape) not in (1, 2) or not all(type(n) is int and n >= 0 for n in shape):
                raise ValueError(f"the array must be 2-D (rows by columns), but has shape {shape}")
            self.n_rows, self.n_columns = (*shape, 1)[:2]
            self.row_bytes, self._offset = self.n_columns * self._dtype.itemsize, file.tell()
            if self._version[0] < self._offset + self.n_rows * self.row_bytes:
                raise ValueError(f"not a readable .npy file: the data of {shape=} is truncated")

    @property
    def is_mapped(self) -> bool:
        if self._is_streamed:
            # A memory map of part of a Fortran-order file would read ahead in every column.
            return not self._is_fortran and self.n_columns > 0
        return self.n_rows * self.row_bytes > _MAX_READ_BYTES  # It may not fit in memory.

    def check_unchanged(self) -> None:
        with prefix_errors(self.path):
            check_file_version(self.path, self._version)

    def iter_chunks(self, chunk_rows: int) -> Iterator[DenseTable]:
        is_large = min(chunk_rows, self.n_rows) * self.row_bytes >= _MIN_MAPPED_BYTES
        load_rows = self._map_rows if self.is_mapped and is_large else self._read_rows
        for first_row in range(0, self.n_rows, chunk_rows):
            with prefix_errors(self.path):
                rows = load_rows(first_row, min(chunk_rows, self.n_rows - first_row))
                check_file_version(self.path, self._version)
            yield _select_columns(rows, self._columns, str(self.path), first_row)
            release_pages(rows)
            self.check_unchanged()  # Mapped rows are read while the caller uses them.

    def read_schema(self) -> DenseTable:
        row = np.zeros((1, self.n_columns), self._dtype)
        return _select_columns(row, self._columns, str(self.path), 0).subset([])

    def _map_rows(self, first_row: int, n_rows: int) -> NDArray[Any]:
        offset, shape = self._offset + first_row * self.row_bytes, (n_rows, self.n_columns)
        order: Any = "F" if self._is_fortran else "C"
        try:  # NumPy would resolve a Path, which takes as long as the mapping.
            rows = np.memmap(str(self.path), self._dtype, "r", offset, shape, order)
        except ValueError:  # The file is shorter than its header declared.
            raise ValueError(_FILE_CHANGED) from None
        vars(rows)["guard"] = _core.MappingGuard(rows)  # It is released just before the map.
        return rows

    def _read_rows(self, first_row: int, n_rows: int) -> NDArray[Any]:
        rows = np.empty((n_rows, self.n_columns), self._dtype, "F" if self._is_fortran else "C")
        # The contiguous parts of `rows`, and the bytes that one row takes in each.
        parts = rows.T if self._is_fortran else [rows.reshape(-1)]
        stride = self._dtype.itemsize if self._is_fortran else self.row_bytes
        with open(self.path, "rb") as file:
            for index, part in enumerate(parts):
                file.seek(self._offset + (index * self.n_rows + first_row) * stride)
                if file.readinto(part.view(np.uint8).data) < part.nbytes:
                    raise ValueError(_FILE_CHANGED)
        return rows


def _read_header(file: BinaryIO) -> _Header:
    if npy.read_magic(file) != (1, 0):
        return npy.read_array_header_2_0(file)
    length = file.read(2)
    return _parse_header(length + file.read(int.from_bytes(length, "little")))


@lru_cache(maxsize=64)  # Parsing takes longer than reading a small file, and headers repeat.
def _parse_header(header: bytes) -> _Header:
    return npy.read_array_header_1_0(BytesIO(header))


def _select_columns(
    rows: Any, columns: Sequence[Any] | None, name: str, first_row: int
) -> DenseTable:
    table = as_dense_table(rows, name)
    if columns is None:
        return replace(table, first_row=first_row) if first_row else table
    for column in columns:
        if not isinstance(column, Integral) or not 0 <= int(column) < table.n_columns:
            raise ValueError(f"{name} has no column {column!r}: n_columns={table.n_columns}")
    blocks = [table.column_blocks[0][:, column, np.newaxis] for column in columns]
    return DenseTable(blocks, name=name, first_row=first_row)
