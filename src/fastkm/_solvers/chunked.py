"""The solvers for streamed and Dask input: initialize on a sample, then iterate over the chunks."""

from contextlib import AbstractContextManager
from dataclasses import fields, replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from .. import _core
from .._chunked.checkpoint import Checkpoint, IterationState
from .._chunked.checksums import compute_checksum
from .._chunked.executor import ChunkExecutor
from .._chunked.row_cache import cache_rows
from .._chunked.sampling import (
    compute_sample_size,
    draw_coreset,
    draw_sample,
    seed_centers,
    take_centers,
)
from .._chunked.source import ChunkSource, compute_chunk_statistics
from .._chunked.stream_executor import StreamExecutor, check_fit_memory
from .._data.table import Floats
from .._io.adapter import DaskRows
from .._io.stream import Stream
from .._result import KMeansResult
from .._runtime.float_environment import use_default_float_environment
from .._runtime.progress import ProgressBar
from .._utils.validation import check_n_clusters, draw_seed
from .chunked_hierarchy import count_hierarchy_rows, fit_hierarchy
from .chunked_sample import fit_training_sample
from .in_memory import check_initial_centers, fit_centers, make_result
from .options import FitOptions

_DASK_BATCH_BYTES = 1 << 30  # The client's memory for the cells of a hierarchical fit.
_MAX_SENSITIVITY_CENTERS = 256  # Before a hierarchical start. More would cost as much as the start.
_TRIALS_FACTOR = 3  # A candidate's k-means++ gain has a higher variance on a sample.
# A checkpoint stores these options always, and any other only if it differs from its default.
# That keeps existing files valid when an option is added.
_ALWAYS_STORED = ("n_clusters", "n_init", "max_iter", "tol", "refine", "metric")
_NOT_STORED_AS_VALUES = (
    "init",
    "random_state",
    "n_threads",
    "verbose",
    "checkpoint",
    "compute_labels",
)


def open_executor(
    rows: Stream | DaskRows, sample_weight: Any, n_threads: int | None
) -> AbstractContextManager[ChunkExecutor]:
    if isinstance(rows, Stream):
        return StreamExecutor(rows, sample_weight, n_threads)
    from .._chunked.dask_executor import DaskExecutor  # Dask is optional.

    return DaskExecutor(rows.collection, sample_weight, n_threads, rows.nan_policy)


def fit_stream(stream: Stream, options: FitOptions, sample_weight: Any) -> KMeansResult:
    """Fit rows on disk. The caller deletes the checkpoint once it no longer needs it."""
    spare_bytes = _check_memory(stream, options)
    batch_bytes = spare_bytes // 2 if options.algorithm == "hierarchical" else 0
    cache_bytes = spare_bytes // 4 if batch_bytes else spare_bytes
    with (
        cache_rows(stream, cache_bytes, options.n_threads) as cache,
        StreamExecutor(cache.to_stream(), sample_weight, options.n_threads, cache) as executor,
    ):
        result = _fit_chunks(executor, options, batch_bytes)
        if not options.compute_labels or result.labels is not None:
            return result
        return replace(result, labels=executor.collect_labels())


def fit_dask(rows: DaskRows, options: FitOptions, sample_weight: Any) -> KMeansResult:
    """Fit rows on Dask workers. The result has `labels` only if the client fits the rows."""
    with open_executor(rows, sample_weight, options.n_threads) as executor:
        check_n_clusters(options.n_clusters, executor.n_rows)
        return _fit_chunks(executor, options, _DASK_BATCH_BYTES)


def _check_memory(stream: Stream, options: FitOptions) -> int:
    """Check that the fit is within the stream's memory limit. Return the bytes left."""
    k, n_columns = check_n_clusters(options.n_clusters, stream.n_rows), stream.schema.n_columns
    n_sampled, n_gathered = (
        compute_sample_size(k, n_columns),
        options.get_sample_size(stream.n_rows) or 0,
    )
    if n_gathered:
        n_sampled = 0
    elif options.algorithm == "hierarchical":
        n_sampled, n_gathered = count_hierarchy_rows(k, n_columns)
    has_sums = options.compute_labels or not n_gathered
    return check_fit_memory(stream, k, n_sampled, n_gathered, has_sums)


