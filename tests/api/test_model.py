"""Saving and loading model files."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import fastkm

VERSION_1_PATH = Path(__file__).parents[1] / "data" / "model-v1.json"
VERSION_2_PATH = VERSION_1_PATH.with_name("model-v2.json")
VERSION_3_PATH = VERSION_1_PATH.with_name("model-v3.json")


@pytest.mark.parametrize(
    ("path", "separators"), [(VERSION_1_PATH, None), (VERSION_2_PATH, {"spend €": ","})]
)
def test_load_reads_every_format_version(path, separators):
    model = fastkm.load(path)

    assert model.decimal_separators == separators
    assert (model.columns, model.method, model.distance) == (
        ("age", "spend €"),
        "kmeans",
        "euclidean",
    )
    assert_array_equal(model.centers, [[-1, 0.5], [1, -0.25]], strict=True)
    assert_array_equal(model.original_centers, [[30, 1100], [50, 950]])
    assert_array_equal(
        model.predict(pl.DataFrame({"spend €": [1000, 1000], "age": [31, 55]})), [0, 1]
    )


def test_save_writes_format_version_3(tmp_path):
    fastkm.save(fastkm.load(VERSION_3_PATH), tmp_path / "model")

    assert (tmp_path / "model").read_text() == VERSION_3_PATH.read_text()


def test_version_3_replays_its_preprocessing():
    model = fastkm.load(VERSION_3_PATH)
    rows = {
        "spend": [12, 9000, None, None],
        "age": [20, 60, None, None],
        "visits": [1, 9, None, None],
    }

    labels = model.predict(pl.DataFrame(rows | {"plan": ["new", "pro", "pro", None]}))

    assert (model.names, labels.tolist()) == (("casual", "heavy"), [0, 1, 1, -1])
    assert model.features == ("spend", "age", "visits", "plan=free", "plan=pro")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"nan_policy": "omit"', '"nan_policy": 1', "nan_policy must be"),
        ('"casual"', '"heavy"', "names must be distinct"),
        ('"casual", ', "", "2 clusters, but 1 name"),
        ('"sizes": [', '"sizes": [1, ', "sizes must be null or a list of length 2"),
        ('"kind": "log"', '"kind": "exp"', "'exp' is unknown"),
        ("[0.0, 1.0]", "[0.0, 2.0]", "checksum"),
        ("[0.0, 1.0]", "[0.0, 0.0]", "invalid parameters"),
        ('"free", "pro"', '"free"', "columns must be"),
        ('"free", "pro"', '"free", 1', "distinct strings"),
        ('"transforms": {"spend"', '"transforms": {"other"', "not in columns"),
        ('"edges": [], "counts": [', '"edges": [], "counts": [1, ', "one count for each"),
        ('"encoding": {', '"encoding": 1, "other": {', "corrupt"),
    ],
)
def test_load_rejects_modified_preprocessing(old, new, message, tmp_path):
    (tmp_path / "model").write_text(VERSION_3_PATH.read_text().replace(old, new))

    with pytest.raises(ValueError, match=message):
        fastkm.load(tmp_path / "model")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("fit", [fastkm.kmeans, lambda X, k: fastkm.KMeans(k).fit(X)])
@pytest.mark.parametrize("standardized", [False, True])
def test_save_and_load_preserve_centers_and_labels(dtype, fit, standardized, tmp_path):
    frame = pd.DataFrame(
        np.random.default_rng(0).normal(5, 3, (500, 2)), columns=["a", "b"], dtype=dtype
    )
    scaling = fastkm.standardize(frame) if standardized else None
    fitted = fit(scaling or frame, 6)

    fastkm.save(fitted, tmp_path / "model", scaling=scaling)
    model = fastkm.load(tmp_path / "model")

    centers = fitted.cluster_centers_ if isinstance(fitted, fastkm.KMeans) else fitted.centers
    assert_array_equal(model.centers, centers, strict=True)
    for rows in (frame[["b", "a"]].assign(note="x"), frame.to_numpy()):
        assert_array_equal(model.predict(rows), fitted.predict(scaling or frame))
    with pytest.raises(ValueError, match="has no column 'b'"):
        model.predict(frame[["a"]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 4}, "version 4, from a newer fastkm"),
        ({"version": "1"}, "corrupt: version"),
        ({"format": "other"}, "not a fastkm model"),
        ({"distance": "warp"}, "corrupt: distance must be .*, got 'warp'"),
        ({"method": None}, "corrupt: method must be a string, got None"),
        ({"centers": [[-1, 0.5], [1, -0.26]]}, "checksum does not match"),
        ({"centers": [[-1, 0.5], [1]]}, "corrupt: centers"),
        ({"centers": [[-1, None], [1, 1]]}, "corrupt: centers contains NaN"),
        ({"scale": [0, 1]}, "corrupt: mean and scale"),
        ({"scale": None}, "corrupt: mean and scale"),
        ({"columns": ["age"]}, "corrupt: columns"),
        ({"columns": 3}, "corrupt"),
        ({"bounds": [[0, 1]]}, "corrupt: bounds"),
        ({"decimal_separators": {"age": ";"}}, "corrupt: decimal_separators"),
        ({"decimal_separators": ","}, "corrupt: decimal_separators"),
    ],
)
def test_load_rejects_modified_file(change, message, tmp_path):
    (tmp_path / "model").write_text(json.dumps(json.loads(VERSION_2_PATH.read_text()) | change))

    with pytest.raises(ValueError, match=message):
        fastkm.load(tmp_path / "model")


def test_load_rejects_truncated_file(tmp_path):
    content = VERSION_1_PATH.read_bytes().rstrip()

    for length in range(len(content)):
        (tmp_path / "model").write_bytes(content[:length])
        with pytest.raises(ValueError, match="corrupt"):
            fastkm.load(tmp_path / "model")


def test_save_rejects_unfitted_estimator(tmp_path):
    with pytest.raises(ValueError, match="fitted KMeans"):
        fastkm.save(fastkm.KMeans(), tmp_path / "model")


@pytest.mark.parametrize("fit", [fastkm.kmeans, lambda X, k, **kw: fastkm.KMeans(k, **kw).fit(X)])
@pytest.mark.parametrize(
    ("options", "method"),
    [
        ({"algorithm": "elkan"}, "kmeans"),
        ({"algorithm": "hartigan"}, "hartigan"),
        ({"metric": "cosine"}, "spherical"),
        ({"metric": "manhattan"}, "kmedians"),
    ],
)
def test_save_records_method(fit, options, method, tmp_path):
    fastkm.save(fit(np.eye(3), 2, **options), tmp_path / "model")

    assert fastkm.load(tmp_path / "model").method == method


@pytest.mark.parametrize("n_rows", [1, 200_000])
@pytest.mark.parametrize("n_threads", [1.0, True])
def test_predict_rejects_a_non_integer_thread_count_at_any_size(n_threads, n_rows):
    with pytest.raises(ValueError, match="n_threads"):
        fastkm.Model(np.eye(2)).predict(np.zeros((n_rows, 2)), n_threads=n_threads)
