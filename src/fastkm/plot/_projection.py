"""The first two principal components of a table that may have missing values."""

from dataclasses import dataclass

import numpy as np

from .._data.table import Doubles, Table

_MAX_ROWS = 6_000
_SUBSPACE_DIMENSION, _SUBSPACE_ITERATIONS = 16, 6


@dataclass(frozen=True)
class Projection:
    origin: Doubles
    components: Doubles  # (n_columns, 2), each with its largest loading positive.
    variance_ratios: Doubles

    @property
    def titles(self) -> list[str]:
        ratios = enumerate(self.variance_ratios, 1)
        return [f"Component {number} ({ratio:.0%} of the variance)" for number, ratio in ratios]

    def apply(self, points: Doubles) -> Doubles:
        """A missing value counts as its column's mean."""
        return np.asarray(np.nan_to_num(points - self.origin) @ self.components)


def compute_observed_means(points: Doubles) -> Doubles:
    """Like `np.nanmean` by column, but without a warning for a column of NaN."""
    counts = (~np.isnan(points)).sum(axis=0)
    return np.asarray(np.nansum(points, axis=0) / np.where(counts > 0, counts, np.nan))


def compute_projection(table: Table) -> Projection:
    """Compute the components of a uniform sample, by subspace iteration."""
    rng, n_columns = np.random.default_rng(0), table.n_columns
    rows = np.sort(rng.choice(table.n_rows, min(table.n_rows, _MAX_ROWS), replace=False))
    points = np.asarray(table.take(rows), np.float64)
    origin = compute_observed_means(points)
    centered = np.nan_to_num(points - origin)
    centered /= np.abs(centered).max() or 1
    basis = rng.normal(size=(n_columns, min(n_columns, _SUBSPACE_DIMENSION)))
    for _ in range(_SUBSPACE_ITERATIONS):
        basis = np.linalg.qr(centered.T @ (centered @ basis))[0]
    projected = centered @ basis
    eigenvalues, eigenvectors = np.linalg.eigh(projected.T @ projected)
    components = basis @ eigenvectors[:, :-3:-1]
    components *= np.sign(components[np.abs(components).argmax(axis=0), [0, 1]])
    ratios = eigenvalues[:-3:-1].clip(0) / ((centered**2).sum() or 1)
    return Projection(origin, components, ratios)
