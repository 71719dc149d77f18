"""A corrupt or unusual file gives a one-line error, never a traceback, a panic or a crash."""

import io
import re
import zipfile
from datetime import timedelta

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from corruption import COLUMNS, flip_random_bits, make_parquet


def make_workbook(cells=(), old=b"^$", new=b""):
    """Make a workbook with extra `cells`, and replace the regex `old` with `new` in its XML."""
    book, plain, changed = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    for row in [list(COLUMNS), *zip(*COLUMNS.values(), strict=True)]:
        book.active.append(row)
    for address, value in dict(cells).items():
        book.active[address] = value
    book.save(plain)
    with zipfile.ZipFile(plain) as parts, zipfile.ZipFile(changed, "w") as archive:
        for name in parts.namelist():
            part = re.sub(b"20[-0-9]+T[0-9:]+Z", b"2000-01-01T00:00:00Z", parts.read(name))
            archive.writestr(zipfile.ZipInfo(name), re.sub(old, new, part), zipfile.ZIP_DEFLATED)
    return changed.getvalue()


@pytest.fixture
def fit(run_cli, tmp_path):
    def run(content, *options):
        (tmp_path / "table").write_bytes(content)
        return run_cli("fit", "table", "-k", 1, "--json", *options)

    return run


@pytest.mark.parametrize(
    "content",
    [
        b'a,b,name\n0,7,one\n1,0,"two"\n4.0,7,one\n9,14,six\n',
        make_workbook(),
        make_parquet(COLUMNS),
    ],
    ids=["csv", "xlsx", "parquet"],
)
def test_a_randomly_corrupted_file_is_read_or_gives_a_one_line_error(content, fit):
    intact = fit(content).json
    assert (intact["columns"], intact["n_rows"]) == (["a", "b"], 4)
    assert intact["centers"] == [pytest.approx([3.5, 7])]

    results = [fit(corrupt) for corrupt in flip_random_bits(content, 100)]

    shapes = [
        (result.json["n_rows"], len(result.json["columns"]))
        for result in results
        if result.code == 0
    ]
    errors = [result.error for result in results if result.code != 0]
    assert (4, 2) in shapes
    assert errors


@pytest.mark.parametrize("name", ["^a$", "^.*$", "*"])
@pytest.mark.parametrize("out", ["out.csv", "out.parquet"])
def test_a_column_name_is_never_a_pattern(name, out, fit):
    text = f"{name},b\none,2\ntwo,7\nsix,3\n".encode()
    numbers = f"{name},b\n1.5,2\n9,7\n4,3\n".encode()
    typed = make_parquet({name: COLUMNS["name"], "b": COLUMNS["b"]})

    assert fit(text, "--out", out).json["columns"] == ["b"]
    assert fit(typed, "--out", out).json["columns"] == ["b"]
    assert fit(numbers, "--out", out).json["columns"] == [name, "b"]


def test_a_workbook_with_a_duration_that_overflows_is_rejected(fit):
    content = make_workbook({"D2": timedelta(12345)}, b">12345<", b">4294967295<")

    assert "not a readable xlsx" in fit(content).error


def test_a_distant_cell_is_rejected_in_a_sheet_that_declares_no_extent(fit, monkeypatch):
    monkeypatch.setattr("fastkm._tabular.workbook._MAX_CELLS", 10_000)

    assert "exceeds the limit" in fit(make_workbook({"Z500": 1}, b"<dimension[^>]*>")).error


def test_a_panic_in_polars_gives_a_one_line_error(fit):
    zoned = pa.array([5] * 4, pa.timestamp("ms", "Mars/Olympus"))
    late = pa.array([2**31 - 1] * 4, pa.date32())

    assert "--columns" in fit(make_parquet(COLUMNS | {"day": zoned})).error
    assert "use .parquet" in fit(make_parquet(COLUMNS | {"day": late}), "--out", "out.csv").error


def test_long_doubles_are_written_back_as_doubles(run_cli):
    np.save("x.npy", np.longdouble([[1, 2], [3, 4.5]]))

    assert run_cli("fit", "x.npy", "-k", 1, "--out", "out.parquet").code == 0
    assert pq.read_table("out.parquet")["x1"].to_pylist() == [2, 4.5]
