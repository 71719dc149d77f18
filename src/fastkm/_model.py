"""A fitted model: its centers, and the preprocessing that converts new rows to their units."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ._data.conversion import as_dense_table
from ._data.scaling import Scaling
from ._data.table import DenseTable, Doubles, Floats, Labels, NanPolicy, Table, make_schema
from ._distribution import Distribution
from ._encoding import Category, Encoding, Levels
from ._io.adapter import as_input
from ._io.column_selection import ColumnSelection
from ._io.stream import Stream, is_on_disk, is_text_file
from ._predict import (
    NearestCenters,
    check_n_centers,
    find_nearest_centers,
    predict_labels,
    try_search_small_array,
)
from ._result import KMeansResult
from ._runtime.config import make_resources
from ._solvers.registry import SOLVERS, find_solver
from ._standardize import Standardized, apply_scaling, preprocess_table
from ._utils.text import format_count, make_default_column_names

if TYPE_CHECKING:
    from ._tabular.chunks import Chunk, FileRows
    from ._tabular.input_table import InputTable, ReadOptions

_Table = TypeVar("_Table", bound=Table)
_DenseTable = TypeVar("_DenseTable", bound=DenseTable)


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted model: the cluster centers, and the preprocessing to apply to new rows.

    You get one from `load` or from `Segmentation.model`. You can also create one from an array of
    centers, to label rows with centers that were computed elsewhere.

    Attributes
    ----------
    centers : ndarray of shape (n_clusters, n_features)
        The cluster centers. They are in standardized units if `mean` and `scale` are not None.
    columns : tuple of str or None
        The names of the fitted columns, if they had names.
    mean, scale : ndarray of shape (n_features,) or None
        If they are not None, `predict` converts the features to ``(X - mean) / scale``.
    method : str
        The clustering method that was fitted. For a linkage method such as "ward", `centers` has
        the mean of each cluster.
    distance : {"euclidean", "cosine", "manhattan"}
        The metric by which `predict` finds the nearest center.
    decimal_separators : dict of str to str, or None
        The decimal separator, "." or ",", of each column that was parsed from text. It decides how
        an ambiguous value such as "1.234" is read in a new file.
    bounds : ndarray of shape (2, n_features) or None
        The minimum and the maximum of each fitted column, in the original units. `predict` uses
        them to reject rows that appear to be standardized already.
    nan_policy : {"raise", "omit"}
        "raise" rejects NaN. With "omit", `predict` labels a row by the values that are not NaN,
        and gives it the label −1 if all its values are NaN.
    fill_values : ndarray of shape (n_features,) or None
        The values that replace NaN, in the units of `centers`. Only methods that cannot omit
        missing values have them.
    encoding : object or None
        The column `transforms`, `categories` and `weights` that `segment` has fitted, if any.
    names : tuple of str or None
        The name of each cluster.
    descriptions : tuple of str or None
        A phrase that describes each cluster, such as "high age, low income".
    sizes : tuple of int or None
        The number of fitted rows in each cluster.
    distributions : tuple or None
        A histogram of each fitted column. New rows are compared with it to detect drift.
    nearest_sizes : tuple of int or None
        The number of fitted rows that `predict` assigns to each cluster, if size limits have kept
        some rows from their nearest center. Drift is then measured against these counts.

    Examples
    --------
    >>> Model(np.array([[0.0], [10.0]])).predict([[2], [9]]).tolist()
    [0, 1]
    """

    centers: Floats
    columns: tuple[str, ...] | None = None
    mean: Doubles | None = None
    scale: Doubles | None = None
    method: str = "kmeans"
    distance: str = "euclidean"
    decimal_separators: dict[str, str] | None = None
    bounds: Doubles | None = None
    nan_policy: NanPolicy = "raise"
    fill_values: Doubles | None = field(default=None, repr=False)
    encoding: Encoding | None = field(default=None, repr=False)
    names: tuple[str, ...] | None = None
    descriptions: tuple[str, ...] | None = field(default=None, repr=False)
    sizes: tuple[int, ...] | None = field(default=None, repr=False)
    distributions: tuple[Distribution, ...] | None = field(default=None, repr=False)
    nearest_sizes: tuple[int, ...] | None = field(default=None, repr=False)

    @property
    def features(self) -> tuple[str, ...] | None:
        """The name of each column of `centers`.

        A categorical column has one feature for each of its levels, such as "size=small".
        """
        return self.encoding.features if self.encoding else self.columns

    @property
    def categories(self) -> Mapping[str, Category]:
        """The categorical columns by name. Each has the attribute `levels`."""
        return self.encoding.categories if self.encoding else {}

    @property
    def is_standardized(self) -> bool:
        """Whether the numeric columns were standardized before the fit."""
        return self.encoding.is_standardized if self.encoding else self.mean is not None

    @property
    def scaling(self) -> Scaling | None:
        """An object with the attributes `mean`, `scale`, `columns` and `bounds`.

        It is None if the model does not scale its input, or if it has an `encoding`.
        """
        if self.mean is None or self.scale is None or self.encoding is not None:
            return None
        return Scaling(self.mean, self.scale, self.columns, self.bounds)

    @property
    def original_centers(self) -> Doubles:
        """The centers in the original units of the columns.

        For a level of a categorical column, the value is the fraction of the cluster's rows that
        have that level.
        """
        centers = np.array(self.centers, np.float64)
        if self.mean is not None and self.scale is not None:
            centers = centers * self.scale + self.mean
        return self.encoding.invert_transforms(centers) if self.encoding else centers

    def rename(self, names: Iterable[str] | Mapping[Any, str]) -> "Model":
        """Return a copy with other names for the clusters.

        Parameters
        ----------
        names : list of str, or dict
            One name for each cluster, or a dict that maps the numbers or the current names of some
            clusters to new names.

        Returns
        -------
        Model
            A copy with the new names. Call `save` to store it.

        Examples
        --------
        >>> model = Model(np.array([[0.0], [10.0]])).rename(["low", "high"])
        >>> model.rename({"low": "zero"}).names
        ('zero', 'high')
        """
        n_clusters = len(self.centers)
        if isinstance(names, Mapping):
            renamed = list(self.names or map(str, range(n_clusters)))
            indices = {str(index): index for index in range(n_clusters)}
            indices |= {name: index for index, name in enumerate(renamed)}
            for key, name in names.items():
                index = indices.get(key, -1) if isinstance(key, str) else key
                if index not in range(n_clusters):
                    raise ValueError(
                        f"cannot rename cluster {key!r}: no cluster has that number or name. "
                        f"The clusters are numbered from 0 to {n_clusters - 1}"
                    )
                renamed[index] = name
            names = renamed
        return replace(self, names=check_names(names, n_clusters))

    def predict(self, X: Any, *, n_threads: int | None = None) -> Labels:
        """Find the nearest center of each row.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features), path or Stream
            The rows to label, in the original units. Rows from `standardize` are also accepted, and
            are not scaled again. The columns of a data frame or a file are selected by name.
        n_threads : int, optional
            The number of threads. By default, all CPUs that the process may use.

        Returns
        -------
        labels : ndarray of shape (n_samples,), int32
            The index of the nearest center. On a tie, it is the lowest index.
        """
        if self.mean is None and self.encoding is None:
            labels = try_search_small_array(X, self.centers, n_threads, self.distance)
            if labels is not None:
                return labels
        if self._can_exclude_rows(X):
            from ._tabular.labeling import label_chunks

            return label_chunks(*self._read_chunks(X), self.centers, self.distance, n_threads)
        rows = as_input(X, self.columns)
        return predict_labels(rows, self.centers, n_threads, self.distance, self.preprocess)

    def find_nearest_centers(
        self, X: Any, n_centers: int = 1, *, n_threads: int | None = None
    ) -> NearestCenters:
        """Find the `n_centers` nearest centers of each row, and their distances.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features), path or Stream
            The rows, in any form that `predict` accepts.
        n_centers : int, default=1
            The number of centers for each row, at most `n_clusters`.
        n_threads : int, optional
            The number of threads. By default, all CPUs that the process may use.

        Returns
        -------
        distances : ndarray of shape (n_samples, n_centers), float64
            The distances in the units of `centers`, in ascending order in each row.
        indices : ndarray of shape (n_samples, n_centers), int32
            The indices of those centers. On a tie, the lowest index comes first.

        Examples
        --------
        >>> model = Model(np.array([[0.0], [10.0], [20.0]]))
        >>> distances, indices = model.find_nearest_centers([[2], [19]], 2)
        >>> distances.tolist(), indices.tolist()
        ([[2.0, 8.0], [1.0, 9.0]], [[0, 1], [2, 1]])
        """
        if self._can_exclude_rows(X):
            from ._tabular.labeling import search_chunks

            count = check_n_centers(n_centers, self.centers)
            return search_chunks(
                *self._read_chunks(X), self.centers, self.distance, n_threads, count
            )
        rows = as_input(X, self.columns)
        return find_nearest_centers(
            rows, self.centers, n_threads, self.distance, self.preprocess, n_centers
        )

    def preprocess(self, table: Table) -> Table:
        """Check the columns of an internal table, and convert it to the units of the centers."""
        if self.nan_policy == "omit" and table.input_kind == "dense":
            table = replace(table, nan_policy="omit")
        if self.encoding is None:
            return self._fill_missing(
                preprocess_table(table, self.centers, self.columns, self.scaling)
            )
        table = as_dense_table(table)
        table.check_columns(len(self.encoding.columns), self.columns)
        table.check_values()
        if (scaling := table.scaling) is not None:
            values = table.take(slice(None)) * scaling.scale + scaling.mean
            table = replace(table, column_blocks=[values], scaling=None)
        return self.encode_rows(table, {})

    def encode_rows(
        self, table: _DenseTable, levels: Levels, n_threads: int | None = 1
    ) -> _DenseTable:
        """Convert an internal table with valid columns and values to the units of the centers."""
        if self.encoding is not None:
            table = self.encoding.apply(table, levels)
        if self.mean is not None and self.scale is not None:
            # Round to the dtype of the fit, so that the fitted rows get their fitted labels.
            dtype, resources = self.centers.dtype.type, make_resources(table.nbytes, n_threads)
            scaled = apply_scaling(table, self.mean, self.scale, dtype, resources)
            table = replace(table, column_blocks=[scaled])
        return self._fill_missing(table)

    def _fill_missing(self, table: _Table) -> _Table:
        if self.fill_values is None or table.nan_policy == "raise":
            return table
        if table.has_missing_values():
            values = table.take(slice(None), self.centers.dtype.type)
            np.copyto(values, self.fill_values, where=np.isnan(values))
            table = replace(table, column_blocks=[values])  # type: ignore[call-arg]
        return replace(table, nan_policy="raise")

    def _can_exclude_rows(self, X: Any) -> bool:
        return self.nan_policy == "omit" or self._needs_table_reader(X)

    def _needs_table_reader(self, X: Any) -> bool:
        """Whether `X` must be read as the fitted table was, which needs the [tables] extra."""
        if self.categories or is_text_file(X):
            return True
        if self.sizes is None:  # Only `segment` and the command line parse text as numbers.
            return False
        from ._tabular.labeling import has_text_columns

        return isinstance(X, Mapping) or has_text_columns(X, self.columns or ())

    def _read_chunks(self, X: Any) -> "tuple[Iterator[Chunk], Stream | None]":
        """Return the preprocessed chunks of `X`, and its stream unless it is in memory."""
        from ._tabular.labeling import exclude_empty_rows

        if self._needs_table_reader(X):
            from ._tabular.input_table import ReadOptions

            options = ReadOptions(is_streamed=is_on_disk(X) and not is_text_file(X))
            if isinstance(X, Stream) and X.roots:
                options = replace(options, memory_limit=X.memory_limit, scratch=X.scratch)
                X = list(X.roots)
            table = preprocess_input(self, read_model_columns(self, X, options))
            return table.iter_chunks(), table.stream

        def make_chunk(table: Table) -> "Chunk":
            return exclude_empty_rows(table, self.preprocess(table))

        rows = as_input(X, self.columns)
        if isinstance(rows, Stream):
            return map(make_chunk, rows.iter_chunks()), rows
        return iter([make_chunk(rows)]), None


