"""The parsed command line, as frozen records. Field names are argparse destinations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .._io.column_selection import ColumnSelection
from .._pipeline.options import ClusterOptions, RunOptions
from .._tabular.input_table import ReadOptions


@dataclass(frozen=True)
class OutputOptions:
    out: Path | None = None
    distance: bool = False
    nearest: int | None = None
    silhouette: bool = False
    model: Path | None = None
    report: Path | None = None
    json: bool = False
    quiet: bool = False


@dataclass(frozen=True)
class RenameCommand:
    model_path: Path
    names: Sequence[str] | Mapping[str, str]


@dataclass(frozen=True)
class Command:
    files: Sequence[str]  # Empty for the demo.
    model_path: Path | None  # The model that predict applies. None for the other commands.
    selection: ColumnSelection
    reading: ReadOptions
    clustering: ClusterOptions
    running: RunOptions
    output: OutputOptions

    @property
    def row_format(self) -> str | None:
        """The format of --out, or of the rows that predict prints by default."""
        if self.output.out is not None:
            return self.output.out.suffix.lower()
        return ".csv" if self.model_path is not None and not self.output.json else None
