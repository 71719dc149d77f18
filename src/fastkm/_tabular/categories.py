"""Categorical columns: which columns they are, and their values as codes."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import polars as pl

from .._data.table import Doubles
from .._encoding import MAX_LEVELS
from .._io.column_selection import ColumnSelection
from .._io.identifiers import SAMPLE_ROWS, is_cluster_name, is_index_name
from .names import unescape_formula
from .numbers import is_missing_marker, is_number, strip_cell
from .raw_table import CATEGORICAL_TYPES

_MAX_DISTINCT_VALUES = 200_000  # Bounds the memory of a stream's dictionary.
_MIN_COVERAGE = 0.9  # Of a suitable column's values, by its MAX_LEVELS most frequent levels.
_DATE = re.compile(r"\d{1,4}([-/.])(\d{1,2}|[A-Za-z]{3})\1\d{1,4}([ T]\d.*)?")
_OPEN_INTERVAL = re.compile(r"\s*([<>\u2264\u2265]=? ?\d+|\d+ ?(\+|or more))\s*")
_FRACTION = re.compile(r"[.,]0*[1-9]")
_INTEGER_AS_FLOAT = re.compile(r"(-?\d+)\.0+")


class LevelDictionary:
    """Numbers the levels of a column in their order of appearance, over any number of chunks."""

    def __init__(self, name: str) -> None:
        self.levels: list[str] = []
        self._name, self._codes = name, dict[str, int]()

    def encode(self, column: pl.Series) -> Doubles:
        """Return each value's index in `levels`, or NaN if it is missing."""
        if column.dtype.is_nested():
            raise ValueError(f"column {self._name!r} holds lists or records, so is not a category")
        text = column.alias("value").cast(pl.String).to_arrow()
        encoded = text.dictionary_encode(null_encoding="encode")
        codes = np.array([*map(self._find_code, encoded.dictionary.to_pylist())], np.float64)
        return codes.take(np.from_dlpack(encoded.indices).astype(np.intp))

    def _find_code(self, value: str | None) -> float:
        if value is None or (level := normalize_level(value)) is None:
            return np.nan
        if level not in self._codes:
            if len(self.levels) == _MAX_DISTINCT_VALUES:
                raise ValueError(
                    f"column {self._name!r} has over {_MAX_DISTINCT_VALUES:,} distinct values, "
                    "which is too many for a category"
                )
            self._codes[level] = len(self.levels)
            self.levels.append(level)
        return self._codes[level]


def normalize_level(value: str) -> str | None:
    """Return the same text for a value from any file format, or None if it is missing."""
    text = unicodedata.normalize("NFC", strip_cell(unescape_formula(value)))
    if text.lower() in ("true", "false"):
        return text.lower()
    if match := _INTEGER_AS_FLOAT.fullmatch(text):  # pandas writes these beside missing values.
        return match[1]
    # "None" is a common level, as of a discount or an education.
    return None if is_missing_marker(text) and text.lower() != "none" else text


def select_categories(
    columns: Sequence[pl.Series], selection: ColumnSelection, has_all_rows: bool = True
) -> dict[str, LevelDictionary]:
    """Return an empty dictionary for each of `columns` that is to be clustered as a category."""
    return {
        column.name: LevelDictionary(column.name)
        for column in columns
        if column.name in selection.categorical
        or (selection.infers_categories and _is_category(column, selection, has_all_rows))
    }


def _is_category(column: pl.Series, selection: ColumnSelection, has_all_rows: bool) -> bool:
    """Test for text or booleans that repeat. The test is stricter unless the column was named."""
    is_named = selection.columns is not None
    if column.dtype not in (pl.String, pl.Boolean, *CATEGORICAL_TYPES):
        return False
    if not is_named and (is_index_name(column.name) or is_cluster_name(column.name)):
        return False
    is_declared = column.dtype in CATEGORICAL_TYPES
    text = column.alias("value").cast(pl.String)
    if not is_declared and _are_all_numbers(text.head(SAMPLE_ROWS)):
        return False  # This is much faster than counting the values of a long column.

    table = text.value_counts()
    if len(table) - MAX_LEVELS > max(MAX_LEVELS, len(text) / 2):
        return False  # The tests below would reject so many levels too, after a slow sort.
    if len(table) > MAX_LEVELS:
        table = table.sort("count", "value", descending=True)
    frequent = table.head(MAX_LEVELS).rows()
    counts = {value: n for value, n in frequent if value and normalize_level(value) is not None}
    n_covered = sum(counts.values())
    n_values = n_covered + len(text) - sum(n for _, n in frequent)
    n_levels = len(counts) + len(table) - len(frequent)
    n_numbers = sum(n for value, n in counts.items() if is_number(value) or _DATE.fullmatch(value))
    # Numbers are levels in a scale such as 0, 1, 2, 3+, and in a column of a categorical type.
    # The latter can also be dictionary-encoded measurements, which `columns` selects as numbers.
    is_measured = is_named and any(map(_FRACTION.search, counts))
    is_scale = any(map(_OPEN_INTERVAL.fullmatch, counts)) or (is_declared and not is_measured)
    is_numeric = 2 * n_numbers > n_covered and not (is_scale and n_levels <= MAX_LEVELS)
    if n_levels == n_values or is_numeric:
        return False
    if is_named:
        return n_levels <= max(MAX_LEVELS, n_values / 2)
    is_constant = n_levels == 1 and has_all_rows
    return not is_constant and 2 * n_levels <= n_values and n_covered >= _MIN_COVERAGE * n_values


def _are_all_numbers(text: pl.Series) -> bool:
    return text.cast(pl.Float64, strict=False).null_count() == text.null_count() < len(text)
