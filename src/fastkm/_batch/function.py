"""`kmeans_batch`."""

from dataclasses import fields as get_fields
from typing import Any

import numpy as np

from .. import _core
from .._batch_result import FailedFitWarning, KMeansBatch
from .._kmeans import FewDistinctRowsWarning
from .._solvers.in_memory import get_schema_fields
from .._solvers.options import FitOptions
from .._utils.validation import draw_seed
from .._utils.warn import warn_at_caller
from .inputs import BatchInput, as_batch_input
from .solver import check_batch_options, find_errors, fit_batch

_OPTION_NAMES = {field.name for field in get_fields(FitOptions)}
_FAILED_VALUES = {
    "centers": np.nan,
    "sizes": 0,
    "within_ss": np.nan,
    "inertia": np.nan,
    "between_ss": np.nan,
    "n_iter": 0,
    "stop_reason": -1,
}


def kmeans_batch(
    X: Any, n_clusters: int, groups: Any = None, *, sample_weight: Any = None, **options: Any
) -> KMeansBatch:
    """Run many independent k-means fits in parallel.

    Each result is bit-identical to that of `kmeans` on the same rows, with the same options and
    the same integer `random_state`.

    Parameters
    ----------
    X : array of shape (n_fits, n_samples, n_features), list of tables, or one table
        The rows of the fits. A 3-D array can have any strides, and is read in place. The tables of
        a list must have the same columns, and can differ in their numbers of rows. A single table
        requires `groups`. A table is an array, a data frame or a sparse matrix.
    n_clusters : int
        The number of clusters in each fit.
    groups : array-like of shape (n_samples,) or str, optional
        The group of each row of `X`, as any hashable values. Each group is fitted separately. A
        string names a column of the data frame `X`, which is then not used as a feature.
    sample_weight : array-like, optional
        The weight of each row. For a 3-D array, the shape is (n_fits, n_samples), or (n_samples,)
        if all fits have the same weights. For a list of tables, it is a list of arrays.
    **options
        The keyword parameters of `kmeans`, such as `random_state`, `metric` and `n_threads`. They
        apply to every fit. `init` can also be an array of shape (n_fits, n_clusters, n_features).
        `checkpoint` and a callable `init` are not supported.

    Returns
    -------
    batch : KMeansBatch
        A sequence of `KMeansResult`, with the stacked `centers` and `labels` of all fits.

    Raises
    ------
    ValueError
        If an argument is invalid, or if every fit fails.

    Warns
    -----
    FailedFitWarning
        If some fits fail, for example because a group has fewer rows than `n_clusters`. Their
        results are None, and ``batch.errors`` has the causes. The other fits are not affected.

    Examples
    --------
    >>> X = [[[0], [1], [10], [12]], [[5], [7], [20], [21]]]
    >>> batch = kmeans_batch(X, 2, init=[[0], [20]])
    >>> batch.centers[:, :, 0].tolist()
    [[0.5, 11.0], [6.0, 20.5]]
    >>> batch[1].labels.tolist()
    [0, 0, 1, 1]
    """
    for name in options.keys() - _OPTION_NAMES:
        raise TypeError(f"kmeans_batch() got an unexpected keyword argument {name!r}")
    fit_options = FitOptions.from_arguments(options | {"n_clusters": n_clusters})
    batch = as_batch_input(X, groups)
    check_batch_options(batch, fit_options)
    if fit_options.n_clusters > (n_rows := int(np.diff(batch.offsets).max())):
        raise ValueError(
            f"there are more clusters than rows in every fit: the largest has n_samples={n_rows}, "
            f"which should be >= n_clusters={fit_options.n_clusters}"
        )
    weights = None if sample_weight is None else batch.convert_weights(sample_weight)
    seed = draw_seed(fit_options.random_state)
    fields = fit_batch(batch, fit_options, weights, seed)
    errors = find_errors(batch, fit_options, weights, seed, fields)
    _clear_failed_fits(fields, batch, list(errors))
    result = _make_batch(fields, batch, fit_options, errors)
    _report_errors(result)
    _warn_if_empty_clusters(result, fields["stop_reason"])
    return result


def _clear_failed_fits(fields: dict[str, Any], batch: BatchInput, indices: list[int]) -> None:
    """The core completes a fit with a column of missing values, which is an error too."""
    for name in _FAILED_VALUES.keys() & fields.keys():
        fields[name][indices] = _FAILED_VALUES[name]
    for index in indices if "labels" in fields else ():
        fields["labels"][batch.get_rows(index)] = -1


def _make_batch(
    fields: dict[str, Any], batch: BatchInput, options: FitOptions, errors: dict[int, str]
) -> KMeansBatch:
    arrays: dict[str, Any] = {
        name: fields.get(name) for name in _FAILED_VALUES if name != "stop_reason"
    }
    return KMeansBatch(
        **arrays,
        labels=batch.shape_labels(fields["labels"]) if options.compute_labels else None,
        groups=batch.groups,
        errors={batch.groups[index]: message for index, message in errors.items()},
        _stop_codes=fields["stop_reason"],
        _schemas=[(t.result_dtype, get_schema_fields(t, options)) for t in batch.tables],
        _grouping=None if batch.grouped_rows is None else (batch.grouped_rows, batch.offsets),
    )


def _report_errors(result: KMeansBatch) -> None:
    if not result.errors:
        return
    group, message = next(iter(result.errors.items()))
    example = f"The first is {group!r}: {message}"
    if len(result.errors) == len(result):
        raise ValueError(f"every fit failed. {example}")
    warn_at_caller(
        f"{len(result.errors):,} of {len(result):,} fits failed. Their results are None, and the "
        f"attribute errors has the causes. {example}",
        FailedFitWarning,
    )


def _warn_if_empty_clusters(result: KMeansBatch, stop_codes: Any) -> None:
    has_empty = np.zeros(len(result), bool)
    for code in np.unique(stop_codes[stop_codes >= 0]):
        reason = _core.get_stop_reason(code)
        if reason == "too_few_distinct_rows":
            has_empty |= stop_codes == code
        elif reason == "max_iter" and result.sizes is not None:
            has_empty |= (stop_codes == code) & (result.sizes.min(axis=1) == 0)
    if has_empty.any():
        warn_at_caller(
            f"Some clusters are empty in {has_empty.sum():,} of {len(result):,} fits, which have "
            f"fewer distinct rows than n_clusters={result.centers.shape[1]} or reached max_iter. "
            f"The first is {result.groups[int(has_empty.argmax())]!r}",
            FewDistinctRowsWarning,
        )
