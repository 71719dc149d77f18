"""The interface for map-reduce over chunks of rows, on disk or on a Dask cluster."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._data.table import Doubles, Table
from .._runtime.config import make_resources
from .._runtime.progress import ProgressBar

Result = TypeVar("Result")
Mapper: TypeAlias = Callable[["Chunk"], Result]
Reducer: TypeAlias = Callable[[Result, Result], Result]


class LostStateError(RuntimeError):
    """The state of a chunk is not that of the previous pass, as after a worker has died."""


@dataclass
class VersionedState:
    """The labels and distance bounds that a chunk keeps between passes."""

    core: _core.ChunkState = field(default_factory=_core.ChunkState)
    version: tuple[int, str] | None = None  # The number of updates, and the instruction set.


@dataclass
class Chunk:
    """Consecutive rows that are in memory during one map step."""

    table: Table
    weights: Doubles | None
    first_row: int
    state: VersionedState
    n_threads: int | None
    cache_bytes: int  # The memory budget for bounds and quantized rows.
    cache_rows: bool  # Whether the state keeps the quantized rows.

    def find_positive_rows(self) -> NDArray[np.intp]:
        """Return the indices of the rows whose weight is not zero."""
        return (
            np.arange(self.table.n_rows) if self.weights is None else np.flatnonzero(self.weights)
        )

    def make_resources(self, progress: ProgressBar | None = None) -> _core.Resources:
        return make_resources(self.table.nbytes, self.n_threads, progress, self.cache_bytes)


class ChunkExecutor(Protocol):
    """Owns the chunks of one input, and their states."""

    n_rows: int
    schema: Table
    max_weight: float  # 0 if there are no weights.

    def map_reduce(self, mapper: Mapper[Result], reducer: Reducer[Result]) -> Result:
        """Apply `mapper` to every chunk, none of which is empty, and merge the results."""

    def prepare_iterations(self) -> Chunk | None:
        """Regroup the rows, which a pass has validated, into the chunks for Lloyd's algorithm.

        Return all rows as one chunk if they and their state fit in this process's memory.
        """

    def recover(self) -> None:
        """Prepare for a new first pass after a `LostStateError`."""
