"""Plots of a Vote, a Stability or a Comparison."""

import math
from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from .._compare import Comparison
from .._stability import STABLE_JACCARD, Stability
from .._utils.colors import COLORS, get_cluster_color
from .._vote import Vote
from ._style import make_panels, prepare_axes

PRIMARY_COLOR, ACCENT_COLOR, MUTED_COLOR = COLORS[0], COLORS[5], "#9AA5B1"
_MAX_LABELED_BARS = 12


def votes(vote: Vote, ax: Axes | None = None) -> Axes:
    """Plot how many validity indices voted for each number of clusters k.

    Parameters
    ----------
    vote : Vote
        The result of `choose_k` or `score_partitions`.
    ax : matplotlib.axes.Axes, optional
        The Axes to draw on. By default, a new pyplot figure is created.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes that were drawn on.

    Examples
    --------
    >>> import fastkm
    >>> from matplotlib.figure import Figure
    >>> vote = fastkm.choose_k([[0], [1], [10], [11], [20], [21]], [2, 3], indices="ch")
    >>> ax = fastkm.plot.votes(vote, ax=Figure().add_subplot())
    >>> [int(bar.get_height()) for bar in ax.patches]
    [0, 1]
    """
    counts = [vote.votes.get(k, 0) for k in vote.labels]
    ax = _draw_bars(ax, vote, counts, [str(count or "") for count in counts], "Votes")
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def support(vote: Vote, ax: Axes | None = None) -> Axes:
    """Plot how strongly the default rule of `choose_k` favors each number of clusters k.

    The bars show `vote.support`, which sums to 100%. Several tall bars mean that several values of
    k are plausible.

    Parameters
    ----------
    vote : Vote
        The result of `choose_k` or `score_partitions`. It must have used ``rule="auto"``.
    ax : matplotlib.axes.Axes, optional
        The Axes to draw on. By default, a new pyplot figure is created.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes that were drawn on.

    Examples
    --------
    >>> import fastkm
    >>> from matplotlib.figure import Figure
    >>> vote = fastkm.choose_k([[0], [1], [10], [11], [20], [21]], [2, 3])
    >>> fastkm.plot.support(vote, ax=Figure().add_subplot()).get_ylabel()
    'Support'
    """
    if vote.support is None:
        raise ValueError(f"this plot needs rule='auto', but the vote has rule={vote.rule!r}")
    fractions = list(vote.support.values())
    texts = [f"{fraction:.0%}" if fraction >= 0.01 else "" for fraction in fractions]
    ax = _draw_bars(ax, vote, fractions, texts, "Support")
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return ax


def _draw_bars(
    ax: Axes | None, vote: Vote, heights: Sequence[float], texts: list[str], y_label: str
) -> Axes:
    """Draw a bar for each candidate, and highlight the selected k."""
    ax = prepare_axes(ax)
    highlighted_k = vote.best_k if vote.has_structure is not False else None
    colors = [PRIMARY_COLOR if k == highlighted_k else MUTED_COLOR for k in vote.labels]
    ax.bar_label(ax.bar(list(vote.labels), heights, color=colors), texts, padding=2)
    ax.set(xlabel="Number of clusters", ylabel=y_label)
    ax.margins(y=0.1)
    _set_integer_ticks(ax)
    return ax


def stability(result: Stability, ax: Axes | None = None) -> Axes:
    """Plot the stability of each cluster under bootstrap resampling.

    Each bar is a cluster's mean Jaccard similarity to its best match in the resamples. A cluster is
    stable if its bar reaches the dashed line at 0.75.

    Parameters
    ----------
    result : Stability
        The result of `assess_stability`.
    ax : matplotlib.axes.Axes, optional
        The Axes to draw on. By default, a new pyplot figure is created.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes that were drawn on.

    Examples
    --------
    >>> import fastkm
    >>> from matplotlib.figure import Figure
    >>> result = fastkm.assess_stability([[0], [1], [2], [50], [51], [52]] * 5, 2)
    >>> ax = fastkm.plot.stability(result, ax=Figure().add_subplot())
    >>> [float(bar.get_height()) for bar in ax.patches]
    [1.0, 1.0]
    """
    ax, clusters = prepare_axes(ax), range(len(result.jaccard))
    bars = ax.bar(clusters, result.jaccard, color=[get_cluster_color(c) for c in clusters])
    if len(clusters) <= _MAX_LABELED_BARS:
        ax.bar_label(bars, fmt="%.2f", padding=2)
    ax.axhline(STABLE_JACCARD, color="black", linestyle="--", linewidth=1)
    ax.set(
        xlabel="Cluster", ylabel=f"Stability (stable at {STABLE_JACCARD} or more)", ylim=(0, 1.08)
    )
    _set_integer_ticks(ax)
    return ax


