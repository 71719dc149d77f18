"""Size limits in the pipeline: the options that they exclude, and their effect on `predict`."""

from dataclasses import replace

import numpy as np

from .._report.clustering import Clustering
from .._solvers.registry import SIZE_LIMITED_SOLVER, SOLVERS
from .._solvers.size_limits import check_size_limit, describe_size_limits
from .._utils.option_names import format_option, select_text
from .._utils.text import format_choices, format_count
from .options import ClusterOptions

SIZE_LIMITED_METHODS = tuple(
    method
    for method, solver in SOLVERS.items()
    if solver.algorithm == SIZE_LIMITED_SOLVER.algorithm
    and solver.metrics[0] in SIZE_LIMITED_SOLVER.metrics
)


def _format_name(name: str) -> str:
    return select_text(command_line=format_option(name), python=name)


def check_size_options(options: ClusterOptions, is_streamed: bool) -> None:
    """Reject invalid limits and unsupported combinations, before the table is read."""
    if not options.has_size_limits:
        return
    check_size_limit(_format_name("size_min"), options.size_min, 0)
    check_size_limit(_format_name("size_max"), options.size_max, 1)
    subject = f"a fit with {_describe_limits(options)}"
    if options.choose_k:
        raise ValueError(f"{subject} requires an integer k, got k={options.k!r}")
    if options.method not in SIZE_LIMITED_METHODS:
        raise ValueError(
            f"{subject} does not support {format_option('method', options.method)}: use "
            f"{format_choices(SIZE_LIMITED_METHODS)}"
        )
    if (n_samples := options.max_samples_per_cluster) is not None:
        sampling = format_option("max_samples_per_cluster", n_samples)
        raise ValueError(f"{subject} does not support {sampling}")
    if is_streamed:
        raise ValueError(f"{subject} requires the table in memory, and does not support streaming")


def record_size_limits(
    result: Clustering, predicted: Clustering, options: ClusterOptions
) -> Clustering:
    """Add a note on the limits. `predicted` has the nearest center of each row of `result`."""
    note = f"The cluster sizes are limited by {_describe_limits(options)}."
    model = result.model
    if n_displaced := int(np.count_nonzero(predicted.labels != result.labels)):
        model = replace(model, nearest_sizes=tuple(predicted.sizes))
        note += (
            " predict ignores the limits and assigns each row to the nearest center, which would "
            f"change {format_count(n_displaced, 'label')}."
        )
    return replace(result, model=model, fit_notes=[*result.fit_notes, note])


def _describe_limits(options: ClusterOptions) -> str:
    return describe_size_limits(options.size_min, options.size_max)
