"""asv suites: size limits, one column, and many small fits."""

from functools import partial
from importlib import import_module

import numpy as np
from scipy.cluster.vq import vq

import fastkm

from .support.partitions import compute_partition_inertia
from .support.skipping import call_or_skip
from .support.slow_suite import SlowSuite
from .support.workloads import WORKLOADS, make_blobs, sample_rows

N_SUBSPACES = 8
N_WEIGHTS = 144 * 4096


def load_weights():
    """Return as many float32 model weights as a 768 × 768 layer has."""
    return call_or_skip(WORKLOADS["tokens"].load).ravel()[-N_WEIGHTS:]


def label_with_size_limits(library, X, n_clusters):
    sizes = {"size_min": len(X) // n_clusters, "size_max": -(-len(X) // n_clusters)}
    if library == "fastkm":
        return fastkm.kmeans(X, n_clusters, random_state=0, **sizes).labels
    from k_means_constrained import KMeansConstrained

    # Its default of ten runs takes minutes.
    return KMeansConstrained(n_clusters, n_init=1, random_state=0, **sizes).fit_predict(X)


class EqualSizes(SlowSuite):
    params = (["fastkm", "k-means-constrained"],)
    param_names = ("library",)

    def setup(self, library):
        self.X = sample_rows(call_or_skip(WORKLOADS["diamonds"].load), 20_000)
        call_or_skip(label_with_size_limits, library, self.X[:16], 2)  # Imports before the timing.

    def time_fit(self, library):
        label_with_size_limits(library, self.X, 8)

    def track_inertia(self, library):
        return compute_partition_inertia(self.X, label_with_size_limits(library, self.X, 8))


class LargeEqualSizes(SlowSuite):
    def setup(self):
        self.X = make_blobs(1_000_000, 7, 30, np.float32)

    def time_fit(self):
        label_with_size_limits("fastkm", self.X, 100)


def label_with_fastkm(values, n_clusters, **options):
    return fastkm.kmeans(values[:, None], n_clusters, random_state=0, **options).labels


def label_with_ckmeans(values, n_clusters):
    from ckmeans import ckmeans

    clusters = ckmeans(values.astype(np.float64), n_clusters)  # Each is a sorted array.
    return np.searchsorted([cluster[-1] for cluster in clusters], values)


def label_with_fast1dkmeans(values, n_clusters):
    from fast1dkmeans import cluster

    # The default method of version 0.1.2 can crash.
    labels = cluster(values.astype(np.float64), n_clusters, method="binary-search-normal")
    return np.asarray(labels, np.intp)


def label_with_flash1dkmeans(values, n_clusters):
    from flash1dkmeans import kmeans_1d

    return kmeans_1d(values, n_clusters, random_state=0)[1]


_COLUMN_LABELERS = {
    "fastkm, optimal": partial(label_with_fastkm, algorithm="optimal"),
    "ckmeans": label_with_ckmeans,
    "fast1dkmeans": label_with_fast1dkmeans,
    "fastkm, default": label_with_fastkm,
    "flash1dkmeans": label_with_flash1dkmeans,
}


class OneColumn(SlowSuite):
    params = ([16, 256], list(_COLUMN_LABELERS))
    param_names = ("n_clusters", "library")

    def setup(self, n_clusters, library):
        if library == "ckmeans" and n_clusters > 255:
            raise NotImplementedError  # Its limit is 255 clusters, so asv skips this.
        self.values, self.label = load_weights(), _COLUMN_LABELERS[library]
        call_or_skip(self.label, self.values[:1000], 4)  # Numba compiles before the timing.

    def time_fit(self, n_clusters, library):
        self.label(self.values, n_clusters)

    def track_inertia(self, n_clusters, library):
        return compute_partition_inertia(self.values[:, None], self.label(self.values, n_clusters))


def train_subspaces_with_fastkm(X, n_subspaces):
    subspaces = X.reshape(len(X), n_subspaces, -1).swapaxes(0, 1)
    return fastkm.kmeans_batch(subspaces, 256, random_state=0).centers


def train_subspaces_with_faiss(X, n_subspaces):
    import faiss

    quantizer = faiss.ProductQuantizer(X.shape[1], n_subspaces, 8)
    quantizer.train(X)
    return faiss.vector_to_array(quantizer.centroids).reshape(n_subspaces, 256, -1)


def compute_total_inertia(tables, centers):
    pairs = zip(tables, centers, strict=True)
    return float(sum(np.square(vq(*pair)[1], dtype=np.float64).sum() for pair in pairs))


_SUBSPACE_TRAINERS = {"fastkm": train_subspaces_with_fastkm, "faiss": train_subspaces_with_faiss}


class ProductQuantizer(SlowSuite):
    params = ([4, 16], list(_SUBSPACE_TRAINERS))
    param_names = ("subspace_columns", "library")

    def setup(self, subspace_columns, library):
        X = call_or_skip(WORKLOADS["tokens"].load)
        self.X = np.ascontiguousarray(X[:, : N_SUBSPACES * subspace_columns])
        call_or_skip(_SUBSPACE_TRAINERS[library], self.X[:10_000, :2].copy(), 1)
        self.train = partial(_SUBSPACE_TRAINERS[library], self.X, N_SUBSPACES)

    def time_train(self, subspace_columns, library):
        self.train()

    def track_inertia(self, subspace_columns, library):
        return compute_total_inertia(np.hsplit(self.X, N_SUBSPACES), self.train())


def fit_tables_with_fastkm(tables):
    return fastkm.kmeans_batch(tables, 4, random_state=0).centers


def fit_tables_with_faiss(tables):
    import faiss

    centers = []
    for X in tables:
        model = faiss.Kmeans(X.shape[1], 4)
        model.train(X)
        centers.append(model.centroids)
    return centers


_TABLE_TRAINERS = {"fastkm": fit_tables_with_fastkm, "faiss": fit_tables_with_faiss}


class SmallFits(SlowSuite):
    params = (list(_TABLE_TRAINERS),)
    param_names = ("library",)

    def setup(self, library):
        self.tables = make_blobs(10_000 * 200, 13, 6, np.float32).reshape(10_000, 200, 13)
        call_or_skip(_TABLE_TRAINERS[library], self.tables[:2])

    def time_fit(self, library):
        _TABLE_TRAINERS[library](self.tables)

    def track_inertia(self, library):
        return compute_total_inertia(self.tables, _TABLE_TRAINERS[library](self.tables))


class OptimalCodebooks(SlowSuite):
    params = (["fastkm", "ckmeans"],)
    param_names = ("library",)

    def setup(self, library):
        self.blocks = load_weights().reshape(-1, 4096).astype(np.float64)
        if library == "ckmeans":
            self.ckmeans = call_or_skip(import_module, "ckmeans").ckmeans

    def time_fit(self, library):
        if library == "fastkm":
            fastkm.kmeans_batch(self.blocks[:, :, None], 16, algorithm="optimal")
        else:
            for values in self.blocks:
                self.ckmeans(values, 16)
