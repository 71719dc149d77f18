"""A profile's statistics as formatted rows, for the text summary and the HTML report."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._profile import Profile
from .._profiling.descriptions import MIN_CONTRAST, compute_level_contrasts
from .._profiling.statistics import compute_level_fractions
from .._utils.text import (
    count_distinguishing_digits,
    format_number,
    format_numbers,
    format_percent,
    format_value,
)
from .analysis import Analysis

_MIN_RATE_CONTRAST = 0.4  # About 10% against 26%, which matters for a rate such as churn.
_MIN_SHARE_VARIATION = 0.1  # The least ratio of a column's range to its maximum, for shares.
_MIN_SHARE_RATIO = 1.5  # Between a cluster's share of a sum and its share of the rows, for shading.


@dataclass(frozen=True)
class Cell:
    text: str
    detail: str = ""
    shade: str = ""  # "high", "low" or empty.


@dataclass(frozen=True)
class Row:
    label: str
    cells: list[Cell]  # One for each cluster, and then one for all rows.
    detail: str = ""


def _select_shade(contrast: float, is_rate: bool) -> str:
    limit = _MIN_RATE_CONTRAST if is_rate else MIN_CONTRAST
    return "high" if contrast >= limit else "low" if contrast <= -limit else ""


def make_row(label: str, texts: list[str]) -> Row:
    return Row(label, [Cell(text) for text in texts])


def iter_mean_rows(profile: Profile, max_columns: int, min_digits: int = 3) -> Iterator[Row]:
    for column in profile.select_distinctive_columns(max_columns):
        means = [*profile.means[:, column], profile.overall[column]]
        yield make_row(format_value(profile.columns[column]), format_numbers(means, min_digits))


def iter_median_rows(profile: Profile, max_columns: int) -> Iterator[Row]:
    """Yield each column's medians with their quartiles, or its rates if it is binary."""
    assert profile.quantiles is not None
    assert profile.overall_quantiles is not None
    assert profile.counts is not None
    assert profile.is_binary is not None
    contrasts, n_rows = profile.contrasts, profile.sizes.sum()
    for column in profile.select_distinctive_columns(max_columns):
        shades = [*(_select_shade(z, profile.is_binary[column]) for z in contrasts[:, column]), ""]
        if profile.is_binary[column]:
            rates = [*profile.means[:, column], profile.overall[column]]
            texts = [(format_percent(rate), "") for rate in rates]
        else:
            overall = profile.overall_quantiles[1:4, column]
            quartiles = np.vstack([profile.quantiles[1:4, :, column].T, overall])
            digits = max(map(count_distinguishing_digits, [quartiles[:-1, 1], overall]))
            texts = []
            for values in quartiles.tolist():
                lower, median, upper = (format_number(value, digits) for value in values)
                texts.append((median, "" if lower == upper else f"{lower} to {upper}"))
        cells = [Cell(*pair, shade) for pair, shade in zip(texts, shades, strict=True)]
        n_missing = n_rows - profile.counts[:, column].sum()
        yield Row(
            format_value(profile.columns[column]), cells, _describe_missing(n_missing, n_rows)
        )


def _describe_missing(n_missing: int, n_rows: int) -> str:
    return f"{format_percent(n_missing / n_rows)} missing" if n_missing else ""


def select_categories(profile: Profile, count: int) -> list[Any]:
    """Return the names of the categories that differ most between clusters, in table order."""
    scores = {
        name: (profile.sizes @ compute_level_contrasts(counts, profile.sizes) ** 2).max()
        for name, counts in (profile.categories or {}).items()
        if counts
    }
    selected = sorted(scores, key=lambda name: -scores[name])[:count]
    return [name for name in scores if name in selected]


def iter_level_rows(profile: Profile, max_columns: int, max_levels: int) -> Iterator[Row]:
    """Yield the share of each cluster that has a level, for the most distinctive levels.

    One more row has the remaining levels, so that the shares of a column sum to 100%.
    """
    n_rows, categories = profile.sizes.sum(), profile.categories or {}
    for name in select_categories(profile, max_columns):
        levels, (fractions, overall) = (
            [*categories[name]],
            compute_level_fractions(categories[name]),
        )
        contrasts = compute_level_contrasts(categories[name], profile.sizes)
        scores = profile.sizes @ contrasts**2
        detail = _describe_missing(n_rows - np.sum([*categories[name].values()]), n_rows)
        ranked = np.argsort(-scores * overall, kind="stable")
        n_shown = len(levels) if len(levels) <= max_levels + 1 else max_levels
        for level in sorted(ranked[:n_shown]):
            pairs = zip(fractions[:, level], contrasts[:, level], strict=True)
            cells = [Cell(format_percent(value), "", _select_shade(z, True)) for value, z in pairs]
            label = f"{format_value(name)}: {format_value(levels[level])}"
            yield Row(label, [*cells, Cell(format_percent(overall[level]))], detail)
            detail = ""
        if len(remaining := ranked[n_shown:]):
            shares = np.vstack([fractions, overall])[:, remaining].sum(axis=1)
            label = f"{format_value(name)}: {len(remaining)} other levels"
            yield make_row(label, [*map(format_percent, shares)])


def iter_share_rows(profile: Profile, max_columns: int) -> Iterator[Row]:
    """Yield each cluster's share of the sum of each column that can be an amount.

    The columns whose sums are most concentrated in some clusters are selected.
    """
    shares, row_shares = profile.shares, profile.sizes / profile.sizes.sum()
    assert shares is not None
    assert profile.overall_quantiles is not None
    assert profile.is_binary is not None
    low, high = profile.overall_quantiles[::4]
    # A sum of years or of latitudes has no meaning, and such a column is far from 0.
    is_amount = ~np.isnan(shares[0]) & (high - low >= _MIN_SHARE_VARIATION * high)
    candidates = np.flatnonzero(is_amount & ~profile.is_binary)
    concentrations = np.abs(shares[:, candidates] - row_shares[:, np.newaxis]).sum(axis=0)
    for column in sorted(candidates[np.argsort(-concentrations, kind="stable")[:max_columns]]):
        cells = [
            Cell(format_percent(share), "", "high" if share >= _MIN_SHARE_RATIO * base else "")
            for share, base in zip(shares[:, column], row_shares, strict=True)
        ]
        yield Row(format_value(profile.columns[column]), [*cells, Cell("100%")])


def iter_quality_rows(analysis: Analysis, n_decimals: int) -> Iterator[Row]:
    if (silhouettes := analysis.cluster_silhouettes) is not None:
        values = [*silhouettes, analysis.silhouette]
        yield make_row("Silhouette", [f"{value:z.{n_decimals}f}" for value in values])
    if (stability := analysis.stability) is not None:
        # Rounded down, so that an unstable cluster never shows the threshold.
        values = [*np.floor(stability.jaccard * 100 + 1e-9) / 100]
        yield make_row("Stability", [*(f"{value:.2f}" for value in values), ""])
