"""Adapters for the work at large k: training centers, and searching them.

A trainer takes float32 rows, k and a seed, and returns the centers. Each library runs its own
method with its default stopping rule, on the thread count that fastkm uses.
"""

import os
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

import fastkm
from fastkm._runtime.config import resolve_n_threads

from .libraries import ESTIMATOR_MODULES

Trainer = Callable[[np.ndarray, int, int], np.ndarray]
SearchFunction = Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray]]

# faiss' default sample size and iteration count, as options of fastkm.
FAISS_DEFAULTS = {"max_samples_per_cluster": 256, "max_iter": 25}


def _import_faiss() -> Any:
    import faiss

    faiss.omp_set_num_threads(resolve_n_threads(None))
    return faiss


def _train_fastkm(X: np.ndarray, n_clusters: int, seed: int, **options: Any) -> np.ndarray:
    return fastkm.kmeans(X, n_clusters, random_state=seed, **options).centers


def _train_superkmeans(X: np.ndarray, n_clusters: int, seed: int, quantizer: str) -> np.ndarray:
    """Without full-precision final centers, RaBitQ's inertia can be several times as high."""
    from superkmeans import SuperKMeans

    options = {"quantizer": quantizer, "seed": seed, "n_threads": resolve_n_threads(None)}
    return SuperKMeans(
        n_clusters, X.shape[1], hierarchical=True, full_precision_final_centroids=True, **options
    ).train(X)


def _train_lance(X: np.ndarray, n_clusters: int, seed: int) -> np.ndarray:
    """Lance takes no seed. It reads its thread counts from the environment, on first use."""
    for variable in ("LANCE_CPU_THREADS", "RAYON_NUM_THREADS"):
        os.environ.setdefault(variable, str(resolve_n_threads(None)))
    from lance.util import KMeans

    model = KMeans(n_clusters)
    model.fit(X)
    return model.centroids.to_numpy_ndarray()


def _train_e_means(X: np.ndarray, n_clusters: int, seed: int) -> np.ndarray:
    _import_faiss()
    from faiss.contrib.e_means import NumpyEmeans

    return NumpyEmeans(X.shape[1], n_clusters, seed=seed).train(X)[0]


QUANTIZED_TRAINERS: dict[str, Trainer] = {
    f"SuperKMeans {quantizer}": partial(_train_superkmeans, quantizer=quantizer)
    for quantizer in ("sq8", "lvq4", "rabitq")
}

HIERARCHICAL_TRAINERS: dict[str, Trainer] = {
    "fastkm": partial(_train_fastkm, algorithm="hierarchical", compute_labels=False),
    "SuperKMeans": partial(_train_superkmeans, quantizer="f32"),
    "Lance": _train_lance,
    **QUANTIZED_TRAINERS,
}

FLAT_TRAINERS: dict[str, Trainer] = {
    "fastkm": _train_fastkm,
    "fastkm refine": partial(_train_fastkm, refine=True),
    "e-means": _train_e_means,
}


def train_spherical_faiss(
    unit_rows: np.ndarray, n_clusters: int, seed: int, compute_labels: bool = True
) -> np.ndarray:
    """Train with faiss' defaults. If `compute_labels`, also label every row, as fastkm does."""
    model = _import_faiss().Kmeans(unit_rows.shape[1], n_clusters, spherical=True, seed=seed)
    model.train(unit_rows)
    if compute_labels:
        model.assign(unit_rows)
    return model.centroids


train_spherical_fastkm = partial(_train_fastkm, metric="cosine")


def make_fitted_estimator(library: str, centers: np.ndarray) -> Any:
    """Make a KMeans with these centers, without the k × k distances that fitting them takes."""
    model = import_module(ESTIMATOR_MODULES[library]).KMeans(2, random_state=0).fit(centers[:64])
    model.n_clusters, model.cluster_centers_ = len(centers), centers
    return model


def _prepare_faiss_search(centers: np.ndarray) -> SearchFunction:
    """The function returns squared distances."""
    index = _import_faiss().IndexFlatL2(centers.shape[1])
    index.add(centers)
    return index.search


SEARCH_ADAPTERS: dict[str, Callable[[np.ndarray], SearchFunction]] = {
    "fastkm": lambda centers: fastkm.Model(centers).find_nearest_centers,
    "faiss": _prepare_faiss_search,
}
