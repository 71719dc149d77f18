"""Files that are streamed, and Dask collections."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import sklearn.cluster
from numpy.testing import assert_array_equal

import fastkm

from .cases import LARGE, TINY, Calls, Dataset, Shape, add_case
from .checks import check_close
from .libraries import (
    MISSING_LIBRARIES,
    fit_centers,
    get_lloyd_options,
    make_estimator_calls,
    make_lloyd_calls,
)
from .measurement import Measurement, SelfTimed, measure_call

STREAMING_OVERHEAD = 1.3  # The accepted time, relative to the same fit in memory or in one file.


def write_file(data: Dataset, suffix: str) -> tuple[Path, Callable[[], np.ndarray]]:
    """Return the file's path, and the fastest function that reads it into an array."""
    path = data.directory / f"rows{suffix}"
    if suffix == ".npy":
        np.save(path, data.X)
        return path, partial(np.load, path)
    data.frame.to_parquet(path, row_group_size=1 << 16)
    return path, lambda: pl.read_parquet(path).to_numpy(order="c")


def compute_inertia(X: Any, data: Dataset) -> float:
    return fastkm.kmeans(X, **get_lloyd_options(data.centers)).inertia


def allow_overhead(fit: Callable[[], float], decode: Callable[[], Any] = int) -> SelfTimed:
    """Return a baseline whose time is that of `decode`, plus `STREAMING_OVERHEAD` fits."""

    def measure_allowance() -> Measurement:
        seconds, _, inertia = measure_call(fit, 0)
        decode_seconds = measure_call(decode, 0).seconds
        return Measurement(decode_seconds + STREAMING_OVERHEAD * seconds, None, inertia)

    return SelfTimed(measure_allowance)


@add_case("streamed `kmeans`, Parquet", TINY, LARGE, suffix=".parquet")
@add_case("streamed `kmeans`, .npy", TINY, LARGE, suffix=".npy")
def compare_fit(data: Dataset, suffix: str) -> Calls:
    path, read_rows = write_file(data, suffix)
    calls = make_lloyd_calls(read_rows, data.centers)
    return calls._replace(fastkm=partial(compute_inertia, path, data))


@add_case("streamed `predict`, Parquet", TINY, LARGE, suffix=".parquet")
@add_case("streamed `predict`, .npy", TINY, LARGE, suffix=".npy")
def compare_predict(data: Dataset, suffix: str) -> Calls:
    def prepare_call(estimator: Any) -> Callable:
        model = fit_centers(estimator, data.centers)
        return lambda: model.predict(path if estimator is fastkm.KMeans else read_rows())

    path, read_rows = write_file(data, suffix)
    return make_estimator_calls(prepare_call)


@add_case("streamed `kmeans`, 246 MB of Parquet in 1 GiB", Shape(480_000, 128, 100, np.float32))
def compare_decoding(data: Dataset) -> Calls:
    path, _ = write_file(data, ".parquet")
    allowance = allow_overhead(partial(compute_inertia, data.X, data), partial(pq.read_table, path))
    return Calls(
        lambda: compute_inertia(fastkm.scan(path, memory_limit=1 << 30), data),
        {f"one decode + {STREAMING_OVERHEAD} × in memory": allowance},
        assert_array_equal,
    )


@add_case("streamed `kmeans`, 1,000 .npy files", Shape(200_000, 128, 1000, np.float32))
def compare_small_files(data: Dataset) -> Calls:
    path, _ = write_file(data, ".npy")
    (directory := data.directory / "parts").mkdir()
    for index, rows in enumerate(np.array_split(data.X, 1000)):
        np.save(directory / f"{index:04}.npy", rows)
    return Calls(
        partial(compute_inertia, directory, data),
        {f"{STREAMING_OVERHEAD} × one file": allow_overhead(partial(compute_inertia, path, data))},
        assert_array_equal,
    )


def import_libraries() -> None:
    for module in "fastkm.dask", "sklearn.cluster":
        import_module(module)
    if "dask-ml" not in MISSING_LIBRARIES:
        import_module("dask_ml.cluster")


def make_dask_array(data: Dataset) -> Any:
    """Persist the rows on two worker processes, which stop after the row."""
    from distributed import Client

    from ..dask_ml import scatter_rows

    client = Client(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0")
    data.enter_context(client).run(import_libraries)  # A slow first run would not be repeated.
    return scatter_rows(client, data.X)


@add_case("Dask `KMeans.fit`", TINY, Shape(1_000_000, 32, 100, np.float32))
def compare_dask_fit(data: Dataset) -> Calls:
    X, options = make_dask_array(data), get_lloyd_options(data.centers)
    baselines = {"scikit-learn, gathered": lambda: fit(sklearn.cluster, X.compute())}
    if "dask-ml" not in MISSING_LIBRARIES:
        import dask_ml.cluster

        baselines["dask-ml"] = lambda: fit(dask_ml.cluster, X)

    def fit(library: Any, rows: Any) -> float:
        return library.KMeans(**options).fit(rows).inertia_

    return Calls(partial(fit, fastkm.dask, X), baselines, partial(check_close, tolerance=5e-3))


@add_case("Dask `predict`", TINY, Shape(1_000_000, 32, 100))
def compare_dask_predict(data: Dataset) -> Calls:
    X = make_dask_array(data)
    model = fit_centers(fastkm.dask.KMeans, data.centers)
    predict = fit_centers(sklearn.cluster.KMeans, data.centers).predict
    baselines = {
        "scikit-learn, by block": lambda: X.map_blocks(predict, drop_axis=1, dtype="i4").compute()
    }
    return Calls(lambda: model.predict(X).compute(), baselines)
