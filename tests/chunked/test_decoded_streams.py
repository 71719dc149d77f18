"""Streams whose rows are decoded or copied: sliced arrays and small files, and their cache."""

import errno
import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import assert_same_fit, split_randomly

import fastkm
from fastkm._chunked import row_cache
from fastkm._io.parquet import ParquetFile
from fastkm._runtime.prefetch import prefetch_items

X = np.random.default_rng(0).normal(size=(3000, 5)).astype(np.float32)
OPTIONS = {"n_clusters": 6, "random_state": 0, "n_init": 1, "max_iter": 8}


class SlicedArray:
    """The least that `scan` requires of an array. It records the slices that are read."""

    def __init__(self, values, chunks=None):
        self.values, self.shape, self.dtype = values, values.shape, values.dtype
        self.chunks, self.slices = chunks, []

    def __getitem__(self, rows):
        self.slices.append((rows.start, rows.stop))
        return self.values[rows].copy()


@pytest.fixture
def scan_in_chunks(monkeypatch, tmp_path):
    """A `scan` with chunks of under 1,000 rows, whose rows do not fit in memory."""
    monkeypatch.setattr("fastkm._io.stream._MAX_CHUNK_BYTES", 100_000)
    monkeypatch.setattr("fastkm._solvers.chunked.check_fit_memory", lambda *arguments: 0)
    return lambda source: replace(fastkm.scan(source, scratch=tmp_path), available_bytes=50_000)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_arrays_give_the_fit_of_the_same_rows_in_a_file(metric, tmp_path):
    np.save(path := tmp_path / "x.npy", X)
    np.save(last := tmp_path / "last.npy", X[2000:])
    first, *others = split_randomly(X[:2000], 6, 0)
    weights = np.arange(len(X)) % 3.0
    options = OPTIONS | {"metric": metric, "sample_weight": weights}
    expected = fastkm.kmeans(fastkm.scan(path, columns=[4, 1]), **options)

    for source in (SlicedArray(X), [first, *map(SlicedArray, others), last]):
        stream = fastkm.scan(source, columns=[4, 1])
        assert_same_fit(fastkm.kmeans(stream, **options, checkpoint=tmp_path / "fit"), expected)
        assert_array_equal(expected.predict(stream), expected.labels)


@pytest.mark.parametrize("library", ["h5py", "zarr"])
def test_compressed_stores_are_read_with_their_weights(library, scan_in_chunks, tmp_path):
    module, weights = pytest.importorskip(library), np.arange(len(X)) % 3
    if library == "h5py":
        file = module.File(tmp_path / "x.h5", "w")
        rows = file.create_dataset("X", data=X.astype(">f4"), chunks=(700, 2), compression="gzip")
        stored_weights = file.create_dataset("weights", data=weights)
    else:
        rows, stored_weights = module.array(X, chunks=(700, 2)), module.array(weights)

    result = fastkm.kmeans(scan_in_chunks(rows), **OPTIONS, sample_weight=stored_weights)

    assert_same_fit(result, fastkm.kmeans(scan_in_chunks(X), **OPTIONS, sample_weight=weights))


@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize("is_in_memory", [False, True])
def test_fit_decodes_each_tile_once(n_threads, is_in_memory, scan_in_chunks, monkeypatch):
    array, expected = SlicedArray(X, (400, 2)), fastkm.kmeans(fastkm.scan(X), **OPTIONS)
    stream = scan_in_chunks(array)
    if is_in_memory:
        monkeypatch.setattr("fastkm._solvers.chunked.check_fit_memory", lambda *arguments: 2**30)
        monkeypatch.delattr("fastkm._io.scratch.TemporaryFile")
        stream = replace(stream, available_bytes=4 * X.nbytes)

    assert_same_fit(fastkm.kmeans(stream, **OPTIONS, n_threads=n_threads), expected)
    assert array.slices == [(0, 1), (0, 800), (800, 1600), (1600, 2400), (2400, 3000)]


