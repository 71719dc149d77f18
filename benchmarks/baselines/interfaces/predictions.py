"""Calls of a fitted model on dense rows."""

import pickle
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import scipy.cluster.vq
import sklearn.cluster

import fastkm

from .cases import LARGE, TINY, Calls, Dataset, Shape, Target, add_case
from .checks import check_close, check_nearest_labels
from .libraries import MISSING_LIBRARIES, fit_centers, make_estimator_calls

ONE_ROW = Shape(1, 45, 24)
EMBEDDINGS = Shape(30_000, 768, 500, np.float32)
SMALL_MODELS = [(4, 3), (45, 24), (128, 256, np.float32)]  # The rest of a Shape.


def make_method_calls(
    method: str, centers: np.ndarray, X: Any, convert: Callable = np.asarray
) -> Calls:
    return make_estimator_calls(
        lambda estimator: partial(getattr(fit_centers(estimator, centers, convert), method), X)
    )


def prepare_faiss_search(data: Dataset, n_centers: int) -> dict[str, Callable]:
    """The index and the float32 copy of the rows are not timed."""
    if "faiss" in MISSING_LIBRARIES:
        return {}
    import faiss

    index = faiss.IndexFlatL2(data.shape.n_columns)
    index.add(data.centers.astype(np.float32))
    return {"faiss": partial(index.search, data.X.astype(np.float32), n_centers)}


def prepare_numpy_scores(data: Dataset) -> Callable[[], np.ndarray]:
    """The function returns squared distances without the rows' norms, which change no order."""
    X, weights, norms = data.X, -2 * data.centers.T, (data.centers**2).sum(axis=1)

    def compute_scores() -> np.ndarray:
        scores = X @ weights
        scores += norms
        return scores

    return compute_scores


def fit_result(data: Dataset) -> Any:
    return fastkm.kmeans(data.centers, data.k, init=data.centers)


@add_case("`Model.predict`", ONE_ROW, LARGE, make_model=lambda data: fastkm.Model(data.centers))
@add_case("`KMeansResult.predict`", ONE_ROW, LARGE, make_model=fit_result)
@add_case(
    "`predict`",
    *(EMBEDDINGS, Shape(300_000, 24, 45), Shape(1_000_000, 4, 7), LARGE),
    target=Target(2.5, "scikit-learn"),
)
@add_case("`predict`", Shape(1, 768, 1000, np.float32), target=Target(2, "faiss"))
@add_case("`predict`", *(Shape(100, *model) for model in SMALL_MODELS), target=Target(2))
@add_case("`predict`", *(Shape(n, *model) for n in (1, 10) for model in SMALL_MODELS))
def compare_predict(data: Dataset, make_model: Callable[[Dataset], Any] | None = None) -> Calls:
    predict, baselines, _ = make_method_calls("predict", data.centers, data.X)
    compute_scores = prepare_numpy_scores(data)
    return Calls(
        partial(make_model(data).predict, data.X) if make_model else predict,
        {
            **baselines,
            **prepare_faiss_search(data, 1),
            "NumPy": lambda: compute_scores().argmin(axis=1),
            "SciPy": partial(scipy.cluster.vq.vq, data.X, data.centers, check_finite=False),
        },
        lambda labels, _: check_nearest_labels(data.X, data.centers, labels),
    )


@add_case("`predict`, Polars", ONE_ROW, LARGE, convert=pl.from_numpy)
@add_case("`predict`, pandas", ONE_ROW, LARGE, convert=lambda X: pd.DataFrame(X).add_prefix("c"))
def compare_frame_predict(data: Dataset, convert: Callable[[np.ndarray], Any]) -> Calls:
    return make_method_calls("predict", data.centers, convert(data.X), convert)


@add_case("`find_nearest_centers`, 5 centers", ONE_ROW, LARGE, EMBEDDINGS)
def compare_nearest_centers(data: Dataset) -> Calls:
    compute_scores = prepare_numpy_scores(data)

    def search_with_numpy() -> np.ndarray:
        scores = compute_scores()
        return np.take_along_axis(scores, scores.argsort(axis=1)[:, :5], axis=1)

    return Calls(
        partial(fit_centers(fastkm.KMeans, data.centers).find_nearest_centers, data.X, 5),
        {"NumPy": search_with_numpy, **prepare_faiss_search(data, 5)},
        lambda actual, scores: check_close(actual[0] ** 2, scores + (data.X**2).sum(1)[:, None]),
    )


@add_case("`transform`", Shape(20_000, 630, 192, np.float32), target=Target(2))
@add_case("`transform`", ONE_ROW, TINY, LARGE)
def compare_transform(data: Dataset) -> Calls:
    return make_method_calls("transform", data.centers, data.X)


@add_case("`score`", TINY, LARGE)
def compare_score(data: Dataset) -> Calls:
    return make_method_calls("score", data.centers, data.X)


@add_case("`save` and `load`", LARGE, target=None)  # Only fastkm flushes the file to disk.
def compare_model_files(data: Dataset) -> Calls:
    path = data.directory / "model"
    model, baseline_model = (
        fit_centers(library.KMeans, data.centers) for library in (fastkm, sklearn.cluster)
    )

    def save_and_load() -> np.ndarray:
        fastkm.save(model, path)
        return fastkm.load(path).centers

    def pickle_and_unpickle() -> np.ndarray:
        path.write_bytes(pickle.dumps(baseline_model))
        return pickle.loads(path.read_bytes()).cluster_centers_

    return Calls(save_and_load, {"pickle": pickle_and_unpickle})
