"""Label encoding, and sampling that is stratified by cluster."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .table import Labels

EncodedLabels = tuple[Labels, NDArray[Any]]


def encode_labels(labels: Any, n_rows: int | None = None, name: str = "labels") -> EncodedLabels:
    """Return the labels as integers from 0, and the classes that those integers index.

    The classes are sorted if they are comparable. A missing value or a wrong length is an error.
    """
    if labels is None:
        raise ValueError(f"{name} is None: after a fit with compute_labels=False, use predict(X)")
    if np.ma.is_masked(labels):
        raise ValueError(f"{name} has a missing value at row {np.argmax(labels.mask)}")
    values = np.asarray(labels)
    if values.dtype.kind in "US" and not isinstance(labels, np.ndarray):
        values = np.asarray(labels, dtype=object)  # A string dtype would merge 1 with "1".
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1 or len(values) == 0 or n_rows not in (None, len(values)):
        expected = "row" if n_rows is None else f"of {n_rows} rows"
        raise ValueError(
            f"{name} must have one value for each {expected}, got shape {values.shape}"
        )

    if values.dtype.kind in "iu" and values.min() >= 0 and values.max() <= len(values):
        is_present = np.bincount(values.astype(np.intp)) > 0
        classes = np.flatnonzero(is_present).astype(values.dtype)
        encoded = (np.cumsum(is_present, dtype=np.int32) - 1)[values]
    elif values.dtype.kind == "O":
        classes, encoded = _encode_objects(values)
    else:
        classes, encoded = np.unique(values, return_inverse=True)
    if classes.dtype.kind in "fOmM":
        for index, value in enumerate(classes):
            if _is_missing(value):
                raise ValueError(f"{name} has a missing value at row {np.argmax(encoded == index)}")
    return encoded.astype(np.int32, copy=False), classes


def _is_missing(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(_is_missing, value))
    return bool(value is None or str(value) == "<NA>" or value != value)


def _encode_objects(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    classes = list(dict.fromkeys(values))
    with contextlib.suppress(TypeError):  # Mixed types keep their order of appearance.
        classes = sorted(classes)
    indices = {value: index for index, value in enumerate(classes)}
    return np.fromiter(classes, object), np.fromiter(map(indices.get, values), np.int32)


def sample_by_cluster(
    partitions: Sequence[Labels], size: int, rng: "np.random.Generator"
) -> NDArray[np.intp]:
    """Return about `size` sorted row indices, stratified by the clusters of all the partitions.

    Small clusters are oversampled, because the scores of other rows depend on them too.
    """
    n_rows = len(partitions[0])
    if size >= n_rows:
        return np.arange(n_rows)
    # Systematic sampling from a random pool of rows that is sorted by cluster.
    pool = rng.choice(n_rows, min(n_rows, 8 * size), replace=False)
    pool = pool[np.lexsort([labels[pool] for labels in reversed(partitions)])]
    selected = np.zeros(n_rows, bool)
    selected[pool[((np.arange(size) + rng.random()) * (len(pool) / size)).astype(np.intp)]] = True

    for labels in partitions:
        k = int(labels.max()) + 1
        deficits = max(2, min(size // (10 * k), 500)) - np.bincount(labels[selected], minlength=k)
        if deficits.max() <= 0:
            continue
        candidates = rng.permutation(np.flatnonzero((deficits > 0)[labels] & ~selected))
        candidates = candidates[np.argsort(labels[candidates], kind="stable")]
        clusters = labels[candidates]
        rank_in_cluster = np.arange(len(candidates)) - np.searchsorted(clusters, clusters)
        selected[candidates[rank_in_cluster < deficits[clusters]]] = True
    return np.flatnonzero(selected)
