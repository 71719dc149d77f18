"""Spherical k-means and k-medians."""

import numpy as np
import oracles
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import KINDS, SHAPES, make_clusters, make_random_case
from scipy.spatial.distance import cdist

import fastkm

ignore_few_distinct_rows = pytest.mark.filterwarnings("ignore::fastkm.FewDistinctRowsWarning")


def compute_manhattan_distances(X, centers):
    return oracles.compute_squared_distances(X, centers, term=np.abs)


def normalize_rows(X):
    return X / np.linalg.norm(X, axis=-1, keepdims=True)


@ignore_few_distinct_rows
@pytest.mark.parametrize("seed", range(len(SHAPES)))
@pytest.mark.parametrize("kind", KINDS)
def test_kmedians_returns_nearest_labels_and_median_centers(kind, seed, each_plan):
    X, k, _ = make_random_case(kind, seed)
    repeats = np.random.default_rng(seed).integers(4, size=len(X)) if seed % 2 else None
    options = {"sample_weight": repeats, "n_init": 1, "tol": 0, "random_state": seed}

    result, *others = [
        fastkm.kmeans(X, k, metric="manhattan", **options)
        for _, plan in each_plan
        if plan is None or seed < (3 if kind == "near ties" else 2)
    ]

    X, repeats = X.astype("f8"), np.ones(len(X), int) if repeats is None else repeats
    distances = compute_manhattan_distances(X, result.centers)
    assert_array_equal(result.labels, distances.argmin(axis=1))
    assert_array_equal(result.predict(X), result.labels)
    assert result.inertia == pytest.approx(repeats @ distances.min(axis=1), rel=1e-12, abs=0)
    rows, labels = np.repeat(X, repeats, axis=0), np.repeat(result.labels, repeats)
    total = np.abs(rows - np.median(rows, axis=0)).sum()
    assert result.total_ss == pytest.approx(total, rel=1e-12, abs=0)
    assert result.converged
    for cluster in np.unique(labels):
        median = np.median(rows[labels == cluster], axis=0)
        assert_array_equal(result.centers[cluster], median.astype(result.centers.dtype))
    for other in others:
        oracles.assert_same_bits(other, result)


@pytest.mark.parametrize("seed", range(0, len(SHAPES), 2))
@pytest.mark.parametrize("kind", KINDS)
def test_kmeans_plusplus_samples_by_manhattan_distance(kind, seed, each_isa):
    X, k, weights = make_random_case(kind, seed)
    k = min(k, len(np.unique(X if weights is None else X[weights > 0], axis=0)))
    options = {"sample_weight": weights, "random_state": seed, "n_local_trials": 3}

    for _ in each_isa:
        _, rows = fastkm.kmeans_plusplus(X, k, metric="manhattan", **options)
        oracles.assert_greedy_plus_plus(X, rows, seed, 3, weights, np.abs)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("n", "d", "k"), [(300, 3, 5), (2500, 40, 20), (400, 130, 33)])
def test_spherical_kmeans_matches_oracle(n, d, k, dtype, each_plan):
    rng = np.random.default_rng(0)
    X = (rng.normal(0.3, 1, (n, d)) * rng.lognormal(0, 3, (n, 1))).astype(dtype)
    weights, directions = rng.random(n), normalize_rows(X.astype("f8"))
    centers = directions[:k]
    for _ in range(8):
        labels = (directions @ centers.T).argmax(axis=1)
        centers = normalize_rows((weights * (labels == np.arange(k)[:, np.newaxis])) @ directions)
    distances = cdist(X, centers, "cosine")
    options = {"init": X[:k], "sample_weight": weights, "max_iter": 8, "tol": 0}

    result, *others = [fastkm.kmeans(X, k, metric="cosine", **options) for _ in each_plan]

    assert_array_equal(result.labels, distances.argmin(axis=1))
    assert_allclose(result.centers, centers, atol=1e-7)
    assert result.inertia == pytest.approx(weights @ distances.min(axis=1))
    assert result.total_ss == pytest.approx(weights.sum() - np.linalg.norm(weights @ directions))
    for other in others:
        oracles.assert_same_bits(other, result)


