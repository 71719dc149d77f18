"""For each cluster, a conjunction of a few conditions that selects its rows.

The search is greedy and maximizes the F1 score. A level of a category is an indicator column, so
every condition is a threshold. A missing value satisfies no condition.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.table import Doubles
from .._encoding import OTHER_LEVEL
from .._utils.text import format_number, format_value
from .sample import RowSample, select_evenly

Mask = NDArray[np.bool_]
Condition = tuple[Any, str, Any]  # A column, an operator and a value.

_MAX_SEARCH_ROWS = 4_000
_MAX_INDICATORS = 60
_MAX_CANDIDATE_FEATURES = 12  # Those that score best alone can be added to a rule.
_MAX_STARTS = 3
_MAX_CONDITIONS = 4
_MAX_FEATURES = 3
_MIN_GAIN = 0.02  # In F1 score, for each condition after the first.
_MAX_ROUNDING_LOSS = 0.004


@dataclass(frozen=True)
class _Split:
    feature: int
    is_above: bool
    threshold: float

    def test(self, features: Doubles) -> Mask:
        values: Doubles = features[self.feature]
        return values >= self.threshold if self.is_above else values < self.threshold


class _Search:
    """Weighted rows, with each feature's sort order."""

    def __init__(self, features: Doubles, weights: Doubles) -> None:
        self.features, self.weights = features, weights
        self.order = np.argsort(features, axis=1)
        self.sorted_values = np.take_along_axis(features, self.order, axis=1)
        self.is_observed = ~np.isnan(self.sorted_values)
        self.is_boundary = self.sorted_values[:, 1:] > self.sorted_values[:, :-1]

    def find_rule(self, is_member: Mask) -> list[_Split]:
        """Grow a rule from each of the best single features, and return the best."""
        _, scores = self._find_split([], is_member, np.arange(len(self.features)))
        ranked = np.argsort(-scores, kind="stable")
        best: list[_Split] = []
        best_score = -math.inf
        for start in ranked[:_MAX_STARTS, np.newaxis]:
            if best_score < 1 - _MIN_GAIN:
                splits, score = self._grow_rule(is_member, start, ranked)
                if splits and score >= best_score + _MIN_GAIN:
                    best, best_score = splits, score
        return self._simplify(best, is_member)

    def _grow_rule(
        self, is_member: Mask, start: NDArray[np.intp], features: NDArray[np.intp]
    ) -> tuple[list[_Split], float]:
        splits: list[_Split] = []
        candidates, score = start, -math.inf
        while len(splits) < _MAX_CONDITIONS and score < 1 - _MIN_GAIN:
            split, scores = self._find_split(splits, is_member, candidates)
            if split is None or scores.max() < score + _MIN_GAIN:
                break
            splits.append(split)
            # An earlier threshold can be looser now that the new condition excludes rows too.
            for index in range(len(splits) - 1):
                others = splits[:index] + splits[index + 1 :]
                refitted, _ = self._find_split(others, is_member, np.array([splits[index].feature]))
                splits[index] = refitted or splits[index]
            score = self._compute_score(splits, is_member)
            used = np.unique([split.feature for split in splits])
            is_full = len(used) == _MAX_FEATURES
            candidates = used if is_full else features[:_MAX_CANDIDATE_FEATURES]
        return splits, score

    def _find_split(
        self, splits: Sequence[_Split], is_member: Mask, candidates: NDArray[np.intp]
    ) -> tuple[_Split | None, Doubles]:
        """Return the best condition to add to `splits`, and each candidate's best score."""
        weights = self.weights * _select_rows(splits, self.features)
        order, is_observed = self.order[candidates], self.is_observed[candidates]
        selected = (weights[order] * is_observed).cumsum(axis=1)
        members = ((weights * is_member)[order] * is_observed).cumsum(axis=1)
        size = self.weights[is_member].sum()
        below = members / (size + selected)
        above = (members[:, -1:] - members) / (size + selected[:, -1:] - selected)
        scores = 2 * np.maximum(below, above)[:, :-1] * self.is_boundary[candidates]
        best_scores = scores.max(axis=1)
        if best_scores.max() <= 0:
            return None, best_scores
        row = int(best_scores.argmax())
        # Rows that `splits` exclude give a run of equal scores, and the threshold is in its middle.
        first = int(scores[row].argmax())
        last = int(selected[row].searchsorted(selected[row, first], "right"))
        values = self.sorted_values[candidates[row]]
        low, high = values[first], values[min(last, is_observed[row].sum() - 1)]
        threshold = max(low / 2 + high / 2, np.nextafter(low, high))
        is_above = bool(above[row, first] > below[row, first])
        return _Split(int(candidates[row]), is_above, float(threshold)), best_scores

    def _compute_score(self, splits: Sequence[_Split], is_member: Mask) -> float:
        is_selected, weights = _select_rows(splits, self.features), self.weights
        size_sum = weights[is_selected].sum() + weights[is_member].sum()
        return float(2 * weights[is_selected & is_member].sum() / size_sum)

    def _simplify(self, splits: list[_Split], is_member: Mask) -> list[_Split]:
        """Drop each condition, or round its threshold, as far as the score allows."""
        for split in list(splits):
            min_score = self._compute_score(splits, is_member) * (1 - _MAX_ROUNDING_LOSS)
            index = splits.index(split)
            rounded = ([replace(split, threshold=t)] for t in _iter_roundings(split.threshold))
            replacements: Iterator[list[_Split]] = chain([[]] * (len(splits) > 1), rounded)
            trials = ([*splits[:index], *new, *splits[index + 1 :]] for new in replacements)
            splits = next(t for t in trials if self._compute_score(t, is_member) >= min_score)
        return splits


