"""Ordinary ways to pass new rows to a fit: slices, stacks, drifted batches and wider files."""

import joblib
import numpy as np
import pandas as pd
import pytest

import fastkm


@pytest.fixture
def X():
    return np.random.default_rng(0).uniform(0.1, 0.6, (200, 3))


@pytest.mark.parametrize(
    "select",
    [
        lambda rows: [rows[3], rows[7]],
        lambda rows: rows[3].reshape(1, -1),
        lambda rows: rows[3, :][np.newaxis],
        lambda rows: rows[3][np.newaxis, :],
        lambda rows: np.concatenate([rows[:5], rows[9:]]),
        lambda rows: np.vstack([rows[0], rows[9:]]),
        lambda rows: np.stack(list(rows)),
    ],
)
def test_selected_and_stacked_rows_keep_their_scaling(X, select):
    scaled = fastkm.standardize(X)
    result = fastkm.kmeans(scaled, 5, random_state=0)
    expected = fastkm.Model(result.centers).predict(select(np.asarray(scaled)))
    assert np.array_equal(result.predict(select(scaled.data)), expected)


@pytest.mark.parametrize(
    "select",
    [
        lambda rows: [rows[:, 0]],
        lambda rows: [rows[rows > 0]],
        lambda rows: [rows[0][::-1]],
        lambda rows: rows[0][:, np.newaxis],
        lambda rows: rows[0].reshape(-1, 1),
        lambda rows: [rows[0], [1, 2, 3]],
        lambda rows: np.concatenate([rows, rows], axis=1),
        lambda rows: np.concatenate([rows, np.ones((1, 3))]),
        lambda rows: np.stack([rows[0], rows[1]], 1),
    ],
)
def test_other_selections_carry_no_scaling(X, select):
    assert fastkm.kmeans(select(fastkm.standardize(X).data), 1).scaling is None


def test_centers_print_as_an_array(X):
    centers = fastkm.kmeans(fastkm.standardize(X), 2).centers
    assert repr(centers) == repr(np.asarray(centers))


def test_scaling_survives_memory_mapping_by_joblib(X, tmp_path):
    scaled = fastkm.standardize(X)
    joblib.dump((fastkm.KMeans(3).fit(scaled), scaled.data), tmp_path / "fit")
    model, rows = joblib.load(tmp_path / "fit", mmap_mode="r")
    assert np.array_equal(model.predict(rows), model.labels_)


def test_rows_beyond_the_fitted_range_are_in_the_original_units(X):
    scaled = fastkm.standardize(X)
    result = fastkm.kmeans(scaled, 3, random_state=0)
    for rows in ([[0.7, 0.3, 0.3]], X + 0.2, (X - 0.35) * 1.5 + 0.35):
        assert np.array_equal(result.predict(rows), result.predict(scaled.transform(rows)))
    with pytest.raises(ValueError, match="appears to be standardized"):
        result.predict(np.asarray(scaled))


@pytest.mark.parametrize(("offset", "dtype"), [(1e6, "f4"), (1e7, "f4"), (1e15, "f8")])
@pytest.mark.parametrize("step", [1, 2])
def test_consecutive_integers_are_not_rounding_errors(offset, dtype, step):
    column = np.array([[offset - step], [offset], [offset + step]], dtype)
    assert fastkm.standardize(column).data.ravel().tolist() == [-1, 0, 1]


def test_fitted_columns_are_selected_from_parquet(X, tmp_path):
    frame, path = pd.DataFrame(X, columns=["a", "b", "c"]), tmp_path / "rows.parquet"
    frame.assign(name="text")[["c", "name", "b", "a"]].to_parquet(path)
    stream = fastkm.scan(path, columns=["a", "b"])
    result, model = fastkm.kmeans(stream, 3), fastkm.KMeans(3).fit(stream)
    assert np.array_equal(result.predict(path), result.labels)
    assert np.array_equal(model.predict(path), model.labels_)
    assert model.score(path) == pytest.approx(-model.inertia_)


