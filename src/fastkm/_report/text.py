"""A clustering as a text summary."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from .._profile import Profile
from .._utils import glossary
from .._utils.option_names import select_text
from .._utils.text import format_count, format_percent, format_table, format_value
from .._utils.wrapping import wrap_paragraph
from .analysis import Analysis
from .clustering import Clustering
from .tables import (
    Row,
    iter_level_rows,
    iter_mean_rows,
    iter_median_rows,
    iter_quality_rows,
    iter_share_rows,
    make_row,
)
from .verdict import describe_drift, make_verdict

_MAX_TABLE_WIDTH = 120
_MAX_SHOWN_COLUMNS, _MAX_SHOWN_CATEGORIES, _MAX_SHOWN_LEVELS, _MAX_SHOWN_SHARES = 16, 6, 3, 3
_MAX_LISTED_CLUSTERS = 100  # With more clusters, the summary shows only the first ones.
_TRUNCATED_CLUSTERS = 20
_MAX_DETAILED_CLUSTERS = 24  # With more, the summary has no medians, other columns or rules.
_TRANSPOSE_MARGIN = 10  # The excess of clusters over columns at which a table is transposed.
_MEAN_DIGITS = 5


def format_summary(result: Clustering) -> str:
    model, analysis = result.model, result.analysis
    heading = (
        f"{format_value(result.table.name)}: {result.row_summary}, "
        f"{format_count(len(result.columns), 'column')}, "
        + ("standardized" if model.is_standardized else "not standardized")
    )
    parts = ["\n".join([heading, *map(format_value, result.column_notes)])]
    drift_lines = [*map(format_value, result.drift_warnings)]
    if analysis is None:
        sentences = [describe_drift(result)] if result.drift else []
    else:
        verdict = make_verdict(result)
        sentences = [verdict.text, *verdict.warnings]
    paragraphs = [wrap_paragraph(format_value(text)) for text in sentences]
    parts.append("\n".join([_describe_fit(result), *paragraphs, *drift_lines]))
    if analysis is None:
        return "\n\n".join([*parts, _format_center_table(result)])

    parts += [_format_descriptions(result, analysis), *_iter_tables(analysis)]
    if analysis.vote is not None:  # Its first paragraph is part of the verdict above.
        evidence = str(analysis.vote).partition("\n\n")[2]
        parts.append(f"The evidence for each number of clusters (k):\n{evidence}")
    if analysis.best_alternative is not None:
        selected, alternative, table = analysis.best_alternative
        rows, columns = (f"{entry.method} at k = {entry.k}" for entry in (selected, alternative))
        caption = f"Rows shared by the clusters of {rows} (down) and {columns} (across):"
        parts += [str(analysis.comparison), f"{caption}\n{table}"]
    return "\n\n".join(parts)


def _describe_fit(result: Clustering) -> str:
    clusters, model = format_count(len(result.sizes), "cluster"), result.model
    action = f"Divided the rows into {clusters}"
    if not result.is_fit:
        action = f"Applied a model of {clusters}, fitted"
    return wrap_paragraph(
        f"{action} with {format_value(model.method)}. The within-cluster "
        f"{glossary.COST_BY_METRIC[model.distance]} (inertia) is {result.inertia:.6g}."
    )


def _count_shown_clusters(n_clusters: int) -> int:
    return n_clusters if n_clusters <= _MAX_LISTED_CLUSTERS else _TRUNCATED_CLUSTERS


def _describe_hidden_clusters(sizes: Sequence[int]) -> str:
    if not sizes:
        return ""
    count = format_count(len(sizes), "more cluster")
    source = select_text(command_line="--json", python="`sizes`")
    return f"\n... and {count} of {min(sizes):,} to {max(sizes):,} rows, which {source} lists"


def _format_center_table(result: Clustering) -> str:
    n_shown = _count_shown_clusters(len(result.sizes))
    centers = result.model.original_centers[:n_shown, :_MAX_SHOWN_COLUMNS].tolist()
    clusters, features = result.format_clusters(range(n_shown)), result.features
    rows = [[clusters[index], result.sizes[index], *center] for index, center in enumerate(centers)]
    n_hidden = len(features) - _MAX_SHOWN_COLUMNS
    more = f"\n... and {format_count(n_hidden, 'more column')}" if n_hidden > 0 else ""
    table = format_table(["cluster", "size", *features[:_MAX_SHOWN_COLUMNS]], rows)
    hidden = _describe_hidden_clusters(result.sizes[n_shown:])
    return f"The size and center of each cluster:\n{table}{hidden}{more}"


def _format_descriptions(result: Clustering, analysis: Analysis) -> str:
    profile, lines = analysis.summary, []
    clusters = result.format_clusters(profile.clusters[: _count_shown_clusters(len(profile.sizes))])
    rules = profile.rules if result.is_fit and 1 < analysis.k <= _MAX_DETAILED_CLUSTERS else []
    for index, (cluster, description) in enumerate(
        zip(clusters, analysis.descriptions, strict=False)
    ):
        lines.append(f"Cluster {cluster}: {format_value(description)}")
        lines += [f"  Rule: {rules[index]}"] if rules else []
    return "\n".join([*lines, wrap_paragraph(glossary.RULE)] if rules else lines)


def _format_rows(analysis: Analysis, caption: str, rows: Iterable[Row]) -> str:
    """Format rows that have a cell for each cluster. The quartiles are included if they fit."""
    clusters, rows = analysis.summary.clusters, list(rows)
    shown = [*range(_count_shown_clusters(len(clusters))), -1]
    header = ["cluster", *clusters[shown[:-1]], "all"]
    is_transposed = (
        len(clusters) > min(analysis.rows.n_columns, _MAX_SHOWN_COLUMNS) + _TRANSPOSE_MARGIN
    )

    def format_cells(has_details: bool) -> str:
        table = [header]
        for row in rows:
            cells = (row.cells[index] for index in shown)
            texts = (
                f"{c.text} ({c.detail})" if has_details and c.detail else c.text for c in cells
            )
            table.append([row.label, *texts])
        if is_transposed:
            table = [list(row) for row in zip(*table, strict=True)]
        return format_table(table[0], table[1:], left=[0])

    text = format_cells(has_details=True)
    if any(cell.detail for row in rows for cell in row.cells):
        if text.index("\n") > _MAX_TABLE_WIDTH:
            text = format_cells(has_details=False)
        else:
            text += "\nThe middle half of the values lies in the range in parentheses."
    return f"{caption}:\n{text}"


def _iter_tables(analysis: Analysis) -> Iterator[str]:
    profile, sizes = analysis.summary, analysis.summary.sizes
    size_rows = [
        make_row("size", [*map(str, sizes), str(sizes.sum())]),
        make_row("share", [*map(format_percent, sizes / sizes.sum()), "100%"]),
        *(replace(row, label=row.label.lower()) for row in iter_quality_rows(analysis, 4)),
    ]
    mean_rows = [
        *iter_mean_rows(profile, _MAX_SHOWN_COLUMNS, _MEAN_DIGITS),
        *iter_level_rows(profile, _MAX_SHOWN_CATEGORIES, _MAX_SHOWN_LEVELS),
    ]
    n_categories = len(profile.categories or {})
    n_hidden = max(analysis.rows.n_columns - n_categories - _MAX_SHOWN_COLUMNS, 0)
    n_hidden += max(n_categories - _MAX_SHOWN_CATEGORIES, 0)
    more = f"\n... and {format_count(n_hidden, 'column')} in which the clusters differ less" * (
        n_hidden > 0
    )
    definitions = [glossary.SILHOUETTE] if analysis.silhouette is not None else []
    definitions += [glossary.STABILITY] if analysis.stability is not None else []
    legend = "".join(f"\n{wrap_paragraph(text)}" for text in definitions)
    means = _describe_statistic("mean", profile)
    if len(sizes) > _MAX_DETAILED_CLUSTERS:
        hidden = _describe_hidden_clusters(sizes[_count_shown_clusters(len(sizes)) :].tolist())
        table = _format_rows(analysis, f"The cluster sizes, and the {means}", size_rows + mean_rows)
        yield table + hidden + more + legend
    else:
        caption = f"The size {'and quality ' if legend else ''}of each cluster"
        yield _format_rows(analysis, caption, size_rows) + legend
        yield _format_rows(analysis, f"The {means}", mean_rows) + more
        yield from _iter_detail_tables(analysis)


def _describe_statistic(statistic: str, profile: Profile) -> str:
    """Name what a table of a profile shows for its numeric and its categorical columns."""
    parts = [f"{statistic} of each column"] if profile.columns else []
    parts += ["share of rows in each category"] if profile.categories else []
    return ", and the ".join(parts)


def _iter_detail_tables(analysis: Analysis) -> Iterator[str]:
    if analysis.summary.columns:
        rows = iter_median_rows(analysis.summary, _MAX_SHOWN_COLUMNS)
        yield _format_rows(analysis, "The median of each column", rows)
    if not analysis.prints_other_columns:
        source = select_text(command_line="--report", python="`profile.other`")
        yield f"The table is too large to describe its other columns here. See {source} for them."
    elif (other := analysis.other_summary) is not None:
        shares = iter_share_rows(other, _MAX_SHOWN_SHARES)
        rows = chain(
            iter_median_rows(other, _MAX_SHOWN_COLUMNS),
            (replace(row, label=f"share of total {row.label}") for row in shares),
            iter_level_rows(other, _MAX_SHOWN_CATEGORIES, _MAX_SHOWN_LEVELS),
        )
        caption = f"The {_describe_statistic('median', other)} (not used for clustering)"
        yield _format_rows(analysis, caption, rows)
