"""Next month's file: names, drift, silhouettes and workbooks."""

import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import make_subscribers

import fastkm
from fastkm._report import analysis
from fastkm._tabular import workbook_writer

FRAME, TRUTH = make_subscribers()
NEW = make_subscribers(seed=1)[0]


@pytest.fixture(scope="module")
def fitted():
    return fastkm.segment(FRAME, 3, categorical="auto", names=["small", "=mid", "large, loyal"])


@pytest.fixture
def model_path(fitted, run_cli):
    fitted.save("model.json")
    return "model.json"


@pytest.mark.parametrize("n_rows", [1, 10, 100, 600])
def test_rows_from_the_same_population_have_no_drift(fitted, n_rows):
    assert fastkm.segment(NEW.tail(n_rows), model=fitted.model).drift == {}


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("spend", NEW["spend"] * 100, "outside the fitted range"),
        ("spend", NEW["spend"] / 100, "values are above"),
        ("age", NEW["age"] * 12, "100% of the values are outside the fitted range"),
        ("age", NEW["age"] + 10, "the median is"),
        ("age", np.nan, "100% of the values are missing"),
        ("plan", NEW["plan"].replace("pro", "gold"), "such as 'gold'"),
        ("plan", "free", "100% of the values are 'free'"),
    ],
)
def test_drift_names_the_changed_column(fitted, name, values, message):
    changed = NEW.assign(**{name: values})

    assert list(fastkm.segment(changed, model=fitted.model).drift) == [name]
    with pytest.warns(fastkm.DriftWarning, match=f"Drift in {name}: .*{message}"):
        fitted.predict(changed)


@pytest.mark.parametrize("source", ["new.csv", "new.parquet --memory-limit 100MB"])
def test_predict_reports_drift_and_the_saved_descriptions(fitted, model_path, run_cli, source):
    changed = NEW.assign(age=NEW["age"] * 12)
    changed.to_csv("new.csv", index=False)
    changed.to_parquet("new.parquet")
    command = ["predict", model_path, *source.split()]

    result = run_cli(*command, "--json").json

    assert (result["drift"], result["shares_changed"]) == (["age"], True)
    assert result["descriptions"] == list(fitted.model.descriptions)
    assert "Drift in age" in run_cli(*command).err
    assert "Drift in age" in run_cli(*command, "--out", "labels.npy").out


def test_a_model_without_statistics_has_null_drift(run_cli):
    Path("new.csv").write_text("age,spend €\n31,1000\n55,\n", encoding="utf-8")
    command = ["predict", Path(__file__).parents[1] / "data" / "model-v1.json", "new.csv", "--json"]

    result = run_cli(*command).json

    assert (result["drift"], result["sizes"]) == (None, [1, 0])
    assert run_cli(*command, "--missing", "keep").json["sizes"] == [1, 1]


def test_the_command_line_has_the_options_and_the_result_of_segment(run_cli):
    FRAME.to_csv("in.csv", index=False)
    options = [
        "--categorical",
        "plan",
        "--transform",
        "spend=rank",
        "--column-weights",
        "age=2,plan=0.5",
    ]
    expected = fastkm.segment(
        FRAME,
        2,
        categorical=["plan"],
        transform={"spend": "rank"},
        column_weights={"age": 2, "plan": 0.5},
    )

    run_cli("fit", "in.csv", "-k", 2, *options, "--names", 'a,"b, c"', "--out", "out.csv")

    names = pd.read_csv("out.csv")["cluster_name"].fillna("")
    assert names.tolist() == [["a", "b, c", ""][label] for label in expected.labels]


def test_rename_changes_only_the_names(fitted, model_path, run_cli):
    NEW.to_csv("new.csv", index=False)

    assert run_cli("rename", model_path, "--names", "a,=b,c").code == 0
    assert run_cli("rename", model_path, "--set", "a=first,2=last").code == 0
    assert "3 clusters, but 2 names" in run_cli("rename", model_path, "--names", "a,b").error
    run_cli("predict", model_path, "new.csv", "--out", "out.csv")

    expected = [["first", "'=b", "last", ""][label] for label in fitted.predict(NEW)]
    assert pd.read_csv("out.csv")["cluster_name"].fillna("").tolist() == expected


