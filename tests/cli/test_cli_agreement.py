"""One file gives one result, whether it is streamed or read into memory."""

import datetime
import re
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import make_clusters

import fastkm
from fastkm._data.conversion import as_dense_table
from fastkm._io import stream
from fastkm._io.column_selection import ColumnSelection
from fastkm._predict import predict_labels
from fastkm._report.cluster_order import order_by_size
from fastkm._report.clustering import renumber_clusters
from fastkm._tabular.input_table import ReadOptions
from fastkm._tabular.read import read_files

LIMIT = ["--memory-limit", "100MB"]
N = 2_400  # More than the sample from which a stream's column types are inferred.
ROWS = np.arange(N)
TRUTH = np.resize([0, 1, 1, 2, 3, 3, 2, 0], N)  # Equal sizes, ordered by first row.
X = np.array([[90, 20], [10, 10], [20, 90], [99, 99]])[TRUTH] + make_clusters([[0, 0]], N, 1)[0]
THIRD = 1000.5 * (TRUTH + 1)


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(stream, "_MAX_CHUNK_BYTES", 70_000)


def replace_values(values, changes):
    return [
        changes.get(row, value) for row, value in enumerate(np.asarray(values, object).tolist())
    ]


def make_strings(template="{}"):
    return [template.format(value) for value in THIRD]


def write_input(**columns):
    pq.write_table(pa.table({"a": X[:, 0], "b": X[:, 1], **columns}), "in.parquet")


def run_both(run_cli, *arguments, out="out.csv"):
    """Assert that in-memory and streamed runs agree, and return the streamed result."""
    results, written = [], []
    for extra in ([], LIMIT):
        results.append(run_cli(*arguments, "--json", "--out", out, *extra))
        if Path(out).exists():
            is_typed = out.endswith(".parquet")
            written.append(pl.read_parquet(out).write_csv() if is_typed else Path(out).read_bytes())
            Path(out).unlink()
    in_memory, streamed = results
    # A stream reports its first invalid value without counting the others.
    assert (streamed.code, streamed.err) == (
        in_memory.code,
        re.sub(" nor are .* more;", "", in_memory.err),
    )
    if in_memory.code == 0:
        expected, actual = in_memory.json, streamed.json
        for key in ("silhouette", "cluster_silhouettes", "verdict", "warnings", "profile"):
            del expected[key]  # These need the rows in memory.
        for key in ("centers", "inertia"):
            assert_allclose(actual.pop(key), expected.pop(key), rtol=1e-6)
        assert actual == expected
        is_same = written[0] == written[1]  # A diff of them would take minutes.
        assert is_same
    return streamed


