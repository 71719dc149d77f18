"""The density of rows between two clusters, relative to that at their means."""

import numpy as np

from .._data.table import DenseTable, Doubles, Labels, Table
from .._runtime.context import ExecutionContext
from .._validity.indices.partitions import Partition

_DISTANCES_PER_BLOCK, _MIN_BLOCK_ROWS = 1 << 15, 512
_KERNEL_RADIUS = 0.225  # As a fraction of the distance between two means.


def estimate_densities(
    partition: Partition,
    rows: Table,
    labels: Labels,
    context: ExecutionContext,
    n_copies: float = 1,
) -> tuple[Doubles, Doubles]:
    """Return two (k, k) matrices of kernel-weighted row counts: at the midpoints and at the means.

    The rows of each two clusters are projected on the line through their means. The second matrix
    has the geometric mean of the counts at the two means. The first is far below it between
    separate clusters, and at least as high between two parts of one cluster. Each
    `n_copies` rows of the partition count as one.
    """
    k, partitions = partition.k, partition.partition_set
    center_distances = partition.compute_center_distances() ** 2
    shifts = 1 / np.maximum(partition.sizes / n_copies - 1, 1)
    at_means, at_midpoints = np.zeros((2, k, k))
    order, step = np.argsort(labels, kind="stable"), max(_DISTANCES_PER_BLOCK // k, _MIN_BLOCK_ROWS)
    for first in range(0, rows.n_rows, step):
        indices = order[first : first + step]
        block = labels[indices]
        distances = (
            partitions.compute_distances(rows.subset(indices), partition.means, context) ** 2
        )
        own = distances[np.arange(len(block)), block, np.newaxis]
        lengths, weights = center_distances[block], np.ones(1)
        if rows.nan_policy == "omit":
            # A row's position is less certain if its columns cover less of the line's length.
            means = np.where(np.isnan(rows.take(indices)), np.nan, partition.means[block])
            masked_means = DenseTable([means], nan_policy="omit")
            lengths = partitions.compute_distances(masked_means, partition.means, context) ** 2
            weights = lengths / np.maximum(center_distances[block], 1e-200)
        dots = (own + lengths - distances) / 2
        positions = project_leaving_one_out(dots, own, lengths, shifts[block, np.newaxis])
        clusters, starts = np.unique(block, return_index=True)
        for densities, position in ((at_means, 0), (at_midpoints, 0.5)):
            kernel = np.maximum(1 - np.abs(positions - position) / _KERNEL_RADIUS, 0)
            densities[clusters] += np.add.reduceat(kernel * weights, starts)
    n_sampled_copies = max(n_copies * rows.n_rows / partition.n_rows, 1)
    return (at_midpoints + at_midpoints.T) / n_sampled_copies, np.sqrt(
        at_means * at_means.T
    ) / n_sampled_copies


def project_leaving_one_out(
    dots: Doubles, squared_norms: Doubles, squared_lengths: Doubles, shift: Doubles | float
) -> Doubles:
    """Return the positions of rows on the lines from their cluster's mean (0) to others (1).

    The arguments are the products of the rows' offsets from their mean and the lines' directions.
    Each row is left out of its mean, which moves by ``-shift * offset``. Otherwise, in high
    dimensions, its own contribution would bias its position toward that mean.
    """
    moved_dots = dots + shift * squared_norms
    moved_lengths = squared_lengths + shift * (dots + moved_dots)
    return np.asarray((1 + shift) * moved_dots / np.maximum(moved_lengths, 1e-200))
