"""A clustering as one self-contained HTML page."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from .. import _core
from .._utils.text import format_number, format_percent, format_value
from .analysis import Analysis
from .clustering import Clustering
from .figures import render_figures
from .fragment import make_profile_rows, render_template
from .tables import (
    Row,
    iter_mean_rows,
    iter_quality_rows,
    iter_share_rows,
    make_row,
    select_categories,
)
from .verdict import include_stability, list_choices

_MAX_APPENDIX_COLUMNS, _MAX_APPENDIX_LEVELS = 80, 12
_MAX_SHARE_COLUMNS = 5
_MAX_TYPICAL_COLUMNS, _MAX_TYPICAL_CATEGORIES = 6, 2
_MAX_TYPICAL_ROWS = 16  # In total, but each cluster has at least one.
_MAX_TYPICAL_CLUSTERS = 24
_SPARKLINE_WIDTH, _SPARKLINE_HEIGHT = 100, 40


class _Sparkline(NamedTuple):
    path: str  # In SVG's syntax.
    pick_x: float | None


def render_report(result: Clustering) -> str:
    result = include_stability(result)
    analysis = result.analysis
    assert analysis is not None  # --report is rejected for streamed input.
    vote, typical_columns = analysis.vote, _select_typical_columns(analysis)
    scores, picks = (vote.scores, vote.picks) if vote else ({}, {})
    return render_template(
        "report.html",
        result,
        figures=render_figures(analysis, result.is_fit),
        share_rows=_make_share_rows(analysis),
        mean_rows=[*iter_mean_rows(analysis.summary, _MAX_APPENDIX_COLUMNS)],
        appendix_rows=[
            row
            for profile in (analysis.summary, analysis.other_summary)
            for row in make_profile_rows(profile, _MAX_APPENDIX_COLUMNS, _MAX_APPENDIX_LEVELS)
        ],
        quality_rows=[*iter_quality_rows(analysis, 2)],
        choices=list_choices(vote) if vote else [],
        typical_columns=typical_columns,
        typical_rows=[*_iter_typical_rows(analysis, typical_columns)],
        sparklines={name: _make_sparkline(scores[name], picks[name]) for name in scores},
        version=_core.VERSION,
    )


def _make_share_rows(analysis: Analysis) -> list[Row]:
    profiles = filter(None, (analysis.other_summary, analysis.summary))
    rows = [row for profile in profiles for row in iter_share_rows(profile, _MAX_SHARE_COLUMNS)]
    sizes = analysis.summary.sizes
    if not rows or len(sizes) == 1:
        return []
    return [make_row("Rows", [*map(format_percent, sizes / sizes.sum()), "100%"]), *rows]


def _select_typical_columns(analysis: Analysis) -> list[str]:
    profile = analysis.summary
    categories = select_categories(profile, _MAX_TYPICAL_CATEGORIES)
    numeric = profile.select_distinctive_columns(_MAX_TYPICAL_COLUMNS - len(categories))
    return [*(profile.columns[index] for index in numeric), *categories]


def _iter_typical_rows(analysis: Analysis, columns: list[str]) -> Iterator[tuple[int, list[str]]]:
    """Yield a cluster's index, and the number and the values of one of its typical rows."""
    table, levels = analysis.table.rows, analysis.table.levels
    input_rows = analysis.input_rows
    typical_rows = analysis.summary.typical_rows[:_MAX_TYPICAL_CLUSTERS]
    for index, rows in enumerate(typical_rows):
        for row in rows[: max(1, _MAX_TYPICAL_ROWS // len(typical_rows))]:
            row = row if input_rows is None else int(input_rows.searchsorted(row))
            values = dict(zip(table.columns, table.take([row])[0].tolist(), strict=True))
            texts = [str(table.locate_row(row)[1])]
            for name in columns:
                is_level = name in levels and not math.isnan(value := values[name])
                texts.append(
                    format_value(levels[name][int(value)])
                    if is_level
                    else format_number(values[name], 6)
                )
            yield index, texts


def _make_sparkline(scores: Mapping[int, float], pick: int | None) -> _Sparkline:
    """Scale an index's curve to the view box. The line has a gap at a value that is not finite."""
    k_values, values = np.array([*scores]), np.array([*scores.values()])
    finite = values[np.isfinite(values)]
    x_values = _SPARKLINE_WIDTH * (k_values - k_values.min()) / max(np.ptp(k_values), 1)
    commands, command = [], "M"
    for x, value in zip(x_values, values, strict=True):
        if math.isfinite(value):
            y = _SPARKLINE_HEIGHT * (finite.max() - value) / (np.ptp(finite) or 1)
            commands.append(f"{command}{x:.1f} {y:.1f}h0")
        command = "L" if math.isfinite(value) else "M"
    pick_x = None if pick is None else round(float(np.interp(pick, k_values, x_values)), 1)
    return _Sparkline("".join(commands), pick_x)
