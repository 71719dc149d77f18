"""Results do not depend on the flush-to-zero and rounding modes that other libraries set."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oracles
import pytest
import scipy.sparse as sp
from float_modes import each_float_mode, set_float_mode
from numpy.testing import assert_array_equal

import fastkm

pytestmark = each_float_mode

# Many of these values, and of the centers' values, are subnormal.
X = (np.random.default_rng(0).normal(size=(30_000, 6)) * 5e-38).astype("f4")


@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array, fastkm.scan])
def test_fit_and_predict_ignore_float_mode(mode, convert, n_threads):
    rows, options = convert(X), {"n_init": 1, "max_iter": 5, "random_state": 0}
    expected = fastkm.kmeans(rows, 20, **options)

    with set_float_mode(mode):
        result = fastkm.kmeans(rows, 20, n_threads=n_threads, **options)
        labels = result.predict(rows, n_threads=n_threads)

    oracles.assert_same_bits(result, expected)
    assert_array_equal(labels, expected.labels)


def test_workers_ignore_inherited_float_mode(mode):
    options = {"n_init": 1, "max_iter": 5, "random_state": 0}

    def fit_in_new_threads():
        with set_float_mode(mode):
            return fastkm.kmeans(X, 20, n_threads=2, **options)

    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(fit_in_new_threads).result()

    oracles.assert_same_bits(result, fastkm.kmeans(X, 20, n_threads=1, **options))


def test_scores_and_choose_k_ignore_float_mode(mode):
    def compute_scores():
        vote = fastkm.choose_k(X[:1500], range(2, 5), indices=["ch", "db"], n_threads=2)
        return vote.scores, fastkm.silhouette_score(X[:1500], vote.labels[3], n_threads=2)

    expected = compute_scores()

    with set_float_mode(mode):
        actual = compute_scores()

    assert actual == expected


def test_scaling_minibatches_and_model_files_ignore_float_mode(mode, tmp_path):
    def compute_results():
        scaled = fastkm.standardize(X[:2000])
        model = fastkm.MiniBatchKMeans(4, random_state=0).fit(X[:2000]).partial_fit(X[:500])
        fastkm.save(model, tmp_path / "model.json")
        return [
            scaled.data,
            scaled.inverse_transform(scaled.transform(X[:100])),
            fastkm.kmeans(scaled, 4, random_state=0).predict(X),
            fastkm.load(tmp_path / "model.json").centers,
            fastkm.profile(X[:500], model.labels_).deviations,
        ]

    expected = compute_results()

    with set_float_mode(mode):
        actual = compute_results()

    for pair in zip(actual, expected, strict=True):
        assert_array_equal(*pair)


def test_float_mode_is_restored_after_error(mode):
    with set_float_mode(mode), pytest.raises(ValueError, match="NaN"):
        fastkm.silhouette_score([[0], [1], [np.nan]], [0, 0, 1])
