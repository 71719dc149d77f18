"""The executor for a stream: it reads the chunks in order, within the memory limit."""

import pickle
from collections.abc import Iterator
from contextlib import ExitStack
from functools import reduce
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np

from .. import _core
from .._data.table import Doubles, Labels, Table
from .._io.memory_map import iter_slices, release_pages
from .._io.shards import is_sliceable
from .._io.stream import Stream, check_memory_limit
from .._utils.validation import as_weights, check_max_weight, check_weights_shape
from .executor import Chunk, Mapper, Reducer, Result, VersionedState
from .row_cache import RowCache

_SLICE_LENGTH = 1 << 17  # Weights per slice.
_WEIGHTS_DIVISOR = 16  # Loaded weights may take 1/16 of the available bytes.
_MIN_STATE_BYTES_PER_ROW = 12  # A label and two bounds.
# State bytes per input byte. Spilling a larger state costs more I/O time than its bounds save.
_MIN_STATE_FRACTION = 1 / 4
_SINGLE_CHUNK_BYTES_PER_ROW = 32  # A label, two bounds, and a weight with its conversion.


def check_fit_memory(
    stream: Stream, n_clusters: int, n_sampled: int, n_gathered: int, has_sums: bool
) -> int:
    """Check that a fit's rows in memory, centers and sums are within the limit.

    Return the bytes left. `n_sampled` counts the rows of a priority sample, and `n_gathered` those
    of `gather_groups`. `has_sums` is whether there are passes that sum the clusters of all rows.
    """
    n_columns, itemsize = stream.schema.n_columns, np.dtype(stream.schema.result_dtype).itemsize
    row_bytes, center_bytes = n_columns * itemsize + 64, n_clusters * 8 * (n_columns + 8)
    # The factors count the copies that exist while samples, or centers and sums, are merged.
    required = max(
        7 * min(n_sampled, stream.n_rows) * row_bytes,
        2 * min(n_gathered, stream.n_rows) * row_bytes + 6 * center_bytes,
        48 * center_bytes if has_sums else 0,
    )
    reader_bytes = stream.memory_limit - stream.available_bytes
    purpose = f"to fit {n_clusters:,} clusters"
    check_memory_limit(stream.memory_limit, reader_bytes + required, purpose)
    return stream.available_bytes - required


class StreamExecutor(ExitStack):
    """Keeps chunk states in half of the memory limit, and spills the rest to a temporary file.

    If there is a `cache`, `stream` must be its stream.
    """

    def __init__(
        self,
        stream: Stream,
        sample_weight: Any,
        n_threads: int | None,
        cache: RowCache | None = None,
    ) -> None:
        super().__init__()
        self.n_rows, self.max_weight = stream.n_rows, 0.0
        self.schema: Table = stream.schema
        self._stream, self._n_threads, self._cache = stream, n_threads, cache
        self._input_bytes = 0  # Known after the first pass.
        self._resident_states: list[VersionedState] = []
        self._spill_files: list[IO[bytes]] = []  # Each pass reads the first and writes the second.
        self._n_spilled = 0
        self._weights = sample_weight
        if sample_weight is not None:
            # Weights in an HDF5 or Zarr array are loaded only if they are small.
            is_large = _WEIGHTS_DIVISOR * 8 * self.n_rows > stream.available_bytes
            if not (is_large and is_sliceable(sample_weight)):
                self._weights = np.asarray(sample_weight)
            if len(self._weights.shape) == 0:
                self._weights = np.broadcast_to(self._weights, self.n_rows)
            check_weights_shape(tuple(self._weights.shape), self.n_rows)
            # The weights may be memory-mapped, so validate one slice at a time.
            slices = enumerate(iter_slices(self._weights, _SLICE_LENGTH))
            maxima = [as_weights(part, len(part), i * _SLICE_LENGTH).max() for i, part in slices]
            self.max_weight = check_max_weight(max(maxima))

    def map_reduce(self, mapper: Mapper[Result], reducer: Reducer[Result]) -> Result:
        chunks = self._iter_chunks()
        try:
            return reduce(reducer, map(mapper, chunks))
        except ValueError:
            next(chunks, None)  # If the file has changed, the reader raises an error that says so.
            raise

    def prepare_iterations(self) -> Chunk | None:
        if self._cache is None:
            return None
        self._stream, table = self._cache.enlarge_chunks(), self._cache.get_table()
        free_bytes = self._stream.available_bytes // 2 - _SINGLE_CHUNK_BYTES_PER_ROW * self.n_rows
        if table is None or free_bytes < _MIN_STATE_FRACTION * table.nbytes:
            return None
        cache_bytes = min(free_bytes, max(table.nbytes, _core.compute_cache_bytes(table.nbytes)))
        weights = self._read_weights(0, self.n_rows)
        return Chunk(table, weights, 0, VersionedState(), self._n_threads, cache_bytes, True)

    def recover(self) -> None:
        """Do nothing: a first pass overwrites every state."""

    def collect_labels(self) -> Labels:
        """Concatenate the labels of all chunks. This consumes the states."""
        return self._stream.concatenate_labels(state.core.labels for state in self._pop_states())

    def _iter_chunks(self) -> Iterator[Chunk]:
        free_bytes = self._stream.available_bytes // 2
        fraction = (free_bytes - _MIN_STATE_BYTES_PER_ROW * self.n_rows) / max(self._input_bytes, 1)
        cache_rows = fraction >= _MIN_STATE_FRACTION
        states, resident_states = self._pop_states(), []
        first_row = input_bytes = n_spilled = 0
        for table in self._stream.prefetch_chunks(self._n_threads):
            state, end_row = next(states, None) or VersionedState(), first_row + table.n_rows
            weights = self._read_weights(first_row, end_row)
            cache_bytes = int(table.nbytes * min(max(fraction, _MIN_STATE_FRACTION), 1))
            yield Chunk(table, weights, first_row, state, self._n_threads, cache_bytes, cache_rows)
            release_pages(self._weights)
            first_row, input_bytes = end_row, input_bytes + table.nbytes
            free_bytes -= state.core.nbytes
            if free_bytes >= 0:
                resident_states.append(state)
            else:
                self._spill(state)
                n_spilled += 1
        self._input_bytes, self._n_spilled = input_bytes, n_spilled
        self._resident_states = resident_states
        self._spill_files.reverse()
        for file in self._spill_files:
            file.seek(0)

    def _read_weights(self, first_row: int, end_row: int) -> Doubles | None:
        if self._weights is None:
            return None
        return as_weights(self._weights[first_row:end_row], end_row - first_row)

    def _pop_states(self) -> Iterator[VersionedState]:
        self._resident_states.reverse()
        while self._resident_states:
            yield self._resident_states.pop()
        for _ in range(self._n_spilled):
            yield pickle.load(self._spill_files[0])

    def _spill(self, state: VersionedState) -> None:
        while len(self._spill_files) < 2:
            self._spill_files.append(self.enter_context(TemporaryFile(dir=self._stream.scratch)))  # noqa: SIM115
        pickle.dump(state, self._spill_files[1], pickle.HIGHEST_PROTOCOL)
