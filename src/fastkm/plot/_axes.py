"""Scales, limits and tick labels that suit skewed columns and outliers."""

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import Formatter, LogLocator, MaxNLocator, NullLocator
from numpy.typing import NDArray

from .._data.table import Doubles, Labels
from .._utils.text import format_numbers

_FENCE_IQRS = 3  # Tukey's fence for "far out" values.
_MAX_RANGE_RATIO = 1.5  # The outliers are shown too if they extend the range by less than this.
_MIN_LOG_RATIO = 30  # Of the upper limit to the 5th percentile of the positive values.
_MAX_LOG_MEDIAN = 0.12  # As a fraction of the linear axis.
_MAX_SUBDIVIDED_RATIO = 300  # A shorter logarithmic axis has two ticks in each decade.
_MARGIN = 0.06


class _NumberFormatter(Formatter):
    """Complete numbers, with no offset or common factor, and enough digits to be distinct."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return format_numbers([x], 6)[0]

    def format_ticks(self, values: list[float]) -> list[str]:
        noise = 1e-12 * max(map(abs, values), default=0)  # A tick at 0 can be computed as 1e-17.
        return format_numbers([0 if abs(value) < noise else value for value in values], 6)


def _compute_limits(values: Doubles, labels: Labels) -> tuple[float, float]:
    """Return the range of the values that are within the fences of their cluster."""
    inliers = []
    for cluster in np.unique(labels):
        members = values[labels == cluster]
        low, lower, upper, high = np.quantile(members, [0.02, 0.25, 0.75, 0.98], method="nearest")
        margin = _FENCE_IQRS * (upper - lower)
        low, high = min(low, lower - margin), max(high, upper + margin)
        inliers.append(members[(members >= low) & (members <= high)])
    values = np.concatenate(inliers)
    return float(values.min()), float(values.max())


def configure_axis(
    axis: Axis, values: Doubles, labels: Labels, is_small: NDArray[np.bool_], allow_log: bool
) -> tuple[Doubles, bool]:
    """Set the scale and the limits of an axis from finite `values`.

    The rows of a cluster for which `is_small` holds do not set the limits. Return the range to
    which points must be clipped, and whether the scale is logarithmic.
    """
    ax, name = axis.axes, axis.axis_name  # type: ignore[attr-defined]
    is_regular = ~is_small[labels] | is_small[labels].all()
    low, high = _compute_limits(values[is_regular], labels[is_regular])
    unit = np.quantile(values[values > 0], 0.05) if high > 0 else np.inf
    is_skewed = np.median(values) - low < _MAX_LOG_MEDIAN * (high - low)
    is_log = bool(allow_log and values.min() >= 0 and is_skewed and high > _MIN_LOG_RATIO * unit)
    if is_log:
        threshold = 10 ** np.floor(np.log10(unit) + 0.5)
        options = {"value": "symlog", "linthresh": threshold, "linscale": 0.5}
        getattr(ax, f"set_{name}scale")(**({"value": "log"} if values.min() > 0 else options))
        if values.min() > 0 and high < _MAX_SUBDIVIDED_RATIO * low:
            axis.set_major_locator(LogLocator(subs=(1, 3)))
        axis.set_minor_locator(NullLocator())
    else:
        axis.set_major_locator(MaxNLocator(5, integer=bool((values == values.round()).all())))
    axis.set_major_formatter(_NumberFormatter())

    transform = axis.get_transform()
    scaled = transform.transform(values)
    low, high = _compute_limits(scaled[is_regular], labels[is_regular])
    if high == low or np.ptp(scaled) <= _MAX_RANGE_RATIO * (high - low):
        low, high = scaled.min(), scaled.max()
    margin = _MARGIN * (high - low) or max(0.5, 1e-6 * abs(high))
    limits = np.array([low - margin, high + margin, low - margin / 2, high + margin / 2])
    limits = transform.inverted().transform(limits)
    ax.set(**{f"{name}lim": limits[:2]})
    return limits[2:], is_log
