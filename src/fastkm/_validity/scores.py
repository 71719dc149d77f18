"""Scores of one partition, with the signatures of scikit-learn's."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.conversion import as_dense_table, as_table
from .._data.labels import EncodedLabels, encode_labels, sample_by_cluster
from .._data.table import Labels, NanPolicy, Table, suggest_nan_policy
from .._io.adapter import apply_nan_policy
from .._pairwise.delegated import DELEGATED_METRICS, compute_delegated_silhouettes
from .._pairwise.metric_space import (
    MASKED_NORMS,
    make_metric_space,
    resolve_metric_alias,
    resolve_missing_values,
)
from .._pairwise.silhouettes import Silhouettes
from .._pairwise.sums import sum_pairs
from .._runtime.config import convert_n_jobs, resolve_n_threads
from .._runtime.context import ExecutionContext
from .._runtime.float_environment import use_default_float_environment
from .._runtime.progress import ProgressBar
from .._utils.validation import RandomState, check_count, draw_private_seed
from .indices.centroids import compute_mean_max_similarity
from .indices.partitions import Partition, PartitionSet
from .indices.scatter import compute_calinski_harabasz

Metric = str | Callable[..., float]


@use_default_float_environment
def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: Metric = "euclidean",
    sample_size: int | None = None,
    random_state: RandomState = None,
    p: float | None = None,
    n_threads: int | None = None,
    n_jobs: int | None = None,
    verbose: bool | None = None,
    nan_policy: NanPolicy = "raise",
    **kwds: Any,
) -> float:
    """Compute the mean silhouette of a clustering, which measures how well it is separated.

    `silhouette_samples` defines the silhouette of a row. The exact mean compares all pairs of rows,
    so its time grows with the square of `n_samples`. Its memory grows only linearly. Pass
    `sample_size` for a faster estimate. This function replaces
    ``sklearn.metrics.silhouette_score``.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The data that was clustered. With ``metric="precomputed"``, pass the square matrix of the
        distances between its rows.
    labels : array-like of shape (n_samples,)
        The cluster of each row. Labels can have any type. There must be at least 2 and at most
        ``n_samples - 1`` distinct labels.
    metric : str or callable, default="euclidean"
        The distance between rows. The built-in metrics are "euclidean" (or "l2"), "sqeuclidean",
        "manhattan" (or "cityblock", "l1"), "chebyshev" (or "maximum"), "minkowski", "canberra",
        "cosine", "jaccard" (or "binary") and "precomputed". You can also pass another scikit-learn
        metric, such as "correlation", or a function of two rows. SciPy and scikit-learn then
        compute the distances, on one thread.
    sample_size : int, optional
        If given, the mean is estimated from a sample of about this many rows. The sample is drawn
        from each cluster separately, so that small clusters are represented. By default, all rows
        are used.
    random_state : int, RandomState, Generator or None, default=None
        The random seed for the sample. NumPy's global random state is never used.
    p : float, optional
        The exponent for ``metric="minkowski"``. It must be at least 0.1, and is 2 by default.
    n_threads : int, optional
        The number of threads. The default is all the CPUs that the process may use.
    n_jobs : int, optional
        scikit-learn's name for the number of threads, used if `n_threads` is omitted. -1 means all
        CPUs, and -2 means all but one.
    verbose : bool, optional
        Whether to show a progress bar. By default, one appears after two seconds if the output is a
        terminal.
    nan_policy : {"raise", "omit"}, default="raise"
        How to handle NaN. "raise" raises a `ValueError`. "omit" treats NaN as a missing value: the
        distance between two rows is computed from the columns in which both have a value, and is
        then scaled up to the full number of columns. With missing values, `metric` must be
        "euclidean", "sqeuclidean" or "manhattan".
    **kwds
        Other keyword arguments are passed to the distance function, as in scikit-learn.

    Returns
    -------
    float
        The mean silhouette, from -1 to 1. Higher is better. A value near 0 means that the clusters
        overlap.

    Examples
    --------
    >>> import fastkm
    >>> round(fastkm.silhouette_score([[0], [2], [9], [11]], [0, 0, 1, 1]), 3)
    0.775
    """
    table = apply_nan_policy(as_table(X), nan_policy)
    encoded, _ = _check_labels(labels, table.n_rows)
    rows = np.arange(table.n_rows)
    if sample_size is not None:
        rng = np.random.default_rng(draw_private_seed(random_state))
        rows = sample_by_cluster([encoded], check_count("sample_size", sample_size), rng)
    n_threads = resolve_n_threads(convert_n_jobs(n_jobs) if n_threads is None else n_threads)
    result = _compute_silhouettes(table, rows, encoded, metric, p, kwds, n_threads, verbose)
    return result.estimate_mean(np.bincount(encoded))


@use_default_float_environment
def silhouette_samples(
    X: Any,
    labels: Any,
    *,
    metric: Metric = "euclidean",
    return_neighbors: bool = False,
    p: float | None = None,
    n_threads: int | None = None,
    n_jobs: int | None = None,
    verbose: bool | None = None,
    nan_policy: NanPolicy = "raise",
    **kwds: Any,
) -> Any:
    """Compute the silhouette of each row, which measures how well it fits its cluster.

    Let a be the mean distance from a row to the other rows of its cluster, and b its mean distance
    to the rows of the nearest other cluster. The row's silhouette is ``(b - a) / max(a, b)``. This
    function replaces ``sklearn.metrics.silhouette_samples``.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The data that was clustered. With ``metric="precomputed"``, pass the square matrix of the
        distances between its rows.
    labels : array-like of shape (n_samples,)
        The cluster of each row. Labels can have any type. There must be at least 2 and at most
        ``n_samples - 1`` distinct labels.
    metric : str or callable, default="euclidean"
        The distance between rows. The built-in metrics are "euclidean" (or "l2"), "sqeuclidean",
        "manhattan" (or "cityblock", "l1"), "chebyshev" (or "maximum"), "minkowski", "canberra",
        "cosine", "jaccard" (or "binary") and "precomputed". You can also pass another scikit-learn
        metric, such as "correlation", or a function of two rows. SciPy and scikit-learn then
        compute the distances, on one thread.
    return_neighbors : bool, default=False
        Whether to also return the nearest other cluster of each row.
    p : float, optional
        The exponent for ``metric="minkowski"``. It must be at least 0.1, and is 2 by default.
    n_threads : int, optional
        The number of threads. The default is all the CPUs that the process may use.
    n_jobs : int, optional
        scikit-learn's name for the number of threads, used if `n_threads` is omitted. -1 means all
        CPUs, and -2 means all but one.
    verbose : bool, optional
        Whether to show a progress bar. By default, one appears after two seconds if the output is a
        terminal.
    nan_policy : {"raise", "omit"}, default="raise"
        How to handle NaN. "raise" raises a `ValueError`. "omit" treats NaN as a missing value: the
        distance between two rows is computed from the columns in which both have a value, and is
        then scaled up to the full number of columns. With missing values, `metric` must be
        "euclidean", "sqeuclidean" or "manhattan".
    **kwds
        Other keyword arguments are passed to the distance function, as in scikit-learn.

    Returns
    -------
    silhouettes : float64 ndarray of shape (n_samples,)
        The silhouette of each row, from -1 to 1. A negative value means that the row is closer to
        another cluster than to its own. A row that is alone in its cluster has the value 0.
    neighbors : ndarray of shape (n_samples,)
        For each row, the label of the other cluster with the smallest mean distance. Returned only
        if `return_neighbors` is True.

    Examples
    --------
    >>> import fastkm
    >>> fastkm.silhouette_samples([[0], [2], [10]], ["a", "a", "b"]).tolist()
    [0.8, 0.75, 0.0]
    """
    table = apply_nan_policy(as_table(X), nan_policy)
    encoded, classes = _check_labels(labels, table.n_rows)
    rows = np.arange(table.n_rows)
    n_threads = resolve_n_threads(convert_n_jobs(n_jobs) if n_threads is None else n_threads)
    result = _compute_silhouettes(table, rows, encoded, metric, p, kwds, n_threads, verbose)
    if return_neighbors:
        return result.silhouette_values, classes[result.neighbors]
    return result.silhouette_values


@use_default_float_environment
def calinski_harabasz_score(
    X: Any, labels: Any, *, n_threads: int | None = None, nan_policy: NanPolicy = "raise"
) -> float:
    """Compute the Calinski-Harabasz score of a clustering.

    The score is the variance between the clusters divided by the variance within them. This
    function replaces ``sklearn.metrics.calinski_harabasz_score``.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The data that was clustered.
    labels : array-like of shape (n_samples,)
        The cluster of each row. Labels can have any type. There must be at least 2 and at most
        ``n_samples - 1`` distinct labels.
    n_threads : int, optional
        The number of threads. The default is all the CPUs that the process may use.
    nan_policy : {"raise", "omit"}, default="raise"
        How to handle NaN. "raise" raises a `ValueError`. "omit" treats NaN as a missing value, and
        computes the means and distances from the other values.

    Returns
    -------
    float
        The score. Higher is better. It is NaN if all rows are equal, and otherwise infinite if
        every row equals the mean of its cluster.

    Examples
    --------
    >>> import fastkm
    >>> fastkm.calinski_harabasz_score([[0], [2], [10], [12]], [0, 0, 1, 1])
    50.0
    """
    return compute_calinski_harabasz(_make_partition(X, labels, n_threads, nan_policy))


@use_default_float_environment
def davies_bouldin_score(
    X: Any, labels: Any, *, n_threads: int | None = None, nan_policy: NanPolicy = "raise"
) -> float:
    """Compute the Davies-Bouldin score of a clustering.

    The radius of a cluster is the mean distance from its rows to its mean. The similarity of two
    clusters is the sum of their radii divided by the distance between their means. The score is the
    average similarity of each cluster to its most similar cluster. This function replaces
    ``sklearn.metrics.davies_bouldin_score``.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The data that was clustered.
    labels : array-like of shape (n_samples,)
        The cluster of each row. Labels can have any type. There must be at least 2 and at most
        ``n_samples - 1`` distinct labels.
    n_threads : int, optional
        The number of threads. The default is all the CPUs that the process may use.
    nan_policy : {"raise", "omit"}, default="raise"
        How to handle NaN. "raise" raises a `ValueError`. "omit" treats NaN as a missing value, and
        computes the means and distances from the other values.

    Returns
    -------
    float
        The score, at least 0. Lower is better. It is infinite if two clusters have the same mean.

    Examples
    --------
    >>> import fastkm
    >>> fastkm.davies_bouldin_score([[0], [2], [10], [12]], [0, 0, 1, 1])
    0.2
    """
    partition = _make_partition(X, labels, n_threads, nan_policy)
    return compute_mean_max_similarity(partition, partition.mean_radii)


def _check_labels(labels: Any, n_rows: int) -> EncodedLabels:
    encoded, classes = encode_labels(labels, n_rows)
    if not 1 < len(classes) < n_rows:
        raise ValueError(
            f"Number of labels is {len(classes)}, but a score needs from 2 to "
            f"n_samples - 1 = {n_rows - 1} clusters"
        )
    return encoded, classes


def _compute_silhouettes(
    table: Table,
    rows: NDArray[np.intp],
    labels: Labels,
    metric: Metric,
    p: float | None,
    parameters: dict[str, Any],
    n_threads: int,
    verbose: bool | None,
) -> Silhouettes:
    if not callable(metric):
        metric = resolve_metric_alias(metric, DELEGATED_METRICS)
    is_sparse_precomputed = metric == "precomputed" and table.input_kind == "sparse"
    with ProgressBar(verbose) as progress:
        if callable(metric) or metric in DELEGATED_METRICS or parameters or is_sparse_precomputed:
            table = resolve_missing_values(table, metric)
            if p is not None and (callable(metric) or metric == "minkowski"):
                parameters["p"] = p
            return compute_delegated_silhouettes(table, rows, labels, metric, parameters, progress)
        context = ExecutionContext(n_threads=n_threads, progress=progress)
        with suggest_nan_policy(metric in MASKED_NORMS):
            space = make_metric_space(table, metric, 2 if p is None else p, context)
        return sum_pairs(space, rows, [labels], detailed=False, context=context)[0]


def _make_partition(X: Any, labels: Any, n_threads: int | None, nan_policy: NanPolicy) -> Partition:
    table = apply_nan_policy(as_dense_table(X), nan_policy)
    context = ExecutionContext(n_threads=n_threads)
    encoded, classes = _check_labels(labels, table.n_rows)
    with suggest_nan_policy():
        space, k = make_metric_space(table, "euclidean", 2, context), len(classes)
    return PartitionSet(space, {k: encoded}, [k], context)[k]
