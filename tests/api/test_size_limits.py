"""size_min and size_max in kmeans, KMeans, segment and the command line."""

import pickle
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_same_partition
from sklearn.base import clone
from sklearn.utils import get_tags

import fastkm
import fastkm.dask

X = np.random.default_rng(0).lognormal(size=(300, 2))
FRAME = pd.DataFrame(X, columns=["spend", "visits"])
FIT = ["fit", "in.csv", "-k", 4, "--no-standardize", "--transform", "none"]


@pytest.fixture
def run_fit(run_cli):
    FRAME.to_csv("in.csv", index=False)
    return lambda *options: run_cli(*FIT, *options)


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"size_min": 76}, r"size_min=76 is infeasible: .* 4 \* 76 = 304 rows, .* 300\. .* 75"),
        ({"size_max": 74}, r"size_max=74 is infeasible: .* 4 \* 74 = 296 rows, .* 300\. .* 75"),
        ({"size_min": 9, "size_max": 8}, "size_min=9 is greater than size_max=8"),
        ({"size_min": -1}, "size_min must be at least 0, got -1"),
        ({"size_max": 0}, "size_max must be at least 1, got 0"),
        ({"size_max": 0.5}, "size_max must be an integer, got 0.5"),
    ],
)
def test_invalid_limits_raise(limits, message):
    with pytest.raises(ValueError, match=message):
        fastkm.kmeans(X, 4, **limits)


def test_too_many_clusters_raise():
    with pytest.raises(ValueError, match="size_max=2 supports at most 10000 clusters"):
        fastkm.kmeans(np.zeros((20_000, 1)), 10_001, size_max=2)


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (scipy.sparse.csr_array(X), {}, "sparse input"),
        (fastkm.scan(X), {}, "streamed input"),
        (X, {"algorithm": "hartigan"}, "algorithm='hartigan'"),
        (X, {"algorithm": "hierarchical"}, "algorithm='hierarchical'"),
        (X[:, :1], {"algorithm": "optimal"}, "algorithm='optimal'"),
        (X, {"metric": "manhattan"}, "metric='manhattan'"),
        (X, {"max_samples_per_cluster": 10}, "max_samples_per_cluster=10"),
        (X, {"compute_labels": False}, "compute_labels=False"),
        (np.where(X > 9, np.nan, X), {"nan_policy": "omit"}, "nan_policy='omit'"),
    ],
)
def test_unsupported_combination_is_named(rows, options, cause):
    with pytest.raises(ValueError, match=f"a fit with size_max=80 .*{cause}"):
        fastkm.kmeans(rows, 4, size_max=80, **options)


def test_dask_input_is_named():
    with pytest.raises(ValueError, match=r"a fit with size_max=80 .*Dask input"):
        fastkm.dask.KMeans(4, size_max=80).fit(da.from_array(X))


@pytest.mark.parametrize(
    "options",
    [
        {"init": "random", "n_init": 3},
        {"init": "hierarchical"},
        {"init": X[:4], "refine": True},
        {"init": lambda X, k, random_state: random_state.permutation(X)[:k]},
        {"refine": False, "algorithm": "elkan"},
        {"nan_policy": "omit"},
    ],
)
def test_limits_hold_with_other_options(options):
    assert fastkm.kmeans(X, 4, size_min=75, random_state=0, **options).sizes.tolist() == [75] * 4


def test_estimator_keeps_the_labels_and_predicts_the_nearest_center():
    model = clone(fastkm.KMeans(4, size_min=70, size_max=80, random_state=0))
    expected = fastkm.kmeans(X, 4, size_min=70, size_max=80, random_state=0)

    assert_array_equal(model.fit_predict(X), expected.labels)
    assert_array_equal(pickle.loads(pickle.dumps(model)).labels_, expected.labels)
    assert_array_equal(model.predict(X), model.transform(X).argmin(axis=1))
    assert model.inertia_ == expected.inertia > -model.score(X)


