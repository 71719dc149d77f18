"""The top of the HTML report, which a notebook displays. It has no plots."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import jinja2

from .._profile import Profile, Rule, describe_profile
from .._utils import glossary
from .._utils.colors import get_cluster_color
from .._utils.text import format_count, format_numbers, format_percent, format_value
from .analysis import Analysis
from .clustering import Clustering
from .tables import Row, iter_level_rows, iter_median_rows
from .verdict import make_verdict

_MAX_COLUMNS, _MAX_LEVELS = 16, 4  # Half as many categories as numeric columns are shown.
_MAX_CARDS = 24
_MAX_TABLE_CLUSTERS = 200
_MAX_CLUSTERS_PER_TABLE = 10  # More do not fit across a page.


@dataclass(frozen=True)
class _Card:
    cluster: int
    title: str
    size: int
    share: float
    description: str
    other_traits: str
    rule: Rule | None
    flags: list[str]


def render_fragment(result: Clustering) -> str:
    """Return HTML whose style applies only to itself. `result.analysis` must not be None."""
    return render_template("fragment.html", result)


def render_template(name: str, result: Clustering, **variables: Any) -> str:
    analysis = result.analysis
    assert analysis is not None
    profile, other = analysis.summary, analysis.other_summary
    names = result.model.names or [f"Cluster {cluster}" for cluster in range(analysis.k)]
    titles = [format_value(names[cluster]) for cluster in profile.clusters[:_MAX_TABLE_CLUSTERS]]
    group_size = math.ceil(len(titles) / math.ceil(len(titles) / _MAX_CLUSTERS_PER_TABLE))
    indices = list(range(len(titles)))
    return (
        _make_environment()
        .get_template(name)
        .render(
            result=result,
            analysis=analysis,
            profile=profile,
            verdict=make_verdict(result),
            titles=titles,
            all_titles=[format_value(name) for name in names[:_MAX_TABLE_CLUSTERS]],
            column_groups=[indices[first : first + group_size] for first in indices[::group_size]],
            cards=_make_cards(analysis, titles[:_MAX_CARDS], result.is_fit),
            clustered_rows=make_profile_rows(profile, _MAX_COLUMNS, _MAX_LEVELS),
            other_rows=make_profile_rows(other, _MAX_COLUMNS, _MAX_LEVELS),
            has_hidden_columns=_has_hidden_columns(profile),
            has_hidden_other_columns=other is not None and _has_hidden_columns(other),
            **variables,
        )
    )


@cache
def _make_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fastkm._report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(numbers=format_numbers, percent=format_percent, text=format_value)
    environment.filters.update(plural=format_count, color=get_cluster_color)
    environment.globals["glossary"] = glossary
    return environment


def make_profile_rows(profile: Profile | None, max_columns: int, max_levels: int) -> list[Row]:
    if profile is None:
        return []
    level_rows = iter_level_rows(profile, max_columns // 2, max_levels)
    return [*iter_median_rows(profile, max_columns), *level_rows]


def _has_hidden_columns(profile: Profile) -> bool:
    return max(len(profile.columns), 2 * len(profile.categories or {})) > _MAX_COLUMNS


def _make_cards(analysis: Analysis, titles: list[str], is_fit: bool) -> list[_Card]:
    profile, other, stability = analysis.summary, analysis.other_summary, analysis.stability
    # After predict, the clusters are described only by what the model has saved.
    rules, outliers = (profile.rules, profile.outlier_clusters) if is_fit else ([], [])
    other_traits = describe_profile(other, breaks_ties=False) if other else [""] * len(titles)
    descriptions, cards = analysis.descriptions, []
    for index, title in enumerate(titles):
        cluster, size = int(profile.clusters[index]), int(profile.sizes[index])
        flags = ["outliers"] * (cluster in outliers)
        flags += ["unstable"] * (stability is not None and not stability.is_stable[index])
        description = descriptions[index]
        rule, share = rules[index] if rules else None, size / len(analysis.labels)
        cards.append(
            _Card(cluster, title, size, share, description, other_traits[index], rule, flags)
        )
    return cards
