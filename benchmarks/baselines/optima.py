"""Compare how close default and refined fits come to the best known optima of public instances.

Run ``python -m benchmarks.baselines.optima SUITE.npz`` from the repository root. For each data set,
the file has the arrays ``NAME:X``, ``NAME:best_centers_K`` for one or more K, and optionally
``NAME:true_centers``.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import sklearn.cluster
from sklearn.metrics import pairwise_distances_argmin
from threadpoolctl import threadpool_limits

import fastkm

from ..support.evaluation import evaluate_centers
from ..support.timing import print_header, print_row


@dataclass(frozen=True)
class Instance:
    name: str
    X: np.ndarray
    n_clusters: int
    best_inertia: float
    true_centers: np.ndarray | None


@dataclass(frozen=True)
class Measurement:
    gap: float  # The mean inertia relative to the best known one, minus 1.
    success_rate: float | None  # The fraction of fits with a centroid index of 0.
    cpu_seconds: float

    def __str__(self) -> str:
        success = "–" if self.success_rate is None else f"{self.success_rate:.0%}"
        return f"{self.gap:.2%}, {success}, {1000 * self.cpu_seconds:.1f}"


def make_bkmeans(n_clusters: int, random_state: int) -> Any:
    import bkmeans

    return bkmeans.BKMeans(n_clusters=n_clusters, random_state=random_state)


ESTIMATORS: dict[str, Callable[..., Any]] = {
    "default": partial(fastkm.KMeans, n_threads=1),
    "unrefined": partial(fastkm.KMeans, n_threads=1, refine=False),
    "refined": partial(fastkm.KMeans, n_threads=1, refine=True),
    "scikit-learn": sklearn.cluster.KMeans,
    "bkmeans": make_bkmeans,
}


def load_instances(path: Path) -> Iterator[Instance]:
    with np.load(path) as suite:
        for key in (key for key in suite if ":best_centers_" in key):
            name, centers = key.split(":")[0], suite[key]
            X, k = np.ascontiguousarray(suite[f"{name}:X"], np.float64), len(centers)
            true_centers = suite.get(f"{name}:true_centers")
            if true_centers is not None and len(true_centers) != k:
                true_centers = None
            yield Instance(f"{name}, k={k}", X, k, evaluate_centers(X, centers)[0], true_centers)


def compute_centroid_index(centers: np.ndarray, true_centers: np.ndarray) -> int:
    """Count the centers of one set that are nearest to no center of the other set.

    Returns the larger count of the two directions. Fränti, Rezaei and Zhao (2014).
    """
    return max(
        len(targets) - len(set(pairwise_distances_argmin(sources, targets)))
        for sources, targets in [(centers, true_centers), (true_centers, centers)]
    )


def measure_fits(make_estimator: Callable[..., Any], instance: Instance, seeds: int) -> Measurement:
    models = [make_estimator(instance.n_clusters, random_state=seed) for seed in range(seeds)]
    start_time = time.process_time()
    centers = [model.fit(instance.X).cluster_centers_ for model in models]
    cpu_seconds = (time.process_time() - start_time) / seeds
    inertia = statistics.mean(evaluate_centers(instance.X, fitted)[0] for fitted in centers)
    success_rate = None
    if (truth := instance.true_centers) is not None:
        success_rate = sum(compute_centroid_index(c, truth) == 0 for c in centers) / seeds
    return Measurement(inertia / instance.best_inertia - 1, success_rate, cpu_seconds)


def summarize_measurements(measurements: list[Measurement]) -> Measurement:
    rates = [m.success_rate for m in measurements if m.success_rate is not None]
    return Measurement(
        statistics.mean(m.gap for m in measurements),
        statistics.mean(rates) if rates else None,
        statistics.geometric_mean(m.cpu_seconds for m in measurements),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="the .npz file of the instances")
    parser.add_argument("--seeds", type=int, default=10, help="number of random seeds")
    parser.add_argument("--estimators", nargs="+", choices=ESTIMATORS, default=list(ESTIMATORS))
    options = parser.parse_args()

    print("Gap to the best known inertia, fits with a centroid index of 0, CPU ms on one thread\n")
    print_header(["", *options.estimators])
    columns: dict[str, list[Measurement]] = {name: [] for name in options.estimators}
    with threadpool_limits(1):
        for name in columns:  # The first fit loads modules.
            ESTIMATORS[name](8, random_state=0).fit(np.random.default_rng(0).random((100, 2)))
        for instance in load_instances(options.suite):
            for name, column in columns.items():
                column.append(measure_fits(ESTIMATORS[name], instance, options.seeds))
            print_row([instance.name, *(str(column[-1]) for column in columns.values())])
    summaries = (str(summarize_measurements(column)) for column in columns.values())
    print_row(["mean (geometric for the time)", *summaries])


if __name__ == "__main__":
    main()
