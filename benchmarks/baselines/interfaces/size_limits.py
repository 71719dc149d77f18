"""Fits with limits on the cluster sizes."""

from functools import partial
from typing import Any

import numpy as np

import fastkm

from .cases import Calls, Dataset, Shape, Target, add_case
from .checks import check_at_most
from .libraries import require_library

MILLION_ROWS = Shape(1_000_000, 8, 100)


def make_limits(shape: Shape, slack: float) -> dict[str, Any]:
    """Allow each size to differ from the mean size by the fraction `slack`."""
    size = shape.n_rows / shape.k
    return {"size_min": int(size * (1 - slack)), "size_max": int(np.ceil(size * (1 + slack)))}


def check_sizes(labels: np.ndarray, k: int, size_min: int, size_max: int) -> None:
    sizes = np.bincount(labels, minlength=k)
    if not size_min <= sizes.min() <= sizes.max() <= size_max:
        raise AssertionError(f"the sizes are {sizes}, expected {size_min} to {size_max}")


@add_case("`KMeans`, equal sizes", Shape(20_000, 7, 8), target=Target(50), slack=0)
@add_case("`KMeans`, sizes within 20%", Shape(15_000, 12, 16), target=Target(50), slack=0.2)
def compare_with_k_means_constrained(data: Dataset, slack: float) -> Calls:
    """The baseline makes one run. Its default of ten would take ten times as long."""
    require_library("k-means-constrained")
    from k_means_constrained import KMeansConstrained

    def check_models(*models: Any) -> None:
        check_sizes(models[0].labels_, data.k, **limits)
        inertias = (np.square(X - model.cluster_centers_[model.labels_]).sum() for model in models)
        check_at_most(*inertias, tolerance=1e-3)

    X, limits = data.X, make_limits(data.shape, slack)
    baseline = KMeansConstrained(data.k, n_init=1, random_state=0, **limits)
    return Calls(
        partial(fastkm.KMeans(data.k, random_state=0, **limits).fit, X),
        {"k-means-constrained": partial(baseline.fit, X)},
        check_models,
    )


@add_case("`kmeans`, equal sizes, log-normal rows", MILLION_ROWS, target=Target(0, peak_mib=150))
def compare_with_unlimited_fit(data: Dataset) -> Calls:
    """No other library fits this size, and its matrix of all costs would take 763 MiB."""
    X = np.random.default_rng(0).lognormal(size=data.shape[:2])
    limits = make_limits(data.shape, slack=0)
    fit = partial(fastkm.kmeans, X, data.k, random_state=0)
    return Calls(
        partial(fit, **limits),
        {"the fit without limits": fit},
        lambda result, _: check_sizes(result.labels, data.k, **limits),
    )
