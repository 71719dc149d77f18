"""Splitting of delimited text into a grid of fields, and validation of its quotes."""

import csv
import io
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from .grid import Indices, is_blank_row
from .input_table import check_size
from .layout import HEAD_ROWS, find_numeric_columns, to_rows
from .numbers import is_number, is_text
from .raw_table import make_text_grid

_LENIENT_BATCH_ROWS = 50_000
_COUNTED_BLOCK_BYTES = 1 << 18  # Its comparison stays in the CPU cache.


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    line_end: str
    n_columns: int
    has_row_names: bool  # As R writes them, with no field in the header.

    @property
    def header_prefix(self) -> str:
        return self.delimiter if self.has_row_names else ""


def make_reader(text: str, delimiter: str) -> Any:
    # Other leading spaces are kept, because they distinguish an accounting zero.
    skips_spaces = delimiter != " " and '"' in text and f'{delimiter} "' in text
    # StringIO would copy all the text at four bytes for each character.
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=skips_spaces)


def count_bytes(content: bytes, character: str) -> int:
    """This is several times faster than `bytes.count`."""
    values, step = np.frombuffer(content, np.uint8), _COUNTED_BLOCK_BYTES
    blocks = (values[first : first + step] for first in range(0, len(values), step))
    return sum(int(np.count_nonzero(block == ord(character))) for block in blocks)


def count_lines(content: bytes, dialect: Dialect) -> int:
    line_end = dialect.line_end
    return count_bytes(content, line_end) + (not content.endswith(line_end.encode()))


def split_utf8(content: bytes, dialect: Dialect) -> pl.DataFrame:
    """Return every record, and raise a PolarsError for invalid quotes or too many fields."""
    names = [*map(str, range(dialect.n_columns))]
    options: Any = {"separator": dialect.delimiter, "eol_char": dialect.line_end}
    # Polars takes the column count from the first line, and tests its first bytes for compression.
    first_line = content[: content.find(dialect.line_end.encode()) + 1]
    is_complete = first_line.count(dialect.delimiter.encode()) + 1 == dialect.n_columns
    if is_complete and b'"' not in first_line and first_line[:2].isalnum():
        schema = dict.fromkeys(names, pl.String)
        return pl.read_csv(content, has_header=False, schema=schema, **options)
    header = dialect.delimiter.join(names) + dialect.line_end  # Adding it copies the content.
    return pl.read_csv(header.encode() + content, infer_schema=False, **options)


def split_fields(
    content: bytes, dialect: Dialect, head: pl.DataFrame | None = None, is_lenient: bool = True
) -> tuple[pl.DataFrame, Indices, int]:
    """Return the records that are not empty lines, their 1-based numbers, and the record count.

    `head` is the first records of the file, if the UTF-8 `content` does not begin with them.
    """
    delimiter, line_end, n_columns = dialect.delimiter, dialect.line_end, dialect.n_columns
    n_lines = count_lines(content, dialect)
    check_size(n_lines, n_columns)
    try:
        grid = split_utf8(content, dialect)
    except pl.exceptions.PolarsError:
        if not is_lenient:
            raise
        grid = _split_fields_leniently(content.decode(), delimiter, n_columns)

    numbers, is_blank = np.arange(1, len(grid) + 1), is_blank_row(grid)
    has_multiline_cells = len(grid) < n_lines
    if not has_multiline_cells and not is_blank.any():
        return grid, numbers, len(grid)

    lines = pl.Series(content.decode().split(line_end))
    line_counts = pl.ones(len(grid), pl.Int64, eager=True)
    if has_multiline_cells:
        line_counts += _count_in_cells(grid, line_end)
    first_lines = (line_counts.cum_sum() - line_counts).clip(0, len(lines) - 1)
    if has_multiline_cells:
        head = grid.head(HEAD_ROWS) if head is None else head
        _check_quotes(grid, head, delimiter, lines, first_lines, line_counts)
    # An empty line is not a row, unlike ",," or '""', whose values are missing.
    has_text = lines[first_lines].str.strip_chars(" \t\r".replace(delimiter, "")) != ""
    is_row = ~is_blank | has_text.to_numpy()
    return grid.filter(is_row), numbers[is_row], len(grid)


def _count_in_cells(grid: pl.DataFrame, character: str) -> pl.Series:
    counts = pl.all().str.count_matches(character, literal=True)
    return grid.select(pl.sum_horizontal(counts).cast(pl.Int64)).to_series()


def _check_quotes(
    grid: pl.DataFrame,
    head: pl.DataFrame,
    delimiter: str,
    lines: pl.Series,
    first_lines: pl.Series,
    line_counts: pl.Series,
) -> None:
    """Reject a record in which several lines are data rows: stray quotes have joined them."""
    rows = to_rows(head.filter(~is_blank_row(head)))
    numeric_indices = find_numeric_columns(rows)

    def is_data_row(line: str) -> bool:
        if line.count(delimiter) < max(numeric_indices, default=0):
            return False
        is_paired = '"' in line and line.count('"') % 2 == 0
        fields = next(make_reader(line, delimiter), []) if is_paired else line.split(delimiter)
        cells = [fields[index] for index in numeric_indices if index < len(fields)]
        has_numbers = any(map(is_number, cells)) and not any(map(is_text, cells))
        return has_numbers and len(fields) >= grid.width

    is_suspect = (line_counts > 1) & (_count_in_cells(grid, delimiter) >= max(grid.width - 1, 1))
    for first, count in zip(
        *(s.filter(is_suspect) for s in (first_lines, line_counts)), strict=True
    ):
        if sum(is_data_row(line.replace("\r", "")) for line in lines.slice(first, count)) > 1:
            raise ValueError(
                f"a quote in line {first + 1} encloses the rows up to line {first + count}: "
                "double or remove the quotes"
            )


def _split_fields_leniently(text: str, delimiter: str, n_columns: int) -> pl.DataFrame:
    """Accept the unescaped quotes that Polars rejects (5" disk), or name the invalid row."""
    sentinel, parts, n_rows_read = "sentinel", [], 0
    reader = make_reader(text.rstrip("\r\n") + "\n" + sentinel, delimiter)
    rows: list[list[str]] = []
    try:
        while batch := list(islice(reader, _LENIENT_BATCH_ROWS)):
            rows = batch
            for number, row in enumerate(rows, n_rows_read + 1):
                if any(map(str.strip, row[n_columns:])):
                    raise ValueError(
                        f"row {number} has {len(row)} cells, but the first rows have at most "
                        f"{n_columns}: a cell that holds {delimiter!r} needs quotes"
                    )
            parts.append(make_text_grid(rows, n_columns))
            n_rows_read += len(rows)
    except csv.Error:
        raise ValueError(f"a quote above line {reader.line_num} is never closed") from None
    if rows[-1] != [sentinel]:
        raise ValueError(f"a quote in row {n_rows_read} is never closed")
    return pl.concat(parts)[:-1]