def _iter_roundings(value: float) -> Iterator[float]:
    """Yield the round numbers beside `value`, with more and more digits, and then `value`."""
    exponent = math.floor(math.log10(abs(value) or 1))
    for n_decimals in range(-exponent, min(15 - exponent, 300)):
        nearest = round(value, n_decimals)
        yield nearest
        yield round(nearest + math.copysign(10.0**-n_decimals, value - nearest), n_decimals)
    yield value


def _select_rows(splits: Sequence[_Split], features: Doubles) -> Mask:
    is_selected = np.ones(features.shape[1], bool)
    for split in splits:
        is_selected &= split.test(features)
    return is_selected


def _select_levels(sample: RowSample) -> list[tuple[int, int]]:
    """Return the (category, code) pairs that are most concentrated in one cluster."""
    k, scores = int(sample.labels[-1]) + 1, {}
    sizes = np.bincount(sample.labels, sample.weights)
    for index, category in enumerate(sample.categories):
        cells = (category.codes + 1) * k + sample.labels
        counts = np.bincount(cells, sample.weights, (len(category.levels) + 1) * k).reshape(-1, k)
        for code, (level, row) in enumerate(zip(category.levels, counts[1:], strict=True)):
            if level != OTHER_LEVEL:
                scores[index, code] = (row / (row.sum() + sizes)).max()
    return sorted(sorted(scores, key=lambda pair: -scores[pair])[:_MAX_INDICATORS])


def find_rules(
    sample: RowSample, is_binary: Mask
) -> Iterator[tuple[tuple[Condition, ...], float, float]]:
    """Yield the conditions, the precision and the coverage of each cluster's rule."""
    levels, n_numeric = _select_levels(sample), len(sample.names)
    features = np.empty((n_numeric + len(levels), len(sample.rows)))
    features[:n_numeric] = sample.values
    for indicator, (index, code) in zip(features[n_numeric:], levels, strict=True):
        codes = sample.categories[index].codes
        indicator[:] = np.where(codes < 0, np.nan, codes == code)

    def to_condition(split: _Split) -> Condition:
        if split.feature >= n_numeric:
            index, code = levels[split.feature - n_numeric]
            category = sample.categories[index]
            if len(category.levels) == 2 and not split.is_above:
                return category.name, "==", category.levels[1 - code]
            return category.name, "==" if split.is_above else "!=", category.levels[code]
        if is_binary[split.feature] and 0 < split.threshold <= 1:
            return sample.names[split.feature], "==", int(split.is_above)
        threshold = split.threshold
        if not (features[split.feature] % 1 > 0).any():  # A count is "at least 1", not 0.5.
            threshold = float(math.ceil(threshold))
        return sample.names[split.feature], ">=" if split.is_above else "<", threshold

    sizes = np.bincount(sample.labels)
    rows, weights = select_evenly(sizes, _MAX_SEARCH_ROWS)
    search = _Search(features[:, rows], weights * sample.weights[rows])
    can_split = len(sizes) > 1 and len(features) > 0
    for cluster in range(len(sizes)):
        is_member = sample.labels == cluster
        splits = search.find_rule(is_member[rows]) if can_split else []
        selected = sample.weights * _select_rows(splits, features)
        n_correct, size = selected[is_member].sum(), sample.weights[is_member].sum()
        precision = min(n_correct / selected.sum(), 1) if n_correct else 0
        yield tuple(map(to_condition, splits)), float(precision), float(n_correct / size)


def format_conditions(conditions: Sequence[Condition]) -> str:
    """Format a conjunction as "age from 30 to under 50 and region is North"."""
    by_column: dict[Any, dict[str, list[str]]] = {}
    for column, operator, value in conditions:
        text = format_number(value, 15) if operator in (">=", "<") else format_value(value)
        by_column.setdefault(column, {}).setdefault(operator, []).append(text)
    words = {">=": "at least", "<": "under", "==": "is", "!=": "is not"}
    phrases = []
    for column, values in by_column.items():
        tests = [f"{words[operator]} {' or '.join(texts)}" for operator, texts in values.items()]
        if values.keys() == {">=", "<"}:
            tests = [f"from {values['>='][0]} to under {values['<'][0]}"]
        phrases += [f"{format_value(column)} {test}" for test in tests]
    return " and ".join(phrases) or "any row"
