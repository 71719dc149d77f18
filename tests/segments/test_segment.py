"""`segment`, `Segmentation` and `read_table`."""

import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from samples import make_subscribers

import fastkm
from fastkm._io import stream
from fastkm._tabular import errors

FRAME, TRUTH = make_subscribers()
OPTIONS = {"categorical": "auto", "column_weights": {"age": 2}}


@pytest.fixture(autouse=True)
def _directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def fitted():
    return fastkm.segment(FRAME, 3, **OPTIONS)


def write_file(name):
    writer = {"csv": FRAME.to_csv, "parquet": FRAME.to_parquet, "xlsx": FRAME.to_excel}
    writer[name.partition(".")[2]](name, index=False)
    return name


SOURCES = {
    "csv": lambda: write_file("in.csv"),
    "parquet": lambda: Path(write_file("in.parquet")),
    "xlsx": lambda: write_file("in.xlsx"),
    "read_table": lambda: fastkm.read_table(write_file("in.csv")),
    "polars": lambda: pl.from_pandas(FRAME),
    "arrow": lambda: pa.table(FRAME),
    "nullable": FRAME.convert_dtypes,
    "objects": lambda: FRAME.astype(object),
    "categorical": lambda: FRAME.astype({"plan": "category"}),
    "dict": lambda: FRAME.to_dict("list"),
}


def test_segment_recovers_groups_with_skew_missing_values_and_categories(fitted):
    assert fitted.columns == ("age", "spend", "plan", "is_active")
    assert list(fitted.model.encoding.transforms) == ["spend"]
    assert np.mean(fitted.labels == TRUTH) > 0.95
    assert_array_equal(fitted.labels < 0, FRAME[list(fitted.columns)].isna().all(axis=1))


@pytest.mark.parametrize("kind", SOURCES)
def test_every_form_of_a_table_gives_the_same_result(fitted, kind):
    source = SOURCES[kind]()

    result = fastkm.segment(source, 3, **OPTIONS)

    assert_array_equal(result.model.centers, fitted.model.centers)
    assert result.model.descriptions == fitted.model.descriptions
    fitted.save("model.json")
    for labels in (
        result.labels,
        fitted.predict(source),
        fastkm.load("model.json").predict(source),
    ):
        assert_array_equal(labels, fitted.labels)


@pytest.mark.parametrize("missing", ["keep", "drop"])
@pytest.mark.parametrize("convert", [dict, pd.DataFrame, pl.DataFrame, lambda _: "in.parquet"])
def test_a_loaded_model_reads_numbers_in_text_as_the_fit_did(convert, missing):
    table = {"age": [20, 22, 21, 60, 62], "spend": ["$10", " ", "$12", "$1,200.50", "$1,100"]}
    pd.DataFrame(table).to_parquet("in.parquet")
    fastkm.segment(convert(table), 2, missing=missing).save("model.json")

    labels = fastkm.load("model.json").predict(convert(table))

    assert labels.tolist() == [0, 0 if missing == "keep" else -1, 0, 1, 1]


@pytest.mark.parametrize("library", [pd, pl])
def test_a_series_is_one_column(library):
    result = fastkm.segment(library.Series([10, 12, 11, 95]).rename("spend"), 2)

    assert (result.columns, result.sizes) == (("spend",), [3, 1])


def test_an_unpickled_segmentation_has_the_results_and_labels_new_rows(fitted):
    loaded = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(fitted))))

    for name in "k", "sizes", "names", "columns", "silhouette", "notes", "drift", "vote":
        assert getattr(loaded, name) == getattr(fitted, name)
    assert (repr(loaded), loaded.profile.rules) == (repr(fitted), fitted.profile.rules)
    assert_array_equal(loaded.labels, fitted.labels)
    assert_array_equal(loaded.predict(FRAME), fitted.labels)
    with pytest.raises(ValueError, match="a pickle does not store"):
        loaded.write_report("report.html")


def test_an_unpickled_segmentation_can_be_renamed_and_saved(fitted):
    loaded = pickle.loads(pickle.dumps(fitted))

    renamed = loaded.rename(["a", "b", "c"])
    renamed.save("model.json")

    assert renamed.names == renamed.profile.names == fastkm.load("model.json").names == (*"abc",)
    assert renamed.profile.rules == fitted.profile.rules
    assert loaded.names is loaded.profile.names is None


def test_a_streamed_segmentation_can_be_pickled():
    streamed = fastkm.segment(write_file("in.parquet"), 3, memory_limit="1GB")

    loaded = pickle.loads(pickle.dumps(streamed))

    assert_array_equal(loaded.predict("in.parquet"), streamed.labels)
    with pytest.raises(ValueError, match="profile requires the table in memory"):
        _ = loaded.profile


def test_rows_that_lack_the_extreme_column_are_not_counted_as_outliers():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.uniform(20, 60, 200), "income": rng.normal(50, 5, 200)})
    frame.iloc[:3] = [[70, 9000], [70, np.nan], [71, np.nan]]

    summary = " ".join(repr(fastkm.segment(frame, 2, transform="none")).split())

    assert "1 row with extreme values, and" in summary
    assert "2 more in which the extreme column is missing" in summary


