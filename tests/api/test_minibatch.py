"""MiniBatchKMeans."""

import pickle

import numpy as np
import oracles
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from samples import make_clusters

import fastkm

X, TRUE_LABELS = make_clusters(8 * np.eye(6, 20), 2000, 1)


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_partial_fit_keeps_centers_at_running_means(convert, each_isa):
    rng = np.random.default_rng(0)
    batches = [(X[rng.integers(len(X), size=300)], rng.random(300)) for _ in range(4)]
    centers, sums, cumulative_weights = X[:5].copy(), np.zeros((5, 20)), np.zeros(5)
    for rows, weights in batches:
        labels = oracles.find_nearest_centers(rows, centers)
        np.add.at(sums, labels, weights[:, np.newaxis] * rows)
        np.add.at(cumulative_weights, labels, weights)
        has_rows = cumulative_weights > 0
        centers[has_rows] = sums[has_rows] / cumulative_weights[has_rows, np.newaxis]

    for _ in each_isa:
        model = fastkm.MiniBatchKMeans(5, init=X[:5], reassignment_ratio=0)
        for rows, weights in batches:
            model = pickle.loads(pickle.dumps(model)).partial_fit(
                convert(rows), sample_weight=weights
            )
        assert_allclose(model.cluster_centers_, centers, atol=1e-12)
        assert_array_equal(model.labels_, oracles.find_nearest_centers(rows, centers))
        assert model.n_steps_ == 4


@pytest.mark.parametrize(("dtype", "offset"), [("f8", 0), ("f4", 1e4), ("f8", 1.7e12)])
def test_fit_recovers_clusters_independently_of_isa_and_threads(dtype, offset, each_isa):
    data = (X + offset).astype(dtype)

    first, *others = [
        fastkm.MiniBatchKMeans(6, n_init=3, random_state=0, n_threads=n).fit(data)
        for n, _ in enumerate(each_isa, 1)
    ]

    oracles.assert_same_partition(first.labels_, TRUE_LABELS)
    assert first.inertia_ == -first.score(data) < 1.01 * fastkm.kmeans(data, 6, n_init=5).inertia
    assert first.cluster_centers_.dtype == dtype
    for other in others:
        assert_array_equal(other.cluster_centers_, first.cluster_centers_)


def test_fit_applies_each_stopping_criterion():
    def count_steps(**options):
        return fastkm.MiniBatchKMeans(6, batch_size=1000, random_state=0, **options).fit(X).n_steps_

    assert count_steps(max_iter=3, max_no_improvement=None) == 36
    assert count_steps() < 200
    assert count_steps(tol=0.01, max_no_improvement=None) < 20


def test_fit_reassigns_empty_center_and_never_samples_zero_weight_rows():
    initial_centers = np.vstack([X[::2000][:5], np.full(20, 1e6)])
    data, weights = np.vstack([X, initial_centers[-1]]), np.r_[np.ones(len(X)), 0]

    model = fastkm.MiniBatchKMeans(6, init=initial_centers, random_state=0).fit(
        data, sample_weight=weights
    )

    assert np.abs(model.cluster_centers_).max() < 20


def test_fit_without_labels_estimates_inertia_and_rejects_nan():
    model = fastkm.MiniBatchKMeans(6, n_init=3, compute_labels=False, random_state=0).fit(X)

    assert not hasattr(model, "labels_")
    assert model.inertia_ == pytest.approx(-model.score(X), rel=0.05)
    with pytest.raises(ValueError, match="row 12000, column 0"):
        model.fit(np.vstack([X, np.full(20, np.nan)]))


def test_rejected_batch_leaves_estimator_unchanged():
    model = fastkm.MiniBatchKMeans(6, random_state=0).partial_fit(X.astype("f4"))
    before = model.cluster_centers_.copy()

    with pytest.raises(ValueError, match="too large for float32"):
        model.partial_fit(X * 1e60)

    assert_array_equal(model.cluster_centers_, before)
    assert np.isfinite(model.partial_fit(X).cluster_centers_).all()


@pytest.mark.parametrize("weight", [1, 0.3])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_equal_weights_match_no_weights(method, weight):
    model, expected = (fastkm.MiniBatchKMeans(9, random_state=0) for _ in range(2))

    getattr(model, method)(X, sample_weight=np.full(len(X), weight))
    getattr(expected, method)(X)

    assert_array_equal(model.labels_, expected.labels_)
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, atol=1e-12)
    assert model.inertia_ == pytest.approx(weight * expected.inertia_)


