"""Number formats: separators, currency symbols, percentages and missing-value markers."""

import re

import polars as pl

_MISSING_MARKERS = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", *"-–—?."]

# The patterns must be valid in both Python's re and Polars.
_SPACES = " \u00a0\u202f\u2009"
_PADDING = _SPACES + '\t\r\n"\u200b\ufeff'
_CURRENCY = f"[{_SPACES}]*[$€£¥₹][{_SPACES}]*"


def _make_number_pattern(decimal: str, group: str) -> str:
    separator = f"[{group}'’{_SPACES}]"
    # The Indian format has two-digit groups: 12,34,567.
    integer = (
        f"([0-9]+|[1-9][0-9]{{0,2}}({separator}[0-9]{{3}})+|[1-9][0-9]?(,[0-9]{{2}})+,[0-9]{{3}})"
    )
    number = f"({integer}([{decimal}][0-9]*)?|[{decimal}][0-9]+)([eE][-+−]?[0-9]+)?"
    amount = f"({_CURRENCY})?{number}({_CURRENCY}|[{_SPACES}]*%)?"
    return f"^(({_CURRENCY})?[-+−–]?{amount}|{amount}-|({_CURRENCY})?[(]{amount}[)])$"


NUMBER_PATTERNS = {".": _make_number_pattern(".", ","), ",": _make_number_pattern(",", ".")}
AMBIGUOUS_PATTERN = r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$"  # The point may separate thousands.
_CURRENCY_ZERO = f"^({_CURRENCY}-|-{_CURRENCY})$"
_NUMBER = re.compile("|".join([*NUMBER_PATTERNS.values(), _CURRENCY_ZERO]))
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")  # A subset of _NUMBER that is faster to match.


def strip_cell(cell: str) -> str:
    return cell.strip(_PADDING)


def is_number(cell: str) -> bool:
    return bool(_PLAIN_NUMBER.fullmatch(cell) or _NUMBER.match(strip_cell(cell)))


def is_missing_marker(cell: str) -> bool:
    return strip_cell(cell).lower() in _MISSING_MARKERS


def is_text(cell: str) -> bool:
    """Test whether a cell is neither a number nor a missing-value marker."""
    return not is_number(cell) and not is_missing_marker(cell)


def may_have_blank_cells(column: pl.Series) -> bool:
    """Test the extrema, which needs no query: all padding sorts before "#" or after "~"."""
    return column.has_nulls() or not "#" <= str(column.min()) <= str(column.max()) <= "~"


def strip_padding(column: pl.Expr) -> pl.Expr:
    return column.str.strip_chars(_PADDING)


def is_missing(column: pl.Expr) -> pl.Expr:
    return strip_padding(column).fill_null("").str.to_lowercase().is_in(_MISSING_MARKERS)


def is_accounting_zero(column: pl.Expr) -> pl.Expr:
    """Match the dash that Excel's accounting formats show for 0. A bare dash is a missing value.

    The formats pad the dash with one space, and with one more for each decimal.
    """
    is_accounting = column.str.contains(r"^ .*[0-9],[0-9]{3}(\.[0-9]+)? $").any()
    is_padded = column.str.contains("^ +-   $") | (is_accounting & column.str.contains("^ +- +$"))
    return is_padded | strip_padding(column).str.contains(_CURRENCY_ZERO)


def parse_numbers(column: pl.Expr, decimal: str) -> pl.Expr:
    """Parse with this decimal separator. A value that is not a number becomes null."""
    text = strip_padding(column)
    digits = (
        text.str.replace_all(f"^[^0-9{decimal}]+|[^-−0-9eE{decimal}]|-$", "")
        .str.replace_many([decimal, "−"], [".", "-"])
        .cast(pl.Float64, strict=False)
    )
    value = pl.when(text.str.contains("^[^0-9]*[-−–(]|-$")).then(-digits).otherwise(digits)
    scaled = pl.when(text.str.contains("%", literal=True)).then(value / 100).otherwise(value)
    return pl.when(text.str.contains(NUMBER_PATTERNS[decimal])).then(scaled)
