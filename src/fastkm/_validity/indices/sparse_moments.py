"""Means and sums of squares by cluster of a CSR matrix, in time linear in its stored values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._data.table import Doubles, Labels


def compute_means(csr: Any, labels: Labels, sizes: NDArray[np.intp]) -> tuple[Doubles, Doubles]:
    """Return the (k, n_columns) means, and rounding residuals of zero.

    A second pass corrects the rounding errors, so the mean of equal values is exact.
    """
    bins, shape = _find_bins(csr, labels), (len(sizes), csr.shape[1])
    means = _sum_bins(bins, csr.data, shape) / sizes[:, np.newaxis]
    n_zeros = sizes[:, np.newaxis] - _sum_bins(bins, None, shape)
    errors = _sum_bins(bins, csr.data - means.ravel()[bins], shape) - n_zeros * means
    return means + errors / sizes[:, np.newaxis], np.broadcast_to(0.0, shape)


def compute_column_ss(
    csr: Any, labels: Labels, sizes: NDArray[np.intp], means: Doubles, scale: float
) -> Doubles:
    """Return the (k, n_columns) sums of ``((value - mean) * scale) ** 2``."""
    bins = _find_bins(csr, labels)
    stored_ss = _sum_bins(bins, ((csr.data - means.ravel()[bins]) * scale) ** 2, means.shape)
    n_zeros = sizes[:, np.newaxis] - _sum_bins(bins, None, means.shape)
    return np.asarray(stored_ss + n_zeros * (means * scale) ** 2)


def _find_bins(csr: Any, labels: Labels) -> NDArray[np.intp]:
    """Return each stored value's flat index in a (k, n_columns) array."""
    offsets = np.repeat(labels.astype(np.intp) * csr.shape[1], np.diff(csr.indptr))
    return np.asarray(offsets + csr.indices)


def _sum_bins(bins: NDArray[np.intp], values: Any, shape: tuple[int, ...]) -> NDArray[Any]:
    return np.bincount(bins, values, shape[0] * shape[1]).reshape(shape)
