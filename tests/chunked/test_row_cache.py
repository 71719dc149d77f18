"""A fit reads its rows from memory, from a scratch file or from the source, with equal results."""

import gc
import weakref
from unittest.mock import Mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import KINDS, assert_same_fit, make_random_case, remove_values, split_randomly

import fastkm
from fastkm import _core
from fastkm._chunked import row_cache, source
from fastkm._chunked.checkpoint import Checkpoint
from fastkm._runtime.config import make_resources

pytestmark = pytest.mark.filterwarnings("ignore::fastkm.FewDistinctRowsWarning")

X = np.random.default_rng(0).normal(size=(900, 3)).astype(np.float32)
OPTIONS = {"n_clusters": 6, "init": X[:6], "max_iter": 6}


@pytest.fixture(params=["memory", "scratch", "source"])
def storage(request, monkeypatch):
    """Selects the cache. The first pass has chunks of 100 rows, and a mapped chunk 400."""
    monkeypatch.setattr("fastkm._io.stream._MAX_CHUNK_BYTES", 100 * (3 * 8 + 64))
    monkeypatch.setattr(row_cache, "_MAX_MAPPED_CHUNK_BYTES", 400 * (3 * 4 + 64))
    if request.param != "memory":
        monkeypatch.setattr(row_cache, "_MAX_CACHE_FRACTION", 0)
    return request.param


def write_rows(rows, storage, directory):
    if storage == "source":
        np.save(path := directory / "x.npy", rows)
    else:
        table = pa.table(dict(zip("xyz", rows.T, strict=True)))
        pq.write_table(table, path := directory / "x.parquet")
    return path


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (X, {"metric": "cosine"}),
        (X, {"sample_weight": np.arange(len(X)) % 3}),
        (remove_values(X, 0.3), {"nan_policy": "omit"}),
        ((30 * X).astype(np.int16), {}),
    ],
)
def test_cached_fit_matches_in_memory_fit(rows, options, storage, tmp_path):
    result = fastkm.kmeans(write_rows(rows, storage, tmp_path), **OPTIONS, **options)

    assert_same_fit(result, fastkm.kmeans(rows, **OPTIONS, **options))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(2))
def test_rows_in_one_array_match_in_memory_fit(kind, seed, monkeypatch):
    rows, k, weights = make_random_case(kind, seed)
    options = {"init": rows[:k], "sample_weight": weights, "max_iter": 15}
    monkeypatch.delattr(source.ChunkSource, "assign")

    result = fastkm.kmeans(fastkm.scan(split_randomly(rows, 5, seed)), k, **options)

    assert_same_fit(result, fastkm.kmeans(rows, k, **options))


def test_iterations_use_larger_chunks(storage, tmp_path, monkeypatch):
    row_counts, assign = [], source.ChunkRequest.assign

    def record_row_count(self, centers, shifts, chunk):
        row_counts.append(chunk.table.n_rows)
        return assign(self, centers, shifts, chunk)

    monkeypatch.setattr(source.ChunkRequest, "assign", record_row_count)

    fastkm.kmeans(write_rows(X, storage, tmp_path), **OPTIONS)

    assert row_counts == ([] if storage == "memory" else [400, 400, 100] * 7)


def test_two_mapped_chunks_take_at_most_a_quarter_of_the_limit(tmp_path):
    np.lib.format.open_memmap(path := tmp_path / "x.npy", "w+", np.float32, (2**20, 128))
    stream = fastkm.scan(path, memory_limit=2**28)

    with row_cache.cache_rows(stream, stream.available_bytes, 1) as cache:
        chunk = next(cache.enlarge_chunks().iter_chunks())

    assert next(stream.iter_chunks()).nbytes < chunk.nbytes <= 2**28 / 4 / 2


def test_error_names_the_row_after_the_checksum_pass(storage, tmp_path):
    rows = X.copy()
    rows[777, 1] = np.inf

    with pytest.raises(ValueError, match=r"x\.\w+ contains infinity at row 777, column 1"):
        fastkm.kmeans(write_rows(rows, storage, tmp_path), **OPTIONS, checkpoint=tmp_path / "fit")


def test_fit_resumes_from_every_cache(storage, tmp_path, monkeypatch):
    def write_and_interrupt(self, state, write=Checkpoint.write):
        write(self, state)
        if state.n_iter == 3:
            raise InterruptedError

    path, options = write_rows(X, storage, tmp_path), OPTIONS | {"checkpoint": tmp_path / "fit"}
    monkeypatch.setattr(Checkpoint, "write", write_and_interrupt)
    with pytest.raises(InterruptedError):
        fastkm.kmeans(path, **options)

    assert_same_fit(fastkm.kmeans(path, **options), fastkm.kmeans(X, **OPTIONS))


def test_decoder_memory_is_released_before_the_iterations(storage, tmp_path, monkeypatch):
    path, pool, release_counts = write_rows(X, storage, tmp_path), Mock(), []

    def record_release_count(*arguments, run_lloyd=source.ChunkSource.run_lloyd):
        release_counts.append(pool.release_unused.call_count)
        return run_lloyd(*arguments)

    monkeypatch.setattr(pa, "default_memory_pool", lambda: pool)
    monkeypatch.setattr(source.ChunkSource, "run_lloyd", record_release_count)

    fastkm.kmeans(path, **OPTIONS)

    assert release_counts == [0 if storage == "source" else 1]


def test_cached_rows_are_freed_without_garbage_collection(monkeypatch):
    references, copy_rows = [], row_cache._copy_rows

    def record_array(chunk, out, n_threads):
        references.append(weakref.ref(out.base))
        copy_rows(chunk, out, n_threads)

    monkeypatch.setattr(row_cache, "_copy_rows", record_array)
    gc.disable()
    try:
        fastkm.kmeans(fastkm.scan(X), **OPTIONS)
        assert [reference() for reference in references] == [None]
    finally:
        gc.enable()


@pytest.mark.parametrize("out", [X[1:], X[:, 1:].copy(), X.astype(float), np.asfortranarray(X)])
def test_copy_row_major_rejects_invalid_output(out):
    with pytest.raises(ValueError, match=r"^out"):
        _core.copy_row_major([X], out, make_resources(0, 1))