def _set_integer_ticks(ax: Axes, max_intervals: int = 12) -> None:
    ax.xaxis.set_major_locator(MaxNLocator(max_intervals, integer=True, min_n_ticks=1))


def _draw_curve(
    ax: Axes,
    values: Mapping[int, float],
    marked_k: int | None,
    errors: Mapping[int, float] | None = None,
    marker_size: float = 5,
) -> None:
    x, y = list(values), [value if math.isfinite(value) else math.nan for value in values.values()]
    y_errors = [errors[k] for k in values] if errors else None
    ax.errorbar(x, y, y_errors, fmt="o-", color=PRIMARY_COLOR, markersize=marker_size, capsize=3)
    if marked_k is not None:
        ax.axvline(marked_k, color=ACCENT_COLOR, linestyle="--", linewidth=1)
    _set_integer_ticks(ax)


def _get_scores(vote: Vote, name: str) -> dict[int, float]:
    if name not in vote.scores:
        advice = f"pass indices={name!r} to choose_k"
        if vote.rule == "auto":
            advice += ", and also rule='auto', because `indices` alone selects k by a majority vote"
        raise ValueError(f"this plot needs the index {name!r}: {advice}")
    return vote.scores[name]


def mean_silhouette(vote: Vote, ax: Axes | None = None) -> Axes:
    """Plot the mean silhouette against k, and mark its maximum.

    Parameters
    ----------
    vote : Vote
        The result of `choose_k` or `score_partitions`. Its indices must include "silhouette",
        as the default indices do.
    ax : matplotlib.axes.Axes, optional
        The Axes to draw on. By default, a new pyplot figure is created.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes that were drawn on.

    Examples
    --------
    >>> import fastkm
    >>> from matplotlib.figure import Figure
    >>> vote = fastkm.choose_k([[0], [1], [10], [11], [20], [21]], [2, 3], indices="silhouette")
    >>> ax = fastkm.plot.mean_silhouette(vote, ax=Figure().add_subplot())
    >>> ax.get_ylabel()
    'Mean silhouette'
    """
    values, ax = _get_scores(vote, "silhouette"), prepare_axes(ax)
    _draw_curve(ax, values, vote.picks["silhouette"], vote.silhouette_errors)
    ax.set(xlabel="Number of clusters", ylabel="Mean silhouette")
    return ax


def elbow(vote: Vote, ax: Axes | None = None) -> Axes:
    """Plot the inertia against the number of clusters k, and mark the selected k.

    The inertia, or within-cluster sum of squares, falls as k grows. Look for the elbow of the
    curve, after which more clusters bring little improvement.

    Parameters
    ----------
    vote : Vote
        The result of `choose_k` or `score_partitions`. For a linkage or for `score_partitions`,
        its indices must include "tracew", as the default indices do.
    ax : matplotlib.axes.Axes, optional
        The Axes to draw on. By default, a new pyplot figure is created.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes that were drawn on.

    Examples
    --------
    >>> import fastkm
    >>> from matplotlib.figure import Figure
    >>> vote = fastkm.choose_k([[0], [1], [10], [11], [20], [21]], [2, 3], indices="ch")
    >>> ax = fastkm.plot.elbow(vote, ax=Figure().add_subplot())
    >>> ax.get_ylabel()
    'Sum of squares within clusters'
    """
    values = {k: fit.inertia for k, fit in vote.fits.items()} or _get_scores(vote, "tracew")
    if 2 in vote.fits:
        values = {1: vote.fits[2].total_ss, **values}
    ax = prepare_axes(ax)
    _draw_curve(ax, values, vote.best_k)
    ax.set(xlabel="Number of clusters", ylabel="Sum of squares within clusters", ylim=(0, None))
    return ax


