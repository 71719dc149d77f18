"""Input conversion: the result is bit-identical for every dtype, memory layout and container."""

from functools import cache

import numpy as np
import oracles
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import fastkm
from fastkm import _core
from fastkm._data.conversion import as_dense_table
from fastkm._data.table import DenseTable


def fit_kmeans(X, k=20):
    return fastkm.kmeans(X, k, n_init=1, max_iter=8, random_state=0)


def copy_unaligned(X):
    raw = np.empty(X.nbytes + 1, np.uint8)
    shifted = raw[1:].view(X.dtype).reshape(X.shape)
    shifted[:] = X
    return shifted


def copy_read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, axis=0), 2, axis=1)[::2, ::2],
    "padded rows": lambda X: np.hstack([X, X])[:, : X.shape[1]],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "rows reversed": lambda X: X[::-1].copy()[::-1],
    "byte-swapped": lambda X: X.astype(X.dtype.newbyteorder()),
    "unaligned": copy_unaligned,
    "read-only": copy_read_only,
    "pandas": pd.DataFrame,
    "pandas by column": lambda X: pd.concat([pd.Series(c.copy()) for c in X.T], axis=1),
    "polars": lambda X: pl.from_numpy(X, orient="row"),
}


def make_rows(dtype, n_columns):
    return (np.random.default_rng(0).normal(size=(1300, n_columns)) * 100).astype(dtype)


@cache
def fit_contiguous_rows(dtype, n_columns):
    return fit_kmeans(make_rows(dtype, n_columns))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
@pytest.mark.parametrize("n_columns", [1, 5, 128])
def test_result_is_independent_of_memory_layout(layout, dtype, n_columns, monkeypatch):
    X = make_rows(dtype, n_columns)
    converted = LAYOUTS[layout](X)

    result = fit_kmeans(converted)
    # This budget is too small for a packed copy of X.
    monkeypatch.setattr(_core, "compute_cache_bytes", lambda _: X.nbytes)

    oracles.assert_same_bits(result, fit_kmeans(converted))
    oracles.assert_same_bits(result, fit_contiguous_rows(dtype, n_columns))
    assert result.centers.dtype == (np.float32 if dtype == "f4" else np.float64)
    assert_array_equal(result.predict(converted), result.labels)
    assert_array_equal(converted, X)


def test_cosine_fit_does_not_normalize_packed_rows_twice(monkeypatch):
    X = np.random.default_rng(0).normal(size=(300, 7))
    options = {"metric": "cosine", "max_iter": 1, "random_state": 0}
    copied = fastkm.kmeans(X, 100, **options)

    monkeypatch.setattr(_core, "compute_cache_bytes", lambda _: 0)

    oracles.assert_same_bits(fastkm.kmeans(X, 100, **options), copied)


@pytest.mark.parametrize("dtype", [*np.typecodes["AllInteger"], "e", "g", "?"])
@pytest.mark.parametrize("n_columns", [6, 70])
def test_real_dtypes_match_float64(dtype, n_columns):
    rng = np.random.default_rng(0)
    if dtype in "eg?":
        values = np.array([0, 1, 6e4, -6e4, 0.1, 6e-8, -3e-6]).astype(dtype)
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = np.array([low, low + 3, high - 5, high], dtype)
    X = rng.choice(values, size=(400, n_columns))

    oracles.assert_same_bits(fit_kmeans(X), fit_kmeans(X.astype(np.float64)))


def test_float16_conversion_is_exact():
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    X = values[np.isfinite(values)][np.newaxis]

    assert_array_equal(fit_kmeans(X, 1).centers, X)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_mixed_dtype_frame_is_not_copied(frame):
    rng = np.random.default_rng(0)
    columns = {
        name: (rng.random(500) * 50).astype(dtype)
        for name, dtype in {"a": "f8", "b": "i8", "c": "f4", "d": "u1"}.items()
    }
    data = frame(columns)

    result = fit_kmeans(data)

    oracles.assert_same_bits(result, fit_kmeans(np.column_stack(list(columns.values()))))
    assert result.columns == ("a", "b", "c", "d")
    for block, name in zip(as_dense_table(data).column_blocks, columns, strict=True):
        assert np.shares_memory(block, data[name].to_numpy())


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.tolist(),
        lambda X: X.astype(object),
        np.ma.masked_array,
        lambda X: pd.DataFrame(X).astype("Int64"),
        lambda X: pd.DataFrame(X).astype("category"),
        lambda X: pl.from_numpy(X).cast(pl.Decimal(10, 2)),
    ],
)
def test_kmeans_accepts_other_numeric_containers(convert):
    X = np.random.default_rng(0).integers(50, size=(100, 3))

    oracles.assert_same_bits(fit_kmeans(convert(X)), fit_kmeans(X))


