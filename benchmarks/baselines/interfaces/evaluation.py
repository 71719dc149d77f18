"""Scaling columns, scoring and describing partitions, and choosing k."""

import json
import subprocess
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import scipy.cluster.hierarchy
import sklearn.metrics
import sklearn.preprocessing

import fastkm

from ..selection import K_RANGE, choose_k_with_scikit_learn
from .cases import LARGE, MEDIUM, TINY, Calls, Dataset, Shape, Target, add_case
from .checks import check_at_most, check_close
from .libraries import require_library
from .measurement import Measurement, SelfTimed

QUARTILES = (0.25, 0.5, 0.75)


@add_case("`standardize`", TINY, LARGE)
def compare_standardize(data: Dataset) -> Calls:
    X = data.X
    baselines = {
        "NumPy": lambda: (X - X.mean(axis=0)) / X.std(axis=0, ddof=1),
        "scikit-learn": partial(sklearn.preprocessing.scale, X),
    }
    return Calls(partial(fastkm.standardize, X), baselines)


@add_case("`silhouette_score`", Shape(15_000, 768, 8, np.float32), target=Target(5))
@add_case("`silhouette_score`", Shape(15_000, 108, 8), target=Target(10))
@add_case("`silhouette_score`", TINY)
@add_case("`silhouette_samples`", TINY, MEDIUM, function="silhouette_samples")
@add_case("`davies_bouldin_score`", TINY, LARGE, function="davies_bouldin_score")
@add_case("`calinski_harabasz_score`", TINY, LARGE, function="calinski_harabasz_score")
def compare_score(data: Dataset, function: str = "silhouette_score") -> Calls:
    score, baseline = (
        partial(getattr(library, function), data.X, data.labels)
        for library in (fastkm, sklearn.metrics)
    )
    return Calls(score, {"scikit-learn": baseline})


@add_case("`profile`, vs. means and quartiles by group", TINY, LARGE)
def compare_profile(data: Dataset) -> Calls:
    frame, polars_frame, labels = data.frame, pl.from_numpy(data.X), data.labels

    def profile_with_polars() -> np.ndarray:
        groups = polars_frame.group_by(pl.Series("cluster", labels))
        quantiles = [pl.all().min(), *(pl.all().quantile(q, "linear") for q in QUARTILES)]
        quantiles = [q.name.suffix(f"_{i}") for i, q in enumerate([*quantiles, pl.all().max()])]
        groups.agg(quantiles), polars_frame.select(quantiles)
        means = groups.mean().sort("cluster")
        mean, std = polars_frame.mean().to_numpy(), polars_frame.std().to_numpy()
        return (means.to_numpy()[:, 1:] - mean) / std

    def profile_with_pandas() -> np.ndarray:
        groups = frame.groupby(labels)
        groups.count(), groups.quantile([0, *QUARTILES, 1]), frame.quantile([0, *QUARTILES, 1])
        return ((groups.mean() - frame.mean()) / frame.std()).to_numpy()

    baselines = {"pandas": profile_with_pandas, "Polars": profile_with_polars}
    return Calls(lambda: fastkm.profile(frame, labels).deviations, baselines)


@add_case("`crosstab`, adjusted Rand index", TINY, LARGE)
def compare_crosstab(data: Dataset) -> Calls:
    labels = data.labels, fastkm.kmeans(data.X, data.k + 1, random_state=0).labels
    baselines = {"scikit-learn": partial(sklearn.metrics.adjusted_rand_score, *labels)}
    return Calls(lambda: fastkm.crosstab(*labels).adjusted_rand_index, baselines)


@add_case("`choose_k`, vs. nine fits and silhouettes", TINY, Shape(8_000, 45, 6))
def compare_choose_k(data: Dataset) -> Calls:
    def check_result(vote: Any, expected_k: int) -> None:
        """The libraries' fits differ, so they may have their best silhouette at different k."""
        ks = vote.picks["silhouette"], expected_k
        actual = [vote.scores["silhouette"][k] for k in ks]
        check_close(actual, compute_silhouettes(data.X, [vote.labels[k] for k in ks]))
        check_at_most(actual[1], actual[0], tolerance=0)

    baselines = {"scikit-learn": partial(choose_k_with_scikit_learn, data.X)}
    return Calls(partial(fastkm.choose_k, data.X), baselines, check_result)


def compute_silhouettes(X: np.ndarray, partitions: Any) -> list[float]:
    return [sklearn.metrics.silhouette_score(X, labels) for labels in partitions]


@add_case("`score_partitions`, vs. three silhouettes", TINY, MEDIUM)
def compare_score_partitions(data: Dataset) -> Calls:
    partitions = {k: fastkm.kmeans(data.X, k, random_state=0).labels for k in (2, 3, 4)}
    return Calls(
        partial(fastkm.score_partitions, data.X, partitions),
        {"scikit-learn": partial(compute_silhouettes, data.X, partitions.values())},
        lambda vote, expected: check_close([*vote.scores["silhouette"].values()], expected),
    )


@add_case("`compare_methods`, Ward", TINY, Shape(4_000, 45, 24))
def compare_ward(data: Dataset) -> Calls:
    def find_best_silhouette() -> float:
        tree = scipy.cluster.hierarchy.linkage(data.X, "ward")
        cuts = (scipy.cluster.hierarchy.fcluster(tree, k, "maxclust") for k in K_RANGE)
        return max(compute_silhouettes(data.X, cuts))

    return Calls(
        lambda: fastkm.compare_methods(data.X, methods="ward").entries[0].silhouette,
        {"SciPy and scikit-learn": find_best_silhouette},
    )


CLUSTERBOOT_SCRIPT = """
arguments <- commandArgs(trailingOnly = TRUE)
shape <- as.integer(arguments[-1])
X <- matrix(readBin(arguments[1], "double", shape[1] * shape[2]), shape[1], byrow = TRUE)
suppressMessages(library(fpc))
seconds <- system.time(result <- suppressWarnings(clusterboot(
  X, clustermethod = kmeansCBI, krange = shape[3], runs = shape[4], count = FALSE, seed = 1
)))[["elapsed"]]
cat(sprintf("[%.17g, [%s]]", seconds, paste(sort(result$bootmean), collapse = ", ")))
"""


@add_case("`assess_stability`", Shape(20_000, 7, 8), target=Target(20))
@add_case("`assess_stability`, vs. ten starts", TINY, n_starts=10)
def compare_assess_stability(data: Dataset, n_starts: int = 1) -> Calls:
    require_library("R")
    data.X.tofile(data_path := data.directory / "rows.bin")
    (script_path := data.directory / "clusterboot.R").write_text(CLUSTERBOOT_SCRIPT)

    def run_clusterboot() -> Measurement:
        command = ["Rscript", script_path, data_path, *map(str, (*data.X.shape, data.k, n_starts))]
        seconds, jaccard = json.loads(subprocess.check_output(command))
        return Measurement(seconds, None, jaccard)

    def check_result(result: Any, expected: list[float]) -> None:
        """With one start, R's poor local optima lower its values."""
        excess = result.jaccard.mean() - np.mean(expected)
        if excess < -0.05 or (n_starts > 1 and excess > 0.05):
            raise AssertionError(f"jaccard is {np.sort(result.jaccard)}, expected {expected}")

    assess = partial(fastkm.assess_stability, data.X, data.k)
    return Calls(assess, {"R": SelfTimed(run_clusterboot)}, check_result)
