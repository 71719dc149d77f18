"""The conversion of columns to features: transforms and indicators. Pickles name this module."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from ._data.table import DenseTable, Doubles, Floats

# For each categorical column of a table, the levels that its values index.
Levels: TypeAlias = Mapping[str, Sequence[str]]
_DenseTable = TypeVar("_DenseTable", bound=DenseTable)

MAX_LEVELS = 50  # With their own indicators.
OTHER_LEVEL = "(other)"
_MAX_WEIGHT = 1e12


def check_column_weights(parameter: str, weights: Any) -> dict[str, float]:
    if not isinstance(weights, Mapping):
        raise ValueError(f"{parameter} must map column names to numbers, got {weights!r}")
    for name, weight in weights.items():
        if not isinstance(weight, Real) or not 1 / _MAX_WEIGHT <= float(weight) <= _MAX_WEIGHT:
            limits = f"from {1 / _MAX_WEIGHT:g} to {_MAX_WEIGHT:g}"
            raise ValueError(f"{parameter} must be positive, {limits}, got {weight!r} for {name!r}")
    return {str(name): float(weight) for name, weight in weights.items()}


@dataclass(frozen=True, eq=False)
class Transform:
    """An increasing function of one column. docs/model-file.md has the formulas."""

    kind: str  # "log", "yeo-johnson" or "rank".
    parameters: Doubles  # [origin, unit], [exponent], or [values, ranks].

    def apply(self, values: Floats) -> Doubles:
        if self.kind == "log":
            origin, unit = self.parameters
            return np.asarray(np.copysign(np.log1p(abs(values - origin) / unit), values - origin))
        if self.kind == "rank":
            # With one point, np.interp would replace NaN.
            return np.where(np.isnan(values), np.nan, np.interp(values, *self.parameters))
        from scipy.special import boxcox1p

        return np.asarray(np.copysign(boxcox1p(abs(values), self._get_exponents(values)), values))

    def invert(self, values: Doubles) -> Doubles:
        if self.kind == "log":
            origin, unit = self.parameters
            return np.asarray(origin + np.copysign(np.expm1(abs(values)) * unit, values))
        if self.kind == "rank":
            return np.asarray(np.interp(values, *self.parameters[::-1]))
        from scipy.special import inv_boxcox1p

        magnitudes = inv_boxcox1p(abs(values), self._get_exponents(values))
        return np.asarray(np.copysign(magnitudes, values))

    def _get_exponents(self, values: Floats) -> Doubles:
        return np.asarray(np.where(values < 0, 2 - self.parameters[0], self.parameters[0]))


@dataclass(frozen=True)
class Category:
    """A column with one indicator for each level, and one for all others if the fit had any."""

    levels: tuple[str, ...]
    has_other: bool

    @property
    def indicator_names(self) -> tuple[str, ...]:
        return (*self.levels, OTHER_LEVEL) if self.has_other else self.levels

    def recode(self, codes: Doubles, table_levels: Sequence[str]) -> NDArray[np.intp]:
        """Return indices into `levels`, with len(levels) for any other level, and −1 for NaN."""
        indices = {level: index for index, level in enumerate(self.levels)}
        lookup = np.array([*(indices.get(level, len(indices)) for level in table_levels), -1])
        positions: NDArray[np.intp] = np.where(np.isnan(codes), -1, codes).astype(np.intp)
        return lookup[positions]

    def make_indicators(self, codes: Doubles, table_levels: Sequence[str]) -> NDArray[np.float32]:
        lookup = np.eye(len(self.levels) + 2, len(self.indicator_names), dtype=np.float32)
        lookup[-1] = np.nan
        return lookup.take(self.recode(codes, table_levels), axis=0)


@dataclass(frozen=True, eq=False)
class Encoding:
    """How `columns` become features. The model's `mean` and `scale` then apply to the features."""

    columns: tuple[str, ...]
    transforms: Mapping[str, Transform] = field(default_factory=dict)
    categories: Mapping[str, Category] = field(default_factory=dict)
    weights: Mapping[str, float] = field(default_factory=dict)  # The model's `scale` has them.
    is_standardized: bool = True

    @property
    def slices(self) -> dict[str, slice]:
        """The features of each column."""
        slices, stop = {}, 0
        for name in self.columns:
            category = self.categories.get(name)
            start, stop = stop, stop + (len(category.indicator_names) if category else 1)
            slices[name] = slice(start, stop)
        return slices

    @property
    def features(self) -> tuple[str, ...]:
        names: list[str] = []
        for name in self.columns:
            category = self.categories.get(name)
            names += [f"{name}={x}" for x in category.indicator_names] if category else [name]
        return tuple(names)

    def apply(self, table: _DenseTable, levels: Levels) -> _DenseTable:
        """Return the unscaled features of a table whose values are valid."""
        if not self.transforms and not self.categories:
            return table
        blocks: list[NDArray[Any]] = []
        for name, column in zip(self.columns, table.iter_columns(), strict=True):
            if name in self.categories:
                blocks.append(self.categories[name].make_indicators(column[:, 0], levels[name]))
            elif name in self.transforms:
                blocks.append(self.transforms[name].apply(DenseTable([column]).take(slice(None))))
            else:
                blocks.append(column)
        return replace(table, column_blocks=blocks, columns=self.features)

    def invert_transforms(self, features: Doubles) -> Doubles:
        """Convert unscaled features to the original units. Indicators do not change."""
        result, slices = np.array(features, np.float64), self.slices
        for name, transform in self.transforms.items():
            result[:, slices[name]] = transform.invert(result[:, slices[name]])
        return result
