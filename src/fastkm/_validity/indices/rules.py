"""The rules by which an index selects a k from its values. Ties go to the smallest k.

A rule returns the selected k, or raises UndefinedError with the reason why it selects none.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .partitions import UndefinedError


class IndexValues(NamedTuple):
    """One index at each candidate k. A k without a value, or a critical value, has a reason."""

    candidates: Sequence[int]
    values: dict[int, float]
    undefined_reasons: dict[int, str]
    critical_values: dict[int, float]
    undefined_critical_reasons: dict[int, str]


Rule = Callable[[IndexValues], int]


def _select_highest_score(index: IndexValues, scores: dict[int, float], window_size: int) -> int:
    """Return the k with the highest score. A score depends on `window_size` consecutive values."""
    if len(index.values) > 1 and len(set(index.values.values())) == 1:
        raise UndefinedError("the score is the same at every k")
    if scores:
        return max(scores, key=scores.__getitem__)
    if index.undefined_reasons:
        raise UndefinedError(next(iter(index.undefined_reasons.values())))
    raise UndefinedError(
        "the score is not finite at any k"
        if window_size == 1
        else f"a vote needs finite scores at {window_size} consecutive values of k"
    )


def _compute_first_differences(index: IndexValues) -> dict[int, float]:
    """Return f(k) − f(k − 1) for each k at which both are finite."""
    finite = {k: value for k, value in index.values.items() if math.isfinite(value)}
    return {k: value - finite[k - 1] for k, value in finite.items() if k - 1 in finite}


def select_max(index: IndexValues) -> int:
    return _select_highest_score(index, index.values, 1)


def select_dunn(index: IndexValues) -> int:
    """Select the maximum. The index is 0 if the smallest between-cluster distance is 0."""
    if len(index.values) > 1 and not any(index.values.values()):
        raise UndefinedError(
            "the score is 0 at every k, because two rows in different clusters are at distance 0. "
            "This happens with missing values, as only the columns that both have are compared"
        )
    return select_max(index)


def select_min(index: IndexValues) -> int:
    return _select_highest_score(index, {k: -value for k, value in index.values.items()}, 1)


def select_max_difference(index: IndexValues) -> int:
    """Select the k with the largest absolute first difference."""
    scores = {k: abs(difference) for k, difference in _compute_first_differences(index).items()}
    return _select_highest_score(index, scores, 2)


def select_max_second_difference(index: IndexValues, sign: int = 1) -> int:
    """Select the k with the largest ``sign * (f(k + 1) − 2 f(k) + f(k − 1))``."""
    first = _compute_first_differences(index)
    scores = {k: sign * (first[k + 1] - first[k]) for k in first if k + 1 in first}
    return _select_highest_score(index, scores, 3)


def select_min_second_difference(index: IndexValues) -> int:
    return select_max_second_difference(index, sign=-1)


def make_test_rule(accepts: Callable[[float, float], bool], skip_undefined: bool = False) -> Rule:
    """Return a rule that selects the first k at which ``accepts(value, critical_value)``."""

    def select_first_accepted(index: IndexValues) -> int:
        for k in index.candidates:
            if k in index.undefined_reasons:
                if skip_undefined:
                    continue
                raise UndefinedError(f"{index.undefined_reasons[k]} at k={k}")
            if k in index.undefined_critical_reasons and not skip_undefined:
                raise UndefinedError(index.undefined_critical_reasons[k])
            if accepts(index.values[k], index.critical_values.get(k, math.nan)):
                return k
        raise UndefinedError("no k that was tried passes the test")

    return select_first_accepted


def select_frey(index: IndexValues, skip_undefined: bool = False) -> int:
    """Select the k that precedes the first value below 1."""
    k = make_test_rule(lambda value, _: value < 1, skip_undefined)(index) - 1
    if k not in index.candidates:
        raise UndefinedError(f"the test selects k={k}, which was not among the values tried")
    return k