@pytest.mark.parametrize("n_successful_writes", [0, 2])
def test_fit_continues_if_scratch_is_full(n_successful_writes, scan_in_chunks, monkeypatch):
    writes = iter(range(n_successful_writes))

    def write_until_full(file, rows, write=row_cache._write_rows):
        if next(writes, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(file, rows)

    monkeypatch.setattr(row_cache, "_write_rows", write_until_full)

    result = fastkm.kmeans(scan_in_chunks(SlicedArray(X)), **OPTIONS)

    assert_same_fit(result, fastkm.kmeans(scan_in_chunks(X), **OPTIONS))


@pytest.mark.parametrize("dtypes", [{}, {"0": "f8", "3": "i2"}, dict.fromkeys("01234", "i1")])
def test_cached_parquet_columns_keep_their_values(dtypes, scan_in_chunks, tmp_path):
    frame = pd.DataFrame(20 * X).rename(columns=str).astype(dtypes)
    frame.to_parquet(tmp_path / "x.parquet")
    options = {"n_clusters": 6, "init": frame[:6], "max_iter": 8}

    result = fastkm.kmeans(scan_in_chunks(tmp_path / "x.parquet"), **options)

    assert_same_fit(result, fastkm.kmeans(frame, **options))


def test_small_shards_are_merged_in_order(scan_in_chunks):
    parts = np.split(X, 30)
    parts[3], parts[20:24] = parts[3].astype(np.float64), [X[2000:2400]]

    chunks = [chunk.to_floats() for chunk in scan_in_chunks(parts).iter_chunks()]

    assert [*map(len, chunks)] == [300, 100, 900, 700, 400, 600]
    assert_array_equal(np.concatenate(chunks), X)


@pytest.mark.parametrize(("file", "row"), [(0, 0), (1, 0), (1, 9), (2, 9)])
def test_errors_name_the_file_of_a_merged_row(file, row, run_cli):
    parts = np.split(X[:30].copy(), 3)
    parts[file][row] = 0
    with pytest.raises(ValueError, match=rf"row {row} of X\[{file}\] is all zeros"):
        fastkm.kmeans(fastkm.scan(parts), 2, metric="cosine")

    parts[file][row, 2], parts[0][5, 1] = np.inf, np.nan
    for index, part in enumerate(parts):
        np.save(f"{index}.npy", part)
        pd.DataFrame(part, columns=[*"abcde"]).to_parquet(f"{index}.parquet")

    assert f"{file}.npy: inf in row {row}," in run_cli("fit", "*.npy", "-k", 2).error
    error = run_cli("fit", "*.parquet", "-k", 2, "--columns", "b,c").error
    assert f"{file}.parquet: inf in row {row + 1}," in error


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (SlicedArray(X[0]), r"X must be 2-D, with a known shape, but has shape \(5,\)"),
        (SlicedArray(X[:0]), "no rows"),
        (SlicedArray(X.astype(str)), "must hold numbers"),
        (SlicedArray(X, (2**30, 5)), "memory_limit is 1,024 MiB, but must be at least"),
        ([X, SlicedArray(X[:, :2])], r"X\[1\] has 2 columns, but 5 are expected"),
        ([[1, 2]], "source must be a path, an array with shape, dtype and slicing"),
        (pd.DataFrame({"dtype": [1]}), "got DataFrame"),
    ],
)
def test_scan_rejects_invalid_arrays(source, message):
    with pytest.raises(ValueError, match=message):
        fastkm.scan(source)


def test_array_that_shrinks_is_rejected():
    stream = fastkm.scan(array := SlicedArray(X))
    array.values = X[:10]

    with pytest.raises(ValueError, match="X has changed since it was opened"):
        fastkm.kmeans(stream, 2, n_threads=2)


@pytest.mark.parametrize(("n_threads", "expected"), [(1, False), (2, False), (3, True)])
def test_parquet_is_decoded_concurrently_only_within_n_threads(
    n_threads, expected, tmp_path, monkeypatch
):
    rows = np.random.default_rng(0).normal(size=(500, 3))
    pq.write_table(pa.table(dict(zip("xyz", rows.T, strict=True))), tmp_path / "rows.parquet")
    stream, flags = fastkm.scan(tmp_path / "rows.parquet"), []
    iter_batches = pq.ParquetFile.iter_batches

    def record_use_threads(*arguments, use_threads):
        flags.append(use_threads)
        return iter_batches(*arguments, use_threads=use_threads)

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", record_use_threads)
    monkeypatch.setattr(pa, "cpu_count", lambda: 3)
    monkeypatch.setattr("fastkm._io.stream._MIN_PREFETCHED_VALUES", 0)

    result = fastkm.kmeans(stream, 4, init=rows[:4], n_threads=n_threads)

    assert flags == [expected]
    assert_array_equal(result.centers, fastkm.kmeans(rows, 4, init=rows[:4]).centers)


