"""Time and memory measurement, and Markdown tables of the results."""

import statistics
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

ResultRow = dict[str, str | float]  # Values by column heading. A float is printed as a ratio.
NamedRow = tuple[str, ResultRow]

COOLDOWN_SECONDS = 0.2  # Lets the previous library's worker threads stop spin-waiting.
IDLE_POLL_SECONDS = 0.01


def wait_until_idle(timeout: float = 1) -> None:
    """Wait until this process uses no CPU, so that no library's threads are spin-waiting."""
    deadline = time.perf_counter() + timeout
    while time.perf_counter() < deadline:
        cpu_seconds = time.process_time()
        time.sleep(IDLE_POLL_SECONDS)
        if time.process_time() - cpu_seconds < IDLE_POLL_SECONDS / 10:
            return


def measure_min_time(
    run: Callable[[], Any], duration: float = 1.5, cooldown: float = COOLDOWN_SECONDS
) -> tuple[float, Any]:
    """Repeat `run` for `duration` seconds. Return its minimum time and its last result."""
    time.sleep(cooldown)
    times: list[float] = []
    while sum(times) < duration:
        start_time = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start_time)
    return min(times), result


def read_proc_field(file_name: str, field: str) -> int:
    """Read an integer field of /proc/self/`file_name`. Linux only."""
    return int(Path("/proc/self", file_name).read_text().split(f"{field}:")[1].split()[0])


def make_timing_row(
    fastkm_seconds: float, baseline_seconds: float, baseline_name: str = "scikit-learn"
) -> ResultRow:
    """Return both times and their ratio, which is above 1 if fastkm is faster."""
    return {
        "fastkm": f"{fastkm_seconds:.3g}",
        baseline_name: f"{baseline_seconds:.3g}",
        "ratio": baseline_seconds / fastkm_seconds,
    }


def print_header(headings: list[str]) -> None:
    """Print the header of a Markdown table. All columns but the first are right-aligned."""
    print_row(headings)
    print("|---" + "|---:" * (len(headings) - 1) + "|")


def print_row(values: list[str]) -> None:
    print(f"| {' | '.join(values)} |", flush=True)


def print_table(title: str, rows: Iterable[NamedRow]) -> None:
    """Print each row as it is computed, then a summary of the "ratio" column."""
    print(f"\n{title}\n")
    ratios = []
    for name, row in rows:
        if not ratios:
            print_header(["", *row])
        ratios.append(float(row["ratio"]))
        values = [f"{value:.1f}×" if isinstance(value, float) else value for value in row.values()]
        print_row([name, *values])
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"\nGeometric mean {mean:.1f}×, minimum {min(ratios):.1f}×")
