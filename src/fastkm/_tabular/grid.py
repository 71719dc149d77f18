"""The cells of a text file or a worksheet, in batches of rows that are loaded on demand."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .numbers import may_have_blank_cells, strip_padding

Indices = NDArray[np.integer]


@dataclass(frozen=True)
class Batch:
    load: Callable[[], pl.DataFrame]
    n_rows: int


@dataclass(frozen=True)
class Grid:
    batches: list[Batch]
    numbers: Indices  # The 1-based number of each row.
    is_blank: NDArray[np.bool_]

    @classmethod
    def from_frame(cls, cells: pl.DataFrame, numbers: Indices) -> "Grid":
        return cls([Batch(lambda: cells, len(cells))], numbers, is_blank_row(cells))

    def iter_frames(self, rows: slice) -> Iterator[pl.DataFrame]:
        """Yield consecutive rows, as one frame for each batch that has some."""
        for first_row, batch in _enumerate_batches(self.batches):
            start, stop = max(rows.start - first_row, 0), min(rows.stop - first_row, batch.n_rows)
            if start < stop:
                yield batch.load()[start:stop]

    def take(self, rows: Indices) -> pl.DataFrame:
        """Return the rows at ascending indices, of which there must be at least one."""
        parts = []
        for first_row, batch in _enumerate_batches(self.batches):
            selected = rows[(rows >= first_row) & (rows < first_row + batch.n_rows)] - first_row
            if len(selected):
                cells = batch.load()[int(selected[0]) : int(selected[-1]) + 1]
                parts.append(
                    cells if len(cells) == len(selected) else cells[selected - selected[0]]
                )
        return pl.concat(parts)


def _enumerate_batches(batches: Iterable[Batch]) -> Iterator[tuple[int, Batch]]:
    first_row = 0
    for batch in batches:
        yield first_row, batch
        first_row += batch.n_rows


def is_blank_row(cells: pl.DataFrame) -> NDArray[np.bool_]:
    if not may_have_blank_cells(cells.to_series()):
        return np.zeros(len(cells), bool)
    is_blank = cells.select(strip_padding(pl.first()).fill_null("") == "")
    if is_blank.to_series().any():
        is_blank = cells.select(pl.all_horizontal(strip_padding(pl.all()).fill_null("") == ""))
    return is_blank.to_series().to_numpy()
