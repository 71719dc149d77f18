"""The function interface of k-means and k-means++."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._data.conversion import as_table
from ._data.scaling import attach_scaling
from ._data.table import (
    Doubles,
    Floats,
    NanPolicy,
    Table,
    locate_invalid_values,
    suggest_nan_policy,
)
from ._io.adapter import Input, as_input
from ._io.atomic import resolve_path
from ._io.directories import check_not_discoverable
from ._io.shards import AnyPath
from ._io.stream import Stream
from ._result import KMeansResult
from ._runtime.config import make_resources
from ._solvers.options import FitOptions, Init, Refine
from ._solvers.registry import find_nan_conflict, run_solver
from ._utils.validation import RandomState, check_count, check_n_clusters, check_weights, draw_seed
from ._utils.warn import warn_at_caller

_MAX_LOCAL_TRIALS = 1024


class FewDistinctRowsWarning(UserWarning):
    """Warning that a fit ended with at least one empty cluster.

    The usual cause is that `X` has fewer distinct rows than `n_clusters`. Reduce `n_clusters` in
    that case. The warning is also given if the fit reaches `max_iter` while a cluster is empty.
    """


def kmeans(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    init: Init = "auto",
    n_init: int | Literal["auto"] = "auto",
    max_iter: int = 300,
    tol: float = 1e-4,
    random_state: RandomState = None,
    n_threads: int | None = None,
    refine: Refine = "auto",
    algorithm: str = "lloyd",
    metric: str = "euclidean",
    verbose: bool | int = False,
    checkpoint: AnyPath | None = None,
    compute_labels: bool = True,
    max_samples_per_cluster: int | None = None,
    nan_policy: NanPolicy = "raise",
    size_min: int | None = None,
    size_max: int | None = None,
) -> KMeansResult:
    """Cluster the rows of `X` with k-means.

    K-means divides the rows into `n_clusters` clusters and represents each cluster by its center.
    It minimizes the inertia, which is the sum of the squared distances from the rows to their
    centers. `KMeans` offers the same fit as a scikit-learn estimator. This function does not import
    scikit-learn.

    Read more in `docs/fitting.md`.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features), path or Stream
        The data to cluster. It is never modified. It can be:

        - An array of any real dtype and memory layout, a memory map, a nested list or a SciPy
          sparse matrix.
        - A data frame from pandas, Polars, Arrow or another library that narwhals supports. A
          column of lists, such as embeddings, provides one feature for each list element.
        - A CPU tensor that supports DLPack, such as a PyTorch tensor.
        - The path of `.npy` or Parquet files, or the result of `scan`. The rows are then read from
          disk in chunks, so they need not fit in memory.
        - The result of `standardize`. The fit stores the scaling, so that `predict` accepts rows in
          their original units.
    n_clusters : int
        The number of clusters.
    sample_weight : array-like of shape (n_samples,), optional
        The weight of each row. Weights must be finite and non-negative. A row with weight 0 gets a
        label but does not affect the centers. By default, all rows have weight 1.
    init : str, array or callable, default="auto"
        How to choose the initial centers:

        - "k-means++" selects rows that are far apart. See `kmeans_plusplus`.
        - "hierarchical" divides the data into coarse groups, clusters each group, and improves the
          centers with a local search. It is much faster than "k-means++" for many clusters.
        - "random" selects rows at random.
        - "auto" uses "hierarchical" for 512 or more clusters, and for 64 or more clusters if
          ``n_clusters * n_features`` is at least 65,536. Otherwise it uses "k-means++", as it also
          does for sparse data, missing values, ``metric="manhattan"`` and ``algorithm="hartigan"``.
          On one column, the default algorithm and metric need no initial centers: "auto" then
          gives an inertia within 0.1% of the optimum.
        - An array of shape (n_clusters, n_features) gives the initial centers. If `X` is
          standardized, a plain array must be in standardized units too.
        - A callable is called as ``init(X, n_clusters, random_state=...)`` and must return such an
          array.
    n_init : int or "auto", default="auto"
        The number of runs, each from different initial centers. The run with the lowest inertia is
        returned. "auto" makes one run if that run includes the local search (see `refine`).
        Otherwise it makes ``2_000_000 // (n_samples * n_features * n_clusters)`` runs, but at least
        1 and at most 10; rows with weight 0 are not counted. If `init` is an array, there is only
        one run, and a larger `n_init` gives a `RuntimeWarning`.
    max_iter : int, default=300
        The maximum number of iterations in one run. The limit applies separately to each trial of
        the local search.
    tol : float, default=1e-4
        The relative tolerance for convergence. A run stops when no label changes, or when an
        iteration meets two conditions: it lowers the inertia by at most `tol` times its value, and
        the squared movements of the centers sum to at most `tol` times the mean variance of the
        columns. After a hierarchical initialization, or a local search on a large table, only the
        inertia is tested. With ``tol=0``, a run continues until no label changes.
    random_state : int, RandomState, Generator or None, default=None
        The seed for the initialization and for sampling. Pass an integer to get bit-identical
        results on every CPU and with any number of threads.
    n_threads : int, optional
        The number of threads. The default is all the CPUs that the process may use, given its CPU
        affinity, its cgroup quota and the OpenMP settings. The result does not depend on it.
    refine : "auto" or bool, default="auto"
        Controls the local search. Classic k-means can stop with two centers in one group of rows
        while another center covers two groups. The search repairs this: it splits clusters with a
        high inertia, merges the closest pairs, and keeps the change if the total inertia is lower.

        - "auto" starts each run with a short search, on a weighted sample if `X` is large. The
          search is skipped if `init` is an array or a callable, or if `algorithm` is "hartigan" or
          "hierarchical".
        - True also runs a longer search after the best run, for any `init` and `algorithm`. It
          takes more time, and usually gives a lower inertia than "auto". A streamed, Dask or
          sampled fit searches only a sample, so its inertia on all rows can also be higher.
        - False runs the classic algorithm without the search.
    algorithm : {"lloyd", "elkan", "hartigan", "hierarchical", "optimal"}, default="lloyd"
        The k-means algorithm:

        - "lloyd" alternates between assigning each row to its nearest center and moving each center
          to the mean of its rows.
        - "elkan" is accepted for compatibility with scikit-learn. It is the same as "lloyd".
        - "hartigan" is the Hartigan-Wong algorithm, the default in R. It moves one row at a time,
          uses one thread for each run, and ignores `tol`.
        - "hierarchical" divides the data into coarse groups and clusters each group separately. For
          thousands of clusters it is faster than "lloyd", but its inertia is higher. See
          `docs/large-k.md`.
        - "optimal" finds the lowest possible inertia. `X` must have one column. See
          `docs/one-column.md`.
    metric : {"euclidean", "cosine", "manhattan"}, default="euclidean"
        The distance between a row and a center. "cosine" gives spherical k-means, which compares
        only the directions of the rows and returns centers of unit length. "manhattan" gives
        k-medians, whose centers are the medians of their clusters.
    verbose : bool, default=False
        Whether to show a progress bar on standard error.
    checkpoint : str or PathLike, optional
        A file in which the fit saves its state after each iteration. If the fit is interrupted,
        repeat the same call to resume from that file. The file is deleted when the fit completes.
        `X` must be a path or a `Stream`.
    compute_labels : bool, default=True
        Whether to label the rows. If False, the result has the centers, but its labels, sizes and
        sums of squares are None. With ``algorithm="hierarchical"`` or `max_samples_per_cluster`,
        this saves a pass over the data.
    max_samples_per_cluster : int, optional
        If given, the centers are fitted on a random sample of at most
        ``max_samples_per_cluster * n_clusters`` rows, and then all rows are labeled. faiss does
        this with a value of 256. By default, the centers are fitted on all rows.
    nan_policy : {"raise", "omit"}, default="raise"
        How to handle NaN. "raise" raises a `ValueError`. "omit" treats NaN as a missing value: a
        row is compared with the centers only in the columns where it has a value, and each center
        is the mean of the values that are present. Missing values require dense data, Lloyd's
        algorithm and the Euclidean metric. See `docs/missing-values.md`.
    size_min, size_max : int, optional
        The smallest and the largest number of rows that a cluster may have. The labels then have
        the lowest inertia that these limits allow at the returned centers, so a row may not be in
        the cluster of its nearest center. `predict` ignores the limits. They require dense data in
        memory, Lloyd's algorithm, and the Euclidean or cosine metric. See `docs/size-limits.md`.

    Returns
    -------
    KMeansResult
        The labels, centers, cluster sizes and sums of squares. The centers are float32 if `X` is
        float32 or bfloat16, and float64 otherwise.

    Raises
    ------
    ValueError
        If the data or a parameter is invalid, or the combination of parameters is not supported.

    Warns
    -----
    FewDistinctRowsWarning
        If a cluster is empty at the end of the fit.

    Examples
    --------
    >>> import fastkm
    >>> X = [[0], [1], [10], [12]]
    >>> result = fastkm.kmeans(X, 2, random_state=0)
    >>> sorted(result.centers.ravel().tolist())
    [0.5, 11.0]
    >>> result.inertia
    2.5
    """
    options = FitOptions.from_arguments(locals())
    result = run_fit(as_input(X), options, sample_weight)
    warn_if_empty_clusters(result, options, FewDistinctRowsWarning)
    return result


def k_means(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    init: Init = "auto",
    n_init: int | Literal["auto"] = "auto",
    max_iter: int = 300,
    verbose: bool | int = False,
    tol: float = 1e-4,
    random_state: RandomState = None,
    copy_x: bool = True,
    algorithm: str = "lloyd",
    return_n_iter: bool = False,
    n_threads: int | None = None,
    refine: Refine = "auto",
) -> tuple[Any, ...]:
    """Cluster the rows of `X` with k-means, and return the result as a tuple.

    This function replaces ``sklearn.cluster.k_means`` in existing code. In new code, prefer
    `kmeans`, which has more options and describes the shared parameters in full.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features), path or Stream
        The data to cluster.
    n_clusters : int
        The number of clusters.
    sample_weight : array-like of shape (n_samples,), optional
        The weight of each row. Weights must be finite and non-negative.
    init : str, array or callable, default="auto"
        How to choose the initial centers, or an array that contains them. See `kmeans`.
    n_init : int or "auto", default="auto"
        The number of runs. The run with the lowest inertia is returned.
    max_iter : int, default=300
        The maximum number of iterations in one run.
    verbose : bool, default=False
        Whether to show a progress bar on standard error.
    tol : float, default=1e-4
        The relative tolerance for convergence.
    random_state : int, RandomState, Generator or None, default=None
        The random seed. Pass an integer for reproducible results.
    copy_x : bool, default=True
        Accepted for compatibility with scikit-learn. It has no effect: `X` is never modified.
    algorithm : str, default="lloyd"
        The k-means algorithm. See `kmeans` for the choices.
    return_n_iter : bool, default=False
        Whether to also return the number of iterations.
    n_threads : int, optional
        The number of threads. The default is all the CPUs that the process may use.
    refine : "auto" or bool, default="auto"
        Controls the local search that lowers the inertia. False runs the classic algorithm.

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
        The cluster centers.
    labels : ndarray of shape (n_samples,)
        The index of each row's cluster.
    inertia : float
        The sum of the squared distances from the rows to their centers.
    n_iter : int
        The number of iterations in the best run. Returned only if `return_n_iter` is True.

    Examples
    --------
    >>> import fastkm
    >>> centers, labels, inertia = fastkm.k_means([[0], [1], [10], [12]], 2, init=[[0], [10]])
    >>> labels.tolist(), inertia
    ([0, 0, 1, 1], 2.5)
    """
    options = FitOptions.from_arguments(locals())
    result = run_solver(as_input(X), options, sample_weight)
    warn_if_empty_clusters(result, options, FewDistinctRowsWarning)
    return (result.centers, result.labels, result.inertia, result.n_iter)[: 3 + bool(return_n_iter)]


def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    x_squared_norms: Any = None,
    random_state: RandomState = None,
    n_local_trials: int | None = None,
    n_threads: int | None = None,
    metric: str = "euclidean",
) -> tuple[Floats, NDArray[np.intp]]:
    """Select rows of `X` as initial centers, with greedy k-means++.

    The centers are selected one at a time. Each step draws several candidate rows, favoring those
    that are far from the centers selected so far, and keeps the candidate that lowers the inertia
    most. This function replaces ``sklearn.cluster.kmeans_plusplus``.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The data. It must be in memory: paths and streams are not accepted.
    n_clusters : int
        The number of centers to select.
    sample_weight : array-like of shape (n_samples,), optional
        The weight of each row. Weights must be finite and non-negative.
    x_squared_norms : array-like of shape (n_samples,), optional
        Accepted for compatibility with scikit-learn. Its values are not used.
    random_state : int, RandomState, Generator or None, default=None
        The random seed. Pass an integer for reproducible results.
    n_local_trials : int, optional
        The number of candidates for each center, from 1 to 1,024. The default is
        ``2 + int(log(n_clusters))``.
    n_threads : int, optional
        The number of threads. The default is all the CPUs that the process may use.
    metric : {"euclidean", "cosine", "manhattan"}, default="euclidean"
        The distance between rows.

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
        The selected rows.
    indices : ndarray of shape (n_clusters,)
        The indices of the selected rows in `X`.

    Examples
    --------
    >>> import fastkm
    >>> centers, indices = fastkm.kmeans_plusplus([[0], [0], [10], [10]], 2, random_state=0)
    >>> sorted(centers.ravel().tolist())
    [0.0, 10.0]
    """
    table = as_table(X)
    options = FitOptions(check_n_clusters(n_clusters, table.n_rows), metric=metric)
    weights = check_weights(sample_weight, table.n_rows)
    if x_squared_norms is not None and len(x_squared_norms) != table.n_rows:
        raise ValueError(
            f"x_squared_norms has length {len(x_squared_norms)}, but X has {table.n_rows} rows"
        )
    seeding = options.to_core(draw_seed(random_state), table.is_float32)
    if n_local_trials is not None:
        seeding.n_local_trials = check_count("n_local_trials", n_local_trials, 1, _MAX_LOCAL_TRIALS)
    resources = make_resources(table.nbytes, n_threads)
    with locate_invalid_values(table, weights):
        rows = _core.select_kmeans_plusplus_rows(table.matrix, weights, seeding, resources)
    centers = attach_scaling(table.take(rows, table.result_dtype), table.scaling)
    return centers, np.array(rows, dtype=np.intp)


def run_fit(rows: Input, options: FitOptions, sample_weight: Any) -> KMeansResult:
    """Run the solver. Check the path of a checkpoint first, and delete the file at the end."""
    suggestion = suggest_nan_policy(find_nan_conflict(options, rows.input_kind) is None)
    if options.checkpoint is None:
        with suggestion:
            result = run_solver(rows, options, sample_weight)
        if result.nan_policy == "omit" and isinstance(rows, Table):
            _check_observed_columns(rows, check_weights(sample_weight, rows.n_rows), result.centers)
        return result
    path = Path(options.checkpoint)
    if isinstance(rows, Stream):
        check_not_discoverable({f"checkpoint={str(path)!r}": path}, rows.roots)
    with suggestion:
        result = run_solver(rows, options, sample_weight)
    resolve_path(path).unlink(missing_ok=True)
    return result


def _check_observed_columns(table: Table, weights: Doubles | None, centers: Floats) -> None:
    """Reject a column with no observed value. The core sets such a column of the centers to 0."""
    is_observed = np.asarray(centers).any(axis=0) | (table.input_kind == "sparse")
    blocks = table.iter_blocks()
    while not is_observed.all() and (block := next(blocks, None)) is not None:
        rows, values = block
        is_observed |= ~np.isnan(values if weights is None else values[weights[rows] > 0]).all(0)
    table.check_observed_columns(is_observed)


def warn_if_empty_clusters(
    result: KMeansResult, options: FitOptions, category: type[Warning]
) -> None:
    if result.stop_reason == "too_few_distinct_rows":
        n_clusters = options.n_clusters
        rows = "X" if options.max_samples_per_cluster is None else "the sample of X"
        cause = f"{rows} has fewer distinct rows than {n_clusters=}, not counting rows of weight 0"
    elif result.stop_reason == "max_iter" and result.sizes is not None and result.sizes.min() == 0:
        cause = "the fit stopped at max_iter. Increase max_iter, or reduce n_clusters"
    else:
        return
    warn_at_caller(f"Some clusters are empty: {cause}", category)