def test_a_streamed_table_gets_the_same_preprocessing_and_labels(fitted, monkeypatch):
    monkeypatch.setattr(stream, "_MAX_CHUNK_BYTES", 200_000)

    result = fastkm.segment(write_file("in.parquet"), 3, memory_limit="100MB", **OPTIONS)

    assert result.model.distributions == fitted.model.distributions
    assert_array_equal(result.labels, fitted.labels)
    rows = fastkm.scan("in.parquet", memory_limit="100MB")
    assert_array_equal(fitted.model.find_nearest_centers(rows)[1][:, 0], fitted.labels)
    with pytest.raises(ValueError, match="profile requires the table in memory"):
        _ = result.profile


def test_segment_chooses_k_and_describes_the_other_columns():
    result = fastkm.segment(FRAME.head(150), columns=["age", "spend", "plan"], missing="drop")

    assert result.k == result.vote.best_k == 3
    assert result.profile.other.columns == ("is_active",)


def test_the_profile_ignores_later_changes_to_the_frame():
    frame = pd.DataFrame({"a": [1.0, 2.0, 11.0, 12.0, 13.0], "b": [5.0, 5.0, 7.0, 7.0, 7.0]})
    result = fastkm.segment(frame, 2, columns=["a"])

    frame.iloc[:] = 0.0

    assert (result.profile.means.tolist(), result.profile.other.overall) == ([[12], [1.5]], 6.2)


def test_names_reach_the_profile_the_model_and_the_report(fitted):
    named = fitted.rename(["a", "<b>", "c"]).rename({"a": "first", 2: "last"})

    named.write_report("report.html")

    assert named.names == named.profile.names == named.model.names == ("first", "<b>", "last")
    assert "&lt;b&gt;" in Path("report.html").read_text()
    assert fitted.names is None


def test_predict_reads_a_file_with_the_options_of_the_fit():
    Path("in.csv").write_text("size\n小\n小\n小\n大\n大\n", encoding="shift_jis")

    result = fastkm.segment("in.csv", 2, columns=["size"], encoding="shift_jis", header_row=1)

    assert result.predict("in.csv").tolist() == [0, 0, 0, 1, 1]


def test_an_output_cannot_replace_the_input():
    result = fastkm.segment(write_file("in.csv"), 2)

    for write in (result.save, result.write_report):
        with pytest.raises(ValueError, match="would overwrite the input"):
            write("in.csv")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 2.5}, "k must be an integer"),
        ({"transform": "sqrt"}, "transform must be 'auto', "),
        ({"transform": {"plan": "log"}, "categorical": "auto"}, "'plan', which is a category"),
        ({"missing": "fill"}, "missing must be 'keep' or 'drop'"),
        ({"column_weights": {"age": 0}}, "column_weights must be positive"),
        ({"column_weights": {"plan": 2}}, "names 'plan', but the clustered columns are"),
        ({"names": ["a"]}, "3 clusters, but 1 name"),
        ({"names": "abc"}, "names must be a list"),
        ({"categorical": ["height"]}, "no column 'height'"),
        ({"categorical": ["email"]}, "no value of column 'email' repeats"),
        ({"columns": ["email"]}, "is not a number"),
        ({"k": None, "n_init": 1}, "require an integer k"),
        ({"model": "model.json"}, "model determines k"),
        ({"decimal": ";"}, "decimal must be"),
    ],
)
def test_segment_rejects_invalid_options(options, message):
    with pytest.raises(ValueError, match=message):
        fastkm.segment(FRAME, **{"k": 3} | options)


def test_segment_rejects_standardized_rows():
    with pytest.raises(ValueError, match="pass the original rows"):
        fastkm.segment(fastkm.standardize([[1.5], [2.5]]), 2)


def test_read_table_converts_each_column_and_omits_titles_and_totals():
    rows = [
        "Customer export",
        "zip;name;spend;since;is_member;discount",
        "01067;Ann;1.200,50 €;2024-01-05;TRUE;None",
        "20095;Bo;n/a;;FALSE;staff",
        "80331;NA;800,25 €;2023-12-31;TRUE;None",
        "Total;;2.000,75 €;;;",
    ]
    Path("in.csv").write_text("\n".join(rows), encoding="utf-8")

    frame = fastkm.read_table("in.csv", exclude=["zip"])

    assert pl.from_pandas(frame.astype({"since": "datetime64[s]"})).to_dict(as_series=False) == {
        "name": ["Ann", "Bo", None],
        "spend": [1200.5, None, 800.25],
        "since": [pd.Timestamp(2024, 1, 5), None, pd.Timestamp(2023, 12, 31)],
        "is_member": [True, False, True],
        "discount": ["None", "staff", "None"],
    }
    assert "Left out row 6: the total or mean of the rows above." in frame.attrs["notes"]
    assert fastkm.read_table("in.csv")["zip"].tolist() == ["01067", "20095", "80331"]


def test_pandas_bins_periods_and_mixed_values_are_categories():
    values = np.repeat([1.5, 9.5], [5, 3])
    frame = pd.DataFrame({"bin": pd.cut(values, 2), "tier": pd.Categorical(values.astype(int))})
    frame["quarter"] = pd.PeriodIndex(["2024Q1"] * 5 + ["2024Q2"] * 3, freq="Q")
    frame["mixed"] = ["low"] * 4 + [None] + [7] * 3

    result = fastkm.segment(frame, 2, categorical="auto")

    assert (list(result.model.categories), result.sizes) == (list(frame), [5, 3])


def test_overlapping_reads_restore_standard_error(capfd):
    first, second = errors.translate_errors("{}"), errors.translate_errors("{}")
    first.__enter__()
    second.__enter__()  # As another thread would.
    first.__exit__(None, None, None)
    second.__exit__(None, None, None)

    os.write(2, b"visible")

    assert capfd.readouterr().err == "visible"
