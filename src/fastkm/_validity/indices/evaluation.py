"""Looking up indices by name, and evaluating them at each candidate k."""

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ..._runtime.context import ExecutionContext
from ..._utils.option_names import select_text
from .definitions import DEFAULT_NAMES, RECOMMENDED, Index
from .nbclust import NBCLUST
from .partitions import Partition, PartitionSet, UndefinedError
from .rules import IndexValues

VARIANTS = {"recommended": RECOMMENDED, "nbclust": NBCLUST}
_FLOAT_ERRORS: Any = {"divide": "raise", "invalid": "raise", "over": "raise", "under": "ignore"}


def resolve_indices(indices: Any, variant: str = "recommended") -> dict[str, Index]:
    """Return the indices by name, given "default", "all", one name or several names."""
    if variant not in VARIANTS:
        raise ValueError(f"variant must be 'recommended' or 'nbclust', got {variant!r}")
    available = VARIANTS[variant]
    if isinstance(indices, str):
        indices = {"default": DEFAULT_NAMES, "all": available}.get(indices, [indices])
    names = list(indices) if isinstance(indices, Iterable) else []
    unknown = [name for name in names if not isinstance(name, str) or name not in available]
    if unknown or not names:
        option = select_text(command_line="--indices", python="indices")
        raise ValueError(
            f"{option} must be 'default', 'all' or one or more of {', '.join(available)}; "
            f"got {unknown[0] if unknown else indices!r}"
        )
    return {name: available[name] for name in names}


def precompute_statistics(indices: Mapping[str, Index], partitions: PartitionSet) -> None:
    """Fill the caches that the slowest serial steps of `indices` need, on concurrent threads."""
    if not partitions.is_large:
        return

    def run_task(task: Callable[[], object], _context: ExecutionContext) -> None:
        with suppress(UndefinedError, ArithmeticError), np.errstate(**_FLOAT_ERRORS):
            task()  # `evaluate_index` reports the error.

    statistics = dict.fromkeys(index.statistic for index in indices.values() if index.statistic)
    tasks = [partial(f, partitions[k]) for f in statistics for k in reversed(partitions.candidates)]
    partitions.context.map(run_task, tasks, "indices", concurrent=True)


def evaluate_index(index: Index, partitions: PartitionSet) -> IndexValues:
    """Return the values and critical values at each candidate k, in scaled units."""
    values, reasons = _evaluate_formula(index.formula, partitions)
    formula = index.critical_formula
    critical = _evaluate_formula(formula, partitions) if formula else ({}, {})
    return IndexValues(partitions.candidates, values, reasons, *critical)


def _evaluate_formula(
    formula: Callable[[Partition], float], partitions: PartitionSet
) -> tuple[dict[int, float], dict[int, str]]:
    """Return the value at each k where `formula` is defined, and the reason at each other k."""
    values, reasons = {}, {}
    with np.errstate(**_FLOAT_ERRORS):
        for k in partitions.candidates:
            try:
                value = formula(partitions[k])
                if math.isnan(value):  # 0 / 0
                    raise ZeroDivisionError
                values[k] = value
            except UndefinedError as error:
                reasons[k] = str(error)
            except OverflowError:
                reasons[k] = "the score is too large for a floating-point number"
            except (ZeroDivisionError, FloatingPointError):
                reasons[k] = "the formula divides by zero"
    return values, reasons
