"""Labels, distances and inertia for fixed centers."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, overload

import numpy as np

from . import _core
from ._data.table import Doubles, Floats, Labels, Table, locate_invalid_values
from ._io.stream import Stream
from ._runtime.config import get_serial_resources, make_resources
from ._utils.validation import check_count, check_distance

Preprocessor = Callable[[Table], Table]
NearestCenters = tuple[Doubles, Labels]  # Distances and indices, of shape (n_rows, n_centers).

NEAREST_CENTER_DTYPE = np.dtype([("distance", np.float64), ("index", np.int32)])
_NEAREST_CENTERS_PER_BATCH = 1 << 19  # Keeps the results for a batch of streamed rows under 8 MiB.
# A product is a value of X times a center.
_MAX_SERIAL_PRODUCTS = 1 << 18
_MAX_SMALL_PRODUCTS = 1 << 24
_LABELS = object()  # A user's `n_centers=None` must reach the validation.


@overload
def try_search_small_array(
    X: Any, centers: Floats, n_threads: int | None, metric: str
) -> Labels | None: ...
@overload
def try_search_small_array(
    X: Any, centers: Floats, n_threads: int | None, metric: str, n_centers: int
) -> NearestCenters | None: ...
def try_search_small_array(
    X: Any, centers: Floats, n_threads: int | None, metric: str, n_centers: Any = _LABELS
) -> Labels | NearestCenters | None:
    """Return the labels, or the `n_centers` nearest centers, of a few valid rows in a plain array.

    For such rows, making a table would take longer than the search. Any other input gives None.
    """
    if type(X) is not np.ndarray or X.ndim != 2 or X.shape[1:] != centers.shape[1:]:
        return None
    n_products = X.size * len(centers)
    if X.dtype.kind != "f" or not 0 < n_products <= _MAX_SMALL_PRODUCTS:
        return None
    if n_threads is None and n_products <= _MAX_SERIAL_PRODUCTS:
        resources = get_serial_resources()
    else:
        resources = make_resources(X.nbytes, n_threads)
    try:
        if n_centers is _LABELS:
            return _core.predict([X], check_distance(metric), centers, resources)
        count = check_n_centers(n_centers, centers)
        return _core.find_nearest_centers([X], check_distance(metric), centers, count, resources)
    except _core.InvalidValueError:
        return None  # The general path omits the value, or names it in its error.


def predict_labels(
    rows: Table | Stream,
    centers: Floats,
    n_threads: int | None,
    metric: str = "euclidean",
    preprocess: Preprocessor | None = None,
) -> Labels:
    """Return each row's nearest center. `preprocess` is applied to the table or to each chunk."""
    if isinstance(rows, Stream):
        return rows.concatenate_labels(
            predict_labels(chunk, centers, n_threads, metric, preprocess)
            for chunk in rows.prefetch_chunks(n_threads)
        )
    table = rows if preprocess is None else preprocess(rows)
    resources = make_resources(table.nbytes, n_threads)
    with locate_invalid_values(table):
        return _core.predict(table.matrix, check_distance(metric), centers, resources)


def predict_fitted_labels(
    table: Table, centers: Floats, n_threads: int | None, metric: str
) -> Labels:
    """Label rows that a weighted fit has accepted, among which any row of zeros has weight 0."""
    resources, weights = make_resources(table.nbytes, n_threads), np.zeros(table.n_rows)
    with locate_invalid_values(table, weights):
        return _core.predict(table.matrix, check_distance(metric), centers, resources, weights)


def find_nearest_centers(
    rows: Table | Stream,
    centers: Floats,
    n_threads: int | None,
    metric: str = "euclidean",
    preprocess: Preprocessor | None = None,
    n_centers: int = 1,
) -> NearestCenters:
    """Return each row's `n_centers` nearest centers. The rest is as in `predict_labels`."""
    n_centers = check_n_centers(n_centers, centers)
    if isinstance(rows, Stream):
        parts = (
            find_nearest_centers(batch, centers, n_threads, metric, None, n_centers)
            for chunk in rows.prefetch_chunks(n_threads)
            for batch in _iter_batches(preprocess(chunk) if preprocess else chunk, n_centers)
        )
        row_bytes = n_centers * NEAREST_CENTER_DTYPE.itemsize
        distances, indices = rows.concatenate_arrays(parts, row_bytes)
        return distances, indices
    table = rows if preprocess is None else preprocess(rows)
    distance, resources = check_distance(metric), make_resources(table.nbytes, n_threads)
    with locate_invalid_values(table):
        return _core.find_nearest_centers(table.matrix, distance, centers, n_centers, resources)


def check_n_centers(n_centers: int, centers: Floats) -> int:
    return check_count("n_centers", n_centers, maximum=len(centers))


def iter_batch_slices(n_rows: int, n_centers: int) -> Iterator[slice]:
    """Split a chunk's rows, because their nearest centers can be much larger than they are."""
    batch_rows = max(_NEAREST_CENTERS_PER_BATCH // n_centers, 1)
    return (slice(first, first + batch_rows) for first in range(0, n_rows, batch_rows))


def _iter_batches(chunk: Table, n_centers: int) -> Iterator[Table]:
    for rows in iter_batch_slices(chunk.n_rows, n_centers):
        yield replace(chunk.subset(rows), first_row=chunk.first_row + rows.start)


def compute_distances(
    table: Table, centers: Floats, n_threads: int | None, metric: str = "euclidean"
) -> Floats:
    """Return the distance from each row to each center."""
    is_float32 = table.is_float32 and centers.dtype == np.float32
    distance, resources = check_distance(metric), make_resources(table.nbytes, n_threads)
    with locate_invalid_values(table):
        return _core.compute_distances(table.matrix, distance, centers, is_float32, resources)


def compute_labels_and_inertia(
    table: Table,
    centers: Floats,
    n_threads: int | None,
    metric: str = "euclidean",
    weights: Doubles | None = None,
) -> tuple[Labels, float]:
    distance, resources = check_distance(metric), make_resources(table.nbytes, n_threads)
    with locate_invalid_values(table, weights):
        return _core.compute_inertia(table.matrix, distance, weights, centers, resources)