def gap(vote: Vote, ax: Axes | None = None) -> Axes:
    """Plot the gap statistic against the number of clusters k, and mark the k it selects.

    The gap compares the inertia with that of uniform random data. The curve starts at k = 1 and
    shows the standard errors.

    Parameters
    ----------
    vote : Vote
        The result of `choose_k` or `score_partitions`. The gap is not a default index, so pass
        ``indices="gap"`` or ``indices="all"`` to that function. Also pass ``rule="auto"`` to
        `choose_k`, because `indices` alone makes it select k by a majority vote.
    ax : matplotlib.axes.Axes, optional
        The Axes to draw on. By default, a new pyplot figure is created.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes that were drawn on.

    Examples
    --------
    >>> import fastkm
    >>> from matplotlib.figure import Figure
    >>> X = [[0], [1], [10], [11], [20], [21]]
    >>> vote = fastkm.choose_k(X, [2, 3], indices="gap", rule="auto")
    >>> ax = fastkm.plot.gap(vote, ax=Figure().add_subplot())
    >>> ax.get_ylabel()
    'Gap'
    """
    values, ax = _get_scores(vote, "gap"), prepare_axes(ax)
    if vote.gap_at_one is not None:
        values = {1: vote.gap_at_one, **values}
    _draw_curve(ax, values, vote.picks["gap"], vote.gap_errors)
    ax.set(xlabel="Number of clusters", ylabel="Gap")
    return ax


def indices(vote: Vote, ax: Axes | None = None, per_row: int = 5) -> Axes:
    """Plot each validity index against k in its own panel, and mark the k that it selects.

    Parameters
    ----------
    vote : Vote
        The result of `choose_k` or `score_partitions`.
    ax : matplotlib.axes.Axes, optional
        The Axes to draw on. By default, a new pyplot figure is created.
    per_row : int, default=5
        The number of panels in each row.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes, with the panels as its `child_axes`.

    Examples
    --------
    >>> import fastkm
    >>> from matplotlib.figure import Figure
    >>> vote = fastkm.choose_k([[0], [1], [10], [11], [20], [21]], [2, 3], indices=["ch", "db"])
    >>> ax = fastkm.plot.indices(vote, ax=Figure().add_subplot())
    >>> [panel.get_title() for panel in ax.child_axes]
    ['ch: 3', 'db: 3']
    """
    n_panels = len(vote.scores)
    ax = prepare_axes(ax, (1.9 * min(per_row, n_panels), 1.4 * math.ceil(n_panels / per_row)))
    panels = make_panels(ax, n_panels, per_row, padding=(0.12, 0.42))
    for panel, name in zip(panels, vote.scores, strict=True):
        selected_k = vote.picks[name]
        _draw_curve(panel, vote.scores[name], selected_k, marker_size=2.5)
        panel.set_title(f"{name}: {selected_k or 'no pick'}", fontsize=9, pad=3)
        panel.set(yticks=[], xlim=(min(vote.labels) - 0.5, max(vote.labels) + 0.5))
        panel.tick_params(labelsize=8)
        _set_integer_ticks(panel, 5)
    return ax


def comparison(result: Comparison, ax: Axes | None = None) -> Axes:
    """Plot the best mean silhouette of each method, grouped by metric.

    Parameters
    ----------
    result : Comparison
        The result of `compare_methods`.
    ax : matplotlib.axes.Axes, optional
        The Axes to draw on. By default, a new pyplot figure is created.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes that were drawn on.

    Examples
    --------
    >>> import fastkm
    >>> from matplotlib.figure import Figure
    >>> result = fastkm.compare_methods([[0], [2], [10], [12]], 2)
    >>> ax = fastkm.plot.comparison(result, ax=Figure().add_subplot())
    >>> len(ax.patches)
    9
    """
    entries = result.entries
    ax = prepare_axes(ax, (6.4, 1 + 0.32 * len(entries)))
    metrics = list(dict.fromkeys(entry.metric for entry in entries))
    positions = [i + metrics.index(entry.metric) for i, entry in enumerate(entries)]
    colors = [PRIMARY_COLOR if entry.method == "kmeans" else MUTED_COLOR for entry in entries]
    bars = ax.barh(positions, [entry.silhouette for entry in entries], color=colors)
    ax.bar_label(bars, [f"{e.silhouette:.3f}, k = {e.k}" for e in entries], padding=3, fontsize=9)
    tick_labels = [f"{e.method} ({e.metric})" if len(metrics) > 1 else e.method for e in entries]
    ax.set_yticks(positions, tick_labels)
    ax.set(xlabel="Best mean silhouette", ylim=(positions[-1] + 0.7, -0.7))
    ax.margins(x=0.3)
    return ax
