"""Type inference for Parquet columns, from a sample of rows, and the search for total labels."""

from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .._io.column_selection import ColumnSelection
from .._io.identifiers import INDEX, RESAMPLE_BYTES, SAMPLE_ROWS, needs_larger_sample
from .._io.parquet import ParquetFile
from .._utils.option_names import format_option
from .categories import LevelDictionary, select_categories
from .columns import (
    LISTS,
    check_numeric,
    classify_numeric_column,
    find_exclusion_reason,
    find_label_columns,
    is_present,
    search_total_labels,
)
from .errors import translate_errors
from .input_table import ReadOptions
from .parsing import parse_columns
from .raw_table import RawTable

_BATCH_ROWS = 1 << 15
_MIN_VALUE_BYTES = 8


@dataclass(frozen=True)
class InferredSchema:
    n_rows: int
    first_column: str
    exclusion_reasons: Mapping[str, str | None]  # None for a feature.
    decimal_separators: Mapping[str, str | None]
    categories: Mapping[str, LevelDictionary]
    codes: Mapping[str, NDArray[Any]]  # Of each category, if the table is in memory.

    def parse_text(self, name: str, column: Any, first_row: int) -> NDArray[Any]:
        """Convert a chunk of an Arrow column of any type. All its chunks use one separator."""
        if name in self.codes:
            return self.codes[name][first_row : first_row + len(column)]
        with translate_errors("a column cannot be converted ({}): use " + format_option("exclude")):
            frame = pl.Series(name, column).to_frame()
        if name in self.categories:
            return self.categories[name].encode(frame.to_series())
        raw = RawTable(frame, [name], lambda row: first_row + row + 1)
        numbers, _ = parse_columns(raw, [name], self.decimal_separators.get(name) or ".")
        is_first_column, has_all_rows = name == self.first_column, len(frame) == self.n_rows
        check_numeric(raw, name, numbers[name], is_first_column, has_all_rows)
        return numbers[name].to_numpy()


def infer_schema(
    files: Sequence[ParquetFile],
    names: list[str],
    n_sample_rows: int,
    selection: ColumnSelection,
    options: ReadOptions,
) -> InferredSchema:
    reasons: dict[str, str | None] = {}
    separators: dict[str, str | None] = {}

    def infer_types(frame: pl.DataFrame, names: list[str]) -> dict[str, NDArray[Any]]:
        """Return the observed numbers of each column."""
        raw, decimals = RawTable(frame, frame.columns), options.column_decimals
        observed, dtypes = {}, frame.schema
        for name in names:  # NumPy has far less overhead for each column than Polars.
            if dtypes[name].is_integer() or dtypes[name] in (pl.Float32, pl.Float64):
                values = frame[name].to_numpy().astype(np.float64, copy=False)
                observed[name] = values[~np.isnan(values)]
                reasons[name] = classify_numeric_column(raw, name, observed[name])
        parsed = [name for name in names if name not in observed]
        numbers, new_separators = parse_columns(raw, parsed, options.decimal, decimals)
        reasons.update({name: find_exclusion_reason(raw, name, numbers[name]) for name in numbers})
        separators.update(new_separators)
        return observed | {name: numbers[name].drop_nulls().to_numpy() for name in numbers}

    n_rows = sum(file.n_rows for file in files)
    sample = _read_first_rows(files, names, n_sample_rows)
    index_columns = files[0].index_columns if selection.infers_features else set()
    candidates = [column for column in sample if column.name not in index_columns]
    if selection.infers_categories and n_rows > n_sample_rows:  # Later rows may fill a column.
        candidates = [_fill_sample(files, column) for column in candidates]
    categories = select_categories(candidates, selection, has_all_rows=n_rows <= n_sample_rows)
    reasons.update(dict.fromkeys(sample.columns))
    numbers = infer_types(sample, [name for name in sample.columns if name not in categories])
    for name, values in numbers.items():
        is_non_numeric = len(values) == 0 and reasons[name] == "dates"
        if n_rows <= n_sample_rows or is_non_numeric or reasons[name] in ("text", LISTS, INDEX):
            continue
        # Later rows may fill an empty column, or repeat the values of an apparent identifier.
        if reasons[name] or needs_larger_sample(name, values, n_rows):
            infer_types(_read_present_values(files, name), [name])
    reasons.update(dict.fromkeys(files[0].index_columns.intersection(names), INDEX))
    codes = {} if options.is_streamed else {n: categories[n].encode(sample[n]) for n in categories}
    return InferredSchema(n_rows, files[0].schema.names[0], reasons, separators, categories, codes)


def _translate_inference_errors() -> AbstractContextManager[None]:
    advice = f"name the features with {format_option('columns')}"
    return translate_errors("the column types cannot be inferred ({}): " + advice)


def _fill_sample(files: Sequence[ParquetFile], column: pl.Series) -> pl.Series:
    is_empty = column.name in files[0].text_columns and not is_present(column.alias("value")).any()
    return _read_present_values(files, column.name).to_series() if is_empty else column


def read_total_labels(
    files: Sequence[ParquetFile], string_columns: list[str], features: Container[str]
) -> dict[int, str]:
    """Search the label columns of all rows, one batch at a time."""
    first_column = files[0].schema.names[0]
    names = [name for name in string_columns if name == first_column or name not in features]
    if not names:
        return {}
    label_columns = find_label_columns(_read_first_rows(files, names, SAMPLE_ROWS), features)

    def iter_frames() -> Iterator[pl.DataFrame]:
        for file in files:
            if not (available := [name for name in label_columns if name in file.text_columns]):
                yield pl.DataFrame([pl.Series(dtype=pl.Null).extend_constant(None, file.n_rows)])
                continue
            for batch in file.iter_batches(_BATCH_ROWS, available):
                with _translate_inference_errors():
                    frame = _to_frame(batch)
                yield frame

    return search_total_labels(iter_frames())


def _read_first_rows(files: Sequence[ParquetFile], names: list[str], n_rows: int) -> pl.DataFrame:
    batches: list[Any] = []
    for file in files:
        if (n_remaining := n_rows - sum(map(len, batches))) == 0:
            break
        available = set(file.schema.names)
        batches.append(next(file.iter_batches(n_remaining, [n for n in names if n in available])))
    with _translate_inference_errors():
        return pl.concat(map(_to_frame, batches), how="diagonal_relaxed")


def _to_frame(batch: Any) -> pl.DataFrame:
    frame = pl.DataFrame(batch)
    frame.columns = batch.schema.names  # The constructor replaces an empty name.
    return frame


def _read_present_values(files: Sequence[ParquetFile], name: str) -> pl.DataFrame:
    """Read the first `RESAMPLE_BYTES` of a column's values that are not missing."""
    frames: list[pl.DataFrame] = []
    n_bytes, files = 0.0, [file for file in files if name in file.schema.names]
    for batch in (b for file in files for b in file.iter_batches(_BATCH_ROWS, [name])):
        with _translate_inference_errors():
            frame = pl.DataFrame(batch)
        frame = frame.filter(is_present(frame.to_series().alias("value")))
        if len(frame) or not frames:
            frames.append(frame)
        n_bytes += max(frame.estimated_size(), _MIN_VALUE_BYTES * len(frame))
        if n_bytes >= RESAMPLE_BYTES:
            break
    with _translate_inference_errors():
        return pl.concat(frames, how="vertical_relaxed")
