"""The one verdict on a clustering, which the summary, the JSON and the report all show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from .._profile import Profile
from .._utils.text import format_count, format_list, format_percent
from .._vote import Vote
from .analysis import MAX_SILHOUETTE_CLUSTERS, Analysis
from .clustering import Clustering

_MIN_SEPARATED_SILHOUETTE, _MIN_WEAK_SILHOUETTE = 0.5, 0.25
_SEPARATION_BY_MIN_SILHOUETTE = {  # Kaufman and Rousseeuw's scale.
    0.7: "are clearly separated",
    _MIN_SEPARATED_SILHOUETTE: "are reasonably well separated",
    _MIN_WEAK_SILHOUETTE: "overlap, so some rows could belong to more than one",
    -2: "overlap heavily, so their boundaries are partly arbitrary",
}
_MIN_NOTABLE_EXCLUSION = 0.05  # As a fraction of the input's rows.


@dataclass(frozen=True)
class Verdict:
    title: str
    text: str
    is_warning: bool
    warnings: Sequence[str] = ()  # On excluded rows and clusters of outliers.


class Choice(NamedTuple):
    k: int
    support: float | None
    votes: int
    silhouette: float | None


def include_stability(result: Clustering) -> Clustering:
    """Return `result` with an analysis that estimates stability, which takes up to 20 more fits."""
    if result.analysis is None or result.analysis.assesses_stability or not result.is_fit:
        return result
    return replace(result, analysis=replace(result.analysis, assesses_stability=True))


def list_choices(vote: Vote) -> list[Choice]:
    """Return the selected k and its alternatives, the best first. Noise has no plausible k."""
    if vote.best_k is None or vote.has_structure is False:
        return []
    support, silhouettes = vote.support or {}, vote.scores.get("silhouette", {})
    ranked = [vote.best_k, *vote.alternatives]
    return [Choice(k, support.get(k), vote.votes.get(k, 0), silhouettes.get(k)) for k in ranked]


def make_verdict(result: Clustering) -> Verdict:
    """Combine the evidence. The weakest finding decides, so that no two sentences disagree."""
    analysis, warnings = result.analysis, [*_iter_exclusion_warnings(result)]
    assert analysis is not None
    title, vote = format_count(analysis.k, "cluster"), analysis.vote
    if not result.is_fit:
        title = "The new rows have drifted" if result.drift_warnings else title
        return Verdict(title, describe_drift(result), bool(result.drift_warnings), warnings)

    outliers, stability = analysis.summary.outlier_clusters, analysis.stability
    warnings += [_describe_outliers(result, analysis.summary)] if outliers else []
    if vote is not None and vote.has_structure is False:
        return Verdict(
            "No clear clusters", f"{vote.verdict} {_state_silhouette(analysis)}", True, warnings
        )
    if outliers and len(outliers) == analysis.k - 1:
        text = (
            "These clusters only separate a few outliers from all other rows, so they are not "
            "useful as segments, even if the silhouette is high."
        )
        return Verdict(
            "One cluster and outliers", f"{text} {_state_silhouette(analysis)}", True, warnings
        )

    silhouette, is_unstable = (
        analysis.silhouette,
        stability is not None and not stability.is_stable.all(),
    )
    if silhouette is None:
        sentences = [_state_silhouette(analysis)]
    else:
        quality = next(s for low, s in _SEPARATION_BY_MIN_SILHOUETTE.items() if silhouette > low)
        if is_unstable and silhouette > _MIN_SEPARATED_SILHOUETTE:
            quality = "are separated on average, but not all of them are reliable"
        sentences = [f"The clusters {quality} (mean silhouette {silhouette:.4f})."]
    if vote is not None:
        sentences.append(vote.verdict)
    if stability is not None and (vote is None or vote.stability is None):
        sentences.append(stability.verdict)
    is_weak = silhouette is not None and silhouette <= _MIN_WEAK_SILHOUETTE
    return Verdict(title, " ".join(sentences), is_weak or is_unstable, warnings)


def _state_silhouette(analysis: Analysis) -> str:
    if analysis.skips_silhouettes:
        return f"Silhouettes are skipped to save time above {MAX_SILHOUETTE_CLUSTERS:,} clusters."
    if analysis.silhouette is None:
        return "No silhouette exists: it needs at least two clusters, and more rows than clusters."
    return f"The mean silhouette is {analysis.silhouette:.4f}."


def describe_drift(result: Clustering) -> str:
    if (drift := result.drift) is None:
        return (
            "Drift was not checked, because the model has no statistics of the rows that it was "
            "fitted on."
        )
    if drift.columns:
        return (
            "The new rows differ from those that the model was fitted on, in "
            f"{format_list([*drift.columns])}. They may be assigned to the wrong clusters. Check "
            "whether the units or the data source have changed. If the data is correct, fit a new "
            "model."
        )
    if drift.have_shares_changed:
        return (
            "No column has drifted, but the rows are divided among the clusters in different "
            "proportions than in the fit."
        )
    return "No drift was detected: the new rows resemble those that the model was fitted on."


def _iter_exclusion_warnings(result: Clustering) -> Iterator[str]:
    n_excluded = result.exclusions.n_incomplete_rows
    if (fraction := n_excluded / (result.n_rows + n_excluded)) >= _MIN_NOTABLE_EXCLUSION:
        n_zero_rows = result.exclusions.n_zero_rows
        causes = ["have missing values"] if n_excluded > n_zero_rows else []
        causes += ["are all zeros"] if n_zero_rows else []
        yield (
            f"{format_percent(fraction)} of the rows ({n_excluded:,}) were left out because they "
            f"{' or '.join(causes)}. The clusters may not be representative of those rows."
        )


def _describe_outliers(result: Clustering, profile: Profile) -> str:
    clusters = profile.outlier_clusters
    n_rows, is_one = sum(result.sizes[cluster] for cluster in clusters), len(clusters) == 1
    subject = "Cluster {} consists" if is_one else "Clusters {} consist"
    # A row that lacks the extreme column is assigned by its other columns, and is no outlier.
    assert profile.counts is not None
    indices = profile.clusters.searchsorted(clusters)
    n_extreme = int(profile.counts[indices, abs(profile.deviations[indices]).argmax(axis=1)].sum())
    members = f"{format_count(n_extreme, 'row')} with extreme values"
    if n_extreme < n_rows:
        members += f", and {n_rows - n_extreme:,} more in which the extreme column is missing"
    return (
        f"{subject.format(format_list(result.format_clusters(clusters)))} of outliers: "
        f"{members}. Check those values for errors. "
        "If they are correct, analyze those rows separately, or apply a log or rank transform."
    )
