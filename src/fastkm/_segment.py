"""`segment` and `read_table`: the command line's analysis of a table, from Python."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

from ._encoding import check_column_weights
from ._io.column_selection import ColumnSelection, parse_categorical
from ._io.shards import AnyPath
from ._io.stream import DEFAULT_MEMORY_LIMIT, is_path
from ._model import Model, check_names
from ._model_file import load
from ._pipeline.options import (
    ClusterOptions,
    RunOptions,
    check_preprocessing,
    check_streamed_method,
    resolve_method,
)
from ._pipeline.run import adapt_model, cluster_table, read_source
from ._pipeline.size_limits import check_size_options
from ._runtime.context import ExecutionContext
from ._runtime.float_environment import use_default_float_environment
from ._runtime.progress import ProgressBar
from ._segmentation import Segmentation
from ._solvers.linkage import LINKAGES
from ._tabular.input_table import ReadOptions, check_read_options
from ._tabular.read import read_input, requires_streaming
from ._utils.validation import RandomState, check_count, draw_private_seed


@use_default_float_environment
def segment(
    table: Any,
    k: int | Iterable[int] | None = None,
    *,
    columns: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    categorical: str | Sequence[str] | None = None,
    transform: str | Mapping[str, str] = "auto",
    missing: str | None = None,
    column_weights: Mapping[str, float] | None = None,
    standardize: bool | None = None,
    names: Sequence[str] | None = None,
    method: str | None = None,
    metric: str | None = None,
    n_init: int | None = None,
    refine: bool | str | None = None,
    size_min: int | None = None,
    size_max: int | None = None,
    model: Model | AnyPath | None = None,
    random_state: RandomState = 0,
    n_threads: int | None = None,
    verbose: bool | None = None,
    memory_limit: int | str | None = None,
    **read_options: Any,
) -> Segmentation:
    """Divide the rows of a table into segments, and describe each segment.

    Use this function for a table of customers, products or measurements. It selects the columns,
    standardizes them, handles categories and missing values, and chooses the number of segments
    unless you give it. The results are the same as those of the command line. It requires the
    ``[tables]`` extra. The guide to preprocessing describes how the columns are treated.

    Parameters
    ----------
    table : data frame, dict of columns, array, path or list of paths
        The rows to cluster. One file is read into memory. A directory, a glob pattern or a list of
        .npy or Parquet files is streamed from disk, which requires an integer `k`.
    k : int or iterable of int, optional
        The number of segments. If it is an iterable such as ``range(2, 9)``, `choose_k` selects
        one of its values. By default, `choose_k` also decides which values to try.
    columns : list of str, optional
        The names of the columns to cluster. Text and boolean columns among them are treated as
        categories. By default, all numeric columns except identifiers and dates are clustered.
    exclude : list of str, optional
        The names of columns that must not be clustered. The profile still describes them.
    categorical : "auto" or list of str, optional
        The names of columns to cluster as categories, even if they are numeric. "auto" selects the
        text and boolean columns that have few distinct values. Each categorical column has the same
        influence as one numeric column.
    transform : {"auto", "none", "log", "yeo-johnson", "rank"} or dict, default="auto"
        The function that is applied to each numeric column before it is standardized, or a dict
        that maps column names to these values. "auto" takes the logarithm of a column if most of
        its variance comes from a few extreme rows.
    missing : {"keep", "drop"}, optional
        How to treat a row with missing values. "keep" clusters it by the values that it has, and
        "drop" gives it the label −1. The default is "keep", or the setting that `model` stores.
    column_weights : dict of str to float, optional
        The weight of each named column. A column with weight 2 has the influence of two columns.
        The default weight is 1.
    standardize : bool, optional
        Whether to scale each column to mean 0 and standard deviation 1. By default, columns are
        standardized unless `table` is an array, the features are one column of embeddings, or the
        method is spherical k-means.
    names : list of str, optional
        The name of each segment, from the largest to the smallest.
    method : str, optional
        The clustering method, such as "kmeans", "kmedians" or "ward". `choose_k` lists them all.
        The default is "kmeans", or "spherical" if `metric` is "cosine".
    metric : str, optional
        The distance for silhouettes and linkages, as in `choose_k`. By default, that of `method`.
    n_init : int, optional
        The number of initializations, as in `kmeans`. It requires an integer `k`.
    refine : bool or "auto", optional
        Whether to search for a better solution after convergence, as in `kmeans`. It requires an
        integer `k`.
    size_min, size_max : int, optional
        The smallest and the largest number of rows that a segment may have. They require an integer
        `k` and a table in memory. `Segmentation.predict` ignores them. See `docs/size-limits.md`.
    model : Model or path, optional
        A fitted model, or the path of its file. If it is given, nothing is fitted: the rows are
        labeled with the model, and `Segmentation.drift` reports how they differ from the fitted
        rows.
    random_state : int, RandomState, Generator or None, default=0
        The random seed.
    n_threads : int, optional
        The number of threads. By default, all CPUs that the process may use.
    verbose : bool, optional
        Whether to show a progress bar. By default, it appears on a terminal after two seconds.
    memory_limit : int or str, optional
        A number of bytes, or a size such as "4GB". If it is given, .npy and Parquet files are
        streamed from disk within this limit, as by `scan`.
    **read_options
        Options for reading files: `delimiter`, `decimal`, `encoding`, `header_row` and `sheet`, as
        in `read_table`, and `scratch`, as in `scan`.

    Returns
    -------
    Segmentation
        The label of each row, the profile of each segment, and a model that labels new rows.

    Examples
    --------
    >>> table = {"spend": [10, 12, 11, 95, 90], "plan": ["free", "free", "free", "pro", "pro"]}
    >>> result = segment(table, 2, categorical="auto", names=["casual", "heavy"])
    >>> result.labels.tolist()
    [0, 0, 0, 1, 1]
    >>> result.predict({"spend": [88], "plan": ["pro"]}).tolist()
    [1]
    """
    if isinstance(transform, Mapping):
        transform = {str(name): kind for name, kind in transform.items()}
    run = RunOptions([metric] if metric else (), threads=n_threads, verbose=verbose)
    options = ClusterOptions(
        method=resolve_method(method, run.metrics),
        standardize=standardize,
        transform=transform,
        missing=missing,
        column_weights=check_column_weights("column_weights", column_weights or {}),
        names=None if names is None else check_names(names),
        n_init=n_init,
        refine=refine,
        size_min=size_min,
        size_max=size_max,
    )
    selection = parse_categorical(_as_names(categorical or ()))
    selection = replace(selection, exclude=_as_names(exclude))
    selection = replace(selection, columns=None if columns is None else _as_names(columns))
    if model is None:
        options = _add_k(options, k)
    elif options.has_size_limits:
        raise ValueError("size_min and size_max apply only to a fit: omit them, or omit model")
    elif k is not None or method or selection != ColumnSelection() or _has_fit_options(options):
        raise ValueError(
            "model determines k, the method, the columns and their preprocessing: "
            "omit those arguments, or omit model to fit new segments"
        )
    check_preprocessing(options, prefix="")
    fitted = adapt_model(_as_model(model), options) if model is not None else None

    if unknown := read_options.keys() - {
        "delimiter",
        "decimal",
        "encoding",
        "header_row",
        "sheet",
        "scratch",
    }:
        raise TypeError(f"segment() got an unexpected keyword argument {min(unknown)!r}")
    reading = ReadOptions(
        is_streamed=memory_limit is not None
        or "scratch" in read_options
        or requires_streaming(table),
        memory_limit=DEFAULT_MEMORY_LIMIT if memory_limit is None else memory_limit,
        **read_options,
    )
    check_size_options(options, reading.is_streamed)
    if reading.is_streamed and fitted is None:
        if options.choose_k:
            raise ValueError(
                f"a streamed table requires an integer k, got k={k!r}: call choose_k first"
            )
        check_streamed_method(options.method, prefix="")
    seed = draw_private_seed(random_state)
    rows = read_source(table, fitted, selection, check_read_options(reading), options)
    with ProgressBar(verbose) as progress:
        context = ExecutionContext(seed, n_threads, progress)
        try:
            result = cluster_table(rows, fitted, options, run, context)
        finally:  # A changed file can also be the cause of another error.
            rows.check_unchanged()
    return Segmentation(result, reading, n_threads)


def _as_names(names: Any) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(map(str, names))


def _as_model(model: Any) -> Model:
    if not is_path(model) and not isinstance(model, Model):
        raise ValueError(f"model must be a Model or a path, got {type(model).__name__}")
    return model if isinstance(model, Model) else load(model)


def _has_fit_options(options: ClusterOptions) -> bool:
    return options != ClusterOptions(
        method=options.method, missing=options.missing, names=options.names
    )


def _add_k(options: ClusterOptions, k: Any) -> ClusterOptions:
    if isinstance(k, Integral) or not (k is None or isinstance(k, Iterable)):
        if options.search_options and options.method in LINKAGES:
            raise ValueError(f"n_init and refine do not apply to the linkage {options.method}")
        return replace(options, k=check_count("k", k))
    if options.search_options:
        raise ValueError(f"n_init and refine require an integer k, got k={k!r}")
    options = replace(options, choose_k=True)
    return options if k is None else replace(options, k=list(k))


def read_table(
    path: AnyPath,
    *,
    exclude: Sequence[str] = (),
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    sheet: str | None = None,
) -> Any:
    """Read a CSV, TSV, xlsx, Parquet or .npy file into a pandas data frame.

    Use this function for files that people have formatted, such as exports from a spreadsheet. It
    detects the delimiter, the header and the decimal separator, leaves out titles, footnotes and
    total rows, and converts text such as "$1,200" to numbers. `segment` and the command line read
    files in the same way. If a file is ambiguous, the error names the parameter to pass. It
    requires the ``[tables]`` extra and pandas.

    Parameters
    ----------
    path : str or path-like
        The file to read. A text file may be compressed with gzip.
    exclude : list of str, optional
        The names of columns to leave out. A numeric column that also has text is an error unless
        it is excluded.
    delimiter : str, optional
        The character that separates the fields of a text file. By default, it is detected.
    decimal : {".", ","}, optional
        The decimal separator. By default, it is detected.
    encoding : str, optional
        The encoding of a text file. By default, UTF-8, UTF-16 and Windows-1252 are recognized.
    header_row : int, optional
        The number of the row that has the column names, counted from 1, or 0 if the file has no
        header. By default, it is detected.
    sheet : str, optional
        The name of the worksheet to read from a workbook. By default, the largest one is read.

    Returns
    -------
    pandas.DataFrame
        The data rows, with all columns except those in `exclude`. ``frame.attrs["notes"]`` is a
        list of sentences that say which rows were left out.

    Examples
    --------
    >>> read_table("customers.xlsx", sheet="2024")  # doctest: +SKIP
    """
    from ._tabular.typed import convert_to_pandas

    if not is_path(path):
        raise ValueError(f"path must be a string or a path, got {type(path).__name__}")
    options = ReadOptions(delimiter, decimal, encoding, header_row, sheet, nan_policy="omit")
    selection = ColumnSelection(exclude=_as_names(exclude), infers_categories=True)
    table = read_input(path, selection, check_read_options(options))
    excluded = set(table.raw_columns) - set(selection.resolve(table.raw_columns))
    return convert_to_pandas(
        table, [name for name in table.raw_columns if name not in excluded], decimal
    )
