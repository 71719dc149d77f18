"""The options and the result of reading a table, in any format, in memory or streamed."""

import codecs
import io
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import add, methodcaller
from pathlib import Path
from typing import IO, Any, Protocol

from .._data.table import DenseTable, NanPolicy
from .._encoding import Levels
from .._io.column_selection import ColumnSelection
from .._io.errors import prefix_errors
from .._io.shards import AnyPath, Shard, check_file_version
from .._io.stream import DEFAULT_MEMORY_LIMIT, Stream, make_stream
from .._utils.validation import check_count
from .chunks import Chunk, FileRows, exclude_rows, exclude_zero_rows
from .total_rows import TotalRowDetector

MAX_BYTES = 4 << 30  # Of text, or of a decompressed workbook.
MAX_VALUES = 500_000_000
MAX_COLUMNS = 20_000
MAX_WHOLE_TEXT_BYTES = 64 << 20  # Larger text is parsed in blocks.


@dataclass(frozen=True)
class ReadOptions:
    """How files are read. The first five options override what is inferred from the file."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_row: int | None = None  # 1-based, or 0 for no header.
    sheet: str | None = None
    is_streamed: bool = False
    memory_limit: int | str = DEFAULT_MEMORY_LIMIT
    scratch: AnyPath | None = None
    # Each column's decimal separator according to a model. `decimal` takes precedence.
    column_decimals: Mapping[str, str] = field(default_factory=dict)
    keep: Sequence[str] | None = None  # The columns of the raw chunks. By default, all.
    nan_policy: NanPolicy = "raise"  # "omit" keeps the rows that have any value.
    copies_frame: bool = True  # False if nothing reads the rows after the caller can change them.
    needs_text: bool = False  # True if a writer will copy the text, which is then split only once.

    def resolve_kept_columns(self, available: Sequence[str]) -> list[str] | None:
        if self.keep is None:
            return None
        try:
            return ColumnSelection(self.keep).resolve(available)
        except ValueError as error:
            raise ValueError(f"--keep: {error}") from None


def check_delimiter(text: str) -> str:
    delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(delimiter.encode()) != 1 or delimiter in '"\r\n' or delimiter.isalnum():
        raise ValueError(f"delimiter must be one punctuation mark, tab or space; got {text!r}")
    return delimiter


def check_encoding(text: str) -> str:
    try:
        "".encode(text)  # Rejects the codecs that are not for text, such as base64.
    except LookupError:
        raise ValueError(f"unknown encoding {text!r}") from None
    return codecs.lookup(text).name


def check_read_options(options: ReadOptions) -> ReadOptions:
    """Return the options with the canonical delimiter and encoding, or raise a ValueError."""
    if options.decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', got {options.decimal!r}")
    if options.header_row is not None:
        check_count("header_row", options.header_row, minimum=0)
    delimiter, encoding = options.delimiter, options.encoding
    return replace(
        options,
        delimiter=None if delimiter is None else check_delimiter(delimiter),
        encoding=None if encoding is None else check_encoding(encoding),
    )


@dataclass(frozen=True)
class InputFiles:
    name: str  # For summaries and error messages.
    roots: Sequence[str]  # The files and directories that the user named.
    paths: Sequence[Path]  # The files in `roots`.
    content: bytes = field(default=b"", repr=False)  # Set if format detection read the file.
    version: tuple[int, int] | None = None  # Set instead for large text, which stays on disk.

    @property
    def is_large_text(self) -> bool:
        return self.version is not None or len(self.content) > MAX_WHOLE_TEXT_BYTES

    def open(self) -> IO[bytes]:
        return io.BytesIO(self.content) if self.version is None else self.paths[0].open("rb")

    def check_unchanged(self) -> None:
        if self.version is not None:
            with prefix_errors(self.name):
                check_file_version(self.paths[0], self.version)


@dataclass(frozen=True)
class InputTable:
    """The selected columns of the input, as chunks. A table in memory is one chunk."""

    name: str
    columns: tuple[str, ...]
    iter_chunks: Callable[[], Iterator[Chunk]]
    iter_raw_chunks: Callable[[], Iterator[Any]]  # All rows, as RawTables or Arrow tables.
    stream: Stream | None = None  # The FileRows before any are excluded. None if in memory.
    is_array: bool = False
    column_notes: Sequence[str] = ()  # On the excluded columns.
    row_notes: Sequence[str] = ()
    # For the features parsed from text, the separator that the file proved or the user gave.
    decimal_separators: Mapping[str, str] = field(default_factory=dict)
    is_embedding: bool = False  # Whether all the features come from one list column.
    # Raises if the chunk in memory is a map of a file that has changed.
    check_unchanged: Callable[[], None] = lambda: None
    # The categorical columns. A stream's lists grow as it is read.
    levels: Levels = field(default_factory=dict)
    raw_columns: Sequence[str] = ()  # The names in the raw chunks of a table in memory.
    paths: Sequence[Path] = ()
    loaded: Any = None  # A RawTable of all the rows of text, in which some columns may be floats.

    @property
    def n_input_rows(self) -> int:
        return self.stream.n_rows if self.stream else next(self.iter_chunks()).n_input_rows

    @property
    def rows(self) -> FileRows:
        """The included rows of a table in memory."""
        (chunk,) = self.iter_chunks()
        return chunk.rows

    def map_chunks(self, function: Callable[[Chunk], Chunk]) -> "InputTable":
        """Apply `function` to each chunk: once in memory, or in every pass over a stream."""

        def iter_chunks() -> Iterator[Chunk]:
            return map(function, self.iter_chunks())

        return replace(self, iter_chunks=iter_chunks if self.stream else [*iter_chunks()].__iter__)

    def map_rows(self, function: Callable[[FileRows], FileRows]) -> "InputTable":
        """Apply a function that converts each row independently of the others."""
        apply = function if self.stream else methodcaller("apply", function)
        return self.map_chunks(lambda chunk: replace(chunk, rows=apply(chunk.rows)))

    def exclude_zero_rows(self) -> "InputTable":
        """With a category, no row is all zeros once it is encoded."""
        return self if self.levels else self.map_chunks(exclude_zero_rows)


class Source(Protocol):
    """Opened files, as the reader of each format returns them."""

    column_names: list[str]

    def select_columns(self, names: list[str], selection: ColumnSelection) -> InputTable:
        """Convert the columns to numbers or codes. `selection` may exclude text and identifiers."""


def check_size(n_rows: int, n_columns: int, max_values: int = MAX_VALUES) -> None:
    if n_columns > MAX_COLUMNS or n_rows * n_columns > max_values:
        raise ValueError(
            f"the table has {n_rows:,} rows and {n_columns:,} columns, which exceeds the limit of "
            f"{MAX_COLUMNS:,} columns or {max_values:,} values: save it as .npy, which has no limit"
        )


def read_shards(
    name: str,
    shards: Sequence[Shard],
    options: ReadOptions,
    iter_raw_chunks: Callable[[int | None], Iterator[Any]],
    array_columns: Sequence[str] = (),
    detector: TotalRowDetector | None = None,
    categories: Collection[str] = (),
) -> InputTable:
    """Stream the shards, or load the only one. `iter_raw_chunks` takes the available bytes."""

    def to_file_rows(table: DenseTable) -> FileRows:
        # The rows of an array are numbered from 0, and those of a table from 1.
        first_row_number = 0 if array_columns else 1
        return FileRows(
            table.column_blocks,
            partial(add, table.first_row + first_row_number),
            first_row_number=first_row_number,
            columns=table.columns or tuple(array_columns),
            name=table.name,
            parts=table.parts,
        )

    if not options.is_streamed:
        rows = replace(to_file_rows(next(shards[0].iter_chunks(shards[0].n_rows))), name=name)
        chunks = list(exclude_rows([rows], detector, options.nan_policy, categories))
        return InputTable(name, rows.columns, chunks.__iter__, partial(iter_raw_chunks, None))

    stream = make_stream(shards, options.memory_limit, options.scratch)
    schema = to_file_rows(stream.schema)

    def iter_rows() -> Iterator[FileRows]:
        return map(to_file_rows, stream.iter_chunks())

    def iter_chunks() -> Iterator[Chunk]:
        with prefix_errors(name):
            yield from exclude_rows(iter_rows(), detector, options.nan_policy, categories)

    return InputTable(
        name,
        schema.columns,
        iter_chunks,
        partial(iter_raw_chunks, stream.available_bytes),
        replace(stream, iter_chunks=iter_rows, schema=schema),
    )
