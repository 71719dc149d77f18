"""The baseline libraries, and calls that several topics share."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from shutil import which
from typing import Any

import numpy as np

import fastkm

from ...support.workloads import LLOYD_ITERATIONS
from .cases import Calls
from .checks import check_close

_OPTIONAL_MODULES = {
    "intelex": "sklearnex",
    "faiss": "faiss",
    "superkmeans": "superkmeans",
    "dask-ml": "dask_ml",
    "Cython": "Cython",
    "kmodes": "kmodes",
    "k-means-constrained": "k_means_constrained",
    "ckmeans": "ckmeans",
}
MISSING_LIBRARIES = [name for name, module in _OPTIONAL_MODULES.items() if not find_spec(module)]
MISSING_LIBRARIES += [] if which("Rscript") else ["R"]
_ESTIMATOR_MODULES = {"scikit-learn": "sklearn.cluster", "intelex": "sklearnex.cluster"}


class MissingLibraryError(Exception):
    """A row cannot be measured without this library."""


def require_library(name: str) -> None:
    if name in MISSING_LIBRARIES:
        raise MissingLibraryError(f"{name} is not installed")


def make_estimator_calls(
    prepare: Callable[[Any], Callable[[], Any]],
    check: Callable[[Any, Any], None] = check_close,
    class_name: str = "KMeans",
) -> Calls:
    """Make the same call of each library: `prepare` takes the estimator class and returns it."""
    modules = {
        name: import_module(module)
        for name, module in _ESTIMATOR_MODULES.items()
        if name not in MISSING_LIBRARIES
    }
    baselines = {
        name: prepare(getattr(module, class_name))
        for name, module in modules.items()
        if hasattr(module, class_name)
    }
    return Calls(prepare(getattr(fastkm, class_name)), baselines, check)


def get_lloyd_options(initial_centers: np.ndarray, max_iter: int = LLOYD_ITERATIONS) -> dict:
    """Return the options with which every library runs the same iterations."""
    k = len(initial_centers)
    return {"n_clusters": k, "init": initial_centers, "n_init": 1, "max_iter": max_iter, "tol": 0}


def make_lloyd_calls(get_rows: Callable[[], Any], initial_centers: np.ndarray) -> Calls:
    """Fit each library's `KMeans` on `get_rows()`, which is timed too. A result is an inertia."""
    options = get_lloyd_options(initial_centers)
    return make_estimator_calls(
        lambda estimator: lambda: estimator(**options).fit(get_rows()).inertia_,
        partial(check_close, tolerance=5e-3),
    )


def fit_centers(estimator: Any, centers: np.ndarray, convert: Callable = np.asarray) -> Any:
    """Return a model with these centers. `convert` makes its kind of input from an array."""
    rows = np.vstack([centers, centers])  # intelex needs more rows than clusters.
    return estimator(**get_lloyd_options(centers, max_iter=1)).fit(convert(rows))
