"""The silhouette of every row, from its distances to a sample of each cluster."""

import math

import numpy as np

from .. import _core
from .._data.table import Doubles, Labels
from .._runtime.context import ExecutionContext
from .sums import PairSums, to_row_major

_BATCH_ROWS = 2_048


def extend_silhouettes(sample: PairSums, labels: Labels, context: ExecutionContext) -> Doubles:
    """Return the silhouettes of all the rows that have `labels`, in time linear in their number."""
    values, is_sampled = np.empty(len(labels)), np.zeros(len(labels), bool)
    values[sample.rows], is_sampled[sample.rows] = sample.silhouette_values, True
    others, order = np.flatnonzero(~is_sampled), np.argsort(sample.labels, kind="stable")
    space, k = sample.space, len(sample.sizes)
    for first in range(0, len(others), _BATCH_ROWS):
        batch = others[first : first + _BATCH_ROWS]
        # The batch is an extra cluster, and only its own sums are computed.
        rows = np.concatenate([batch, sample.rows[order]]).astype(np.int32)
        clusters = np.concatenate([np.full(len(batch), k), sample.labels[order]]).astype(np.int32)
        n_blocks = math.ceil(len(batch) / _core.DISTANCE_BLOCK_SIZE)
        arguments = space.table.matrix, rows, space.core_metric, clusters[np.newaxis], k + 1
        resources = context.make_resources(space.table)
        sums, _ = _core.sum_pairwise_distances(*arguments, 0, n_blocks, False, resources)
        means = to_row_major(sums[:, :k], len(batch)) / sample.sizes
        assigned = np.arange(len(batch)), labels[batch]
        within, means[assigned] = means[assigned], np.inf
        larger = np.maximum(within, between := means.min(axis=1))
        values[batch] = (between - within) / np.where(larger > 0, larger, 1)
    return values
