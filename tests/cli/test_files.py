"""Each real-world variant of a table gives the clean table's result, or a specific error."""

import csv
import gzip
import io
import re
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from samples import make_customers

from fastkm._tabular import read

FRAME = make_customers()
FEATURES = ["Größe €", "visits", "change"]
ROWS = [list(FRAME), *FRAME.values.tolist()]


def make_csv(rows=ROWS, delimiter=",", number=str, **options):
    out = io.StringIO()
    written = [[c if isinstance(c, str) else number(c) for c in row] for row in rows]
    csv.writer(out, delimiter=delimiter, **{"lineterminator": "\n", **options}).writerows(written)
    return out.getvalue()


def format_german(value):
    return f"{value:,}".translate(str.maketrans(",.", ".,"))


def make_workbook(rows=ROWS):
    book, out = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["See the next sheet"])
    sheet = book.create_sheet("Data")
    for row in rows:
        sheet.append(row)
    book.save(out)
    return out.getvalue()


def to_parquet(frame):
    out = io.BytesIO()
    pl.DataFrame(frame.to_dict("list")).write_parquet(out)
    return out.getvalue()


TOTAL = ["Total", *(FRAME[name].sum() if name in FEATURES else "" for name in list(FRAME)[1:])]
TITLES = [["Customer export"], ["Year", 2024], []]
VARIANTS = {
    "clean": make_csv(),
    "tabs": make_csv(delimiter="\t"),
    "bars": make_csv(delimiter="|"),
    "semicolons": make_csv(delimiter=";"),
    "decimal commas": make_csv(delimiter=";", number=lambda v: str(v).replace(".", ",")),
    "quoted decimal commas": make_csv(number=format_german),
    "german thousands": make_csv(delimiter=";", number=format_german),
    "english thousands": make_csv(number="{:,}".format),
    "english thousands with tabs": make_csv(delimiter="\t", number="{:,}".format),
    "swiss thousands": make_csv(number=lambda v: f"{v:,}".replace(",", "'")),
    "french": make_csv(
        delimiter=";", number=lambda v: format_german(v).replace(".", "\u202f").replace("-", "−")
    ),
    "accounting": make_csv(number=lambda v: f"${v:,}" if v >= 0 else f"(${-v})"),
    "scientific": make_csv(number="{:.8E}".format),
    "padded": make_csv(number=" {:>10} ".format),
    "spaces after commas": make_csv().replace(",", ", "),
    "all quoted": make_csv(quoting=csv.QUOTE_ALL),
    "loose quotes": make_csv().replace("Côte", '5" disk'),
    "line breaks in cells": make_csv().replace("Côte", '"a\nb"'),
    "windows lines": make_csv(lineterminator="\r\n"),
    "old mac lines": make_csv(lineterminator="\r"),
    "no last line end": make_csv().rstrip(),
    "titles": make_csv(TITLES + ROWS),
    "padded titles": make_csv([row + [""] * (6 - len(row)) for row in TITLES] + ROWS),
    "excel hint": "sep=;\n" + make_csv(delimiter=";"),
    "blank rows": make_csv([[], *ROWS[:9], [], [" "], *ROWS[9:], [], []]),
    "empty columns": make_csv([["", *row, "", ""] for row in ROWS]),
    "footnote": make_csv([*ROWS, [], ["Source: our books"]]),
    "a list in a cell": make_csv(
        [[*row, "1|2|3|4|5" * 20 if i else "tags"] for i, row in enumerate(ROWS)]
    ),
    "row names from R": make_csv([ROWS[0][1:], *ROWS[1:]], delimiter="\t"),
    "byte-order mark": make_csv().encode("utf-8-sig"),
    "windows-1252": make_csv().encode("cp1252"),
    "utf-16": make_csv(delimiter="\t").encode("utf-16"),
    "gzip": gzip.compress(make_csv().encode()),
    "parquet": to_parquet(FRAME),
    "xlsx": make_workbook(),
    "xlsx with titles": make_workbook([[None, *row] for row in TITLES + ROWS]),
}


@pytest.fixture
def fit(run_cli):
    def run(content, *options, k=3):
        Path("table").write_bytes(content if isinstance(content, bytes) else content.encode())
        return run_cli("fit", "table", "-k", k, "--json", *options)

    return run


def assert_expected_clusters(result):
    assert (result["sizes"], result["n_rows_missing"]) == ([30, 20, 10], 0)
    segments = np.repeat([0, 1, 2], [30, 20, 10])
    assert_allclose(result["centers"], FRAME[FEATURES].groupby(segments).mean())


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_form_gives_the_clean_result(variant, fit):
    result = fit(VARIANTS[variant]).json

    assert result["columns"] == FEATURES
    assert_expected_clusters(result)