@pytest.mark.parametrize(("sample_rows", "tolerance"), [(1000, 1e-6), (200, 0.1)])
def test_out_has_the_silhouette_of_each_row(run_cli, monkeypatch, sample_rows, tolerance):
    monkeypatch.setattr(analysis, "MAX_PAIR_ROWS", sample_rows)
    monkeypatch.setattr(analysis, "_SILHOUETTE_SAMPLE_ROWS", sample_rows)
    X = np.random.default_rng(0).normal(4 * TRUTH[:, np.newaxis], 1, (600, 3))
    X[0], X[1, 1] = np.nan, np.nan
    np.save("in.npy", X)

    run_cli("fit", "in.npy", "-k", 3, "--silhouette", "--out", "out.npy")

    written = np.load("out.npy")
    expected = fastkm.silhouette_samples(X[1:], written["cluster"][1:], nan_policy="omit")
    assert_allclose(written["cluster_silhouette"], [np.nan, *expected], atol=tolerance)


@pytest.mark.parametrize("source", ["in.csv", "in.parquet", "in.parquet --memory-limit 100MB"])
def test_a_workbook_has_typed_cells_and_no_formulas(run_cli, source):
    text = ["=1+1", "<r><t>x</t></r>", "{=A1}", "https://example.com"]
    frame = pd.DataFrame({"=zip": ["007", "010", "011", "012"], "text": text})
    frame["a"], frame["day"] = [1.5, 2.5, None, 90], datetime.date(2024, 1, 5)
    frame["card_id"] = 10**17 + np.arange(4) * 3
    frame.to_csv("in.csv", index=False)
    frame.to_parquet("in.parquet")

    result = run_cli(
        "fit", *source.split(), "-k", 2, "--names", "=a,b", "--distance", "--out", "o.xlsx"
    )

    sheet = openpyxl.load_workbook("o.xlsx").active
    columns = {name: values for name, *values in sheet.iter_cols(values_only=True)}
    assert result.code == 0
    assert (columns["=zip"], columns["text"]) == (["007", "010", "011", "012"], text)
    assert (columns["a"], columns["cluster"]) == ([1.5, 2.5, None, 90], [0, 0, None, 1])
    assert (columns["day"][0], columns["card_id"][1]) == (pd.Timestamp(2024, 1, 5), str(10**17 + 3))
    assert columns["cluster_name"] == ["=a", "=a", None, "b"]
    assert "f" not in {cell.data_type for row in sheet.iter_rows() for cell in row}


def test_a_table_too_long_for_a_worksheet_is_rejected_before_the_fit(run_cli, monkeypatch):
    monkeypatch.setattr(workbook_writer, "_MAX_ROWS", 2)
    np.save("in.npy", np.ones((3, 1)))

    assert "holds up to 2 rows" in run_cli("fit", "in.npy", "-k", 2, "--out", "o.xlsx").error


@pytest.mark.parametrize("factor", [1, 0, -1, 0.01, 100])
def test_drift_is_found_in_a_column_of_mostly_zeros(factor):
    rng = np.random.default_rng(0)
    fitted_cash, cash = rng.lognormal(5, 1, (2, 1000)) * (rng.random((2, 1000)) < 0.1)
    model = fastkm.segment({"cash": fitted_cash}, 2).model

    drift = fastkm.segment({"cash": cash * factor}, model=model).drift

    assert list(drift) == ([] if factor == 1 else ["cash"])


def test_a_level_that_was_escaped_in_csv_output_is_the_same_level(run_cli):
    Path("in.csv").write_text("channel,x\n" + "shop,1.5\n" * 3 + "@home,1.5\n" * 2)
    run_cli(
        *[
            "fit",
            "in.csv",
            "-k",
            "2",
            "--columns",
            "channel",
            "--model",
            "model.json",
            "--out",
            "out.csv",
        ]
    )

    result = fastkm.segment("out.csv", model="model.json")

    assert "'@home" in Path("out.csv").read_text()
    assert (result.labels.tolist(), result.drift) == ([0, 0, 0, 1, 1], {})


def test_drift_of_many_rows_is_found_just_above_its_thresholds():
    rng = np.random.default_rng(0)
    fitted_columns = dict(zip("abc", rng.normal(size=(3, 5_000)), strict=True))
    model = fastkm.segment(fitted_columns, 2, n_init=1, refine=False).model
    a, b, c = rng.normal(size=(3, 6_000))
    c[::16] = 50

    assert list(fastkm.segment({"a": a, "b": b + 0.45, "c": c}, model=model).drift) == ["b", "c"]
