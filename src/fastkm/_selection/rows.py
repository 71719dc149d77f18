"""The rows on which k is chosen: a sample of streamed input, and weighted rows as repeated rows."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._chunked.sampling import draw_sample
from .._data.sparse import SparseTable
from .._data.table import Doubles, Labels, NanPolicy, Table
from .._io.adapter import DaskRows, Input, apply_nan_policy, as_input
from .._io.stream import Stream, check_memory_limit
from .._runtime.context import ExecutionContext, RandomStream
from .._solvers.chunked import open_executor
from .._solvers.methods import get_method_metric
from .._utils.validation import check_weights

# Streamed and Dask input is sampled: about _SAMPLE_VALUES values, or _ROWS_PER_CLUSTER rows for
# each cluster of the largest k if that is more, within these row counts.
_SAMPLE_VALUES = 1 << 20
_ROWS_PER_CLUSTER = 200
_MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS = 1_000, 100_000
# A stream's memory limit can reduce the sample to this size for each cluster.
_MIN_ROWS_PER_CLUSTER = 16
_SAMPLE_COPIES = 7  # They exist while the samples of the chunks are merged.

# Integer weights are exact repetition counts if the repeated table is within both limits.
_MAX_REPEATED_ROWS, _MAX_REPEATED_BYTES = 50_000, 128 << 20
_MIN_RESAMPLED_ROWS = 5_000  # For integer weights above those limits.


class LoadedRows(NamedTuple):
    """A table in memory. If it is a sample, `indices` are its rows among the `n_input_rows`."""

    table: Table
    weights: Doubles | None
    indices: NDArray[np.intp] | None
    n_input_rows: int


def load_rows(
    X: Any,
    sample_weight: Any,
    max_k: int,
    method: str,
    context: ExecutionContext,
    nan_policy: NanPolicy,
) -> LoadedRows:
    """View `X` if it is in memory. Otherwise draw a sample that suffices for `max_k` clusters."""
    is_dask = type(X).__module__.startswith("dask") and hasattr(X, "__dask_graph__")
    rows: Input = DaskRows(X) if is_dask else as_input(X)
    rows = apply_nan_policy(rows, nan_policy)
    if isinstance(rows, Table):
        return LoadedRows(rows, check_weights(sample_weight, rows.n_rows), None, rows.n_rows)
    with open_executor(rows, sample_weight, context.n_threads) as executor:
        max_k = min(max_k, executor.n_rows)
        preferred_size = max(_SAMPLE_VALUES // executor.schema.n_columns, _ROWS_PER_CLUSTER * max_k)
        size = min(max(preferred_size, _MIN_SAMPLE_ROWS), _MAX_SAMPLE_ROWS)
        if isinstance(rows, Stream):
            size = min(size, _compute_max_sample_size(rows, max_k))
        sample = draw_sample(executor, get_method_metric(method), size, context.seed)[1]
        weights = None
        if sample_weight is not None:  # Each weight is divided by its inclusion probability.
            weights = np.maximum(sample.weights, sample.threshold) * executor.max_weight
        table = sample.to_table(executor.schema)
        return LoadedRows(table, weights, sample.row_indices, executor.n_rows)


def _compute_max_sample_size(stream: Stream, max_k: int) -> int:
    """Return the number of sampled rows that fit in the stream's memory limit."""
    value_bytes = stream.schema.n_columns * np.dtype(stream.schema.result_dtype).itemsize
    row_bytes = _SAMPLE_COPIES * (value_bytes + 64)
    min_bytes = min(_MIN_ROWS_PER_CLUSTER * max_k, stream.n_rows) * row_bytes
    reader_bytes = stream.memory_limit - stream.available_bytes
    check_memory_limit(
        stream.memory_limit, reader_bytes + min_bytes, f"to sample rows for k={max_k}"
    )
    return stream.available_bytes // row_bytes


def repeat_by_weight(
    table: Table, weights: Doubles, context: ExecutionContext, partitions: Iterable[Labels] = ()
) -> tuple[NDArray[np.intp], list[str]]:
    """Return row indices whose frequencies are proportional to `weights`, and notes.

    Unless the weights are counts, this is a systematic resample. It has a row of each cluster of
    `partitions` that has a positive weight.
    """
    table.check_values()  # In the repeated table, an error would name another row number.
    n_rows = int(np.count_nonzero(weights))
    max_rows = min(_MAX_REPEATED_ROWS, _MAX_REPEATED_BYTES * table.n_rows // table.nbytes)
    rounded = np.rint(weights)
    are_integers = np.allclose(weights, rounded, rtol=1e-12, atol=0)
    if are_integers and rounded.max() <= max_rows and rounded.sum() <= max(n_rows, max_rows):
        return np.repeat(np.arange(table.n_rows), rounded.astype(np.intp)), []
    if np.count_nonzero(weights == weights.max()) == n_rows:
        return np.flatnonzero(weights), []

    size = max(n_rows, min(max_rows, _MIN_RESAMPLED_ROWS)) if are_integers else n_rows
    rng = context.make_rng(RandomStream.WEIGHT_RESAMPLE)
    order = rng.permutation(np.flatnonzero(weights))
    bounds = np.cumsum(weights[order] / weights.max())
    positions = (np.arange(size) + rng.random()) * (bounds[-1] / size)
    rows = order[np.searchsorted(bounds[:-1], positions, "right")]
    for labels in partitions:
        missing = order[~np.isin(labels[order], labels[rows])]
        rows = np.append(rows, missing[np.unique(labels[missing], return_index=True)[1]])
    return np.sort(rows), [
        f"The scores were computed on {len(rows):,} rows, drawn in proportion to their weights."
    ]


def count_copies(table: Table, max_distinct_rows: int) -> NDArray[np.intp]:
    """Return the frequency of each distinct row. At `max_distinct_rows`, return 1 for each row."""
    counts: Counter[int] = Counter()
    for key in _iter_row_keys(table):
        counts[hash(key)] += 1  # The keys of wide rows would take too much memory.
        if len(counts) == max_distinct_rows:
            return np.ones(table.n_rows, np.intp)
    return np.fromiter(counts.values(), np.intp)


def _iter_row_keys(table: Table) -> Iterator[bytes]:
    if isinstance(table, SparseTable):
        csr = table.csr
        for start, stop in pairwise(csr.indptr):
            yield csr.indices[start:stop].tobytes() + csr.data[start:stop].tobytes()
    else:
        for _, values in table.iter_blocks():
            yield from map(np.ndarray.tobytes, values + 0.0)  # Adding 0 converts -0 to 0.
