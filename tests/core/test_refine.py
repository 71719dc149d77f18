"""The local search of refine="auto" and refine=True."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import KINDS, SHAPES, make_clusters, make_random_case
from scipy import sparse

import fastkm

GRID = np.indices((6, 6)).reshape(2, -1).T + 1
# With these cluster sizes, the search uses all rows and a coreset, respectively.
each_cluster_size = pytest.mark.parametrize("cluster_size", [30, 400])


@each_cluster_size
@pytest.mark.parametrize(
    ("convert", "options"),
    [
        (np.asarray, {}),
        (np.float32, {"init": "random"}),
        (np.asarray, {"metric": "manhattan"}),
        (np.asarray, {"metric": "cosine"}),
        (sparse.csr_array, {}),
        (fastkm.scan, {}),
    ],
)
def test_default_finds_every_cluster(cluster_size, convert, options):
    X, true_labels = make_clusters(GRID, cluster_size, 0.07)
    X = np.column_stack([X, np.full(len(X), 50)])  # Gives each cluster its own direction.

    for seed in range(3):
        result = fastkm.kmeans(convert(X), len(GRID), random_state=seed, **options)

        oracles.assert_same_partition(result.labels, true_labels)


@pytest.mark.filterwarnings("ignore::fastkm.FewDistinctRowsWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_search_on_coreset_is_exact_and_reproducible(kind, each_isa):
    rng = np.random.default_rng(0)
    X = KINDS[kind](rng, 20_000, 3)
    weights = rng.integers(3, size=len(X))

    first, *others = [
        fastkm.kmeans(X, 6, sample_weight=weights, random_state=0, n_threads=1 + i)
        for i, _ in enumerate(each_isa)
    ]

    oracles.assert_consistent(X, first, weights)
    for other in others:
        oracles.assert_same_bits(other, first)


@pytest.mark.parametrize("seed", range(5))
def test_coreset_retains_small_clusters_at_different_distances(seed):
    centers = [[0, 0], [1, 0], [0, 1], [40, 0], [0, 1e4], [1e9, 1e9]]
    X, true_labels = make_clusters(centers, [20_000] * 3 + [3, 2, 1], 0.05, seed=seed)

    oracles.assert_same_partition(fastkm.kmeans(X, 6, random_state=seed).labels, true_labels)


def test_coreset_retains_rare_values_among_duplicate_rows():
    X = np.repeat(np.arange(8.0), [20_000, 1, 10_000, 2, 1, 5000, 1, 1])[:, None]

    assert fastkm.kmeans(X, 8, random_state=0).inertia == 0
    with pytest.warns(fastkm.FewDistinctRowsWarning):
        assert fastkm.kmeans(X, 9, random_state=0).inertia == 0


@each_cluster_size
def test_rows_of_weight_zero_do_not_affect_the_search(cluster_size):
    rng = np.random.default_rng(0)
    X = rng.random((20 * cluster_size, 2))
    is_included = rng.random(len(X)) < 0.8

    result = fastkm.kmeans(X, 9, sample_weight=is_included, random_state=0)

    assert_array_equal(result.centers, fastkm.kmeans(X[is_included], 9, random_state=0).centers)


@each_cluster_size
def test_more_runs_never_increase_inertia(cluster_size):
    X = np.random.default_rng(0).random((20 * cluster_size, 5))

    inertias = [fastkm.kmeans(X, 12, n_init=n, random_state=0).inertia for n in (1, 2, 8)]

    assert inertias[0] >= inertias[1] >= inertias[2] < inertias[0]


def test_zero_tol_after_coreset_converges_to_the_means():
    X = np.random.default_rng(0).random((10_000, 2))

    result = fastkm.kmeans(X, 7, tol=0, random_state=0)

    assert result.stop_reason == "labels_stable"
    assert_allclose(result.centers, [X[result.labels == c].mean(axis=0) for c in range(7)])


@pytest.mark.parametrize("max_iter", [1, 2, 3, 300])
def test_momentum_does_not_affect_the_last_update(max_iter):
    X = (np.random.default_rng(0).random((10_000, 12)) < 0.2).astype(float)

    result = fastkm.kmeans(X, 10, max_iter=max_iter, random_state=0)

    assert 1 <= result.n_iter <= max_iter
    assert 0 <= result.centers.min() <= result.centers.max() <= 1
    oracles.assert_consistent(X, result)


@pytest.mark.parametrize(
    "options",
    [
        {"init": GRID[:9]},
        {"init": lambda X, k, random_state: X[random_state.choice(len(X), k)]},
        {"algorithm": "hartigan"},
        {"algorithm": "hierarchical"},
    ],
)
def test_default_does_not_search_after_given_centers_or_in_other_algorithms(options):
    X, _ = make_clusters(GRID, 10, 0.2)

    oracles.assert_same_bits(
        fastkm.kmeans(X, 9, random_state=0, **options),
        fastkm.kmeans(X, 9, random_state=0, refine=False, **options),
    )


def test_refine_rejects_other_strings():
    with pytest.raises(ValueError, match="refine must be 'auto', True or False, got 'off'"):
        fastkm.k_means(GRID, 2, refine="off")


@pytest.mark.filterwarnings("ignore::fastkm.FewDistinctRowsWarning")
@pytest.mark.parametrize("seed", range(0, len(SHAPES), 2))
@pytest.mark.parametrize("kind", KINDS)
def test_refine_is_reproducible_and_never_increases_inertia(kind, seed, each_isa):
    X, k, weights = make_random_case(kind, seed + list(KINDS).index(kind))
    options = {"sample_weight": weights, "n_init": 1, "random_state": seed}

    first, *others = [fastkm.kmeans(X, k, refine=True, **options) for _ in each_isa]

    assert first.inertia <= fastkm.kmeans(X, k, **options).inertia
    oracles.assert_consistent(X, first, weights)
    for other in others:
        oracles.assert_same_bits(other, first)


@pytest.mark.parametrize("seed", range(3))
def test_refine_recovers_all_clusters_from_poor_initialization(seed):
    X, true_labels = make_clusters(np.indices((7, 7)).reshape(2, -1).T, 200, 0.07, seed=seed)
    unrefined = fastkm.KMeans(49, init=X[:49]).fit(X)

    serial, parallel = (
        fastkm.KMeans(49, init=X[:49], refine=True, random_state=seed, n_threads=n).fit(X)
        for n in (1, 2)
    )

    assert serial.inertia_ == parallel.inertia_ < unrefined.inertia_ / 2
    oracles.assert_same_partition(serial.labels_, true_labels)


def test_refine_can_exceed_hamerly_center_limit():
    X = np.random.default_rng(0).normal(size=(2500, 2))

    result = fastkm.kmeans(X, 510, refine=True, n_init=1, random_state=0)

    oracles.assert_consistent(X, result)
    assert result.inertia < fastkm.kmeans(X, 510, n_init=1, random_state=0).inertia


def test_refine_preserves_small_cluster_in_large_data(each_isa):
    X, true_labels = make_clusters(
        [*np.indices((3, 3)).reshape(2, -1).T, [60, 60]], [20_000] * 9 + [3], 0.05
    )
    initial_centers = np.vstack([X[:9], X[-1]])
    unrefined = fastkm.kmeans(X, 10, init=initial_centers)

    first, *others = [
        fastkm.kmeans(X, 10, init=initial_centers, refine=True, random_state=0, n_threads=1 + i)
        for i, _ in enumerate(each_isa)
    ]

    assert first.inertia < unrefined.inertia / 2
    oracles.assert_same_partition(first.labels, true_labels)
    for other in others:
        oracles.assert_same_bits(other, first)
