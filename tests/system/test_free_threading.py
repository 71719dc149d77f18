"""Calls from many Python threads at once. A free-threaded interpreter runs them without the GIL."""

import sysconfig
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from processes import run_script

import fastkm

N_THREADS = 6


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="Python has a GIL")
def test_import_keeps_the_gil_disabled():
    assert run_script("fastkm.KMeans(2).fit(np.eye(3)); print(sys._is_gil_enabled())") == "False"


def test_short_concurrent_calls_equal_serial_calls(tmp_path):
    # The inputs are small, so that most of the time is in the bindings and the Python layer.
    X = np.random.default_rng(0).normal(size=(300, 4))
    np.save(tmp_path / "X.npy", X)
    stream, sparse = fastkm.scan(tmp_path / "X.npy"), scipy.sparse.csr_matrix(X)
    scaled, incomplete = fastkm.standardize(X), np.where(X > 1, np.nan, X)
    options = {"n_init": 1, "max_iter": 5, "random_state": 0, "n_threads": 2}
    model, result = fastkm.KMeans(5, **options).fit(X), fastkm.kmeans(scaled, 5, **options)
    calls = [
        lambda: fastkm.KMeans(5, **options).fit_transform(X),
        lambda: fastkm.MiniBatchKMeans(5, **options).fit_predict(X),
        lambda: fastkm.kmeans(stream, 5, **options).centers,
        lambda: fastkm.kmeans(sparse, 5, metric="cosine", **options).centers,
        lambda: fastkm.kmeans(incomplete, 5, nan_policy="omit", **options).centers,
        lambda: fastkm.silhouette_samples(X, model.labels_),
        lambda: np.concatenate([model.predict(row[None]) for row in X[:50]]),
        lambda: model.find_nearest_centers(stream, 2)[1],
        lambda: result.predict(X),
    ]
    barrier = Barrier(N_THREADS, timeout=60)

    def call_after_barrier(call):
        barrier.wait()
        return call()

    with ThreadPoolExecutor(N_THREADS) as pool:
        for call in calls:
            outputs, expected = list(pool.map(call_after_barrier, [call] * 2 * N_THREADS)), call()
            for output in outputs:
                assert_array_equal(output, expected)
