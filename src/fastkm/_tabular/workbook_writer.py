"""The writer of xlsx workbooks. Text is written as text, so no cell becomes a formula."""

import datetime
import io
import math
from collections.abc import Iterable
from decimal import Decimal
from tempfile import TemporaryDirectory
from typing import IO, Any

import polars as pl
from xlsxwriter import Workbook

from .added_columns import AddedColumns
from .typed import as_raw_table, convert_column
from .write import attach_columns

_MAX_ROWS, _MAX_COLUMNS, _MAX_CHARACTERS = 1_048_575, 16_384, 32_767  # Excel's limits.
_MAX_EXACT_INTEGER = 10**15
_FIRST_YEAR = 1901
_DATE_FORMATS = {datetime.date: "yyyy-mm-dd", datetime.datetime: "yyyy-mm-dd hh:mm:ss"}
_COLUMN_WIDTH = 12  # A date in a narrower column is shown as ####.


def check_row_count(n_rows: int) -> None:
    _check_limit(n_rows, _MAX_ROWS, "rows")


def write_workbook(file: IO[bytes], raw_chunks: Iterable[Any], added_columns: AddedColumns) -> None:
    check_row_count(len(added_columns.cluster))
    content = io.BytesIO()  # XlsxWriter would hide the errno of a failed write to `file`.
    with (
        TemporaryDirectory() as directory,
        Workbook(content, {"constant_memory": True, "tmpdir": directory}) as book,
    ):
        writer = _SheetWriter(book)
        for chunk, added in attach_columns(raw_chunks, added_columns):
            writer.append_rows(chunk, added)
    file.write(content.getbuffer())


class _SheetWriter:
    def __init__(self, book: Workbook) -> None:
        self._sheet, self._n_rows = book.add_worksheet("Clusters"), 0
        self._bold = book.add_format({"bold": True})
        self._formats = {t: book.add_format({"num_format": f}) for t, f in _DATE_FORMATS.items()}

    def append_rows(self, chunk: Any, added: pl.DataFrame) -> None:
        raw = as_raw_table(chunk)
        if self._n_rows == 0:
            self._write_header([*(raw.header or raw.frame.columns), *added.columns])
        typed = [convert_column(raw, name) for name in raw.frame.columns]
        if nested := [c.name for c in raw.frame if c.dtype.is_nested() or c.dtype == pl.Binary]:
            raise ValueError(f"column {nested[0]!r} cannot be written to a workbook: use .parquet")
        rows = zip(zip(*typed, strict=True), raw.frame.iter_rows(), added.iter_rows(), strict=True)
        for values, originals, added_values in rows:
            # Text stays as it was, also among numbers, such as the label of a total.
            pairs = zip(values, originals, strict=True)
            cells = [old if new is None or isinstance(new, str) else new for new, old in pairs]
            for column, value in enumerate([*cells, *added_values]):
                if value is not None and value == value:
                    self._write_cell(column, value)
            self._n_rows += 1

    def _write_header(self, names: list[str]) -> None:
        _check_limit(len(names), _MAX_COLUMNS, "columns")
        self._sheet.set_column(0, len(names) - 1, _COLUMN_WIDTH)
        self._sheet.freeze_panes(1, 0)
        for column, name in enumerate(names):
            self._write_text(column, name, self._bold)
        self._n_rows = 1

    def _write_cell(self, column: int, value: Any) -> None:
        sheet, row = self._sheet, self._n_rows
        if isinstance(value, bool):
            sheet.write_boolean(row, column, value)
        elif (isinstance(value, float) and math.isfinite(value)) or (
            isinstance(value, (int, Decimal)) and abs(int(value)) < _MAX_EXACT_INTEGER
        ):
            sheet.write_number(row, column, value)
        elif _is_local_date(value):
            sheet.write_datetime(row, column, value, self._formats[type(value)])
        else:
            self._write_text(column, str(value))

    def _write_text(self, column: int, text: str, style: Any = None) -> None:
        _check_limit(len(text), _MAX_CHARACTERS, "characters in a cell")
        self._sheet.write_string(self._n_rows, column, text, style)


def _is_local_date(value: Any) -> bool:
    is_date = type(value) in _DATE_FORMATS and value.year >= _FIRST_YEAR
    return is_date and getattr(value, "tzinfo", None) is None


def _check_limit(count: int, limit: int, noun: str) -> None:
    if count > limit:
        raise ValueError(
            f"a worksheet holds up to {limit:,} {noun}, but the output has {count:,}: "
            "use .csv or .parquet"
        )
