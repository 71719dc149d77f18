"""--distance, --nearest and --keep, in memory and streamed, in every output format."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import make_customers
from scipy.spatial.distance import cdist

import fastkm
from fastkm import _predict
from fastkm._io import stream
from fastkm._io.parquet import ParquetFile
from fastkm._tabular import arrays, write

FEATURES = ["Größe €", "visits", "change"]
NEAREST_COLUMNS = [f"nearest_{n}_{value}" for n in (1, 2) for value in ("cluster", "distance")]
READERS = {
    "o.csv": pd.read_csv,
    "o.tsv": lambda path: pd.read_csv(path, sep="\t"),
    "o.parquet": pd.read_parquet,
}


@pytest.fixture
def frame(run_cli, monkeypatch):
    """A table with excluded rows, in batches so small that some have only such rows."""
    monkeypatch.setattr(_predict, "_NEAREST_CENTERS_PER_BATCH", 8)
    monkeypatch.setattr(write, "_ADDED_VALUES_PER_CHUNK", 100)
    monkeypatch.setattr(arrays, "_BYTES_PER_WRITE", 500)
    frame = make_customers()
    frame.loc[[0, 4, 5, 6, 7, 59], FEATURES] = np.nan
    frame.to_csv("in.csv", index=False)
    frame.to_parquet("in.parquet")
    for index, rows in enumerate(np.split(np.arange(60), [1, 35])):
        Path(f"parts/part={index}").mkdir(parents=True)
        frame.iloc[rows].to_parquet(f"parts/part={index}/rows.parquet", index=False)
    return frame


def compute_expected(frame, model_path):
    """Return the distances from all rows to the model's centers, with NaN in excluded rows."""
    model = fastkm.load(model_path)
    return cdist((frame[FEATURES] - model.mean) / model.scale, model.centers)


@pytest.mark.parametrize("source", ["in.csv", "in.parquet", "parts"])
@pytest.mark.parametrize("out", READERS)
def test_fit_and_predict_write_distances_beside_kept_columns(run_cli, frame, source, out):
    options = ["--out", out, "--distance", "--nearest", 2, "--keep", "city, Sl_No"]
    assert run_cli("fit", source, "-k", 3, "--model", "m.json", *options).code == 0
    fitted = READERS[out](out)
    assert run_cli("predict", "m.json", source, *options).code == 0

    expected, is_included = compute_expected(frame, "m.json"), frame["change"].notna()
    pd.testing.assert_frame_equal(READERS[out](out), fitted)
    assert list(fitted) == ["city", "Sl_No", "cluster", "cluster_distance", *NEAREST_COLUMNS]
    assert_array_equal(fitted[["city", "Sl_No"]], frame[["city", "Sl_No"]])
    assert fitted[~is_included].iloc[:, 2:].isna().all(axis=None)
    assert_allclose(fitted.filter(like="distance"), np.sort(expected)[:, [0, 0, 1]], rtol=1e-12)
    clusters = fitted[["cluster", *NEAREST_COLUMNS[::2]]][is_included]
    assert_array_equal(clusters, expected.argsort()[is_included][:, [0, 0, 1]])


@pytest.mark.parametrize("source", ["in.parquet", "parts"])
def test_npy_output_is_a_structured_array(run_cli, frame, source, monkeypatch):
    monkeypatch.setattr(stream, "_BUDGET_DIVISOR", 1 << 20)  # The results are memory-mapped.
    options = ["--out", "o.npy", "--distance", "--nearest", 2, "--model", "m.json"]
    assert run_cli("fit", source, "-k", 3, *options).code == 0

    written, expected = np.load("o.npy"), compute_expected(frame, "m.json")
    indices = np.where(np.isnan(expected), -1, expected.argsort())
    assert_array_equal(written["cluster"], indices[:, 0])
    assert_array_equal(written["nearest_cluster"], indices[:, :2])
    assert_allclose(written["cluster_distance"], expected.min(axis=1), rtol=1e-12)
    assert_allclose(written["nearest_distance"], np.sort(expected)[:, :2], rtol=1e-12)


def test_excluded_rows_have_empty_cells_in_printed_rows(run_cli, frame):
    run_cli("fit", "in.csv", "-k", 3, "--model", "m.json")

    lines = run_cli("predict", "m.json", "in.csv", "--distance", "--keep", "Sl_No").out.split()

    assert lines[:2] == ["Sl_No,cluster,cluster_distance", "1,,"]


def test_the_distance_of_a_linkage_is_to_the_mean_of_the_own_cluster(run_cli):
    np.save("chain.npy", np.array([*range(11), 13.0])[:, np.newaxis])
    options = ["--method", "single", "--out", "o.npy", "--distance", "--nearest", 1]

    assert run_cli("fit", "chain.npy", "-k", 2, *options).code == 0

    written = np.load("o.npy")
    assert written["cluster_distance"].tolist() == [5, 4, 3, 2, 1, 0, 1, 2, 3, 4, 5, 0]
    assert (written["cluster"][10], written["nearest_cluster"][10, 0]) == (0, 1)


