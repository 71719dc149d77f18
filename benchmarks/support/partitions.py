"""The quality of labels that need not be those of the nearest centers."""

import numpy as np


def compute_partition_inertia(X: np.ndarray, labels: np.ndarray) -> float:
    """Compute in float64 the sum of squared distances from the rows to their clusters' means."""
    clusters = (X[labels == label].astype(np.float64) for label in np.unique(labels))
    return float(sum(len(rows) * rows.var(axis=0).sum() for rows in clusters))
