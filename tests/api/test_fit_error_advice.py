"""The advice in the errors of fits and scores, for missing values and for spreadsheet files."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fastkm

X = np.random.default_rng(0).normal(size=(12, 2))
X[3, 1] = np.nan
LABELS = np.arange(12) % 2
fit_kmeans = partial(fastkm.kmeans, n_clusters=2)
WITH_ADVICE = r"row 3, column 1\. To accept missing values, pass nan_policy='omit'$"


@pytest.mark.parametrize(
    "function",
    [
        fit_kmeans,
        lambda X, **options: fastkm.KMeans(2, **options).fit(X),
        fastkm.standardize,
        partial(fastkm.silhouette_score, labels=LABELS),
        partial(fastkm.davies_bouldin_score, labels=LABELS),
        partial(fastkm.choose_k, k=[2, 3]),
    ],
)
def test_nan_error_suggests_nan_policy(function):
    with pytest.raises(ValueError, match=WITH_ADVICE):
        function(X)

    function(X, nan_policy="omit")


@pytest.mark.parametrize("function", [fit_kmeans, fastkm.standardize])
def test_nan_error_of_stream_suggests_nan_policy(function, tmp_path):
    np.save(tmp_path / "rows.npy", X)

    with pytest.raises(ValueError, match=WITH_ADVICE):
        function(tmp_path / "rows.npy")


@pytest.mark.parametrize(
    "function",
    [
        partial(fit_kmeans, metric="cosine"),
        partial(fit_kmeans, algorithm="hartigan"),
        partial(fit_kmeans, init="hierarchical"),
        lambda X: fit_kmeans(sparse.csr_array(X)),
        lambda X: fastkm.kmeans(np.eye(4, 2), 4, init=X[:4]),
        partial(fastkm.k_means, n_clusters=2),
        fastkm.MiniBatchKMeans(2).fit,
        partial(fastkm.silhouette_score, labels=LABELS, metric="cosine"),
        partial(fastkm.choose_k, k=[2, 3], method="spherical"),
    ],
)
def test_nan_error_does_not_suggest_unsupported_nan_policy(function):
    with pytest.raises(ValueError, match=r"NaN \(a missing value\) at row 3, column 1$"):
        function(X)


@pytest.mark.parametrize("name", ["rows.csv", "rows.xlsx"])
def test_spreadsheet_path_suggests_segment_and_read_table(name, tmp_path):
    (path := tmp_path / name).write_text("a,b\n1,2\n3,4\n")

    for function in (fit_kmeans, fit_kmeans(np.eye(2)).predict, fastkm.scan, fastkm.standardize):
        with pytest.raises(ValueError, match=rf"{name} is not .*fastkm\.segment.*read_table"):
            function(path)


def test_parquet_file_with_text_extension_is_streamed(tmp_path):
    pd.DataFrame({"a": [0.5, 2.5]}).to_parquet(tmp_path / "rows.parquet.gz")

    assert fastkm.kmeans(tmp_path / "rows.parquet.gz", 1).centers.tolist() == [[1.5]]
