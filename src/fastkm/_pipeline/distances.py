"""--distance, --nearest and --silhouette, with a result for every input row."""

from dataclasses import replace

import numpy as np

from .. import _core
from .._data.labels import encode_labels
from .._data.table import Doubles, Labels, Table
from .._model import Model
from .._pairwise.extension import extend_silhouettes
from .._predict import NearestCenters
from .._report.clustering import Clustering
from .._runtime.context import ExecutionContext
from .._tabular.added_columns import AddedColumns
from .._tabular.labeling import search_chunks
from .._utils.validation import check_distance


def compute_added_columns(
    result: Clustering,
    context: ExecutionContext,
    are_labels_nearest: bool,
    distance: bool,
    nearest: int | None,
    silhouette: bool,
) -> AddedColumns:
    """Return the labels, and the requested distances in the units and the metric of the model."""
    columns = AddedColumns(result.labels, names=result.model.names)
    if silhouette:
        columns = replace(columns, cluster_silhouette=_compute_silhouettes(result, context))
    if nearest:
        distances, indices = _search_table(result, nearest, context)
        columns = replace(columns, nearest_cluster=indices, nearest_distance=distances)
    if not distance:
        return columns
    if not are_labels_nearest:
        return replace(columns, cluster_distance=_compute_assigned_distances(result, context))
    if not nearest:
        distances, _ = _search_table(result, 1, context)
    return replace(columns, cluster_distance=distances[:, 0])


def _search_table(result: Clustering, n_centers: int, context: ExecutionContext) -> NearestCenters:
    model, table = result.model, result.table
    chunks, n_threads = table.iter_chunks(), context.n_threads
    return search_chunks(chunks, table.stream, model.centers, model.distance, n_threads, n_centers)


def _compute_assigned_distances(result: Clustering, context: ExecutionContext) -> Doubles:
    """Measure to the mean of each row's own cluster, which may not be the nearest one."""
    (chunk,) = result.table.iter_chunks()
    is_included, distances = result.labels >= 0, np.full(len(result.labels), np.nan)
    costs = compute_assigned_costs(chunk.rows, result.labels[is_included], result.model, context)
    distances[is_included] = costs if result.model.distance == "cosine" else np.sqrt(costs)
    return distances


def compute_assigned_costs(
    rows: Table, labels: Labels, model: Model, context: ExecutionContext
) -> Doubles:
    """Return each row's squared Euclidean distance, or cosine distance, to its label's center."""
    centers, resources = model.centers.astype(float), context.make_resources(rows)
    metric = check_distance(model.distance)
    costs = _core.compute_assigned_distances(rows.matrix, labels, centers, 1, resources, metric)
    return costs / 2 if model.distance == "cosine" else costs


def _compute_silhouettes(result: Clustering, context: ExecutionContext) -> Doubles:
    """Return NaN for an excluded row, and for all rows if the silhouette is undefined."""
    analysis, values = result.analysis, np.full(len(result.labels), np.nan)
    assert analysis is not None  # --silhouette is rejected for streamed input.
    if (sums := analysis.pair_sums) is not None:
        labels, _ = encode_labels(analysis.labels)
        values[result.labels >= 0] = extend_silhouettes(sums, labels, context)
    return values
