"""The partition of preprocessed rows: for a given k, by `choose_k`, or by a comparison."""

from dataclasses import dataclass
from typing import Any, NoReturn

from .._compare import COMPARED_METHODS, Comparison, compare_methods
from .._data.table import Labels
from .._io.stream import Stream
from .._pairwise.metric_space import make_metric_space
from .._result import KMeansResult
from .._runtime.context import ExecutionContext
from .._selection.choose_k import choose_k
from .._selection.search import BASE_RANGE
from .._solvers.methods import fit_method, get_method_metric
from .._solvers.sweep import fit_partitions
from .._tabular.chunks import FileRows
from .._utils.option_names import format_option
from .._utils.validation import check_n_clusters
from .._vote import Vote
from .options import ClusterOptions, RunOptions


@dataclass(frozen=True)
class Partition:
    labels: Labels
    fit: KMeansResult | None  # None for a linkage.
    vote: Vote | None = None
    comparison: Comparison | None = None


def solve_in_memory(
    rows: FileRows, options: ClusterOptions, run: RunOptions, context: ExecutionContext
) -> Partition:
    if get_method_metric(options.method) == "cosine":
        rows.check_nonzero_rows()  # Before any sampling, which would lose the row numbers.
    method, metric, k = options.method, run.metrics[0], options.k
    settings: Any = {"p": run.p, "random_state": context.seed, "n_threads": context.n_threads}
    settings["verbose"] = run.verbose

    comparison = None
    if options.compare:
        methods = dict.fromkeys([*COMPARED_METHODS, method])
        compared = BASE_RANGE if k is None else k
        comparison = compare_methods(
            rows, compared, methods=methods, metrics=run.metrics, **settings
        )
    if options.choose_k:
        vote = choose_k(
            rows,
            k,
            method=method,
            metric=metric,
            rule=options.rule,
            indices=options.indices,
            **settings,
        )
        if vote.best_k is None:
            raise ValueError(f"no index could select a k: {next(iter(vote.reasons.values()))}")
        return Partition(vote.labels[vote.best_k], vote.fits.get(vote.best_k), vote, comparison)

    k = check_n_clusters(options.k, rows.n_rows) if comparison is None else comparison[method].k
    if options.search_options or options.has_size_limits:
        return solve_directly(rows, rows.name, options, run, context)
    space = make_metric_space(rows, metric, run.p, context)
    labels, fits = fit_partitions(space, method, [k], context, options.max_samples_per_cluster)
    if k not in labels:
        _raise_too_few_rows(rows.name, k)
    return Partition(labels[k], fits.get(k), None, comparison)


def solve_directly(
    rows: FileRows | Stream,
    name: str,
    options: ClusterOptions,
    run: RunOptions,
    context: ExecutionContext,
) -> Partition:
    """Run the method's solver once, which is all that a stream supports."""
    settings: dict[str, Any] = {
        "verbose": run.verbose,
        "checkpoint": options.checkpoint,
        "max_samples_per_cluster": options.max_samples_per_cluster,
        "size_min": options.size_min,
        "size_max": options.size_max,
    }
    k: Any = options.k
    fit = fit_method(rows, k, context, options.method, **settings | options.search_options)
    if fit.sizes.min() == 0:
        _raise_too_few_rows(name, k)
    return Partition(fit.labels, fit)


def _raise_too_few_rows(name: str, k: int) -> NoReturn:
    raise ValueError(f"{name} has fewer than {k} distinct rows: lower {format_option('k')}")
