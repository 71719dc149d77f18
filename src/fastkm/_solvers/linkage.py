"""Agglomerative clustering with R's eight linkages."""

from collections.abc import Iterable

import numpy as np

from .. import _core
from .._data.table import Doubles, Labels
from .._pairwise.metric_space import MetricSpace
from .._runtime.context import ExecutionContext

MAX_TREE_ROWS = 7_500  # Their distances take 225 MB.

# R's name: the core's linkage, and whether to pass it the square roots of the distances.
# For the last three, the core squares its input, as SciPy does, and R does not.
LINKAGES = {
    "single": (_core.Linkage.single, False),
    "complete": (_core.Linkage.complete, False),
    "average": (_core.Linkage.average, False),
    "mcquitty": (_core.Linkage.weighted, False),
    "ward.D2": (_core.Linkage.ward, False),
    "ward.D": (_core.Linkage.ward, True),
    "centroid": (_core.Linkage.centroid, True),
    "median": (_core.Linkage.median, True),
}


def compute_linkage(space: MetricSpace, method: str, context: ExecutionContext) -> Doubles:
    """Return the tree in SciPy's format: row i merges two clusters into cluster n_rows + i."""
    n_rows = space.table.n_rows
    if n_rows > MAX_TREE_ROWS:
        raise ValueError(
            f"{method=} stores all pairwise distances in memory and takes at most "
            f"{MAX_TREE_ROWS:,} rows, but X has {n_rows:,}: use method='kmeans', or a sample"
        )
    linkage, takes_roots = LINKAGES[method]
    distances = space.compute_condensed_distances(np.arange(n_rows), context)
    if takes_roots:
        np.sqrt(distances, out=distances)
    return _core.compute_linkage(distances, n_rows, linkage, context.make_resources(space.table))


def cut_tree(tree: Doubles, k_values: Iterable[int]) -> dict[int, Labels]:
    """For each k, return the labels after the first n_rows − k merges, numbered by first row.

    A k that would separate equal rows is omitted. The cut is not by height, because the heights
    of centroid and median linkage are not monotonic.
    """
    n_rows, merges = len(tree) + 1, tree[:, :2].astype(np.intp)
    n_distinct = 1 + np.count_nonzero(tree[:, 2])
    partitions = {}
    for k in (k for k in k_values if k <= n_distinct):
        parents = np.arange(2 * n_rows - k)
        parents[merges[: n_rows - k]] = parents[n_rows:, np.newaxis].copy()
        while not np.array_equal(grandparents := parents[parents], parents):
            parents = grandparents
        _, first_rows, labels = np.unique(parents[:n_rows], return_index=True, return_inverse=True)
        partitions[k] = first_rows.argsort().argsort().astype(np.int32)[labels]
    return partitions