def test_a_spherical_fit_writes_cosine_distances(run_cli):
    np.save("in.npy", X := np.random.default_rng(0).normal(size=(30, 4)))
    options = ["--metric", "cosine", "--out", "o.csv", "--distance", "--keep", "x3,x0", "--json"]

    centers = run_cli("fit", "in.npy", "-k", 3, *options).json["centers"]

    written = pd.read_csv("o.csv")
    assert_allclose(written[["x3", "x0"]], X[:, [3, 0]])
    assert_allclose(written["cluster_distance"], cdist(X, centers, "cosine").min(axis=1))


def test_a_second_fit_ignores_and_preserves_the_added_columns(run_cli, frame):
    options = ["-k", 3, "--distance", "--nearest", 1, "--json"]
    run_cli("fit", "in.csv", *options, "--out", "first.csv")

    assert run_cli("fit", "first.csv", *options, "--out", "o.csv").json["columns"] == FEATURES
    added = ["cluster", "cluster_distance", *NEAREST_COLUMNS[:2]]
    assert list(pd.read_csv("o.csv")) == [*frame, *added, *(f"{name}_2" for name in added)]


def test_kept_text_and_decimal_commas_are_preserved(run_cli):
    Path("in.csv").write_text("id;a, b;note\n007;1,5;x\n1e3;2,5;y\n=A1;9,5;z\n")
    options = ["--out", "o.csv", "--distance", "--keep", "a, b", "--keep", "id", "--no-standardize"]

    assert run_cli("fit", "in.csv", "-k", 2, "--columns", "a, b", *options).code == 0

    expected = "a, b;id;cluster;cluster_distance\n1,5;007;0;0,5\n2,5;1e3;0;0,5\n9,5;'=A1;1;0,0\n"
    assert Path("o.csv").read_text() == expected


def test_a_partition_key_can_be_the_only_kept_column(run_cli, frame):
    assert run_cli("fit", "parts", "-k", 3, "--out", "o.csv", "--keep", "part").code == 0

    assert pd.read_csv("o.csv")["part"].tolist() == [0] + [1] * 34 + [2] * 25


@pytest.mark.parametrize("streaming", [[], ["--memory-limit", "100MB"]])
def test_other_parquet_columns_are_not_decoded(run_cli, monkeypatch, streaming):
    vectors = list(np.random.default_rng(0).normal(size=(20, 4)))
    rows = pd.DataFrame({"id": range(20), "image": b"\xff", "vector": vectors}, np.arange(20) ** 2)
    rows.to_parquet("in.parquet")
    decoded, decode_batches = set(), ParquetFile._decode_batches

    def record_columns(file, batch_rows, columns):
        decoded.update(file.column_names if columns is None else columns)
        return decode_batches(file, batch_rows, columns)

    monkeypatch.setattr(ParquetFile, "_decode_batches", record_columns)
    options = ["--columns", "vector", "--keep", "id", "--out", "o.parquet", *streaming]

    assert run_cli("fit", "in.parquet", "-k", 2, *options).code == 0

    assert decoded == {"id", "vector"}
    assert list(pd.read_parquet("o.parquet")) == ["id", "cluster"]


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("fit in.csv -k 3 --distance", 2, "--distance requires --out"),
        ("predict m.json in.csv --json --nearest 1", 2, "--nearest requires --out"),
        ("fit in.csv -k 3 --out o.csv --nearest 0", 2, "--nearest must be at least 1, got 0"),
        ("fit in.csv -k 3 --out o.csv --nearest 4", 2, "the number of clusters, 3, got 4"),
        ("choose-k in.csv --out o.csv --nearest 3", 2, "the number of clusters, 2, got 3"),
        ("predict m.json in.csv --nearest 3", 1, "the number of clusters, 2, got 3"),
        ("fit in.csv -k 3 --out o.npy --keep city", 2, "--keep requires --out to be .csv"),
        ("fit in.csv -k 3 --out o.csv --keep id", 1, "--keep: there is no column 'id'"),
        ("fit parts -k 3 --out o.csv --keep city,id", 1, "--keep: there is no column 'id'"),
        ("demo --out o.csv --keep id", 1, "--keep: there is no column 'id'"),
    ],
)
def test_invalid_options_are_rejected(run_cli, frame, arguments, code, message):
    fastkm.save(fastkm.Model(np.eye(2)), "m.json")

    result = run_cli(*arguments.split())

    assert message in result.error
    assert result.code == code


@pytest.mark.parametrize("streaming", [[], ["--memory-limit", "100MB"]])
def test_the_summary_of_many_clusters_is_short(run_cli, streaming):
    np.save("in.npy", X := np.random.default_rng(0).normal(size=(1500, 2)))
    fastkm.save(fastkm.Model(X[:1200]), "m.json")
    arguments = ["predict", "m.json", "in.npy", "--out", "o.npy", *streaming]

    summary, fields = run_cli(*arguments).out, run_cli(*arguments, "--json").json

    hidden_sizes = fields["sizes"][20:]
    assert f"... and 1,180 more clusters of 1 to {max(hidden_sizes)} rows" in summary
    assert summary.count("\n") < 60
    assert fields.get("silhouette") is None
