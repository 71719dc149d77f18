"""--method hierarchical and --max-samples-per-cluster, in memory and streamed."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastkm

X = np.random.default_rng(0).normal(size=(600, 4))
STREAMING = [[], ["--memory-limit", "1GB"]]


@pytest.fixture(autouse=True)
def _write_input(run_cli):
    np.save("in.npy", X)


@pytest.mark.parametrize("streaming", STREAMING)
@pytest.mark.parametrize(
    ("metric", "method"), [("euclidean", "hierarchical"), ("cosine", "hierarchical-spherical")]
)
def test_a_hierarchical_fit_labels_rows_by_its_model(run_cli, streaming, metric, method):
    options = ["--method", "hierarchical", "--metric", metric, "--model", "m.json", *streaming]

    fields = run_cli("fit", "in.npy", "-k", 80, "--out", "o.npy", "--json", *options).json

    model = fastkm.load("m.json")
    assert (fields["method"], model.distance) == (method, metric)
    assert fields["sizes"] == sorted(fields["sizes"], reverse=True)
    assert_array_equal(np.load("o.npy"), model.predict(X))


def test_a_hierarchical_fit_is_not_refined(run_cli):
    fields = run_cli("fit", "in.npy", "-k", 80, "--method", "hierarchical", "--json").json

    expected = fastkm.kmeans(X, 80, algorithm="hierarchical", random_state=0)
    assert fields["inertia"] == pytest.approx(expected.inertia, rel=1e-12)


@pytest.mark.parametrize("streaming", STREAMING)
def test_one_sample_per_cluster_makes_rows_the_centers(run_cli, streaming):
    options = ["--max-samples-per-cluster", 1, "--json", *streaming]

    fields = run_cli("fit", "in.npy", "-k", 5, *options).json

    assert fields["n_rows"] == len(X)
    assert fastkm.Model(X).find_nearest_centers(fields["centers"])[0].max() < 1e-12


@pytest.mark.parametrize("streaming", STREAMING)
@pytest.mark.parametrize(
    ("n_duplicates", "options"),
    [(0, "-k 297 --method hierarchical-spherical"), (3000, "-k 5 --max-samples-per-cluster 1")],
)
def test_empty_clusters_are_refilled(run_cli, streaming, n_duplicates, options):
    np.save("in.npy", np.vstack([X, np.repeat(X[:1], n_duplicates, axis=0)]))

    fields = run_cli("fit", "in.npy", "--json", *options.split(), *streaming).json

    assert min(fields["sizes"]) > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--max-samples-per-cluster 0", "--max-samples-per-cluster must be at least 1, got 0"),
        ("--max-samples-per-cluster 9 --method single", "does not apply to the linkage single"),
        ("--max-samples-per-cluster 9 --checkpoint c", "with --max-samples-per-cluster"),
        ("--method hierarchical --checkpoint c", "with --method hierarchical"),
    ],
)
def test_invalid_combinations_are_rejected(run_cli, options, message):
    result = run_cli("fit", "in.npy", "-k", 3, *options.split())

    assert message in result.error
    assert result.code == 2
