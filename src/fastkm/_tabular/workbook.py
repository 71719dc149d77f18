"""The reader of xlsx workbooks."""

import io
import re
import zipfile
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetVisibleEnum

from .._io.column_selection import ColumnSelection
from .._utils.option_names import format_option, select_text
from .._utils.text import format_count, format_list
from .errors import translate_errors
from .grid import Grid, is_blank_row
from .input_table import MAX_BYTES, InputFiles, InputTable, ReadOptions, check_size
from .layout import find_table
from .numbers import AMBIGUOUS_PATTERN
from .raw_table import make_text_grid
from .sheet_xml import find_extents, read_sheet_details
from .text_source import TextSource

_MAX_CELLS = 50_000_000
_MAX_PRINTED_INTEGER = 1e16  # Python prints larger floats with an exponent.
_UNREADABLE = "not a readable xlsx workbook: {}"
_AMBIGUOUS_NUMBER = re.compile(AMBIGUOUS_PATTERN)
_NO_VALUE = "#N/A"  # Replaces an error cell or an uncached formula.
_UNCACHED = "a formula with no cached value"


class WorkbookSource(TextSource):
    """One worksheet. Its hidden columns are read only if they are requested by name."""

    def __init__(self, files: InputFiles, options: ReadOptions) -> None:
        with translate_errors(_UNREADABLE):
            archive = zipfile.ZipFile(io.BytesIO(files.content))
        _check_extents(archive)
        sheet, notes = _select_sheet(files.content, options.sheet)
        with translate_errors(_UNREADABLE):
            details = read_sheet_details(archive, sheet.name)
        # The extent that a sheet declares may be missing or wrong.
        ends = zip(sheet.end or (0, 0), *details.uncached_cells, strict=True)
        n_rows, n_columns = (max(indices) + 1 for indices in ends)
        check_size(n_rows, n_columns, _MAX_CELLS)
        with translate_errors(_UNREADABLE):
            cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)

        rows = [[_as_text(cell) for cell in row] for row in cells]
        rows += [[] for _ in range(n_rows - len(rows))]
        # For each column, the cause of each cell that has no value, by row number.
        self._causes: dict[int, dict[int, str]] = defaultdict(dict)
        for row, column, error in _find_errors(cells, rows):
            self._causes[column][row + 1] = error
        for row, column in details.uncached_cells:
            rows[row] += [""] * (n_columns - len(rows[row]))
            rows[row][column], self._causes[column][row + 1] = _NO_VALUE, _UNCACHED
        self._hidden_columns = details.hidden_columns
        if details.n_hidden_rows:
            notes.append(f"Included {format_count(details.n_hidden_rows, 'hidden row')}.")

        grid = make_text_grid(rows, n_columns)
        grid = grid.head(int(np.flatnonzero(~is_blank_row(grid)).max(initial=0)) + 1)
        numbers = np.arange(1, len(grid) + 1)
        raw = find_table(Grid.from_frame(grid, numbers), options.header_row)
        raw = replace(raw, is_workbook=True, ambiguous_text=_find_ambiguous_text(cells))
        super().__init__(files.name, replace(raw, notes=[*raw.notes, *notes]), options)

    def select_columns(self, names: list[str], selection: ColumnSelection) -> InputTable:
        indices = dict(zip(self.column_names, self._raw.column_indices, strict=True))
        hidden = [
            name
            for name, index in indices.items()
            if any(index in columns for columns in self._hidden_columns)
            and (selection.infers_features or name not in names)
        ]
        if not (names := [name for name in names if name not in hidden]):
            advice = select_text(command_line="pass --columns", python="unhide them")
            raise ValueError(f"the columns {format_list(hidden)} are hidden: {advice}")
        notes = [note for name in names if (note := self._describe_errors(name, indices[name]))]
        kept_columns = self._options.resolve_kept_columns(self.column_names) or ()
        read_columns = [name for name in indices if name not in hidden or name in kept_columns]
        table = self._make_table(self._raw.select_columns(read_columns), names, selection)
        hidden_notes = [f"Left out as hidden: {format_list(hidden)}."] if hidden else []
        return replace(
            table,
            column_notes=[*hidden_notes, *table.column_notes],
            row_notes=[*table.row_notes, *notes],
        )

    def _describe_errors(self, name: str, index: int) -> str | None:
        """Describe the cells that have no value. Raise a ValueError if most cells have none."""
        raw, column = self._raw, self._raw.frame[name]
        row_numbers = range(raw.get_row_number(0), raw.get_row_number(len(column) - 1) + 1)
        causes = sorted(item for item in self._causes[index].items() if item[0] in row_numbers)
        if not causes:
            return None
        number, cause = causes[0]
        count = format_count(len(causes), "cell")
        description = f"{name!r} has {count} without a value: row {number} is {cause}"
        if 2 * len(causes) > len(column):
            remedy = "save the workbook in a spreadsheet" if cause == _UNCACHED else "correct them"
            option = format_option("exclude")
            raise ValueError(f"column {description}; {remedy}, or name the column in {option}")
        return f"Column {description}."


def _check_extents(archive: zipfile.ZipFile) -> None:
    """Check the declared sizes. A sheet is loaded densely, so one distant cell can fill memory."""
    if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
        raise ValueError(f"the decompressed workbook exceeds the limit of {MAX_BYTES >> 30} GiB")
    with translate_errors(_UNREADABLE):
        extents = find_extents(archive)
    for n_rows, n_columns in extents:
        check_size(n_rows, n_columns, _MAX_CELLS)


def _select_sheet(content: bytes, name: str | None) -> tuple[CalamineSheet, list[str]]:
    """Return the sheet `name` or else the largest, and notes on that choice."""
    with translate_errors(_UNREADABLE):
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    option = format_option("sheet")
    if name is not None and name not in book.sheet_names:
        raise ValueError(f"{option} must be one of {book.sheet_names}, got {name!r}")
    visible = {s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible}
    with translate_errors(_UNREADABLE):
        names = [name] if name else book.sheet_names
        sheets = [book.get_sheet_by_name(n, load_merged_cells=False) for n in names]
    nonempty = [sheet for sheet in sheets if sheet.height > 0]
    if not nonempty:
        raise ValueError("the workbook is empty")
    largest = max(nonempty, key=lambda sheet: (sheet.height * sheet.width, sheet.name in visible))
    if name is None and largest.name not in visible:
        raise ValueError(
            f"the largest sheet, {largest.name!r}, is hidden: "
            f"pass {option} with one of {[sheet.name for sheet in nonempty]}"
        )
    note = f"Read the largest sheet, {largest.name!r}; {option} picks another."
    return largest, [note] if len(nonempty) > 1 else []


def _find_errors(cells: list[list[Any]], rows: list[list[str]]) -> list[tuple[int, int, str]]:
    return [
        (row, column, cell.value)
        for row, texts in enumerate(rows)
        if _NO_VALUE in texts
        for column, cell in enumerate(cells[row])
        if isinstance(cell, CellError)
    ]


def _find_ambiguous_text(cells: list[list[Any]]) -> list[str]:
    """Return the text cells whose point may separate thousands, unless a numeric cell is equal."""
    texts = {c for row in cells for c in row if type(c) is str and _AMBIGUOUS_NUMBER.fullmatch(c)}
    if texts:
        texts -= {_as_text(c) for row in cells for c in row if type(c) is float}
    return list(texts)


def _as_text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < _MAX_PRINTED_INTEGER:
        return str(int(cell))
    return _NO_VALUE if type(cell) is CellError else str(cell)
