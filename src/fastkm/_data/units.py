"""Detection of standardized rows that do not carry their scaling. See docs/standardizing.md."""

import numpy as np
from numpy.typing import NDArray

from .scaling import Scaling
from .table import Floats, Table

_SAMPLE_ROWS = 256
_BOUNDS_MARGIN = 0.1  # In standard deviations, of whichever units have the smaller one.
_FAR_MARGIN = 10  # In standard deviations, of whichever units have the larger one.
_MIN_OUTSIDE_FRACTION = 0.25
_MIN_OUTSIDE_FRACTION_IF_CENTERED = 0.05
_MAX_CENTERED_MEAN = 0.2
_MIN_ROWS_FOR_MOMENTS = 10
_MOMENT_TOLERANCE = 2  # The largest factor from a standard deviation of 1, and the largest mean.
_MIN_COST_RATIO = 2


def check_original_units(table: Table, scaling: Scaling, centers: Floats) -> None:
    """Raise a ValueError if the rows fit the standardized units but not the original ones."""
    if scaling.bounds is None:
        return
    values = table.take(slice(None, None, table.n_rows // _SAMPLE_ROWS + 1))
    values = values[~np.isnan(values).any(axis=1)]
    if len(values) and _appear_standardized(
        values, scaling, scaling.bounds, np.asarray(centers, np.float64)
    ):
        raise ValueError(
            f"{table.name} appears to be standardized, but the model was fitted on "
            "scaled = standardize(...) and takes rows in their original units. "
            "If X is standardized, call predict(scaled.inverse_transform(X)); "
            "if it is in the original units, call predict(scaled.transform(X))"
        )


def _appear_standardized(values: Floats, scaling: Scaling, bounds: Floats, centers: Floats) -> bool:
    mean, scale = scaling.mean, scaling.scale
    margin = _BOUNDS_MARGIN * np.minimum(scale, 1)
    is_outside = _find_outside_values(values, bounds, margin)
    is_far = _find_outside_values(values, bounds, _FAR_MARGIN * np.maximum(scale, 1))
    original_misfit = is_outside.mean()
    standardized_misfit = _find_outside_values(values, (bounds - mean) / scale, margin).mean()
    has_moments = _has_standardized_moments(values)
    is_centered = has_moments and np.abs(values.mean(axis=0)).max() <= _MAX_CENTERED_MEAN
    min_fraction = _MIN_OUTSIDE_FRACTION_IF_CENTERED if is_centered else _MIN_OUTSIDE_FRACTION
    is_misfit = original_misfit >= max(min_fraction, 2 * standardized_misfit)
    if is_misfit and not _are_original_units_likelier(values, scaling):
        return True
    if is_far.any(axis=1).all() and standardized_misfit < is_far.mean() / 2:
        return True
    # The bounds of columns that are centered near 0 contain both units, so compare the moments.
    if not has_moments:
        return False
    if is_outside.mean(axis=0).max() > 0.5 >= standardized_misfit:
        return True
    original_cost = _sum_nearest_costs(values, centers * scale + mean)
    return original_cost > _MIN_COST_RATIO * _sum_nearest_costs(values, centers)


def _find_outside_values(values: Floats, bounds: Floats, margin: Floats) -> NDArray[np.bool_]:
    return np.asarray((values < bounds[0] - margin) | (values > bounds[1] + margin))


def _are_original_units_likelier(values: Floats, scaling: Scaling) -> bool:
    """Compare the negative log-likelihoods of both units, under independent normal columns."""
    mean, scale = scaling.mean, scaling.scale
    with np.errstate(over="ignore"):
        original_costs = ((values - mean) / scale) ** 2 / 2 + np.log(scale)
        return bool(original_costs.sum() < (values**2 / 2).sum())


def _has_standardized_moments(values: Floats) -> bool:
    return bool(
        len(values) >= _MIN_ROWS_FOR_MOMENTS
        and values.min() < 0
        and np.abs(values.mean(axis=0)).max() <= _MOMENT_TOLERANCE
        and 1 / _MOMENT_TOLERANCE <= np.sqrt(values.var(axis=0).mean()) <= _MOMENT_TOLERANCE
    )


def _sum_nearest_costs(values: Floats, centers: Floats) -> float:
    partial_costs = (centers**2).sum(axis=1) - 2 * values @ centers.T
    return float(partial_costs.min(axis=1).sum() + (values**2).sum())
