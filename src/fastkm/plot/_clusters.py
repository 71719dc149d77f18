"""Plots of one partition."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._data.conversion import as_dense_table
from .._data.labels import encode_labels, sample_by_cluster
from .._data.table import Doubles, Labels
from .._kmeans import kmeans_plusplus
from .._predict import predict_labels
from .._profile import Profile
from .._solvers.in_memory import fit_table
from .._solvers.options import FitOptions
from .._utils.colors import get_cluster_color
from .._utils.validation import RandomState, check_count
from .._validity.scores import silhouette_samples
from ._scatter import draw_points
from ._style import format_label, make_panels, prepare_axes

_MAX_STEP_POINTS = 3_000
_MAX_SILHOUETTES = 20_000
_POINTS_PER_OUTLINE = 200
_MAX_LLOYD_ITERATIONS = 1_000


def silhouettes(
    X: Any, labels: Any, ax: Axes | None = None, *, metric: str = "euclidean", p: float = 2
) -> Axes:
    """Plot the silhouette of each row, grouped by cluster and sorted.

    A row with a value near 1 is well inside its cluster. A row with a negative value is closer to
    another cluster.

    Parameters
    ----------
    X : array or data frame of shape (n_samples, n_features)
        The data that was clustered. Above 20,000 rows, the plot uses a sample from each cluster.
    labels : array of shape (n_samples,)
        The cluster of each row, as values of any type.
    ax : matplotlib.axes.Axes, optional
        The Axes to draw on. By default, a new pyplot figure is created.
    metric : str, default="euclidean"
        The distance between rows. `silhouette_score` lists the built-in metrics.
    p : float, default=2
        The exponent for ``metric="minkowski"``. It must be at least 0.1.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes that were drawn on.

    Examples
    --------
    >>> import fastkm
    >>> from matplotlib.figure import Figure
    >>> X = [[0, 0], [1, 0], [9, 9], [9, 8]]
    >>> ax = fastkm.plot.silhouettes(X, [0, 0, 1, 1], ax=Figure().add_subplot())
    >>> ax.get_ylabel()
    'Cluster'
    """
    table = as_dense_table(X)
    labels, classes = encode_labels(labels, table.n_rows)
    if table.n_rows > _MAX_SILHOUETTES and metric != "precomputed":
        rows = sample_by_cluster([labels], _MAX_SILHOUETTES, np.random.default_rng(0))
        table, labels = table.subset(rows), labels[rows]
    values = silhouette_samples(table, labels, metric=metric, p=p)
    return draw_silhouettes(values, labels, classes, ax)


def draw_silhouettes(values: Doubles, labels: Labels, classes: Any, ax: Axes | None) -> Axes:
    """Draw the silhouette `values` of rows whose `labels` are indices into `classes`."""
    ax = prepare_axes(ax, (6.4, max(4.2, 0.13 * len(classes))))
    spacing = len(values) * min(0.02, 0.3 / len(classes))
    offset = 0.0
    ticks: dict[float, str] = {}
    for cluster, name in enumerate(classes):
        sorted_values = np.sort(values[labels == cluster])[::-1]
        size, color = len(sorted_values), get_cluster_color(cluster)
        if size == 0:
            continue
        edges = np.linspace(0, size, min(size, _POINTS_PER_OUTLINE) + 1).astype(int)
        outline = sorted_values[np.append(edges[:-2], size - 1)]
        ax.stairs(outline, offset + edges, orientation="horizontal", fill=True, color=color)
        midpoint = offset + size / 2
        if not ticks or midpoint - max(ticks) > len(values) / 25 * min(
            1, 10 / len(classes)
        ):  # Skip overlapping tick labels.
            ticks[midpoint] = format_label(name)
        offset += size + spacing
    ax.axvline(values.mean(), color="black", linestyle="--", linewidth=1)
    ax.set_yticks(list(ticks), list(ticks.values()), fontsize=10 if len(classes) <= 15 else 7)
    ax.set(xlabel="Silhouette (dashed: the mean)", ylabel="Cluster", ylim=(offset, -spacing))
    ax.set_xlim(min(values.min() - 0.02, 0), 1)
    return ax


def profiles(described: Profile, ax: Axes | None = None, max_columns: int = 16) -> Axes:
    """Plot a heat map of how each cluster differs from the whole table.

    For each cluster and column, the color shows the cluster's mean minus the overall mean, in
    standard deviations.

    Parameters
    ----------
    described : Profile
        The result of `profile`.
    ax : matplotlib.axes.Axes, optional
        The Axes to draw on. By default, a new pyplot figure is created.
    max_columns : int, default=16
        The maximum number of columns to show. Those that differ most between clusters are selected.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes that were drawn on.

    Examples
    --------
    >>> import fastkm
    >>> from matplotlib.figure import Figure
    >>> X = [[0, 0], [1, 0], [9, 9], [9, 8]]
    >>> ax = fastkm.plot.profiles(fastkm.profile(X, [0, 0, 1, 1]), ax=Figure().add_subplot())
    >>> ax.get_xlabel()
    'Cluster'
    """
    columns = described.select_distinctive_columns(max_columns)
    deviations, k = described.deviations[:, columns].T, len(described.clusters)
    ax = prepare_axes(ax, (max(6.4, 2.5 + 0.16 * k), 1.6 + 0.33 * len(columns)))
    limit = float(np.clip(np.abs(deviations).max(), 1, 3))
    image = ax.imshow(deviations, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
    if k <= 10:
        for (row, column), value in np.ndenumerate(deviations):
            color = "white" if abs(value) > 0.6 * limit else "black"
            text = f"{round(value, 1) + 0:+.1f}"  # Adding 0 converts -0.0 to 0.0.
            ax.text(column, row, text, ha="center", va="center", size=9, color=color)
    ticks = range(0, k, 1 if k <= 12 else math.ceil(k / 10))
    tick_labels = [format_label((described.names or described.clusters)[i], 14) for i in ticks]
    ax.set_xticks(ticks, tick_labels, rotation=90 if sum(map(len, tick_labels)) > 45 else 0)
    ax.set_yticks(range(len(columns)), [format_label(described.columns[i]) for i in columns])
    ax.set_xlabel("Cluster")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.figure.colorbar(image, ax=ax, label="Standard deviations from the mean", aspect=30)
    return ax


def steps(
    X: Any, init: Any, ax: Axes | None = None, *, n_panels: int = 6, random_state: RandomState = 0
) -> Axes:
    """Show how Lloyd's algorithm moves the centers, with one panel for each iteration.

    The panels show the initial centers, the first iterations and the last iteration.

    Parameters
    ----------
    X : array or data frame of shape (n_samples, 2)
        The data to cluster. The plot shows at most 3,000 of its rows.
    init : array of shape (n_clusters, 2) or int
        The initial centers, or the number of centers to choose by k-means++.
    ax : matplotlib.axes.Axes, optional
        The Axes to draw on. By default, a new pyplot figure is created.
    n_panels : int, default=6
        The maximum number of panels, from 2 to 60.
    random_state : int, RandomState, Generator or None, default=0
        The random seed of k-means++.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes, with the panels as its `child_axes`.

    Examples
    --------
    >>> import fastkm
    >>> from matplotlib.figure import Figure
    >>> X = [[0, 0], [1, 0], [9, 9], [9, 8]]
    >>> ax = fastkm.plot.steps(X, init=X[:2], ax=Figure().add_subplot())
    >>> ax.child_axes[0].get_title()
    'Start'
    """
    table = as_dense_table(X)
    if table.n_columns != 2:
        raise ValueError(f"X must have 2 columns, got {table.n_columns}")
    n_panels = check_count("n_panels", n_panels, 2, 60)
    if np.ndim(init) == 0:
        init = kmeans_plusplus(table, init, random_state=random_state)[0]
    history = [as_dense_table(init, "init").take(slice(None))]  # The centers of each iteration.
    n_clusters = len(history[0])
    for _ in range(_MAX_LLOYD_ITERATIONS):
        fit = fit_table(table, FitOptions(n_clusters, history[-1], max_iter=1, random_state=0))
        history.append(fit.centers)
        if fit.converged and fit.stop_reason != "tolerance":
            break

    n_iter = len(history) - 1
    iterations = [*range(min(n_iter, n_panels - 1)), n_iter]
    rows = np.random.default_rng(0).permutation(table.n_rows)[:_MAX_STEP_POINTS]
    points = np.asarray(table.take(rows), np.float64)
    colors = [get_cluster_color(cluster) for cluster in range(n_clusters)]
    ax = prepare_axes(ax, (3.1 * min(len(iterations), 3), 2.9 * math.ceil(len(iterations) / 3)))
    panels = make_panels(ax, len(iterations), per_row=3, padding=(0.06, 0.16))
    for panel, iteration in zip(panels, iterations, strict=True):
        labels = predict_labels(as_dense_table(points), history[iteration], None)
        draw_points(panel, points, labels, max_marker_size=4)
        x, y = np.moveaxis(np.array(history[: iteration + 1]), -1, 0)
        panel.plot(x, y, color="black", linewidth=1)
        panel.scatter(x[-1], y[-1], 90, colors, marker="X", edgecolors="black", zorder=3)
        suffix = ", converged" if iteration == n_iter and fit.converged else ""
        title = f"Iteration {iteration}{suffix}" if iteration else "Start"
        panel.set(title=title, xticks=[], yticks=[])
    return ax
