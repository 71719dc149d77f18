"""Ctrl-C during a LAPACK routine, which cannot check for signals."""

from collections.abc import Callable
from typing import TypeVar

from .._data.table import Doubles
from .context import limit_to_address_space

_Result = TypeVar("_Result")

_MIN_SLOW_ELEMENTS = 1 << 18  # A smaller matrix is decomposed within the core's polling interval.


def decompose_interruptibly(decompose: Callable[[Doubles], _Result], matrix: Doubles) -> _Result:
    """Return ``decompose(matrix)``. After Ctrl-C, that call ends in the background."""
    if matrix.size >= _MIN_SLOW_ELEMENTS and limit_to_address_space(2) > 1:
        from concurrent.futures import ThreadPoolExecutor

        pool = ThreadPoolExecutor(1)
        try:
            future = pool.submit(decompose, matrix)
        except RuntimeError:  # The thread failed to start, so this thread does the work.
            pass
        else:
            pool.shutdown(wait=False)
            return future.result()
    return decompose(matrix)
