"""Temporary files for rows that would take too much memory."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from tempfile import TemporaryFile, gettempdir
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from .shards import AnyPath

_DISK_DIVISOR = 2  # A file may take half of the free space, which other temporary files use too.
_MAX_RESIDENT_BYTES = 256 << 20


def open_scratch_file(n_bytes: int, directory: AnyPath | None = None) -> IO[bytes] | None:
    """Return an unbuffered file, or None if there is no space for it."""
    with suppress(OSError):
        if n_bytes <= shutil.disk_usage(directory or gettempdir()).free // _DISK_DIVISOR:
            return TemporaryFile(buffering=0, dir=directory)
    return None


def write_array(file: IO[bytes], array: NDArray[Any]) -> None:
    remaining = array.reshape(-1).view(np.uint8).data
    while remaining:
        remaining = remaining[file.write(remaining) :]


def is_spilled(array: NDArray[Any]) -> bool:
    """Test for a memory map of the size that `concatenate_rows` stores in a file."""
    return isinstance(array, np.memmap) and array.nbytes > _MAX_RESIDENT_BYTES


def concatenate_rows(blocks: Iterable[NDArray[Any]], n_rows: int) -> NDArray[Any]:
    """Concatenate one or more blocks. A large result is a read-only map of a temporary file.

    `release_pages` frees the memory of such a map while its rows are not in use.
    """
    first = next(blocks := iter(blocks))
    if len(first) == n_rows:
        return first
    shape, blocks = (n_rows, first.shape[1]), chain([first], blocks)
    n_bytes = n_rows * first.shape[1] * first.itemsize
    if n_bytes > _MAX_RESIDENT_BYTES and (file := open_scratch_file(n_bytes)) is not None:
        with file:
            for block in blocks:
                write_array(file, block)
            return np.memmap(file, first.dtype, "r", 0, shape)
    rows, start = np.empty(shape, first.dtype), 0
    for block in blocks:
        rows[start : start + len(block)] = block
        start += len(block)
    return rows
