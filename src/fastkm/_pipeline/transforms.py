"""The choice of a column's transform, and the fit of its parameters to a sample."""

import math

import numpy as np

from .._data.table import Doubles
from .._distribution import select_quantiles, sort_observed
from .._encoding import Transform

TRANSFORMS = ("auto", "none", "log", "yeo-johnson", "rank")

# The most extreme 5% of the rows have 28% of the variance of a normal distribution, 50% of that of
# an exponential one, and 74% of that of a standard log-normal one.
_EXTREME_ROW_FRACTION = 0.05
_MIN_EXTREME_VARIANCE_FRACTION = 2 / 3
_SMALL_SAMPLE_ROWS = 60  # By chance, one of n rows has up to 1 − n / 60 of a normal variance.
_MAX_KURTOSIS_RATIO = 2 / 3  # A transform that does less, as for a rare flag, is not applied.
_LOG_UNIT_QUANTILE = 0.05
_N_RANK_POINTS = 1001
_MAX_POWER_LOGARITHM = 18  # A negative power below exp(−18) would lose half the digits.


def fit_transform(kind: str, sample: Doubles) -> Transform | None:
    """Fit any kind but "auto" to a sample, which may have NaN."""
    ordered = sort_observed(sample)
    if kind == "log":
        return Transform(kind, np.array([0.0, 1.0]))
    if kind == "none" or len(ordered := ordered[np.isfinite(ordered)]) == 0:
        return None
    if kind == "rank":
        values = select_quantiles(ordered, _N_RANK_POINTS)
        ranks = (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / 2
        return Transform(kind, np.array([values, ranks / len(ordered)]))
    return Transform(kind, np.array([_fit_exponent(ordered)]))


def select_transform(sample: Doubles, bounds: Doubles, n_rows: int) -> Transform | None:
    """Return a logarithm if a few rows have most of the variance, and it makes them less extreme.

    `bounds` are the minimum and the maximum of all `n_rows` rows.
    """
    if len(ordered := sort_observed(sample)) == 0:
        return None
    # A sample can miss the most extreme rows, so they are added with a proportional weight.
    if (end_weight := len(sample) / n_rows) < 1:
        ordered = np.concatenate([bounds[:1], ordered, bounds[1:]])
    is_dominated, kurtosis = _measure_tails(ordered, end_weight)
    if not is_dominated:
        return None
    best, max_kurtosis = None, _MAX_KURTOSIS_RATIO * kurtosis
    # Amounts are measured from 0. The median suits two long tails, or a large offset.
    for origin, quantile in [(0.0, _LOG_UNIT_QUANTILE), (ordered[len(ordered) // 2], 0.5)]:
        # The unit comes from the data, so that cents and dollars give the same clusters.
        magnitudes = np.sort(abs(ordered[ordered != origin] - origin))
        unit = max(magnitudes[int(quantile * (len(magnitudes) - 1))], 1e-150)
        transform = Transform("log", np.array([origin, unit]))
        is_dominated, kurtosis = _measure_tails(transform.apply(ordered), end_weight)
        if kurtosis <= max_kurtosis:
            best, max_kurtosis = transform, _MAX_KURTOSIS_RATIO * kurtosis
            if not is_dominated:
                break
    return best


def _measure_tails(ordered: Doubles, end_weight: float) -> tuple[bool, float]:
    """Return whether a few rows have most of the variance, and the kurtosis."""
    if (spread := ordered[-1] - ordered[0]) == 0:
        return False, math.inf
    values = (ordered - ordered[len(ordered) // 2]) / spread
    squares = (values - values.mean()) ** 2
    squares[[0, -1]] *= end_weight
    fractions, n_rows = squares / squares.sum(), len(ordered)
    n_extreme = math.ceil(_EXTREME_ROW_FRACTION * n_rows)
    extreme = np.sort(np.concatenate([fractions[:n_extreme], fractions[-n_extreme:]]))[n_extreme:]
    threshold = max(_MIN_EXTREME_VARIANCE_FRACTION, 1 - n_rows / _SMALL_SAMPLE_ROWS)
    return bool(extreme.sum() > threshold), n_rows * float((fractions**2).sum())


def _fit_exponent(ordered: Doubles) -> float:
    """Maximize the normal likelihood. Yeo and Johnson (2000), section 3."""
    from scipy.optimize import minimize_scalar

    if ordered[0] == ordered[-1]:
        return 1.0
    logarithms = Transform("log", np.array([0.0, 1.0])).apply(ordered)
    mean_logarithm = logarithms.mean()

    def compute_cost(exponent: float) -> float:
        variance = Transform("yeo-johnson", np.array([exponent])).apply(ordered).var()
        return float(np.log(variance) / 2 - (exponent - 1) * mean_logarithm)

    limit = min(_MAX_POWER_LOGARITHM / abs(logarithms).max(), 3.0)
    with np.errstate(all="ignore"):
        result = minimize_scalar(compute_cost, bounds=(-limit, 2 + limit), method="bounded")
    return round(float(result.x), 3)  # The further digits depend on the CPU's logarithm.
