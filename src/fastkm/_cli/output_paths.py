"""Checks that no output replaces an input or another output, or becomes part of an input."""

import os
import stat
import sys
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from typing import IO, Any, TypeAlias

from .._io.atomic import check_writable, resolve_path
from .._io.directories import check_not_discoverable
from .._io.shards import find_files
from .._tabular.read import STANDARD_INPUT
from .options import Command

_FileId: TypeAlias = tuple[int, int]  # The device and the inode, which all links to a file share.


def check_output_paths(command: Command) -> None:
    output = command.output
    paths = {"--out": output.out, "--model": output.model, "--report": output.report}
    paths["--checkpoint"] = command.clustering.checkpoint
    outputs = {option: path for option, path in paths.items() if path is not None}

    roots = [Path(root) for root in command.files if root != STANDARD_INPUT]
    # Only fit and predict read directories and patterns. For other commands, the reader raises.
    is_streamed = command.reading.is_streamed
    input_files = find_files(roots) if is_streamed else roots
    inputs: list[Any] = [*input_files, command.model_path]
    if STANDARD_INPUT in command.files:
        inputs.append(sys.stdin)
    input_ids = set(map(_get_regular_file_id, inputs)) - {None}

    if _get_regular_file_id(sys.stdout) in input_ids:
        raise ValueError("standard output is redirected to an input file: choose another file name")
    if is_streamed:
        check_not_discoverable({f"{name} {path}": path for name, path in outputs.items()}, roots)
    for option, path in outputs.items():
        if _get_regular_file_id(path) in input_ids:
            raise ValueError(f"{option} {path} would overwrite the input: choose another file name")
        check_writable(path)
    for (option, path), (other_option, other_path) in combinations(outputs.items(), 2):
        if resolve_path(path) == resolve_path(other_path):
            raise ValueError(
                f"{option} and {other_option} are the same file, {path}: use two names"
            )


def _get_regular_file_id(source: Path | IO[Any] | None) -> _FileId | None:
    """Return None unless `source` is a regular file. A terminal can be both input and output."""
    with suppress(OSError):
        if source is not None:
            status = os.stat(source if isinstance(source, Path) else source.fileno())
            return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
    return None
