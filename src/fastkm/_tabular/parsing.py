"""Conversion of raw columns to numbers, with inference of the decimal separator."""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import compress
from typing import Any

import polars as pl

from .._utils.option_names import format_option
from .numbers import (
    AMBIGUOUS_PATTERN,
    NUMBER_PATTERNS,
    is_accounting_zero,
    parse_numbers,
    strip_padding,
)
from .raw_table import CATEGORICAL_TYPES, UNPROVED, VALUE, RawTable, apply_expression

Candidates = dict[str, pl.Series]  # A column's values under each decimal separator.

_PROBED_ROWS = 2_000
_MIN_CONCURRENT_VALUES = 20_000  # A query takes longer to start than fewer values take to cast.
_MIN_EVIDENCE_ROWS = 20  # Numbers must be at least half of this count, or of a shorter column.
_POINT_DELIMITERS = (",", " ", None)  # With these, 1.500 is 1.5 unless the file proves otherwise.
_CASTABLE = pl.selectors.numeric() | pl.selectors.string() | pl.selectors.boolean()
_CAST_TO_FLOAT = (_CASTABLE - pl.selectors.by_dtype(pl.Float32)).cast(pl.Float64, strict=False)


def parse_columns(
    raw: RawTable,
    names: list[str],
    decimal: str | None,
    column_decimals: Mapping[str, str] | None = None,
) -> tuple[dict[str, pl.Series], dict[str, str | None]]:
    """Return each column as floats, null where a value is not a number, and its separator.

    The separator is `decimal`, or what the table proves, or the model's in `column_decimals`.
    It is None if none of them gives one.
    """
    if not names:
        return {}, {}
    model = column_decimals or {}
    expects_comma = "," in (decimal, *model.values()) or raw.delimiter not in _POINT_DELIMITERS
    numbers, candidates, proved = _parse_and_infer(raw, names, decimal != "." and expects_comma)
    common = next(iter(proved.values())) if len(set(proved.values())) == 1 else None
    unexpected = {separator for name, separator in proved.items() if separator != model.get(name)}

    separators: dict[str, str | None] = {}
    for name in names:
        default = model[name] if name in model and unexpected <= {model[name]} else common
        if name not in candidates:
            separators[name] = proved.get(name) or decimal or default
            continue
        separators[name] = separator = decimal or proved.get(name) or default
        parsed = candidates[name]
        numbers[name] = parsed[separator or "."]
        if decimal or name in proved or not (differs := parsed["."] != parsed[","]).any():
            continue
        if separator is None:
            is_ambiguous = bool(proved) or raw.delimiter not in _POINT_DELIMITERS
        else:
            is_ambiguous = not proved and _is_contradicted(raw, names, separator)
        if is_ambiguous:
            row = differs.fill_null(False).arg_max() or 0
            options = " or ".join(format_option("decimal", separator) for separator in ".,")
            raise ValueError(
                f"{describe_value(raw, name, row)} could be {parsed['.'][row]:g} or "
                f"{parsed[','][row]:g}: pass {options}"
            )
    return numbers, separators


def _parse_and_infer(
    raw: RawTable, names: list[str], expects_comma: bool
) -> tuple[dict[str, pl.Series], dict[str, Candidates], dict[str, str]]:
    """Return the casts, the candidates where a cast may be wrong, and the proved separators."""
    columns = {name: decode_categories(raw.frame[name]) for name in names}
    casts = dict(zip(names, _cast_to_floats(columns.values()), strict=True))
    numbers, candidates, cast_text = {}, {}, {}
    converted = {n: s for n, s in raw.get_converted_separators().items() if n in columns}
    for name, column in columns.items():
        if name in converted:
            numbers[name] = casts[name]
            continue
        if not casts[name].dtype.is_float():
            numbers[name] = pl.Series(dtype=pl.Float64).extend_constant(None, len(column))
            continue
        numbers[name] = replace_nans(casts[name])
        if column.dtype != pl.String:
            continue
        if raw.is_workbook:
            is_cast = casts[name].is_not_null()
            if raw.ambiguous_text:
                is_cast &= ~column.is_in(raw.ambiguous_text)
            if is_cast.sum() < column.count():
                candidates[name] = parsed = _parse_candidates(column, casts[name])
                # The separator does not apply to numeric cells.
                parsed[","] = parsed["."].zip_with(is_cast, parsed[","])
        elif casts[name].null_count() > column.null_count():
            candidates[name] = _parse_candidates(column, casts[name])
        else:
            cast_text[name] = column

    inferred = dict.fromkeys(find_decimal_points(cast_text), ".")
    inferred |= {name: value for name, value in converted.items() if value in (".", ",")}
    inferred |= {name: _infer_separator(parsed) or "" for name, parsed in candidates.items()}
    if expects_comma or "," in inferred.values():
        # The cast of 1.234 may be wrong, because the point may be a thousands separator.
        cast_text |= raw.read_text([name for name in converted if converted[name] == UNPROVED])
        for name, column in cast_text.items():
            if name not in inferred and column.str.contains(".", literal=True).any():
                candidates[name] = parsed = _parse_candidates(column, casts[name])
                inferred[name] = _infer_separator(parsed) or ""
    return numbers, candidates, {name: value for name, value in inferred.items() if value}


