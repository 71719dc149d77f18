"""The dendrogram of a linkage."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from .._data.conversion import as_dense_table
from .._data.table import Doubles, Labels
from .._pairwise.metric_space import MetricSpace, make_metric_space
from .._runtime.context import ExecutionContext
from .._solvers.linkage import LINKAGES, compute_linkage, cut_tree
from .._solvers.methods import check_method
from .._utils.colors import get_cluster_color
from .._utils.text import format_choices
from .._utils.validation import check_n_clusters
from ._style import format_label, prepare_axes

_MIN_LEAVES, _MAX_LEAVES = 30, 200


def dendrogram(
    X: Any,
    n_clusters: int,
    ax: Axes | None = None,
    *,
    method: str = "ward.D2",
    metric: str = "euclidean",
    p: float = 2,
) -> Axes:
    """Run agglomerative clustering, and draw the top of its tree with a color per cluster.

    Parameters
    ----------
    X : array or data frame of shape (n_samples, n_features)
        The data to cluster, with at most 7,500 rows.
    n_clusters : int
        The number of clusters at which the tree is cut.
    ax : matplotlib.axes.Axes, optional
        The Axes to draw on. By default, a new pyplot figure is created.
    method : str, default="ward.D2"
        The linkage, which defines the distance between clusters. `choose_k` lists the choices.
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
    >>> ax = fastkm.plot.dendrogram([[0], [1], [9], [11]], 2, ax=Figure().add_subplot())
    >>> [label.get_text() for label in ax.get_xticklabels()]
    ['0', '1']
    """
    if (method := check_method(method)) not in LINKAGES:
        raise ValueError(f"method must be a linkage, {format_choices(LINKAGES)}; got {method!r}")
    table, context = as_dense_table(X), ExecutionContext()
    if table.n_rows < 2:
        raise ValueError("X must have at least 2 rows, got 1")
    k = check_n_clusters(n_clusters, table.n_rows)
    tree = compute_tree(make_metric_space(table, metric, p, context), method, context)
    if (labels := cut_tree(tree, [k]).get(k)) is None:
        raise ValueError(f"X has fewer than n_clusters={k} distinct rows")
    return draw_dendrogram(tree, labels, range(k), ax)


def compute_tree(space: MetricSpace, method: str, context: ExecutionContext) -> Doubles:
    """Return SciPy's linkage matrix, with R's heights in the units of the distances."""
    tree, takes_roots = compute_linkage(space, method, context), LINKAGES[method][1]
    tree[:, 2] = np.ldexp(tree[:, 2] ** (2 if takes_roots else 1), space.exponent)
    return tree


def draw_dendrogram(tree: Doubles, labels: Labels, classes: Any, ax: Axes | None) -> Axes:
    """Draw SciPy's linkage matrix. `labels` are a cut of it, as indices into `classes`."""
    from scipy.cluster import hierarchy

    n_rows, k = len(labels), len(classes)
    node_clusters = labels.tolist()
    for child in tree[:, 0].astype(int).tolist():
        node_clusters.append(node_clusters[child])

    def get_node_color(node: int) -> str:
        return get_cluster_color(node_clusters[node]) if node < 2 * n_rows - k else "#9AA5B1"

    n_leaves = min(max(_MIN_LEAVES, 2 * k), _MAX_LEAVES)
    layout = hierarchy.dendrogram(
        tree, n_leaves, "lastp", no_plot=True, link_color_func=get_node_color
    )
    ax = prepare_axes(ax)
    links = np.stack([layout["icoord"], layout["dcoord"]], axis=-1)
    ax.add_collection(LineCollection(list(links), colors=layout["color_list"], linewidths=1.3))
    positions = 5 + 10 * np.arange(len(layout["leaves"]))  # SciPy's coordinates of the leaves.
    leaf_clusters = np.array([node_clusters[leaf] for leaf in layout["leaves"]])
    colors = [get_node_color(leaf) for leaf in layout["leaves"]]
    ax.scatter(positions, np.zeros(len(positions)), 14, colors, clip_on=False, zorder=3)
    if 1 < k < n_rows:
        ax.axhline(tree[-k : n_rows - k + 1, 2].mean(), color="black", linestyle="--", linewidth=1)
    present = np.unique(leaf_clusters).tolist() if k <= _MIN_LEAVES else []
    names = [format_label(classes[cluster], 14) for cluster in present]
    ticks = [positions[leaf_clusters == cluster].mean() for cluster in present]
    ax.set_xticks(ticks, names, rotation=90 if max(map(len, names), default=0) > 2 else 0)
    ax.tick_params(axis="x", length=0, pad=6)
    ax.set(xlabel="Cluster", ylabel="Merge height", xlim=(0, positions[-1] + 5))
    ax.set_ylim(0, 1.05 * tree[:, 2].max() or 1)
    return ax
