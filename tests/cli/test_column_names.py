"""Column names that Polars would read as selectors give the same results as plain names."""

import io

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_equal

import fastkm
from fastkm._io.column_selection import ColumnSelection
from fastkm._tabular import input_table, read, text_blocks
from fastkm._tabular.added_columns import AddedColumns
from fastkm._tabular.write import write_csv, write_parquet

N_ROWS = 40
VALUES = np.random.default_rng(0).uniform(1, 99, N_ROWS)
COLUMNS = {
    "a": [f"row {index}" for index in range(N_ROWS)],
    "b": VALUES,
    "c": VALUES.astype(int),
    "d": [f"${value:.2f}" for value in VALUES],
    "e": ["1.5", "NA", None, "2.25"] * (N_ROWS // 4),
    "f": ["x", "=y"] * (N_ROWS // 2),
}
SELECTORS = ["^a$", "*", "^.*$", "^($", "^b$", "^^f$$"]


def read_and_write(path, names):
    """Return the values of `read_table` and of each output format, without the names."""
    frame = pl.DataFrame(dict(zip(names, COLUMNS.values(), strict=True)))
    (frame.write_csv if path.suffix == ".csv" else frame.write_parquet)(path)
    typed = fastkm.read_table(path)
    assert [*typed.columns] == names

    table = read.read_files([str(path)], ColumnSelection(), input_table.ReadOptions())
    added_columns = AddedColumns(np.zeros(N_ROWS, np.int32))
    text, parquet = io.BytesIO(), io.BytesIO()
    write_csv(text, table.iter_raw_chunks(), added_columns)
    write_parquet(parquet, table.iter_raw_chunks(), added_columns)
    return (
        typed.to_numpy().tolist(),
        table.rows.to_floats(),
        text.getvalue().splitlines()[1:],
        pl.read_parquet(parquet.getvalue()).rows(),
    )


@pytest.mark.parametrize(
    ("file_name", "has_blocks"), [("in.csv", False), ("in.csv", True), ("in.parquet", False)]
)
def test_a_column_name_is_never_a_selector(file_name, has_blocks, tmp_path, monkeypatch):
    if has_blocks:
        monkeypatch.setattr(read, "MAX_WHOLE_TEXT_BYTES", 0)
        monkeypatch.setattr(text_blocks, "_BLOCK_LINES", 16)
        monkeypatch.setattr(text_blocks, "_MIN_BLOCK_BYTES", 0)
    path = tmp_path / file_name

    assert_equal(read_and_write(path, SELECTORS), read_and_write(path, [*COLUMNS]))
