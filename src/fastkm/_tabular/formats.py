"""The file formats, each with its reader and its writer."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any


@dataclass(frozen=True)
class Format:
    """Readers and writers are named, not imported, so that .npy needs neither Polars nor Arrow."""

    signature: bytes | None  # The first bytes of a file.
    reader: str  # (InputFiles, ReadOptions) -> Source
    writer: str  # (binary file, raw chunks, AddedColumns) -> None


FORMATS = {
    ".csv": Format(None, "delimited:read_delimited", "write:write_csv"),
    ".tsv": Format(None, "delimited:read_delimited", "write:write_tsv"),
    ".parquet": Format(b"PAR1", "parquet:open_parquet", "write:write_parquet"),
    ".npy": Format(b"\x93NUMPY", "arrays:NpySource", "arrays:write_npy"),
    ".xlsx": Format(b"PK\x03\x04", "workbook:WorkbookSource", "workbook_writer:write_workbook"),
}


def detect_format(content: bytes) -> str:
    """Return a key of `FORMATS`. Content with no known signature is delimited text."""
    matches = (key for key, f in FORMATS.items() if f.signature and content.startswith(f.signature))
    return next(matches, ".csv")


def import_function(name: str) -> Any:
    return resolve_name(f"{__package__}.{name}")
