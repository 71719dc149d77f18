"""The fit of a model's preprocessing: transforms, levels, scaling, weights and fill values."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from .._data.table import DenseTable, Doubles
from .._distribution import summarize_levels
from .._encoding import MAX_LEVELS, Category, Encoding, Transform
from .._model import Model
from .._pairwise.metric_space import check_metric
from .._report.sample import RowSampler
from .._runtime.config import make_resources
from .._runtime.context import ExecutionContext
from .._solvers.linkage import LINKAGES
from .._solvers.methods import get_method_metric
from .._standardize import compute_scaling, compute_streamed_scaling
from .._tabular.chunks import Exclusions, FileRows
from .._tabular.input_table import InputTable
from .._utils.option_names import format_option
from .._utils.text import format_list
from .options import ClusterOptions, RunOptions
from .transforms import fit_transform, select_transform

_RARE_LEVEL_RATIO = 100  # A level is rare if the most frequent one has this many times its rows.


def _should_standardize(table: InputTable, options: ClusterOptions) -> bool:
    if options.standardize is not None:
        return options.standardize
    # Standardizing would change the directions of vectors.
    is_cosine = get_method_metric(options.method) == "cosine"
    return not (table.is_array or table.is_embedding or is_cosine)


def fit_preprocessing(
    table: InputTable,
    options: ClusterOptions,
    run: RunOptions,
    sampler: RowSampler,
    context: ExecutionContext,
) -> tuple[Model, int]:
    """Return a model with no centers, and the number of rows to cluster. This fills `sampler`."""
    is_standardized = _should_standardize(table, options)
    _check_column_options(table, options)
    tables = (chunk.rows for chunk in sampler.observe_chunks(table.iter_chunks()))
    n_rows, mean, scale, bounds = _measure_columns(table, tables, is_standardized, context)
    _check_observed_values(table, n_rows, sampler.exclusions, options)

    if bounds is None and table.stream is None and options.transform not in ("auto", "none"):
        table.rows.check_values()  # A transform could hide an invalid value.
    sample = dict(zip(table.columns, sampler.values.T, strict=True))
    transforms = _fit_transforms(table, options, sample, bounds, n_rows)
    categories = {
        name: _fit_category(name, sample[name], table.levels[name])
        for name in table.columns
        if name in table.levels
    }
    if transforms and is_standardized:
        apply_transforms = Encoding(table.columns, transforms).apply
        transformed = table.map_rows(lambda rows: apply_transforms(rows, {}))
        tables = (chunk.rows for chunk in transformed.iter_chunks())
        _, mean, scale, _ = _measure_columns(table, tables, True, context)

    schema = table.stream.schema if table.stream else table.rows
    metric, encoding = get_method_metric(options.method), None
    if transforms or categories or options.column_weights:
        weights = dict(options.column_weights)
        encoding = Encoding(table.columns, transforms, categories, weights, is_standardized)
        mean, scale = _scale_features(encoding, mean, scale, sample, table)
    is_scaled = is_standardized or categories or options.column_weights
    centers = np.empty((0, len(mean)), schema.result_dtype)
    model = Model(centers, table.columns, method=options.method, distance=metric, encoding=encoding)
    if is_scaled:
        model = replace(model, mean=mean, scale=scale)
    if options.nan_policy == "omit" and not _can_omit_values(options, run):
        model = replace(model, fill_values=_compute_fill_values(model, sampler.values, table))
    return replace(model, nan_policy=options.nan_policy), n_rows


def _can_omit_values(options: ClusterOptions, run: RunOptions) -> bool:
    """Whether the method and the metrics can measure distances over the observed columns."""
    if options.has_size_limits:
        return False
    metrics = {check_metric(metric, run.p) for metric in run.metrics}
    return options.method in ("kmeans", *LINKAGES) and metrics <= {
        "euclidean",
        "sqeuclidean",
        "manhattan",
    }


def _compute_fill_values(model: Model, sample: Doubles, table: InputTable) -> Doubles:
    """Return the mean of each feature in a sample, in the units of the centers."""
    rows = DenseTable([sample], columns=table.columns, nan_policy="omit")
    values = model.encode_rows(rows, table.levels).take(slice(None))
    return np.asarray(np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1))


def describe_incomplete_table(table: InputTable, exclusions: Exclusions) -> str:
    problems = ["is all zeros, which has no cosine distance"] if exclusions.n_zero_rows else []
    if counts := exclusions.format_missing_counts(table.columns):
        problems.insert(0, f"has a missing value ({counts})")
    return f"{table.name}: every row {' or '.join(problems)}"


def _check_column_options(table: InputTable, options: ClusterOptions) -> None:
    transforms = options.transform if isinstance(options.transform, Mapping) else {}
    for option, names in ("transform", transforms), ("column_weights", options.column_weights):
        if unknown := [name for name in names if name not in table.columns]:
            choices = format_list([repr(name) for name in table.columns])
            raise ValueError(
                f"{format_option(option)} names {unknown[0]!r}, "
                f"but the clustered columns are {choices}"
            )
    if invalid := [name for name in transforms if name in table.levels]:
        raise ValueError(f"{format_option('transform')} names {invalid[0]!r}, which is a category")


def _measure_columns(
    table: InputTable, tables: Iterable[FileRows], is_required: bool, context: ExecutionContext
) -> tuple[int, Doubles, Doubles, Doubles | None]:
    """Return the row count, and the means, scales and bounds, which are neutral unless required."""
    n_columns = len(table.columns)
    if table.stream is not None:
        n_rows, mean, scale, bounds = compute_streamed_scaling(tables, n_columns, context.n_threads)
        if is_required:
            return n_rows, mean, scale, bounds
    else:
        (rows,) = tables
        if (n_rows := rows.n_rows) > 0 and is_required:
            return n_rows, *compute_scaling(rows, make_resources(rows.nbytes, context.n_threads))
    return n_rows, np.zeros(n_columns), np.ones(n_columns), None


def _check_observed_values(
    table: InputTable, n_rows: int, exclusions: Exclusions, options: ClusterOptions
) -> None:
    advice = f"use {format_option('exclude')}"
    if n_rows == 0:
        if exclusions.n_zero_rows == exclusions.n_incomplete_rows:
            advice = "check the selected columns"
        elif options.missing == "drop":
            advice += f" or {format_option('missing', 'keep')}"
        raise ValueError(f"{describe_incomplete_table(table, exclusions)}: {advice}")
    for index in np.flatnonzero(np.equal(exclusions.partial_counts, n_rows)):
        raise ValueError(f"{table.name}: column {table.columns[index]!r} is empty: {advice}")


def _fit_transforms(
    table: InputTable,
    options: ClusterOptions,
    sample: Mapping[str, Doubles],
    bounds: Doubles | None,
    n_rows: int,
) -> dict[str, Transform]:
    """`bounds` is None unless the columns are standardized. Otherwise "auto" keeps their units."""
    transforms, requested = {}, options.transform
    for index, name in enumerate(table.columns):
        kind = requested if isinstance(requested, str) else requested.get(name, "auto")
        if name in table.levels:
            continue
        if kind != "auto":
            transform = fit_transform(kind, sample[name])
        elif bounds is not None:
            transform = select_transform(sample[name], bounds[:, index], n_rows)
        else:
            continue
        if transform is not None:
            transforms[name] = transform
    return transforms


def _fit_category(name: str, codes: Doubles, levels: Sequence[str]) -> Category:
    counts = np.bincount(codes[~np.isnan(codes)].astype(np.intp))
    ranked = sorted((-n, level) for n, level in zip(counts.tolist(), levels, strict=False) if n)
    max_count = counts.max(initial=0)
    if len(ranked) > MAX_LEVELS and max_count == 1:
        raise ValueError(f"no value of column {name!r} repeats, so it is not a category")
    frequent = [level for count, level in ranked if -count * _RARE_LEVEL_RATIO > max_count]
    if len(ranked) == len(frequent) + 1:  # There is nothing to merge this rare level with.
        frequent.append(ranked[-1][1])
    kept = tuple(sorted(frequent[:MAX_LEVELS]))
    return Category(kept, has_other=len(kept) < len(ranked) or not kept)


def _scale_features(
    encoding: Encoding,
    mean: Doubles,
    scale: Doubles,
    sample: Mapping[str, Doubles],
    table: InputTable,
) -> tuple[Doubles, Doubles]:
    """Expand the columns' means and scales to the features, and apply the weights."""
    numeric_variance = 1.0
    if encoding.categories and not encoding.is_standardized:
        numeric_variance = _compute_mean_variance(encoding, sample) or 1.0
    mean, scale = mean.copy(), scale.copy()
    for index, name in enumerate(encoding.columns):
        if category := encoding.categories.get(name):
            indices = category.recode(sample[name], table.levels[name])
            counts = summarize_levels(indices, len(category.levels)).counts
            # The sum of the indicators' variances. A common scale does not amplify rare levels.
            n_rows = sum(counts)
            variance = sum(n * (n_rows - n) for n in counts) / max(n_rows * (n_rows - 1), 1)
            mean[index], scale[index] = 0, math.sqrt(variance / numeric_variance) or 1
        scale[index] /= math.sqrt(encoding.weights.get(name, 1))
    repeats = [features.stop - features.start for features in encoding.slices.values()]
    return np.repeat(mean, repeats), np.repeat(scale, repeats)


def _compute_mean_variance(encoding: Encoding, sample: Mapping[str, Doubles]) -> float:
    variances = []
    for name, values in sample.items():
        if name not in encoding.categories and len(values := values[np.isfinite(values)]) > 1:
            transform = encoding.transforms.get(name)
            variances.append((transform.apply(values) if transform else values).var(ddof=1))
    return float(np.mean(variances)) if variances else 0.0
