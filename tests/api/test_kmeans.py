"""The arguments and the result of `kmeans`."""

import pickle

import numpy as np
import oracles
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastkm

X = np.random.default_rng(0).normal(size=(60, 2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_clusters": 61}, "n_samples=60 should be >= n_clusters=61"),
        ({"n_clusters": 0}, "n_clusters must be at least 1"),
        ({"n_clusters": 2.0}, "n_clusters must be an integer"),
        ({"n_clusters": True}, "n_clusters must be an integer"),
        ({"n_init": 0}, "n_init must be at least 1"),
        ({"n_init": "many"}, "n_init must be 'auto' or"),
        ({"max_iter": 0}, "max_iter must be at least 1"),
        ({"tol": -1}, "tol must be"),
        ({"tol": np.nan}, "tol must be"),
        ({"n_threads": 0}, "n_threads must be at least 1"),
        ({"n_threads": 10**6}, "n_threads must be at most"),
        ({"random_state": -1}, "random_state must be at least 0"),
        ({"random_state": "seed"}, "random_state must be None"),
        ({"metric": "canberra"}, "metric must be 'euclidean', 'cosine' or 'manhattan'"),
        ({"metric": "cosine", "algorithm": "hartigan"}, "requires metric 'euclidean'"),
        ({"init": "best"}, "init must be"),
        ({"init": X[:2]}, r"init has shape \(2, 2\).*\(3, 2\)"),
        ({"init": np.ones((3, 3))}, r"init has shape \(3, 3\)"),
        ({"init": [[0, 0], [1, np.nan], [2, 2]]}, "init contains NaN.*row 1, column 1"),
        ({"init": lambda X, k, random_state: X[:1]}, "init has shape"),
        ({"sample_weight": np.zeros(60)}, "sample_weight is all zero"),
        ({"sample_weight": np.r_[np.ones(59), -1]}, "sample_weight.*-1.0 at row 59"),
        ({"sample_weight": np.r_[np.nan, np.ones(59)]}, "sample_weight.*nan at row 0"),
        ({"sample_weight": np.r_[1, np.inf, np.ones(58)]}, "sample_weight.*inf at row 1"),
        ({"sample_weight": np.ones(59)}, r"sample_weight.*\(59,\)"),
        ({"sample_weight": ["a"] * 60}, "sample_weight must hold real numbers"),
    ],
)
def test_kmeans_rejects_invalid_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        fastkm.kmeans(X, **{"n_clusters": 3, **options})


def test_result_has_fields_of_r_kmeans():
    result = fastkm.kmeans([[0], [2], [10], [11], [15]], 2, init=[[0], [10]])

    assert_array_equal(result.labels, [0, 0, 1, 1, 1])
    assert_array_equal(result.centers, [[1], [12]])
    assert_array_equal(result.sizes, [2, 3])
    assert_array_equal(result.within_ss, [2, 14])
    assert (result.inertia, result.n_iter, result.converged) == (16, 2, True)
    assert (result.total_ss, result.between_ss) == pytest.approx((161.2, 145.2))
    oracles.assert_same_bits(pickle.loads(pickle.dumps(result)), result)


def test_result_str_is_summary_table():
    frame = pd.DataFrame({"age": [0, 2, 10, 11, 15]})

    assert str(fastkm.kmeans(frame, 2, init=[[0], [10]])).splitlines() == [
        "k-means with 2 clusters on 5 rows and 1 column",
        "Converged after 2 iterations: no row changed its cluster.",
        "",
        "Each cluster's size, sum of squares (within_ss) and center:",
        "  cluster    size    within_ss    age",
        "        0       2            2      1",
        "        1       3           14     12",
        "",
        "Total sum of squares: 161.2",
        "  within clusters (inertia): 16",
        "  between clusters: 145.2 (90.1% of the total)",
    ]


def test_result_str_truncates_clusters_and_columns():
    summary = str(fastkm.kmeans(np.eye(50), 45, random_state=0))

    assert "25 more clusters" in summary
    assert "42 more columns" in summary
    assert len(summary.splitlines()) < 35


