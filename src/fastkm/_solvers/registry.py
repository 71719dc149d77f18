"""The solver registry: which combinations of algorithm, metric and input can be fitted."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from .._data.table import MissingValueError
from .._io.adapter import Input, apply_nan_policy, get_nan_policy, with_nan_policy
from .._result import KMeansResult
from .._utils.text import format_choices
from .chunked import fit_dask, fit_stream
from .in_memory import fit_table
from .one_column import fit_optimal
from .options import ALGORITHM_ALIASES, FitOptions
from .size_limits import describe_size_limits


@dataclass(frozen=True)
class Solver:
    """An algorithm, with the metrics and input that it supports.

    Attributes
    ----------
    algorithm : str
        The value of the `algorithm` option.
    metrics : tuple of str
        The supported values of the `metric` option. The first is the default of its method.
    input_kinds : mapping
        For each supported `input_kind`, a function of ``(rows, options, sample_weight)``.
    labels_are_nearest : bool
        Whether each label is the row's nearest center, so that labels can be recomputed.
    """

    algorithm: str
    metrics: tuple[str, ...]
    input_kinds: Mapping[str, Callable[[Any, FitOptions, Any], KMeansResult]]
    labels_are_nearest: bool = True

    def __post_init__(self) -> None:
        # Checkpoints, recovery from a lost worker and Dask's lazy labels all recompute labels.
        if not self.labels_are_nearest and self.input_kinds.keys() & {"streamed", "Dask"}:
            raise ValueError("a solver of streamed or Dask input must have labels_are_nearest=True")


_DENSE_INPUT = {"dense": fit_table}
_ANY_INPUT: Any = _DENSE_INPUT | {"sparse": fit_table, "streamed": fit_stream, "Dask": fit_dask}

# The keys are the values of `method` in choose_k, on the command line and in model files.
SOLVERS = {
    "kmeans": Solver("lloyd", ("euclidean",), _ANY_INPUT),
    "hartigan": Solver("hartigan", ("euclidean",), _DENSE_INPUT),
    "spherical": Solver("lloyd", ("cosine",), _ANY_INPUT),
    "kmedians": Solver("lloyd", ("manhattan",), _DENSE_INPUT),
    "hierarchical": Solver("hierarchical", ("euclidean",), _ANY_INPUT),
    "hierarchical-spherical": Solver("hierarchical", ("cosine",), _ANY_INPUT),
    "optimal": Solver("optimal", ("euclidean",), {"dense": fit_optimal, "sparse": fit_optimal}),
}
# Selected by `size_min` or `size_max`, so it is not a method of its own.
SIZE_LIMITED_SOLVER = Solver(
    "lloyd", ("euclidean", "cosine"), _DENSE_INPUT, labels_are_nearest=False
)


def find_solver(algorithm: str, metric: str, input_kind: str) -> Solver:
    """Return the solver for a combination, or raise a ValueError that lists what is supported."""
    algorithm = ALGORITHM_ALIASES.get(str(algorithm), algorithm)
    candidates = [solver for solver in SOLVERS.values() if solver.algorithm == algorithm]
    if not candidates:
        names = format_choices([*(s.algorithm for s in SOLVERS.values()), *ALGORITHM_ALIASES])
        raise ValueError(f"algorithm must be {names}, got {algorithm!r}")
    solver = next((solver for solver in candidates if metric in solver.metrics), None)
    if solver is None:
        metrics = format_choices(name for solver in candidates for name in solver.metrics)
        raise ValueError(f"{algorithm=} requires metric {metrics}, got {metric!r}")
    if input_kind not in solver.input_kinds:
        supported = [other for other in SOLVERS.values() if input_kind in other.input_kinds]
        algorithms = format_choices(other.algorithm for other in supported)
        metrics = format_choices(name for other in supported for name in other.metrics)
        raise ValueError(
            f"{algorithm=} with {metric=} requires {' or '.join(solver.input_kinds)} X in memory; "
            f"for {input_kind} input, algorithm must be {algorithms} and metric must be {metrics}"
        )
    return solver


def _find_size_limited_solver(options: FitOptions, input_kind: str) -> Solver:
    """Return the solver for size limits, or raise a ValueError that names what it lacks."""
    solver, subject = SIZE_LIMITED_SOLVER, f"a fit with {options.size_limits}"
    if input_kind not in solver.input_kinds:
        raise ValueError(f"{subject} requires dense X in memory, got {input_kind} input")
    supported_values: dict[str, tuple[Any, ...]] = {
        "algorithm": (solver.algorithm,),
        "metric": solver.metrics,
        # Both options would leave the labels to a search for the nearest centers.
        "max_samples_per_cluster": (None,),
        "compute_labels": (True,),
    }
    for name, values in supported_values.items():
        if (value := getattr(options, name)) not in values:
            raise ValueError(
                f"{subject} does not support {name}={value!r}: "
                f"{name} must be {' or '.join(map(repr, values))}"
            )
    return solver


def select_solver(options: FitOptions, input_kind: str) -> Solver:
    if options.size_limits:
        return _find_size_limited_solver(options, input_kind)
    return find_solver(options.algorithm, options.metric, input_kind)


def run_solver(rows: Input, options: FitOptions, sample_weight: Any = None) -> KMeansResult:
    """Fit converted input with the solver that the options select."""
    solver = select_solver(options, rows.input_kind)
    fit, rows = solver.input_kinds[rows.input_kind], apply_nan_policy(rows, options.nan_policy)
    if get_nan_policy(rows) == "raise" or not (
        conflict := find_nan_conflict(options, rows.input_kind)
    ):
        return fit(rows, options, sample_weight)
    try:  # The combination is an error only if a value is missing.
        result = fit(with_nan_policy(rows, "raise"), options, sample_weight)
    except MissingValueError as error:
        raise MissingValueError(
            f"{conflict} does not support nan_policy='omit', and {error}"
        ) from None
    return replace(result, nan_policy="omit")


def find_nan_conflict(options: Any, input_kind: str) -> str | None:
    """Name the option of a `FitOptions` or an estimator that does not support missing values."""
    if limits := describe_size_limits(options.size_min, options.size_max):
        return f"a fit with {limits}"
    if options.metric != "euclidean":
        return f"metric={options.metric!r}"
    if options.algorithm not in ("lloyd", *ALGORITHM_ALIASES):
        return f"algorithm={options.algorithm!r}"
    if isinstance(options.init, str) and options.init == "hierarchical":
        return "init='hierarchical'"
    return "sparse X" if input_kind == "sparse" else None
