"""The entry point for reading: detects the format, opens the files and selects the columns."""

import gzip
import io
import os
import sys
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from .._data.frames import as_frame
from .._io.column_selection import ColumnSelection
from .._io.directories import is_collection
from .._io.errors import prefix_errors
from .._io.patterns import is_pattern, split_pattern
from .._io.shards import find_files, get_file_version, is_npy
from .._io.stream import Stream, as_source_list, is_path, is_text_file
from .._utils.option_names import format_option
from .._utils.text import format_count
from .arrays import ArraySource
from .formats import FORMATS, detect_format, import_function
from .input_table import (
    MAX_BYTES,
    MAX_WHOLE_TEXT_BYTES,
    InputFiles,
    InputTable,
    ReadOptions,
    Source,
)

STANDARD_INPUT = "-"

_GZIP_SIGNATURE = b"\x1f\x8b"
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_READ_BYTES = 1 << 24


def read_input(source: Any, selection: ColumnSelection, options: ReadOptions) -> InputTable:
    """Read a path, a list of paths, a data frame or an array."""
    if all(map(is_path, items := as_source_list(source))):
        return read_files([*map(os.fspath, items)], selection, options)
    if isinstance(source, Stream):
        raise ValueError("the table must be a path or a data frame, not the result of scan")
    if hasattr(type(source), "to_frame") and len(source.shape) == 1:  # A series is one column.
        source = source.to_frame()
    if (frame := source if isinstance(source, Mapping) else as_frame(source)) is not None:
        return _read_frame(frame, "data frame", selection, options)
    with prefix_errors("array"):
        array = ArraySource("array", source, replace(options, is_streamed=False))
        return _select_columns(array, selection.adapt_to_array())


def requires_streaming(source: Any) -> bool:
    """Test for several paths, a directory or a glob pattern."""
    items = as_source_list(source)
    return all(map(is_path, items)) and (len(items) > 1 or is_collection(Path(items[0])))


def _read_frame(
    frame: Any, name: str, selection: ColumnSelection, options: ReadOptions
) -> InputTable:
    from .frame import FrameFile
    from .parquet import ParquetSource

    options = replace(options, is_streamed=False)
    with prefix_errors(name):
        source = ParquetSource(name, [], [FrameFile(frame, name, options.copies_frame)], options)
        return _select_columns(source, selection)


def read_files(
    roots: Sequence[str], selection: ColumnSelection, options: ReadOptions
) -> InputTable:
    """Read one file or standard input into memory, or stream files and directories."""
    name = "standard input" if roots[0] == STANDARD_INPUT else Path(roots[0]).name or roots[0]
    if len(roots) > 1:
        name += f" and {format_count(len(roots) - 1, 'more file')}"
    paths = _find_streamed_files(roots) if options.is_streamed else [Path(roots[0])]
    if options.is_streamed:  # The key=value directories below these become columns.
        roots = [str(split_pattern(Path(root))[0]) for root in roots]
    if is_npy(paths[0]):
        selection = selection.adapt_to_array()
    with prefix_errors(name):
        source, key = _open_source(InputFiles(name, roots, paths), options)
        if match_names := getattr(source, "match_names", None):  # Only text normalizes names.
            match_names(selection.columns or ())
        table = _select_columns(source, selection)
    notes = [*table.row_notes]
    if options.sheet is not None and key != ".xlsx":
        notes.append(f"Ignored {format_option('sheet')}, because {name} is not an Excel workbook.")
    return replace(table, paths=paths, row_notes=notes)


def _select_columns(source: Source, selection: ColumnSelection) -> InputTable:
    selection = selection.adapt_to_table(source.column_names)
    return source.select_columns(selection.resolve(source.column_names), selection)


def _find_streamed_files(roots: Sequence[str]) -> list[Path]:
    for root in roots:
        if root == STANDARD_INPUT:
            raise ValueError("standard input cannot be streamed, because a fit reads rows again")
        if is_text_file(root):
            raise ValueError(f"{root}: only .npy and Parquet files can be streamed or concatenated")
    paths = find_files(roots)
    if others := [path for path in paths if is_npy(path) != is_npy(paths[0])]:
        raise ValueError(f"{paths[0]} and {others[0]} must both be .npy or both be Parquet")
    return paths


def _open_source(files: InputFiles, options: ReadOptions) -> tuple[Source, str]:
    """Return the opened files, and the key of their format in `FORMATS`."""
    path, is_piped = files.paths[0], files.roots[0] == STANDARD_INPUT
    if path.is_dir() and not is_piped:
        raise ValueError("the path is a directory, which only fit and predict read")
    if is_pattern(path):
        raise ValueError("there is no such file, and only fit and predict take glob patterns")
    if is_npy(path):
        key = ".npy"
    elif options.is_streamed or (not is_piped and _is_parquet_file(path)):
        key = ".parquet"
    elif not is_piped and _is_large_text_file(path):
        key, files = ".csv", replace(files, version=get_file_version(path))
    else:
        files = replace(files, content=_decompress(_read_content(path, is_piped)))
        if files.content.startswith(_OLE_SIGNATURE):
            raise ValueError("the workbook is old or password-protected: save it as xlsx or CSV")
        if (key := detect_format(files.content)) == ".npy":
            raise ValueError("a NumPy array must be an uncompressed file whose name ends in .npy")
    source: Source = import_function(FORMATS[key].reader)(files, options)
    return source, key


def _is_parquet_file(path: Path) -> bool:
    if not path.is_file():  # A named pipe can be read only once.
        return False
    with path.open("rb") as file:
        is_parquet = detect_format(file.peek()) == ".parquet"
    _check_byte_count(0 if is_parquet else path.stat().st_size)
    return is_parquet


def _is_large_text_file(path: Path) -> bool:
    if not path.is_file() or path.stat().st_size <= MAX_WHOLE_TEXT_BYTES:
        return False
    with path.open("rb") as file:
        head = file.peek()
    return detect_format(head) == ".csv" and not head.startswith((_GZIP_SIGNATURE, _OLE_SIGNATURE))


def _check_byte_count(n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise ValueError(f"the file exceeds the limit of {MAX_BYTES >> 30} GiB: use Parquet")


def _read_content(path: Path, is_piped: bool) -> bytes:
    if not is_piped and path.is_file():  # `_is_parquet_file` has checked its size.
        return path.read_bytes()
    with sys.stdin.buffer if is_piped else path.open("rb") as file:
        return _read_limited(file)


def _read_limited(file: IO[bytes] | gzip.GzipFile) -> bytes:
    content = io.BytesIO()
    while block := file.read(_READ_BYTES):
        content.write(block)
        _check_byte_count(content.tell())
    return content.getvalue()


def _decompress(content: bytes) -> bytes:
    if not content.startswith(_GZIP_SIGNATURE):
        return content
    try:
        return _read_limited(gzip.GzipFile(fileobj=io.BytesIO(content)))
    except (EOFError, OSError, zlib.error) as error:
        raise ValueError(f"the compressed data is corrupt: {error}") from None
