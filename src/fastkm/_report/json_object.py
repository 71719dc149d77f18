"""A clustering as JSON. docs/command-line.md and docs/reports.md describe the keys."""

import json
import math
from typing import Any

import numpy as np

from .._profile import MAX_DESCRIBED_COLUMNS, Profile
from .._profiling.statistics import QUANTILE_NAMES
from .analysis import Analysis
from .clustering import Clustering
from .verdict import make_verdict

_VOTE_KEYS = (
    "rule",
    "support",
    "alternatives",
    "is_at_upper_limit",
    "has_structure",
    "votes",
    "picks",
    "reasons",
)
_COMPARISON_KEYS = ("metric", "rank", "method", "k", "silhouette", "sizes")
_MAX_PROFILED_CLUSTERS = 100


def format_json(result: Clustering) -> str:
    analysis, encoding = result.analysis, result.model.encoding
    vote = None if analysis is None else analysis.vote
    fields = {
        "k": len(result.sizes),
        "sizes": result.sizes,
        "inertia": result.inertia,
        "centers": result.model.original_centers.tolist(),
        "columns": result.columns,
        "features": result.features,
        "names": result.model.names,
        "transforms": {name: t.kind for name, t in encoding.transforms.items()} if encoding else {},
        "n_rows": result.n_rows,
        "n_rows_missing": result.exclusions.n_incomplete_rows,
        "n_rows_partial": result.exclusions.n_partial_rows,
        "n_rows_totals": len(result.exclusions.total_row_numbers),
        "standardized": result.model.is_standardized,
        "method": result.model.method,
        "metric": result.metric,
        "notes": [
            *result.column_notes,
            *result.notes,
            *result.drift_warnings,
            *(vote.notes if vote else []),
        ],
    }
    if not result.is_fit:
        fields |= _collect_drift(result)
    if analysis is not None:
        verdict = make_verdict(result)
        fields |= {
            "verdict": verdict.text,
            "warnings": verdict.warnings,
            **_collect_scores(analysis),
        }
        if analysis.k <= _MAX_PROFILED_CLUSTERS:
            fields["profile"] = _collect_profile(result, analysis)
    return json.dumps(fields, allow_nan=False)


def _collect_drift(result: Clustering) -> dict[str, Any]:
    drift = result.drift
    return {
        "descriptions": result.model.descriptions,
        "drift": drift and list(drift.columns),
        "fitted_shares": drift and drift.fitted_shares,
        "shares_changed": drift and drift.have_shares_changed,
    }


def _collect_scores(analysis: Analysis) -> dict[str, Any]:
    silhouettes, vote = analysis.cluster_silhouettes, analysis.vote
    by_cluster = {}
    if silhouettes is not None:
        by_cluster = dict(zip(analysis.summary.clusters, silhouettes, strict=True))
    fields: dict[str, Any] = {
        "silhouette": analysis.silhouette,
        "cluster_silhouettes": [by_cluster.get(cluster) for cluster in range(analysis.k)],
    }
    if vote is not None:
        for name in _VOTE_KEYS:
            fields[name] = getattr(vote, name)
        fields["scores"] = {
            name: {k: _to_finite(value) for k, value in values.items()}
            for name, values in vote.scores.items()
        }
    if analysis.comparison is not None and analysis.best_alternative is not None:
        selected, alternative, table = analysis.best_alternative
        fields["comparison"] = [
            {key: getattr(entry, key) for key in _COMPARISON_KEYS} for entry in analysis.comparison
        ]
        fields["crosstab"] = {
            "methods": [selected.method, alternative.method],
            "counts": table.counts.tolist(),
            "adjusted_rand_index": table.adjusted_rand_index,
        }
    return fields


def _collect_profile(result: Clustering, analysis: Analysis) -> list[dict[str, Any] | None]:
    """Return an object for each cluster, or None if it has no rows."""
    profile = analysis.summary
    other = analysis.other_summary if analysis.prints_other_columns else None
    rules, stability = profile.rules if result.is_fit else [], analysis.stability
    outliers = profile.outlier_clusters if result.is_fit else []
    clusters: list[dict[str, Any] | None] = [None] * analysis.k
    for index, cluster in enumerate(profile.clusters.tolist()):
        clusters[cluster] = {
            "description": analysis.descriptions[index],
            "rule": {"text": rules[index].text} | vars(rules[index]) if rules else None,
            "is_outliers": cluster in outliers,
            "stability": None if stability is None else float(stability.jaccard[index]),
            "typical_rows": profile.typical_rows[index],
            "columns": _collect_columns(profile, index),
            "other_columns": other and _collect_columns(other, index),
        }
    return clusters


def _collect_columns(profile: Profile, index: int) -> dict[str, Any]:
    assert profile.quantiles is not None
    assert profile.counts is not None
    shares, columns = profile.shares, {}
    assert shares is not None
    values = np.array([profile.means[index], *profile.quantiles[:, index], shares[index]])
    for column in profile.select_distinctive_columns(MAX_DESCRIBED_COLUMNS):
        statistics = zip(
            ("mean", *QUANTILE_NAMES, "share"), values[:, column].tolist(), strict=True
        )
        fields: dict[str, Any] = {"count": int(profile.counts[index, column])}
        columns[profile.columns[column]] = fields | {k: _to_finite(v) for k, v in statistics}
    for name, counts in (profile.categories or {}).items():
        columns[name] = {"levels": {level: int(sizes[index]) for level, sizes in counts.items()}}
    return columns


def _to_finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
