"""The silhouette, Calinski-Harabasz and Davies-Bouldin scores."""

import math

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.metrics
from numpy.testing import assert_allclose, assert_array_equal
from oracles import compute_silhouettes
from samples import KINDS, make_clusters
from scipy.spatial.distance import cdist

import fastkm
from fastkm._pairwise import delegated, sums
from fastkm._runtime import config

SCIPY_NAMES = {"manhattan": "cityblock", "maximum": "chebyshev", "binary": "jaccard"}
SCORES = ["silhouette_score", "calinski_harabasz_score", "davies_bouldin_score"]


@pytest.mark.parametrize(
    "metric",
    [
        "euclidean",
        "sqeuclidean",
        "manhattan",
        "maximum",
        "minkowski",
        "canberra",
        "cosine",
        "binary",
    ],
)
@pytest.mark.parametrize(("n", "d", "k"), [(5, 2, 2), (64, 1, 3), (129, 9, 60), (1100, 5, 4)])
def test_silhouettes_equal_the_oracle(metric, n, d, k, each_isa):
    rng = np.random.default_rng(n)
    X, labels = rng.normal(size=(n, d + 1)), rng.permutation(np.arange(n) % k)
    X[:, 1:] *= rng.random((n, d)) < 0.6
    options = {"p": 3.5} if metric == "minkowski" else {}
    distances = cdist(
        X != 0 if metric == "binary" else X,
        X != 0 if metric == "binary" else X,
        SCIPY_NAMES.get(metric, metric),
        **options,
    )
    np.fill_diagonal(distances, 0)
    expected, mean_distances = compute_silhouettes(distances, labels)

    for _ in each_isa:
        actual, neighbors = fastkm.silhouette_samples(
            X, labels, metric=metric, return_neighbors=True, **options
        )
        assert_allclose(actual, expected, atol=1e-12)
        assert_allclose(
            mean_distances[np.arange(n), neighbors], mean_distances.min(axis=1), atol=1e-12
        )
    assert_allclose(
        fastkm.silhouette_samples(distances, labels, metric="precomputed"), expected, atol=1e-12
    )


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan"])
@pytest.mark.parametrize("kind", ["blobs", "duplicates", "offset", "far groups", "outliers"])
def test_wide_silhouettes_equal_the_oracle(kind, metric, each_isa):
    X = KINDS[kind](np.random.default_rng(0), 210, 261)
    labels = (X[:, 0] > np.median(X[:, 0])) + 2 * (np.arange(len(X)) % 2)
    expected, _ = compute_silhouettes(cdist(X, X, SCIPY_NAMES.get(metric, metric)), labels)

    for _ in each_isa:
        actual = fastkm.silhouette_samples(X, labels, metric=metric)
        assert_allclose(actual, expected, rtol=0, atol=1e-13)


def test_wide_cosine_silhouettes_resolve_nearly_parallel_rows(each_isa):
    X, labels = make_clusters(np.repeat(np.eye(40)[:2], 2, axis=0), 150, 1e-9)
    unit_rows = X / np.linalg.norm(X, axis=1, keepdims=True)
    expected, _ = compute_silhouettes(cdist(unit_rows, unit_rows, "sqeuclidean"), labels)

    for _ in each_isa:
        assert_allclose(fastkm.silhouette_samples(X, labels, metric="cosine"), expected, atol=1e-9)


@pytest.mark.parametrize("name", [*SCORES, "silhouette_samples"])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i4"])
def test_scores_agree_with_scikit_learn(name, dtype):
    X, truth = make_clusters([[0, 0, 0], [30, 0, 0], [0, 30, 9]], 100, 12, dtype)
    labels = np.array(["b", "a", "c"])[truth]

    actual = getattr(fastkm, name)(pd.DataFrame(X), labels)

    assert_allclose(actual, getattr(sklearn.metrics, name)(X.astype("f8"), labels), rtol=1e-10)


def test_zero_rows_and_asymmetric_distances_are_read_as_by_scikit_learn():
    rng = np.random.default_rng(0)
    X, labels = rng.random((90, 90)), np.arange(90) % 4
    X[[3, 50]] = 0
    np.fill_diagonal(X, 0)

    for metric in ("cosine", "precomputed"):
        assert_allclose(
            fastkm.silhouette_samples(X, labels, metric=metric),
            sklearn.metrics.silhouette_samples(X, labels, metric=metric),
        )


