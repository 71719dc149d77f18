"""asv suites: `segment` on a table with categories, and fits with missing values."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fastkm

from .baselines.interfaces.segments import (
    CATEGORIES,
    KPROTOTYPES_ITERATIONS,
    compute_unexplained_variance,
    load_diamonds,
)
from .baselines.missing_values import LABELERS, MISSING_FRACTION
from .support.partitions import compute_partition_inertia
from .support.skipping import call_or_skip
from .support.slow_suite import SlowSuite
from .support.workloads import WORKLOADS

N_CLUSTERS = 8


def segment_with_fastkm(frame):
    return fastkm.segment(frame, N_CLUSTERS, categorical="auto").labels


def segment_with_scikit_learn(frame):
    encoder = make_column_transformer((OneHotEncoder(), CATEGORIES), remainder=StandardScaler())
    return make_pipeline(encoder, KMeans(N_CLUSTERS, random_state=0)).fit_predict(frame)


def segment_with_kprototypes(frame):
    from kmodes.kprototypes import KPrototypes

    numbers = frame.drop(columns=CATEGORIES)
    X = frame[CATEGORIES].join((numbers - numbers.mean()) / numbers.std())
    model = KPrototypes(N_CLUSTERS, max_iter=KPROTOTYPES_ITERATIONS, n_init=1, random_state=0)
    return model.fit_predict(X, categorical=list(range(len(CATEGORIES))))


_SEGMENTERS = {
    "fastkm": segment_with_fastkm,
    "scikit-learn": segment_with_scikit_learn,
    "kmodes": segment_with_kprototypes,
}


class Segment(SlowSuite):
    params = (list(_SEGMENTERS),)
    param_names = ("library",)

    def setup(self, library):
        self.frame = call_or_skip(load_diamonds)
        call_or_skip(_SEGMENTERS[library], self.frame[:200])  # Imports before the timing.

    def time_segment(self, library):
        _SEGMENTERS[library](self.frame)

    def track_unexplained_variance(self, library):
        return compute_unexplained_variance(self.frame, _SEGMENTERS[library](self.frame))


class MissingValues:
    params = (list(LABELERS),)
    param_names = ("method",)

    def setup(self, method):
        self.complete = call_or_skip(WORKLOADS["diamonds"].load)
        is_missing = np.random.default_rng(0).random(self.complete.shape) < MISSING_FRACTION
        self.X = np.where(is_missing, np.nan, self.complete)

    def time_fit(self, method):
        LABELERS[method](self.X, N_CLUSTERS, 0)

    def track_inertia_of_complete_rows(self, method):
        return compute_partition_inertia(self.complete, LABELERS[method](self.X, N_CLUSTERS, 0))
