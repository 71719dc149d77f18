"""asv suites: large k, sampled spherical fits, searches of the centers, and float16 input."""

from functools import partial

import numpy as np

from .support.evaluation import evaluate_centers
from .support.large_k_libraries import (
    FAISS_DEFAULTS,
    FLAT_TRAINERS,
    HIERARCHICAL_TRAINERS,
    SEARCH_ADAPTERS,
    make_fitted_estimator,
    train_spherical_faiss,
    train_spherical_fastkm,
)
from .support.libraries import ESTIMATOR_MODULES, LLOYD_ADAPTERS
from .support.skipping import call_or_skip
from .support.slow_suite import SlowSuite
from .support.workloads import GAUSSIAN_WORKLOADS, LARGE_K_WORKLOADS

# RaBitQ is the fastest quantized mode of SuperKMeans.
_HIERARCHICAL_LIBRARIES = ("fastkm", "SuperKMeans", "SuperKMeans rabitq", "Lance")
_TRAINERS = {
    **{f"{name}, hierarchical": HIERARCHICAL_TRAINERS[name] for name in _HIERARCHICAL_LIBRARIES},
    **FLAT_TRAINERS,
}
_SPHERICAL_TRAINERS = {
    "fastkm": train_spherical_fastkm,
    "fastkm sampled": partial(train_spherical_fastkm, **FAISS_DEFAULTS),
    "faiss": train_spherical_faiss,
}


class Training(SlowSuite):
    params = (list(LARGE_K_WORKLOADS), list(_TRAINERS))
    param_names = ("workload", "library")

    def setup(self, name, library):
        X, self.held_out = call_or_skip(LARGE_K_WORKLOADS[name].load)
        call_or_skip(_TRAINERS[library], X[:2000], 16, 0)  # Imports the library before the timing.
        self.train = partial(_TRAINERS[library], X[:40_000], 2048, 0)

    def time_train(self, name, library):
        self.train()

    def track_held_out_inertia(self, name, library):
        return evaluate_centers(self.held_out, self.train())[0]


class SphericalTraining(SlowSuite):
    params = (list(_SPHERICAL_TRAINERS),)
    param_names = ("library",)

    def setup(self, library):
        X, _ = call_or_skip(LARGE_K_WORKLOADS["tokens"].load)
        self.unit_rows = X / np.linalg.norm(X, axis=1, keepdims=True)
        call_or_skip(_SPHERICAL_TRAINERS[library], self.unit_rows[:2000], 16, 0)

    def time_train(self, library):
        _SPHERICAL_TRAINERS[library](self.unit_rows, 100, 0)


class Predict(SlowSuite):
    params = (list(GAUSSIAN_WORKLOADS["gaussian-384"].k_values), list(ESTIMATOR_MODULES))
    param_names = ("n_clusters", "library")

    def setup(self, n_clusters, library):
        X, centers = GAUSSIAN_WORKLOADS["gaussian-384"].load()
        self.X = X[:10_000]
        self.model = make_fitted_estimator(library, centers[:n_clusters])

    def time_predict(self, n_clusters, library):
        self.model.predict(self.X)


class NearestCenters:
    params = (list(SEARCH_ADAPTERS),)
    param_names = ("library",)

    def setup(self, library):
        self.X, centers = GAUSSIAN_WORKLOADS["gaussian-128"].load()
        self.search = call_or_skip(SEARCH_ADAPTERS[library], centers[:1024])

    def time_find_8_nearest(self, library):
        self.search(self.X, 8)


class InputDtype:
    params = (["float16", "float32"],)
    param_names = ("dtype",)

    def setup(self, dtype):
        X, centers = GAUSSIAN_WORKLOADS["gaussian-384"].load()
        self.run_lloyd = LLOYD_ADAPTERS["fastkm"](X.astype(dtype), centers[:64])

    def time_lloyd(self, dtype):
        self.run_lloyd()
