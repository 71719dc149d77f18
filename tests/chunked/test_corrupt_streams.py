"""Corrupt shards and checkpoints give a ValueError or one line, never a traceback or a crash."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from corruption import COLUMNS, flip_random_bits, make_parquet
from processes import linux_only

import fastkm
from fastkm._cli import commands
from fastkm._io import shards


@pytest.fixture
def fit(run_cli, tmp_path):
    def run(content, *options):
        (tmp_path / "table").write_bytes(content)
        return run_cli("fit", "table", "-k", 1, "--json", "--memory-limit", "128MiB", *options)

    return run


def test_randomly_corrupted_parquet_is_read_or_rejected(tmp_path):
    def read_rows(content):
        (tmp_path / "table").write_bytes(content)
        stream = fastkm.scan(tmp_path / "table", columns=["a", "b"])
        return np.concatenate([chunk.to_floats() for chunk in stream.iter_chunks()])

    intact = make_parquet(COLUMNS, store_schema=False)
    assert read_rows(intact).T.tolist() == [COLUMNS["a"], COLUMNS["b"]]

    shapes, n_rejected = set(), 0
    for content in flip_random_bits(intact, 500):
        try:
            shapes.add(read_rows(content).shape)
        except ValueError:
            n_rejected += 1

    assert shapes == {(4, 2)}
    assert n_rejected > 0


@pytest.mark.parametrize("count", [b"\x06", b"\x0a"])
def test_a_wrong_row_count_is_rejected(count, fit):
    # In the footer's encoding: 4 rows, and then the list of one row group.
    content = make_parquet(COLUMNS).replace(b"\x16\x08\x19\x1c", b"\x16" + count + b"\x19\x1c")

    assert "corrupt" in fit(content).error


def test_text_that_is_not_utf_8_is_rejected(fit):
    assert "not a readable Parquet" in fit(make_parquet(COLUMNS).replace(b"six", b"si\xf0")).error


@pytest.mark.parametrize("metadata", ["3", "[1]", '{"index_columns": null}'])
def test_invalid_pandas_metadata_is_ignored(metadata, fit):
    assert fit(make_parquet(COLUMNS, {"pandas": metadata})).json["columns"] == ["a", "b"]


@pytest.mark.parametrize(
    "column",
    [
        pa.array([Decimal(1)] * 4, pa.decimal256(50, 2)),
        pa.array([5] * 4, pa.timestamp("ms", "Mars/Olympus")),
    ],
    ids=["wide decimal", "unknown zone"],
)
def test_a_column_that_polars_cannot_hold_gives_a_one_line_error(column, fit):
    content = make_parquet(COLUMNS | {"unusual": column})

    assert "--columns" in fit(content).error
    assert "use .parquet" in fit(content, "--columns", "a,b", "--out", "out.csv").error


def test_a_column_of_maps_is_not_taken_for_vectors(fit):
    maps = pa.array([[("a", 1)]] * 4, pa.map_(pa.string(), pa.int8()))

    assert (
        "'unusual'"
        in fit(make_parquet(COLUMNS | {"unusual": maps}), "--columns", "a,unusual").error
    )


@pytest.mark.parametrize(
    "header",
    [
        "{'descr': '<f8', 'fortran_order': False, 'shape': (True, True)}",
        "{'descr': ('f8',), 'fortran_order': False, 'shape': (1, 1)}",
        "{'descr': '<f8', (): 1}",
        "{[]: 1}",
        "-" * 4000 + "1",
    ],
    ids=lambda header: header[:20],
)
def test_an_invalid_npy_header_is_rejected(header, run_cli):
    start = b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little")
    Path("x.npy").write_bytes(start + header.encode() + bytes(8))

    assert "x.npy" in run_cli("fit", "x.npy", "-k", 1).error
    with pytest.raises(ValueError, match=r"x\.npy"):
        fastkm.scan("x.npy")


FILE_CHANGES = {
    "save": lambda path: np.save(path, np.ones((9000, 4))),
    "truncate": lambda path: os.truncate(path, 200),
}


def save_old_array(path, order="C"):
    np.save(path, np.asarray(np.random.default_rng(0).random((9000, 4)), order=order))
    os.utime(path, (0, 0))  # A write within one clock tick could keep the modification time.
    return path


@pytest.mark.parametrize("change", FILE_CHANGES)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_npy_file_that_changes_while_a_chunk_is_in_use_is_rejected(
    change, order, metric, tmp_path
):
    path = save_old_array(tmp_path / "x.npy", order)
    stream = fastkm.scan(path)

    def iter_chunks():
        for chunk in stream.iter_chunks():
            FILE_CHANGES[change](path)
            yield chunk

    uncached = replace(stream, iter_chunks=iter_chunks, available_bytes=400_000)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fastkm._solvers.chunked.check_fit_memory", lambda *arguments: 0)
        with pytest.raises(ValueError, match=r"x\.npy: the file has changed"):
            fastkm.kmeans(uncached, 3, metric=metric)


@pytest.mark.parametrize("change", FILE_CHANGES)
def test_a_npy_file_that_changes_during_the_last_read_is_rejected(change, tmp_path, monkeypatch):
    def select_columns(*arguments, select=shards._select_columns):
        FILE_CHANGES[change](tmp_path / "x.npy")
        return select(*arguments)

    stream = fastkm.scan(save_old_array(tmp_path / "x.npy"))
    monkeypatch.setattr(shards, "_select_columns", select_columns)

    with pytest.raises(ValueError, match=r"x\.npy: the file has changed"):
        fastkm.Model(np.eye(4)).predict(stream)


@linux_only
def test_a_bus_error_outside_a_stream_is_still_fatal(tmp_path):
    script = """if True:
        import os, sys, fastkm, numpy as np
        chunk = next(fastkm.scan(sys.argv[1]).iter_chunks())
        rows = np.load(sys.argv[1], mmap_mode="r")
        os.truncate(sys.argv[1], 200)
        print(chunk.take([-1]).sum(), flush=True)
        print(rows[-1].sum())
    """
    command = [sys.executable, "-c", script, save_old_array(tmp_path / "x.npy")]
    process = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=60)

    assert (process.stdout, process.returncode) == ("0.0\n", -signal.SIGBUS)


@pytest.mark.parametrize("change", FILE_CHANGES)
def test_a_fit_in_memory_uses_the_rows_that_it_read(change, run_cli, monkeypatch):
    def cluster_table(*arguments, fit=commands.cluster_table):
        FILE_CHANGES[change]("x.npy")
        return fit(*arguments)

    expected = run_cli("fit", save_old_array("x.npy"), "-k", 3, "--json").json
    monkeypatch.setattr(commands, "cluster_table", cluster_table)

    assert run_cli("fit", "x.npy", "-k", 3, "--json").json == expected


@linux_only
@pytest.mark.parametrize("change", FILE_CHANGES)
def test_a_fit_in_memory_rejects_a_mapped_file_that_changes(change, run_cli, monkeypatch):
    def cluster_table(*arguments, fit=commands.cluster_table):
        FILE_CHANGES[change]("x.npy")
        return fit(*arguments)

    monkeypatch.setattr(shards, "_MAX_READ_BYTES", 0)
    monkeypatch.setattr(commands, "cluster_table", cluster_table)

    result = run_cli("fit", save_old_array("x.npy"), "-k", 3, "--out", "labels.npy")

    assert result.code == 1
    assert "x.npy: the file has changed" in result.err
    assert not Path("labels.npy").exists()


def test_streamed_long_doubles_are_written_back(run_cli):
    np.save("x.npy", np.longdouble([[1, 2], [3, 4.5]]))

    assert (
        run_cli("fit", "x.npy", "-k", 1, "--memory-limit", "128MiB", "--out", "out.csv").code == 0
    )
    assert Path("out.csv").read_text().endswith("3.0,4.5,0\n")


@pytest.mark.parametrize(
    "change",
    [
        {"centers": np.ones((3, 2))},
        {"centers": np.ones((7, 1))},
        {"centers": np.full((7, 2), np.nan)},
        {"centers": np.full((7, 2), "1")},
        {"centers": 1.0},
        {"n_iter": -1},
        {"n_iter": None},
        {"spread": [1.0]},
        {"job": 3},
        {"job": None},
    ],
)
def test_a_checkpoint_with_impossible_fields_is_rejected(change, tmp_path):
    X = np.arange(1200.0).reshape(-1, 2) ** 2 % 101
    with np.load(Path(__file__).parents[1] / "data" / "checkpoint-v1.npz") as file:
        fields = json.loads(str(file["header"])) | {"centers": file["centers"]} | change
    np.savez(tmp_path / "fit.npz", centers=fields.pop("centers"), header=json.dumps(fields))

    with pytest.raises(ValueError, match="corrupt"):
        fastkm.kmeans(fastkm.scan(X), 7, init=X[:7], checkpoint=tmp_path / "fit.npz")
