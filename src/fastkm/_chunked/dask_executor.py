"""The executor for a Dask collection. Workers keep the chunks, unless the input is small."""

import math
import weakref
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import accumulate
from threading import Lock
from typing import Any

import dask.array as da
import numpy as np
from dask.base import is_dask_collection
from dask.core import flatten
from distributed import Client, default_client, futures_of, get_worker

from .. import _core
from .._data.conversion import as_dense_table
from .._data.frames import drop_index_columns
from .._data.table import DenseTable, NanPolicy, Table, merge_schemas
from .._io.merging import merge_chunks
from .._io.stream import is_on_disk
from .._runtime.config import resolve_n_threads
from .._utils.validation import as_weights, check_max_weight, check_weights_shape
from .checksums import compute_checksum, compute_table_checksum
from .executor import Chunk, Mapper, Reducer, Result, VersionedState

# The client fits an input this small itself: a pass over it is shorter than a round trip.
_MAX_GATHERED_VALUES = 1 << 20
_FAN_IN = 8  # The partial results that one task merges.
_CLIENT_START_LOCK = Lock()  # Concurrent starts race on Dask's import of its dashboard.

_Fingerprint = tuple[int, int]  # A chunk's row count, and a checksum of all its values.
# By the id of each live chunk in this process. A recomputed chunk is a new object.
_fingerprint_cache: dict[int, _Fingerprint] = {}


@dataclass
class WorkerState:
    """One entry for each chunk of a worker. Tasks modify `states` in place."""

    first_rows: list[int]
    fingerprints: list[_Fingerprint]
    weights: list[Any]
    weight_fingerprints: list[_Fingerprint | None]
    states: list[VersionedState] = field(init=False)

    def __post_init__(self) -> None:
        self.states = [VersionedState() for _ in self.first_rows]


class _ConvertedPartition(DenseTable):
    """A partition of objects or lists, which would be slow to convert again in every pass."""

    def __len__(self) -> int:
        return self.n_rows

    def __sizeof__(self) -> int:  # For Dask's memory accounting.
        return self.nbytes


