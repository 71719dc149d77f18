"""Glob patterns, which are matched one path component at a time while a directory is walked."""

import os
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

_WILDCARDS = frozenset("*?[")
_ANY_DEPTH = "**"
_HIDDEN_PREFIXES = (".", "_")


@dataclass(frozen=True)
class Matcher:
    """The suffixes of a pattern's components that remain to be matched below some directory.

    An empty suffix is a complete match, and everything below a complete match is one too. So a
    plain directory is a pattern with no components.
    """

    suffixes: frozenset[tuple[str, ...]]

    @classmethod
    def from_suffixes(cls, suffixes: set[tuple[str, ...]]) -> "Matcher":
        for suffix in list(suffixes):
            while suffix[:1] == (_ANY_DEPTH,):  # It may match no directory.
                suffixes.add(suffix := suffix[1:])
        return cls(frozenset(suffixes))

    @property
    def is_match(self) -> bool:
        return () in self.suffixes

    def descend(self, name: str) -> "Matcher":
        """Return the matcher of a directory's entry. It has no suffixes if nothing can match."""
        is_hidden, suffixes = name.startswith(_HIDDEN_PREFIXES), set()
        for suffix in self.suffixes:
            if not suffix or suffix[0] == _ANY_DEPTH:
                if not is_hidden:
                    suffixes.add(suffix)
            elif fnmatch(name, suffix[0]) and (not is_hidden or suffix[0][0] == name[0]):
                suffixes.add(suffix[1:])
        return Matcher.from_suffixes(suffixes)


def is_pattern(path: Path) -> bool:
    """An existing path is never a pattern."""
    return not _WILDCARDS.isdisjoint(str(path)) and not os.path.lexists(path)


def split_pattern(path: Path) -> tuple[Path, Matcher]:
    """Return the deepest existing directory of a pattern and its matcher, or else `path` itself."""
    base = next(filter(os.path.isdir, path.parents), path) if is_pattern(path) else path
    return base, Matcher.from_suffixes({path.relative_to(base).parts})
