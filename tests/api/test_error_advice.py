"""An error about the input says what to do instead, but only if that would work."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import fastkm

COMPLETE = np.random.default_rng(0).normal(size=(12, 2))
INCOMPLETE = COMPLETE.copy()
INCOMPLETE[3, 1] = np.nan
WITHOUT_ADVICE = r"NaN \(a missing value\) at row 3, column 1$"


@pytest.mark.parametrize("method", ["predict", "find_nearest_centers", "transform", "score"])
def test_estimator_method_suggests_nan_policy(method):
    with pytest.raises(ValueError, match=r"row 3, column 1\. .* fit with nan_policy='omit'$"):
        getattr(fastkm.KMeans(2).fit(COMPLETE), method)(INCOMPLETE)

    getattr(fastkm.KMeans(2, nan_policy="omit").fit(COMPLETE), method)(INCOMPLETE)


@pytest.mark.parametrize("method", ["predict", "find_nearest_centers"])
def test_result_method_suggests_nan_policy(method):
    with pytest.raises(ValueError, match=r"row 3, column 1\. .* fit with nan_policy='omit'$"):
        getattr(fastkm.kmeans(COMPLETE, 2), method)(INCOMPLETE)

    getattr(fastkm.kmeans(COMPLETE, 2, nan_policy="omit"), method)(INCOMPLETE)


@pytest.mark.parametrize(
    ("fit", "convert"),
    [
        (fastkm.MiniBatchKMeans(2).fit, np.asarray),
        (fastkm.KMeans(2, metric="cosine").fit, np.asarray),
        (fastkm.KMeans(2).fit, sparse.csr_array),
        (lambda X: fastkm.kmeans(X, 2, metric="manhattan"), np.asarray),
    ],
)
def test_predict_does_not_suggest_unsupported_nan_policy(fit, convert):
    with pytest.raises(ValueError, match=WITHOUT_ADVICE):
        fit(COMPLETE).predict(convert(INCOMPLETE))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_minibatch_fit_of_files_suggests_kmeans(method, tmp_path):
    np.save(path := tmp_path / "rows.npy", COMPLETE)

    for source in (path, [path, path], fastkm.scan(path)):
        with pytest.raises(ValueError, match=r"cannot fit a path or a Stream\. Use fastkm\.KMeans"):
            getattr(fastkm.MiniBatchKMeans(2), method)(source)


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame])
def test_text_column_error_suggests_dropping_the_column(make_frame):
    frame = make_frame({"embedding": [[0.0, 1.0], [2.0, 3.0]], "title": ["first", "second"]})

    with pytest.raises(ValueError, match=r"'title'.*(string|has text).*drop or encode"):
        fastkm.kmeans(frame, 2)
