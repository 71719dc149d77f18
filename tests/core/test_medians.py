"""K-medians on clusters that are large enough for sampled brackets and incremental updates."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

import fastkm
from fastkm import _core


def run_k_medians(X, centers, n_iter):
    for _ in range(n_iter):
        labels = cdist(X, centers, "cityblock").argmin(axis=1)
        centers = np.array([np.median(X[labels == c], axis=0) for c in range(len(centers))])
    return centers


def make_mixed_columns(seed, n_rows):
    """Return continuous, sorted, discrete, mostly zero, bimodal and constant columns."""
    rng = np.random.default_rng(seed)
    return np.column_stack(
        [
            rng.gamma(2, size=(n_rows, 3)),
            np.sort(rng.normal(size=n_rows)),
            rng.integers(40, size=n_rows) / 8,
            rng.integers(2, size=n_rows),
            rng.normal(size=n_rows) * (rng.random(n_rows) < 0.3),
            np.arange(n_rows) % 2 + rng.random(n_rows) / 100,
            np.full(n_rows, -0.0),
        ]
    )


@pytest.mark.parametrize("cache_bytes", [0, 200_000, 64 << 20])
@pytest.mark.parametrize("seed", range(3))
def test_centers_match_numpy_medians(seed, cache_bytes, each_isa, monkeypatch):
    X = make_mixed_columns(seed, 6000 + seed)
    initial_centers = X[:: len(X) // 4][:4]
    expected = run_k_medians(X, initial_centers, 15)
    options = {"metric": "manhattan", "init": initial_centers, "max_iter": 15, "tol": 0}
    monkeypatch.setattr(_core, "compute_cache_bytes", lambda _: cache_bytes)

    for _ in each_isa:
        result = fastkm.kmeans(X, 4, n_threads=1, **options)

        assert_array_equal(result.centers, expected)
        assert not np.signbit(result.centers[:, -1]).any()
        oracles.assert_same_bits(fastkm.kmeans(X.T.copy().T, 4, n_threads=5, **options), result)


@pytest.mark.parametrize("dtype", ["f4", "f8", "u1"])
def test_one_cluster_has_median_of_every_column(dtype):
    # Among this many columns, some medians are outside their first bracket.
    X = (np.random.default_rng(0).random((600, 3001)) * 255).astype(dtype)

    result = fastkm.kmeans(X, 1, metric="manhattan", init=X[:1])

    expected = np.median(X.astype("f8"), axis=0)
    assert_array_equal(result.centers[0], expected.astype(result.centers.dtype))
