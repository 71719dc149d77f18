"""The search among many centers, compared with a brute-force oracle."""

from contextlib import closing
from itertools import product

import numpy as np
import oracles
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from samples import KINDS

import fastkm
from fastkm import _core
from fastkm._data.conversion import as_table
from fastkm._predict import compute_distances, predict_labels
from fastkm._runtime.config import make_resources, override_plan
from fastkm._utils.validation import check_distance

SCAN, TREE = _core.BoundStrategy.scan, _core.BoundStrategy.tree


@pytest.fixture
def each_search(each_isa):
    """Like `each_plan`, with every precision of the strategies that search."""
    precisions = [_core.Precision(value) for value in range(4)]

    def activate_plans():
        for _ in each_isa:
            for pair in product([SCAN, TREE], precisions):
                with override_plan(_core.PlanOverride(*pair)):
                    yield

    with closing(activate_plans()) as plans:
        yield plans


def fit_centers(X, centers, **options):
    return fastkm.kmeans(X, len(centers), init=centers, n_init=1, tol=0, max_iter=6, **options)


def fit_with_yinyang(X, centers, **options):
    with override_plan(_core.PlanOverride(_core.BoundStrategy.yinyang, _core.Precision.int16)):
        return fit_centers(X, centers, **options)


def assert_fits_equal(actual, expected):
    assert_array_equal(actual.labels, expected.labels)
    assert_array_equal(actual.centers, expected.centers)


def find_nearest(X, centers, n_nearest, metric="euclidean"):
    table = as_table(X)
    resources = make_resources(table.nbytes, None)
    return _core.find_nearest_centers(
        table.matrix, check_distance(metric), centers, n_nearest, resources
    )


def assert_nearest_equal(actual, distances, keys):
    """Assert that `actual` has the first columns of `distances`, in the order of `keys`."""
    indices = np.argsort(keys, axis=1, kind="stable")[:, : actual[1].shape[1]]
    assert_array_equal(actual[1], indices)
    assert_array_equal(actual[0], np.take_along_axis(distances, indices, axis=1))


@pytest.mark.parametrize(("n_columns", "dtype"), [(3, "f8"), (21, "f4")])
@pytest.mark.parametrize("kind", KINDS)
def test_find_nearest_centers_matches_oracle(kind, n_columns, dtype, each_search):
    values = KINDS[kind](np.random.default_rng(n_columns), 1130, n_columns).astype(dtype)
    X, centers = values[:21], values[17:]  # The tree has two levels.
    costs = oracles.compute_squared_distances(X, centers)

    for _ in each_search:
        assert_array_equal(predict_labels(as_table(X), centers, None), costs.argmin(axis=1))
        for n_nearest in [7, 150]:
            assert_nearest_equal(find_nearest(X, centers, n_nearest), np.sqrt(costs), costs)


@pytest.mark.parametrize("n_nearest", [1, 16, 17, 300, 600])
@pytest.mark.parametrize(
    ("metric", "convert"),
    [
        ("euclidean", np.asarray),
        ("cosine", np.asarray),
        ("manhattan", np.asarray),
        ("euclidean", scipy.sparse.csr_array),
        ("cosine", scipy.sparse.csr_array),
    ],
)
def test_find_nearest_centers_agrees_with_transform_and_predict(metric, convert, n_nearest):
    rng = np.random.default_rng(0)
    X = convert(rng.normal(size=(70, 30)) * (rng.random((70, 30)) < 0.5))
    centers = np.tile(rng.normal(size=(300, 30)), (2, 1))
    centers /= np.linalg.norm(centers, axis=1, keepdims=True)
    distances = compute_distances(as_table(X), centers, None, metric)

    actual = find_nearest(X, centers, n_nearest, metric)

    assert_nearest_equal(actual, distances, distances)
    assert_array_equal(actual[1][:, 0], predict_labels(as_table(X), centers, None, metric))


