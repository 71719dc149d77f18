"""Compare fastkm with the installed baseline libraries, verify the results and print the ratios.

Run ``python -m benchmarks.baselines.kmeans --help`` from the repository root.
"""

import argparse
import math
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import sklearn.cluster
import sklearn.metrics

import fastkm

from ..support.evaluation import check_fit, check_labels, evaluate_centers
from ..support.libraries import LLOYD_ADAPTERS, SPHERICAL_ADAPTERS
from ..support.timing import NamedRow, ResultRow, make_timing_row, measure_min_time, print_table
from ..support.workloads import (
    FURTHER_WORKLOADS,
    HELD_OUT_WORKLOADS,
    WORKLOADS,
    DatasetUnavailableError,
    Workload,
    make_small_table,
    make_tf_idf,
    sample_rows,
)


def compare_lloyd(X: np.ndarray, workload: Workload, options: argparse.Namespace) -> ResultRow:
    row: ResultRow = {}
    times = {}
    for name, prepare_fit in LLOYD_ADAPTERS.items():
        try:
            fit = prepare_fit(X, workload.select_initial_centers(X))
        except ImportError:
            fit = None
        if fit is None:
            row[name] = "–"
            continue
        times[name], (centers, labels) = measure_min_time(fit, options.seconds)
        inertia, n_mislabeled = evaluate_centers(X, centers, labels)
        if name == "fastkm":  # The first adapter.
            check_labels(n_mislabeled)
            fastkm_inertia = inertia
        row[name] = f"{times[name]:.3g}"
        if abs(inertia / fastkm_inertia - 1) > 1e-3:
            row[name] += f" ({inertia / fastkm_inertia - 1:+.1%})"
    fastkm_seconds = times.pop("fastkm")
    return {**row, "ratio": min(times.values()) / fastkm_seconds}


def compare_over_seeds(
    run: Callable[[Any, int], Any],
    compute_inertia: Callable[[Any], float],
    options: argparse.Namespace,
    baseline: Any = sklearn.cluster,
) -> ResultRow:
    """Compare the mean time and mean inertia of ``run(library, seed)``."""
    times, inertias = [], []
    for library in (fastkm, baseline):
        runs = [
            measure_min_time(partial(run, library, seed), options.seconds / options.seeds)
            for seed in range(options.seeds)
        ]
        times.append(statistics.mean(seconds for seconds, _ in runs))
        inertias.append([compute_inertia(result) for _, result in runs])
    fastkm_inertias, baseline_inertias = np.array(inertias) / np.mean(inertias[1])
    variance = fastkm_inertias.var(ddof=1) + baseline_inertias.var(ddof=1)
    standard_error = math.sqrt(variance / options.seeds)
    row = make_timing_row(
        *times, "scikit-learn" if baseline is sklearn.cluster else baseline.__name__
    )
    row["mean inertia difference"] = f"{fastkm_inertias.mean() - 1:+.2%} ± {standard_error:.2%}"
    return row


def fit_estimator(class_name: str, X: Any, n_clusters: int, library: Any, seed: int) -> Any:
    return getattr(library, class_name)(n_clusters, random_state=seed).fit(X)


def compare_fit(X: np.ndarray, workload: Workload, options: argparse.Namespace) -> ResultRow:
    fit = partial(fit_estimator, "KMeans", X, workload.n_clusters)
    return compare_over_seeds(fit, partial(check_fit, X), options)


def compare_minibatch(X: np.ndarray, workload: Workload, options: argparse.Namespace) -> ResultRow:
    fit = partial(fit_estimator, "MiniBatchKMeans", X, workload.n_clusters)
    return compare_over_seeds(fit, partial(check_fit, X), options)


def compare_seeding(X: np.ndarray, workload: Workload, options: argparse.Namespace) -> ResultRow:
    return compare_over_seeds(
        lambda library, seed: library.kmeans_plusplus(X, workload.n_clusters, random_state=seed),
        lambda result: evaluate_centers(X, result[0])[0],
        options,
    )


def compare_refine(X: np.ndarray, workload: Workload, options: argparse.Namespace) -> ResultRow:
    import bkmeans

    X = sample_rows(X, 20_000)
    k = min(max(workload.n_clusters, 50), 100)

    def fit(library: Any, seed: int) -> Any:
        if library is fastkm:
            return fastkm.KMeans(k, refine=True, random_state=seed).fit(X)
        return bkmeans.BKMeans(n_clusters=k, random_state=seed).fit(X)

    return compare_over_seeds(fit, partial(check_fit, X), options, bkmeans)


def compare_cosine(X: np.ndarray, workload: Workload, options: argparse.Namespace) -> ResultRow:
    X = X[X.any(axis=1)]
    unit_rows = X / np.linalg.norm(X, axis=1, keepdims=True)
    (fastkm_seconds, fastkm_result), (baseline_seconds, baseline_result) = (
        measure_min_time(prepare_fit(X, workload.select_initial_centers(X)), options.seconds)
        for prepare_fit in SPHERICAL_ADAPTERS.values()
    )
    fastkm_inertia, _ = evaluate_centers(unit_rows, fastkm_result[0])
    baseline_inertia, _ = evaluate_centers(unit_rows, baseline_result[0])
    row = make_timing_row(fastkm_seconds, baseline_seconds, "faiss")
    row["inertia difference"] = f"{fastkm_inertia / baseline_inertia - 1:+.2%}"
    return row


