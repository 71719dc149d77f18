"""The time, peak memory and result of a call, in this process or in a new one."""

import ctypes
import json
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from ...support.timing import read_proc_field, wait_until_idle

MAX_REPEATED_SECONDS = 1.5  # A longer call runs once, unless it imports a module.
MAX_SINGLE_THREAD_SECONDS = 0.02  # A shorter call may be faster without its thread pool.

# A child's ru_maxrss starts at its parent's peak, so a small process starts the measured one.
LAUNCHER = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True)
print([time.perf_counter() - start_time, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss])
"""


class Measurement(NamedTuple):
    seconds: float
    peak_mib: float | None
    result: Any


@dataclass(frozen=True)
class SelfTimed:
    """A call that returns its own measurement, as one in another process must."""

    run: Callable[[], Measurement]


Call = Callable[[], Any] | SelfTimed


def measure_call(call: Call, duration: float) -> Measurement:
    """Return the minimum time of the runs in `duration` seconds, and the last result."""
    wait_until_idle()
    run = call.run if isinstance(call, SelfTimed) else partial(measure_once, call)
    n_modules, measurement = len(sys.modules), run()
    if measurement.seconds > MAX_REPEATED_SECONDS and len(sys.modules) == n_modules:
        return measurement
    # The first run includes imports and the creation of threads.
    seconds, (second_seconds, peak_mib, result) = measurement.seconds, run()
    seconds, deadline = (
        min(seconds, second_seconds),
        time.perf_counter() + duration - second_seconds,
    )
    while not isinstance(call, SelfTimed) and (start_time := time.perf_counter()) < deadline:
        call()
        seconds = min(seconds, time.perf_counter() - start_time)
    return Measurement(seconds, peak_mib, result)


def measure_baseline(call: Call, duration: float) -> Measurement:
    """Measure with the faster of the default thread count and one thread."""
    measurement = measure_call(call, duration)
    if measurement.seconds > MAX_SINGLE_THREAD_SECONDS or isinstance(call, SelfTimed):
        return measurement
    with threadpool_limits(1):
        return min(measurement, measure_call(call, duration / 2), key=lambda m: m.seconds)


def measure_once(call: Callable[[], Any]) -> Measurement:
    """The peak is the increase of the resident memory."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets VmHWM.
    initial_kib, start_time = read_proc_field("status", "VmRSS"), time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start_time
    return Measurement(seconds, (read_proc_field("status", "VmHWM") - initial_kib) / 1024, result)


def make_process_call(*arguments: Any, result: Any = None) -> SelfTimed:
    """Run Python with `arguments`. `result` goes to the check, such as the path of an output."""

    def run_process() -> Measurement:
        command = [sys.executable, "-S", "-c", LAUNCHER, *map(str, arguments)]
        seconds, peak_kib = json.loads(subprocess.check_output(command))
        return Measurement(seconds, peak_kib / 1024, result)

    return SelfTimed(run_process)
