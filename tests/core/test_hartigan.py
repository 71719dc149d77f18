"""The Hartigan-Wong algorithm."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_array_equal
from samples import KINDS, SHAPES, make_random_case

import fastkm


def compute_best_transfer_gain(X, labels, weights):
    """Return the largest decrease in inertia from moving one row to another cluster."""
    k = labels.max() + 1
    cluster_weights = np.bincount(labels, weights, k)
    means = [np.average(X[labels == c], axis=0, weights=weights[labels == c]) for c in range(k)]
    squared_distances = oracles.compute_squared_distances(X, means)
    movable = np.flatnonzero((weights > 0) & (np.bincount(labels, weights > 0)[labels] > 1))
    gains = [0.0]
    for row in movable:
        assigned, weight = labels[row], weights[row]
        distances, assigned_weight = squared_distances[row], cluster_weights[assigned]
        costs = distances * cluster_weights / (cluster_weights + weight)
        insertion_costs = np.delete(costs, assigned)
        removal_gain = distances[assigned] * assigned_weight / (assigned_weight - weight)
        gains.extend(weight * (removal_gain - insertion_costs))
    return max(gains)


@pytest.mark.filterwarnings("ignore::fastkm.FewDistinctRowsWarning")
@pytest.mark.parametrize("seed", range(len(SHAPES)))
@pytest.mark.parametrize("kind", KINDS)
def test_hartigan_ends_with_no_improving_transfer(kind, seed, each_isa):
    X, k, weights = make_random_case(kind, seed)
    options = {"algorithm": "hartigan", "n_init": 1, "sample_weight": weights, "random_state": seed}

    first, *others = [fastkm.kmeans(X, k, **options) for _ in each_isa]

    assert first.converged
    oracles.assert_consistent(X, first, weights)
    for other in others:
        oracles.assert_same_bits(other, first)
    # On the other kinds, the rounding error of compute_best_transfer_gain exceeds the tolerance.
    if kind in ("blobs", "uniform", "heavy tails", "tiny"):
        weights = np.ones(len(X)) if weights is None else weights
        gain = compute_best_transfer_gain(X.astype("f8"), first.labels, weights)
        assert gain <= 1e-9 * first.inertia


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("n_columns", "k"), [(1, 4), (2, 40), (5, 70), (19, 7)])
@pytest.mark.parametrize("kind", ["uniform", "heavy tails"])
def test_hartigan_makes_the_transfers_of_the_oracle(kind, n_columns, k, is_weighted, each_isa):
    rng = np.random.default_rng(k)
    X = KINDS[kind](rng, 300, n_columns)
    weights = rng.lognormal(size=len(X)) if is_weighted else None
    labels, n_passes = oracles.run_hartigan(X, X[:k], weights if is_weighted else np.ones(len(X)))

    for _ in each_isa:
        result = fastkm.kmeans(X, k, init=X[:k], algorithm="hartigan", sample_weight=weights)
        assert_array_equal(result.labels, labels)
        assert result.n_iter == n_passes


def test_hartigan_converges_if_the_means_round_coarsely():
    X = np.random.default_rng(0).normal(size=(600, 5)) + 1e15  # Multiples of 1/8.

    assert fastkm.kmeans(X, 100, init=X[:100], algorithm="hartigan", max_iter=30).converged


def test_hartigan_ignores_a_large_constant_column():
    X = np.random.default_rng(0).normal(size=(600, 3))
    padded = np.c_[X, np.full(len(X), 1.1e100)]

    result = fastkm.kmeans(padded, 9, init=padded[:9], algorithm="hartigan")

    assert_array_equal(result.labels, fastkm.kmeans(X, 9, init=X[:9], algorithm="hartigan").labels)


def test_hartigan_starts_from_the_nearest_centers_if_costs_underflow():
    labels = np.arange(60) % 3
    values = (10 * labels + np.random.default_rng(0).random(60)) * 1e-300
    X = np.column_stack([np.ones(60), values])
    result = fastkm.kmeans(X, 3, init=X[:3], algorithm="hartigan", max_iter=1)
    assert_array_equal(result.labels, labels)


def test_hartigan_starts_from_centers_far_outside_the_data():
    X = np.array([[0.0], [1], [10], [11]])

    result = fastkm.kmeans(X, 2, init=[[2e100], [1e100]], algorithm="hartigan")

    assert result.inertia == 1


def test_hartigan_improves_on_lloyd_local_minimum():
    X, initial_centers = [[0], [4], [7]], [[2], [7]]

    assert fastkm.kmeans(X, 2, init=initial_centers).inertia == 8
    assert fastkm.kmeans(X, 2, init=initial_centers, algorithm="hartigan").inertia == 4.5


def test_hartigan_converges_on_large_unclustered_data():
    X = np.random.default_rng(0).normal(size=(100_000, 4))

    result = fastkm.kmeans(X, 10, algorithm="hartigan", random_state=0)

    assert result.stop_reason == "labels_stable"
    truncated = fastkm.kmeans(X, 10, algorithm="hartigan", random_state=0, max_iter=1)
    assert (truncated.converged, truncated.n_iter) == (False, 1)
    assert_array_equal(truncated.predict(X), truncated.labels)