def compare_predict(X: np.ndarray, workload: Workload, options: argparse.Namespace) -> ResultRow:
    initial_centers = workload.select_initial_centers(X)
    times = []
    for library in (fastkm, sklearn.cluster):
        model = library.KMeans(workload.n_clusters, init=initial_centers, max_iter=2).fit(X)
        seconds, model.labels_ = measure_min_time(partial(model.predict, X), options.seconds)
        check_fit(X, model)
        times.append(seconds)
    return make_timing_row(*times)


def compare_sparse(options: argparse.Namespace) -> Iterator[NamedRow]:
    X = make_tf_idf()

    def compute_inertia(model: Any) -> float:
        _, distances = sklearn.metrics.pairwise_distances_argmin_min(X, model.cluster_centers_)
        return float((distances**2).sum())

    for class_name in ("KMeans", "MiniBatchKMeans"):
        fit = partial(fit_estimator, class_name, X, 100)
        yield class_name, compare_over_seeds(fit, compute_inertia, options)


def compare_small_table(options: argparse.Namespace) -> Iterator[NamedRow]:
    X = make_small_table()
    baseline = sklearn.cluster.KMeans(3, n_init=1, random_state=0)
    baseline_seconds, _ = measure_min_time(partial(baseline.fit, X), options.seconds)
    max_inertia = baseline.inertia_ * 1.001
    for name, fit in {
        "kmeans(), n_init=1": partial(fastkm.kmeans, X, 3, n_init=1, random_state=0),
        "KMeans, n_init=1": partial(fastkm.KMeans(3, n_init=1, random_state=0).fit, X),
        "KMeans, default n_init (10)": partial(fastkm.KMeans(3, random_state=0).fit, X),
    }.items():
        fastkm_seconds, result = measure_min_time(fit, options.seconds)
        inertia = getattr(result, "inertia", None) or result.inertia_
        if inertia > max_inertia:
            raise AssertionError(f"inertia is {inertia}, expected at most {max_inertia}")
        yield name, make_timing_row(fastkm_seconds, baseline_seconds)


# The title and function of each task that runs once per workload.
WORKLOAD_TASKS = {
    "lloyd": ("20 Lloyd iterations, with inertia relative to fastkm in parentheses", compare_lloyd),
    "fit": ("Default fit", compare_fit),
    "seeding": ("kmeans_plusplus", compare_seeding),
    "refine": ("refine=True on 20,000 rows, with k clamped to [50, 100]", compare_refine),
    "cosine": ("20 iterations of spherical k-means", compare_cosine),
    "minibatch": ("MiniBatchKMeans", compare_minibatch),
    "predict": ("predict", compare_predict),
}

# Tasks that generate their own data and ignore --workloads.
STANDALONE_TASKS = {
    "small": ("A 660 × 5 fit, vs. scikit-learn with n_init=1", compare_small_table),
    "sparse": ("Default fits of 100,000 × 50,000 TF-IDF, k=100", compare_sparse),
}

ALL_WORKLOADS = WORKLOADS | FURTHER_WORKLOADS | HELD_OUT_WORKLOADS


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--tasks",
        nargs="+",
        choices=[*WORKLOAD_TASKS, *STANDALONE_TASKS],
        default=["lloyd", "fit", "small"],
    )
    parser.add_argument("--workloads", nargs="+", choices=ALL_WORKLOADS, default=list(WORKLOADS))
    for flag, workloads, help_text in [
        ("--held-out", HELD_OUT_WORKLOADS, "run the workloads that were not used for tuning"),
        ("--further", FURTHER_WORKLOADS, "run the additional tuning workloads"),
    ]:
        parser.add_argument(
            flag, dest="workloads", action="store_const", const=list(workloads), help=help_text
        )
    parser.add_argument("--seeds", type=int, default=3, help="number of random seeds, at least 2")
    parser.add_argument("--seconds", type=float, default=3, help="duration of each measurement")
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    fastkm.show_config()
    datasets = {}
    for name in options.workloads:
        try:
            datasets[name] = ALL_WORKLOADS[name].load()
        except DatasetUnavailableError as error:
            print(f"Skipping {name}: {error}")
    for task in options.tasks:
        if task in STANDALONE_TASKS:
            title, compare = STANDALONE_TASKS[task]
            rows = compare(options)
        else:
            title, compare = WORKLOAD_TASKS[task]
            rows = (
                (name, compare(X, ALL_WORKLOADS[name], options)) for name, X in datasets.items()
            )
        print_table(f"{title} (seconds)", rows)


if __name__ == "__main__":
    main()