class DaskExecutor(ExitStack):
    """Uses the current client, or else starts one with a single worker in this process."""

    schema: Table
    _gathered_chunks: Sequence[Chunk] = ()

    def __init__(
        self, X: Any, sample_weight: Any, n_threads: int | None, nan_policy: NanPolicy = "raise"
    ) -> None:
        super().__init__()
        if n_threads is not None:
            resolve_n_threads(n_threads)  # Validates it. Each worker resolves it for its own CPUs.
        if not is_dask_collection(X) and not is_on_disk(X):
            X = as_dense_table(X)
        with ExitStack() as stack:
            try:
                self._client = default_client()
            except ValueError:
                self._client = stack.enter_context(_start_local_client(n_threads))
            stack.enter_context(_translate_cancellation())
            self._n_threads, self._nan_policy = n_threads, nan_policy
            self._persist(rechunk_by_rows(X), sample_weight)
            if isinstance(X, Table):  # Its chunks have no column names and no scaling.
                self.schema = X.subset([])
            self.schema = replace(self.schema, nan_policy=nan_policy)
            self.recover()
            self.push(stack.pop_all())

    def _persist(self, X: Any, sample_weight: Any) -> None:
        client = self._client
        # If both are computed separately, a shuffle can give them different row orders.
        if is_dask_collection(sample_weight):
            X, sample_weight = client.persist([X, sample_weight])
        else:
            X = X if _is_persisted(X) else client.persist(X)
        futures = _get_chunk_futures(X)
        if has_object_columns(X):
            futures = client.map(_convert_partition, futures, pure=False)
        values = None
        if not is_dask_frame(X) and X.size <= _MAX_GATHERED_VALUES:  # An unknown size is NaN.
            values = client.gather(futures)
            descriptions = [*map(_describe_chunk, values)]
        else:
            descriptions = client.gather(client.map(_describe_chunk, futures, pure=False))
        nonempty = [(f, *d) for f, d in zip(futures, descriptions, strict=True) if d is not None]
        if not nonempty:
            raise ValueError("X is empty: it has 0 rows")
        self._futures, self._fingerprints, schemas = map(list, zip(*nonempty, strict=True))
        self.schema = merge_schemas(schemas)
        sizes = [n_rows for n_rows, _ in self._fingerprints]
        *self._first_rows, self.n_rows = accumulate(sizes, initial=0)

        self.max_weight, self._weights = 0.0, [None] * len(sizes)
        self._weight_fingerprints = [None] * len(sizes)
        if sample_weight is not None:
            array = self._as_weight_array(sample_weight).rechunk((tuple(sizes),))
            parts = _get_chunk_futures(client.persist(array))
            self._weights = client.map(as_weights, parts, sizes, self._first_rows, pure=False)
            summaries = client.gather(client.map(_describe_weights, self._weights, pure=False))
            self._weight_fingerprints, maxima = map(list, zip(*summaries, strict=True))
            self.max_weight = check_max_weight(max(maxima))
        if self.n_rows * self.schema.n_columns <= _MAX_GATHERED_VALUES:
            self._gather_chunks(values or client.gather(self._futures))

    def _gather_chunks(self, values: Sequence[Any]) -> None:
        """Copy the chunks to the client, and merge them."""
        tables = (as_dense_table(chunk) for chunk in values if len(chunk) > 0)
        numbered = (replace(t, first_row=i) for t, i in zip(tables, self._first_rows, strict=True))
        weights = np.concatenate(self._client.gather(self._weights)) if self.max_weight else None
        chunks, end_row = [], 0
        for merged in merge_chunks(numbered, self.n_rows):
            rows = slice(end_row, end_row := end_row + merged.n_rows)
            chunks.append(
                Chunk(
                    replace(merged, nan_policy=self._nan_policy),
                    None if weights is None else weights[rows],
                    rows.start,
                    VersionedState(),
                    self._n_threads,
                    _core.compute_cache_bytes(merged.nbytes),
                    cache_rows=True,
                )
            )
        self._gathered_chunks = chunks

    def _as_weight_array(self, weights: Any) -> Any:
        """Convert the weights to a Dask array whose chunk sizes are known."""
        if not is_dask_collection(weights):
            return da.from_array(as_weights(weights, self.n_rows))
        parts = self._client.map(np.asarray, _get_chunk_futures(weights))
        shapes = self._client.gather(self._client.map(np.shape, parts))
        n_rows = sum(math.prod(shape[:1]) for shape in shapes)
        check_weights_shape((n_rows, *shapes[0][1:]), self.n_rows)
        return da.concatenate([*map(partial(da.from_delayed, dtype=float), parts, shapes)])

    def recover(self) -> None:
        """Group the chunks by the workers that hold them now."""
        if self._gathered_chunks:
            return
        self._client.gather(self._client.map(len, self._futures, pure=False))  # Waits for them.
        locations = self._client.who_has(self._futures)
        by_worker: dict[str | None, list[int]] = {}
        for index, future in enumerate(self._futures):
            workers = locations.get(future.key) or [None]
            worker = min(workers, key=lambda worker: len(by_worker.get(worker, ())))
            by_worker.setdefault(worker, []).append(index)

        self._workers = []
        for worker, indices in by_worker.items():
            # If the worker dies, the task runs elsewhere and raises LostStateError.
            placement = {"workers": [worker], "allow_other_workers": True} if worker else {}
            submit = partial(self._client.submit, pure=False, **placement)
            entries = (
                self._first_rows,
                self._fingerprints,
                self._weights,
                self._weight_fingerprints,
            )
            state = submit(WorkerState, *([values[i] for i in indices] for values in entries))
            self._workers.append((submit, state, [self._futures[i] for i in indices]))

    def prepare_iterations(self) -> Chunk | None:
        return self._gathered_chunks[0] if len(self._gathered_chunks) == 1 else None

    def map_reduce(self, mapper: Mapper[Result], reducer: Reducer[Result]) -> Result:
        if self._gathered_chunks:
            return reduce(reducer, map(mapper, self._gathered_chunks))
        client = self._client
        if len(self._workers) > _FAN_IN:  # Send the mapper once. Workers fetch it from each other.
            mapper = client.submit(partial, mapper, pure=False)
        results = [
            submit(
                _map_worker_chunks,
                mapper,
                reducer,
                self._n_threads,
                self.schema.nan_policy,
                state,
                *futures,
            )
            for submit, state, futures in self._workers
        ]
        while len(results) > _FAN_IN:
            groups = (results[first : first + _FAN_IN] for first in range(0, len(results), _FAN_IN))
            results = [client.submit(reduce, reducer, group, pure=False) for group in groups]
        merged: Result = reduce(reducer, client.gather(results))
        return merged


def is_dask_frame(X: Any) -> bool:
    """Whether `X` is a Dask data frame or series."""
    return hasattr(X, "map_partitions") and hasattr(X, "dtypes")


def has_object_columns(X: Any) -> bool:
    """Whether `X` is a Dask data frame or series with a dtype that can hold lists."""
    return is_dask_frame(X) and any(d.kind == "O" for d in (X.dtypes if X.ndim == 2 else [X.dtype]))


