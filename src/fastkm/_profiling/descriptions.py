"""A phrase for each cluster that tells it from the others, such as "high age, low income"."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.table import Doubles
from .._encoding import OTHER_LEVEL
from .._utils.text import format_numbers, format_percent, format_value
from .statistics import compute_level_fractions

MIN_CONTRAST = 0.6  # At this contrast, a row outranks two thirds of the other clusters' rows.
_MIN_RELATIVE_CONTRAST = 0.4  # Relative to the cluster's strongest trait.
_MAX_TRAITS = 3
_MAX_COMPARED_CLUSTERS = 100  # Comparing each cluster with every other takes quadratic time.
_MIN_EXTREME_DEVIATION = 2.5
_MIN_RANK_DEVIATION = 0.2
_MIN_LEVEL_FRACTION = 0.3
_MIN_OTHER_FRACTION = 0.25
_MIN_OBSERVED_FRACTION = 0.5
_MAX_LEVEL_CONTRAST = 3  # A rare level can give far more, which would hide the other traits.
_RANK_STD = math.sqrt(1 / 12)


@dataclass(frozen=True)
class _Trait:
    strength: float
    text: str
    column: int | None = None  # The index of a numeric column.


def compute_contrasts(
    deviations: Doubles, ranks: Doubles | None, sizes: NDArray[np.intp]
) -> Doubles:
    """Return how far each cluster is above or below the other rows, in standard deviations.

    A few extreme rows inflate the standard deviation of a skewed column, which hides all other
    differences, so the ranks are compared. Ranks are bounded, so where they agree with a larger
    deviation of the mean, that is used.
    """
    if ranks is not None:
        by_rank = (ranks - 0.5) / _RANK_STD
        is_confirmed = by_rank * np.sign(deviations) >= _MIN_RANK_DEVIATION
        deviations = np.where(is_confirmed & (abs(deviations) > abs(by_rank)), deviations, by_rank)
    return _compare_with_other_rows(deviations, sizes)


def _compare_with_other_rows(deviations: Doubles, sizes: NDArray[np.intp]) -> Doubles:
    """Convert differences from all rows to differences from the rows of the other clusters."""
    # The lower limit keeps a cluster of nearly all rows from being defined by a few outliers.
    other_fractions = np.maximum(1 - sizes / sizes.sum(), _MIN_OTHER_FRACTION)
    return np.asarray(deviations / other_fractions[:, np.newaxis])


def compute_level_contrasts(counts: dict[Any, NDArray[np.intp]], sizes: Any) -> Doubles:
    """Return the contrast of each level's indicator, with shape (n_clusters, n_levels)."""
    fractions, overall = compute_level_fractions(counts)
    with np.errstate(invalid="ignore", divide="ignore"):
        deviations = (fractions - overall) / np.sqrt(overall * (1 - overall))
    contrasts = _compare_with_other_rows(np.nan_to_num(deviations, posinf=0, neginf=0), sizes)
    contrasts = contrasts.clip(-_MAX_LEVEL_CONTRAST, _MAX_LEVEL_CONTRAST)
    return discount_missing(contrasts, np.sum([*counts.values()], axis=0)[:, np.newaxis], sizes)


def discount_missing(contrasts: Doubles, counts: NDArray[np.intp], sizes: Any) -> Doubles:
    """Scale down the contrast of a column that is missing in most of a cluster's rows."""
    factors = np.minimum(counts / sizes[:, np.newaxis] / _MIN_OBSERVED_FRACTION, 1)
    return np.asarray(contrasts * factors)


