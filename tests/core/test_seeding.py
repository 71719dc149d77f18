"""Initialization by k-means++ and by random rows."""

from collections import Counter

import numpy as np
import oracles
import pytest
from numpy.testing import assert_array_equal
from samples import KINDS, SHAPES, make_clusters, make_random_case

import fastkm


@pytest.mark.parametrize("seed", range(len(SHAPES)))
@pytest.mark.parametrize("kind", KINDS)
def test_kmeans_plusplus_matches_oracle(kind, seed, each_plan):
    X, k, weights = make_random_case(kind, seed)
    k = min(k, len(np.unique(X if weights is None else X[weights > 0], axis=0)))
    n_trials = [1, 3, 6, 21][seed % 4]
    options = {"sample_weight": weights, "random_state": seed, "n_local_trials": n_trials}

    (centers, rows), *others = [fastkm.kmeans_plusplus(X, k, **options) for _ in each_plan]

    oracles.assert_greedy_plus_plus(X, rows, seed, n_trials, weights)
    assert_array_equal(centers, X[rows], strict=True)
    for _, other_rows in others:
        assert_array_equal(other_rows, rows)


def test_kmeans_plusplus_matches_oracle_on_large_data():
    X = KINDS["blobs"](np.random.default_rng(0), 20_000, 20).astype(np.float32)

    _, rows = fastkm.kmeans_plusplus(X, 60, random_state=4, n_threads=3)

    oracles.assert_greedy_plus_plus(X, rows, 4, n_trials=6)


def test_kmeans_plusplus_samples_by_weighted_squared_distance():
    X, weights = np.array([[0.0], [1.0], [3.0]]), np.array([2.0, 1.0, 1.0])
    probabilities = {
        (0, 1): 1 / 2 * 1 / 10,
        (0, 2): 1 / 2 * 9 / 10,
        (1, 0): 1 / 4 * 2 / 6,
        (1, 2): 1 / 4 * 4 / 6,
        (2, 0): 1 / 4 * 18 / 22,
        (2, 1): 1 / 4 * 4 / 22,
    }
    options = {"sample_weight": weights, "n_local_trials": 1}

    counts = Counter(
        tuple(fastkm.kmeans_plusplus(X, 2, random_state=seed, **options)[1]) for seed in range(8000)
    )

    assert {pair: count / 8000 for pair, count in counts.items()} == pytest.approx(
        probabilities, abs=0.02
    )


def test_random_init_samples_distinct_rows_by_weight():
    X, weights = np.array([[0.0], [10.0], [11.0], [50.0]]), [6, 3, 1, 0]
    options = {"init": "random", "n_init": 1, "refine": False, "sample_weight": weights}

    centers = np.array(
        [fastkm.kmeans(X, 3, random_state=seed, **options).centers[:, 0] for seed in range(3000)]
    )

    assert np.all(np.sort(centers, axis=1) == [0, 10, 11])
    assert [np.mean(centers[:, 0] == x) for x in (0, 10, 11)] == pytest.approx(
        [0.6, 0.3, 0.1], abs=0.03
    )


@pytest.mark.parametrize(("offset", "dtype"), [(1.7e12, "f8"), (1.7e12, "i8"), (1e9, "f4")])
def test_kmeans_plusplus_selects_one_row_per_cluster_at_large_offset(offset, dtype):
    X, true_labels = make_clusters(offset + np.array([[0], [2e3], [4e3]]), 200, 100, dtype)

    for seed in range(50):
        assert sorted(true_labels[fastkm.kmeans_plusplus(X, 3, random_state=seed)[1]]) == [0, 1, 2]


def test_kmeans_plusplus_selects_distinct_indices_among_duplicates():
    _, rows = fastkm.kmeans_plusplus(np.repeat([[1.0], [2.0]], 4, axis=0), 8, random_state=0)

    assert sorted(rows) == list(range(8))


def test_kmeans_initializes_with_kmeans_plusplus_centers():
    X = np.random.default_rng(0).normal(size=(500, 3))
    initial_centers, _ = fastkm.kmeans_plusplus(X, 7, random_state=5)

    oracles.assert_same_bits(
        fastkm.kmeans(X, 7, n_init=1, refine=False, random_state=5),
        fastkm.kmeans(X, 7, init=initial_centers),
    )
