"""asv suites: the silhouette and choosing k."""

import numpy as np
import sklearn.metrics

import fastkm

from .baselines.selection import K_RANGE, choose_k_with_scikit_learn
from .support.skipping import call_or_skip
from .support.slow_suite import SlowSuite
from .support.workloads import (
    WORKLOADS,
    make_blobs,
    make_skewed_clusters,
    make_small_table,
    make_tall_table,
    sample_rows,
)


class Silhouette(SlowSuite):
    params = (["diamonds", "fashion"], ["fastkm", "scikit-learn"])
    param_names = ("workload", "library")

    def setup(self, name, library):
        self.X = sample_rows(call_or_skip(WORKLOADS[name].load), 10_000)
        self.labels = fastkm.kmeans(self.X, 8, random_state=0).labels
        self.module = fastkm if library == "fastkm" else sklearn.metrics

    def time_score(self, name, library):
        self.module.silhouette_score(self.X, self.labels)

    def peakmem_score(self, name, library):
        self.module.silhouette_score(self.X, self.labels)


class SmallChoice:
    def setup(self):
        self.X = make_small_table()

    def time_default(self):
        fastkm.choose_k(self.X)

    def time_majority(self):
        fastkm.choose_k(self.X, rule="majority")

    def time_all_indices(self):
        fastkm.choose_k(self.X, indices="all")

    def time_scikit_learn_sweep(self):
        choose_k_with_scikit_learn(self.X)


class SearchedChoice:
    def setup(self):
        self.X = make_blobs(7_500, 8, 50, np.float64)

    def time_fifty_clusters(self):
        fastkm.choose_k(self.X)


class Stability:
    def setup(self):
        self.X = make_skewed_clusters(20_000, 7, 8)

    def time_default(self):
        fastkm.assess_stability(self.X, 8)


class LargeChoice(SlowSuite):
    def setup(self):
        self.X = make_tall_table()
        self.partitions = {
            k: fastkm.kmeans(self.X[:50_000], k, random_state=0).labels for k in K_RANGE
        }

    def time_default(self):
        fastkm.choose_k(self.X)

    def peakmem_default(self):
        fastkm.choose_k(self.X)

    def time_one_silhouette(self):
        fastkm.score_partitions(self.X[:50_000], self.partitions, 8, indices="silhouette")

    def time_nine_silhouettes(self):
        fastkm.score_partitions(self.X[:50_000], self.partitions, indices="silhouette")