def check_names(names: Any, n_clusters: int | None = None) -> tuple[str, ...]:
    """Validate the names of the clusters, and their number if `n_clusters` is given."""
    if isinstance(names, str | Mapping) or not isinstance(names, Iterable):
        raise ValueError(f"names must be a list of strings, got {names!r}")
    names = tuple(names)
    if invalid := [name for name in names if not isinstance(name, str) or not name.strip()]:
        raise ValueError(f"each of names must be a string that is not blank, got {invalid[0]!r}")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"names must be distinct, but {repeated[0]!r} is repeated")
    if n_clusters not in (None, len(names)):
        raise ValueError(f"there are {n_clusters} clusters, but {format_count(len(names), 'name')}")
    return tuple(map(str, names))


def read_model_columns(model: Model, source: Any, options: "ReadOptions") -> "InputTable":
    """Read the model's columns from files or a data frame, as the fitted table was read."""
    from ._tabular.read import read_input

    selection = ColumnSelection(model.columns, is_from_model=True, categorical=[*model.categories])
    decimals = model.decimal_separators or {}
    options = replace(options, column_decimals=decimals, nan_policy=model.nan_policy)
    table = read_input(source, selection, options)
    is_directional = model.distance == "cosine" and not model.is_standardized
    return table.exclude_zero_rows() if is_directional else table


