"""Compare fastkm with the baselines at large k and on embeddings, and verify the results.

Run ``python -m benchmarks.baselines.embeddings --help`` from the repository root.
"""

import argparse
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import fastkm

from ..support.evaluation import (
    check_labels,
    compute_imbalance,
    compute_ivf_recall,
    compute_squared_distances,
    evaluate_centers,
)
from ..support.large_k_libraries import (
    FAISS_DEFAULTS,
    FLAT_TRAINERS,
    HIERARCHICAL_TRAINERS,
    QUANTIZED_TRAINERS,
    SEARCH_ADAPTERS,
    Trainer,
    make_fitted_estimator,
    train_spherical_faiss,
    train_spherical_fastkm,
)
from ..support.libraries import ESTIMATOR_MODULES, LLOYD_ADAPTERS
from ..support.timing import NamedRow, ResultRow, make_timing_row, measure_min_time, print_table
from ..support.workloads import (
    GAUSSIAN_WORKLOADS,
    HELD_OUT_LARGE_K_WORKLOADS,
    LARGE_K_WORKLOADS,
    DatasetUnavailableError,
)

ALL_WORKLOADS = LARGE_K_WORKLOADS | HELD_OUT_LARGE_K_WORKLOADS | GAUSSIAN_WORKLOADS
N_CHECKED_ROWS = 2000  # The rows whose labels or nearest centers are recomputed with NumPy.
N_QUERIES = 500
N_RECALLED_NEIGHBORS = 10
SCANNED_FRACTION = 0.01
N_NEAREST_CENTERS = 8


@dataclass(frozen=True, eq=False)
class Case:
    """One workload at one k, and how to measure it."""

    X: np.ndarray
    held_out: np.ndarray
    n_clusters: int
    n_seeds: int
    duration: float

    @property
    def fixed_centers(self) -> np.ndarray:
        """Centers for the searches. They are held-out rows, so that no row of `X` is a center."""
        if self.n_clusters > len(self.held_out):
            raise ValueError(f"k must be at most {len(self.held_out)}, got {self.n_clusters}")
        return self.held_out[: self.n_clusters]


@cache  # The tables of the default and the refined fit share their baseline.
def measure_training(train: Trainer, case: Case) -> tuple[float, list[np.ndarray]]:
    """Return the mean time over the seeds, and the centers of each seed."""
    runs = [
        measure_min_time(partial(train, case.X, case.n_clusters, seed), case.duration)
        for seed in range(case.n_seeds)
    ]
    for _, centers in runs:
        if centers.shape != (case.n_clusters, case.X.shape[1]) or not np.isfinite(centers).all():
            raise AssertionError(f"expected {case.n_clusters} finite centers, got {centers.shape}")
    return statistics.mean(seconds for seconds, _ in runs), [centers for _, centers in runs]


def compute_mean_inertia(rows: np.ndarray, centers_by_seed: list[np.ndarray]) -> float:
    return statistics.mean(evaluate_centers(rows, centers)[0] for centers in centers_by_seed)


def check_first_labels(X: np.ndarray, centers: np.ndarray, labels: np.ndarray) -> None:
    check_labels(evaluate_centers(X[:N_CHECKED_ROWS], centers, labels[:N_CHECKED_ROWS])[1])


