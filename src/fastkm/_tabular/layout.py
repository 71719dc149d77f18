"""Layout detection in a grid of text: title rows, the header, data rows and footers."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, compress, count, dropwhile, filterfalse, pairwise
from operator import not_
from typing import NoReturn

import numpy as np
import polars as pl

from .._utils.option_names import format_option, select_text
from .._utils.text import format_count
from .grid import Grid, Indices
from .names import normalize_name
from .numbers import is_number, is_text, strip_cell, strip_padding
from .raw_table import VALUE, RawTable, apply_expression, make_unique_name

HEAD_ROWS = 200
_PROBED_COLUMNS = 300
_QUOTED_CELLS = 4  # Of a row, in an error message.
_MIN_YEAR, _MAX_YEAR = 1800, 2200
_MIN_SEQUENCE_LENGTH = 3  # A shorter increasing sequence is likely to occur in data.
_MIN_FORMAT_ROWS = 5  # The rows that establish a column's number format.
_MIN_SENTENCE_WORDS = 3
_MIN_DECIMAL_CELLS = 6  # The values that establish that a table's numbers have decimals,
_MIN_DECIMAL_FRACTION = 0.9  # and the fraction of them that must.
_DECIMALS = re.compile(r"\.|,(?![0-9]{3}\b)")
_FOOTNOTE = re.compile(r"[*#†]+ |```|\(\d+ rows?\b|(sources?|notes?|quelle): ", re.I)

Row = list[str]


def find_table(grid: Grid, header_row: int | None) -> RawTable:
    """Find the table in a grid. If that has several batches, the frame has only the first rows.

    `header_row` is a row's number. It is 0 for no header, and None to detect the header.
    """
    numbers, is_filled = grid.numbers, ~grid.is_blank
    filled, filled_numbers = np.flatnonzero(is_filled), numbers[is_filled]
    if len(filled) == 0:
        raise ValueError("the table is empty")

    # `header`, `first` and `last` are indices into `filled`.
    head_cells = grid.take(filled[:HEAD_ROWS])
    head = to_rows(head_cells)
    numeric_indices = find_numeric_columns(head)
    header: int | None = None
    if header_row is None:
        header, first = _find_header(head, numeric_indices)
    elif header_row == 0:
        first = _count_titles(head, numeric_indices)
    elif header_row in filled_numbers:
        first = int((filled_numbers <= header_row).sum())
        header = first - 1
    else:
        option = format_option("header_row")
        raise ValueError(f"{option} is {header_row}, but that row is blank or past the end")
    if first == len(filled):
        raise ValueError("the table has a header and no rows")
    tail = head_cells if len(filled) <= HEAD_ROWS else grid.take(filled[-HEAD_ROWS:])
    last = _find_footer(tail, filled_numbers, first, numeric_indices)

    # A row of empty cells is data whose values are missing, unless it pads a spreadsheet.
    n_titles = first if header is None else header
    has_margin = all(not row[0] for row in head) or all(not row[-1] for row in head)
    start = 0 if header is None else filled_numbers[header] + 1
    stop = numbers[-1] + 1
    has_rows_above = n_titles > 0 or start > numbers[0] + 1
    if has_rows_above or last < len(filled) or (has_margin and header is not None):
        start, stop = start or filled_numbers[first], filled_numbers[last - 1] + 1
    rows = slice(*numbers.searchsorted([start, stop]).tolist())

    notes = []
    used_numbers = numbers[is_filled | ((numbers >= start) & (numbers < stop))]
    if n_blank := int(used_numbers[-1] - used_numbers[0]) + 1 - len(used_numbers):
        notes.append(f"Skipped {format_count(n_blank, 'blank row')}.")
    if header is not None and header_row is None and _count_numbers(head[header], numeric_indices):
        number = filled_numbers[header]
        notes.append(f"Took row {number} for the header; {_format_no_header()} makes it data.")
    if n_titles:
        notes.append(f"Skipped {format_count(n_titles, 'title row')}.")
    notes += [f"Skipped row {number}, a footnote." for number in filled_numbers[last:]]
    titles = None
    if header is not None:
        cells = head_cells[header] if header < HEAD_ROWS else grid.take(filled[[header]])
        titles = [cell or "" for cell in cells.row(0)]
    if not titles:
        notes.append("There is no header, so columns are named x0, x1...")
    return replace(_make_raw_table(grid, rows, titles), notes=notes)


def to_rows(grid: pl.DataFrame) -> list[Row]:
    cells = grid if grid.width <= _PROBED_COLUMNS else grid[:, :_PROBED_COLUMNS]
    return [[strip_cell(cell or "") for cell in row] for row in cells.rows()]


def find_numeric_columns(head: list[Row]) -> list[int]:
    # The second half of `head` has no title rows, even in a short file.
    columns = zip(*head[len(head) // 2 :], strict=True)
    return [index for index, cells in enumerate(columns) if _is_mostly_numbers(cells)]


def _is_mostly_numbers(cells: Sequence[str]) -> bool:
    if all(map(is_number, cells[len(cells) // 2 :])):  # Text cannot outnumber these.
        return True
    others = [*filterfalse(is_number, cells)]
    return len(cells) - len(others) >= max(sum(map(is_text, others)), 1)


def _count_numbers(row: Row, numeric_indices: list[int]) -> int:
    return sum(is_number(row[i]) for i in numeric_indices)


def _count_text(row: Row, numeric_indices: list[int]) -> int:
    return sum(is_text(row[i]) for i in numeric_indices)


def _is_text_line(row: Row, numeric_indices: list[int]) -> bool:
    has_one_text = sum(map(bool, row)) == 1 and any(map(is_text, row))
    return has_one_text and _count_numbers(row, numeric_indices) == 0


def _count_titles(head: list[Row], numeric_indices: list[int]) -> int:
    return next((i for i, row in enumerate(head) if not _is_text_line(row, numeric_indices)), 0)


def _parse_increasing_numbers(row: Row, numeric_indices: list[int]) -> list[float]:
    """Return the row's unsigned numbers if there are several and they strictly increase."""
    cells = [row[i].rstrip("%") for i in numeric_indices if is_number(row[i])]
    if len(cells) < 2 or not all(re.fullmatch(r"[0-9]+(\.[0-9]+)?", cell) for cell in cells):
        return []
    values = [float(cell) for cell in cells]
    return values if all(a < b for a, b in pairwise(values)) else []


