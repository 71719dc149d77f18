"""One column: `algorithm="optimal"` against dynamic programming, and the default against that."""

from fractions import Fraction
from itertools import accumulate, pairwise

import numpy as np
import oracles
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import fastkm

HISTOGRAM_ROWS = 33_000  # With this many rows, the default fits a histogram.

DISTRIBUTIONS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "offset": lambda rng, n: 1e9 + rng.normal(size=n),
    "tight groups": lambda rng, n: 1e9 * rng.integers(-1, 2, n) + 1e-2 * rng.normal(size=n),
    "heavy tails": lambda rng, n: rng.standard_cauchy(n) ** 3,
    "every magnitude": lambda rng, n: rng.normal(size=n) * 10.0 ** rng.uniform(-18, 18, n),
    "fill values": lambda rng, n: np.where(rng.random(n) < 0.1, 9.97e36, rng.normal(size=n)),
    "duplicates": lambda rng, n: rng.integers(-20, 20, n).astype(float),
    "evenly spaced": lambda rng, n: rng.permutation(n).astype(float),  # Many optima tie.
    "tiny": lambda rng, n: 1e-120 * rng.normal(size=n),
}


def make_column(name, n_rows, is_weighted, seed=0):
    rng = np.random.default_rng([seed, list(DISTRIBUTIONS).index(name)])
    weights = 10.0 ** rng.uniform(-9, 9, n_rows) if is_weighted else None
    return DISTRIBUTIONS[name](rng, n_rows)[:, None], weights


def fit_optimal(X, k, **options):
    return fastkm.kmeans(X, k, algorithm="optimal", **options)


def compute_interval_costs(values, weights):
    """Return the exact cost of each interval (begin, end) of the sorted `values`."""
    points = [
        (Fraction(value), Fraction(weight)) for value, weight in zip(values, weights, strict=True)
    ]
    total, first, second = (
        list(accumulate((weight * value**power for value, weight in points), initial=0))
        for power in range(3)
    )
    return {
        (i, j): second[j] - second[i] - (first[j] - first[i]) ** 2 / (total[j] - total[i])
        for j in range(len(points) + 1)
        for i in range(j)
    }


def compute_optima(costs, max_k):
    """Return the lowest cost for each k from 1 to `max_k`, from the matrix of interval costs."""
    totals, optima = costs[0], {1: costs[0, -1]}
    for k in range(2, max_k + 1):
        totals = (totals[:, None] + costs).min(axis=0)
        optima[k] = totals[-1]
    return optima


def sum_partition_costs(costs, sorted_labels):
    assert np.all(np.diff(sorted_labels) >= 0)
    boundaries = [0, *np.cumsum(np.bincount(sorted_labels))]
    return sum(costs[begin, end] for begin, end in pairwise(boundaries))


def make_exact_cost_matrix(values, weights):
    costs = np.full((len(values) + 1,) * 2, np.inf, object)
    for interval, cost in compute_interval_costs(values, weights).items():
        costs[interval] = cost
    return costs


def make_float_cost_matrix(values, weights):
    """Sum the squared differences of all pairs in each interval, which has no cancellation."""
    n = len(values)
    pair_costs = np.triu(np.outer(weights, weights) * np.subtract.outer(values, values) ** 2)
    pair_sums = pair_costs.cumsum(axis=1)[::-1].cumsum(axis=0)[::-1]
    interval_weights = np.triu(np.tile(weights, (n, 1))).cumsum(axis=1)
    costs = np.full((n + 1, n + 1), np.inf)
    np.divide(pair_sums, interval_weights, out=costs[:-1, 1:], where=interval_weights > 0)
    return costs


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("name", DISTRIBUTIONS)
@pytest.mark.parametrize(
    ("make_cost_matrix", "n_rows", "k_values"),
    [(make_exact_cost_matrix, 18, range(1, 11)), (make_float_cost_matrix, 400, [2, 3, 5, 8, 29])],
    ids=["rational", "float64"],
)
def test_optimal_matches_dynamic_programming(make_cost_matrix, n_rows, k_values, name, is_weighted):
    X, weights = make_column(name, n_rows, is_weighted)
    order = np.argsort(X[:, 0])
    costs = make_cost_matrix(X[order, 0], weights[order] if is_weighted else np.ones(n_rows))
    optima = compute_optima(costs, max(k_values))

    for k in k_values:
        result = fit_optimal(X, k, sample_weight=weights)

        assert sum_partition_costs(costs, result.labels[order]) <= optima[k] * (1 + 1e-12)
        assert result.stop_reason == "labels_stable"
    oracles.assert_consistent(X, result, weights)