# A third column: its values, and either the count of incomplete rows or its exclusion reason.
COLUMNS = {
    "floats": (replace_values(THIRD, {3: None, 2300: np.nan}), 2),
    "float32": (THIRD.astype("f4"), 0),
    "float16": (THIRD.astype("f2"), 0),
    "integers": (replace_values(TRUTH, {2300: None}), 1),
    "decimals": (replace_values([Decimal(text) for text in make_strings()], {5: None}), 1),
    "numbers as text": (make_strings(), 0),
    "markers": (
        replace_values(make_strings(), {3: "n/a", 4: "", 5: None, 2300: " - ", 2301: "NaN"}),
        5,
    ),
    "money": (make_strings("${:,}"), 0),
    "decimal commas": (
        replace_values([t.replace(".", ",") for t in make_strings()], {N - 1: "1000,500"}),
        0,
    ),
    "late floats": (np.where(ROWS < 2100, np.nan, THIRD), 2100),
    "late integers": (pa.array(TRUTH, mask=ROWS < 2100), 2100),
    "late text": (np.where(ROWS < 2100, "n/a", make_strings()), 2100),
    "late commas": (np.where(ROWS < 2100, "", [t.replace(".", ",") for t in make_strings()]), 2100),
    "a count that starts over": (ROWS % 2200, None),
    "counter": (ROWS + 1, "identifiers"),
    "shuffled counter": (np.random.default_rng(0).permutation(N), "identifiers"),
    "compact dates": (20240101 + TRUTH, "dates"),
    "booleans": (TRUTH > 1, "text"),
    "nullable booleans": (replace_values(TRUTH > 1, {3: None}), "text"),
    "late booleans": (pa.array(TRUTH > 1, mask=ROWS < 2100), "text"),
    "words": (np.array(["w", "x", "=y", ""])[TRUTH], "text"),
    "late words": (pa.array(["word"] * N, mask=ROWS < 2100), "text"),
    "categories": (pa.array(make_strings()).dictionary_encode(), "text"),
    "dates": ([datetime.date(2024, 1, 2)] * N, "dates"),
    "nulls": (pa.nulls(N), "empty"),
    "only NaN": (np.full(N, np.nan), "empty"),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_column_is_read_by_the_same_rules(run_cli, kind):
    values, expected_exclusion = COLUMNS[kind]
    write_input(c=values)
    scaling = ["--no-standardize", "-k", 1] if expected_exclusion is None else ["-k", 4]

    actual = run_both(run_cli, "fit", "in.parquet", *scaling, "--model", "m").json

    if isinstance(expected_exclusion, str):
        assert f"Left out as {expected_exclusion}: c." in actual["notes"]
        run_both(run_cli, "fit", "in.parquet", "-k", 1, "--columns", "a,c", out="out.parquet")
    else:
        assert (actual["columns"], actual["n_rows_partial"]) == (
            ["a", "b", "c"],
            expected_exclusion or 0,
        )
        assert run_both(run_cli, "predict", "m", "in.parquet").json["sizes"] == actual["sizes"]


@pytest.mark.parametrize(
    "options",
    ["--no-standardize", "--method spherical", "--metric manhattan", "--columns c,a --decimal ,"],
)
def test_options_have_the_same_effect(run_cli, options):
    write_input(c=[f"{label + 1},500" for label in TRUTH])

    assert run_both(run_cli, "fit", "in.parquet", "-k", 4, *options.split()).code == 0


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "i2"])
@pytest.mark.parametrize("options", ["", "--standardize", "--columns x1,x0"])
def test_arrays_agree(run_cli, dtype, options):
    np.save(
        "in.npy", (X if dtype == "i2" else np.where(ROWS[:, None] == 9, np.nan, X)).astype(dtype)
    )

    assert run_both(run_cli, "fit", "in.npy", "-k", 4, *options.split(), out="out.npy").code == 0


def test_an_array_gets_the_column_names_of_its_model(run_cli):
    write_input()
    np.save("in.npy", X)
    run_cli("fit", "in.parquet", "-k", 4, "--model", "m")

    assert run_both(run_cli, "predict", "m", "in.npy").json["columns"] == ["a", "b"]


@pytest.mark.parametrize("kind", [pa.list_(pa.float64()), pa.list_(pa.float32(), 2)])
def test_a_column_of_lists_expands_to_one_column_per_element(run_cli, kind):
    write_input(v=pa.array(replace_values(X, {3: [1.0, None]}), kind))
    options = ["-k", 4, "--columns", "v,a", "--model", "m"]

    actual = run_both(run_cli, "fit", "in.parquet", *options, out="out.npy").json

    assert (actual["columns"], actual["n_rows_partial"]) == (["v[0]", "v[1]", "a"], 1)
    assert (
        run_both(run_cli, "predict", "m", "in.parquet", out="out.npy").json["sizes"]
        == actual["sizes"]
    )


@pytest.mark.parametrize("kind", [pa.list_(pa.float64()), pa.list_(pa.float32(), 2)])
@pytest.mark.parametrize("null_rows", [[9], range(1200), [N - 1]])
def test_a_null_list_is_a_row_with_missing_values(run_cli, kind, null_rows):
    write_input(v=pa.array(replace_values(X, dict.fromkeys(null_rows)), kind))
    arguments = ["fit", "in.parquet", "-k", 4, "--columns", "v"]

    assert run_both(run_cli, *arguments, out="out.npy").json["n_rows_missing"] == len(null_rows)
    run_cli(*arguments, "--out", "labels.npy")
    assert np.flatnonzero(np.load("labels.npy") < 0).tolist() == list(null_rows)


