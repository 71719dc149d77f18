"""Standardization of columns to mean 0 and standard deviation 1, as by R's ``scale``."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._data.conversion import as_dense_table
from ._data.scaling import Scaling, attach_scaling
from ._data.table import (
    DenseTable,
    Doubles,
    Floats,
    FloatType,
    NanPolicy,
    Table,
    locate_invalid_values,
    suggest_nan_policy,
)
from ._data.units import check_original_units
from ._io.adapter import apply_nan_policy, as_stream, with_nan_policy
from ._io.shards import AnyPath
from ._io.stream import Stream, is_on_disk
from ._runtime.config import make_resources
from ._runtime.float_environment import use_default_float_environment

_VALUES_PER_STREAMED_BLOCK = 1 << 18  # It determines the last bits of streamed means and scales.


class _UnitConverter:
    """The conversion of new rows to and from standardized units."""

    if TYPE_CHECKING:

        @property
        def scaling(self) -> Scaling: ...
        @property
        def dtype(self) -> np.dtype[Any]: ...
        @property
        def nan_policy(self) -> NanPolicy: ...

    def transform(self, X: Any) -> Floats:
        """Standardize new rows with the stored `mean` and `scale`.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_features)
            Rows in the original units.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The standardized rows, with the dtype of the standardized data.
        """
        rows = convert_units(self._check_input(X), self.scaling, self.dtype.type)
        return attach_scaling(rows, self.scaling)

    @use_default_float_environment
    def inverse_transform(self, X: Any) -> Doubles:
        """Convert standardized rows, such as centers, to the original units.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_features)
            Standardized rows.

        Returns
        -------
        ndarray of shape (n_samples, n_features), float64
            ``X * scale + mean``.
        """
        table = self._check_input(X)
        scaling = table.scaling or self.scaling
        return table.take(slice(None)) * scaling.scale + scaling.mean

    def _check_input(self, X: Any) -> Table:
        table = apply_nan_policy(as_dense_table(X), self.nan_policy)
        table.check_columns(len(self.scaling.mean), self.scaling.columns)
        table.check_values()
        return table


@dataclass(frozen=True, eq=False)
class Standardized(_UnitConverter):
    """The result of `standardize`: the standardized rows, and the mean and scale of each column.

    You can pass this object to fastkm, NumPy and scikit-learn wherever they expect an array. A
    fastkm model that is fitted on it remembers the scaling, so its `predict` takes new rows in the
    original units. The model also recognizes rows from `data` or `transform` as standardized, and
    does not scale them a second time.

    Attributes
    ----------
    data : ndarray of shape (n_samples, n_features)
        The values ``(X - mean) / scale``, as float32 for float32 input and otherwise as float64.
    mean : ndarray of shape (n_features,), float64
        The mean of each column.
    scale : ndarray of shape (n_features,), float64
        The standard deviation of each column, or 1 for a constant column.
    columns : tuple or None
        The column names, if the input was a data frame.
    bounds : ndarray of shape (2, n_features), float64
        The minimum and the maximum of each column, in the original units.
    nan_policy : {"raise", "omit"}
        With "omit", `transform` and `inverse_transform` leave NaN in place.

    Examples
    --------
    >>> standardize([[1], [2], [3]]).transform([[5]]).tolist()
    [[3.0]]
    """

    data: Floats = field(repr=False)
    mean: Doubles
    scale: Doubles
    columns: tuple[Any, ...] | None = None
    bounds: Doubles | None = field(default=None, repr=False)
    nan_policy: NanPolicy = field(default="raise", repr=False)

    def __post_init__(self) -> None:
        if self.bounds is None:
            bounds = np.array([self.data.min(axis=0), self.data.max(axis=0)])
            vars(self)["bounds"] = bounds * self.scale + self.mean
        vars(self)["data"] = attach_scaling(self.data, self.scaling)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()  # In a pickle of version 0.1.0, `data` is a plain array.

    @property
    def scaling(self) -> Scaling:
        """`mean`, `scale`, `columns` and `bounds`, without the rows."""
        return Scaling(self.mean, self.scale, self.columns, self.bounds)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.data.dtype

    def __getitem__(self, index: Any) -> Any:
        return self.data[index]

    def __len__(self) -> int:
        return len(self.data)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.data).astype(dtype or self.data.dtype, copy=bool(copy))


@dataclass(frozen=True, kw_only=True)
class StandardizedStream(_UnitConverter, Stream):
    """The result of `standardize` for files: a `Stream` whose rows are scaled as they are read.

    Attributes
    ----------
    scaling : object
        An object with the attributes `mean`, `scale`, `columns` and `bounds`, which have the same
        meaning as in `Standardized`.
    nan_policy : {"raise", "omit"}
        With "omit", `transform` and `inverse_transform` leave NaN in place.
    n_rows, memory_limit, available_bytes, scratch, roots, error : object
        These have the same meaning as in `Stream`.
    iter_chunks, schema, is_decoded, select_columns : object
        For internal use.

    Examples
    --------
    >>> import fastkm
    >>> scaled = standardize(fastkm.scan(np.array([[1], [2], [3]])))
    >>> scaled.inverse_transform(fastkm.kmeans(scaled, 1).centers).tolist()
    [[2.0]]
    """

    scaling: Scaling = field(repr=False)
    nan_policy: NanPolicy = field(default="raise", repr=False)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.schema.result_dtype)


@overload
def standardize(
    X: AnyPath | Sequence[AnyPath] | Stream,
    *,
    n_threads: int | None = None,
    nan_policy: NanPolicy = "raise",
) -> StandardizedStream: ...
@overload
def standardize(
    X: Any, *, n_threads: int | None = None, nan_policy: NanPolicy = "raise"
) -> Standardized: ...
@use_default_float_environment
def standardize(
    X: Any, *, n_threads: int | None = None, nan_policy: NanPolicy = "raise"
) -> Standardized | StandardizedStream:
    """Subtract each column's mean, and divide by its standard deviation (with divisor n − 1).

    Standardize columns that have different units, such as age and income, before you cluster them.
    Otherwise the column with the largest values determines the clusters.

    Parameters
    ----------
    X : array or data frame of shape (n_samples, n_features), path or Stream
        The rows to standardize. A column that is constant, apart from rounding errors, becomes 0.
    n_threads : int, optional
        The number of threads. By default, all CPUs that the process may use.
    nan_policy : {"raise", "omit"}, default="raise"
        "raise" rejects NaN. With "omit", NaN is a missing value: it stays NaN, and each column's
        mean and scale come from its other values. Pass ``nan_policy="omit"`` to the fit too.

    Returns
    -------
    Standardized or StandardizedStream
        The standardized rows, with the mean and scale of each column. If `X` is a path or a stream,
        the result is a stream that scales the rows as they are read.

    Examples
    --------
    >>> scaled = standardize([[1, 5], [2, 5], [3, 5]])
    >>> scaled.data.tolist()
    [[-1.0, 0.0], [0.0, 0.0], [1.0, 0.0]]
    >>> scaled.inverse_transform([[0.5, 0]]).tolist()
    [[2.5, 5.0]]
    """
    with suggest_nan_policy():
        if is_on_disk(X):
            return _standardize_stream(as_stream(X), n_threads, nan_policy)
        table = apply_nan_policy(as_dense_table(X), nan_policy)
        resources = make_resources(table.nbytes, n_threads)
        mean, scale, bounds = compute_scaling(table, resources)
    data = apply_scaling(table, mean, scale, table.result_dtype, resources)
    mean, scale, bounds = _compose_scaling(table, mean, scale, bounds)
    return Standardized(data, mean, scale, table.columns, bounds, table.nan_policy)


def _compose_scaling(
    table: Table, mean: Doubles, scale: Doubles, bounds: Doubles
) -> tuple[Doubles, Doubles, Doubles]:
    """Return the scaling from the original units, if the rows are standardized already."""
    if table.nan_policy == "omit":  # A column may have no observed value.
        bounds = np.where(bounds[0] <= bounds[1], bounds, 0)
    if (first := table.scaling) is not None:
        mean, scale = mean * first.scale + first.mean, scale * first.scale
        bounds = bounds * first.scale + first.mean
    return mean, scale, bounds


def _standardize_stream(
    stream: Stream, n_threads: int | None, nan_policy: NanPolicy
) -> StandardizedStream:
    observed, schema = apply_nan_policy(stream, nan_policy), stream.schema
    chunks = observed.prefetch_chunks(n_threads)
    _, mean, scale, bounds = compute_streamed_scaling(chunks, schema.n_columns, n_threads)
    total_mean, total_scale, bounds = _compose_scaling(observed.schema, mean, scale, bounds)
    scaling = Scaling(total_mean, total_scale, schema.columns, bounds)

    def iter_chunks() -> Iterator[DenseTable]:
        for chunk in stream.iter_chunks():
            resources = make_resources(chunk.nbytes, n_threads)
            rows = apply_scaling(chunk, mean, scale, schema.result_dtype, resources)
            yield replace(chunk, column_blocks=[rows], scaling=scaling)

    fields: dict[str, Any] = vars(stream) | {"scaling": scaling, "iter_chunks": iter_chunks}
    fields |= {
        "schema": replace(schema, scaling=scaling),
        "is_decoded": True,
        "select_columns": None,
        "nan_policy": nan_policy,
    }
    return StandardizedStream(**fields)


def preprocess_table(
    table: Table,
    centers: Floats,
    columns: tuple[Any, ...] | None,
    scaling: Scaling | None,
    nan_policy: NanPolicy = "raise",
) -> Table:
    """Check the columns of new rows against a model's, and convert them to its centers' units."""
    table.check_columns(centers.shape[1], columns)
    if nan_policy == "omit":
        table = with_nan_policy(table, nan_policy)
    if scaling is None or (table.scaling is not None and table.scaling.is_equivalent(scaling)):
        return table
    table = as_dense_table(table)
    table.check_values()
    if table.scaling is None and table.first_row == 0:  # A file's first chunk represents it.
        check_original_units(table, scaling, centers)
    # Round to the dtype of the fit, so that the fitted rows get their fitted labels.
    rows = convert_units(table, scaling, centers.dtype.type)
    return replace(table, column_blocks=[rows], scaling=scaling)


@use_default_float_environment
def convert_units(table: Table, scaling: Scaling, dtype: FloatType) -> Floats:
    """Copy rows in the original units, or in those of `table.scaling`, to those of `scaling`."""
    mean, scale = scaling.mean, scaling.scale
    if (source := table.scaling) is not None:
        mean, scale = (mean - source.mean) / source.scale, scale / source.scale
    return apply_scaling(table, mean, scale, dtype, make_resources(table.nbytes, 1))


def apply_scaling(
    table: Table, mean: Doubles, scale: Doubles, dtype: FloatType, resources: _core.Resources
) -> Floats:
    """Return ``(table - mean) / scale``. The rounding errors of a constant column become 0."""
    scaled = np.empty((table.n_rows, table.n_columns), dtype)
    if table.n_rows > 0:
        _core.scale_columns(table.matrix, mean, scale, scaled, resources)
    return scaled


def compute_scaling(table: Table, resources: _core.Resources) -> tuple[Doubles, Doubles, Doubles]:
    """Return the means, the scales and the bounds. This validates every value."""
    moments = _compute_exact_moments(table, resources)
    bounds, mean, scale = moments[:2], moments[3], moments[4]
    scale[find_constant_columns(table, bounds) | (scale == 0)] = 1
    return mean, scale, bounds


def find_constant_columns(table: Table, bounds: Doubles) -> NDArray[np.bool_]:
    """Return which columns vary only by rounding errors, at their magnitudes and dtypes."""
    return _core.find_constant_columns(table.matrix, bounds)


def compute_column_ranges(table: Table, n_threads: int | None) -> tuple[Doubles, Doubles]:
    """Return each column's minimum and maximum. This validates every value.

    They are ∞ and −∞ for a column with no observed value.
    """
    with locate_invalid_values(table):
        return _core.compute_column_ranges(table.matrix, make_resources(table.nbytes, n_threads))


def compute_column_moments(table: Table, n_threads: int | None) -> tuple[Doubles, Doubles]:
    """Return each column's mean and standard deviation, which is 0 if only rounding varies it."""
    moments = _compute_exact_moments(table, make_resources(table.nbytes, n_threads))
    return moments[3], np.where(find_constant_columns(table, moments[:2]), 0.0, moments[4])


