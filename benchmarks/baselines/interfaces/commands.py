"""Imports and commands, as whole processes, against scripts that use pandas and scikit-learn."""

import json
import pickle
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
import sklearn.cluster

import fastkm

from ...support.workloads import make_blobs
from .cases import TINY, Calls, Dataset, Shape, Target, add_case
from .checks import check_at_most, check_close
from .libraries import fit_centers
from .measurement import make_process_call

NO_INPUT = Shape(0, 0, 0)
TABLE = Shape(6_000, 45, 8)

# A script is READ and some of the other fragments. Its arguments are a directory and k.
READ = """
import pickle, sys, pandas
directory, k = sys.argv[1], int(sys.argv[2])
frame = pandas.read_csv(f"{directory}/input.csv")
"""
SCALE = """
from sklearn import cluster, metrics, preprocessing
X = preprocessing.scale(frame)
"""
FIT = "frame['cluster'] = cluster.KMeans(k, random_state=0).fit(X).labels_\n"
PREDICT = """
frame['cluster'] = pickle.load(open(f"{directory}/model.pickle", "rb")).predict(frame.to_numpy())
"""
WRITE = "frame.to_csv(f'{directory}/baseline.csv', index=False)\n"
SWEEP = """
models = [cluster.KMeans(k, random_state=0).fit(X) for k in range(2, 11)]
silhouettes = [metrics.silhouette_score(X, model.labels_) for model in models]
"""
LINKAGE = """
from scipy.cluster import hierarchy
for method in "single", "complete", "average", "weighted", "ward", "centroid", "median":
    tree = hierarchy.linkage(X, method)
    for labels in (hierarchy.fcluster(tree, k, "maxclust") for k in range(2, 11)):
        if labels.max() > 1:
            metrics.silhouette_score(X, labels)
"""
PLOT = """
import matplotlib.figure, sklearn.decomposition
figure = matplotlib.figure.Figure(figsize=(12, 4))
elbow_axes, silhouette_axes, scatter_axes = figure.subplots(1, 3)
elbow_axes.plot([model.inertia_ for model in models])
silhouette_axes.plot(silhouettes)
scatter_axes.scatter(*sklearn.decomposition.PCA(2).fit_transform(X).T, c=models[1].labels_)
figure.savefig(f"{directory}/plots.png")
"""


def write_input(data: Dataset) -> Path:
    """Write separated clusters, on which both libraries' default fits find the same optimum."""
    path, X = data.directory / "input.csv", make_blobs(*data.shape)
    pl.from_numpy(X).write_csv(path, float_precision=4)
    return path


def make_command_calls(data: Dataset, arguments: list, script: str, check: Callable) -> Calls:
    """The results are the paths of the labeled files, if the commands write them."""
    output_path, baseline_path = data.directory / "fastkm.csv", data.directory / "baseline.csv"
    command = ["-m", "fastkm", *arguments, "--quiet"]
    command += ["--out", output_path] if WRITE in script else []
    baseline = make_process_call("-c", READ + script, data.directory, data.k, result=baseline_path)
    return Calls(
        make_process_call(*command, result=output_path), {"pandas script": baseline}, check
    )


def compute_inertia(path: Path) -> float:
    """Compute the inertia of a labeled CSV file, in standardized units."""
    features = pl.exclude("cluster")
    squares = (features - features.mean().over("cluster")) ** 2 / features.var()
    return sum(pl.read_csv(path).select(squares.sum()).row(0))


@add_case("`from fastkm import KMeans`", NO_INPUT, statement="from fastkm import KMeans")
@add_case("`import fastkm`", NO_INPUT, statement="import fastkm")
def compare_import(data: Dataset, statement: str) -> Calls:
    baselines = {"scikit-learn": make_process_call("-c", "from sklearn.cluster import KMeans")}
    return Calls(make_process_call("-c", statement), baselines, np.testing.assert_equal)


@add_case(
    "`fastkm fit --out`, 748 MB of CSV",
    Shape(10_000_000, 10, 6),
    target=Target(peak_mib=1536),
    is_huge=True,
)
@add_case("`fastkm fit --out`", TINY, TABLE, Shape(1_000_000, 10, 6))
def compare_fit(data: Dataset) -> Calls:
    return make_command_calls(
        data,
        ["fit", write_input(data), "-k", data.k],
        SCALE + FIT + WRITE,
        lambda *paths: check_at_most(*map(compute_inertia, paths)),
    )


@add_case("`fastkm predict --out`", TINY, TABLE)
def compare_predict(data: Dataset) -> Calls:
    input_path, model_path = write_input(data), data.directory / "model.json"
    fastkm.save(fit_centers(fastkm.KMeans, data.centers, pl.from_numpy), model_path)
    baseline_model = fit_centers(sklearn.cluster.KMeans, data.centers)
    (data.directory / "model.pickle").write_bytes(pickle.dumps(baseline_model))
    return make_command_calls(
        data,
        ["predict", model_path, input_path],
        PREDICT + WRITE,
        lambda *paths: check_close(*(pl.read_csv(path).to_numpy() for path in paths)),
    )


@add_case("`fastkm compare`", TINY, Shape(3_000, 45, 8), command="compare", script=LINKAGE)
@add_case("`fastkm choose-k --report`", TINY, TABLE, command="choose-k", script=PLOT)
@add_case("`fastkm choose-k`", TINY, TABLE, command="choose-k")
def compare_selection(data: Dataset, command: str, script: str = "") -> Calls:
    arguments = [command, write_input(data)]

    def check_selected_k(*_: Path) -> None:
        command_line = [sys.executable, "-m", "fastkm", *arguments, "--json", "--quiet"]
        # The clusters of a tiny table overlap, so its best k need not be the generated one.
        expected = fastkm.segment(arguments[1]).k if data.shape == TINY else data.k
        check_close(json.loads(subprocess.check_output(command_line))["k"], expected)

    report = ["--report", data.directory / "report.html"] if script == PLOT else []
    return make_command_calls(data, arguments + report, SCALE + SWEEP + script, check_selected_k)
