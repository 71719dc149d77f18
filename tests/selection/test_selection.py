"""`choose_k` and `score_partitions`."""

import math
import pickle

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import make_clusters
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist

import fastkm
from fastkm._pairwise import sums
from fastkm._validity.indices import partitions

X, TRUTH = make_clusters([[0, 0, 0], [9, 0, 0], [0, 9, 0], [0, 0, 9]], 40, 1)
SCATTER_MATRIX_INDICES = {"scott", "marriot", "friedman", "rubin"}


def test_choose_k_finds_the_true_clusters():
    result = fastkm.choose_k(X, indices="all")

    assert (result.best_k, result.has_structure) == (4, True)
    assert len(result.picks) == 30
    assert result.picks["gap"] == 4
    assert sum(result.votes.values()) + len(result.reasons) == 30
    assert list(result.labels) == list(result.fits) == list(range(2, 11))
    oracles.assert_same_partition(result.labels[4], TRUTH)
    oracles.assert_consistent(X, result.fits[7])
    assert result.to_frame().loc[4, "silhouette"] == pytest.approx(
        fastkm.silhouette_score(X, TRUTH)
    )
    assert str(result).startswith(
        f"The best number of clusters is k = 4, with {result.votes[4]} of"
    )
    assert "at k = 1" in str(result)
    assert pickle.loads(pickle.dumps(result)).votes == result.votes


@pytest.mark.parametrize("seed", range(4))
def test_pairwise_indices_equal_the_oracle_on_tied_data(seed, each_isa, monkeypatch):
    rng = np.random.default_rng(seed)
    n = [70, 200, 640, 700][seed]
    data = rng.integers(30, size=(n, 3)).astype(float)
    partitions = {k: rng.permutation(np.arange(n) % k) for k in range(2, [5, 40, 5, 8][seed])}
    expected = {
        k: oracles.compute_pairwise_indices(data, labels) for k, labels in partitions.items()
    }
    monkeypatch.setattr(sums, "BLOCK_RANGE_BYTES", [1 << 30, 30_000][seed // 3])

    for _ in each_isa:
        scores = fastkm.score_partitions(data, partitions, indices=expected[2]).scores
        for k, values in expected.items():
            assert {name: scores[name][k] for name in values} == pytest.approx(values, rel=1e-8)


@pytest.mark.parametrize("method", ["kmeans", "average"])
def test_results_are_independent_of_threads_and_global_random_state(method):
    data = np.random.default_rng(0).normal(size=(1500, 8))
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002

    serial, parallel = (fastkm.choose_k(data, method=method, n_threads=n) for n in (1, 3))
    fastkm.choose_k(X, random_state=None)

    assert serial.to_frame().equals(parallel.to_frame())
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


@pytest.mark.parametrize(
    ("scale", "offset"), [(1, 100), (1, 1e9), (1e-9, 0), (1e-200, 0), (1e100, 0)]
)
def test_selected_k_does_not_depend_on_units_or_origin(scale, offset):
    base = fastkm.choose_k(X)
    expected = fastkm.score_partitions(X, base.labels)

    transformed = fastkm.score_partitions(X * scale + offset, base.labels)

    assert transformed.picks == expected.picks
    for name in ("ccc", "scott", "friedman", "rubin", "ch", "sdbw", "hubert"):
        assert transformed.scores[name] == pytest.approx(expected.scores[name], rel=1e-5)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (np.column_stack([X, np.full(len(X), 0.1)]), "column 3 is constant"),
        (np.column_stack([X, X[:, 0] + X[:, 1]]), "collinear"),
        (np.column_stack([X, X[:, 0] + X[:, 1]]).astype("f4"), "collinear"),
        (make_clusters(9 * np.eye(4, 40), 5, 1)[0], "too few rows"),
    ],
)
def test_a_singular_scatter_matrix_disables_only_its_indices(data, reason):
    result = fastkm.choose_k(data, range(2, 8))

    assert result.best_k == 4
    assert {
        name for name, text in result.reasons.items() if "singular" in text
    } == SCATTER_MATRIX_INDICES
    assert all(reason in result.reasons[name] for name in SCATTER_MATRIX_INDICES)
    assert None not in (result.picks["ccc"], result.picks["ratkowsky"])