def _find_header(head: list[Row], numeric_indices: list[int]) -> tuple[int | None, int]:
    """Return the index of the header, if there is one, and of the first data row."""
    n_numeric = len(numeric_indices)
    # Data begins with a row that has numbers in most numeric columns.
    is_data = (2 * _count_numbers(row, numeric_indices) > n_numeric for row in head)
    start = next(compress(count(), is_data), len(head))
    counts = [
        (_count_numbers(row, numeric_indices), _count_text(row, numeric_indices))
        for row in head[:start]
    ]
    if not numeric_indices or _has_pandas_header(head):
        return 0, 1

    text_rows = [i for i in range(start) if counts[i][1] >= max(counts[i][0], 1)]
    n_filled = {i: sum(map(bool, head[i])) for i in text_rows}
    max_filled = max(sum(map(bool, row)) for row in head[start:] or head)
    candidates = [i for i in text_rows if 2 * n_filled[i] > max_filled or counts[i][1] == n_numeric]
    if not candidates and start - 1 in text_rows and _follows_unnamed_columns(head[start - 1]):
        return start - 1, start
    if candidates:
        fullest = [i for i in candidates if n_filled[i] == max(n_filled[j] for j in candidates)]
        if len(fullest) > 1 and max_filled > 1:
            first, second = (head[i][:_QUOTED_CELLS] for i in fullest[:2])
            option = format_option("header_row")
            raise ValueError(
                f"both {first} and {second} could be the header: "
                f"give the last row before the data with {option}, or correct its cells"
            )
        return fullest[-1], fullest[-1] + 1
    if start < len(head) and _is_numeric_header(head[start:], numeric_indices):
        return start, start + 1
    return None, _count_titles(head, numeric_indices)


def _has_pandas_header(head: list[Row]) -> bool:
    """Test for an empty first cell, with 0, 1... either below it or to its right."""
    index = [row[0] for row in head]
    return all(index[1:]) and any(
        len(cells) > 2 and cells == ["", *map(str, range(len(cells) - 1))]
        for cells in (index, head[0])
    )


def _follows_unnamed_columns(row: Row) -> bool:
    """Test whether a row is empty cells followed by names, like the header of an unnamed index."""
    return not row[0] and all(dropwhile(not_, row))