@pytest.mark.parametrize("name", ["state.npy", "nested/state.parquet"])
@pytest.mark.parametrize("open_rows", [str, fastkm.scan])
def test_checkpoint_must_not_become_a_shard(X, tmp_path, name, open_rows):
    np.save(tmp_path / "rows.npy", X)
    (tmp_path / "nested").mkdir()
    with pytest.raises(ValueError, match="would become part of the input directory"):
        fastkm.kmeans(open_rows(tmp_path), 2, checkpoint=tmp_path / name)
    for allowed in ("_state.npy", "fit.checkpoint"):
        fastkm.kmeans(tmp_path, 2, checkpoint=tmp_path / allowed)


def test_standardized_copy_of_narrow_centered_columns_is_rejected():
    scaled = fastkm.standardize(np.random.default_rng(0).normal(0, 0.5, (300, 3)))
    with pytest.raises(ValueError, match="appears to be standardized"):
        fastkm.kmeans(scaled, 2, random_state=0).predict(np.asarray(scaled))


def test_dask_frame_error_names_the_dask_estimator(X):
    frame = pytest.importorskip("dask.dataframe").from_pandas(pd.DataFrame(X), npartitions=2)
    with pytest.raises(ValueError, match=r"fastkm\.dask\.KMeans"):
        fastkm.kmeans(frame, 2)


@pytest.fixture
def wide_file(X, tmp_path):
    """A file with the features a, b and v, in another order and among other columns."""
    columns = {"id": range(len(X)), "v": X.tolist(), "name": "text", "b": X[:, 1], "price": 1e6}
    pd.DataFrame(columns | {"a": X[:, 0], "w": [[1.0], []] * 100}).to_parquet(tmp_path / "wide")
    return tmp_path / "wide"


@pytest.mark.parametrize("columns", [["a", "b"], ["v"], ["a", "v"]])
def test_every_model_selects_its_columns_from_a_stream(columns, wide_file, tmp_path):
    rows = fastkm.scan(wide_file, columns=columns)
    result, estimator = (
        fastkm.kmeans(rows, 3, random_state=0),
        fastkm.KMeans(3, random_state=0).fit(rows),
    )
    fastkm.save(result, tmp_path / "model.json")
    stream = fastkm.scan(wide_file, memory_limit="200MiB")

    for source in (wide_file, stream, fastkm.scan(wide_file, columns=["v", "b", "price", "a"])):
        for model in (result, estimator, fastkm.load(tmp_path / "model.json")):
            assert np.array_equal(model.predict(source), result.labels)
        assert estimator.score(source) == pytest.approx(-result.inertia)
    assert stream.select_columns(result.columns).memory_limit == 200 << 20


def test_positional_names_are_selected_if_the_file_has_them(X, tmp_path):
    result = fastkm.kmeans(pd.DataFrame(X), 3)
    pd.DataFrame(X).rename(columns=str).assign(x="x").iloc[:, ::-1].to_parquet(tmp_path / "0")
    pd.DataFrame(X, columns=["a", "b", "c"]).to_parquet(tmp_path / "1")

    for path in (tmp_path / "0", tmp_path / "1"):
        assert np.array_equal(result.predict(path), result.labels)
        assert np.array_equal(result.predict(fastkm.scan(path)), result.labels)


@pytest.mark.parametrize(
    ("names", "scanned", "message"),
    [
        (("a", "c"), None, "wide: the file has no columns named 'c'"),
        (("u[0]", "u[1]"), None, "wide: the file has no columns named 'u'"),
        (("v[0]", "v[1]"), None, r"read whole, but 'v\[2\]'"),
        (("a", "b"), ["a", "price"], "the scanned columns lack 'b'"),
        (None, None, "has the list column 'v' and the scalar column 'id'"),
    ],
)
def test_column_that_a_model_cannot_select_is_named(names, scanned, message, wide_file):
    stream = fastkm.scan(wide_file, columns=scanned)

    with pytest.raises(ValueError, match=message):
        fastkm.Model(np.eye(2), names).predict(stream)


@pytest.mark.parametrize(
    "use",
    [
        lambda stream: stream.shape,
        lambda stream: stream.columns,
        lambda stream: stream.iter_chunks(),
        lambda stream: fastkm.kmeans(stream, 2),
        fastkm.choose_k,
    ],
)
def test_stream_without_default_features_raises_on_use(use, wide_file):
    stream = fastkm.scan(wide_file)

    with pytest.raises(ValueError, match=r"name the features with fastkm\.scan"):
        use(stream)
