"""The normalization of rows under the cosine metric, and rows of zeros with weight 0."""

import numpy as np
import oracles
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import fastkm
from fastkm import _core

X = np.random.default_rng(0).normal(size=(300, 5))
ZERO_ROWS = [0, 150, 299]
X[ZERO_ROWS] = 0
WEIGHTS = X.any(axis=1) * np.linspace(1, 2, len(X))
CONTAINERS = [np.asarray, np.asfortranarray, scipy.sparse.csr_array, fastkm.scan]


def normalize(row):
    """Normalize one row with the order of additions that fixes the bits of every result."""
    sums, tail = [0.0] * 8, len(row) - len(row) % 8
    for column, value in enumerate(row.tolist()):
        sums[column % 8 if column < tail else 0] += value * value
    return row.astype(float) * (1 / np.sqrt(np.cumsum(sums)[-1]))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i2"])
@pytest.mark.parametrize("n_columns", [1, 7, 8, 21, 300])
def test_normalization_has_the_reference_bits(each_isa, dtype, n_columns):
    rng = np.random.default_rng(0)
    rows = (rng.choice([-1, 1], (40, n_columns)) * rng.uniform(1, 99, (40, n_columns))).astype(
        dtype
    )
    normalized = np.array([*map(normalize, rows)])
    model = fastkm.KMeans(40, metric="cosine")
    model.cluster_centers_ = normalized

    for _ in each_isa:
        assert not model.transform(rows).diagonal().any()


@pytest.mark.parametrize("convert", CONTAINERS)
@pytest.mark.parametrize("cache_bytes", [0, 1 << 20])
def test_zero_rows_with_weight_zero_do_not_affect_a_fit(convert, cache_bytes, monkeypatch):
    monkeypatch.setattr(_core, "compute_cache_bytes", lambda _: cache_bytes)
    is_included, replaced = WEIGHTS > 0, X.copy()
    replaced[ZERO_ROWS, 0] = 1

    def fit(rows, weights, init):
        return fastkm.kmeans(
            convert(rows), 4, metric="cosine", sample_weight=weights, init=init, random_state=0
        )

    result = fit(X, WEIGHTS, X[1:5])

    assert_array_equal(result.centers, fit(X[is_included], WEIGHTS[is_included], X[1:5]).centers)
    assert_array_equal(result.labels[ZERO_ROWS], result.centers[:, 0].argmax())
    oracles.assert_same_bits(fit(X, WEIGHTS, "k-means++"), fit(replaced, WEIGHTS, "k-means++"))


def test_zero_rows_with_weight_zero_do_not_abort_sampling():
    rows, weights = np.tile(X, (60, 1)), np.tile(WEIGHTS, 60)  # More than a stream's sample.

    result = fastkm.kmeans(fastkm.scan(rows), 2, metric="cosine", sample_weight=weights)

    assert_array_equal(result.labels[weights == 0], result.centers[:, 0].argmax())


@pytest.mark.parametrize("convert", CONTAINERS)
def test_only_a_zero_row_with_positive_weight_is_an_error(convert):
    model = fastkm.KMeans(3, metric="cosine").fit(convert(X), sample_weight=WEIGHTS)
    weights = WEIGHTS.copy()
    weights[150] = 1

    assert model.score(convert(X), sample_weight=WEIGHTS) == pytest.approx(-model.inertia_)
    for call in (model.score, model.fit):
        with pytest.raises(ValueError, match="row 150 of X is all zeros"):
            call(convert(X), sample_weight=weights)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_minibatch_labels_zero_rows_with_weight_zero(method):
    model = fastkm.MiniBatchKMeans(3, metric="cosine", random_state=0)

    getattr(model, method)(X, sample_weight=WEIGHTS)

    assert_array_equal(model.labels_[ZERO_ROWS], model.cluster_centers_[:, 0].argmax())
