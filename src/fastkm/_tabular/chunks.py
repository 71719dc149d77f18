"""Chunks of a file's rows, and the exclusion of incomplete rows, zero rows and total rows."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count, starmap
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from .._data.table import DenseTable, Labels, NanPolicy
from .._io.errors import InputFileError
from .._io.memory_map import iter_slices
from .._io.scratch import concatenate_rows, is_spilled
from .._utils.option_names import select_text
from .._utils.text import format_count, format_list
from .total_rows import TotalRowDetector

Mask = NDArray[np.bool_]

VALUES_PER_SPILLED_BLOCK = 1 << 20
OUT_OF_RANGE = "is infinite or too large to cluster"


@dataclass(slots=True)
class FileRows(DenseTable):
    """A table whose errors give a row's number in the file, even after rows are excluded."""

    columns: tuple[str, ...] = field(default=(), kw_only=True)
    get_row_number: Callable[[int], int] = int
    is_standardized: bool = False
    first_row_number: int = 0  # Of each of `parts`.

    def filter_rows(self, mask: Mask) -> "FileRows":
        get_row_number = self.get_row_number  # The lambda must not keep the unfiltered rows alive.
        bits = np.packbits(mask)  # A fit's cache keeps the lambda of every chunk.
        if self._is_spilled:
            blocks = self._iter_spilled_blocks()
            parts = (block[mask[first : first + len(block)]] for first, block in blocks)
            column_blocks = [concatenate_rows(parts, int(mask.sum()))]
        else:
            column_blocks = self.subset(np.flatnonzero(mask)).column_blocks
        return replace(
            self,
            column_blocks=column_blocks,
            get_row_number=lambda row: get_row_number(
                int(np.flatnonzero(np.unpackbits(bits))[row])
            ),
        )

    def apply(self, function: Callable[["FileRows"], "FileRows"]) -> "FileRows":
        """Apply a function of each row. Spilled rows and their result stay out of memory."""
        if not self._is_spilled:
            return function(self)

        def apply_to_block(first_row: int, block: NDArray[Any]) -> FileRows:
            def get_row_number(row: int) -> int:
                return self.get_row_number(first_row + row)

            return function(replace(self, column_blocks=[block], get_row_number=get_row_number))

        results = starmap(apply_to_block, self._iter_spilled_blocks())
        first = next(results)
        if all(np.may_share_memory(b, self.column_blocks[0]) for b in first.column_blocks):
            return function(self)  # It converts nothing.
        parts = (result.to_floats() for result in chain([first], results))
        column_blocks = [concatenate_rows(parts, self.n_rows)]
        return replace(first, column_blocks=column_blocks, get_row_number=self.get_row_number)

    @property
    def _is_spilled(self) -> bool:
        return len(self.column_blocks) == 1 and is_spilled(self.column_blocks[0])

    def _iter_spilled_blocks(self) -> Iterator[tuple[int, NDArray[Any]]]:
        step = max(VALUES_PER_SPILLED_BLOCK // self.n_columns, 1)
        return zip(count(0, step), iter_slices(self.column_blocks[0], step))

    def locate_row(self, row: int) -> tuple[str, int]:
        number = self.get_row_number(row)
        offset, name = self.find_part(number - self.first_row_number)
        return name, number - offset

    def raise_invalid_value(self, value: float, row: int, column: int) -> NoReturn:
        name, number = self.locate_row(row)
        location = f"row {number}, column {self.columns[column]!r}"
        raise InputFileError(f"{name}: {value} in {location}, {OUT_OF_RANGE}") from None

    def raise_zero_row(self, row: int) -> NoReturn:
        problem = "is all zeros, so its cosine distance is undefined"
        if self.is_standardized:
            option = select_text(command_line="--no-standardize", python="standardize=False")
            problem = f"equals the column means; standardized, it {problem}: use {option}"
        name, number = self.locate_row(row)
        raise InputFileError(f"{name}: row {number} {problem}") from None


@dataclass(frozen=True)
class Exclusions:
    """The rows that are not clustered, by reason. Those of consecutive chunks can be added."""

    n_incomplete_rows: int = 0
    missing_counts: Any = 0  # For each column, if there are incomplete rows.
    total_row_numbers: tuple[int, ...] = ()
    n_zero_rows: int = 0  # They have no direction, so under cosine they are incomplete rows.
    # The rows that are clustered despite missing values, and those values' count in each column.
    n_partial_rows: int = 0
    partial_counts: Any = 0

    def __add__(self, other: "Exclusions") -> "Exclusions":
        return Exclusions(*(value + vars(other)[name] for name, value in vars(self).items()))

    def format_missing_counts(self, columns: Sequence[str]) -> str:
        counts = np.broadcast_to(self.missing_counts, len(columns))
        return _format_counts(columns, counts)

    def iter_notes(self, columns: Sequence[str], is_filled: bool = False) -> Iterator[str]:
        if self.n_zero_rows:
            rows = format_count(self.n_zero_rows, "row")
            yield f"Left out {rows} of zeros, for which the cosine distance is undefined."
        if n_missing_rows := self.n_incomplete_rows - self.n_zero_rows:
            rows = format_count(n_missing_rows, "row")
            yield f"Left out {rows} with missing cells ({self.format_missing_counts(columns)})."
        if self.n_partial_rows:
            rows = format_count(self.n_partial_rows, "row")
            counts = _format_counts(columns, self.partial_counts)
            how = "filled with the column's mean" if is_filled else "by their other columns"
            yield f"Clustered {rows} with missing cells, {how} ({counts})."
        if numbers := format_list([str(number) for number in self.total_row_numbers]):
            noun = "row" if len(self.total_row_numbers) == 1 else "rows"
            yield f"Left out {noun} {numbers}: the total or mean of the rows above."


def _format_counts(names: Sequence[str], counts: Iterable[int]) -> str:
    pairs = zip(names, counts, strict=True)
    return format_list([f"{name} {count:,}" for name, count in pairs if count])


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of the input. `rows` has those that are clustered."""

    rows: FileRows
    mask: Mask | None = None  # Which input rows are in `rows`. None if all are.
    exclusions: Exclusions = field(default_factory=Exclusions)
    total_rows: Sequence[int] = ()  # Indices into `mask`.

    @property
    def n_input_rows(self) -> int:
        return self.rows.n_rows if self.mask is None else len(self.mask)

    def expand_labels(self, labels: Labels) -> Labels:
        """Return one label for each input row, with −1 for an excluded row."""
        if self.mask is None:
            return labels
        expanded = np.full(len(self.mask), -1, np.int32)
        expanded[self.mask] = labels
        return expanded


def exclude_rows(
    tables: Iterable[FileRows],
    detector: TotalRowDetector | None,
    nan_policy: NanPolicy = "raise",
    categories: Collection[str] = (),
) -> Iterator[Chunk]:
    """Remove the total rows and those with a missing value. "omit" keeps a row with any value."""
    first_row = 0
    for rows in tables:
        numbers = _drop_columns(rows, categories)
        totals = detector.find_total_rows(numbers, first_row) if detector and numbers else {}
        first_row += rows.n_rows
        has_nan = any(b.dtype.kind == "f" and np.isnan(b.min()) for b in rows.column_blocks)
        yield _filter_rows(rows, totals, nan_policy) if has_nan or totals else Chunk(rows)


def _drop_columns(rows: FileRows, names: Collection[str]) -> DenseTable | None:
    if not names:
        return rows
    columns = zip(rows.columns, rows.iter_columns(), strict=True)
    blocks = [column for name, column in columns if name not in names]
    return DenseTable(blocks) if blocks else None


def _filter_rows(rows: FileRows, totals: dict[int, int], nan_policy: NanPolicy) -> Chunk:
    row_counts = np.zeros(rows.n_rows, np.int32)
    for block in rows.column_blocks:
        row_counts += np.isnan(block).sum(axis=1, dtype=np.int32)
    row_counts[list(totals)] = 0  # A total row with a missing value is counted only as a total.
    is_incomplete = row_counts >= (rows.n_columns if nan_policy == "omit" else 1)
    is_partial = (row_counts > 0) & ~is_incomplete
    incomplete = replace(rows.filter_rows(is_incomplete), nan_policy="omit")
    incomplete.check_values()  # No later step reads these rows.
    exclusions = Exclusions(
        incomplete.n_rows,
        _count_missing_values(rows, is_incomplete),
        tuple(totals.values()),
        n_partial_rows=int(is_partial.sum()),
        partial_counts=_count_missing_values(rows, is_partial),
    )
    if exclusions.n_partial_rows:
        rows = replace(rows, nan_policy="omit")
    mask = ~is_incomplete
    mask[list(totals)] = False
    if mask.all():
        return Chunk(rows, None, exclusions)
    return Chunk(rows.filter_rows(mask), mask, exclusions, list(totals))


def exclude_zero_rows(chunk: Chunk) -> Chunk:
    """Remove the rows of zeros, and count them as rows with missing values."""
    zero_rows = chunk.rows.find_zero_rows()
    if len(zero_rows) == 0:
        return chunk
    is_nonzero = np.ones(chunk.rows.n_rows, bool)
    is_nonzero[zero_rows] = False
    mask = is_nonzero
    if chunk.mask is not None:
        mask = chunk.mask.copy()
        mask[chunk.mask] = is_nonzero
    exclusions = Exclusions(n_incomplete_rows=len(zero_rows), n_zero_rows=len(zero_rows))
    rows = chunk.rows.filter_rows(is_nonzero)
    return replace(chunk, rows=rows, mask=mask, exclusions=chunk.exclusions + exclusions)


def _count_missing_values(rows: FileRows, mask: Mask) -> NDArray[np.intp]:
    indices = np.flatnonzero(mask)
    return np.concatenate([np.isnan(block[indices]).sum(axis=0) for block in rows.column_blocks])
