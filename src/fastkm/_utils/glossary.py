"""Definitions of statistical terms, which the printed summaries and the HTML report share."""

SILHOUETTE = (
    "A silhouette is near 1 if a cluster is far from the others, and near 0 if they overlap."
)
STABILITY = (
    "Stability, from 0 to 1, is how much of a cluster is found again when the rows are resampled "
    "(the mean Jaccard similarity). A cluster is stable at 0.75 or more."
)
RULE = (
    "A rule approximates its cluster. Precision is the share of the matching rows that are in the "
    "cluster. Coverage is the share of the cluster's rows that match."
)
ADJUSTED_RAND_INDEX = "1 means identical clusters, and 0 means chance agreement"
ABSTENTION = "Some indices could not vote. This is common, and needs no action."
COST_BY_METRIC = {
    "euclidean": "sum of squares",
    "cosine": "sum of cosine distances",
    "manhattan": "sum of Manhattan distances",
}
