"""Scatter plots of a partition, and the loadings of their principal components."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .._data.conversion import as_dense_table
from .._data.labels import encode_labels, sample_by_cluster
from .._data.table import DenseTable, Doubles, Labels, Table
from .._profiling.columns import Columns
from .._profiling.statistics import find_small_clusters
from .._utils.colors import COLORS, get_cluster_color
from .._utils.text import format_count, make_default_column_names
from .._utils.validation import check_count
from ._axes import configure_axis
from ._projection import Projection, compute_observed_means, compute_projection
from ._style import format_label, prepare_axes

_MARKERS = "o^sDvPX"  # The marker changes each time the colors repeat.
_MAX_POINTS = 6_000
_MAX_LABELED_CLUSTERS = 100
_MAX_JITTERED_VALUES = 25  # Integers with at most this range are jittered, to show their density.


def draw_points(ax: Axes, points: Doubles, labels: Labels, max_marker_size: float) -> None:
    marker_size = float(np.clip(90 / math.sqrt(len(points)), 1.8, max_marker_size))
    styles = labels % (len(COLORS) * len(_MARKERS))
    for style in np.unique(styles):
        members = points[styles == style]
        ax.plot(
            *members.T,
            _MARKERS[style // len(COLORS)],
            color=get_cluster_color(style),
            markersize=max_marker_size if len(members) <= 20 else marker_size,
            markeredgewidth=0,
            alpha=0.7,
            rasterized=len(points) > 1000,
        )


def clusters(
    X: Any, labels: Any, ax: Axes | None = None, *, columns: Sequence[Any] | None = None
) -> Axes:
    """Draw a scatter plot of the rows, colored by cluster, with each cluster's median.

    If more than two columns are plotted, the axes are the first two principal components.
    `loadings` shows which columns contribute to them. One or two columns are plotted in their
    original units, even if `X` is the result of `standardize`, and a skewed column gets a
    logarithmic axis. Outliers are drawn at the edge of the plot.

    Parameters
    ----------
    X : array or data frame of shape (n_samples, n_features)
        The data that was clustered. It may have missing values. Above 6,000 rows, the plot shows a
        sample from each cluster.
    labels : array of shape (n_samples,)
        The cluster of each row, as values of any type.
    ax : matplotlib.axes.Axes, optional
        The Axes to draw on. By default, a new pyplot figure is created.
    columns : sequence, optional
        One or two column names to plot. The columns of an array are "x0", "x1" and so on.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes that were drawn on.

    Examples
    --------
    >>> import fastkm
    >>> from matplotlib.figure import Figure
    >>> X = [[0, 0], [1, 0], [9, 9], [9, 8]]
    >>> ax = fastkm.plot.clusters(X, ["a", "a", "b", "b"], ax=Figure().add_subplot())
    >>> [text.get_text() for text in ax.texts]
    ['a', 'b']
    """
    table = _read_table(X)
    labels, classes = encode_labels(labels, table.n_rows)
    names = _get_column_names(table)
    if columns is None and table.n_columns > 2:
        return draw_projection(table, compute_projection(table), labels, classes, ax)
    columns = names if columns is None else columns
    if isinstance(columns, str) or not 1 <= len(columns) <= 2 or not {*columns} <= {*names}:
        raise ValueError(f"columns must be a list of one or two column names of X, got {columns!r}")
    return draw_columns(table, [names.index(name) for name in columns], labels, classes, ax)


def _read_table(X: Any) -> DenseTable:
    table = replace(as_dense_table(X), nan_policy="omit")
    table.check_values()
    return table


def _get_column_names(table: Table) -> list[Any]:
    return list(table.columns or make_default_column_names(table.n_columns))


def _sample_points(table: Table, labels: Labels) -> tuple[Doubles, Labels]:
    encoded, _ = encode_labels(labels)
    rows = sample_by_cluster([encoded], _MAX_POINTS, np.random.default_rng(0))
    return np.asarray(table.take(rows), np.float64), labels[rows]


def draw_projection(
    table: Table, projection: Projection, labels: Labels, classes: Any, ax: Axes | None
) -> Axes:
    """Draw rows whose `labels` are indices into `classes`, on their principal components."""
    points, sample_labels = _sample_points(table, labels)
    # With the column's mean, incomplete rows would form streaks toward the origin.
    for cluster in np.unique(sample_labels[np.isnan(points).any(axis=1)]):
        members = points[sample_labels == cluster]
        means = compute_observed_means(members)
        points[sample_labels == cluster] = np.where(np.isnan(members), means, members)
    ax, sizes = prepare_axes(ax, (6.4, 5)), np.bincount(labels)
    points = projection.apply(points)
    return _draw_scatter(ax, points, sample_labels, sizes, classes, projection.titles, False)


def draw_columns(
    table: Table, indices: list[int], labels: Labels, classes: Any, ax: Axes | None
) -> Axes:
    """Draw one or two columns in their original units, without the rows that lack a value."""
    points, sample_labels = _sample_points(table, labels)
    if table.scaling is not None:
        points = Columns(
            table.n_rows, as_dense_table(table), scaling=table.scaling
        ).to_original_units(points)
    points, names = points[:, indices], _get_column_names(table)
    titles = [format_label(names[index], 40) for index in indices]
    if len(indices) == 1:
        points, titles = np.column_stack([points, sample_labels]), [*titles, "Cluster"]
    ax, is_complete = prepare_axes(ax, (6.4, 5)), ~np.isnan(points).any(axis=1)
    points, sample_labels = points[is_complete], sample_labels[is_complete]
    return _draw_scatter(ax, points, sample_labels, np.bincount(labels), classes, titles, True)


def _draw_scatter(
    ax: Axes,
    points: Doubles,
    labels: Labels,
    sizes: Any,
    classes: Any,
    titles: Sequence[str],
    has_units: bool,
) -> Axes:
    if len(points) == 0:
        ax.set(xlabel=titles[0], ylabel=titles[1])
        return ax
    rng, is_small, shown = np.random.default_rng(0), find_small_clusters(sizes), points.copy()
    bounds = []
    for axis, values, title in zip((ax.xaxis, ax.yaxis), shown.T, titles, strict=True):
        is_discrete = (values == values.round()).all() and np.ptp(values) <= _MAX_JITTERED_VALUES
        limits, is_log = configure_axis(axis, values, labels, is_small, has_units)
        if is_discrete and not is_log and len(values) > 2 * _MAX_JITTERED_VALUES:
            limits = np.array([values.min() - 0.3, values.max() + 0.3])
            axis.set_view_interval(limits[0] - 0.1, limits[1] + 0.1, ignore=True)
            values += rng.uniform(-0.25, 0.25, len(values))
        axis.set_label_text(f"{title} (logarithmic scale)" if is_log else title)
        bounds.append(limits)
    low, high = np.transpose(bounds)
    draw_points(ax, shown.clip(low, high), labels, max_marker_size=5)
    if n_clipped := int(((shown < low) | (shown > high)).any(axis=1).sum()):
        note = f"Drawn at the edge: {format_count(n_clipped, 'point')} beyond the axes"
        ax.set_title(note, loc="right", size=8, color="#52606d")

    present = np.unique(labels)
    for cluster in present if len(present) <= _MAX_LABELED_CLUSTERS else []:
        x, y = np.median(points[labels == cluster], axis=0).clip(low, high)
        color, size = get_cluster_color(cluster), 9 if len(present) <= 15 else 6.5
        box = {"boxstyle": "round,pad=0.25", "fc": "white", "ec": color, "lw": 1.5, "alpha": 0.9}
        text = format_label(classes[cluster], 14)
        ax.text(x, y, text, ha="center", va="center", size=size, bbox=box)
    return ax


def loadings(X: Any, ax: Axes | None = None, *, max_columns: int = 12) -> Axes:
    """Plot how much each column contributes to the first two principal components.

    These components are the axes of the scatter plot that `clusters` draws.

    Parameters
    ----------
    X : array or data frame of shape (n_samples, n_features)
        The rows, with at least two columns. They may have missing values.
    ax : matplotlib.axes.Axes, optional
        The Axes to draw on. By default, a new pyplot figure is created.
    max_columns : int, default=12
        The maximum number of columns to show. Those with the largest loadings are selected.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes that were drawn on.

    Examples
    --------
    >>> import fastkm
    >>> from matplotlib.figure import Figure
    >>> X = [[0, 0, 1], [1, 0, 1], [9, 3, 1], [9, 2, 1]]
    >>> ax = fastkm.plot.loadings(X, ax=Figure().add_subplot())
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['x0', 'x1', 'x2']
    """
    table, max_columns = _read_table(X), check_count("max_columns", max_columns, 1)
    if table.n_columns < 2:
        raise ValueError("X must have at least 2 columns, got 1")
    return draw_loadings(compute_projection(table), _get_column_names(table), ax, max_columns)


def draw_loadings(
    projection: Projection, names: Sequence[Any], ax: Axes | None, max_columns: int = 12
) -> Axes:
    components = projection.components
    shown = np.argsort(-np.hypot(*components.T), kind="stable")[:max_columns]
    shown = shown[np.argsort(-components[shown, 0], kind="stable")]
    ax, positions = prepare_axes(ax, (6.4, 1.6 + 0.33 * len(shown))), np.arange(len(shown))
    for index, color in enumerate(("#323f4b", "#9AA5B1")):
        label, offset = f"Component {index + 1}", 0.38 * index - 0.19
        ax.barh(positions + offset, components[shown, index], 0.38, color=color, label=label)
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set_yticks(positions, [format_label(names[index]) for index in shown])
    ax.set(xlabel="Loading", ylim=(len(shown) - 0.5, -0.5))
    ax.xaxis.set_major_locator(MaxNLocator(5))
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, fontsize=9)
    return ax
