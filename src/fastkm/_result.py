"""The result of a k-means fit."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ._data.scaling import Scaling, attach_scaling
from ._data.table import Floats, Labels, NanPolicy, Table, suggest_nan_policy
from ._io.adapter import as_prediction_input
from ._predict import NearestCenters, find_nearest_centers, predict_labels, try_search_small_array
from ._standardize import preprocess_table
from ._utils.glossary import COST_BY_METRIC
from ._utils.text import format_count, format_table, make_default_column_names

StopReason = Literal[
    "labels_stable", "tolerance", "max_iter", "too_few_distinct_rows", "hierarchy_complete"
]

_STOP_MESSAGES: dict[StopReason, str] = {
    "labels_stable": "Converged after {iterations}: no row changed its cluster.",
    "tolerance": "Converged after {iterations}: the last change was within the tolerance, tol.",
    "max_iter": "NOT converged after {iterations}: increase max_iter for a better fit.",
    "too_few_distinct_rows": (
        "Stopped after {iterations}: there are fewer distinct rows than clusters. "
        "Reduce n_clusters."
    ),
    "hierarchy_complete": "Fitted by hierarchical k-means, without iterations over all rows.",
}
_TITLES = {"euclidean": "k-means", "cosine": "Spherical k-means", "manhattan": "k-medians"}
_MAX_SHOWN_CLUSTERS = 20
_MAX_SHOWN_COLUMNS = 8


@dataclass(frozen=True, eq=False, repr=False)
class KMeansResult:
    """The result of `kmeans`: the clusters, and the statistics that R's ``kmeans()`` reports.

    Print it for a summary, and call `predict` to assign new rows to its clusters. The sums of
    squares include `sample_weight`, and are always float64. After a fit with
    ``compute_labels=False``, the sums of squares, `labels` and `sizes` are None.

    Attributes
    ----------
    labels : ndarray of shape (n_samples,), int32
        The cluster of each row, numbered from 0. It is the index of the row's nearest center,
        unless `size_min` or `size_max` prevents that.
    centers : ndarray of shape (n_clusters, n_features)
        The cluster centers. They are float32 for float32 input, and otherwise float64. If
        `scaling` is not None, they are in standardized units.
    sizes : ndarray of shape (n_clusters,), int64
        The number of rows in each cluster.
    within_ss : ndarray of shape (n_clusters,)
        For each cluster, the sum of squared distances from its rows to its center.
    inertia : float
        The total within-cluster sum of squares, which k-means minimizes. It is the sum of
        `within_ss`, and R calls it ``tot.withinss``.
    between_ss : float
        The between-cluster sum of squares, which is `total_ss` minus `inertia`. Divide it by
        `total_ss` to get the fraction of the variance that the clusters explain.
    n_iter : int
        The number of iterations of the best run. It is 0 for a hierarchical fit.
    stop_reason : str
        Why the fit stopped:

        - "labels_stable": no row changed its cluster. Each center is then exactly the mean of the
          fitted rows in its cluster.
        - "tolerance": the last change was within `tol`, or a default fit of one column is within
          0.1% of the optimum.
        - "max_iter": the fit reached `max_iter` before it converged.
        - "too_few_distinct_rows": there are fewer distinct rows than clusters.
        - "hierarchy_complete": a fit with ``algorithm="hierarchical"`` finished.
    columns : tuple or None
        The column names of the input, or None if it has none.
    metric : {"euclidean", "cosine", "manhattan"}
        The distance of the fit. With "cosine" or "manhattan", the sums of squares are instead sums
        of cosine distances (1 − cos) or of Manhattan distances.
    algorithm : {"lloyd", "hartigan", "hierarchical", "optimal"}
        The algorithm of the fit.
    scaling : object or None
        If the input came from `standardize`, this has the `mean` and `scale` of each column, which
        `predict` applies to new rows. Otherwise it is None.
    nan_policy : {"raise", "omit"}
        How the fit treated NaN. With "omit", the sums of squares cover only the values that are
        not missing, and `predict` accepts NaN.

    Examples
    --------
    >>> import fastkm
    >>> result = fastkm.kmeans([[0], [1], [10], [12]], 2, init=[[0], [10]])
    >>> result.sizes.tolist(), result.within_ss.tolist(), result.converged
    ([2, 2], [0.5, 2.0], True)
    """

    labels: Labels
    centers: Floats
    sizes: NDArray[np.int64]
    within_ss: NDArray[np.float64]
    inertia: float
    between_ss: float
    n_iter: int
    stop_reason: StopReason
    columns: tuple[Any, ...] | None = None
    metric: str = "euclidean"
    algorithm: str = "lloyd"
    scaling: Scaling | None = None
    nan_policy: NanPolicy = "raise"

    def __post_init__(self) -> None:
        vars(self)["centers"] = attach_scaling(self.centers, self.scaling)

    @property
    def total_ss(self) -> float:
        """float: The sum of squared distances from all rows to their overall mean."""
        return None if self.inertia is None else self.inertia + self.between_ss

    @property
    def converged(self) -> bool:
        """bool: True unless the fit stopped because it reached `max_iter`."""
        return self.stop_reason != "max_iter"

    def predict(self, X: Any, *, n_threads: int | None = None) -> Labels:
        """Assign each row to the cluster with the nearest center.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features), path or Stream
            The rows to assign, with the same columns as in the fit. If the fit was on the result
            of `standardize`, pass them in their original units, and they are scaled for you. Rows
            that come from `standardize` or its `transform` are also accepted.
        n_threads : int, optional
            The number of threads. By default, all available CPUs are used.

        Returns
        -------
        labels : ndarray of shape (n_samples,), int32
            The cluster of each row. If two centers are equally near, the lower index is used.
        """
        if self.scaling is None:
            labels = try_search_small_array(X, self.centers, n_threads, self.metric)
            if labels is not None:
                return labels
        rows = as_prediction_input(X, self.columns)
        with suggest_nan_policy(self.metric == "euclidean", "fit with"):
            return predict_labels(rows, self.centers, n_threads, self.metric, self._preprocess)

    def find_nearest_centers(
        self, X: Any, n_centers: int = 1, *, n_threads: int | None = None
    ) -> NearestCenters:
        """Find the `n_centers` nearest centers of each row, and their distances.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features), path or Stream
            The rows, as for `predict`.
        n_centers : int, default=1
            How many centers to return for each row. It can be at most `n_clusters`.
        n_threads : int, optional
            The number of threads. By default, all available CPUs are used.

        Returns
        -------
        distances : ndarray of shape (n_samples, n_centers), float64
            The distances from each row to its nearest centers, the nearest first. They are in the
            units of `centers`.
        indices : ndarray of shape (n_samples, n_centers), int32
            The indices of those centers. On a tie, the lowest index comes first.
        """
        if self.scaling is None and (
            nearest := try_search_small_array(X, self.centers, n_threads, self.metric, n_centers)
        ):
            return nearest
        rows = as_prediction_input(X, self.columns)
        with suggest_nan_policy(self.metric == "euclidean", "fit with"):
            return find_nearest_centers(
                rows, self.centers, n_threads, self.metric, self._preprocess, n_centers
            )

    def _preprocess(self, table: Table) -> Table:
        return preprocess_table(table, self.centers, self.columns, self.scaling, self.nan_policy)

    def __repr__(self) -> str:
        n_clusters, n_columns = self.centers.shape
        title = _TITLES[self.metric]
        if self.labels is None:
            shape = f"{format_count(n_clusters, 'center')} of {format_count(n_columns, 'column')}"
            return f"{title} with {shape}, without labels (compute_labels=False)"
        names = self.columns or make_default_column_names(n_columns)
        centers = self.centers[:_MAX_SHOWN_CLUSTERS, :_MAX_SHOWN_COLUMNS].tolist()
        rows = [[i, self.sizes[i], self.within_ss[i], *center] for i, center in enumerate(centers)]
        table = format_table(["cluster", "size", "within_ss", *names[:_MAX_SHOWN_COLUMNS]], rows)
        n_omitted = {"cluster": n_clusters - len(centers), "column": n_columns - len(centers[0])}
        for noun, count in n_omitted.items():
            table += f"\n... and {format_count(count, f'more {noun}')}" if count else ""
        units = "" if self.scaling is None else " in standardized units"
        cost = COST_BY_METRIC[self.metric]
        fraction = (
            f" ({self.between_ss / self.total_ss:.1%} of the total)" if self.total_ss > 0 else ""
        )
        lines = [
            f"{title} with {format_count(n_clusters, 'cluster')} on "
            f"{format_count(len(self.labels), 'row')} and {format_count(n_columns, 'column')}",
            _STOP_MESSAGES[self.stop_reason].format(
                iterations=format_count(self.n_iter, "iteration")
            ),
            "",
            f"Each cluster's size, {cost} (within_ss) and center{units}:",
            table,
            "",
            f"Total {cost}: {self.total_ss:.6g}",
            f"  within clusters (inertia): {self.inertia:.6g}",
            f"  between clusters: {self.between_ss:.6g}{fraction}",
        ]
        return "\n".join(lines)