@pytest.mark.parametrize("is_streamed", [False, True])
def test_text_columns_use_and_report_decimal_separators(run_cli, is_streamed):
    write_input(c=["2.200"] * N, d=["1,25"] * N, e=["7"] * N)

    def read_column(name, **options):
        options = ReadOptions(is_streamed=is_streamed, **options)
        table = read_files(["in.parquet"], ColumnSelection(["a", name]), options)
        return next(table.iter_chunks()).rows.take([0])[0, 1], table.decimal_separators

    assert read_column("c", column_decimals={"c": ","}) == (2200, {"c": ","})
    assert read_column("c", column_decimals={"c": ","}, decimal=".") == (2.2, {"c": "."})
    assert read_column("d") == (1.25, {"d": ","})
    assert read_column("e") == (7, {})


def make_random_table(seed):
    """Return features with missing values, other columns and subtotals, in a random order."""
    rng = np.random.default_rng(seed)
    n_rows = rng.choice([40, 1990, N])
    features = {"a": X[:n_rows, 0], "b": X[:n_rows, 1], "Lines of code": 300.0 * TRUTH[:n_rows]}
    frame = pd.DataFrame(features).mask(rng.random((n_rows, 3)) < 0.01)
    frame["name"] = rng.choice(["Good", "Average", "Total Care"], n_rows)
    frame["store_id"] = rng.integers(9, size=n_rows)
    frame["day"] = rng.integers(45_000, 45_300, n_rows)
    parts = []
    for rows in np.array_split(np.arange(n_rows), rng.integers(1, 5)):
        subtotal = {"name": "Subtotal", **frame.iloc[rows][list(features)].sum()}
        parts += [frame.iloc[rows], pd.DataFrame([subtotal])]
    return pd.concat(parts)[rng.permutation(frame.columns)]


@pytest.mark.parametrize("seed", range(8))
def test_a_random_table_has_the_same_columns_and_rows_in_every_form(run_cli, seed):
    frame = make_random_table(seed)
    frame.to_parquet("in.parquet")
    frame.to_csv("in.csv")
    Path("parts").mkdir()
    for index, rows in enumerate(np.array_split(np.arange(len(frame)), 2 + seed)):
        frame.iloc[rows].to_parquet(f"parts/{index}.parquet")
    is_excluded = frame.isna().any(axis=1)  # A subtotal has no store_id.

    options = ["-k", 1, "--missing", "drop"]

    expected = run_both(run_cli, "fit", "in.parquet", *options).json

    assert sorted(expected["columns"]) == ["Lines of code", "a", "b"]
    for source in ("in.parquet", "in.csv", "parts"):
        actual = run_cli("fit", source, *options, "--json", "--out", "labels.npy").json
        assert_array_equal(np.load("labels.npy") < 0, is_excluded)
        for key in ("columns", "n_rows", "n_rows_missing"):
            assert actual[key] == expected[key]


@pytest.mark.parametrize("seed", range(4))
def test_column_order_does_not_change_a_predicted_label(run_cli, seed):
    frame, rng = make_random_table(seed), np.random.default_rng(seed)
    frame.to_parquet("in.parquet")
    run_cli("fit", "in.parquet", "-k", 4, "--model", "m", "--out", "expected.npy")
    frame[rng.permutation(frame.columns)].to_csv("in.csv")
    Path("parts").mkdir()
    for index, rows in enumerate(np.array_split(np.arange(len(frame)), 3)):
        frame.iloc[rows][rng.permutation(frame.columns)].to_parquet(f"parts/{index}.parquet")

    for source in ("in.csv", "parts"):
        assert run_cli("predict", "m", source, "--out", "actual.npy").code == 0
        assert_array_equal(np.load("actual.npy"), np.load("expected.npy"))


@pytest.mark.parametrize(
    "options",
    ["--columns v[0]", "--columns a[3]", "--columns v,a --exclude v[1]"],
)
def test_a_list_element_cannot_be_selected(run_cli, options):
    write_input(v=X.tolist())

    assert (
        "there is no column"
        in run_both(run_cli, "fit", "in.parquet", "-k", 4, *options.split()).error
    )


