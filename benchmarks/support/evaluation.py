"""Verification and quality measures of a library's results, computed with NumPy in float64."""

import math
from typing import Any

import numpy as np

BLOCK_ROWS = 1024


def evaluate_centers(
    X: np.ndarray, centers: np.ndarray, labels: np.ndarray | None = None
) -> tuple[float, int]:
    """Compute in float64 the inertia, and the number of `labels` that are not a nearest center."""
    origin = X.mean(axis=0, dtype=np.float64)
    centers = centers - origin
    inertia, n_mislabeled = 0.0, 0
    for first_row in range(0, len(X), BLOCK_ROWS):
        block = slice(first_row, first_row + BLOCK_ROWS)
        rows = X[block] - origin
        costs = compute_squared_distances(rows, centers)
        nearest_costs = costs.min(axis=1)
        inertia += nearest_costs.sum()
        if labels is not None:
            assigned_costs = costs[np.arange(len(rows)), labels[block]]
            tolerance = 1e-12 * ((rows**2).sum(axis=1) + nearest_costs)
            n_mislabeled += np.count_nonzero(assigned_costs - nearest_costs > tolerance)
    return inertia, n_mislabeled


def check_labels(n_mislabeled: int) -> None:
    if n_mislabeled:
        raise AssertionError(f"{n_mislabeled} rows are not labeled with their nearest center")


def check_fit(X: np.ndarray, model: Any) -> float:
    """Return the recomputed inertia. For a fastkm model, verify `labels_` and `inertia_`."""
    inertia, n_mislabeled = evaluate_centers(X, model.cluster_centers_, model.labels_)
    if type(model).__module__.startswith("fastkm"):
        check_labels(n_mislabeled)
        if not math.isclose(inertia, model.inertia_):
            raise AssertionError(f"inertia_ is {model.inertia_}, expected {inertia}")
    return inertia


def compute_squared_distances(rows: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Compute all pairs by the dot-product formula, so the inputs must be near the origin."""
    rows, centers = rows.astype(np.float64, copy=False), centers.astype(np.float64, copy=False)
    return (rows**2).sum(axis=1)[:, np.newaxis] - 2 * rows @ centers.T + (centers**2).sum(axis=1)


def compute_imbalance(labels: np.ndarray, n_clusters: int) -> float:
    """Return faiss' imbalance factor: the cost of a search relative to clusters of equal size."""
    return n_clusters * float(((np.bincount(labels) / len(labels)) ** 2).sum())


def compute_ivf_recall(
    centers: np.ndarray,
    labels: np.ndarray,
    queries: np.ndarray,
    neighbors: np.ndarray,
    scanned_fraction: float,
) -> float:
    """Return the fraction of `neighbors` (row indices, per query) that an IVF index finds.

    The recall is interpolated at the nprobe that scans `scanned_fraction` of the rows on average.
    A fixed nprobe would favor an unbalanced index, which scans more rows.
    """
    n_clusters = len(centers)
    probe_order = compute_squared_distances(queries, centers).argsort(axis=1)
    scanned_rows = np.bincount(labels, minlength=n_clusters)[probe_order].mean(axis=0)
    neighbor_ranks = np.take_along_axis(probe_order.argsort(axis=1), labels[neighbors], axis=1)
    found = np.bincount(neighbor_ranks.ravel(), minlength=n_clusters) / neighbors.size
    scanned_fractions = np.cumsum([0, *scanned_rows]) / len(labels)
    return float(np.interp(scanned_fraction, scanned_fractions, np.cumsum([0, *found])))
