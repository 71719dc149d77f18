"""Parsing float columns directly gives the same results as splitting all the text."""

import io

import numpy as np
import pytest
from numpy.testing import assert_equal

import fastkm
from fastkm._io.column_selection import ColumnSelection
from fastkm._tabular import float_columns
from fastkm._tabular.added_columns import AddedColumns
from fastkm._tabular.fields import Dialect
from fastkm._tabular.input_table import ReadOptions
from fastkm._tabular.read import read_files
from fastkm._tabular.write import write_csv

VALUES = np.random.default_rng(0).integers(0, 400, 450) / 4
LINES = ["name,a,b,count", *(f"r{i % 3},{x:.2f},{i % 2}.50,{i % 7}" for i, x in enumerate(VALUES))]
MIDDLE = len(LINES) // 2  # Layout detection does not read this line.


def insert_line(index, line):
    return [*LINES[:index], line, *LINES[index:]]


# The lines of a file, and whether its floats are parsed directly.
CASES = {
    "plain": (LINES, True),
    "title": (insert_line(0, "Sales report"), True),
    "no header": (LINES[1:], True),
    "floats that are not features": (["name,cluster_distance,b,count", *LINES[1:]], True),
    "missing values": (insert_line(MIDDLE, "r0,,nan,1"), True),
    "total": ([*LINES, f"Total,{VALUES.sum()},450.0,"], True),
    "infinity": (insert_line(MIDDLE, "r0,inf,0.50,1"), True),
    "marker": (insert_line(MIDDLE, "r0,NA,0.50,1"), False),
    "text": (insert_line(MIDDLE, "r0,oops,0.50,1"), False),
    "empty line": (insert_line(MIDDLE, ""), False),
    "extra cell": (insert_line(MIDDLE, "r0,1.5,0.50,1,9"), False),
    "cell of two lines": (insert_line(MIDDLE, '"r\n0",1.5,0.50,1'), False),
    "footnote": ([*LINES, "Source: the annual report"], False),
    "zlib signature": (["x^2,a,b,count", *LINES[1:]], False),
}


def read_and_write(path):
    """Return the results of `read_table` and of a copy with a category, or the error message."""
    selection, options = ColumnSelection(categorical=["b"]), ReadOptions(nan_policy="omit")
    try:
        frame, output = fastkm.read_table(path), io.BytesIO()
        table = read_files([str(path)], selection if "b" in frame else ColumnSelection(), options)
    except ValueError as error:
        return str(error)
    write_csv(output, table.iter_raw_chunks(), AddedColumns(np.zeros(table.n_input_rows, np.int32)))
    features = table.rows.to_floats(), table.levels, table.decimal_separators, table.column_notes
    return frame.to_csv(), [*map(str, frame.dtypes)], frame.attrs, features, output.getvalue()


@pytest.mark.parametrize("case", CASES)
def test_direct_parsing_matches_splitting(case, tmp_path, monkeypatch):
    lines, is_direct = CASES[case]
    (path := tmp_path / "in.csv").write_text("\n".join(lines) + "\n")
    expected = read_and_write(path)
    monkeypatch.setattr(float_columns, "MIN_BYTES", 0)
    dialect = Dialect(",", "\n", 4, has_row_names=False)

    assert_equal(read_and_write(path), expected)
    raw = float_columns.try_read_floats(path.read_bytes(), dialect, ReadOptions())
    assert (raw is not None) == is_direct