def record_column_groups(monkeypatch):
    """Give Arrow three threads, and return the list that receives each group that it decodes."""
    groups, iter_batches = [], pq.ParquetFile.iter_batches

    def record_group(*arguments, use_threads):
        groups.append(("".join(arguments[-1]), use_threads))
        return iter_batches(*arguments, use_threads=use_threads)

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", record_group)
    monkeypatch.setattr(pa, "cpu_count", lambda: 3)
    monkeypatch.setattr("fastkm._io.parquet._MIN_GROUP_VALUES", 0)
    return groups


@pytest.mark.parametrize("n_threads", [2, 8])
def test_n_threads_and_memory_limit_bound_the_columns_decoded_at_once(
    n_threads, scan_in_chunks, tmp_path, monkeypatch
):
    frame = pd.DataFrame(X, columns=[*"abcde"]).astype({"c": "f8"})
    frame.to_parquet(tmp_path / "x.parquet", row_group_size=700)
    stream = scan_in_chunks(tmp_path / "x.parquet")
    groups = record_column_groups(monkeypatch)
    monkeypatch.setattr("fastkm._io.stream._MIN_PREFETCHED_VALUES", 0)
    options = {"n_clusters": 4, "init": frame[:4], "max_iter": 3, "n_threads": n_threads}

    assert_same_fit(fastkm.kmeans(stream, **options), fastkm.kmeans(frame, **options))
    assert groups == [("ab", True), ("cd", True), ("e", True)]


@pytest.mark.parametrize("batch_rows", [250, 700, 1000, 5000])
def test_column_groups_with_unequal_batches_stay_aligned(batch_rows, tmp_path, monkeypatch):
    indices = np.arange(len(X))
    text = pa.array(indices.astype(str), mask=indices % 7 == 0)
    lists = pa.array([[index] * (index % 3) if index % 5 else None for index in range(len(X))])
    columns = {"a": indices, "b": text, "c": text.dictionary_encode(), "d": X[:, 0], "e": lists}
    pq.write_table(table := pa.table(columns), tmp_path / "x.parquet", row_group_size=700)
    groups = record_column_groups(monkeypatch)

    reader = ParquetFile(tmp_path / "x.parquet").iter_batches(batch_rows, [*columns])
    batches = list(prefetch_items(reader, 2))

    assert groups == [("ab", True), ("cd", True), ("e", True)]
    assert max(map(len, batches)) <= batch_rows
    assert pa.Table.from_batches(batches).to_pydict() == table.to_pydict()


def test_prefetching_uses_one_other_thread_and_ends_it():
    def iter_threads():
        return (threading.current_thread() for _ in range(3))

    (thread,) = set(prefetch_items(iter_threads(), 2))

    assert not thread.is_alive()
    assert list(prefetch_items(iter_threads(), 1)) == [threading.current_thread()] * 3


def test_fit_of_a_standardized_stream_keeps_the_scaling(scan_in_chunks, tmp_path):
    rows = X * np.float32([1, 10, 100, 1000, 0]) + 50
    np.save(path := tmp_path / "x.npy", rows)
    in_memory = fastkm.standardize(rows)

    scaled = fastkm.standardize(scan_in_chunks(SlicedArray(rows)))
    result = fastkm.kmeans(scaled, **OPTIONS)
    fastkm.save(result, tmp_path / "model.json")

    for name in ("mean", "scale", "bounds"):
        assert_allclose(getattr(scaled.scaling, name), getattr(in_memory, name), rtol=1e-14)
    assert_same_fit(result, fastkm.kmeans(fastkm.standardize(path), **OPTIONS))
    assert_same_fit(result, fastkm.kmeans(fastkm.scan(scaled.transform(rows)), **OPTIONS))
    for source in (scaled, fastkm.standardize(scaled), rows, path, in_memory):
        assert_array_equal(result.predict(source), result.labels)
        assert_array_equal(fastkm.load(tmp_path / "model.json").predict(source), result.labels)


def test_scan_keeps_the_scaling_of_standardized_rows():
    scaled = fastkm.standardize(rows := 100 * X + 50)

    for source in (scaled, scaled.data, [scaled[:9], scaled[9:]]):
        result = fastkm.kmeans(fastkm.scan(source), **OPTIONS)
        assert_array_equal(result.predict(rows), result.labels)
    with pytest.raises(ValueError, match=r"X\[0\] and X\[1\] were standardized differently"):
        fastkm.scan([scaled, rows])