@use_default_float_environment
def _fit_chunks(executor: ChunkExecutor, options: FitOptions, batch_bytes: int) -> KMeansResult:
    if size := options.get_sample_size(executor.n_rows):
        trained, statistics = fit_training_sample(
            executor, options, size, draw_seed(options.random_state)
        )
    elif options.algorithm == "hierarchical":
        trained, statistics = fit_hierarchy(
            executor, options, draw_seed(options.random_state), batch_bytes
        )
    else:
        return _run_lloyd(executor, options)

    fields = {
        "centers": trained.centers,
        "n_iter": trained.n_iter,
        "stop_reason": trained.stop_reason,
    }
    if options.compute_labels:
        core_options = options.to_core(0, executor.schema.is_float32)
        core_options.max_iter = 0
        source = ChunkSource(executor, statistics, IterationState(trained.centers), None)
        fields = source.run_lloyd(core_options, options.n_threads) | fields
    return make_result(fields, executor.schema, options)


def _compute_statistics(executor: ChunkExecutor, metric: str) -> _core.DatasetStatistics:
    compute = partial(compute_chunk_statistics, metric, executor.max_weight)
    return executor.map_reduce(compute, lambda first, second: first.merge(second))


def _run_lloyd(executor: ChunkExecutor, options: FitOptions) -> KMeansResult:
    schema, seed = executor.schema, draw_seed(options.random_state)
    if options.has_initial_centers:
        options = replace(options, init=check_initial_centers(options.init, schema, options))
    checkpoint = None
    if options.checkpoint is not None:
        checkpoint = Checkpoint(Path(options.checkpoint), executor, _describe_fit(options, seed))

    with ProgressBar(options.verbose) as progress:
        progress("reading", 0, 0)
        state = None if checkpoint is None else checkpoint.saved_state
        if state is None and options.has_initial_centers and options.refine is not True:
            state = IterationState(options.init)
        if state is None:
            statistics, centers = _initialize_from_sample(executor, options, seed)
            state = IterationState(centers)
        else:
            statistics = _compute_statistics(executor, options.metric)

        source = ChunkSource(executor, statistics, state, checkpoint)
        core_options = options.to_core(seed, schema.is_float32)
        result = source.run_lloyd(core_options, options.n_threads, progress)
        progress.finish(result["stop_reason"].replace("_", " "), result["n_iter"])
    return make_result(result, schema, options)


def _describe_fit(options: FitOptions, seed: int) -> dict[str, Any]:
    """Return the parameters that identify a fit in its checkpoint."""
    init = "callable" if callable(options.init) else options.init
    if isinstance(init, str) and init == "auto":
        init = "k-means++"  # The format's name for the default.
    parameters = {}
    for field in fields(options):
        name, value = field.name, getattr(options, field.name)
        if name in _ALWAYS_STORED or (name not in _NOT_STORED_AS_VALUES and value != field.default):
            parameters[name] = value
    parameters["init"] = init if isinstance(init, str) else compute_checksum(init)
    if isinstance(options.random_state, Integral):
        parameters["random_state"] = seed
    else:  # The seed that a generator draws identifies its state.
        parameters["random_state"] = "None" if options.random_state is None else f"generator {seed}"
    return parameters


def _initialize_from_sample(
    executor: ChunkExecutor, options: FitOptions, seed: int
) -> tuple[_core.DatasetStatistics, Floats]:
    """Compute the statistics and the initial centers, in at most two passes over the rows."""
    k, n_columns = options.n_clusters, executor.schema.n_columns
    options = replace(options, random_state=seed, verbose=False)
    init = options.to_core(seed, is_float32=False).resolve_dense_init(n_columns)
    n_centers = min(k, _MAX_SENSITIVITY_CENTERS) if init == _core.Init.hierarchical else k
    seeding = FitOptions(n_centers, metric=options.metric).to_core(seed, is_float32=False)
    seeding.n_local_trials = _TRIALS_FACTOR * _core.compute_default_trials(n_centers)
    size = compute_sample_size(k, n_columns)
    statistics, sample = draw_sample(executor, options.metric, size, seed)
    table, weights = draw_coreset(executor, sample, statistics, seeding, size, options.n_threads)
    if table.n_rows < k:  # All other rows have weight zero.
        return statistics, np.resize(
            take_centers(table, slice(None), options.n_threads), (k, n_columns)
        )
    is_single_run = (
        init == _core.Init.kmeans_plusplus and options.n_init == "auto" and not options.refine
    )
    if is_single_run and sample.threshold > 0 and table.n_rows < k * n_columns:
        # With fewer rows per cluster than columns, the sample's means overfit, so skip Lloyd.
        return statistics, seed_centers(table, weights, seeding, options.n_threads)
    return statistics, fit_centers(table, weights, options).centers