def replace_nans(numbers: pl.Series) -> pl.Series:
    """Replace NaN with null. The sum is faster than a replacement that finds no NaN."""
    return numbers.fill_nan(None) if math.isnan(numbers.sum()) else numbers


def _cast_to_floats(columns: Collection[pl.Series]) -> Iterable[pl.Series]:
    """Cast numbers, text and booleans. Columns of other types do not change."""
    # NumPy can view a column only if it is one chunk.
    if sum(map(len, columns)) < _MIN_CONCURRENT_VALUES and all(
        c.dtype == pl.String for c in columns
    ):
        return [column.cast(pl.Float64, strict=False).rechunk() for column in columns]
    return make_unnamed_frame(columns).with_columns(_CAST_TO_FLOAT).rechunk()


def find_decimal_points(columns: Mapping[str, pl.Series]) -> list[str]:
    """Return the columns whose first rows have a point that cannot separate thousands."""
    if not columns:
        return []
    # The first value is nearly always a proof, and a query costs as much as testing 200 of them.
    proved = {name for name, column in columns.items() if _is_decimal_point(column.first())}
    if others := [name for name in columns if name not in proved]:
        text = pl.all().head(_PROBED_ROWS)
        is_proof = text.str.contains(".", literal=True) & ~text.str.contains(AMBIGUOUS_PATTERN)
        frame = make_unnamed_frame(columns[name] for name in others)
        proved.update(compress(others, frame.select(is_proof.any()).row(0)))
    return [name for name in columns if name in proved]


def _is_decimal_point(cell: Any) -> bool:
    return cell is not None and "." in cell and not re.match(AMBIGUOUS_PATTERN, cell)


def find_proved_separators(raw: RawTable) -> dict[str, str]:
    """Return the decimal separator of each column whose first rows prove one."""
    proved = {n: s for n, s in raw.converted_separators.items() if s != UNPROVED}
    head = replace(
        raw, frame=raw.frame.head(_PROBED_ROWS), converted_separators=proved, iter_batches=None
    )
    return _parse_and_infer(head, head.frame.columns, False)[2]


def _is_contradicted(raw: RawTable, names: list[str], separator: str) -> bool:
    """Test whether the columns that are not in `names` prove only the other separator."""
    others = list(set(raw.frame.columns) - set(names))
    proved = find_proved_separators(raw.select_columns(others)) if others else {}
    return bool(proved) and separator not in proved.values()


def _parse_candidates(column: pl.Series, cast: pl.Series) -> Candidates:
    return {separator: parse_with_separator(column, cast, separator) for separator in ".,"}


def parse_with_separator(column: pl.Series, cast: pl.Series, separator: str) -> pl.Series:
    """Complete `cast`, the column's cast to floats, with the numbers in other formats."""
    cast = cast.fill_nan(None)
    is_invalid = cast.is_null()
    if separator == ",":
        is_invalid |= column.str.contains(".", literal=True)
    rows = (is_invalid & column.is_not_null()).arg_true()
    text, numbers = column[rows], cast.clone().scatter(rows, None)
    if separator == ",":  # A cast is many times faster than `parse_numbers`.
        is_plain = text.str.contains("^-?[0-9]+,[0-9]+$")
        plain = text.filter(is_plain).str.replace(",", ".", literal=True).cast(pl.Float64)
        numbers.scatter(rows.filter(is_plain), plain)
        text, rows = text.filter(~is_plain), rows.filter(~is_plain)
    is_number = apply_expression(
        text, strip_padding(VALUE).str.contains(NUMBER_PATTERNS[separator])
    )
    parsed = apply_expression(text.filter(is_number), parse_numbers(VALUE, separator))
    numbers.scatter(rows.filter(is_number), parsed)
    if text.str.contains("^[^0-9]*-[^0-9]*$").any():
        numbers.scatter(apply_expression(column, is_accounting_zero(VALUE)).arg_true(), 0)
    return numbers


def _infer_separator(candidates: Candidates) -> str | None:
    """Return the decimal separator with which more values parse, if the column is numeric."""
    n_point, n_comma = candidates["."].count(), candidates[","].count()
    min_count = min(len(candidates["."]), _MIN_EVIDENCE_ROWS) / 2
    if n_point == n_comma or max(n_point, n_comma) < min_count:
        return None
    return "." if n_point > n_comma else ","


def make_unnamed_frame(columns: Iterable[pl.Series]) -> pl.DataFrame:
    return pl.DataFrame([column.alias(str(index)) for index, column in enumerate(columns)])


def decode_categories(column: pl.Series) -> pl.Series:
    return (column.cast(pl.String) if column.dtype in CATEGORICAL_TYPES else column).alias("value")


def describe_value(raw: RawTable, name: str, row: int) -> str:
    column = raw.read_text([name])[name] if raw.frame[name].dtype.is_float() else raw.frame[name]
    (value,) = column.slice(row, 1).to_list()  # Indexing would return a list as a Series.
    return f"{value!r:.60} in row {raw.get_row_number(row)}, column {name!r},"
