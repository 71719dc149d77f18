"""Formatting of values and tables for printed summaries and error messages."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

_MAX_LISTED_NAMES = 12
_MAX_DIGITS = 12  # Values that agree in this many digits differ only by rounding errors.


def format_value(value: Any) -> str:
    """Format a float with five significant digits. Escape text that is not printable."""
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.5g}"
    text = str(value)
    return text if text.isprintable() else repr(text)


def format_number(value: float, digits: int = 3) -> str:
    """Round to significant digits, but keep every digit before the decimal point.

    Thousands are separated only from 10,000, so that a year has no comma.
    """
    if math.isnan(value):
        return "-"
    if not 1e-4 <= abs(value) < 1e15:
        return f"{value + 0:.{digits}g}"  # Adding 0 converts -0.0 to 0.0.
    n_decimals = max(0, digits - 1 - math.floor(math.log10(abs(value))))
    text = f"{value:{',' if abs(value) >= 1e4 else ''}.{n_decimals}f}"
    return text.rstrip("0").rstrip(".") if n_decimals else text


def count_distinguishing_digits(values: Iterable[float], min_digits: int = 3) -> int:
    """Return the fewest digits with which `format_number` gives distinct values distinct text."""
    distinct = {float(f"{value:.{_MAX_DIGITS}g}") for value in values if not math.isnan(value)}
    for digits in range(min_digits, _MAX_DIGITS):
        if len({format_number(value, digits) for value in distinct}) == len(distinct):
            return digits
    return _MAX_DIGITS


def format_numbers(values: Collection[float], min_digits: int = 3) -> list[str]:
    digits = count_distinguishing_digits(values, min_digits)
    return [format_number(value, digits) for value in values]


def format_percent(fraction: float) -> str:
    """Format a whole percentage, with decimals near the ends so that 0% and 100% are exact."""
    if math.isnan(fraction):
        return "-"
    margin = min(abs(fraction), abs(1 - fraction))
    n_decimals = max(1, -math.floor(math.log10(margin)) - 2) if 0 < margin < 0.0195 else 0
    return f"{fraction:.{n_decimals}%}"


def format_table(
    header: Sequence[Any], rows: Sequence[Sequence[Any]], left: Sequence[int] = ()
) -> str:
    """Format rows as right-aligned columns. `left` has the indices of left-aligned columns."""
    from tabulate import tabulate

    names, *body = ([format_value(value) for value in row] for row in (header, *rows))
    alignments = ["left" if column in left else "right" for column in range(len(names))]
    return tabulate(body, names, "plain", disable_numparse=True, colalign=alignments)


def to_frame(columns: Mapping[Any, Any], index: Sequence[Any], index_name: str | None) -> Any:
    """Make a pandas frame. pandas is optional, so it is imported only here."""
    import pandas as pd

    return pd.DataFrame(columns, index=pd.Index(index, name=index_name))


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_list(names: Sequence[str]) -> str:
    n_omitted = len(names) - _MAX_LISTED_NAMES
    return ", ".join(names[:_MAX_LISTED_NAMES]) + (f" and {n_omitted:,} more" * (n_omitted > 0))


def format_choices(choices: Iterable[Any]) -> str:
    """Format the distinct values as "'a', 'b' or 'c'"."""
    *others, last = map(repr, dict.fromkeys(choices))
    return f"{', '.join(others)} or {last}" if others else last


def make_default_column_names(n_columns: int) -> list[str]:
    return [f"x{index}" for index in range(n_columns)]
