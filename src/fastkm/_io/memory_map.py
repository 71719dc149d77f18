"""madvise hints for memory-mapped arrays."""

import mmap
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.table import Table

_RANDOM_READ_COST = 4  # Per byte, relative to a sequential read.


def iter_slices(array: NDArray[Any], n_rows: int) -> Iterator[NDArray[Any]]:
    """Yield views of `n_rows` rows, and release a memory map's pages after each view."""
    for first in range(0, array.shape[0], n_rows):
        try:
            yield array[first : first + n_rows]
        finally:
            release_pages(array)


def release_pages(array: NDArray[Any] | None) -> None:
    _call_madvise(array, "MADV_DONTNEED")
    _call_madvise(array, "MADV_NORMAL")


def advise_random_access(table: Table, n_rows: int) -> bool:
    """Disable read-ahead if that is faster for `n_rows` random rows. Return whether it did."""
    block = table.matrix[0]
    cost = n_rows * max(block.strides[0], mmap.PAGESIZE // 2) * _RANDOM_READ_COST
    return cost < block.nbytes and block.flags.c_contiguous and _call_madvise(block, "MADV_RANDOM")


def _call_madvise(array: Any, advice: str) -> bool:
    while isinstance(array, np.ndarray):
        # A copy-on-write map would lose its changes along with its pages.
        is_shared = isinstance(array, np.memmap) and array.mode != "c"
        if is_shared and isinstance(array.base, mmap.mmap) and hasattr(mmap, advice):
            array.base.madvise(getattr(mmap, advice))
            return True
        array = array.base
    return False
