"""Checks of a result against a baseline's. Each raises an AssertionError."""

from typing import Any

import numpy as np
from numpy.testing import assert_allclose

from ...support.evaluation import check_labels, evaluate_centers


def check_close(actual: Any, expected: Any, tolerance: float = 1e-4) -> None:
    """The tolerance allows for baselines that compute in float32."""
    assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def check_at_most(actual: float, expected: float, tolerance: float = 0.02) -> None:
    """Compare costs. Fits from different initial centers end in different local optima."""
    if not actual <= expected * (1 + tolerance):
        raise AssertionError(f"the cost is {actual}, expected at most {expected}")


def check_nearest_labels(X: np.ndarray, centers: np.ndarray, labels: np.ndarray) -> None:
    check_labels(evaluate_centers(X, centers, np.asarray(labels))[1])


def check_centers(
    X: np.ndarray, centers: np.ndarray, expected: np.ndarray, tolerance: float = 0.02
) -> None:
    """Compare the inertia of two sets of centers, recomputed in float64."""
    check_at_most(evaluate_centers(X, centers)[0], evaluate_centers(X, expected)[0], tolerance)
