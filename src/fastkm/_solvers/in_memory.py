"""The solver for a dense or sparse table in memory. The core runs the complete fit."""

from dataclasses import replace
from typing import Any

import numpy as np

from .. import _core
from .._data.conversion import as_dense_table
from .._data.table import Doubles, Floats, Table, locate_invalid_values
from .._result import KMeansResult
from .._runtime.config import make_resources
from .._runtime.progress import ProgressBar
from .._standardize import convert_units
from .._utils.validation import check_n_clusters, check_weights, draw_seed
from .options import FitOptions
from .size_limits import check_feasibility


def fit_table(table: Table, options: FitOptions, sample_weight: Any = None) -> KMeansResult:
    if options.checkpoint is not None:
        raise ValueError(
            "checkpoint is for streamed fits and Dask: pass X as a path or as fastkm.scan(X)"
        )
    check_n_clusters(options.n_clusters, table.n_rows)
    if options.size_limits:
        check_feasibility(options.size_min, options.size_max, options.n_clusters, table.n_rows)
    weights = check_weights(sample_weight, table.n_rows)
    # Drawing from NumPy's global state takes as long as the iterations on a small table.
    is_seed_unused = options.random_state is None and not options.uses_random_numbers
    seed = 0 if is_seed_unused else draw_seed(options.random_state)
    initial_centers = []
    if options.has_initial_centers:
        initial_centers = [check_initial_centers(options.init, table, options)]
    elif callable(options.init):
        initial_centers = _call_init(table, weights, options, seed)

    rows = None
    if size := options.get_sample_size(table.n_rows):
        rows = draw_training_rows(table.n_rows, weights, size, seed)
    core_options = options.to_core(seed, table.is_float32)
    with locate_invalid_values(table, weights), ProgressBar(bool(options.verbose)) as progress:
        resources = make_resources(table.nbytes, options.n_threads, progress)
        fields = _core.fit(table.matrix, weights, core_options, initial_centers, rows, resources)
        n_steps = fields["n_iter"] or options.n_clusters  # A hierarchy has no iterations.
        progress.finish(fields["stop_reason"].replace("_", " "), n_steps)
    return make_result(fields, table, options)


def fit_centers(table: Table, weights: Doubles | None, options: FitOptions) -> KMeansResult:
    """Fit gathered rows, without labels. They may be fewer than `n_clusters`."""
    if table.n_rows < options.n_clusters:
        rows = np.arange(options.n_clusters) % table.n_rows
        table, weights = table.subset(rows), None if weights is None else weights[rows]
    options = replace(options, compute_labels=False, max_samples_per_cluster=None, checkpoint=None)
    return fit_table(table, options, weights)


def make_result(fields: dict[str, Any], schema: Table, options: FitOptions) -> KMeansResult:
    """Complete the fields that the core returns. The ones that it omits are None."""
    fields = dict.fromkeys(["labels", "sizes", "within_ss", "inertia", "between_ss"]) | fields
    fields["centers"] = fields["centers"].astype(schema.result_dtype, copy=False)
    return KMeansResult(**fields, **get_schema_fields(schema, options))


def get_schema_fields(schema: Table, options: FitOptions) -> dict[str, Any]:
    """Return the fields of a result that do not depend on the values of the rows."""
    return {
        "columns": schema.columns,
        "scaling": schema.scaling,
        "nan_policy": "omit" if options.nan_policy == "omit" else schema.nan_policy,
        "metric": options.metric,
        "algorithm": options.algorithm,
    }


def draw_training_rows(n_rows: int, weights: Doubles | None, size: int, seed: int) -> Any:
    if weights is None:
        return _core.draw_stratified_sample(n_rows, size, seed)
    rows = np.flatnonzero(weights).astype(np.uintp)
    return rows[_core.draw_stratified_sample(len(rows), size, seed)]


def check_initial_centers(init: Any, schema: Table, options: FitOptions) -> Floats:
    """Validate an array of initial centers, and round it to the dtype of the result."""
    table = as_dense_table(init, "init")
    shape, expected = (table.n_rows, table.n_columns), (options.n_clusters, schema.n_columns)
    if shape != expected:
        raise ValueError(
            f"init has shape {shape}, which does not match (n_clusters, n_features) = {expected}"
        )
    table.check_columns(schema.n_columns, schema.columns)
    is_converted = type(init) is np.ndarray and init.dtype == schema.result_dtype
    if is_converted and float(np.abs(init).max()) <= _core.MAX_MAGNITUDE:
        centers: Floats = init.copy()
    else:
        centers = _convert_initial_centers(table, schema)
    if options.metric == "cosine" and np.count_nonzero(centers) < centers.size:
        as_dense_table(centers, "init").check_nonzero_rows()
    return centers


def _convert_initial_centers(table: Table, schema: Table) -> Floats:
    table.check_values()
    with np.errstate(over="ignore"):
        centers = table.take(slice(None), schema.result_dtype)
        if table.scaling is not None and schema.scaling is not None:
            centers = convert_units(table, schema.scaling, schema.result_dtype)
    if not np.isfinite(centers).all():
        raise ValueError("init has values too large for float32, the dtype of X")
    return centers


def _call_init(
    table: Table, weights: Doubles | None, options: FitOptions, seed: int
) -> list[Floats]:
    """Call `options.init` once for each run."""
    table.check_values()
    k, n_init, random_state = options.n_clusters, options.n_init, options.random_state
    if n_init == "auto":
        n_rows = table.n_rows if weights is None else int(np.count_nonzero(weights))
        n_init = _core.compute_auto_n_init(n_rows, table.n_columns, k)
    if not isinstance(random_state, np.random.RandomState):
        random_state = np.random.RandomState(seed % 2**32)
    X = table.to_floats()
    if isinstance(X, np.ndarray):
        X = X.view()
        X.flags.writeable = False
    arrays = (options.init(X, k, random_state=random_state) for _ in range(n_init))
    return [check_initial_centers(array, table, options) for array in arrays]
