"""The options of the commands and their help texts, one function for each section of --help."""

from argparse import ArgumentParser, BooleanOptionalAction
from pathlib import Path
from typing import Any

from .._io.stream import DEFAULT_MEMORY_LIMIT
from .._pipeline.options import NAN_POLICIES
from .._selection.choose_k import RULES
from .._solvers.linkage import LINKAGES
from .._solvers.registry import SOLVERS
from .._tabular.input_table import check_delimiter, check_encoding
from . import value_parsers

_COLUMN_LIST: dict[str, Any] = {"action": "append", "metavar": "A,B"}


def add_file_argument(parser: ArgumentParser, can_stream: bool) -> None:
    file_help = """The table to read: a CSV or TSV file (which may be gzipped), an Excel workbook
    (.xlsx), a Parquet file or a NumPy array (.npy). Use - to read standard input."""
    if can_stream:
        file_help += """ Several Parquet or .npy files, a directory of them or a quoted glob
        pattern are read as one table."""
    parser.add_argument("files", nargs="+" if can_stream else 1, metavar="FILE", help=file_help)


def add_clustering_options(parser: ArgumentParser, command: str) -> None:
    add = parser.add_argument_group("clustering").add_argument
    if command == "fit":
        add(
            "-k",
            type=value_parsers.parse_cluster_count,
            required=True,
            metavar="N",
            help="The number of clusters. Required.",
        )
    else:
        extension = "" if command == "compare" else ", and higher if more clusters fit better"
        add(
            "-k",
            type=value_parsers.parse_k_values,
            metavar="RANGE",
            help=f"""The numbers of clusters to try, as a range (2-8) or a list (3,5,8).
            Default: 2-10{extension}.""",
        )
    add(
        "--method",
        metavar="NAME",
        help=f"""The clustering method. The variants of k-means are {", ".join(SOLVERS)}. Here
        "hierarchical" is a fast k-means for thousands of clusters. For agglomerative clustering,
        as in R's hclust, name a linkage: {", ".join(LINKAGES)}. Default: kmeans, or spherical
        with --metric cosine.""",
    )
    if command == "fit":
        add(
            "--size-min",
            type=int,
            metavar="N",
            help="Give every cluster at least N rows. Default: no limit.",
        )
        add(
            "--size-max",
            type=int,
            metavar="N",
            help="""Give every cluster at most N rows. With either limit, some rows are not in the
            cluster of their nearest center. The predict command ignores both.
            Default: no limit.""",
        )
        add(
            "--max-samples-per-cluster",
            type=int,
            metavar="N",
            help="""Save time on a large table: compute the centers from a random sample of N times
            k rows, then assign every row to its nearest center. Default: use all rows.""",
        )
    if command in ("choose-k", "demo"):
        add(
            "--rule",
            choices=RULES,
            help="""How to choose k. "auto" combines several measures of how well the clusters
            fit. "majority" takes the k that most validity indices vote for, as R's NbClust does.
            Default: auto, or majority if --indices is given.""",
        )
        add(
            "--indices",
            type=value_parsers.parse_indices,
            metavar="A,B",
            help="""The validity indices that vote for k, such as ch,silhouette, or "all" for all
            30. Default: all except gap, gamma, gplus and tau, which are slow.""",
        )
    if command == "choose-k":
        add(
            "--compare",
            action="store_true",
            help="Also rank k-means and the linkages, as the compare command does.",
        )


def add_column_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("columns and preprocessing").add_argument
    add(
        "--columns",
        **_COLUMN_LIST,
        help="""Cluster by these columns only. A text column named here is treated as categorical.
        Default: all numeric columns except identifiers and dates.""",
    )
    add(
        "--exclude",
        **_COLUMN_LIST,
        help="Do not cluster by these columns. They are still described, and written to --out.",
    )
    add(
        "--categorical",
        **_COLUMN_LIST,
        help="""Also cluster by these columns, and treat their values as categories, like factors
        in R. Use "auto" to include every text or true/false column that has few distinct values.
        Default: none.""",
    )
    add(
        "--transform",
        type=value_parsers.parse_transform,
        metavar="NAME",
        help="""Transform numeric columns before clustering: log, yeo-johnson, rank or none. Give
        one name for all columns, or pairs such as spend=log,age=none. Default: auto, which takes
        the logarithm of each column that is dominated by a few extreme values.""",
    )
    add(
        "--standardize",
        action=BooleanOptionalAction,
        help="""Scale each column to mean 0 and standard deviation 1, so that its unit does not
        affect the clusters. Default: on, except for .npy files, a Parquet column of embeddings
        and the spherical methods.""",
    )
    add(
        "--column-weights",
        type=value_parsers.parse_weights,
        metavar="A=2,B=0.5",
        help="""Give some columns more or less influence. A weight of 2 has the same effect as
        including the column twice. Default: 1 for every column.""",
    )