@pytest.mark.parametrize("k", [7, 333, 999, 1000])
def test_optimal_divides_evenly_spaced_values_evenly(k):
    sizes = fit_optimal(np.arange(1000.0)[:, None], k).sizes

    assert sizes.min() == 1000 // k
    assert sizes.max() == -(-1000 // k)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_default_is_within_its_bound(name, is_weighted):
    X, weights = make_column(name, HISTOGRAM_ROWS, is_weighted)

    for k in (3, 24):
        result, optimum = (
            fastkm.kmeans(X, k, sample_weight=weights, algorithm=algorithm)
            for algorithm in ("lloyd", "optimal")
        )

        assert optimum.inertia * (1 - 1e-9) <= result.inertia <= optimum.inertia * 1.001
        assert_allclose(result.inertia + result.between_ss, optimum.inertia + optimum.between_ss)
        assert_array_equal(result.labels, result.predict(X))
        assert_array_equal(result.sizes, np.bincount(result.labels))


@pytest.mark.parametrize(
    ("n_rows", "options"),
    [(32_768, {}), (HISTOGRAM_ROWS, {"tol": 0}), (HISTOGRAM_ROWS, {"refine": True})],
)
def test_default_equals_optimal(n_rows, options):
    X, _ = make_column("normal", n_rows, False)

    oracles.assert_same_bits(fastkm.kmeans(X, 9, **options), fit_optimal(X, 9))


def test_default_inertia_equals_score():
    X, weights = make_column("normal", HISTOGRAM_ROWS, True)
    X, weights[::3] = X.astype(np.float32), 0

    model = fastkm.KMeans(9).fit(X, sample_weight=weights)

    assert model.stop_reason_ == "tolerance"
    assert model.inertia_ == -model.score(X, sample_weight=weights)


def test_explicit_init_runs_lloyd():
    X = np.array([[0.0], [1], [10], [20]])

    assert fastkm.kmeans(X, 3, init=[[0], [1], [15]]).inertia == 50
    assert fastkm.kmeans(X, 3).inertia == 0.5


@pytest.mark.parametrize(("algorithm", "n_rows"), [("optimal", 30_000), ("lloyd", 270_000)])
@pytest.mark.parametrize("name", ["normal", "evenly spaced"])
def test_result_is_independent_of_threads_and_isa(each_isa, name, algorithm, n_rows):
    X, weights = make_column(name, n_rows, name == "normal")
    options = {"sample_weight": weights, "algorithm": algorithm}
    expected = fastkm.kmeans(X, 23, n_threads=1, **options)

    for _ in each_isa:
        oracles.assert_same_bits(fastkm.kmeans(X, 23, n_threads=3, **options), expected)


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "i1", "u2", "i8"])
@pytest.mark.parametrize("step", [1, 2, -1])
def test_optimal_reads_any_dtype_and_stride(dtype, step):
    values = np.random.default_rng(0).integers(120, size=(3000, 1))
    X = values.astype(dtype)[::step]

    result = fit_optimal(X, 7)

    assert_array_equal(result.labels, fit_optimal(values[::step].astype(float), 7).labels)
    oracles.assert_consistent(X, result)


@pytest.mark.parametrize("n_rows", [300, HISTOGRAM_ROWS])
def test_default_supports_sparse_rows_and_missing_values(n_rows):
    X = make_column("normal", n_rows, False)[0].clip(0)
    with_missing = np.insert(X, [0, 5], np.nan, axis=0)
    expected = pytest.approx(fit_optimal(X, 6).inertia, rel=1e-3)

    assert fastkm.kmeans(scipy.sparse.csr_array(X), 6).inertia == expected
    assert fastkm.kmeans(with_missing, 6, nan_policy="omit").inertia == expected


@pytest.mark.parametrize("k", [7, 40, 150])
def test_sparse_labels_equal_predictions_at_ties(k):
    values = np.arange(-50, 250) / 10
    weights = np.arange(len(values)) % 2  # The rows of weight zero lie between the others.
    X = scipy.sparse.csr_array(np.append(values, [1e17, -1e17, 1e139])[:, None])

    result = fit_optimal(X, k, sample_weight=np.append(weights, [0, 0, 0]))

    assert_array_equal(result.labels, result.predict(X))


