"""Streamed fits of .npy and Parquet files."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import KINDS, assert_same_fit, make_clusters, make_random_case, split_randomly

import fastkm
from fastkm._chunked import sampling, stream_executor
from fastkm._io.adapter import as_stream
from fastkm._solvers.options import FitOptions

pytestmark = pytest.mark.filterwarnings("ignore::fastkm.FewDistinctRowsWarning")


@pytest.fixture(autouse=True)
def _read_each_shard_separately(monkeypatch):
    monkeypatch.setattr("fastkm._chunked.row_cache._MAX_CACHE_FRACTION", 0)
    monkeypatch.setattr("fastkm._io.shard_reader._MAX_SMALL_SHARD_ROWS", 0)


def make_blobs(n_rows=6000, n_columns=5, dtype=np.float64):
    rng = np.random.default_rng(0)
    X, _ = make_clusters(rng.normal(size=(20, n_columns)), n_rows // 20, 0.7, dtype)
    return rng.permutation(X)


def save_shards(directory, parts):
    for index, part in enumerate(parts):
        np.save(directory / f"part{index}.npy", part)
    return directory


def limit_available_bytes(stream, monkeypatch, available_bytes):
    monkeypatch.setattr("fastkm._solvers.chunked.check_fit_memory", lambda *arguments: 0)
    return replace(stream, available_bytes=available_bytes)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(8))
def test_streamed_fit_matches_in_memory_fit_for_any_shards(kind, seed, tmp_path, monkeypatch):
    X, k, weights = make_random_case(kind, seed)
    options = {"init": X[:k], "sample_weight": weights, "max_iter": 15}
    stream = fastkm.scan(save_shards(tmp_path, split_randomly(X, 12, seed)))
    if seed % 2:
        stream = limit_available_bytes(stream, monkeypatch, 8 * len(X))

    assert_same_fit(fastkm.kmeans(stream, k, **options), fastkm.kmeans(X, k, **options))


@pytest.mark.parametrize("available_bytes", [None, 0])
def test_bounds_persist_between_passes_with_every_plan(
    each_plan, available_bytes, tmp_path, monkeypatch
):
    X = make_blobs(5000, 20, np.float32)
    # The last three clusters are initially empty.
    initial_centers = np.vstack([X[:37], np.full((3, 20), 50)])
    expected = fastkm.kmeans(X, 40, init=initial_centers, max_iter=12)
    stream = fastkm.scan(save_shards(tmp_path, np.split(X, [2100, 2101])))
    if available_bytes is not None:
        stream = limit_available_bytes(stream, monkeypatch, available_bytes)

    for _ in each_plan:
        assert_same_fit(fastkm.kmeans(stream, 40, init=initial_centers, max_iter=12), expected)


def test_precision_increase_between_passes_does_not_change_result(tmp_path):
    rng = np.random.default_rng(0)
    X = (KINDS["blobs"](rng, 9000, 64) + 300 * rng.choice([-1, 1], (9000, 1))).astype(np.float32)
    path = save_shards(tmp_path, np.split(X, 2))

    assert_same_fit(fastkm.kmeans(path, 150, init=X[:150]), fastkm.kmeans(X, 150, init=X[:150]))


def test_late_passes_filter_few_rows(tmp_path, monkeypatch):
    X, _ = make_clusters(np.random.default_rng(0).normal(size=(64, 40)), 100, 0.1)
    filtered_row_counts = []
    monkeypatch.setattr(
        "fastkm._chunked.source.advise_random_access",
        lambda _, n: bool(filtered_row_counts.append(n)),
    )

    fastkm.kmeans(save_shards(tmp_path, [X]), 65, init=X[[*range(0, 6400, 100), 1]], tol=0)

    assert filtered_row_counts[0] == len(X)
    assert filtered_row_counts[-1] <= 128  # The split cluster, rounded up to tile groups.


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_seeded_fit_is_independent_of_storage_format(metric, tmp_path):
    X = make_blobs(40_000, 3, np.float32)
    weights = np.random.default_rng(0).integers(3, size=len(X))
    np.save(tmp_path / "fortran.npy", np.asfortranarray(X))
    pd.DataFrame(X, columns=list("abc")).to_parquet(tmp_path / "x.parquet", row_group_size=7000)
    (shards := tmp_path / "shards").mkdir()
    sources = [
        fastkm.scan(X),
        tmp_path / "fortran.npy",
        str(tmp_path / "x.parquet"),
        fastkm.scan(save_shards(shards, split_randomly(X, 14, 0)), memory_limit="64MiB"),
    ]

    first, *others = (
        fastkm.kmeans(source, 9, sample_weight=weights, random_state=3, metric=metric)
        for source in sources
    )

    assert_array_equal(first.labels, first.predict(X))
    for other in others:
        assert_same_fit(other, first)


def test_initialization_finds_single_row_clusters():
    X = np.random.default_rng(0).normal(size=(400_000, 2))
    X[[5, 200_000]] = [[1e4, 0], [0, -1e4]]

    for seed in range(3):
        assert sorted(fastkm.kmeans(fastkm.scan(X), 3, random_state=seed).sizes)[:2] == [1, 1]


def test_coreset_approximates_weighted_moments():
    rng = np.random.default_rng(0)
    X, weights = rng.lognormal(0, 1.5, (200_000, 2)), rng.random(200_000)
    with stream_executor.StreamExecutor(fastkm.scan(X), weights, None) as executor:
        size = sampling.compute_sample_size(5, 2)
        statistics, sample = sampling.draw_sample(executor, "euclidean", size, 0)
        options = FitOptions(5).to_core(0, is_float32=False)
        table, coreset_weights = sampling.draw_coreset(
            executor, sample, statistics, options, size, None
        )

    assert table.n_rows < len(X) / 5
    assert_allclose(coreset_weights.sum() * weights.max(), weights.sum(), rtol=0.03)
    assert_allclose(
        coreset_weights @ table.to_floats() ** 2 * weights.max(), weights @ X**2, rtol=0.05
    )


def test_n_passes_is_independent_of_n_clusters():
    stream, passes = fastkm.scan(make_blobs(300_000, 12), memory_limit="100MiB"), []

    def iter_counted_chunks():
        passes.append(1)
        return stream.iter_chunks()

    fastkm.kmeans(replace(stream, iter_chunks=iter_counted_chunks), 200, max_iter=1, random_state=0)

    assert len(passes) == 5  # Two for the sample, two assignments and the inertia.


def test_streamed_fit_warns_on_fewer_weighted_rows_than_clusters():
    with pytest.warns(fastkm.FewDistinctRowsWarning):
        result = fastkm.kmeans(fastkm.scan(np.eye(4)), 3, sample_weight=[1, 0, 0, 1])

    assert result.inertia == 0


def test_scan_matches_parquet_columns_by_name(tmp_path):
    frame = pd.DataFrame(make_blobs(600, 2), columns=["a", "b"], index=np.arange(600) ** 2)
    frame[:200].to_parquet(tmp_path / "part.2.parquet")
    frame[:0].to_parquet(tmp_path / "part.3.parquet")
    frame[200:][["b", "a"]].assign(note="x").to_parquet(tmp_path / "part.10.parquet")
    (tmp_path / "_metadata.parquet").write_text("not data")
    expected = fastkm.KMeans(4, init=frame[:4]).fit(frame)

    model = fastkm.KMeans(4, init=frame[:4]).fit(tmp_path)

    assert_array_equal(model.labels_, expected.labels_)
    assert_array_equal(model.predict(tmp_path), expected.labels_)
    assert_array_equal(model.feature_names_in_, ["a", "b"])
    assert model.score(tmp_path) == pytest.approx(-expected.inertia_, rel=1e-14)
    swapped = fastkm.Model(expected.cluster_centers_[:, ::-1], ("b", "a"))
    assert_array_equal(swapped.predict(tmp_path), expected.labels_)


@pytest.mark.parametrize("kind", [pa.list_(pa.float32()), pa.list_(pa.float32(), 5)])
def test_scan_reads_list_column_as_vectors(kind, tmp_path):
    X = make_blobs(200, 5, np.float32)
    pq.write_table(pa.table({"id": range(200), "v": pa.array(X.tolist(), kind)}), tmp_path / "x")

    result = fastkm.kmeans(fastkm.scan(tmp_path / "x", columns=["v"]), 3, init=X[:3])

    assert_same_fit(result, fastkm.kmeans(X, 3, init=X[:3]))


@pytest.mark.parametrize(
    ("value", "message"),
    [(None, r"NaN \(a missing value\) at row 7"), ([1.0], "row 7, column 'v', has length 1")],
)
def test_invalid_list_error_names_row(value, message, tmp_path):
    vectors = make_blobs(20, 3).tolist()
    vectors[7] = value
    pq.write_table(pa.table({"v": vectors}), tmp_path / "x")

    with pytest.raises(ValueError, match=message):
        fastkm.kmeans(tmp_path / "x", 2)


def test_mixed_dtype_shards_match_their_concatenation(tmp_path):
    parts = [
        make_blobs(100, 3, np.float32),
        (9 * make_blobs(100, 3)).astype(">i2"),
        make_blobs(100, 3) / 3,
    ]
    X = np.concatenate(parts)[:, [2, 0]]
    stream = fastkm.scan(save_shards(tmp_path, parts), columns=[2, 0])

    assert_same_fit(fastkm.kmeans(stream, 5, init=X[:5]), fastkm.kmeans(X, 5, init=X[:5]))


@pytest.mark.parametrize("mode", ["c", "r+"])
def test_scan_reads_and_preserves_memory_map_changes(mode, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((3000, 2)))
    X = np.load(tmp_path / "x.npy", mmap_mode=mode)
    X[1000:] = 5

    result = fastkm.kmeans(fastkm.scan(X[500:]), 2, init=[[0, 0], [4, 4]])

    assert result.sizes.tolist() == [500, 2000]
    assert X.sum() == 20_000


def test_labels_spill_to_memory_map(tmp_path, monkeypatch):
    X = make_blobs()
    stream = limit_available_bytes(fastkm.scan(X, scratch=tmp_path), monkeypatch, 1000)

    result = fastkm.kmeans(stream, 4, init=X[:4])

    assert isinstance(result.labels, np.memmap)
    assert_array_equal(result.labels, result.predict(X))
    assert_array_equal(result.predict(stream), result.labels)
    assert list(tmp_path.iterdir()) == []


def test_choose_k_reports_sampled_rows(tmp_path, monkeypatch):
    monkeypatch.setattr("fastkm._selection.rows._MAX_SAMPLE_ROWS", 1000)
    X, _ = make_clusters(10 * np.eye(3), 2000, 1)

    vote = fastkm.choose_k(save_shards(tmp_path, np.split(X, 3)), range(2, 6))

    assert vote.best_k == 3
    assert "a sample of 1,000 of the 6,000 rows" in str(vote)
    assert_array_equal(vote.labels[3], vote.fits[3].predict(X[vote.rows]))


def test_invalid_value_error_names_shard(tmp_path):
    X = make_blobs(100, 2)
    X[57, 1] = np.inf

    with pytest.raises(ValueError, match=r"part1.npy contains infinity at row 7, column 1"):
        fastkm.kmeans(save_shards(tmp_path, np.split(X, 2)), 2)


def test_fit_rejects_file_modified_after_scan(tmp_path):
    stream = fastkm.scan(save_shards(tmp_path, [make_blobs(100, 2)]))
    save_shards(tmp_path, [make_blobs(60, 2)])

    with pytest.raises(ValueError, match=r"part0\.npy: the file has changed"):
        fastkm.kmeans(stream, 2)


@pytest.mark.parametrize(
    ("parts", "scan_options", "fit_options", "message"),
    [
        ([np.eye(3), np.eye(4)], {}, {}, "part1.npy has 4 columns, but 3 are expected"),
        ([np.zeros((0, 3))], {}, {}, "no rows"),
        ([], {}, {}, "has no .npy or .parquet files"),
        ([np.zeros((2, 2, 2))], {}, {}, "must be 2-D"),
        ([np.array([["a"]])], {}, {}, "not a .npy array of numbers"),
        ([np.eye(3)], {"columns": [3]}, {}, "has no column 3"),
        ([np.eye(3)], {"memory_limit": "1MB"}, {}, "at least 64 MiB to read"),
        ([np.eye(3)], {"memory_limit": "lots"}, {}, "a size such as"),
        ([np.eye(3)], {"scratch": "nowhere"}, {}, "must be a directory"),
        ([np.eye(3)], {}, {"sample_weight": [1, 2]}, "sample_weight must have shape"),
        ([np.eye(3)], {}, {"sample_weight": [0, 0, 0]}, "all zero"),
        ([np.eye(3)], {}, {"sample_weight": [1, 1, -1]}, "-1.0 at row 2"),
        ([np.eye(3)], {}, {"metric": "manhattan"}, "requires dense X in memory"),
        ([np.eye(3)], {}, {"n_clusters": 4}, "more clusters than rows"),
        ([np.eye(600)], {"memory_limit": 2**26}, {"n_clusters": 500}, "to fit 500 clusters"),
    ],
)
def test_scan_and_fit_reject_invalid_input(parts, scan_options, fit_options, message, tmp_path):
    directory = save_shards(tmp_path, parts)

    with pytest.raises(ValueError, match=message):
        fastkm.kmeans(fastkm.scan(directory, **scan_options), **{"n_clusters": 2, **fit_options})


@pytest.mark.parametrize("name", ["x.npy", "x.parquet"])
def test_scan_rejects_truncated_file(name, tmp_path):
    np.save(tmp_path / "x.npy", make_blobs())
    pd.DataFrame(make_blobs()).rename(columns=str).to_parquet(tmp_path / "x.parquet")
    os.truncate(tmp_path / name, 9000)

    with pytest.raises(ValueError, match=f"{name}: not a readable"):
        fastkm.scan(tmp_path / name)


MEMORY_LIMITED_FIT_SCRIPT = """
import resource, sys, numpy as np, fastkm
fastkm.kmeans(fastkm.scan(np.random.default_rng(0).random((50_000, 4))), 9)  # Starts the threads.
pages = int(open("/proc/self/statm").read().split()[0])
resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + 2**26, -1))
rows = fastkm.scan(sys.argv[1], memory_limit=2**26)
print(*sorted(fastkm.kmeans(rows, 4, random_state=0).sizes))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process size from /proc")
@pytest.mark.skipif("LD_PRELOAD" in os.environ, reason="a sanitizer has its own allocator")
def test_fit_handles_file_larger_than_address_space_limit(tmp_path):
    block, _ = make_clusters(50 * np.eye(4, 16), 2**12, 1, np.float32)
    X = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float32, (2**22, 16))
    X.reshape(-1, *block.shape)[:] = block
    del X

    command = [sys.executable, "-c", MEMORY_LIMITED_FIT_SCRIPT, tmp_path / "x.npy"]
    process = subprocess.run(command, capture_output=True, text=True)

    assert process.stdout.split() == [str(2**20)] * 4, process.stderr
    (tmp_path / "x.npy").unlink()


@pytest.mark.parametrize("columns", [["v[0]"], ["v[0]", "v[1]", "v[2]"], ["a[0]"]])
def test_scan_rejects_partial_list_column(columns, tmp_path):
    pd.DataFrame({"a": [1.0], "v": [[2.0, 3.0]]}).to_parquet(path := tmp_path / "x.parquet")

    assert fastkm.scan(path, columns=["v[0]", "v[1]"]).shape == (1, 2)
    with pytest.raises(ValueError, match="a column of lists is read whole"):
        fastkm.scan(path, columns=columns)


@pytest.mark.parametrize("n_files", [1, 3])
def test_identifiers_are_rejected_by_every_pass_over_a_path(n_files, tmp_path):
    frame = pd.DataFrame({"x": np.arange(30) / 7, "counter": np.arange(30)})
    for index, rows in enumerate(np.split(np.arange(30), n_files)):
        frame.iloc[rows].to_parquet(tmp_path / f"{index}.parquet", index=False)
    stream = as_stream(tmp_path)

    for _ in range(2):
        with pytest.raises(ValueError, match="column 'counter' holds identifiers"):
            fastkm.kmeans(stream, 2)
