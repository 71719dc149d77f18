"""Nearest-neighbor imputation, for the statistics that need every coordinate of a sample."""

import numpy as np

from .._data.table import DenseTable, Floats
from .._predict import find_nearest_centers

_N_DONORS = 32


def impute_from_neighbors(X: Floats, rng: "np.random.Generator", n_threads: int | None) -> Floats:
    """Copy each missing value from the nearest row that has one, or else from a random row.

    Unlike column means or cluster centers, such values add no modes to the distribution. Rows
    with no observed value are removed. Each column must have one. The time is quadratic in rows.
    """
    is_missing = np.isnan(X)
    if not is_missing.any():
        return X
    X = X[~is_missing.all(axis=1)]
    table, donors = DenseTable([X], nan_policy="omit"), X.copy()
    for values in donors.T:
        is_nan = np.isnan(values)
        values[is_nan] = rng.choice(values[~is_nan], np.count_nonzero(is_nan))
    _, neighbors = find_nearest_centers(table, donors, n_threads, n_centers=min(_N_DONORS, len(X)))
    imputed, (rows, columns) = donors.copy(), np.nonzero(np.isnan(X))
    for ranked in neighbors.T:
        values = X[ranked[rows], columns]
        is_found = ~np.isnan(values)
        imputed[rows[is_found], columns[is_found]] = values[is_found]
        rows, columns = rows[~is_found], columns[~is_found]
    return imputed