def compare_hierarchical(case: Case) -> Iterator[NamedRow]:
    queries = case.held_out[:N_QUERIES]
    neighbors = compute_squared_distances(queries, case.X).argpartition(N_RECALLED_NEIGHBORS)
    neighbors = neighbors[:, :N_RECALLED_NEIGHBORS]
    row: ResultRow = {}
    times, inertias = {}, {}
    for name, train in HIERARCHICAL_TRAINERS.items():
        try:
            times[name], centers_by_seed = measure_training(train, case)
        except (ImportError, ValueError) as error:  # A baseline can reject this number of columns.
            if name == "fastkm":
                raise
            row[name] = f"– ({error})"
            continue
        inertias[name] = compute_mean_inertia(case.held_out, centers_by_seed)
        centers = centers_by_seed[0]
        labels = fastkm.Model(centers).predict(case.X)
        check_first_labels(case.X, centers, labels)
        recall = compute_ivf_recall(centers, labels, queries, neighbors, SCANNED_FRACTION)
        row[name] = (
            f"{times[name]:.3g}, {inertias[name] / inertias['fastkm'] - 1:+.1%}, "
            f"{compute_imbalance(labels, case.n_clusters):.2f}, {recall:.1%}"
        )
    fastkm_seconds = times.pop("fastkm")
    if float32_times := [times[name] for name in times.keys() - QUANTIZED_TRAINERS.keys()]:
        row["ratio to float32 baselines"] = min(float32_times) / fastkm_seconds
        yield "", row | {"ratio": min(times.values()) / fastkm_seconds}


def compare_trainers(
    case: Case, train: Trainer, baseline: Trainer, baseline_name: str, scored_rows: np.ndarray
) -> ResultRow:
    times, centers = zip(*(measure_training(f, case) for f in (train, baseline)), strict=True)
    inertia, baseline_inertia = (compute_mean_inertia(scored_rows, c) for c in centers)
    difference = f"{inertia / baseline_inertia - 1:+.2%}"
    return make_timing_row(*times, baseline_name) | {"inertia difference": difference}


def compare_with_e_means(trainer_name: str, case: Case) -> Iterator[NamedRow]:
    train, baseline = FLAT_TRAINERS[trainer_name], FLAT_TRAINERS["e-means"]
    yield "", compare_trainers(case, train, baseline, "e-means", case.held_out)


def compare_cosine(case: Case) -> Iterator[NamedRow]:
    """faiss requires rows of unit length, so both libraries get those."""
    X = case.X[case.X.any(axis=1)]
    unit_rows = X / np.linalg.norm(X, axis=1, keepdims=True)
    case = replace(case, X=unit_rows)
    centers_only = {"compute_labels": False}
    for name, options, baseline in [
        ("default", {}, train_spherical_faiss),
        ("sampled", FAISS_DEFAULTS, train_spherical_faiss),
        (
            "sampled, centers only",
            FAISS_DEFAULTS | centers_only,
            partial(train_spherical_faiss, **centers_only),
        ),
    ]:
        train = partial(train_spherical_fastkm, **options)
        yield name, compare_trainers(case, train, baseline, "faiss", unit_rows)


def compare_predict(case: Case) -> Iterator[NamedRow]:
    models = (make_fitted_estimator(name, case.fixed_centers) for name in ESTIMATOR_MODULES)
    (seconds, labels), (baseline_seconds, baseline_labels) = (
        measure_min_time(partial(model.predict, case.X), case.duration) for model in models
    )
    check_first_labels(case.X, case.fixed_centers, labels)
    row = make_timing_row(seconds, baseline_seconds)
    yield "", row | {"labels that differ": f"{np.count_nonzero(labels != baseline_labels):,}"}


def compare_nearest(case: Case) -> Iterator[NamedRow]:
    searches = (prepare(case.fixed_centers) for prepare in SEARCH_ADAPTERS.values())
    (seconds, (distances, indices)), (baseline_seconds, (_, baseline_indices)) = (
        measure_min_time(partial(search, case.X, N_NEAREST_CENTERS), case.duration)
        for search in searches
    )
    costs = compute_squared_distances(case.X[:N_CHECKED_ROWS], case.fixed_centers)
    expected = np.sort(costs)[:, :N_NEAREST_CENTERS]
    tolerance = 1e-12 * costs.max()
    assert_allclose(np.take_along_axis(costs, indices[: len(costs)], 1), expected, 0, tolerance)
    assert_allclose(distances[: len(costs)] ** 2, expected, 1e-6, tolerance)
    n_differing = np.count_nonzero((indices != baseline_indices).any(axis=1))
    row = make_timing_row(seconds, baseline_seconds, "faiss")
    yield "", row | {"rows that differ": f"{n_differing:,}"}