def preprocess_input(model: Model, table: "InputTable", n_threads: int | None = 1) -> "InputTable":
    """Check the columns and values of new rows, and convert them to the units of the centers."""

    def preprocess_rows(rows: "FileRows") -> "FileRows":
        has_names = list(rows.columns) != make_default_column_names(rows.n_columns)
        n_columns = len(model.columns or model.centers[0])
        rows.check_columns(n_columns, model.columns if has_names else None)
        rows = replace(rows, columns=model.columns or rows.columns)
        if model.mean is not None or model.encoding is not None:
            rows.check_values()  # Before scaling, so that an error quotes the original value.
        return encode_file_rows(model, table.levels, n_threads, rows)

    return table.map_rows(preprocess_rows)


def encode_file_rows(
    model: Model, levels: Levels, n_threads: int | None, rows: "FileRows"
) -> "FileRows":
    return replace(
        model.encode_rows(rows, levels, n_threads), is_standardized=model.is_standardized
    )


def as_model(fitted: Any, scaling: Standardized | None = None) -> Model:
    if isinstance(fitted, Model):
        if scaling is not None:
            raise ValueError("scaling must be None for a Model, which stores mean and scale")
        return fitted
    if isinstance(fitted, KMeansResult):
        centers, names, stored = fitted.centers, fitted.columns, fitted.scaling
    elif hasattr(fitted, "cluster_centers_"):
        centers, stored = fitted.cluster_centers_, getattr(fitted, "_scaling", None)
        names = getattr(fitted, "feature_names_in_", getattr(fitted, "_non_string_columns", None))
    else:
        accepted = "a Model, a KMeansResult or a fitted KMeans"
        raise ValueError(f"model must be {accepted}, got {type(fitted).__name__}")
    if names is None and scaling is not None:
        names = scaling.columns
    columns = None if names is None else tuple(map(str, names))
    distance = getattr(fitted, "metric", "euclidean")
    solver = find_solver(getattr(fitted, "algorithm", "lloyd"), distance, "dense")
    method = next(name for name in SOLVERS if SOLVERS[name] is solver)
    model = Model(centers, columns, method=method, distance=distance)
    model = replace(model, nan_policy=getattr(fitted, "nan_policy", "raise"))
    if scaling is not None:
        schema = replace(make_schema(scaling.shape[1], scaling.columns), name="scaling")
        schema.check_columns(centers.shape[1], columns)
        if stored is not None and not stored.is_equivalent(scaling.scaling):
            raise ValueError("scaling differs from the scaling of the fitted rows: omit it")
        stored = scaling.scaling
    if stored is None:
        return model
    return replace(model, mean=stored.mean, scale=stored.scale, bounds=stored.bounds)
