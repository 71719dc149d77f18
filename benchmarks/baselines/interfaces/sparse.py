"""Calls on CSR matrices of TF-IDF weights."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
import sklearn.metrics

import fastkm

from ...support.workloads import make_tf_idf
from .cases import Calls, Dataset, Shape, Target, add_case
from .checks import check_at_most, check_close
from .libraries import make_estimator_calls, make_lloyd_calls
from .predictions import make_method_calls

FEW_DOCUMENTS = Shape(50, 2_000, 3)
DOCUMENTS = [Shape(30_000, 22_500, k) for k in (5, 20)]
N_ROWS_PER_CENTER = 20


def make_documents(shape: Shape) -> tuple[Any, np.ndarray]:
    """Return the rows, and centers that are means of other rows, so that no distances tie."""
    n_rows, n_columns, k, _ = shape
    rows = make_tf_idf(n_rows + k * N_ROWS_PER_CENTER, n_columns, k)
    means = [np.asarray(rows[n_rows + i :: k].mean(axis=0)) for i in range(k)]
    return rows[:n_rows], np.vstack(means)


@add_case("sparse `KMeans.fit`", *DOCUMENTS, target=Target(3, "scikit-learn"))
@add_case("sparse `KMeans.fit`", FEW_DOCUMENTS)
def compare_fit(data: Dataset) -> Calls:
    X, centers = make_documents(data.shape)
    return make_lloyd_calls(lambda: X, centers)


@add_case("sparse `KMeans.fit`, with years", Shape(20_000, 3_000, 100), target=Target(3))
def compare_uncentered_fit(data: Dataset) -> Calls:
    documents, _ = make_documents(data.shape)
    years = np.random.default_rng(0).integers(1990, 2025, (data.shape.n_rows, 1))
    X = scipy.sparse.hstack([documents, years], format="csr")
    return make_lloyd_calls(lambda: X, X[: data.k].toarray())


@add_case("sparse `MiniBatchKMeans.fit`", *DOCUMENTS, target=Target(2))
@add_case("sparse `MiniBatchKMeans.fit`", FEW_DOCUMENTS)
def compare_minibatch_fit(data: Dataset) -> Calls:
    X, centers = make_documents(data.shape)
    options = {"init": centers, "max_iter": 2, "max_no_improvement": None, "random_state": 0}

    def prepare_call(estimator: Any) -> Callable:
        return lambda: estimator(data.k, **options).fit(X).inertia_

    return make_estimator_calls(prepare_call, check_at_most, "MiniBatchKMeans")


@add_case("sparse `transform`", *DOCUMENTS, target=Target(2), method="transform")
@add_case("sparse `transform`", FEW_DOCUMENTS, method="transform")
@add_case("sparse `predict`", *DOCUMENTS, Shape(1, 2**18, 20), target=Target(2), method="predict")
@add_case("sparse `predict`", FEW_DOCUMENTS, method="predict")
def compare_method(data: Dataset, method: str) -> Calls:
    X, centers = make_documents(data.shape)
    return make_method_calls(method, centers, X)


@add_case("sparse `silhouette_score`", FEW_DOCUMENTS, Shape(4_000, 22_500, 20))
def compare_silhouette(data: Dataset) -> Calls:
    X, _ = make_documents(data.shape)
    labels = np.arange(X.shape[0]) % data.k
    baselines = {"scikit-learn": partial(sklearn.metrics.silhouette_score, X, labels)}
    check = partial(check_close, tolerance=1e-6)
    return Calls(partial(fastkm.silhouette_score, X, labels), baselines, check)
