"""asv suites: spherical k-means, Hartigan-Wong, k-medians, sparse input and mini-batches."""

from importlib import import_module

import numpy as np

import fastkm

from .support.libraries import ESTIMATOR_MODULES, SPHERICAL_ADAPTERS
from .support.skipping import call_or_skip
from .support.slow_suite import SlowSuite
from .support.workloads import WORKLOADS, make_tf_idf


class Spherical(SlowSuite):
    params = (list(SPHERICAL_ADAPTERS),)
    param_names = ("library",)

    def setup(self, library):
        X = call_or_skip(WORKLOADS["tokens"].load)
        initial_centers = WORKLOADS["tokens"].select_initial_centers(X)
        self.run_lloyd = call_or_skip(SPHERICAL_ADAPTERS[library], X, initial_centers)

    def time_lloyd(self, library):
        self.run_lloyd()


class Noise:
    """Hartigan-Wong and k-medians on Gaussian noise, with fastkm's Lloyd as the baseline."""

    params = ([{}, {"algorithm": "hartigan"}, {"metric": "manhattan"}],)
    param_names = ("options",)

    def setup(self, options):
        self.X = np.random.default_rng(0).normal(size=(100_000, 4))

    def time_fit(self, options):
        fastkm.kmeans(self.X, 10, random_state=0, **options)


class Estimators(SlowSuite):
    params = (["sparse KMeans", "MiniBatchKMeans"], list(ESTIMATOR_MODULES))
    param_names = ("case", "library")

    def setup(self, case, library):
        self.X = make_tf_idf(20_000) if case.startswith("sparse") else WORKLOADS["blobs"].load()
        estimator_class = getattr(import_module(ESTIMATOR_MODULES[library]), case.split()[-1])
        self.model = estimator_class(100, random_state=0)

    def time_fit(self, case, library):
        self.model.fit(self.X)
