"""An in-place sort on several threads."""

from .._data.table import Doubles
from .config import resolve_n_threads
from .context import ExecutionContext

_MIN_SPLIT_SIZE = 1 << 19


def sort_concurrently(values: Doubles, context: ExecutionContext) -> None:
    """Split `values` at medians until each thread has a part, and sort the parts."""
    parts, n_threads = [values], resolve_n_threads(context.n_threads)
    while 2 * len(parts) <= n_threads and len(parts[0]) >= _MIN_SPLIT_SIZE:
        halves = context.map(_split_at_median, parts, "sorting", concurrent=True)
        parts = [half for pair in halves for half in pair]
    context.map(lambda part, _: part.sort(), parts, "sorting", concurrent=True)


def _split_at_median(values: Doubles, _context: ExecutionContext) -> tuple[Doubles, Doubles]:
    middle = len(values) // 2
    values.partition(middle)
    return values[:middle], values[middle:]
