"""The call of the core for a batch, and the causes of the fits that failed."""

from typing import Any

import numpy as np

from .. import _core
from .._data.table import Doubles, Floats
from .._io.adapter import with_nan_policy
from .._kmeans import run_fit
from .._runtime.config import make_resources
from .._runtime.progress import ProgressBar
from .._solvers.in_memory import check_initial_centers, draw_training_rows
from .._solvers.options import FitOptions
from .._solvers.registry import find_nan_conflict, select_solver
from .inputs import BatchInput


def check_batch_options(batch: BatchInput, options: FitOptions) -> None:
    """Reject the options that no fit of the batch supports."""
    if options.checkpoint is not None:
        raise ValueError("kmeans_batch does not support checkpoint, which is for streamed fits")
    if callable(options.init):
        raise ValueError(
            "kmeans_batch does not support a callable init: pass the initial centers as an array "
            "of shape (n_fits, n_clusters, n_features)"
        )
    for input_kind in {table.input_kind for table in batch.tables}:
        select_solver(options, input_kind)  # The core's `fit` runs every solver of a table.


def fit_batch(
    batch: BatchInput, options: FitOptions, weights: Doubles | None, seed: int
) -> dict[str, Any]:
    """Return the stacked fields of the results. The `stop_reason` of a failed fit is -1."""
    matrices = [table.matrix for table in batch.tables]
    for index, table in enumerate(batch.tables):
        if "omit" in (options.nan_policy, table.nan_policy):
            # With a conflicting option, only the fits that have a missing value fail.
            has_conflict = find_nan_conflict(options, table.input_kind)
            matrices[index] = with_nan_policy(table, "raise" if has_conflict else "omit").matrix
    with ProgressBar(bool(options.verbose)) as progress:
        fields = _core.fit_batch(
            matrices,
            batch.offsets,
            batch.stack,
            batch.grouped_rows,
            weights,
            options.to_core(seed, is_float32=False),
            [table.is_float32 for table in batch.tables],
            _check_batch_centers(batch, options),
            _draw_samples(batch, options, weights, seed),
            make_resources(batch.nbytes, options.n_threads, progress),
        )
        progress.finish("fitted", len(batch.groups))
    return fields


def find_errors(
    batch: BatchInput,
    options: FitOptions,
    weights: Doubles | None,
    seed: int,
    fields: dict[str, Any],
) -> dict[int, str]:
    """Return the message of each fit that `kmeans` rejects, by repeating it as a single fit."""
    has_failed = fields["stop_reason"] < 0
    is_suspect = has_failed.copy()
    if options.nan_policy == "omit" or batch.tables[0].nan_policy == "omit":
        # The core sets a column without observed values to 0.
        is_suspect |= ~fields["centers"].any(axis=1).all(axis=1)
    # The seed selects the same training rows. The other options do not affect the errors.
    overrides: dict[str, Any] = {"verbose": False, "random_state": seed, "max_iter": 1}
    if options.has_initial_centers:
        overrides["init"] = "random"
    single_options = FitOptions(**vars(options) | overrides)
    errors = {}
    for index in np.flatnonzero(is_suspect).tolist():
        fit_weights = None if weights is None else weights[batch.get_rows(index)]
        try:
            run_fit(batch.get_table(index), single_options, fit_weights)
        except ValueError as error:
            errors[index] = str(error)
        else:
            if has_failed[index]:
                raise RuntimeError(f"fit {index} failed in the batch, but not as a single fit")
    return errors


def _check_batch_centers(batch: BatchInput, options: FitOptions) -> list[Floats]:
    """Return no initial centers, one array for all fits, or one array for each fit."""
    if not options.has_initial_centers:
        return []
    init, n_fits, tables = options.init, len(batch.groups), batch.tables
    if np.ndim(init) != 3:
        return [check_initial_centers(init, table, options) for table in tables]
    if len(init) != n_fits:
        raise ValueError(f"init has centers for {len(init)} fits, but there are {n_fits} fits")
    return [check_initial_centers(init[i], tables[i % len(tables)], options) for i in range(n_fits)]


def _draw_samples(
    batch: BatchInput, options: FitOptions, weights: Doubles | None, seed: int
) -> dict[int, Any]:
    """Return the training rows of each fit that `max_samples_per_cluster` limits."""
    if options.max_samples_per_cluster is None:
        return {}
    samples = {}
    for index, n_rows in enumerate(np.diff(batch.offsets).tolist()):
        if size := options.get_sample_size(n_rows):
            fit_weights = None if weights is None else weights[batch.get_rows(index)]
            samples[index] = draw_training_rows(n_rows, fit_weights, size, seed)
    return samples
