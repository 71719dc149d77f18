"""`scan`, which opens files and arrays as a stream."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from .._data.table import are_matched_by_position, make_schema
from .column_selection import check_complete_lists
from .directories import is_data_file
from .shards import (
    AnyPath,
    ArrayShard,
    NpyShard,
    Shard,
    SlicedShard,
    find_files,
    is_npy,
    is_sliceable,
)
from .stream import (
    DEFAULT_MEMORY_LIMIT,
    Stream,
    as_source_list,
    check_scratch,
    is_path,
    is_text_file,
    make_stream,
    parse_size,
)


def scan(
    source: Any,
    *,
    columns: Sequence[str] | Sequence[int] | None = None,
    memory_limit: float | str = DEFAULT_MEMORY_LIMIT,
    scratch: AnyPath | None = None,
) -> Stream:
    """Open files or arrays as a stream, to cluster data that does not fit in memory.

    Pass the result in place of `X` to `kmeans`, `KMeans`, `standardize`, `choose_k` or a model's
    `predict`. They then read the rows in chunks. These functions also accept a path directly, so
    you need `scan` only to select columns, to set the memory limit, or to stream an array.

    Parameters
    ----------
    source : path or array, or a list of them
        The data. A path can be a .npy or Parquet file, a directory of such files, or a glob pattern
        such as ``"shards/**/*.parquet"``. An array can be any 2-D object that has `shape` and
        `dtype` and supports slicing, such as a memory map, an h5py dataset or a Zarr array. The
        rows of several files or arrays are concatenated in order. A directory or a pattern is read
        in natural order, with part2 before part10, which differs from pandas and Polars.
    columns : list of str or list of int, optional
        The columns to read: their names for Parquet files, or their indices for .npy files and
        arrays. By default, all columns except a stored pandas index are read. To fit Parquet files
        that also have columns of text, identifiers, dates or cluster labels, or that have both list
        and scalar columns, you must name the features. For prediction that is not necessary,
        because a model selects the columns that it was fitted on.
    memory_limit : int or str, default="1GiB"
        The most memory to use, as a number of bytes or a size such as "4GB" or "512MiB". It does
        not include the memory of Python and its libraries, and it has no effect on results.
    scratch : path, optional
        The directory for temporary files. A fit writes its decoded rows, labels and distance bounds
        there if they exceed `memory_limit`. By default, the system's temporary directory is used.

    Returns
    -------
    Stream
        The opened data. So far, only the metadata and the first rows of each file have been read.

    Examples
    --------
    >>> import fastkm
    >>> rows = scan("events/", columns=["x", "y"], memory_limit="4GB")  # doctest: +SKIP
    >>> result = fastkm.kmeans(rows, 100)  # doctest: +SKIP
    """
    if columns is not None and (isinstance(columns, str) or len(columns) == 0):
        raise ValueError(f"columns must be a non-empty list, got {columns!r}")
    scanner = Scanner(source, memory_limit, scratch)
    if not scanner.has_column_names:
        return scanner.open_stream(columns)
    try:
        stream = scanner.open_stream(columns)
    except ValueError as error:
        if columns is not None:
            raise
        stream = scanner.make_unreadable_stream(str(error))
    scanned = None if columns is None else stream
    return replace(stream, select_columns=partial(scanner.select_model_columns, scanned=scanned))


class Scanner:
    """The files and arrays of a source, which can be opened with any selection of columns."""

    def __init__(
        self,
        source: Any,
        memory_limit: float | str = DEFAULT_MEMORY_LIMIT,
        scratch: AnyPath | None = None,
    ) -> None:
        self._memory_limit, self._scratch = parse_size(memory_limit), check_scratch(scratch)
        sources = as_source_list(source)
        self._roots = tuple(map(Path, filter(is_path, sources)))
        self._items: list[tuple[str, Any]] = []  # Each file and array, with its name in errors.
        for index, item in enumerate(sources):
            if is_path(item):
                self._items += [(str(path), path) for path in find_files([item])]
            elif is_sliceable(item):
                self._items.append((f"X[{index}]" if sources is source else "X", item))
            else:
                raise ValueError(
                    "source must be a path, an array with shape, dtype and slicing, or a list of "
                    f"these, got {type(item).__name__}"
                )
        self._parquet_files = []
        if paths := [item for _, item in self._items if _is_parquet(item)]:
            _reject_text_files(paths)
            from .parquet import ParquetFile

            self._parquet_files = [file for file in map(ParquetFile, paths) if file.n_rows > 0]
        self.has_column_names = bool(self._parquet_files) and _is_parquet(self._items[0][1])

    def open_stream(
        self, columns: Sequence[Any] | None = None, defers_check: bool = False
    ) -> Stream:
        """With `defers_check`, a default column that is not a feature fails the first pass."""
        stream = make_stream(
            self._open_shards(columns, defers_check), self._memory_limit, self._scratch
        )
        if columns is not None and stream.columns is not None:
            check_complete_lists(columns, stream.columns)
        return replace(stream, roots=self._roots)

    def make_unreadable_stream(self, error: str) -> Stream:
        """Defer the error of the default columns, because a model can still select its own."""

        def raise_error() -> NoReturn:
            raise ValueError(error)

        n_rows, limit = sum(file.n_rows for file in self._parquet_files), self._memory_limit
        schema = make_schema(0, None)
        return Stream(
            n_rows, limit, raise_error, schema, limit, self._scratch, self._roots, error=error
        )

    def select_model_columns(self, names: Sequence[str], scanned: Stream | None = None) -> Stream:
        """Open a model's columns. `scanned`, if given, has the only columns that it may select."""
        if self.has_column_names:
            file = self._parquet_files[0]
            available = [name for name in file.schema.names if name not in file.index_columns]
            if scanned is not None and scanned.columns is not None:
                available = list(scanned.columns)
            if not are_matched_by_position(names, available):
                if scanned is not None:
                    _check_required_columns(names, set(available))
                return self.open_stream(names)
        return scanned or self.open_stream()

    def _open_shards(self, columns: Sequence[Any] | None, defers_check: bool) -> Iterator[Shard]:
        parquet_shards = {}
        if self._parquet_files:
            from .parquet_columns import open_parquet_shards

            parquet_shards = open_parquet_shards(self._parquet_files, columns, defers_check)
        for name, item in self._items:
            if isinstance(item, np.ndarray):
                if item.shape[:1] != (0,) or len(self._items) == 1:
                    yield ArrayShard(item, columns, name)
            elif not isinstance(item, Path):
                yield SlicedShard(item, columns, name)
            elif is_npy(item):
                yield NpyShard(item, columns)
            elif item in parquet_shards:
                yield parquet_shards[item]


def _check_required_columns(names: Sequence[str], available: set[str]) -> None:
    if missing := [name for name in names if name not in available]:
        raise ValueError(f"the scanned columns lack {missing[0]!r}, which the model requires")


def _reject_text_files(paths: Sequence[Path]) -> None:
    for path in paths:
        if is_text_file(path) and not is_data_file(path):
            raise ValueError(
                f"{path} is not a .npy or Parquet file. To cluster a CSV or Excel file, pass it to "
                "fastkm.segment, or load it as a data frame with fastkm.read_table"
            )


def _is_parquet(item: Any) -> bool:
    return isinstance(item, Path) and not is_npy(item)
