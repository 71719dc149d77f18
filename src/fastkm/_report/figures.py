"""The plots of the HTML report, as SVG data URLs."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from threading import Lock
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from .. import plot
from .._pairwise.metric_space import make_metric_space
from .._solvers.linkage import LINKAGES
from ..plot._clusters import draw_silhouettes
from ..plot._dendrogram import compute_tree, draw_dendrogram
from ..plot._projection import compute_projection
from ..plot._scatter import draw_columns, draw_loadings, draw_projection
from .analysis import Analysis

_WIDTH, _HEIGHT, _SCATTER_HEIGHT = 4.9, 3.2, 3.9  # In inches.
_INDEX_BY_FIGURE = {"mean_silhouette": "silhouette", "elbow": "tracew", "gap": "gap"}
_DISTINCT_SAMPLE_ROWS, _MIN_DISTINCT_VALUES = 1_000, 25

_Plot = tuple[str, Callable[..., Any], float]  # A name, a function of `ax`, and a height.
_STYLE_LOCK = Lock()  # Matplotlib's settings and the warning filters are global.


def render_figures(analysis: Analysis, is_fit: bool) -> dict[str, str]:
    plots = [*_iter_scatter_plots(analysis), *_iter_quality_plots(analysis, is_fit)]
    return {name: _render_figure(draw, height) for name, draw, height in plots}


def _render_figure(draw: Callable[..., Any], height: float) -> str:
    """Return an SVG data URL. Browsers run no scripts in an image, so user text is inert."""
    svg = io.BytesIO()
    # The browser renders the text, so glyphs that Matplotlib's font lacks are still shown.
    style: Any = {"svg.fonttype": "none", "svg.hashsalt": "fastkm", "text.usetex": False}
    with _STYLE_LOCK, matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(_WIDTH, height))
        draw(ax=figure.add_subplot())
        # A layout engine would make `savefig` draw the figure twice.
        figure.tight_layout(pad=0.5)
        figure.set_layout_engine(None)
        figure.savefig(svg, format="svg", dpi=160, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _iter_scatter_plots(analysis: Analysis) -> Iterator[_Plot]:
    # Names would cover each other and the points, so the page has a legend.
    labels, classes, scaled = analysis.labels, range(analysis.k), analysis.scaled_rows
    if indices := _select_plotted_columns(analysis):
        yield (
            "columns",
            partial(draw_columns, analysis.rows, indices, labels, classes),
            _SCATTER_HEIGHT,
        )
    if scaled.n_columns > max(len(indices), 1):
        projection = compute_projection(scaled)
        yield (
            "projection",
            partial(draw_projection, scaled, projection, labels, classes),
            _SCATTER_HEIGHT,
        )
        names = analysis.model.features or scaled.columns or ()
        yield (
            "loadings",
            partial(draw_loadings, projection, names),
            min(_SCATTER_HEIGHT, 1.6 + 0.3 * len(names)),
        )


def _select_plotted_columns(analysis: Analysis) -> list[int]:
    """Return the indices in `analysis.rows` of the two columns that best separate the clusters.

    The first differs most between the clusters. The second adds most to what the first shows.
    """
    profile, names = analysis.summary, list(analysis.rows.columns or ())
    if len(profile.columns) <= 2:
        return [names.index(name) for name in profile.columns]
    contrasts = profile.contrasts.clip(-2, 2) * np.sqrt(profile.sizes)[:, np.newaxis]
    # In a column with few distinct values, the points hide each other.
    sample = analysis.rows.take(
        slice(None, None, 1 + analysis.rows.n_rows // _DISTINCT_SAMPLE_ROWS)
    )
    n_distinct = np.array(
        [len(np.unique(sample[:, names.index(name)])) for name in profile.columns]
    )
    contrasts *= np.minimum(n_distinct / _MIN_DISTINCT_VALUES, 1)
    first = int((contrasts**2).sum(axis=0).argmax())
    direction = contrasts[:, first] / (np.linalg.norm(contrasts[:, first]) or 1)
    scores = (contrasts**2).sum(axis=0) - (direction @ contrasts) ** 2
    scores[first] = -np.inf
    return [names.index(profile.columns[index]) for index in (first, int(scores.argmax()))]


def _iter_quality_plots(analysis: Analysis, is_fit: bool) -> Iterator[_Plot]:
    classes = analysis.model.names or range(analysis.k)
    method, vote = analysis.model.method, analysis.vote
    if (sums := analysis.pair_sums) is not None:
        labels = analysis.summary.clusters[sums.labels]
        draw = partial(draw_silhouettes, sums.silhouette_values, labels, classes)
        yield "silhouettes", draw, min(max(_HEIGHT, 0.13 * analysis.k), 7)
    if is_fit and method in LINKAGES and len(analysis.labels) > 1:
        space = make_metric_space(
            analysis.scaled_rows, analysis.metric, analysis.p, analysis.context
        )
        tree = compute_tree(space, method, analysis.context)
        yield "dendrogram", partial(draw_dendrogram, tree, analysis.labels, classes), _HEIGHT
    if vote is not None:
        name = "support" if vote.support else "votes"
        yield name, partial(getattr(plot, name), vote), _HEIGHT
        for name, index in _INDEX_BY_FIGURE.items():
            if index in vote.scores:
                yield name, partial(getattr(plot, name), vote), _HEIGHT
    if analysis.comparison is not None:
        height = 0.8 + 0.3 * len(analysis.comparison.entries)
        yield "comparison", partial(plot.comparison, analysis.comparison), height
