"""A comparison of clustering methods by their best mean silhouette."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._data.conversion import as_dense_table
from ._data.table import Labels
from ._pairwise.metric_space import check_metric, make_metric_space, resolve_metric_alias
from ._runtime.context import ExecutionContext, RandomStream
from ._runtime.float_environment import use_default_float_environment
from ._runtime.progress import ProgressBar
from ._selection.choose_k import check_candidates, filter_candidates
from ._solvers import linkage
from ._solvers.methods import check_method, get_method_metric
from ._solvers.sweep import fit_partitions
from ._utils.text import format_table, to_frame
from ._utils.validation import RandomState, draw_private_seed
from ._utils.wrapping import wrap_paragraph
from ._validity.indices.pairwise import compute_silhouette
from ._validity.indices.partitions import PartitionSet

COMPARED_METHODS = ("kmeans", *linkage.LINKAGES)
_TIE_TOLERANCE = 1e-12  # The silhouettes of equal partitions differ with the order of summation.
_MAX_PRINTED_SIZES = 12
_TABLE_HEADING = "The methods, ranked by their mean silhouette. Each is shown at its best k:"
_TABLE_NOTE = (
    "A higher mean silhouette means less overlap between the clusters. Check the sizes too: a "
    "method can score high by splitting off a few outliers."
)


class Entry(NamedTuple):
    """One row of a `Comparison`: a method and a metric, with the number of clusters that fit best.

    Attributes
    ----------
    metric : str
        The distance with which the silhouettes were computed.
    rank : int
        The method's rank for this metric, where 1 is the best. Equal silhouettes share a rank.
    method : str
        The name of the method. An alias is resolved, so "ward" becomes "ward.D2".
    k : int
        The number of clusters with the highest mean silhouette.
    silhouette : float
        The mean silhouette at `k`, from −1 to 1. Higher means better separated clusters.
    sizes : list of int
        The number of rows in each of the `k` clusters.
    labels : array of int
        The cluster of each row in `Comparison.rows`, with `k` clusters.
    silhouettes : dict of int to float
        The mean silhouette for every number of clusters that was tried.

    Examples
    --------
    >>> comparison = compare_methods([[0], [2], [10], [12]], 2, methods=["kmeans", "single"])
    >>> comparison["single"].sizes
    [2, 2]
    """

    metric: str
    rank: int
    method: str
    k: int
    silhouette: float
    sizes: list[int]
    labels: Labels
    silhouettes: dict[int, float]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of `compare_methods`: a ranking of the methods under each metric.

    Print it to see the ranking. ``comparison["ward.D2"]`` returns the `Entry` of one method, and
    iterating yields all entries. With several metrics, use ``comparison[method, metric]``; the
    default is the first metric. Compare silhouettes only within one metric.

    Attributes
    ----------
    entries : list of Entry
        One entry for each method and metric. They are grouped by metric, and then sorted by rank.
    rows : array of int
        The indices of the rows that were clustered. These are all rows, unless they were sampled.
    notes : list of str
        Messages that say if the rows were sampled, or if some k could not be tried.

    Examples
    --------
    >>> comparison = compare_methods([[0], [2], [10], [12]], 2, methods=["kmeans", "single"])
    >>> [(entry.method, entry.rank) for entry in comparison]
    [('kmeans', 1), ('single', 1)]
    """

    entries: list[Entry]
    rows: NDArray[np.intp]
    notes: list[str]

    def __getitem__(self, key: str | tuple[str, str]) -> Entry:
        method, metric = (key, self.entries[0].metric) if isinstance(key, str) else key
        requested = (check_method(method), resolve_metric_alias(metric))
        for entry in self.entries:
            if (entry.method, resolve_metric_alias(entry.metric)) == requested:
                return entry
        raise KeyError(key)

    def __iter__(self) -> Iterator[Entry]:
        return iter(self.entries)

    def to_frame(self) -> Any:
        """Convert the ranking to a data frame.

        Returns
        -------
        pandas.DataFrame
            One row for each entry, with its metric, rank, method, k, silhouette and sizes.

        Examples
        --------
        >>> compare_methods([[0], [2], [10], [12]], 2).to_frame().shape
        (9, 6)
        """
        columns = {name: [getattr(entry, name) for entry in self] for name in Entry._fields[:6]}
        return to_frame(columns, range(len(self.entries)), None)

    def __repr__(self) -> str:
        rows = [[*e[:4], f"{e.silhouette:.4f}", _format_sizes(e.sizes)] for e in self]
        table = format_table(Entry._fields[:6], rows, left=[0, 2, 5])
        return "\n".join([_TABLE_HEADING, table, wrap_paragraph(_TABLE_NOTE), *self.notes])


def _format_sizes(sizes: list[int]) -> str:
    text = " ".join(map(str, sizes[:_MAX_PRINTED_SIZES]))
    return text if len(sizes) <= _MAX_PRINTED_SIZES else f"{text} ..."