def test_collinearity_is_detected_despite_float32_rounding():
    data = np.column_stack([X + 1000, (X + 1000).sum(axis=1)]).astype("f4")

    assert "collinear" in fastkm.choose_k(data, indices="friedman").reasons["friedman"]


def test_a_linkage_does_not_separate_equal_rows():
    assert list(fastkm.choose_k(np.arange(30)[:, None] % 3, method="average").labels) == [2, 3]
    with pytest.raises(ValueError, match="fewer than 2 distinct rows"):
        fastkm.choose_k(np.ones((12, 3)), method="average")


def test_reasons_and_verdicts_describe_edge_cases():
    assert "partition into 4" in fastkm.choose_k(X, [3, 5], indices="gap").reasons["gap"]
    assert fastkm.choose_k(np.vstack([X, [1e7] * 3]), indices="marriot").picks["marriot"]
    assert str(fastkm.choose_k(X, 7)).startswith("Only k = 7 was scored")
    with pytest.raises(ValueError, match="must be symmetric"):
        fastkm.choose_k(np.tril(cdist(X, X)), method="average", metric="precomputed")


def test_tight_clusters_far_apart_have_a_nonsingular_scatter_matrix():
    data, truth = make_clusters([[-1e9, 0], [1e9, 0], [0, 1e9]], 50, 1)
    within = sum(np.cov(data[truth == c].T) * 49 for c in range(3))

    result = fastkm.score_partitions(data, {3: truth}, indices="marriot")

    assert result.scores["marriot"][3] == pytest.approx(9 * np.linalg.det(within), rel=1e-6)


def test_few_distinct_rows_narrow_the_range_and_still_vote():
    result = fastkm.choose_k(np.repeat([[0.1, 0.7], [1.3, 0.2], [5.9, 5.1]], 40, 0), indices="all")

    assert (result.best_k, list(result.labels), result.has_structure) == (3, [2, 3], True)
    assert result.scores["ch"][3] == math.inf
    assert "k >= 4 was omitted" in str(result)


@pytest.mark.parametrize("method", ["kmeans", "single"])
@pytest.mark.parametrize("shape", [(3, 1), (4, 2), (9, 1), (12, 30)])
def test_tiny_tables_work(shape, method):
    data = np.random.default_rng(0).normal(size=shape)

    result = fastkm.choose_k(data, method=method, indices="all")

    assert list(result.labels) == list(range(2, min(shape[0], 11)))
    assert result.best_k in result.labels


@pytest.mark.parametrize("k", [4, [4], range(2, 11, 2), [8, 4, 2]])
def test_a_single_k_or_a_stepped_range_uses_the_indices_that_it_allows(k):
    result = fastkm.choose_k(X, k)

    assert result.best_k == 4
    assert "consecutive" in result.reasons["tracew"]
    assert set(result.votes) <= set(np.atleast_1d(k).tolist())


def test_any_label_values_work_and_non_candidate_partitions_are_not_scored():
    labels_by_k = fastkm.choose_k(X, range(2, 7), method="ward.D2").labels
    classes = np.array(["x", -1, "", 2.5, "y", (1, 2)], dtype=object)
    renamed = {k: classes[labels] for k, labels in labels_by_k.items()}

    result = fastkm.score_partitions(X, renamed, k=range(3, 6))

    expected = fastkm.choose_k(X, range(3, 6), method="ward.D2")
    assert result.picks == expected.picks
    assert_allclose(result.to_frame(), expected.to_frame())
    assert_array_equal(result.labels[4], renamed[4])


def test_the_metric_applies_to_linkages_and_pairwise_indices_but_not_k_means():
    euclidean, manhattan = (
        fastkm.choose_k(X, metric=metric) for metric in ("euclidean", "manhattan")
    )
    tree = fastkm.choose_k(X, method="average", metric="manhattan")

    assert_array_equal(euclidean.labels[7], manhattan.labels[7])
    assert euclidean.scores["ch"] == manhattan.scores["ch"]
    assert euclidean.scores["silhouette"] != manhattan.scores["silhouette"]
    oracles.assert_same_partition(
        tree.labels[9], fcluster(linkage(X, "average", "cityblock"), 9, "maxclust")
    )


def test_precomputed_distances_support_the_indices_that_need_no_coordinates():
    expected = fastkm.choose_k(X, method="complete")

    result = fastkm.choose_k(cdist(X, X), method="complete", metric="precomputed", indices="all")

    for name in ("silhouette", "dunn", "cindex", "frey"):
        assert result.scores[name] == pytest.approx(expected.scores[name])
    assert "coordinates" in result.reasons["ch"]