def compare_float16(case: Case) -> Iterator[NamedRow]:
    """Both inputs have the same values, so `predict` must give the same labels."""
    halves = case.X.astype(np.float16)
    inputs, centers = (halves, halves.astype(np.float32)), case.fixed_centers

    def measure_inputs(prepare: Callable[[np.ndarray], Callable]) -> tuple[ResultRow, tuple]:
        runs = (measure_min_time(prepare(X), case.duration) for X in inputs)
        times, results = zip(*runs, strict=True)
        row = make_timing_row(*times, "float32")
        return {"float16": row.pop("fastkm"), **row}, results

    row, fits = measure_inputs(lambda X: LLOYD_ADAPTERS["fastkm"](X, centers))
    for fit in fits:
        check_first_labels(halves, *fit)
    yield "20 Lloyd iterations", row
    row, labels = measure_inputs(lambda X: partial(fastkm.Model(centers).predict, X))
    assert_array_equal(*labels)
    check_first_labels(halves, centers, labels[0])
    yield "predict", row


@dataclass(frozen=True)
class Task:
    title: str
    compare: Callable[[Case], Iterator[NamedRow]]
    workloads: Sequence[str] = tuple(LARGE_K_WORKLOADS)
    k_values: Sequence[int] = ()  # By default, those of each workload.


TASKS = {
    "hierarchical": Task(
        "Hierarchical, centers only. Each cell has the time, the held-out inertia relative to "
        f"fastkm, the imbalance factor, and the recall of the {N_RECALLED_NEIGHBORS} nearest rows "
        f"by an IVF index that scans {SCANNED_FRACTION:.0%} of the rows",
        compare_hierarchical,
    ),
    "fit": Task("Default fit, with held-out inertia", partial(compare_with_e_means, "fastkm")),
    "refine": Task(
        "refine=True, with held-out inertia", partial(compare_with_e_means, "fastkm refine")
    ),
    "cosine": Task(
        f"Spherical k-means vs. faiss' defaults. A sampled fit has {FAISS_DEFAULTS}",
        compare_cosine,
        ["bert"],
        [100],
    ),
    "predict": Task("predict", compare_predict, ["gaussian-384"]),
    "nearest": Task(
        f"The {N_NEAREST_CENTERS} nearest centers vs. IndexFlatL2",
        compare_nearest,
        ["gaussian-128"],
    ),
    "float16": Task("float16 vs. float32 input", compare_float16, k_values=[16, 256]),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    add("--workloads", nargs="+", choices=ALL_WORKLOADS, help="default: those of each task")
    add(
        "--held-out",
        dest="workloads",
        action="store_const",
        const=list(HELD_OUT_LARGE_K_WORKLOADS),
        help="run the workloads that were not used for tuning",
    )
    add("-k", nargs="+", type=int, help="default: those of each task and workload")
    add("--max-rows", type=int, help="truncate the training and the held-out rows, for a quick run")
    add("--seeds", type=int, default=1, help="number of random seeds of each fit")
    add("--seconds", type=float, default=2, help="minimum duration of each measurement")
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    fastkm.show_config()

    @cache
    def load_workload(name: str) -> list[np.ndarray]:
        return [rows[: options.max_rows] for rows in ALL_WORKLOADS[name].load()]

    @cache
    def make_case(name: str, n_clusters: int) -> Case:
        return Case(*load_workload(name), n_clusters, options.seeds, options.seconds)

    def iter_rows(task: Task) -> Iterator[NamedRow]:
        for name in options.workloads or task.workloads:
            try:
                for k in options.k or task.k_values or ALL_WORKLOADS[name].k_values:
                    for variant, row in task.compare(make_case(name, k)):
                        yield ", ".join(filter(None, [name, f"k={k:,}", variant])), row
            except (DatasetUnavailableError, ImportError) as error:
                print(f"Skipping {name}: {error}")

    for task in (TASKS[name] for name in options.tasks):
        print_table(f"{task.title} (seconds)", iter_rows(task))


if __name__ == "__main__":
    main()
