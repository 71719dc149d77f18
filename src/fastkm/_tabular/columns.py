"""Feature selection: which columns are numeric features, and which label rows as totals."""

import re
from collections.abc import Container, Iterable, Mapping
from typing import Any

import polars as pl
from numpy.typing import NDArray

from .._io.identifiers import INDEX, SAMPLE_ROWS, classify_numbers, is_index_name
from .._utils.option_names import format_option, select_text
from .._utils.text import format_list
from .numbers import is_missing
from .parsing import decode_categories, describe_value
from .raw_table import CATEGORICAL_TYPES, VALUE, RawTable, apply_expression
from .total_labels import CONTAINS_LABEL, EXACT_TOTAL, LABEL_AMONG_NUMBERS

LISTS = "lists"
_ISO_DATE = r"^\d{4}-\d\d-\d\d([ T]\d\d:\S+)?$"
_NO_ROWS = pl.Series(dtype=pl.UInt32)
_PROBED_DATE_ROWS = 100
_MAX_LABEL_COLUMNS = 4
_MAX_LABEL_BYTES = 200  # Longer text is prose, and a column of it is slow to search.
_MAX_LABELED_ROWS = 50_000  # Bounds the memory if a label is an ordinary value of a long table.


def describe_excluded_columns(reasons: Mapping[str, str | None]) -> list[str]:
    """Return one note for each exclusion reason. Raise a ValueError if no feature remains."""
    notes = [
        f"Left out as {reason}: {format_list([n for n in reasons if reasons[n] == reason])}."
        for reason in dict.fromkeys(reasons.values())
        if reason is not None
    ]
    if lists := [name for name in reasons if reasons[name] == LISTS]:
        notes.append(
            f"To cluster the vectors in {lists[0]}, pass {format_option('columns', lists[0])}."
        )
    if reasons and None not in reasons.values():
        raise ValueError(" ".join(["the table has no numeric columns to cluster.", *notes]))
    return notes


def find_label_columns(frame: pl.DataFrame, features: Container[str]) -> list[str]:
    """Return the text columns that may label a total row, judging by the first rows."""
    names: list[str] = []
    for index, column in enumerate(frame.head(SAMPLE_ROWS)):
        is_text = column.dtype in (pl.String, *CATEGORICAL_TYPES)
        if len(names) == _MAX_LABEL_COLUMNS:
            break
        # Only the first column, which may hold years or identifiers, can be numeric.
        if column.name in features or not is_text:
            if index == 0:
                names.append(column.name)
            continue
        text = decode_categories(column).fill_null("")
        is_numeric = text.str.contains(r"^[\W\d]*\d[\W\d]*$").sum() > len(text) / 2
        is_prose = (text.str.len_bytes() > _MAX_LABEL_BYTES).sum() > len(text) / 2
        if not is_prose and (index == 0 or not is_numeric):
            names.append(column.name)
    return names


def search_total_labels(batches: Iterable[pl.DataFrame]) -> dict[int, str]:
    """Map a row's index to its text with a word such as "Total", in consecutive batches."""
    labels: dict[int, str] = {}
    first_row = 0
    for batch in batches:
        for text in (c for c in map(decode_categories, batch) if c.dtype == pl.String):
            rows = text.str.contains(CONTAINS_LABEL).arg_true()
            rows = rows.filter(text[rows].str.len_bytes() <= _MAX_LABEL_BYTES)[-_MAX_LABELED_ROWS:]
            for row, label in zip(rows, text[rows], strict=True):
                if first_row + row not in labels or re.match(EXACT_TOTAL, label):
                    labels[first_row + row] = label.strip()
        if len(labels) > _MAX_LABELED_ROWS:
            labels = {row: labels[row] for row in sorted(labels)[-_MAX_LABELED_ROWS:]}
        first_row += len(batch)
    return labels


def find_total_labels(frame: pl.DataFrame, label_columns: Iterable[str]) -> dict[int, str]:
    return search_total_labels([pl.DataFrame([frame[name] for name in label_columns])])


def is_present(column: pl.Series) -> pl.Series:
    if column.dtype in (pl.String, *CATEGORICAL_TYPES):
        return ~apply_expression(decode_categories(column), is_missing(VALUE))
    return (column.fill_nan(None) if column.dtype.is_float() else column).is_not_null()


def _find_non_numeric_rows(raw: RawTable, name: str, values: pl.Series) -> pl.Series:
    """Return the indices of the rows whose value is neither a number nor missing."""
    column = raw.frame[name].alias("value")
    if values.null_count() == column.null_count():
        return _NO_ROWS
    rows = (values.is_null() & column.is_not_null()).arg_true()
    # Some versions of Polars cannot gather a column of maps.
    return rows if column.dtype.is_nested() else rows.filter(is_present(column[rows]))


def _holds_dates(column: pl.Series) -> bool:
    """Test the type, or the first rows of text. A workbook's dates are read as ISO 8601 text."""
    if column.dtype != pl.String:
        return column.dtype in (pl.Date, pl.Datetime)
    head = column.head(_PROBED_DATE_ROWS).alias("")  # Polars reads some names as patterns.
    present = head.filter(is_present(head))
    return len(present) > 0 and present.str.contains(_ISO_DATE).all()


def find_exclusion_reason(raw: RawTable, name: str, values: pl.Series) -> str | None:
    """Return what the column holds, such as "text" or "identifiers", or None for a feature."""
    dtype, n_non_numeric = raw.frame[name].dtype, len(_find_non_numeric_rows(raw, name, values))
    if values.count() == n_non_numeric == 0:
        return "empty"
    if isinstance(dtype, (pl.List, pl.Array)) and dtype.inner.is_numeric():
        return LISTS
    if values.count() <= n_non_numeric or dtype in (pl.Boolean, *CATEGORICAL_TYPES):
        return "dates" if _holds_dates(raw.frame[name]) else "text"
    observed = values.drop_nulls() if values.has_nulls() else values
    return classify_numeric_column(raw, name, observed.to_numpy())


def classify_numeric_column(raw: RawTable, name: str, observed: NDArray[Any]) -> str | None:
    """Return the exclusion reason of a column of numbers. `observed` must have no NaN."""
    if len(observed) == 0:
        return "empty"
    title = name
    if raw.header is not None:
        index = raw.frame.get_column_index(name)
        title = name if raw.header[index].strip() else ""
        # pandas writes an index as leading columns with empty titles.
        is_leading = not title and not "".join(raw.header[:index]).strip()
        if is_index_name(name) or (is_leading and "".join(raw.header).strip()):
            return INDEX
    return classify_numbers(title, observed)


def check_numeric(
    raw: RawTable, name: str, values: pl.Series, is_first_column: bool, has_all_rows: bool = True
) -> None:
    rows = _find_non_numeric_rows(raw, name, values)
    if len(rows) and raw.frame[name].dtype == pl.String:
        # The label of a total row may be in a column of numbers, such as years.
        text = decode_categories(raw.frame[name])[rows]
        rows = rows.filter(
            ~text.str.contains(LABEL_AMONG_NUMBERS if is_first_column else EXACT_TOTAL)
        )
    if len(rows):
        others = f" nor are {len(rows) - 1:,} more;" if has_all_rows and len(rows) > 1 else ""
        options = select_text(
            command_line="--exclude or --categorical",
            python="`exclude`, or in `categorical` of segment",
        )
        raise ValueError(
            f"{describe_value(raw, name, rows[0])} is not a number;{others} "
            f"correct or remove such values, or name the column in {options}"
        )
