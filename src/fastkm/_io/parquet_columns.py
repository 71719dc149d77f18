"""The columns that `scan` reads from Parquet files. By default, all of them must be features."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .._data.table import DenseTable, Floats
from .identifiers import RESAMPLE_BYTES, SAMPLE_ROWS, classify_numbers, needs_larger_sample
from .parquet import ParquetFile, ParquetShard, make_shards

_COLUMNS_PER_SAMPLE = 256  # Bounds the memory of a sample.
_ADVICE = "name the features with fastkm.scan(source, columns=[{}])"


def open_parquet_shards(
    files: Sequence[ParquetFile], columns: Sequence[Any] | None, defers_check: bool
) -> dict[Path, ParquetShard]:
    """Return the shard of each file. There must be at least one file, and each must have rows.

    With `defers_check`, the first pass rejects identifiers, so that no rows are decoded twice.
    """
    check_columns = None
    if columns is None:
        columns = [name for name in files[0].schema.names if name not in files[0].index_columns]
        _check_no_scalars_beside_lists(files[0], columns)
        if files[0].list_columns.isdisjoint(columns):
            check_columns = partial(_check_no_identifiers, files, columns)
    shards = make_shards(files, columns)
    if defers_check:
        shards[0].check_first_chunk = check_columns
    elif check_columns is not None:
        check_columns(None)
    return {file.path: shard for file, shard in zip(files, shards, strict=True)}


def _check_no_scalars_beside_lists(file: ParquetFile, names: Sequence[str]) -> None:
    lists = [name for name in names if name in file.list_columns]
    scalars = [name for name in names if name not in file.list_columns]
    if lists and scalars:
        raise ValueError(
            f"{file.path} has the list column {lists[0]!r} and the scalar column {scalars[0]!r}: "
            + _ADVICE.format(repr(lists[0]))
        )


def _check_no_identifiers(
    files: Sequence[ParquetFile], names: Sequence[str], first_chunk: DenseTable | None
) -> None:
    n_rows = sum(file.n_rows for file in files)
    for first in range(0, len(names), _COLUMNS_PER_SAMPLE):
        indices = slice(first, first + _COLUMNS_PER_SAMPLE)
        if first_chunk is None or first_chunk.n_rows < min(n_rows, SAMPLE_ROWS):
            sample = _read_values(files, names[indices], SAMPLE_ROWS)
        else:
            rows = DenseTable(first_chunk.column_blocks[indices]).take(slice(SAMPLE_ROWS))
            sample = _split_observed_columns(rows)
        for name, values in zip(names[indices], sample, strict=True):
            if not needs_larger_sample(name, values, n_rows):  # It is a feature.
                continue
            if n_rows > SAMPLE_ROWS:
                (values,) = _read_values(files, [name], RESAMPLE_BYTES // values.itemsize)
            if (content := classify_numbers(name, values)) is not None:
                advice = _ADVICE.format("...")
                raise ValueError(f"{files[0].path}: column {name!r} holds {content}: {advice}")


def _read_values(files: Sequence[ParquetFile], names: Sequence[str], n_rows: int) -> list[Floats]:
    """Return the values of each column in the first `n_rows` rows, except NaN."""
    parts: list[Floats] = []
    for file in files:
        if (n_remaining := n_rows - sum(map(len, parts))) == 0:
            break
        parts.append(next(ParquetShard(file, names, {}).iter_chunks(n_remaining)).take(slice(None)))
    return _split_observed_columns(np.concatenate(parts))


def _split_observed_columns(rows: Floats) -> list[Floats]:
    return [column[~np.isnan(column)] for column in rows.T]