@pytest.mark.parametrize("titles", [[], [["Customers"]]])
@pytest.mark.parametrize("columns", [FEATURES, ["city", *FEATURES], ["Sl_No", *FEATURES]])
def test_a_table_without_a_header_loses_no_row(columns, titles, fit):
    assert_expected_clusters(fit(make_csv(titles + FRAME[columns].values.tolist())).json)


@pytest.mark.parametrize(
    "header", [[0, 1, 2], [2019, 2020, 2021], [2000, 2010, 2015], [2000, 2010, "latest"]]
)
def test_a_header_of_numbers_is_not_data(header, fit):
    assert_expected_clusters(fit(make_csv([header, *FRAME[FEATURES].values.tolist()])).json)


@pytest.mark.parametrize("marker", ["", " ", "NA", "n/a", "NaN", "#N/A", "null", "-", "?"])
@pytest.mark.parametrize("row", [1, 30, 60])
def test_rows_with_missing_values_are_counted(marker, row, fit):
    rows = [list(cells) for cells in ROWS]
    rows[row][2] = rows[row][3] = marker

    result = fit(make_csv(rows)).json

    assert (result["n_rows"], result["n_rows_partial"]) == (60, 1)


@pytest.mark.parametrize("word", ["unknown", "12abc", "1.2.3", "inf", "1e999", "#DIV/0!"])
@pytest.mark.parametrize("row", [1, 30, 60])
def test_non_numeric_text_is_reported_with_its_location(word, row, fit):
    rows = [list(cells) for cells in ROWS]
    rows[row][3] = word

    assert f"{word!r} in row {row + 4}, column 'visits'" in fit(make_csv(TITLES + rows)).error


@pytest.mark.parametrize("label", ["All regions", "Total (net)"])
def test_a_row_that_sums_the_others_is_not_clustered(label, fit):
    rows = FRAME[["city", *FEATURES]].values.tolist()
    subtotal, total = (FRAME[FEATURES][:count].sum().tolist() for count in (30, 60))

    result = fit(
        make_csv(
            [["city", *FEATURES], *rows[:30], ["Subtotal", *subtotal], *rows[30:], [label, *total]]
        )
    ).json

    assert result["sizes"] == [30, 20, 10]


def test_a_total_row_above_a_footnote_keeps_its_position(fit):
    result = fit(make_csv([*ROWS, TOTAL, [], ["Source: our books"]]), "--out", "out.npy").json

    assert result["sizes"] == [30, 20, 10]
    assert np.load("out.npy")[59:].tolist() == [2, -1]


def test_last_rows_that_only_look_like_footers_stay(fit):
    result = fit(
        "rating,a,b\nGood,1,2\nBad,5,9\nAverage,4,4\nAverage,2,7\nMaria de la Cruz,,\n"
    ).json

    assert (result["n_rows"], result["n_rows_missing"]) == (4, 1)


def test_unnamed_columns_keep_their_indices(fit):
    assert fit("1.5,,20\n2.5,,30\n", k=1).json["columns"] == ["x0", "x2"]
    assert fit(",0\n0,1.5\n1,2.5\n2,5.0\n", k=1).json["centers"] == [[3]]
    assert fit("1,2\n1.5,20\n3.5,8\n", k=1).json["centers"] == [[2, 10]]


def test_a_workbook_number_is_never_read_by_the_decimal_separator(fit):
    content = make_workbook([["a", "b"], [1.501, 1], [2.499, 2], ["2,5", 7], ["3,5", 2]])

    assert_allclose(fit(content, k=1).json["centers"], [[2.5, 3]])


def test_a_workbook_text_is_read_by_the_decimal_separator(fit):
    localized = make_workbook(
        [["a", "b"], ["1.250,5", "1.000"], ["2.300", "2.000"], ["49,5", "6.000"]]
    )
    plain = make_workbook([["a", "b"], ["1.250", 1], ["2.750", 5]])

    assert fit(localized, k=1).json["centers"] == [[1200, 3000]]
    assert fit(plain, k=1).json["centers"] == [[2, 3]]
    assert fit(plain, "--decimal", ",", k=1).json["centers"] == [[2000, 3]]


def test_a_late_decimal_or_text_is_not_missed(fit):
    column = "a;b\n" + "1;2\n3;4\n" * 20_000

    assert fit(column + "2,5;3\n", k=1).json["centers"][0][0] == pytest.approx(80_002.5 / 40_001)
    assert "row 40002" in fit(column + "5;six\n").error