def normalize_rows(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_cosine_centers_are_normalized_running_means_of_directions(convert):
    rng = np.random.default_rng(0)
    model = fastkm.MiniBatchKMeans(5, init=X[:5], reassignment_ratio=0, metric="cosine")
    centers, sums = normalize_rows(X[:5]), np.zeros((5, 20))

    for _ in range(4):
        rows, weights = X[rng.integers(len(X), size=300)], rng.random(300)
        directions = normalize_rows(rows)
        np.add.at(sums, (directions @ centers.T).argmax(1), weights[:, np.newaxis] * directions)
        centers = normalize_rows(sums)
        rows = convert(rows * rng.lognormal(0, 5, (300, 1)))
        model = pickle.loads(pickle.dumps(model)).partial_fit(rows, sample_weight=weights)

    distances = 1 - directions @ centers.T
    assert_allclose(model.cluster_centers_, centers, atol=1e-12)
    assert_array_equal(model.labels_, distances.argmin(1))
    assert_array_equal(model.predict(rows), model.labels_)
    assert_allclose(model.transform(rows), distances, atol=1e-12)
    assert model.inertia_ == pytest.approx(weights @ distances.min(1))
    assert model.score(rows) == pytest.approx(-distances.min(1).sum())


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_cosine_fit_ignores_row_lengths_and_survives_saving(convert, tmp_path):
    rows = X.astype(np.float32)
    scaled = convert(np.ldexp(rows, np.random.default_rng(0).integers(-20, 20, (len(X), 1))))
    options = {"metric": "cosine", "random_state": 0, "reassignment_ratio": 0.6, "tol": 1e-3}
    expected = fastkm.MiniBatchKMeans(9, **options, n_threads=1).fit(convert(rows))

    model = fastkm.MiniBatchKMeans(9, **options, n_threads=3).fit(scaled)
    fastkm.save(model, tmp_path / "model.json")

    assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
    assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1, rtol=1e-6)
    assert_array_equal(fastkm.load(tmp_path / "model.json").predict(scaled), model.labels_)


def test_cosine_center_stays_if_its_rows_cancel():
    model = fastkm.MiniBatchKMeans(1, init=[[0, 5]], metric="cosine")

    assert model.partial_fit([[1, 0], [-2, 0]]).cluster_centers_.tolist() == [[0, 1]]
    assert model.partial_fit([[-3, 0]]).cluster_centers_.tolist() == [[-1, 0]]


def test_cosine_fit_names_a_zero_row():
    rows = np.where(np.arange(len(X))[:, np.newaxis] == 7000, 0, X)

    with pytest.raises(ValueError, match="row 7000 of X is all zeros"):
        fastkm.MiniBatchKMeans(3, metric="cosine").fit(rows)


def test_unsupported_metric_is_rejected():
    with pytest.raises(ValueError, match="metric must be 'euclidean' or 'cosine', got 'manhattan'"):
        fastkm.MiniBatchKMeans(3, metric="manhattan").fit(X)


@pytest.mark.parametrize("weights", [None, np.arange(len(X)) % 3])
@pytest.mark.parametrize(("ratio", "max_no_improvement"), [(0, 10), (0.01, 3), (0.3, None)])
def test_fit_is_independent_of_steps_per_call(ratio, max_no_improvement, weights, monkeypatch):
    options = {"reassignment_ratio": ratio, "max_no_improvement": max_no_improvement}
    model = fastkm.MiniBatchKMeans(20, batch_size=77, max_iter=1, random_state=0, **options)
    model.fit(X, sample_weight=weights)
    centers, n_steps = model.cluster_centers_, model.n_steps_

    monkeypatch.setattr("fastkm._minibatch._MAX_ROWS_PER_CALL", 1)
    model.fit(X, sample_weight=weights)

    assert model.n_steps_ == n_steps
    assert_array_equal(model.cluster_centers_, centers)


@pytest.mark.parametrize("ratio", [0, 0.5])
def test_partial_fit_labels_the_batch_at_the_updated_centers(ratio, each_plan):
    rows, weights = X[::30].copy(), np.arange(400) % 4
    rows[0] *= 1e30  # Its weight is 0, so the filter's scale does not cover it.

    for _ in each_plan:
        model = fastkm.MiniBatchKMeans(37, init=X[7::330], reassignment_ratio=ratio, random_state=0)
        for _ in range(2):
            model.partial_fit(rows, sample_weight=weights)
            expected = oracles.find_nearest_centers(rows[1:], model.cluster_centers_)
            assert_array_equal(model.labels_[1:], expected)
        assert_array_equal(model.labels_, model.predict(rows))
        assert model.inertia_ == -model.score(rows, sample_weight=weights)