def test_estimator_tags_exclude_sparse_input_and_nan():
    tags = get_tags(fastkm.KMeans(size_max=5, nan_policy="omit")).input_tags

    assert (tags.sparse, tags.allow_nan) == (False, False)


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.0.0", reason="pickled by NumPy 2")
def test_released_estimator_accepts_limits():
    path = Path(__file__).parents[1] / "data" / "pickles-0.1.0" / "KMeans.pickle"
    model = pickle.loads(path.read_bytes())

    assert (model.get_params()["size_min"], clone(model).size_max) == (None, None)
    model.set_params(n_clusters=4, init="auto", size_max=75)
    assert np.bincount(model.fit_predict(X)).tolist() == [75] * 4


def test_segment_keeps_the_labels_and_saves_a_model_without_drift(tmp_path):
    result = fastkm.segment(FRAME, 4, transform="none", size_min=70, size_max=80)
    result.save(tmp_path / "model.json")

    model = fastkm.load(tmp_path / "model.json")
    scored = fastkm.segment(FRAME, model=model)
    assert 80 >= result.sizes[0] >= result.sizes[-1] >= 70
    assert result.sizes == result.profile.sizes.tolist() == list(model.sizes)
    assert_allclose(model.original_centers, FRAME.groupby(result.labels).mean(), rtol=0.02)
    assert_array_equal(result.predict(FRAME), scored.labels)
    assert f"change {np.count_nonzero(scored.labels != result.labels)} labels" in result.notes[-1]
    assert model.nearest_sizes == tuple(scored.sizes) != model.sizes
    assert "have changed" not in repr(scored)


@pytest.mark.parametrize(("missing", "size"), [("keep", 75), ("drop", 74)])
def test_segment_counts_the_clustered_rows(missing, size):
    frame = FRAME.assign(spend=FRAME.spend.mask(FRAME.index < 4))

    assert fastkm.segment(frame, 4, missing=missing, size_max=size).sizes == [size] * 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "80 requires an integer k"),
        ({"k": 4, "method": "ward"}, "80 does not support .*method.*ward"),
        ({"k": 4, "memory_limit": "1GB"}, "80 requires the table in memory"),
        ({"model": fastkm.Model(X[:4])}, "size_max apply only to a fit"),
    ],
)
def test_segment_names_an_unsupported_combination(options, message):
    with pytest.raises(ValueError, match=message):
        fastkm.segment(X, size_max=80, **options)


@pytest.mark.parametrize(("metric", "degree"), [("euclidean", 2), ("cosine", 1)])
def test_command_line_outputs_keep_the_labels(run_fit, metric, degree):
    options = ["--size-min", 70, "--size-max", 80, "--metric", metric, "--json"]

    fields = run_fit(*options, "--out", "out.csv", "--distance").json

    written = pd.read_csv("out.csv")
    expected = fastkm.kmeans(X, 4, size_min=70, size_max=80, metric=metric, random_state=0)
    assert_same_partition(written.cluster.to_numpy(), expected.labels)
    assert fields["sizes"] == np.bincount(written.cluster).tolist() == sorted(expected.sizes)[::-1]
    assert fields["inertia"] == pytest.approx(expected.inertia)
    assert (written.cluster_distance**degree).sum() == pytest.approx(expected.inertia, rel=1e-5)


def test_report_keeps_the_labels_and_omits_stability(run_fit):
    fields = run_fit("--size-max", 75, "--report", "report.html", "--json").json

    assert [cluster["columns"]["spend"]["count"] for cluster in fields["profile"]] == [75] * 4
    assert [cluster["stability"] for cluster in fields["profile"]] == [None] * 4
    assert "sizes are limited by --size-max 75" in Path("report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            ["--size-min", 76],
            "--size-min 76 is infeasible: the clusters need at least 4 * 76 = 304",
        ),
        (["--size-max", 0], "--size-max must be at least 1"),
        (["--size-max", 80, "--method", "kmedians"], "80 does not support --method kmedians"),
        (["--size-max", 80, "--max-samples-per-cluster", 9], "--max-samples-per-cluster 9"),
        (["--size-max", 80, "--memory-limit", "1GB"], "--size-max 80 requires the table in memory"),
    ],
)
def test_command_line_errors_name_the_flags(run_fit, options, message):
    assert message in run_fit(*options).error
