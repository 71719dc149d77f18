"""The resources of a call: instruction set, threads and memory. None of them changes a result."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from .. import _core
from .._utils.validation import MAX_COUNT, check_count
from .cgroup import read_cpu_quota

_plan_override: ContextVar[_core.PlanOverride | None] = ContextVar("plan_override", default=None)
# On a worker thread: its thread limit, and a callback that raises after a cancellation.
worker_limits: ContextVar[tuple[int, Callable[[str, int, int], None]] | None] = ContextVar(
    "worker_limits", default=None
)
_get_cpu_quota = cache(read_cpu_quota)
_SERIAL_RESOURCES = _core.Resources(1, _core.compute_cache_bytes(0), None, None)

if not _core.OPENMP:
    from .thread_controller import register_thread_controller

    register_thread_controller()


@contextmanager
def override_plan(plan: _core.PlanOverride | None) -> Iterator[None]:
    """Force a bound strategy and precision on this thread's calls, for tests and benchmarks."""
    token = _plan_override.set(plan)
    try:
        yield
    finally:
        _plan_override.reset(token)


def resolve_n_threads(n_threads: int | None) -> int:
    if n_threads is None or n_threads == -1:
        return min(_core.get_allowed_threads(), _get_cpu_quota() or _core.MAX_THREADS)
    return check_count("n_threads", n_threads, maximum=_core.MAX_THREADS)


def convert_n_jobs(n_jobs: int | None) -> int | None:
    """Return `n_threads` for joblib's `n_jobs`, in which -1 is all CPUs and -2 is all but one."""
    if n_jobs is None:
        return None
    count = check_count("n_jobs", n_jobs, -MAX_COUNT, _core.MAX_THREADS)
    if count == 0:
        raise ValueError("n_jobs must be a positive or negative integer, got 0")
    return count if count > 0 else max(resolve_n_threads(None) + 1 + count, 1)


def make_resources(
    input_bytes: int,
    n_threads: int | None,
    on_progress: Callable[[str, int, int], None] | None = None,
    cache_bytes: int | None = None,
) -> _core.Resources:
    """Make the resources of one call to the core. By default `cache_bytes` grows with the input."""
    n_threads = resolve_n_threads(n_threads)
    if limits := worker_limits.get():
        n_threads, on_progress = min(n_threads, limits[0]), limits[1]
    cache_bytes = _core.compute_cache_bytes(input_bytes) if cache_bytes is None else cache_bytes
    return _core.Resources(n_threads, cache_bytes, on_progress, _plan_override.get())


def get_serial_resources() -> _core.Resources:
    """Return the resources of a call that is too short for threads or for a progress report."""
    return _SERIAL_RESOURCES if _plan_override.get() is None else make_resources(0, 1)


def show_config() -> None:
    """Print the version, compiler, instruction set, OpenMP runtime and default thread count.

    Examples
    --------
    >>> show_config()  # doctest: +ELLIPSIS
    fastkm ...
    """
    print(
        f"fastkm           {_core.VERSION}\n"
        f"compiler         {_core.COMPILER}\n"
        f"instruction set  {_core.get_active_isa()} (this CPU runs {', '.join(_core.ISAS)})\n"
        f"OpenMP           {_core.OPENMP or 'not linked'}\n"
        f"default threads  {resolve_n_threads(None)}"
    )