def test_large_tables_are_scored_on_a_sample_with_a_note(monkeypatch):
    data, _ = make_clusters([[0, 0], [5, 0], [0, 5]], 1000, 1)
    exact = fastkm.choose_k(data, range(2, 6))
    monkeypatch.setattr(partitions, "MAX_PAIR_ROWS", 600)
    monkeypatch.setattr(partitions, "MAX_RANK_ROWS", 300)

    result = fastkm.choose_k(data, range(2, 6))

    assert (exact.silhouette_errors, exact.notes) == ({}, [])
    assert result.best_k == 3
    assert result.scores["ch"] == exact.scores["ch"]
    assert "of the 3,000 rows, stratified" in str(result)
    assert "±" in str(result)
    for k, error in result.silhouette_errors.items():
        assert 0 < error < 0.01
        assert abs(result.scores["silhouette"][k] - exact.scores["silhouette"][k]) < 4 * error


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": range(1, 5)}, "k must be at least 2"),
        ({"k": []}, "k must include a value"),
        ({"k": 160}, "needs at least 161 rows"),
        ({"k": range(2, 10**12)}, "k must be at most"),
        ({"method": "dbscan"}, "method must be one of"),
        ({"indices": ["ch", "elbow"]}, "got 'elbow'"),
        ({"method": "ward.D"}, "at most 100 rows, but X has 160"),
    ],
)
def test_invalid_arguments_are_rejected(options, message, monkeypatch):
    monkeypatch.setattr("fastkm._solvers.linkage.MAX_TREE_ROWS", 100)

    with pytest.raises(ValueError, match=message):
        fastkm.choose_k(X, **options)


@pytest.mark.parametrize(
    ("partitions", "options", "message"),
    [
        ({3: TRUTH}, {}, r"partitions\[3\] has 4 different labels"),
        ({4: TRUTH[1:]}, {}, "each of 160 rows"),
        ({4: TRUTH}, {"k": [4, 5]}, "k includes 5"),
        ({4: TRUTH}, {"variant": "r"}, "variant must be"),
        ([TRUTH], {}, "must be a dict"),
    ],
)
def test_invalid_partitions_are_rejected(partitions, options, message):
    with pytest.raises(ValueError, match=message):
        fastkm.score_partitions(X, partitions, **options)


def test_verbose_shows_the_stages(capsys):
    fastkm.choose_k(X, verbose=True)

    assert "fitting" in capsys.readouterr().err


@pytest.mark.parametrize(("max_k", "n_sampled_rows"), [(3, 1365), (12, 2400)])
def test_the_sample_of_a_wide_file_grows_with_k(max_k, n_sampled_rows, tmp_path):
    np.save(tmp_path / "X.npy", np.random.default_rng(0).random((3000, 768), np.float32))

    vote = fastkm.choose_k(tmp_path / "X.npy", iter([2, max_k]), indices="ch")

    assert len(vote.rows) == n_sampled_rows


def test_the_sample_of_a_stream_is_within_its_memory_limit():
    rows = np.random.default_rng(0).random((3000, 768))
    stream = fastkm.scan(rows, memory_limit="64MiB")

    assert 16 * 14 <= len(fastkm.choose_k(stream, 14, indices="ch").rows) < 200 * 14
    with pytest.raises(ValueError, match=r"memory_limit is .* to sample rows for k=500"):
        fastkm.choose_k(stream, 500)


def test_dunn_explains_a_zero_distance_between_clusters():
    rows = [[0, 5], [1, 5], [10, 5], [11, 5], [20, 5], [21, 5], [np.nan, 5]]

    vote = fastkm.choose_k(rows, [2, 3], indices="dunn", nan_policy="omit")

    assert vote.scores["dunn"] == {2: 0, 3: 0}
    assert "missing values" in vote.reasons["dunn"]


def test_indicator_columns_are_named_as_a_cause_of_collinearity():
    indicators = np.eye(2)[np.arange(len(X)) % 2] / 10

    vote = fastkm.choose_k(np.hstack([X, indicators]), [2, 3], indices="scott")

    assert "indicator columns of a category" in vote.reasons["scott"]