@pytest.mark.parametrize(
    ("value", "message", "dtype"),
    [
        (np.nan, "NaN", "f8"),
        (np.nan, "NaN", "f2"),
        (np.inf, "infinity", "f4"),
        (-np.inf, "infinity", "f8"),
        (1e150, r"1e\+150, too large", "f8"),
        (1e200, r"1e\+200, too large", "f8"),
    ],
)
@pytest.mark.parametrize(("n", "d", "k"), [(5, 3, 1), (3001, 3, 4), (3001, 99, 1), (3001, 99, 40)])
def test_entry_points_report_location_of_invalid_value(value, message, dtype, n, d, k, each_plan):
    X = np.random.default_rng(0).random((n, d)).astype(dtype)
    model = fastkm.KMeans(k, max_iter=1).fit(X)
    X[n - 1, d - 1] = value
    calls = [
        model.predict,
        model.transform,
        model.score,
        fastkm.standardize,
        lambda X: fastkm.kmeans(X, k),
        lambda X: fastkm.kmeans(X, k, sample_weight=np.arange(n) < n - 1),
        lambda X: fastkm.kmeans_plusplus(X, k),
    ]

    for _, plan in each_plan:
        for call in calls[: 1 if plan else None]:
            with pytest.raises(ValueError, match=rf"{message}.* row {n - 1}, column {d - 1}\b"):
                call(X)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.empty((0, 3)), "empty.*0 sample"),
        (np.empty((3, 0)), "empty.*0 feature"),
        (pd.DataFrame(), "empty"),
        ([1, 2, 3], r"2-D.*reshape\(-1, 1\)"),
        (np.zeros((2, 2, 2)), r"2-D.*\(2, 2, 2\)"),
        ([[1, 2], [3]], "equal length"),
        (pl.LazyFrame({"a": [1]}), r"not LazyFrame: call \.collect"),
        (np.ones((3, 2), complex), "Complex"),
        ([["a", "b"]], "must hold numbers"),
        ([[1, None]], "NaN.*row 0, column 1"),
        (np.ma.masked_equal([[1, 2], [3, 4]], 3), "NaN.*row 1, column 0"),
        (pd.DataFrame({"a": [1, 2], "b": [3, "n/a"]}), r"'n/a' at row 1, column 1 \('b'\)"),
        (pd.DataFrame({"a": pd.array([1, None], "Int64")}), r"NaN.*row 1, column 0 \('a'\)"),
        (pd.DataFrame({"a": pd.array([True, None], "boolean")}), "NaN.*row 1"),
        (pd.DataFrame({"day": pd.date_range("2020", periods=2)}), "'day'.*must hold numbers"),
        (pl.DataFrame({"a": [1, 2], "b": [None, 2]}), r"NaN.*row 0, column 1 \('b'\)"),
        (pl.DataFrame({"a": [1, 2], "city": ["Oslo", "Rome"]}), "'city'.*must hold numbers"),
        (pl.DataFrame({"a": [1, 2], "pair": np.ones((2, 2, 2))}), "'pair'.*one number"),
    ],
)
def test_kmeans_rejects_invalid_tables(X, message):
    with pytest.raises(ValueError, match=message):
        fastkm.kmeans(X, 1)


def test_standardize_rejects_sparse_input():
    with pytest.raises(TypeError, match="sparse"):
        fastkm.standardize(scipy.sparse.eye(3, format="csr"))


@pytest.mark.parametrize("nan_policy", ["raise", "omit"])
@pytest.mark.parametrize("value", [np.inf, -np.inf, 1e141, -1e141])
def test_check_values_locates_invalid_value_before_nan(value, nan_policy):
    blocks = [np.ones((3, 1), np.int8), np.array([[0], [value], [np.nan]])]

    with pytest.raises(ValueError, match="at row 1, column 1"):
        DenseTable(blocks, nan_policy=nan_policy).check_values()