def test_threads_and_block_ranges_do_not_change_the_silhouettes(monkeypatch):
    rng = np.random.default_rng(0)
    X, labels = rng.normal(size=(3000, 6)), rng.integers(7, size=3000)
    expected = fastkm.silhouette_samples(X, labels, n_threads=1)

    assert_array_equal(fastkm.silhouette_samples(X, labels, n_threads=3), expected)
    monkeypatch.setattr(sums, "BLOCK_RANGE_BYTES", 50_000)
    assert_allclose(fastkm.silhouette_samples(X, labels), expected, atol=1e-13)


@pytest.mark.parametrize(
    ("centers", "size", "std", "dtype", "expected"),
    [
        (1.7e12 + np.array([[0], [2e3], [4e3]]), 200, 100, "f8", 0.94266),
        ([[-1e9, 0], [-1e9, 1], [1e9, 0], [1e9, 1]], 100, 0.02, "f8", 0.96437),
        ([[-1e30, 0], [1e30, 0], [0, 1e30]], 50, 1e28, "f4", 0.98721),
        ([[-1e-30, 0], [1e-30, 0], [0, 1e-30]], 50, 1e-32, "f4", 0.98721),
        ([[-1e-250, 0], [1e-250, 0], [0, 1e-250]], 50, 1e-252, "f8", 0.98721),
    ],
)
def test_the_silhouette_is_accurate_at_any_offset_and_scale(centers, size, std, dtype, expected):
    assert round(fastkm.silhouette_score(*make_clusters(centers, size, std, dtype)), 5) == expected


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e-200, 0), (1e120, 0), (1, 2.0**45)])
def test_scores_do_not_depend_on_units_or_origin(name, scale, offset):
    X, labels = make_clusters([[0, 0], [5000, 0], [0, 5000]], 50, 1000, "i8")
    score = getattr(fastkm, name)

    assert score(X * scale + offset, labels) == pytest.approx(score(X, labels), rel=1e-6)


def test_davies_bouldin_is_accurate_on_tiny_and_on_offset_data():
    tiny = make_clusters([[0, 0], [1e-9, 0], [0, 1e-9]], 50, 2e-10)
    timestamps = make_clusters(1.7e12 + np.array([[0], [2e3], [4e3]]), 200, 100)

    assert [round(fastkm.davies_bouldin_score(*case), 4) for case in (tiny, timestamps)] == [
        0.5178,
        0.0798,
    ]


def test_singletons_and_duplicates_score_zero():
    assert_allclose(fastkm.silhouette_samples([[0], [2], [9]], [0, 0, 1]), [7 / 9, 5 / 7, 0])
    assert_array_equal(fastkm.silhouette_samples(np.ones((4, 2)), [0, 0, 1, 1]), 0)


def test_a_zero_denominator_never_gives_a_finite_score():
    assert fastkm.calinski_harabasz_score([[0.1], [0.1], [0.1], [7]], [0, 0, 0, 1]) == math.inf
    assert math.isnan(fastkm.calinski_harabasz_score(np.ones((3, 1)), [0, 0, 1]))
    assert fastkm.davies_bouldin_score([[-1], [1], [-2], [2]], [0, 0, 1, 1]) == math.inf


def test_a_sample_keeps_a_small_cluster_and_its_weight():
    X, labels = make_clusters([[0, 0], [9, 0]], [5000, 3], 1)[0], np.repeat([0, 1], [5000, 3])
    exact = fastkm.silhouette_score(X, labels)

    for seed in range(20):
        sampled = fastkm.silhouette_score(X, labels, sample_size=200, random_state=seed)
        assert sampled == pytest.approx(exact, abs=0.04)
    assert fastkm.silhouette_score(X, labels, sample_size=10**6) == exact


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([1, 1, 1], "Number of labels is 1"),
        ([1, 2, 3], "Number of labels is 3"),
        ([1, 2], r"each of 3 rows.*\(2,\)"),
        ([1, np.nan, 1], "missing value at row 1"),
        (["a", "a", None], "missing value at row 2"),
    ],
)
def test_invalid_labels_are_rejected(name, labels, message):
    with pytest.raises(ValueError, match=message):
        getattr(fastkm, name)(np.eye(3), labels)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (np.eye(3), {"metric": "nearest"}, "metric must be one of"),
        (np.eye(3), {"metric": "minkowski", "p": 0}, "p must be a number"),
        (np.eye(3), {"n_jobs": 0}, "n_jobs must be a positive or negative integer, got 0"),
        (sp.csr_array(np.eye(3)), {"metric": "precomputed"}, "0 on the diagonal"),
        (sp.csr_array(np.eye(3) - 1), {"metric": "precomputed"}, "negative at row 0, column 1"),
        ([[0], [1], [np.nan]], {"metric": "hamming"}, "NaN.*row 2, column 0"),
        (np.eye(3), {"metric": "precomputed"}, "0 on the diagonal"),
        (np.eye(3) - 1, {"metric": "precomputed"}, "negative at row 0, column 1"),
        (np.ones((3, 2)), {"metric": "precomputed"}, "must be square"),
        ([[0], [1], [np.nan]], {}, "NaN.*row 2, column 0"),
    ],
)
def test_invalid_distances_are_rejected(X, options, message):
    with pytest.raises(ValueError, match=message):
        fastkm.silhouette_score(X, [0, 0, 1], **options)


