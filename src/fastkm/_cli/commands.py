"""Runs a command: checks its paths, reads the table, runs the pipeline and writes the output."""

from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from .._io.column_selection import ColumnSelection
from .._io.errors import prefix_errors
from .._io.shards import ArrayShard
from .._model import Model
from .._model_file import load, save
from .._pipeline.distances import compute_added_columns
from .._pipeline.fit import check_model_labels, has_nearest_labels
from .._pipeline.run import adapt_model, cluster_table, read_source
from .._report.clustering import format_cluster
from .._runtime.context import ExecutionContext
from .._runtime.progress import ProgressBar
from .._tabular.formats import FORMATS
from .._tabular.input_table import InputTable, ReadOptions, read_shards
from .._utils.text import format_value
from .._utils.validation import draw_seed
from .options import Command, RenameCommand
from .output_paths import check_output_paths
from .outputs import check_row_output, write_outputs
from .validation import check_nearest_count

_DEMO_NAME = "Italian wines"
_DEMO_NOTE = "These are chemical analyses of 178 wines from three cultivars (UCI's Wine data)."


def run_command(command: Command | RenameCommand) -> None:
    if isinstance(command, RenameCommand):
        _rename_clusters(command)
        return
    check_output_paths(command)  # First, because reading can take a long time.
    if command.output.report is not None:
        import_module("fastkm._report.html")  # Report a missing extra before the fit.
    output, options, run = command.output, command.clustering, command.running
    model_path = command.model_path
    model = None if model_path is None else adapt_model(_load_model(model_path), options)
    if model and output.nearest:
        check_nearest_count(output.nearest, len(model.centers))

    with ProgressBar(run.verbose) as progress:
        context = ExecutionContext(draw_seed(run.seed), run.threads, progress)
        if command.files:
            reading = replace(command.reading, needs_text=command.row_format not in (None, ".npy"))
            table = read_source(command.files, model, command.selection, reading, options)
        else:
            table = _read_demo(command.selection, command.reading)
        check_row_output(command, table)
        try:
            result = cluster_table(table, model, options, run, context)
            if output.silhouette and (analysis := result.analysis) is not None:
                result = replace(result, analysis=replace(analysis, requires_silhouettes=True))
            if output.model is not None:
                check_model_labels(result, context)
            are_labels_nearest = model is not None or (
                has_nearest_labels(options.method) and not options.has_size_limits
            )
            columns = compute_added_columns(
                result,
                context,
                are_labels_nearest,
                output.distance,
                output.nearest,
                output.silhouette,
            )
        finally:  # A changed file can also be the cause of another error.
            table.check_unchanged()
        write_outputs(command, result, columns, progress)


def _load_model(path: Path) -> Model:
    """A path with the extension of a table suggests that the arguments of predict are swapped."""
    try:
        return load(path)
    except ValueError:
        if path.suffix.lower() not in FORMATS:
            raise
        raise ValueError(
            f"{path} is not a fastkm model. Pass the model before the table: "
            "fastkm predict MODEL FILE"
        ) from None


def _rename_clusters(command: RenameCommand) -> None:
    model = load(command.model_path).rename(command.names)
    save(model, command.model_path)
    for cluster in range(len(model.centers)):
        description = f": {model.descriptions[cluster]}" if model.descriptions else ""
        print(format_value(f"Cluster {format_cluster(cluster, model.names)}{description}"))


def _read_demo(selection: ColumnSelection, reading: ReadOptions) -> InputTable:
    from sklearn.datasets import load_wine

    wine = load_wine()
    with prefix_errors(_DEMO_NAME):
        names = selection.resolve(wine.feature_names)
        kept_columns = reading.resolve_kept_columns(names)
    shard = ArrayShard(wine.data[:, [wine.feature_names.index(name) for name in names]])

    def iter_raw_chunks(available_bytes: int | None) -> Iterator[Any]:
        from .._tabular.arrow_rows import ArrayFile, iter_arrow_tables

        files = [ArrayFile(shard, Path(), names)]
        yield from iter_arrow_tables(files, [], kept_columns, available_bytes)

    table = read_shards(_DEMO_NAME, [shard], reading, iter_raw_chunks, names)
    return replace(table, row_notes=[_DEMO_NOTE])
