"""The data source of the core's Lloyd iteration: each of its requests is one map-reduce."""

from collections.abc import Sequence
from functools import partial
from heapq import nsmallest
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._data.table import Doubles, locate_invalid_values
from .._io.memory_map import advise_random_access
from .._runtime.config import make_resources
from .._runtime.progress import ProgressBar
from .._utils.validation import DISTANCES
from .checkpoint import Checkpoint, IterationState
from .executor import Chunk, ChunkExecutor, LostStateError

FixedPointSums = NDArray[np.uint64]  # Changes to the cluster sums. They merge by addition.
Assignment = tuple[FixedPointSums, int]  # With the number of rows that changed cluster.
ClusterCosts = NDArray[np.uint8]  # The core's serialized per-cluster sums of costs.
RowCost = tuple[float, int, int]  # Cost, row index and label.

_MAX_CONSECUTIVE_RECOVERIES = 8


def compute_chunk_statistics(
    metric: str, max_weight: float, chunk: Chunk
) -> _core.DatasetStatistics:
    """Compute the value ranges that determine the fixed-point format, and validate every value."""
    X, resources = chunk.table.matrix, chunk.make_resources()
    with locate_invalid_values(chunk.table, chunk.weights):
        return _core.compute_statistics(X, DISTANCES[metric], chunk.weights, max_weight, resources)


class ChunkSource:
    """The core calls the methods of its `RowSource` by name: see cpp/solvers/source.hpp."""

    def __init__(
        self,
        executor: ChunkExecutor,
        statistics: _core.DatasetStatistics,
        state: IterationState,
        checkpoint: Checkpoint | None,
    ) -> None:
        self.statistics, self.state = statistics, state
        self.executor, self._checkpoint = executor, checkpoint
        self._request = ChunkRequest(statistics, len(state.centers), 0)

    def run_lloyd(
        self, options: _core.FitOptions, n_threads: int | None, progress: ProgressBar | None = None
    ) -> dict[str, Any]:
        """Return the fields of the result. They have no labels if the chunks' states have them."""
        if self.statistics.has_missing:
            self.executor.schema.check_observed_columns(self.statistics.is_observed)
        if (chunk := self.executor.prepare_iterations()) is not None:
            return self._fit_single_chunk(chunk, options, chunk.make_resources(progress))
        return self._fit_chunks(options, make_resources(0, n_threads, progress))

    def assign(self, centers: Doubles, shifts: Doubles) -> Assignment:
        mapper = partial(self._start_update().assign, centers, shifts)
        return self.executor.map_reduce(mapper, lambda a, b: (a[0] + b[0], a[1] + b[1]))

    def move_rows(self, moves: Sequence[tuple[int, int]]) -> FixedPointSums:
        return self.executor.map_reduce(partial(self._start_update().move_rows, moves), np.add)

    def sum_cluster_costs(self, centers: Doubles) -> ClusterCosts:
        mapper = partial(self._request.sum_cluster_costs, centers)
        # Dask can pickle a lambda, but not a function of the core.
        return self.executor.map_reduce(mapper, lambda a, b: _core.merge_cluster_costs(a, b))

    def find_farthest_rows(self, centers: Doubles, count: int) -> list[RowCost]:
        mapper = partial(self._request.find_farthest_rows, centers, count)
        return self.executor.map_reduce(mapper, partial(_merge_farthest_rows, count))

    def save_state(self, **fields: Any) -> None:
        self.state = IterationState(**fields)
        if self._checkpoint is not None:
            self._checkpoint.write(self.state)

    def count_labels(self) -> NDArray[np.intp]:
        return self.executor.map_reduce(self._request.count_labels, np.add)

    def _fit_single_chunk(
        self, chunk: Chunk, options: _core.FitOptions, resources: _core.Resources
    ) -> dict[str, Any]:
        X, save_state = chunk.table.matrix, None if self._checkpoint is None else self.save_state
        result = _core.fit_single_chunk(
            X, chunk.weights, self.statistics, options, self.state, save_state, resources
        )
        if self._needs_label_counts(options):
            result["sizes"] = np.bincount(result["labels"], minlength=len(self.state.centers))
        return result

    def _fit_chunks(self, options: _core.FitOptions, resources: _core.Resources) -> dict[str, Any]:
        """If a worker loses its labels, resume from the last saved state."""
        n_recoveries = 0
        while True:
            state = self.state
            try:
                result = _core.fit_chunks(
                    self, self.statistics, options, state, self.save_state, resources
                )
                if self._needs_label_counts(options):
                    result["sizes"] = self.count_labels()
                return result
            except LostStateError:
                n_recoveries = n_recoveries + 1 if self.state is state else 1
                if n_recoveries > _MAX_CONSECUTIVE_RECOVERIES:
                    raise
                self.executor.recover()

    def _needs_label_counts(self, options: _core.FitOptions) -> bool:
        """The core's sizes exclude rows of weight zero, and rows with no observed value."""
        has_excluded_rows = self.executor.max_weight > 0 or self.statistics.has_missing
        return options.compute_labels and has_excluded_rows

    def _start_update(self) -> "ChunkRequest":
        """Return the request for a pass that changes labels, and advance the expected version."""
        request = self._request
        self._request = request._replace(n_updates=request.n_updates + 1)
        return request


