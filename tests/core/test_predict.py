"""predict, transform and score, compared with the oracle."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_array_equal
from samples import KINDS, SHAPES, make_random_case

import fastkm


def make_model(centers):
    model = fastkm.KMeans(len(centers))
    model.cluster_centers_ = np.asarray(centers)
    model.n_features_in_ = model.cluster_centers_.shape[1]
    return model


@pytest.mark.parametrize("seed", range(len(SHAPES)))
@pytest.mark.parametrize("kind", KINDS)
def test_predict_transform_and_score_match_oracle(kind, seed, each_plan):
    X, k, weights = make_random_case(kind, seed)
    centers = (X[:k].astype(np.float64) + X[-k:]) / 2
    squared_distances = oracles.compute_squared_distances(X, centers)
    inertia = (squared_distances.min(axis=1) * (1 if weights is None else weights)).sum()
    model = make_model(centers)

    for _ in each_plan:
        assert_array_equal(model.predict(X), squared_distances.argmin(axis=1))
        assert_array_equal(model.predict(X[:3]), squared_distances[:3].argmin(axis=1))
        assert_array_equal(model.transform(X), np.sqrt(squared_distances))
        assert model.score(X, sample_weight=weights) == pytest.approx(-inertia, rel=1e-12, abs=0)


@pytest.mark.parametrize("n_columns", [1, 100])
@pytest.mark.parametrize("n_rows", [1, 50])
def test_predict_breaks_ties_by_lowest_index(n_columns, n_rows, each_plan):
    centers = np.full((40, n_columns), 9.0)
    centers[3], centers[17] = 1, -1  # Center 17 is in a lower vector lane than center 3.

    for _ in each_plan:
        assert_array_equal(make_model(centers).predict(np.zeros((n_rows, n_columns))), 3)


@pytest.mark.parametrize("n_columns", [2, 19, 200])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_predict_is_exact_near_cluster_boundaries(n_columns, dtype, each_plan):
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(40, n_columns)) + 5
    a, b = centers[rng.integers(40, size=(2, 1500))]
    signs = rng.choice([-1, 1], size=(1500, 1))
    perturbation = signs * 10.0 ** rng.uniform(-16, -3, size=(1500, 1))
    X = ((a + b) / 2 + perturbation * (a - b)).astype(dtype)
    expected = oracles.find_nearest_centers(X, centers)

    for _ in each_plan:
        assert_array_equal(make_model(centers).predict(X), expected)


@pytest.mark.parametrize("n_columns", [3, 90])
@pytest.mark.parametrize(
    ("row_scale", "center_scale", "dtype"),
    [
        (1e12, 1, "f8"),
        (1e130, 1, "f8"),
        (1e-200, 1e-200, "f8"),
        (1e37, 1e-30, "f4"),
        (1, 1e100, "f4"),
    ],
)
def test_predict_handles_different_row_and_center_scales(
    n_columns, row_scale, center_scale, dtype, each_plan
):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(100, n_columns)) * row_scale).astype(dtype)
    centers = rng.normal(size=(37, n_columns)) * center_scale

    for _ in each_plan:
        assert_array_equal(make_model(centers).predict(X), oracles.find_nearest_centers(X, centers))


@pytest.mark.parametrize("fit_dtype", ["f4", "f8", "i4"])
@pytest.mark.parametrize("new_dtype", ["f2", "f4", "f8", "i8", "u1"])
def test_predict_accepts_dtype_other_than_fitted(fit_dtype, new_dtype):
    X = np.random.default_rng(0).integers(100, size=(200, 3))
    model = fastkm.KMeans(4, random_state=0).fit(X.astype(fit_dtype))

    assert_array_equal(model.predict(X.astype(new_dtype)), model.labels_)
    assert model.score(X.astype(new_dtype)) == -model.inertia_
    assert_array_equal(model.transform(X.astype(new_dtype)).argmin(axis=1), model.labels_)


@pytest.mark.parametrize(("n_columns", "k"), [(2, 8), (37, 70), (261, 19)])
@pytest.mark.parametrize("kind", KINDS)
def test_float32_transform_rounds_the_reference_distance(kind, n_columns, k, each_isa):
    X = KINDS[kind](np.random.default_rng(k), 131, n_columns).astype("f4")
    expected = np.sqrt(oracles.compute_squared_distances(X, X[:k])).astype("f4")
    model = make_model(X[:k])

    for _ in each_isa:
        assert_array_equal(model.transform(X), expected, strict=True)


@pytest.mark.parametrize("kind", ["blobs", "offset", "mixed scales"])
def test_transform_equals_the_reference_distance(kind, each_isa):
    for n_columns, k in [(1, 5), (3, 8), (9, 70), (16, 9), (17, 6), (45, 24)]:
        X = KINDS[kind](np.random.default_rng(k), 131, n_columns)
        expected = np.sqrt(oracles.compute_squared_distances(X, X[:k]))

        for _ in each_isa:
            assert_array_equal(make_model(X[:k]).transform(X), expected)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_transform_is_independent_of_batch_size(metric, dtype, each_isa):
    X = np.random.default_rng(0).normal(size=(700, 150)).astype(dtype)
    model = fastkm.KMeans(90, init=X[:90], metric=metric, max_iter=1).fit(X[:100])
    expected = np.vstack([model.transform(rows) for rows in np.split(X, 20)])

    for _ in each_isa:
        assert_array_equal(model.transform(np.asfortranarray(X)), expected)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_float32_transform_rejects_invalid_values(value):
    X = np.random.default_rng(0).normal(size=(100, 5)).astype("f4")
    model = make_model(X[:9].copy())
    X[70, 4] = value

    with pytest.raises(ValueError, match="row 70"):
        model.transform(X)
