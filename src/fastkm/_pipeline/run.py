"""The two steps that `segment` and the command line share: reading, then fitting or predicting."""

from dataclasses import replace
from typing import Any

from .._io.column_selection import ColumnSelection
from .._model import Model, read_model_columns
from .._report.clustering import Clustering
from .._runtime.context import ExecutionContext
from .._solvers.methods import get_method_metric
from .._tabular.input_table import InputTable, ReadOptions
from .._tabular.read import read_input
from .fit import fit_table, predict_table
from .options import NAN_POLICIES, ClusterOptions, RunOptions


def adapt_model(model: Model, options: ClusterOptions) -> Model:
    """Apply the options that override a fitted model."""
    if options.names is not None:
        model = model.rename(options.names)
    if options.missing is None:
        return model
    if model.distance != "euclidean" and model.fill_values is None:
        model = replace(model, fill_values=model.centers.mean(axis=0, dtype=float))
    return replace(model, nan_policy=NAN_POLICIES[options.missing])


def read_source(
    source: Any,
    model: Model | None,
    selection: ColumnSelection,
    reading: ReadOptions,
    options: ClusterOptions,
) -> InputTable:
    """Read the columns of `model`, or else those of `selection`."""
    if model is not None:
        return read_model_columns(model, source, reading)
    return read_input(source, selection, replace(reading, nan_policy=options.nan_policy))


def cluster_table(
    table: InputTable,
    model: Model | None,
    options: ClusterOptions,
    run: RunOptions,
    context: ExecutionContext,
) -> Clustering:
    """Label a table with `model`, or else fit one."""
    metric = model.distance if model else get_method_metric(options.method)
    run = replace(run, metrics=run.metrics or [metric])
    if model is not None:
        return predict_table(table, model, run, context)
    return fit_table(table, options, run, context)