def _is_numeric_header(rows: list[Row], numeric_indices: list[int]) -> bool:
    """Test whether a first row such as 0,1,2 or country,2019,2020 is a header."""
    first, *rest = rows
    values = _parse_increasing_numbers(first, numeric_indices)
    if _has_integers_above_decimals(rows, numeric_indices):
        if values and len(first) > len(numeric_indices):  # As in gene,10,20,30.
            return True
        n_distinct = len({first[i] for i in numeric_indices})
        if not values and n_distinct == len(numeric_indices) >= _MIN_SEQUENCE_LENGTH:
            _raise_ambiguous_header(first)
    if not rest or not values:
        return False
    has_distinct_format = [
        _mask_digits(first[i]) not in {_mask_digits(row[i]) for row in rest if is_number(row[i])}
        for i in numeric_indices
        if is_number(first[i])
    ]
    are_years = all(value.is_integer() and _MIN_YEAR <= value <= _MAX_YEAR for value in values)
    one_based = list(range(1, max(len(values), _MIN_SEQUENCE_LENGTH) + 1))
    is_sequence = are_years or values in (list(range(len(values))), one_based)
    if is_sequence and (any(has_distinct_format) or _count_text(first, numeric_indices)):
        return True
    is_repeated = any(_parse_increasing_numbers(row, numeric_indices) == values for row in rest)
    is_atypical = all(has_distinct_format) and len(rest) >= _MIN_FORMAT_ROWS
    if len(values) >= _MIN_SEQUENCE_LENGTH and ((is_sequence and not is_repeated) or is_atypical):
        _raise_ambiguous_header(first)
    return False


def _has_integers_above_decimals(rows: list[Row], numeric_indices: list[int]) -> bool:
    if not all(rows[0][i].isdecimal() for i in numeric_indices):
        return False
    cells = [row[i] for row in rows[1:] for i in numeric_indices if is_number(row[i])]
    n_decimals = sum(_DECIMALS.search(cell) is not None for cell in cells)
    return n_decimals >= max(_MIN_DECIMAL_CELLS, _MIN_DECIMAL_FRACTION * len(cells))


def _raise_ambiguous_header(row: Row) -> NoReturn:
    raise ValueError(
        f"the first row, {row[:_QUOTED_CELLS]}, could be a header or data: "
        f"pass {format_option('header_row')} or {_format_no_header()}"
    )


def _format_no_header() -> str:
    return select_text(command_line="--no-header", python="header_row=0")


def _mask_digits(cell: str) -> str:
    return re.sub("[0-9]", "0", cell)


def _find_footer(
    tail: pl.DataFrame, numbers: Indices, first: int, numeric_indices: list[int]
) -> int:
    """Return the index of the first footnote, or the row count. Only lines of text follow it."""
    footer = n_rows = len(numbers)
    for index in range(n_rows - 1, max(first, n_rows - HEAD_ROWS), -1):
        (row,) = to_rows(tail[index - n_rows])
        if not _is_text_line(row, numeric_indices):
            break
        # A name alone in a text column is a row whose numbers are missing.
        text = next(filter(None, row))
        is_sentence = len(text.split()) >= _MIN_SENTENCE_WORDS or ": " in text
        is_in_numeric_column = _count_text(row, numeric_indices) > 0
        follows_blank_row = numbers[index] > numbers[index - 1] + 1
        if _FOOTNOTE.match(text) or is_sentence + is_in_numeric_column + follows_blank_row > 1:
            footer = index
    return footer


def _find_first_cells(
    frames: Iterable[pl.DataFrame], indices: list[int]
) -> dict[int, tuple[int, str]]:
    """Return the row and the text of the first filled cell, for those columns that have one."""
    found: dict[int, tuple[int, str]] = {}
    first_row = 0
    for frame in frames:
        for index in set(indices) - found.keys():
            cells = apply_expression(frame[:, index], strip_padding(VALUE).fill_null(""))
            if (is_filled := cells != "").any():
                row = is_filled.arg_max() or 0
                found[index] = first_row + row, cells[row]
        if len(found) == len(indices):
            break
        first_row += len(frame)
    return found


def _make_raw_table(grid: Grid, rows: slice, titles: list[str] | None) -> RawTable:
    frames, numbers = grid.iter_frames(rows), grid.numbers[rows]
    body = next(frames)
    labels = [normalize_name(title) for title in titles or [""] * body.width]
    last_named = max((i for i, label in enumerate(labels) if label), default=body.width)
    unnamed = [index for index, label in enumerate(labels) if not label]
    first_cells = _find_first_cells(chain([body], frames), unnamed)
    for index, (row, cell) in sorted(first_cells.items()):
        if index > last_named and is_number(cell):
            raise ValueError(
                f"row {numbers[row]} has a number past the last column of the header: "
                "give every column a name, and put quotes around cells with the delimiter"
            )
    used_columns = [index for index, label in enumerate(labels) if label or index in first_cells]
    names: dict[str, int] = {}
    for index in range(used_columns[0], used_columns[-1] + 1):  # Drops empty outer columns.
        names[make_unique_name(labels[index] or f"x{index}", names)] = index
    return RawTable(
        pl.DataFrame({name: body.to_series(index) for name, index in names.items()}),
        None if titles is None else [titles[index] for index in names.values()],
        lambda row: int(numbers[row]),
        column_indices=list(names.values()),
        iter_batches=partial(grid.iter_frames, rows) if len(body) < len(numbers) else None,
        n_batched_rows=len(numbers),
    )
