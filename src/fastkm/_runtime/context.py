"""The seed, thread count and progress bar that the steps of one call share."""

import mmap
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from enum import Enum
from functools import partial
from itertools import repeat
from threading import Event
from typing import TypeVar

import numpy as np

from .. import _core
from .._data.table import Table
from .config import make_resources, resolve_n_threads, worker_limits
from .progress import ProgressBar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# A Python thread's address space: its stack, malloc arena, BLAS buffer and working memory.
_THREAD_ADDRESS_SPACE_BYTES = 256 << 20


class RandomStream(Enum):
    """Independent random streams, so that the draws of one step never depend on another step.

    The bytes are part of the seed: changing them changes seeded results.
    """

    METHOD_COMPARISON = b"comparison"
    MINIBATCH = b"mini-batches"
    TENDENCY = b"structure"
    GAP_REFERENCE = b"gap"
    GAP_SAMPLE = b"The gap"
    PAIRWISE_SAMPLE = b"The pairwise indices"
    RANK_SAMPLE = b"The rank indices"
    SILHOUETTE_SAMPLE = b"silhouettes"
    EVIDENCE_SAMPLE = b"evidence"
    SEARCH_SAMPLE = b"search"
    WEIGHT_RESAMPLE = b"weights"
    BOOTSTRAP = b"bootstrap"
    STABILITY_SAMPLE = b"stability"


@dataclass(frozen=True)
class ExecutionContext:
    """The settings that a call passes to each of its steps."""

    seed: int = 0
    n_threads: int | None = None
    progress: ProgressBar = field(default_factory=lambda: ProgressBar(False))

    def make_resources(self, table: Table) -> _core.Resources:
        return make_resources(table.nbytes, self.n_threads, self.progress)

    def make_rng(self, stream: RandomStream, index: int = 0) -> "np.random.Generator":
        return np.random.default_rng([self.seed, index, *stream.value])

    def map(
        self,
        function: Callable[[_Item, "ExecutionContext"], _Result],
        items: Sequence[_Item],
        stage: str,
        concurrent: bool,
    ) -> list[_Result]:
        """Call ``function(item, context)`` for each item, and report progress under `stage`.

        With `concurrent`, the calls divide the threads among them. After an error or Ctrl-C, each
        running call stops at the core's next progress report.
        """
        n_threads, n_workers = resolve_n_threads(self.n_threads), 1
        if concurrent and len(items) > 1:
            n_threads = limit_to_address_space(n_threads)
            n_workers = min(n_threads, len(items))
        with ExitStack() as stack:
            contexts = repeat(ExecutionContext(self.seed, n_threads // n_workers))
            pending: Iterator[_Result] = map(function, items, contexts)
            if n_workers > 1:
                from concurrent.futures import ThreadPoolExecutor

                cancellation = Event()
                limits = n_threads // n_workers, partial(_check_cancellation, cancellation)
                pool = ThreadPoolExecutor(n_workers, initializer=partial(worker_limits.set, limits))
                stack.callback(pool.shutdown, cancel_futures=True)
                stack.callback(cancellation.set)
                try:
                    pending = pool.map(function, items, contexts)
                except RuntimeError:  # A thread failed to start, so this thread makes the calls.
                    pool.shutdown(cancel_futures=True)
            results: list[_Result] = []
            self.progress(stage, 0, len(items))
            for result in pending:
                results.append(result)
                self.progress(stage, len(results), len(items))
            return results


def _check_cancellation(cancellation: Event, *_progress: object) -> None:
    if cancellation.is_set():
        raise KeyboardInterrupt


def limit_to_address_space(n_threads: int) -> int:
    """Halve `n_threads` until the threads fit in the address space that ``ulimit -v`` leaves."""
    while n_threads > 1 and sys.platform == "linux":
        try:  # A mapping without access rights reserves addresses, but no memory.
            mmap.mmap(-1, n_threads * _THREAD_ADDRESS_SPACE_BYTES, mmap.MAP_PRIVATE, 0).close()
            break
        except OSError:
            n_threads //= 2
    return n_threads
