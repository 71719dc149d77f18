"""K-means on a Dask cluster. It requires the [dask] extra."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.base import is_dask_collection
from numpy.typing import NDArray

from . import _estimators
from ._chunked.dask_executor import has_object_columns, is_dask_frame, rechunk_by_rows
from ._data.conversion import as_dense_table
from ._data.table import Table, make_schema
from ._io.adapter import DaskRows, apply_nan_policy
from ._io.stream import is_on_disk
from ._predict import (
    NEAREST_CENTER_DTYPE,
    Preprocessor,
    check_n_centers,
    compute_distances,
    find_nearest_centers,
    predict_fitted_labels,
    predict_labels,
)
from ._runtime.config import resolve_n_threads
from ._solvers.inertia import compute_inertia

__all__ = ["KMeans"]


class KMeans(_estimators.KMeans):
    """K-means clustering of a Dask array or data frame.

    Use this estimator if your data is already in Dask, or is too large for one machine. The fit
    runs on the current `distributed.Client`, or starts a local one if there is none. The rows stay
    on their workers, except that an input of up to about a million values is copied to the client.
    With a fixed `random_state`, the result is the same for any chunk sizes and any number of
    workers. `predict`, `transform` and `find_nearest_centers` return lazy Dask collections.

    Parameters
    ----------
    n_clusters, max_iter, tol, verbose, random_state, copy_x, nan_policy, compute_labels
        These have the same meaning as in `fastkm.KMeans`.
    init, n_init, refine
        These control the initialization, as in `fastkm.KMeans`. The client applies them to a
        weighted sample of the rows, and the resulting centers are the initial centers for all rows.
    algorithm : {"lloyd", "elkan", "hierarchical"}, default="lloyd"
        The algorithm, as in `fastkm.kmeans`. "hierarchical" is for very many clusters, and sends up
        to 256 rows per cluster to the client.
    max_samples_per_cluster : int, optional
        If it is given, the centers are fitted on the client, to a sample with at most this many
        rows per cluster.
    metric : {"euclidean", "cosine"}, default="euclidean"
        The distance between a row and a center. "cosine" gives spherical k-means.
    n_threads : int, optional
        The number of threads on each worker. The default is all of the worker's threads.
    checkpoint : path, optional
        A file in which the client saves its progress after each iteration. If the file exists, the
        fit resumes from it, even with other chunk sizes or another number of workers. It is deleted
        when the fit finishes.
    size_min, size_max : None
        Size limits require all rows in memory, so `fit` raises a `ValueError` if one is given.

    Attributes
    ----------
    labels_ : Dask array, or Dask series if `X` is a frame
        The label of each row, computed lazily. A pickle of the estimator does not include it.
    cluster_centers_, inertia_, n_iter_, converged_, stop_reason_, n_features_in_
        These have the same meaning as in `fastkm.KMeans`.

    Examples
    --------
    >>> X = da.from_array(np.array([[0], [1], [10], [12]]), chunks=2)
    >>> KMeans(2, init=[[0], [10]]).fit(X).labels_.compute().tolist()
    [0, 0, 1, 1]
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "KMeans":
        """Cluster the rows of `X`.

        Parameters
        ----------
        X : Dask array, data frame or series of lists, of shape (n_samples, n_features)
            The rows to cluster.
        y : ignored
            Present for compatibility with scikit-learn's pipelines.
        sample_weight : array or Dask collection of shape (n_samples,), optional
            Finite, non-negative weights. Their chunks need not match those of `X`.

        Returns
        -------
        self : KMeans
            The fitted estimator.
        """
        self._fit_rows(DaskRows(X), sample_weight)
        if self.compute_labels:  # Every solver of Dask input has labels_are_nearest.
            function = predict_labels if sample_weight is None else predict_fitted_labels
            self.labels_ = self._map_labels(X, function)
        return self

    def predict(self, X: Any) -> Any:
        """Find the nearest center of each row, lazily.

        Parameters
        ----------
        X : Dask array, data frame or series of lists, of shape (n_samples, n_features)
            The rows to label, with the columns seen in `fit`.

        Returns
        -------
        labels : Dask array of shape (n_samples,), or Dask series if `X` is a frame
            The index of the nearest center. On a tie, it is the lowest index.
        """
        return self._map_labels(X, predict_labels)

    def find_nearest_centers(self, X: Any, n_centers: int = 1) -> tuple[Any, Any]:
        """Find the `n_centers` nearest centers of each row, and their distances, lazily.

        ``dask.compute(distances, indices)`` computes both results in one search.

        Parameters
        ----------
        X : Dask array or data frame of shape (n_samples, n_features)
            The rows, with the columns seen in `fit`.
        n_centers : int, default=1
            The number of centers for each row, at most `n_clusters`.

        Returns
        -------
        distances : Dask array of shape (n_samples, n_centers), float64
            The distances that `transform` computes, in ascending order in each row.
        indices : Dask array of shape (n_samples, n_centers), int32
            The indices of those centers. On a tie, the lowest index comes first.
        """
        n_centers = check_n_centers(n_centers, self._get_centers())
        X, preprocess = self._prepare_collection(X)
        empty = np.empty((0, n_centers), NEAREST_CENTER_DTYPE)
        task = self._make_task(partial(_find_nearest_records, n_centers), preprocess, empty)
        records = _map_to_matrix(task, X, empty)
        return records["distance"], records["index"]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Compute the negated inertia of `X`, with each row at its nearest center.

        Parameters
        ----------
        X : Dask array, data frame or series of lists, of shape (n_samples, n_features)
            The rows to score, with the columns seen in `fit`.
        y : ignored
            Present for compatibility with scikit-learn's pipelines.
        sample_weight : array or Dask collection of shape (n_samples,), optional
            The weight of each row. By default, all weights are 1.

        Returns
        -------
        score : float
            Minus the inertia, so that higher is better.
        """
        X, preprocess = self._prepare_collection(X)
        centers, rows = self._get_centers(), DaskRows(X)
        return -compute_inertia(
            rows, centers, self.n_threads, self.metric, sample_weight, preprocess
        )

    def __getstate__(self) -> dict[str, Any]:
        """Omit `labels_`: its task graph holds the rows or refers to their cluster."""
        return {name: value for name, value in super().__getstate__().items() if name != "labels_"}

    def _map_labels(self, X: Any, function: Callable[..., Any]) -> Any:
        empty = np.empty(0, np.int32)
        X, preprocess = self._prepare_collection(X)
        task = self._make_task(function, preprocess, empty)
        if is_dask_frame(X):
            return X.map_partitions(partial(_label_partition, task), meta=("cluster", np.int32))
        return da.map_blocks(task, X, drop_axis=1, meta=empty)

    def _compute_distances(self, X: Any) -> Any:
        centers, (X, preprocess) = self._get_centers(), self._prepare_collection(X)
        dtypes = {*X.dtypes} if X.ndim == 2 and is_dask_frame(X) else {X.dtype}
        dtypes = {d for d in dtypes if d.kind not in "OV"}  # Lists and bfloat16 follow the centers.
        dtypes = dtypes if self._scaling is None else set()  # Scaling gives the centers' dtype.
        is_float32 = dtypes | {centers.dtype} == {np.dtype(np.float32)}
        empty = np.empty((0, len(centers)), np.float32 if is_float32 else np.float64)
        return _map_to_matrix(self._make_task(compute_distances, preprocess, empty), X, empty)

    def _prepare_collection(self, X: Any) -> tuple[Any, Preprocessor]:
        """Rechunk `X`, check its columns if they are known, and return its chunks' preprocessor."""
        preprocess = self._make_preprocessor()
        if not is_dask_collection(X) and not is_on_disk(X):  # Chunks would lose names and scaling.
            X = rechunk_by_rows(preprocess(as_dense_table(X)))
            return X, partial(apply_nan_policy, nan_policy=self.nan_policy)
        X = rechunk_by_rows(X)
        if X.ndim == 1 or has_object_columns(X):  # Only the partitions know the lists' length.
            return X, preprocess
        names = tuple(X.columns) if is_dask_frame(X) else None
        if names is not None or not np.isnan(X.shape[1]):
            make_schema(X.shape[1], names).check_columns(self.n_features_in_, self._get_columns())
        return X, preprocess

    def _make_task(
        self, function: Callable[..., Any], preprocess: Preprocessor, empty: NDArray[Any]
    ) -> Callable[..., Any]:
        """Bind `function` to the centers. The task returns `empty` for a chunk with no rows."""
        n_threads = 1 if self.n_threads is None else self.n_threads  # A Dask task has one thread.
        resolve_n_threads(n_threads)  # Raises here instead of in the lazy task.
        bound = partial(
            function, centers=self._get_centers(), n_threads=n_threads, metric=self.metric
        )
        return partial(_apply_to_chunk, bound, preprocess, empty)


