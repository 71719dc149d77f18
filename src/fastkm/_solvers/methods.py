"""The values of `method`: the solvers of the registry, and the linkages."""

from dataclasses import replace
from typing import Any

from .._io.adapter import Input
from .._result import KMeansResult
from .._runtime.context import ExecutionContext
from .linkage import LINKAGES
from .options import FitOptions
from .registry import SOLVERS, run_solver

METHODS = (*SOLVERS, *LINKAGES)

_ALIASES = {"k-means": "kmeans", "k-medians": "kmedians", "ward": "ward.D2", "weighted": "mcquitty"}
_CANONICAL_NAMES = {name.lower(): name for name in METHODS} | _ALIASES


def check_method(method: Any) -> str:
    """Return the canonical name of a method."""
    name = _CANONICAL_NAMES.get(method.lower()) if isinstance(method, str) else None
    if name is None:
        raise ValueError(f"method must be one of {', '.join(METHODS)}; got {method!r}")
    return name


def get_method_metric(method: str) -> str:
    """Return the metric with which a method fits and predicts, and by default is scored."""
    return SOLVERS[method].metrics[0] if method in SOLVERS else "euclidean"


def is_hierarchical(method: str) -> bool:
    """Whether a method is hierarchical k-means. It is chosen for speed, so it is not refined."""
    return method in SOLVERS and SOLVERS[method].algorithm == "hierarchical"


def fit_method(
    rows: Input,
    n_clusters: int,
    context: ExecutionContext,
    method: str = "kmeans",
    weights: Any = None,
    **options: Any,
) -> KMeansResult:
    """Fit with a solver of the registry, using the context's seed and thread count.

    A cluster is empty only if `rows` has too few distinct rows, or the fit reached `max_iter`.
    """
    options = {
        "algorithm": SOLVERS[method].algorithm,
        "metric": get_method_metric(method),
    } | options
    options |= {"random_state": context.seed, "n_threads": context.n_threads}
    fit = run_solver(rows, FitOptions(n_clusters, **options), weights)
    is_labeled_afterward = fit.algorithm == "hierarchical" or options.get("max_samples_per_cluster")
    if not is_labeled_afterward or fit.sizes.min() > 0:
        return fit
    # With this tolerance, Lloyd's algorithm stops soon after it has refilled the empty clusters.
    options |= {"algorithm": "lloyd", "init": fit.centers, "tol": 1.0}
    options["max_samples_per_cluster"] = None
    return replace(
        run_solver(rows, FitOptions(n_clusters, **options), weights), algorithm=fit.algorithm
    )
