"""List columns of every frame library give the result of the array, and share its memory."""

import numpy as np
import oracles
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import fastkm
from fastkm._data.conversion import as_dense_table

X = np.random.default_rng(0).normal(size=(60, 4)).astype(np.float32)
NAMES = ("v[0]", "v[1]", "v[2]", "w")


def to_fixed_lists(rows):
    return pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])


def to_lists(rows, list_class=pa.ListArray):
    return list_class.from_arrays(np.arange(0, rows.size + 1, rows.shape[1]), rows.ravel())


def make_batch(columns):
    return pa.record_batch([*columns.values()], names=[*columns])


def split_chunks(array):
    return pa.chunked_array([array[:7], array[7:7], array[7:]])


# The frame type, the column type, and whether the column's memory can be viewed.
CONTAINERS = {
    "fixed-size lists": (pa.table, to_fixed_lists, True),
    "lists": (make_batch, to_lists, True),
    "large lists": (pa.table, lambda rows: to_lists(rows, pa.LargeListArray), True),
    "chunks": (pa.table, lambda rows: split_chunks(to_lists(rows)), False),
    "Polars arrays": (pl.DataFrame, pl.Series, True),
    "Polars lists": (pl.DataFrame, lambda rows: pl.Series(to_lists(rows)), True),
    "Polars chunks": (
        pl.DataFrame,
        lambda rows: pl.concat([pl.Series(rows[:7]), pl.Series(rows[7:])], rechunk=False),
        False,
    ),
    "pandas Arrow": (
        pd.DataFrame,
        lambda rows: pd.Series(pd.arrays.ArrowExtensionArray(to_lists(rows))),
        True,
    ),
    "pandas slices": (pd.DataFrame, lambda rows: to_lists(rows).to_pandas(), True),
    "pandas arrays": (pd.DataFrame, lambda rows: pd.Series([*map(np.copy, rows)]), False),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_sliced_list_column_equals_its_array(container):
    make_frame, make_column, is_view = CONTAINERS[container]
    vectors = X[:, :3].copy()
    column = make_column(vectors)
    frame = make_frame({"v": column, "w": X[:, 3].copy()})

    series_table, frame_table = as_dense_table(column[5:50]), as_dense_table(frame[5:50])

    assert_array_equal(series_table.to_floats(), X[5:50, :3], strict=True)
    assert_array_equal(frame_table.to_floats(), X[5:50], strict=True)
    assert (series_table.columns, frame_table.columns) == (None, NAMES)
    for table in (series_table, frame_table) if is_view else ():
        assert np.shares_memory(table.column_blocks[0], vectors)


@pytest.mark.parametrize("order", [[3, 2, 1], [1, 5, 2], [4, 4, 4], [7]])
def test_reordered_slices_of_one_array_keep_their_values(order):
    assert_array_equal(as_dense_table(pd.Series(list(X)).iloc[order]).to_floats(), X[order])


@pytest.mark.parametrize("read", [pd.read_parquet, pl.read_parquet, pq.read_table])
def test_frame_and_parquet_file_share_their_models(read, tmp_path):
    path = tmp_path / "rows.parquet"
    pq.write_table(pa.table({"id": range(60), "v": to_lists(X)}), path)
    frame = read(path, columns=["v"])
    expected = fastkm.kmeans(X, 3, random_state=0)

    fitted = fastkm.KMeans(3, random_state=0).fit(frame)
    streamed = fastkm.KMeans(3, random_state=0).fit(fastkm.scan(path, columns=["v"]))
    fastkm.save(fitted, tmp_path / "model.json")

    assert_array_equal(fitted.cluster_centers_, expected.centers, strict=True)
    assert_array_equal(fitted.predict(path), expected.labels)
    assert_array_equal(streamed.predict(frame), streamed.labels_)
    assert_array_equal(fastkm.load(tmp_path / "model.json").predict(read(path)), expected.labels)


def test_scores_and_choose_k_take_lists_of_python_floats():
    rows = X.astype(float)
    frame = pd.DataFrame({"v": rows[:, :3].tolist(), "w": rows[:, 3]})
    result = fastkm.kmeans(frame, 3, random_state=0)
    options = {"indices": ["silhouette"], "random_state": 0}

    oracles.assert_same_bits(result, fastkm.kmeans(rows, 3, random_state=0))
    assert len({fastkm.silhouette_score(data, result.labels) for data in (frame, rows)}) == 1
    votes = [fastkm.choose_k(data, range(2, 4), **options) for data in (frame, rows)]
    assert_array_equal(votes[0].labels[3], votes[1].labels[3])


def test_estimator_rejects_another_list_column():
    model = fastkm.KMeans(2).fit(pa.table({"v": to_lists(X)}))

    with pytest.raises(ValueError, match=r"\('u\[0\]'\) of X should be 'v\[0\]'"):
        model.predict(pa.table({"u": to_lists(X)}))


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    ("lists", "message"),
    [
        ([[1.0], [1.0, 2.0], [3.0, 4.0]], "row 0, column 'v', has length 1, but .* length 2"),
        ([[1.0, 2.0], []], "row 1, column 'v', has length 0"),
        ([[1.0, 2.0], None], "row 1, column 'v', is missing"),
        ([[1.0, 2.0], [1.0, None]], r"NaN .* row 1, column 1 \('v\[1\]'\)"),
        ([[], []], "row 0, column 'v', is empty"),
    ],
)
def test_invalid_list_is_named_by_row_and_column(make_frame, lists, message):
    with pytest.raises(ValueError, match=message):
        fastkm.kmeans(make_frame({"v": lists}), 1)


@pytest.mark.parametrize("dtype", [pl.List(pl.Float64), pl.Array(pl.Float64, 2)])
def test_the_name_of_a_list_column_is_never_a_selector(dtype):
    column = pl.Series("^a$", [[0.0, 1.0], [2.0, 3.0]], dtype)

    assert fastkm.kmeans(column, 1).centers.tolist() == [[1.0, 2.0]]
