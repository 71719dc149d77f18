"""The registry of cases. A case is a function that prepares its calls, which is not timed::

    @add_case("`standardize`", TINY, LARGE)
    def compare_standardize(data: Dataset) -> Calls:
        return Calls(lambda: fastkm.standardize(data.X), {"scikit-learn": lambda: scale(data.X)})

It gives one row for each shape. Stack decorators to give shapes different targets or arguments.
"""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import fastkm

from ...support.workloads import make_skewed_clusters
from .checks import check_close
from .measurement import Call


class Shape(NamedTuple):
    n_rows: int
    n_columns: int
    k: int
    dtype: type = np.float64

    def __str__(self) -> str:
        dtype = "" if self.dtype is np.float64 else f" {self.dtype.__name__}"
        return f"{self.n_rows:,} × {self.n_columns:,}{dtype}, k={self.k:,}"


TINY = Shape(200, 4, 3)
MEDIUM = Shape(8_000, 45, 24)  # For calls that take quadratic time.
LARGE = Shape(120_000, 45, 24)


class Dataset(ExitStack):
    """The inputs of one row, each made on first use. Its resources are released after the row."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape, self.k = shape, shape.k

    @cached_property
    def _rows(self) -> np.ndarray:
        n_rows, n_columns, k, dtype = self.shape
        return make_skewed_clusters(k + n_rows, n_columns, k).astype(dtype, copy=False)

    @cached_property
    def X(self) -> np.ndarray:
        return self._rows[self.k :]

    @cached_property
    def centers(self) -> np.ndarray:
        """k more rows from the distribution of `X`."""
        return self._rows[: self.k].copy()

    @cached_property
    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.X).add_prefix("c")

    @cached_property
    def labels(self) -> np.ndarray:
        return fastkm.kmeans(self.X, self.k, init=self.centers, max_iter=5).labels

    @cached_property
    def directory(self) -> Path:
        return Path(self.enter_context(TemporaryDirectory()))


class Calls(NamedTuple):
    fastkm: Call
    baselines: Mapping[str, Call]
    # Takes the results of fastkm and of the first baseline, and raises an AssertionError.
    check: Callable[[Any, Any], None] = check_close


@dataclass(frozen=True)
class Target:
    ratio: float = 1
    baseline: str | None = None  # The one that `ratio` applies to. By default, the fastest.
    peak_mib: float | None = None


@dataclass(frozen=True)
class Case:
    name: str
    shape: Shape
    prepare: Callable[[Dataset], Calls]
    target: Target | None
    is_huge: bool  # It runs only with --huge.


CASES: list[Case] = []


def add_case(
    name: str,
    *shapes: Shape,
    target: Target | None = Target(),
    is_huge: bool = False,
    **arguments: Any,
) -> Callable[[Callable[..., Calls]], Callable[..., Calls]]:
    """Register a row for each shape. `arguments` are passed to the decorated function."""

    def register_function(prepare: Callable[..., Calls]) -> Callable[..., Calls]:
        for shape in shapes:
            row_name = f"{name}, {shape}" if shape.n_rows else name
            CASES.append(Case(row_name, shape, partial(prepare, **arguments), target, is_huge))
        return prepare

    return register_function