def test_predict_rejects_mismatched_columns():
    frame = pd.DataFrame(X, columns=["a", "b"])
    result = fastkm.kmeans(frame, 3)

    with pytest.raises(ValueError, match="1 columns, but 2"):
        result.predict(X[:, :1])
    with pytest.raises(ValueError, match=r"column 0 \('b'\) of X should be 'a'"):
        result.predict(frame[["b", "a"]])


@pytest.mark.parametrize(
    ("n_rows", "expected_n_init"), [(100, 10), (25_000, 4), (60_000, 1), (150_000, 1)]
)
def test_auto_n_init_decreases_with_problem_size(n_rows, expected_n_init):
    calls = []

    def take_first_rows(X, n_clusters, random_state):
        calls.append(random_state)
        return X[:n_clusters]

    fastkm.kmeans(np.random.default_rng(0).random((n_rows, 4)), 5, init=take_first_rows, max_iter=1)

    assert len(calls) == expected_n_init
    assert isinstance(calls[0], np.random.RandomState)


def test_callable_init_receives_floats_for_integer_input():
    def subtract_second_row(X, n_clusters, random_state):
        return X[:n_clusters] - X[1]

    result = fastkm.kmeans(np.uint8([[0], [2], [200]]), 2, init=subtract_second_row, max_iter=1)

    assert_array_equal(result.centers, [[200], [1]])


def test_kmeans_returns_run_with_lowest_inertia():
    initializations = [X[i : i + 6] for i in range(8)]
    remaining = iter(initializations)

    result = fastkm.kmeans(X, 6, init=lambda *_, **__: next(remaining), n_init=8)

    fits = [fastkm.kmeans(X, 6, init=centers) for centers in initializations]
    assert len({fit.inertia for fit in fits}) > 1
    oracles.assert_same_bits(result, min(fits, key=lambda fit: fit.inertia))


@pytest.mark.parametrize(
    "make_random_state", [int, np.int64, np.random.RandomState, np.random.default_rng]
)
def test_random_state_is_reproducible_and_leaves_global_state_unchanged(make_random_state):
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002

    a, b, c = (
        fastkm.kmeans(X, 9, n_init=1, random_state=make_random_state(seed)) for seed in (1, 1, 2)
    )

    assert_array_equal(a.centers, b.centers)
    assert not np.array_equal(a.centers, c.centers)
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


def test_verbose_writes_progress_bar_to_stderr(capsys):
    fastkm.kmeans(X, 3)
    assert capsys.readouterr() == ("", "")

    fastkm.kmeans(X, 3, verbose=True)
    out, err = capsys.readouterr()
    assert out == ""
    assert "100%" in err


@pytest.mark.parametrize(
    ("algorithm", "r_algorithm"), [("lloyd", "Lloyd"), ("hartigan", "Hartigan-Wong")]
)
@pytest.mark.parametrize("name", ["credit_card", "iris", "usarrests"])
def test_kmeans_matches_r(name, algorithm, r_algorithm, load_reference, each_isa):
    _, X, values = load_reference(name)
    runs = [run for run in values["kmeans_runs"] if run["algorithm"] == r_algorithm]

    assert len(runs) == 3
    for run in runs:
        for _ in each_isa:
            result = fastkm.kmeans(
                X, run["k"], init=X[run["start_rows"]], tol=0, algorithm=algorithm
            )
            assert_array_equal(result.labels + 1, run["cluster"])
            assert_array_equal(result.sizes, run["size"])
            assert_allclose(result.centers, run["centers"], rtol=1e-12, atol=1e-14)
            assert_allclose(result.within_ss, run["withinss"], rtol=1e-12)
            assert result.total_ss == pytest.approx(run["totss"], rel=1e-12)
            assert result.between_ss == pytest.approx(run["betweenss"], rel=1e-12)
            assert result.n_iter == run["iter"]


def test_defaults_find_credit_card_optimum_for_every_seed(load_reference):
    scaled = fastkm.standardize(load_reference("credit_card")[0])

    for seed in range(2000):
        result = fastkm.kmeans(scaled, 3, random_state=seed)
        assert (sorted(result.sizes), round(result.inertia, 2)) == ([50, 224, 386], 931.63)
