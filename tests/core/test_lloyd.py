"""Lloyd's algorithm, compared bit for bit with the oracle."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_array_equal
from samples import KINDS, SHAPES, make_random_case

import fastkm
from fastkm import _core
from fastkm._runtime import config

ignore_few_distinct_rows = pytest.mark.filterwarnings("ignore::fastkm.FewDistinctRowsWarning")


def assert_matches_oracle(result, expected):
    assert_array_equal(result.labels, expected.labels)
    assert_array_equal(result.centers, expected.centers, strict=True)
    assert result.n_iter == expected.n_iter


@ignore_few_distinct_rows
@pytest.mark.parametrize("seed", range(len(SHAPES)))
@pytest.mark.parametrize("kind", KINDS)
def test_lloyd_matches_oracle(kind, seed, each_plan):
    X, k, weights = make_random_case(kind, seed)
    # Duplicate initial centers produce empty clusters.
    initial_centers = X[np.random.default_rng(seed).integers(len(X), size=k)]
    options = {"max_iter": 12, "tol": [0, 1e-4, 1e-2][seed % 3]}
    expected = oracles.run_lloyd(X, initial_centers, weights, **options)

    results = [
        fastkm.kmeans(X, k, init=initial_centers, sample_weight=weights, **options)
        for _ in each_plan
    ]

    assert_matches_oracle(results[0], expected)
    oracles.assert_consistent(X, results[0], weights)
    for result in results[1:]:
        oracles.assert_same_bits(result, results[0])


@pytest.mark.parametrize(("n", "d", "k"), [(4000, 2, 20), (5000, 12, 120)])
def test_bounds_stay_valid_over_many_iterations(n, d, k, each_plan):
    X = np.random.default_rng(0).random((n, d))
    X = X[np.argsort(X[:, 0])]  # The initial centers X[:k] then need many iterations to converge.
    expected = oracles.run_lloyd(X, X[:k])

    assert expected.n_iter > 20
    for _ in each_plan:
        assert_matches_oracle(fastkm.kmeans(X, k, init=X[:k], tol=0), expected)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_sorting_rows_by_label_does_not_change_result(metric):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 41))[rng.integers(30, size=12_345)] + rng.normal(size=(12_345, 41))
    options = {"init": X[:20], "sample_weight": rng.integers(3, size=len(X)), "metric": metric}
    with config.override_plan(
        _core.PlanOverride(_core.BoundStrategy.hamerly, _core.Precision.float32_l2)
    ):
        expected = fastkm.kmeans(X, 20, tol=0, **options)

    assert expected.n_iter > 5
    for n_threads in (1, 3):  # The automatic plan sorts these rows, in three windows.
        result = fastkm.kmeans(X, 20, tol=0, n_threads=n_threads, **options)
        oracles.assert_same_bits(result, expected)


@ignore_few_distinct_rows
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("d", "k"), [(2, 60), (14, 37)])
def test_elkan_margins_stay_valid_on_sorted_rows(kind, d, k, each_isa):
    X = KINDS[kind](np.random.default_rng(d), 2500, d).astype(np.float32 if d == 2 else np.float64)
    # After sorting, a tile group is assigned to few centers, and its margins prune most others.
    X = X[np.argsort(oracles.find_nearest_centers(X, X[:150]), kind="stable")]
    initial_centers = X[: 20 * k : 20]
    expected = oracles.run_lloyd(X, initial_centers, max_iter=20)

    for _ in each_isa:
        for precision in _core.Precision.__members__.values():
            with config.override_plan(_core.PlanOverride(_core.BoundStrategy.elkan, precision)):
                assert_matches_oracle(
                    fastkm.kmeans(X, k, init=initial_centers, max_iter=20, tol=0), expected
                )


@ignore_few_distinct_rows
@pytest.mark.parametrize("kind", KINDS)
def test_pair_bounds_stay_valid_on_wide_rows(kind, each_isa):
    # With few rows for each center, some centers move far and go into panels, and others stay.
    X, k = KINDS[kind](np.random.default_rng(0), 400, 141).astype(np.float64), 75
    expected = oracles.run_lloyd(X, X[:k], max_iter=8)

    for _ in each_isa:
        for precision in (_core.Precision.int8, _core.Precision.float32_l2):
            with config.override_plan(_core.PlanOverride(_core.BoundStrategy.pairs, precision)):
                assert_matches_oracle(fastkm.kmeans(X, k, init=X[:k], max_iter=8, tol=0), expected)


@pytest.mark.parametrize(
    "kind", ["far groups", "outliers", "mixed scales", "saturating", "near ties"]
)
@pytest.mark.parametrize(("d", "k"), [(4, 12), (20, 12), (100, 40)])
def test_precision_increase_does_not_change_result(kind, d, k, each_isa):
    X = KINDS[kind](np.random.default_rng(0), 6000, d)
    # Overwrite the rows on which the initial precision is tested, so that it increases later.
    X[:16] = X[1536:1552] = X[3072:3088] = X[4096:4112] = X.max(axis=0) * 3
    fits = [fastkm.kmeans(X, k, n_init=1, max_iter=25, random_state=0) for _ in each_isa]

    plan = _core.PlanOverride(_core.BoundStrategy.hamerly, _core.Precision.float32_l2)
    with config.override_plan(plan):
        expected = fastkm.kmeans(X, k, n_init=1, max_iter=25, random_state=0)

    assert_array_equal(expected.labels, oracles.find_nearest_centers(X, expected.centers))
    for fit in fits:
        oracles.assert_same_bits(fit, expected)


@pytest.mark.parametrize(
    ("n", "d", "k", "dtype"),
    [(50_000, 8, 20, "f4"), (50_000, 8, 20, "f8"), (6000, 40, 70, "f4"), (3000, 300, 130, "f8")],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_result_is_independent_of_threads_isa_and_cache_size(
    n, d, k, dtype, weighted, each_isa, monkeypatch
):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d)).astype(dtype)
    options = {
        "random_state": 1,
        "max_iter": 15,
        "sample_weight": rng.random(n) if weighted else None,
    }
    expected = fastkm.kmeans(X, k, n_threads=1, **options)

    for _ in each_isa:
        for n_threads, budget in [(2, 1 << 30), (5, X.nbytes // 30), (3, 0)]:
            monkeypatch.setattr(_core, "compute_cache_bytes", lambda table, budget=budget: budget)
            oracles.assert_same_bits(fastkm.kmeans(X, k, n_threads=n_threads, **options), expected)


def test_concurrent_runs_match_single_thread():
    X = np.random.default_rng(0).normal(size=(3000, 4))
    fits = [fastkm.kmeans(X, 9, n_init=24, random_state=3, n_threads=n) for n in (1, 4)]

    oracles.assert_same_bits(*fits)


@pytest.mark.parametrize("max_iter", [1, 2, 300])
@pytest.mark.parametrize(("dtype", "offset"), [("f8", 0), ("f8", 1.7e12), ("f4", 1e5)])
def test_total_ss_is_sum_of_squares_about_mean(max_iter, dtype, offset):
    rng = np.random.default_rng(0)
    X, weights = (rng.normal(size=(500, 3)) + offset).astype(dtype), rng.random(500)
    shifted = X.astype(np.float64) - offset
    total = weights @ ((shifted - np.average(shifted, axis=0, weights=weights)) ** 2).sum(axis=1)

    result = fastkm.kmeans(X, 4, sample_weight=weights, max_iter=max_iter, random_state=0)

    assert result.total_ss == pytest.approx(total, rel=1e-12)


def test_stop_reason_distinguishes_stopping_criteria():
    X = np.random.default_rng(0).normal(size=(20_000, 4))
    fits = [
        fastkm.kmeans(X, 10, init=X[:10], **options)
        for options in ({"max_iter": 2}, {}, {"tol": 0, "max_iter": 5000})
    ]

    assert [(fit.stop_reason, fit.converged) for fit in fits] == [
        ("max_iter", False),
        ("tolerance", True),
        ("labels_stable", True),
    ]
    assert fits[0].n_iter == 2
    assert "NOT converged" in repr(fits[0])
    for fit in fits:
        oracles.assert_consistent(X, fit)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize(("dtype", "offset"), [("f4", 1e6), ("f4", 1), ("f8", 1e15), ("f8", 1)])
def test_between_ss_of_one_cluster_is_zero(metric, dtype, offset):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(500, 3)) + offset).astype(dtype)

    for weights in (None, rng.random(500)):
        result = fastkm.kmeans(X, 1, metric=metric, sample_weight=weights)
        assert (result.between_ss, result.total_ss) == (0, result.inertia)


@ignore_few_distinct_rows
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("k", [1, 3])
def test_total_ss_of_constant_weighted_rows_is_zero(metric, k):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = np.tile(rng.normal(size=4), (50, 1))
        assert fastkm.kmeans(X, k, metric=metric, sample_weight=rng.random(50)).total_ss == 0


@pytest.mark.parametrize("magnitude", [1e35, 1e100])
def test_between_ss_ignores_large_constant_columns(magnitude):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(300, 2)), rng.lognormal(sigma=3, size=300)
    with_constants = np.c_[X, np.tile(rng.random(30) * magnitude, (300, 1))]

    expected, actual = (
        fastkm.kmeans(rows, 3, init=rows[:3], tol=0, sample_weight=weights).between_ss
        for rows in (X, with_constants)
    )

    assert actual == pytest.approx(expected, rel=1e-12)