def test_lists_of_other_lengths_do_not_match_a_models_columns(run_cli):
    wide = np.column_stack([X, THIRD]).tolist()
    write_input(p=X.tolist(), q=wide)
    run_cli("fit", "in.parquet", "-k", 4, "--columns", "p,q", "--model", "m")
    write_input(p=wide, q=X.tolist())

    assert (
        "should be 'q[0]'" in run_both(run_cli, "predict", "m", "in.parquet", out="out.npy").error
    )


def test_a_last_row_that_repeats_a_few_counts_is_not_a_total(run_cli):
    counts = {"a": [0, 0, 1, 0, 0, 1], "b": [0, 2, 0, 0, 0, 2], "c": [0, 0, 0, 0, 1, 0]}
    pq.write_table(pa.table(counts), "in.parquet")

    assert run_both(run_cli, "fit", "in.parquet", "-k", 2).json["n_rows"] == 6


def test_categories_in_columns_are_parsed_as_text(run_cli):
    write_input(c=pa.array(replace_values(make_strings(), {3: "n/a"})).dictionary_encode())

    actual = run_both(run_cli, "fit", "in.parquet", "-k", 1, "--columns", "c").json

    assert_allclose(actual["centers"], [[np.delete(THIRD, 3).mean()]])


@pytest.mark.parametrize("name", ["^a$", "*", "c,d", "a[0]", ""])
@pytest.mark.parametrize("kind", ["markers", "late text", "late floats", "counter"])
def test_a_column_name_has_no_special_characters(run_cli, name, kind):
    write_input(**{name: COLUMNS[kind][0]})

    assert run_both(run_cli, "fit", "in.parquet", "-k", 4).code == 0


@pytest.mark.parametrize("n_rows", [1_600, N])
def test_a_labeled_last_row_that_sums_the_others_is_excluded(run_cli, n_rows):
    rows = np.where(ROWS[:n_rows, None] == 3, [np.nan, 1], X[:n_rows])
    a, b = np.r_[rows, [np.nansum(rows, axis=0)]].T
    write_input(a=a, b=b, name=pa.array(["x"] * n_rows + ["Total"]).dictionary_encode())

    actual = run_both(run_cli, "fit", "in.parquet", "-k", 4, "--model", "m").json

    assert actual["n_rows"] == n_rows
    assert run_both(run_cli, "predict", "m", "in.parquet").json["sizes"] == actual["sizes"]


def test_labeled_totals_of_a_short_table_are_excluded(run_cli):
    parts = [X[:900], X[900:1600]]
    rows = [row for part in parts for row in (*part, part.sum(0).round())] + [X[:1600].mean(0)]
    names = replace_values(["x"] * 1603, {900: "Subtotal", 1601: "Subtotal", 1602: "Mean"})
    write_input(**dict(zip("ab", np.transpose(rows), strict=True)), name=names)

    actual = run_both(run_cli, "fit", "in.parquet", "-k", 4, "--model", "m").json

    assert actual["sizes"] == [400] * 4
    assert run_both(run_cli, "predict", "m", "in.parquet").json["sizes"] == [400] * 4


def test_a_pandas_index_can_be_selected(run_cli):
    pa.table({"a": X[:, 0], "b": X[:, 1]}).to_pandas().set_index("b").to_parquet("in.parquet")

    for options, expected in (([], ["a"]), (["--columns", "a,b"], ["a", "b"])):
        result = run_both(run_cli, "fit", "in.parquet", "-k", 1, *options)
        assert result.json["columns"] == expected


def test_a_short_first_file_does_not_determine_column_types(run_cli):
    table = pa.table({"a": X[:, 0], "c": replace_values(TRUTH, {2: 2})})  # It begins 0, 1, 2.
    pq.write_table(table[:3], "1.parquet")
    pq.write_table(table[3:], "2.parquet")

    assert run_cli("fit", "1.parquet", "2.parquet", "-k", 4, "--json").json["columns"] == ["a", "c"]


@pytest.mark.parametrize("seed", range(3))
def test_equal_clusters_are_numbered_by_their_first_rows(run_cli, seed):
    write_input()

    in_memory = run_cli("fit", "in.parquet", "-k", 4, "--seed", seed).out
    streamed = run_cli("fit", "in.parquet", "-k", 4, "--seed", seed, "--out", "o.npy", *LIMIT).out

    assert_array_equal(np.load("o.npy"), TRUTH)
    assert in_memory.startswith("\n".join(streamed.splitlines()[:3]))


