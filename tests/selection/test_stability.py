"""`assess_stability`, and the estimate for given labels."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import make_clusters
from scipy import sparse
from sklearn.datasets import load_iris

import fastkm
from fastkm._data.conversion import as_table
from fastkm._runtime.context import ExecutionContext
from fastkm._selection.stability import estimate_stability, match_clusters

X, TRUTH = make_clusters([[0, 0], [20, 0], [0, 20]], 50, 1)


def test_match_clusters_equals_set_arithmetic():
    first, second = np.random.default_rng(0).integers(5, size=(2, 80))
    sets = [[set(np.flatnonzero(labels == c)) for c in range(5)] for labels in (first, second)]
    expected = np.array([[len(a & b) / len(a | b) for b in sets[1]] for a in sets[0]])

    jaccard, is_match = match_clusters(fastkm.crosstab(first, second).counts)

    assert_allclose(jaccard, expected.max(axis=1))
    is_highest = [expected == expected.max(axis, keepdims=True) for axis in (0, 1)]
    assert_array_equal(is_match, is_highest[0] & is_highest[1])


def test_jaccard_means_agree_with_clusterboot():
    result = fastkm.assess_stability(load_iris().data, 3)

    # clusterboot(iris[, 1:4], clustermethod = kmeansCBI, krange = 3, runs = 10, seed = 1)
    assert_allclose(np.sort(result.jaccard), [0.949, 0.961, 1], atol=0.03)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, fastkm.scan])
def test_separate_clusters_are_recovered_from_every_resample(convert):
    result = pickle.loads(pickle.dumps(fastkm.assess_stability(convert(X), 3, n_resamples=10)))

    assert fastkm.crosstab(result.labels, TRUTH).adjusted_rand_index == 1
    assert (result.jaccard.tolist(), result.confidence.min()) == ([1, 1, 1], 1)
    assert str(result).startswith("Every cluster is stable")


def test_the_halves_of_a_split_cluster_are_unstable():
    result = fastkm.assess_stability(X, 4, n_resamples=40)

    sizes = np.bincount(result.labels)
    assert result.jaccard[sizes < 50].max() < result.jaccard[sizes == 50].min()
    assert not result.is_stable[sizes < 50].all()
    assert "unstable" in result.verdict


def test_a_row_between_two_clusters_has_a_low_confidence():
    rows = np.vstack([X, (X[TRUTH == 0].mean(axis=0) + X[TRUTH == 1].mean(axis=0)) / 2])

    confidence = fastkm.assess_stability(rows, 3).confidence

    assert (confidence[:-1] == 1).all()
    assert 0.3 < confidence[-1] < 0.95


def test_rows_of_zero_weight_do_not_count():
    weighted = fastkm.assess_stability(X, 2, sample_weight=TRUTH > 0, n_resamples=10)

    assert weighted.jaccard.tolist() == [1, 1]
    assert len(weighted.confidence) == len(X)


def test_results_are_independent_of_threads():
    rows = np.random.default_rng(0).normal(size=(3000, 8))

    serial, parallel = (
        fastkm.assess_stability(rows, 5, n_resamples=4, n_threads=n) for n in (1, 3)
    )

    assert_array_equal(serial.jaccard, parallel.jaccard)
    assert_array_equal(serial.confidence, parallel.confidence)


@pytest.mark.parametrize("k", [1, 2, 4])
def test_resamples_may_have_fewer_rows_than_clusters(k):
    jaccard = fastkm.assess_stability([[0], [1], [5], [9]], k, n_resamples=20).jaccard

    assert ((jaccard > 0.5) & (jaccard <= 1)).all()


def test_the_estimate_samples_a_large_table_and_keeps_a_small_cluster():
    rows, labels = make_clusters([[0, 0], [20, 0], [0, 500]], [3000, 3000, 12], 1)

    result = estimate_stability(as_table(rows), labels, "kmeans", ExecutionContext())

    assert len(result.rows) < 2100
    assert_array_equal(result.labels, labels[result.rows])
    assert result.jaccard.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("rows", "k", "options", "message"),
    [
        (X, 0, {}, "n_clusters must be at least 1"),
        (X, 151, {}, "more clusters than rows"),
        (X, 3, {"n_resamples": 0}, "n_resamples must be at least 1"),
        (X, 3, {"method": "single"}, "got the linkage 'single'"),
        ([[0], [0], [1], [1]], 3, {}, "fewer than n_clusters=3 distinct rows"),
        ([[0], [np.nan], [1]], 2, {}, "NaN .* at row 1"),
    ],
)
def test_invalid_arguments_are_rejected(rows, k, options, message):
    with pytest.raises(ValueError, match=message):
        fastkm.assess_stability(rows, k, **options)
