"""What a saved model keeps of the fitted rows: the clusters' descriptions, and drift statistics."""

from dataclasses import replace

from .._data.table import DenseTable
from .._model import Model
from .._profile import profile
from .._report.clustering import Clustering
from .._report.drift import summarize_columns
from .._report.frames import decode_levels

_MAX_DESCRIBED_CLUSTERS = 100


def summarize_fit(result: Clustering) -> Model:
    """Return the model of a fit, with what `predict` needs to describe and compare new rows."""
    model, sample, levels = result.model, result.sample, result.table.levels
    if sample is None or len(sample.values) == 0:
        return model
    distributions = summarize_columns(model, sample.values, levels)
    model = replace(model, sizes=tuple(result.sizes), distributions=distributions)
    if len(model.centers) > _MAX_DESCRIBED_CLUSTERS:
        return model
    if result.analysis is not None:
        described = result.analysis.summary
    else:
        rows = DenseTable([sample.values], columns=model.columns)
        described = profile(decode_levels(rows, levels), result.labels[sample.input_rows])
    by_cluster = dict(zip(described.clusters.tolist(), described.descriptions, strict=True))
    descriptions = (
        by_cluster.get(cluster, "very few rows") for cluster in range(len(result.sizes))
    )
    return replace(model, descriptions=tuple(descriptions))
