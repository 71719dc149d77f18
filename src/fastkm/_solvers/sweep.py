"""Partitions of one table for a range of k, by a solver or by a linkage."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .._data.table import Doubles, Labels, Table
from .._pairwise.metric_space import MetricSpace
from .._result import KMeansResult
from .._runtime.context import ExecutionContext
from .linkage import LINKAGES, compute_linkage, cut_tree
from .methods import fit_method, is_hierarchical
from .one_column import fit_column_sweep, is_column_fit

# Below this n_rows × n_columns × k, a fit holds the GIL for most of its time.
_MIN_CONCURRENT_FIT_SIZE = 100_000
# Each concurrent fit has its own working memory, and a larger fit keeps all threads busy.
_MAX_CONCURRENT_TABLE_BYTES = 128 << 20
# With so few rows, one local search ends 1% above the optimum too often to compare values of k.
_MAX_RESTARTED_ROWS = 128
_TINY_TABLE_RUNS = 3


def should_fit_concurrently(table: Table, max_k: int) -> bool:
    center_bytes = 8 * max_k * table.n_columns  # For sparse rows, this can exceed the table.
    return (
        table.n_rows * table.n_columns * max_k >= _MIN_CONCURRENT_FIT_SIZE
        and table.nbytes + 4 * center_bytes <= _MAX_CONCURRENT_TABLE_BYTES
    )


@dataclass(eq=False)
class Sweep:
    """The `labels` for each k that has been requested, and the `fits` unless `method` is a linkage.

    The fits are refined unless hierarchical, and their inertia decreases with k. A k above the
    number of distinct rows is omitted. Only a linkage uses `space.metric`.
    """

    space: MetricSpace
    method: str
    context: ExecutionContext
    max_samples_per_cluster: int | None = None
    labels: dict[int, Labels] = field(default_factory=dict)
    fits: dict[int, KMeansResult] = field(default_factory=dict)

    def extend(self, k_values: Iterable[int]) -> None:
        """Cluster the table for each of `k_values` that has no labels yet."""
        if not (k_values := sorted(set(k_values) - self.labels.keys())):
            return
        if self.method in LINKAGES:
            self.labels |= cut_tree(self._tree, k_values)
            return
        if self.space.metric == "precomputed":
            advice = "with metric='precomputed', use a linkage"
            raise ValueError(f"method={self.method!r} needs coordinates: {advice}")
        for k, fit in zip(k_values, self._fit_each(k_values), strict=True):
            previous = self.fits.get(max((other for other in self.fits if other < k), default=0))
            if previous is not None and fit.inertia >= previous.inertia > 0:
                # Duplicated centers start with empty clusters. Refilling those lowers the inertia.
                init = np.resize(previous.centers, (k, self.space.table.n_columns))
                # Hierarchical and optimal fits take no initial centers.
                algorithm = "hartigan" if self.method == "hartigan" else "lloyd"
                fit = self._fit(k, self.context, init=init, algorithm=algorithm)
            if fit.sizes.min() > 0:
                self.fits[k], self.labels[k] = fit, fit.labels

    @cached_property
    def _tree(self) -> Doubles:
        return compute_linkage(self.space, self.method, self.context)

    def _fit_each(self, k_values: list[int]) -> list[KMeansResult]:
        table = self.space.table
        if is_column_fit(table, self.method) and self.max_samples_per_cluster is None:
            return fit_column_sweep(table, k_values, self.context, self.method)
        concurrent = should_fit_concurrently(table, k_values[-1])
        return self.context.map(self._fit, k_values, "fitting", concurrent)

    def _fit(self, k: int, context: ExecutionContext, **options: Any) -> KMeansResult:
        if self.method == "hartigan":  # Its default has no local search, as in R.
            options["refine"] = True
        elif self.space.table.n_rows <= _MAX_RESTARTED_ROWS and not options:
            options["n_init"] = 1 if is_hierarchical(self.method) else _TINY_TABLE_RUNS
        options["max_samples_per_cluster"] = self.max_samples_per_cluster
        return fit_method(self.space.table, k, context, self.method, **options)


def fit_partitions(
    space: MetricSpace,
    method: str,
    k_values: Iterable[int],
    context: ExecutionContext,
    max_samples_per_cluster: int | None = None,
) -> tuple[dict[int, Labels], dict[int, KMeansResult]]:
    """Return the `labels` and `fits` of a `Sweep` over `k_values`."""
    sweep = Sweep(space, method, context, max_samples_per_cluster)
    sweep.extend(k_values)
    return sweep.labels, sweep.fits
