"""Selection of a file's columns by name, including the elements of list columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from .._data.list_columns import find_source_column
from .._data.table import are_positional
from .._utils.option_names import format_option
from .._utils.text import format_list


def check_complete_lists(requested: Sequence[Any], expanded: Sequence[Any]) -> None:
    """Check that `requested` names either a list column or all of its elements."""
    names, available = set(requested), {*expanded, *map(find_source_column, expanded)}
    extra = [name for name in expanded if not names & {name, find_source_column(name)}]
    if mismatched := [name for name in requested if name not in available] + extra:
        problem = "is not in the file" if mismatched[0] in names else "is not in columns"
        raise ValueError(f"a column of lists is read whole, but {mismatched[0]!r} {problem}")


@dataclass(frozen=True)
class ColumnSelection:
    """The columns that --columns and --exclude, or a model, request."""

    columns: Sequence[str] | None = None  # None selects the features by type inference.
    exclude: Sequence[str] = ()
    is_from_model: bool = False  # A model names each element of a list column.
    categorical: Sequence[str] = ()  # The columns that are categories, whatever their type.
    infers_categories: bool = False  # Whether other text and boolean columns can be categories.

    @property
    def infers_features(self) -> bool:
        return self.columns is None

    def adapt_to_array(self) -> "ColumnSelection":
        """An array has only the names x0, x1..., so a model with other names uses all columns."""
        are_default = all(name[:1] == "x" and name[1:].isdecimal() for name in self.columns or ())
        if self.categorical:
            raise ValueError(f"an array cannot hold the category {self.categorical[0]!r}")
        return ColumnSelection() if self.is_from_model and not are_default else self

    def adapt_to_table(self, available: Sequence[str]) -> "ColumnSelection":
        """A model with the names 0, 1... uses the features of a table that has none of them."""
        names = self.columns or ()
        is_positional = are_positional(names) and set(names).isdisjoint(available)
        if self.is_from_model:
            return ColumnSelection() if is_positional and not self.categorical else self
        categorical = self._parse_names(self.categorical, available)
        if self.columns is None:
            return replace(self, categorical=categorical)
        columns = [*self.columns, *categorical]
        return replace(self, columns=columns, categorical=categorical, infers_categories=True)

    def resolve(self, available: Sequence[str]) -> list[str]:
        """Return the selected names, or raise a ValueError for a name that is not available."""
        excluded = set(self._parse_names(self.exclude, available))
        names = available if self.columns is None else self._parse_names(self.columns, available)
        if not (selected := [name for name in names if name not in excluded]):
            raise ValueError(f"{format_option('exclude')} leaves no column to cluster")
        return list(dict.fromkeys(selected))

    def _parse_names(self, arguments: Sequence[str], available: Sequence[str]) -> list[str]:
        known = set(available)  # A known name is not split, because it may contain commas.
        names = [n for text in arguments for n in ([text] if text in known else text.split(","))]
        names = [name if name in known else name.strip() for name in names]
        if self.is_from_model:
            names = [find_source_column(name, known) for name in names]
        if unknown := [name for name in names if name not in known]:
            choices = format_list([repr(name) for name in available])
            raise ValueError(f"there is no column {unknown[0]!r}; the columns are {choices}")
        return names


def parse_categorical(values: Sequence[str]) -> ColumnSelection:
    """Convert the values of --categorical, which are "auto", "none" or names."""
    names = tuple(value for value in values if value not in ("auto", "none"))
    return ColumnSelection(categorical=names, infers_categories="auto" in values)
