"""One column, beside the packages that cluster only that."""

from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

import fastkm

from ...support.workloads import WORKLOADS
from .cases import Calls, Dataset, Shape, Target, add_case
from .checks import check_at_most
from .libraries import MissingLibraryError

N_VALUES = 589_824
N_SMALL_FITS = 144
SHAPES = [Shape(N_VALUES, 1, k, np.float32) for k in (16, 256)]

# By module name, a function of (module, values, k) that returns the centers.
Baselines = dict[str, Callable[[Any, np.ndarray, int], Any]]
EXACT_BASELINES: Baselines = {
    "ckmeans": lambda module, x, k: [np.mean(cluster) for cluster in module.ckmeans(x, k)],
    # The default method of version 0.1.2 can return more than k clusters, or crash.
    "fast1dkmeans": lambda module, x, k: compute_means(
        x, module.cluster(x, k, method="binary-search-normal")
    ),
    "ckmeans_1d_dp": lambda module, x, k: module.ckmeans(x, k).centers,
    "kmeans1d": lambda module, x, k: module.cluster(x, k)[1],
}
HEURISTIC_BASELINES: Baselines = {"flash1dkmeans": lambda module, x, k: module.kmeans_1d(x, k)[0]}


def compute_means(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.bincount(labels, values) / np.bincount(labels)


def compute_inertia(values: np.ndarray, centers: Any) -> float:
    centers = np.sort(np.asarray(centers, np.float64).ravel())
    labels = np.searchsorted((centers[1:] + centers[:-1]) / 2, values)
    return float(np.sum((values - centers[labels]) ** 2))


@cache
def load_values(distribution: str) -> np.ndarray:
    if distribution == "lognormal":
        return np.random.default_rng(0).lognormal(0, 1.5, N_VALUES).astype(np.float32)
    return WORKLOADS["tokens"].load().ravel()[-N_VALUES:]


def make_calls(
    columns: np.ndarray, k: int, baselines: Baselines, tolerance: float, **options: Any
) -> Calls:
    """Fit each of `columns`, with every baseline that is installed."""

    def fit_each(fit: Callable[[np.ndarray, int], Any], arrays: np.ndarray) -> list[Any]:
        return [fit(values, k) for values in arrays]

    def fit_fastkm(values: np.ndarray, k: int) -> np.ndarray:
        return fastkm.kmeans(values[:, None], k, **options).centers

    def check_inertia(*results: list[Any]) -> None:
        actual, expected = (sum(map(compute_inertia, columns, centers)) for centers in results)
        check_at_most(actual, expected, tolerance)

    # The exact baselines take float64, and the conversion is not timed.
    arrays = columns.astype(np.float64) if baselines is not HEURISTIC_BASELINES else columns
    calls = {
        name: partial(fit_each, partial(fit, import_module(name)), arrays)
        for name, fit in baselines.items()
        if find_spec(name)
    }
    if not calls:
        raise MissingLibraryError(f"none of {', '.join(baselines)} is installed")
    return Calls(partial(fit_each, fit_fastkm, columns), calls, check_inertia)


@add_case("optimal fit of model weights", *SHAPES, target=Target(3), distribution="weights")
# fast1dkmeans crashes on these values with 256 clusters.
@add_case("optimal fit of lognormal values", SHAPES[0], target=Target(3), distribution="lognormal")
def compare_optimal(data: Dataset, distribution: str) -> Calls:
    # The other baselines store a table of n × k values, which takes gigabytes for a large k.
    baselines = (
        EXACT_BASELINES if data.k <= 16 else {"fast1dkmeans": EXACT_BASELINES["fast1dkmeans"]}
    )
    return make_calls(load_values(distribution)[None], data.k, baselines, 1e-9, algorithm="optimal")


@add_case("default fit of model weights", *SHAPES, target=Target(2), distribution="weights")
@add_case("default fit of lognormal values", *SHAPES, target=Target(2), distribution="lognormal")
def compare_default(data: Dataset, distribution: str) -> Calls:
    return make_calls(load_values(distribution)[None], data.k, HEURISTIC_BASELINES, 1e-3)


@add_case(
    f"{N_SMALL_FITS} optimal fits on one thread",
    Shape(N_VALUES // N_SMALL_FITS, 1, 16, np.float32),
    target=Target(3),
)
def compare_small_fits(data: Dataset) -> Calls:
    columns = load_values("weights").reshape(N_SMALL_FITS, -1)
    baselines = {"ckmeans": EXACT_BASELINES["ckmeans"]}
    return make_calls(columns, data.k, baselines, 1e-9, algorithm="optimal", n_threads=1)
