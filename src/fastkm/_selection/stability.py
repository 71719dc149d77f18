"""The stability of clusters under bootstrap resampling. Hennig (2007)."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.labels import sample_by_cluster
from .._data.table import Doubles, Labels, NanPolicy, Table
from .._predict import predict_fitted_labels
from .._runtime.context import ExecutionContext, RandomStream
from .._runtime.float_environment import use_default_float_environment
from .._runtime.progress import ProgressBar
from .._solvers.methods import check_method, fit_method, get_method_metric
from .._solvers.registry import SOLVERS
from .._solvers.sweep import should_fit_concurrently
from .._stability import Stability
from .._utils.text import format_choices
from .._utils.validation import RandomState, check_count, check_n_clusters, draw_private_seed
from .._validity.indices.partitions import MAX_CLUSTERS
from .rows import load_rows

_MAX_RESAMPLES = 100_000

# The effort of `estimate_stability`.
_ESTIMATE_RESAMPLES = (8, 20)
_CLEAR_JACCARD = 0.9  # If every cluster reaches this, further resamples are not needed.
_ESTIMATE_ROWS, _ESTIMATE_ROWS_PER_CLUSTER = 2_000, 50
_ESTIMATE_MAX_CLUSTERS = 200


@use_default_float_environment
def assess_stability(
    X: Any,
    n_clusters: int,
    *,
    n_resamples: int = 100,
    method: str = "kmeans",
    sample_weight: Any = None,
    random_state: RandomState = 0,
    n_threads: int | None = None,
    verbose: bool | None = None,
    nan_policy: NanPolicy = "raise",
) -> Stability:
    """Cluster `X`, and measure whether the same clusters appear when its rows are resampled.

    Each bootstrap resample draws `n_samples` rows with replacement and drops the repeats, as R's
    ``fpc::clusterboot`` does. The resample is clustered from scratch. Each original cluster is then
    compared with its most similar cluster in the resample by the Jaccard similarity, which is the
    size of their intersection divided by the size of their union. A cluster counts as stable if its
    mean similarity is at least 0.75.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features), path, Stream or Dask collection
        The data to cluster. It is not scaled, so call `standardize` first if the columns have
        different units. A path, a `Stream` or a Dask collection is sampled, as in `choose_k`.
    n_clusters : int
        The number of clusters, at most 2,000.
    n_resamples : int, default=100
        The number of bootstrap resamples, at most 100,000.
    method : str, default="kmeans"
        The clustering method. It can be any method of `choose_k` except a linkage.
    sample_weight : array-like of shape (n_samples,), optional
        The weight of each row in the fits and in the Jaccard similarities. A resample includes a
        row with its full weight or not at all.
    random_state : int, RandomState, Generator or None, default=0
        The random seed. The default is fixed, so repeated calls give the same result. NumPy's
        global random state is never used.
    n_threads : int, optional
        The number of threads. The default is all the CPUs that the process may use.
    verbose : bool, optional
        Whether to show a progress bar. By default, one appears after two seconds if the output is a
        terminal.
    nan_policy : {"raise", "omit"}, default="raise"
        How to handle NaN. "raise" raises a `ValueError`. "omit" treats NaN as a missing value, as
        in `kmeans`. With missing values, `method` must be "kmeans".

    Returns
    -------
    Stability
        The mean Jaccard similarity of each cluster. For each row, it has the label and the fraction
        of the resamples that assign the row to the same cluster.

    Examples
    --------
    >>> import fastkm
    >>> X = [[0], [1], [2], [50], [51], [52]] * 5
    >>> fastkm.assess_stability(X, 2).jaccard.tolist()
    [1.0, 1.0]
    """
    if (method := check_method(method)) not in SOLVERS:
        raise ValueError(f"method must be {format_choices(SOLVERS)}, got the linkage {method!r}")
    k = check_count("n_clusters", n_clusters, maximum=MAX_CLUSTERS)
    n_resamples = check_count("n_resamples", n_resamples, maximum=_MAX_RESAMPLES)
    with ProgressBar(verbose) as progress:
        context = ExecutionContext(draw_private_seed(random_state), n_threads, progress)
        table, weights, rows, _ = load_rows(X, sample_weight, k, method, context, nan_policy)
        check_n_clusters(k, table.n_rows)
        labels = fit_method(table, k, context, method, weights).labels
        if np.bincount(labels, weights, k).min() == 0:
            raise ValueError(f"X has fewer than n_clusters={k} distinct rows")
        stability = _bootstrap(table, weights, labels, [n_resamples], method, context)
    return replace(stability, rows=rows)


def estimate_stability(
    table: Table, labels: Labels, method: str, context: ExecutionContext
) -> Stability | None:
    """Assess given clusters, none of which is empty, with few resamples of a bounded sample.

    Return None for a linkage, and for too many clusters.
    """
    sizes = np.bincount(labels)
    if method not in SOLVERS or len(sizes) > _ESTIMATE_MAX_CLUSTERS:
        return None
    size = max(_ESTIMATE_ROWS, _ESTIMATE_ROWS_PER_CLUSTER * len(sizes))
    rows = weights = None
    if size < table.n_rows:
        rows = sample_by_cluster([labels], size, context.make_rng(RandomStream.STABILITY_SAMPLE))
        table, labels = table.subset(rows), labels[rows]
        weights = (sizes / np.bincount(labels))[labels]  # Small clusters are oversampled.
    stability = _bootstrap(table, weights, labels, _ESTIMATE_RESAMPLES, method, context)
    return replace(stability, rows=rows)


def _bootstrap(
    table: Table,
    weights: Doubles | None,
    labels: Labels,
    resample_counts: Sequence[int],
    method: str,
    context: ExecutionContext,
) -> Stability:
    """Fit resamples, and stop at the first of the ascending counts that gives a clear result."""
    k, metric = int(labels.max()) + 1, get_method_metric(method)
    population = None if weights is None else np.flatnonzero(weights)
    n_draws = table.n_rows if population is None else len(population)
    label_offsets = labels.astype(np.intp) * k

    def assess_resample(index: int, task_context: ExecutionContext) -> tuple[Doubles, NDArray[Any]]:
        rng = task_context.make_rng(RandomStream.BOOTSTRAP, index)
        is_drawn = np.zeros(n_draws, bool)
        is_drawn[rng.integers(n_draws, size=n_draws)] = True
        rows = np.flatnonzero(is_drawn) if population is None else population[is_drawn]
        row_weights = None if weights is None else weights[rows]
        fit_context = ExecutionContext(int(rng.integers(2**63)), task_context.n_threads)
        fit = fit_method(
            table.subset(rows),
            min(k, len(rows)),
            fit_context,
            method,
            row_weights,
            n_init=1,
        )
        predicted = predict_fitted_labels(table, fit.centers, task_context.n_threads, metric)
        pairs = label_offsets + predicted
        jaccard, is_match = match_clusters(
            np.bincount(pairs[rows], row_weights, k * k).reshape(k, k)
        )
        return jaccard, np.packbits(is_match.ravel()[pairs])

    jaccard_sums, n_present, n_matches = np.zeros(k), np.zeros(k), np.zeros(table.n_rows, np.int32)
    concurrent = should_fit_concurrently(table, k)
    for first, n_resamples in pairwise([0, *resample_counts]):
        indices = range(first, n_resamples)
        for jaccard, bits in context.map(assess_resample, indices, "resampling", concurrent):
            jaccard_sums += jaccard
            n_present += jaccard > 0
            n_matches += np.unpackbits(bits, count=table.n_rows)
        jaccard_means = jaccard_sums / np.maximum(n_present, 1)
        if jaccard_means.min() >= _CLEAR_JACCARD:
            break
    return Stability(jaccard_means, n_matches / n_resamples, labels, n_resamples)


def match_clusters(counts: NDArray[Any]) -> tuple[Doubles, NDArray[np.bool_]]:
    """Compare two partitions, given their contingency table.

    Return the highest Jaccard similarity of each cluster of the first partition, which is 0 only
    if it is empty, and for each pair of clusters whether they are each other's most similar.
    """
    unions = counts.sum(axis=1, keepdims=True) + counts.sum(axis=0) - counts
    similarities = counts / np.where(unions > 0, unions, 1)
    highest = similarities.max(axis=1)
    is_highest = similarities == np.maximum.outer(highest, similarities.max(axis=0))
    return highest, is_highest & (counts > 0)