def rechunk_by_rows(X: Any) -> Any:
    """Return a Dask array, frame or series in which each chunk has all the columns."""
    if is_dask_frame(X):
        return drop_index_columns(X) if X.ndim == 2 else X
    if is_on_disk(X):
        raise ValueError("X must be a Dask array or frame, not a path: use fastkm.KMeans for files")
    if not isinstance(X, da.Array):
        X = da.from_array(as_dense_table(X).to_floats(), ("auto", -1))
    if X.ndim != 2:
        raise ValueError(f"X must be 2-D (rows by columns), but has shape {X.shape}")
    if X.numblocks[1] == 1:
        return X
    return (X.copy().compute_chunk_sizes() if np.isnan(X.shape[1]) else X).rechunk({1: -1})


@contextmanager
def _translate_cancellation() -> Iterator[None]:
    """Name the cause when Dask cancels the tasks that depend on a lost chunk."""
    try:
        yield
    except CancelledError as error:
        if getattr(error, "reason", "").startswith("scheduler"):  # Dask's message is accurate.
            raise
        raise RuntimeError(
            "Dask has lost or cancelled a chunk of X or of its weights. If a worker died, it held "
            "scattered data, which cannot be computed again: have the workers read the rows "
            "themselves, or scatter them with broadcast=True"
        ) from error


def _is_persisted(X: Any) -> bool:
    """Whether `X` is an array whose chunks are all futures already."""
    return not is_dask_frame(X) and {f.key for f in futures_of(X)} == {*flatten(X.__dask_keys__())}


def _get_chunk_futures(collection: Any) -> list[Any]:
    return sorted(futures_of(collection), key=lambda future: future.key[1:])


def _start_local_client(n_threads: int | None) -> Any:
    with _CLIENT_START_LOCK:
        return Client(
            processes=False,
            n_workers=1,
            threads_per_worker=resolve_n_threads(n_threads),
            memory_limit=None,
            set_as_default=False,  # A fit on another thread must not use this client.
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        )


def _convert_partition(partition: Any) -> Any:
    if len(partition) == 0:
        return partition
    table = as_dense_table(partition, "a partition of X")
    return _ConvertedPartition(table.column_blocks, columns=table.columns)


def _describe_chunk(data: Any) -> tuple[_Fingerprint, Table] | None:
    """Return the fingerprint and the schema of a chunk, or None if it is empty."""
    if len(data) == 0:
        return None
    table = as_dense_table(data)
    return _compute_fingerprint(data), table.subset([])


def _describe_weights(weights: Any) -> tuple[_Fingerprint, float]:
    return _compute_fingerprint(weights), weights.max()


def _compute_fingerprint(data: Any) -> _Fingerprint:
    """Read every value of a chunk of rows or weights, and cache the result for that object."""
    checksum = 0
    if isinstance(data, np.ndarray) and data.ndim == 1:
        checksum = compute_checksum(data)
    elif len(data) > 0:
        checksum = compute_table_checksum(as_dense_table(data))
    with suppress(TypeError):  # An object that has no weak references is not cached.
        if id(data) not in _fingerprint_cache:
            weakref.finalize(data, _fingerprint_cache.pop, id(data), None)
        _fingerprint_cache[id(data)] = len(data), checksum
    return len(data), checksum


def _check_fingerprints(name: str, chunks: Iterable[Any], expected: Iterable[Any]) -> None:
    for data, fingerprint in zip(chunks, expected, strict=True):
        if data is None or _fingerprint_cache.get(id(data)) == fingerprint:
            continue
        if _compute_fingerprint(data) != fingerprint:
            raise ValueError(
                f"a worker was lost, and recomputing its chunks of {name} gave different values"
            )


def _map_worker_chunks(
    mapper: Mapper[Result],
    reducer: Reducer[Result],
    n_threads: int | None,
    nan_policy: NanPolicy,
    worker: WorkerState,
    *data: Any,
) -> Result:
    _check_fingerprints("X", data, worker.fingerprints)
    _check_fingerprints("sample_weight", worker.weights, worker.weight_fingerprints)
    tables = [as_dense_table(chunk) for chunk in data]
    input_bytes = sum(table.nbytes for table in tables)
    cache_fraction = _core.compute_cache_bytes(input_bytes) / input_bytes
    n_threads = get_worker().state.nthreads if n_threads is None else n_threads
    chunks = []
    entries = zip(tables, worker.weights, worker.first_rows, worker.states, strict=True)
    for table, weights, first_row, state in entries:
        table = replace(table, first_row=first_row, nan_policy=nan_policy)
        cache_bytes = int(table.nbytes * cache_fraction)
        chunks.append(Chunk(table, weights, first_row, state, n_threads, cache_bytes, True))
    return reduce(reducer, map(mapper, chunks))
