"""The solver for size limits, compared with the linear program of its assignment."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_same_bits, compute_squared_distances
from samples import assert_same_fit, make_clusters
from scipy.optimize import linprog

import fastkm

pytestmark = pytest.mark.filterwarnings("ignore::fastkm.FewDistinctRowsWarning")

ROWS = {
    "skewed": lambda rng, n: rng.lognormal(size=(n, 3)),
    "ties": lambda rng, n: rng.integers(4, size=(n, 2)).astype(float),
    "duplicates": lambda rng, n: rng.normal(size=(5, 2))[rng.binomial(4, 0.2, n)],
    "offset": lambda rng, n: rng.exponential(size=(n, 2)) + 1e12,
    "float32": lambda rng, n: rng.exponential(size=(n, 19)).astype(np.float32) ** 2,
    "one column": lambda rng, n: rng.pareto(2, size=(n, 1)),
    "identical": lambda rng, n: np.full((n, 2), 0.1),
}
LIMITS = {
    "equal": lambda n, k: {"size_min": n // k, "size_max": -(-n // k)},
    "range": lambda n, k: {"size_min": int(0.7 * n / k), "size_max": int(1.2 * n / k) + 1},
    "minimum": lambda n, k: {"size_min": int(0.9 * n / k)},
    "maximum": lambda n, k: {"size_max": int(1.1 * n / k) + 1},
}


def solve_transport(costs, size_min, size_max):
    """Return the lowest total of the (rows, clusters) `costs` within the limits."""
    (n, k), unit = costs.shape, costs.mean() or 1
    row_sums = scipy.sparse.kron(scipy.sparse.eye(n), np.ones((1, k)))
    sizes = scipy.sparse.kron(np.ones((1, n)), scipy.sparse.eye(k))
    bounds = np.repeat([size_max, -size_min], k)
    program = scipy.sparse.vstack([sizes, -sizes]), bounds, row_sums, np.ones(n)
    return unit * linprog(costs.ravel() / unit, *program).fun


def assert_optimal(X, result, weights=None, size_min=0, size_max=None):
    size_max, k = size_max or len(X), len(result.centers)
    costs = compute_squared_distances(X, result.centers)
    costs *= 1 if weights is None else weights[:, None]
    assigned = costs[np.arange(len(X)), result.labels]
    assert_array_equal(result.sizes, np.bincount(result.labels, minlength=k))
    assert size_min <= result.sizes.min() <= result.sizes.max() <= size_max
    assert_allclose(result.within_ss, np.bincount(result.labels, assigned, k), rtol=1e-12)
    assert result.inertia == pytest.approx(solve_transport(costs, size_min, size_max), rel=1e-9)


@pytest.mark.parametrize("limits", LIMITS)
@pytest.mark.parametrize("kind", ROWS)
def test_labels_are_optimal_for_the_centers(kind, limits):
    rng = np.random.default_rng([*map(ord, kind + limits)])
    for weight_values in [None, [0.1, 1, 7], [0, 1, 3]]:
        n, k = rng.integers(30, 120), rng.integers(2, 9)
        X, options = ROWS[kind](rng, n), LIMITS[limits](n, k)
        weights = weight_values and rng.choice(weight_values, n).astype(float)

        result = fastkm.kmeans(X, k, sample_weight=weights, random_state=rng, **options)

        assert_optimal(X, result, weights, **options)


@pytest.mark.parametrize("kind", ["skewed", "ties"])
@pytest.mark.parametrize("max_iter", [1, 300])
def test_labels_are_optimal_after_prices_from_a_sample(kind, max_iter):
    X, options = ROWS[kind](np.random.default_rng(0), 600), LIMITS["equal"](600, 4)
    distant_centers = X[:4] + np.array([[0], [5], [10], [20]])

    result = fastkm.kmeans(X, 4, init=distant_centers, max_iter=max_iter, **options)

    assert_optimal(X, result, **options)


@pytest.mark.parametrize("k", [1, 15, 16, 17, 34])
def test_labels_are_optimal_from_one_cluster_to_one_per_row(k):
    X, options = ROWS["skewed"](np.random.default_rng(k), 34), LIMITS["equal"](34, k)

    assert_optimal(X, fastkm.kmeans(X, k, random_state=0, **options), **options)


def test_labels_are_optimal_for_unit_rows_with_cosine():
    X, options = ROWS["skewed"](np.random.default_rng(0), 90), LIMITS["equal"](90, 4)

    result = fastkm.kmeans(X, 4, metric="cosine", random_state=0, **options)

    costs = 1 - (X / np.linalg.norm(X, axis=1, keepdims=True)) @ result.centers.T
    assert sorted(result.sizes) == [22, 22, 23, 23]
    assert costs[np.arange(90), result.labels].sum() == pytest.approx(result.inertia, rel=1e-9)
    assert result.inertia == pytest.approx(solve_transport(costs, **options), rel=1e-9)


def test_prices_of_an_earlier_iteration_do_not_limit_the_precision():
    rng = np.random.default_rng(0)
    X = rng.exponential(size=(120, 2)) + np.repeat([[0], [1e10]], 60, axis=0)
    init = X[[0, 1, 2, 3, 4, 60]]  # The first assignment moves 40 rows over a distance of 1e10.

    result = fastkm.kmeans(X, 6, init=init, size_min=20, tol=0)

    for rows in (slice(0, 60), slice(60, 120)):
        clusters = np.unique(result.labels[rows])
        expected = solve_transport(
            compute_squared_distances(X[rows], result.centers[clusters]), 20, 20
        )
        assert result.within_ss[clusters].sum() == pytest.approx(expected, rel=1e-9)


def test_samples_do_not_merge_distant_groups_or_miss_an_outlier():
    rng = np.random.default_rng(0)
    group = rng.exponential(size=(1500, 2))
    X = rng.permutation(np.vstack([group, group + 1e4]))
    with_outlier = np.vstack([group, [[1e3, 0]]])

    result = fastkm.kmeans(X, 6, size_max=500, random_state=0)
    isolated = fastkm.kmeans(with_outlier, 4, size_max=520, random_state=0)

    assert result.inertia < 2.1 * fastkm.kmeans(group, 3, size_max=500, random_state=0).inertia
    assert isolated.sizes[isolated.labels[-1]] == 1


@pytest.mark.parametrize("factor", [2.0**-900, 2.0**400])
def test_labels_do_not_depend_on_the_magnitude(factor):
    X, options = ROWS["skewed"](np.random.default_rng(0), 200), LIMITS["equal"](200, 5)

    result = fastkm.kmeans(X * factor, 5, random_state=0, **options)

    assert_array_equal(result.labels, fastkm.kmeans(X, 5, random_state=0, **options).labels)


def test_stable_centers_are_the_means_of_their_rows():
    X = ROWS["skewed"](np.random.default_rng(0), 3000)

    result = fastkm.kmeans(X, 6, size_max=520, tol=0, random_state=0)

    assert result.stop_reason == "labels_stable"
    assert_allclose(result.centers, [X[result.labels == i].mean(axis=0) for i in range(6)])
    assert result.total_ss == pytest.approx(len(X) * X.var(axis=0).sum())


@pytest.mark.parametrize("options", [{"size_min": 0}, {"size_min": 5, "size_max": 10**12}])
def test_limits_that_do_not_bind_give_the_fit_without_limits(options):
    X, _ = make_clusters(4 * np.eye(4), 50, 1.0)

    result = fastkm.kmeans(X, 4, random_state=0, **options)

    assert_same_fit(result, fastkm.kmeans(X, 4, random_state=0))


def test_rows_of_zero_weight_count_and_take_the_nearest_free_cluster():
    X, weights = [[0], [1], [10], [11], [2], [3], [4], [1e100]], [1, 1, 1, 1, 0, 0, 0, 0]

    result = fastkm.kmeans(X[:7], 2, sample_weight=weights[:7], init=[[0], [10]], size_max=4)
    with_outlier = fastkm.kmeans(X, 2, sample_weight=weights, init=[[0], [10]], size_max=4)

    assert result.labels.tolist() == [0, 0, 1, 1, 0, 0, 1]
    assert with_outlier.sizes.tolist() == [4, 4]
    assert result.centers.tolist() == with_outlier.centers.tolist() == [[0.5], [10.5]]


@pytest.mark.parametrize(("kind", "n", "k"), [("ties", 9000, 5), ("float32", 5000, 21)])
def test_result_does_not_depend_on_threads_isa_or_layout(each_isa, kind, n, k):
    X = ROWS[kind](np.random.default_rng(0), n)
    options = {"random_state": 0, "max_iter": 3, **LIMITS["range"](n, k)}
    expected = fastkm.kmeans(np.asfortranarray(X), k, n_threads=1, **options)

    for _ in each_isa:
        assert_same_bits(fastkm.kmeans(X, k, n_threads=3, **options), expected)