@pytest.mark.parametrize("n_rows", [300, HISTOGRAM_ROWS])
def test_labels_of_missing_values_equal_predictions(n_rows):
    X, _ = make_column("normal", n_rows, False)
    X[::7] = np.nan

    result = fastkm.kmeans(X, 20, nan_policy="omit")

    assert_array_equal(result.labels, result.predict(X))
    assert_array_equal(result.sizes, np.bincount(result.labels))


def test_optimal_matches_dynamic_programming_after_many_penalties():
    values = np.exp(np.linspace(-100, 100, 400))  # Each penalty adds only a few clusters.
    costs = make_float_cost_matrix(values, np.ones(len(values)))
    optima = compute_optima(costs, 390)

    for k in (300, 390):
        labels = fit_optimal(values[:, None], k).labels

        assert sum_partition_costs(costs, labels) <= optima[k] * (1 + 1e-12)


def test_rows_of_weight_zero_get_the_nearest_center_with_lowest_index():
    X = np.array([[0], [1], [10], [11], [20], [1e30], [5.5], [-1e30], [16]])

    result = fit_optimal(X, 3, sample_weight=[1, 1, 1, 1, 1, 0, 0, 0, 0])

    assert result.centers.ravel().tolist() == [0.5, 10.5, 20]
    assert_array_equal(result.labels, oracles.find_nearest_centers(X, result.centers))


def test_labels_are_nearest_to_centers_rounded_to_float32():
    rng = np.random.default_rng(0)
    X = (2**23 + rng.integers(40, size=(200, 1))).astype(np.float32)
    weights = rng.lognormal(0, 3, len(X))

    for k in range(10, 30):
        oracles.assert_consistent(X, fit_optimal(X, k, sample_weight=weights), weights)


@pytest.mark.parametrize("n_rows", [6, HISTOGRAM_ROWS])
def test_too_few_distinct_values_give_empty_clusters(n_rows):
    X = np.resize([3.0, -0.0, 0.0], (n_rows, 1))

    with pytest.warns(Warning, match="distinct"):
        result = fastkm.kmeans(X, 4)

    assert result.stop_reason == "too_few_distinct_rows"
    assert result.centers.ravel().tolist() == [0, 3, 3, 3]
    assert result.sizes.tolist() == [2 * n_rows // 3, n_rows // 3, 0, 0]


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (np.eye(3), {}, "one column, got 3 columns"),
        ([[1], [2]], {"init": "random"}, "init must be 'auto'"),
        ([[1], [2]], {"init": [[1], [2]]}, "init must be 'auto'"),
        ([[1], [2]], {"metric": "manhattan"}, "requires metric 'euclidean'"),
        ([[1], [2]], {"max_samples_per_cluster": 1}, "omit max_samples_per_cluster"),
        ([[1], [2], [np.nan]], {"nan_policy": "omit"}, "does not support nan_policy='omit'"),
    ],
)
def test_optimal_rejects_unsupported_combinations(X, options, message):
    with pytest.raises(ValueError, match=f"algorithm='optimal' .*{message}"):
        fit_optimal(X, 2, **options)


@pytest.mark.parametrize("method", ["kmeans", "optimal"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_choose_k_returns_optimal_fits(method, is_weighted):
    rng = np.random.default_rng(0)
    X = rng.normal(10 * rng.integers(4, size=(600, 1)))
    weights = rng.uniform(1, 2, len(X)) if is_weighted else None

    vote = fastkm.choose_k(X, range(2, 9), method=method, sample_weight=weights, random_state=0)

    assert vote.best_k == 4
    for k, fit in vote.fits.items():
        oracles.assert_same_bits(fit, fit_optimal(X, k, sample_weight=weights))


def test_choose_k_shares_a_histogram_within_the_bound():
    X, _ = make_column("heavy tails", HISTOGRAM_ROWS, False)

    vote = fastkm.choose_k(X, [2, 5, 40], indices="ch")

    assert vote.fits.keys() >= {2, 5, 40}
    for k, fit in vote.fits.items():
        assert fit.inertia == pytest.approx(fit_optimal(X, k).inertia, rel=1e-3)


def test_command_line_fits_and_saves_the_optimum(run_cli, tmp_path):
    (tmp_path / "prices.csv").write_text("price\n0.5\n1.5\n10.5\n20.5\n")

    result = run_cli("fit", "prices.csv", "-k", 3, "--method", "optimal", "--model", "model.json")

    assert result.code == 0, result.err
    assert fastkm.load("model.json").predict([[0.5], [1.5], [10.5], [20.5]]).tolist() == [
        0,
        0,
        1,
        2,
    ]
