"""asv suites: k-means in fastkm and in scikit-learn."""

from importlib import import_module
from pathlib import Path

import numpy as np
from asv_runner.benchmarks.mark import skip_for_params

from .support.libraries import ESTIMATOR_MODULES, LLOYD_ADAPTERS
from .support.slow_suite import SlowSuite
from .support.workloads import WORKLOADS, DatasetUnavailableError, make_small_table

# On these workloads, scikit-learn's k-means++ and default fit take up to a minute each.
skip_slowest_baselines = skip_for_params(
    [(name, "scikit-learn") for name in ("uniform", "blobs", "patches", "tokens")]
)


class Workloads(SlowSuite):
    params = (list(WORKLOADS), list(ESTIMATOR_MODULES))
    param_names = ("workload", "library")

    def setup_cache(self):
        # Generate the data in a separate process, so that it does not affect the peak memory.
        for name, workload in WORKLOADS.items():
            try:
                np.save(f"{name}.npy", workload.load())
            except DatasetUnavailableError as error:
                print(f"Skipping {name}: {error}")

    def setup(self, name, library):
        if not Path(f"{name}.npy").exists():
            raise NotImplementedError  # asv skips the benchmark.
        self.X = np.load(f"{name}.npy")
        self.n_clusters = WORKLOADS[name].n_clusters
        self.module = import_module(ESTIMATOR_MODULES[library])
        self.model = self.module.KMeans(self.n_clusters, random_state=0)
        initial_centers = WORKLOADS[name].select_initial_centers(self.X)
        self.run_lloyd = LLOYD_ADAPTERS[library](self.X, initial_centers)
        self.fitted_model = self.module.KMeans(
            self.n_clusters, init=initial_centers, max_iter=1
        ).fit(initial_centers)

    def time_lloyd(self, name, library):
        self.run_lloyd()

    @skip_slowest_baselines
    def time_default_fit(self, name, library):
        self.model.fit(self.X)

    @skip_slowest_baselines
    def time_seeding(self, name, library):
        self.module.kmeans_plusplus(self.X, self.n_clusters, random_state=0)

    def time_predict(self, name, library):
        self.fitted_model.predict(self.X)

    @skip_slowest_baselines
    def peakmem_default_fit(self, name, library):
        self.model.fit(self.X)


class SmallTable:
    params = (list(ESTIMATOR_MODULES),)
    param_names = ("library",)

    def setup(self, library):
        self.X = make_small_table()
        module = import_module(ESTIMATOR_MODULES[library])
        self.model = module.KMeans(3, n_init=1, random_state=0).fit(self.X)

    def time_single_start(self, library):
        self.model.fit(self.X)

    def time_predict_one_row(self, library):
        self.model.predict(self.X[:1])
