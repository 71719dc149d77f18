"""`compare_methods`, `crosstab` and `profile`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import make_clusters
from sklearn.metrics import adjusted_rand_score

import fastkm
from fastkm._solvers import linkage

X, TRUTH = make_clusters([[0, 0], [5, 0], [0, 5]], 50, 1.2)


def test_methods_are_ranked_within_each_metric():
    comparison = fastkm.compare_methods(X, metrics=["euclidean", "manhattan"])

    frame = comparison.to_frame()
    assert frame["metric"].tolist() == ["euclidean"] * 9 + ["manhattan"] * 9
    for _, group in frame.groupby("metric"):
        assert (
            group["rank"].tolist() == (-group["silhouette"].round(10)).rank(method="min").tolist()
        )
        assert group["rank"].is_monotonic_increasing
    for entry in comparison:
        assert entry.silhouette == pytest.approx(
            fastkm.silhouette_score(X, entry.labels, metric=entry.metric)
        )
        assert entry.silhouette == max(entry.silhouettes.values())
    assert comparison["kmeans", "manhattan"].k == 3
    assert "ward.D2" in str(comparison)


def test_a_large_table_is_compared_on_a_sample(monkeypatch):
    monkeypatch.setattr(linkage, "MAX_TREE_ROWS", 100)

    comparison = fastkm.compare_methods(X, methods=["kmeans", "ward"])

    assert "sample of 100 of the 150 rows" in str(comparison)
    assert (
        fastkm.crosstab(comparison["kmeans"].labels, TRUTH[comparison.rows]).adjusted_rand_index
        > 0.8
    )


def test_a_cross_table_counts_pairs_of_labels():
    table = fastkm.crosstab(["b", "a", "a", "b"], [7, 7, -1, 7])

    assert table.to_frame().to_dict("index") == {"a": {-1: 1, 7: 1}, "b": {-1: 0, 7: 2}}
    assert " ".join(str(table).split()).startswith("-1 7 a 1 1 b 0 2 Adjusted Rand index: 0.0000")
    with pytest.raises(ValueError, match="each of 2 rows"):
        fastkm.crosstab([1, 2], [1])
    with pytest.raises(ValueError, match="must be at most 25,000,000"):
        fastkm.crosstab(range(6000), range(6000))


@pytest.mark.parametrize(("n", "k"), [(1, 1), (5, 1), (30, 4), (30, 300), (200_000, 2)])
def test_the_adjusted_rand_index_is_that_of_scikit_learn(n, k):
    rng = np.random.default_rng(0)
    a = rng.integers(k, size=n)
    b = np.where(rng.random(n) < 0.7, a, rng.integers(k, size=n))

    assert fastkm.crosstab(a, b).adjusted_rand_index == pytest.approx(adjusted_rand_score(a, b))


def test_profile_reports_the_original_units():
    frame = pd.DataFrame({"age": [20, 22, 60, 62], "visits": [3, 5, 4, 4], "size": [9, 9, 1, 3]})
    labels = ["young", "young", "old", "old"]

    for data in (frame, fastkm.standardize(frame)):
        result = fastkm.profile(data, labels)
        assert_allclose(result.to_frame(), [[2, 61, 4, 2], [2, 21, 4, 9]])
        assert_array_equal(result.clusters, ["old", "young"])
        assert result.descriptions == ["high age, low size", "low age, high size"]
        assert "young: low age, high size" in str(result)
