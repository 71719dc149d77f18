"""Measure kernel throughput, the speedup on two threads, and what limits it on many cores.

Run ``python -m benchmarks.system.scaling`` on x86-64, with ``c++`` on the PATH.
"""

import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

import fastkm
from fastkm import _core
from fastkm._runtime import config

from ..support.timing import (
    NamedRow,
    ResultRow,
    measure_min_time,
    print_header,
    print_row,
    print_table,
)
from ..support.workloads import (
    LLOYD_ITERATIONS,
    WORKLOADS,
    DatasetUnavailableError,
    make_skewed_clusters,
)

MANY_THREADS = 64
PEAK_SOURCE = Path(__file__).with_name("peak.cpp")
INCLUDE_DIRECTORY = Path(__file__).parents[2] / "cpp"

Fit: TypeAlias = Callable[..., Any]  # Takes the keyword `n_threads`.


class Trace(NamedTuple):
    loops: _core.LoopStatistics
    serial_seconds: float  # The calling thread's CPU time outside parallel loops.


def trace_fit(fit: Fit, n_threads: int) -> Trace:
    _core.take_loop_statistics()
    start_seconds = time.thread_time()
    fit(n_threads=n_threads)
    cpu_seconds, loops = time.thread_time() - start_seconds, _core.take_loop_statistics()
    return Trace(loops, cpu_seconds - loops.caller_cpu_seconds)


def measure_scaling(fit: Fit) -> ResultRow:
    # Interleave the runs, so that changes in system load affect both thread counts.
    fits = [partial(fit, n_threads=n_threads) for n_threads in (1, 2)]
    times = [[measure_min_time(run, duration=0.3, cooldown=0)[0] for run in fits] for _ in range(4)]
    one_thread_seconds, two_thread_seconds = np.min(times, axis=0)
    loops = min((trace_fit(fit, 2).loops for _ in range(3)), key=lambda loops: loops.seconds)
    load_balance = f"{loops.busy_seconds / loops.seconds:.1%}" if loops.n_loops else "no loop"
    with ThreadPoolExecutor(1) as pool:  # A new calling thread has no workers yet.
        traces = list(pool.map(partial(trace_fit, fit), [MANY_THREADS] * 3))
    serial_fraction = min(trace.serial_seconds for trace in traces) / one_thread_seconds
    return {
        "1 thread, seconds": f"{one_thread_seconds:.3g}",
        "load balance, 2 threads": load_balance,
        f"serial fraction, {MANY_THREADS} threads": f"{serial_fraction:.2%}",
        "threads started": str(sum(trace.loops.n_threads_started for trace in traces)),
        "barriers": str(traces[0].loops.n_loops),
        "ratio": float(one_thread_seconds / two_thread_seconds),
    }


def measure_workloads(is_lloyd: bool) -> Iterator[NamedRow]:
    for name, workload in WORKLOADS.items():
        try:
            X = workload.load()
        except DatasetUnavailableError:
            continue
        options: dict[str, Any] = {"random_state": 0}
        if is_lloyd:
            options = make_lloyd_options(workload.select_initial_centers(X))
        yield name, measure_scaling(partial(fastkm.kmeans, X, workload.n_clusters, **options))


def make_lloyd_options(initial_centers: np.ndarray) -> dict[str, Any]:
    return {"init": initial_centers, "max_iter": LLOYD_ITERATIONS, "tol": 0}


def make_variant_fits(directory: Path) -> dict[str, Fit]:
    """Return fits of one 200,000 × 64 table. Its files are written to `directory`."""
    X, k = make_skewed_clusters(200_000, 64, 100).astype(np.float32), 100
    np.save(directory / "rows.npy", X)
    pd.DataFrame(X).add_prefix("c").to_parquet(directory / "rows.parquet")
    fit_lloyd = partial(fastkm.kmeans, n_clusters=k, **make_lloyd_options(X[:k]))

    def fit_minibatches(batch_size: int, n_threads: int) -> None:
        fastkm.MiniBatchKMeans(k, batch_size=batch_size, random_state=0, n_threads=n_threads).fit(X)

    return {
        "Lloyd in memory": partial(fit_lloyd, X),
        "streamed .npy": partial(fit_lloyd, directory / "rows.npy"),
        "streamed Parquet": partial(fit_lloyd, directory / "rows.parquet"),
        "k-medians": partial(fit_lloyd, X, metric="manhattan"),
        "mini-batches of 1,024": partial(fit_minibatches, 1024),
        "mini-batches of 16,384": partial(fit_minibatches, 16_384),
    }


def measure_variants() -> Iterator[NamedRow]:
    with tempfile.TemporaryDirectory() as directory:
        for name, fit in make_variant_fits(Path(directory)).items():
            yield name, measure_scaling(fit)


def measure_peak_throughput() -> dict[str, float]:
    """Compile and run peak.cpp. Return 10^9 multiply-adds per second, by precision name."""
    flags = ["-std=c++17", "-O3", "-march=native", f"-DFASTKM_{_core.get_active_isa().upper()}"]
    with tempfile.TemporaryDirectory() as directory:
        executable = Path(directory, "peak")
        subprocess.run(
            ["c++", *flags, "-I", INCLUDE_DIRECTORY, PEAK_SOURCE, "-o", executable], check=True
        )
        lines = subprocess.check_output(executable, text=True).splitlines()
    return {precision: float(throughput) for precision, throughput in map(str.split, lines)}


def print_kernel_throughput() -> None:
    peaks = measure_peak_throughput()
    # Rows near their centers need no exact re-ranking, so `predict` measures only the filter.
    rng = np.random.default_rng(0)
    centers = rng.standard_normal((1024, 512), np.float32)
    X = centers[rng.integers(1024, size=40_000)] + 0.1 * rng.standard_normal((40_000, 512), "f4")
    model = fastkm.Model(centers)
    print("\npredict on one thread, 40,000 × 512, k=1024 (10^9 multiply-adds per second)\n")
    print_header(["", "measured", "peak", "fraction of peak"])
    for name, peak in peaks.items():
        plan = _core.PlanOverride(_core.BoundStrategy.yinyang, _core.Precision.__members__[name])
        with config.override_plan(plan):
            seconds, _ = measure_min_time(partial(model.predict, X, n_threads=1), duration=4)
        throughput = X.size * len(centers) / seconds / 1e9
        print_row([name, f"{throughput:.0f}", f"{peak:.0f}", f"{throughput / peak:.0%}"])


def main() -> None:
    fastkm.show_config()
    print_kernel_throughput()
    print_table("Lloyd: two threads vs. one", measure_workloads(is_lloyd=True))
    print_table("Default fit: two threads vs. one", measure_workloads(is_lloyd=False))
    print_table("Other fits: two threads vs. one", measure_variants())


if __name__ == "__main__":
    main()