class ChunkRequest(NamedTuple):
    """The map step of each method of `ChunkSource`. It is pickled and sent to the workers."""

    statistics: _core.DatasetStatistics
    n_clusters: int
    n_updates: int  # The passes that changed labels before this request.

    def assign(self, centers: Doubles, shifts: Doubles, chunk: Chunk) -> Assignment:
        table, state, is_first_pass = chunk.table, chunk.state, len(shifts) == 0
        if is_first_pass:  # It overwrites the state, so any version is valid.
            state.version = (self.n_updates, _core.get_active_isa())
        is_random = not is_first_pass and advise_random_access(table, state.core.n_rows_filtered)
        view = self._make_view(chunk)
        state.version = None  # If the update fails, the state stays invalid.
        assignment = view.assign(centers, shifts, is_random)
        state.version = (self.n_updates + 1, _core.get_active_isa())
        return assignment

    def move_rows(self, moves: Sequence[tuple[int, int]], chunk: Chunk) -> FixedPointSums:
        rows = range(chunk.first_row, chunk.first_row + chunk.table.n_rows)
        local_moves = [(row - rows.start, cluster) for row, cluster in moves if row in rows]
        view = self._make_view(chunk)
        chunk.state.version = None
        sums = view.move_rows(self.n_clusters, local_moves)
        chunk.state.version = (self.n_updates + 1, _core.get_active_isa())
        return sums

    def sum_cluster_costs(self, centers: Doubles, chunk: Chunk) -> ClusterCosts:
        return self._make_view(chunk).sum_cluster_costs(centers)

    def find_farthest_rows(self, centers: Doubles, count: int, chunk: Chunk) -> list[RowCost]:
        farthest = self._make_view(chunk).find_farthest_rows(centers, count)
        return [(cost, chunk.first_row + row, label) for cost, row, label in farthest]

    def count_labels(self, chunk: Chunk) -> NDArray[np.intp]:
        self._make_view(chunk)  # Checks the version.
        return np.bincount(chunk.state.core.labels, minlength=self.n_clusters)

    def _make_view(self, chunk: Chunk) -> _core.ChunkView:
        state, expected = chunk.state, (self.n_updates, _core.get_active_isa())
        if state.version != expected:
            raise LostStateError(
                f"the state of the chunk at row {chunk.first_row} has version {state.version}, "
                f"expected {expected}: its worker was restarted or evicted it"
            )
        X, weights, resources = chunk.table.matrix, chunk.weights, chunk.make_resources()
        return _core.ChunkView(X, weights, self.statistics, state.core, chunk.cache_rows, resources)


def _merge_farthest_rows(count: int, first: list[RowCost], second: list[RowCost]) -> list[RowCost]:
    return nsmallest(count, first + second, key=lambda entry: (-entry[0], entry[1]))
