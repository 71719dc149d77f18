"""A uniform sample of a table's rows, which is the same in memory and streamed."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from .._data.table import Doubles
from .._profiling.columns import take_transposed
from .._tabular.chunks import Chunk, Exclusions

_SAMPLE_VALUES = 1 << 20
_MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS = 500, 50_000


class RowSampler:
    """Collects the sample during a pass that another step makes. It does not depend on the seed."""

    def __init__(self, n_input_rows: int, n_columns: int) -> None:
        size = min(max(_SAMPLE_VALUES // n_columns, _MIN_SAMPLE_ROWS), _MAX_SAMPLE_ROWS)
        self._candidates = np.arange(min(size, n_input_rows))
        if size < n_input_rows:
            self._candidates = np.sort(np.random.default_rng(0).choice(n_input_rows, size, False))
        # These describe the latest complete pass.
        self.values: Doubles = np.empty((0, n_columns))  # In the original units, or level codes.
        self.input_rows: NDArray[np.intp] = self._candidates[:0]
        self.exclusions = Exclusions()

    def observe_chunks(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        first_row, values, input_rows, exclusions = 0, [], [], Exclusions()
        for chunk in chunks:
            end_row = first_row + chunk.n_input_rows
            rows = self._candidates[slice(*self._candidates.searchsorted([first_row, end_row]))]
            indices = rows - first_row
            if chunk.mask is not None:
                rows = rows[chunk.mask[indices]]
                indices = np.flatnonzero(chunk.mask).searchsorted(rows - first_row)
            vectors = [column[:, 0] for column in chunk.rows.iter_columns()]
            values.append(take_transposed(vectors, indices))  # The sample is read by column.
            input_rows.append(rows)
            first_row, exclusions = end_row, exclusions + chunk.exclusions
            yield chunk
        self.values = (values[0] if len(values) == 1 else np.hstack(values)).T
        self.input_rows, self.exclusions = np.concatenate(input_rows), exclusions
