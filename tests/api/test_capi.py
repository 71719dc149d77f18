"""The Cython API, called from a module that the tests compile."""

import importlib.util
import os
import re
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from float_modes import each_float_mode, set_float_mode
from numpy.testing import assert_array_equal

import fastkm
from fastkm._result import StopReason

# Exposes the Cython API to Python. An empty array is passed as a null pointer.
WRAPPER_SOURCE = """
from cython cimport floating
from libc.stdint cimport int32_t
from fastkm.capi cimport *
cimport fastkm.capi as km

STATUS = {OK: "ok", BAD_ARGUMENT: "argument", BAD_CELL: "invalid value", FAILED: "failed"}
ENUM_VALUES = {"k-means++": PLUS_PLUS, "random": RANDOM, "given": GIVEN,
               "hierarchical": HIERARCHICAL, "auto": AUTO,
               "euclidean": EUCLIDEAN, "cosine": COSINE, "manhattan": MANHATTAN}
STOP_REASONS = [LABELS_STABLE, TOLERANCE, MAX_ITER, TOO_FEW_DISTINCT_ROWS]
uninitialized_result = (
    STATUS[km.assign(<double*>NULL, 0, 0, <double*>NULL, 0, NULL, NULL)], last_error()
)

def get_defaults():
    return default_options()

def call_fit(const floating[:, ::1] X, Py_ssize_t n, Py_ssize_t d, const double[::1] weights,
             Py_ssize_t k, Options options, floating[:, ::1] centers, int32_t[::1] labels):
    cdef Summary summary = Summary(0, 0, 0)
    cdef const floating* rows = &X[0, 0] if X.shape[0] else NULL
    cdef const double* w = &weights[0] if weights.shape[0] else NULL
    with nogil:
        status = km.fit(rows, n, d, w, k, &options, &centers[0, 0], &labels[0], &summary)
    return STATUS[status], last_error().decode(), summary

def call_assign(const floating[:, ::1] X, const floating[:, ::1] centers, Py_ssize_t k,
                Options options, int32_t[::1] labels):
    with nogil:
        status = km.assign(&X[0, 0], X.shape[0], X.shape[1], &centers[0, 0], k, &options,
                           &labels[0])
    return STATUS[status], last_error().decode()
"""
ROWS = np.array([[0.0, 1], [1, 1], [10, 1], [12, 1]])


def compile_module(directory, name, source):
    (directory / f"{name}.pyx").write_text(source)
    process = subprocess.run(
        [sys.executable, "-m", "Cython.Build.Cythonize", "-i", f"{name}.pyx"],
        cwd=directory,
        env={**os.environ, "CFLAGS": "-O0"},  # Compiles several times faster.
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    path = directory / (name + sysconfig.get_config_var("EXT_SUFFIX"))
    spec = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="module")
def wrapper(tmp_path_factory):
    return compile_module(tmp_path_factory.mktemp("wrapper"), "wrapper", WRAPPER_SOURCE)


def make_options(wrapper, **changes):
    values = {name: wrapper.ENUM_VALUES.get(value, value) for name, value in changes.items()}
    return wrapper.get_defaults() | values


def call_fit(wrapper, X, k, weights=(), initial_centers=None, shape=None, **options):
    centers = (
        np.full((max(k, 1), X.shape[1]), -7, X.dtype)
        if initial_centers is None
        else initial_centers.copy()
    )
    labels = np.full(max(len(X), 1), -7, np.int32)
    weights, options = np.array(weights, float), make_options(wrapper, **options)
    status, message, summary = wrapper.call_fit(
        X, *(shape or X.shape), weights, k, options, centers, labels
    )
    return status, message, centers, labels, summary


def call_assign(wrapper, X, centers, k=None, **options):
    labels = np.full(len(X), -7, np.int32)
    k = len(centers) if k is None else k
    return *wrapper.call_assign(X, centers, k, make_options(wrapper, **options), labels), labels


def test_documented_example_compiles_and_matches_kmeans(tmp_path):
    page = (Path(__file__).parents[2] / "docs/cython.md").read_text(encoding="utf-8")
    source = re.search(r"```cython\n(.*?)```", page, re.DOTALL)[1]
    palettes = compile_module(tmp_path, "palettes", source).palettes
    images = np.random.default_rng(0).random((3, 400, 3), np.float32)

    for image, centers, labels in zip(images, *palettes(images, 5), strict=True):
        expected = fastkm.kmeans(image[:200], 5, random_state=7)
        assert_array_equal(centers, expected.centers)
        assert_array_equal(labels, expected.predict(image))
    images[1, 399, 0] = np.nan
    with pytest.raises(ValueError, match="image 1: X or a center has a value that is not finite"):
        palettes(images, 5)


@pytest.mark.filterwarnings("ignore:Explicit initial center")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n", "d", "k"), [(5, 1, 2), (300, 4, 7), (3000, 9, 21)])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"init": "random", "n_init": 4, "max_iter": 3},
        {"init": "given", "n_init": 4, "tol": 0},
        {"init": "given", "metric": "cosine"},
        {"metric": "manhattan", "n_init": 1},
        {"hartigan": True, "n_init": 1},
        {"refine": False},
        {"refine": True, "tol": 0.01, "n_threads": 3},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::fastkm.FewDistinctRowsWarning")
