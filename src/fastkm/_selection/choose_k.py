"""`choose_k` and `score_partitions`: selecting k by combined evidence, or by a vote of indices."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.conversion import as_table
from .._data.labels import encode_labels
from .._data.table import Doubles, NanPolicy, Table, suggest_nan_policy
from .._io.adapter import apply_nan_policy
from .._pairwise.metric_space import MASKED_NORMS, make_metric_space
from .._runtime.context import ExecutionContext
from .._runtime.float_environment import use_default_float_environment
from .._runtime.progress import ProgressBar
from .._solvers.linkage import LINKAGES
from .._solvers.methods import check_method, fit_method, get_method_metric, is_hierarchical
from .._solvers.one_column import fit_column_sweep, is_column_fit
from .._solvers.sweep import Sweep
from .._utils.text import format_choices
from .._utils.validation import (
    MAX_COUNT,
    RandomState,
    check_count,
    check_weights,
    draw_private_seed,
)
from .._validity.indices.definitions import Index
from .._validity.indices.evaluation import resolve_indices
from .._validity.indices.partitions import MAX_CLUSTERS, PartitionSet
from .._vote import Vote
from .evidence import Evidence
from .rows import load_rows, repeat_by_weight
from .search import BASE_RANGE, MeasuredSweep, compute_max_searched_k, list_candidates, search_peak
from .stability import estimate_stability
from .tendency import has_clustering_tendency
from .voting import compute_vote

RULES = ("auto", "majority")


@use_default_float_environment
def choose_k(
    X: Any,
    k: int | Iterable[int] | None = None,
    *,
    rule: str | None = None,
    method: str = "kmeans",
    metric: str | None = None,
    indices: str | Iterable[str] | None = None,
    p: float = 2,
    sample_weight: Any = None,
    random_state: RandomState = 0,
    n_threads: int | None = None,
    verbose: bool | None = None,
    nan_policy: NanPolicy = "raise",
) -> Vote:
    """Cluster `X` for several numbers of clusters k, and select the best k.

    The result also says whether the data has clusters at all, which other values of k are
    plausible, and how stable the selected clusters are. Print it for a summary.

    Read more in `docs/choosing-k.md`.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features), path, Stream or Dask collection
        The data to cluster, dense or sparse. It is not scaled, so call `standardize` first if the
        columns have different units. For a path, a `Stream` or a Dask collection, k is chosen on a
        random sample of at most 100,000 rows.
    k : int or iterable of int, optional
        The numbers of clusters to compare, each from 2 to 2,000. The default is 2 to 10. With the
        "auto" rule, the default also searches for a better k above 10, up to 256.
    rule : {"auto", "majority"}, optional
        How to select k:

        - "auto" combines five measures of how well the clusters are separated and how well they
          describe the data.
        - "majority" lets each validity index vote for a k, as R's NbClust does.

        The default is "auto". It is "majority" if you pass `indices` or ``metric="precomputed"``.
    method : str, default="kmeans"
        The clustering method:

        - "kmeans" is the default fit of `kmeans`.
        - "hartigan" is k-means with the Hartigan-Wong algorithm.
        - "optimal" finds the lowest possible inertia of one column.
        - "spherical" is k-means with the cosine distance.
        - "kmedians" is k-medians, which uses the Manhattan distance.
        - "hierarchical" and "hierarchical-spherical" are the fast k-means for thousands of
          clusters, with the Euclidean and the cosine distance.
        - "single", "complete", "average", "mcquitty", "ward.D", "ward.D2", "centroid" and "median"
          are agglomerative clustering with the linkage of that name in R's ``hclust``. They accept
          at most 7,500 rows.
    metric : str, optional
        The distance between rows that the linkages and the pairwise indices, such as the
        silhouette, use. It can be any built-in metric of `silhouette_score`. It does not change the
        distance of a k-means method. The default is the distance of `method`.
    indices : str or iterable of str, optional
        The validity indices to compute, by name. "all" selects all 30. "default", or omitting the
        parameter, leaves out four slow ones: gap, gamma, gplus and tau. See
        `docs/validity-indices.md`. Passing this parameter selects the majority vote, which can
        change `best_k`. To prevent that, also pass ``rule="auto"``.
    p : float, default=2
        The exponent for ``metric="minkowski"``. It must be at least 0.1.
    sample_weight : array-like of shape (n_samples,), optional
        The frequency of each row: a weight of 3 counts as three copies of the row. If the weights
        are fractional or very large, k is chosen on rows drawn in proportion to their weights.
        Linkages do not support weights.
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
        in `kmeans` and `silhouette_score`. With missing values, `method` must be "kmeans" or a
        linkage.

    Returns
    -------
    Vote
        The selected k in `best_k`, with the labels, the fit and the index values for each k.

    Examples
    --------
    >>> import fastkm
    >>> X = [[0], [1], [10], [11], [20], [21]]
    >>> fastkm.choose_k(X).best_k
    3
    >>> vote = fastkm.choose_k(X, range(2, 5), indices=["ch", "silhouette"])
    >>> vote.best_k, vote.picks
    (3, {'ch': 3, 'silhouette': 3})
    """
    method = check_method(method)
    metric = metric or get_method_metric(method)
    if rule is None:
        rule = "auto" if indices is None and metric != "precomputed" else "majority"
    check_rule(rule, metric)
    selected_indices = resolve_indices("default" if indices is None else indices)
    if sample_weight is not None and method in LINKAGES:
        raise ValueError(f"sample_weight is not supported by the linkage {method=}")
    k = [*k] if isinstance(k, Iterator) else k  # It is read twice.
    max_k = check_candidates(BASE_RANGE if k is None else k, MAX_COUNT)[-1]

    can_omit = method in ("kmeans", *LINKAGES) and metric in MASKED_NORMS
    with ProgressBar(verbose) as progress, suggest_nan_policy(can_omit):
        context = ExecutionContext(draw_private_seed(random_state), n_threads, progress)
        table, weights, sample_rows, n_rows = load_rows(
            X, sample_weight, max_k, method, context, nan_policy
        )
        scored_table, notes = table, []
        if table.n_rows < n_rows:
            notes.append(f"k was chosen on a sample of {table.n_rows:,} of the {n_rows:,} rows.")
        if weights is not None:
            rows, weight_notes = repeat_by_weight(table, weights, context)
            scored_table, notes = table.subset(rows), notes + weight_notes
        space = make_metric_space(scored_table, metric, p, context)
        space.check_symmetric()
        vote = _select_k(Sweep(space, method, context), k, rule, selected_indices)
        if weights is not None:
            vote = _refit_weighted_rows(vote, table, weights, rows, method, context)
    return replace(vote, notes=notes + vote.notes, rows=sample_rows)


def _select_k(
    sweep: Sweep, k: int | Iterable[int] | None, rule: str, indices: Mapping[str, Index]
) -> Vote:
    measured, table = MeasuredSweep(sweep), sweep.space.table
    partitions, has_structure = measured.partitions, None
    requested = check_candidates(BASE_RANGE if k is None else k, table.n_rows)
    is_searched = k is None and rule == "auto"
    if is_searched and (peak := search_peak(measured)):
        measured.fit([*BASE_RANGE, BASE_RANGE.stop])
        support = measured.evidence.compute_support(BASE_RANGE)
        likely_k_values = [peak, max(support, key=support.__getitem__)]
        # Without clusters the evidence is flat, and a large k would be of no use.
        if has_structure := has_clustering_tendency(partitions, likely_k_values):
            requested = list_candidates(peak)

    is_consecutive = requested[-1] - requested[0] == len(requested) - 1
    adjacent = []
    if is_consecutive and any(index.needs_adjacent_k for index in indices.values()):
        adjacent = [requested[0] - 1, min(requested[-1], table.n_rows - 1) + 1]
    elif rule == "auto":
        adjacent = [requested[-1] + 1]
    measured.fit([*(k for k in requested if k < table.n_rows), *adjacent])
    candidates, notes = filter_candidates(requested, sweep.labels, table.n_rows)
    partitions.candidates = candidates
    vote = compute_vote(partitions, indices, sweep.labels, notes)
    if rule == "auto":
        vote = _apply_support(vote, measured.evidence.compute_support(candidates))

    stability = None
    if sweep.space.metric == "precomputed":
        vote.notes.append("The clustering tendency was not tested, because metric='precomputed'.")
    elif has_structure is None:
        has_structure = has_clustering_tendency(partitions, [vote.best_k or candidates[0]])
    if vote.support and has_structure is False:
        # The criteria then differ mostly by chance, and fewer clusters are easier to use.
        odds = {k: support / k**2 for k, support in vote.support.items()}
        vote = _apply_support(vote, {k: odds[k] / sum(odds.values()) for k in odds})
    if rule == "auto" and has_structure and vote.best_k:
        stability = estimate_stability(
            table, sweep.labels[vote.best_k], sweep.method, sweep.context
        )
    # The search may have rejected values of k above the last candidate.
    has_rejected_larger_k = is_searched and candidates[-1] < compute_max_searched_k(measured)
    return replace(
        vote,
        fits={k: sweep.fits[k] for k in candidates if k in sweep.fits},
        has_structure=has_structure,
        stability=stability,
        is_at_upper_limit=not has_rejected_larger_k
        and _is_at_upper_limit(vote, requested, table.n_rows),
    )


def _apply_support(vote: Vote, support: dict[int, float]) -> Vote:
    return replace(vote, best_k=max(support, key=support.__getitem__), rule="auto", support=support)


def _refit_weighted_rows(
    vote: Vote,
    table: Table,
    weights: Doubles,
    scored_rows: NDArray[np.intp],
    method: str,
    context: ExecutionContext,
) -> Vote:
    """Convert a vote on ``table.subset(scored_rows)``: continue its fits on the weighted table."""
    if is_column_fit(table, method):
        k_values = sorted(vote.fits)
        results = fit_column_sweep(table, k_values, context, method, weights)
        fits = dict(zip(k_values, results, strict=True))
    else:
        options: dict[str, Any] = {"algorithm": "lloyd"} if is_hierarchical(method) else {}
        fits = {
            k: fit_method(table, k, context, method, weights, init=fit.centers, **options)
            for k, fit in vote.fits.items()
        }
    if (stability := vote.stability) is not None:
        rows = scored_rows if stability.rows is None else scored_rows[stability.rows]
        stability = replace(stability, rows=rows)
    labels = {k: fit.labels for k, fit in fits.items()}
    return replace(vote, fits=fits, labels=labels, stability=stability)


@use_default_float_environment
def score_partitions(
    X: Any,
    partitions: Mapping[int, Any],
    k: int | Iterable[int] | None = None,
    *,
    rule: str = "majority",
    metric: str | None = None,
    indices: str | Iterable[str] = "default",
    variant: str = "recommended",
    method: str = "kmeans",
    p: float = 2,
    sample_weight: Any = None,
    random_state: RandomState = 0,
    n_threads: int | None = None,
    verbose: bool | None = None,
    nan_policy: NanPolicy = "raise",
) -> Vote:
    """Select the best k among clusterings that you have already computed.

    Use this function instead of `choose_k` when the labels come from another algorithm or library.
    A partition is one clustering of the rows, given as an array of labels.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The data that was clustered. With ``metric="precomputed"``, pass the symmetric matrix of the
        distances between its rows.
    partitions : dict of int to array-like of shape (n_samples,)
        The labels for each number of clusters k. Labels can have any type. The array for k must
        contain exactly k distinct values.
    k : int or iterable of int, optional
        The numbers of clusters to compare. The default is every key of `partitions` from 2 to
        ``n_samples - 1``. Other partitions are used only by the indices that compare k with k - 1
        or k + 1.
    rule : {"majority", "auto"}, default="majority"
        How to select k. See `choose_k`. "auto" is calibrated for partitions from k-means.
    metric : str, optional
        The distance between rows that the pairwise indices, such as the silhouette, use. It can be
        any built-in metric of `silhouette_score`. The default is the distance of `method`.
    indices : str or iterable of str, default="default"
        The validity indices to compute, by name. "all" selects all 30. "default" leaves out four
        slow ones: gap, gamma, gplus and tau. See `docs/validity-indices.md`.
    variant : {"recommended", "nbclust"}, default="recommended"
        Which formulas to use. "recommended" follows the published definitions. "nbclust" reproduces
        the values of R's NbClust 3.0.1, even where they deviate from those definitions. The gap
        statistic is the same in both.
    method : str, default="kmeans"
        The method with which the gap statistic clusters its random reference data. See `choose_k`
        for the choices.
    p : float, default=2
        The exponent for ``metric="minkowski"``. It must be at least 0.1.
    sample_weight : array-like of shape (n_samples,), optional
        The frequency of each row, as in `choose_k`. Each cluster must have a positive total weight.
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
        in `silhouette_score`.

    Returns
    -------
    Vote
        The selected k in `best_k`, with the index values for each k. Its `fits` is empty, and its
        `has_structure` is None.

    Examples
    --------
    >>> import fastkm
    >>> X = [[0], [1], [10], [11], [20], [21]]
    >>> partitions = {2: [0, 0, 0, 0, 1, 1], 3: [0, 0, 1, 1, 2, 2]}
    >>> vote = fastkm.score_partitions(X, partitions, indices="dunn")
    >>> vote.best_k, vote.scores["dunn"][3]
    (3, 9.0)
    """
    table = apply_nan_policy(as_table(X), nan_policy)
    method, selected_indices = check_method(method), resolve_indices(indices, variant)
    metric, weights = (
        metric or get_method_metric(method),
        check_weights(sample_weight, table.n_rows),
    )
    check_rule(rule, metric)
    if weights is not None and metric == "precomputed":
        raise ValueError("sample_weight is not supported with metric='precomputed'")
    if not isinstance(partitions, Mapping):
        raise ValueError(f"partitions must be a dict of labels by k, got {type(partitions)}")
    encoded_labels, original_labels = {}, {}
    for key, labels in partitions.items():
        n_clusters = check_count("each key of partitions", key, maximum=MAX_CLUSTERS + 1)
        encoded, classes = encode_labels(labels, table.n_rows, f"partitions[{key}]")
        if len(classes) != n_clusters:
            raise ValueError(f"partitions[{key}] has {len(classes)} different labels, not {key}")
        if weights is not None and np.bincount(encoded, weights).min() == 0:
            raise ValueError(f"partitions[{key}] has a cluster whose sample_weight is all zero")
        encoded_labels[n_clusters], original_labels[n_clusters] = encoded, np.asarray(labels)

    with ProgressBar(verbose) as progress:
        context = ExecutionContext(draw_private_seed(random_state), n_threads, progress)
        weight_notes: list[str] = []
        if weights is not None:
            rows, weight_notes = repeat_by_weight(table, weights, context, encoded_labels.values())
            table = table.subset(rows)
            encoded_labels = {key: labels[rows] for key, labels in encoded_labels.items()}
        if k is None:
            k = [n_clusters for n_clusters in encoded_labels if 1 < n_clusters < table.n_rows]
        requested = check_candidates(k, table.n_rows)
        if missing := [n_clusters for n_clusters in requested if n_clusters not in encoded_labels]:
            raise ValueError(f"k includes {missing[0]}, but partitions has no such key")
        candidates, notes = filter_candidates(requested, encoded_labels, table.n_rows)
        space = make_metric_space(table, metric, p, context)
        space.check_symmetric()
        partition_set = PartitionSet(space, encoded_labels, candidates, context, method)
        vote = compute_vote(partition_set, selected_indices, original_labels, weight_notes + notes)
        if rule == "auto":
            vote = _apply_support(vote, Evidence(partition_set).compute_support(candidates))
    return replace(vote, is_at_upper_limit=_is_at_upper_limit(vote, requested, table.n_rows))


def _is_at_upper_limit(vote: Vote, requested: list[int], n_rows: int) -> bool:
    """Whether the selected k is the last of several, and the table allows a larger one."""
    return len(vote.labels) > 1 and vote.best_k == requested[-1] < n_rows - 1


def check_rule(rule: Any, metric: str) -> None:
    if rule not in RULES:
        raise ValueError(f"rule must be {format_choices(RULES)}, got {rule!r}")
    if rule == "auto" and metric == "precomputed":
        raise ValueError(
            "rule='auto' needs coordinates, but metric='precomputed' gives only distances: "
            "use rule='majority'"
        )


def check_candidates(k: int | Iterable[int], n_rows: int) -> list[int]:
    """Return the distinct values of `k` in ascending order. The smallest must be below `n_rows`."""
    values = k.ravel() if isinstance(k, np.ndarray) else k if isinstance(k, Iterable) else [k]
    k_values = sorted({check_count("k", value, 2, MAX_CLUSTERS) for value in values})
    if not k_values:
        raise ValueError("k must include a value from 2 to n_samples - 1, got none")
    if (min_k := k_values[0]) >= n_rows:
        raise ValueError(f"k={min_k} needs at least {min_k + 1} rows, but the data has {n_rows}")
    return k_values


def filter_candidates(
    requested: list[int], labels_by_k: Mapping[int, Any], n_rows: int
) -> tuple[list[int], list[str]]:
    """Return the requested k that have labels and are below `n_rows`, and a note on the others."""
    candidates = [k for k in requested if k in labels_by_k and k < n_rows]
    if not candidates:
        raise ValueError(f"the data has fewer than {requested[0]} distinct rows")
    if omitted := set(requested) - set(candidates):
        note = f"k >= {min(omitted)} was omitted: the data has too few distinct rows."
        return candidates, [note]
    return candidates, []
