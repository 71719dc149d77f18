"""Streamed fits that gather rows into memory: the hierarchy and the training sample."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from samples import assert_same_fit, split_randomly

import fastkm

HIERARCHICAL = {"algorithm": "hierarchical", "random_state": 0}

X = np.random.default_rng(0).normal(size=(40_000, 4)).astype(np.float32)


@pytest.fixture(autouse=True)
def _read_each_shard_separately(monkeypatch):
    monkeypatch.setattr("fastkm._io.shard_reader._MAX_SMALL_SHARD_ROWS", 0)


def scan_parts(rows, n_parts):
    return fastkm.scan([part for part in split_randomly(rows, n_parts, 0) if len(part)])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_hierarchy_does_not_depend_on_chunks_or_passes(metric, is_weighted, monkeypatch):
    rows, weights = X.copy(), np.arange(len(X)) % 3 if is_weighted else None
    rows[0] *= not is_weighted  # A zero row of weight zero is valid under the cosine metric.
    options = HIERARCHICAL | {"metric": metric, "sample_weight": weights}
    expected = fastkm.kmeans(fastkm.scan(rows), 130, **options)
    monkeypatch.setattr("fastkm._solvers.chunked.check_fit_memory", lambda *arguments: 0)
    monkeypatch.setattr("fastkm._solvers.chunked_hierarchy._MIN_CELL_VALUES", 0)

    result = fastkm.kmeans(scan_parts(rows, 7), 130, **options)

    assert_same_fit(result, expected)
    assert_array_equal(result.labels[1:], result.predict(rows[1:]))
    assert result.inertia == pytest.approx(fastkm.kmeans(rows, 130, **options).inertia, rel=0.05)


@pytest.mark.parametrize("n_clusters", [1, 20, 300])
def test_hierarchy_without_labels_has_the_same_centers(n_clusters):
    result = fastkm.kmeans(fastkm.scan(X), n_clusters, compute_labels=False, **HIERARCHICAL)

    assert result.labels is None
    assert result.centers.shape == (n_clusters, 4)
    expected = fastkm.kmeans(fastkm.scan(X), n_clusters, **HIERARCHICAL)
    assert_array_equal(result.centers, expected.centers, strict=True)


def test_hierarchy_gives_every_distinct_row_a_center():
    rows = np.repeat(X[:200], np.r_[30_000, 1 + np.arange(199) % 40], axis=0)

    assert fastkm.kmeans(scan_parts(rows, 5), 200, **HIERARCHICAL).inertia == 0
    with pytest.warns(fastkm.FewDistinctRowsWarning):
        assert fastkm.kmeans(scan_parts(rows, 5), 250, **HIERARCHICAL).inertia == 0


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("weights", [None, np.arange(len(X)) % 3], ids=["unweighted", "weighted"])
def test_sampled_fit_matches_in_memory_fit(metric, weights):
    options = {"max_samples_per_cluster": 50, "random_state": 0, "sample_weight": weights}

    result = fastkm.kmeans(scan_parts(X, 7), 12, metric=metric, **options)

    assert_same_fit(result, fastkm.kmeans(X, 12, metric=metric, **options))


def test_default_with_many_clusters_is_close_to_in_memory_fit():
    rows = np.random.default_rng(0).normal(size=(80_000, 32)).astype(np.float32)
    options = {"random_state": 0, "max_iter": 4}

    result = fastkm.kmeans(fastkm.scan(rows), 512, **options)

    assert result.inertia == pytest.approx(fastkm.kmeans(rows, 512, **options).inertia, rel=0.02)


@pytest.mark.parametrize("options", [HIERARCHICAL, {"max_samples_per_cluster": 256}])
def test_gathered_rows_must_fit_in_memory_limit(options):
    stream = fastkm.scan(np.broadcast_to(np.float32(0), (10**7, 512)), memory_limit="128MiB")

    with pytest.raises(ValueError, match="memory_limit"):
        fastkm.kmeans(stream, 20_000, compute_labels=False, **options)


@pytest.mark.parametrize("options", [HIERARCHICAL, {"max_samples_per_cluster": 5}])
def test_invalid_value_is_located_in_all_rows(options):
    rows = X.copy()
    rows[31_234, 2] = np.inf

    with pytest.raises(ValueError, match="row 31234, column 2"):
        fastkm.kmeans(fastkm.scan(rows), 200, compute_labels=False, **options)
