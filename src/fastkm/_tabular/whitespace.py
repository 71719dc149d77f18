"""Columns separated by runs of spaces or tabs: detection, and conversion to one delimiter."""

import re
from collections import Counter

import polars as pl

from .._utils.option_names import select_text
from .numbers import is_number

# The patterns must be valid in both Python's re and Polars. R escapes a quote with a backslash.
_QUOTED = r'"(?:[^"\\]|\\.|"")*"'
_TOKEN = _QUOTED + r"|[^ \t\r]+"
_COMMENT = r"^[ \t]*#+([^0-9]*$|[ \t])"  # Unlike a row whose first value is #1 or #00ff00.


def is_whitespace_delimited(lines: list[str], delimiter: str | None) -> bool:
    """Test the first lines. `delimiter` is another one that also splits them into numbers."""
    lines = [line for line in lines if line.strip() and not re.match(_COMMENT, line)]
    rows = [re.findall(_TOKEN, line) for line in lines]
    n_columns, count = (Counter(map(len, rows[len(rows) // 2 :])).most_common(1) or [(0, 0)])[0]
    tokens = [token for row in rows if len(row) == n_columns for token in row]
    if n_columns < 2 or 4 * count <= len(rows) or not any(map(is_number, tokens)):
        return False
    if any(token[-1] == "," or _has_delimiter(token) for token in tokens):
        return False
    if delimiter:
        cells = (cell for line in lines[len(lines) // 2 :] for cell in line.split(delimiter))
        return any(_has_several_numbers(cell) and not is_number(cell) for cell in cells)
    body = lines if _has_several_numbers(lines[0]) else lines[1:]
    if not all(map(is_number, body)):
        return True
    if all(map(_has_several_numbers, body)) and len(rows[0]) == n_columns:
        options = select_text(
            command_line="--delimiter ';' for one, or --delimiter space",
            python="delimiter=';' for one, or delimiter=' '",
        )
        raise ValueError(
            f"{lines[-1].strip()!r:.60} could be one number or several: pass {options} for several"
        )
    return False


def _has_delimiter(token: str) -> bool:
    return token[0] != '"' and not is_number(token) and re.search("[,;|]", token) is not None


def _has_several_numbers(text: str) -> bool:
    tokens = text.split()
    return len(tokens) > 1 and all(map(is_number, tokens))


def collapse_tabs(text: str, line_end: str) -> str:
    """Remove the repeated tabs of the lines that have every value, but too many fields."""
    lines = pl.Series(text.split(line_end))
    n_values = lines.str.count_matches(r"[^\t\r]+")
    n_fields, n_columns = lines.str.count_matches("\t") + 1, n_values.max()
    is_long = (n_fields > n_columns) & (n_values > 1)
    is_uniform = n_fields.filter(n_values > 1).n_unique() == 1  # The table has an empty column.
    if is_uniform or not is_long.any() or (n_values.filter(is_long) != n_columns).any():
        return text
    collapsed = lines.str.replace_all("\t+", "\t").str.strip_chars("\t\r")
    return line_end.join(collapsed.zip_with(is_long, lines).to_list())


def collapse_whitespace(text: str, line_end: str) -> str:
    """Separate the values of each line by one space, and quote titles and footnotes whole."""
    lines = pl.Series(text.split(line_end)).str.strip_chars_end("\r")
    tokens = lines.str.extract_all(_TOKEN)
    n_values = tokens.list.len()
    n_fields = lines.str.replace_all(_QUOTED, "").str.count_matches(" ").filter(lines != "") + 1
    is_comment = lines.str.contains(_COMMENT)
    if (n_fields == n_values.max()).all() and not is_comment.any() and "\t" not in text:
        return text.replace('\\"', '""')  # Two spaces then enclose a missing value.

    is_filled = (n_values > 0) & ~is_comment
    if not is_filled.any():
        return ""
    counts = n_values.filter(is_filled)
    n_columns = counts[len(counts) // 2 :].mode().sort()[-1]
    first, last = (is_filled & (n_values == n_columns)).arg_true()[[0, -1]]
    first_row = tokens[first].to_list()
    n_numbers = sum(map(is_number, tokens[last]))
    result = tokens.list.join(" ").str.replace_all('\\"', '""', literal=True).to_list()

    previous = (n_values[:first] > 0).arg_true().max() if any(map(is_number, first_row)) else None
    for index in ((n_values > 0) & (is_comment | (n_values != n_columns))).arg_true():
        row = tokens[index].to_list()
        is_data = not is_comment[index] and sum(map(is_number, row)) >= min(n_numbers, len(row))
        names = re.findall(_TOKEN, " ".join(result[index].lstrip("#").split()))
        if index == previous and is_comment[index] and len(names) == n_columns:
            result[index] = " ".join(names)  # The header of numpy.savetxt.
        elif index == previous and len(row) == n_columns - 1 and _is_r_header(row, tokens[first:]):
            result[index] = '"" ' + result[index]
        elif is_comment[index] and first < index < last:
            result[index] = ""
        elif is_data or first < index < last:
            raise ValueError(
                f"line {index + 1} has {len(row)} values, but other lines have {n_columns}: "
                "write a missing value as NA, and put quotes around text with spaces"
            )
        else:
            result[index] = '"{}"'.format(lines[index].replace('"', '""'))
    return line_end.join(result)


def _is_r_header(names: list[str], rows: pl.Series) -> bool:
    """Test for a header that has no field above a column of distinct row names."""
    row_names = rows.list.first().drop_nulls()
    is_measurement = row_names.str.contains(r"^-?[0-9]*\.[0-9]").all()
    is_text_row = names[0][0] != "#" and not any(is_number(n) and n[0] != '"' for n in names)
    return is_text_row and not is_measurement and row_names.is_unique().all()
