"""Drift: differences between new rows and the fitted ones that are large, and not due to chance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._data.table import Doubles
from .._distribution import Distribution, sort_observed, summarize_levels, summarize_numbers
from .._encoding import OTHER_LEVEL, Category, Levels
from .._model import Model
from .._utils.text import format_list, format_value

_MIN_DIFFERENCE = 0.15  # Between fractions of rows.
_MIN_EFFECT = 0.3  # Cohen's h. A normal mean that moves by 0.38 SD gives it.
_FALSE_ALARM_PROBABILITY = 0.01  # For all the columns together.
_RANGE_MARGIN = 0.5  # As a fraction of the fitted range.
_MIN_UNSEEN_FRACTION = 0.05  # Of values outside the range, or with a new level.
_MAX_LISTED_LEVELS = 3


@dataclass(frozen=True)
class Drift:
    """The comparison of new rows with the fit."""

    columns: dict[str, str]  # For each affected column, what has changed.
    fitted_shares: list[float]  # The fraction of the rows in each cluster.
    shares: list[float]
    have_shares_changed: bool
    names: Sequence[str] | None = None  # Of the clusters.

    @property
    def warnings(self) -> list[str]:
        lines = [f"Drift in {name}: {change}." for name, change in self.columns.items()]
        if self.have_shares_changed:
            cluster = int(np.abs(np.subtract(self.shares, self.fitted_shares)).argmax())
            change = _describe_change(self.shares[cluster], self.fitted_shares[cluster], "the rows")
            subject = repr(self.names[cluster]) if self.names else f"cluster {cluster}"
            lines.append(f"The shares of the clusters have changed: {subject} now has {change}.")
        return lines


def summarize_columns(model: Model, sample: Doubles, levels: Levels) -> tuple[Distribution, ...]:
    return tuple(
        summarize_levels(category.recode(values, levels[name]), len(category.levels))
        if (category := model.categories.get(name))
        else summarize_numbers(values)
        for name, values in zip(model.columns or (), sample.T, strict=True)
    )


def find_drift(model: Model, sample: Doubles, levels: Levels, sizes: Sequence[int]) -> Drift | None:
    """Compare a sample of new rows with the fit. Return None if the model has no statistics."""
    if model.distributions is None or model.sizes is None or model.columns is None:
        return None
    probability, changes = _FALSE_ALARM_PROBABILITY / (len(model.columns) + 1), {}
    for name, values, fitted in zip(model.columns, sample.T, model.distributions, strict=True):
        if category := model.categories.get(name):
            observed = values[~np.isnan(values)]
            change = _compare_levels(observed, levels[name], category, fitted, probability)
        else:
            observed = sort_observed(values)
            change = _compare_numbers(observed, fitted, probability)
        counts = len(values) - len(observed), len(observed)
        if change := change or _compare_missing_counts(counts, fitted, probability):
            changes[name] = change
    fitted_sizes = model.nearest_sizes or model.sizes
    fitted_shares, shares = (_normalize(counts).tolist() for counts in (fitted_sizes, sizes))
    return Drift(
        changes,
        fitted_shares,
        shares,
        _are_different(sizes, fitted_sizes, probability),
        model.names,
    )


def _compare_numbers(ordered: Doubles, fitted: Distribution, probability: float) -> str | None:
    n_new, n_fitted = len(ordered), fitted.n_observed
    if n_new == 0 or n_fitted == 0:
        return None
    low, high = fitted.edges[0], fitted.edges[-1]
    margin = _RANGE_MARGIN * (high - low) + 1e-6 * abs(high)  # The latter covers float32 rounding.
    n_near = ordered.searchsorted(high + margin, "right") - ordered.searchsorted(low - margin)
    if (n_new - n_near) / n_new >= _get_min_unseen_fraction(n_fitted):
        outside = ((ordered < low) | (ordered > high)).mean()
        bounds = f"{format_value(low)} to {format_value(high)}"
        median = _describe_medians(ordered, fitted)
        return f"{outside:.0%} of the values are outside the fitted range ({bounds}), and {median}"
    edges = np.array(fitted.edges)
    below = ordered.searchsorted(edges + 1e-7 * np.minimum(abs(edges), high - low), "right") / n_new
    fitted_below = np.cumsum(fitted.counts) / n_fitted
    # Cohen's h is larger in the tails, where all of a column that is mostly zeros lies.
    effects = 2 * abs(np.arcsin(np.sqrt(below)) - np.arcsin(np.sqrt(fitted_below)))
    if effects.max() <= _MIN_EFFECT:
        return None
    pooled = (n_new * below + n_fitted * fitted_below) / (n_new + n_fitted)
    # The log-likelihood ratio at each edge, with the Chernoff bound for both directions.
    log_ratios = n_new * _compute_divergences(below, pooled)
    log_ratios += n_fitted * _compute_divergences(fitted_below, pooled)
    is_changed = (effects > _MIN_EFFECT) & (log_ratios > math.log(2 * len(edges) / probability))
    if not is_changed.any():
        return None
    index = (abs(below - fitted_below) * is_changed).argmax()
    subject = f"the values are above {format_value(fitted.edges[index])}"
    change = _describe_change(1 - below[index], 1 - fitted_below[index], subject)
    return f"{change}, and {_describe_medians(ordered, fitted)}"


def _describe_medians(ordered: Doubles, fitted: Distribution) -> str:
    median = float(ordered[(len(ordered) - 1) // 2])
    return f"the median is {format_value(median)} ({format_value(fitted.median)} in the fit)"


def _compute_divergences(fractions: Doubles, expected: Doubles) -> Doubles:
    """Return the Kullback-Leibler divergences between Bernoulli distributions."""
    p, q = np.array([fractions, 1 - fractions]), np.array([expected, 1 - expected])
    return np.asarray((p * np.log(np.divide(p, q, np.ones_like(p), where=p * q > 0))).sum(axis=0))


def _compare_levels(
    codes: Doubles,
    levels: Sequence[str],
    category: Category,
    fitted: Distribution,
    probability: float,
) -> str | None:
    indices = category.recode(codes, levels)
    counts = summarize_levels(indices, len(category.levels)).counts
    if sum(counts) == 0 or fitted.n_observed == 0:
        return None
    shares, fitted_shares = _normalize(counts), _normalize(fitted.counts)
    noise = _bound_noise(sum(counts), fitted.n_observed, probability) if category.has_other else 0
    # By the Good-Turing estimate, new levels are as frequent as those seen once. 2 is a margin.
    expected = fitted_shares[-1] + 2 * fitted.counts[:-1].count(1) / fitted.n_observed
    if shares[-1] - expected >= max(_get_min_unseen_fraction(fitted.n_observed), noise):
        frequencies = np.bincount(codes[indices == len(category.levels)].astype(np.intp))
        order = np.argsort(-frequencies, kind="stable")[:_MAX_LISTED_LEVELS]
        examples = format_list([repr(levels[code]) for code in order if frequencies[code]])
        subject = f"the values are new or rare levels, such as {examples}"
        return _describe_change(shares[-1], fitted_shares[-1], subject)
    if not _are_different(counts, fitted.counts, probability):
        return None
    index = abs(shares - fitted_shares).argmax()
    level = (*category.levels, OTHER_LEVEL)[index]
    return _describe_change(shares[index], fitted_shares[index], f"the values are {level!r}")


def _compare_missing_counts(
    new_counts: tuple[int, int], fitted: Distribution, probability: float
) -> str | None:
    """`new_counts` are the numbers of missing and of observed values."""
    counts = new_counts, (fitted.n_missing, fitted.n_observed)
    if not _are_different(*counts, probability):
        return None
    fraction, fitted_fraction = (_normalize(pair)[0] for pair in counts)
    return _describe_change(fraction, fitted_fraction, "the values are missing")


def _are_different(counts: Sequence[int], fitted: Sequence[int], probability: float) -> bool:
    """Test the total variation distance, with the Bretagnolle-Huber-Carol inequality."""
    if sum(counts) == 0 or sum(fitted) == 0:
        return False
    distance = abs(_normalize(counts) - _normalize(fitted)).sum() / 2
    noise = _bound_noise(sum(counts), sum(fitted), probability, len(counts))
    return bool(distance > max(_MIN_DIFFERENCE, noise))


def _bound_noise(n_new: int, n_fitted: int, probability: float, n_bins: int = 1) -> float:
    """Return the difference between fractions that chance exceeds with at most `probability`."""
    logarithm = n_bins * math.log(2) - math.log(probability)
    return math.sqrt(logarithm / 2 * (1 / n_new + 1 / n_fitted))


def _get_min_unseen_fraction(n_fitted: int) -> float:
    """A small fit has not seen the whole range or all levels, so more must be new."""
    return min(max(_MIN_UNSEEN_FRACTION, 10 / n_fitted), 0.5)


def _normalize(counts: Sequence[int]) -> Doubles:
    return np.array(counts, np.float64) / sum(counts)


def _describe_change(fraction: float, fitted_fraction: float, subject: str) -> str:
    return f"{fraction:.0%} of {subject} ({fitted_fraction:.0%} in the fit)"
