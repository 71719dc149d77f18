"""find_nearest_centers on every kind of model and input, against a sort of all distances."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_matrix
from scipy.spatial.distance import cdist
from sklearn.exceptions import NotFittedError

import fastkm
from fastkm import _predict
from fastkm._io import stream

X = np.random.default_rng(0).normal(5, [1, 2, 3], (300, 3))
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


def assert_nearest(actual, all_distances, n_centers):
    distances, indices = actual
    assert (distances.dtype, indices.dtype) == (np.float64, np.int32)
    assert_array_equal(indices, all_distances.argsort(kind="stable")[:, :n_centers])
    assert_allclose(distances, np.sort(all_distances)[:, :n_centers], atol=1e-12)


@pytest.mark.parametrize("n_centers", [1, 3, 7])
@pytest.mark.parametrize(
    ("model", "convert"),
    [
        (fastkm.KMeans(7, random_state=0), np.asarray),
        (fastkm.KMeans(7, random_state=0), csr_matrix),
        (fastkm.KMeans(7, random_state=0, metric="cosine"), csr_matrix),
        (fastkm.KMeans(7, random_state=0, metric="cosine"), pd.DataFrame),
        (fastkm.KMeans(7, random_state=0, metric="manhattan"), np.asarray),
        (fastkm.MiniBatchKMeans(7, random_state=0), np.asarray),
    ],
)
def test_estimators_agree_with_transform_and_predict(model, convert, n_centers):
    rows = convert(X)
    actual = model.fit(rows).find_nearest_centers(rows, n_centers)

    assert_nearest(actual, model.transform(rows), n_centers)
    assert_array_equal(actual[1][:, 0], model.predict(rows))


def test_models_apply_their_scaling_and_select_their_columns(tmp_path):
    scaled = fastkm.standardize(FRAME)
    result = fastkm.kmeans(scaled, 7, random_state=0)
    estimator = fastkm.KMeans(7, random_state=0).fit(scaled)
    fastkm.save(result, tmp_path / "model.json")
    loaded = fastkm.load(tmp_path / "model.json")
    wider = FRAME.assign(note="text")[["c", "note", "a", "b"]]
    wider.to_parquet(tmp_path / "wider.parquet")
    expected = cdist(scaled.data, result.centers)

    assert_nearest(loaded.find_nearest_centers(wider, 2), expected, 2)
    for model in (result, estimator, loaded):
        assert_nearest(model.find_nearest_centers(scaled), expected, 1)
        for rows in (FRAME, tmp_path / "wider.parquet"):
            assert_nearest(model.find_nearest_centers(rows, 2), expected, 2)


@pytest.mark.parametrize(("memory_limit", "result_type"), [(8000, np.memmap), ("1GB", np.ndarray)])
def test_streams_give_the_bits_of_arrays(monkeypatch, memory_limit, result_type):
    monkeypatch.setattr(stream, "_MIN_AVAILABLE_BYTES", 0)
    monkeypatch.setattr(stream, "_MIN_AVAILABLE_ROWS", 1)
    monkeypatch.setattr(_predict, "_NEAREST_CENTERS_PER_BATCH", 20)
    model = fastkm.Model(X[:9])

    actual = model.find_nearest_centers(fastkm.scan(X, memory_limit=memory_limit), 4)

    for array, expected in zip(actual, model.find_nearest_centers(X, 4), strict=True):
        assert type(array) is result_type
        assert_array_equal(array, expected, strict=True)


@pytest.mark.parametrize("n_files", [1, 3])
def test_an_invalid_value_in_a_later_batch_is_located(monkeypatch, tmp_path, n_files):
    monkeypatch.setattr(_predict, "_NEAREST_CENTERS_PER_BATCH", 20)
    parts = np.split(X.copy(), n_files)
    parts[-1][73, 1] = np.nan
    for index, part in enumerate(parts):
        np.save(tmp_path / f"{index}.npy", part)

    with pytest.raises(ValueError, match=rf"{n_files - 1}\.npy contains NaN .* row 73, column 1"):
        fastkm.Model(X[:9]).find_nearest_centers(tmp_path, 4)


@pytest.mark.parametrize(
    ("rows", "n_centers", "message"),
    [
        (X, 0, "n_centers must be at least 1, got 0"),
        (X, 4, "n_centers must be at most 3, got 4"),
        (X, 2.0, "n_centers must be an integer, got 2.0"),
        (X[:, :2], 1, "X has 2 (features|columns)"),
    ],
)
def test_invalid_arguments_are_rejected(rows, n_centers, message):
    for model in (fastkm.KMeans(3).fit(X), fastkm.kmeans(X, 3), fastkm.Model(X[:3])):
        with pytest.raises(ValueError, match=message):
            model.find_nearest_centers(rows, n_centers)


def test_an_unfitted_estimator_raises():
    with pytest.raises(NotFittedError):
        fastkm.KMeans().find_nearest_centers(X)
