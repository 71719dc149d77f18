"""Validation of the options, and the defaults that depend on other options."""

from dataclasses import replace

from .._encoding import check_column_weights
from .._pairwise.metric_space import check_metric
from .._pipeline.options import (
    ClusterOptions,
    RunOptions,
    check_preprocessing,
    check_streamed_method,
    resolve_method,
)
from .._pipeline.size_limits import check_size_options
from .._selection.search import BASE_RANGE
from .._solvers.methods import is_hierarchical
from .._solvers.registry import SOLVERS
from .._tabular.formats import FORMATS
from .._utils.text import format_choices
from .._utils.validation import check_count
from .._validity.indices.evaluation import resolve_indices
from .._validity.indices.partitions import MAX_CLUSTERS
from .options import Command, OutputOptions

_REPORT_SUFFIXES = (".html", ".htm")


def resolve_command(command: Command, given_options: set[str]) -> Command:
    """Return the command with its canonical method. Raise a ValueError for an invalid option."""
    options, run = command.clustering, command.running
    _check_run_options(run, options.compare)
    method = resolve_method(options.method if "method" in given_options else None, run.metrics)
    options = replace(options, method=method)
    check_preprocessing(options, prefix="--")
    check_column_weights("--column-weights", options.column_weights)
    _check_cluster_options(options)
    check_size_options(options, command.reading.is_streamed)
    _check_suffixes(command.output)
    _check_row_options(command)
    if command.reading.is_streamed:
        _check_streaming(options.method, command.output)
    return replace(command, clustering=options)


def _check_run_options(run: RunOptions, is_comparison: bool) -> None:
    if "precomputed" in [check_metric(metric, run.p) for metric in run.metrics]:
        raise ValueError("--metric precomputed is supported only in the Python API")
    if len(run.metrics) > 1 and not is_comparison:
        raise ValueError(
            f"--metric takes one name, got {','.join(run.metrics)}. To try several, use the "
            "compare command"
        )
    if run.threads is not None:
        check_count("--threads", run.threads)
    check_count("--seed", run.seed, 0, 2**64 - 1)


def _check_cluster_options(options: ClusterOptions) -> None:
    if isinstance(options.k, int):
        check_count("-k", options.k)
    else:
        for k in options.k or ():
            check_count("-k", k, 2, MAX_CLUSTERS)
    if options.indices is not None:
        resolve_indices(options.indices)
    method, is_sampled = options.method, options.max_samples_per_cluster is not None
    if is_sampled:
        check_count("--max-samples-per-cluster", options.max_samples_per_cluster)
        if method == "optimal":
            raise ValueError("--method optimal uses all rows: remove --max-samples-per-cluster")
        if method not in SOLVERS:
            raise ValueError(
                f"--max-samples-per-cluster does not apply to the linkage {method}: remove it, or "
                "use a k-means method"
            )
    if options.checkpoint is not None and (is_sampled or is_hierarchical(method)):
        option = "--max-samples-per-cluster" if is_sampled else f"--method {method}"
        raise ValueError(
            f"--checkpoint cannot be combined with {option}: a checkpoint is saved after each "
            "iteration over all rows, and such a fit has none"
        )


def _check_suffixes(output: OutputOptions) -> None:
    row_suffixes = list(FORMATS)
    outputs = ("--out", output.out, row_suffixes), ("--report", output.report, _REPORT_SUFFIXES)
    for option, path, suffixes in outputs:
        if path is not None and path.suffix.lower() not in suffixes:
            raise ValueError(f"{option} must end in {format_choices(suffixes)}, got {path}")


def _check_row_options(command: Command) -> None:
    output, keep, k = command.output, command.reading.keep, command.clustering.k
    if output.nearest is not None:
        check_count("--nearest", output.nearest)
        if command.model_path is None:
            check_nearest_count(output.nearest, k if isinstance(k, int) else min(k or BASE_RANGE))
    options = {"--distance": output.distance, "--nearest": output.nearest, "--keep": keep}
    options["--silhouette"] = output.silhouette
    if command.row_format is None and (given := [name for name in options if options[name]]):
        raise ValueError(f"{given[0]} requires --out, because it changes the columns of that file")
    if keep and command.row_format == ".npy":
        raise ValueError(
            f"--keep requires --out to be .csv, .tsv, .parquet or .xlsx, got {output.out}"
        )


def check_nearest_count(nearest: int, n_clusters: int) -> None:
    if nearest > n_clusters:
        limit = f"the number of clusters, {n_clusters}"
        raise ValueError(f"--nearest must be at most {limit}, got {nearest}")


def _check_streaming(method: str, output: OutputOptions) -> None:
    if output.report is not None or output.silhouette:
        option = "--silhouette" if output.silhouette else "--report"
        raise ValueError(
            f"{option} requires the table in memory, and does not support streaming. Pass a single "
            "file, without --memory-limit, --scratch or --checkpoint"
        )
    check_streamed_method(method, prefix="--")
