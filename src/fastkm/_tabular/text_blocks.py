"""Large delimited text as blocks of whole records, so that it is never in memory at once."""

from collections.abc import Iterator
from functools import partial
from typing import IO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .decoding import HEAD_CHARACTERS, DecodedText, decode_text
from .fields import Dialect, count_bytes, split_fields, split_utf8
from .grid import Batch, Grid, Indices, is_blank_row
from .input_table import InputFiles, check_size
from .layout import HEAD_ROWS
from .whitespace import collapse_whitespace

# Each block costs time for every column, so long lines get larger blocks.
_BLOCK_LINES = 8192
_MIN_BLOCK_BYTES, _MAX_BLOCK_BYTES = 8 << 20, 48 << 20


class UnsplittableTextError(Exception):
    """The text is irregular, so that a block alone might be parsed differently from the whole."""


class TextBlocks:
    def __init__(self, files: InputFiles, encoding: str | None) -> None:
        self._files, self._encoding = files, encoding
        with files.open() as file:
            self._ranges, line_counts = zip(*_find_blocks(file), strict=True)
        self._n_lines = sum(line_counts)
        self._outer_cells: dict[int, pl.DataFrame] = {}  # Layout detection reads both ends.
        self.first_block = self._decode_block(0)
        self.needs_bom = self.first_block.needs_bom
        if self.first_block.has_bom:
            self._encoding = self.first_block.encoding
        if len(self._ranges) == 1 or "\n".encode(self.first_block.encoding) != b"\n":
            raise UnsplittableTextError

    def read_grid(self, dialect: Dialect) -> Grid:
        """Validate every block, and keep only the numbers of its rows and which are blank."""
        if dialect.line_end != "\n":
            raise UnsplittableTextError
        check_size(self._n_lines, dialect.n_columns)
        batches, numbers, blank_masks, n_records = [], [], [], 0
        for index, block in enumerate(self._iter_blocks(dialect)):
            block_numbers, is_blank, n_block_records = self._scan_block(dialect, index, block.text)
            rows = None if len(block_numbers) == n_block_records else block_numbers - 1
            load_cells = partial(self._load_cells, dialect, index, block.encoding, rows)
            batches.append(Batch(load_cells, len(block_numbers)))
            numbers.append((block_numbers + n_records).astype(np.int32))
            blank_masks.append(is_blank)
            n_records += n_block_records
        del self.first_block
        return Grid(batches, np.concatenate(numbers), np.concatenate(blank_masks))

    def _scan_block(
        self, dialect: Dialect, index: int, text: str
    ) -> tuple[Indices, NDArray[np.bool_], int]:
        """Return the numbers of a block's rows, which of them are blank, and its record count."""
        is_outer = index in (0, len(self._ranges) - 1)
        if not is_outer and (n_lines := _count_plain_lines(text, dialect)):
            return np.arange(1, n_lines + 1), np.zeros(n_lines, bool), n_lines
        text = dialect.header_prefix + text if index == 0 else text
        head = self._outer_cells[0].head(HEAD_ROWS) if index else None
        try:
            cells, numbers, n_records = split_fields(text.encode(), dialect, head, is_lenient=False)
        except (ValueError, pl.exceptions.PolarsError):
            raise UnsplittableTextError from None
        if is_outer:
            self._outer_cells[index] = cells
        return numbers, is_blank_row(cells), n_records

    def _iter_blocks(self, dialect: Dialect) -> Iterator[DecodedText]:
        """Yield each block, unless the blocks differ in encoding or need their spacing changed."""
        encodings, has_repeated_tabs, is_ragged = set(), False, False
        for index in range(len(self._ranges)):
            block = self._decode_block(index) if index else self.first_block
            text, delimiter = block.text, dialect.delimiter
            if not text.isascii():
                encodings.add(block.encoding)
                self.needs_bom |= block.needs_bom
            if delimiter in " \t":
                n_lines = text.count("\n") + (not text.endswith("\n"))
                n_delimiters = text.count(delimiter) + (index == 0 and dialect.has_row_names)
                is_ragged |= n_delimiters != n_lines * (dialect.n_columns - 1)
                has_repeated_tabs |= "\t\t" in text
            if (
                len(encodings) > 1
                or ('"' in text and text.count('"') % 2)
                or (is_ragged and (has_repeated_tabs or delimiter == " "))
                or (delimiter == " " and not _is_collapsed(text))
            ):
                raise UnsplittableTextError
            yield block

    def _read_block(self, index: int) -> bytes:
        with self._files.open() as file:
            file.seek(self._ranges[index].start)
            content = file.read(len(self._ranges[index]))
        self._files.check_unchanged()
        return content

    def _decode_block(self, index: int) -> DecodedText:
        content = self._read_block(index)
        try:
            block = decode_text(content, self._encoding)
        except ValueError:
            raise UnsplittableTextError from None
        if block.has_bom and index > 0:
            raise UnsplittableTextError
        return block

    def _load_cells(
        self, dialect: Dialect, index: int, encoding: str, rows: Indices | None
    ) -> pl.DataFrame:
        """Parse a validated block again. `rows` are its records other than empty lines."""
        if index in self._outer_cells:
            return self._outer_cells[index]
        self._outer_cells.clear()
        if index == 0:
            content = (dialect.header_prefix + self._decode_block(0).text).encode()
        elif encoding == "utf-8":
            content = self._read_block(index)
        else:
            content = self._decode_block(index).text.encode()
        cells = split_utf8(content, dialect)
        return cells if rows is None else cells[rows]


def _find_blocks(file: IO[bytes]) -> Iterator[tuple[range, int]]:
    """Yield the byte range and the line count of blocks that end outside quotes."""
    head = file.read(HEAD_CHARACTERS)
    block_bytes = _BLOCK_LINES * len(head) // (head.count(b"\n") + 1)
    block_bytes = min(max(block_bytes, _MIN_BLOCK_BYTES), _MAX_BLOCK_BYTES)
    start = file.seek(0)
    while block := file.read(block_bytes):
        n_lines, n_quotes = count_bytes(block, "\n"), count_bytes(block, '"')
        ends_line = block.endswith(b"\n")
        while (n_quotes % 2 or not ends_line) and (line := file.readline()):
            n_lines, n_quotes, ends_line = n_lines + 1, n_quotes + line.count(b'"'), True
            if file.tell() - start > block_bytes + _MAX_BLOCK_BYTES:
                raise UnsplittableTextError
        yield range(start, file.tell()), n_lines
        start = file.tell()


def _count_plain_lines(text: str, dialect: Dialect) -> int | None:
    """Return the line count if each line is certain to be a valid row that is not blank."""
    if '"' in text or not text.endswith("\n") or not dialect.delimiter.isascii():
        return None
    content, delimiter = np.frombuffer(text.encode(), np.uint8), ord(dialect.delimiter)
    ends = np.flatnonzero(content == ord("\n"))
    first_bytes = content[np.append(0, ends[:-1] + 1)]
    is_filled = (first_bytes > ord(" ")) & (first_bytes <= ord("~")) & (first_bytes != delimiter)
    n_delimiters = np.diff(np.flatnonzero(content == delimiter).searchsorted(ends), prepend=0)
    return len(ends) if is_filled.all() and n_delimiters.max() < dialect.n_columns else None


def _is_collapsed(text: str) -> bool:
    try:
        return collapse_whitespace(text, "\n") == text
    except ValueError:
        return False
