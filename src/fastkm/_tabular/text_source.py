"""Delimited text or a worksheet as input: selects its feature columns and parses them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from .._core import MAX_MAGNITUDE
from .._data.table import Floats
from .._io.column_selection import ColumnSelection
from .._io.memory_map import release_pages
from .._io.scratch import concatenate_rows
from .categories import select_categories
from .chunks import OUT_OF_RANGE, VALUES_PER_SPILLED_BLOCK, FileRows, exclude_rows
from .columns import (
    check_numeric,
    describe_excluded_columns,
    find_exclusion_reason,
    find_label_columns,
    find_total_labels,
)
from .input_table import InputTable, ReadOptions
from .names import normalize_name
from .numeric_columns import load_columns
from .parsing import describe_value, make_unnamed_frame, parse_columns, replace_nans
from .raw_table import RawTable
from .total_rows import TotalRowDetector


class _Features(NamedTuple):
    X: Floats
    names: list[str]
    levels: dict[str, list[str]]
    decimal_separators: dict[str, str]
    total_labels: dict[int, str]  # By row index.
    notes: list[str]


class TextSource:
    """Delimited text or a worksheet, in which every value is a string."""

    def __init__(self, name: str, raw: RawTable, options: ReadOptions) -> None:
        self._name, self._raw, self._options = name, raw, options
        self.column_names = raw.frame.columns

    def match_names(self, requested: Sequence[str]) -> None:
        """Rename each column whose name is the normalized form of a requested one."""
        existing = set(self.column_names) - set(requested)
        absent = set(requested) - set(self.column_names)
        renamed = {key: name for name in absent if (key := normalize_name(name)) in existing}
        self._raw = replace(self._raw, frame=self._raw.frame.rename(renamed))
        self.column_names = self._raw.frame.columns

    def select_columns(self, names: list[str], selection: ColumnSelection) -> InputTable:
        return self._make_table(self._raw, names, selection)

    def _make_table(
        self, head: RawTable, names: list[str], selection: ColumnSelection
    ) -> InputTable:
        options = self._options
        kept_columns = options.resolve_kept_columns(head.frame.columns)
        X, names, levels, decimals, labeled_rows, notes = self._read_features(
            head, names, selection
        )
        rows = FileRows([X], head.get_row_number, columns=tuple(names), name=self._name)
        detector = TotalRowDetector(len(X), labeled_rows, head.get_row_number)
        chunks = [*exclude_rows([rows], detector, options.nan_policy, levels)]

        has_decimal_commas = head.delimiter is not None and "," in decimals.values()
        kept = replace(head, has_decimal_commas=has_decimal_commas)
        kept = kept if kept.has_all_rows else replace(kept, frame=kept.frame.clear())
        kept = kept if kept_columns is None else kept.select_columns(kept_columns)
        views = {name: X[:, index] for index, name in enumerate(names) if name not in levels}
        return InputTable(
            self._name,
            rows.columns,
            chunks.__iter__,
            partial(_iter_raw_chunks, kept, views),
            column_notes=notes,
            row_notes=head.notes,
            decimal_separators=decimals,
            levels=levels,
            raw_columns=kept.frame.columns,
            loaded=replace(kept, features=views) if head.has_all_rows else None,
        )

    def _read_features(
        self, head: RawTable, names: list[str], selection: ColumnSelection
    ) -> _Features:
        """The columns of a large table are freed on return, before its array is first read."""
        options, raw = self._options, head
        if not head.has_all_rows:
            text_names = select_categories([head.frame[name] for name in names], selection)
            raw = load_columns(head, options.decimal, text_names)
        elif floats := [n for n in head.get_converted_separators() if n in selection.categorical]:
            raw = replace(head, frame=pl.DataFrame(head.frame.to_dict() | head.read_text(floats)))
        categories = select_categories([raw.frame[name] for name in names], selection)
        parsed = [name for name in names if name not in categories]
        numbers, separators = parse_columns(raw, parsed, options.decimal, options.column_decimals)
        inferred = parsed if selection.infers_features else []
        converted = raw.get_converted_separators()  # In these columns, a missing number is NaN.
        reasons = {
            n: find_exclusion_reason(
                raw, n, replace_nans(numbers[n]) if n in converted else numbers[n]
            )
            for n in inferred
        }
        notes = describe_excluded_columns(reasons | dict.fromkeys(categories))
        features = {name: numbers[name] for name in parsed if reasons.get(name) is None}
        label_columns = [  # A column that has only numbers needs no search.
            name
            for name in find_label_columns(head.frame, features)
            if name not in features or features[name].count() < raw.frame[name].count()
        ]
        labeled_rows = find_total_labels(raw.frame, label_columns)
        for name, values in features.items():
            check_numeric(raw, name, values, is_first_column=name == self.column_names[0])
            _check_range(raw, name, values)

        columns = features | {n: pl.Series(categories[n].encode(raw.frame[n])) for n in categories}
        names = [name for name in names if name in columns]
        X = _to_array([columns[name] for name in names], can_spill=not head.has_all_rows)
        levels = {name: dictionary.levels for name, dictionary in categories.items()}
        decimals = {name: separator for name in features if (separator := separators[name])}
        return _Features(X, names, levels, decimals, labeled_rows, notes)


def _check_range(raw: RawTable, name: str, values: pl.Series) -> None:
    extrema: Any = values.min(), values.max()
    if any(value and abs(value) > MAX_MAGNITUDE for value in extrema):
        row = int(np.argmax(abs(values.to_numpy()) > MAX_MAGNITUDE))
        raise ValueError(f"{describe_value(raw, name, row)} {OUT_OF_RANGE}")


def _to_array(columns: Sequence[pl.Series], can_spill: bool) -> Floats:
    """Return the columns in column-major order, unless the rows may go to a temporary file."""
    if not can_spill:
        return np.stack([column.to_numpy() for column in columns]).T
    frame = make_unnamed_frame(columns)
    blocks = frame.iter_slices(max(VALUES_PER_SPILLED_BLOCK // frame.width, 1))
    return concatenate_rows((block.to_numpy(order="c") for block in blocks), len(frame))


def _iter_raw_chunks(raw: RawTable, features: Mapping[str, Floats]) -> Iterator[RawTable]:
    """Yield the text of each batch, with its rows of the features."""
    first_row, names = 0, features.keys() & raw.frame.columns
    for frame in raw.iter_text_frames():
        rows = slice(first_row, first_row := first_row + len(frame))
        yield replace(raw, frame=frame, features={name: features[name][rows] for name in names})
        release_pages(next(iter(features.values()), None))
