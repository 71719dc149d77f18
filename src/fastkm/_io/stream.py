"""Streams: rows that are read from disk in chunks, within a memory limit."""

import os
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from .._data.scaling import Scaling
from .._data.table import DenseTable, Labels, merge_schemas
from .._runtime.config import resolve_n_threads
from .._runtime.prefetch import prefetch_items
from .._utils.option_names import select_text
from .._utils.validation import check_count
from .shard_reader import ROW_OVERHEAD_BYTES, ShardReader
from .shards import AnyPath, Shard

DEFAULT_MEMORY_LIMIT = "1GiB"
_MIN_AVAILABLE_BYTES = 64 << 20
_MIN_AVAILABLE_ROWS = 128
_BUDGET_DIVISOR = 8  # A chunk, the labels or the decoder's threads may take 1/8 of the bytes.
_MAX_CHUNK_BYTES = 128 << 20
_MIN_PREFETCHED_VALUES = 1 << 16  # Fewer take less time to decode than a thread takes to start.
_DECODER_THREAD_BYTES = 8 << 20  # What Arrow's allocator retains for each thread.
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".xlsx")


@dataclass(frozen=True)
class Stream:
    """A data set that is read from disk in chunks of rows. Call `scan` to create one.

    Attributes
    ----------
    shape : tuple of int
        ``(n_samples, n_features)``.
    n_rows : int
        The number of rows in all the files.
    columns : tuple or None
        The column names, if the files have any.
    memory_limit : int
        The memory limit, in bytes.
    available_bytes : int
        The part of `memory_limit` that remains after the buffers of the file reader.
    scratch : path or None
        The directory for temporary files, or None for the system's temporary directory.
    roots : tuple of Path
        The files, directories and patterns that were passed to `scan`.
    error : str or None
        If the files have columns that are not features and `scan` was called without `columns`, the
        message of the error that a fit raises. A fitted model can still label such a stream.
    iter_chunks, schema, is_decoded, select_columns : object
        For internal use.

    Examples
    --------
    >>> import fastkm
    >>> stream = fastkm.scan(np.zeros((1000, 3)), memory_limit="128MiB")
    >>> stream.shape, stream.columns, stream.memory_limit
    ((1000, 3), None, 134217728)
    """

    input_kind: ClassVar[str] = "streamed"

    n_rows: int
    memory_limit: int
    iter_chunks: Callable[[], Iterator[DenseTable]] = field(repr=False)  # Starts a pass.
    schema: DenseTable = field(repr=False)  # It has no rows, only the columns and the dtype.
    available_bytes: int = field(repr=False)
    scratch: AnyPath | None = field(repr=False)
    roots: tuple[Path, ...] = field(default=(), repr=False)
    # Whether each pass decodes or copies the rows, so that a fit caches them.
    is_decoded: bool = field(default=False, repr=False)
    # Takes a model's column names, and returns a stream of those columns of the same files.
    select_columns: "Callable[[Sequence[str]], Stream] | None" = field(default=None, repr=False)
    error: str | None = field(default=None, repr=False)

    @property
    def shape(self) -> tuple[int, int]:
        self.check_readable()
        return self.n_rows, self.schema.n_columns

    @property
    def columns(self) -> tuple[Any, ...] | None:
        self.check_readable()
        return self.schema.columns

    def check_readable(self) -> None:
        if self.error is not None:
            raise ValueError(self.error)

    def prefetch_chunks(self, n_threads: int | None) -> Generator[DenseTable, None, None]:
        """Start a pass in which the next chunk is decoded while the caller uses the current one."""
        is_large = self.n_rows * self.schema.n_columns >= _MIN_PREFETCHED_VALUES
        if not (self.is_decoded and is_large):
            return prefetch_items(self.iter_chunks(), 1)
        max_threads = max(self.available_bytes // _BUDGET_DIVISOR // _DECODER_THREAD_BYTES, 2)
        return prefetch_items(self.iter_chunks(), min(resolve_n_threads(n_threads), max_threads))

    def concatenate_labels(self, parts: Iterable[Labels]) -> Labels:
        return self.concatenate_arrays(zip(parts), np.int32().itemsize)[0]

    def concatenate_arrays(
        self, parts: Iterable[Sequence[NDArray[Any]]], row_bytes: int
    ) -> list[NDArray[Any]]:
        """Concatenate the first arrays of all parts, the second arrays, and so on.

        If the results are large, at `row_bytes` in total per row, they are memory-mapped files.
        """
        if row_bytes * self.n_rows <= self.available_bytes // _BUDGET_DIVISOR:
            return [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]
        with ExitStack() as stack:
            files: list[IO[bytes]] = []
            for arrays in parts:
                if not files:
                    files = [stack.enter_context(TemporaryFile(dir=self.scratch)) for _ in arrays]
                for file, array in zip(files, arrays, strict=True):
                    file.write(array.data)
                    file.flush()
            return [
                np.memmap(file, array.dtype, "r+").reshape(-1, *array.shape[1:])
                for file, array in zip(files, arrays, strict=True)
            ]


def make_stream(
    shards: Iterable[Shard], memory_limit: float | str, scratch: AnyPath | None
) -> Stream:
    limit, scratch = parse_size(memory_limit), check_scratch(scratch)
    shards = [shard for shard in shards if shard.n_rows > 0]
    if not shards:
        raise ValueError("the files have no rows")
    schemas = [shard.read_schema() for shard in shards]
    schema = replace(merge_schemas(schemas), scaling=_get_common_scaling(schemas))

    float64_bytes = np.float64().itemsize * schema.n_columns
    row_bytes = max(float64_bytes, *(shard.row_bytes for shard in shards)) + ROW_OVERHEAD_BYTES
    reader_bytes = max(shard.reader_bytes for shard in shards)
    required_bytes = reader_bytes + max(_MIN_AVAILABLE_BYTES, _MIN_AVAILABLE_ROWS * row_bytes)
    check_memory_limit(limit, required_bytes, "to read these rows")
    available_bytes = limit - reader_bytes
    chunk_rows = max(min(available_bytes // _BUDGET_DIVISOR, _MAX_CHUNK_BYTES) // row_bytes, 1)

    reader = ShardReader(shards, schema, chunk_rows)
    is_decoded = all(shard.is_decoded or reader.is_merged(shard) for shard in shards)
    return Stream(
        reader.n_rows, limit, reader, schema, available_bytes, scratch, is_decoded=is_decoded
    )


def _get_common_scaling(schemas: Sequence[DenseTable]) -> Scaling | None:
    first = schemas[0].scaling
    for schema in schemas:
        scaling = schema.scaling
        if scaling is not first and not (scaling and first and scaling.is_equivalent(first)):
            raise ValueError(f"{schemas[0].name} and {schema.name} were standardized differently")
    return first


def is_on_disk(X: Any) -> bool:
    if type(X) is np.ndarray:
        return False
    return isinstance(X, Stream) or all(map(is_path, as_source_list(X)))


def is_path(source: Any) -> bool:
    return isinstance(source, (str, os.PathLike))


def is_text_file(source: Any) -> bool:
    """Test for the path of delimited text or of a workbook, which cannot be streamed."""
    return is_path(source) and os.fspath(source).lower().endswith(_TEXT_SUFFIXES)


def as_source_list(source: Any) -> Sequence[Any]:
    return source if isinstance(source, (list, tuple)) and source else [source]


def parse_size(size: float | str) -> int:
    if isinstance(size, float) and size.is_integer():
        size = int(size)
    if not isinstance(size, str):
        return check_count("memory_limit", size, maximum=2**63 - 1)
    match = re.fullmatch(r"\s*([0-9]+\.?[0-9]*)\s*(?:([kmgt])(i?))?b?\s*", size.lower())
    if match is None:
        raise ValueError(f"memory_limit must be a size such as '4GB' or '512MiB', got {size!r}")
    power = " kmgt".index(match[2] or " ")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)


def check_scratch(scratch: AnyPath | None) -> AnyPath | None:
    if scratch is not None and not os.path.isdir(scratch):
        option = select_text(command_line="--scratch", python="scratch")
        raise ValueError(f"{option} must be a directory, got {str(scratch)!r}")
    return scratch


def check_memory_limit(limit: int, required_bytes: int, purpose: str) -> None:
    if limit < required_bytes:
        actual, required = f"{limit / 2**20:,.0f} MiB", f"{-(-required_bytes // 2**20):,} MiB"
        option = select_text(command_line="--memory-limit", python="memory_limit")
        raise ValueError(f"{option} is {actual}, but must be at least {required} {purpose}")
