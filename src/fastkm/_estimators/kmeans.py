"""The k-means estimator."""

from contextlib import AbstractContextManager
from typing import Any, Literal

from sklearn.exceptions import ConvergenceWarning

from .._data.table import suggest_nan_policy
from .._io.adapter import Input, as_input
from .._io.shards import AnyPath
from .._kmeans import FewDistinctRowsWarning, run_fit, warn_if_empty_clusters
from .._solvers.options import FitOptions, Init, Refine
from .._solvers.registry import find_nan_conflict, find_solver
from .._utils.validation import NanPolicy, RandomState
from .base import CenterEstimator


class FewDistinctRowsConvergenceWarning(FewDistinctRowsWarning, ConvergenceWarning):
    """The estimators' warning, which filters for scikit-learn's `ConvergenceWarning` match too."""


class KMeans(CenterEstimator):
    """K-means clustering, as a scikit-learn estimator.

    This class replaces ``sklearn.cluster.KMeans``, and works in pipelines and grid searches. It
    runs the same fit as `fastkm.kmeans`, which describes each parameter in full. The parameters
    from `n_threads` on do not exist in scikit-learn.

    Read more in `docs/from-scikit-learn.md`.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    init : str, array or callable, default="auto"
        How to choose the initial centers: "k-means++", "hierarchical", "random", or "auto", which
        uses "k-means++" for few clusters and "hierarchical" for many. An array of shape
        (n_clusters, n_features), or a callable that returns one, gives the centers directly.
    n_init : int or "auto", default="auto"
        The number of runs, each from different initial centers. The run with the lowest inertia is
        kept. With the other parameters at their defaults, "auto" makes one run.
    max_iter : int, default=300
        The maximum number of iterations in one run.
    tol : float, default=1e-4
        The relative tolerance for convergence. With 0, a run continues until no label changes.
    verbose : bool or int, default=0
        Whether to show a progress bar on standard error.
    random_state : int, RandomState, Generator or None, default=None
        The random seed. Pass an integer to get bit-identical results on every CPU and with any
        number of threads.
    copy_x : bool, default=True
        Accepted for compatibility with scikit-learn. It has no effect: `X` is never modified.
    algorithm : {"lloyd", "elkan", "hartigan", "hierarchical", "optimal"}, default="lloyd"
        The k-means algorithm. "elkan" is the same as "lloyd". "hartigan" is R's default.
        "hierarchical" is faster for thousands of clusters, but its inertia is higher.
        "optimal" finds the lowest possible inertia of one column.
    n_threads : int, optional
        The number of threads. The default is all the CPUs that the process may use.
    refine : "auto" or bool, default="auto"
        Controls the local search, which splits and merges clusters to lower the inertia. "auto"
        runs a short search, True adds a longer one, and False runs the classic algorithm.
    metric : {"euclidean", "cosine", "manhattan"}, default="euclidean"
        The distance between a row and a center. "cosine" gives spherical k-means, and "manhattan"
        gives k-medians.
    checkpoint : str or PathLike, optional
        A file in which the fit saves its state, so that it can resume after an interruption. `X`
        must then be a path or a `Stream`.
    compute_labels : bool, default=True
        Whether to label the training data. If False, `labels_` and `inertia_` are None.
    max_samples_per_cluster : int, optional
        If given, the centers are fitted on a random sample of at most
        ``max_samples_per_cluster * n_clusters`` rows, and then all rows are labeled.
    nan_policy : {"raise", "omit"}, default="raise"
        How to handle NaN. "raise" raises a `ValueError`. "omit" treats NaN as a missing value and
        uses the other values of the row.
    size_min, size_max : int, optional
        The smallest and the largest number of training rows that a cluster may have. `labels_` and
        `fit_predict` satisfy these limits. `predict` and `score` use the nearest center.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The cluster centers. They are float32 if the training data is float32 or bfloat16, and
        float64 otherwise. After a fit on the result of `standardize`, they are in standardized
        units.
    labels_ : int32 ndarray of shape (n_samples,)
        The index of each training row's cluster.
    inertia_ : float
        The weighted sum of the squared distances from the training rows to their centers. With the
        cosine or the Manhattan metric, the distances are not squared.
    n_iter_ : int
        The number of iterations in the best run.
    converged_ : bool
        False if the fit stopped because it reached `max_iter`, and True otherwise.
    stop_reason_ : str
        Why the fit stopped. `fastkm.KMeansResult` lists the values.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names of the training data. Defined only if all of them are strings.

    Examples
    --------
    >>> from fastkm import KMeans
    >>> model = KMeans(n_clusters=2, init=[[0], [10]]).fit([[0], [1], [10], [12]])
    >>> model.cluster_centers_.tolist()
    [[0.5], [11.0]]
    >>> model.predict([[2], [9]]).tolist()
    [0, 1]
    """

    # For pickles that do not have these attributes.
    checkpoint: AnyPath | None = None
    compute_labels = True
    max_samples_per_cluster: int | None = None
    size_min: int | None = None
    size_max: int | None = None

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Init = "auto",
        n_init: int | Literal["auto"] = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: bool | int = 0,
        random_state: RandomState = None,
        copy_x: bool = True,
        algorithm: Literal["lloyd", "elkan", "hartigan", "hierarchical", "optimal"] = "lloyd",
        n_threads: int | None = None,
        refine: Refine = "auto",
        metric: Literal["euclidean", "cosine", "manhattan"] = "euclidean",
        checkpoint: AnyPath | None = None,
        compute_labels: bool = True,
        max_samples_per_cluster: int | None = None,
        nan_policy: NanPolicy = "raise",
        size_min: int | None = None,
        size_max: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.n_threads = n_threads
        self.refine = refine
        self.metric = metric
        self.checkpoint = checkpoint
        self.compute_labels = compute_labels
        self.max_samples_per_cluster = max_samples_per_cluster
        self.nan_policy = nan_policy
        self.size_min = size_min
        self.size_max = size_max

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "KMeans":
        """Cluster the rows of `X`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features), path or Stream
            The data to cluster, in any form that `fastkm.kmeans` accepts.
        y : None
            Ignored. It is accepted because scikit-learn's pipelines pass it.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row. Weights must be finite and non-negative.

        Returns
        -------
        self : KMeans
            The fitted estimator.
        """
        self._fit_rows(as_input(X), sample_weight)
        return self

    def _fit_rows(self, rows: Input, sample_weight: Any) -> None:
        options = FitOptions.from_estimator(self)
        result = run_fit(rows, options, sample_weight)
        self._store_features(result.centers.shape[1], result.columns, result.scaling)
        self.cluster_centers_ = result.centers
        self.labels_ = result.labels
        self.inertia_ = result.inertia
        self.n_iter_ = result.n_iter
        self.converged_ = result.converged
        self.stop_reason_ = result.stop_reason
        warn_if_empty_clusters(result, options, FewDistinctRowsConvergenceWarning)

    def _suggest_nan_policy(self) -> AbstractContextManager[None]:
        return suggest_nan_policy(self.metric == "euclidean", "fit with")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if self.nan_policy == "omit":
            tags.input_tags.allow_nan = find_nan_conflict(self, "dense") is None
        try:
            find_solver(self.algorithm, self.metric, "sparse")
        except ValueError:
            tags.input_tags.sparse = False
        if self.size_min is not None or self.size_max is not None:
            tags.input_tags.sparse = False
        return tags
