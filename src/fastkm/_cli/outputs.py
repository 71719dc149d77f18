"""Writing of a command's output: files, standard output and standard error."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

import numpy as np

from .._io.atomic import open_atomic, resolve_path
from .._model_file import save
from .._pipeline.summary import summarize_fit
from .._report.clustering import Clustering
from .._report.json_object import format_json
from .._report.text import format_summary
from .._report.verdict import include_stability
from .._runtime.progress import ProgressBar
from .._tabular.added_columns import AddedColumns
from .._tabular.formats import FORMATS, import_function
from .._tabular.input_table import InputTable
from .._utils.text import format_value
from .options import Command


def check_row_output(command: Command, table: InputTable) -> None:
    """Write a stream's first chunk to memory, so that unwritable columns fail before the fit."""
    if command.row_format == ".xlsx":
        from .._tabular.workbook_writer import check_row_count

        check_row_count(table.n_input_rows)
    if table.stream is not None and (suffix := command.row_format) not in (None, ".npy"):
        labels = np.broadcast_to(np.int32(0), table.stream.n_rows)
        write_rows = import_function(FORMATS[suffix].writer)
        write_rows(io.BytesIO(), islice(table.iter_raw_chunks(), 1), AddedColumns(labels))


def write_outputs(
    command: Command, result: Clustering, added_columns: AddedColumns, progress: ProgressBar
) -> None:
    output, suffix = command.output, command.row_format
    if output.report is not None:  # First, so that all the outputs have the same verdict.
        result = include_stability(result)
    write_rows = import_function(FORMATS[suffix].writer) if suffix else None
    if write_rows and output.out is not None:
        with open_atomic(output.out) as file:
            write_rows(file, result.table.iter_raw_chunks(), added_columns)
    if output.model is not None:
        save(summarize_fit(result), output.model)
    if output.report is not None:
        from .._report.html import render_report

        with open_atomic(output.report) as file:
            file.write(render_report(result).encode(errors="replace"))
    if command.clustering.checkpoint is not None:
        resolve_path(command.clustering.checkpoint).unlink(missing_ok=True)

    if write_rows and output.out is None:
        notes = [*result.row_notes, *result.drift_warnings]  # The others need the silhouettes.
        progress.close()
        with _guard_standard_output():
            write_rows(sys.stdout.buffer, result.table.iter_raw_chunks(), added_columns)
    else:
        notes, text = result.notes, (format_json if output.json else format_summary)(result)
        notes += result.drift_warnings if output.json else []
        progress.close()
        with _guard_standard_output():
            print(text)
    if not output.quiet:
        paths = filter(None, (output.out, output.model, output.report))
        for note in [*notes, *(f"Wrote {path}." for path in paths)]:
            print(format_value(note), file=sys.stderr)


@contextmanager
def _guard_standard_output() -> Iterator[None]:
    """Flush standard output after the block, and name it in an OSError that has no file name."""
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        if error.filename is not None:
            raise
        with open(os.devnull, "wb") as null_device:  # Python's flush at exit would fail again.
            os.dup2(null_device.fileno(), sys.stdout.fileno())
        raise OSError(error.errno, error.strerror or str(error), "standard output") from None
