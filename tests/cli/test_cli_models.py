"""Which method and scaling a command selects, what its model stores, and which rows it counts."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import make_clusters

import fastkm

MEMORY_MODES = pytest.mark.parametrize("limit", [[], ["--memory-limit", "100MB"]])
X, TRUTH = make_clusters([[10, 50], [50, 10]], [30, 20], 1)


def write_rays():
    """Write vectors of two directions, whose lengths vary much more than the directions do."""
    vectors = X * np.random.default_rng(0).choice([1, 100], (len(X), 1))
    pd.DataFrame({"embedding": vectors.tolist()}).to_parquet("lists.parquet")
    pd.DataFrame(vectors, columns=["a", "b"]).to_parquet("columns.parquet")
    return vectors


@MEMORY_MODES
@pytest.mark.parametrize("source", ["lists.parquet --columns embedding", "columns.parquet"])
@pytest.mark.parametrize("option", ["--metric cosine", "--method spherical"])
def test_cosine_is_spherical_kmeans_on_the_original_vectors(run_cli, source, option, limit):
    expected = fastkm.kmeans(write_rays(), 2, metric="cosine", random_state=0)
    arguments = f"fit {source} {option} -k 2 --json --out o.npy --model m".split()

    result = run_cli(*arguments, *limit).json

    assert (result["method"], result["standardized"]) == ("spherical", False)
    assert result["inertia"] == pytest.approx(expected.inertia)
    assert_array_equal(np.load("o.npy"), TRUTH)
    assert fastkm.load("m").distance == "cosine"


@pytest.mark.parametrize(
    ("arguments", "method", "is_standardized"),
    [
        ("choose-k columns.parquet -k 2-3 --metric cosine", "spherical", False),
        ("compare columns.parquet -k 2-3 --metric cosine", "spherical", False),
        ("compare columns.parquet -k 2-3 --metric cosine,euclidean", "kmeans", True),
        ("fit columns.parquet -k 2 --metric cosine --standardize", "spherical", True),
        ("fit columns.parquet -k 2 --metric cosine --method kmeans", "kmeans", True),
        ("fit columns.parquet -k 2 --metric manhattan", "kmeans", True),
        ("fit lists.parquet -k 2 --columns embedding", "kmeans", False),
        ("fit lists.parquet -k 2 --columns embedding --standardize", "kmeans", True),
    ],
)
def test_default_method_and_scaling(run_cli, arguments, method, is_standardized):
    write_rays()

    result = run_cli(*arguments.split(), "--json").json

    assert (result["method"], result["standardized"]) == (method, is_standardized)


@pytest.mark.parametrize("command", ["fit", "choose-k", "compare"])
def test_a_model_that_would_change_the_labels_of_a_linkage_is_rejected(run_cli, command):
    angles = np.linspace(0, 2 * np.pi, 100, endpoint=False)
    ring = np.c_[np.cos(angles), np.sin(angles)]
    np.save("rings.npy", np.r_[ring + 0.1, 5 * ring])
    arguments = [command, "rings.npy", "-k", 2, "--method", "single", "--out", "o.npy"]

    error = run_cli(*arguments, "--model", "m").error

    assert "nearest cluster mean" in error
    assert "method kmeans" in error
    assert os.listdir() == ["rings.npy"]
    assert run_cli(*arguments).code == 0


@pytest.mark.parametrize("method", ["hartigan", "kmedians", "single", "average", "ward.D2"])
@pytest.mark.parametrize("seed", range(4))
def test_every_saved_model_has_its_method_and_reproduces_the_labels(run_cli, method, seed):
    rows, _ = make_clusters([[0, 0], [9, 0], [0, 9]], 20, 1 + seed, seed=seed)
    pd.DataFrame(rows.round(), columns=["a", "b"]).to_csv("in.csv", index=False)

    fit = run_cli("fit", "in.csv", "-k", 3, "--method", method, "--model", "m", "--out", "a.npy")

    if fit.code != 0:
        assert seed > 0
        assert "a model cannot store" in fit.error
        return
    assert run_cli("predict", "m", "in.csv", "--out", "b.npy").code == 0
    assert_array_equal(np.load("b.npy"), np.load("a.npy"))
    assert fastkm.load("m").method == method
    assert "nearest" not in fit.err


@MEMORY_MODES
@pytest.mark.parametrize("output", [[], ["--json"], ["--out", "o.csv"]])
def test_predict_rejects_a_file_with_no_complete_row(run_cli, output, limit):
    pd.DataFrame(X, columns=["a", "b"]).to_parquet("in.parquet")
    pd.DataFrame({"a": [1.5, None, 2.5], "b": [None, 1.5, None]}).to_parquet("new.parquet")
    run_cli("fit", "in.parquet", "-k", 2, "--model", "m")

    result = run_cli("predict", "m", "new.parquet", "--missing", "drop", *output, *limit)

    assert "every row has a missing value (a 1, b 2)" in result.error
    assert not Path("o.csv").exists()


@pytest.mark.parametrize("source", ["in.csv", "in.parquet", "in.parquet --memory-limit 100MB"])
def test_each_reason_for_exclusion_is_counted_separately(run_cli, source):
    frame = pd.DataFrame(X.round(2), columns=["a", "b"]).assign(name="shop")
    frame.loc[[3, 7], "b"] = None
    frame.loc[50] = [frame["a"].sum(), frame["b"].sum(), "Total"]
    frame[["name", "a", "b"]].to_csv("in.csv", index=False)
    frame.to_parquet("in.parquet", index=False)
    arguments = ["fit", *source.split(), "-k", 2, "--missing", "drop"]
    expected = "48 rows (2 more with missing cells and 1 total row left out)"

    result = run_cli(*arguments, "--json").json

    assert [result[key] for key in ("n_rows", "n_rows_missing", "n_rows_totals")] == [48, 2, 1]
    assert expected in run_cli(*arguments).out
    if source == "in.csv":
        run_cli(*arguments, "--report", "r.html")
        assert expected in Path("r.html").read_text()


@pytest.mark.parametrize("source", ["new.csv", "new.parquet", "new.parquet --memory-limit 100MB"])
@pytest.mark.parametrize("training", ["in.csv", "in.parquet --memory-limit 100MB"])
def test_predict_uses_the_number_format_of_the_fit(run_cli, training, source):
    for name, values in {"in": ["1,25", "1,5", "3,5", "2.300,50"], "new": ["2.200"]}.items():
        frame = pd.DataFrame({"name": "shop", "spend": values})
        frame.to_csv(f"{name}.csv", sep=";", index=False)
        frame.to_parquet(f"{name}.parquet")
    run_cli("fit", *training.split(), "-k", 2, "--model", "m")
    predict = ["predict", "m", *source.split(), "--json"]

    assert fastkm.load("m").decimal_separators == {"spend": ","}
    assert_allclose(fastkm.load("m").original_centers[1], [2300.5])
    assert run_cli(*predict).json["sizes"] == [0, 1]
    assert run_cli(*predict, "--decimal", ".").json["sizes"] == [1, 0]


@pytest.mark.parametrize("source", ["in.csv", "in.parquet", "in.parquet --memory-limit 100MB"])
def test_a_model_with_positional_names_matches_features_by_position(run_cli, source):
    fit = fastkm.kmeans(pd.DataFrame(X), 2, random_state=0)
    fastkm.save(fit, "m")
    frame = pd.DataFrame({"name": "shop", "b": X[:, 0], "a": X[:, 1]})
    frame.to_csv("in.csv")
    frame.to_parquet("in.parquet")

    assert run_cli("predict", "m", *source.split(), "--out", "o.npy").code == 0
    assert_array_equal(np.load("o.npy"), fit.labels)


def test_positional_names_that_a_file_has_are_matched_by_name(run_cli):
    fit = fastkm.kmeans(pd.DataFrame(X), 2, random_state=0)
    fastkm.save(fit, "m")
    pd.DataFrame({"1": X[:, 1], "0": X[:, 0]}).to_parquet("reordered.parquet")
    pd.DataFrame({"1": X[:, 1], "a": X[:, 0]}).to_parquet("partial.parquet")

    assert run_cli("predict", "m", "reordered.parquet", "--out", "o.npy").code == 0
    assert_array_equal(np.load("o.npy"), fit.labels)
    assert run_cli("predict", "m", "partial.parquet").code == 1
