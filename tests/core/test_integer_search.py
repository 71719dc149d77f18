"""The default fit of narrow rows, whose search runs on a grid of integers."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_array_equal
from samples import assert_same_fit, make_clusters, remove_values

import fastkm


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "k"),
    [(17, 1, 3), (200, 13, 4), (333, 64, 24), (2100, 17, 130), (4500, 8, 70), (11_000, 3, 25)],
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_result_is_exact_and_reproducible(n_rows, n_columns, k, is_weighted, each_isa):
    rng = np.random.default_rng(0)
    X = rng.standard_t(5, (n_rows, n_columns)).astype(np.float32 if is_weighted else np.float64)
    weights = rng.lognormal(0, 2, n_rows) * (rng.random(n_rows) < 0.9) if is_weighted else None

    first, *others = [
        fastkm.kmeans(X, k, sample_weight=weights, random_state=0, n_threads=1 + i)
        for i, _ in enumerate(each_isa)
    ]

    oracles.assert_consistent(X, first, weights)
    for other in others:
        oracles.assert_same_bits(other, first)


@pytest.mark.parametrize(("n_rows", "n_columns", "k"), [(50, 3, 9), (333, 64, 24), (4500, 17, 30)])
def test_result_with_missing_values_is_reproducible(n_rows, n_columns, k, each_isa):
    X = remove_values(np.random.default_rng(0).standard_t(5, (n_rows, n_columns)), 0.3)

    first, *others = [
        fastkm.kmeans(X, k, nan_policy="omit", random_state=0, n_threads=1 + i)
        for i, _ in enumerate(each_isa)
    ]

    assert_array_equal(first.labels, np.nansum((X[:, None] - first.centers) ** 2, 2).argmin(1))
    for other in others:
        assert_same_fit(other, first)


@pytest.mark.parametrize("missing_fraction", [0, 0.2])
@pytest.mark.parametrize(("n_rows", "n_columns", "k"), [(600, 2, 20), (4200, 6, 40)])
def test_inertia_matches_the_search_in_exact_arithmetic(n_rows, n_columns, k, missing_fraction):
    X = remove_values(np.random.default_rng(0).normal(size=(n_rows, n_columns)), missing_fraction)

    def sum_inertias(rows):
        fits = (fastkm.kmeans(rows, k, nan_policy="omit", random_state=seed) for seed in range(3))
        return sum(fit.inertia for fit in fits)

    padded = np.pad(X, [(0, 0), (0, 65 - n_columns)])  # The grid has at most 64 columns.
    assert sum_inertias(X) < 1.015 * sum_inertias(padded)


def test_separated_clusters_converge_after_the_search_on_a_coreset():
    centers = np.indices((5, 5)).reshape(2, -1).T
    X, true_labels = make_clusters(centers, [1600] * 25, 0.03)

    result = fastkm.kmeans(X, 25, random_state=0)

    oracles.assert_same_partition(result.labels, true_labels)
    oracles.assert_consistent(X, result, None)
    assert result.n_iter <= 3


@pytest.mark.parametrize("exponent", [-900, -40, 400])
def test_units_do_not_affect_the_labels(exponent):
    X = np.random.default_rng(0).normal(size=(500, 5))

    assert_array_equal(
        fastkm.kmeans(np.ldexp(X, exponent), 30, random_state=0).labels,
        fastkm.kmeans(X, 30, random_state=0).labels,
    )


@pytest.mark.parametrize("outlier", [1e2, 1e3, 1e4, 1e6, 1e100])
def test_clusters_are_found_beside_an_outlier_that_coarsens_the_grid(outlier):
    centers = [*np.indices((5, 5)).reshape(2, -1).T, [outlier, outlier]]
    X, true_labels = make_clusters(centers, [30] * 25 + [1], 0.07)

    oracles.assert_same_partition(fastkm.kmeans(X, 26, random_state=0).labels, true_labels)
