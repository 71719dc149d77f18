"""A summary of one column's values, which a model stores for drift. Pickles name this module."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ._data.table import Doubles

_N_QUANTILES = 21


@dataclass(frozen=True)
class Distribution:
    """A histogram of a sample of rows.

    For numbers, `counts[i]` values are at most `edges[i]` and above the previous edge, and the
    edges include the minimum and the maximum. A category has no edges: `counts` has one element
    for each of its levels, and a last one for all other levels.
    """

    edges: tuple[float, ...]
    counts: tuple[int, ...]
    n_missing: int

    @property
    def n_observed(self) -> int:
        return sum(self.counts)

    @property
    def median(self) -> float:
        return self.edges[np.searchsorted(np.cumsum(self.counts), self.n_observed / 2)]


def sort_observed(values: Doubles) -> Doubles:
    """Return the values that are not NaN, in ascending order."""
    ordered = np.sort(values)
    return ordered[: ordered.searchsorted(np.nan)]


def select_quantiles(ordered: Doubles, count: int) -> Doubles:
    """Return the distinct values at `count` evenly spaced ranks, from the first to the last."""
    indices = np.ceil(np.linspace(0, 1, count) * len(ordered)).astype(np.intp) - 1
    return np.unique(ordered[indices.clip(0)]) if len(ordered) else ordered


def summarize_numbers(values: Doubles) -> Distribution:
    ordered = sort_observed(values)
    edges = select_quantiles(ordered, _N_QUANTILES)
    counts = np.diff(ordered.searchsorted(edges, "right"), prepend=0)
    return Distribution(tuple(edges.tolist()), tuple(counts.tolist()), len(values) - len(ordered))


def summarize_levels(indices: NDArray[np.intp], n_levels: int) -> Distribution:
    """`indices` are the result of `Category.recode`."""
    n_missing, *counts = np.bincount(indices + 1, minlength=n_levels + 2).tolist()
    return Distribution((), tuple(counts), n_missing)
