"""Workbooks: hidden columns, rows and sheets, formulas, error cells and dates."""

import io
import zipfile
from datetime import date, datetime, time
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

ROWS = [["name", "salary", "a", "b"], *([f"n{i}", 71_000 + i * i, i % 3, i % 4] for i in range(8))]


@pytest.fixture
def sheet():
    sheet = openpyxl.Workbook().active
    for row in ROWS:
        sheet.append(row)
    return sheet


@pytest.fixture
def fit(run_cli, sheet):
    def run(*options, replacements=()):
        """Save the sheet's workbook, with the (old, new) `replacements` in its XML, and fit it."""
        sheet.parent.save(saved := io.BytesIO())
        with zipfile.ZipFile(saved) as parts, zipfile.ZipFile("book.xlsx", "w") as archive:
            for name in parts.namelist():
                xml = parts.read(name).replace(b"<v />", b"<v></v>").replace(b"<v/>", b"<v></v>")
                for old, new in replacements:
                    xml = xml.replace(old, new)
                archive.writestr(name, xml)
        return run_cli("fit", "book.xlsx", "-k", 2, "--json", *options)

    return run


@pytest.mark.parametrize("out", ["out.csv", "out.parquet"])
def test_a_hidden_column_is_absent_from_every_output(out, sheet, fit):
    sheet.column_dimensions["B"].hidden = True

    result = fit("--out", out, "--report", "report.html").json

    assert result["columns"] == ["a", "b"]
    assert "Left out as hidden: salary." in result["notes"]
    written = (pd.read_csv if out == "out.csv" else pd.read_parquet)(out)
    assert list(written) == ["name", "a", "b", "cluster"]
    assert Path("report.html").read_text("utf-8").count("salary") == 1  # In the note.


def test_a_kept_hidden_column_is_written_but_not_clustered(sheet, fit):
    sheet.column_dimensions["B"].hidden = True

    assert fit("--out", "out.csv", "--keep", "salary").json["columns"] == ["a", "b"]
    assert list(pd.read_csv("out.csv")) == ["salary", "cluster"]


def test_a_hidden_column_is_read_if_it_is_named(sheet, fit, run_cli):
    sheet.insert_cols(1)
    sheet.column_dimensions.group("B", "C", hidden=True)

    assert fit("--columns", "salary,a", "--model", "m.json").json["columns"] == ["salary", "a"]
    assert run_cli("predict", "m.json", "book.xlsx").out.startswith("salary,a,b,cluster\n")


def test_hidden_rows_are_data(sheet, fit):
    sheet.row_dimensions[3].hidden = sheet.row_dimensions[4].hidden = True

    result = fit().json

    assert result["n_rows"] == 8
    assert "Included 2 hidden rows." in result["notes"]


def test_an_empty_row_inside_the_table_keeps_its_position(sheet, fit):
    sheet.insert_rows(4)
    sheet["A20"] = " "

    assert fit("--out", "out.npy").code == 0
    assert (np.load("out.npy") < 0).tolist() == [False] * 2 + [True] + [False] * 6


def test_a_hidden_sheet_that_is_the_largest_needs_the_sheet_option(sheet, fit):
    summary = sheet.parent.create_sheet("Summary")
    for row in [["mean"], [1.5], [7], [4]]:
        summary.append(row)
    sheet.parent.active, sheet.sheet_state = summary, "hidden"

    assert "the largest sheet, 'Sheet', is hidden: pass --sheet" in fit().error
    assert fit("--sheet", "Sheet").json["n_rows"] == 8
    assert fit("--sheet", "Summary").json["n_rows"] == 3


@pytest.mark.parametrize("placeholder", [b"", b"<v></v>", b"<v>0</v>"])
def test_a_column_of_uncached_formulas_is_rejected(placeholder, sheet, fit):
    for row in range(2, 10):
        sheet[f"D{row}"] = f"=C{row}*2"
    replacements = [(b"<v></v>", placeholder)]

    error = fit(replacements=replacements).error

    assert "'b' has 8 cells without a value: row 2 is a formula with no cached value" in error
    assert fit("--exclude", "b", replacements=replacements).json["columns"] == ["salary", "a"]


def test_a_cached_zero_is_a_value(sheet, fit):
    sheet["D2"] = "=C2*2"

    result = fit(replacements=[(b"<v></v>", b"<v>0</v>"), (b'fullCalcOnLoad="1"', b"")]).json

    assert result["n_rows"] == 8


@pytest.mark.parametrize(
    ("value", "cause"), [("#REF!", "#REF!"), ("=SUM(D2:D8)", "a formula with no cached value")]
)
def test_a_cell_without_a_value_is_missing_and_named(value, cause, sheet, fit):
    sheet["D9"] = value

    result = fit().json

    assert (result["n_rows"], result["n_rows_partial"]) == (8, 1)
    assert f"Column 'b' has 1 cell without a value: row 9 is {cause}." in result["notes"]


def test_a_column_of_errors_is_rejected(sheet, fit):
    for row in range(2, 10):
        sheet[f"D{row}"] = "#REF!"

    assert "row 2 is #REF!" in fit().error


@pytest.mark.parametrize(
    ("value", "number_format"),
    [
        (date(2024, 1, 15), "yyyy-mm-dd"),
        (datetime(2024, 1, 15, 9), "dd.mm.yyyy hh:mm"),
        (time(9, 30), "h:mm"),
        (45306, "yyyymmdd"),
        (45306, "[$-409]mmm-yy;@"),
        (45306, "mm-dd-yy"),
    ],
)
def test_dates_are_not_features(value, number_format, sheet, fit):
    for row in range(2, 10):
        sheet[f"B{row}"] = value
        sheet[f"B{row}"].number_format = number_format

    assert fit().json["columns"] == ["a", "b"]
