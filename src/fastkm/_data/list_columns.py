"""The rules for list columns, in memory and in files: column v provides v[0], v[1] and so on."""

import re
from collections import Counter
from collections.abc import Container, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

LENGTH_SAMPLE_ROWS = 64


def make_element_names(name: Any, length: int) -> list[Any]:
    return [name] if length == 1 else [f"{name}[{index}]" for index in range(length)]


def find_source_column(name: Any, available: Container[str] = ()) -> Any:
    """Return the column that provides the feature `name`: list column v provides v[0]."""
    return name if name in available else re.sub(r"\[\d+\]$", "", str(name))


def find_common_length(lengths: Iterable[float]) -> int | None:
    """Return the most common length of the lists that are neither null nor empty."""
    counts = Counter(int(length) for length in lengths if length > 0)
    return counts.most_common(1)[0][0] if counts else None


def describe_list(row: int, column: Any) -> str:
    return f"the list in row {row}" + ("" if column is None else f", column {column!r},")


def check_list_lengths(
    lengths: NDArray[Any], expected: int, column: Any, first_row: int = 0
) -> None:
    """Check the lists that are not null. The length of a null list is NaN."""
    if len(invalid_rows := np.flatnonzero((lengths != expected) & ~np.isnan(lengths))):
        row = int(invalid_rows[0])
        raise ValueError(
            f"{describe_list(first_row + row, column)} has length {lengths[row]:.0f}, "
            f"but the other lists have length {expected}"
        )
