"""The core's sums of squares, whose terms take a vectorized or a scalar path by magnitude."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastkm import _core
from fastkm._runtime.config import make_resources


@pytest.mark.parametrize("n_clusters", [1, 3])
def test_squares_are_accurate_and_independent_of_the_row_order(n_clusters):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1.5, 1.5, (5000, 5)) * [1, 1e-5, 1e-30, 1e3, 0]
    X[:, 4], X[::7, 0] = np.nextafter(math.sqrt(2), 0), 2.0**-15.5  # The ends of the vector path.
    labels, zeros = rng.integers(n_clusters, size=len(X), dtype=np.int32), np.zeros((n_clusters, 5))

    def compute_squares(order):
        arguments = labels[order], zeros, zeros, np.ones(5), make_resources(0, 1)
        return _core.compute_column_squares([X[order]], *arguments)

    squares = compute_squares(slice(None))

    expected = [[math.fsum(column**2) for column in X[labels == c].T] for c in range(n_clusters)]
    assert_allclose(squares, expected, rtol=2**-52)
    assert_array_equal(compute_squares(rng.permutation(len(X))), squares)
