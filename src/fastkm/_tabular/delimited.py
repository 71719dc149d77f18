"""The reader of delimited text: detects its dialect and splits it into cells."""

import csv
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import dropwhile, islice

from .._utils.option_names import select_text
from .decoding import HEAD_CHARACTERS, convert_to_utf8
from .fields import Dialect, make_reader, split_fields
from .float_columns import try_read_floats
from .grid import Grid
from .input_table import InputFiles, ReadOptions
from .layout import HEAD_ROWS, find_table
from .numbers import is_number, is_text
from .raw_table import RawTable
from .text_blocks import TextBlocks, UnsplittableTextError
from .text_source import TextSource
from .whitespace import collapse_tabs, collapse_whitespace, is_whitespace_delimited

_DELIMITERS = "\t;|,"  # The first wins a tie: commas often occur inside fields.
_SCORED_COLUMNS = 200
_MAX_RECORDS_PER_SPLIT = 3  # A delimiter must split at least one record in three.
_ARFF_HEADER = re.compile(r"(\s*%.*\n)*\s*@relation\s", re.I)


def read_delimited(files: InputFiles, options: ReadOptions) -> TextSource:
    raw, delimiter, needs_bom = _read_raw_table(files, options)
    return TextSource(files.name, replace(raw, delimiter=delimiter, needs_bom=needs_bom), options)


def _read_raw_table(files: InputFiles, options: ReadOptions) -> tuple[RawTable, str, bool]:
    """Return the table, the delimiter, and whether a copy in UTF-8 needs a byte order mark."""
    if files.is_large_text:
        with suppress(UnsplittableTextError):
            blocks = TextBlocks(files, options.encoding)
            head = blocks.first_block.text[:HEAD_CHARACTERS]
            dialect = _find_dialect(head, *_find_separators(head, options.delimiter))
            raw = find_table(blocks.read_grid(dialect), options.header_row)
            return raw, dialect.delimiter, blocks.needs_bom

    with files.open() as file:
        content, head, needs_bom = convert_to_utf8(file.read(), options.encoding)
    delimiter, line_end = _find_separators(head, options.delimiter)
    if delimiter == " " or (delimiter == "\t" and b"\t\t" in content):
        collapse = collapse_whitespace if delimiter == " " else collapse_tabs
        text = collapse(content.decode(), line_end)
        content, head = text.encode(), text[:HEAD_CHARACTERS]
    dialect = _find_dialect(head, delimiter, line_end)
    content = dialect.header_prefix.encode() + content
    if (table := try_read_floats(content, dialect, options)) is None:
        cells, numbers, _ = split_fields(content, dialect)
        table = find_table(Grid.from_frame(cells, numbers), options.header_row)
    return table, delimiter, needs_bom


def _find_separators(head: str, delimiter: str | None) -> tuple[str, str]:
    """Return the delimiter and the line end."""
    if _ARFF_HEADER.match(head):
        raise ValueError(
            "the file is in Weka's ARFF format, which is not supported: save it as CSV"
        )
    csv.field_size_limit(HEAD_CHARACTERS)
    return delimiter or _find_delimiter(head), "\n" if "\n" in head or "\r" not in head else "\r"


def _find_dialect(head: str, delimiter: str, line_end: str) -> Dialect:
    records = _read_records(head, delimiter)
    n_columns = max(map(len, records), default=0)
    if n_columns == 0:
        raise ValueError("the table is empty")
    # An extra comma could be a decimal one, unless the writer quotes text, as R does.
    is_quoted = head.startswith('"') and f'{line_end}"' in head
    has_row_names = (delimiter != "," or is_quoted) and _has_row_names(records)
    return Dialect(delimiter, line_end, n_columns, has_row_names)


def _read_records(head: str, delimiter: str) -> list[list[str]]:
    return list(islice(make_reader(head, delimiter), HEAD_ROWS))


def _find_delimiter(head: str) -> str:
    """Return the delimiter that gives a header, equal field counts and the most numbers."""
    candidates = [delimiter for delimiter in _DELIMITERS if delimiter in head]
    records = {d: [*filter(any, _read_records(head, d))] for d in candidates}
    scores = dict.fromkeys(_DELIMITERS, (False, 0, 0))
    scores |= {d: _score_records(records[d], is_compared=len(candidates) > 1) for d in candidates}
    delimiter = max(scores, key=scores.__getitem__)
    has_header, numeric_length, _ = scores[delimiter]
    alternative = delimiter if numeric_length > 0 else None
    may_be_aligned = delimiter == "\t" or not has_header
    if may_be_aligned and is_whitespace_delimited(head.splitlines()[:HEAD_ROWS], alternative):
        return " "
    if not any(scores[delimiter]):
        return ","  # One column.
    if delimiter == "," and _could_be_one_column([*map(",".join, records[delimiter])]):
        options = select_text(
            command_line="--delimiter ';' for one, or --delimiter ','",
            python="delimiter=';' for one, or delimiter=','",
        )
        raise ValueError(
            "the table could be one column of numbers with commas, or several without a header: "
            f"pass {options} for several"
        )
    return delimiter


def _score_records(records: list[list[str]], is_compared: bool) -> tuple[bool, int, int]:
    """Return whether there is a header, the length of the numbers, and the count of even records.

    Unless the score `is_compared` with another, the length is only that of the first number.
    """
    length_counts = Counter(len(record) for record in records if len(record) > 1)
    if not length_counts or _MAX_RECORDS_PER_SPLIT * length_counts.total() < len(records):
        return False, 0, 0
    n_columns, count = length_counts.most_common(1)[0]
    modal_records = [record[:_SCORED_COLUMNS] for record in records if len(record) == n_columns]
    lengths = (len(cell) + 1 for record in modal_records for cell in record if is_number(cell))
    numeric_length = sum(lengths) if is_compared else next(lengths, 0)
    has_header = numeric_length > 0 and not any(map(is_number, modal_records[0]))
    return has_header, numeric_length, count


def _could_be_one_column(lines: list[str]) -> bool:
    """Test for a single name above lines that are numbers as a whole, such as 1,5."""
    if all("," in line for line in lines):
        return False
    rows = list(dropwhile(is_text, lines))
    n_above = len(lines) - len(rows)
    has_one_name = n_above > 0 and "," not in lines[n_above - 1]
    return bool(rows) and has_one_name and not any(map(is_text, rows))


def _has_row_names(records: list[list[str]]) -> bool:
    """Detect R's row names, which have no header field."""
    header, *rows = records
    is_short = len(header) > 1 and all(len(row) == len(header) + 1 and row[-1] for row in rows)
    return is_short and len({row[0] for row in rows}) == len(rows) > 0
