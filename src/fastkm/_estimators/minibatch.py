"""The mini-batch k-means estimator."""

from numbers import Real
from typing import Any, Literal

import numpy as np

from .._data.conversion import as_table
from .._data.scaling import attach_scaling
from .._data.table import Table
from .._io.stream import is_on_disk
from .._minibatch import (
    History,
    MiniBatchState,
    Prediction,
    Schedule,
    Weights,
    initialize_state,
    run_batches,
    validate_rows,
)
from .._predict import compute_labels_and_inertia
from .._runtime.context import ExecutionContext
from .._runtime.float_environment import use_default_float_environment
from .._runtime.progress import ProgressBar
from .._solvers.options import FitOptions, Init
from .._utils.validation import RandomState, check_count, check_tolerance, check_weights, draw_seed
from .._utils.warn import warn_at_caller
from .base import CenterEstimator


class MiniBatchKMeans(CenterEstimator):
    """Mini-batch k-means clustering, as a scikit-learn estimator.

    Each step updates the centers from one small batch of rows. Use this class with `partial_fit`
    when the data arrives in batches. If all the data is available at once, in memory or in files,
    `KMeans` usually reaches a lower inertia. This class replaces
    ``sklearn.cluster.MiniBatchKMeans``, and adds the parameters `n_threads` and `metric`.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    init : str, array or callable, default="k-means++"
        How to choose the initial centers, or an array that contains them. See `fastkm.kmeans`.
    max_iter : int, default=100
        The maximum number of passes over the data in `fit`.
    batch_size : int, default=1024
        The number of rows in each batch that `fit` draws.
    verbose : bool or int, default=0
        Whether to show a progress bar on standard error.
    compute_labels : bool, default=True
        Whether to compute `labels_` and the exact `inertia_` after the centers are fitted.
    random_state : int, RandomState, Generator or None, default=None
        The random seed. Pass an integer for reproducible results.
    tol : float, default=0.0
        `fit` stops early when the squared movements of the centers in one step sum to at most `tol`
        times the mean variance of the columns. 0 disables this test.
    max_no_improvement : int or None, default=10
        `fit` stops early after this many consecutive batches that do not lower a moving average of
        the batch inertia. None disables this test.
    init_size : int, optional
        The number of rows that are sampled to choose the initial centers. The default is
        ``3 * batch_size``. A value below `n_clusters` is replaced by ``3 * n_clusters``.
    n_init : int or "auto", default="auto"
        The number of initializations to try on that sample. Only the best one is trained further.
        "auto" means 1 with ``init="k-means++"``, and 3 otherwise.
    reassignment_ratio : float, default=0.01
        Controls when a center that attracts few rows is moved to a random row. It is moved if the
        total weight of its rows so far is less than this fraction of the largest such total.
    n_threads : int, optional
        The number of threads. The default is all the CPUs that the process may use.
    metric : {"euclidean", "cosine"}, default="euclidean"
        The distance between a row and a center. With "cosine", only the directions of the rows
        matter, and the centers have unit length.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The cluster centers.
    labels_ : int32 ndarray of shape (n_samples,)
        The index of each training row's cluster. After `partial_fit`, it covers only the last
        batch. Defined only if `compute_labels` is True.
    inertia_ : float
        The inertia of the rows that `labels_` covers. If `compute_labels` is False, `fit` estimates
        it from the batches.
    n_steps_ : int
        The number of batches processed.
    n_iter_ : int
        The number of passes that `fit` made over the data, rounded up.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names of the training data. Defined only if all of them are strings.

    Examples
    --------
    >>> from fastkm import MiniBatchKMeans
    >>> model = MiniBatchKMeans(n_clusters=2, init=[[0], [10]])
    >>> for batch in ([[0], [10]], [[1], [12]]):
    ...     model = model.partial_fit(batch)
    >>> model.cluster_centers_.tolist()
    [[0.5], [11.0]]
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Init = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: bool | int = 0,
        compute_labels: bool = True,
        random_state: RandomState = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | Literal["auto"] = "auto",
        reassignment_ratio: float = 0.01,
        n_threads: int | None = None,
        metric: Literal["euclidean", "cosine"] = "euclidean",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio
        self.n_threads = n_threads
        self.metric = metric

    @use_default_float_environment
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "MiniBatchKMeans":
        """Cluster `X` by updating the centers from random batches of its rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The data to cluster. It must be in memory.
        y : None
            Ignored. It is accepted because scikit-learn's pipelines pass it.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row. Weights must be finite and non-negative.

        Returns
        -------
        self : MiniBatchKMeans
            The fitted estimator.
        """
        table = _as_table_in_memory(X)
        weights = check_weights(sample_weight, table.n_rows)
        batch_size = min(check_count("batch_size", self.batch_size), table.n_rows)
        max_steps = check_count("max_iter", self.max_iter) * table.n_rows // batch_size
        if self.max_no_improvement is not None:
            check_count("max_no_improvement", self.max_no_improvement, 0)
        tol, ratio = check_tolerance(self.tol), self.reassignment_ratio
        schedule = Schedule(batch_size, max_steps, self.max_no_improvement, tol, ratio)
        context = ExecutionContext(draw_seed(self.random_state), self.n_threads)
        with ProgressBar(bool(self.verbose)) as progress:
            magnitude = validate_rows(table, weights, self._check_metric(), context)
            state = self._initialize_state(table, weights, context)
            n_steps, inertia = run_batches(
                state, table, weights, magnitude, schedule, context, progress
            )
        self._store_features(table.n_columns, table.columns, table.scaling)
        self.n_steps_, self.n_iter_ = n_steps, -(-n_steps * batch_size // table.n_rows)
        self.inertia_ = inertia
        self._store_state(state, table, weights)
        return self

    @use_default_float_environment
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "MiniBatchKMeans":
        """Update the centers from one batch of rows.

        The first call also chooses the initial centers, so its batch must have at least
        `n_clusters` rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The batch. Every batch must have the same columns.
        y : None
            Ignored. It is accepted because scikit-learn's pipelines pass it.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row. Weights must be finite and non-negative.

        Returns
        -------
        self : MiniBatchKMeans
            The updated estimator.
        """
        table = _as_table_in_memory(X)
        weights = check_weights(sample_weight, table.n_rows)
        metric = self._check_metric()
        is_first = not (hasattr(self, "_history") and hasattr(self, "cluster_centers_"))
        context = ExecutionContext(draw_seed(self.random_state) if is_first else 0, self.n_threads)
        if is_first:
            validate_rows(table, weights, metric, context)
            state = self._initialize_state(table, weights, context)
            self._store_features(table.n_columns, table.columns, table.scaling)
        else:
            self._check_features(X, table)
            table = self._make_preprocessor()(table)
            state = MiniBatchState(np.asarray(self.cluster_centers_), self._history, metric)
        ratio, should_label = self.reassignment_ratio, bool(self.compute_labels)
        prediction = state.add_batch(table, weights, ratio, should_label, context)
        self._store_state(state, table, weights, prediction)
        self.n_steps_ = 1 if is_first else self.n_steps_ + 1
        return self

    def _check_metric(self) -> str:
        if self.metric not in ("euclidean", "cosine"):
            raise ValueError(f"metric must be 'euclidean' or 'cosine', got {self.metric!r}")
        return self.metric

    def _initialize_state(
        self, table: Table, weights: Weights, context: ExecutionContext
    ) -> MiniBatchState:
        ratio = self.reassignment_ratio
        if not isinstance(ratio, Real) or not float(ratio) >= 0:
            raise ValueError(f"reassignment_ratio must be at least 0, got {ratio!r}")
        size = 3 * self.batch_size if self.init_size is None else self.init_size
        size = check_count("init_size", size)
        names = ("n_clusters", "init", "n_init", "n_threads", "metric")
        options = FitOptions.from_arguments({name: getattr(self, name) for name in names})
        if self.init_size is not None and size < options.n_clusters:
            message = f"init_size={size} should be larger than n_clusters={options.n_clusters}"
            warn_at_caller(f"{message}: using 3 * n_clusters", RuntimeWarning)
        return initialize_state(table, weights, options, size, context)

    def _store_state(
        self,
        state: MiniBatchState,
        table: Table,
        weights: Weights,
        prediction: Prediction | None = None,
    ) -> None:
        self.cluster_centers_ = attach_scaling(state.centers, self._scaling)
        self._history: History = state.history
        if self.compute_labels:
            self.labels_, self.inertia_ = prediction or compute_labels_and_inertia(
                table, self.cluster_centers_, self.n_threads, self.metric, weights
            )


def _as_table_in_memory(X: Any) -> Table:
    if is_on_disk(X):
        raise ValueError(
            "MiniBatchKMeans cannot fit a path or a Stream. Use fastkm.KMeans, which streams .npy "
            "and Parquet files, or read the rows yourself and pass each batch to partial_fit"
        )
    return as_table(X)
