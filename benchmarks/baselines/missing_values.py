"""The recovery of planted clusters from rows with missing values, beside imputation and k-POD.

Run it as ``python -m benchmarks.baselines.missing_values``.
"""

from collections.abc import Callable

import numpy as np
from sklearn.metrics import adjusted_rand_score

import fastkm

from ..support.timing import print_header, print_row

MISSING_FRACTION = 0.1
# The numbers of columns and clusters, and the standard deviation of the centers. The noise has 1.
PLANTED_CASES = [(4, 4, 4.0), (10, 8, 2.0), (27, 8, 1.0), (50, 20, 1.0)]
PLANTED_ROWS = 2_000
N_SEEDS = 10
MAX_KPOD_ITERATIONS = 100


def make_planted_clusters(
    n_columns: int, n_clusters: int, spread: float, missing_fraction: float, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return Gaussian clusters with values missing completely at random, and their labels."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(n_clusters, size=PLANTED_ROWS)
    X = rng.normal(rng.normal(0, spread, (n_clusters, n_columns))[labels])
    return np.where(rng.random(X.shape) < missing_fraction, np.nan, X), labels


def impute_means(X: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(X), np.nanmean(X, axis=0), X)


def label_by_omission(X: np.ndarray, n_clusters: int, seed: int) -> np.ndarray:
    return fastkm.kmeans(X, n_clusters, random_state=seed, nan_policy="omit").labels


def label_by_mean_imputation(X: np.ndarray, n_clusters: int, seed: int) -> np.ndarray:
    return fastkm.kmeans(impute_means(X), n_clusters, random_state=seed).labels


def label_by_kpod(X: np.ndarray, n_clusters: int, seed: int) -> np.ndarray:
    """k-POD: alternate k-means with filling each missing value from the row's center."""
    fit = fastkm.kmeans(impute_means(X), n_clusters, random_state=seed)
    for _ in range(MAX_KPOD_ITERATIONS):
        filled = np.where(np.isnan(X), fit.centers[fit.labels], X)
        previous, fit = fit, fastkm.kmeans(filled, n_clusters, init=fit.centers)
        if np.array_equal(previous.labels, fit.labels):
            break
    return fit.labels


LABELERS: dict[str, Callable[[np.ndarray, int, int], np.ndarray]] = {
    'nan_policy="omit"': label_by_omission,
    "mean imputation": label_by_mean_imputation,
    "k-POD": label_by_kpod,
}


def measure_recovery(case: tuple[int, int, float], missing_fraction: float) -> dict[str, float]:
    """Return each method's mean adjusted Rand index. All use the same number of starts."""
    scores = dict.fromkeys(LABELERS, 0.0)
    for seed in range(N_SEEDS):
        X, labels = make_planted_clusters(*case, missing_fraction, seed)
        for name, label_rows in LABELERS.items():
            scores[name] += adjusted_rand_score(labels, label_rows(X, case[1], seed)) / N_SEEDS
    return scores


def main() -> None:
    print_header(["adjusted Rand index", *LABELERS])
    for case in PLANTED_CASES:
        for fraction in (MISSING_FRACTION, 3 * MISSING_FRACTION):
            name = f"{case[0]} columns, k={case[1]}, {fraction:.0%} missing"
            print_row([name, *(f"{v:.3f}" for v in measure_recovery(case, fraction).values())])


if __name__ == "__main__":
    main()
