"""Large delimited text, which is parsed in blocks, gives what parsing it whole gives."""

import gzip
import io

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_equal

import fastkm
from fastkm._io import scratch
from fastkm._io.column_selection import ColumnSelection
from fastkm._tabular import chunks, input_table, parsing, read, text_blocks, text_source
from fastkm._tabular.added_columns import AddedColumns
from fastkm._tabular.input_table import ReadOptions
from fastkm._tabular.write import write_csv, write_parquet

N_ROWS = 90


def make_text(*columns, delimiter=",", last_rows=(), changes=None):
    """Each column is a format of a row's index `i`, a float `x` and that float with a comma."""
    values = np.random.default_rng(0).uniform(1, 99, N_ROWS)
    lines = [delimiter.join("abcdef"[: len(columns)])]
    for i, x in enumerate(values):
        cells = (c.format(i=i, x=x, comma=f"{x:.2f}".replace(".", ",")) for c in columns)
        lines.append((changes or {}).get(i, delimiter.join(cells)))
    return "\n".join([*lines, *last_rows]) + "\n"


def change_row(line, delimiter=",", second="{x:.2f}"):
    return make_text("{x:.1f}", second, "n{i}", delimiter=delimiter, changes={45: line})


REGULAR_TEXTS = {
    "identifiers and text": make_text("{i}", "{x:.4f}", "{x:.0f}", "=n{i}"),
    "no header": make_text("{x:.2f}", "{x:.1f}").partition("\n")[2],
    "CRLF and BOM": "\ufeff" + make_text("{x:.2f}", "é{i}").replace("\n", "\r\n"),
    "titles and footnote": "Sales\n\n" + make_text("{x:.2f}", "{x:.1f}", last_rows=["", "* A b"]),
    "multiline cells": make_text("{x:.2f}", '"one\n""two"", {i}"'),
    "row names": make_text("r{i}", "{x:.2f}", "{x:.1f}", delimiter="\t")[2:],
    "spaces": make_text("{x:.2f}", "{x:.1f}", delimiter=" "),
    "decimal commas": make_text("{comma}", "{x:.3f}", "{x:.0f}", delimiter=";"),
    "ambiguous points": make_text("{x:.3f}", "{x:.0f}", delimiter=";"),
    "currency": make_text("${x:.2f}", "{x:.0f}%"),
    "total": make_text("{i}", "2", "3.5", last_rows=["Total,180,315.0"]),
    "empty last column": make_text("{x:.2f}", "{x:.1f}", "").replace(",c", ","),
    "late unnamed number": make_text("{x:.2f}", "", changes={70: "1,2"}).replace(",b", ","),
    "marker": change_row("NA,nan,n"),
    "marker among integers": change_row("1.5,NA,n", second="{x:.0f}"),
    "marker among ambiguous points": change_row("1.5,NA,n", second="{x:.3f}"),
    "point among integers": change_row("1.5,2.5,n", second="{x:.0f}"),
    "point among commas": change_row("1.5;2.5;n", ";", "{comma}"),
    "thousands": change_row('"1,234.5",2,n'),
    "accounting zero": change_row("1.5,  -   ,n"),
    "text among numbers": change_row("1.5,oops,n"),
    "infinity": change_row("1.5,1e999,n"),
    "blank row": change_row(""),
    "empty cells": change_row(",,"),
    "empty cell between tabs": change_row("1.5\t\tn", "\t"),
    "Windows-1252": change_row("1,2,é€").encode("cp1252"),
    "gzip": gzip.compress(change_row("1,2,n").encode()),
}
IRREGULAR_TEXTS = {
    "stray quote": change_row('1,2,5" disk'),
    "extra cell": change_row("1,2,n") + "1,2,n\n" * 200 + "1,2,n,3,4\n" * 70,
    "unclosed quote": change_row('1,2,"n'),
    "joined rows": change_row('1,2,"n\n3,4,n\n5,6,n"'),
    "aligned spaces": change_row("1   2 n", " "),
    "two encodings": change_row("1,2,é").encode().replace(b"n1\n", b"\xe9\n"),
    "UTF-16": change_row("1,2,n").encode("utf-16"),
    "CR": change_row("1,2,n").replace("\n", "\r"),
}


