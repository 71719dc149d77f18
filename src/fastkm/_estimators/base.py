"""The base class of the estimators."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from .._data.conversion import as_table
from .._data.frames import as_frame, get_column_names, to_native_frame
from .._data.scaling import Scaling
from .._data.table import Floats, Labels, NanPolicy, Table
from .._io.adapter import as_prediction_input
from .._io.stream import Stream, is_on_disk
from .._predict import (
    NearestCenters,
    Preprocessor,
    compute_distances,
    find_nearest_centers,
    predict_labels,
    try_search_small_array,
)
from .._solvers.inertia import compute_inertia
from .._standardize import preprocess_table
from .._utils.warn import warn_at_caller


class CenterEstimator(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator
):
    """The methods that depend only on `cluster_centers_`. A subclass implements `fit`.

    After a fit on the result of `standardize`, they take rows in the original units, or rows that
    carry their scaling. Centers, distances and scores are in standardized units.
    """

    cluster_centers_: Floats
    labels_: Labels
    n_threads: int | None
    metric: str = "euclidean"
    nan_policy: NanPolicy = "raise"
    _scaling: Scaling | None = None
    _non_string_columns: tuple[Any, ...] | None = None  # feature_names_in_ holds only strings.

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Labels:
        """Cluster `X`, and return the label of each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The data to cluster, in any form that `fit` accepts.
        y : None
            Ignored. It is accepted because scikit-learn's pipelines pass it.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row. Weights must be finite and non-negative.

        Returns
        -------
        labels : int32 ndarray of shape (n_samples,)
            The index of each row's cluster.
        """
        self.fit(X, sample_weight=sample_weight)
        return self.labels_ if getattr(self, "compute_labels", True) else self.predict(X)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Floats:
        """Cluster `X`, and return the distance from each row to each center.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The data to cluster. It must be in memory: paths and streams are not accepted.
        y : None
            Ignored. It is accepted because scikit-learn's pipelines pass it.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row. Weights must be finite and non-negative.

        Returns
        -------
        distances : ndarray of shape (n_samples, n_clusters)
            The same distances as ``transform(X)`` returns after the fit.
        """
        if is_on_disk(X):
            as_table(X)  # Raises before the fit, since transform does not stream.
        self.fit(X, sample_weight=sample_weight)
        return self._compute_distances(X)

    def predict(self, X: Any) -> Labels:
        """Assign each row of `X` to its nearest center.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features), path or Stream
            The rows to label. They must have the same columns as the training data. A data frame
            must also have them in the same order, whereas the columns of a Parquet file are
            selected by name. If the estimator was fitted on the result of `standardize`, pass the
            rows in their original units, or as its `transform` method returns them.

        Returns
        -------
        labels : int32 ndarray of shape (n_samples,)
            The index of each row's nearest center. If several centers are equally near, the lowest
            index is returned.
        """
        if self._scaling is None and not hasattr(self, "feature_names_in_"):
            labels = try_search_small_array(X, self._get_centers(), self.n_threads, self.metric)
            if labels is not None:
                return labels
        rows, centers, preprocess = self._prepare_input(X)
        with self._suggest_nan_policy():
            return predict_labels(rows, centers, self.n_threads, self.metric, preprocess)

    def find_nearest_centers(self, X: Any, n_centers: int = 1) -> NearestCenters:
        """Find the `n_centers` nearest centers of each row, and the distances to them.

        The search is exact. Unlike `transform`, it does not store the distance from every row to
        every center, so it needs little memory even for many clusters.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features), path or Stream
            The rows to search for, in any form that `predict` accepts.
        n_centers : int, default=1
            The number of centers to return for each row, at most `n_clusters`.

        Returns
        -------
        distances : float64 ndarray of shape (n_samples, n_centers)
            The distances to the nearest centers, in ascending order. They are defined as in
            `transform`.
        indices : int32 ndarray of shape (n_samples, n_centers)
            The indices of those centers. Among equally near centers, the lowest index comes first,
            so ``indices[:, 0]`` equals ``predict(X)``.

        Notes
        -----
        If `X` is read from disk and the results exceed an eighth of the stream's `memory_limit`,
        they are returned as memory maps of temporary files.
        """
        if self._scaling is None and not hasattr(self, "feature_names_in_"):
            centers = self._get_centers()
            if nearest := try_search_small_array(
                X, centers, self.n_threads, self.metric, n_centers
            ):
                return nearest
        rows, centers, preprocess = self._prepare_input(X)
        with self._suggest_nan_policy():
            return find_nearest_centers(
                rows, centers, self.n_threads, self.metric, preprocess, n_centers
            )

    def transform(self, X: Any) -> Floats:
        """Compute the distance from each row of `X` to each center.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows, with the same columns as the training data. They must be in memory.

        Returns
        -------
        distances : ndarray of shape (n_samples, n_clusters)
            Depending on `metric`, the Euclidean distance (not squared), 1 minus the cosine
            similarity, or the Manhattan distance. If the estimator was fitted on the result of
            `standardize`, the distances are in standardized units.
        """
        return self._compute_distances(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Compute the negative inertia of `X`, with each row assigned to its nearest center.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features), path or Stream
            The rows to score, in any form that `predict` accepts.
        y : None
            Ignored. It is accepted because scikit-learn's pipelines pass it.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row. Weights must be finite and non-negative.

        Returns
        -------
        score : float
            The inertia multiplied by -1, so that a higher score is better, as scikit-learn's model
            selection expects.
        """
        rows, centers, preprocess = self._prepare_input(X)
        with self._suggest_nan_policy():
            return -compute_inertia(
                rows, centers, self.n_threads, self.metric, sample_weight, preprocess
            )

    def onnx_converter(self) -> Callable[..., None]:
        """Return the function that converts this estimator to ONNX. skl2onnx calls this method.

        Returns
        -------
        callable
            A converter with skl2onnx's signature.
        """
        from .._onnx.converter import convert_estimator

        return convert_estimator

    def onnx_shape_calculator(self) -> Callable[..., None]:
        """Return the function that declares the ONNX outputs. skl2onnx calls this method.

        Returns
        -------
        callable
            A shape calculator with skl2onnx's signature.
        """
        from .._onnx.converter import set_output_types

        return set_output_types

    def _compute_distances(self, X: Any) -> Floats:
        """Do the work of `transform`, which scikit-learn wraps to apply `set_output`."""
        centers, table = self._get_centers(), as_table(X)
        self._check_features(X, table)
        with self._suggest_nan_policy():
            return compute_distances(
                self._make_preprocessor()(table), centers, self.n_threads, self.metric
            )

    def _suggest_nan_policy(self) -> AbstractContextManager[None]:
        return nullcontext()  # Overridden by the estimators that have that parameter.

    def _prepare_input(self, X: Any) -> tuple[Table | Stream, Floats, Preprocessor]:
        centers, rows = self._get_centers(), as_prediction_input(X, self._get_columns())
        self._check_features(X, rows)
        return rows, centers, self._make_preprocessor()

    def _get_centers(self) -> Floats:
        if not hasattr(self, "cluster_centers_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call 'fit' first")
        return np.asarray(self.cluster_centers_)

    def _get_columns(self) -> tuple[Any, ...] | None:
        names = getattr(self, "feature_names_in_", None)
        return self._non_string_columns if names is None else tuple(names)

    def _make_preprocessor(self) -> Preprocessor:
        centers, columns = self._get_centers(), self._get_columns()
        return partial(
            preprocess_table,
            centers=centers,
            columns=columns,
            scaling=self._scaling,
            nan_policy=self.nan_policy,
        )

    def _store_features(
        self, n_columns: int, columns: tuple[Any, ...] | None, scaling: Scaling | None
    ) -> None:
        self.n_features_in_, self._scaling, self._non_string_columns = n_columns, scaling, columns
        self.__dict__.pop("feature_names_in_", None)
        if _are_strings(columns):
            self.feature_names_in_, self._non_string_columns = np.array(columns, object), None

    def _check_features(self, X: Any, rows: Table | Stream) -> None:
        """Give scikit-learn's errors and warnings. The preprocessor checks all other columns."""
        if isinstance(rows, Stream) or rows.scaling is not None:
            return
        name, has_names = type(self).__name__, _are_strings(rows.columns)
        if not hasattr(self, "feature_names_in_"):
            if has_names:
                message = f"X has feature names, but {name} was fitted without feature names"
                warn_at_caller(message, UserWarning)
        elif not has_names:
            message = f"X does not have valid feature names, but {name} was fitted with"
            warn_at_caller(f"{message} feature names", UserWarning)
        elif rows.columns != self._get_columns() and (frame := as_frame(X)) is not None:
            has_lists = get_column_names(frame) != rows.columns  # scikit-learn cannot expand them.
            if not has_lists:
                validate_data(self, to_native_frame(frame), reset=False, skip_check_array=True)
        if rows.n_columns != (expected := getattr(self, "n_features_in_", rows.n_columns)):
            raise ValueError(
                f"X has {rows.n_columns} features, but {name} is expecting {expected} features "
                "as input."
            )

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        return tags


def _are_strings(columns: tuple[Any, ...] | None) -> bool:
    return columns is not None and {*map(type, columns)} == {str}
