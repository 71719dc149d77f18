"""Fits of dense rows in memory."""

import json
import subprocess
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import scipy.cluster.vq
import scipy.spatial.distance
import sklearn.cluster
from numpy.testing import assert_array_equal
from sklearn.preprocessing import normalize

import fastkm

from ...support.libraries import LLOYD_ADAPTERS, SPHERICAL_ADAPTERS
from ...support.workloads import LLOYD_ITERATIONS
from .cases import LARGE, TINY, Calls, Dataset, Shape, Target, add_case
from .checks import check_at_most, check_centers, check_close, check_nearest_labels
from .libraries import (
    MISSING_LIBRARIES,
    get_lloyd_options,
    make_estimator_calls,
    make_lloyd_calls,
    require_library,
)
from .measurement import Measurement, SelfTimed

# R's timer has millisecond resolution, so the script repeats short fits.
R_SCRIPT = """
arguments <- commandArgs(trailingOnly = TRUE)
shape <- as.integer(arguments[-1])
rows <- matrix(readBin(arguments[1], "double", shape[1] * shape[2]), shape[1], byrow = TRUE)
initial_centers <- rows[seq_len(shape[3]), ]
X <- rows[-seq_len(shape[3]), ]
n_repeats <- ceiling(3e5 / length(X))
seconds <- system.time(for (i in seq_len(n_repeats)) {
  fit <- suppressWarnings(kmeans(X, initial_centers, iter.max = 300))
}, gcFirst = FALSE)[["elapsed"]] / n_repeats
labels <- paste(fit$cluster - 1L, collapse = ",")
cat(sprintf("[%.17g, %.17g, %d, [%s]]", seconds, fit$tot.withinss, fit$ifault, labels))
"""


def prepare_adapters(adapters: dict[str, Callable], data: Dataset) -> dict[str, Callable]:
    names = (name for name in adapters if name not in MISSING_LIBRARIES)
    return {name: fit for name in names if (fit := adapters[name](data.X, data.centers))}


