""".npy files: rows as input, and labels and distances as output."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from .._data.conversion import as_dense_table
from .._io.column_selection import ColumnSelection
from .._io.shards import ArrayShard, NpyShard
from .._utils.text import make_default_column_names
from .added_columns import AddedColumns
from .input_table import InputFiles, InputTable, ReadOptions, read_shards

_BYTES_PER_WRITE = 4 << 20


class NpySource:
    def __init__(self, files: InputFiles, options: ReadOptions) -> None:
        self._files, self._options = files, options
        shards = (NpyShard(path, None, options.is_streamed) for path in files.paths)
        self._shards = [shard for shard in shards if shard.n_rows > 0]
        if not self._shards:
            raise ValueError("the array has no rows")
        self.column_names = make_default_column_names(self._shards[0].n_columns)
        self._kept_columns = options.resolve_kept_columns(self.column_names)
        next(self._shards[0].iter_chunks(1))  # Rejects an array with no columns.

    def select_columns(self, names: list[str], selection: ColumnSelection) -> InputTable:
        indices = None if names == self.column_names else [int(name[1:]) for name in names]
        shards = [
            NpyShard(shard.path, indices, self._options.is_streamed) for shard in self._shards
        ]
        table = read_shards(self._files.name, shards, self._options, self._iter_raw_chunks, names)
        if shards[0].is_mapped:
            table = replace(table, check_unchanged=shards[0].check_unchanged)
        return replace(table, is_array=True, raw_columns=self._kept_columns or self.column_names)

    def _iter_raw_chunks(self, available_bytes: int | None) -> Iterator[Any]:
        from .arrow_rows import ArrayFile, iter_arrow_tables

        files = [ArrayFile(shard, shard.path, self.column_names) for shard in self._shards]
        yield from iter_arrow_tables(files, self._files.roots, self._kept_columns, available_bytes)


class ArraySource:
    """An array in memory."""

    def __init__(self, name: str, array: Any, options: ReadOptions) -> None:
        table = as_dense_table(array, name)
        if table.scaling is not None:  # The model and the profile would not be in original units.
            raise ValueError("the rows are the result of standardize: pass the original rows")
        self._name, self._array, self._options = name, table.to_floats(), options
        self.column_names = make_default_column_names(table.n_columns)

    def select_columns(self, names: list[str], selection: ColumnSelection) -> InputTable:
        indices = None if names == self.column_names else [int(name[1:]) for name in names]
        shards = [ArrayShard(np.asarray(self._array), indices, self._name)]
        table = read_shards(self._name, shards, self._options, self._iter_raw_chunks, names)
        return replace(table, is_array=True)

    def _iter_raw_chunks(self, available_bytes: int | None) -> Iterator[Any]:
        from .arrow_rows import ArrayFile, iter_arrow_tables

        file = ArrayFile(ArrayShard(np.asarray(self._array)), Path(), self.column_names)
        yield from iter_arrow_tables([file], [], None, available_bytes)


def write_npy(file: IO[bytes], raw_chunks: Iterable[Any], added_columns: AddedColumns) -> None:
    """Write only the added columns, as a structured array if there are several."""
    arrays, n_rows = added_columns.arrays, len(added_columns.cluster)
    dtype = np.dtype([(name, array.dtype, array.shape[1:]) for name, array in arrays.items()])
    header = {"descr": npy.dtype_to_descr(dtype if len(arrays) > 1 else dtype[0])}
    npy.write_array_header_1_0(file, header | {"fortran_order": False, "shape": (n_rows,)})
    batch_rows = max(_BYTES_PER_WRITE // dtype.itemsize, 1)
    for first_row in range(0, n_rows, batch_rows):
        parts = added_columns.copy_rows(first_row, batch_rows).arrays
        file.write(np.rec.fromarrays(list(parts.values()), dtype).data)
