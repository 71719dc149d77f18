"""Many small fits in one call. A result is the centers of all fits."""

from collections.abc import Callable
from typing import Any

import numpy as np

import fastkm

from ...support.evaluation import evaluate_centers
from .cases import Calls, Dataset, Shape, Target, add_case
from .checks import check_at_most
from .libraries import require_library

N_SUBSPACES = 4


def make_batch_calls(
    X: np.ndarray, k: int, baselines: dict[str, Callable], **options: Any
) -> Calls:
    def sum_inertias(centers: Any) -> float:
        pairs = zip(X, centers, strict=True)
        return sum(evaluate_centers(rows, fitted)[0] for rows, fitted in pairs)

    return Calls(
        lambda: fastkm.kmeans_batch(X, k, random_state=0, **options).centers,
        baselines,
        lambda actual, expected: check_at_most(sum_inertias(actual), sum_inertias(expected), 1e-9),
    )


QUANTIZER_SHAPES = [Shape(65_536, N_SUBSPACES * width, 256, np.float32) for width in (4, 8, 16)]


@add_case("`kmeans_batch`, product quantizer of 4 parts", *QUANTIZER_SHAPES, target=Target(5))
def compare_product_quantizer(data: Dataset) -> Calls:
    require_library("faiss")
    import faiss

    def train_quantizer() -> np.ndarray:
        quantizer = faiss.ProductQuantizer(data.shape.n_columns, N_SUBSPACES, 8)
        quantizer.train(data.X)
        return faiss.vector_to_array(quantizer.centroids).reshape(N_SUBSPACES, data.k, -1)

    subspaces = data.X.reshape(len(data.X), N_SUBSPACES, -1).transpose(1, 0, 2)
    return make_batch_calls(subspaces, data.k, {"faiss": train_quantizer})


@add_case("`kmeans_batch`, 10,000 fits", Shape(2_000_000, 13, 4, np.float32), target=Target(8))
def compare_small_fits(data: Dataset) -> Calls:
    require_library("faiss")
    import faiss

    def fit_centers(rows: np.ndarray) -> np.ndarray:
        model = faiss.Kmeans(rows.shape[1], data.k)
        model.train(rows)
        return model.centroids

    X = data.X.reshape(10_000, -1, data.shape.n_columns)
    return make_batch_calls(X, data.k, {"faiss": lambda: [*map(fit_centers, X)]})


@add_case("`kmeans_batch`, 144 optimal fits", Shape(144 * 4096, 1, 16), target=Target(3))
def compare_optimal_fits(data: Dataset) -> Calls:
    require_library("ckmeans")
    import ckmeans

    def fit_centers(rows: np.ndarray) -> np.ndarray:
        return np.array([[cluster.mean()] for cluster in ckmeans.ckmeans(rows[:, 0], data.k)])

    X = data.X.reshape(144, -1, 1)
    return make_batch_calls(
        X, data.k, {"ckmeans": lambda: [*map(fit_centers, X)]}, algorithm="optimal"
    )
