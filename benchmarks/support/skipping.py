"""Skipping of the asv benchmarks whose data set or library is not installed."""

from collections.abc import Callable
from typing import Any

from .workloads import DatasetUnavailableError


def call_or_skip(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return ``function(*arguments)``. In `setup`, `NotImplementedError` makes asv skip."""
    try:
        return function(*arguments)
    except (DatasetUnavailableError, ImportError) as error:
        raise NotImplementedError from error