def _compute_exact_moments(table: Table, resources: _core.Resources) -> Doubles:
    """Return five rows: the minima, maxima, counts, means and standard deviations."""
    with locate_invalid_values(table):
        return _core.compute_column_moments(table.matrix, resources)


def compute_streamed_scaling(
    chunks: Iterable[Table], n_columns: int, n_threads: int | None
) -> tuple[int, Doubles, Doubles, Doubles]:
    """Return the row count, means, scales and bounds, in one pass. The chunk sizes have no effect.

    The moments of blocks are merged as by Chan, Golub and LeVeque (1979). The result can differ
    from `compute_scaling` in the last bit.
    """
    bounds = np.repeat([[np.inf], [-np.inf]], n_columns, axis=1)
    is_constant = np.ones(n_columns, bool)

    def iter_validated_chunks() -> Iterator[Table]:
        """Track the bounds by chunk, which has the columns' dtypes and the file's row numbers."""
        for chunk in chunks:
            if chunk.n_rows > 0:
                low, high = compute_column_ranges(chunk, n_threads)
                bounds[:] = np.minimum(bounds[0], low), np.maximum(bounds[1], high)
                is_constant[:] = find_constant_columns(chunk, bounds)
                yield chunk

    n_rows, (counts, mean, centered_norm) = 0, np.zeros((3, n_columns))
    for block in _iter_fixed_size_blocks(iter_validated_chunks(), n_columns):
        table = DenseTable([block], nan_policy="omit")  # The chunks are validated.
        resources = make_resources(table.nbytes, n_threads)
        _, _, block_counts, block_mean, block_std = _compute_exact_moments(table, resources)
        fraction = block_counts / np.maximum(counts + block_counts, 1)
        difference = block_mean - mean
        within_norm = np.hypot(centered_norm, block_std * np.sqrt(np.maximum(block_counts - 1, 0)))
        centered_norm = np.hypot(within_norm, difference * np.sqrt(counts * fraction))
        mean += difference * fraction
        counts += block_counts
        n_rows += len(block)
    std = centered_norm / np.sqrt(np.maximum(counts - 1, 1))
    return n_rows, mean, np.where(~is_constant & (std > 0), std, 1.0), bounds


def _iter_fixed_size_blocks(chunks: Iterable[Table], n_columns: int) -> Iterator[Floats]:
    size = max(_VALUES_PER_STREAMED_BLOCK // n_columns, 16)
    block, n_filled = np.empty((size, n_columns)), 0
    for chunk in chunks:
        first = 0
        while first < chunk.n_rows:
            values = chunk.take(slice(first, first + size - n_filled))
            block[n_filled : n_filled + len(values)] = values
            first, n_filled = first + len(values), (n_filled + len(values)) % size
            if n_filled == 0:
                yield block
    if n_filled > 0:
        yield block[:n_filled]
