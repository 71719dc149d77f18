from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import make_clusters, make_customers

import fastkm
from fastkm._io import stream
from fastkm._standardize import compute_streamed_scaling


@pytest.fixture
def frame(run_cli):
    frame = make_customers()
    frame.loc[[3, 40], "change"] = np.nan
    frame.loc[5, "city"] = "=1+1"
    frame.to_parquet("single.parquet")
    Path("parts").mkdir()
    for index, rows in enumerate(np.split(np.arange(60), [3, 4, 35])):
        frame.iloc[rows].to_parquet(f"parts/{index}.parquet", index=False)
    return frame


@pytest.mark.parametrize("source", [["parts"], ["single.parquet", "--memory-limit", "100MB"]])
def test_a_streamed_table_is_treated_as_one_in_memory(run_cli, frame, source):
    expected = run_cli("fit", "single.parquet", "-k", 3, "--json", "--out", "a.csv").json

    actual = run_cli("fit", *source, "-k", 3, "--json", "--out", "b.csv").json

    for key in ("k", "sizes", "columns", "n_rows", "n_rows_missing", "standardized", "method"):
        assert actual[key] == expected[key]
    assert_allclose(actual["centers"], expected["centers"], rtol=1e-12)
    assert_allclose(actual["inertia"], expected["inertia"], rtol=1e-12)
    assert Path("b.csv").read_bytes() == Path("a.csv").read_bytes()


def test_predict_gives_the_labels_of_the_fit_in_every_format(run_cli, frame):
    fitted = run_cli(
        "fit", "parts", "-k", 3, "--missing", "drop", "--model", "m.json", "--out", "fit.npy"
    )
    run_cli("predict", "m.json", "parts", "--out", "rows.parquet")
    printed = run_cli("predict", "m.json", "parts").out

    labels, rows = np.load("fit.npy"), pd.read_parquet("rows.parquet")
    assert "Divided the rows into 3 clusters with kmeans" in fitted.out
    assert np.flatnonzero(labels < 0).tolist() == [3, 40]
    assert_array_equal(rows.pop("cluster").fillna(-1), labels)
    pd.testing.assert_frame_equal(rows, frame)
    assert printed == run_cli("predict", "m.json", "single.parquet").out


def test_npy_shards_with_some_columns_and_a_checkpoint(run_cli):
    X, truth = make_clusters([[0, 0, 0], [9, 0, 9]], [40, 20], 1, np.float32)
    np.save("a.npy", X[:25])
    np.save("b.npy", X[25:])

    outputs = ["--checkpoint", "c", "--out", "o.csv", "--json"]
    actual = run_cli("fit", "a.npy", "b.npy", "-k", 2, "--exclude", "x1", *outputs).json

    rows = pd.read_csv("o.csv")
    assert (actual["columns"], actual["standardized"]) == (["x0", "x2"], False)
    assert_array_equal(rows.pop("cluster"), truth)
    assert_array_equal(rows.to_numpy(np.float32), X)
    assert not Path("c").exists()


def test_written_rows_keep_partition_keys_and_values_of_every_file(run_cli):
    X, truth = make_clusters([[0], [9]], [3000, 2000], 1)
    late = np.r_[np.full(2500, np.nan), X[2500:, 0]]
    frame = pd.DataFrame({"a": X[:, 0], "late": late, "note": [None] * 3000 + ["007"] * 2000})
    for year, part in frame.groupby(truth + 2020):
        Path(f"parts/year={year}").mkdir(parents=True)
        part.astype({"note": object}).to_parquet(f"parts/year={year}/0.parquet", index=False)

    actual = run_cli(
        "fit", "parts", "-k", 2, "--exclude", "note", "--out", "o.parquet", "--json"
    ).json

    rows = pd.read_parquet("o.parquet")
    assert (actual["columns"], actual["sizes"]) == (["a", "late"], [3000, 2000])
    assert_array_equal(rows.year.astype(int), truth + 2020)
    assert rows.note.fillna("").tolist() == [""] * 3000 + ["007"] * 2000


def test_files_with_incompatible_types_are_rejected_before_the_fit(run_cli):
    pd.DataFrame({"a": [1.0, 2.0], "b": [0.5, 7.0]}).to_parquet("1.parquet")
    pd.DataFrame({"a": [3.0, 4.0], "b": ["007", "1"]}).to_parquet("2.parquet")
    files = ["1.parquet", "2.parquet", "--model", "m.json"]

    result = run_cli("fit", *files, "-k", 2, "--columns", "a", "--out", "o.csv")

    assert "incompatible column types" in result.error
    assert not Path("m.json").exists()


def test_a_model_of_a_list_column_labels_its_own_file(run_cli):
    X, truth = make_clusters([[0, 0], [9, 9]], [6, 4], 1)
    pd.DataFrame({"id": range(10), "v": X.tolist()}).to_parquet("e.parquet")
    limit = ["--memory-limit", "100MB"]

    run_cli("fit", "e.parquet", "-k", 2, "--columns", "v", "--model", "m.json", *limit)

    assert run_cli("predict", "m.json", "e.parquet", "--json", *limit).json["sizes"] == [6, 4]
    assert_array_equal(fastkm.load("m.json").predict("e.parquet"), truth)


def test_the_scaling_does_not_depend_on_the_memory_limit(monkeypatch):
    X = np.random.default_rng(0).normal([1e9, 0, 5], [1, 1e-200, 0], (300_000, 3))
    expected = fastkm.standardize(X)
    _, mean, scale, _ = compute_streamed_scaling(fastkm.scan(X).iter_chunks(), 3, None)
    monkeypatch.setattr(stream, "_MAX_CHUNK_BYTES", 777_777)

    assert_array_equal(
        compute_streamed_scaling(fastkm.scan(X).iter_chunks(), 3, None)[1:3], [mean, scale]
    )
    assert_allclose([mean, scale], [expected.mean, expected.scale], rtol=1e-9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("parts --report r.html", "does not support streaming"),
        ("parts --method ward", "cannot be streamed"),
        ("parts --out parts/0.parquet", "part of the input directory"),
        ("parts --out x.npy --checkpoint x.npy", "the same file"),
        ("parts --checkpoint single.parquet", "is not a checkpoint"),
        ("parts --memory-limit 1MB", "at least 65 MiB"),
        ("parts --memory-limit much", "expected a size"),
        ("parts --silhouette --out o.csv", "does not support streaming"),
        ("- --memory-limit 1GB", "standard input cannot be streamed"),
        ("text.csv --memory-limit 1GB", "only .npy and Parquet files can be streamed"),
        ("absent.npy --memory-limit 1GB", "No such file"),
    ],
)
def test_invalid_input_gives_a_one_line_error(run_cli, frame, arguments, message):
    frame.to_csv("text.csv")

    assert message in run_cli("fit", *arguments.split(), "-k", 3).error


def test_an_empty_file_is_ignored_and_an_extra_column_is_reported(run_cli):
    pd.DataFrame({"z": []}).to_parquet("0.parquet")
    pd.DataFrame({"a": [0.5, 9.5]}).to_parquet("1.parquet")
    pd.DataFrame({"a": [1.5, 8.5], "b": [1.5, 2.5]}).to_parquet("2.parquet")

    actual = run_cli("fit", ".", "-k", 2, "--json").json

    assert (actual["columns"], actual["sizes"]) == (["a"], [2, 2])
    assert "Left out as absent from the first file: b." in actual["notes"]
