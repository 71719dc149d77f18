"""Labels and nearest centers for chunks, with −1 and NaN for each row that is excluded."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .._data.frames import as_frame
from .._data.table import DenseTable, Floats, Labels, Table
from .._io.shards import find_files, is_npy
from .._io.stream import Stream, as_source_list, is_on_disk
from .._predict import (
    NEAREST_CENTER_DTYPE,
    NearestCenters,
    find_nearest_centers,
    iter_batch_slices,
    predict_labels,
)
from .chunks import Chunk


def has_text_columns(X: Any, names: Collection[str]) -> bool:
    """Test whether a data frame, or the first of some Parquet files, has text in these columns."""
    if is_on_disk(X):
        if isinstance(X, Stream) or is_npy(path := find_files(as_source_list(X))[0]):
            return False
        from .._io.parquet import ParquetFile

        return not ParquetFile(path).text_columns.isdisjoint(names)
    if (frame := as_frame(X)) is None:
        return False
    if hasattr(frame, "iloc"):
        return any(str(name) in names for name, t in frame.dtypes.items() if t.kind in "OU")
    return any(name in names for name, t in frame.schema.items() if not t.is_numeric())


def exclude_empty_rows(table: Table, preprocessed: Any) -> Chunk:
    """Return a chunk of the `preprocessed` rows that have an observed value in `table`."""
    if not isinstance(table, DenseTable):
        return Chunk(preprocessed)
    rows = np.flatnonzero(np.isnan(DenseTable([next(table.iter_columns())]).take(slice(None))))
    if len(rows) == 0 or len(rows := rows[np.isnan(table.take(rows)).all(axis=1)]) == 0:
        return Chunk(preprocessed)
    preprocessed.check_values()  # An error in the subset would have the wrong row number.
    mask = np.ones(table.n_rows, bool)
    mask[rows] = False
    return Chunk(preprocessed.subset(mask), mask)


def label_chunks(
    chunks: Iterable[Chunk],
    stream: Stream | None,
    centers: Floats,
    metric: str,
    n_threads: int | None,
) -> Labels:
    def label_chunk(chunk: Chunk) -> Labels:
        if chunk.rows.n_rows == 0:
            return chunk.expand_labels(np.empty(0, np.int32))
        return chunk.expand_labels(predict_labels(chunk.rows, centers, n_threads, metric))

    parts = map(label_chunk, chunks)
    return stream.concatenate_labels(parts) if stream else next(parts)


def search_chunks(
    chunks: Iterable[Chunk],
    stream: Stream | None,
    centers: Floats,
    metric: str,
    n_threads: int | None,
    n_centers: int,
) -> NearestCenters:
    def search_chunk(chunk: Chunk) -> Iterator[NearestCenters]:
        mask = np.ones(chunk.rows.n_rows, bool) if chunk.mask is None else chunk.mask
        end_row = 0
        for rows in iter_batch_slices(len(mask), n_centers):
            is_included = mask[rows]
            first_row, end_row = end_row, end_row + int(is_included.sum())
            distances = np.full((len(is_included), n_centers), np.nan)
            indices = np.full(distances.shape, -1, np.int32)
            if end_row > first_row:
                batch = chunk.rows.subset(slice(first_row, end_row))
                batch = replace(batch, first_row=chunk.rows.first_row + first_row)
                distances[is_included], indices[is_included] = find_nearest_centers(
                    batch, centers, n_threads, metric, None, n_centers
                )
            yield distances, indices

    parts = (part for chunk in chunks for part in search_chunk(chunk))
    if stream is None:
        distances, indices = map(np.concatenate, zip(*parts, strict=True))
    else:
        row_bytes = n_centers * NEAREST_CENTER_DTYPE.itemsize
        distances, indices = stream.concatenate_arrays(parts, row_bytes)
    return distances, indices