def _map_to_matrix(task: Callable[..., Any], X: Any, empty: NDArray[Any]) -> Any:
    """Apply `task` to each chunk. The Dask array has the columns and the dtype of `empty`."""
    if is_dask_frame(X):
        return X.map_partitions(task, meta=empty)
    return da.map_blocks(task, X, chunks=(X.chunks[0], empty.shape[1]), meta=empty)


def _find_nearest_records(n_centers: int, table: Table, **arguments: Any) -> NDArray[Any]:
    """Return one structured array, because a Dask task has one output."""
    records = np.empty((table.n_rows, n_centers), NEAREST_CENTER_DTYPE)
    nearest = find_nearest_centers(table, n_centers=n_centers, **arguments)
    records["distance"], records["index"] = nearest
    return records


def _label_partition(task: Callable[..., Any], partition: Any) -> Any:
    frame = partition.to_frame() if partition.ndim == 1 else partition
    return frame.iloc[:, :0].assign(cluster=task(partition))["cluster"]


def _apply_to_chunk(
    function: Any, preprocess: Preprocessor, empty: NDArray[Any], chunk: Any, block_id: Any = None
) -> Any:
    name = "a partition of X" if block_id is None else f"chunk {block_id[0]} of X"
    if len(chunk) == 0:
        return empty
    return function(preprocess(as_dense_table(chunk, name))).astype(empty.dtype, copy=False)