def test_the_order_follows_the_sizes_after_ties_are_reassigned():
    rows = as_dense_table(np.repeat([0.0, 1, 2, 9], [4, 2, 2, 3])[:, None])
    model = fastkm.Model(np.array([[2.0], [0], [9]]))  # Sizes 4, 4 and 3, with the ties at 1.

    def label_rows(model):
        return SimpleNamespace(model=model, labels=predict_labels(rows, model.centers, 1))

    result = renumber_clusters(model, order_by_size(label_rows(model).labels, 3), label_rows)

    assert result.model.centers.ravel().tolist() == [0, 9, 2]
    assert np.bincount(result.labels).tolist() == [6, 3, 2]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        (
            {"c": replace_values(make_strings(), {2300: "oops"})},
            "",
            "'oops' in row 2301, column 'c', is not a number",
        ),
        (
            {"c": replace_values(THIRD, {2299: None, 2300: np.inf})},
            "",
            "inf in row 2301, column 'c', is inf",
        ),
        (
            {"a": replace_values(THIRD, {7: None}), "b": replace_values(THIRD, {7: 1e300})},
            "",
            "1e+300 in row 8",
        ),
        ({"a": TRUTH % 2, "b": TRUTH % 2}, "", "in.parquet has fewer than 4 distinct rows"),
        ({"a": ["x"] * N, "b": ROWS}, "", "no numeric columns"),
        (
            {"a": [1.5, None], "b": [None, 1.5]},
            "--missing drop",
            "every row has a missing value (a 1, b 1): use --exclude or --missing keep",
        ),
        ({"a": [1.5], "b": [2.5]}, "", "more clusters than rows"),
        ({"a": X[:0, 0], "b": X[:0, 1]}, "", "the table has no rows"),
        ({"c": replace_values(X, {0: [1.0]})}, "--columns c", "row 1, column 'c', has length 1"),
        ({"c": replace_values(X, {2300: []})}, "--columns c", "row 2301, column 'c', has length 0"),
        (
            {"c": pa.nulls(N, pa.list_(pa.int8()))},
            "--columns c",
            "every list in column 'c' is null",
        ),
        ({}, "--columns z", "no column 'z'"),
        ({}, "--exclude a,b", "leaves no column"),
        (
            {"a": [None, 1, 5, 3, 2, 4], "b": [0, 2, 4, 3, 5, 1.0]},
            "--method spherical --standardize --columns a,b --missing drop",
            "row 4 equals the column means",
        ),
        (
            {"a": np.zeros(N), "b": np.zeros(N)},
            "--method spherical --columns a,b",
            "every row is all zeros",
        ),
    ],
)
def test_invalid_input_gives_the_same_error(run_cli, columns, options, message):
    write_input(**columns)

    result = run_both(run_cli, "fit", "in.parquet", "-k", 4, *options.split(), out="out.npy")

    assert message in result.error


def test_a_zero_row_is_missing_under_cosine(run_cli):
    rows = X.copy()
    rows[[3, 2300]], rows[2299, 0] = 0, np.nan
    np.save("in.npy", rows)
    fit = ["fit", "in.npy", "-k", 3, "--metric", "cosine", "--missing", "drop"]
    notes = run_cli(*fit, "--model", "model.json", "--out", "labels.npy", "--json").json["notes"]

    assert "Left out 2 rows of zeros, for which the cosine distance is undefined." in notes
    assert "Left out 1 row with missing cells (x0 1)." in notes
    assert np.flatnonzero(np.load("labels.npy") < 0).tolist() == [3, 2299, 2300]
    for command in (fit, ["predict", "model.json", "in.npy"]):
        assert run_both(run_cli, *command, out="out.npy").json["n_rows_missing"] == 3


@pytest.mark.parametrize("row", [[1, np.inf], [np.nan, np.inf]])
def test_an_invalid_value_of_an_array_is_named_with_its_row_number(run_cli, row):
    np.save("in.npy", np.r_[X, [[np.nan, 0], row]])

    assert "inf in row 2401, column 'x1'" in run_both(run_cli, "fit", "in.npy", "-k", 4).error
