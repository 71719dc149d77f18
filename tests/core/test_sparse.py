"""Sparse input, compared with the same values in a dense array."""

import numpy as np
import oracles
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from samples import make_clusters

import fastkm
from fastkm import _core


def make_mostly_zero_array(n=700, d=45, dtype="f8", seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.2)
    X[:, 0] = rng.normal(size=n)
    return X.astype(dtype)


def to_noncanonical_csr(X):
    """Return a CSR array that stores each value as two entries of half the value."""
    matrix = sp.csr_array(X)
    parts = (np.repeat(matrix.data / 2, 2), np.repeat(matrix.indices, 2), matrix.indptr * 2)
    return sp.csr_array(parts, shape=X.shape)


def to_csr_with_int64_indices(X):
    matrix = sp.csr_matrix(X)
    matrix.indices, matrix.indptr = matrix.indices.astype("i8"), matrix.indptr.astype("i8")
    return matrix


@pytest.mark.parametrize(
    "to_sparse",
    [sp.csr_array, sp.csc_matrix, sp.coo_array, to_noncanonical_csr, to_csr_with_int64_indices],
)
@pytest.mark.parametrize(("dtype", "k"), [("f4", 5), ("f8", 70)])
@pytest.mark.parametrize("weighted", [False, True])
def test_sparse_fit_matches_dense(to_sparse, dtype, k, weighted, each_isa):
    X = make_mostly_zero_array(dtype=dtype)
    weights = np.random.default_rng(0).integers(3, size=len(X)) * 0.3 if weighted else None
    dense = fastkm.KMeans(k, n_init=2, random_state=0).fit(X, sample_weight=weights)
    matrix = to_sparse(X)
    original_data = matrix.data.copy()

    for n_threads, _ in enumerate(each_isa, 1):
        model = fastkm.KMeans(k, n_init=2, random_state=0, n_threads=n_threads)
        model.fit(matrix, sample_weight=weights)
        assert_array_equal(model.cluster_centers_, dense.cluster_centers_, strict=True)
        assert_array_equal(model.labels_, dense.labels_)
        assert_array_equal(model.predict(matrix), dense.labels_)
        assert model.score(matrix, sample_weight=weights) == pytest.approx(-dense.inertia_, 1e-12)
    assert_allclose(model.transform(matrix), dense.transform(X), rtol=1e-6)
    assert_array_equal(matrix.data, original_data)


@pytest.mark.parametrize("options", [{"metric": "cosine"}, {"refine": True}, {"init": "random"}])
def test_sparse_fit_matches_dense_with_other_options(options):
    X = make_mostly_zero_array()

    dense, sparse = (
        fastkm.kmeans(rows, 9, n_init=1, random_state=0, **options) for rows in (X, sp.csr_array(X))
    )

    assert_array_equal(sparse.labels, dense.labels)
    assert (sparse.inertia, sparse.total_ss) == pytest.approx((dense.inertia, dense.total_ss))


@pytest.mark.parametrize(("offset", "scale"), [(1.7e12, 1), (0, 1e-200), (0, 1e100)])
def test_sparse_fit_is_accurate_at_any_offset_and_scale(offset, scale):
    X, true_labels = make_clusters(offset + np.array([[0], [2e3], [4e3]]), 200, 100)
    X = np.column_stack([X * scale, np.zeros((600, 5))])

    result = fastkm.kmeans(sp.csr_array(X), 3, random_state=0)

    oracles.assert_same_partition(result.labels, true_labels)
    oracles.assert_consistent(X, result)
    assert fastkm.silhouette_score(sp.csr_array(X), true_labels) == pytest.approx(
        fastkm.silhouette_score(X, true_labels)
    )


