"""Compare fastkm with the baselines over a grid of shapes, dtypes, memory orders and weights.

Run ``python -m benchmarks.baselines.sweep [--seed N]`` to find inputs on which fastkm is slow.
The seed determines the dtype, memory order and weights of each shape.
"""

import argparse
import contextlib
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import sklearn.cluster

import fastkm

from ..support.evaluation import check_labels, evaluate_centers
from ..support.libraries import LLOYD_ADAPTERS
from ..support.timing import NamedRow, ResultRow, measure_min_time, print_table

# (n_rows, n_columns, n_clusters)
SHAPES = [
    *[(100, d, k) for d, k in [(1, 2), (4096, 2), (64, 32)]],
    *[(3_000, d, k) for d, k in [(2, 8), (20, 300), (300, 4), (4096, 2), (4096, 64)]],
    *[(30_000, d, k) for d, k in [(1, 4096), (8, 16_384), (64, 4096), (100, 2), (1024, 8)]],
    *[(300_000, d, k) for d, k in [(1, 2), (2, 512), (16, 32), (16, 256), (128, 3), (128, 40)]],
    *[(3_000_000, d, k) for d, k in [(3, 8), (24, 4)]],
    *[(10_000_000, d, k) for d, k in [(1, 2), (4, 16)]],
]
MAX_SEEDING_PAIRS = 2e8  # For a larger n_rows * n_clusters, scikit-learn's seeding takes minutes.

measure_short_run = partial(measure_min_time, duration=0.2, cooldown=0.05)


def make_data(
    n_rows: int, n_columns: int, dtype: str, order: str, rng: np.random.Generator
) -> np.ndarray:
    """Make overlapping clusters near a subspace, on which 20 iterations rarely converge."""
    rank = min(n_columns, 12)
    latent = rng.standard_normal((n_rows, rank), "f4")
    latent += rng.standard_normal((30, rank), "f4")[rng.integers(30, size=n_rows)]
    X = latent @ rng.standard_normal((rank, n_columns), "f4")
    X += 0.5 * rng.standard_normal(X.shape, "f4")
    if dtype == "u1":
        X = np.clip(X * (30 / X.std()) + 128, 0, 255)
    return X.astype(dtype, order=order)


def measure_speedup(prepare_call: Callable[[Any], Callable[[], Any]]) -> float:
    """Return scikit-learn's time divided by fastkm's, for the call ``prepare_call(library)``."""
    fastkm_seconds, _ = measure_short_run(prepare_call(fastkm))
    baseline_seconds, _ = measure_short_run(prepare_call(sklearn.cluster))
    return baseline_seconds / fastkm_seconds


def compare_libraries(
    X: np.ndarray, k: int, weights: np.ndarray | None, rng: np.random.Generator
) -> ResultRow:
    float_dtype = "f4" if X.dtype == "f4" else "f8"
    initial_centers = X[rng.choice(len(X), k, replace=False)].astype(float_dtype)
    times = {}
    for name in ("fastkm", "scikit-learn", "intelex", "faiss", "superkmeans"):
        with contextlib.suppress(ImportError):
            if fit := LLOYD_ADAPTERS[name](X, initial_centers, weights):
                times[name], (centers, labels) = measure_short_run(fit)
                if name == "fastkm":
                    _, n_mislabeled = evaluate_centers(X[:20_000], centers, labels[:20_000])
                    check_labels(n_mislabeled)
    fastkm_seconds = times.pop("fastkm")

    def prepare_seeding(library: Any) -> Callable[[], Any]:
        # scikit-learn's kmeans_plusplus fails on uint8.
        data = X if library is fastkm else X.astype(float_dtype, copy=False)
        return partial(library.kmeans_plusplus, data, k, sample_weight=weights, random_state=0)

    def prepare_predict(library: Any) -> Callable[[], Any]:
        model = library.KMeans(k, init=initial_centers, max_iter=1).fit(initial_centers)
        return partial(model.predict, X)

    return {
        "seeding": measure_speedup(prepare_seeding) if len(X) * k < MAX_SEEDING_PAIRS else "–",
        "predict": measure_speedup(prepare_predict),
        "Lloyd, seconds": f"{fastkm_seconds:.3g}",
        "fastest baseline": min(times, key=times.__getitem__),
        "ratio": min(times.values()) / fastkm_seconds,
    }


def compare_shapes(seed: int) -> Iterator[NamedRow]:
    rng = np.random.default_rng(seed)
    for index, (n_rows, n_columns, k) in enumerate(SHAPES, seed):
        dtype = ["f4", "f8", "u1"][index % 3]
        order, is_weighted = rng.choice(["C", "F"]), rng.random() < 0.3
        if dtype == "u1" and 256**n_columns < 100 * k:
            dtype = "f4"  # uint8 would have too few distinct rows for k clusters.
        X = make_data(n_rows, n_columns, dtype, order, rng)
        weights = rng.random(n_rows).astype("f4") if is_weighted else None
        name = f"{n_rows:,} × {n_columns}, k={k}, {dtype} {order}{', weighted' * is_weighted}"
        yield name, compare_libraries(X, k, weights, rng)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    warnings.simplefilter("ignore")
    print_table("Speedup of fastkm", compare_shapes(parser.parse_args().seed))


if __name__ == "__main__":
    main()
