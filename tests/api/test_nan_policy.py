"""nan_policy in the estimator, streams, standardize and the scores."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import compute_silhouettes
from samples import assert_same_fit, make_clusters, remove_values
from scipy import sparse
from sklearn.datasets import load_wine
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import nan_euclidean_distances
from sklearn.utils import get_tags

import fastkm

COMPLETE, LABELS = make_clusters(6 * np.random.default_rng(0).normal(size=(4, 7)), 50, 1)
X = remove_values(COMPLETE, 0.1)
OMIT = {"nan_policy": "omit"}


def test_nan_is_an_error_by_default():
    with pytest.raises(ValueError, match=r"NaN \(a missing value\) at row 0, column 2\b"):
        fastkm.kmeans(X, 4)
    with pytest.raises(ValueError, match="NaN"):
        fastkm.KMeans(4).fit(COMPLETE).predict(X)
    with pytest.raises(ValueError, match="nan_policy must be 'raise' or 'omit', got 'drop'"):
        fastkm.kmeans(X, 4, nan_policy="drop")


def test_estimator_methods_use_the_observed_columns():
    model = pickle.loads(pickle.dumps(fastkm.KMeans(4, random_state=0, **OMIT).fit(X)))
    costs = np.nansum((X[:, np.newaxis] - model.cluster_centers_) ** 2, axis=2)

    assert_array_equal(model.predict(X), model.labels_)
    assert_array_equal(model.predict(X[:1]), model.labels_[:1])
    assert_allclose(model.transform(X), np.sqrt(costs))
    assert model.score(X) == -model.inertia_ == pytest.approx(-costs.min(axis=1).sum())


def test_saved_model_omits_missing_values(tmp_path):
    model = fastkm.KMeans(4, random_state=0, **OMIT).fit(fastkm.standardize(X, **OMIT))

    fastkm.save(model, tmp_path / "model.json")

    assert_array_equal(fastkm.load(tmp_path / "model.json").predict(X), model.labels_)


def test_allow_nan_tag_requires_a_supported_combination():
    assert get_tags(fastkm.KMeans(**OMIT)).input_tags.allow_nan
    assert not get_tags(fastkm.KMeans()).input_tags.allow_nan
    assert not get_tags(fastkm.KMeans(metric="cosine", **OMIT)).input_tags.allow_nan


def test_pandas_na_is_a_missing_value():
    frame = pd.DataFrame(X).astype("Float64")

    result = fastkm.kmeans(frame, 4, random_state=0, **OMIT)

    assert_same_fit(result, fastkm.kmeans(X, 4, random_state=0, **OMIT))


@pytest.mark.parametrize("value", [np.inf, -np.inf, 1e200])
def test_infinite_and_huge_values_are_errors(value):
    invalid = X.copy()
    invalid[150, 3] = value
    model = fastkm.KMeans(4, **OMIT).fit(X)

    for method in (model.predict, model.transform, model.score, model.fit):
        with pytest.raises(ValueError, match="at row 150, column 3"):
            method(invalid)


@pytest.mark.parametrize("convert", [np.asarray, fastkm.scan])
def test_column_without_values_is_an_error(convert):
    rows = X.copy()
    rows[1:, 5], rows[:, 2] = np.nan, 0

    with pytest.raises(ValueError, match="column 5 of X has no observed value"):
        fastkm.kmeans(convert(rows), 4, sample_weight=np.arange(200), **OMIT)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("metric", "cosine"),
        ("metric", "manhattan"),
        ("algorithm", "hartigan"),
        ("algorithm", "hierarchical"),
        ("init", "hierarchical"),
    ],
)
def test_unsupported_option_is_named_if_a_value_is_missing(name, value):
    options = {name: value, "random_state": 0}

    with pytest.raises(ValueError, match=f"{name}='{value}' does not support nan_policy='omit'"):
        fastkm.kmeans(X, 4, **options, **OMIT)
    result = fastkm.kmeans(COMPLETE, 4, **options, **OMIT)
    assert_same_fit(result, fastkm.kmeans(COMPLETE, 4, **options))


def test_sparse_rows_and_cosine_predictions_reject_nan():
    with pytest.raises(ValueError, match="sparse X does not support nan_policy='omit'"):
        fastkm.kmeans(sparse.csr_array(X), 4, **OMIT)
    with pytest.raises(ValueError, match="'omit' requires dense rows and metric='euclidean'"):
        fastkm.kmeans(COMPLETE, 4, metric="cosine", **OMIT).predict(X)


@pytest.mark.parametrize("options", [{}, {"refine": True}, {"max_samples_per_cluster": 20}])
def test_streamed_fit_is_identical_for_any_chunk_size(options, monkeypatch):
    monkeypatch.setattr("fastkm._solvers.chunked.compute_sample_size", lambda *arguments: 60)
    rows = np.vstack([COMPLETE[::3], X, np.full((2, 7), np.nan)])
    options = options | OMIT | {"random_state": 0}
    expected = fastkm.kmeans(fastkm.scan(rows), 4, **options)
    monkeypatch.setattr("fastkm._io.stream._MAX_CHUNK_BYTES", 3000)

    assert_same_fit(fastkm.kmeans(fastkm.scan(rows), 4, **options), expected)
    assert_array_equal(expected.predict(fastkm.scan(rows)), expected.labels)
    assert_array_equal(expected.sizes, np.bincount(expected.labels))


def test_streamed_fit_equals_the_fit_in_memory(monkeypatch):
    monkeypatch.setattr("fastkm._io.stream._MAX_CHUNK_BYTES", 3000)
    options = OMIT | {"init": COMPLETE[:6], "sample_weight": np.arange(200) % 5}

    assert_same_fit(fastkm.kmeans(fastkm.scan(X), 6, **options), fastkm.kmeans(X, 6, **options))


@pytest.mark.parametrize("convert", [np.asarray, fastkm.scan])
def test_standardize_uses_the_observed_values(convert, monkeypatch):
    monkeypatch.setattr("fastkm._standardize._VALUES_PER_STREAMED_BLOCK", 1)
    rows = X.copy()
    rows[:100, 0] = np.nan

    scaled = fastkm.standardize(convert(rows), **OMIT)

    expected = (rows - np.nanmean(rows, axis=0)) / np.nanstd(rows, axis=0, ddof=1)
    assert_allclose(scaled.transform(rows), expected)
    result = fastkm.kmeans(scaled, 4, **OMIT)
    assert_array_equal(result.predict(rows), result.labels)


@pytest.mark.parametrize("convert", [np.asarray, fastkm.scan])
def test_standardize_leaves_a_column_without_values(convert):
    scaling = fastkm.standardize(convert(np.array([[1, np.nan], [3, np.nan]])), **OMIT).scaling

    assert (scaling.mean[1], scaling.scale[1]) == (0, 1)
    assert scaling.bounds.tolist() == [[1, 0], [3, 0]]


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan"])
def test_silhouettes_scale_distances_to_all_columns(metric, each_isa):
    distances = nan_euclidean_distances(X, squared=metric == "sqeuclidean")
    if metric == "manhattan":
        distances = 7 * np.nanmean(np.abs(X[:, np.newaxis] - X), axis=2)
    expected, _ = compute_silhouettes(distances, LABELS)

    results = [fastkm.silhouette_samples(X, LABELS, metric=metric, **OMIT) for _ in each_isa]

    assert_allclose(results[0], expected)
    assert_array_equal(results[0], results[-1])


def test_rows_that_share_no_column_are_a_typical_distance_apart():
    rows = np.array([[0, np.nan], [np.nan, 0], [4, 4], [6, 6], [np.nan, np.nan]])
    labels = np.array([0, 0, 1, 1, 1])
    typical = np.sqrt(2 * np.nanvar(rows, axis=0, ddof=1).sum())
    distances = np.nan_to_num(nan_euclidean_distances(rows), nan=typical) * (1 - np.eye(5))

    silhouettes = fastkm.silhouette_samples(rows, labels, **OMIT)

    assert_allclose(silhouettes, compute_silhouettes(distances, labels)[0], atol=1e-15)


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_silhouette_names_an_unsupported_metric(metric):
    with pytest.raises(ValueError, match=f"metric='{metric}' does not support nan_policy='omit'"):
        fastkm.silhouette_score(X, LABELS, metric=metric, **OMIT)


@pytest.mark.parametrize(
    "score", [fastkm.silhouette_score, fastkm.calinski_harabasz_score, fastkm.davies_bouldin_score]
)
def test_scores_are_near_those_of_the_complete_rows(score):
    expected = score(COMPLETE, LABELS)

    assert score(X, LABELS, **OMIT) == pytest.approx(expected, rel=0.05)
    assert score(COMPLETE, LABELS, **OMIT) == expected


@pytest.mark.parametrize("options", [{}, {"method": "average"}, {"rule": "majority"}])
def test_choose_k_finds_the_planted_clusters(options):
    vote = fastkm.choose_k(X, range(2, 7), **options, **OMIT)

    assert (vote.best_k, vote.has_structure) == (4, True)
    assert adjusted_rand_score(vote.labels[4], LABELS) > 0.95


def test_missing_values_do_not_favor_many_clusters():
    scaled = fastkm.standardize(remove_values(load_wine().data, 0.3), **OMIT)

    assert fastkm.choose_k(scaled, range(2, 13), **OMIT).best_k <= 4


def test_choose_k_finds_no_structure_in_noise():
    noise = remove_values(np.random.default_rng(0).normal(size=(300, 3)), 0.3)

    assert not fastkm.choose_k(fastkm.scan(noise), range(2, 5), **OMIT).has_structure


def test_gap_statistic_finds_the_planted_clusters(monkeypatch):
    monkeypatch.setattr("fastkm._validity.indices.gap.N_REFERENCE_SAMPLES", 5)
    partitions = {k: fastkm.kmeans(X, k, random_state=0, **OMIT).labels for k in range(2, 7)}

    assert fastkm.score_partitions(X, partitions, indices="gap", **OMIT).best_k == 4


def test_planted_clusters_are_stable():
    assert fastkm.assess_stability(X, 4, n_resamples=5, **OMIT).jaccard.min() > 0.95
