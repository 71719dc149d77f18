"""The rule "auto", its search past k = 10, and weighted or sparse rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import make_clusters
from scipy import sparse
from sklearn.datasets import load_wine

import fastkm
from fastkm._data.conversion import as_table
from fastkm._pairwise.metric_space import make_metric_space
from fastkm._runtime import sorting
from fastkm._runtime.context import ExecutionContext
from fastkm._selection import evidence, overlap, search
from fastkm._validity.indices.partitions import PartitionSet

X, TRUTH = make_clusters([[0, 0, 0], [9, 0, 0], [0, 9, 0], [0, 0, 9]], 30, 1)
GRID = make_clusters(np.indices((6, 4)).reshape(2, -1).T, 20, 0.1)[0]


def choose_quickly(rows, k=None, **options):
    return fastkm.choose_k(rows, k, rule="auto", indices="ch", **options)


def make_partition(rows, labels):
    context, k = ExecutionContext(), labels.max() + 1
    space = make_metric_space(as_table(rows), "euclidean", 2, context)
    return PartitionSet(space, {k: labels.astype(np.int32)}, [k], context)[k]


def test_the_default_rule_depends_on_indices_and_on_the_function():
    vote = fastkm.choose_k(X)

    assert (vote.rule, vote.best_k, vote.alternatives, len(vote.picks)) == ("auto", 4, [], 26)
    assert list(vote.support) == list(range(2, 11))
    assert sum(vote.support.values()) == pytest.approx(1)
    assert fastkm.choose_k(X, 4, indices="ch").rule == "majority"
    assert fastkm.score_partitions(X, vote.labels, indices="ch").support is None
    assert fastkm.score_partitions(X, vote.labels, indices="ch", rule="auto").best_k == 4


@pytest.mark.parametrize("method", ["kmeans", "ward.D2"])
def test_the_search_extends_past_ten(method):
    vote = choose_quickly(GRID, method=method)

    assert (vote.best_k, vote.has_structure, vote.is_at_upper_limit) == (24, True, False)
    assert list(vote.labels) == [*range(2, 11), 13, 16, 20, 22, 23, 24, 25, 26]


def test_the_search_passes_separate_groups_of_clusters():
    centers = np.random.default_rng(1).normal(0, 2, (60, 50))

    assert choose_quickly(make_clusters(centers, 20, 1)[0]).best_k == 60


def test_ten_clusters_are_not_at_the_limit_of_the_search():
    vote = choose_quickly(make_clusters(12 * np.eye(10), 12, 1)[0])

    assert (vote.best_k, vote.is_at_upper_limit) == (10, False)


def test_clusters_beside_many_zero_rows_have_structure():
    assert choose_quickly(np.vstack([X[30:], np.zeros((1500, 3))]), 4).has_structure


def test_a_large_table_is_searched_on_a_sample_and_fitted_whole(monkeypatch):
    monkeypatch.setattr(search, "MAX_EXACT_ROWS", 900)
    monkeypatch.setattr(evidence, "MAX_EXACT_ROWS", 900)
    rows = make_clusters(np.indices((5, 3)).reshape(2, -1).T, 70, 0.1)[0]

    vote = choose_quickly(rows)

    assert vote.best_k == 15
    assert vote.fits[15].sizes.tolist() == [70] * 15


def test_a_pick_at_the_upper_limit_says_so():
    short, sufficient = (choose_quickly(X, range(2, stop)) for stop in (5, 6))

    assert (short.best_k, short.is_at_upper_limit) == (4, True)
    assert "upper limit" in short.verdict
    assert "upper limit" not in sufficient.verdict


def test_nested_groups_give_an_alternative():
    centers = [[x + dx, y] for x, y in [(0, 0), (30, 0), (15, 26)] for dx in (0, 4)]

    vote = choose_quickly(make_clusters(centers, 100, 1)[0])

    assert {vote.best_k, vote.alternatives[0]} == {3, 6}
    assert f"Also plausible: k = {vote.alternatives[0]}" in vote.verdict


def test_the_verdict_on_noise_makes_no_claim_about_clusters():
    vote = choose_quickly(np.random.default_rng(0).random((300, 2)))

    assert vote.verdict == (
        "No clear clusters: the rows are no more clustered than random data would be. "
        f"If you need to divide them anyway, use k = {vote.best_k}."
    )
    assert (max(vote.labels), vote.stability) == (10, None)


@pytest.mark.parametrize(
    "rows",
    [
        np.tile(X, 20),
        np.column_stack([X, np.ones((len(X), 50))]),
        np.column_stack([X, np.eye(3)[np.arange(len(X)) % 3]]),
        np.round(X),
        np.repeat(X, 4, axis=0),
        X[::3] @ np.random.default_rng(0).normal(size=(3, 300)),
        X[::10],
        np.repeat(X[::30], 25, axis=0),
        np.repeat(X[::5], 20, axis=0),
        sparse.csr_array(np.repeat(X[::5], 20, axis=0)),
        np.round(make_clusters([[0, 0], [0, 4], [4, 0], [4, 4]], 250, 0.6)[0]),
        X * 1e-200,
        X + 1e9,
    ],
    ids=[
        "collinear",
        "constant",
        "one-hot",
        "discrete",
        "duplicates",
        "wide",
        "tiny",
        "four distinct rows",
        "many copies",
        "many sparse copies",
        "coarse integers",
        "small unit",
        "offset",
    ],
)
def test_degenerate_tables_give_the_true_k(rows):
    assert choose_quickly(rows).best_k == 4


def test_a_tiny_table_is_not_divided_into_single_rows():
    for rows in np.random.default_rng(0).normal(size=(5, 8, 2)):
        vote = choose_quickly(rows)

        assert [vote.support[k] for k in (5, 6, 7)] == [0, 0, 0]


def test_large_weights_do_not_make_each_row_a_cluster():
    wine = fastkm.standardize(load_wine().data)
    weights = np.random.default_rng(0).integers(5, 15, len(wine))

    assert choose_quickly(wine, sample_weight=weights).best_k == 3


def test_spherical_fits_are_judged_by_direction():
    rng = np.random.default_rng(0)
    rows = make_clusters(9 * np.eye(5), 30, 1)[0] * rng.lognormal(0, 2, (150, 1))

    assert choose_quickly(rows, method="spherical").best_k == 5


def test_densities_equal_explicit_projections():
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(600, 3)), np.arange(600) % 4
    rows += 2 * np.eye(4, 3)[labels]
    partition = make_partition(rows, labels)
    counts = np.zeros((2, 4, 4))
    for index, (row, label) in enumerate(zip(rows, labels, strict=True)):
        mean = rows[(labels == label) & (np.arange(600) != index)].mean(axis=0)
        lines = partition.means - mean
        positions = lines @ (row - mean) / (lines**2).sum(axis=1)
        counts[:, label] += np.maximum(1 - abs(positions - [[0.5], [0]]) / 0.225, 0)

    at_midpoints, at_means = overlap.estimate_densities(
        partition, as_table(rows), partition.labels, ExecutionContext()
    )

    pairs = np.triu_indices(4, 1)
    assert_allclose(at_midpoints[pairs], (counts[0] + counts[0].T)[pairs])
    assert_allclose(at_means[pairs], np.sqrt(counts[1] * counts[1].T)[pairs])


@pytest.mark.parametrize("dimension", [1, 4, 30])
def test_the_dimension_ignores_collinear_columns(dimension):
    rng = np.random.default_rng(0)
    rows, labels = make_clusters(50 * np.eye(3, dimension), 100, 1)
    partition = make_partition(np.tile(rows, 3), labels)

    estimate = evidence.estimate_dimension(
        partition, partition.partition_set.table, partition.labels, rng
    )

    assert estimate == pytest.approx(dimension, rel=0.15)


def test_concurrent_values_of_k_give_identical_results():
    rows = make_clusters(6 * np.eye(3, 8), 1400, 1)[0]
    options = {"rule": "auto", "indices": ["sdbw", "scott", "db"]}

    serial, parallel = (fastkm.choose_k(rows, range(2, 5), n_threads=n, **options) for n in (1, 8))

    assert (serial.scores, serial.support) == (parallel.scores, parallel.support)
    assert_array_equal(serial.stability.confidence, parallel.stability.confidence)


def test_a_concurrent_sort_equals_a_serial_one(monkeypatch):
    monkeypatch.setattr(sorting, "_MIN_SPLIT_SIZE", 10)
    values = np.random.default_rng(0).integers(50, size=1001).astype(float)
    expected = np.sort(values)

    sorting.sort_concurrently(values, ExecutionContext(n_threads=8))

    assert_array_equal(values, expected)


def test_integer_weights_equal_repeated_rows():
    weights = np.random.default_rng(0).integers(4, size=len(X)) * (TRUTH != 3)

    vote = fastkm.choose_k(X, range(2, 6), sample_weight=weights)

    expected = fastkm.choose_k(np.repeat(X, weights, axis=0), range(2, 6))
    assert (vote.best_k, vote.support) == (3, expected.support)
    assert vote.to_frame().equals(expected.to_frame())
    assert_array_equal(np.repeat(vote.labels[3], weights), expected.labels[3])
    assert vote.fits[3].inertia == pytest.approx(expected.fits[3].inertia)
    assert_array_equal(vote.stability.labels, vote.labels[3][vote.stability.rows])
    scored = fastkm.score_partitions(X, vote.labels, sample_weight=weights, indices="silhouette")
    assert scored.scores["silhouette"] == pytest.approx(expected.scores["silhouette"])


@pytest.mark.parametrize("scale", [1e-3, 1e9])
@pytest.mark.parametrize("is_streamed", [False, True])
def test_other_weights_are_scored_on_a_resample(scale, is_streamed):
    weights = np.random.default_rng(0).integers(10**6, 2 * 10**6, len(X)) * scale
    weights[TRUTH == 3] /= 10**6

    vote = choose_quickly(fastkm.scan(X) if is_streamed else X, range(2, 6), sample_weight=weights)

    assert (vote.best_k, len(vote.labels[3])) == (3, len(X))
    assert "in proportion to their weights" in vote.notes[-1]


def test_a_resample_keeps_a_cluster_of_little_weight():
    weights = np.where(TRUTH == 3, 1e-9, 0.5)

    assert fastkm.score_partitions(X, {4: TRUTH}, sample_weight=weights, indices="ch").best_k == 4


@pytest.mark.parametrize("method", ["kmeans", "spherical"])
def test_sparse_rows_give_the_scores_of_dense_rows(method):
    rows = np.column_stack([np.where(X > 0.5, X, 0), np.zeros((len(X), 2))])
    rows[TRUTH == 0, 3] = 9  # Gives the cluster at the origin a direction.
    rows = np.column_stack([rows, np.full(len(X), 0.1)])

    vote = fastkm.choose_k(sparse.csr_array(rows), range(2, 7), method=method)

    expected = fastkm.score_partitions(rows, vote.labels, range(2, 6), method=method)
    actual = fastkm.score_partitions(
        sparse.coo_array(rows), vote.labels, range(2, 6), method=method
    )
    assert (vote.best_k, vote.has_structure, actual.reasons) == (4, True, expected.reasons)
    assert_allclose(actual.to_frame(), expected.to_frame(), rtol=1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": "elbow"}, "rule must be 'auto' or 'majority', got 'elbow'"),
        ({"rule": "auto", "metric": "precomputed"}, "rule='auto' needs coordinates"),
        ({"sample_weight": 2, "method": "average"}, "not supported by the linkage"),
        ({"sample_weight": [1, 2]}, r"must have shape \(120,\)"),
        ({"sample_weight": -TRUTH}, "not negative"),
    ],
)
def test_invalid_arguments_are_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        fastkm.choose_k(X, **options)


def test_a_given_cluster_needs_a_positive_weight():
    with pytest.raises(ValueError, match=r"partitions\[4\] has a cluster whose sample_weight"):
        fastkm.score_partitions(X, {4: TRUTH}, sample_weight=TRUTH)


@pytest.mark.parametrize("seed", range(3))
def test_the_values_of_a_rating_are_not_clusters(seed):
    rng = np.random.default_rng(seed)
    ratings = rng.normal(np.repeat([2.5, 8], 300), 1.2).round().clip(1, 10)

    assert fastkm.choose_k(ratings[:, np.newaxis]).best_k == 2
