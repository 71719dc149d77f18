"""A table with its values as they are stored in the file."""

from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count

import polars as pl

from .._data.table import Floats

CATEGORICAL_TYPES = (pl.Categorical, pl.Enum)
# Expressions never use a file's column names, because Polars treats "^a$" as a regex.
VALUE = pl.col("value")
UNPROVED = "?"  # In place of the decimal separator of a column whose points may separate thousands.


@dataclass(frozen=True)
class RawTable:
    frame: pl.DataFrame
    header: list[str] | None  # As in the file, so the names may be empty or duplicated.
    get_row_number: Callable[[int], int] = lambda row: row + 1  # From an index into `frame`.
    delimiter: str | None = None  # None unless the file is delimited text.
    needs_bom: bool = False
    column_indices: Sequence[int] = ()  # In the text or the sheet.
    is_workbook: bool = False
    ambiguous_text: Sequence[str] = ()  # A workbook's text cells such as "2.300".
    features: Mapping[str, Floats] = field(default_factory=dict)  # Parsed from text columns.
    notes: Sequence[str] = ()
    has_decimal_commas: bool = False  # In a feature of delimited text.
    # For a table that is not held as text: reads all its rows again, with the file's columns.
    iter_batches: Callable[[], Iterator[pl.DataFrame]] | None = None
    n_batched_rows: int = 0
    # By index in the file, the decimal separator of each text column that `frame` holds as floats.
    converted_separators: Mapping[int, str | None] = field(default_factory=dict)

    @property
    def has_all_rows(self) -> bool:
        return self.iter_batches is None or len(self.frame) == self.n_batched_rows

    def select_columns(self, names: Sequence[str]) -> "RawTable":
        indices = [self.frame.get_column_index(name) for name in names]
        header = self.header and [self.header[index] for index in indices]
        features = {name: self.features[name] for name in names if name in self.features}
        column_indices = self.column_indices and [self.column_indices[index] for index in indices]
        frame = self.frame[:, indices]
        return replace(
            self, frame=frame, header=header, features=features, column_indices=column_indices
        )

    def iter_text_frames(self) -> Iterator[pl.DataFrame]:
        """Yield all the table's rows in batches, with the values as they are in the file."""
        if self.iter_batches is None:
            yield self.frame
            return
        for batch in self.iter_batches():
            frame = batch[:, list(self.column_indices)]
            frame.columns = self.frame.columns
            yield frame

    def read_text(self, names: Sequence[str]) -> dict[str, pl.Series]:
        """Return whole columns as they are in the file."""
        frames = list(self.select_columns(names).iter_text_frames()) if names else []
        return {name: pl.concat(frame[name] for frame in frames) for name in names}

    def get_converted_separators(self) -> dict[str, str | None]:
        indices = zip(self.frame.columns, self.column_indices, strict=False)
        converted = self.converted_separators
        return {name: converted[index] for name, index in indices if index in converted}


def apply_expression(column: pl.Series, expression: pl.Expr) -> pl.Series:
    """Evaluate an expression of `VALUE` on `column`."""
    return column.alias("value").to_frame().select(expression).to_series()


def make_unique_name(name: str, existing: Container[str]) -> str:
    return name + find_unique_suffix([name], existing)


def find_unique_suffix(names: Collection[str], existing: Container[str]) -> str:
    """Return the first of "", "_2", "_3"... with which none of `names` is in `existing`."""
    suffixes = chain([""], (f"_{number}" for number in count(2)))
    return next(s for s in suffixes if not any(name + s in existing for name in names))


def make_text_grid(rows: list[list[str]], n_columns: int) -> pl.DataFrame:
    """Pad or truncate each row to `n_columns` strings. An empty string becomes null."""
    padded = [row[:n_columns] + [""] * (n_columns - len(row)) for row in rows]
    grid = pl.DataFrame(padded, {str(i): pl.String for i in range(n_columns)}, orient="row")
    return grid.select(pl.all().replace("", None))