def compute_weighted_l1(x, y, p=1, column_weights=1):
    return (np.abs(x - y) ** p * column_weights).sum()


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "correlation"},
        {"metric": "hamming"},
        {"metric": "braycurtis"},
        {"metric": "seuclidean"},
        {"metric": "mahalanobis"},
        {"metric": "seuclidean", "V": np.arange(1.0, 6)},
        {"metric": "minkowski", "p": 3, "w": np.arange(1.0, 6)},
        {"metric": compute_weighted_l1},
        {"metric": compute_weighted_l1, "p": 3, "column_weights": np.arange(5)},
    ],
)
def test_other_metrics_agree_with_scikit_learn(options, monkeypatch):
    rng = np.random.default_rng(0)
    X, labels = rng.integers(1, 6, size=(70, 5)) + np.arange(5) / 4, rng.integers(3, size=70)
    monkeypatch.setattr(delegated, "_BLOCK_MIB", 0.01)  # 18 rows.

    for name in ("silhouette_samples", "silhouette_score"):
        expected = getattr(sklearn.metrics, name)(X, labels, **options)
        assert_allclose(getattr(fastkm, name)(X, labels, **options), expected, atol=1e-12)


@pytest.mark.parametrize("convert", [sp.csr_array, sp.csr_matrix, sp.coo_array])
@pytest.mark.parametrize("sample_size", [None, 40])
def test_sparse_precomputed_distances_equal_dense(convert, sample_size):
    X, labels = make_clusters([[0, 0], [4, 0], [0, 4]], 30, 1)
    distances = cdist(X, X)
    distances[distances < 1] = 0
    options = {"metric": "precomputed", "sample_size": sample_size, "random_state": 0}

    assert fastkm.silhouette_score(convert(distances), labels, **options) == pytest.approx(
        fastkm.silhouette_score(distances, labels, **options)
    )


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("dtype", "scale"), [("f8", 1), ("f8", 1e-5), ("f4", 1e-3)])
@pytest.mark.parametrize("sign", [1, -1])
def test_rounding_errors_on_the_diagonal_are_accepted(convert, dtype, scale, sign):
    X, labels = make_clusters([[0, 0], [4, 0]], 30, 1)
    distances = (cdist(X, X) * scale).astype(dtype)
    np.fill_diagonal(distances, sign * np.finfo(dtype).eps)

    score = fastkm.silhouette_score(convert(distances), labels, metric="precomputed")

    assert score == pytest.approx(fastkm.silhouette_score(X, labels), rel=1e-5)


@pytest.mark.parametrize(("n_jobs", "expected"), [(3, 3), (-1, 8), (-2, 7), (-20, 1)])
def test_n_jobs_has_the_meaning_of_joblib(n_jobs, expected, monkeypatch):
    monkeypatch.setattr(config, "resolve_n_threads", lambda n_threads: n_threads or 8)

    assert config.convert_n_jobs(n_jobs) == expected
    assert fastkm.silhouette_samples([[0], [2], [10]], [0, 0, 1], n_jobs=n_jobs)[0] == 0.8


@pytest.mark.parametrize("name", [*SCORES, "silhouette_samples"])
def test_zero_threads_are_rejected(name):
    with pytest.raises(ValueError, match="n_threads must be at least 1, got 0"):
        getattr(fastkm, name)(np.eye(3), [0, 0, 1], n_threads=0)