@use_default_float_environment
def compare_methods(
    X: Any,
    k: int | Iterable[int] = range(2, 11),
    *,
    methods: str | Iterable[str] = COMPARED_METHODS,
    metrics: str | Iterable[str] | None = None,
    p: float = 2,
    random_state: RandomState = 0,
    n_threads: int | None = None,
    verbose: bool | None = None,
) -> Comparison:
    """Rank clustering methods by how well they separate the rows of `X`.

    Use it to check whether another method suits the data better than k-means. Each method is run
    for every `k`, and is scored by its highest mean silhouette.

    Parameters
    ----------
    X : array or data frame of shape (n_samples, n_features)
        The rows to cluster. They are not scaled, so call `standardize` first if the columns have
        different units. With the metric "precomputed", pass a square matrix of distances instead.
        If `methods` includes a linkage and there are more than 7,500 rows, all methods are
        compared on the same random sample of 7,500 rows.
    k : int or iterable of int, default=range(2, 11)
        The numbers of clusters to try, each from 2 to 2,000.
    methods : str or iterable of str, optional
        The methods to compare, named as for `method` in `choose_k`. By default, they are k-means
        and the eight linkages of R's ``hclust``.
    metrics : str or iterable of str, optional
        The distances for the silhouettes and the linkages, named as for `silhouette_score`. Each
        gives a separate ranking. By default, they are the distances that `methods` use, which is
        "euclidean" for the default methods.
    p : float, default=2
        The exponent of the metric "minkowski". It must be at least 0.1.
    random_state : int, RandomState, Generator or None, default=0
        The random seed. NumPy's global random state is never used.
    n_threads : int, optional
        The number of threads. By default, all available CPUs are used.
    verbose : bool, optional
        Whether to show a progress bar. By default, it is shown on a terminal after two seconds.

    Returns
    -------
    Comparison
        The ranking, with one entry for each method and metric.

    Examples
    --------
    >>> X = [[0], [1], [10], [11], [20], [21]]
    >>> compare_methods(X, range(2, 5))["ward.D2"].k
    3
    """
    table = as_dense_table(X)
    method_names = [check_method(method) for method in _as_unique_list("methods", methods)]
    default_metrics = map(get_method_metric, method_names)
    metric_names = _as_unique_list("metrics", default_metrics if metrics is None else metrics)
    is_precomputed = "precomputed" in [check_metric(metric, p) for metric in metric_names]
    if is_precomputed and methods is COMPARED_METHODS:
        method_names.remove("kmeans")
    requested = check_candidates(k, table.n_rows)

    entries, notes, rows = [], [], np.arange(table.n_rows)
    with ProgressBar(verbose) as progress:
        context = ExecutionContext(draw_private_seed(random_state), n_threads, progress)
        n_rows, max_rows = table.n_rows, linkage.MAX_TREE_ROWS
        has_linkage = any(method in linkage.LINKAGES for method in method_names)
        if n_rows > max_rows and has_linkage and not is_precomputed:
            table.check_values()
            rng = context.make_rng(RandomStream.METHOD_COMPARISON)
            rows = np.sort(rng.choice(n_rows, max_rows, replace=False))
            notes.append(f"Compared on a random sample of {max_rows:,} of the {n_rows:,} rows.")
            table = table.subset(rows)
        k_values = [n_clusters for n_clusters in requested if n_clusters < table.n_rows]

        labels: dict[str, dict[int, Labels]] = {}  # By method, then by k.
        for metric in metric_names:
            space = make_metric_space(table, metric, p, context)
            space.check_symmetric()
            unranked = []
            for n_done, method in enumerate(method_names):
                progress(f"comparing ({metric})", n_done, len(method_names))
                # Only the labels of a linkage depend on `metric`.
                if method in linkage.LINKAGES or method not in labels:
                    labels[method], _ = fit_partitions(space, method, k_values, context)
                candidates, k_notes = filter_candidates(requested, labels[method], table.n_rows)
                partitions = PartitionSet(space, labels[method], candidates, context)
                unranked.append(_make_best_entry(partitions, metric, method))
                notes += k_notes + partitions.sampling_notes
            entries += _rank_entries(unranked)
    return Comparison(entries, rows, list(dict.fromkeys(notes)))


def _as_unique_list(name: str, values: str | Iterable[str]) -> list[str]:
    unique_values = [values] if isinstance(values, str) else list(dict.fromkeys(values))
    if not unique_values:
        raise ValueError(f"{name} is empty: it must have at least one name")
    return unique_values


def _make_best_entry(partitions: PartitionSet, metric: str, method: str) -> Entry:
    """Return the entry for the k with the highest mean silhouette, with a rank of 0."""
    scores = {k: compute_silhouette(partitions[k]) for k in partitions.candidates}
    k = max(scores, key=scores.__getitem__)
    sizes, labels = partitions[k].sizes.tolist(), partitions[k].labels
    return Entry(metric, 0, method, k, scores[k], sizes, labels, scores)


def _rank_entries(entries: list[Entry]) -> list[Entry]:
    ranked = []
    for entry in entries:
        n_better = sum(other.silhouette > entry.silhouette + _TIE_TOLERANCE for other in entries)
        ranked.append(entry._replace(rank=1 + n_better))
    return sorted(ranked, key=lambda entry: entry.rank)