@pytest.fixture
def use_small_blocks(monkeypatch):
    monkeypatch.setattr(parsing, "_PROBED_ROWS", 20)  # A real block has more rows than are probed.

    def patch_limits():
        for module in read, input_table:
            monkeypatch.setattr(module, "MAX_WHOLE_TEXT_BYTES", 0)
        monkeypatch.setattr(text_blocks, "_BLOCK_LINES", 32)
        monkeypatch.setattr(text_blocks, "_MIN_BLOCK_BYTES", 0)
        monkeypatch.setattr(text_source, "VALUES_PER_SPILLED_BLOCK", 50)
        monkeypatch.setattr(chunks, "VALUES_PER_SPILLED_BLOCK", 50)
        monkeypatch.setattr(scratch, "_MAX_RESIDENT_BYTES", 0)

    return patch_limits


def read_path(path, **options):
    return read.read_files([str(path)], ColumnSelection(None), ReadOptions(**options))


def write_rows(write, table):
    file = io.BytesIO()
    (chunk,) = table.iter_chunks()
    labels = chunk.expand_labels(np.zeros(chunk.rows.n_rows, np.int32))
    write(file, table.iter_raw_chunks(), AddedColumns(labels))
    return file.getvalue()


def describe_file(path, **options):
    """Return the number of raw chunks, and the error or everything that the table gives."""
    try:
        table = read_path(path, **options)
    except ValueError as error:
        return None, str(error)
    (chunk,) = table.iter_chunks()
    typed = pl.read_parquet(write_rows(write_parquet, table))
    return len([*table.iter_raw_chunks()]), {
        "rows": (table.columns, chunk.rows.to_floats(), chunk.mask),
        "last row number": chunk.rows.get_row_number(chunk.rows.n_rows - 1),
        "notes": [*table.column_notes, *table.row_notes],
        "separators": table.decimal_separators,
        "CSV": write_rows(write_csv, table),
        "Parquet": (str(typed.schema), typed.rows()),
    }


@pytest.mark.parametrize("name", REGULAR_TEXTS | IRREGULAR_TEXTS)
def test_blocks_give_the_result_or_error_of_the_whole_text(name, tmp_path, use_small_blocks):
    content, path = (REGULAR_TEXTS | IRREGULAR_TEXTS)[name], tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    _, expected = describe_file(path)
    use_small_blocks()

    n_chunks, actual = describe_file(path)

    assert_equal(actual, expected)
    assert n_chunks is None or (n_chunks > 1) == (name in REGULAR_TEXTS)


@pytest.mark.parametrize("options", [{"decimal": ","}, {"keep": ["c", "a"]}, {"header_row": 50}])
def test_blocks_follow_the_options(options, tmp_path, use_small_blocks):
    (path := tmp_path / "table.csv").write_text(REGULAR_TEXTS["marker"])
    _, expected = describe_file(path, **options)
    use_small_blocks()

    assert_equal(describe_file(path, **options)[1], expected)


@pytest.mark.parametrize("options", [{}, {"standardize": False}, {"transform": "rank"}])
@pytest.mark.parametrize("row", ["NA,2,a", "NA,NA,"])
def test_spilled_rows_give_the_same_clusters(row, options, tmp_path, use_small_blocks):
    (path := tmp_path / "table.csv").write_text(change_row(row, second="{i}.5"))
    expected = fastkm.segment(path, 3, random_state=0, **options)
    use_small_blocks()

    actual = fastkm.segment(path, 3, random_state=0, **options)

    assert_equal(actual.labels, expected.labels)
    assert_equal(actual.model.centers, expected.model.centers)
    assert_equal(actual.profile.quantiles, expected.profile.quantiles)
    assert_equal(actual.predict(path), expected.labels)


def test_rows_of_a_changed_file_are_not_written(tmp_path, use_small_blocks):
    (path := tmp_path / "table.csv").write_text(REGULAR_TEXTS["marker"])
    use_small_blocks()
    table = read_path(path)
    path.write_text(REGULAR_TEXTS["thousands"])

    with pytest.raises(ValueError, match=r"table\.csv: .*changed"):
        write_rows(write_csv, table)
