"""The description and examples of each command. They are printed as they are wrapped here."""

from typing import NamedTuple


class CommandHelp(NamedTuple):
    summary: str
    usage: str
    description: str
    examples: list[str]


PROGRAM_DESCRIPTION = """\
Divide the rows of a table into clusters of similar rows, and describe them.
Start with choose-k if you do not know how many clusters to ask for."""

PROGRAM_EPILOG = """\
examples:
  fastkm demo
  fastkm choose-k customers.csv --report segments.html
  fastkm fit customers.csv -k 4 --out labeled.csv --model segments.json
  fastkm predict segments.json new.csv --out new-labeled.csv

Run "fastkm COMMAND --help" to see the options of a command."""

COMMAND_HELP = {
    "choose-k": CommandHelp(
        summary="Choose the number of clusters, and describe the clusters.",
        usage="FILE [options]",
        description="""\
Cluster a table with several numbers of clusters (k), and choose the k that
fits best. The summary says whether the table has clear clusters, which other
values of k are plausible, and what distinguishes each cluster.

By default, the numeric columns are standardized and clustered with k-means.
Text, identifiers and dates are left out.""",
        examples=[
            "fastkm choose-k customers.csv --report segments.html",
            "fastkm choose-k customers.xlsx -k 3-6 --exclude age --out labeled.xlsx",
        ],
    ),
    "fit": CommandHelp(
        summary="Divide a table into a given number of clusters.",
        usage="FILE [FILE ...] -k N [options]",
        description="""\
Divide the rows of a table into N clusters, and print what distinguishes each
cluster. Add --out to save the rows with their cluster numbers, and --model to
assign new rows to the same clusters later.

By default, the numeric columns are standardized and clustered with k-means.
Text, identifiers and dates are left out.""",
        examples=[
            "fastkm fit customers.csv -k 4 --out labeled.csv --model segments.json",
            "fastkm fit customers.csv -k 4 --columns spend,visits,plan",
            "fastkm fit events/ -k 100 --memory-limit 4GB --out labels.npy",
        ],
    ),
    "compare": CommandHelp(
        summary="Compare k-means with hierarchical clustering methods.",
        usage="FILE [options]",
        description="""\
Cluster a table with k-means and with the eight linkages of R's hclust, and
rank the methods by their best mean silhouette. The silhouette runs from -1 to
1, and is higher when the clusters are better separated.

The summary and the output files describe the clusters of --method. A cross
table shows how far they agree with those of the best other method.""",
        examples=[
            "fastkm compare customers.csv",
            "fastkm compare customers.csv -k 2-6 --metric euclidean,manhattan",
        ],
    ),
    "predict": CommandHelp(
        summary="Assign new rows to the clusters of a saved model.",
        usage="MODEL FILE [FILE ...] [options]",
        description="""\
Assign each row of a table to the nearest cluster of a saved model. The table
must have the model's columns, in any order. They are preprocessed as they were
in the fit, and a warning names each column whose values have drifted since.

Without --out or --json, the rows are printed as CSV with a cluster column.""",
        examples=[
            "fastkm predict segments.json new.csv --out labeled.csv",
            "fastkm predict segments.json new.csv --keep customer_id --distance",
        ],
    ),
    "demo": CommandHelp(
        summary="Run an example analysis, which needs no input file.",
        usage="[options]",
        description="""\
Run "choose-k --compare" on the chemical analyses of 178 Italian wines, a table
that is included in scikit-learn. Use it to try the options.""",
        examples=["fastkm demo", "fastkm demo --report wines.html --out wines.csv"],
    ),
    "rename": CommandHelp(
        summary="Name the clusters of a saved model.",
        usage="MODEL (--names A,B | --set OLD=NEW)",
        description="""\
Give names to the clusters of a saved model, or change their names. The model
file is updated in place. From then on, predict writes each row's cluster name
beside its cluster number.""",
        examples=[
            "fastkm rename segments.json --names regular,lapsed,wholesale",
            "fastkm rename segments.json --set lapsed=dormant,0=core",
        ],
    ),
}