@pytest.mark.parametrize(
    ("content", "message", "option", "center"),
    [
        ("a;b\n1.500;2\n2.500;4\n", "could be 1.5 or 1500", ["--decimal", ","], [2000, 3]),
        ("a\tb\n1,500\t2\n2,500\t4\n", "could be 1500 or 1.5", ["--decimal", ","], [2, 3]),
        ("a\n1,5\n2,5\n", "one column", ["--delimiter", ";"], [2]),
        ("Title\na\n1,5\nNA\n2,5\n", "one column", ["--delimiter", ";"], [2]),
        ("400,410,420\n" + "1,2,3\n" * 6, "header or data", ["--header-row", 1], [1, 2, 3]),
        ("0,1,2\n5,3,1\n7,1,5\n", "header or data", ["--header-row", 1], [6, 2, 3]),
        ("0,1,2\n5,3,1\n7,2,6\n", "header or data", ["--no-header"], [4, 2, 3]),
        ("a,b,c\nkg,cm,s\n1,2,3\n3,4,5\n", "could be the header", ["--header-row", 2], [2, 3, 4]),
        ("a,b\n5,2\n7,4\n".encode("utf-16-le"), "not text", ["--encoding", "utf-16-le"], [6, 3]),
    ],
)
def test_an_ambiguous_file_names_the_option_that_resolves_it(content, message, option, center, fit):
    assert re.search(f"{message}.*{option[0]}", fit(content, k=1).error)
    assert fit(content, *option, k=1).json["centers"] == [center]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "table is empty"),
        ("\n,,\n", "table is empty"),
        ("a,b\n", "header and no rows"),
        ("a,b\nx,y\nz,w\n", "no numeric columns.*text: a, b"),
        ("a,b\n1,x\n2,y\0z\n", "NUL character in line 3"),
        ("a,b\n1,\n,2\n", "more clusters than rows"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "row 3 has a number past the last column"),
        ("a,b\n" + "1,2\n" * 300 + "3,4,5\n", "row 302 has 3 cells"),
        ('a,b,c\n1,2,x\n3,4,"y\n5,6,z\n', "quote in row 3 is never closed"),
        ("a,b\n1,1\n1,1\n1,1\n", "fewer than 3 distinct rows"),
        ('a,b,c\n1,2,"Big\n3,4,y\n5,6,disk 5"\n', "quote in line 2 encloses"),
        ("name,a\nbob,unknown\nann,1\neve,2\nmax,3\n", "could be the header"),
        ("a,b\n1,2\n3,4\n5,6\n#DIV/0!,\n", "'#DIV/0!' in row 5"),
        ("1," * 30_000, "exceeds the limit"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not text"),
        (gzip.compress(make_csv().encode())[:-30], "compressed data is corrupt"),
        (b"PAR1 and nothing else", "not a readable Parquet"),
        (make_workbook()[:900], "not a readable xlsx"),
        (b"\xd0\xcf\x11\xe0\xa1", "old or password-protected"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_an_unusable_file_is_rejected_with_the_cause(content, message, fit):
    assert re.search(message, fit(content).error)


def test_sizes_over_the_limits_are_rejected(fit, monkeypatch):
    book, out = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"], book.active["XFD1000000"] = 1, 2
    book.save(out)
    assert "exceeds the limit" in fit(out.getvalue()).error

    monkeypatch.setattr(read, "MAX_BYTES", 10_000)
    assert "exceeds the limit" in fit(gzip.compress(b"1,2\n" * 10_000)).error


@pytest.mark.parametrize(
    ("name", "values", "is_excluded"),
    [
        ("row", np.arange(60), True),
        ("n", np.random.default_rng(0).permutation(60) + 1, True),
        ("", np.arange(60) * 7, True),
        ("orderID", np.arange(60) ** 2 // 3, True),
        ("zip_code", np.arange(60) * 13, True),
        ("invoice no", ["C7", *np.arange(59) * 3], True),
        ("joined", pd.date_range("2020", periods=60).strftime("%d.%m.%Y"), True),
        ("paid", np.arange(60) * 13, False),
        ("number_of_orders", np.arange(60) * 13, False),
        ("region code", np.arange(60) % 4, True),
        ("key_rate", np.arange(60) / 7, False),
        ("^a$", np.arange(60) * 13, False),
    ],
)
def test_identifiers_and_text_are_excluded_and_features_are_not(name, values, is_excluded, fit):
    frame = pd.DataFrame({name: values}).join(FRAME[FEATURES])

    result = fit(
        frame.to_csv(index=False), "--out", "out.parquet" if is_excluded else "out.csv"
    ).json

    assert result["columns"] == ([] if is_excluded else [name]) + FEATURES
    assert any(note.startswith("Left out as") for note in result["notes"]) == is_excluded


def test_columns_can_be_chosen_and_excluded(fit):
    assert fit(make_csv(), "--columns", "visits, Sl_No").json["columns"] == ["visits", "Sl_No"]
    assert fit(make_csv(), "--exclude", "visits").json["columns"] == ["Größe €", "change"]
    assert "no column 'Visits'" in fit(make_csv(), "--columns", "Visits").error
    assert fit(make_csv(), "--columns", "city").json["columns"] == ["city"]
    assert fit("a,a\n1,5\n3,7\n", k=1).json["columns"] == ["a", "a_2"]
    assert "got 'Other'" in fit(make_workbook(), "--sheet", "Other").error
