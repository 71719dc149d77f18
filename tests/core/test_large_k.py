"""Fits with many clusters: the hierarchy, the local search and the training sample."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import KINDS, assert_same_fit, make_clusters
from scipy.sparse import csr_array

import fastkm

HIERARCHICAL = {"algorithm": "hierarchical", "random_state": 0}
CALLS = {
    "hierarchical": HIERARCHICAL,
    "hierarchical start": {"init": "hierarchical", "n_init": 1, "random_state": 0},
    "sample": {"max_samples_per_cluster": 3, "random_state": 0},
}
each_call = pytest.mark.parametrize("options", CALLS.values(), ids=CALLS)


def make_rows(n_rows=2000, n_columns=6, dtype=np.float64):
    return np.random.default_rng(0).normal(size=(n_rows, n_columns)).astype(dtype)


@pytest.mark.filterwarnings("ignore::fastkm.FewDistinctRowsWarning")
@pytest.mark.parametrize(("seed", "kind"), list(enumerate(KINDS)))
@pytest.mark.parametrize("call", ["hierarchical", "hierarchical start"])
def test_labels_are_exact_and_reproducible(call, seed, kind, each_isa):
    rng = np.random.default_rng(seed)
    X = KINDS[kind](rng, 700, [1, 3, 9, 20][seed % 4]).astype(
        [np.float32, np.float64][seed % 3 > 0]
    )
    weights = [None, rng.integers(3, size=700), rng.lognormal(0, 3, 700)][seed // 2 % 3]

    first, *others = [
        fastkm.kmeans(X, 140, sample_weight=weights, n_threads=1 + i % 2, **CALLS[call])
        for i, _ in enumerate(each_isa)
    ]

    oracles.assert_consistent(X, first, weights)
    for other in others:
        assert_same_fit(other, first)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("refine", [False, True])
def test_default_is_reproducible_on_several_threads(metric, refine, each_isa):
    X = make_rows(4000, 40, np.float32)

    first, *others = [
        fastkm.kmeans(X, 512, metric=metric, refine=refine, random_state=0, n_threads=1 + i)
        for i, _ in enumerate(each_isa)
    ]

    assert_array_equal(first.labels, first.predict(X))
    for other in others:
        assert_same_fit(other, first)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("n_columns", [3, 48])
def test_inertia_decreases_from_kmeans_plusplus_to_default_to_refine(metric, n_columns):
    X = make_rows(6000, n_columns, np.float32)

    classic, default, refined = (
        fastkm.kmeans(X, 512, metric=metric, random_state=0, **options).inertia
        for options in ({"init": "k-means++", "refine": False}, {}, {"refine": True})
    )

    assert classic > default > refined


def test_default_separates_as_many_blobs_as_clusters():
    X, true_labels = make_clusters(make_rows(600, 16), 12, 0.05)

    oracles.assert_same_partition(fastkm.kmeans(X, 600, random_state=0).labels, true_labels)


@pytest.mark.parametrize(
    "X",
    [
        np.random.default_rng(0).standard_cauchy((10_000, 4)),
        np.random.default_rng(0).lognormal(0, 2, (10_000, 1)),
        np.vstack([make_rows(10_000, 8), 30 * make_rows(100, 8)]),
    ],
    ids=["cauchy", "lognormal", "outliers"],
)
def test_default_matches_kmeans_plusplus_on_heavy_tails(X):
    expected = fastkm.kmeans(X, 512, init="k-means++", random_state=0)

    assert fastkm.kmeans(X, 512, random_state=0).inertia < 1.1 * expected.inertia


@pytest.mark.filterwarnings("ignore::fastkm.FewDistinctRowsWarning")
def test_hierarchy_ends_on_directions_that_differ_only_by_rounding():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(3000, 1)) * rng.normal(size=9)

    assert fastkm.kmeans(X, 600, metric="cosine", **HIERARCHICAL).inertia < 1e-20


def test_refine_repairs_given_centers():
    X, true_labels = make_clusters(make_rows(520, 16), 8, 0.05)
    rows = np.random.default_rng(0).choice(len(X), 520, replace=False)

    result = fastkm.kmeans(X, 520, init=X[rows], refine=True, random_state=0)

    oracles.assert_same_partition(result.labels, true_labels)


@pytest.mark.parametrize(
    ("n_clusters", "n_columns", "init"),
    [
        (511, 6, "k-means++"),
        (512, 6, "hierarchical"),
        (64, 1023, "k-means++"),
        (64, 1024, "hierarchical"),
    ],
)
def test_automatic_init_depends_on_the_shape_of_the_centers(n_clusters, n_columns, init):
    X = make_rows(3 * n_clusters, n_columns)

    assert_same_fit(
        fastkm.kmeans(X, n_clusters, random_state=0),
        fastkm.kmeans(X, n_clusters, init=init, random_state=0),
    )


def test_explicit_kmeans_plusplus_starts_from_its_centers():
    X = make_rows()
    centers, _ = fastkm.kmeans_plusplus(X, 600, random_state=0)

    assert_same_fit(
        fastkm.kmeans(X, 600, init="k-means++", refine=False, random_state=0),
        fastkm.kmeans(X, 600, init=centers),
    )


def test_three_levels_give_a_nearly_optimal_quantizer():
    X = np.random.default_rng(0).random((170_000, 2), np.float32)

    result = fastkm.kmeans(X, 17_000, **HIERARCHICAL)

    assert result.stop_reason == "hierarchy_complete"
    assert len(np.unique(result.centers, axis=0)) == 17_000
    assert result.inertia / len(X) < 1 / 6 / 17_000  # The cost of a square grid.


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("convert", [np.asarray, csr_array])
def test_hierarchy_is_close_to_lloyd(metric, convert):
    X = convert(make_rows(4000, 4))

    result = fastkm.kmeans(X, 200, metric=metric, **HIERARCHICAL)

    assert_array_equal(result.labels, result.predict(X))
    assert result.inertia < 1.2 * fastkm.kmeans(X, 200, metric=metric, random_state=0).inertia
    if metric == "cosine":
        assert_allclose(np.linalg.norm(result.centers, axis=1), 1)


def test_outliers_do_not_take_the_centers_of_other_cells():
    X = make_rows(60_000, 3)
    outliers = 1e9 * make_rows(12, 3)

    result = fastkm.kmeans(np.vstack([X, outliers]), 412, **HIERARCHICAL)

    assert result.inertia < 1.25 * fastkm.kmeans(X, 400, **HIERARCHICAL).inertia


@pytest.mark.parametrize("call", ["hierarchical", "hierarchical start"])
def test_every_distinct_row_gets_a_center(call):
    distinct = make_rows(300, 3)
    X = np.repeat(distinct, np.r_[20_000, 1 + np.arange(299) % 40], axis=0)

    assert fastkm.kmeans(X, 300, **CALLS[call]).inertia == 0
    with pytest.warns(fastkm.FewDistinctRowsWarning):
        assert fastkm.kmeans(X, 400, **CALLS[call]).inertia == 0


@each_call
def test_rows_of_weight_zero_have_no_effect(options):
    X, weights = make_rows(), np.arange(2000) % 3
    X[weights == 0] *= 1e6

    result = fastkm.kmeans(X, 150, sample_weight=weights, **options)

    expected = fastkm.kmeans(X[weights > 0], 150, sample_weight=weights[weights > 0], **options)
    assert_array_equal(result.centers, expected.centers)
    assert_array_equal(result.labels, oracles.find_nearest_centers(X, result.centers))
    assert result.inertia == expected.inertia


@each_call
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_compute_labels_false_returns_the_same_centers(options, metric):
    X = make_rows(dtype=np.float32)
    expected = fastkm.kmeans(X, 150, metric=metric, **options)

    result = fastkm.kmeans(X, 150, metric=metric, compute_labels=False, **options)

    assert_array_equal(result.centers, expected.centers, strict=True)
    assert_array_equal(result.predict(X), expected.labels)
    assert (result.labels, result.sizes, result.inertia, result.total_ss) == (None,) * 4
    assert "150 centers" in repr(result)


def test_omitted_labels_are_rejected_by_name():
    X = make_rows()
    result = fastkm.kmeans(X, 3, compute_labels=False, **HIERARCHICAL)

    with pytest.raises(ValueError, match=r"labels is None.*compute_labels=False"):
        fastkm.profile(X, result.labels)


def test_estimator_without_labels_still_predicts():
    X, model = make_rows(), fastkm.KMeans(150, compute_labels=False, **HIERARCHICAL)

    labels = model.fit_predict(X)

    assert model.labels_ is None
    assert_array_equal(labels, oracles.find_nearest_centers(X, model.cluster_centers_))


@pytest.mark.parametrize("convert", [np.asarray, csr_array])
def test_sample_has_one_row_from_each_range(convert):
    X = np.arange(1.0, 1001)[:, None]

    first, second = (
        fastkm.kmeans(convert(X), 10, max_samples_per_cluster=1, random_state=seed)
        for seed in (0, 1)
    )

    assert_array_equal(np.sort(first.centers.ravel() - 1) // 100, np.arange(10))
    assert {*first.centers.ravel()} != {*second.centers.ravel()}
    assert first.sizes.sum() == 1000


def test_sample_that_covers_all_rows_changes_nothing():
    X = make_rows()

    assert_same_fit(
        fastkm.kmeans(X, 8, max_samples_per_cluster=250, random_state=0),
        fastkm.kmeans(X, 8, random_state=0),
    )


@each_call
def test_invalid_value_is_located_in_all_rows(options):
    X = make_rows()
    X[1234, 2] = np.nan

    with pytest.raises(ValueError, match="row 1234, column 2"):
        fastkm.kmeans(X, 150, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_samples_per_cluster": 0}, "max_samples_per_cluster"),
        ({"max_samples_per_cluster": 2.5}, "max_samples_per_cluster"),
        ({"max_samples_per_cluster": 9, "checkpoint": "a.npz"}, "omit checkpoint"),
        (HIERARCHICAL | {"checkpoint": "a.npz"}, "omit checkpoint"),
        (HIERARCHICAL | {"init": [[0], [1]]}, "does not take initial centers"),
        (HIERARCHICAL | {"n_init": 3}, "n_init must be 1, got 3"),
        (HIERARCHICAL | {"metric": "manhattan"}, "requires metric 'euclidean' or 'cosine'"),
    ],
)
def test_unsupported_options_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fastkm.kmeans([[0], [1], [2]], 2, **options)


def test_hierarchical_start_stops_when_the_next_update_gains_less_than_tol():
    X = make_rows(20_000, 3)

    result = fastkm.kmeans(X, 512, tol=1e-3, random_state=0)

    means = np.array([X[result.labels == cluster].mean(axis=0) for cluster in range(512)])
    assert result.stop_reason == "tolerance"
    assert 0 < 1 - ((X - means[result.labels]) ** 2).sum() / result.inertia < 1e-3
    oracles.assert_consistent(X, result)
    assert fastkm.kmeans(X, 512, tol=0, random_state=0).stop_reason == "labels_stable"
