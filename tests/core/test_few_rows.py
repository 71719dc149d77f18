"""The search for a few dense rows, which reads the centers in place, compared with the oracle."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oracles
import pytest
from numpy.testing import assert_array_equal

import fastkm
from fastkm import _core
from fastkm._runtime.config import override_plan


def assert_matches_oracle(X, centers, n_centers, each_isa):
    costs = oracles.compute_squared_distances(X, centers)
    expected = np.argsort(costs, axis=1, kind="stable")[:, :n_centers]
    model = fastkm.Model(centers)
    for _ in each_isa:
        distances, indices = model.find_nearest_centers(X, n_centers)
        assert_array_equal(model.predict(X), expected[:, 0])
        assert_array_equal(indices, expected)
        assert_array_equal(distances, np.sqrt(np.take_along_axis(costs, expected, axis=1)))


@pytest.mark.parametrize("row_dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("center_dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("n_rows", "k", "n_columns"),
    [(1, 1, 1), (1, 7, 3), (2, 16, 8), (3, 65, 17), (9, 130, 33), (41, 150, 100), (1, 900, 770)],
)
def test_few_rows_match_oracle_near_cluster_boundaries(
    n_rows, k, n_columns, center_dtype, row_dtype, each_isa
):
    rng = np.random.default_rng(0)
    centers = (rng.normal(size=(k, n_columns)) + 5).astype(center_dtype)
    a, b = centers[rng.integers(k, size=(2, n_rows))].astype(np.float64)
    perturbation = rng.choice([-1, 1], (n_rows, 1)) * 10.0 ** rng.uniform(-16, -5, (n_rows, 1))
    X = ((a + b) / 2 + perturbation * (a - b)).astype(row_dtype)

    assert_matches_oracle(X, centers, min(k, 3), each_isa)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("scale", [1e-30, 1e-22, 1e-18, 1, 1e18, 1e30])
@pytest.mark.parametrize("k", [40, 200])  # 200 candidates are too many to rank in place.
def test_few_rows_match_oracle_when_only_rounding_separates_centers(k, scale, dtype, each_isa):
    rng = np.random.default_rng(0)
    center = rng.normal(size=50) * scale
    centers = np.array([rng.permutation(center) for _ in range(k)], dtype)
    X = np.outer(rng.normal(size=5) * scale, np.ones(50)).astype(dtype)

    assert_matches_oracle(X, centers, 2, each_isa)


@pytest.mark.parametrize("view", [np.s_[::-1], np.s_[::2, :20], np.s_[:, ::2]])
def test_few_rows_accept_strided_centers(view, each_isa):
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(70, 40))[view]

    assert_matches_oracle(rng.normal(size=(5, centers.shape[1])), centers, 4, each_isa)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_few_rows_match_quantized_search(metric):
    rng = np.random.default_rng(0)
    X, centers = rng.normal(size=(2, 90, 30)).astype(np.float32)
    model = fastkm.Model(centers, distance=metric)
    with override_plan(_core.PlanOverride(_core.BoundStrategy.scan, _core.Precision.int16)):
        expected = model.find_nearest_centers(X[:11], 5)

    assert_array_equal(model.find_nearest_centers(X[:11], 5), expected)
    assert_array_equal(model.predict(X[:11]), expected[1][:, 0])


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200])
@pytest.mark.parametrize("row", [0, 2])
def test_few_rows_report_invalid_value(row, value, each_isa):
    X, model = np.ones((3, 9)), fastkm.Model(np.eye(9, dtype=np.float32))
    X[row, 8] = value

    for _ in each_isa:
        for method in (model.predict, model.find_nearest_centers):
            with pytest.raises(ValueError, match=f"at row {row}, column 8"):
                method(X)


def test_predict_rejects_center_with_nan():
    centers = np.eye(70)
    centers[69, 3] = np.nan

    with pytest.raises(ValueError, match="not finite"):
        fastkm.Model(centers).predict(np.ones((10, 70)))


def test_predict_uses_edited_centers_and_stores_no_state():
    model = fastkm.KMeans(2, init=[[0], [10]], n_init=1).fit([[0.0], [10.0]])
    pickled, row = pickle.dumps(model), np.array([[4.0]])

    assert model.predict(row) == 0
    assert pickle.dumps(model) == pickled
    model.cluster_centers_.ravel()[1] = 5
    assert model.predict(row) == 1
    model.cluster_centers_ = np.array([[4.0], [5.0]])
    assert model.predict(row) == 0


def test_predict_is_thread_safe():
    centers = np.random.default_rng(0).normal(size=(300, 64))
    with ThreadPoolExecutor(4) as pool:
        labels = list(pool.map(fastkm.Model(centers).predict, centers[:, np.newaxis]))

    assert_array_equal(np.concatenate(labels), np.arange(300))


@pytest.mark.parametrize("n_rows", [1, 20, 300])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("method", ["predict", "find_nearest_centers"])
def test_center_that_is_not_finite_is_rejected_for_any_row_count(method, value, n_rows):
    model = fastkm.KMeans(3, random_state=0).fit(np.arange(20.0).reshape(10, 2))
    model.cluster_centers_[1, 0] = value

    with pytest.raises(ValueError, match="a center has a value that is not finite"):
        getattr(model, method)(np.ones((n_rows, 2)))
