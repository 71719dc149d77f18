"""Worst cases for the 16-bit sums and the error bound of 8-bit codes, compared with the oracle."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_array_equal
from samples import KINDS

import fastkm
from fastkm import _core
from fastkm._runtime.config import override_plan

SEGMENT_COLUMNS = 128


@pytest.fixture
def each_int8_plan(each_isa):
    """Like `each_plan`, but only with int8."""

    class Plans:
        def __iter__(self):
            for _ in each_isa:
                for strategy in _core.BoundStrategy.__members__.values():
                    with override_plan(_core.PlanOverride(strategy, _core.Precision.int8)):
                        yield

    return Plans()


def fix_origin(rows):
    """Prepend zero rows, so that the filter's origin is 0 and it quantizes `rows` unshifted."""
    return np.vstack([np.zeros((2 * len(rows) + 9, rows.shape[1])), rows])


def make_extreme_rows(n_columns):
    """Return rows of both signs that maximize a product, a pair of products or a 16-bit sum."""
    columns = np.arange(n_columns)
    last_segment = columns[(n_columns - 1) // SEGMENT_COLUMNS * SEGMENT_COLUMNS :]
    low_half, high_half = columns[columns % 4 < 2], columns[columns % 4 >= 2]
    supports = [columns, last_segment, low_half, high_half, columns[::2], columns[-1:]]
    # The codes of this many equal values are rounded up by almost 0.5.
    supports += [half[:count] for half in (low_half, high_half) for count in (1, 2, 3, 57, 61, 64)]
    rows = [np.isin(columns, support) for support in supports] + [(-1.0) ** columns]
    return np.vstack([rows, np.negative(rows)])


def assert_search_matches_oracle(X, centers, plans):
    model = fastkm.KMeans(len(centers))
    model.cluster_centers_, model.n_features_in_ = centers, centers.shape[1]
    order = np.argsort(oracles.compute_squared_distances(X, centers), axis=1, kind="stable")
    for _ in plans:
        assert_array_equal(model.predict(X), order[:, 0])
        for n_centers in (1, 3):
            assert_array_equal(model.find_nearest_centers(X, n_centers)[1], order[:, :n_centers])


@pytest.mark.parametrize("n_columns", [1, 2, 3, 5, *range(120, 138), 255, 256, 257, 384, 1025])
def test_int8_sums_neither_saturate_nor_overflow(n_columns, each_int8_plan):
    rows = make_extreme_rows(n_columns)
    # A sum that is slightly too small makes the shorter copy of a center appear nearer.
    centers = fix_origin(np.vstack([rows, 0.8 * rows]))

    assert_search_matches_oracle(np.vstack([rows, 0.901 * rows]), centers, each_int8_plan)


@pytest.mark.parametrize("residual", [-0.49, 0.49])
@pytest.mark.parametrize("n_columns", [40, 300])
def test_int8_bound_covers_row_residual_parallel_to_center(n_columns, residual, each_int8_plan):
    # Column 0 sets the row's scale to 1. The other codes sum to each value up to ±n_columns.
    X = residual - np.sign(residual) * np.tri(n_columns)
    X[:, 0] = 127
    direction = np.r_[0, np.ones(n_columns - 1)]
    centers = fix_origin(np.outer([-0.3, -0.1, 0.1, 0.3], direction))

    assert_search_matches_oracle(X, centers, each_int8_plan)


@pytest.mark.parametrize("n_columns", [40, 300])
def test_int8_bound_covers_center_residual_parallel_to_row(n_columns, each_int8_plan):
    # Each center's codes are (127, 0, ..., 0), and the rows cross its boundary with the origin.
    centers = np.outer([-0.49, 0.49], np.ones(n_columns))
    centers[:, 0] = 127
    X = np.full((400, n_columns), 127.0)
    X[:, 0] = np.linspace(-100, 100, len(X))

    for center in centers:
        assert_search_matches_oracle(X, fix_origin(center[np.newaxis]), each_int8_plan)


@pytest.mark.filterwarnings("ignore::fastkm.FewDistinctRowsWarning")
@pytest.mark.parametrize("kind", [*KINDS, "extreme"])
def test_int8_fit_matches_oracle_across_segments(kind, each_int8_plan):
    n_columns, k = 2 * SEGMENT_COLUMNS + 3, 18
    if kind == "extreme":
        X = fix_origin(make_extreme_rows(n_columns))
    else:  # With this many rows, the filter's origin is a sample mean.
        X = KINDS[kind](np.random.default_rng(0), 640, n_columns).astype(np.float32)
    _, rows = fastkm.kmeans_plusplus(X, k, random_state=0, n_local_trials=4)
    expected = fastkm.kmeans(X, k, init=X[rows], max_iter=6, tol=0)

    assert_array_equal(expected.labels, oracles.find_nearest_centers(X, expected.centers))
    for _ in each_int8_plan:
        assert_array_equal(fastkm.kmeans_plusplus(X, k, random_state=0, n_local_trials=4)[1], rows)
        oracles.assert_same_bits(fastkm.kmeans(X, k, init=X[rows], max_iter=6, tol=0), expected)
