import numpy as np
import pytest
from samples import make_clusters
from sklearn.datasets import load_digits, load_iris, load_wine

import fastkm

UNCLUSTERED_DISTRIBUTIONS = {
    "uniform": lambda rng, shape: rng.random(shape),
    "gaussian": lambda rng, shape: rng.normal(size=shape),
    "correlated": lambda rng, shape: rng.normal(size=shape) + 3 * rng.normal(size=(shape[0], 1)),
    "lognormal": lambda rng, shape: rng.lognormal(size=shape),
    "exponential": lambda rng, shape: rng.exponential(size=shape),
    "heavy tails": lambda rng, shape: rng.standard_t(3, size=shape),
    "bernoulli": lambda rng, shape: rng.integers(2, size=shape),
    "discrete uniform": lambda rng, shape: rng.integers(1, 11, size=shape),
}


def run_choose_k(X):
    return fastkm.choose_k(fastkm.standardize(X), range(2, 5), indices="ch")


@pytest.mark.parametrize("shape", [(60, 3), (200, 2), (3000, 5), (300, 30)])
@pytest.mark.parametrize("kind", UNCLUSTERED_DISTRIBUTIONS)
def test_unclustered_data_has_no_clustering_tendency(kind, shape):
    results = [
        run_choose_k(UNCLUSTERED_DISTRIBUTIONS[kind](np.random.default_rng(seed), shape))
        for seed in range(6)
    ]

    negatives = [result for result in results if result.has_structure is False]
    assert len(negatives) >= 5  # Allows one false positive.
    assert str(negatives[0]).startswith("No clear clusters")


@pytest.mark.parametrize(
    "X",
    [
        load_iris().data,
        make_clusters([[0, 0, 0], [30, 30, 30]], [990, 10], 1)[0],
        make_clusters([[0, 0, 0], [60, 60, 60]], [12_000, 8], 1)[0],
        make_clusters([[0, 0], [10, 0], [0, 10], [999, 999]], [50, 50, 50, 1], 1)[0],
        make_clusters([[0, 0], [30, 0], [0, 30]], 5, 1)[0],
        load_wine().data,
        load_digits().data,
        make_clusters([[0, 0], [3, 3]], 250, 1)[0],
        make_clusters([[0, 0], [9, 9]], 10, 1)[0],
        make_clusters([[0, 0, 0], [8, 8, 8]], [970, 30], 1)[0],
        make_clusters(np.indices((3, 3)).reshape(2, -1).T, 100, 0.1)[0],
        make_clusters(1.7e12 + np.array([[0], [2e3], [4e3]]), 200, 100)[0],
    ],
    ids=[
        "iris",
        "ten distant rows",
        "fewer distant rows than a sample has",
        "an outlier",
        "fifteen rows",
        "wine",
        "digits",
        "overlapping",
        "tiny",
        "small cluster",
        "grid",
        "one column",
    ],
)
def test_clustered_data_has_clustering_tendency(X):
    assert run_choose_k(X).has_structure is True


@pytest.mark.parametrize("seed", range(10))
def test_five_touching_clusters_have_clustering_tendency(seed):
    X = make_clusters([[0, 0], [4.5, 0], [0, 4.5], [-4.5, 0], [2.5, -4]], 40, 1, seed=seed)[0]

    assert fastkm.choose_k(X, range(2, 8), indices="ch", random_state=seed).has_structure is True


def test_copies_of_unclustered_rows_have_no_clustering_tendency():
    X = np.repeat(np.random.default_rng(0).random((150, 2)), 10, axis=0)

    assert run_choose_k(X).has_structure is False


def test_skewed_weights_do_not_make_noise_clustered():
    rng = np.random.default_rng(0)
    votes = [
        fastkm.choose_k(X, 5, indices="ch", sample_weight=rng.lognormal(0, 1.5, len(X)))
        for X in rng.normal(size=(20, 200, 3))
    ]

    assert not any(vote.has_structure for vote in votes)


def test_heavy_tails_of_a_large_table_are_not_clusters():
    tables = np.random.default_rng(0).standard_cauchy((5, 2000, 4))

    assert not any(fastkm.choose_k(X, 20, indices="ch").has_structure for X in tables)