@pytest.mark.parametrize("scale", [1, 0.1, 1 / 3])
def test_kmedians_is_invariant_to_weight_scale(scale):
    weights = np.array([1, 2, 3]) * scale

    result = fastkm.kmeans([[0], [1], [10]], 1, metric="manhattan", sample_weight=weights)

    assert result.centers == 5.5


def test_cosine_metric_is_invariant_to_row_norm():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 9))
    rescaled = np.ldexp(X, rng.integers(-900, 900, size=(500, 1)))

    oracles.assert_same_bits(
        *(fastkm.kmeans(rows, 6, metric="cosine", random_state=0) for rows in (X, rescaled))
    )


def test_cosine_metric_rejects_zero_rows():
    X = np.random.default_rng(0).normal(size=(50, 3))
    model = fastkm.KMeans(2, metric="cosine").fit(X)
    X[7] = 0

    for call in (model.predict, model.transform, model.score, model.fit):
        with pytest.raises(ValueError, match="row 7 of X is all zeros"):
            call(X)
    with pytest.raises(ValueError, match="row 1 of init is all zeros"):
        fastkm.kmeans(X[:7], 2, init=X[6:8], metric="cosine")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_cosine_metric_handles_duplicate_and_opposite_directions(dtype):
    directions = np.repeat([[0.1, 0.7], [-3, 0.2]], 20, axis=0)
    X = (directions * 2.0 ** np.arange(40)[:, None]).astype(dtype)

    with pytest.warns(fastkm.FewDistinctRowsWarning, match="fewer distinct"):
        assert fastkm.kmeans(X, 4, metric="cosine", random_state=0).n_iter < 6
    assert fastkm.kmeans([[1, 0], [-2, 0]], 1, metric="cosine").inertia == 2


@pytest.mark.parametrize(
    ("metric", "scipy_metric"), [("cosine", "cosine"), ("manhattan", "cityblock")]
)
def test_estimator_and_saved_model_use_fitted_metric(metric, scipy_metric, tmp_path):
    X = np.random.default_rng(0).normal(size=(3000, 20))
    serial, parallel = (
        fastkm.KMeans(7, metric=metric, refine=True, random_state=0, n_threads=n).fit(X)
        for n in (1, 2)
    )
    fastkm.save(serial, tmp_path / "model")

    assert_array_equal(serial.cluster_centers_, parallel.cluster_centers_)
    assert_allclose(serial.transform(X), cdist(X, serial.cluster_centers_, scipy_metric))
    assert serial.score(X) == -serial.inertia_
    assert serial.inertia_ <= fastkm.kmeans(X, 7, metric=metric, random_state=0).inertia
    assert_array_equal(fastkm.load(tmp_path / "model").predict(X), serial.labels_)


@pytest.mark.parametrize(
    ("method", "metric"),
    [("spherical", "cosine"), ("kmedians", "manhattan"), ("hartigan", "euclidean")],
)
def test_choose_k_scores_each_method_with_its_metric(method, metric, run_cli):
    X, true_labels = make_clusters(9 * np.eye(3), 40, 1)
    pd.DataFrame(X, columns=list("abc")).to_csv("in.csv", index=False)

    vote = fastkm.choose_k(X, range(2, 6), method=method, indices="all")
    fitted = run_cli("compare", "in.csv", "--method", method, "--model", "m", "--json").json

    assert (vote.best_k, vote.fits[3].metric) == (3, metric)
    assert vote.scores["silhouette"][3] == pytest.approx(
        fastkm.silhouette_score(X, true_labels, metric=metric)
    )
    assert fastkm.compare_methods(X, methods=method).entries[0].metric == metric
    predicted = run_cli("predict", "m", "in.csv", "--json").json
    for key in ("metric", "sizes", "inertia", "silhouette"):
        assert predicted[key] == fitted[key]
    assert (fitted["metric"], fastkm.load("m").distance) == (metric, metric)


@ignore_few_distinct_rows
@pytest.mark.parametrize("offset", [1e3, 1e5])
def test_cosine_metric_rounds_center_of_empty_cluster_to_input_dtype(offset):
    for seed in range(50):
        X = (np.random.default_rng(seed).normal(size=(60, 2)) + offset).astype(np.float32)

        fit = fastkm.kmeans(X, 40, metric="cosine", init=X[:40], sample_weight=np.arange(60) % 2)

        assert_array_equal(fit.predict(X), fit.labels)
