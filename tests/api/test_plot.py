import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from samples import make_clusters

import fastkm
from fastkm import plot

X, TRUTH = make_clusters([[0, 0], [6, 0], [0, 6]], 40, 1)
VOTE = fastkm.choose_k(X, range(2, 7), indices="all")
PLOTS = {
    "votes": [VOTE],
    "support": [fastkm.choose_k(X, range(2, 7))],
    "stability": [fastkm.assess_stability(X, 3, n_resamples=5)],
    "mean_silhouette": [VOTE],
    "elbow": [VOTE],
    "gap": [VOTE],
    "indices": [VOTE],
    "silhouettes": [X, TRUTH],
    "clusters": [X, TRUTH],
    "loadings": [X],
    "dendrogram": [X, 3],
    "profiles": [fastkm.profile(X, TRUTH)],
    "comparison": [fastkm.compare_methods(X, metrics=["euclidean", "manhattan"])],
    "steps": [X, 3],
}


@pytest.fixture
def ax():
    axes = Figure().add_subplot()
    yield axes
    axes.figure.draw_without_rendering()  # Invalid mathtext raises only when it is drawn.


@pytest.mark.parametrize("name", plot.__all__)
def test_each_plot_draws_on_the_given_axes_or_on_new_ones(name, ax):
    pyplot.switch_backend("agg")

    given_ax, new = getattr(plot, name)(*PLOTS[name], ax=ax), getattr(plot, name)(*PLOTS[name])

    pyplot.close(new.figure)
    assert given_ax is ax
    assert all(axes.has_data() or axes.child_axes for axes in (given_ax, new))


def test_bar_heights_equal_the_vote_counts(ax):
    heights = [bar.get_height() for bar in plot.votes(VOTE, ax).patches]

    assert heights == [VOTE.votes.get(k, 0) for k in range(2, 7)]


def test_the_elbow_starts_at_one_cluster(ax):
    curve = plot.elbow(VOTE, ax).lines[0]

    assert_allclose(
        curve.get_xydata()[:2], [[1, X.var(axis=0).sum() * 120], [2, VOTE.fits[2].inertia]]
    )


def test_a_plot_names_the_index_that_it_lacks():
    with pytest.raises(ValueError, match="needs the index 'gap'"):
        plot.gap(fastkm.choose_k(X, indices="ch"))


def test_gap_explains_how_to_keep_the_default_rule():
    with pytest.raises(ValueError, match="indices='gap' to choose_k, and also rule='auto'"):
        plot.gap(fastkm.choose_k(X, [2, 3]))


def test_stability_labels_its_axis_as_the_summary_does(ax):
    plot.stability(fastkm.assess_stability(X, 2, n_resamples=2), ax=ax)

    assert ax.get_ylabel() == "Stability (stable at 0.75 or more)"


def test_the_components_are_the_principal_ones(ax):
    wide = np.random.default_rng(0).normal(size=(500, 40)) * np.r_[10, 5, np.ones(38)]
    variance_ratios = np.linalg.eigvalsh(np.cov(wide.T))[::-1] / wide.var(axis=0, ddof=1).sum()

    plot.clusters(wide, np.arange(500) % 2, ax)

    assert f"{variance_ratios[0]:.0%}" in ax.get_xlabel()
    assert f"{variance_ratios[1]:.0%}" in ax.get_ylabel()


def test_last_step_shows_the_centers_of_the_fit(ax):
    last = plot.steps(X, X[:3], ax, n_panels=3).child_axes[-1]

    assert last.get_title().endswith("converged")
    assert_allclose(
        last.collections[0].get_offsets(), fastkm.kmeans(X, 3, init=X[:3], tol=0).centers
    )


@pytest.mark.parametrize("n_columns", [1, 2])
def test_dollar_signs_are_escaped(n_columns, ax):
    frame = pd.DataFrame(X, columns=[r"$\bad{$", "US$ or C$"]).iloc[:, :n_columns]
    labels = np.array(["$_$", "$$", "$^$"])[TRUTH]

    plot.clusters(frame, labels, ax)
    plot.silhouettes(frame, labels, ax.figure.add_subplot())
    plot.profiles(fastkm.profile(frame, labels), ax.figure.add_subplot())

    assert ax.get_xlabel() == r"\$\bad{\$"


def test_many_rows_and_clusters_draw_few_points(ax):
    rng = np.random.default_rng(0)

    plot.clusters(rng.normal(size=(200_000, 3)), rng.integers(50, size=200_000), ax)

    assert sum(len(line.get_xdata()) for line in ax.lines) < 7000
    assert len({(line.get_color(), line.get_marker()) for line in ax.lines}) == 50


def test_two_standardized_columns_are_drawn_in_their_original_units(ax):
    frame = pd.DataFrame(X * [3, 1000] + [1990, 50_000], columns=["year", "income"])

    plot.clusters(fastkm.standardize(frame), TRUTH, ax)
    ax.figure.draw_without_rendering()

    assert_allclose(ax.lines[0].get_xydata(), frame[TRUTH == 0])
    assert "2000" in [label.get_text() for label in ax.get_xticklabels()]


def test_outliers_are_drawn_at_the_edge(ax):
    rows = np.vstack([X, [[-1e6, 0], [-1e6, 1]]])

    plot.clusters(rows, [*TRUTH, 0, 3], ax)

    assert -10 < ax.get_xlim()[0] < ax.lines[3].get_xdata()[0] < X[:, 0].min()
    assert "2 points beyond" in ax.get_title("right")


@pytest.mark.parametrize(("minimum", "expected"), [(0, "symlog"), (1, "log")])
def test_a_skewed_column_gets_a_logarithmic_axis(minimum, expected, ax):
    frame = pd.DataFrame({"a": X[:, 0], "b": 0, "spend": np.exp(X[:, 1]).round() + minimum})

    plot.clusters(frame, TRUTH, ax, columns=["a", "spend"])

    assert (ax.get_xscale(), ax.get_yscale()) == ("linear", expected)


@pytest.mark.parametrize("n_columns", [1, 2, 4])
def test_rows_with_missing_values_are_drawn(n_columns, ax):
    rows = np.hstack([X, X])[:, :n_columns]
    rows[::7, 0] = np.nan

    plot.clusters(rows, TRUTH, ax)

    points = np.vstack([line.get_xydata() for line in ax.lines])
    assert np.isfinite(points).all()
    assert len(points) == (120 if n_columns > 2 else 102)


def test_loadings_are_the_eigenvectors_of_the_covariance(ax):
    rows = np.random.default_rng(0).normal(size=(200, 3)) @ [[3, 1, 0], [0, 2, 1], [0, 0, 0.5]]
    expected = np.linalg.eigh(np.cov(rows.T))[1][:, :0:-1]

    plot.loadings(rows, ax)

    order = [int(label.get_text()[1:]) for label in ax.get_yticklabels()]
    widths = np.reshape([bar.get_width() for bar in ax.patches], (2, 3))
    assert_allclose(np.abs(widths @ expected[order]), np.eye(2), atol=1e-9)


def test_the_dendrogram_is_cut_between_two_merges_and_colors_each_cluster(ax):
    plot.dendrogram([[0], [1], [10], [12], [40]], 3, ax, method="single")

    links = ax.collections[0]
    assert sorted(link[1, 1] for link in links.get_segments()) == [1, 2, 9, 28]
    assert ax.lines[0].get_ydata()[0] == 5.5
    assert len({tuple(color) for color in links.get_colors()}) == 3  # Two clusters, and gray.
