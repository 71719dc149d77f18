"""Fits and predictions with nan_policy="omit", against exact arithmetic."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_same_partition, compute_exact_mean, compute_squared_distances
from samples import KINDS, assert_same_fit, make_clusters, make_random_case, remove_values

import fastkm

pytestmark = pytest.mark.filterwarnings("ignore::fastkm.FewDistinctRowsWarning")

NAN = np.nan


def fit(X, k, **options):
    return fastkm.kmeans(X, k, nan_policy="omit", **options)


def compute_costs(X, centers):
    return compute_squared_distances(X, centers, term=lambda delta: np.fmax(delta**2, 0))


def compute_observed_means(X, weights, defaults):
    means = np.array(defaults)
    for column, values in enumerate(X.T.astype(np.float64)):
        if (rows := ~np.isnan(values) & (weights > 0)).any():
            [means[column]] = compute_exact_mean(values[rows, np.newaxis], weights[rows])
    return means


def assert_exact(X, result, weights):
    weights = np.ones(len(X)) if weights is None else weights
    costs = compute_costs(X, result.centers)
    assert_array_equal(result.labels, costs.argmin(axis=1))
    assert_array_equal(result.sizes, np.bincount(result.labels, minlength=len(result.centers)))
    assert result.inertia == pytest.approx(weights @ costs.min(axis=1), rel=1e-11)
    if result.stop_reason != "labels_stable":
        return
    column_means = compute_observed_means(X, weights, np.zeros(X.shape[1]))
    for cluster, center in enumerate(result.centers[:8]):
        rows = result.labels == cluster
        means = compute_observed_means(X[rows], weights[rows], column_means)
        assert_array_equal(center, means.astype(center.dtype))


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(KINDS))[::2])
def test_fit_is_exact_and_identical_with_every_plan(kind, seed, each_plan):
    X, k, weights = make_random_case(kind, seed // 2)
    X = remove_values(X, [0.02, 0.1, 0.5][seed % 3], seed)
    options = {"sample_weight": weights, "tol": 0, "max_iter": 15, "n_init": 1}
    expected = fit(X, k, random_state=seed, **options)
    assert_exact(X, expected, weights)

    for _, plan in each_plan:
        assert_same_fit(fit(X, k, random_state=seed, **options), expected)
        assert_array_equal(expected.predict(X), expected.labels, str(plan))


def test_center_that_is_far_only_in_a_missing_column_is_nearest(each_plan):
    centers = np.random.default_rng(0).normal(size=(40, 3))
    centers[7, 2], centers[9, 0] = 1e100, -1e60
    X = remove_values(np.repeat(centers.clip(-9, 9), 10, axis=0), 0.4)
    model = fastkm.KMeans(40, nan_policy="omit")
    model.cluster_centers_ = centers
    ranking = compute_costs(X, centers).argsort(axis=1, kind="stable")

    for _ in each_plan:
        assert_array_equal(model.predict(X), ranking[:, 0])
        assert_array_equal(model.find_nearest_centers(X, 3)[1], ranking[:, :3])


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_refined_fit_is_identical_for_any_thread_count_and_layout(init):
    X, labels = make_clusters(8 * np.eye(12)[:6] + 8 * np.eye(12)[6:], 1500, 0.3)
    X = remove_values(X, 0.02)
    options = {"init": init, "refine": True, "random_state": 0}

    result = fit(X, 6, n_threads=1, **options)

    assert_same_fit(fit(np.asfortranarray(X), 6, n_threads=3, **options), result)
    is_identifiable = np.isnan(X).sum(axis=1) < 2
    assert_same_partition(result.labels[is_identifiable], labels[is_identifiable])


def test_refinement_on_a_coreset_does_not_increase_inertia():
    X = remove_values(make_clusters([[0, 0], [9, 0], [0, 9]], 50_000, 1)[0], 0.05)
    options = {"init": [[0, 5], [9, -1], [9, 1]]}

    assert (
        fit(X, 3, refine=True, random_state=0, **options).inertia < fit(X, 3, **options).inertia / 2
    )


@pytest.mark.parametrize(("k", "n_columns"), [(5, 4), (512, 2)])
def test_complete_rows_give_the_default_result(k, n_columns):
    X = np.random.default_rng(0).normal(size=(1100, n_columns))

    assert_same_fit(fit(X, k, random_state=0), fastkm.kmeans(X, k, random_state=0))


def test_many_clusters_start_from_kmeans_plusplus():
    X = remove_values(np.random.default_rng(0).normal(size=(1100, 4)), 0.1)

    result = fit(X, 512, random_state=0)

    assert_same_fit(result, fit(X, 512, init="k-means++", random_state=0))


def test_sums_of_squares_cover_the_observed_values():
    X = [[0, 1], [2, NAN], [NAN, 3], [10, 20], [14, NAN]]

    result = fit(X, 2, init=[[0, 0], [10, 10]])

    assert result.centers.tolist() == [[1, 2], [12, 20]]
    assert result.within_ss.tolist() == [4, 8]
    assert_allclose(result.total_ss, np.nansum((X - np.nanmean(X, axis=0)) ** 2))


def test_mean_of_two_values_is_rounded_like_their_sum():
    X = np.full((7, 500), NAN)
    X[:2] = np.random.default_rng(0).random((2, 500)) / 3
    X[2:, 0] = 0

    assert_array_equal(fit(X, 1).centers[0, 1:], (X[0] + X[1])[1:] / 2)


def test_cluster_without_a_value_in_a_column_takes_the_column_mean():
    result = fit([[0, 1], [1, 5], [100, NAN], [101, NAN]], 2, init=[[0, 0], [100, 77]])

    assert result.centers.tolist() == [[0.5, 3], [100.5, 3]]


def test_row_without_values_has_label_zero_and_does_not_fill_a_cluster():
    X = [[NAN, NAN], [0, 0], [1, 1], [10, 10]]

    result = fit(X, 2, init=[[-99, -99], [1, 1]])

    assert result.labels.tolist() == [0, 1, 1, 0]
    assert result.centers.tolist() == [[10, 10], [0.5, 0.5]]
    assert result.sizes.tolist() == [2, 2]


def test_rows_of_weight_zero_have_no_effect():
    X = remove_values(np.random.default_rng(0).normal(size=(900, 4)), 0.2)
    weights = np.arange(900) % 3

    result = fit(X, 5, sample_weight=weights, random_state=0)

    expected = fit(X[weights > 0], 5, sample_weight=weights[weights > 0], random_state=0)
    assert_array_equal(result.centers, expected.centers)