def test_find_nearest_centers_orders_distances_whose_squares_underflow(each_search):
    centers = np.r_[np.arange(1.0, 40), 3e-200, 1e-200, 2e-200][:, None]

    for _ in each_search:
        distances, indices = find_nearest(np.zeros((9, 1)), centers, 4)
        assert_array_equal(indices, [[40, 41, 39, 0]] * 9)
        assert_array_equal(distances, [[1e-200, 2e-200, 3e-200, 1]] * 9)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e141])
@pytest.mark.parametrize("n_rows", [2, 40])
def test_find_nearest_centers_rejects_invalid_values(value, n_rows, each_search):
    rng = np.random.default_rng(0)
    X, centers = rng.normal(size=(n_rows, 20)), rng.normal(size=(600, 20))
    X[-1, 5] = value

    for _ in each_search:
        with pytest.raises(ValueError, match="not finite"):
            find_nearest(X, centers, 3)
        with pytest.raises(ValueError, match=r"NaN|inf|1e\+?14"):
            predict_labels(as_table(X), centers, None)


@pytest.mark.parametrize("n_nearest", [0, 4])
def test_find_nearest_centers_rejects_count_out_of_range(n_nearest):
    with pytest.raises(ValueError, match=f"n_centers={n_nearest} must be between 1 and .* 3"):
        find_nearest(np.eye(3), np.eye(3), n_nearest)


@pytest.mark.parametrize(("n_columns", "rank"), [(2, 2), (40, 3), (40, 40)])
@pytest.mark.parametrize("separation", [0, 1e5])
def test_predict_is_exact_after_automatic_plan_changes(n_columns, rank, separation):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(60_000, rank)) @ rng.normal(size=(rank, n_columns))
    values += separation * rng.choice([-1, 1], size=(len(values), 1))
    X, centers = values[1100:], values[:1100]

    labels = predict_labels(as_table(X), centers, None)

    assert_array_equal(labels[::500], oracles.find_nearest_centers(X[::500], centers))


def test_tree_of_three_levels_matches_oracle():
    rng = np.random.default_rng(0)
    X, centers = rng.integers(99, size=(40, 2)) / 2, rng.integers(50, size=(17_000, 2)) / 1
    costs = oracles.compute_squared_distances(X, centers)

    with override_plan(_core.PlanOverride(TREE, _core.Precision.float32_dot)):
        assert_nearest_equal(find_nearest(X, centers, 9), np.sqrt(costs), costs)


@pytest.mark.filterwarnings("ignore::fastkm.FewDistinctRowsWarning")
@pytest.mark.parametrize(("strategy", "n_columns"), [(SCAN, 20), (TREE, 3), (TREE, 20)])
@pytest.mark.parametrize("kind", KINDS)
def test_lloyd_with_search_matches_yinyang(kind, strategy, n_columns):
    X = KINDS[kind](np.random.default_rng(0), 1500, n_columns)
    centers = X[np.arange(300) % 290]  # The duplicates are relocated.

    with override_plan(_core.PlanOverride(strategy, _core.Precision.int16)):
        actual = fit_centers(X, centers)

    assert_fits_equal(actual, fit_with_yinyang(X, centers))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_lloyd_with_automatic_search_matches_yinyang(metric):
    X = np.random.default_rng(0).standard_normal((4600, 80), np.float32).cumsum(axis=1)

    actual = fit_centers(X, X[:4200], metric=metric)

    assert_fits_equal(actual, fit_with_yinyang(X, X[:4200], metric=metric))


@pytest.mark.parametrize("strategy", [SCAN, TREE])
def test_streamed_lloyd_with_search_matches_yinyang(strategy, tmp_path):
    X = np.random.default_rng(0).normal(size=(3000, 4))
    centers = X[np.arange(300) % 290]
    for index, shard in enumerate(np.split(X, [1100, 1101])):
        np.save(tmp_path / f"{index}.npy", shard)

    with override_plan(_core.PlanOverride(strategy, _core.Precision.float32_dot)):
        actual = fit_centers(fastkm.scan(tmp_path), centers)

    assert_fits_equal(actual, fit_with_yinyang(X, centers))