def describe_clusters(
    columns: Sequence[Any],
    sizes: NDArray[np.intp],
    contrasts: Doubles,
    deviations: Doubles,
    centers: Doubles,
    is_binary: NDArray[np.bool_],
    categories: Mapping[Any, dict[Any, NDArray[np.intp]]],
    breaks_ties: bool,
) -> list[str]:
    """`centers` has the medians, except that it has the means of the binary columns."""
    names = [format_value(name) for name in columns]
    traits: list[list[_Trait]] = [[] for _ in sizes]
    for cluster in range(len(sizes)):
        for column in _select_columns(contrasts, cluster):
            contrast = contrasts[cluster, column]
            text = f"{'high' if contrast > 0 else 'low'} {names[column]}"
            if is_binary[column]:
                text += f" ({format_percent(centers[cluster, column])})"
            elif deviations[cluster, column] * np.sign(contrast) >= _MIN_EXTREME_DEVIATION:
                text = f"very {text}"
            traits[cluster].append(_Trait(abs(contrast), text, column))
    for name, counts in categories.items():
        for cluster, trait in _iter_level_traits(name, counts, sizes):
            traits[cluster].append(trait)
    traits = [_select_traits(candidates) for candidates in traits]

    # Clusters with the same traits get the medians of the columns that differ most among them.
    is_stated = np.tile(is_binary, (len(sizes), 1))
    for _ in range(_MAX_TRAITS if names and breaks_ties else 0):
        for group in _find_duplicates(traits):
            is_candidate = (np.ptp(centers[group], axis=0) > 0) & ~is_stated[group].any(axis=0)
            if is_candidate.any():
                ranges = np.ptp(contrasts[group], axis=0) + np.ptp(deviations[group], axis=0)
                column = int(np.where(is_candidate, ranges, -1).argmax())
                is_stated[group, column] = True
                values = format_numbers(centers[group, column])
                for cluster, value in zip(group, values, strict=True):
                    traits[cluster] = _add_value(traits[cluster], column, names[column], value)
    return [", ".join(t.text for t in selected) for selected in traits]


def _select_columns(contrasts: Doubles, cluster: int) -> list[int]:
    """Return the columns in which a cluster differs most from the other rows.

    Correlated columns all say the same. So if other clusters share all these traits, the last one
    is replaced with the trait that best separates the cluster from those.
    """
    strengths, signs = np.abs(contrasts[cluster]), np.sign(contrasts[cluster])
    ranked = np.argsort(-strengths, kind="stable")
    ranked = ranked[strengths[ranked] >= _compute_min_strength(strengths.max(initial=0))]
    selected = ranked[:_MAX_TRAITS]
    if len(ranked) > _MAX_TRAITS and len(contrasts) <= _MAX_COMPARED_CLUSTERS:
        is_similar = (contrasts[:, selected] * signs[selected] >= MIN_CONTRAST).all(axis=1)
        remaining = ranked[_MAX_TRAITS - 1 :]
        has_trait = contrasts[np.ix_(is_similar, remaining)] * signs[remaining] >= MIN_CONTRAST
        selected[-1] = remaining[has_trait.sum(axis=0).argmin()]
    return list(selected.tolist())


def _compute_min_strength(max_strength: float) -> float:
    return max(MIN_CONTRAST, _MIN_RELATIVE_CONTRAST * max_strength)


def _iter_level_traits(
    name: Any, counts: dict[Any, NDArray[np.intp]], sizes: NDArray[np.intp]
) -> Iterator[tuple[int, _Trait]]:
    """Yield each cluster's most overrepresented level, of those that are common in it."""
    if not counts:
        return
    levels, (fractions, _) = list(counts), compute_level_fractions(counts)
    is_eligible = (fractions >= _MIN_LEVEL_FRACTION) & [level != OTHER_LEVEL for level in levels]
    contrasts = np.where(is_eligible, compute_level_contrasts(counts, sizes), 0)
    for cluster, level in enumerate(contrasts.argmax(axis=1).tolist()):
        percent = format_percent(fractions[cluster, level])
        text = f"{format_value(name)} is {format_value(levels[level])} ({percent})"
        yield cluster, _Trait(contrasts[cluster, level], text)


def _select_traits(candidates: list[_Trait]) -> list[_Trait]:
    ranked = sorted(candidates, key=lambda trait: -trait.strength)[:_MAX_TRAITS]
    limit = _compute_min_strength(ranked[0].strength) if ranked else 0
    return [trait for trait in ranked if trait.strength >= limit]


def _find_duplicates(traits: list[list[_Trait]]) -> list[list[int]]:
    """Return the groups of clusters that have the same traits, in any order."""
    groups = defaultdict(list)
    for cluster, selected in enumerate(traits):
        groups[frozenset(trait.text for trait in selected)].append(cluster)
    return [group for group in groups.values() if len(group) > 1]


def _add_value(traits: list[_Trait], column: int, name: str, value: str) -> list[_Trait]:
    """State a column's median, in the trait that names the column or else in a new one."""
    if all(trait.column != column for trait in traits):
        return [*traits, _Trait(0, f"{name} around {value}")]
    return [
        replace(t, text=f"{t.text} (around {value})") if t.column == column else t for t in traits
    ]
