"""Concatenation of small chunks, because the core prepares the centers again for each chunk."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from .._data.table import DenseTable


def merge_chunks(chunks: Iterable[DenseTable], max_rows: int) -> Iterator[DenseTable]:
    """Copy chunks into new ones of up to `max_rows` rows, whose errors name the original ones."""
    for _, group in groupby(chunks, _get_layout):
        merged = None
        for chunk in group:
            if merged is not None and merged.n_rows + chunk.n_rows > max_rows:
                yield merged.to_table()
                merged = None
            merged = merged or _ChunkBuffer(chunk, max_rows)
            merged.append(chunk)
        if merged is not None:
            yield merged.to_table()


class _ChunkBuffer:
    """Copies each chunk at once, because it is valid only until the next one is read."""

    def __init__(self, first: DenseTable, max_rows: int) -> None:
        self.n_rows, self._schema = 0, first.subset([])
        self._blocks = [
            np.empty((max_rows, n_columns), dtype) for n_columns, dtype in _get_layout(first)
        ]
        self._parts: list[tuple[int, str]] = []

    def append(self, chunk: DenseTable) -> None:
        for block, values in zip(self._blocks, chunk.column_blocks, strict=True):
            block[self.n_rows : self.n_rows + chunk.n_rows] = values
        self._parts.append((self.n_rows - chunk.first_row, chunk.name))
        self.n_rows += chunk.n_rows

    def to_table(self) -> DenseTable:
        blocks = [block[: self.n_rows] for block in self._blocks]
        return replace(self._schema, column_blocks=blocks, parts=tuple(self._parts))


def _get_layout(chunk: DenseTable) -> list[tuple[int, np.dtype[Any]]]:
    return [(block.shape[1], block.dtype) for block in chunk.column_blocks]
