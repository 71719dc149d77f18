"""Discovery of the data files in directories and of glob patterns."""

import os
import re
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from .atomic import resolve_path
from .patterns import Matcher, is_pattern, split_pattern

_DATA_SUFFIXES = (".npy", ".parquet", ".parq", ".pq")
_PARQUET_SIGNATURES = (b"PAR1", b"PARE")  # The second is that of an encrypted file.


@dataclass(frozen=True)
class _Listing:
    """What a directory or a pattern covers."""

    directories: set[tuple[Path, Matcher]]
    files: list[Path]

    @cached_property
    def series(self) -> set[str]:
        """The data files' names without their numbers, so that a corrupt 000002_0 is one too."""
        return {_mask_numbers(file) for file in self.files if is_data_file(file)}

    def would_discover(self, file: Path) -> bool:
        return (_has_data_suffix(file) or _mask_numbers(file) in self.series) and any(
            matcher.descend(file.name).is_match and file.parent.samefile(directory)
            for directory, matcher in self.directories
        )


def is_collection(path: Path) -> bool:
    """Whether `path` stands for the files that `find_data_files` finds."""
    return is_pattern(path) or path.is_dir()


def find_data_files(root: Path) -> list[Path]:
    """Return the .npy and Parquet files of a directory or a pattern, in natural sort order."""
    listing = _list_paths(root)
    if not listing.series:
        if is_pattern(root):
            raise ValueError(f"{root} does not exist, and matches no .npy or .parquet files")
        raise ValueError(f"{root} has no .npy or .parquet files")
    files = (file for file in listing.files if _mask_numbers(file) in listing.series)
    return sorted(files, key=_make_natural_sort_key)


def check_not_discoverable(outputs: Mapping[str, Path], roots: Iterable[Path]) -> None:
    """Raise a ValueError if an output would be a data file of a directory or pattern in `roots`.

    The keys of `outputs` describe them in the message.
    """
    for root in filter(is_collection, roots if outputs else ()):
        listing, kind = _list_paths(root), "pattern" if is_pattern(root) else "directory"
        for description, path in outputs.items():
            files = (file for file in (path, resolve_path(path)) if file.parent.is_dir())
            if any(map(listing.would_discover, files)):
                raise ValueError(
                    f"{description} would become part of the input {kind} {root}: "
                    "write it elsewhere, or start its name with _"
                )


def _list_paths(root: Path) -> _Listing:
    """List what pyarrow.dataset discovers, and skip what a pattern cannot match.

    Arrow's own discovery skips a dangling symlink, repeats the files of a symlink cycle, and
    imports pandas. The glob module repeats those files too, and skips unreadable directories.
    """
    base, matcher = split_pattern(root)
    pending, ancestors = deque([(base, matcher)]), set(base.resolve().parents)
    directories: set[tuple[Path, Matcher]] = set()
    files: dict[tuple[Path, str], Path] = {}  # By resolved directory and name, so each is unique.
    while pending:
        directory, matcher = pending.popleft()
        if (target := directory.resolve()) in ancestors or (target, matcher) in directories:
            continue
        directories.add((target, matcher))
        with os.scandir(directory) as iterator:
            entries = sorted(iterator, key=os.fspath)
        for entry in entries:
            if not (child := matcher.descend(entry.name)).suffixes:
                continue
            entry.stat()  # Raises an OSError for a dangling symlink.
            path = directory / entry.name
            if entry.is_file() and child.is_match:
                files.setdefault((target, entry.name), path)
            elif entry.is_dir() and not entry.is_symlink():
                pending.appendleft((path, child))  # Before any symlink, so it keeps its own name.
            elif entry.is_dir() and not target.is_relative_to(path.resolve()):
                pending.append((path, child))
    return _Listing(directories, [*files.values()])


def _has_data_suffix(path: Path) -> bool:
    return path.name.lower().endswith(_DATA_SUFFIXES)


def is_data_file(path: Path) -> bool:
    if _has_data_suffix(path):
        return True
    with path.open("rb") as file:
        return file.read(4) in _PARQUET_SIGNATURES


def _mask_numbers(path: Path) -> str:
    return re.sub("[0-9]+", "0", path.name)


def _make_natural_sort_key(path: Path) -> tuple[list[str | int], Path]:
    parts = re.split(r"([0-9]+)", path.as_posix())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path
