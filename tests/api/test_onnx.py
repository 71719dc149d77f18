"""Estimators that skl2onnx exports, run in onnxruntime."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skl2onnx import to_onnx
from sklearn import cluster
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastkm

onnxruntime = pytest.importorskip("onnxruntime")

X = np.random.default_rng(0).normal(size=(1001, 5))
each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@pytest.fixture(autouse=True, scope="module")
def register_converters():
    fastkm.register_onnx_converters()


def fit_model(rows, n_clusters=20, **parameters):
    return fastkm.KMeans(n_clusters, n_init=1, max_iter=5, random_state=0, **parameters).fit(rows)


def run_exported(model, rows, **export_options):
    exported = to_onnx(model, np.zeros((1, rows.shape[1]), rows.dtype), **export_options)
    onnx.checker.check_model(exported, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported.SerializeToString(), options)
    return session.run(None, {"X": rows})


def assert_export_matches(model, rows, **export_options):
    labels, distances = run_exported(model, rows, **export_options)

    assert_array_equal(labels, model.predict(rows))
    assert distances.dtype == (np.float64 if rows.dtype == np.float64 else np.float32)
    assert_allclose(distances, model.transform(rows), 1e-12 if rows.dtype == np.float64 else 1e-5)


@each_dtype
@pytest.mark.parametrize("name", ["KMeans", "MiniBatchKMeans"])
def test_pipeline_exports_with_the_outputs_of_scikit_learn(name, dtype):
    rows = X.astype(dtype)
    pipeline, baseline = (
        make_pipeline(StandardScaler(), getattr(module, name)(3, random_state=0)).fit(rows)
        for module in (fastkm, cluster)
    )

    assert_export_matches(pipeline, rows)
    assert to_onnx(pipeline, rows).graph.output == to_onnx(baseline, rows).graph.output


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize(("dtype", "offset"), [("f4", 0), ("f4", 1e4), ("f8", 0), ("f8", 1e10)])
def test_labels_equal_predict_at_any_offset(metric, dtype, offset):
    rows = (X + offset).astype(dtype)
    model = fit_model(rows, metric=metric)

    assert_array_equal(run_exported(model, rows)[0], model.predict(rows))


@each_dtype
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("scale", [1, 1e-30])
def test_distances_equal_transform(metric, scale, dtype):
    rows = (X * scale ** (8 if dtype == np.float64 else 1)).astype(dtype)

    assert_export_matches(fit_model(rows, metric=metric), rows)


@each_dtype
def test_export_applies_the_scaling_of_standardize(dtype):
    rows = (X * [1, 10, 100, 0, 0.1] + 50).astype(dtype)

    assert_export_matches(fit_model(fastkm.standardize(rows)), rows)


@each_dtype
@pytest.mark.parametrize("target_opset", [11, 13, None])
def test_export_omits_missing_values(target_opset, dtype):
    rows = np.where(np.abs(X[::-1]) > 1, np.nan, X).astype(dtype)
    rows[0] = np.nan

    assert_export_matches(fit_model(rows, nan_policy="omit"), rows, target_opset=target_opset)


@pytest.mark.parametrize(
    ("parameters", "value"),
    [({}, np.nan), ({}, np.inf), ({"nan_policy": "omit"}, np.inf), ({"metric": "cosine"}, 0)],
)
def test_row_that_predict_rejects_gets_label_minus_one(parameters, value):
    model = fit_model(X, **parameters)

    labels, _ = run_exported(model, np.vstack([np.full(5, value), X[:3]]))

    assert_array_equal(labels, [-1, *model.labels_[:3]])


def test_integer_rows_break_ties_by_lowest_index():
    centers = np.array([[4.0], [0.0], [2.0]])
    model = fit_model(centers, 3, init=centers)

    assert_export_matches(model, np.arange(5).reshape(-1, 1))


@pytest.mark.parametrize("n_rows", [0, 1, 327, 328])
def test_any_batch_size_is_accepted(n_rows):
    model = fit_model(X)

    assert_array_equal(run_exported(model, X[:n_rows])[0], model.labels_[:n_rows])


def test_registration_accepts_the_gemm_option():
    model = fit_model(X)

    assert_export_matches(model, X, options={id(model): {"gemm": False}})


def test_export_errors_name_the_cause():
    with pytest.raises(NotFittedError):
        to_onnx(fastkm.KMeans(), X)
    with pytest.raises(ValueError, match="has 2 columns, but KMeans was fitted on 5"):
        to_onnx(fit_model(X), X[:, :2])
    with pytest.raises(ValueError, match="target_opset must be at least 11"):
        to_onnx(fit_model(X), X, target_opset=10)


def test_export_needs_no_registration():
    class Unregistered(fastkm.KMeans):
        pass

    assert_export_matches(Unregistered(3, random_state=0).fit(X), X)
