"""Iteration that computes the next item on another thread."""

from collections.abc import Generator, Iterator
from contextvars import ContextVar, copy_context
from typing import TypeVar

from .config import resolve_n_threads
from .context import limit_to_address_space

_Item = TypeVar("_Item")

# The threads that the code behind a prefetched iterator may use.
producer_threads: ContextVar[int] = ContextVar("producer_threads", default=1)


def prefetch_items(items: Iterator[_Item], n_threads: int | None) -> Generator[_Item, None, None]:
    """Yield `items`, none of which is None, one ahead of the caller unless it has one thread."""
    if (n_threads := resolve_n_threads(n_threads)) > 1:
        from concurrent.futures import ThreadPoolExecutor

        variables = copy_context()  # So that the producer's errors name options as the caller's do.
        variables.run(producer_threads.set, limit_to_address_space(n_threads))

        def produce_item() -> _Item | None:
            return variables.run(lambda: next(items, None))

        with ThreadPoolExecutor(1) as pool:
            try:
                future = pool.submit(produce_item)
            except RuntimeError:  # The thread failed to start, so this thread does the work.
                pass
            else:
                while (item := future.result()) is not None:
                    future = pool.submit(produce_item)
                    yield item
    yield from items
