"""The pipeline: preprocess, fit and label the chunks of a table, in memory or streamed."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .. import _core
from .._data.table import DenseTable, Floats, Labels, make_schema
from .._io.adapter import with_nan_policy
from .._io.stream import Stream
from .._model import Model, encode_file_rows, preprocess_input
from .._predict import compute_labels_and_inertia, predict_labels
from .._report.analysis import Analysis
from .._report.cluster_order import order_by_size
from .._report.clustering import Clustering, renumber_clusters
from .._report.drift import find_drift
from .._report.sample import RowSampler
from .._runtime.context import ExecutionContext
from .._solvers.methods import get_method_metric
from .._solvers.registry import SOLVERS
from .._tabular.chunks import Chunk, Exclusions, FileRows
from .._tabular.input_table import InputTable
from .._utils.option_names import format_option, select_text
from .._utils.text import format_list
from .distances import compute_assigned_costs
from .options import ClusterOptions, RunOptions
from .preprocessing import describe_incomplete_table, fit_preprocessing
from .size_limits import record_size_limits
from .solve import solve_directly, solve_in_memory


def fit_table(
    table: InputTable, options: ClusterOptions, run: RunOptions, context: ExecutionContext
) -> Clustering:
    """Cluster a table. `options.method` must be canonical, and `run.metrics` must not be empty."""
    if get_method_metric(options.method) == "cosine" and not options.standardize:
        table = table.exclude_zero_rows()
    sampler = RowSampler(table.n_input_rows, len(table.columns))
    model, n_rows = fit_preprocessing(table, options, run, sampler, context)
    if isinstance(k := options.k, int) and k > n_rows:
        raise ValueError(
            f"{table.name}: there are more clusters than rows: {format_option('k')} must be at "
            f"most {n_rows:,}, the number of rows to cluster, got {k:,}"
        )
    _check_feature_count(table, model, options.method)
    encode_rows = partial(encode_file_rows, model, table.levels, context.n_threads)
    scaled = table.map_rows(encode_rows)
    if table.stream is None:
        partition = solve_in_memory(scaled.rows, options, run, context)
    else:
        stream = _make_solver_stream(
            table.stream, scaled, encode_rows, model, n_rows, sampler.exclusions
        )
        partition = solve_directly(stream, table.name, options, run, context)

    fit, fit_notes = partition.fit, []
    centers = fit.centers if fit else _compute_means(scaled.rows, partition.labels, context)
    if fit and not fit.converged:
        fit_notes.append(f"The fit was still improving slightly after {fit.n_iter} iterations.")

    model = replace(
        model, centers=centers, decimal_separators=dict(table.decimal_separators) or None
    )
    if options.names is not None:  # They apply to the final order, which is by size.
        model = model.rename(options.names)
    order = order_by_size(partition.labels, len(centers))
    label_rows = partial(_label_rows, scaled, run.metrics[0], context)
    if has_nearest_labels(options.method) and not options.has_size_limits:
        result = renumber_clusters(model, order, label_rows)
    else:
        labels = np.argsort(order).astype(np.int32)[partition.labels]
        result = label_rows(replace(model, centers=centers[order]), labels)
    result = replace(result, fit_notes=fit_notes, sample=sampler)
    if options.has_size_limits:
        predicted = label_rows(result.model, computes_inertia=False)
        result = record_size_limits(result, predicted, options)
    vote, comparison = partition.vote, partition.comparison
    return _add_analysis(result, table, run.p, context, vote=vote, comparison=comparison)


def predict_table(
    table: InputTable, model: Model, run: RunOptions, context: ExecutionContext
) -> Clustering:
    """Label and analyze the result of `read_model_columns`. `run.metrics` must not be empty."""
    result = label_table(table, model, run.metrics[0], context, computes_inertia=True)
    return _add_analysis(result, table, run.p, context)


def label_table(
    table: InputTable, model: Model, metric: str, context: ExecutionContext, computes_inertia: bool
) -> Clustering:
    """Label the result of `read_model_columns`, and compare its rows with the fitted ones."""
    sampler, observed = RowSampler(table.n_input_rows, len(table.columns)), table
    if model.distributions is not None:
        observed = replace(table, iter_chunks=lambda: sampler.observe_chunks(table.iter_chunks()))
    scaled = preprocess_input(model, observed, context.n_threads)
    result = _label_rows(scaled, metric, context, model, computes_inertia=computes_inertia)
    if result.n_rows == 0:
        raise ValueError(describe_incomplete_table(table, result.exclusions))
    return replace(result, drift=find_drift(model, sampler.values, table.levels, result.sizes))


def check_model_labels(result: Clustering, context: ExecutionContext) -> None:
    """Raise a ValueError unless the model of a fit assigns each fitted row its fitted label."""
    method = result.model.method
    if has_nearest_labels(method):
        return
    predicted = _label_rows(
        result.table, result.metric, context, result.model, computes_inertia=False
    )
    if n_changed := np.count_nonzero(predicted.labels != result.labels):
        advice = select_text(
            command_line="Keep the labels instead (--out), or use method kmeans",
            python="Keep `labels` instead, or use method='kmeans'",
        )
        raise ValueError(
            f"a model cannot store these clusters of method {method}: predict assigns a row to "
            f"the nearest cluster mean, which would change {n_changed:,} of {result.n_rows:,} "
            f"labels. {advice} for a model"
        )


def has_nearest_labels(method: str) -> bool:
    return method in SOLVERS and SOLVERS[method].labels_are_nearest


def _check_feature_count(table: InputTable, model: Model, method: str) -> None:
    if method != "optimal" or model.centers.shape[1] == 1:
        return
    got = f"the category {table.columns[0]}"
    if len(table.columns) > 1:
        got = f"{len(table.columns):,} columns ({format_list(table.columns)})"
    raise ValueError(
        f"{table.name}: {format_option('method', method)} clusters one numeric column, got {got}: "
        f"select one with {format_option('columns')}, or use {format_option('method', 'kmeans')}"
    )


def _make_solver_stream(
    stream: Stream,
    scaled: InputTable,
    encode_rows: Callable[[Any], FileRows],
    model: Model,
    n_rows: int,
    exclusions: Exclusions,
) -> Stream:
    def iter_rows() -> Iterator[DenseTable]:
        if n_rows == stream.n_rows and not exclusions.n_partial_rows:  # Skip the search for NaN.
            return map(encode_rows, stream.iter_chunks())
        return (chunk.rows for chunk in scaled.iter_chunks() if chunk.rows.n_rows > 0)

    schema = stream.schema
    if model.encoding is not None:
        schema = make_schema(model.centers.shape[1], model.features, model.centers.dtype)
    included = replace(stream, n_rows=n_rows, iter_chunks=iter_rows, schema=schema)
    has_nan = exclusions.n_partial_rows > 0 and model.fill_values is None
    return with_nan_policy(included, "omit" if has_nan else "raise")


def _compute_means(rows: FileRows, labels: Labels, context: ExecutionContext) -> Floats:
    resources = context.make_resources(rows)
    means, _ = _core.compute_cluster_means(rows.matrix, labels, int(labels.max()) + 1, resources)
    return means.astype(rows.result_dtype)


def _label_rows(
    scaled: InputTable,
    metric: str,
    context: ExecutionContext,
    model: Model,
    fitted_labels: Labels | None = None,
    computes_inertia: bool = True,
) -> Clustering:
    """Assign each row to its nearest center, or use the `fitted_labels` of a table in memory.

    Without `computes_inertia`, the result's inertia is NaN.
    """
    inertias, exclusions = [], []

    def assign_rows(rows: FileRows) -> tuple[Labels, float]:
        if rows.n_rows == 0:
            return np.empty(0, np.int32), 0.0
        if fitted_labels is not None:
            return fitted_labels, compute_assigned_costs(rows, fitted_labels, model, context).sum()
        arguments = rows, model.centers, context.n_threads, model.distance
        if computes_inertia:
            return compute_labels_and_inertia(*arguments)
        return predict_labels(*arguments), math.nan

    def label_chunk(chunk: Chunk) -> Labels:
        labels, inertia = assign_rows(chunk.rows)
        inertias.append(inertia)
        exclusions.append(chunk.exclusions)
        return chunk.expand_labels(labels)

    parts = map(label_chunk, scaled.iter_chunks())
    labels = scaled.stream.concatenate_labels(parts) if scaled.stream else next(parts)
    inertia = math.fsum(inertias)
    return Clustering(scaled, model, metric, labels, inertia, sum(exclusions, Exclusions()))


def _add_analysis(
    result: Clustering, table: InputTable, p: float, context: ExecutionContext, **selection: Any
) -> Clustering:
    if table.stream is not None:
        return result
    rows, labels = (table.rows, result.table.rows), result.labels[result.labels >= 0]
    analysis = Analysis(*rows, labels, result.model, result.metric, p, context, table, **selection)
    return replace(result, analysis=analysis)