def test_sparse_fit_does_not_densify():
    n, d = 20_000, 500_000
    matrix = sp.csr_array((np.ones(n), np.arange(n) % 3 * (d // 3), np.arange(n + 1)), shape=(n, d))

    result = fastkm.kmeans(matrix, 3, random_state=0)

    assert (sorted(result.sizes), result.inertia) == ([6666, 6667, 6667], 0)


@pytest.mark.parametrize(
    "metric",
    [
        "euclidean",
        "sqeuclidean",
        "manhattan",
        "chebyshev",
        "minkowski",
        "canberra",
        "cosine",
        "jaccard",
    ],
)
def test_sparse_silhouettes_match_dense(metric):
    X, labels = make_mostly_zero_array(600), np.arange(600) % 4
    X[[3, 99]] = 0

    assert_allclose(
        *(
            fastkm.silhouette_samples(rows, labels, metric=metric, p=3)
            for rows in (to_noncanonical_csr(X), X)
        ),
        atol=1e-12,
    )


def test_kmeans_rejects_invalid_sparse_input():
    X = make_mostly_zero_array()
    X[5] = 0
    with pytest.raises(ValueError, match="row 5 of X is all zeros"):
        fastkm.kmeans(sp.csr_array(X), 2, metric="cosine")
    for options in ({"metric": "manhattan"}, {"algorithm": "hartigan"}):
        with pytest.raises(ValueError, match="for sparse input"):
            fastkm.kmeans(sp.csr_array(X), 2, **options)
    X[6, 7] = np.nan
    with pytest.raises(ValueError, match=r"NaN.*row 6, column 7"):
        fastkm.kmeans(sp.csc_array(X), 2)
    corrupt = sp.csr_array(make_mostly_zero_array())
    corrupt.indices[3] = 10**6
    with pytest.raises(ValueError, match="ind"):
        fastkm.kmeans(corrupt, 2)


def test_sparse_transform_is_independent_of_batch_size(each_isa):
    rows = sp.random(70, 300, 0.05, "csr", random_state=0)
    model = fastkm.KMeans(11, random_state=0).fit(rows)
    expected = np.vstack([model.transform(rows[i]) for i in range(70)])

    for _ in each_isa:
        assert_array_equal(model.transform(rows), expected)
    assert_allclose(expected, model.transform(rows.toarray()), rtol=1e-13)


def test_sparse_silhouettes_are_accurate_for_nearly_equal_rows():
    rng = np.random.default_rng(0)
    X = np.repeat(sp.random(4, 50, 0.3, random_state=0).toarray(), 40, axis=0)
    X += (rng.random(X.shape) < 0.1) * 1e-9
    labels = np.arange(160) // 20

    silhouettes = fastkm.silhouette_samples(sp.csr_matrix(X), labels)

    assert_allclose(silhouettes, fastkm.silhouette_samples(X, labels), atol=1e-12)


@pytest.mark.parametrize("p", [0.1, 30, 200, 5000])
@pytest.mark.parametrize("outlier", [1e3, 1e40])
def test_sparse_minkowski_does_not_overflow_or_underflow(p, outlier):
    X, labels = make_mostly_zero_array(100, 8), np.arange(100) % 3
    X[7, 2] = outlier

    sparse, dense = (
        fastkm.silhouette_samples(rows, labels, metric="minkowski", p=p)
        for rows in (sp.csr_array(X), X)
    )

    assert_allclose(sparse, dense, atol=1e-12)


@pytest.mark.parametrize("offset", [1e6, 1e12, 1e15, np.pi * 1e20, np.e * 1e130])
@pytest.mark.parametrize("n_threads", [1, 2])
def test_sparse_rows_with_offset_columns_match_dense(offset, n_threads):
    X = make_mostly_zero_array(3000)
    X[:, [3, 20]] = offset, -offset / 3e4
    matrix = sp.csr_array(X)
    dense = fastkm.KMeans(7, n_init=1, random_state=0).fit(X)

    model = fastkm.KMeans(7, n_init=1, random_state=0, n_threads=n_threads).fit(matrix)

    assert_array_equal(model.labels_, dense.labels_)
    assert_array_equal(model.predict(matrix), dense.labels_)
    assert (model.inertia_, -model.score(matrix)) == pytest.approx([dense.inertia_] * 2, 1e-13)
    for n_rows in (3, 100):
        assert_allclose(model.transform(matrix[:n_rows]), dense.transform(X[:n_rows]), rtol=1e-13)


def test_sparse_predict_separates_centers_that_differ_in_an_unstored_column():
    X = np.array([[1e15, 0, 0], [1e15, 1, 0]])

    assert_array_equal(fastkm.Model(X[::-1]).predict(sp.csr_array(X)), [1, 0])


@pytest.mark.parametrize("offset", [1e9, 1e15, np.pi * 1e20])
def test_sparse_minibatch_with_offset_column_matches_dense(offset):
    X = make_mostly_zero_array()
    X[:, 3] = offset

    sparse, dense = (
        fastkm.MiniBatchKMeans(6, batch_size=100, random_state=0).fit(rows)
        for rows in (sp.csr_array(X), X)
    )

    assert_array_equal(sparse.labels_, dense.labels_)
    assert sparse.inertia_ == pytest.approx(dense.inertia_)


@pytest.mark.parametrize("n_offset_columns", [0, 1, 3, 20])
@pytest.mark.parametrize("k", [2, 21, 75])
def test_sparse_lloyd_matches_dense_with_partly_stored_offset_columns(
    n_offset_columns, k, each_isa
):
    rng = np.random.default_rng(k)
    X = make_mostly_zero_array(1200, seed=k)
    X[:, 5 : 5 + n_offset_columns] = rng.integers(2000, 2003, (len(X), n_offset_columns))
    X[100::50, 5] = 0
    initial_centers = X[:k].copy()
    initial_centers[-1] += 1e5  # This cluster is relocated, which changes the cost scale.
    dense = fastkm.KMeans(k, init=initial_centers, tol=0).fit(X)

    for _ in each_isa:
        model = fastkm.KMeans(k, init=initial_centers, tol=0).fit(sp.csr_array(X))
        assert model.n_iter_ == dense.n_iter_
        assert_array_equal(model.labels_, dense.labels_)
        assert_array_equal(model.cluster_centers_, dense.cluster_centers_)


@pytest.mark.parametrize("n_rows", [1, 40, 400])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_sparse_predict_of_few_wide_rows_matches_dense(n_rows, dtype, each_isa):
    rows = sp.random(n_rows, 2000, 0.003, "csr", random_state=0)
    model = fastkm.KMeans(9, random_state=0).fit(
        np.random.default_rng(0).normal(size=(9, 2000)).astype(dtype) / 50
    )

    for _ in each_isa:
        assert_array_equal(model.predict(rows), model.predict(rows.toarray()))
        assert_allclose(model.transform(rows), model.transform(rows.toarray()), rtol=1e-13)


@pytest.mark.parametrize("offset", [0, 1e8])
def test_sparse_predict_of_one_row_resolves_ties_and_cancellation(offset):
    centers = np.zeros((4, 100))
    centers[:, 7] = offset + np.array([0.3, -0.25, 0.25, 0.26])
    row = np.zeros((1, 100))
    row[0, 7] = offset

    assert_array_equal(fastkm.Model(centers).predict(sp.csr_array(row)), [1])


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e141])
@pytest.mark.parametrize("method", ["predict", "transform"])
def test_sparse_predict_and_transform_reject_invalid_values(value, method, each_isa):
    X = make_mostly_zero_array()
    model = fastkm.KMeans(3, random_state=0).fit(X)
    X[600, 44] = value

    for _ in each_isa:
        with pytest.raises(ValueError, match="row 600, column 44"):
            getattr(model, method)(sp.csr_array(X))
        with pytest.raises(ValueError, match="row 0, column 44"):
            getattr(model, method)(sp.csr_array(X[600:601]))


@pytest.mark.parametrize("index_dtype", ["i4", "i8"])
@pytest.mark.parametrize(
    ("name", "position", "value"),
    [("indices", 0, -1), ("indices", 2, 3), ("indptr", 0, 1), ("indptr", 1, 7), ("indptr", 3, 10)],
)
def test_corrupt_csr_arrays_are_rejected(name, position, value, index_dtype):
    X = sp.csr_array(np.arange(1.0, 10).reshape(3, 3))
    X.indices, X.indptr = X.indices.astype(index_dtype), X.indptr.astype(index_dtype)
    getattr(X, name)[position] = value

    with pytest.raises(ValueError, match="ind"):
        fastkm.kmeans(X, 2)


@pytest.mark.parametrize("k", [5, 40])  # The threads copy few clusters' sums, and lock many.
def test_wide_sparse_fit_is_independent_of_thread_count(k):
    X = sp.random(3000, 8000, 0.003, "csr", random_state=np.random.default_rng(0))

    one, two = (fastkm.kmeans(X, k, init=X[:k].toarray(), max_iter=3, n_threads=n) for n in (1, 2))

    assert_array_equal(one.centers, two.centers)
    assert_array_equal(one.labels, two.labels)


@pytest.mark.parametrize("index_dtype", ["i4", "i8"])
def test_unsorted_and_duplicate_indices_are_detected_at_any_position(index_dtype):
    rng = np.random.default_rng(0)
    X = sp.csr_array((rng.random((1500, 12)) < rng.random((1500, 1)) - 0.1) * 1.0)
    row_of_element = np.repeat(np.arange(1500), np.diff(X.indptr))

    # The core tests 4,096 indices at a time.
    for position in [0, 1, *range(4085, 4105), X.nnz - 1]:
        for value in range(-1, 13):
            indices = X.indices.astype(index_dtype)
            indices[position] = value
            is_sorted = (np.diff(indices) > 0) | (np.diff(row_of_element) > 0)
            matrix = _core.CsrMatrix(X.data, indices, X.indptr.astype("i8"), 12)
            assert matrix.is_canonical() == (0 <= value < 12 and is_sorted.all())


def test_sparse_input_with_too_many_columns_is_rejected():
    with pytest.raises(ValueError, match=r"fewer than 2\^32 columns, got 4294967296"):
        fastkm.kmeans(sp.csr_array((3, 2**32)), 2)


@pytest.mark.parametrize("center_scale", [0, 1e-150, 1e-9, 1, 1e135])
@pytest.mark.parametrize("outlier", [1, 1e8, 1e139])
def test_sparse_predict_is_exact_at_any_ratio_of_rows_to_centers(center_scale, outlier):
    X = make_mostly_zero_array(300)
    model = fastkm.KMeans(6, init=X[:6], max_iter=1).fit(X)
    model.cluster_centers_ = X[:6] * center_scale
    X[-1] *= outlier
    matrix = sp.csr_array(X)

    labels, distances = model.predict(matrix), model.transform(matrix)

    assert_array_equal(distances[np.arange(300), labels], distances.min(axis=1))


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1.1e140])
@pytest.mark.parametrize("offset", [2000, 1e130, 1e140])
@pytest.mark.parametrize("k", [1, 3])
def test_sparse_predict_rejects_an_invalid_value_in_an_offset_column(value, offset, k):
    X = make_mostly_zero_array(300)
    X[:, 3] = offset
    model = fastkm.Model(X[:k].copy())
    X[290, 3] = value

    with pytest.raises(ValueError, match="row 290, column 3"):
        model.predict(sp.csr_array(X))
