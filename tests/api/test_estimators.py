"""The estimators, and their compatibility with scikit-learn."""

import inspect
import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import fastkm

X = np.random.default_rng(0).normal(size=(600, 4))

EXPECTED_FAILURES = {
    f"check_sample_weight_equivalence_on_{kind}_data": (
        "it shuffles the weighted rows, and the initialization samples rows by index; "
        "scikit-learn's own estimators fail it too"
    )
    for kind in ("dense", "sparse")
}


@pytest.mark.filterwarnings("ignore::fastkm.FewDistinctRowsWarning")
@estimator_checks.parametrize_with_checks(
    [
        fastkm.KMeans(3),
        fastkm.KMeans(3, algorithm="hartigan"),
        fastkm.KMeans(3, metric="manhattan"),
        fastkm.MiniBatchKMeans(3),
    ],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
)
def test_estimators_pass_sklearn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_global_output_transform_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
    ],
)
def test_kmeans_passes_sklearn_feature_name_and_output_checks(check):
    check("KMeans", fastkm.KMeans(3))


@pytest.mark.parametrize("name", ["KMeans", "MiniBatchKMeans", "k_means", "kmeans_plusplus"])
def test_signatures_match_sklearn(name):
    actual, expected = (
        [
            (p.name, p.kind, p.default)
            for p in inspect.signature(getattr(module, name)).parameters.values()
        ]
        for module in (fastkm, sklearn.cluster)
    )

    if name in ("KMeans", "k_means"):  # "auto" is k-means++, except for many clusters.
        expected = [(*p[:2], "auto") if p[0] == "init" else p for p in expected]
    assert actual[: len(expected)] == expected
    assert actual[len(expected)][0] == "n_threads"


@pytest.mark.parametrize("algorithm", ["lloyd", "elkan"])
@pytest.mark.parametrize("options", [{}, {"tol": 0}, {"max_iter": 3}])
def test_fit_matches_sklearn_from_same_initial_centers(algorithm, options):
    weights = np.random.default_rng(1).random(len(X))
    actual, expected = (
        module.KMeans(6, init=X[:6], algorithm=algorithm, **options).fit(X, sample_weight=weights)
        for module in (fastkm, sklearn.cluster)
    )

    assert_array_equal(actual.labels_, expected.labels_, strict=True)
    assert_allclose(actual.cluster_centers_, expected.cluster_centers_)
    assert_allclose(actual.transform(X), expected.transform(X))
    assert actual.inertia_ == pytest.approx(expected.inertia_)
    assert actual.score(X) == pytest.approx(expected.score(X))
    assert actual.n_iter_ == expected.n_iter_
    assert actual.converged_ == ("max_iter" not in options)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_fit_resets_feature_names(frame):
    model = fastkm.KMeans(2).fit(frame({"a": X[:, 0], "b": X[:, 1]}))

    assert_array_equal(model.feature_names_in_, ["a", "b"])
    assert_array_equal(model.get_feature_names_out(), ["kmeans0", "kmeans1"])
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(frame({"b": X[:, 0], "a": X[:, 1]}))
    assert not hasattr(model.fit(X), "feature_names_in_")


def test_fit_keeps_feature_names_of_standardized_frame():
    frame = pd.DataFrame(X, columns=list("abcd"))

    model = fastkm.KMeans(2, init=pd.DataFrame(X[:2])).fit(fastkm.standardize(frame))

    assert_array_equal(model.feature_names_in_, list("abcd"))
    for swapped in (frame[list("dcba")], fastkm.standardize(frame[list("dcba")])):
        with pytest.raises(ValueError, match="should"):
            model.predict(swapped)


def test_kmeans_works_in_pickled_grid_search():
    pipeline = make_pipeline(StandardScaler(), fastkm.KMeans(random_state=0))
    search = GridSearchCV(pipeline, {"kmeans__n_clusters": [2, 5]}, cv=2).fit(X)

    restored = pickle.loads(pickle.dumps(search))

    assert restored.best_params_ == {"kmeans__n_clusters": 5}
    assert_array_equal(restored.predict(X), search.best_estimator_[-1].labels_)


def test_failed_fit_leaves_estimator_unchanged():
    model = fastkm.KMeans(3).fit(X)

    with pytest.raises(ValueError, match="NaN"):
        model.fit(np.full((9, 2), np.nan))

    assert_array_equal(model.predict(X), model.labels_)


def test_kmeans_raises_or_warns_on_invalid_use():
    with pytest.raises(NotFittedError):
        fastkm.KMeans().predict(X)
    with pytest.raises(ValueError, match="algorithm must be"):
        fastkm.KMeans(algorithm="full").fit(X)
    with pytest.raises(ValueError, match="X has 2 features, but KMeans is expecting 4"):
        fastkm.KMeans().fit(X).predict(X[:, :2])
    with pytest.warns(ConvergenceWarning, match="fewer distinct rows"):
        fastkm.KMeans(2).fit([[1], [1]])
    with pytest.warns(ConvergenceWarning, match="empty.*max_iter"):
        fastkm.KMeans(3, init=[[0], [8], [9]], max_iter=1).fit([[1], [1], [2], [2]])


def test_fit_reads_only_its_parameters_from_subclass_attributes():
    class Subclass(fastkm.KMeans):
        n_clusters = property(lambda self: 3)
        max_iter = 1

        def __init__(self):
            self.random_state = 0

    estimator = Subclass().fit(X)

    assert (len(estimator.cluster_centers_), estimator.n_iter_) == (3, 1)


@pytest.mark.parametrize("estimator_class", [fastkm.KMeans, fastkm.MiniBatchKMeans])
def test_verbose_none_shows_no_progress_on_terminal(estimator_class, monkeypatch, capsys):
    monkeypatch.setattr("fastkm._runtime.progress._DISPLAY_DELAY_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)

    estimator_class(3, verbose=None).fit(X)

    assert capsys.readouterr().err == ""
