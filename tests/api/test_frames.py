"""Column names, index columns and vector columns, for every type of data frame."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import fastkm
from fastkm._data.conversion import as_dense_table

X = np.random.default_rng(0).normal(size=(80, 4))
STRINGS = list("abcd")
FRAME_TYPES = {
    "pandas": (STRINGS, pd.DataFrame),
    "positions": (range(4), pd.DataFrame),
    "integers": ([2020, 2021, 2022, 2023], pd.DataFrame),
    "mixed": (["a", 1, 2.5, "d"], pd.DataFrame),
    "timestamps": (pd.date_range("2024", periods=4), pd.DataFrame),
    "multiindex": (pd.MultiIndex.from_product([["a", "b"], [1, 2]]), pd.DataFrame),
    "polars": (STRINGS, pl.from_pandas),
    "arrow table": (STRINGS, pa.Table.from_pandas),
    "arrow batch": (STRINGS, pa.RecordBatch.from_pandas),
}


@pytest.mark.parametrize("kind", FRAME_TYPES)
@pytest.mark.parametrize("seed", range(4))
def test_column_order_never_changes_a_label(kind, seed, tmp_path):
    names, convert = FRAME_TYPES[kind]
    rng = np.random.default_rng(seed)
    source = pd.DataFrame(X, columns=names).iloc[:, rng.permutation(4)]
    frame, reordered = convert(source), convert(source.iloc[:, np.roll(range(4), 1 + seed % 3)])
    rows = fastkm.standardize(frame) if seed % 2 else frame
    result = fastkm.kmeans(rows, 3, random_state=seed)
    estimator = fastkm.KMeans(3, random_state=seed).fit(rows)
    minibatch = fastkm.MiniBatchKMeans(3).partial_fit(rows)
    calls = [
        result.predict,
        estimator.predict,
        estimator.transform,
        estimator.score,
        minibatch.partial_fit,
        fastkm.standardize(frame).transform,
        lambda init: fastkm.kmeans(frame, len(X), init=init),
    ]

    assert result.columns == tuple(source.columns)
    for call in calls:
        call(frame)
        with pytest.raises(ValueError, match=r"should be|feature names should match"):
            call(reordered)
    for fit in (result, estimator):
        fastkm.save(fit, tmp_path / "model")
        assert_array_equal(fastkm.load(tmp_path / "model").predict(reordered), result.labels)


def test_positional_names_match_any_other_names(tmp_path):
    result = fastkm.kmeans(pd.DataFrame(X), 3)
    fastkm.save(result, tmp_path / "model")
    named = pd.DataFrame(X, columns=STRINGS)
    named.to_parquet(tmp_path / "x.parquet")

    for model in (result, fastkm.load(tmp_path / "model")):
        for rows in (named, tmp_path / "x.parquet"):
            assert_array_equal(model.predict(rows), result.labels)


@pytest.mark.parametrize("index_name", [None, "__null_dask_index__", "key"])
def test_pandas_index_is_not_a_feature(index_name):
    frame = pd.DataFrame(X, pd.Index(np.arange(80) % 40, name=index_name), STRINGS)
    table = pa.Table.from_pandas(frame)
    inputs = [table, table.to_batches()[0]]
    if index_name != "key":  # Only Arrow's metadata identifies a named index.
        inputs += [pl.from_arrow(table), table.to_pandas(ignore_metadata=True)]
    expected = fastkm.KMeans(3, random_state=0).fit(frame)

    for rows in inputs:
        model = fastkm.KMeans(3, random_state=0).fit(rows)
        assert_array_equal(model.feature_names_in_, STRINGS)
        assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
        assert_array_equal(expected.predict(rows), expected.labels_)


def test_arrow_table_is_not_copied():
    table = pa.table({"a": X[:, 0].copy(), "b": np.arange(80)})

    for block, column in zip(as_dense_table(table).column_blocks, table.columns, strict=True):
        assert np.shares_memory(block, column.to_numpy())


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "convert",
    [
        lambda rows: pd.Series(list(rows), index=range(5, 85)),
        lambda rows: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(list(rows)))),
        lambda rows: pl.Series(list(rows)),
        pl.Series,
        lambda rows: pa.chunked_array([pa.array(list(rows))]),
        lambda rows: pa.FixedSizeListArray.from_arrays(rows.ravel(), 4),
    ],
)
def test_series_of_vectors_is_accepted_as_rows(convert, dtype):
    rows = X.astype(dtype)
    expected = fastkm.kmeans(rows, 3, random_state=0)

    model = fastkm.KMeans(3, random_state=0).fit(convert(rows))

    assert_array_equal(model.cluster_centers_, expected.centers, strict=True)
    assert_array_equal(model.predict(convert(rows)), expected.labels)


@pytest.mark.parametrize("series", [pd.Series, pl.Series, pa.array])
@pytest.mark.parametrize(
    ("row", "message"), [(None, "row 1 is missing"), ([1.0], "row 1 has length 1")]
)
def test_series_with_invalid_vector_is_rejected(series, row, message):
    with pytest.raises(ValueError, match=message):
        fastkm.kmeans(series([[1.0, 2.0], row]), 1)
