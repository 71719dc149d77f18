"""Validation of `size_min` and `size_max`, for `kmeans`, `segment` and the command line."""

from typing import Any

from .. import _core
from .._utils.option_names import format_option
from .._utils.validation import MAX_COUNT, check_count


def check_size_limit(name: str, limit: Any, minimum: int) -> int | None:
    return None if limit is None else check_count(name, limit, minimum, 2**63 - 1)


def describe_size_limits(size_min: int | None, size_max: int | None) -> str:
    """Return the limits that are given, such as "size_min=2 and size_max=5"."""
    if size_min is None and size_max is None:
        return ""
    limits = {"size_min": size_min, "size_max": size_max}
    return " and ".join(format_option(*item) for item in limits.items() if item[1] is not None)


def check_feasibility(
    size_min: int | None, size_max: int | None, n_clusters: int, n_rows: int
) -> None:
    """Raise a ValueError unless the solver can divide `n_rows` rows within the limits."""
    lower, upper = format_option("size_min", size_min), format_option("size_max", size_max)
    if size_min is not None and size_max is not None and size_min > size_max:
        raise ValueError(f"the size limits are infeasible: {lower} is greater than {upper}")
    if size_min is not None and n_clusters * size_min > n_rows:
        raise ValueError(
            f"{lower} is infeasible: the clusters need at least {n_clusters} * {size_min} = "
            f"{n_clusters * size_min} rows, but there are only {n_rows}. Lower it to "
            f"{n_rows // n_clusters}, or use fewer clusters"
        )
    if size_max is not None and n_clusters * size_max < n_rows:
        raise ValueError(
            f"{upper} is infeasible: the clusters hold at most {n_clusters} * {size_max} = "
            f"{n_clusters * size_max} rows, but there are {n_rows}. Raise it to "
            f"{-(-n_rows // n_clusters)}, or use more clusters"
        )
    if n_clusters > _core.MAX_SIZE_LIMITED_CLUSTERS or n_rows > MAX_COUNT:
        raise ValueError(
            f"a fit with {describe_size_limits(size_min, size_max)} supports at "
            f"most {_core.MAX_SIZE_LIMITED_CLUSTERS} clusters and {MAX_COUNT} rows, got "
            f"{n_clusters} clusters and {n_rows} rows"
        )