def add_output_options(parser: ArgumentParser, command: str) -> None:
    add = parser.add_argument_group("output").add_argument
    add(
        "--out",
        type=Path,
        metavar="FILE",
        help="""Write the input rows with an added cluster column. The extension selects the
        format: .csv, .tsv, .xlsx or .parquet. A .npy file gets the cluster numbers without the
        input columns.""",
    )
    add(
        "--report",
        type=Path,
        metavar="FILE.html",
        help="Write a report with cluster profiles and plots, as a single HTML file.",
    )
    if command != "predict":
        add(
            "--model",
            type=Path,
            metavar="FILE",
            help="Save the cluster centers and the preprocessing as a JSON file, for predict.",
        )
    _add_names_option(add, "the model's names" if command == "predict" else "numbers only")
    add("--json", action="store_true", help="Print the results as JSON instead of as text.")
    add(
        "--quiet",
        "-q",
        action="store_true",
        help="Do not print notes or the progress bar. Results and errors are still printed.",
    )

    description = "These options change the rows that --out writes"
    description += " or that predict prints." if command == "predict" else "."
    add = parser.add_argument_group("output columns", description).add_argument
    add(
        "--keep",
        **_COLUMN_LIST,
        help="Write only these input columns, such as an ID. Default: all input columns.",
    )
    add("--distance", action="store_true", help="Add each row's distance to its cluster's center.")
    add(
        "--nearest",
        type=int,
        metavar="N",
        help="Add each row's N nearest clusters, and its distances to their centers.",
    )
    add(
        "--silhouette",
        action="store_true",
        help="""Add each row's silhouette: near 1 if the row clearly belongs to its cluster, near 0
        if it lies between two clusters, and negative if it is closer to another cluster.""",
    )


def add_reading_options(parser: ArgumentParser) -> None:
    description = "The format is detected. Use these options if a file is read incorrectly."
    group = parser.add_argument_group("reading the file", description)
    add = group.add_argument
    add(
        "--delimiter",
        type=value_parsers.make_parser_type(check_delimiter),
        metavar="CHAR",
        help="""The character between columns, such as "," or ";", or the word tab.
        Default: detected.""",
    )
    add(
        "--decimal",
        choices=[".", ","],
        metavar="CHAR",
        help='The decimal separator: "." as in 1.5, or "," as in 1,5. Default: detected.',
    )
    add(
        "--encoding",
        type=value_parsers.make_parser_type(check_encoding),
        metavar="NAME",
        help="""The text encoding, such as latin-1 or shift-jis. Default: UTF-8, UTF-16 or
        Windows-1252, whichever is detected.""",
    )
    add("--sheet", metavar="NAME", help="The worksheet of an .xlsx file. Default: the largest.")
    add = group.add_mutually_exclusive_group().add_argument
    add(
        "--header-row",
        type=value_parsers.parse_row_number,
        metavar="N",
        help="""The row that has the column names, counted from 1. Rows above it are skipped.
        Default: detected.""",
    )
    add(
        "--no-header",
        dest="header_row",
        action="store_const",
        const=0,
        help="Read the first row as data, not as column names. The columns are named x0, x1, ...",
    )


def add_streaming_options(parser: ArgumentParser, has_checkpoint: bool) -> None:
    description = (
        "Parquet and .npy files can be streamed, which means read in chunks.\n"
        "Each of these options turns streaming on, as does giving several files,\n"
        "a directory or a glob pattern."
    )
    add = parser.add_argument_group("tables larger than memory", description).add_argument
    add(
        "--memory-limit",
        type=value_parsers.parse_memory_limit,
        metavar="SIZE",
        help=f"The memory to use while streaming, such as 4GB. Default: {DEFAULT_MEMORY_LIMIT}.",
    )
    add(
        "--scratch",
        type=Path,
        metavar="DIRECTORY",
        help="Where to store temporary files. Default: the system's temporary directory.",
    )
    if has_checkpoint:
        add(
            "--checkpoint",
            type=Path,
            metavar="FILE",
            help="""Save progress to FILE after each iteration. If the fit is interrupted, run the
            same command again to resume it. FILE is deleted when the command succeeds.""",
        )


def add_general_options(parser: ArgumentParser, command: str) -> None:
    add = parser.add_argument_group("other options").add_argument
    is_predict = command == "predict"
    add(
        "--missing",
        choices=list(NAN_POLICIES),
        help=f"""What to do with a row that has missing values. "keep" assigns it to a cluster by
        the values that it has. "drop" leaves it without a cluster.
        Default: {"the setting that the model was fitted with" if is_predict else "keep"}.""",
    )
    add(
        "--metric",
        dest="metrics",
        type=value_parsers.parse_names,
        metavar="NAME",
        help=_describe_metric_option(command),
    )
    add("-p", type=float, help="The exponent of --metric minkowski. Default: 2.")
    add(
        "--seed",
        type=int,
        metavar="N",
        help="The random seed. The same input and seed give the same result. Default: 0.",
    )
    add(
        "--threads",
        type=int,
        metavar="N",
        help="The number of threads. It does not affect the result. Default: all available CPUs.",
    )


def _describe_metric_option(command: str) -> str:
    names = "euclidean, sqeuclidean, manhattan, chebyshev, minkowski, canberra, cosine or jaccard"
    if command == "predict":
        return f"""The distance used for silhouettes: {names}. It does not affect which cluster a
        row is assigned to. Default: the model's distance."""
    several = "" if command == "fit" else "A comparison of methods accepts several, as in A,B."
    return f"""The distance used for silhouettes and by the linkages: {names}. Only cosine affects
    k-means: it selects the spherical variant, unless --method names another. {several}
    Default: the distance of --method, which is euclidean for kmeans."""


def add_rename_options(parser: ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    _add_names_option(add)
    add(
        "--set",
        dest="names",
        type=value_parsers.parse_pairs,
        metavar="OLD=NEW",
        help="""Rename only some clusters. OLD is a cluster's number or its current name. Separate
        several pairs with commas.""",
    )


def _add_names_option(add_argument: Any, default: str | None = None) -> None:
    add_argument(
        "--names",
        type=value_parsers.parse_cluster_names,
        metavar="A,B",
        help="Name the clusters. Give one name for each, starting with cluster 0, the largest."
        + (f" Default: {default}." if default else ""),
    )