def fit_function(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    result = fastkm.kmeans(data.X, **get_lloyd_options(data.centers))
    return result.centers, result.labels


def fit_k_means(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    return fastkm.k_means(data.X, **get_lloyd_options(data.centers))[:2]


@add_case("`KMeans.fit`", Shape(30_000, 768, 500, np.float32), target=Target(4))
@add_case("`KMeans.fit`", Shape(300_000, 24, 45), target=Target(4))
@add_case("`KMeans.fit`", TINY, LARGE)
@add_case("`k_means`", TINY, fit=fit_k_means)
@add_case("`kmeans`", TINY, LARGE, fit=fit_function)
def compare_lloyd(data: Dataset, fit: Callable | None = None) -> Calls:
    def check_result(actual: tuple, expected: tuple) -> None:
        check_nearest_labels(data.X, *actual)
        check_centers(data.X, actual[0], expected[0], tolerance=5e-3)

    baselines = prepare_adapters(LLOYD_ADAPTERS, data)
    fit_estimator = baselines.pop("fastkm")
    if data.shape == TINY:
        baselines["SciPy"] = partial(
            scipy.cluster.vq.kmeans2, data.X, data.centers, LLOYD_ITERATIONS, minit="matrix"
        )
    return Calls(partial(fit, data) if fit else fit_estimator, baselines, check_result)


@add_case("`KMeans.fit`, Polars", TINY, LARGE, convert=lambda data: pl.from_numpy(data.X))
@add_case("`KMeans.fit`, pandas", TINY, LARGE, convert=lambda data: data.frame)
def compare_frame_fit(data: Dataset, convert: Callable[[Dataset], Any]) -> Calls:
    frame = convert(data)
    return make_lloyd_calls(lambda: frame, data.centers)


@add_case("`MiniBatchKMeans.fit`, defaults", TINY, LARGE, class_name="MiniBatchKMeans")
@add_case("`KMeans.fit`, defaults", TINY, LARGE, class_name="KMeans")
def compare_default_fit(data: Dataset, class_name: str) -> Calls:
    return make_estimator_calls(
        lambda estimator: lambda: estimator(data.k, random_state=0).fit(data.X).cluster_centers_,
        partial(check_centers, data.X, tolerance=0.1),
        class_name,
    )


@add_case("`partial_fit`", TINY, Shape(1024, 45, 24), Shape(1024, 768, 256, np.float32), LARGE)
def compare_partial_fit(data: Dataset) -> Calls:
    def prepare_call(estimator: Any) -> Callable:
        model = estimator(data.k, init=data.centers, n_init=1, reassignment_ratio=0)
        # The libraries repeat the call unequally often, so the result is that of two steps.
        centers = model.partial_fit(data.X).partial_fit(data.X).cluster_centers_.copy()
        return lambda: model.partial_fit(data.X) and centers

    check = partial(check_centers, data.X, tolerance=1e-3)
    return make_estimator_calls(prepare_call, check, "MiniBatchKMeans")


@add_case("`kmeans_plusplus`", TINY, LARGE)
def compare_seeding(data: Dataset) -> Calls:
    def select_centers(library: Any) -> np.ndarray:
        return library.kmeans_plusplus(data.X, data.k, random_state=0)[0]

    baselines = {"scikit-learn": partial(select_centers, sklearn.cluster)}
    check = partial(check_centers, data.X, tolerance=0.5)
    return Calls(partial(select_centers, fastkm), baselines, check)


@add_case("cosine `KMeans.fit`", TINY, LARGE)
def compare_cosine(data: Dataset) -> Calls:
    def compute_cost(centers: np.ndarray) -> float:
        return (1 - (normalize(data.X) @ normalize(centers).T).max(axis=1)).sum()

    def fit_normalized_rows() -> tuple[np.ndarray]:
        model = sklearn.cluster.KMeans(**get_lloyd_options(normalize(data.centers)))
        return (model.fit(normalize(data.X)).cluster_centers_,)

    baselines = {"scikit-learn": fit_normalized_rows} | prepare_adapters(SPHERICAL_ADAPTERS, data)
    return Calls(
        baselines.pop("fastkm"),
        baselines,
        lambda actual, expected: check_at_most(compute_cost(actual[0]), compute_cost(expected[0])),
    )


@add_case("k-medians, vs. k-means", LARGE, target=Target(2, "scikit-learn"))
@add_case("k-medians, vs. k-means", TINY)
def compare_k_medians(data: Dataset) -> Calls:
    def check_result(result: Any, _: Any) -> None:
        costs = scipy.spatial.distance.cdist(data.X, result.centers, "cityblock")
        assert_array_equal(result.labels, costs.argmin(axis=1))
        check_close(result.inertia, costs.min(axis=1).sum())

    options = get_lloyd_options(data.centers)
    baselines = {"scikit-learn": lambda: sklearn.cluster.KMeans(**options).fit(data.X)}
    return Calls(
        lambda: fastkm.kmeans(data.X, metric="manhattan", **options), baselines, check_result
    )


@add_case(
    "Hartigan-Wong",
    *(TINY, Shape(5_000, 8, 6), Shape(20_000, 20, 12), Shape(12_000, 45, 24), LARGE),
    target=Target(3),
)
def compare_hartigan_wong(data: Dataset) -> Calls:
    require_library("R")
    rows, data_path = np.vstack([data.centers, data.X]), data.directory / "rows.bin"
    rows.tofile(data_path)
    (script_path := data.directory / "fit.R").write_text(R_SCRIPT)

    def fit_in_r() -> Measurement:
        command = ["Rscript", script_path, data_path, *map(str, (*rows.shape, data.k))]
        seconds, *result = json.loads(subprocess.check_output(command))
        return Measurement(seconds, None, result)

    def check_result(result: Any, expected: list) -> None:
        inertia, error_code, labels = expected
        check_at_most(result.inertia, inertia, tolerance=1e-9)
        if error_code == 0:  # On many rows, R stops at its limit on quick-transfer steps.
            assert_array_equal(result.labels, labels)

    fit = partial(fastkm.kmeans, data.X, data.k, init=data.centers, algorithm="hartigan")
    return Calls(fit, {"R": SelfTimed(fit_in_r)}, check_result)