def test_fit_and_assign_match_kmeans(wrapper, dtype, n, d, k, weighted, options):
    rng = np.random.default_rng(n)
    X, X_new = rng.normal(size=(2, n, d)).astype(dtype)
    weights = np.resize([0.5, 0, 3], n) if weighted else None
    keywords = dict(options)
    if keywords.pop("hartigan", False):
        keywords["algorithm"] = "hartigan"
    if options.get("init") == "given":
        keywords["init"] = X[:k]
    expected = fastkm.kmeans(X, k, sample_weight=weights, random_state=2**63 + 5, **keywords)

    status, _, centers, labels, summary = call_fit(
        wrapper, X, k, weights if weighted else (), X[:k], seed=2**63 + 5, **options
    )

    assert status == "ok"
    assert centers.tobytes() == expected.centers.tobytes()
    assert_array_equal(labels, expected.labels)
    assert (summary["inertia"], summary["n_iter"]) == (expected.inertia, expected.n_iter)
    stop_index = wrapper.STOP_REASONS.index(summary["stop_reason"])
    assert get_args(StopReason)[stop_index] == expected.stop_reason
    assert_array_equal(call_assign(wrapper, X_new, centers, **options)[2], expected.predict(X_new))


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"X": ROWS[:0]}, "must not be NULL"),
        ({"shape": (-1, 2)}, "n_samples must be at least 1, got -1"),
        ({"shape": (4, 0)}, "n_features must be at least 1"),
        ({"shape": (4, 2**62)}, "n_features must be at most"),
        ({"k": 0}, "n_clusters must be at least 1"),
        ({"k": 5}, "n_clusters must be at most 4, got 5"),
        ({"weights": [1, 1, -1, 1]}, "weights[2] must be finite and not negative, got -1"),
        ({"weights": [1, 1, np.nan, 1]}, "finite and not negative"),
        ({"weights": [1, 1, np.inf, 1]}, "finite and not negative"),
        ({"weights": [0, 0, 0, 0]}, "all zero"),
        ({"init": 5}, "init must be"),
        ({"metric": -1}, "metric must be"),
        ({"n_init": -1}, "n_init must be"),
        ({"max_iter": 0}, "max_iter must be"),
        ({"n_threads": 0}, "n_threads must be"),
        ({"n_threads": 1025}, "n_threads must be"),
        ({"_isa": 99}, "isa must be"),
        ({"tol": -0.5}, "tol must be finite and not negative, got -0.5"),
        ({"tol": np.nan}, "tol must be"),
        ({"hartigan": True, "metric": "cosine"}, "needs the Euclidean"),
        (
            {"init": "given", "initial_centers": np.array([[0, 0], [1e200, 0]])},
            "centers[1, 0] must be finite and at most 1e140 in magnitude, got 1e+200",
        ),
        ({"init": "given", "initial_centers": np.zeros((2, 2)), "metric": "cosine"}, "all zeros"),
    ],
)
def test_fit_rejects_invalid_argument_without_writing_output(wrapper, changes, expected_message):
    status, message, centers, labels, _ = call_fit(wrapper, **{"X": ROWS, "k": 2, **changes})

    assert status == "argument"
    assert expected_message in message
    assert_array_equal(centers, changes.get("initial_centers", -7))
    assert_array_equal(labels, -7)


@pytest.mark.parametrize("n", [4, 50_000])
@pytest.mark.parametrize(
    ("value", "metric"), [(np.nan, "euclidean"), (1e200, "manhattan"), (0, "cosine")]
)
def test_fit_and_assign_return_status_for_invalid_value(wrapper, n, value, metric):
    X = np.resize(ROWS, (n, 2))
    X[-1] = value

    assert call_fit(wrapper, X, 2, metric=metric)[0] == "invalid value"
    assert call_assign(wrapper, X, ROWS, metric=metric)[0] == "invalid value"


def test_assign_rejects_invalid_centers(wrapper):
    assert call_assign(wrapper, ROWS, ROWS + np.inf)[0] == "argument"
    assert call_assign(wrapper, ROWS, ROWS, k=0)[0] == "argument"


def test_assign_fails_before_default_options(wrapper):
    assert wrapper.uninitialized_result == (
        "failed",
        b"this module has not called default_options()",
    )


def test_default_options_rejects_unknown_isa(wrapper, monkeypatch):
    monkeypatch.setenv("FASTKM_ISA", "unknown")

    with pytest.raises(RuntimeError, match="FASTKM_ISA is 'unknown'"):
        wrapper.get_defaults()


def test_results_and_last_error_are_thread_local(wrapper):
    X = np.random.default_rng(0).normal(size=(500, 3))
    expected = fastkm.kmeans(X, 4, random_state=0).labels

    def check_fit(i):
        assert_array_equal(call_fit(wrapper, X, 4)[3], expected)
        assert call_fit(wrapper, X, -i)[1].endswith(f"got {-i}")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check_fit, range(40)))


@each_float_mode
def test_fit_and_assign_ignore_float_mode(wrapper, mode):
    X = (np.random.default_rng(0).normal(size=(30_000, 6)) * 5e-38).astype("f4")
    expected = fastkm.kmeans(X, 20, n_init=1, max_iter=5, random_state=0)

    with set_float_mode(mode):
        _, _, centers, labels, _ = call_fit(wrapper, X, 20, n_init=1, max_iter=5, n_threads=2)
        assigned = call_assign(wrapper, X, centers, n_threads=2)[2]

    assert_array_equal(centers, expected.centers)
    assert_array_equal([labels, assigned], [expected.labels] * 2)
